//! Finds the dead-letter queues, and reads the newest and oldest records of one.

use std::collections::{BTreeSet, HashMap};
use std::ops::{ControlFlow, Range};

use weir_core::domain::{Failure, FailureKind, OffsetQuery, OffsetSpec, PartitionRange, RecordCount};
use weir_core::engine::Worker;
use weir_core::ledger::{OwnedTopic, OwnershipIndex};
use weir_core::monitoring::dead_letter::KafkaRecord;
use weir_crds::TopicRole;
use weir_kafka::{ConnectionConfig, FetchEvent, KafkaSession, PartitionReader};

use crate::cli::kafka::SCAN_BYTES;

/// A DLQ topic, with its stream and consumer group if the ledger is readable.
pub struct DeadLetterQueue {
    pub name: String,
    /// The stream's main topic.
    pub main_topic: Option<String>,
    pub group: Option<String>,
    /// `None` if the ledger can't be read. The DLQ is then treated as containing PII.
    pub is_pii: Option<bool>,
    /// Indexed by partition.
    pub offsets: Result<Vec<QueuePartitionOffsets>, Failure>,
    /// The committed records before the last stable offsets.
    pub stable_count: RecordCount,
}

/// The log start offset, last stable offset and end offset of one partition.
#[derive(Clone, Copy)]
pub struct QueuePartitionOffsets {
    start: i64,
    /// Records from this offset on can't be read until an open transaction ends.
    last_stable: i64,
    end: i64,
}

impl DeadLetterQueue {
    /// The offsets from an open transaction on add to the upper bound.
    pub fn count_records(&self) -> RecordCount {
        self.stable_count + RecordCount { min: 0, max: self.count_unstable_records() }
    }

    fn list_stable_ranges(&self) -> Vec<PartitionRange> {
        PartitionRange::list(
            &self.name,
            self.offsets.iter().flatten().map(|offsets| (offsets.start, offsets.last_stable)),
        )
    }

    /// Counts the offsets from the first record of an open transaction onwards.
    pub fn count_unstable_records(&self) -> i64 {
        self.offsets.iter().flatten().map(|offsets| (offsets.end - offsets.last_stable.max(offsets.start)).max(0)).sum()
    }

    pub fn may_contain_pii(&self) -> bool {
        self.is_pii != Some(false)
    }
}

/// Returns the DLQs that `is_selected` accepts, and the ledger's ownership index.
///
/// If the ledger is missing or the principal isn't authorized to read it, DLQs are identified by their name suffixes,
/// and the index is empty.
pub async fn find_queues(
    session: &KafkaSession,
    is_selected: impl Fn(&DeadLetterQueue) -> bool,
) -> anyhow::Result<(Vec<DeadLetterQueue>, OwnershipIndex)> {
    let kafka = session.admin_client(Worker::Bulk);
    let (mut queues, ledger) = match session.read_ledger().await {
        Ok((_, ledger, _)) if ledger.ledger_owner.is_some() => (list_ledger_queues(&ledger), ledger),
        Err(failure) if !matches!(failure.kind, FailureKind::Unauthorized(_)) => return Err(failure.into()),
        _ => (
            kafka.list_topic_names().await?.into_iter().filter_map(infer_queue_from_name).collect(),
            OwnershipIndex::default(),
        ),
    };
    queues.retain(is_selected);
    queues.sort_by(|left, right| left.name.cmp(&right.name));
    let topics = kafka
        .describe_topics(&Vec::from_iter(queues.iter().map(|queue| queue.name.as_str())), &BTreeSet::new())
        .await?;
    let build_queries =
        |queue: &DeadLetterQueue| {
            let partitions =
                topics.get(&queue.name).cloned().transpose()?.flatten().map_or(0, |topic| topic.partition_count);
            Ok([OffsetSpec::Earliest, OffsetSpec::LastStable, OffsetSpec::Latest].map(|position| {
                OffsetQuery::Offsets { spec: position, topic: queue.name.clone(), partition_count: partitions }
            }))
        };
    let queries_by_queue: Vec<Result<[OffsetQuery; 3], Failure>> = queues.iter().map(build_queries).collect();
    let has_partitions = |query: &&OffsetQuery| !matches!(query, OffsetQuery::Offsets { partition_count: 0, .. });
    let mut results = kafka
        .run_offset_queries(&queries_by_queue.iter().flatten().flatten().filter(has_partitions).cloned().collect())
        .await;
    for (queue, queries) in queues.iter_mut().zip(queries_by_queue) {
        queue.offsets = queries.and_then(|queries| {
            let [start, last_stable, end] = queries.map(|query| results.remove(&query).unwrap_or(Ok(Vec::new())));
            let offsets = start?.into_iter().zip(last_stable?).zip(end?);
            Ok(offsets.map(|((start, last_stable), end)| QueuePartitionOffsets { start, last_stable, end }).collect())
        });
    }
    let scans = kafka
        .scan_ranges(&Vec::from_iter(queues.iter().flat_map(DeadLetterQueue::list_stable_ranges)), SCAN_BYTES)
        .await;
    for queue in &mut queues {
        queue.stable_count = queue.list_stable_ranges().iter().map(|range| scans[range].to_count(range)).sum();
    }
    Ok((queues, ledger))
}

