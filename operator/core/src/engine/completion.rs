//! Completes a job: reports its statuses and Events, and schedules the next attempt for its key.

use jiff::Timestamp;

use super::batch::{MAX_PROPAGATION_ATTEMPTS, ReconcileJob};
use super::status_reporter::compute_status_changes;
use super::work_queue::Priority;
use super::{Engine, Worker, events};
use crate::domain::condition::is_ready_at;
use crate::domain::{ChangeOutcome, EventReason, Failure};

impl Engine {
    pub(super) fn complete_job(&mut self, job: &ReconcileJob, worker: Worker, now: Timestamp) {
        let (key, plan) = (&job.key, &job.reconcile_result.plan);
        let change_failures =
            job.changes_with_outcomes().filter_map(|(change, outcome)| Some(outcome.failure()?.with_context(change)));
        let failures: Vec<Failure> = change_failures.chain(plan.failures.iter().cloned()).collect();
        let is_fully_applied = job.outcomes.iter().all(|outcome| *outcome == ChangeOutcome::Applied);
        let has_unapplied_configs = job
            .outcomes
            .iter()
            .any(|outcome| matches!(outcome, ChangeOutcome::ConfigsRejected(_) | ChangeOutcome::ConfigsIgnored(_)));
        let has_next_step = failures.is_empty() && (plan.needs_requeue && is_fully_applied || has_unapplied_configs);

        self.emit_job_event(job);
        if !has_next_step {
            self.report_job_statuses(job, &failures, worker, now);
        }
        self.reporter.record_denial(key, &failures);
        // A failed key waits for its timer instead, because rolling back its own intent would wake it at once.
        self.scheduler.set_conflict_waiter(key, failures.is_empty() && job.reconcile_result.has_blocked_candidate());

        let Some(state) = self.objects.get_mut(key) else { return };
        if !is_fully_applied {
            state.acl_cache_mut().invalidate();
        }
        let due_at = match failures.first() {
            Some(failure) => Some(now + state.backoff_mut().record_failure(failure.kind)),
            None => {
                state.backoff_mut().reset();
                plan.requeue_at
            }
        };
        let awaits_propagation = job.outcomes.iter().any(|outcome| matches!(outcome, ChangeOutcome::NotPropagated(_)));
        if awaits_propagation && worker == Worker::Fast && state.backoff().failure_count() < MAX_PROPAGATION_ATTEMPTS {
            // The worker has waited for the broker already, and a timer would put the key behind the bulk work.
            self.scheduler.enqueue(key.clone(), Priority::Edit);
        } else if has_next_step {
            self.scheduler.enqueue(key.clone(), Priority::Background);
        } else if !self.scheduler.is_queued(key) {
            self.scheduler.set_timer(key, due_at);
        }
        self.evict_if_unused(key);
    }

    fn report_job_statuses(&mut self, job: &ReconcileJob, failures: &[Failure], worker: Worker, now: Timestamp) {
        let changes =
            compute_status_changes(&self.objects, &job.key, &job.reconcile_result, failures, self.context(now));
        let Some(state) = self.objects.get_mut(&job.key) else { return };
        for (manifest, status) in changes {
            self.reporter.set_object_status(state, manifest, status, worker == Worker::Fast);
        }
    }

    /// Emits the Event for what `job` changed: on the key's owner, or on the KafkaCluster if the owner is deleted.
    fn emit_job_event(&mut self, job: &ReconcileJob) {
        let owner = job.find_owner();
        let Some(subject) = owner.or(self.config.manifest()) else { return };
        self.reporter.emit_events(subject, events::build_ignored_confirmation_event(job));
        let was_ready = owner.is_some_and(|owner| {
            self.find_status(&owner.id).is_some_and(|status| is_ready_at(status, owner.generation))
        });
        let Some(event) = events::build_job_event(job, was_ready) else { return };
        if event.reason == EventReason::DriftRepaired
            && let Some(state) = self.objects.get_mut(&job.key)
        {
            state.record_drift_repair();
        }
        self.reporter.emit_events(subject, [event]);
    }
}
