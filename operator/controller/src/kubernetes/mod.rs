//! Helpers for the Kubernetes API: requests with a timeout, watches, and error classification.

mod certificate_subject;
mod credentials;
mod raw;

use std::future::ready;
use std::time::Duration;

use anyhow::Context;
pub use credentials::{ClientEndpoint, KafkaSessionConfig, SecretCache, build_session_config};
use futures::{Stream, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
pub use raw::{RawObject, build_api, get_api_resource};

use crate::backoff::RetryBackoff;

/// kube has no read timeout, and retries an overloaded API server for minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Constant, because kube's default backoff would delay the recovery from an outage by up to 30 seconds.
const WATCH_RETRY_DELAY: Duration = Duration::from_secs(1);

pub async fn create_client() -> anyhow::Result<Client> {
    Client::try_default().await.context("no Kubernetes cluster is configured; set KUBECONFIG, or run weir in a pod")
}

/// Awaits `request`, and fails if it exceeds the request timeout.
pub async fn call_with_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(REQUEST_TIMEOUT, request)
        .await
        .unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
}

/// Lists the objects of `kind` in `namespace`, or in all namespaces if `namespace` is empty.
pub async fn list_objects(
    client: &Client,
    kind: weir_core::domain::Kind,
    namespace: &str,
) -> anyhow::Result<Vec<RawObject>> {
    let result = call_with_timeout(build_api(client, kind, namespace).list(&Default::default())).await;
    Ok(result
        .map_err(|error| anyhow::anyhow!("can't list the {} objects: {}", kind.name(), format_api_error(&error)))?
        .items)
}

/// Returns the HTTP status code if `error` is a response from the API server.
pub fn get_status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Whether `error` is a denial by the API server's authorizer.
///
/// RBAC, a ResourceQuota and an admission webhook all return status 403 with the reason `Forbidden`, so only the
/// message distinguishes them: `User "..." cannot get resource ...`.
pub fn is_rbac_denial(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status.code == 403 && status.message.contains("cannot") && !status.message.contains("webhook")
}

/// Formats `error` as one line. kube's own message for an API error includes the whole response.
pub fn format_api_error(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

/// Returns an endless watch stream. After an error it restarts in one second, and consecutive identical errors are
/// logged once.
pub fn watch_with_retry<K>(
    api: Api<K>,
    config: watcher::Config,
    resource_name: &'static str,
) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    // After 410 Gone the watcher lists again, which is routine and needs no delay.
    let is_expired =
        |result: &watcher::Result<_>| matches!(result, Err(watcher::Error::WatchError(status)) if status.code == 410);
    let mut last_error = String::new();
    watcher(api, config)
        .filter(move |result| ready(!is_expired(result)))
        .backoff(RetryBackoff::new(WATCH_RETRY_DELAY, WATCH_RETRY_DELAY))
        .filter_map(move |result| {
            match result.as_ref().map_err(format_watch_error) {
                Ok(watcher::Event::Init) => {}
                Ok(_) => last_error.clear(),
                Err(error) if error == last_error => {}
                Err(error) => {
                    tracing::warn!("can't watch {resource_name}: {error}");
                    last_error = error;
                }
            }
            ready(result.ok())
        })
}

fn format_watch_error(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            match get_status_code(error) {
                Some(404) => "the CRD is not installed; run `weir crds | kubectl apply --server-side -f -`".to_owned(),
                _ => format_api_error(error),
            }
        }
        _ => error.to_string(),
    }
}
