//! An in-memory Kafka cluster with the behaviour that the engine can observe.

mod records;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use weir_core::config::cluster::DEFAULT_LEDGER_TOPIC;
use weir_core::domain::topic_config::{self as keys, find_value_type};
use weir_core::domain::{
    Acl, Change, ConfigEntry, CredentialChange, Failure, FailureKind, FallbackSearch, ObservationQuery, ObservedState,
    ObservedTopic, PasswordFingerprint, Quotas, ScramCredential, ScramUserState, TopicConfig, apply_quota_changes,
    group_acls_by_resource,
};
use weir_core::engine::{EngineReply, EngineRequest};
use weir_core::ledger::LedgerEntry;
use weir_core::ledger::OwnershipIndex;
use weir_crds::Mechanism;

use crate::config_restrictions::{ConfigHandling, ConfigRestrictions};

const BROKER_COUNT: i32 = 3;
const DEFAULT_TOPIC_CONFIGS: [(&str, &str); 8] = [
    (keys::CLEANUP_POLICY, "delete"),
    (keys::RETENTION_MS, "604800000"),
    (keys::RETENTION_BYTES, "-1"),
    (keys::MIN_INSYNC_REPLICAS, "1"),
    (keys::UNCLEAN_LEADER_ELECTION, "false"),
    (keys::MAX_MESSAGE_BYTES, "1048588"),
    (keys::TIMESTAMP_TYPE, "CreateTime"),
    ("segment.ms", "604800000"),
];

/// The cluster metadata as one broker has it: topics, ACLs and SCRAM credentials.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BrokerMetadata {
    pub topics: BTreeMap<String, FakeTopic>,
    pub acls: BTreeSet<Acl>,
    /// Indexed by user name and mechanism.
    pub passwords: BTreeMap<(String, Mechanism), PasswordFingerprint>,
    /// Indexed by user name. A user without quotas has no entry.
    pub quotas: BTreeMap<String, Quotas>,
}

/// The metadata of one topic.
#[derive(Clone, Debug, PartialEq)]
pub struct FakeTopic {
    pub id: u32,
    pub partition_count: i32,
    pub replication_factor: i32,
    /// The topic-level overrides.
    pub config: TopicConfig,
}

/// An in-memory Kafka cluster with a simulated clock.
#[derive(Clone, Default)]
pub struct FakeKafka {
    pub now: Timestamp,
    pub metadata: BrokerMetadata,
    pub config_restrictions: ConfigRestrictions,
    /// The broker's defaults for topic configs, where they differ from Kafka's.
    pub broker_defaults: TopicConfig,
    /// The topics on which each group has members.
    pub subscriptions: BTreeMap<String, BTreeSet<String>>,
    /// The ledger topic, fully compacted.
    pub(crate) ledger: OwnershipIndex,
    pub(crate) last_ledger_entry: Option<LedgerEntry>,
    /// The timestamp of each record, indexed by topic ID.
    pub(crate) record_timestamps: BTreeMap<u32, Vec<Timestamp>>,
    /// Indexed by consumer group and topic ID.
    pub(crate) committed_offsets: BTreeMap<(String, u32), i64>,
    pub(crate) last_topic_id: u32,
}

impl BrokerMetadata {
    pub fn describe_user(&self, credential: &ScramCredential) -> ScramUserState {
        let passwords = self.passwords.iter().filter(|((user, _), _)| *user == credential.user);
        passwords.map(|((_, mechanism), password)| (*mechanism, password.to_scram_iterations())).collect()
    }
}

impl FakeKafka {
    /// The override of `key` on `topic`, else the broker's default, else an empty string.
    pub fn get_effective_value<'a>(&'a self, topic: &'a FakeTopic, key: &str) -> &'a str {
        topic.config.get(key).map(String::as_str).or(self.find_default_value(key)).unwrap_or_default()
    }

    pub(crate) fn find_default_value(&self, key: &str) -> Option<&str> {
        let kafka_default = || DEFAULT_TOPIC_CONFIGS.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
        self.broker_defaults.get(key).map(String::as_str).or_else(kafka_default)
    }

    pub fn execute(&mut self, request: &EngineRequest) -> EngineReply {
        match request {
            EngineRequest::Observe(query) => EngineReply::Observed(self.observe(query, &self.metadata)),
            EngineRequest::Record(entries) => {
                entries.iter().for_each(|entry| self.append_to_ledger(entry));
                EngineReply::Recorded
            }
            EngineRequest::RecordAndValidate(entries, changes) => {
                entries.iter().for_each(|entry| self.append_to_ledger(entry));
                EngineReply::Applied(changes.iter().map(|change| self.validate_change(change)).collect())
            }
            EngineRequest::Apply(changes) => {
                EngineReply::Applied(changes.iter().map(|change| self.apply_change(change)).collect())
            }
            EngineRequest::Confirm(changes) => {
                let topics = changes.iter().filter_map(Change::topic).map(str::to_owned).collect();
                let keys = DEFAULT_TOPIC_CONFIGS.iter().map(|(key, _)| (*key).to_owned()).collect();
                EngineReply::Confirmed {
                    observed: self.observe(
                        &ObservationQuery { topics, config_keys: keys, ..ObservationQuery::default() },
                        &self.metadata,
                    ),
                    acl_result: Ok(()),
                }
            }
        }
    }

