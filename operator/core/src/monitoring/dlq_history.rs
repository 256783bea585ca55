//! The number of dead letters that one DLQ has received. Some frameworks copy the original timestamp to a dead letter,
//! so record timestamps alone don't show how many are new.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::domain::PartitionRange;

pub(super) struct DlqHistory {
    /// The last stable offset of each partition in the previous round.
    ends: Vec<i64>,
    /// The totals of the last hour, each with the time when it was first observed.
    totals: VecDeque<(Timestamp, i64)>,
}

impl DlqHistory {
    /// Starts from a DLQ with `bounds` and `retained_count` records. Each deleted offset counts as one record.
    pub fn new(bounds: &[(i64, i64)], retained_count: i64, now: Timestamp) -> Self {
        let total = bounds.iter().map(|(start, _)| start).sum::<i64>() + retained_count;
        Self { ends: bounds.iter().map(|(_, end)| *end).collect(), totals: [(now, total)].into() }
    }

    /// The offsets that were added to `topic` since the previous round.
    pub fn list_new_ranges(&self, topic: &str, bounds: &[(i64, i64)]) -> Vec<PartitionRange> {
        let previous_ends = self.ends.iter().chain(std::iter::repeat(&0));
        PartitionRange::list(topic, previous_ends.zip(bounds).map(|(previous_end, (_, end))| (*previous_end, *end)))
    }

    pub fn record_round(&mut self, bounds: &[(i64, i64)], new_count: i64, now: Timestamp) {
        self.ends.resize(self.ends.len().max(bounds.len()), 0);
        // A new partition leader can report a lower offset for a moment.
        self.ends.iter_mut().zip(bounds).for_each(|(previous_end, (_, end))| *previous_end = *end.max(previous_end));
        if new_count > 0 {
            self.totals.push_back((now, self.total() + new_count));
        }
        while self.totals.get(1).is_some_and(|(observed_at, _)| *observed_at <= now - SignedDuration::from_hours(1)) {
            self.totals.pop_front();
        }
    }

    pub fn total(&self) -> i64 {
        self.totals.back().map_or(0, |(_, total)| *total)
    }

    pub fn count_last_hour(&self) -> i64 {
        self.total() - self.totals.front().map_or(0, |(_, total)| *total)
    }
}
