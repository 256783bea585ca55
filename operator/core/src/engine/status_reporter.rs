//! Collects the statuses and Events to write to Kubernetes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use weir_crds::ClusterStatus;

use super::effective_config::EffectiveConfig;
use super::events::build_transition_events;
use super::object_cache::{KeyState, ObjectCache};
use super::session_state::{SessionBlocker, SessionPhase, SessionState};
use super::{KubernetesEvent, KubernetesWrite};
use crate::domain::condition::{self, HEALTHY, RECONCILING};
use crate::domain::{Failure, FailureKind, Manifest, Permission, ReconcileKey, Status};
use crate::ledger::OwnershipIndex;
use crate::reconcile::ReconcileResult;
use crate::status::{
    ClusterStatusInput, ObjectStatusInput, build_cluster_status, build_object_status, build_waiting_status,
};
use crate::validation::ReconcileContext;

/// Buffers writes to Kubernetes until the driver takes them, and owns the KafkaCluster's status.
#[derive(Default)]
pub(super) struct StatusReporter {
    writes: Vec<KubernetesWrite>,
    /// The KafkaCluster's status as last reported.
    last_cluster_status: ClusterStatus,
    is_cluster_status_current: bool,
    /// For each key whose last job Kafka denied, the permission that weir's principal lacks.
    missing_permissions: BTreeMap<ReconcileKey, Permission>,
}

impl StatusReporter {
    /// Returns the buffered writes, after updating the KafkaCluster's status. A standby's writes are discarded.
    pub fn take_writes(
        &mut self,
        session: &SessionState,
        config: &EffectiveConfig,
        index: &OwnershipIndex,
        now: Timestamp,
    ) -> Vec<KubernetesWrite> {
        let was_current = std::mem::replace(&mut self.is_cluster_status_current, true);
        if !was_current && session.is_leader() {
            self.update_cluster_status(session, config, index, now);
        }
        let writes = std::mem::take(&mut self.writes);
        if session.is_leader() { writes } else { Vec::new() }
    }

    /// Makes the next [`Self::take_writes`] recompute the KafkaCluster's status.
    pub fn invalidate_cluster_status(&mut self) {
        self.is_cluster_status_current = false;
    }

    /// Treats `status` as the last reported status of the KafkaCluster.
    pub fn set_cluster_status(&mut self, status: ClusterStatus) {
        self.last_cluster_status = status;
        self.invalidate_cluster_status();
    }

    /// Writes the KafkaCluster's status again if the stored one differs: the write was lost or overwritten.
    pub fn resend_cluster_status(&mut self, config: &EffectiveConfig) {
        if let Some(resolved) = config.resolved().filter(|resolved| resolved.status != self.last_cluster_status) {
            self.push_cluster_status(&resolved.manifest);
        }
    }

    /// Writes each status of a key again that has not come back through the watch.
    pub fn resend_object_statuses(&mut self, state: &KeyState) {
        for candidate in state.pending_candidates() {
            self.push_object_status(&candidate.object.manifest, candidate.status.clone(), false);
        }
    }

    /// Reports `blocker` on the objects of a key that have pending work. The other objects keep their status during an
    /// outage, but not once their cluster is missing or replaced.
    pub fn report_blocked(&mut self, state: &mut KeyState, blocker: &SessionBlocker, now: Timestamp) {
        for candidate in state.candidates().candidates.clone() {
            let (manifest, previous) = (&candidate.object.manifest, &candidate.status);
            let has_pending_work = previous.observed_generation != manifest.generation
                || condition::is_condition_true(&previous.conditions, RECONCILING);
            if has_pending_work || blocker.is_cluster_missing_or_replaced {
                let mut status = build_waiting_status(&blocker.condition, manifest.generation, previous, now);
                if blocker.is_cluster_missing_or_replaced {
                    status.conditions.retain(|condition| condition.type_ != HEALTHY);
                }
                self.set_object_status(state, manifest, status, false);
            }
        }
    }

    /// Writes `status` if it is new for the object, with an Event for each condition that has become false.
    pub fn set_object_status(&mut self, state: &mut KeyState, manifest: &Manifest, status: Status, is_urgent: bool) {
        let Some((previous, current)) = state.replace_status(&manifest.id, status) else { return };
        let events = build_transition_events(&previous.conditions, &current.conditions);
        self.push_object_status(manifest, current, is_urgent);
        self.emit_events(manifest, events);
    }

