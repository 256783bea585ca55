//! Keeps a valid token available for all clients of one cluster.
//!
//! One thread fetches every token. A caller that is cancelled therefore cancels no fetch, and librdkafka's synchronous
//! callback can take the current token without waiting.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tracing::Dispatch;
use weir_core::domain::Failure;

use super::config::TokenConfig;
use super::token::Token;

/// The minimum interval between two fetches, and the initial backoff after a failure.
const MIN_FETCH_INTERVAL: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// The minimum interval between a fetch and one that [`TokenSource::request_refresh`] causes.
const MIN_REQUESTED_FETCH_INTERVAL: Duration = Duration::from_secs(5);

/// Fetches a token when it is created, and again whenever half of the token's lifetime has passed, until it is dropped.
pub struct TokenSource {
    state: watch::Receiver<TokenState>,
    refresh_requests: mpsc::SyncSender<()>,
}

#[derive(Default)]
struct TokenState {
    /// The last token that was fetched, which may have expired.
    token: Option<Token>,
    /// The failure of the last fetch.
    failure: Option<Failure>,
}

impl TokenState {
    /// Returns the token if it is valid at `now`, or else the failure. `None` means that a fetch must complete first.
    fn get_result(&self, now: SystemTime) -> Option<Result<Token, Failure>> {
        let valid_token = self.token.as_ref().filter(|token| token.expires_at > now);
        valid_token.cloned().map(Ok).or_else(|| self.failure.clone().map(Err))
    }
}

impl TokenSource {
    pub fn new(config: TokenConfig) -> Self {
        let (state_sender, state) = watch::channel(TokenState::default());
        let (refresh_requests, request_receiver) = mpsc::sync_channel(1);
        let span = tracing::Span::current();
        let refresh = move || span.in_scope(|| run_refresh_loop(&config, &state_sender, &request_receiver));
        // If the thread can't start, `state_sender` is dropped, and `get_token` fails.
        if let Err(error) = std::thread::Builder::new().name("token-refresh".to_owned()).spawn(refresh) {
            tracing::warn!("can't start the token refresh thread: {error}");
        }
        Self { state, refresh_requests }
    }

    /// Returns a valid token, even if its refresh has failed. Without one, returns the failure of the last fetch, or
    /// waits for the next fetch if there is no such failure. This method is cancellation safe.
    pub async fn get_token(&self) -> Result<Token, Failure> {
        let mut state = self.state.clone();
        loop {
            let (result, has_token) = {
                let state = state.borrow_and_update();
                (state.get_result(SystemTime::now()), state.token.is_some())
            };
            if let Some(result) = result {
                return result;
            }
            // A token also expires before its scheduled refresh if the clock jumps forward.
            if has_token {
                self.request_refresh();
            }
            state.changed().await.map_err(|_| Failure::unavailable("the token refresh thread is not running"))?;
        }
    }

    /// Like [`Self::get_token`], but fails where that would wait.
    pub(crate) fn try_get_token(&self) -> Result<Token, Failure> {
        let result = self.state.borrow().get_result(SystemTime::now());
        result.unwrap_or_else(|| Err(Failure::unavailable("the request for a new token has not completed")))
    }

    /// Schedules an early fetch, such as after a broker has rejected the current token.
    pub(crate) fn request_refresh(&self) {
        // A full channel means that a request is already pending.
        let _ = self.refresh_requests.try_send(());
    }
}

