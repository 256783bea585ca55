//! The write operations that weir performs on Kafka and on a KafkaAccount's Secret.

use std::collections::BTreeMap;
use std::fmt;

use super::{
    Acl, CredentialChange, DefaultedKeys, Failure, ObservedState, PartitionOffsets, QuotaChanges, ScramCredential,
    TopicConfig,
};

/// One write operation. Its `Display` is an imperative phrase, such as "create topic orders.created".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    CreateTopic(NewTopic),
    CreatePartitions {
        topic: String,
        partition_count: i32,
        /// Main topics get new partitions in a later phase than their retry topics and DLQs.
        is_main_topic: bool,
    },
    /// Sets each key in `config` that has a value. Deletes the override of each other key, so the broker's value
    /// applies.
    AlterTopicConfigs {
        topic: String,
        config: BTreeMap<String, Option<String>>,
    },
    CreateAcl(Acl),
    DeleteAcl(Acl),
    DeleteTopic(String),
    /// Sets committed offsets of a group that has no members.
    CommitOffsets {
        group: String,
        topic: String,
        offsets: PartitionOffsets,
    },
    AlterQuotas {
        user: String,
        quotas: QuotaChanges,
    },
    Credential(Box<ScramCredential>, CredentialChange),
}

/// The parameters of a topic in a CreateTopics request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NewTopic {
    pub name: String,
    pub partition_count: i32,
    pub replication_factor: i32,
    pub config: TopicConfig,
    /// The topic id of the lost topic that this one replaces. A broker with stale metadata may still return it.
    pub replaced_topic_id: Option<String>,
}

/// The order in which changes are applied. It ensures that a client never uses a partition, a topic or an ACL before it
/// exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyPhase {
    /// Creates and configures topics, adds partitions to retry topics and DLQs, commits offsets and writes Secrets.
    Prepare,
    /// Adds partitions to main topics, creates ACLs, and sets passwords and quotas.
    Grant,
    /// Deletes ACLs, passwords and renamed Secrets.
    Revoke,
    /// Deletes topics, quotas and Secrets.
    Delete,
}

/// The result of one [`Change`].
#[derive(Clone, Debug, PartialEq)]
pub enum ChangeOutcome {
    /// Its phase hasn't started, or a change that it depends on has failed.
    NotSent,
    Applied,
    /// The broker accepted the request, but a subsequent read doesn't show the change.
    NotPropagated(Failure),
    Failed(Failure),
    /// The broker rejected the change because of these undeclared configs. The next plan omits them.
    ConfigsRejected(DefaultedKeys),
    /// The broker applied a config change except for these configs. The next plan omits them.
    ConfigsIgnored(DefaultedKeys),
}

impl ChangeOutcome {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::NotPropagated(failure) | Self::Failed(failure) => Some(failure),
            Self::NotSent | Self::Applied | Self::ConfigsRejected(_) | Self::ConfigsIgnored(_) => None,
        }
    }

    /// Whether Kafka is certain to be unchanged.
    pub fn had_no_effect(&self) -> bool {
        matches!(self, Self::NotSent | Self::ConfigsRejected(_))
            || matches!(self, Self::Failed(failure) if failure.is_definite())
    }
}

impl Change {
    pub fn phase(&self) -> ApplyPhase {
        match self {
            Self::CreateTopic(_)
            | Self::CommitOffsets { .. }
            | Self::AlterTopicConfigs { .. }
            | Self::CreatePartitions { is_main_topic: false, .. } => ApplyPhase::Prepare,
            Self::Credential(_, CredentialChange::WriteSecret { .. }) => ApplyPhase::Prepare,
            Self::Credential(_, CredentialChange::SetPassword(_)) => ApplyPhase::Grant,
            Self::CreatePartitions { is_main_topic: true, .. } | Self::CreateAcl(_) => ApplyPhase::Grant,
            Self::DeleteAcl(_)
            | Self::Credential(_, CredentialChange::DeletePassword(_) | CredentialChange::DeletePreviousSecret) => {
                ApplyPhase::Revoke
            }
            Self::AlterQuotas { quotas, .. } if quotas.values().any(Option::is_some) => ApplyPhase::Grant,
            Self::DeleteTopic(_) | Self::AlterQuotas { .. } | Self::Credential(_, CredentialChange::DeleteSecret) => {
                ApplyPhase::Delete
            }
        }
    }

