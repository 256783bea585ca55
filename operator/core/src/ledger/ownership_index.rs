//! The ledger in memory, with indexes that find the owner of a resource without a scan of every record.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use weir_crds::TopicRole;

use crate::domain::{
    Acl, DesiredState, ReconcileKey, ResourceClaim, ResourcePattern, ResourceType, ScramCredential, ServiceAccountId,
    normalize_topic_name,
};
use crate::ledger::{LedgerEntry, LedgerOwner, OwnedCredential, OwnedTopic, OwnershipRecord};

/// The ownership records of one ledger, indexed by the resources that they own.
#[derive(Clone, Debug, Default)]
pub struct OwnershipIndex {
    pub ledger_owner: Option<LedgerOwner>,
    /// The confirmation tokens on the KafkaCluster that have been used.
    pub used_confirmations: BTreeSet<String>,
    records: BTreeMap<ReconcileKey, Arc<OwnershipRecord>>,
    /// The keys whose ledger entry can't be decoded, with the reason.
    undecodable: BTreeMap<ReconcileKey, String>,
    /// By normalized topic name.
    topic_owners: BTreeMap<String, ReconcileKey>,
    literal_claims: ClaimIndex,
    /// Separate from `literal_claims`, so that a lookup is skipped in the usual case of no prefixes.
    prefix_claims: ClaimIndex,
    /// The number of records that own each ACL.
    acl_owner_counts: HashMap<Acl, u32>,
    /// By SCRAM user name.
    user_owners: HashMap<String, ReconcileKey>,
    /// By the Secret's namespace and name.
    secret_owners: HashMap<(String, String), ReconcileKey>,
    /// The partitions that count against each namespace's budget.
    partition_counts: HashMap<String, i64>,
    orphan_keys: BTreeSet<ReconcileKey>,
}

type ClaimIndex = BTreeMap<ResourcePattern, ClaimOwners>;
/// Sorted by account. There is nearly always one account, for which a map would use ten times the memory.
type ClaimOwners = Vec<(ServiceAccountId, BTreeSet<ReconcileKey>)>;

/// A desired resource that another record owns.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceCollision {
    pub resource: ResourcePattern,
    pub owner: ReconcileKey,
    /// The claim on a group or a prefix that `resource` collides with. `None` if it collides with a topic.
    pub claim: Option<ResourceClaim>,
}

impl OwnershipIndex {
    pub fn apply_entry(&mut self, entry: LedgerEntry) {
        match entry {
            LedgerEntry::Owner(ledger_owner) => {
                if self.ledger_owner.as_ref().is_none_or(|current| current.epoch < ledger_owner.epoch) {
                    self.ledger_owner = Some(ledger_owner);
                }
            }
            LedgerEntry::UsedConfirmations(confirmations) => self.used_confirmations = confirmations.tokens,
            LedgerEntry::Record(key, record) => {
                self.undecodable.remove(&key);
                let replaced = self.records.remove(&key);
                self.update_acl_owner_counts(replaced.as_deref(), record.as_deref());
                if let Some(replaced) = replaced {
                    self.remove_from_indexes(&key, &replaced);
                }
                if let Some(record) = record {
                    self.add_to_indexes(&key, &record);
                    self.records.insert(key, record);
                }
            }
            LedgerEntry::Undecodable { key, reason } => {
                self.undecodable.insert(key, reason);
            }
        }
    }

    pub fn get(&self, key: &ReconcileKey) -> Option<&Arc<OwnershipRecord>> {
        self.records.get(key)
    }

    pub fn records(&self) -> impl Iterator<Item = (&ReconcileKey, &Arc<OwnershipRecord>)> {
        self.records.iter()
    }

    /// A copy with only the records and the topic owners, for readers outside the engine. It shares the records'
    /// memory.
    pub fn to_snapshot(&self) -> Self {
        Self { records: self.records.clone(), topic_owners: self.topic_owners.clone(), ..Self::default() }
    }

    /// The records whose owner is deleted.
    pub fn orphans(&self) -> impl Iterator<Item = (&ReconcileKey, &Arc<OwnershipRecord>)> {
        self.orphan_keys.iter().filter_map(|key| self.records.get_key_value(key))
    }

    /// The subscriptions that have access to `topic`, each with its group. This includes deleted ones in their grace
    /// period.
    pub fn list_subscriptions(&self, topic: &str) -> impl Iterator<Item = (&str, &Arc<OwnershipRecord>)> {
        let authorized =
            self.records.range(ReconcileKey::subscription_range(topic)).filter(|(_, record)| !record.claims.is_empty());
        authorized.filter_map(|(key, record)| Some((key.as_subscription()?.1, record)))
    }

