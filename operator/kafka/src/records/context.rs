//! Creates librdkafka's producers and consumers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rdkafka::client::OAuthToken;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};
use secrecy::ExposeSecret;
use weir_core::domain::Failure;

use super::READ_TIMEOUT;
use super::errors::convert_creation_error;
use crate::auth::{TokenSource, is_token_property};
use crate::config::ConnectionConfig;

/// Gives librdkafka its tokens, and logs its messages. A connection error is only logged, because librdkafka reconnects
/// by itself.
#[derive(Clone)]
pub(crate) struct RecordClientContext {
    token_source: Option<Arc<TokenSource>>,
}

impl ClientContext for RecordClientContext {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// A consumer calls this from an async task, so it must not wait. After an error, librdkafka retries in 10 seconds.
    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token = self.token_source.as_ref().ok_or("the login uses no token")?.try_get_token()?;
        // librdkafka uses the expiry time only to schedule the next call. An earlier one makes it take a refreshed token
        // well before it re-authenticates.
        let now = SystemTime::now();
        let interval = token.expires_at.duration_since(now).unwrap_or_default() / 4;
        let next_call_at = now + interval.clamp(Duration::from_secs(1), Duration::from_mins(1));
        Ok(OAuthToken {
            token: token.value.expose_secret().to_owned(),
            principal_name: token.principal_name,
            lifetime_ms: next_call_at.duration_since(SystemTime::UNIX_EPOCH)?.as_millis().try_into()?,
        })
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", %error, "{reason}");
    }
}

impl ConsumerContext for RecordClientContext {}

impl ConnectionConfig {
    /// Builds the config of a producer or a consumer. `overrides` has the highest precedence.
    pub fn build_client_config(&self, overrides: &[(&str, &str)]) -> ClientConfig {
        // If librdkafka initialized OpenSSL, OpenSSL's exit handler would free its state while librdkafka's threads are
        // still closing sockets.
        openssl::init();
        let defaults =
            [("client.id", "weir"), ("socket.keepalive.enable", "true"), ("reconnect.backoff.max.ms", "2000")];
        // A metadata request for a topic must never create the topic.
        let enforced =
            [("allow.auto.create.topics", "false"), ("socket.nagle.disable", "true"), ("enable.metrics.push", "false")];
        // weir fetches the tokens itself, and MSK IAM is OAUTHBEARER on the wire.
        let configured = self.iter().filter(|(key, _)| !is_token_property(key)).map(|property| match property {
            (key @ ("sasl.mechanism" | "sasl.mechanisms"), "AWS_MSK_IAM") => (key, "OAUTHBEARER"),
            property => property,
        });
        let mut config = ClientConfig::new();
        for (key, value) in defaults.into_iter().chain(configured).chain(enforced).chain(overrides.iter().copied()) {
            config.set(key, value);
        }
        config
    }
}

/// Creates a producer or a consumer.
pub(crate) fn create_client<T: FromClientConfigAndContext<RecordClientContext>>(
    connection: &ConnectionConfig,
    overrides: &[(&str, &str)],
) -> Result<T, Failure> {
    let context = RecordClientContext { token_source: connection.token_source()? };
    connection.build_client_config(overrides).create_with_context(context).map_err(convert_creation_error)
}

/// Fetches the metadata of `topic` on a producer or consumer `handle`. If a handle first uses a topic before it is
/// connected, librdkafka waits up to one second for a timer. A fetch error is ignored, because the next request reports
/// it.
pub(crate) async fn prefetch_topic_metadata<H: Send + 'static, C: ClientContext + 'static>(
    handle: H,
    get_client: fn(&H) -> &rdkafka::client::Client<C>,
    topic: &str,
) -> Result<H, Failure> {
    let topic = topic.to_owned();
    let fetch_metadata = move || {
        let _ = get_client(&handle).fetch_metadata(Some(&topic), READ_TIMEOUT);
        handle
    };
    tokio::task::spawn_blocking(fetch_metadata).await.map_err(|error| Failure::unavailable(error.to_string()))
}
