//! Read requests to Kafka and Kubernetes, and their results. Each result is present, absent or a failure. A failure
//! never means absent.
//!
//! Functions that handle every resource type destructure without `..`, so a new field is a compile error until they
//! handle it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::topic_config::{CLEANUP_POLICY, CleanupPolicy, RETENTION_BYTES, is_same_value};
use super::{
    Acl, Failure, GroupQuery, Kind, ObservedGroup, PartitionRange, Quotas, RangeScan, ReconcileKey, ResourcePattern,
    ScramCredential, ScramUserState, SecretState,
};

/// The resources to read. The response is an [`ObservedState`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservationQuery {
    pub topics: BTreeSet<String>,
    /// The config keys to read for each of `topics`. No configs are read if this is empty.
    pub config_keys: BTreeSet<String>,
    /// The resources whose ACLs to read, including the prefixed and wildcard ACLs that apply to them.
    pub acl_resources: BTreeSet<ResourcePattern>,
    pub offset_queries: BTreeSet<OffsetQuery>,
    pub groups: BTreeSet<GroupQuery>,
    /// The offsets whose records to count.
    pub record_ranges: BTreeSet<PartitionRange>,
    /// The credentials whose SCRAM user to read from Kafka, and whose Secret to read from Kubernetes.
    pub credentials: BTreeSet<ScramCredential>,
    /// The users whose client quotas to read.
    pub quota_users: BTreeSet<String>,
    /// The (kind, namespace) pairs to list from the Kubernetes API server, bypassing the watch cache.
    pub object_lists: BTreeSet<(Kind, String)>,
}

impl ObservationQuery {
    pub fn is_empty(&self) -> bool {
        // `config_keys` only qualifies `topics`.
        let Self {
            topics,
            config_keys: _,
            acl_resources,
            offset_queries,
            groups,
            record_ranges,
            credentials,
            quota_users,
            object_lists,
        } = self;
        topics.is_empty()
            && acl_resources.is_empty()
            && offset_queries.is_empty()
            && groups.is_empty()
            && record_ranges.is_empty()
            && credentials.is_empty()
            && quota_users.is_empty()
            && object_lists.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        let Self {
            topics,
            config_keys,
            acl_resources,
            offset_queries,
            groups,
            record_ranges,
            credentials,
            quota_users,
            object_lists,
        } = other;
        self.topics.extend(topics);
        self.config_keys.extend(config_keys);
        self.acl_resources.extend(acl_resources);
        self.offset_queries.extend(offset_queries);
        self.groups.extend(groups);
        self.record_ranges.extend(record_ranges);
        self.credentials.extend(credentials);
        self.quota_users.extend(quota_users);
        self.object_lists.extend(object_lists);
    }
}

/// A read that is more expensive than topic metadata or ACLs. The planner issues one only before a destructive change.
/// Its result is a list of numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OffsetQuery {
    /// One offset for each partition, or -1 for a partition that has no such offset.
    Offsets { spec: OffsetSpec, topic: String, partition_count: i32 },

    /// One number: the count of brokers whose id for `topic` differs from `expected_id`. An `expected_id` of `None`
    /// means that the topic must not exist.
    TopicIdMismatchCount { topic: String, expected_id: Option<String> },
}

/// Selects which offset of a partition to read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OffsetSpec {
    /// The log start offset.
    Earliest,
    /// The end offset.
    Latest,
    /// The last stable offset: the first offset of the oldest open transaction, or else the end offset.
    LastStable,
    /// The offset of the first record that is at most this many milliseconds old.
    MaxAgeMs(i64),
    /// The committed offset of this consumer group.
    Committed(String),
}

/// The results of one or more [`ObservationQuery`] values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedState {
    pub topics: BTreeMap<String, Result<Option<ObservedTopic>, Failure>>,
    /// The config keys that were read for every topic in `topics`.
    pub config_keys: BTreeSet<String>,
    pub acls: BTreeMap<ResourcePattern, Result<Vec<Acl>, Failure>>,
    pub offsets: BTreeMap<OffsetQuery, Result<Vec<i64>, Failure>>,
    pub groups: BTreeMap<GroupQuery, Result<Vec<ObservedGroup>, Failure>>,
    /// A scan never fails. One that read nothing gives an upper bound.
    pub scans: BTreeMap<PartitionRange, RangeScan>,
    pub users: BTreeMap<String, Result<ScramUserState, Failure>>,
    pub quotas: BTreeMap<String, Result<Quotas, Failure>>,
    pub secrets: BTreeMap<ScramCredential, Result<SecretState, Failure>>,
    /// A failure also if the CRDs are absent or terminating, because then a missing object doesn't prove a deletion.
    pub object_lists: BTreeMap<(Kind, String), Result<LiveObjectList, Failure>>,
}

