//! Runs a batch through its stages: observe, plan, record the intent, apply by phase, confirm, record the outcomes.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::acl_cache::{AclCache, ReconcileAttempt};
use super::batch::{Batch, BatchStage, ReconcileJob};
use super::entry_size::limit_entry_size;
use super::scheduler::InFlightWork;
use super::work_queue::Priority;
use super::{Engine, EngineReply, EngineRequest, Worker};
use crate::domain::{ApplyPhase, ChangeOutcome, ObservationQuery, ObservedState, ReconcileKey, ResourcePattern};
use crate::ledger::{LedgerEntry, OwnedCredential, OwnershipRecord};
use crate::plan::{Plan, commit_outcomes};
use crate::reconcile::reconcile_key;

const PHASES: [ApplyPhase; 4] = [ApplyPhase::Prepare, ApplyPhase::Grant, ApplyPhase::Revoke, ApplyPhase::Delete];

impl Engine {
    /// Starts a batch of queued keys on `worker`, and returns its first request.
    pub(super) fn start_batch(&mut self, worker: Worker, now: Timestamp) -> Option<EngineRequest> {
        // A batch that needs no I/O finishes at once, and the next one can start.
        loop {
            let keys = self.scheduler.dequeue_batch(worker, self.objects.key_count())?;
            if let Some(request) = self.plan_batch(worker, Batch::new(keys), now) {
                return Some(request);
            }
        }
    }

    /// Advances `batch` with the reply to its request. A reply of the wrong type closes the session.
    pub(super) fn continue_batch(
        &mut self,
        worker: Worker,
        mut batch: Batch,
        reply: EngineReply,
        now: Timestamp,
    ) -> Option<EngineRequest> {
        match (std::mem::take(&mut batch.stage), reply) {
            (BatchStage::Observing, EngineReply::Observed(observed)) => {
                batch.observed.merge(observed);
                self.plan_batch(worker, batch, now)
            }
            (BatchStage::RecordingIntent, EngineReply::Recorded) => self.apply_next_phase(worker, batch, None, now),
            (BatchStage::ValidatingCreations(origins), EngineReply::Applied(results)) => {
                batch.record_validations(&origins, results);
                self.apply_next_phase(worker, batch, None, now)
            }
            (BatchStage::Applying(phase, origins), EngineReply::Applied(results)) => {
                batch.record_results(&origins, results);
                self.apply_next_phase(worker, batch, Some(phase), now)
            }
            (BatchStage::Confirming, EngineReply::Confirmed { observed, acl_result }) => {
                batch.verify_propagation(&observed, &acl_result, &self.objects);
                self.record_outcomes(worker, batch, &observed, now)
            }
            (BatchStage::RecordingOutcomes, EngineReply::Recorded) => {
                self.finish_batch(worker, batch, now);
                None
            }
            _ => {
                self.close_session(None, now);
                None
            }
        }
    }

    /// Stores `record` in the ownership index, and enqueues the keys that depend on it. Returns the ledger entry to
    /// write, or `None` if nothing changed.
    pub(super) fn commit_record(&mut self, key: &ReconcileKey, record: Option<OwnershipRecord>) -> Option<LedgerEntry> {
        let previous = self.index.get(key).cloned();
        let previous = previous.as_deref();
        // `previous` may be an earlier entry of a key whose latest entry is undecodable, and must not be overwritten.
        if previous == record.as_ref() || self.index.undecodable_keys().contains_key(key) {
            return None;
        }
        if previous.is_some_and(|previous| releases_anything(previous, record.as_ref())) {
            self.scheduler.requeue_conflict_waiters();
        }
        self.enqueue_dependents(key, previous, record.as_ref());
        if previous.into_iter().chain(&record).any(|record| record.deletion.is_some()) {
            self.reporter.invalidate_cluster_status();
        }
        let entry = LedgerEntry::Record(key.clone(), record.map(Arc::new));
        self.index.apply_entry(entry.clone());
        Some(entry)
    }

    /// Refills the ACL cache of `key` from `observed`.
    pub(super) fn refresh_acl_cache(
        &mut self,
        key: &ReconcileKey,
        plan: &Plan,
        observed: &ObservedState,
        now: Timestamp,
    ) {
        let cache = AclCache::from_observation(plan, observed, self.context(now));
        if let Some(state) = self.objects.get_mut(key) {
            *state.acl_cache_mut() = cache;
        }
    }

