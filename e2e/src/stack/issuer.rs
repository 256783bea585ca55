//! An OAuth issuer on loopback, which answers the client credentials grant over HTTPS with signed JWTs.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::pki::{TestAuthority, generate_key};
use crate::process::find_free_port;
use crate::runtime::{block_on, spawn};

/// The `iss` claim of every token.
pub const ISSUER_NAME: &str = "local-issuer";
/// The secret of every client.
pub const CLIENT_SECRET: &str = "local-client-secret";
const TOKEN_LIFETIME_SECONDS: i64 = 10;
const KEY_ID: &str = "local";

/// A token's `sub` claim is `service-account-<client ID>`, as in Keycloak, and its `aud` claim is the requested scope.
pub struct TokenIssuer {
    port: u16,
    state: Arc<IssuerState>,
    server: Option<tokio::task::JoinHandle<()>>,
}

struct IssuerState {
    signing_key: EcdsaKeyPair,
    issued_tokens: Mutex<Vec<String>>,
}

impl TokenIssuer {
    /// Creates an issuer that doesn't listen until [`Self::start`] is called.
    pub fn new() -> Result<Self> {
        let (algorithm, key) = (&ECDSA_P256_SHA256_FIXED_SIGNING, generate_key()?.serialize_der());
        let signing_key = EcdsaKeyPair::from_pkcs8(algorithm, &key, &SystemRandom::new())
            .map_err(|error| anyhow!("can't load the signing key: {error}"))?;
        let state = Arc::new(IssuerState { signing_key, issued_tokens: Mutex::default() });
        Ok(Self { port: find_free_port(), state, server: None })
    }

    /// Starts to listen, with a certificate from `authority`.
    pub fn start(&mut self, authority: &TestAuthority) -> Result<()> {
        self.stop();
        let identity = authority.issue("issuer")?;
        let tls = block_on(RustlsConfig::from_pem(identity.certificate.into(), identity.key.into()))?;
        let router = Router::new().route("/token", axum::routing::post(issue_token)).with_state(self.state.clone());
        let listener = std::net::TcpListener::bind(("127.0.0.1", self.port))?;
        listener.set_nonblocking(true)?;
        self.server = Some(spawn(async move {
            let server = axum_server::from_tcp_rustls(listener, tls).expect("a listener");
            server.serve(router.into_make_service()).await.expect("a running issuer");
        }));
        Ok(())
    }

    /// Closes the port.
    pub fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.abort();
            let _ = block_on(server);
        }
    }

    pub fn token_endpoint(&self) -> String {
        format!("https://127.0.0.1:{}/token", self.port)
    }

    /// The JSON Web Key Set with which a broker verifies the tokens.
    pub fn build_key_set(&self) -> Value {
        // The first byte marks the point as uncompressed.
        let (x, y) = self.state.signing_key.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64_URL_SAFE_NO_PAD.encode(coordinate));
        json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": KEY_ID, "x": x, "y": y}]})
    }

    pub fn list_issued_tokens(&self) -> Vec<String> {
        self.state.issued_tokens.lock().unwrap().clone()
    }
}

impl Drop for TokenIssuer {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn issue_token(
    State(state): State<Arc<IssuerState>>,
    headers: HeaderMap,
    form: String,
) -> (StatusCode, Json<Value>) {
    let Some(client_id) = authenticate_client(&headers) else {
        return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"})));
    };
    let Some(scope) = form.strip_prefix("grant_type=client_credentials&scope=") else {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_request"})));
    };
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({"iss": ISSUER_NAME, "sub": format!("service-account-{client_id}"), "aud": scope,
        "iat": now, "exp": now + TOKEN_LIFETIME_SECONDS});
    let parts = [json!({"alg": "ES256", "kid": KEY_ID}), claims];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = state.signing_key.sign(&SystemRandom::new(), message.as_bytes()).expect("a signature");
    let token = format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
    state.issued_tokens.lock().unwrap().push(token.clone());
    (StatusCode::OK, Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": TOKEN_LIFETIME_SECONDS})))
}

/// Returns the client ID in the Authorization header, if the secret is correct.
fn authenticate_client(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get("Authorization")?.to_str().ok()?.strip_prefix("Basic ")?;
    let credentials = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    credentials.strip_suffix(&format!(":{CLIENT_SECRET}")).map(str::to_owned)
}
