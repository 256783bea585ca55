//! The state of a batch of keys that are reconciled together, and the outcome of each of its changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::object_cache::ObjectCache;
use crate::domain::{
    Acl, ApplyPhase, Change, ChangeOutcome, DefaultedKeys, Failure, FailureKind, Manifest, ObservedState,
    ObservedTopic, ReconcileKey, ResourcePattern,
};
use crate::ledger::{LedgerEntry, OwnershipIndex, OwnershipRecord};
use crate::plan::{Plan, is_acl_intent_rolled_back, select_changes_to_send};
use crate::reconcile::ReconcileResult;

/// The number of failed attempts after which a config value that DescribeConfigs doesn't return counts as rejected. A
/// broker that is busy with a burst returns stale values too, and that must not stall a stream.
pub(super) const MAX_PROPAGATION_ATTEMPTS: u32 = 5;

/// Keys that share their requests to Kafka.
#[derive(Default)]
pub(super) struct Batch {
    /// The keys that need another observation before they can be planned.
    pub unplanned_keys: Vec<ReconcileKey>,
    pub jobs: Vec<ReconcileJob>,
    pub observed: ObservedState,
    /// The keys that other workers must not process, because that could make this batch's observations stale.
    pub locked_keys: BTreeSet<ReconcileKey>,
    /// The Kafka resources that are locked for the same reason.
    pub locked_resources: BTreeSet<ResourcePattern>,
    /// Entries that are in the ownership index, and not yet in the ledger.
    pub unwritten_entries: Vec<LedgerEntry>,
    pub stage: BatchStage,
}

/// The request that a batch has in flight.
#[derive(Default)]
pub(super) enum BatchStage {
    #[default]
    Observing,
    RecordingIntent,
    /// The intent is being recorded, and these topic creations are being validated.
    ValidatingCreations(Vec<ChangeIndex>),
    /// For each change in the request, the planned changes that it was deduplicated from.
    Applying(ApplyPhase, Vec<Vec<ChangeIndex>>),
    Confirming,
    RecordingOutcomes,
}

/// The position of a planned change in a batch.
#[derive(Clone, Copy)]
pub(super) struct ChangeIndex {
    job: usize,
    change: usize,
}

/// One attempt to reconcile one key.
pub struct ReconcileJob {
    pub key: ReconcileKey,
    /// The ownership record before this job's intent was committed.
    pub previous_record: Option<Arc<OwnershipRecord>>,
    pub reconcile_result: ReconcileResult,
    /// One outcome for each change of the plan, in the same order.
    pub outcomes: Vec<ChangeOutcome>,
    /// Kafka would reject one of a new object's topics, so only its revocations are sent.
    pub(super) is_aborted: bool,
}

impl ReconcileJob {
    pub fn changes_with_outcomes(&self) -> impl Iterator<Item = (&Change, &ChangeOutcome)> {
        self.reconcile_result.plan.changes.iter().zip(&self.outcomes)
    }

    /// The changes that succeeded.
    pub fn applied_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes_with_outcomes()
            .filter(|(_, outcome)| **outcome == ChangeOutcome::Applied)
            .map(|(change, _)| change)
    }

    /// Returns the manifest of the object that owns the key, if that object exists.
    pub fn find_owner(&self) -> Option<&Manifest> {
        self.reconcile_result.object_results.iter().find(|result| result.is_owner).map(|result| &result.object.manifest)
    }

    /// Marks the changes that Kafka acknowledged, but that `observed` or `acl_result` doesn't show.
    fn verify_propagation(&mut self, observed: &ObservedState, acl_result: &Result<(), Failure>, failure_count: u32) {
        for (change, outcome) in self.reconcile_result.plan.changes.iter().zip(&mut self.outcomes) {
            let described_topic = change.topic().and_then(|topic| observed.find_topic(topic));
            let failure = match (change, acl_result, described_topic) {
                _ if *outcome != ChangeOutcome::Applied => continue,
                (Change::CreateAcl(_) | Change::DeleteAcl(_), Err(failure), _) => failure.clone(),
                _ if change.is_visible_in(observed) => continue,
                // One attempt proves nothing: the broker may be slow, or another client may have overwritten the value.
                (_, _, Some(topic))
                    if failure_count > 0
                        && let Some(keys) = find_ignored_keys(change, topic, &self.reconcile_result.plan) =>
                {
                    *outcome = ChangeOutcome::ConfigsIgnored(keys);
                    continue;
                }
                (Change::AlterTopicConfigs { config, .. }, _, Some(topic))
                    if failure_count >= MAX_PROPAGATION_ATTEMPTS =>
                {
                    let actual =
                        config.keys().map(|key| format!("{key}={}", topic.config_value(key).unwrap_or("(default)")));
                    let actual = Vec::from_iter(actual).join(", ");
                    let message = format!("IncrementalAlterConfigs succeeded, but DescribeConfigs returns {actual}");
                    Failure::new(FailureKind::Rejected, message)
                }
                _ => {
                    Failure::new(FailureKind::Retriable, "the request succeeded, but the change has not propagated yet")
                }
            };
            *outcome = ChangeOutcome::NotPropagated(failure);
        }
    }
}

