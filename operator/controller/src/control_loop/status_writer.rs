//! Writes statuses and Events with bounded concurrency. Pending statuses of one object are coalesced to the latest.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event as EventResource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::mpsc;
use weir_core::domain::condition::{READY, find_condition};
use weir_core::domain::text::truncate_text;
use weir_core::domain::{EventReason, ObjectId};
use weir_core::engine::{KubernetesEvent, KubernetesWrite};

use crate::kubernetes::{build_api, call_with_timeout, format_api_error, get_status_code};
use crate::state::StateHandle;

/// kube uses HTTP/1.1, so each in-flight write occupies one connection.
const MAX_CONCURRENT_WRITES: usize = 16;
/// Events are best effort. If more than this many are queued, the oldest is dropped.
const MAX_QUEUED_EVENTS: usize = 2_000;
/// The API server's size limit for an Event's `note`, in bytes.
const MAX_NOTE_BYTES: usize = 1_024;
/// The delay after writing a KafkaCluster status that lists orphans. A bulk deletion changes that list once per object,
/// and the delay coalesces those updates.
const ORPHAN_STATUS_DELAY: Duration = Duration::from_millis(200);

/// The pending writes. Statuses have priority over Events.
#[derive(Default)]
struct WriteQueue {
    latest_statuses: HashMap<ObjectId, KubernetesWrite>,
    status_order: VecDeque<ObjectId>,
    /// The objects with an in-flight status write. Their next status is not sent until it completes.
    in_flight_ids: HashSet<ObjectId>,
    events: VecDeque<KubernetesWrite>,
}

impl WriteQueue {
    fn push(&mut self, write: KubernetesWrite) {
        if matches!(write, KubernetesWrite::Event { .. }) {
            self.events.push_back(write);
            if self.events.len() > MAX_QUEUED_EVENTS {
                self.events.pop_front();
            }
            return;
        }
        let id = write.subject().0.clone();
        let is_urgent = !matches!(write, KubernetesWrite::ObjectStatus { is_urgent: false, .. });
        let was_pending = self.latest_statuses.insert(id.clone(), write).is_some();
        if is_urgent {
            self.status_order.push_front(id);
        } else if !was_pending {
            self.status_order.push_back(id);
        }
    }

    fn pop(&mut self) -> Option<KubernetesWrite> {
        while let Some(id) = self.status_order.pop_front() {
            if !self.in_flight_ids.contains(&id)
                && let Some(write) = self.latest_statuses.remove(&id)
            {
                self.in_flight_ids.insert(id);
                return Some(write);
            }
        }
        self.events.pop_front()
    }

    /// Marks `write` as no longer in flight. If `should_retry` is set, requeues it unless a newer status is pending.
    fn complete_write(&mut self, write: KubernetesWrite, should_retry: bool) {
        let id = write.subject().0.clone();
        if matches!(write, KubernetesWrite::Event { .. }) {
            return;
        }
        self.in_flight_ids.remove(&id);
        if should_retry {
            self.latest_statuses.entry(id.clone()).or_insert(write);
        }
        if self.latest_statuses.contains_key(&id) {
            self.status_order.push_front(id);
        }
    }
}

/// Sends the writes from `write_receiver` until the channel closes.
pub async fn run(client: Client, state: StateHandle, mut write_receiver: mpsc::UnboundedReceiver<KubernetesWrite>) {
    let (mut queue, mut in_flight) = (WriteQueue::default(), FuturesUnordered::new());
    loop {
        while in_flight.len() < MAX_CONCURRENT_WRITES
            && let Some(write) = queue.pop()
        {
            in_flight.push(send_write(&client, &state, write));
        }
        tokio::select! {
            Some(write) = write_receiver.recv() => queue.push(write),
            Some((write, should_retry)) = in_flight.next() => queue.complete_write(write, should_retry),
            else => return,
        }
    }
}

