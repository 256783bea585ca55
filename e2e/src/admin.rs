//! An administrator's client, with which tests inspect Kafka and make changes that bypass weir.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::producer::{BaseProducer, Producer};
use weir_core::domain::topic_config::TOPIC_CONFIGS;
use weir_core::domain::{Acl, Change, NewTopic, ObservedTopic, OffsetQuery, OffsetSpec};
use weir_core::engine::EngineReply;
use weir_core::monitoring::dead_letter::KafkaRecord;
use weir_crds::Mechanism;
use weir_kafka::{AclFilter, AdminClient, ConnectionConfig, FetchEvent, PartitionReader, ScramAlteration};

use crate::runtime::block_on;

/// A super user's Admin client with blocking methods.
pub struct KafkaAdmin {
    pub client: AdminClient,
    metadata: BaseProducer,
    connection: ConnectionConfig,
}

impl KafkaAdmin {
    pub fn connect(connection: &ConnectionConfig) -> Result<Self> {
        Ok(Self {
            client: AdminClient::new(connection)?,
            metadata: connection.build_client_config(&[]).create()?,
            connection: connection.clone(),
        })
    }

    pub fn count_live_brokers(&self) -> Result<usize> {
        Ok(self.metadata.client().fetch_metadata(None, Duration::from_secs(2))?.brokers().len())
    }

    /// All topics except Kafka's internal topics.
    pub fn list_all_topics(&self) -> Result<BTreeSet<String>> {
        let metadata = self.metadata.client().fetch_metadata(None, Duration::from_secs(10))?;
        Ok(metadata
            .topics()
            .iter()
            .map(|topic| topic.name().to_owned())
            .filter(|name| !name.starts_with("__"))
            .collect())
    }

    /// All topics except Kafka's internal topics and weir's ledgers.
    pub fn list_topics(&self) -> Result<Vec<String>> {
        Ok(self.list_all_topics()?.into_iter().filter(|name| !name.starts_with('_')).collect())
    }

    pub fn describe_topic(&self, name: &str) -> Result<ObservedTopic> {
        let keys = TOPIC_CONFIGS.iter().map(|config| config.key.to_owned()).collect();
        block_on(self.client.describe_topics(&[name], &keys))?
            .remove(name)
            .transpose()?
            .flatten()
            .with_context(|| format!("there is no topic {name}"))
    }

    pub fn get_topic_config(&self, topic: &str, key: &str) -> Result<String> {
        self.describe_topic(topic)?.config_value(key).map(str::to_owned).context("the topic has no such config")
    }

    pub fn list_all_acls(&self) -> Result<BTreeSet<Acl>> {
        Ok(block_on(self.client.list_acls(&AclFilter::default()))?.into_iter().collect())
    }