    /// Enqueues the keys whose plan or status reads a field that differs between `previous` and `current`: the
    /// subscriptions of a stream, or the stream of a subscription.
    fn enqueue_dependents(
        &mut self,
        key: &ReconcileKey,
        previous: Option<&OwnershipRecord>,
        current: Option<&OwnershipRecord>,
    ) {
        let has_changed = |is_equivalent: fn(&OwnershipRecord, &OwnershipRecord) -> bool| {
            previous.zip(current).is_none_or(|(previous, current)| !is_equivalent(previous, current))
        };
        match (key.as_stream(), key.as_subscription()) {
            (Some(topic), _) if has_changed(is_equivalent_for_subscriptions) => {
                for subscription_key in self.objects.keys_in(ReconcileKey::subscription_range(topic)) {
                    self.scheduler.enqueue(subscription_key.clone(), Priority::Edit);
                }
            }
            (_, Some((topic, _))) if has_changed(is_equivalent_for_stream) => {
                self.scheduler.enqueue(ReconcileKey::for_stream(topic), Priority::Background);
            }
            _ => {}
        }
    }

    fn send_request(
        &mut self,
        worker: Worker,
        batch: Batch,
        stage: BatchStage,
        request: EngineRequest,
    ) -> Option<EngineRequest> {
        self.scheduler.assign_work(worker, InFlightWork::Batch(Box::new(Batch { stage, ..batch })));
        Some(request)
    }

    /// Plans each key that has all its observations, and requests the observations that the other keys lack. Once every
    /// key is planned, records the intents.
    fn plan_batch(&mut self, worker: Worker, mut batch: Batch, now: Timestamp) -> Option<EngineRequest> {
        let mut batch_query = ObservationQuery::default();
        for key in std::mem::take(&mut batch.unplanned_keys) {
            let Some((attempt, used_acl_cache)) = self.plan_key(&key, worker, &mut batch.observed, now) else {
                continue;
            };
            match attempt {
                Ok(mut reconcile_result) => {
                    let previous_record = self.index.get(&key).cloned();
                    reconcile_result.plan = limit_entry_size(
                        reconcile_result.plan,
                        previous_record.as_deref(),
                        self.session.max_entry_bytes(),
                    );
                    // The intent enters the index at once, so that the following keys see its claims.
                    batch.unwritten_entries.extend(self.commit_record(&key, reconcile_result.plan.record.clone()));
                    // The conflict may be with an intent that is rolled back before this batch finishes.
                    let is_waiting =
                        reconcile_result.has_blocked_candidate() && reconcile_result.plan.changes.is_empty();
                    self.scheduler.set_conflict_waiter(&key, is_waiting);
                    if !used_acl_cache || previous_record.is_none() {
                        self.refresh_acl_cache(&key, &reconcile_result.plan, &batch.observed, now);
                    }
                    let outcomes = vec![ChangeOutcome::NotSent; reconcile_result.plan.changes.len()];
                    batch.jobs.push(ReconcileJob {
                        key,
                        previous_record,
                        reconcile_result,
                        outcomes,
                        is_aborted: false,
                    });
                }
                Err(query) => {
                    let topics = query.topics.iter().map(|topic| ResourcePattern::topic(topic));
                    let resources: BTreeSet<ResourcePattern> =
                        topics.chain(query.acl_resources.iter().cloned()).collect();
                    if self.scheduler.is_any_resource_locked(&resources) {
                        batch.locked_keys.remove(&key);
                        self.scheduler.defer_key(key, worker);
                    } else {
                        batch.locked_resources.extend(resources);
                        batch.unplanned_keys.push(key);
                        batch_query.merge(*query);
                    }
                }
            }
        }
        if !batch.unplanned_keys.is_empty() {
            batch_query.config_keys.extend(batch.observed.config_keys.iter().cloned());
            return self.send_request(worker, batch, BatchStage::Observing, EngineRequest::Observe(batch_query));
        }
        batch.observed = ObservedState::default();
        let entries = std::mem::take(&mut batch.unwritten_entries);
        let (creations, origins) = batch.collect_first_creations(&self.objects);
        if !creations.is_empty() {
            let request = EngineRequest::RecordAndValidate(entries, creations);
            self.send_request(worker, batch, BatchStage::ValidatingCreations(origins), request)
        } else if entries.is_empty() {
            self.apply_next_phase(worker, batch, None, now)
        } else {
            self.send_request(worker, batch, BatchStage::RecordingIntent, EngineRequest::Record(entries))
        }
    }