/// The configs of `change` that `topic` doesn't show, if the stream can be Ready without each of them. They need no
/// further attempt: if the broker was only slow, a later plan sees the values and removes the warning.
fn find_ignored_keys(change: &Change, topic: &ObservedTopic, plan: &Plan) -> Option<DefaultedKeys> {
    let Change::AlterTopicConfigs { config, .. } = change else { return None };
    let optional_keys = plan.find_optional_keys(change);
    let missing_configs = config.iter().filter(|(key, value)| !topic.shows_config_change(key, value.as_deref()));
    let select_key = |(key, value): (&String, &Option<String>)| {
        let is_inherited = topic.config_value(key) == Some(value.as_deref()?);
        (is_inherited || optional_keys.may_be_ignored(key)).then(|| key.clone())
    };
    missing_configs.map(select_key).collect()
}

impl Batch {
    pub fn new(keys: Vec<ReconcileKey>) -> Self {
        Self { locked_keys: keys.iter().cloned().collect(), unplanned_keys: keys, ..Self::default() }
    }

    /// The topic creations of each object that has no topic yet and needs several. They are validated first, so that
    /// the object is created whole or not at all.
    ///
    /// A validation counts against `controller_mutation_rate`, so a retry after that quota was exceeded has none.
    pub fn collect_first_creations(&self, objects: &ObjectCache) -> (Vec<Change>, Vec<ChangeIndex>) {
        let mut creations = Vec::new();
        for (job_index, job) in self.jobs.iter().enumerate() {
            let is_new = job.previous_record.as_ref().is_none_or(|record| record.topics.is_empty());
            if !is_new || objects.get(&job.key).is_some_and(|state| state.backoff().was_throttled()) {
                continue;
            }
            let changes = job.reconcile_result.plan.changes.iter().enumerate();
            let job_creations = Vec::from_iter(changes.filter(|(_, change)| matches!(change, Change::CreateTopic(_))));
            if job_creations.len() > 1 {
                creations.extend(
                    job_creations
                        .into_iter()
                        .map(|(index, change)| (change.clone(), ChangeIndex { job: job_index, change: index })),
                );
            }
        }
        creations.into_iter().unzip()
    }

    /// Aborts each job with a creation that Kafka would reject, whichever optional configs it omits.
    pub fn record_validations(&mut self, origins: &[ChangeIndex], results: Vec<Result<(), Failure>>) {
        for (origin, result) in origins.iter().zip(results) {
            let (job, Err(failure)) = (&mut self.jobs[origin.job], result) else { continue };
            let plan = &job.reconcile_result.plan;
            let kind = match failure.kind {
                FailureKind::Unavailable | FailureKind::Throttled => continue,
                FailureKind::ConfigsRejected(keys)
                    if keys.is_subset(plan.find_optional_keys(&plan.changes[origin.change])) =>
                {
                    continue;
                }
                // No request of weir's can have created it. The next plan finds out whose it is.
                FailureKind::TopicAlreadyExists => FailureKind::Retriable,
                kind => kind,
            };
            job.outcomes[origin.change] = ChangeOutcome::Failed(Failure { kind, ..failure });
            job.is_aborted = true;
        }
    }

