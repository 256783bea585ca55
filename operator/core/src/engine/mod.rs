//! The reconciliation engine of one KafkaCluster: it takes watch events and produces batched requests.
//!
//! The engine is a state machine without I/O. Its driver reports what changed, calls [`Engine::next_request`] for each idle
//! worker, executes the request, and passes the reply to [`Engine::handle_reply`]. If a request fails as a whole, the driver
//! calls [`Engine::close_session`], reads the ledger again and calls [`Engine::open_session`]. Recovery from a crash takes the same
//! path.
//!
//! [`Engine`] coordinates components that each own one part of the state:
//!
//! | Component | State |
//! | --- | --- |
//! | `SessionState` | Leadership, the connection, and write access to the ledger |
//! | [`EffectiveConfig`] | The KafkaCluster and the StreamPolicy in effect |
//! | `ObjectCache` | The Kubernetes objects, and each key's `Backoff` and `AclCache` |
//! | `Scheduler` | The work queue, and the work in flight |
//! | `Sweep` | The progress of the periodic drift detection |
//! | `StatusReporter` | The statuses and Events to write to Kubernetes |

mod acl_cache;
mod admission;
mod backoff;
mod batch;
pub mod cluster_config_cache;
mod completion;
mod effective_config;
mod entry_size;
mod events;
mod fixed_input;
mod lifecycle;
mod object_cache;
mod orphan_commands;
mod pipeline;
mod protocol;
mod scheduler;
mod session_state;
mod status_reporter;
mod sweep;
mod work_queue;

use std::collections::HashMap;

pub use admission::{AdmissionResult, review_object};
pub use batch::ReconcileJob;
pub use effective_config::EffectiveConfig;
pub use fixed_input::EngineInput;
use jiff::Timestamp;
use object_cache::ObjectCache;
pub use protocol::*;
use scheduler::{InFlightWork, Scheduler};
use session_state::SessionState;
use status_reporter::StatusReporter;
use sweep::Sweep;
use work_queue::Priority;

use crate::config::cluster::Cluster;
use crate::domain::{ManagedObject, ObjectId, ReconcileKey, Status};
use crate::ledger::OwnershipIndex;
use crate::monitoring::HealthIssues;
use crate::reconcile::OwnerCandidate;
use crate::validation::ReconcileContext;

/// Reconciles the objects of one KafkaCluster with Kafka.
pub struct Engine {
    session: SessionState,
    config: EffectiveConfig,
    /// The ledger's contents, including entries that a batch has committed and not yet written.
    index: OwnershipIndex,
    objects: ObjectCache,
    scheduler: Scheduler,
    sweep: Sweep,
    reporter: StatusReporter,
    /// Whether a plan may rely on cached ACLs. That is safe only if a sweep follows and repairs what the cache missed.
    is_acl_cache_enabled: bool,
    /// Receives each completed job.
    job_observer: Box<dyn FnMut(ReconcileJob) + Send>,
}

impl Engine {
    /// `kubernetes_id` is the UID of this Kubernetes cluster's `kube-system` namespace.
    pub fn new(cluster_name: &str, kubernetes_id: &str) -> Self {
        Self {
            session: SessionState::new(kubernetes_id),
            config: EffectiveConfig::new(cluster_name),
            index: OwnershipIndex::default(),
            objects: ObjectCache::default(),
            scheduler: Scheduler::default(),
            sweep: Sweep::default(),
            reporter: StatusReporter::default(),
            is_acl_cache_enabled: true,
            job_observer: Box::new(drop),
        }
    }

    /// Adds or updates an object, with the status that the API server stores for it. The caller must add every object
    /// before it calls [`Engine::open_session`], because an ownership record without an object counts as deleted.
    pub fn upsert_object(&mut self, object: ManagedObject, stored_status: Status, now: Timestamp) {
        if self.objects.has_other_incarnation(&object) {
            self.remove_object(&object.manifest.id);
        }
        let Some(key) = self.objects.upsert(object, stored_status, self.session.is_leader()) else { return };
        if self.is_open() {
            let priority = if self.index.get(&key).is_some() { Priority::Edit } else { Priority::Create };
            self.scheduler.enqueue(key, priority);
        } else if let Some(blocker) = self.session.find_blocker(&self.config)
            && let Some(state) = self.objects.get_mut(&key)
        {
            self.reporter.report_blocked(state, &blocker, now);
        }
    }

    /// Removes an object whose deletion was shown by a complete list, or by the watch that followed one.
    pub fn remove_object(&mut self, id: &ObjectId) {
        let Some(key) = self.objects.remove(id, &self.index) else { return };
        if self.is_open() {
            self.scheduler.enqueue(key, Priority::Edit);
        } else if !self.session.is_leader() {
            self.evict_if_unused(&key);
        }
    }