fn list_ledger_queues(ledger: &OwnershipIndex) -> Vec<DeadLetterQueue> {
    let mut queues = Vec::new();
    for (key, record) in ledger.records() {
        let Some(main) = key.main_topic() else { continue };
        let pii = ledger.is_pii_topic(main);
        // The first release didn't record which retired topics are DLQs.
        let is_dlq = |name: &str, topic: &OwnedTopic| {
            topic.is_dlq() || topic.role == TopicRole::Retired && infer_queue_from_name(name.to_owned()).is_some()
        };
        for (name, topic) in record.topics.iter().filter(|(name, topic)| is_dlq(name, topic)) {
            let group = topic.consumer.as_ref().map(|reader| reader.group.clone());
            queues.push(DeadLetterQueue {
                name: name.clone(),
                main_topic: Some(main.to_owned()),
                group,
                is_pii: pii,
                offsets: Ok(Vec::new()),
                stable_count: RecordCount::default(),
            });
        }
    }
    queues
}

fn infer_queue_from_name(name: String) -> Option<DeadLetterQueue> {
    let is_queue = weir_core::monitoring::dead_letter::DLQ_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    is_queue.then(|| DeadLetterQueue {
        name,
        main_topic: None,
        group: None,
        is_pii: None,
        offsets: Ok(Vec::new()),
        stable_count: RecordCount::default(),
    })
}

/// Calls `on_record` with at least the newest `min_count` records of each partition, or with all if it has fewer.
pub async fn read_newest_records(
    connection: &ConnectionConfig,
    queue: &DeadLetterQueue,
    min_count: i64,
    mut on_record: impl FnMut(KafkaRecord),
) -> Result<PartitionReader, Failure> {
    let mut reader = PartitionReader::new(connection, &queue.name).await?;
    queue.offsets.clone()?;
    // Each partition's offsets that aren't read yet, with the number of records that it still lacks.
    let mut pending = HashMap::<i32, _>::from_iter(
        queue.list_stable_ranges().into_iter().map(|range| (range.partition, (range.start..range.end, min_count))),
    );
    // Transaction markers and aborted records take offsets too, so the window grows until it has enough records.
    let mut window = min_count;
    while !pending.is_empty() {
        let ranges = HashMap::from_iter(pending.iter_mut().map(|(partition, (unread, _))| {
            let window_start = unread.start.max(unread.end.saturating_sub(window));
            (*partition, window_start..std::mem::replace(&mut unread.end, window_start))
        }));
        read_offset_ranges(&mut reader, &ranges, |record| {
            pending.entry(record.partition).and_modify(|(_, missing_count)| *missing_count -= 1);
            on_record(record);
            ControlFlow::Continue(())
        })
        .await?;
        pending.retain(|_, (unread, missing_count)| !unread.is_empty() && *missing_count > 0);
        window = window.saturating_mul(2);
    }
    Ok(reader)
}

/// Calls `on_record` with the first record of each partition.
pub async fn read_oldest_records(
    reader: &mut PartitionReader,
    queue: &DeadLetterQueue,
    mut on_record: impl FnMut(KafkaRecord),
) -> Result<(), Failure> {
    let ranges = queue.list_stable_ranges().into_iter().map(|range| (range.partition, range.start..range.end));
    read_offset_ranges(reader, &ranges.collect(), |record| {
        on_record(record);
        ControlFlow::Break(())
    })
    .await
}

/// Calls `on_record` with the records in each partition's range, until it returns `Break` for that partition.
async fn read_offset_ranges(
    reader: &mut PartitionReader,
    ranges: &HashMap<i32, Range<i64>>,
    mut on_record: impl FnMut(KafkaRecord) -> ControlFlow<()>,
) -> Result<(), Failure> {
    reader.assign_partitions(ranges.iter().map(|(partition, range)| (*partition, range.start)))?;
    while let Some(event) = reader.next_event().await? {
        if let FetchEvent::Record(record) = event {
            let (partition, offset) = (record.partition, record.offset);
            let end = ranges.get(&partition).map_or(0, |range| range.end);
            if offset >= end || on_record(record).is_break() || offset + 1 == end {
                reader.finish_partition(partition);
            }
        }
    }
    Ok(())
}
