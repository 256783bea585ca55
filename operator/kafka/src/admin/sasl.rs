//! SASL authentication of one connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use secrecy::{ExposeSecret, SecretString};

use super::error::{ConnectError, ConnectionError, ErrorCode, check_error_code};
use super::settings::build_property_error;
use super::transport::Transport;
use crate::auth::{Token, TokenSource};
use crate::config::ConnectionConfig;

/// The first version that has a session lifetime, which every broker since Kafka 2.2 supports.
const SASL_API_VERSION: i16 = 1;
/// Kafka's own maximum. The broker chooses the count, and weir's CPU time is proportional to it.
const MAX_SCRAM_ITERATIONS: u32 = 16_384;

/// A SASL mechanism with its credentials.
pub(super) enum SaslCredentials {
    Plain { message: SecretString },
    Scram { mechanism: &'static str, config: Arc<SASLConfig> },
    OAuthBearer(Arc<TokenSource>),
}

impl SaslCredentials {
    pub fn from_config(config: &ConnectionConfig) -> Result<Self, ConnectError> {
        if let Some(token_source) = config.token_source()? {
            return Ok(Self::OAuthBearer(token_source));
        }
        let get_required = |key| config.get(key).ok_or_else(|| build_property_error(key, "set"));
        let build_scram = |mechanism| {
            let (user, password) = (get_required("sasl.username")?, get_required("sasl.password")?);
            let config = SASLConfig::with_credentials(None, user.to_owned(), password.to_owned())
                .map_err(|_| build_property_error("sasl.username", "a valid SCRAM user name"))?;
            Ok(Self::Scram { mechanism, config })
        };
        match config.sasl_mechanism() {
            Some("PLAIN") => {
                let message = format!("\0{}\0{}", get_required("sasl.username")?, get_required("sasl.password")?);
                Ok(Self::Plain { message: message.into() })
            }
            Some("SCRAM-SHA-256") => build_scram("SCRAM-SHA-256"),
            Some("SCRAM-SHA-512") => build_scram("SCRAM-SHA-512"),
            _ => Err(build_property_error(
                "sasl.mechanism",
                "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM",
            )),
        }
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => "PLAIN",
            Self::Scram { mechanism, .. } => mechanism,
            Self::OAuthBearer(_) => "OAUTHBEARER",
        }
    }

    /// Authenticates, or re-authenticates, `transport`. Returns the session's lifetime, if the broker limits it with
    /// `connections.max.reauth.ms`.
    pub async fn authenticate(&self, transport: &mut Transport) -> Result<Option<Duration>, ConnectionError> {
        select_mechanism(transport, self.mechanism()).await?;
        let last_response = match self {
            Self::Plain { message } => exchange_message(transport, message.expose_secret().into()).await?,
            Self::Scram { mechanism, config } => run_scram_exchange(transport, mechanism, config).await?,
            Self::OAuthBearer(token_source) => run_bearer_exchange(transport, token_source).await?,
        };
        let lifetime_ms = u64::try_from(last_response.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        Ok(lifetime_ms.map(Duration::from_millis))
    }
}

async fn select_mechanism(transport: &mut Transport, mechanism: &'static str) -> Result<(), ConnectionError> {
    let request = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    let response = transport.call(&request, SASL_API_VERSION).await?;
    check_error_code(response.error_code, None).map_err(|error| {
        ConnectionError::Authentication(if error.has_code(ErrorCode::UnsupportedSaslMechanism) {
            let enabled = Vec::from_iter(response.mechanisms.iter().take(10).map(|mechanism| mechanism.as_str()));
            format!("the listener doesn't enable {mechanism}; it enables {}", enabled.join(", "))
        } else if error.has_code(ErrorCode::IllegalSaslState) {
            "the listener doesn't use SASL".to_owned()
        } else {
            error.to_string()
        })
    })
}

async fn exchange_message(
    transport: &mut Transport,
    message: Vec<u8>,
) -> Result<SaslAuthenticateResponse, ConnectionError> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    let response = transport.call(&request, SASL_API_VERSION).await?;
    check_error_code(response.error_code, response.error_message.as_ref())
        .map_err(|error| ConnectionError::Authentication(error.to_string()))?;
    Ok(response)
}