/// Sends `write`, or discards it if this replica is not the leader. Returns it, and whether to retry it.
async fn send_write(client: &Client, state: &StateHandle, write: KubernetesWrite) -> (KubernetesWrite, bool) {
    if !state.leadership.allows_writes() {
        return (write, false);
    }
    let (id, uid) = write.subject();
    let (status, conditions) = match &write {
        KubernetesWrite::ObjectStatus { status, .. } => (json!(status), &status.conditions),
        KubernetesWrite::ClusterStatus { status, .. } => (json!(status), &status.conditions),
        KubernetesWrite::PolicyStatus { status, .. } => (json!(status), &status.conditions),
        KubernetesWrite::ReplayStatus { status, .. } => (json!(status), &status.conditions),
        KubernetesWrite::Event { event: engine_event, .. } => {
            if let Err(error) = call_with_timeout(publish_event(client, id, uid, engine_event)).await {
                tracing::debug!(object = %id, "can't publish an Event: {}", format_api_error(&error));
            }
            return (write, false);
        }
    };
    let should_retry = match call_with_timeout(write_status(client, id, uid, status)).await {
        Ok(()) => {
            find_condition(conditions, READY)
                .inspect(|ready| tracing::info!(object = %id, reason = ready.reason, "{}", ready.message));
            if matches!(&write, KubernetesWrite::ClusterStatus { status, .. } if !status.orphans.is_empty()) {
                tokio::time::sleep(ORPHAN_STATUS_DELAY).await;
            }
            false
        }
        // The object was deleted (404), or recreated with a different UID, which fails the patch's `test` (422).
        Err(error) if matches!(get_status_code(&error), Some(404 | 422)) => {
            tracing::debug!(object = %id, "the API server rejected the status patch: {}", format_api_error(&error));
            false
        }
        Err(error) => {
            tracing::warn!(object = %id, "can't patch the status: {}", format_api_error(&error));
            state.metrics.status_errors.inc();
            tokio::time::sleep(Duration::from_secs(1)).await;
            true
        }
    };
    (write, should_retry)
}

/// Replaces the object's status, provided that its UID is still `uid`.
async fn write_status(client: &Client, id: &ObjectId, uid: &str, status: serde_json::Value) -> kube::Result<()> {
    let operations = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status",
        "value": status}]);
    let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
    let params = PatchParams { field_manager: Some("weir".to_owned()), ..PatchParams::default() };
    build_api(client, id.kind, &id.namespace).patch_status(&id.name, &params, &patch).await.map(drop)
}

/// Creates a Kubernetes Event for the object. Normal Events and drift repairs are also logged.
async fn publish_event(client: &Client, id: &ObjectId, uid: &str, engine_event: &KubernetesEvent) -> kube::Result<()> {
    if !engine_event.is_warning {
        tracing::info!(object = %id, reason = engine_event.reason.name(), "{}", engine_event.message);
    } else if engine_event.reason == EventReason::DriftRepaired {
        tracing::warn!(object = %id, reason = engine_event.reason.name(), "{}", engine_event.message);
    }
    let namespace = Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty());
    let events: Api<EventResource> = Api::namespaced(client.clone(), namespace.as_deref().unwrap_or("default"));
    let event = EventResource {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", id.name.get(..50).unwrap_or(&id.name).trim_end_matches('.'))),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(if engine_event.is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(engine_event.reason.name().to_owned()),
        note: Some(truncate_text(&engine_event.message, MAX_NOTE_BYTES)),
        action: Some("Reconcile".to_owned()),
        reporting_controller: Some("weir.dev/weir".to_owned()),
        reporting_instance: Some("weir".to_owned()),
        regarding: Some(ObjectReference {
            api_version: Some(weir_crds::API_VERSION.to_owned()),
            kind: Some(id.kind.name().to_owned()),
            name: Some(id.name.clone()),
            namespace,
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        }),
        ..EventResource::default()
    };
    events.create(&PostParams::default(), &event).await.map(drop)
}
