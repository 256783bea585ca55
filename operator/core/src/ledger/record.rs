//! The ownership record: the Kafka resources that weir owns for one key.

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;
use jiff::Timestamp;
use weir_crds::TopicRole;

use crate::domain::topic_config::RETENTION_BYTES;
use crate::domain::{
    Acl, ChainConsumer, DesiredState, DesiredTopic, ObjectId, PasswordFingerprint, Principal, Quotas, ResourceClaim,
    ScramCredential, ServiceAccountId, Spec, TopicConfig,
};

/// What weir owns, or is about to create, for one stream, subscription or account.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnershipRecord {
    pub owner: ObjectId,
    /// The last accepted spec.
    pub spec: Spec,
    /// A suspended or rejected edit sets `pii: true`, and `spec` doesn't.
    pub pii_pending: bool,
    pub topics: BTreeMap<String, OwnedTopic>,
    /// The ACLs that weir has created or is about to create. One is removed only after its deletion was observed.
    pub acls: BTreeSet<Acl>,
    /// The subset of `acls` whose deletion may have been sent, so observing one doesn't prove that it still exists.
    pub revoking_acls: BTreeSet<Acl>,
    /// The subset of `acls` for old names of an account that is still declared, each with the start of its grace period.
    pub retiring_acls: BTreeMap<Acl, Timestamp>,
    /// The declared consumer groups that replace another group and have no ACL yet.
    pub pending_groups: BTreeMap<String, PendingGroup>,
    /// The consumer groups and prefixes that no other account may use.
    pub claims: BTreeSet<ResourceClaim>,
    /// The account of each principal in `acls` and `credential`.
    pub principals: BTreeMap<Principal, ServiceAccountId>,
    /// A KafkaAccount's SCRAM user and Secret.
    pub credential: Option<OwnedCredential>,
    /// By user, the client quotas that weir has set or is about to set. One is removed only after Kafka has removed it.
    pub quotas: BTreeMap<String, Quotas>,
    /// Topics that were deleted outside weir, until a user acknowledges the loss.
    pub lost_topics: BTreeSet<String>,
    /// Confirmation tokens whose change is in progress. They stay valid until it is applied, so that no second
    /// confirmation is needed after a crash.
    pub active_confirmations: BTreeSet<String>,
    /// Confirmation tokens that have been used. Each works only once.
    pub used_confirmations: BTreeSet<String>,
    /// Set once the owner is deleted.
    pub deletion: Option<DeletionState>,
}

/// A group rename that waits for a confirmation, or for its offsets to be copied.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingGroup {
    pub previous_group: String,
    /// The offsets on this record's topics are copied, and the group waits only for its other streams.
    pub is_copied: bool,
}

/// A topic that weir owns or is about to create.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnedTopic {
    pub lifecycle: TopicLifecycle,
    pub role: TopicRole,
    pub partition_count: i32,
    pub replication_factor: i32,
    /// The configs that weir sets. A value that could delete records is recorded only once it is in force. Topics with
    /// equal configs, as most have, share one copy.
    pub config: ArcIntern<TopicConfig>,
    /// The overrides that were set outside weir, as last observed. A lost topic is recreated with them.
    pub unmanaged_config: TopicConfig,
    /// The values that weir doesn't send again, in the order in which it tried them.
    pub unapplied_configs: Vec<UnappliedConfig>,
    /// A main topic's effective `max.message.bytes`, if the spec doesn't declare it and it differs from Kafka's
    /// default.
    pub max_message_bytes: Option<i64>,
    /// The last consumer whose failed records this retry topic or DLQ received.
    pub consumer: Option<ChainConsumer>,
    /// It is a DLQ that may contain records of another stream, which is `pii`.
    pub contains_other_pii: bool,
    /// Its role is `Retired`, and was `DeadLetter`. The first release didn't record this.
    pub is_retired_dlq: bool,
    /// weir adopted the topic, and didn't create it. The first release didn't record this.
    pub is_adopted: bool,
    /// The topic was adopted, and some of its configs still have the values from before. This lasts through a
    /// recreation, and the first release set it without `is_adopted`.
    pub is_adopting: bool,
    /// When weir recorded the intent to create the topic, or adopted it.
    pub owned_since: Timestamp,
}

