//! Updates the intent with the outcome of each change, to get the record of what exists.

use std::collections::BTreeSet;

use super::Plan;
use super::resources::quotas::{commit_quota_changes, invert_quota_changes};
use super::resources::scram_credentials::commit_credential_change;
use crate::desired::account::parse_scram_user;
use crate::desired::find_fallback_value;
use crate::domain::{
    Acl, Change, ChangeOutcome, CredentialChange, DefaultedKeys, FailureKind, NewTopic, ObservedState, ResourceClaim,
    TopicConfig,
};
use crate::ledger::{DeletionAction, OwnershipRecord, TopicLifecycle, UnappliedConfig};

/// The record to store after the changes of `plan` were sent. `previous` is the record from before the intent, and
/// `observed` is the state of Kafka after the changes.
pub fn commit_outcomes(
    previous: Option<&OwnershipRecord>,
    plan: &Plan,
    outcomes: &[ChangeOutcome],
    observed: &ObservedState,
) -> Option<OwnershipRecord> {
    let mut record = plan.record.clone()?;
    let mut uncreated_topics = BTreeSet::new();
    for (change, outcome) in plan.changes.iter().zip(outcomes) {
        if let ChangeOutcome::ConfigsRejected(keys) | ChangeOutcome::ConfigsIgnored(keys) = outcome {
            record_unapplied_configs(&mut record, change, *keys, outcome.had_no_effect());
        }
        if matches!(outcome, ChangeOutcome::Applied | ChangeOutcome::ConfigsIgnored(_)) {
            commit_change(&mut record, change, observed);
            continue;
        }
        if !outcome.had_no_effect() {
            continue;
        }
        // The intent of a change that definitely had no effect is rolled back, so that a rejected first attempt leaves
        // no claim in the record.
        let previous_topic = change.topic().and_then(|topic| previous?.topics.get(topic));
        match change {
            // The intent stays, so that the next plan creates the topic with the remaining configs.
            Change::CreateTopic(new_topic) if matches!(outcome, ChangeOutcome::ConfigsRejected(_)) => {
                uncreated_topics.insert(new_topic.name.as_str());
            }
            Change::CreateTopic(new_topic) => {
                // Only the record has the unmanaged configs of a lost topic. So the topic stays in it for the next
                // attempt, unless Kafka rejects the request itself.
                let is_rejected = outcome.failure().is_some_and(|failure| {
                    matches!(
                        failure.kind,
                        FailureKind::Rejected | FailureKind::ConfigsRejected(_) | FailureKind::TopicNameCollision
                    )
                });
                match previous_topic.filter(|topic| !topic.unmanaged_config.is_empty() && !is_rejected) {
                    Some(previous_topic) => record.topics.insert(new_topic.name.clone(), previous_topic.clone()),
                    None => record.topics.remove(&new_topic.name),
                };
                record.lost_topics.extend(new_topic.replaced_topic_id.is_some().then(|| new_topic.name.clone()));
                uncreated_topics.insert(new_topic.name.as_str());
            }
            Change::AlterTopicConfigs { topic, .. } => {
                if let (Some(owned), Some(previous_topic)) = (record.topics.get_mut(topic), previous_topic) {
                    owned.config.clone_from(&previous_topic.config);
                }
            }
            Change::CreateAcl(acl) => {
                if is_acl_intent_rolled_back(previous, acl, outcome)
                    && acl.resource.as_topic().is_none_or(|topic| uncreated_topics.contains(topic))
                {
                    record.acls.remove(acl);
                }
            }
            Change::DeleteTopic(_) => {
                if let (Some(deletion), Some(failure)) = (&mut record.deletion, outcome.failure()) {
                    deletion.action = DeletionAction::Cancelled(failure.with_context(change).to_string());
                }
            }
            Change::AlterQuotas { user, quotas } => {
                commit_quota_changes(&mut record.quotas, user, &invert_quota_changes(previous, user, quotas));
            }
            Change::Credential(_, CredentialChange::SetPassword(_)) => {
                if let Some(owned) = &mut record.credential {
                    owned.password_fingerprint =
                        previous.and_then(|previous| previous.credential.as_ref()?.password_fingerprint);
                }
            }
            Change::CreatePartitions { .. }
            | Change::CommitOffsets { .. }
            | Change::DeleteAcl(_)
            | Change::Credential(..) => {}
        }
    }
    if outcomes.iter().all(|outcome| *outcome == ChangeOutcome::Applied) && plan.failures.is_empty() {
        record.used_confirmations.append(&mut record.active_confirmations);
    }
    remove_unreferenced_entries(&mut record, &plan.claims);
    record.into_non_empty()
}

