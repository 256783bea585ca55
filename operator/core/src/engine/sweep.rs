//! The sweep compares every key with Kafka, in pages that share one listing of the ACLs.
//!
//! It only detects drift. A key that differs is enqueued, and its batch observes Kafka again before it changes
//! anything. The sweep therefore takes no locks, and tolerates a stale listing.

use std::ops::Bound;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::scheduler::InFlightWork;
use super::status_reporter::compute_status_changes;
use super::work_queue::Priority;
use super::{Engine, EngineRequest, Worker};
use crate::domain::{DesiredState, ObservationQuery, ObservedState, ReconcileKey};
use crate::plan::build_initial_query;
use crate::reconcile::{ReconcileResult, reconcile_key};

/// The number of keys whose topics one request describes.
const PAGE_SIZE: usize = 100;

/// The schedule and the progress of the sweep.
#[derive(Default)]
pub(super) struct Sweep {
    /// `None` between sweeps.
    progress: Option<SweepProgress>,
    /// `None` before the first sweep and after a restart, when a sweep is due at once.
    next_start: Option<Timestamp>,
    last_page_at: Option<Timestamp>,
    completed_count: u64,
}

#[derive(Default)]
struct SweepProgress {
    /// The last key of the previous page.
    cursor: Option<ReconcileKey>,
    /// The ACLs and credentials of all keys, and the topics of the current page.
    observed: ObservedState,
}

impl Sweep {
    /// Abandons the sweep in progress, and makes the next one due at once.
    pub fn restart(&mut self) {
        (self.progress, self.next_start) = (None, None);
    }

    /// The time at which the next page is due.
    pub fn due_at(&self) -> Timestamp {
        self.next_start.filter(|_| self.progress.is_none()).unwrap_or(Timestamp::MIN)
    }

    /// Whether other work has delayed the next page by more than `interval`.
    pub fn is_starved(&self, now: Timestamp, interval: SignedDuration) -> bool {
        self.last_page_at.is_some_and(|last_page_at| now > last_page_at.max(self.due_at()) + interval)
    }

    pub fn completed_count(&self) -> u64 {
        self.completed_count
    }

    /// Starts a sweep and schedules the following one. Returns whether this one is periodic, rather than a restart.
    fn start(&mut self, next_start: Timestamp) -> bool {
        self.progress = Some(SweepProgress::default());
        self.next_start.replace(next_start).is_some()
    }

    fn complete(&mut self) {
        self.progress = None;
        self.completed_count += 1;
    }
}

impl Engine {
    /// Returns the sweep's next request, if one is due. The first request of a sweep lists ACLs and credentials.
    pub(super) fn start_sweep_page(&mut self, now: Timestamp) -> Option<EngineRequest> {
        if now < self.sweep.due_at() {
            return None;
        }
        let (keys, query) = match &self.sweep.progress {
            None => {
                let is_periodic = self.sweep.start(now + self.config.cluster().sweep_interval());
                // Right after a restart, the last status write may still be in flight.
                if is_periodic {
                    self.reporter.resend_cluster_status(&self.config);
                }
                // Sent even if it is empty, because every observation also checks that the ledger topic still exists.
                let all = self.build_sweep_query(self.objects.keys_in(..), now);
                let query = ObservationQuery {
                    acl_resources: all.acl_resources,
                    credentials: all.credentials,
                    quota_users: all.quota_users,
                    ..ObservationQuery::default()
                };
                (Vec::new(), query)
            }
            Some(progress) => {
                let start = progress.cursor.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
                let keys: Vec<ReconcileKey> =
                    self.objects.keys_in((start, Bound::Unbounded)).take(PAGE_SIZE).cloned().collect();
                if keys.is_empty() {
                    self.sweep.complete();
                    return None;
                }
                let page = self.build_sweep_query(keys.iter(), now);
                (
                    keys,
                    ObservationQuery {
                        topics: page.topics,
                        config_keys: page.config_keys,
                        ..ObservationQuery::default()
                    },
                )
            }
        };
        self.sweep.last_page_at = Some(now);
        self.scheduler.assign_work(Worker::Bulk, InFlightWork::SweepPage(keys));
        Some(EngineRequest::Observe(query))
    }

    /// Checks `keys` against `page`. The reply is ignored if the sweep has been restarted since the request.
    pub(super) fn finish_sweep_page(&mut self, keys: &[ReconcileKey], page: ObservedState, now: Timestamp) {
        let Some(mut progress) = self.sweep.progress.take() else { return };
        progress.observed = if keys.is_empty() {
            page
        } else {
            ObservedState { topics: page.topics, config_keys: page.config_keys, ..progress.observed }
        };
        for key in keys {
            self.detect_drift(key, &progress.observed, now);
        }
        progress.cursor = keys.last().cloned();
        self.sweep.progress = Some(progress);
    }

    /// Builds the query for everything that the ownership records of `keys` contain.
    fn build_sweep_query<'a>(&self, keys: impl Iterator<Item = &'a ReconcileKey>, now: Timestamp) -> ObservationQuery {
        let mut query = ObservationQuery::default();
        for record in keys.filter_map(|key| self.index.get(key)) {
            query.merge(build_initial_query(&DesiredState::default(), record, self.context(now)));
        }
        query
    }

    /// Enqueues `key` if reconciling it would change anything. Otherwise refreshes its ACL cache and its timer.
    fn detect_drift(&mut self, key: &ReconcileKey, observed: &ObservedState, now: Timestamp) {
        let Some(state) = self.objects.get_mut(key) else { return };
        self.reporter.resend_object_statuses(state);
        let had_cached_acls = state.acl_cache_mut().invalidate();
        let is_blocked = self.scheduler.is_blocked(key);
        if had_cached_acls && is_blocked {
            // The batch in flight may have used the cache instead of describing the key's ACLs.
            self.scheduler.enqueue(key.clone(), Priority::Background);
        }
        // A failed key is retried by its backoff timer.
        if state.backoff().failure_count() > 0 || is_blocked || self.scheduler.is_queued(key) {
            return;
        }
        match reconcile_key(key, state.candidates(), observed, self.config.to_context(&self.index, now)) {
            Ok(reconcile_result) if self.is_converged(key, &reconcile_result, now) => {
                self.refresh_acl_cache(key, &reconcile_result.plan, observed, now);
                self.scheduler.set_timer(key, reconcile_result.plan.requeue_at);
            }
            _ => self.scheduler.enqueue(key.clone(), Priority::Background),
        }
    }

    /// Whether `reconcile_result` leaves the ledger, Kafka and every status of `key` as they are.
    fn is_converged(&self, key: &ReconcileKey, reconcile_result: &ReconcileResult, now: Timestamp) -> bool {
        let plan = &reconcile_result.plan;
        plan.record.as_ref() == self.index.get(key).map(Arc::as_ref)
            && plan.changes.is_empty()
            && plan.failures.is_empty()
            && compute_status_changes(&self.objects, key, reconcile_result, &[], self.context(now)).is_empty()
    }
}