    /// Answers `query` as a broker whose metadata is `view`.
    pub fn observe(&self, query: &ObservationQuery, view: &BrokerMetadata) -> ObservedState {
        let describe_topic = |topic: &FakeTopic| {
            let describe_config = |key: &String| {
                let is_override = topic.config.contains_key(key);
                let value = topic.config.get(key).map(String::as_str).or(self.find_default_value(key))?;
                if self.config_restrictions.find_handling(key, value) == Some(ConfigHandling::Unimplemented) {
                    return None;
                }
                let inherited = self.find_default_value(key).filter(|_| is_override).map(str::to_owned);
                Some((key.clone(), ConfigEntry { value: value.to_owned(), is_override, broker_value: inherited }))
            };
            let overrides = topic.config.keys().filter(|_| query.config_keys.contains(keys::ALL_OVERRIDES));
            let config = query.config_keys.iter().chain(overrides).filter_map(describe_config).collect();
            ObservedTopic {
                id: topic.id.to_string(),
                partition_count: topic.partition_count,
                replication_factor: topic.replication_factor,
                is_in_sync: true,
                has_leaders: true,
                config,
            }
        };
        ObservedState {
            topics: query
                .topics
                .iter()
                .map(|name| {
                    let ledger_topic = (name == DEFAULT_LEDGER_TOPIC).then(|| self.build_ledger_topic());
                    (name.clone(), Ok(view.topics.get(name).or(ledger_topic.as_ref()).map(describe_topic)))
                })
                .collect(),
            config_keys: query.config_keys.clone(),
            acls: group_acls_by_resource(
                &query.acl_resources,
                view.acls.iter().filter(|_| !query.acl_resources.is_empty()).cloned(),
            )
            .into_iter()
            .map(|(resource, acls)| (resource, Ok(acls)))
            .collect(),
            offsets: query
                .offset_queries
                .iter()
                .map(|offset_query| (offset_query.clone(), self.answer_offset_query(offset_query, view)))
                .collect(),
            groups: query.groups.iter().map(|query| (query.clone(), Ok(self.answer_group_query(query)))).collect(),
            scans: query.record_ranges.iter().map(|range| (range.clone(), records::scan_range(range))).collect(),
            users: query
                .credentials
                .iter()
                .map(|credential| (credential.user.clone(), Ok(view.describe_user(credential))))
                .collect(),
            quotas: query
                .quota_users
                .iter()
                .map(|user| (user.clone(), Ok(view.quotas.get(user).cloned().unwrap_or_default())))
                .collect(),
            // `FakeApiServer::observe` adds these.
            secrets: BTreeMap::new(),
            object_lists: BTreeMap::new(),
        }
    }

    /// The metadata of the ledger topic, as weir creates it on this broker.
    fn build_ledger_topic(&self) -> FakeTopic {
        let config = [
            (keys::CLEANUP_POLICY, "compact"),
            (keys::RETENTION_MS, "-1"),
            (keys::RETENTION_BYTES, "-1"),
            (keys::MIN_INSYNC_REPLICAS, "2"),
            (keys::UNCLEAN_LEADER_ELECTION, "false"),
            (keys::MAX_MESSAGE_BYTES, "16777216"),
            ("segment.ms", "86400000"),
        ];
        let config = config
            .into_iter()
            .filter(|(key, value)| self.config_restrictions.find_handling(key, value).is_none())
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        FakeTopic { id: 0, partition_count: 1, replication_factor: BROKER_COUNT, config: config.collect() }
    }

    /// Applies `change`. After a rejection, searches for the rejected configs as the Admin client does.
    pub fn apply_change(&mut self, change: &Change) -> Result<(), Failure> {
        self.send_change(change).map_err(|failure| self.identify_rejected_configs(change, failure))
    }

    /// Answers a `validateOnly` request.
    pub(crate) fn validate_change(&self, change: &Change) -> Result<(), Failure> {
        self.check_change(change).map_err(|failure| self.identify_rejected_configs(change, failure))
    }

    fn identify_rejected_configs(&self, change: &Change, failure: Failure) -> Failure {
        let mut search = FallbackSearch::new(change, failure);
        while let Some(candidate) = search.next_candidate() {
            search.record_result(self.validate_configs(&candidate));
        }
        search.into_failure()
    }

