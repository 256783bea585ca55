//! Describes, creates and reads the ledger topic.

use std::collections::BTreeSet;

use weir_core::domain::topic_config::{CLEANUP_POLICY, CleanupPolicy, MAX_MESSAGE_BYTES, UNCLEAN_LEADER_ELECTION};
use weir_core::domain::{
    AclOperation, Change, Failure, FailureKind, NewTopic, ObservedTopic, OffsetSpec, ResourcePattern, TopicConfig,
};
use weir_core::monitoring::dead_letter::KafkaRecord;

use crate::admin::{AdminClient, AdminError, ConfigResourceType, ErrorCode, READ_OPTIONS, RequestOptions, WriteGuard};
use crate::config::ConnectionConfig;
use crate::records::{FetchEvent, PartitionReader};

use super::topic_config::list_candidate_configs;

/// The name of the ledger topic, and the parameters for creating it.
#[derive(Clone, Debug, PartialEq)]
pub struct LedgerTopic {
    pub name: String,
    /// The minimum replication factor. Above this minimum, the topic gets one replica per broker, up to 3.
    pub min_replication_factor: i32,
    /// Whether to restrict access to the topic with a sentinel ACL.
    pub has_sentinel_acl: bool,
}

impl LedgerTopic {
    /// Returns `None` if the topic does not exist. Fails unless it has one partition and is compacted.
    pub(crate) async fn describe(&self, client: &AdminClient) -> Result<Option<ObservedTopic>, Failure> {
        let mut topics = client
            .describe_topics(&[&self.name], &BTreeSet::from([CLEANUP_POLICY, MAX_MESSAGE_BYTES].map(str::to_owned)))
            .await?;
        let topic = topics
            .remove(&self.name)
            .unwrap_or(Ok(None))
            .map_err(|failure| self.add_error_context("read", &failure))?;
        if topic.as_ref().is_some_and(|topic| {
            topic.partition_count != 1 || topic.cleanup_policy() != Some(CleanupPolicy::COMPACT_ONLY)
        }) {
            let message = "the topic must have 1 partition and `cleanup.policy=compact`; fix the topic, or set a \
                           different `ledgerTopic`";
            return Err(self.add_error_context("use", &Failure::new(FailureKind::Rejected, message)));
        }
        Ok(topic)
    }

    /// The log start offset. Only DeleteRecords or `cleanup.policy=delete` advances it, and compaction doesn't.
    pub(crate) async fn fetch_start_offset(&self, client: &AdminClient) -> Result<i64, Failure> {
        let offsets = client.list_offsets(OffsetSpec::Earliest, &self.name, 1).await;
        Ok(offsets.map_err(|failure| self.add_error_context("read", &failure))?.first().copied().unwrap_or(0))
    }

    /// Creates the topic, and waits until the brokers serve it. Succeeds if it was created concurrently.
    pub(crate) async fn create(&self, client: &AdminClient, may_write: WriteGuard<'_>) -> Result<(), Failure> {
        let cluster = client.observe_cluster().await?;
        let replicas = (cluster.brokers.len().min(3) as i32).max(self.min_replication_factor);
        // Create the ACL first, so that the topic is never unprotected, even after a crash between the two requests.
        if self.has_sentinel_acl {
            let create_acl = Change::CreateAcl(ResourcePattern::topic(&self.name).sentinel_acl());
            if let Some(Err(failure)) = client.apply_changes(&[create_acl], may_write).await.pop()
                && failure.kind != FailureKind::NoAuthorizer
            {
                return Err(self.add_error_context("create", &failure));
            }
        }
        let broker_id = cluster.brokers.first().map(|broker| broker.id);
        let new_topic = self
            .create_with_accepted_configs(client, replicas, broker_id, may_write)
            .await
            .map_err(|failure| self.add_error_context("create", &failure))?;
        client.confirm_changes(&[Change::CreateTopic(new_topic)]).await?;
        // The broker may have ignored `cleanup.policy`.
        self.describe(client).await.map(drop)
    }

