//! Detects that Kafka has deleted records before a group read them: the log start offset has passed the group's offset.

use jiff::Timestamp;

use super::target::PartitionPosition;
use crate::domain::{RangeScan, RecordCount};

/// The records that one group has lost on one topic since this process began to monitor it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordLoss {
    pub count: RecordCount,
    /// The time of the last loss of an offset that may have been a record.
    pub last_possible_at: Option<Timestamp>,
    /// The time of the last loss of a record that weir had seen.
    pub last_verified_at: Option<Timestamp>,
}

impl RecordLoss {
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            last_possible_at: self.last_possible_at.max(other.last_possible_at),
            last_verified_at: self.last_verified_at.max(other.last_verified_at),
        }
    }
}

/// What one partition had for the group in the previous round.
#[derive(Clone, Copy, Default)]
struct UnreadState {
    /// The highest offset up to which the group was ever known to be done. Kafka expires an idle group's offsets.
    next_offset: i64,
    stable_end: i64,
    count: RecordCount,
    first_record_offset: Option<i64>,
}

/// Follows one group on one topic.
pub(super) struct LossTracker {
    /// Empty while the topic has never had a record.
    partitions: Vec<UnreadState>,
    pub loss: RecordLoss,
}

impl LossTracker {
    /// A committed offset below the log start offset shows a loss from before the first round. With
    /// `has_transactions`, a gap of one offset is taken to be the marker that follows the last record.
    pub fn new(positions: &[PartitionPosition], has_transactions: bool) -> Self {
        let build_state = |position: &PartitionPosition| {
            let has_gap =
                position.committed >= 0 && position.log_start - position.committed > i64::from(has_transactions);
            let next_offset = if has_gap { position.committed } else { position.log_start };
            UnreadState { next_offset, stable_end: next_offset, ..UnreadState::default() }
        };
        let has_offsets = positions.iter().any(|position| position.stable_end > 0);
        Self {
            partitions: positions.iter().filter(|_| has_offsets).map(build_state).collect(),
            loss: RecordLoss::default(),
        }
    }

    /// Takes each partition's position, with the scan and the count of its unread records.
    pub fn record_round(&mut self, partitions: &[(PartitionPosition, RangeScan, RecordCount)], now: Timestamp) {
        if partitions.iter().all(|(position, ..)| position.stable_end == 0) {
            return;
        }
        self.partitions.resize(partitions.len(), UnreadState::default());
        for (previous, (position, scan, count)) in self.partitions.iter_mut().zip(partitions) {
            let lost = count_lost_records(previous, position);
            self.loss = self.loss.merge(RecordLoss {
                count: lost,
                last_possible_at: (lost.max > 0).then_some(now),
                last_verified_at: (lost.min > 0).then_some(now),
            });
            *previous = UnreadState {
                next_offset: previous.next_offset.max(position.to_unread_bounds().0),
                stable_end: position.stable_end,
                count: *count,
                first_record_offset: scan.first_record_offset,
            };
        }
    }
}

/// The deleted offsets can't be read any more, so the bounds come from the scan of the previous round.
fn count_lost_records(previous: &UnreadState, position: &PartitionPosition) -> RecordCount {
    let lost_offsets = previous.next_offset.max(position.committed)..position.log_start;
    if lost_offsets.is_empty() {
        // If Kafka has deleted the start of a backlog and the group has since committed beyond it, the offsets don't show
        // whether it read those records in time or reset its position.
        let is_in_backlog = position.log_start < previous.stable_end;
        let passed_count = if is_in_backlog { position.log_start - previous.next_offset } else { 0 };
        return RecordCount { min: 0, max: passed_count.clamp(0, previous.count.max) };
    }
    let unseen_count = (lost_offsets.end - previous.stable_end).max(0);
    let surviving_count = (previous.stable_end - lost_offsets.end).max(0);
    let lost_first_record = previous.first_record_offset.is_some_and(|offset| lost_offsets.contains(&offset));
    RecordCount {
        min: if lost_first_record { (previous.count.min - surviving_count).max(1) } else { 0 },
        max: (lost_offsets.end - lost_offsets.start).min(previous.count.max + unseen_count),
    }
}
