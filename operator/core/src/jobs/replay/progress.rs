//! The progress of a replay. It is written in the same transaction as the replayed records, so the two are always
//! consistent.

use jiff::Timestamp;
use weir_crds::DeadLetterReplaySpec;

use super::ReplayRoute;
use crate::domain::ObjectId;
use crate::monitoring::dead_letter::{DeadLetterError, ErrorCounts, KafkaRecord};

/// The offsets and record counts of one replay.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplayProgress {
    pub owner: ObjectId,
    pub spec: DeadLetterReplaySpec,
    pub source: String,
    /// The topic id of `source`. A recreated DLQ has different records at the same offsets.
    pub source_id: String,
    pub target: String,
    /// One range for each partition of `source`.
    pub ranges: Vec<OffsetRange>,
    pub record_count: i64,
    /// The count of matching records that an earlier replay had sent.
    pub duplicate_count: i64,
    /// The count of records that were skipped because they originate from another topic.
    pub skipped_other_topic_count: i64,
    pub error_counts: ErrorCounts,
}

/// The offsets to replay in one partition: `start..end`, of which `start..next` have been processed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffsetRange {
    pub start: i64,
    pub next: i64,
    pub end: i64,
}

/// Selects dead letters by a spec's `from`, `until` and `errorContains`.
pub(super) struct RecordSelector {
    time_range_ms: [Option<i64>; 2],
    error_contains: Option<String>,
}

impl ReplayProgress {
    /// `bounds` has the current log start offset and end offset of each DLQ partition. The replay ends at those end
    /// offsets.
    pub fn new(owner: &ObjectId, spec: &DeadLetterReplaySpec, route: &ReplayRoute, bounds: &[(i64, i64)]) -> Self {
        Self {
            owner: owner.clone(),
            spec: spec.clone(),
            source: route.source.name.clone(),
            source_id: route.source.id.clone(),
            target: route.target.name.clone(),
            ranges: bounds.iter().map(|(start, end)| OffsetRange { start: *start, next: *start, end: *end }).collect(),
            record_count: 0,
            duplicate_count: 0,
            skipped_other_topic_count: 0,
            error_counts: ErrorCounts::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.spec.max_records.is_some_and(|max_records| self.record_count >= max_records)
            || self.ranges.iter().all(|range| range.next >= range.end)
    }

    pub fn is_partition_done(&self, partition: i32) -> bool {
        self.ranges.get(partition as usize).is_none_or(|range| range.next >= range.end)
    }

    /// Finds the first partition whose last stable offset is before the replay's end, and returns it with that offset.
    /// A `read_committed` fetch stops there, so the replay must not mistake the end of a fetch for the end of its
    /// range.
    pub fn find_open_transaction(&self, last_stable_offsets: &[i64]) -> Option<(usize, i64)> {
        let mut partitions = self.ranges.iter().zip(last_stable_offsets).enumerate();
        let (partition, (_, offset)) =
            partitions.find(|(_, (range, offset))| range.next < range.end && **offset < range.end)?;
        Some((partition, *offset))
    }

    /// Marks `partition` as finished, because the rest of its range has no committed record.
    pub fn finish_partition(&mut self, partition: i32) {
        self.ranges.get_mut(partition as usize).into_iter().for_each(|range| range.end = range.next.min(range.end));
    }

    pub fn compute_percent(&self) -> i64 {
        let (processed_count, total_count) =
            self.ranges.iter().fold((0, 0), |(processed_count, total_count), range| {
                (processed_count + range.next - range.start, total_count + range.end - range.start)
            });
        if self.is_done() { 100 } else { processed_count * 100 / total_count.max(1) }
    }

    pub(super) fn build_selector(&self) -> RecordSelector {
        let parse_millis = |text: &Option<String>| Some(text.as_ref()?.parse::<Timestamp>().ok()?.as_millisecond());
        RecordSelector {
            time_range_ms: [&self.spec.from, &self.spec.until].map(parse_millis),
            error_contains: self.spec.error_contains.clone(),
        }
    }

    pub(super) fn has_processed(&self, record: &KafkaRecord) -> bool {
        self.ranges
            .get(record.partition as usize)
            .is_some_and(|range| (range.start..range.next).contains(&record.offset))
    }
}

impl RecordSelector {
    pub fn matches(&self, record: &KafkaRecord, error: &DeadLetterError) -> bool {
        self.matches_time(record) && self.error_contains.as_ref().is_none_or(|text| error.contains_text(text))
    }

    pub fn matches_time(&self, record: &KafkaRecord) -> bool {
        let ([from, until], timestamp_ms) = (self.time_range_ms, record.timestamp_ms.unwrap_or_default());
        from.is_none_or(|from| timestamp_ms >= from) && until.is_none_or(|until| timestamp_ms < until)
    }
}