/// Sends the current token (RFC 7628). If the broker rejects it, a new one is requested.
async fn run_bearer_exchange(
    transport: &mut Transport,
    token_source: &TokenSource,
) -> Result<SaslAuthenticateResponse, ConnectionError> {
    let token = token_source.get_token().await.map_err(|failure| ConnectionError::Authentication(failure.message))?;
    let message = format!("n,,\x01auth=Bearer {}\x01\x01", token.value.expose_secret());
    let cause = match exchange_message(transport, message.into()).await {
        Ok(response) if response.auth_bytes.is_empty() => return Ok(response),
        // A rejection has no error code, but a challenge. The broker logs the failure once that is acknowledged.
        Ok(response) => {
            let _ = exchange_message(transport, vec![1]).await;
            describe_challenge(&response.auth_bytes).to_owned()
        }
        Err(ConnectionError::Authentication(message)) => sanitize_rejection(&message, &token),
        Err(error) => return Err(error),
    };
    token_source.request_refresh();
    Err(ConnectionError::Authentication(format!("the broker rejected the token: {cause}")))
}

/// Describes the `status` in a JSON `challenge`. Any other text in it may repeat the token.
fn describe_challenge(challenge: &[u8]) -> &'static str {
    let challenge: serde_json::Value = serde_json::from_slice(challenge).unwrap_or_default();
    match challenge["status"].as_str() {
        Some("invalid_token") => "invalid_token; check that the listener accepts its issuer, audience and signing key",
        Some("insufficient_scope") => "insufficient_scope; check the scope that the listener requires",
        _ => "the broker's log has the cause",
    }
}

/// Drops a broker's `message` if it has a part of `token`, and removes the request ID that MSK puts before it, which
/// differs on every attempt.
fn sanitize_rejection(message: &str, token: &Token) -> String {
    const FRAGMENT_BYTES: usize = 16;
    let value = token.value.expose_secret();
    let mut fragments = value.as_bytes().windows(FRAGMENT_BYTES.min(value.len()).max(1)).flat_map(str::from_utf8);
    if fragments.any(|fragment| message.contains(fragment)) {
        return "its message is not shown, because it contains the token".to_owned();
    }
    message.strip_prefix('[').and_then(|rest| rest.split_once("]: ")).map_or(message, |(_, text)| text).to_owned()
}

/// Runs SCRAM's two round trips, and verifies the broker's signature.
async fn run_scram_exchange(
    transport: &mut Transport,
    mechanism: &str,
    config: &Arc<SASLConfig>,
) -> Result<SaslAuthenticateResponse, ConnectionError> {
    // The library's errors are not shown, because they can quote the exchanged messages.
    let build_error = || ConnectionError::Authentication(format!("the broker's {mechanism} message is invalid"));
    let mechanism_name = Mechname::parse(mechanism.as_bytes()).map_err(|_| build_error())?;
    let mut session = SASLClient::new(config.clone()).start_suggested(&[mechanism_name]).map_err(|_| build_error())?;
    let mut compute_message = |challenge: Option<&Bytes>| {
        let mut message = Vec::new();
        let state = session.step(challenge.map(|bytes| &**bytes), &mut message).map_err(|_| build_error())?;
        Ok::<_, ConnectionError>((message, state))
    };
    let server_first = exchange_message(transport, compute_message(None)?.0).await?.auth_bytes;
    if parse_iteration_count(&server_first).is_none_or(|count| count > MAX_SCRAM_ITERATIONS) {
        return Err(build_error());
    }
    let server_final = exchange_message(transport, compute_message(Some(&server_first))?.0).await?;
    let (_, state) = compute_message(Some(&server_final.auth_bytes))?;
    if state.is_finished() { Ok(server_final) } else { Err(build_error()) }
}

fn parse_iteration_count(server_first: &[u8]) -> Option<u32> {
    str::from_utf8(server_first).ok()?.split(',').find_map(|attribute| attribute.strip_prefix("i="))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejection_is_described_without_the_token_or_a_request_id() {
        let value = "header.a-payload-with-many-claims.signature";
        let token = Token { value: value.into(), expires_at: std::time::UNIX_EPOCH, principal_name: String::new() };
        assert_eq!(sanitize_rejection("[8c1f-4b]: Access denied", &token), "Access denied");
        assert_eq!(sanitize_rejection("Session too short", &token), "Session too short");
        assert!(sanitize_rejection(&format!("can't parse {}", &value[3..25]), &token).contains("not shown"));
        assert!(describe_challenge(br#"{"status": "insufficient_scope"}"#).starts_with("insufficient_scope"));
        assert!(!describe_challenge(format!(r#"{{"status": "{value}"}}"#).as_bytes()).contains(value));
    }
}
