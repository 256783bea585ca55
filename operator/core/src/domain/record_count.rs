//! Counts of the records that a `read_committed` consumer would receive. The offsets of a partition also cover
//! transaction markers, aborted records and records that compaction has removed, so they give only an upper bound.

use std::iter::Sum;
use std::ops::Add;

use super::text::format_count;

/// The offsets `start..end` of one partition. `end` is at most the last stable offset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionRange {
    pub topic: String,
    pub partition: i32,
    pub start: i64,
    pub end: i64,
}

impl PartitionRange {
    /// The non-empty ranges of `topic`, from the start and the end of each partition in order.
    pub fn list(topic: &str, bounds: impl IntoIterator<Item = (i64, i64)>) -> Vec<Self> {
        let non_empty = (0..).zip(bounds).filter(|(_, (start, end))| start < end);
        non_empty.map(|(partition, (start, end))| Self { topic: topic.to_owned(), partition, start, end }).collect()
    }
}

/// The result of reading the record batches at the start of a [`PartitionRange`]. A scan stops early if weir may not
/// read the topic, or has used its byte budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RangeScan {
    /// The number of offsets that were read.
    pub offset_count: i64,
    /// The number of committed records among them.
    pub record_count: i64,
    pub first_record_offset: Option<i64>,
}

impl RangeScan {
    /// The records in `range`, of which this is a scan.
    pub fn to_count(self, range: &PartitionRange) -> RecordCount {
        RecordCount { min: self.record_count, max: self.record_count + range.end - range.start - self.offset_count }
    }

    /// The part of `range` that this scan of it hasn't read.
    pub fn find_remainder(self, range: &PartitionRange) -> PartitionRange {
        PartitionRange { start: range.start + self.offset_count, ..range.clone() }
    }

    /// This scan, continued by `next`.
    pub fn extend(self, next: Self) -> Self {
        Self {
            offset_count: self.offset_count + next.offset_count,
            record_count: self.record_count + next.record_count,
            first_record_offset: self.first_record_offset.or(next.first_record_offset),
        }
    }
}

/// The bounds of a number of records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordCount {
    pub min: i64,
    pub max: i64,
}

impl RecordCount {
    pub fn is_exact(self) -> bool {
        self.min == self.max
    }

    /// Formats the count as `5 records`, or as `at most 7 records` if it isn't exact.
    pub fn format_with_noun(self, noun: &str) -> String {
        format!("{}{}", if self.is_exact() { "" } else { "at most " }, format_count(self.max, noun))
    }
}

impl Add for RecordCount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { min: self.min + other.min, max: self.max + other.max }
    }
}

impl Sum for RecordCount {
    fn sum<Counts: Iterator<Item = Self>>(counts: Counts) -> Self {
        counts.fold(Self::default(), Self::add)
    }
}
