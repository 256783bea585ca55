//! Tracks which keys are queued, deferred or in flight, and keeps concurrent batches from overlapping.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Worker;
use super::batch::Batch;
use super::work_queue::{Priority, WorkQueue};
use crate::domain::{ReconcileKey, ResourcePattern};

/// The work that a worker's outstanding request belongs to.
pub(super) enum InFlightWork {
    Batch(Box<Batch>),
    /// The keys of one page of the sweep. Empty for the initial listing of ACLs and credentials.
    SweepPage(Vec<ReconcileKey>),
    /// A ledger write outside any batch: the entry that acquires the ledger, or the results of orphan commands.
    ClusterEntries,
}

/// The pending and in-flight work of one engine.
#[derive(Default)]
pub(super) struct Scheduler {
    queue: WorkQueue,
    in_flight: [Option<InFlightWork>; Worker::ALL.len()],
    /// Keys that overlap work in flight and wait for it to finish, with the worker that dequeued them.
    deferred: Vec<(ReconcileKey, Worker)>,
    /// Keys that wait for another key to release a name or a share of a budget.
    conflict_waiters: BTreeSet<ReconcileKey>,
    /// The KafkaCluster may carry orphan commands that have not been applied.
    needs_orphan_command_check: bool,
}

impl Scheduler {
    pub fn enqueue(&mut self, key: ReconcileKey, priority: Priority) {
        self.queue.push(key, priority);
    }

    /// Dequeues the keys of a batch for `worker`, and defers those that are blocked. Returns `None` if the queue is
    /// empty. `total_key_count` is the number of keys that the engine has.
    pub fn dequeue_batch(&mut self, worker: Worker, total_key_count: usize) -> Option<Vec<ReconcileKey>> {
        let keys = self.queue.pop_batch(worker, total_key_count);
        if keys.is_empty() {
            return None;
        }
        let dequeued = BTreeSet::from_iter(keys.iter().cloned());
        let (blocked, ready): (Vec<ReconcileKey>, Vec<ReconcileKey>) =
            keys.into_iter().partition(|key| self.is_blocked_among(key, &dequeued));
        self.deferred.extend(blocked.into_iter().map(|key| (key, worker)));
        Some(ready)
    }

    /// Moves the keys that are queued for the fast worker to the bulk queue.
    pub fn demote_fast_keys(&mut self) {
        for key in self.queue.pop_batch(Worker::Fast, 0) {
            self.queue.push(key, Priority::Background);
        }
    }

    pub fn is_queued(&self, key: &ReconcileKey) -> bool {
        self.queue.contains(key)
    }

    /// Whether a key is queued, or has a timer that is due at `now`.
    pub fn has_due_keys(&self, now: Timestamp) -> bool {
        self.queue.has_due_keys(now)
    }

    /// Sets the time at which `key` is enqueued again. `None` cancels its timer.
    pub fn set_timer(&mut self, key: &ReconcileKey, due_at: Option<Timestamp>) {
        self.queue.set_timer(key, due_at);
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.queue.next_timer()
    }

    pub fn fire_timers(&mut self, now: Timestamp) {
        self.queue.fire_timers(now);
    }

    pub fn is_worker_idle(&self, worker: Worker) -> bool {
        self.in_flight[worker as usize].is_none()
    }

    pub fn assign_work(&mut self, worker: Worker, work: InFlightWork) {
        self.in_flight[worker as usize] = Some(work);
    }

    pub fn take_work(&mut self, worker: Worker) -> Option<InFlightWork> {
        self.in_flight[worker as usize].take()
    }

    pub fn cancel_in_flight(&mut self) {
        self.in_flight = Default::default();
    }

    /// Drops the work in flight, the queued and deferred keys, and the timers.
    pub fn cancel_all(&mut self) {
        self.cancel_in_flight();
        self.queue = WorkQueue::default();
        self.deferred.clear();
    }

    /// Whether `key` must wait for work in flight.
    pub fn is_blocked(&self, key: &ReconcileKey) -> bool {
        self.is_blocked_among(key, &BTreeSet::new())
    }

    /// Whether a batch in flight has locked any of `resources`.
    pub fn is_any_resource_locked(&self, resources: &BTreeSet<ResourcePattern>) -> bool {
        self.batches().any(|batch| resources.iter().any(|resource| batch.locked_resources.contains(resource)))
    }

    /// Whether any work is in flight that can block a key. The sweep never does.
    pub fn has_blocking_work(&self) -> bool {
        self.batches().next().is_some() || self.is_writing_cluster_entries()
    }

    pub fn defer_key(&mut self, key: ReconcileKey, worker: Worker) {
        self.deferred.push((key, worker));
    }

    pub fn requeue_deferred(&mut self) {
        for (key, worker) in std::mem::take(&mut self.deferred) {
            self.queue.push(key, if worker == Worker::Fast { Priority::Edit } else { Priority::Background });
        }
    }

    pub fn set_conflict_waiter(&mut self, key: &ReconcileKey, is_waiting: bool) {
        if is_waiting {
            self.conflict_waiters.insert(key.clone());
        } else {
            self.conflict_waiters.remove(key);
        }
    }

    pub fn requeue_conflict_waiters(&mut self) {
        for key in std::mem::take(&mut self.conflict_waiters) {
            self.queue.push(key, Priority::Background);
        }
    }

    pub fn request_orphan_command_check(&mut self) {
        self.needs_orphan_command_check = true;
    }

    /// Returns whether a check for orphan commands was requested, and clears the request.
    pub fn take_orphan_command_check(&mut self) -> bool {
        std::mem::take(&mut self.needs_orphan_command_check)
    }

    /// A key is blocked while a batch has it. A subscription is also blocked while its stream is in a batch or among
    /// the keys `dequeued` with it, because the stream's intent may still be rolled back.
    fn is_blocked_among(&self, key: &ReconcileKey, dequeued: &BTreeSet<ReconcileKey>) -> bool {
        let is_in_flight = |key: &ReconcileKey| self.batches().any(|batch| batch.locked_keys.contains(key));
        self.is_writing_cluster_entries()
            || is_in_flight(key)
            || key.to_stream_key().is_some_and(|stream_key| is_in_flight(&stream_key) || dequeued.contains(&stream_key))
    }

    /// Such a write may hold the result of an orphan command, which must reach the ledger before any later record.
    fn is_writing_cluster_entries(&self) -> bool {
        matches!(self.in_flight[Worker::Bulk as usize], Some(InFlightWork::ClusterEntries))
    }

    fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.in_flight.iter().filter_map(|work| match work {
            Some(InFlightWork::Batch(batch)) => Some(&**batch),
            _ => None,
        })
    }
}