    /// The record of the stream of `topic`, and those of its subscriptions.
    pub fn list_stream_and_subscriptions(
        &self,
        topic: &str,
    ) -> impl Iterator<Item = (&ReconcileKey, &Arc<OwnershipRecord>)> + use<'_> {
        self.records
            .get_key_value(&ReconcileKey::for_stream(topic))
            .into_iter()
            .chain(self.records.range(ReconcileKey::subscription_range(topic)))
    }

    /// If `record` is a deleted subscription whose account another object declares on the same stream, the ACL that both
    /// have on the main topic.
    pub fn find_migrated_acl<'a>(&self, record: &'a OwnershipRecord) -> Option<&'a Acl> {
        let topic = &record.spec.as_subscription()?.topic;
        let read_acl = record.granted_acls().find(|acl| acl.resource.as_topic() == Some(topic))?;
        self.list_stream_and_subscriptions(topic).any(|(_, other)| other.declares_acl(read_acl)).then_some(read_acl)
    }

    /// The record that owns the topic `name`, or a topic whose name collides with it in Kafka.
    pub fn find_topic_owner(&self, name: &str) -> Option<(&ReconcileKey, &Arc<OwnershipRecord>)> {
        self.records.get_key_value(self.topic_owners.get(&normalize_topic_name(name))?)
    }

    /// Whether `topic` is the main topic, a retry topic or a DLQ of a `pii` stream. `None` if no stream is recorded for
    /// it.
    pub fn is_pii_topic(&self, topic: &str) -> Option<bool> {
        let main_topic = self.find_topic_owner(topic)?.0.main_topic()?;
        Some(self.get(&ReconcileKey::for_stream(main_topic))?.is_pii())
    }

    /// The keys that have a claim on `group`.
    pub fn list_group_owners(&self, group: &str) -> impl Iterator<Item = &ReconcileKey> + use<'_> {
        self.literal_claims.get(&ResourcePattern::group(group)).into_iter().flatten().flat_map(|(_, keys)| keys)
    }

    /// The retired topics of `record` on which no client has an ACL. A confirmation can delete them.
    pub fn list_deletable_topics<'a>(&self, record: &'a OwnershipRecord) -> Vec<&'a String> {
        let has_client = |name: &str| {
            let records = self.list_stream_and_subscriptions(record.spec.topic().unwrap_or_default());
            records.flat_map(|(_, record)| record.granted_acls()).any(|acl| acl.resource.as_topic() == Some(name))
        };
        let retired =
            record.topics.iter().filter(|(_, topic)| topic.role == TopicRole::Retired && topic.id().is_some());
        retired.map(|(name, _)| name).filter(|name| !has_client(name)).collect()
    }

    /// Whether `group` is declared on a `pii` stream whose topic isn't `except_topic`.
    pub fn reads_other_pii_stream(&self, group: &str, except_topic: &str) -> bool {
        let mut topics = self.list_group_owners(group).filter_map(ReconcileKey::main_topic);
        topics.any(|topic| topic != except_topic && self.is_pii_topic(topic) == Some(true))
    }

    /// The keys other than `key` that own the SCRAM user and the Secret of `credential`, in that order.
    pub fn find_credential_owners(
        &self,
        key: &ReconcileKey,
        credential: &ScramCredential,
    ) -> [Option<&ReconcileKey>; 2] {
        [self.user_owners.get(&credential.user), self.secret_owners.get(&build_secret_id(credential))]
            .map(|owner| owner.filter(|owner| *owner != key))
    }

    /// The keys whose ledger entry can't be decoded, with the reason.
    pub fn undecodable_keys(&self) -> &BTreeMap<ReconcileKey, String> {
        &self.undecodable
    }

    /// The number of records that own `acl`.
    pub fn count_acl_owners(&self, acl: &Acl) -> u32 {
        self.acl_owner_counts.get(acl).copied().unwrap_or(0)
    }

    /// The partitions that `namespace` declares under other keys than `key`.
    pub fn count_other_partitions(&self, namespace: &str, key: &ReconcileKey) -> i64 {
        let own_record = self.get(key).filter(|record| record.owner.namespace == namespace);
        self.partition_counts.get(namespace).unwrap_or(&0)
            - own_record.map_or(0, |record| record.count_budgeted_partitions())
    }

    /// The first topic or claim of `desired` that the record of `key` doesn't own yet, and another record does.
    pub fn find_collision(&self, key: &ReconcileKey, desired: &DesiredState) -> Option<ResourceCollision> {
        // Exhaustive, so that a new resource type doesn't compile until its conflicts are considered. ACLs may be
        // shared, and `find_credential_owners` checks the credential.
        let DesiredState {
            topics,
            claims,
            acls: _,
            credential: _,
            principals: _,
            adopt: _,
            is_pii: _,
            inherits_chain: _,
            reserved_resources: _,
        } = desired;
        let record = self.get(key);
        let mut new_topics =
            topics.iter().filter(|topic| record.is_none_or(|record| !record.topics.contains_key(&topic.name)));
        let mut new_claims = claims.iter().filter(|claim| record.is_none_or(|record| !record.claims.contains(claim)));
        new_topics
            .find_map(|topic| self.find_topic_collision(key, &topic.name))
            .or_else(|| new_claims.find_map(|claim| self.find_claim_collision(key, claim)))
    }

    fn find_topic_collision(&self, key: &ReconcileKey, name: &str) -> Option<ResourceCollision> {
        let resource = ResourcePattern::topic(name);
        match self.topic_owners.get(&normalize_topic_name(name)).filter(|owner| *owner != key) {
            Some(owner) => Some(ResourceCollision { resource, owner: owner.clone(), claim: None }),
            None => self.find_colliding_claim(&resource, None, key, self.list_matching_prefixes(&resource)),
        }
    }

    fn find_claim_collision(&self, key: &ReconcileKey, claim: &ResourceClaim) -> Option<ResourceCollision> {
        let (resource, account) = (&claim.resource, Some(&claim.account));
        if !resource.is_prefixed {
            let equal_claims = self.literal_claims.get_key_value(resource).into_iter();
            return self.find_colliding_claim(resource, account, key, equal_claims);
        }
        let longer_prefixes =
            self.prefix_claims.range(resource.clone()..).take_while(|(prefix, _)| resource.matches(prefix));
        let overlapping_prefixes = self.list_matching_prefixes(resource).chain(longer_prefixes);
        self.find_colliding_claim(resource, account, key, overlapping_prefixes).or_else(|| {
            let prefix = normalize_topic_name(&resource.name);
            let matching_topics =
                self.topic_owners.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
            let (_, owner) = matching_topics
                .filter(|_| resource.resource_type == ResourceType::Topic)
                .find(|(_, owner)| *owner != key)?;
            Some(ResourceCollision { resource: resource.clone(), owner: owner.clone(), claim: None })
        })
    }

    /// The first of `claims` that another key than `key` owns for another account than `account`.
    fn find_colliding_claim<'a>(
        &self,
        resource: &ResourcePattern,
        account: Option<&ServiceAccountId>,
        key: &ReconcileKey,
        mut claims: impl Iterator<Item = (&'a ResourcePattern, &'a ClaimOwners)>,
    ) -> Option<ResourceCollision> {
        // A stream that declares a producer of another namespace must not block the transactional ids of the accounts
        // in that namespace.
        let is_exempt = |owner: &ReconcileKey, other_account: &ServiceAccountId| {
            resource.resource_type == ResourceType::TransactionalId
                && account.is_some_and(|account| account.namespace == other_account.namespace)
                && self.get(owner).is_some_and(|record| record.owner.namespace != other_account.namespace)
        };
        claims.find_map(|(claimed_resource, owners)| {
            let mut other_owners = owners.iter().filter(|(other_account, _)| Some(other_account) != account);
            other_owners.find_map(|(other_account, keys)| {
                let owner = keys.iter().find(|owner| *owner != key && !is_exempt(owner, other_account))?.clone();
                let claim = ResourceClaim { resource: claimed_resource.clone(), account: other_account.clone() };
                Some(ResourceCollision { resource: resource.clone(), owner, claim: Some(claim) })
            })
        })
    }

    /// The claimed prefixes with which the name of `resource` starts.
    fn list_matching_prefixes<'a>(
        &'a self,
        resource: &'a ResourcePattern,
    ) -> impl Iterator<Item = (&'a ResourcePattern, &'a ClaimOwners)> {
        let lengths = resource.name.char_indices().map(|(index, character)| index + character.len_utf8());
        lengths.take_while(|_| !self.prefix_claims.is_empty()).filter_map(|length| {
            self.prefix_claims.get_key_value(&ResourcePattern::prefix(resource.resource_type, &resource.name[..length]))
        })
    }

    /// Counts only the ACLs that differ, because most updates of a record change none.
    fn update_acl_owner_counts(&mut self, previous: Option<&OwnershipRecord>, current: Option<&OwnershipRecord>) {
        let no_acls = BTreeSet::new();
        let [previous_acls, current_acls] =
            [previous, current].map(|record| record.map_or(&no_acls, |record| &record.acls));
        for acl in current_acls.difference(previous_acls) {
            *self.acl_owner_counts.entry(acl.clone()).or_default() += 1;
        }
        for acl in previous_acls.difference(current_acls) {
            match self.acl_owner_counts.get_mut(acl) {
                Some(owner_count) if *owner_count > 1 => *owner_count -= 1,
                _ => drop(self.acl_owner_counts.remove(acl)),
            }
        }
    }

    fn add_to_indexes(&mut self, key: &ReconcileKey, record: &OwnershipRecord) {
        // Exhaustive, so that a new resource type doesn't compile until it is indexed.
        let OwnershipRecord {
            owner,
            topics,
            acls: _,
            claims,
            credential: owned_credential,
            deletion,
            spec: _,
            pii_pending: _,
            revoking_acls: _,
            retiring_acls: _,
            pending_groups: _,
            quotas: _,
            principals: _,
            lost_topics: _,
            active_confirmations: _,
            used_confirmations: _,
        } = record;
        self.topic_owners.extend(list_normalized_topic_names(key, topics).map(|name| (name, key.clone())));
        for claim in claims {
            let owners = self.select_claim_index(claim).entry(claim.resource.clone()).or_default();
            match owners.binary_search_by(|(account, _)| account.cmp(&claim.account)) {
                Ok(index) => _ = owners[index].1.insert(key.clone()),
                Err(index) => owners.insert(index, (claim.account.clone(), [key.clone()].into())),
            }
            owners.shrink_to_fit();
        }
        for credential in owned_credential.iter().flat_map(OwnedCredential::list_credentials) {
            self.secret_owners.insert(build_secret_id(&credential), key.clone());
            self.user_owners.insert(credential.user, key.clone());
        }
        *self.partition_counts.entry(owner.namespace.clone()).or_default() += record.count_budgeted_partitions();
        if deletion.is_some() {
            self.orphan_keys.insert(key.clone());
        }
    }

    fn remove_from_indexes(&mut self, key: &ReconcileKey, record: &OwnershipRecord) {
        // Exhaustive, as in `add_to_indexes`.
        let OwnershipRecord {
            owner,
            topics,
            acls: _,
            claims,
            credential: owned_credential,
            deletion: _,
            spec: _,
            pii_pending: _,
            revoking_acls: _,
            retiring_acls: _,
            pending_groups: _,
            quotas: _,
            principals: _,
            lost_topics: _,
            active_confirmations: _,
            used_confirmations: _,
        } = record;
        for name in list_normalized_topic_names(key, topics) {
            if self.topic_owners.get(&name) == Some(key) {
                self.topic_owners.remove(&name);
            }
        }
        for claim in claims {
            let claim_index = self.select_claim_index(claim);
            let Some(owners) = claim_index.get_mut(&claim.resource) else { continue };
            owners.retain_mut(|(account, keys)| {
                if *account == claim.account {
                    keys.remove(key);
                }
                !keys.is_empty()
            });
            if owners.is_empty() {
                claim_index.remove(&claim.resource);
            }
        }
        for credential in owned_credential.iter().flat_map(OwnedCredential::list_credentials) {
            self.secret_owners.remove(&build_secret_id(&credential));
            self.user_owners.remove(&credential.user);
        }
        if let Some(partition_count) = self.partition_counts.get_mut(&owner.namespace) {
            *partition_count -= record.count_budgeted_partitions();
        }
        self.orphan_keys.remove(key);
    }

    fn select_claim_index(&mut self, claim: &ResourceClaim) -> &mut ClaimIndex {
        if claim.resource.is_prefixed { &mut self.prefix_claims } else { &mut self.literal_claims }
    }
}

/// The normalized names that `key` owns. A stream owns its main topic's name even while Kafka rejects its creation.
fn list_normalized_topic_names<'a>(
    key: &'a ReconcileKey,
    topics: &'a BTreeMap<String, OwnedTopic>,
) -> impl Iterator<Item = String> {
    topics.keys().map(String::as_str).chain(key.as_stream()).map(normalize_topic_name)
}

fn build_secret_id(credential: &ScramCredential) -> (String, String) {
    (credential.account.namespace.clone(), credential.secret_name.clone())
}

impl FromIterator<LedgerEntry> for OwnershipIndex {
    fn from_iter<T: IntoIterator<Item = LedgerEntry>>(entries: T) -> Self {
        let mut ownership = Self::default();
        entries.into_iter().for_each(|entry| ownership.apply_entry(entry));
        ownership
    }
}