    /// Returns the result for `key` and whether it relies on the ACL cache, or `None` if the key has been evicted.
    fn plan_key(
        &self,
        key: &ReconcileKey,
        worker: Worker,
        observed: &mut ObservedState,
        now: Timestamp,
    ) -> Option<(ReconcileAttempt, bool)> {
        let (state, context) = (self.objects.get(key)?, self.context(now));
        // An existing key on a bulk worker may have been enqueued by the sweep, and then needs its actual ACLs.
        if self.is_acl_cache_enabled
            && (worker == Worker::Fast || self.index.get(key).is_none())
            && let Some(attempt) = state.acl_cache().try_reconcile(key, state.candidates(), observed, context)
        {
            return Some((attempt, true));
        }
        Some((reconcile_key(key, state.candidates(), observed, context), false))
    }

    /// Sends the first phase after `completed_phase` that has changes. After the last one, waits for propagation.
    fn apply_next_phase(
        &mut self,
        worker: Worker,
        mut batch: Batch,
        completed_phase: Option<ApplyPhase>,
        now: Timestamp,
    ) -> Option<EngineRequest> {
        for phase in PHASES.into_iter().filter(|phase| Some(*phase) > completed_phase) {
            let (changes, origins) = batch.collect_due_changes(phase, &self.index);
            if !changes.is_empty() {
                return self.send_request(
                    worker,
                    batch,
                    BatchStage::Applying(phase, origins),
                    EngineRequest::Apply(changes),
                );
            }
        }
        let applied = batch.collect_changes_to_confirm(&self.index);
        if applied.is_empty() {
            self.record_outcomes(worker, batch, &ObservedState::default(), now)
        } else {
            self.send_request(worker, batch, BatchStage::Confirming, EngineRequest::Confirm(applied))
        }
    }

    /// Replaces each job's intent with a record of what was applied.
    fn record_outcomes(
        &mut self,
        worker: Worker,
        batch: Batch,
        observed: &ObservedState,
        now: Timestamp,
    ) -> Option<EngineRequest> {
        let mut entries = Vec::new();
        for job in &batch.jobs {
            let record =
                commit_outcomes(job.previous_record.as_deref(), &job.reconcile_result.plan, &job.outcomes, observed);
            entries.extend(self.commit_record(&job.key, record));
        }
        if entries.is_empty() {
            self.finish_batch(worker, batch, now);
            return None;
        }
        self.send_request(worker, batch, BatchStage::RecordingOutcomes, EngineRequest::Record(entries))
    }

    fn finish_batch(&mut self, worker: Worker, batch: Batch, now: Timestamp) {
        // A batch without jobs unblocks nothing, so the deferred keys would only be deferred again.
        if !batch.jobs.is_empty() || !self.scheduler.has_blocking_work() {
            self.scheduler.requeue_deferred();
        }
        for job in batch.jobs {
            self.complete_job(&job, worker, now);
            (self.job_observer)(job);
        }
    }
}

/// Whether two records of a stream agree in everything that its subscriptions read.
fn is_equivalent_for_subscriptions(left: &OwnershipRecord, right: &OwnershipRecord) -> bool {
    left.spec == right.spec
        && left.pii_pending == right.pii_pending
        && left.deletion == right.deletion
        && left.main_topic() == right.main_topic()
        && left.topics.keys().eq(right.topics.keys())
}

/// Whether two records of a subscription agree in everything that its stream reads.
fn is_equivalent_for_stream(left: &OwnershipRecord, right: &OwnershipRecord) -> bool {
    left.owner == right.owner
        && left.claims == right.claims
        && left.acls == right.acls
        && left.deletion.is_some() == right.deletion.is_some()
        && left.topics.keys().eq(right.topics.keys())
}

/// Whether replacing `previous` with `current` frees a name, a share of a partition budget, or the key itself.
fn releases_anything(previous: &OwnershipRecord, current: Option<&OwnershipRecord>) -> bool {
    current.is_none_or(|current| {
        previous.topics.keys().any(|topic| !current.topics.contains_key(topic))
            || !previous.claims.is_subset(&current.claims)
            || previous
                .credential
                .iter()
                .flat_map(OwnedCredential::list_credentials)
                .ne(current.credential.iter().flat_map(OwnedCredential::list_credentials))
            || previous.count_budgeted_partitions() > current.count_budgeted_partitions()
    })
}
