//! Counts the committed records in offset ranges, from the headers of their record batches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use weir_core::domain::{PartitionRange, RangeScan};

use crate::admin::{AdminClient, BatchHeader};

const MAX_RANGES_PER_FETCH: usize = 128;
/// What a range costs of the budget in each fetch, at least. This bounds the number of requests.
const MIN_BYTES_PER_RANGE: usize = 1 << 10;

impl AdminClient {
    /// Scans `ranges` in turns, in their order, until they are complete or about `byte_budget` bytes are read. Returns
    /// a scan for each. That of a topic which the principal may not read, or whose fetch fails, is incomplete.
    pub async fn scan_ranges(
        &self,
        ranges: &[PartitionRange],
        mut byte_budget: usize,
    ) -> BTreeMap<PartitionRange, RangeScan> {
        let mut scans = BTreeMap::from_iter(ranges.iter().map(|range| (range.clone(), RangeScan::default())));
        if ranges.is_empty() {
            return scans;
        }
        let topics = ranges.iter().map(|range| range.topic.as_str()).collect();
        let readable_topics = self.list_readable_topics(&topics).await.unwrap_or_default();
        let mut listed = BTreeSet::new();
        let mut queue = VecDeque::from_iter(
            ranges.iter().filter(|range| readable_topics.contains(&range.topic) && listed.insert(*range)),
        );
        while byte_budget > 0 && !queue.is_empty() {
            let turn = Vec::from_iter(queue.drain(..queue.len().min(MAX_RANGES_PER_FETCH)));
            // A fetch has one offset for each partition, so a second range of a partition may have to wait.
            let mut offsets = BTreeMap::new();
            for range in &turn {
                offsets
                    .entry((range.topic.clone(), range.partition))
                    .or_insert(scans[*range].find_remainder(range).start);
            }
            let responses = self.fetch_batch_headers(&offsets).await;
            let byte_counts =
                responses.values().map(|fetched| fetched.as_ref().map_or(0, |fetched| fetched.byte_count));
            byte_budget = byte_budget.saturating_sub(byte_counts.map(|count| count.max(MIN_BYTES_PER_RANGE)).sum());

            let (mut waiting, mut has_progressed) = (Vec::new(), false);
            for range in turn {
                let (partition, remainder) =
                    ((range.topic.clone(), range.partition), scans[range].find_remainder(range));
                let Some(Ok(fetched)) = responses.get(&partition) else { continue };
                let is_in_response = offsets[&partition] <= remainder.start;
                let step =
                    if is_in_response { scan_batches(&remainder, &fetched.batches) } else { RangeScan::default() };
                scans.entry(range.clone()).and_modify(|scan| *scan = scan.extend(step));
                has_progressed |= step.offset_count > 0;
                if step.offset_count == 0 {
                    waiting.push(range);
                } else if remainder.start + step.offset_count < range.end {
                    queue.push_back(range);
                }
            }
            if has_progressed {
                waiting.into_iter().rev().for_each(|range| queue.push_front(range));
            }
        }
        scans
    }
}

/// Scans the start of `range` with the consecutive `batches`, which were fetched from that offset or an earlier one.
fn scan_batches(range: &PartitionRange, batches: &[BatchHeader]) -> RangeScan {
    let (mut scan, mut next_offset) = (RangeScan::default(), range.start);
    for batch in batches {
        let (start, end) = (batch.offsets.start.max(next_offset), batch.offsets.end.min(range.end));
        // A batch that compaction has thinned out, and that is only partly in the range, may count too high.
        let record_count = batch.record_count.min(end.saturating_sub(start)).max(0);
        scan.record_count += record_count;
        scan.first_record_offset = scan.first_record_offset.or((record_count > 0).then_some(start));
        next_offset = next_offset.max(end);
    }
    RangeScan { offset_count: next_offset - range.start, ..scan }
}