/// Fetches tokens into `state` until the sender of `refresh_requests` is dropped.
fn run_refresh_loop(config: &TokenConfig, state: &watch::Sender<TokenState>, refresh_requests: &mpsc::Receiver<()>) {
    let mut backoff = MIN_FETCH_INTERVAL;
    loop {
        // The HTTP client and the AWS signer log secrets at the trace level.
        let result = tracing::dispatcher::with_default(&Dispatch::none(), || config.fetch_token(SystemTime::now()));
        let mut delay = backoff;
        match result {
            Ok(token) => {
                delay = compute_refresh_delay(&token, SystemTime::now()).min(config.max_refresh_interval());
                backoff = MIN_FETCH_INTERVAL;
                state.send_replace(TokenState { token: Some(token), failure: None });
            }
            Err(failure) => {
                // Without a token, the callers report the failure.
                if state.borrow().token.is_some() && state.borrow().failure.is_none() {
                    tracing::warn!("{failure}; the current token stays in use until it expires");
                }
                backoff = (backoff * 2).min(MAX_BACKOFF);
                state.send_modify(|state| state.failure = Some(failure));
            }
        }
        let fetched_at = Instant::now();
        loop {
            match refresh_requests.recv_timeout(delay.saturating_sub(fetched_at.elapsed())) {
                Ok(()) => delay = delay.min(MIN_REQUESTED_FETCH_INTERVAL),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

fn compute_refresh_delay(token: &Token, now: SystemTime) -> Duration {
    (token.expires_at.duration_since(now).unwrap_or_default() / 2).max(MIN_FETCH_INTERVAL)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;
    use crate::auth::client_credentials::tests::build_client;
    use crate::auth::mock_server::MockServer;

    /// Starts an issuer that sends `responses` in order, each a status and a lifetime in seconds, and then status 503.
    /// The value of each token is `token-<index>`.
    fn start_source(responses: &'static [(u16, u64)]) -> (MockServer, TokenSource) {
        let mut responses = responses.iter().chain(std::iter::repeat(&(503, 0))).enumerate();
        let server = MockServer::start(move |_| {
            let (index, (status, lifetime)) = responses.next().unwrap();
            (*status, json!({"access_token": format!("token-{index}"), "expires_in": lifetime}).to_string())
        });
        let source = TokenSource::new(TokenConfig::ClientCredentials(build_client(&server, "secret")));
        (server, source)
    }

    async fn wait_for_state(source: &TokenSource, condition: impl FnMut(&TokenState) -> bool) {
        let mut state = source.state.clone();
        tokio::time::timeout(Duration::from_secs(60), state.wait_for(condition)).await.unwrap().unwrap();
    }

    fn has_token(state: &TokenState, value: &str) -> bool {
        state.token.as_ref().is_some_and(|token| token.value.expose_secret() == value)
    }

    #[tokio::test]
    async fn concurrent_callers_share_one_fetch() {
        let (server, source) = start_source(&[(200, 3600)]);
        let tokens = futures::future::try_join_all((0..20).map(|_| source.get_token())).await.unwrap();
        assert!(tokens.iter().all(|token| token.value.expose_secret() == "token-0"));
        assert_eq!(server.list_requests().len(), 1);
    }

    #[tokio::test]
    async fn token_is_refreshed_without_a_caller_and_a_failed_fetch_is_retried() {
        let (_server, source) = start_source(&[(401, 0), (200, 1), (503, 0), (200, 3600)]);
        wait_for_state(&source, |state| has_token(state, "token-3") && state.failure.is_none()).await;
        assert_eq!(source.try_get_token().unwrap().value.expose_secret(), "token-3");
    }

    #[tokio::test]
    async fn valid_token_stays_in_use_while_the_issuer_is_unavailable() {
        let (_server, source) = start_source(&[(200, 3600)]);
        let expires_at = source.get_token().await.unwrap().expires_at;
        source.request_refresh();
        wait_for_state(&source, |state| state.failure.is_some()).await;
        assert_eq!(source.get_token().await.unwrap().value.expose_secret(), "token-0");
        let failure = source.state.borrow().get_result(expires_at).unwrap().unwrap_err();
        assert!(failure.message.contains("the issuer is unavailable (HTTP 503"), "{failure}");
    }

    #[tokio::test]
    async fn dropping_the_source_ends_its_thread() {
        let (_server, source) = start_source(&[(200, 3600)]);
        source.get_token().await.unwrap();
        let mut state = source.state.clone();
        drop(source);
        assert!(tokio::time::timeout(Duration::from_secs(60), state.wait_for(|_| false)).await.unwrap().is_err());
    }

    #[test]
    fn refresh_is_due_after_half_of_the_remaining_lifetime() {
        let now = SystemTime::UNIX_EPOCH;
        for (lifetime, expected) in [(3600, Duration::from_mins(30)), (0, MIN_FETCH_INTERVAL)] {
            let expires_at = now + Duration::from_secs(lifetime);
            let token = Token { value: "a".into(), expires_at, principal_name: String::new() };
            assert_eq!(compute_refresh_delay(&token, now), expected);
        }
    }
}