    /// The broker's checks of `change`.
    fn check_change(&self, change: &Change) -> Result<(), Failure> {
        let fail = |failure_kind, message: &str| Err(Failure::new(failure_kind, message));
        let topics = &self.metadata.topics;
        let collides_with = |name: &str| topics.keys().any(|other| other.replace('.', "_") == name.replace('.', "_"));
        match (change, change.topic().and_then(|name| topics.get(name))) {
            (Change::CreateTopic(_), Some(_)) => fail(FailureKind::TopicAlreadyExists, "the topic already exists"),
            (Change::CreateTopic(new_topic), None) if collides_with(&new_topic.name) => {
                fail(FailureKind::TopicNameCollision, "the name collides with an existing topic")
            }
            (Change::CreateTopic(new_topic), None) if new_topic.replication_factor > BROKER_COUNT => {
                fail(FailureKind::Retriable, "the replication factor exceeds the number of brokers")
            }
            (Change::CreatePartitions { partition_count, .. }, Some(topic))
                if *partition_count > topic.partition_count =>
            {
                Ok(())
            }
            (Change::CreatePartitions { .. }, _) | (Change::AlterTopicConfigs { .. }, None) => {
                fail(FailureKind::Retriable, "the topic does not exist, or already has at least that many partitions")
            }
            (Change::CommitOffsets { group, .. }, _) if self.subscriptions.contains_key(group) => {
                fail(FailureKind::Retriable, "the group has members")
            }
            _ => self.validate_configs(change),
        }
    }

    fn validate_configs(&self, change: &Change) -> Result<(), Failure> {
        let assignments: Vec<(&String, &String)> = match change {
            Change::CreateTopic(new_topic) => new_topic.config.iter().collect(),
            Change::AlterTopicConfigs { config, .. } => {
                config.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))).collect()
            }
            _ => Vec::new(),
        };
        assignments.into_iter().try_for_each(|(key, value)| {
            if find_value_type(key).is_none() {
                Err(Failure::new(FailureKind::Rejected, "unknown topic config"))
            } else if self.config_restrictions.find_handling(key, value) == Some(ConfigHandling::Rejected) {
                Err(Failure::new(FailureKind::Rejected, "policy violation"))
            } else {
                Ok(())
            }
        })
    }

    fn send_change(&mut self, change: &Change) -> Result<(), Failure> {
        self.check_change(change)?;
        let is_applied = |key: &str, value: &str| self.config_restrictions.find_handling(key, value).is_none();
        let BrokerMetadata { topics, acls, passwords, quotas } = &mut self.metadata;
        match (change, change.topic().and_then(|name| topics.get_mut(name))) {
            (Change::CreateTopic(new_topic), _) => {
                self.last_topic_id += 1;
                let mut config = new_topic.config.clone();
                config.retain(|key, value| is_applied(key, value));
                topics.insert(
                    new_topic.name.clone(),
                    FakeTopic {
                        id: self.last_topic_id,
                        partition_count: new_topic.partition_count,
                        replication_factor: new_topic.replication_factor,
                        config,
                    },
                );
            }
            (Change::CreatePartitions { partition_count, .. }, Some(topic)) => topic.partition_count = *partition_count,
            (Change::CommitOffsets { group, topic, offsets }, _) => {
                let key = topics.get(topic).map(|topic| (group.clone(), topic.id));
                self.committed_offsets.extend(key.zip(offsets.get(&0).copied()));
            }
            (Change::AlterTopicConfigs { config, .. }, Some(topic)) => {
                for (key, value) in config {
                    match value {
                        Some(value) if is_applied(key, value) => _ = topic.config.insert(key.clone(), value.clone()),
                        Some(_) => {}
                        None => _ = topic.config.remove(key),
                    }
                }
            }
            (Change::AlterQuotas { user, quotas: changes }, _) => {
                apply_quota_changes(quotas.entry(user.clone()).or_default(), changes);
                quotas.retain(|_, quotas| !quotas.is_empty());
            }
            (Change::CreateAcl(acl), _) => _ = acls.insert(acl.clone()),
            (Change::DeleteAcl(acl), _) => _ = acls.remove(acl),
            (Change::DeleteTopic(name), _) => _ = topics.remove(name),
            (Change::Credential(credential, CredentialChange::SetPassword(password)), _) => {
                _ = passwords.insert((credential.user.clone(), credential.mechanism), *password)
            }
            (Change::Credential(credential, CredentialChange::DeletePassword(mechanism)), _) => {
                _ = passwords.remove(&(credential.user.clone(), *mechanism))
            }
            (Change::Credential(..) | Change::CreatePartitions { .. } | Change::AlterTopicConfigs { .. }, _) => {}
        }
        Ok(())
    }

    pub fn append_to_ledger(&mut self, entry: &LedgerEntry) {
        self.ledger.apply_entry(entry.clone());
        self.last_ledger_entry = Some(entry.clone());
    }
}