    /// Sends CreateTopics with each candidate config until the broker accepts one, and returns that request.
    async fn create_with_accepted_configs(
        &self,
        client: &AdminClient,
        replication_factor: i32,
        broker_id: Option<i32>,
        may_write: WriteGuard<'_>,
    ) -> Result<NewTopic, Failure> {
        let send_request = |config: TopicConfig| async move {
            let name = self.name.clone();
            let new_topic = NewTopic { name, partition_count: 1, replication_factor, config, replaced_topic_id: None };
            let result = client.create_topics(&[&new_topic], false, may_write).await.remove(&self.name);
            match result.unwrap_or(Err(AdminError::MissingResult)) {
                Err(error) if !error.has_code(ErrorCode::TopicAlreadyExists) => {
                    Err(error.into_failure(AclOperation::Create))
                }
                _ => Ok(new_topic),
            }
        };
        let is_rejection = |result: &Result<NewTopic, Failure>| {
            result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Rejected)
        };
        let mut result = send_request(list_candidate_configs(replication_factor, true).swap_remove(0)).await;
        if !is_rejection(&result) {
            return result;
        }
        let is_unclean_by_default = is_unclean_election_default(client, broker_id).await?;
        for config in list_candidate_configs(replication_factor, is_unclean_by_default).into_iter().skip(1) {
            result = send_request(config).await;
            if !is_rejection(&result) {
                break;
            }
        }
        result.inspect(|new_topic| {
            tracing::warn!(
                "the broker rejects weir's configs for topic {}, which gets {:?}",
                self.name,
                new_topic.config
            );
        })
    }

    /// Calls `on_record` for each record up to the current end offset, and returns the reader, positioned after them.
    pub(crate) async fn read_to_end(
        &self,
        connection: &ConnectionConfig,
        client: &AdminClient,
        mut on_record: impl FnMut(KafkaRecord),
    ) -> Result<PartitionReader, Failure> {
        let read_to_end = async {
            let (offset_ranges, mut reader) = tokio::try_join!(
                client.list_offset_ranges(&self.name, 1),
                PartitionReader::for_internal_topic(connection, &self.name)
            )?;
            reader.assign_partitions([(0, -1)])?;
            let (mut next_offset, end_offset) =
                (0, offset_ranges.first().map_or(i64::MAX, |(_, end_offset)| *end_offset));
            // Compaction or a transaction marker can leave a gap before `end_offset`, so also stop at the partition's
            // end.
            while next_offset < end_offset
                && let Some(FetchEvent::Record(record)) = reader.next_event().await?
            {
                next_offset = record.offset + 1;
                on_record(record);
            }
            Ok(reader)
        };
        read_to_end.await.map_err(|failure| self.add_error_context("read", &failure))
    }

    /// Prefixes the message of `failure` with the failed action (`verb`) and the topic name.
    pub(crate) fn add_error_context(&self, verb: &str, failure: &Failure) -> Failure {
        failure.with_context(format!("{verb} the ledger {}", self.name))
    }
}

/// Whether the broker enables unclean leader election for a topic that doesn't set it. Kafka's own default, `false`, is
/// assumed if the broker doesn't show this config to weir.
async fn is_unclean_election_default(client: &AdminClient, broker_id: Option<i32>) -> Result<bool, Failure> {
    let (name, keys) = (broker_id.unwrap_or_default().to_string(), [UNCLEAN_LEADER_ELECTION.to_owned()].into());
    let options = RequestOptions { broker_id, ..READ_OPTIONS };
    let response = client.describe_configs(ConfigResourceType::Broker, &[&name], &keys, options).await;
    let config = response.map_err(|error| error.into_failure(AclOperation::DescribeConfigs))?.remove(&name);
    let entry = config.and_then(|config| config.ok()?.remove(UNCLEAN_LEADER_ELECTION));
    Ok(entry.is_some_and(|entry| entry.value == "true"))
}