    /// All ACLs except those on ledgers, formatted as text.
    pub fn list_acls(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .list_all_acls()?
            .iter()
            .filter(|acl| !acl.resource.name.starts_with('_'))
            .map(ToString::to_string)
            .collect())
    }

    /// The sum of the end offsets of `topic`.
    pub fn count_written_records(&self, topic: &str) -> Result<i64> {
        let query = OffsetQuery::Offsets {
            spec: OffsetSpec::Latest,
            topic: topic.to_owned(),
            partition_count: self.describe_topic(topic)?.partition_count,
        };
        Ok(block_on(self.client.run_offset_queries(&BTreeSet::from([query])))
            .into_values()
            .next()
            .context("the response has no entry for the request")??
            .iter()
            .sum())
    }

    /// Applies `changes`, and waits until every broker reports them.
    pub fn apply_changes(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        block_on(self.apply_changes_async(&Vec::from_iter(changes)))
    }

    pub async fn apply_changes_async(&self, changes: &[Change]) -> Result<()> {
        self.send_changes(changes).await?;
        self.wait_for_propagation(changes).await
    }

    pub async fn send_changes(&self, changes: &[Change]) -> Result<()> {
        Ok(self.client.apply_changes(changes, &|| true).await.into_iter().collect::<Result<(), _>>()?)
    }

    pub async fn wait_for_propagation(&self, changes: &[Change]) -> Result<()> {
        // After a burst, a topic config can take longer to propagate than the client's timeout.
        for _ in 0..12 {
            let EngineReply::Confirmed { observed, acl_result: acls } = self.client.confirm_changes(changes).await?
            else {
                break;
            };
            let is_pending = |change: &Change| {
                matches!(change, Change::AlterTopicConfigs { .. }) && !change.is_visible_in(&observed)
            };
            if !changes.iter().any(is_pending) {
                return Ok(acls?);
            }
        }
        anyhow::bail!("IncrementalAlterConfigs succeeded, but DescribeConfigs doesn't return the new value")
    }

    /// Applies `change` without waiting for it to propagate, because weir may revert it first.
    pub fn apply_without_waiting(&self, change: Change) -> Result<()> {
        block_on(self.send_changes(&[change]))
    }

    pub fn create_topic(&self, name: &str, partitions: i32, replicas: i32, config: &[(&str, &str)]) -> Result<()> {
        let config = config.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        self.apply_changes([Change::CreateTopic(NewTopic {
            name: name.to_owned(),
            partition_count: partitions,
            replication_factor: replicas,
            config,
            replaced_topic_id: None,
        })])
    }

    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        self.apply_without_waiting(Change::AlterTopicConfigs {
            topic: topic.to_owned(),
            config: BTreeMap::from([(key.to_owned(), Some(value.to_owned()))]),
        })
    }

    /// Every committed record of a topic.
    pub fn read_records(&self, topic: &str) -> Result<Vec<KafkaRecord>> {
        let partitions = self.describe_topic(topic)?.partition_count;
        block_on(async {
            let (mut reader, mut records) = (PartitionReader::new(&self.connection, topic).await?, Vec::new());
            reader.assign_partitions((0..partitions).map(|partition| (partition, -1)))?;
            while let Some(item) = reader.next_event().await? {
                records.extend(if let FetchEvent::Record(record) = item { Some(record) } else { None });
            }
            Ok(records)
        })
    }

    pub fn has_user(&self, user: &str) -> Result<bool> {
        Ok(!block_on(self.client.describe_users(&[user]))?
            .remove(user)
            .context("the response has no entry for the request")??
            .is_empty())
    }

    /// Sets a SCRAM password as `kafka-configs` does. `None` deletes the credential.
    pub fn set_password(&self, user: &str, mechanism: Mechanism, password: Option<&str>) -> Result<()> {
        let password = ScramAlteration {
            user: user.to_owned(),
            mechanism,
            password_and_iterations: password.map(|password| (password.into(), 4_096)),
        };
        Ok(block_on(self.client.alter_scram_credentials(&[password], &|| true))
            .into_iter()
            .collect::<Result<(), _>>()?)
    }

    pub fn check_no_group_has_members(&self) -> Result<()> {
        let mut groups = block_on(self.client.list_groups())?;
        groups.retain(|_, group| !["Empty", "Dead"].contains(&&*group.state));
        anyhow::ensure!(groups.is_empty(), "these groups have members: {groups:?}");
        Ok(())
    }

    /// Deletes all topics, ACLs and quotas.
    pub fn delete_all(&self) -> Result<()> {
        for (user, quotas) in block_on(self.client.describe_user_quotas(weir_kafka::admin::READ_OPTIONS))? {
            let quotas = quotas.into_keys().map(|key| (key, None)).collect();
            self.apply_without_waiting(Change::AlterQuotas { user, quotas })?;
        }
        self.apply_changes(self.list_all_topics()?.into_iter().map(Change::DeleteTopic))?;
        self.apply_changes(self.list_all_acls()?.into_iter().map(Change::DeleteAcl))
    }
}
