//! Builds Kubernetes Events. A new stream that becomes Ready gets none, so that it costs a single API write.

use std::collections::BTreeSet;

use weir_crds::Condition;

use super::KubernetesEvent;
use super::batch::ReconcileJob;
use crate::domain::condition::{COMPLIANT, HEALTHY, READY, find_condition};
use crate::domain::text::{escape_text, join_limited, quote_value};
use crate::domain::{Change, CredentialChange, EventReason};
use crate::ledger::OwnershipRecord;
use crate::plan::build_lost_topic_token;

const MAX_LISTED_CHANGES: usize = 6;

/// Returns a Warning Event for each condition that has become false, or is false with a new reason.
pub(super) fn build_transition_events(previous: &[Condition], current: &[Condition]) -> Vec<KubernetesEvent> {
    let build_event = |condition_type: &str| {
        let condition = find_condition(current, condition_type).filter(|condition| condition.status == "False")?;
        let has_changed = find_condition(previous, condition_type)
            .is_none_or(|previous| previous.status != condition.status || previous.reason != condition.reason);
        let reason = EventReason::Condition(condition.reason.parse().ok()?);
        has_changed.then(|| KubernetesEvent { is_warning: true, reason, message: condition.message.clone() })
    };
    [READY, COMPLIANT, HEALTHY].into_iter().filter_map(build_event).collect()
}

/// Returns the Event for the changes that `job` applied, or for the grace period that it started. `was_ready` is
/// whether the owner was Ready at its current generation before the job.
pub(super) fn build_job_event(job: &ReconcileJob, was_ready: bool) -> Option<KubernetesEvent> {
    let (previous, intent) = (job.previous_record.as_deref()?, job.reconcile_result.plan.record.as_ref()?);
    let mut applied: Vec<&Change> = job.applied_changes().collect();
    // Sentinel ACLs come last, so that truncation drops them first.
    applied
        .sort_by_key(|change| matches!(change, Change::CreateAcl(acl) | Change::DeleteAcl(acl) if acl.is_sentinel()));
    let applied = join_limited(applied, MAX_LISTED_CHANGES, "; ");
    let is_rotating =
        |record: &OwnershipRecord| record.credential.as_ref().is_some_and(|credential| credential.is_rotating());
    let owner = &intent.owner;
    let (reason, message) = match &intent.deletion {
        Some(deletion) if previous.deletion.is_none() => (
            EventReason::GraceStarted,
            format!(
                "the {owner} is deleted; its Kafka resources are unchanged until the grace period ends at {:.0}",
                deletion.deadline
            ),
        ),
        _ if applied.is_empty() => return None,
        None if has_password_changed(previous, intent) => (
            EventReason::PasswordChanged,
            "the old password no longer works; restart the pods that use this account's Secret".to_owned(),
        ),
        // The intermediate steps of a new account, and the first step of a password rotation.
        None if is_rotating(previous) || is_rotating(intent) => return None,
        Some(_) => (EventReason::GraceEnded, format!("applied changes for the deleted {owner}: {applied}")),
        None if was_ready && is_drift_repair(job, previous, intent) => {
            (EventReason::DriftRepaired, format!("Kafka was changed outside weir; repaired the drift: {applied}"))
        }
        None => (EventReason::Updated, format!("applied changes: {applied}")),
    };
    let is_warning = matches!(reason, EventReason::PasswordChanged | EventReason::DriftRepaired);
    Some(KubernetesEvent { is_warning, reason, message: escape_text(&message) })
}

/// Returns the Event for the confirmations that `job` consumed without a use, with the tokens that are pending.
pub(super) fn build_ignored_confirmation_event(job: &ReconcileJob) -> Option<KubernetesEvent> {
    let (plan, previous) = (&job.reconcile_result.plan, job.previous_record.as_deref());
    let was_known = |token: &String| {
        previous.is_some_and(|previous| {
            previous.used_confirmations.contains(token)
                || previous.active_confirmations.contains(token)
                || previous.lost_topics.iter().any(|topic| build_lost_topic_token(previous, topic) == *token)
        })
    };
    let ignored = Vec::from_iter(plan.record.as_ref()?.used_confirmations.iter().filter(|token| !was_known(token)));
    if ignored.is_empty() {
        return None;
    }
    let pending = BTreeSet::from_iter(plan.held_changes.iter().map(|change| &change.confirmation));
    let mut message = format!(
        "the confirmation {} matches no held change, so it is consumed without effect",
        join_limited(ignored.into_iter().map(quote_value), MAX_LISTED_CHANGES, ", ")
    );
    if !pending.is_empty() {
        message += &format!("; pending: {}", join_limited(&pending, MAX_LISTED_CHANGES, ", "));
    }
    Some(KubernetesEvent {
        is_warning: !pending.is_empty(),
        reason: EventReason::ConfirmationIgnored,
        message: escape_text(&message),
    })
}

fn has_password_changed(previous: &OwnershipRecord, intent: &OwnershipRecord) -> bool {
    let get_fingerprint = |record: &OwnershipRecord| record.credential.as_ref()?.password_fingerprint;
    get_fingerprint(previous).zip(get_fingerprint(intent)).is_some_and(|(old, new)| old != new)
}

/// Whether `job` changed Kafka although the desired state is unchanged. An equal spec doesn't prove that, because other
/// objects determine a subscription's retry chain, default topic configs and a Secret's connection settings.
fn is_drift_repair(job: &ReconcileJob, previous: &OwnershipRecord, intent: &OwnershipRecord) -> bool {
    let follows_other_object = |change: &Change| match change {
        Change::Credential(_, credential_change) => !matches!(credential_change, CredentialChange::SetPassword(_)),
        Change::CreatePartitions { .. } => job.key.as_subscription().is_some(),
        Change::DeleteTopic(_) => true,
        Change::AlterQuotas { quotas, .. } => previous.quotas != intent.quotas || quotas.values().any(Option::is_none),
        Change::AlterTopicConfigs { topic, config } => {
            let recorded = previous.topics.get(topic).map(|owned| &*owned.config);
            config.iter().any(|(key, value)| recorded.and_then(|recorded| recorded.get(key)) != value.as_ref())
        }
        _ => false,
    };
    previous.acls == intent.acls
        && previous.spec == intent.spec
        && intent.revoking_acls.is_empty()
        && !job.reconcile_result.plan.changes.iter().any(follows_other_object)
}
