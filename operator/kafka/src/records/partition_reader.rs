//! Reads records by manual partition assignment. It joins no consumer group and commits no offsets.

use std::collections::BTreeSet;

use futures::FutureExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_core::domain::{AclOperation, Failure};
use weir_core::monitoring::dead_letter::KafkaRecord;

use super::headers::read_headers;
use super::{
    BackgroundDrop, READ_TIMEOUT, RecordClientContext, convert_client_error, create_client, prefetch_topic_metadata,
};
use crate::config::ConnectionConfig;

/// Reads the committed records of selected partitions of one topic.
pub struct PartitionReader {
    consumer: BackgroundDrop<StreamConsumer<RecordClientContext>>,
    topic: String,
    /// The assigned partitions that have not reached their end.
    unfinished_partitions: BTreeSet<i32>,
}

/// A record, or the end of a partition.
pub enum FetchEvent {
    Record(KafkaRecord),
    /// The fetch has reached the last stable offset of this partition. More committed records may follow an open
    /// transaction.
    EndOfPartition(i32),
}

impl PartitionReader {
    /// Creates a reader for an application topic, whose records may be deleted by retention during the read.
    pub async fn new(connection: &ConnectionConfig, topic: &str) -> Result<Self, Failure> {
        // librdkafka decompresses a whole fetch response, and dead letters can have a compression ratio of 100. A batch
        // over `fetch.max.bytes` is still returned, on its own. librdkafka requires `message.max.bytes` to be at most
        // `fetch.max.bytes`.
        let fetch_limits = [("fetch.max.bytes", "131072"), ("message.max.bytes", "131072")];
        Self::with_properties(connection, topic, "earliest", &fetch_limits).await
    }

    /// Creates a reader for the ledger or the replay log, where an out-of-range offset is an error.
    pub(crate) async fn for_internal_topic(connection: &ConnectionConfig, topic: &str) -> Result<Self, Failure> {
        Self::with_properties(connection, topic, "error", &[]).await
    }

    async fn with_properties(
        connection: &ConnectionConfig,
        topic: &str,
        auto_offset_reset: &str,
        overrides: &[(&str, &str)],
    ) -> Result<Self, Failure> {
        // librdkafka requires `group.id` even for manual assignment.
        let properties = [
            ("group.id", "weir"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", auto_offset_reset),
            ("queued.max.messages.kbytes", "2048"),
            ("queued.min.messages", "20000"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.error.backoff.ms", "100"),
        ];
        let consumer: StreamConsumer<RecordClientContext> =
            create_client(connection, &[&properties, overrides].concat())?;
        if let Some(token_source) = connection.token_source()? {
            token_source.get_token().await?;
            // librdkafka takes its first token when it is polled. Without an assignment, the poll returns no record.
            let _ = consumer.recv().now_or_never();
        }
        let consumer =
            BackgroundDrop::new(prefetch_topic_metadata(consumer, |consumer| consumer.client(), topic).await?);
        Ok(Self { consumer, topic: topic.to_owned(), unfinished_partitions: BTreeSet::new() })
    }

    /// Replaces the assignment with `start_offsets`, which are pairs of partition and offset. A negative offset means
    /// the beginning of the partition.
    pub fn assign_partitions(&mut self, start_offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<(), Failure> {
        let mut assignment = TopicPartitionList::new();
        self.unfinished_partitions.clear();
        for (partition, offset) in start_offsets {
            let offset = if offset < 0 { Offset::Beginning } else { Offset::Offset(offset) };
            assignment.add_partition_offset(&self.topic, partition, offset).map_err(convert_consumer_error)?;
            self.unfinished_partitions.insert(partition);
        }
        self.consumer
            .assign(&assignment)
            .and_then(|()| self.consumer.resume(&assignment))
            .map_err(convert_consumer_error)
    }

    /// Returns the next event of an unfinished partition, or `None` once all are finished. Fails if nothing arrives
    /// within the read timeout.
    pub async fn next_event(&mut self) -> Result<Option<FetchEvent>, Failure> {
        let to_timeout_failure = |_| Failure::unavailable("the fetch from the partition leader timed out");
        while !self.unfinished_partitions.is_empty() {
            match tokio::time::timeout(READ_TIMEOUT, self.receive_event()).await.map_err(to_timeout_failure)?? {
                FetchEvent::EndOfPartition(partition) if self.unfinished_partitions.remove(&partition) => {
                    return Ok(Some(FetchEvent::EndOfPartition(partition)));
                }
                FetchEvent::Record(record) if self.unfinished_partitions.contains(&record.partition) => {
                    return Ok(Some(FetchEvent::Record(record)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Marks `partition` as finished, and stops fetching it.
    pub fn finish_partition(&mut self, partition: i32) {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition(&self.topic, partition);
        if self.unfinished_partitions.remove(&partition) {
            // If pausing fails, the partition's records are still fetched, and then discarded.
            let _ = self.consumer.pause(&partitions);
        }
    }

    /// Waits without a timeout for the next event of any assigned partition. This method is cancellation safe.
    pub(crate) async fn receive_event(&self) -> Result<FetchEvent, Failure> {
        loop {
            match self.consumer.recv().await {
                Ok(message) => {
                    return Ok(FetchEvent::Record(KafkaRecord {
                        partition: message.partition(),
                        offset: message.offset(),
                        timestamp_ms: message.timestamp().to_millis(),
                        key: message.key().map(<[u8]>::to_vec),
                        value: message.payload().map(<[u8]>::to_vec),
                        headers: read_headers(&message),
                    }));
                }
                Err(KafkaError::PartitionEOF(partition)) => return Ok(FetchEvent::EndOfPartition(partition)),
                Err(error) if is_permanent_error(&error) => return Err(convert_consumer_error(error)),
                Err(_) => {}
            }
        }
    }
}

fn convert_consumer_error(error: KafkaError) -> Failure {
    convert_client_error(&error, AclOperation::Read)
}

/// Whether `error` ends the read. librdkafka reconnects automatically, and consumer group errors are irrelevant because
/// the reader joins no group.
fn is_permanent_error(error: &KafkaError) -> bool {
    let permanent_codes = [
        Code::TopicAuthorizationFailed,
        Code::UnknownTopicOrPartition,
        Code::UnknownPartition,
        Code::AutoOffsetReset,
        Code::BadCompression,
        Code::NotImplemented,
        Code::Fatal,
    ];
    error.rdkafka_error_code().is_none_or(|code| permanent_codes.contains(&code))
}
