//! Builds the status of an EventStream, an EventSubscription or a KafkaAccount.

use jiff::Timestamp;

use super::details::build_status_details;
use super::findings::list_findings;
use super::{ConditionStatus, ConditionUpdate, MAX_LISTED_ITEMS, build_compliant_condition, build_conditions};
use crate::domain::condition::{COMPLIANT, HEALTHY, find_condition, is_ready_at};
use crate::domain::{Failure, FailureKind, RELEASE_HOLD_PURPOSE, Reason, Status};
use crate::ledger::OwnershipRecord;
use crate::plan::{HeldChange, Plan, build_lost_topic_token};
use crate::reconcile::conflict::check_subscription_authorization;
use crate::reconcile::{BlockReason, ObjectResult};
use crate::validation::ReconcileContext;

use crate::domain::text::{format_count, join_limited};

/// The state of a reconcile key after its plan was applied.
pub struct ObjectStatusInput<'a> {
    pub plan: &'a Plan,
    pub failures: &'a [Failure],
    /// `None` until the object's consumer groups have been sampled.
    pub health_issues: Option<&'a [(Reason, String)]>,
    pub record: Option<&'a OwnershipRecord>,
}

pub fn build_object_status(
    result: &ObjectResult,
    input: &ObjectStatusInput<'_>,
    previous: &Status,
    context: ReconcileContext<'_>,
) -> Status {
    let generation = result.object.manifest.generation;
    let is_only_unavailable = input.failures.iter().all(|failure| failure.kind == FailureKind::Unavailable);
    if result.is_owner && input.plan.observation_failed && is_only_unavailable && is_ready_at(previous, generation) {
        // A failed read is no evidence that anything is wrong with the topic.
        return previous.clone();
    }
    let record = input.record.filter(|record| result.is_owner && record.deletion.is_none());
    let status_details = match record {
        Some(record) => build_status_details(&result.object.key, record, context),
        // Without a record, the previous topic list is the only source for rebuilding a lost ledger.
        None if input.record.is_none() || matches!(result.block_reason, Some(BlockReason::Undecodable(_))) => {
            previous.clone()
        }
        None => Status::default(),
    };
    let is_validated =
        record.is_some() && !context.policy.is_fallback && result.block_reason != Some(BlockReason::Rejected);
    let additional_conditions = [
        (COMPLIANT, is_validated.then(|| evaluate_compliance(result, input.plan))),
        (
            HEALTHY,
            record
                .filter(|record| record.credential.is_none())
                .and_then(|record| build_healthy_condition(record, input.health_issues, previous)),
        ),
    ];
    let conditions = build_conditions(
        &build_ready_condition(result, input, &status_details, context),
        &additional_conditions,
        &previous.conditions,
        generation,
        context.now,
    );
    let has_unknown_rules = context.policy.is_fallback && result.block_reason != Some(BlockReason::Rejected);
    let findings = list_findings(result, input.plan, record, has_unknown_rules.then_some(&previous.findings));
    Status { observed_generation: generation, conditions, findings, ..status_details }
}

/// Builds the status of an object whose KafkaCluster can't be reconciled. `ready_condition` gives the reason.
pub fn build_waiting_status(
    ready_condition: &ConditionUpdate,
    generation: i64,
    previous: &Status,
    now: Timestamp,
) -> Status {
    let conditions =
        build_conditions(ready_condition, &[(COMPLIANT, None), (HEALTHY, None)], &previous.conditions, generation, now);
    Status { observed_generation: generation, conditions, ..previous.clone() }
}