    /// Takes one round of results from lag monitoring. A key that is absent from `issues_by_key` has no consumer
    /// groups; a key that maps to `None` keeps its previous result.
    pub fn set_health_issues(&mut self, mut issues_by_key: HashMap<ReconcileKey, Option<HealthIssues>>) {
        if !self.is_open() {
            return;
        }
        for (key, state) in self.objects.iter_mut() {
            let Some(issues) = issues_by_key.remove(key).unwrap_or(Some(Vec::new())) else { continue };
            if state.update_health_issues(issues) {
                self.scheduler.enqueue(key.clone(), Priority::Background);
            }
        }
    }

    /// Returns the next request for `worker`, if it is idle and there is work for it.
    pub fn next_request(&mut self, worker: Worker, now: Timestamp) -> Option<EngineRequest> {
        if !self.scheduler.is_worker_idle(worker) {
            return None;
        }
        if worker == Worker::Bulk
            && let Some(entries) = self.session.take_pending_owner_entry().or_else(|| self.apply_orphan_commands())
        {
            self.scheduler.assign_work(worker, InFlightWork::ClusterEntries);
            return Some(EngineRequest::Record(entries));
        }
        if !self.is_open() {
            return None;
        }
        if self.config.advance_waiver_expiry(now) {
            self.sweep.restart();
        }
        self.scheduler.fire_timers(now);
        if worker != Worker::Bulk {
            self.start_batch(worker, now)
        } else if self.sweep.is_starved(now, self.config.cluster().sweep_interval()) {
            self.start_sweep_page(now).or_else(|| self.start_batch(worker, now))
        } else {
            self.start_batch(worker, now).or_else(|| self.start_sweep_page(now))
        }
    }

    /// Takes the reply to the request in flight on `worker`, and returns the next request of the same work, if any.
    pub fn handle_reply(&mut self, worker: Worker, reply: EngineReply, now: Timestamp) -> Option<EngineRequest> {
        match (self.scheduler.take_work(worker)?, reply) {
            (InFlightWork::Batch(batch), reply) => return self.continue_batch(worker, *batch, reply, now),
            (InFlightWork::SweepPage(keys), EngineReply::Observed(observed)) => {
                self.finish_sweep_page(&keys, observed, now)
            }
            (InFlightWork::SweepPage(_), _) => {}
            (InFlightWork::ClusterEntries, _) => {
                self.session.finish_ledger_acquisition();
                self.scheduler.requeue_deferred();
            }
        }
        None
    }

    /// Returns the time at which to call [`Engine::next_request`] again even if nothing else happens.
    pub fn next_wakeup_time(&self) -> Option<Timestamp> {
        // The bulk worker does all timed work. If it is busy, its reply wakes the driver.
        if !self.is_open() || !self.scheduler.is_worker_idle(Worker::Bulk) {
            return None;
        }
        let timers = [self.scheduler.next_timer(), self.config.next_waiver_expiry(), Some(self.sweep.due_at())];
        timers.into_iter().flatten().min()
    }

    /// Returns the statuses and Events to write to Kubernetes. The list is empty unless this replica is the leader.
    pub fn take_kubernetes_writes(&mut self, now: Timestamp) -> Vec<KubernetesWrite> {
        self.reporter.take_writes(&self.session, &self.config, &self.index, now)
    }

    /// Whether neither a KafkaCluster nor any object refers to this engine.
    pub fn is_unused(&self) -> bool {
        self.config.resolved().is_none() && !self.objects.has_objects()
    }

    pub fn config(&self) -> &EffectiveConfig {
        &self.config
    }

    /// The KafkaCluster in effect.
    pub fn cluster(&self) -> &Cluster {
        self.config.cluster()
    }

    /// The ownership index, which is empty until the ledger has been read.
    pub fn ownership_index(&self) -> &OwnershipIndex {
        &self.index
    }

    /// The ownership index, or `None` until the ledger has been read.
    pub fn loaded_index(&self) -> Option<&OwnershipIndex> {
        self.session.has_loaded_ledger().then_some(&self.index)
    }

    /// Every object with its last status, and the number of drift repairs for its key.
    pub fn objects(&self) -> impl Iterator<Item = (&OwnerCandidate, u32)> {
        self.objects.iter().flat_map(|(_, state)| {
            state.candidates().candidates.iter().map(|candidate| (candidate, state.drift_repair_count()))
        })
    }

    /// Returns the last status of the object `id`.
    pub fn find_status(&self, id: &ObjectId) -> Option<&Status> {
        Some(&self.objects.find_candidate(id)?.status)
    }

    /// The number of sweeps that have covered every key.
    pub fn completed_sweep_count(&self) -> u64 {
        self.sweep.completed_count()
    }

    fn context(&self, now: Timestamp) -> ReconcileContext<'_> {
        self.config.to_context(&self.index, now)
    }

    /// Drops all state of `key` if it has neither an ownership record nor an object.
    fn evict_if_unused(&mut self, key: &ReconcileKey) {
        if self.index.get(key).is_none() && self.objects.evict_if_empty(key) {
            self.scheduler.set_conflict_waiter(key, false);
            self.reporter.remove_denial(key);
        }
    }
}
