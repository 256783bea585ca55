//! Runs an engine once over a fixed input, without leader election or a sweep. A dry run is built on this interface.

use jiff::Timestamp;

use super::session_state::SessionPhase;
use super::work_queue::Priority;
use super::{Engine, EngineRequest, ReconcileJob, Worker};
use crate::domain::{ManagedObject, ReconcileKey, Status};
use crate::ledger::{ClusterMetadata, OwnershipIndex};
use crate::validation::ResolvedCluster;

/// The complete input of an engine at one point in time.
pub struct EngineInput {
    pub resolved_cluster: ResolvedCluster,
    pub metadata: ClusterMetadata,
    pub index: OwnershipIndex,
    /// Every object of the cluster. A record in `index` without an object counts as deleted.
    pub objects: Vec<ManagedObject>,
    /// The keys to reconcile. The engine adds the keys that depend on them.
    pub pending_keys: Vec<ReconcileKey>,
}

impl Engine {
    /// Creates an engine with an open session, which passes each completed job to `job_observer`. Drive it with
    /// [`Engine::next_request_until_idle`] and [`Engine::handle_reply`].
    ///
    /// This skips the checks of leadership and of the ledger's owner, so the caller must not send the engine's writes
    /// to Kafka.
    pub fn from_input(
        snapshot: EngineInput,
        job_observer: impl FnMut(ReconcileJob) + Send + 'static,
        now: Timestamp,
    ) -> Self {
        let EngineInput { resolved_cluster, metadata, index, objects, pending_keys } = snapshot;
        let mut engine = Self {
            is_acl_cache_enabled: false,
            job_observer: Box::new(job_observer),
            ..Self::new(&resolved_cluster.manifest.id.name, "")
        };
        engine.objects.track_recorded_keys(&index);
        for object in objects {
            engine.upsert_object(object, Status::default(), now);
        }
        engine.index = index;
        engine.session.mark_ledger_loaded();
        let operator_principal =
            resolved_cluster.cluster.as_ref().and_then(|cluster| cluster.operator_principal.clone());
        engine.config.set_operator_principal(operator_principal);
        engine.set_resolved_cluster(Some(resolved_cluster), now);
        engine.session.set_leader(true);
        engine.session.set_phase(SessionPhase::Open(metadata));
        engine.scheduler.request_orphan_command_check();
        for key in pending_keys {
            engine.scheduler.enqueue(key, Priority::Background);
        }
        engine
    }

    /// Returns the next request, or `None` once no work is due at `now`. All work runs on [`Worker::Bulk`], and there is
    /// no sweep. The results of orphan commands are stored in the ownership index without a request.
    pub fn next_request_until_idle(&mut self, now: Timestamp) -> Option<EngineRequest> {
        loop {
            self.scheduler.fire_timers(now);
            self.scheduler.demote_fast_keys();
            if let Some(request) = self.start_batch(Worker::Bulk, now) {
                return Some(request);
            }
            // An orphan command applies only once its key has no pending work.
            if !self.scheduler.has_due_keys(now) && self.apply_orphan_commands().is_none() {
                return None;
            }
            self.scheduler.requeue_deferred();
        }
    }
}
