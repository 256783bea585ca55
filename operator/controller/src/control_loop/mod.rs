//! The control loop: watches feed the engines, one driver per KafkaCluster executes its engine's requests, and one task
//! writes statuses and Events.

mod accounts;
mod driver;
mod leader_election;
mod live_objects;
mod router;
mod status_writer;

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use leader_election::LeaderElector;
use router::WatchRouter;
use tokio::sync::{mpsc, oneshot};
use weir_core::engine::KubernetesWrite;

use crate::kubernetes::{call_with_timeout, format_api_error};
use crate::state::StateHandle;

/// Runs until `shutdown` completes, then releases the Lease. `initial_sync` is signalled once `state` holds every
/// object.
pub async fn run(
    client: Client,
    namespace: &str,
    state: StateHandle,
    write_receiver: mpsc::UnboundedReceiver<KubernetesWrite>,
    initial_sync: oneshot::Sender<()>,
    shutdown: impl Future<Output = ()>,
) {
    let mut elector = LeaderElector::new(&client, namespace, state.leadership.clone());
    let term_receiver = state.leadership.subscribe_to_term();
    let control_loop = async {
        tokio::spawn(status_writer::run(client.clone(), state.clone(), write_receiver));
        let mut router = WatchRouter::new(client.clone(), namespace, fetch_kubernetes_id(&client).await, state);
        router.wait_for_initial_sync().await;
        tracing::info!("the initial list of all watches is complete");
        let _ = initial_sync.send(());
        // The router runs in a separate task from the elector, so that a long relist can't delay a Lease renewal.
        tokio::spawn(router.run(term_receiver));
        elector.run_election().await;
    };
    tokio::select! {
        () = control_loop => {}
        () = shutdown => {}
    }
    elector.release_lease().await;
}

/// Returns the UID of the `kube-system` namespace, which identifies the Kubernetes cluster. Retries until it succeeds.
async fn fetch_kubernetes_id(client: &Client) -> String {
    loop {
        match call_with_timeout(Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await {
            Ok(namespace) => return namespace.metadata.uid.unwrap_or_default(),
            Err(error) => tracing::warn!("can't read the namespace kube-system: {}", format_api_error(&error)),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
