//! The desired state of one object in Kafka, independent of the object's kind.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::TopicRole;

use super::{Acl, AclOperation, DefaultedKeys, Principal, ResourcePattern, ScramCredential, ServiceAccountId};

/// Topic configs by their Kafka key, such as `retention.ms`.
pub type TopicConfig = BTreeMap<String, String>;

/// The topics, ACLs, claims and credential that one spec declares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DesiredState {
    /// The main topic, if there is one, is at index 0.
    pub topics: Vec<DesiredTopic>,
    pub acls: BTreeSet<Acl>,
    /// The consumer groups and prefixes that the object uses. Each of `topics` is an implicit claim.
    pub claims: BTreeSet<ResourceClaim>,
    pub principals: BTreeMap<Principal, ServiceAccountId>,
    pub adopt: bool,
    /// The records of `topics` are personal data.
    pub is_pii: bool,
    /// The names in its retry chain derive from another team's spec, so they can change while its consumer is running.
    pub inherits_chain: bool,
    /// The topics and prefixes that were excluded because they match the ledger topic or the replay log.
    pub reserved_resources: BTreeSet<ResourcePattern>,
    /// The SCRAM credential and its `passwordVersion`.
    pub credential: Option<(ScramCredential, i64)>,
}

/// The desired state of one topic.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredTopic {
    pub name: String,
    pub role: TopicRole,
    pub partition_count: i32,
    pub replication_factor: i32,
    pub config: TopicConfig,
    /// The configs whose values weir chooses for this topic. None of them blocks it.
    pub undeclared_keys: DefaultedKeys,
    /// Records are partitioned by key, so adding partitions changes the key-to-partition mapping.
    pub is_keyed: bool,
    /// `keepSettings` is set: if the topic already exists, weir doesn't alter it.
    pub keeps_settings: bool,
    /// The topic is the DLQ of a Kafka Streams application that also consumes a `pii` stream.
    pub receives_other_pii: bool,
    pub consumer: Option<ChainConsumer>,
}

/// The consumer whose failed records a retry topic or a DLQ stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainConsumer {
    /// The consumer group on the main topic.
    pub group: String,
    /// The consumer group on this retry topic or DLQ.
    pub retry_group: String,
    pub principal: Principal,
}

impl ChainConsumer {
    /// The ACLs that this consumer needs to use the retry topic or DLQ `topic`.
    pub fn build_acls(&self, topic: &str) -> [Acl; 3] {
        let topic = ResourcePattern::topic(topic);
        [
            topic.allow(&self.principal, AclOperation::Read),
            topic.allow(&self.principal, AclOperation::Write),
            ResourcePattern::group(&self.retry_group).allow(&self.principal, AclOperation::Read),
        ]
    }
}

/// A consumer group or a prefix, and the only service account that may use it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceClaim {
    pub resource: ResourcePattern,
    pub account: ServiceAccountId,
}

/// Normalizes `name` as Kafka does to detect topic name collisions: `.` and `_` are equivalent.
pub fn normalize_topic_name(name: &str) -> String {
    name.replace('_', ".")
}

/// Whether the topic names `left` and `right` collide in Kafka.
pub fn topic_names_collide(left: &str, right: &str) -> bool {
    left.len() == right.len() && normalize_topic_name(left) == normalize_topic_name(right)
}
