//! Decides which changes of a plan may still be applied when others have failed or must wait.

use std::collections::BTreeSet;

use super::Plan;
use crate::domain::{Acl, AclOperation, ApplyPhase, Change, ChangeOutcome, ResourcePattern, ResourceType};
use crate::ledger::OwnershipRecord;

/// For each change of `plan`, whether to send it in `phase`, given the `outcomes` of the earlier phases.
pub fn select_changes_to_send(phase: ApplyPhase, plan: &Plan, outcomes: &[ChangeOutcome]) -> Vec<bool> {
    let list_unapplied = || {
        let earlier_changes = plan.changes.iter().zip(outcomes).filter(|(change, _)| change.phase() < phase);
        earlier_changes.filter(|(_, outcome)| **outcome != ChangeOutcome::Applied).map(|(change, _)| change)
    };
    let failed_creations = list_unapplied().filter(|change| matches!(change, Change::CreateTopic(_)));
    let uncreated_topics: BTreeSet<&str> = failed_creations.filter_map(Change::topic).collect();
    let is_chain_incomplete = list_unapplied()
        .any(|change| !matches!(change, Change::AlterTopicConfigs { .. } | Change::CommitOffsets { .. }));
    let uncreated_acls: Vec<&Acl> = list_unapplied().filter_map(Change::as_created_acl).collect();
    let may_send = |change: &Change| match change {
        Change::CreatePartitions { is_main_topic: true, .. } => !is_chain_incomplete,
        // A topic that weir failed to create may belong to someone else.
        Change::CreateAcl(acl) => {
            acl.resource.as_topic().map_or(uncreated_topics.is_empty(), |topic| !uncreated_topics.contains(topic))
        }
        // It may be the last ACL on its resource, which `allow.everyone.if.no.acl.found=true` would open to everyone.
        Change::DeleteAcl(acl) if uncreated_acls.iter().any(|uncreated| uncreated.resource == acl.resource) => false,
        Change::DeleteAcl(acl) => {
            plan.record.as_ref().is_some_and(|record| !has_pending_replacement(acl, &uncreated_acls, record))
        }
        Change::DeleteTopic(_) | Change::Credential(..) => list_unapplied().next().is_none(),
        Change::CreateTopic(_)
        | Change::AlterTopicConfigs { .. }
        | Change::CreatePartitions { .. }
        | Change::AlterQuotas { .. }
        | Change::CommitOffsets { .. } => true,
    };
    plan.changes.iter().map(|change| change.phase() == phase && may_send(change)).collect()
}

/// `plan` with only its ACL deletions and the sentinel ACLs that they require, for an object that is suspended or whose
/// topics couldn't be observed. `previous` is the record in the ledger.
pub fn restrict_to_revocations(plan: Plan, previous: Option<&OwnershipRecord>) -> Plan {
    let (Some(intent), Some(previous)) = (&plan.record, previous) else {
        return Plan { record: previous.cloned(), changes: Vec::new(), needs_requeue: false, ..plan };
    };
    let list_missing_acls = || plan.changes.iter().filter_map(Change::as_created_acl);
    let uncreated_acls: Vec<&Acl> =
        list_missing_acls().filter(|acl| !acl.is_sentinel() && !previous.acls.contains(acl)).collect();
    // A topic that was never created has no ACL to delete, and someone else may still create a topic of that name.
    let uncreated_topics: BTreeSet<ResourcePattern> = plan
        .changes
        .iter()
        .filter_map(|change| match change {
            Change::CreateTopic(topic) if topic.replaced_topic_id.is_none() => {
                Some(ResourcePattern::topic(&topic.name))
            }
            _ => None,
        })
        .collect();
    let deleted_acls: Vec<&Acl> = plan
        .changes
        .iter()
        .filter_map(Change::as_deleted_acl)
        .filter(|acl| !acl.is_sentinel() && !has_pending_replacement(acl, &uncreated_acls, intent))
        .filter(|acl| !uncreated_topics.contains(&acl.resource))
        .collect();
    // On a topic whose desired ACLs aren't all created, a deleted ACL may be the last one.
    let topics_with_missing_acls: BTreeSet<&ResourcePattern> =
        list_missing_acls().map(|acl| &acl.resource).filter(|resource| resource.as_topic().is_some()).collect();
    let sentinel_acls: BTreeSet<Acl> = deleted_acls
        .iter()
        .map(|acl| &acl.resource)
        .filter(|resource| topics_with_missing_acls.contains(resource))
        .map(ResourcePattern::sentinel_acl)
        .collect();

    let mut record = OwnershipRecord {
        owner: intent.owner.clone(),
        spec: intent.spec.clone(),
        pii_pending: intent.pii_pending,
        retiring_acls: intent.retiring_acls.clone(),
        deletion: None,
        ..previous.clone()
    };
    record.acls.extend(sentinel_acls.iter().cloned());
    record.revoking_acls.extend(deleted_acls.iter().copied().cloned());
    let deletions = deleted_acls.into_iter().cloned().map(Change::DeleteAcl);
    let changes = sentinel_acls.into_iter().map(Change::CreateAcl).chain(deletions).collect();
    Plan { changes, record: Some(record), needs_requeue: false, ..plan }
}

/// Whether `acl` must stay because one of `uncreated_acls` may be its replacement: an ACL for the same account in the
/// same role, as producer or as consumer.
fn has_pending_replacement(acl: &Acl, uncreated_acls: &[&Acl], record: &OwnershipRecord) -> bool {
    let Some(account) = record.principals.get(&acl.principal) else { return false };
    let main_topic = record.spec.as_stream().map(|stream| stream.topic.as_str());
    let is_for_producer = |acl: &Acl| match acl.resource.as_topic() {
        Some(topic) => acl.operation == AclOperation::Write && Some(topic) == main_topic,
        None => acl.resource.resource_type == ResourceType::TransactionalId,
    };
    uncreated_acls.iter().any(|uncreated| {
        record.principals.get(&uncreated.principal) == Some(account)
            && is_for_producer(uncreated) == is_for_producer(acl)
    })
}