    /// Returns the distinct changes to send in `phase`, and for each the planned changes that it stands for.
    ///
    /// An ACL is deleted only if every record that references it releases it. Otherwise its deletion counts as done.
    pub fn collect_due_changes(
        &mut self,
        phase: ApplyPhase,
        index: &OwnershipIndex,
    ) -> (Vec<Change>, Vec<Vec<ChangeIndex>>) {
        let mut due_changes = self.deduplicate_due_changes(phase);
        let rollback_counts = if phase == ApplyPhase::Revoke { self.count_acl_rollbacks() } else { HashMap::new() };
        let is_still_referenced = |acl: &Acl, release_count: usize| {
            index.count_acl_owners(acl) as usize > release_count + rollback_counts.get(acl).unwrap_or(&0)
        };
        let shared_acls = due_changes.extract_if(
            ..,
            |(change, origins)| matches!(change, Change::DeleteAcl(acl) if is_still_referenced(acl, origins.len())),
        );
        for origin in shared_acls.flat_map(|(_, origins)| origins).collect::<Vec<_>>() {
            self.jobs[origin.job].outcomes[origin.change] = ChangeOutcome::Applied;
        }
        due_changes.into_iter().unzip()
    }

    /// Stores each of `results` as the outcome of the planned changes at the same position in `origins`.
    pub fn record_results(&mut self, origins: &[Vec<ChangeIndex>], results: Vec<Result<(), Failure>>) {
        for (change_origins, result) in origins.iter().zip(results) {
            for origin in change_origins {
                let job = &mut self.jobs[origin.job];
                let plan = &job.reconcile_result.plan;
                job.outcomes[origin.change] = match result.clone() {
                    Ok(()) => ChangeOutcome::Applied,
                    Err(Failure { kind: FailureKind::ConfigsRejected(keys), .. })
                        if keys.is_subset(plan.find_optional_keys(&plan.changes[origin.change])) =>
                    {
                        ChangeOutcome::ConfigsRejected(keys)
                    }
                    Err(failure) => ChangeOutcome::Failed(failure),
                };
            }
        }
    }

    /// Returns the applied changes that the brokers must show. That excludes the deletion of an ACL that another record
    /// still references, which was never sent.
    pub fn collect_changes_to_confirm(&self, index: &OwnershipIndex) -> Vec<Change> {
        let applied = self.jobs.iter().flat_map(ReconcileJob::applied_changes);
        applied
            .filter(|change| !matches!(change, Change::DeleteAcl(acl) if index.count_acl_owners(acl) > 1))
            .cloned()
            .collect()
    }

    /// Marks the changes of every job that Kafka acknowledged, but doesn't show.
    pub fn verify_propagation(
        &mut self,
        observed: &ObservedState,
        acl_result: &Result<(), Failure>,
        objects: &ObjectCache,
    ) {
        for job in &mut self.jobs {
            let failure_count = objects.get(&job.key).map_or(0, |state| state.backoff().failure_count());
            job.verify_propagation(observed, acl_result, failure_count);
        }
    }

    fn deduplicate_due_changes(&self, phase: ApplyPhase) -> Vec<(Change, Vec<ChangeIndex>)> {
        let mut due_changes: Vec<(Change, Vec<ChangeIndex>)> = Vec::new();
        let mut positions: HashMap<&Change, usize> = HashMap::new();
        for (job_index, job) in self.jobs.iter().enumerate() {
            let plan = &job.reconcile_result.plan;
            if job.is_aborted && phase != ApplyPhase::Revoke
                || !plan.changes.iter().any(|change| change.phase() == phase)
            {
                continue;
            }
            let due_flags = select_changes_to_send(phase, plan, &job.outcomes);
            for ((change_index, change), should_send) in plan.changes.iter().enumerate().zip(due_flags) {
                if !should_send {
                    continue;
                }
                let position = *positions.entry(change).or_insert(due_changes.len());
                if position == due_changes.len() {
                    due_changes.push((change.clone(), Vec::new()));
                }
                due_changes[position].1.push(ChangeIndex { job: job_index, change: change_index });
            }
        }
        due_changes
    }

    /// Counts, for each ACL that is not on a topic, the records that are about to release it because its creation
    /// didn't take effect.
    fn count_acl_rollbacks(&self) -> HashMap<&Acl, usize> {
        let mut rollback_counts = HashMap::new();
        for job in &self.jobs {
            for (change, outcome) in job.changes_with_outcomes() {
                if let Change::CreateAcl(acl) = change
                    && acl.resource.as_topic().is_none()
                    && is_acl_intent_rolled_back(job.previous_record.as_deref(), acl, outcome)
                {
                    *rollback_counts.entry(acl).or_default() += 1;
                }
            }
        }
        rollback_counts
    }
}
