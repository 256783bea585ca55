//! Runs DeadLetterReplays. One task per cluster interleaves that cluster's replays, one batch of records at a time.

mod job;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use job::{ReplayConnections, ReplayJob};
use tokio::time::{Instant, sleep_until};
use weir_core::domain::condition::{READY, is_condition_true};
use weir_core::domain::{Manifest, ObjectId, Reason};
use weir_core::engine::KubernetesWrite;
use weir_core::jobs::replay::{ReplayProgress, build_replay_status};
use weir_core::status::ConditionUpdate;
use weir_core::validation::validate_replay;
use weir_crds::{DEFAULT_CLUSTER, DeadLetterReplaySpec, ReplayStatus};

use crate::state::{ClusterContext, StateHandle};

/// A replay that hasn't finished.
struct PendingReplay {
    manifest: Manifest,
    spec: DeadLetterReplaySpec,
    status: ReplayStatus,
}

pub async fn run(state: StateHandle) {
    tokio::join!(
        state.run_per_cluster(|cluster| run_cluster_replays(state.clone(), cluster)),
        report_unrunnable_replays(&state)
    );
}

/// Updates the status of replays that no cluster task will run: the spec is invalid, or the cluster is missing or not
/// Ready.
async fn report_unrunnable_replays(state: &StateHandle) {
    let mut changes = state.changes();
    while changes.changed().await.is_ok() {
        let shared_state = state.lock();
        for (manifest, current_status) in shared_state.replays.values().filter(|(_, current_status)| {
            state.leadership.is_leader() && !is_condition_true(&current_status.conditions, READY)
        }) {
            let condition = match validate_replay(manifest) {
                Err(validation) => ConditionUpdate::rejected(&validation),
                Ok(spec) if shared_state.targets.contains_key(get_cluster_name(&spec)) => continue,
                Ok(spec) => build_cluster_not_ready_condition(get_cluster_name(&spec)),
            };
            publish_status(state, manifest, &condition, None, &mut current_status.clone());
        }
    }
}

/// Runs the replays of `cluster`, always stepping the job that is due first.
async fn run_cluster_replays(state: StateHandle, cluster: ClusterContext) {
    let (mut changes, mut connections) = (state.changes(), ReplayConnections::default());
    let mut jobs: HashMap<ObjectId, ReplayJob> = HashMap::new();
    changes.mark_changed();
    loop {
        if changes.has_changed().unwrap_or(false) {
            changes.mark_unchanged();
            let mut pending_replays = list_pending_replays(&state, &cluster.name);
            jobs.retain(|id, job| pending_replays.get(id).is_some_and(|replay| replay.manifest.uid == job.uid()));
            while let Some((id, replay)) = pending_replays.pop_first() {
                match jobs.get_mut(&id) {
                    Some(job) => job.update_manifest(replay.manifest),
                    None => _ = jobs.insert(id, ReplayJob::new(replay)),
                }
            }
        }
        let next = jobs.values_mut().filter_map(|job| Some((job.next_step_at?, job))).min_by_key(|(due, _)| *due);
        match next {
            Some((due, job)) if due <= Instant::now() => job.run_step(&state, &cluster, &mut connections).await,
            next => {
                if next.is_none() {
                    connections = ReplayConnections::default();
                }
                let wake_at = next.map_or(Instant::now() + Duration::from_secs(3_600), |(due, _)| due);
                tokio::select! {
                    () = sleep_until(wake_at) => {}
                    _ = changes.changed() => changes.mark_changed(),
                }
            }
        }
    }
}

fn list_pending_replays(state: &StateHandle, cluster: &str) -> BTreeMap<ObjectId, PendingReplay> {
    let shared_state = state.lock();
    let unfinished =
        shared_state.replays.iter().filter(|(_, (_, status))| !is_condition_true(&status.conditions, READY));
    let to_pending_replay = |(id, (manifest, status)): (&ObjectId, &(Manifest, ReplayStatus))| {
        let spec = validate_replay(manifest).ok().filter(|spec| get_cluster_name(spec) == cluster)?;
        Some((id.clone(), PendingReplay { manifest: manifest.clone(), spec, status: status.clone() }))
    };
    unfinished.filter_map(to_pending_replay).collect()
}

fn get_cluster_name(spec: &DeadLetterReplaySpec) -> &str {
    spec.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER)
}

fn build_cluster_not_ready_condition(cluster: &str) -> ConditionUpdate {
    ConditionUpdate::waiting(Reason::ClusterNotReady, format!("the KafkaCluster {cluster} is missing or not Ready"))
}

/// Queues a status write if the new status differs from `last_status`.
fn publish_status(
    state: &StateHandle,
    manifest: &Manifest,
    condition: &ConditionUpdate,
    progress: Option<&ReplayProgress>,
    last_status: &mut ReplayStatus,
) {
    let new_status = build_replay_status(condition, progress, manifest.generation, last_status, Timestamp::now());
    if new_status != *last_status {
        last_status.clone_from(&new_status);
        let _ = state.write_sender.send(KubernetesWrite::ReplayStatus {
            id: manifest.id.clone(),
            uid: manifest.uid.clone(),
            status: Box::new(new_status),
        });
    }
}