/// A config value that weir has sent, and that the broker didn't apply.
#[derive(Clone, Debug, PartialEq)]
pub struct UnappliedConfig {
    pub key: String,
    pub value: String,
    /// The request failed. Otherwise it succeeded, and DescribeConfigs doesn't return the value.
    pub is_rejected: bool,
}

/// Whether an owned topic exists, and under which topic id.
#[derive(Clone, Debug, PartialEq)]
pub enum TopicLifecycle {
    /// Its creation isn't observed yet. weir owns a topic of this name only if it matches the [`OwnedTopic`].
    Creating,
    Created {
        id: String,
    },
    /// It was observed as missing, so a matching topic with another id is its replacement.
    Recreating {
        lost_id: String,
    },
}

/// A SCRAM user and its Secret, with the state of a password rotation and of a rename of the Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnedCredential {
    pub credential: ScramCredential,
    pub previous_secret: Option<PreviousSecret>,
    /// The highest `passwordVersion` that an accepted spec has had.
    pub password_version: i64,
    /// Of the password that weir has set in Kafka, or is about to set. While this is `None`, weir doesn't own the user.
    pub password_fingerprint: Option<PasswordFingerprint>,
    pub rotation: PasswordRotation,
    /// A confirmation permits weir to replace the password of a user that it didn't create. This can be set before a
    /// rotation starts.
    pub is_adopting: bool,
}

/// Whether Kafka is known to have the current password.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PasswordRotation {
    Complete,
    /// Kafka may not have the new password yet.
    InProgress {
        /// Of the Secret's password when the rotation started, which therefore isn't the new one.
        outdated_fingerprint: Option<PasswordFingerprint>,
    },
}

/// The Secret from before an edit of `secretName`, until the password is copied from it and it is deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct PreviousSecret {
    pub name: String,
    /// When it is deleted, or `None` until the copy is observed. Pods that still refer to it can start until then.
    pub deadline: Option<Timestamp>,
}

/// The grace period of a record whose owner is deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct DeletionState {
    /// When the grace period started.
    pub started_at: Timestamp,
    pub deadline: Timestamp,
    pub action: DeletionAction,
    pub phase: DeletionPhase,
    /// An object of another namespace may take over the key. This can be set in any phase.
    pub is_released: bool,
}

/// The progress of a deletion, which only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeletionPhase {
    /// The clients keep their access.
    GracePeriod,
    /// The ACLs are being deleted, or have been, and the topics wait for the deadline.
    Revoked,
    /// The ACLs are revoked and the action applies: the deadline has passed and the API server has confirmed that the
    /// owner is still deleted, or a user has ended the grace period.
    Expired,
}

impl DeletionState {
    pub fn is_revoked(&self) -> bool {
        self.phase >= DeletionPhase::Revoked
    }

    pub fn is_expired(&self) -> bool {
        self.phase == DeletionPhase::Expired
    }

    /// Ends the clients' access, unless it has ended already.
    pub fn revoke_access(&mut self) {
        self.phase = self.phase.max(DeletionPhase::Revoked);
    }
}

/// What happens to the topics when the grace period ends.
#[derive(Clone, Debug, PartialEq)]
pub enum DeletionAction {
    Retain,
    Delete,
    /// Delete the topics, unless they were used after this snapshot.
    DeleteIfUnused(OffsetSnapshot),
    /// The deletion was requested, and the topics are retained for this reason.
    Cancelled(String),
}

/// Offsets summed over all partitions: the end offsets by topic, and the committed offsets by group and topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OffsetSnapshot {
    pub end_offsets: BTreeMap<String, i64>,
    pub committed_offsets: BTreeMap<String, BTreeMap<String, i64>>,
}

impl OwnershipRecord {
    pub fn empty(owner: ObjectId, spec: Spec) -> Self {
        Self {
            owner,
            spec,
            pii_pending: false,
            topics: BTreeMap::new(),
            acls: BTreeSet::new(),
            revoking_acls: BTreeSet::new(),
            retiring_acls: BTreeMap::new(),
            pending_groups: BTreeMap::new(),
            claims: BTreeSet::new(),
            principals: BTreeMap::new(),
            credential: None,
            quotas: BTreeMap::new(),
            lost_topics: BTreeSet::new(),
            active_confirmations: BTreeSet::new(),
            used_confirmations: BTreeSet::new(),
            deletion: None,
        }
    }

