//! A deduplicating queue of keys, with a fast queue, a bulk queue, and a timer for each key.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::Worker;
use crate::domain::ReconcileKey;

/// The number of keys that the fast queue holds. Further keys go to the bulk queue.
const FAST_QUEUE_CAPACITY: usize = 16;
/// New objects may use only this much of the fast queue, so that a burst of them leaves capacity for edits.
const FAST_QUEUE_CREATE_CAPACITY: usize = 4;
/// A bulk batch lists every ACL, so its size is the total key count divided by this. The number of listings for a burst
/// then doesn't grow with the size of the burst.
const BATCH_SIZE_DIVISOR: usize = 10;
const BATCH_SIZE_LIMITS: RangeInclusive<usize> = 100..=1_000;

/// Why a key is enqueued, which determines whether it may use the fast queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Priority {
    /// A user has just edited or deleted the object.
    Edit,
    /// A user has just created the object.
    Create,
    Background,
}

/// The keys that need reconciling, now or at a later time.
#[derive(Default)]
pub(super) struct WorkQueue {
    fast: VecDeque<ReconcileKey>,
    bulk: VecDeque<ReconcileKey>,
    /// The queue that each key is in. An entry in the other queue is stale, left by a promotion to the fast queue.
    queued: HashMap<ReconcileKey, Worker>,
    timers: BTreeSet<(Timestamp, ReconcileKey)>,
    timers_by_key: HashMap<ReconcileKey, Timestamp>,
}

impl WorkQueue {
    /// Enqueues `key` and cancels its timer. A key that is queued already can only be promoted to the fast queue.
    pub fn push(&mut self, key: ReconcileKey, priority: Priority) {
        let is_fast = match priority {
            Priority::Edit => self.fast.len() < FAST_QUEUE_CAPACITY,
            Priority::Create => self.fast.len() < FAST_QUEUE_CREATE_CAPACITY && self.bulk.is_empty(),
            Priority::Background => false,
        };
        let worker = if is_fast { Worker::Fast } else { Worker::Bulk };
        if self.queued.get(&key).is_none_or(|current| *current != worker && is_fast) {
            self.set_timer(&key, None);
            self.queued.insert(key.clone(), worker);
            self.queue_mut(worker).push_back(key);
        }
    }

    /// Dequeues up to one batch of keys for `worker`. `total_key_count` is the number of keys that the engine has.
    pub fn pop_batch(&mut self, worker: Worker, total_key_count: usize) -> Vec<ReconcileKey> {
        let worker = if worker == Worker::Fast { worker } else { Worker::Bulk };
        let batch_size =
            (total_key_count / BATCH_SIZE_DIVISOR).clamp(*BATCH_SIZE_LIMITS.start(), *BATCH_SIZE_LIMITS.end());
        let mut keys = Vec::new();
        while keys.len() < batch_size
            && let Some(key) = self.queue_mut(worker).pop_front()
        {
            if self.queued.get(&key) == Some(&worker) {
                self.queued.remove(&key);
                keys.push(key);
            }
        }
        keys
    }

    pub fn contains(&self, key: &ReconcileKey) -> bool {
        self.queued.contains_key(key)
    }

    pub fn has_due_keys(&self, now: Timestamp) -> bool {
        !self.queued.is_empty() || self.next_timer().is_some_and(|due_at| due_at <= now)
    }

    pub fn set_timer(&mut self, key: &ReconcileKey, due_at: Option<Timestamp>) {
        if let Some(previous) = self.timers_by_key.remove(key) {
            self.timers.remove(&(previous, key.clone()));
        }
        if let Some(due_at) = due_at {
            self.timers_by_key.insert(key.clone(), due_at);
            self.timers.insert((due_at, key.clone()));
        }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due_at, _)| *due_at)
    }

    /// Enqueues every key whose timer is due at `now`.
    pub fn fire_timers(&mut self, now: Timestamp) {
        while let Some((_, key)) = self.timers.first().filter(|(due_at, _)| *due_at <= now).cloned() {
            self.set_timer(&key, None);
            self.push(key, Priority::Background);
        }
    }

    fn queue_mut(&mut self, worker: Worker) -> &mut VecDeque<ReconcileKey> {
        if worker == Worker::Fast { &mut self.fast } else { &mut self.bulk }
    }
}