/// The keys that a namespace declares on this cluster, from a fresh list request to the API server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveObjectList {
    pub keys: BTreeSet<ReconcileKey>,
    /// The time at which the CRDs were installed.
    pub crds_installed_at: Timestamp,
}

impl ObservedState {
    pub fn merge(&mut self, other: Self) {
        let Self {
            mut topics,
            mut config_keys,
            mut acls,
            mut offsets,
            mut groups,
            mut scans,
            mut users,
            mut quotas,
            mut secrets,
            mut object_lists,
        } = other;
        if !config_keys.is_subset(&self.config_keys) {
            // The topics observed so far lack a config key that is now required, so they must be read again.
            self.topics.clear();
            self.config_keys.append(&mut config_keys);
        }
        self.topics.append(&mut topics);
        self.acls.append(&mut acls);
        self.offsets.append(&mut offsets);
        self.groups.append(&mut groups);
        self.scans.append(&mut scans);
        self.users.append(&mut users);
        self.quotas.append(&mut quotas);
        self.secrets.append(&mut secrets);
        self.object_lists.append(&mut object_lists);
    }

    /// Returns the topic `name`, or `None` if it is absent, wasn't read, or the read failed.
    pub fn find_topic(&self, name: &str) -> Option<&ObservedTopic> {
        self.topics.get(name)?.as_ref().ok()?.as_ref()
    }

    /// Returns the observed ACLs that apply to `resource`. Empty if they weren't read or the read failed.
    pub fn find_acls(&self, resource: &ResourcePattern) -> &[Acl] {
        self.acls.get(resource).and_then(|acls| acls.as_deref().ok()).unwrap_or_default()
    }

    pub fn contains_acl(&self, acl: &Acl) -> bool {
        self.find_acls(&acl.resource).binary_search(acl).is_ok()
    }
}

/// The metadata and configs of an existing topic.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedTopic {
    pub id: String,
    pub partition_count: i32,
    /// The smallest replica count of any partition.
    pub replication_factor: i32,
    /// Every replica is in the ISR, so no reassignment is in progress.
    pub is_in_sync: bool,
    /// Every partition has a leader.
    pub has_leaders: bool,
    pub config: BTreeMap<String, ConfigEntry>,
}

impl ObservedTopic {
    /// The effective `cleanup.policy`, if it was described.
    pub fn cleanup_policy(&self) -> Option<CleanupPolicy> {
        self.config_value(CLEANUP_POLICY).map(CleanupPolicy::parse)
    }

    pub fn config_value(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(|entry| entry.value.as_str())
    }

    /// Whether `key` is set on the topic itself, and not inherited from the broker.
    pub fn is_override(&self, key: &str) -> bool {
        self.config.get(key).is_some_and(|entry| entry.is_override)
    }

    /// Whether `key` is set to `value` on the topic itself.
    pub fn has_override(&self, key: &str, value: &str) -> bool {
        self.config.get(key).is_some_and(|entry| entry.is_override && is_same_value(key, value, &entry.value))
    }

    /// Whether the topic shows that `key` was set to `value`, or that its override was deleted for `None`.
    pub fn shows_config_change(&self, key: &str, value: Option<&str>) -> bool {
        match value {
            // weir sets this config even if the inherited value is equal.
            Some(value) if key == RETENTION_BYTES => self.has_override(key, value),
            Some(value) => self.config_value(key).is_some_and(|actual| is_same_value(key, value, actual)),
            None => !self.is_override(key),
        }
    }
}

/// One topic config, as DescribeConfigs returns it.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigEntry {
    /// The effective value.
    pub value: String,
    /// The value is set on the topic, not inherited from the broker.
    pub is_override: bool,
    /// If `is_override` is true, the broker's value that would apply without the override.
    pub broker_value: Option<String>,
}