    /// The record that a manifest would own, to check manifests for conflicts with each other without Kafka.
    pub fn from_desired_state(owner: ObjectId, spec: Spec, desired: DesiredState) -> Self {
        // Exhaustive, so that a new resource type doesn't compile until it is handled here.
        let DesiredState {
            topics,
            claims,
            credential,
            acls: _,
            principals: _,
            adopt: _,
            is_pii: _,
            inherits_chain: _,
            reserved_resources: _,
        } = desired;
        let topics =
            topics.iter().map(|topic| (topic.name.clone(), OwnedTopic::from_spec(topic, Timestamp::default())));
        let credential =
            credential.map(|(credential, password_version)| OwnedCredential::new(credential, password_version));
        Self { topics: topics.collect(), claims, credential, ..Self::empty(owner, spec) }
    }

    pub fn main_topic(&self) -> Option<(&String, &OwnedTopic)> {
        self.topics.iter().find(|(_, topic)| topic.role == TopicRole::Main)
    }

    /// Whether this is a stream whose records are personal data, by its accepted spec or by a pending edit.
    pub fn is_pii(&self) -> bool {
        self.pii_pending || self.spec.as_stream().is_some_and(|stream| stream.pii)
    }

    /// The ACLs that grant access, which are all but the sentinel ACLs.
    pub fn granted_acls(&self) -> impl Iterator<Item = &Acl> {
        self.acls.iter().filter(|acl| !acl.is_sentinel())
    }

    pub fn is_revoked(&self) -> bool {
        self.deletion.as_ref().is_some_and(DeletionState::is_revoked)
    }

    /// Whether its ACLs are revoked: after its grace period, or because it is a subscription that became unauthorized.
    pub fn is_access_revoked(&self) -> bool {
        self.is_revoked() || self.spec.as_subscription().is_some() && self.claims.is_empty()
    }

    fn is_released(&self) -> bool {
        self.deletion.as_ref().is_some_and(|deletion| deletion.is_released)
    }

    /// Whether an object of `namespace` may become this record's owner.
    pub fn is_claimable_by(&self, namespace: &str) -> bool {
        self.owner.namespace == namespace || self.is_released()
    }

    /// The partitions that count against the namespace's budget: those of all topics, unless the owner is deleted.
    pub fn count_budgeted_partitions(&self) -> i64 {
        // A partition increase that is held or in progress already counts.
        let declared_count = self.spec.as_stream().map_or(0, |stream| stream.partitions);
        let count_partitions = |topic: &OwnedTopic| match topic.role {
            TopicRole::Retired => topic.partition_count,
            TopicRole::Main | TopicRole::Retry | TopicRole::DeadLetter => topic.partition_count.max(declared_count),
        };
        self.topics.values().filter(|_| self.deletion.is_none()).map(|topic| i64::from(count_partitions(topic))).sum()
    }

    /// Whether the owner exists, and has `acl` for a name that it still declares.
    pub fn declares_acl(&self, acl: &Acl) -> bool {
        self.deletion.is_none()
            && self.acls.contains(acl)
            && !self.retiring_acls.contains_key(acl)
            && !self.revoking_acls.contains(acl)
    }

    /// The record, or `None` if it owns no resource.
    pub fn into_non_empty(self) -> Option<Self> {
        // Exhaustive, so that a record can't be dropped while it owns a resource of a new type.
        let Self {
            spec,
            topics,
            acls,
            claims,
            credential,
            quotas,
            owner: _,
            pii_pending: _,
            revoking_acls: _,
            retiring_acls: _,
            pending_groups: _,
            principals: _,
            lost_topics: _,
            active_confirmations: _,
            used_confirmations: _,
            deletion: _,
        } = &self;
        // With external ACLs and no retry chain, a subscription owns only the claim on its group.
        let is_active_subscription = spec.as_subscription().is_some() && !claims.is_empty();
        let owns_resources = !topics.is_empty()
            || !acls.is_empty()
            || credential.is_some()
            || !quotas.is_empty()
            || is_active_subscription;
        owns_resources.then_some(self)
    }
}