    pub fn emit_events(&mut self, subject: &Manifest, events: impl IntoIterator<Item = KubernetesEvent>) {
        let to_write = |event| KubernetesWrite::Event { id: subject.id.clone(), uid: subject.uid.clone(), event };
        self.writes.extend(events.into_iter().map(to_write));
    }

    /// Records which permission, if any, the `failures` of the last job of `key` show to be missing.
    pub fn record_denial(&mut self, key: &ReconcileKey, failures: &[Failure]) {
        let missing = failures.iter().find_map(|failure| match failure.kind {
            FailureKind::Unauthorized(permission) => Some(permission),
            _ => None,
        });
        let previous = match missing {
            Some(permission) => self.missing_permissions.insert(key.clone(), permission),
            None => self.missing_permissions.remove(key),
        };
        if previous != missing {
            self.invalidate_cluster_status();
        }
    }

    pub fn remove_denial(&mut self, key: &ReconcileKey) {
        self.missing_permissions.remove(key);
    }

    pub fn clear_denials(&mut self) {
        self.missing_permissions.clear();
    }

    fn update_cluster_status(
        &mut self,
        session: &SessionState,
        config: &EffectiveConfig,
        index: &OwnershipIndex,
        now: Timestamp,
    ) {
        let Some(resolved) = config.resolved() else { return };
        let mut state = ClusterStatusInput {
            resolved,
            blocking_error: None,
            required_confirmation: None,
            open_ledger: None,
            last_known_ids: session.last_known_ids(),
            denied_permissions: self.missing_permissions.values().copied().collect(),
        };
        match session.phase() {
            SessionPhase::Open(metadata) => {
                state.open_ledger = Some((metadata, index));
                state.required_confirmation = config.required_confirmation();
            }
            SessionPhase::AwaitingConfirmation(confirmation, _) => state.required_confirmation = Some(confirmation),
            SessionPhase::Closed(Some(error)) => state.blocking_error = Some(error),
            _ if !config.has_accepted_cluster() => {}
            // An attempt to open the session is in progress, and its result will be reported.
            SessionPhase::Closed(None) | SessionPhase::AcquiringLedger(_) | SessionPhase::Standby => return,
        }
        let status = build_cluster_status(&state, &self.last_cluster_status, now);
        if status != self.last_cluster_status {
            let events = build_transition_events(&self.last_cluster_status.conditions, &status.conditions);
            self.last_cluster_status = status;
            self.push_cluster_status(&resolved.manifest);
            self.emit_events(&resolved.manifest, events);
        }
    }

    fn push_cluster_status(&mut self, manifest: &Manifest) {
        let status = Box::new(self.last_cluster_status.clone());
        self.writes.push(KubernetesWrite::ClusterStatus { id: manifest.id.clone(), uid: manifest.uid.clone(), status });
    }

    fn push_object_status(&mut self, manifest: &Manifest, status: Arc<Status>, is_urgent: bool) {
        let (id, uid) = (manifest.id.clone(), manifest.uid.clone());
        self.writes.push(KubernetesWrite::ObjectStatus { id, uid, status, is_urgent });
    }
}

/// Returns the new status of each object in `reconcile_result` whose cached status differs from it.
pub(super) fn compute_status_changes<'a>(
    objects: &ObjectCache,
    key: &ReconcileKey,
    reconcile_result: &'a ReconcileResult,
    failures: &[Failure],
    context: ReconcileContext<'_>,
) -> Vec<(&'a Manifest, Status)> {
    let inputs = ObjectStatusInput {
        plan: &reconcile_result.plan,
        failures,
        health_issues: objects.get(key).and_then(KeyState::health_issues).map(Vec::as_slice),
        record: context.ownership.get(key).map(Arc::as_ref),
    };
    let changes = reconcile_result.object_results.iter().filter_map(|result| {
        let manifest = &result.object.manifest;
        let cached =
            objects.find_candidate(&manifest.id).filter(|cached| cached.object.manifest.uid == manifest.uid)?;
        let status = build_object_status(result, &inputs, &cached.status, context);
        (status != *cached.status).then_some((manifest, status))
    });
    changes.collect()
}