fn build_ready_condition(
    result: &ObjectResult,
    input: &ObjectStatusInput<'_>,
    details: &Status,
    context: ReconcileContext<'_>,
) -> ConditionUpdate {
    let held_changes: Vec<_> = input.plan.held_changes.iter().filter(|held_change| !held_change.is_drift).collect();
    match (&result.block_reason, input.failures.first()) {
        (Some(BlockReason::Rejected), _) => ConditionUpdate::rejected(&result.validation),
        (Some(BlockReason::Conflict(conflict)), _) => ConditionUpdate::new(
            if conflict.is_transient { ConditionStatus::Waiting } else { ConditionStatus::Stalled },
            Reason::Conflict,
            conflict.to_string(),
        ),
        (Some(BlockReason::Unauthorized), _) => ConditionUpdate::waiting(
            Reason::NotPermitted,
            check_subscription_authorization(&result.object, context.ownership)
                .map(|finding| finding.format_message())
                .unwrap_or_default(),
        ),
        (Some(BlockReason::StreamNotReady), _) => ConditionUpdate::waiting(
            Reason::StreamNotReady,
            "the subscription is authorized, but its EventStream is deleted or the stream's topic is not created yet; \
             if this persists, ask the stream's owner",
        ),
        (Some(BlockReason::PolicyMissing), _) => super::cluster::describe_cluster_policy_missing(context.cluster),
        (Some(BlockReason::Undecodable(decode_error)), _) => ConditionUpdate::waiting(
            Reason::LedgerUnreadable,
            format!(
                "this object's ledger entry can't be decoded, so weir doesn't modify its resources: {decode_error}"
            ),
        ),
        (_, Some(failure)) => ConditionUpdate::from_failure(failure),
        (Some(BlockReason::Suspended(changes)), None) => {
            let differences = changes.iter().map(ToString::to_string).chain(
                held_changes
                    .iter()
                    .map(|held_change| format!("hold a change for confirmation: {}", held_change.impact)),
            );
            match join_limited(differences, MAX_LISTED_ITEMS, "; ") {
                empty if empty.is_empty() => ConditionUpdate::new(
                    ConditionStatus::True,
                    Reason::Suspended,
                    "suspended, and Kafka matches the spec",
                ),
                pending_changes => ConditionUpdate::new(
                    ConditionStatus::Stalled,
                    Reason::Suspended,
                    format!("without `suspend`, weir would {pending_changes}"),
                ),
            }
        }
        (None, None) if held_changes.is_empty() && !input.plan.rename_blockers.is_empty() => ConditionUpdate::waiting(
            Reason::RenamingGroup,
            join_limited(&input.plan.rename_blockers, MAX_LISTED_ITEMS, "; "),
        ),
        (None, None) if held_changes.is_empty() => {
            ConditionUpdate::new(ConditionStatus::True, Reason::Reconciled, describe_ready_object(details))
        }
        (None, None) => ConditionUpdate::new(
            ConditionStatus::Stalled,
            Reason::ChangeHeld,
            describe_held_changes(held_changes.iter().copied()),
        )
        .with_confirmation_hint(
            RELEASE_HOLD_PURPOSE,
            &result.object.manifest.id,
            held_changes.iter().map(|held_change| held_change.confirmation.as_str()),
        ),
    }
}

fn describe_held_changes<'a>(held_changes: impl Iterator<Item = &'a HeldChange>) -> String {
    // Enough for every topic of a stream with 30 consumers. `weir plan` lists any number.
    const MAX_LISTED_HELD_CHANGES: usize = 100;
    join_limited(held_changes.map(|held_change| &held_change.impact), MAX_LISTED_HELD_CHANGES, "; ")
}

fn describe_ready_object(details: &Status) -> String {
    let (topic_count, acl_count) = (details.topic_count.unwrap_or(0), details.acl_count.unwrap_or(0));
    match details.principal.as_ref().zip(details.binding.as_ref()) {
        Some((principal, secret)) => format!("{principal} can authenticate with the Secret {}", secret.name),
        None => format!(
            "Kafka has the declared {} and {}",
            format_count(topic_count, "topic"),
            format_count(acl_count, "ACL")
        ),
    }
}

fn evaluate_compliance(result: &ObjectResult, plan: &Plan) -> ConditionUpdate {
    let list_held_drift_repairs = || plan.held_changes.iter().filter(|held_change| held_change.is_drift);
    let drift_warning =
        list_held_drift_repairs().next().map(|_| (Reason::DriftHeld, describe_held_changes(list_held_drift_repairs())));
    build_compliant_condition(
        result.validation.findings.iter().chain(&plan.findings),
        &plan.warnings.iter().cloned().chain(drift_warning).collect::<Vec<_>>(),
    )
    .with_confirmation_hint(
        RELEASE_HOLD_PURPOSE,
        &result.object.manifest.id,
        list_held_drift_repairs().map(|held_change| held_change.confirmation.as_str()),
    )
}

/// Whether the Healthy condition is False because of consumer lag or dead letters.
pub fn has_health_issue(status: &Status) -> bool {
    find_condition(&status.conditions, HEALTHY)
        .is_some_and(|condition| condition.status == "False" && condition.reason != Reason::TopicLost.name())
}

/// Returns `None` to leave the condition unchanged. After a restart, a lagging group must not appear healthy only
/// because it hasn't been sampled yet.
fn build_healthy_condition(
    record: &OwnershipRecord,
    health_issues: Option<&[(Reason, String)]>,
    previous: &Status,
) -> Option<ConditionUpdate> {
    if !record.lost_topics.is_empty() {
        let confirmations: Vec<String> =
            record.lost_topics.iter().map(|topic| build_lost_topic_token(record, topic)).collect();
        let message = format!(
            "these topics were deleted outside weir, and their records are lost: {}",
            join_limited(&record.lost_topics, MAX_LISTED_ITEMS, ", ")
        );
        let lost_condition = ConditionUpdate::new(ConditionStatus::Stalled, Reason::TopicLost, message);
        return Some(lost_condition.with_confirmation_hint(
            "To acknowledge the loss",
            &record.owner,
            confirmations.iter().map(String::as_str),
        ));
    }
    match health_issues {
        None if has_health_issue(previous) => None,
        None | Some([]) => Some(ConditionUpdate::new(ConditionStatus::True, Reason::AllClear, "")),
        Some(issues @ [(reason, _), ..]) => Some(ConditionUpdate::new(
            ConditionStatus::Stalled,
            *reason,
            join_limited(issues.iter().map(|(_, text)| text), MAX_LISTED_ITEMS, ". "),
        )),
    }
}
