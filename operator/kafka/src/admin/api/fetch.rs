//! Fetch, for the headers of record batches only. No record is decompressed, decoded or kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Buf;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, TopicName};

use super::{IsolationLevel, ItemResults, TopicPartition, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::PartitionKey;

/// The broker returns the first batch of a response whole, even if it exceeds both limits.
const MAX_RESPONSE_BYTES: i32 = 1 << 20;
const MAX_PARTITION_BYTES: i32 = 128 << 10;

const MESSAGE_FORMAT_V2: i8 = 2;
const TRANSACTIONAL_FLAG: i16 = 1 << 4;
const CONTROL_FLAG: i16 = 1 << 5;

/// One record batch.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchHeader {
    pub offsets: Range<i64>,
    /// The records that a `read_committed` consumer receives: none of a transaction marker or an aborted batch.
    pub record_count: i64,
}

/// The complete batches of one partition in one response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FetchedBatches {
    pub batches: Vec<BatchHeader>,
    pub byte_count: usize,
}

impl AdminClient {
    /// Fetches the batches from each of `offsets` on, without waiting for new records. A partition has none if the
    /// others have filled the response.
    pub async fn fetch_batch_headers(
        &self,
        offsets: &BTreeMap<TopicPartition, i64>,
    ) -> ItemResults<TopicPartition, FetchedBatches> {
        let partitions = offsets.keys().map(|(topic, index)| (to_protocol_string(topic), *index)).collect();
        let results =
            self.send_to_leaders(partitions, |options, partitions| self.send_fetch(options, partitions, offsets));
        results.await.into_iter().map(|((topic, index), result)| ((topic.to_string(), index), result)).collect()
    }

    async fn send_fetch(
        &self,
        options: RequestOptions,
        partitions: Vec<PartitionKey>,
        offsets: &BTreeMap<TopicPartition, i64>,
    ) -> Result<ItemResults<PartitionKey, FetchedBatches>, AdminError> {
        let mut topics: BTreeMap<TopicName, Vec<FetchPartition>> = BTreeMap::new();
        for (name, index) in partitions {
            let partition = FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(offsets[&(name.to_string(), index)])
                .with_partition_max_bytes(MAX_PARTITION_BYTES);
            topics.entry(name).or_default().push(partition);
        }
        let build_topic = |(name, partitions)| FetchTopic::default().with_topic(name).with_partitions(partitions);
        let request = FetchRequest::default()
            .with_max_bytes(MAX_RESPONSE_BYTES)
            .with_isolation_level(IsolationLevel::ReadCommitted as i8)
            .with_topics(topics.into_iter().map(build_topic).collect());
        let response = self.send_read(&request, options).await?;
        check_error_code(response.error_code, None)?;
        let mut results = ItemResults::new();
        for topic in response.responses {
            for partition in topic.partitions {
                let result = check_error_code(partition.error_code, None).map(|()| parse_batches(&partition));
                results.insert((topic.topic.clone(), partition.partition_index), result);
            }
        }
        Ok(results)
    }
}

fn parse_batches(partition: &PartitionData) -> FetchedBatches {
    let mut bytes: &[u8] = partition.records.as_deref().unwrap_or_default();
    let mut fetched = FetchedBatches { batches: Vec::new(), byte_count: bytes.len() };
    let aborted = partition.aborted_transactions.iter().flatten();
    let mut upcoming_aborts = BTreeSet::from_iter(aborted.map(|aborted| (aborted.first_offset, aborted.producer_id.0)));
    let mut aborting_producers = BTreeSet::new();
    while let Some((mut header, attributes, producer_id)) = parse_next_batch(&mut bytes) {
        let started = upcoming_aborts.extract_if(..(header.offsets.end, i64::MIN), |_| true);
        aborting_producers.extend(started.map(|(_, producer_id)| producer_id));
        if attributes & CONTROL_FLAG != 0 {
            aborting_producers.remove(&producer_id);
            header.record_count = 0;
        } else if attributes & TRANSACTIONAL_FLAG != 0 && aborting_producers.contains(&producer_id) {
            header.record_count = 0;
        }
        fetched.batches.push(header);
    }
    fetched
}

/// Returns the header, the attributes and the producer id of the first batch, and advances `bytes` past it. Returns
/// `None` for a truncated batch, or one in a format from before Kafka 0.11.
fn parse_next_batch(bytes: &mut &[u8]) -> Option<(BatchHeader, i16, i64)> {
    let base_offset = bytes.try_get_i64().ok()?;
    let length = usize::try_from(bytes.try_get_i32().ok()?).ok()?;
    let mut batch = bytes.split_off(..length)?;
    let _leader_epoch = batch.try_get_i32().ok()?;
    batch.try_get_i8().ok().filter(|format| *format == MESSAGE_FORMAT_V2)?;
    let _checksum = batch.try_get_u32().ok()?;
    let attributes = batch.try_get_i16().ok()?;
    let last_offset_delta = batch.try_get_i32().ok()?;
    let _timestamps = batch.split_off(..16)?;
    let producer_id = batch.try_get_i64().ok()?;
    let _epoch_and_sequence = batch.split_off(..6)?;
    let record_count = batch.try_get_i32().ok()?.max(0).into();
    let end_offset = base_offset.checked_add(i64::from(last_offset_delta) + 1)?;
    Some((BatchHeader { offsets: base_offset..end_offset, record_count }, attributes, producer_id))
}