impl OwnedTopic {
    /// The intent to create the topic `spec`, recorded at `now`.
    pub fn from_spec(spec: &DesiredTopic, now: Timestamp) -> Self {
        Self {
            lifecycle: TopicLifecycle::Creating,
            role: spec.role,
            partition_count: spec.partition_count,
            replication_factor: spec.replication_factor,
            config: spec.config.clone().into(),
            unmanaged_config: TopicConfig::new(),
            unapplied_configs: Vec::new(),
            max_message_bytes: None,
            consumer: spec.consumer.clone(),
            contains_other_pii: spec.receives_other_pii,
            is_retired_dlq: false,
            is_adopted: false,
            is_adopting: false,
            owned_since: now,
        }
    }

    /// Whether the topic stores dead letters, even if it is retired.
    pub fn is_dlq(&self) -> bool {
        self.role == TopicRole::DeadLetter || self.is_retired_dlq
    }

    /// The last observed topic id. `None` until the topic's creation is observed.
    pub fn id(&self) -> Option<&String> {
        match &self.lifecycle {
            TopicLifecycle::Creating => None,
            TopicLifecycle::Created { id } | TopicLifecycle::Recreating { lost_id: id } => Some(id),
        }
    }

    /// The configs with which the topic is created.
    pub fn build_full_config(&self) -> TopicConfig {
        self.config.iter().chain(&self.unmanaged_config).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Sets `key` in `config`, or removes it for `None`.
    pub fn set_config(&mut self, key: &str, value: Option<String>) {
        let mut config = (*self.config).clone();
        config.remove(key);
        config.extend(value.map(|value| (key.to_owned(), value)));
        self.config = config.into();
    }

    pub fn find_unapplied_config(&self, key: &str, value: &str) -> Option<&UnappliedConfig> {
        self.unapplied_configs.iter().find(|unapplied| unapplied.key == key && unapplied.value == value)
    }

    /// The value of `key` that the broker rejected or ignored last.
    pub fn find_unapplied_value(&self, key: &str) -> Option<&String> {
        self.unapplied_configs.iter().rfind(|unapplied| unapplied.key == key).map(|unapplied| &unapplied.value)
    }

    /// The value of `key` that weir has set, unless the broker didn't apply it.
    pub fn find_applied_value(&self, key: &str) -> Option<&String> {
        self.config.get(key).filter(|value| self.find_unapplied_config(key, value).is_none())
    }

    /// The `retention.bytes` that weir has set or has tried to set.
    pub fn find_requested_size_limit(&self) -> Option<&String> {
        self.find_unapplied_value(RETENTION_BYTES).or(self.config.get(RETENTION_BYTES))
    }

    /// The `retention.bytes` that weir sets, unless that is no limit.
    pub fn size_limit(&self) -> Option<i64> {
        self.find_applied_value(RETENTION_BYTES)?.parse().ok().filter(|bytes| *bytes >= 0)
    }
}

impl OwnedCredential {
    /// The intent to create `credential`, which has no password yet.
    pub fn new(credential: ScramCredential, password_version: i64) -> Self {
        Self {
            credential,
            previous_secret: None,
            password_version,
            password_fingerprint: None,
            rotation: PasswordRotation::InProgress { outdated_fingerprint: None },
            is_adopting: false,
        }
    }

    pub fn is_rotating(&self) -> bool {
        self.rotation != PasswordRotation::Complete
    }

    /// The credential with the Secret's previous name, during a rename.
    pub fn to_previous_credential(&self) -> Option<ScramCredential> {
        Some(ScramCredential { secret_name: self.previous_secret.as_ref()?.name.clone(), ..self.credential.clone() })
    }

    /// The credential once for each name that its Secret may have.
    pub fn list_credentials(&self) -> impl Iterator<Item = ScramCredential> {
        self.to_previous_credential().into_iter().chain([self.credential.clone()])
    }
}