    /// Whether Kafka can check this change with `validateOnly`, against its own rules and its policies.
    pub fn can_be_validated(&self) -> bool {
        matches!(self, Self::CreateTopic(_) | Self::AlterTopicConfigs { .. })
    }

    pub fn as_created_acl(&self) -> Option<&Acl> {
        if let Self::CreateAcl(acl) = self { Some(acl) } else { None }
    }

    pub fn as_deleted_acl(&self) -> Option<&Acl> {
        if let Self::DeleteAcl(acl) = self { Some(acl) } else { None }
    }

    /// The topic that this change modifies; `None` for a change of an ACL, a group or a user.
    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::CreateTopic(new_topic) => Some(&new_topic.name),
            Self::CreatePartitions { topic, .. } | Self::AlterTopicConfigs { topic, .. } | Self::DeleteTopic(topic) => {
                Some(topic)
            }
            Self::CreateAcl(_)
            | Self::DeleteAcl(_)
            | Self::CommitOffsets { .. }
            | Self::AlterQuotas { .. }
            | Self::Credential(..) => None,
        }
    }

    /// Whether `observed` shows the result of this topic change. Always true for other changes, which are verified
    /// separately.
    pub fn is_visible_in(&self, observed: &ObservedState) -> bool {
        let live_topic = self.topic().and_then(|topic| observed.find_topic(topic));
        match self {
            Self::CreateTopic(new_topic) => live_topic.is_some_and(|live_topic| {
                live_topic.has_leaders && new_topic.replaced_topic_id.as_ref() != Some(&live_topic.id)
            }),
            Self::CreatePartitions { partition_count: partitions, .. } => {
                live_topic.is_some_and(|live_topic| live_topic.partition_count >= *partitions)
            }
            Self::AlterTopicConfigs { config, .. } => live_topic.is_some_and(|live_topic| {
                config.iter().all(|(key, value)| live_topic.shows_config_change(key, value.as_deref()))
            }),
            Self::DeleteTopic(topic) => matches!(observed.topics.get(topic), Some(Ok(None))),
            Self::CreateAcl(_)
            | Self::DeleteAcl(_)
            | Self::CommitOffsets { .. }
            | Self::AlterQuotas { .. }
            | Self::Credential(..) => true,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateTopic(new_topic) => write!(formatter, "create topic {}", new_topic.name),
            Self::CreatePartitions { topic, partition_count: partitions, .. } => {
                write!(formatter, "increase the partition count of topic {topic} to {partitions}")
            }
            Self::AlterTopicConfigs { topic, config } => {
                write!(formatter, "set {} on topic {topic}", format_assignments(config))
            }
            Self::AlterQuotas { user, quotas } => {
                write!(formatter, "set {} for the user {user}", format_assignments(quotas))
            }
            Self::CreateAcl(acl) => write!(formatter, "add the ACL \"{acl}\""),
            Self::DeleteAcl(acl) => write!(formatter, "remove the ACL \"{acl}\""),
            Self::DeleteTopic(topic) => write!(formatter, "delete topic {topic}"),
            Self::CommitOffsets { group, topic, .. } => {
                write!(formatter, "set the offsets of group {group} on topic {topic}")
            }
            Self::Credential(credential, change) => change.write_description(credential, formatter),
        }
    }
}

fn format_assignments(values: &BTreeMap<String, Option<String>>) -> String {
    let assignments = values.iter().map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("(default)")));
    Vec::from_iter(assignments).join(" and ")
}
