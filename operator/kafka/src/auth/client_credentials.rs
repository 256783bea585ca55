//! The OAuth 2.0 client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use ureq::http::Uri;

use super::http::{Response, TrustedRoots, build_form_request, encode_component, encode_parameters, send_request};
use super::jwt::Claims;
use super::token::{SecretValue, Token};

/// The assumed lifetime of a token that has neither `expires_in` nor an `exp` claim.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);
/// The error codes of RFC 6749, and what to check for each. Other text from an issuer may repeat the secret.
const ERROR_CODES: [(&str, &str); 7] = [
    ("invalid_client", "the client ID and secret"),
    ("unauthorized_client", "the client secret, and that the client may use the client credentials grant"),
    ("unsupported_grant_type", "that the issuer enables the client credentials grant"),
    ("invalid_grant", "that the client is enabled"),
    ("invalid_scope", "the scope"),
    ("invalid_request", "the token endpoint and the scope"),
    ("access_denied", "the client's permissions"),
];

/// An OAuth client and its issuer.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientCredentials {
    pub token_endpoint: Uri,
    pub client_id: String,
    pub client_secret: SecretValue,
    pub scope: Option<String>,
    pub trusted_roots: TrustedRoots,
}

impl ClientCredentials {
    /// Requests a token. `now` is the time from which its `expires_in` counts.
    pub(super) fn request_token(&self, now: SystemTime) -> Result<Token, String> {
        // Kafka's clients send the ID and the secret verbatim, and RFC 6749 requires them to be percent-encoded. There
        // are issuers that accept only one form.
        let (id, secret) = (&self.client_id, self.client_secret.expose());
        let verbatim = format!("{id}:{secret}");
        let encoded = format!("{}:{}", encode_component(id), encode_component(secret));
        let mut response = self.send_grant(&verbatim)?;
        if matches!(response.status.as_u16(), 400 | 401) && encoded != verbatim {
            response = self.send_grant(&encoded)?;
        }
        parse_response(&response, &self.client_id, now)
    }

    fn send_grant(&self, basic_credentials: &str) -> Result<Response, String> {
        let scope = self.scope.as_deref().map(|scope| ("scope", scope));
        let body = encode_parameters([("grant_type", "client_credentials")].into_iter().chain(scope));
        let request = build_form_request(&self.token_endpoint)
            .header("Accept", "application/json")
            .header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(basic_credentials)));
        send_request(request, body, &self.trusted_roots)
    }
}

fn parse_response(response: &Response, client_id: &str, now: SystemTime) -> Result<Token, String> {
    let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
    if !response.status.is_success() {
        return Err(describe_error(response, &body));
    }
    let value = body["access_token"].as_str().ok_or("the response is not JSON with an `access_token`")?;
    let claims = Claims::parse(value);
    // Some issuers send the number as a string.
    let expires_in = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
    let expiry_times = [
        expires_in.and_then(|seconds| now.checked_add(Duration::from_secs(seconds))),
        claims.as_ref().and_then(Claims::expires_at),
    ];
    Ok(Token {
        value: value.into(),
        expires_at: expiry_times.into_iter().flatten().min().unwrap_or(now + DEFAULT_LIFETIME),
        principal_name: claims.as_ref().and_then(Claims::subject).unwrap_or(client_id).to_owned(),
    })
}

fn describe_error(response: &Response, body: &Value) -> String {
    let status = response.status;
    match (status.as_u16(), ERROR_CODES.into_iter().find(|(code, _)| body["error"] == *code)) {
        (300..=399, _) => {
            format!("the issuer sent a redirect (HTTP {status}), which weir doesn't follow; use its target")
        }
        (429 | 500.., _) => format!("the issuer is unavailable (HTTP {status})"),
        (_, Some((code, hint))) => format!("the issuer rejected the client (HTTP {status}, {code}); check {hint}"),
        (401 | 403, None) => format!("the issuer rejected the client (HTTP {status}); check the client ID and secret"),
        (_, None) => format!("the issuer rejected the request (HTTP {status}); check the token endpoint"),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;
    use crate::auth::jwt::build_unsigned_jwt;
    use crate::auth::mock_server::MockServer;

    pub fn build_client(server: &MockServer, secret: &str) -> ClientCredentials {
        ClientCredentials {
            token_endpoint: server.url().parse().unwrap(),
            client_id: "weir".to_owned(),
            client_secret: secret.into(),
            scope: Some("kafka api://a".to_owned()),
            trusted_roots: TrustedRoots::SYSTEM,
        }
    }

    #[test]
    fn secret_is_sent_verbatim_and_then_percent_encoded() {
        for (accepted_credentials, expected_request_count) in [("weir:a+b", 1), ("weir:a%2Bb", 2)] {
            let server = MockServer::start(move |request| {
                let is_accepted =
                    request.authorization == format!("Basic {}", BASE64_STANDARD.encode(accepted_credentials));
                (if is_accepted { 200 } else { 401 }, json!({"access_token": "opaque"}).to_string())
            });
            let token = build_client(&server, "a+b").request_token(SystemTime::UNIX_EPOCH).unwrap();
            let requests = server.list_requests();
            assert_eq!((token.value.expose_secret(), requests.len()), ("opaque", expected_request_count));
            assert_eq!(requests[0].body, "grant_type=client_credentials&scope=kafka%20api%3A%2F%2Fa");
        }
    }

    #[test]
    fn expiry_and_principal_come_from_the_claims_or_else_from_the_response() {
        let jwt = build_unsigned_jwt(&json!({"sub": "subject", "exp": 100}));
        for (body, expected_seconds, expected_principal) in [
            (json!({"access_token": jwt, "expires_in": 3600}), 100, "subject"),
            (json!({"access_token": jwt, "expires_in": "60"}), 60, "subject"),
            (json!({"access_token": "opaque", "expires_in": 60}), 60, "weir"),
            (json!({"access_token": "opaque", "expires_in": u64::MAX}), 300, "weir"),
        ] {
            let response = Response { status: ureq::http::StatusCode::OK, body: body.to_string() };
            let token = parse_response(&response, "weir", SystemTime::UNIX_EPOCH).unwrap();
            assert_eq!(token.expires_at, SystemTime::UNIX_EPOCH + Duration::from_secs(expected_seconds), "{body}");
            assert_eq!(token.principal_name, expected_principal);
        }
    }

    #[test]
    fn error_names_the_cause_and_repeats_no_text_from_the_issuer() {
        for (status, body, expected) in [
            (401, r#"{"error": "invalid_client", "error_description": "hunter2"}"#, "401 Unauthorized, invalid_client"),
            (400, r#"{"error": "invalid_scope"}"#, "check the scope"),
            (401, r#"{"error": "hunter2"}"#, "rejected the client"),
            (404, "hunter2", "check the token endpoint"),
            (307, "hunter2", "redirect"),
            (503, "hunter2", "unavailable"),
            (200, r#"["hunter2"]"#, "`access_token`"),
        ] {
            let server = MockServer::start(move |_| (status, body.to_owned()));
            let client = build_client(&server, "hunter2");
            let error = client.request_token(SystemTime::UNIX_EPOCH).unwrap_err();
            assert!(error.contains(expected) && !format!("{error} {client:?}").contains("hunter2"), "{error}");
        }
    }
}