/// Whether `acl` was new in the intent and its creation definitely had no effect, so that it leaves the record again.
pub fn is_acl_intent_rolled_back(previous: Option<&OwnershipRecord>, acl: &Acl, outcome: &ChangeOutcome) -> bool {
    outcome.had_no_effect() && previous.is_none_or(|previous| !previous.acls.contains(acl))
}

/// Records that the broker didn't apply the values that `change` has for `keys`, and takes them out of the intent to
/// create a topic.
fn record_unapplied_configs(record: &mut OwnershipRecord, change: &Change, keys: DefaultedKeys, is_rejected: bool) {
    let Some(owned) = change.topic().and_then(|topic| record.topics.get_mut(topic)) else { return };
    for key in keys.iter() {
        let value = match change {
            Change::CreateTopic(new_topic) => new_topic.config.get(key),
            Change::AlterTopicConfigs { config, .. } => config.get(key).and_then(Option::as_ref),
            _ => None,
        };
        let Some(value) = value else { continue };
        if matches!(change, Change::CreateTopic(_)) {
            let is_first_attempt = owned.find_unapplied_value(key).is_none();
            owned.set_config(key, find_fallback_value(owned.role, key, value).filter(|_| is_first_attempt));
        }
        if owned.find_unapplied_config(key, value).is_none() {
            owned.unapplied_configs.push(UnappliedConfig { key: key.to_owned(), value: value.clone(), is_rejected });
        }
    }
}

/// Updates `record` after `change` has been applied.
fn commit_change(record: &mut OwnershipRecord, change: &Change, observed: &ObservedState) {
    let owned = change.topic().and_then(|topic| record.topics.get_mut(topic));
    match (change, owned) {
        (Change::CreateTopic(NewTopic { name, replaced_topic_id: replaces, .. }), Some(owned)) => {
            owned.lifecycle = observed
                .find_topic(name)
                .map_or(TopicLifecycle::Creating, |state| TopicLifecycle::Created { id: state.id.clone() });
            record.lost_topics.extend(replaces.is_some().then(|| name.clone()));
        }
        (Change::CreatePartitions { partition_count, .. }, Some(owned)) => owned.partition_count = *partition_count,
        (Change::AlterTopicConfigs { config, .. }, Some(owned)) => {
            let unchanged_entries = owned.config.iter().filter(|(key, _)| !config.contains_key(*key));
            let altered_entries = config.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
            let entries = unchanged_entries.chain(altered_entries).map(|(key, value)| (key.clone(), value.clone()));
            owned.config = TopicConfig::from_iter(entries).into();
        }
        (Change::DeleteTopic(topic), _) => drop(record.topics.remove(topic)),
        (Change::CreateAcl(acl), _) => drop(record.revoking_acls.remove(acl)),
        (Change::DeleteAcl(acl), _) => drop(record.acls.remove(acl)),
        (Change::Credential(_, change), _) => commit_credential_change(&mut record.credential, change),
        (Change::AlterQuotas { user, quotas }, _) => commit_quota_changes(&mut record.quotas, user, quotas),
        (Change::CommitOffsets { .. }, _) | (_, None) => {}
    }
}

/// Removes the claims, principals and pending revocations that neither `retained_claims`, a remaining ACL nor the
/// credential refers to.
pub(super) fn remove_unreferenced_entries(record: &mut OwnershipRecord, retained_claims: &BTreeSet<ResourceClaim>) {
    // Exhaustive, so that a new resource type that refers to a claim or a principal can't be missed.
    let OwnershipRecord {
        acls,
        claims,
        principals,
        revoking_acls,
        retiring_acls,
        credential,
        pending_groups: _,
        quotas: _,
        owner: _,
        spec: _,
        pii_pending: _,
        topics: _,
        lost_topics: _,
        active_confirmations: _,
        used_confirmations: _,
        deletion: _,
    } = record;
    let acl_principals: BTreeSet<_> = acls.iter().map(|acl| &acl.principal).collect();
    let granted: BTreeSet<_> = acls.iter().map(|acl| (&acl.resource, principals.get(&acl.principal))).collect();
    claims
        .retain(|claim| retained_claims.contains(claim) || granted.contains(&(&claim.resource, Some(&claim.account))));
    let has_credential = |principal: &str| {
        credential.as_ref().is_some_and(|owned| parse_scram_user(principal) == Some(&owned.credential.user))
    };
    principals.retain(|principal, _| acl_principals.contains(principal) || has_credential(principal));
    revoking_acls.retain(|acl| acls.contains(acl));
    retiring_acls.retain(|acl, _| acls.contains(acl) && !revoking_acls.contains(acl));
}
