//! Keeps the scans of one round for the next, so that a backlog whose start doesn't move is read only once.

use std::collections::BTreeMap;

use crate::domain::{PartitionRange, RangeScan, RecordCount};

/// What a range is counted for, in the order in which the byte budget of a round is spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ScanPurpose {
    Expiring,
    NewDeadLetters,
    RecentDeadLetters,
    Overdue,
    Unread,
    RetainedDeadLetters,
}

/// The purpose, the topic id, the partition and the start of a range. Its end may grow between rounds.
type ScanKey = (ScanPurpose, String, i32, i64);

#[derive(Default)]
pub(super) struct ScanCache {
    scans: BTreeMap<ScanKey, (PartitionRange, RangeScan)>,
}

impl ScanCache {
    /// Starts a round in which `ranges` are counted, each with its topic id. Returns the parts that aren't scanned yet:
    /// by purpose, and then the longest first, because those can exceed a threshold.
    pub fn start_round<'a>(
        &mut self,
        ranges: impl Iterator<Item = (ScanPurpose, &'a str, PartitionRange)>,
    ) -> Vec<PartitionRange> {
        let previous_scans = std::mem::take(&mut self.scans);
        for (purpose, topic_id, range) in ranges {
            let key = build_key(purpose, topic_id, &range);
            let previous_scan = previous_scans.get(&key).map(|(_, scan)| *scan);
            let scan = previous_scan.filter(|scan| range.start + scan.offset_count <= range.end).unwrap_or_default();
            self.scans.insert(key, (range, scan));
        }
        let mut pending = Vec::from_iter(
            self.scans.iter().map(|((purpose, ..), (range, scan))| (purpose, scan.find_remainder(range))),
        );
        pending.retain(|(_, range)| range.start < range.end);
        pending.sort_by_key(|(purpose, range)| (**purpose, range.start - range.end));
        pending.into_iter().map(|(_, range)| range).collect()
    }

    /// Takes the scans of the ranges that [`Self::start_round`] has returned.
    pub fn add_scans(&mut self, scans: &BTreeMap<PartitionRange, RangeScan>) {
        for (range, scan) in self.scans.values_mut() {
            *scan = scan.extend(scans.get(&scan.find_remainder(range)).copied().unwrap_or_default());
        }
    }

    pub fn find_scan(&self, purpose: ScanPurpose, topic_id: &str, range: &PartitionRange) -> RangeScan {
        let entry = self.scans.get(&build_key(purpose, topic_id, range));
        entry.filter(|(scanned_range, _)| scanned_range == range).map(|(_, scan)| *scan).unwrap_or_default()
    }

    pub fn count_records(&self, purpose: ScanPurpose, topic_id: &str, ranges: &[PartitionRange]) -> RecordCount {
        ranges.iter().map(|range| self.find_scan(purpose, topic_id, range).to_count(range)).sum()
    }
}

fn build_key(purpose: ScanPurpose, topic_id: &str, range: &PartitionRange) -> ScanKey {
    (purpose, topic_id.to_owned(), range.partition, range.start)
}
