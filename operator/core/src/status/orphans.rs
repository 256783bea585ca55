//! Lists the Kafka resources that no manifest declares: those of deleted objects, and retired topics.

use weir_crds::{Orphan, TopicRole};

use super::truncate_to_seconds;
use crate::domain::{Confirmation, OrphanCommand, ReconcileKey, format_confirmation_hint};
use crate::ledger::OwnershipIndex;
use crate::ledger::{DeletionAction, DeletionPhase, DeletionState, OwnershipRecord};

/// Lists every orphan, ordered by deadline.
pub fn list_orphans(ownership: &OwnershipIndex) -> Vec<Orphan> {
    list_first_orphans(ownership, usize::MAX)
}

/// Lists the retired topics of the objects that exist. Their confirmations go on those objects.
pub fn list_retired_topics(ownership: &OwnershipIndex) -> Vec<Orphan> {
    let mut retired_topics = Vec::new();
    for (_, record) in ownership.records().filter(|(_, record)| record.deletion.is_none()) {
        let deletable_topics = ownership.list_deletable_topics(record);
        for (name, _) in record.topics.iter().filter(|(_, topic)| topic.role == TopicRole::Retired) {
            let token = deletable_topics.contains(&name).then(|| build_topic_deletion_token(record, name));
            let outlook = match &token {
                Some(token) => format_confirmation_hint("retired. To delete it", &record.owner, token),
                None => "retired, and a client still has ACLs on it".to_owned(),
            };
            retired_topics.push(Orphan {
                name: name.clone(),
                kind: record.owner.kind.name().to_owned(),
                object: record.owner.qualified_name(),
                topics: 1,
                grants: record.granted_acls().filter(|acl| acl.resource.as_topic() == Some(name)).count() as i32,
                outlook,
                confirmations: Vec::from_iter(token),
                ..Orphan::default()
            });
        }
    }
    retired_topics
}

/// The token that deletes the retired topic `name` of `record`.
pub(super) fn build_topic_deletion_token(record: &OwnershipRecord, name: &str) -> String {
    Confirmation::Orphan { command: OrphanCommand::Delete, name }.to_unused_token(&record.used_confirmations)
}

/// Lists the first `max_count` orphans by deadline. This runs on every status update, so it formats only those and not
/// thousands.
pub(super) fn list_first_orphans(ownership: &OwnershipIndex, max_count: usize) -> Vec<Orphan> {
    let describe = |(key, record): (&ReconcileKey, &std::sync::Arc<OwnershipRecord>)| {
        let deletion = record.deletion.as_ref()?;
        let has_topics = !record.topics.is_empty();
        let commands = [
            (!deletion.is_revoked()).then_some(OrphanCommand::Revoke),
            has_topics.then_some(OrphanCommand::Delete),
            (has_topics && !deletion.is_released).then_some(OrphanCommand::Release),
        ];
        Some(Orphan {
            name: key.name().to_owned(),
            kind: record.owner.kind.name().to_owned(),
            object: record.owner.qualified_name(),
            topics: record.topics.len() as i32,
            grants: record.granted_acls().count() as i32,
            deadline: (!deletion.is_expired()).then(|| truncate_to_seconds(deletion.deadline)),
            outlook: match &record.credential {
                Some(_) => "at the deadline the SCRAM user and its Secret are deleted".to_owned(),
                None => describe_next_action(deletion, &record.owner.namespace),
            },
            confirmations: commands
                .into_iter()
                .flatten()
                .map(|command| {
                    Confirmation::Orphan { command, name: key.name() }.to_unused_token(&ownership.used_confirmations)
                })
                .collect(),
        })
    };
    let mut orphans = Vec::from_iter(ownership.orphans());
    let sort_key = |deletion: &DeletionState| {
        (deletion.is_expired(), if deletion.is_expired() { 0 } else { deletion.deadline.as_second() })
    };
    orphans.sort_by_cached_key(|(_, record)| record.deletion.as_ref().map(sort_key));
    orphans.into_iter().take(max_count).filter_map(describe).collect()
}

fn describe_next_action(deletion: &DeletionState, namespace: &str) -> String {
    let allowed_namespaces = if deletion.is_released {
        "any namespace that declares them".to_owned()
    } else {
        format!("the namespace {namespace}")
    };
    let topic_action = match &deletion.action {
        DeletionAction::Retain => format!("the topics are kept for {allowed_namespaces}"),
        DeletionAction::Delete => "the topics are deleted".to_owned(),
        DeletionAction::DeleteIfUnused(_) => "the topics are deleted if no client has used them".to_owned(),
        DeletionAction::Cancelled(reason) => {
            format!("the topics are kept for {allowed_namespaces}, not deleted: {reason}")
        }
    };
    match deletion.phase {
        DeletionPhase::GracePeriod => format!("at the deadline the ACLs are deleted, and {topic_action}"),
        DeletionPhase::Revoked => format!("at the deadline {topic_action}"),
        DeletionPhase::Expired => topic_action,
    }
}
