//! Turns the offsets and scans of one round into a sample for each consumer group.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::dlq_history::DlqHistory;
use super::loss::{LossTracker, RecordLoss};
use super::scan_cache::{ScanCache, ScanPurpose};
use super::target::{ConsumedTopic, HOUR_MS, LagTarget, MonitoredTopic, OffsetResponses};
use crate::domain::{PartitionRange, RangeScan, RecordCount};

/// One measurement of a consumer group. A value that Kafka didn't return is `None`, never 0.
#[derive(Clone, Debug)]
pub struct LagSample {
    pub target: LagTarget,
    /// The unread records in each partition of the main topic.
    pub lag: Option<Vec<RecordCount>>,
    /// One sample for each of the target's retry topics.
    pub retries: Option<Vec<RetrySample>>,
    /// The unread records that are about to expire, on the main topic and the retry topics.
    pub expiring: Option<RecordCount>,
    pub loss: RecordLoss,
    pub dead_letters: Option<DeadLetterCounts>,
}

/// The unread records of one retry topic.
#[derive(Clone, Copy, Debug)]
pub struct RetrySample {
    pub unread: RecordCount,
    pub overdue: RecordCount,
}

/// The record counts of one DLQ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeadLetterCounts {
    /// It never decreases.
    pub written_count: i64,
    pub retained: RecordCount,
    /// An upper bound.
    pub last_hour_count: i64,
}

impl LagSample {
    /// Whether every count was measured, and none is only an upper bound.
    pub fn is_exact(&self) -> bool {
        let retry_counts = self.retries.iter().flatten().flat_map(|retry| [retry.unread, retry.overdue]);
        let mut counts = (self.lag.iter().flatten().copied().chain(retry_counts))
            .chain(self.expiring)
            .chain(self.dead_letters.map(|counts| counts.retained));
        self.is_complete() && counts.all(RecordCount::is_exact)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.lag.is_some()
            && self.retries.is_some()
            && self.expiring.is_some()
            && self.dead_letters.is_some() == self.target.dlq.is_some()
    }
}

/// The state that lag monitoring keeps between rounds.
#[derive(Default)]
pub struct LagMonitor {
    scans: ScanCache,
    /// By topic id.
    dlq_histories: HashMap<String, DlqHistory>,
    /// By topic id and group.
    loss_trackers: HashMap<(String, String), LossTracker>,
}

impl LagMonitor {
    /// Starts a round. Returns the ranges to scan, the most important first.
    pub fn start_round(&mut self, targets: &[LagTarget], responses: &OffsetResponses) -> Vec<PartitionRange> {
        let mut ranges = Vec::new();
        for target in targets {
            for consumed in target.consumed_topics() {
                let purposes = [ScanPurpose::Unread, ScanPurpose::Expiring, ScanPurpose::Overdue];
                ranges.extend(
                    purposes
                        .map(|purpose| (purpose, &consumed.topic, list_consumer_ranges(consumed, purpose, responses))),
                );
            }
            if let Some(dlq) = &target.dlq {
                let purposes =
                    [ScanPurpose::NewDeadLetters, ScanPurpose::RecentDeadLetters, ScanPurpose::RetainedDeadLetters];
                ranges.extend(purposes.map(|purpose| (purpose, dlq, self.list_dlq_ranges(dlq, purpose, responses))));
            }
        }
        let ranges = ranges.into_iter().flat_map(|(purpose, topic, ranges)| {
            ranges.into_iter().flatten().map(move |range| (purpose, topic.id.as_str(), range))
        });
        self.scans.start_round(ranges)
    }

    /// Ends the round with the `scans` of the ranges from [`Self::start_round`].
    pub fn finish_round(
        &mut self,
        targets: Vec<LagTarget>,
        responses: &OffsetResponses,
        scans: &BTreeMap<PartitionRange, RangeScan>,
        now: Timestamp,
    ) -> Vec<LagSample> {
        self.scans.add_scans(scans);
        let dlq_ids = HashSet::<&String>::from_iter(targets.iter().filter_map(|target| Some(&target.dlq.as_ref()?.id)));
        self.dlq_histories.retain(|id, _| dlq_ids.contains(id));
        let consumed_topics = targets.iter().flat_map(LagTarget::consumed_topics);
        let tracked = HashSet::<_>::from_iter(consumed_topics.map(|consumed| (&consumed.topic.id, &consumed.group)));
        self.loss_trackers.retain(|(id, group), _| tracked.contains(&(id, group)));
        targets.into_iter().map(|target| self.take_sample(target, responses, now)).collect()
    }

    fn take_sample(&mut self, target: LagTarget, responses: &OffsetResponses, now: Timestamp) -> LagSample {
        let mut loss = RecordLoss::default();
        let mut lags = Vec::new();
        for consumed in target.consumed_topics() {
            lags.push(self.measure_lag(consumed, responses, now));
            let tracker = self.loss_trackers.get(&(consumed.topic.id.clone(), consumed.group.clone()));
            loss = loss.merge(tracker.map(|tracker| tracker.loss).unwrap_or_default());
        }
        let count_records = |consumed: &ConsumedTopic, purpose| {
            Some(self.scans.count_records(
                purpose,
                &consumed.topic.id,
                &list_consumer_ranges(consumed, purpose, responses)?,
            ))
        };
        let expiring = target.consumed_topics().map(|consumed| count_records(consumed, ScanPurpose::Expiring)).sum();
        let retries = target.retry_topics.iter().zip(lags.split_off(1)).map(|(consumed, lag)| {
            Some(RetrySample {
                unread: lag?.into_iter().sum(),
                overdue: count_records(consumed, ScanPurpose::Overdue)?,
            })
        });
        let retries = retries.collect();
        let dead_letters = target.dlq.as_ref().and_then(|dlq| self.count_dead_letters(dlq, responses, now));
        LagSample { target, lag: lags.pop().flatten(), retries, expiring, loss, dead_letters }
    }

    /// Counts the unread records of each partition, and updates the topic's loss tracker.
    fn measure_lag(
        &mut self,
        consumed: &ConsumedTopic,
        responses: &OffsetResponses,
        now: Timestamp,
    ) -> Option<Vec<RecordCount>> {
        let (topic, positions) = (&consumed.topic, consumed.find_positions(responses)?);
        let mut partitions =
            Vec::from_iter(positions.iter().map(|position| (*position, RangeScan::default(), RecordCount::default())));
        for range in consumed.list_unread_ranges(responses)? {
            let scan = self.scans.find_scan(ScanPurpose::Unread, &topic.id, &range);
            let index = range.partition as usize;
            partitions[index] = (positions[index], scan, scan.to_count(&range));
        }
        if consumed.deletes_records {
            let tracker = self.loss_trackers.entry((topic.id.clone(), consumed.group.clone()));
            tracker
                .or_insert_with(|| LossTracker::new(&positions, consumed.has_transactions))
                .record_round(&partitions, now);
        }
        Some(partitions.into_iter().map(|(.., count)| count).collect())
    }

    fn count_dead_letters(
        &mut self,
        dlq: &MonitoredTopic,
        responses: &OffsetResponses,
        now: Timestamp,
    ) -> Option<DeadLetterCounts> {
        let count_records =
            |purpose| Some(self.scans.count_records(purpose, &dlq.id, &self.list_dlq_ranges(dlq, purpose, responses)?));
        let (new, retained) =
            (count_records(ScanPurpose::NewDeadLetters)?, count_records(ScanPurpose::RetainedDeadLetters)?);
        let recent = count_records(ScanPurpose::RecentDeadLetters).unwrap_or_default();
        let bounds = dlq.find_bounds(responses)?;
        let history =
            self.dlq_histories.entry(dlq.id.clone()).or_insert_with(|| DlqHistory::new(&bounds, retained.max, now));
        history.record_round(&bounds, new.max, now);
        Some(DeadLetterCounts {
            written_count: history.total(),
            retained,
            last_hour_count: recent.max.max(history.count_last_hour()),
        })
    }

    fn list_dlq_ranges(
        &self,
        dlq: &MonitoredTopic,
        purpose: ScanPurpose,
        responses: &OffsetResponses,
    ) -> Option<Vec<PartitionRange>> {
        let bounds = dlq.find_bounds(responses)?;
        match purpose {
            ScanPurpose::NewDeadLetters => Some(
                self.dlq_histories
                    .get(&dlq.id)
                    .map(|history| history.list_new_ranges(&dlq.name, &bounds))
                    .unwrap_or_default(),
            ),
            ScanPurpose::RecentDeadLetters => dlq.split_by_age(&bounds, HOUR_MS, responses).map(|[_, younger]| younger),
            _ => Some(PartitionRange::list(&dlq.name, bounds)),
        }
    }
}

fn list_consumer_ranges(
    consumed: &ConsumedTopic,
    purpose: ScanPurpose,
    responses: &OffsetResponses,
) -> Option<Vec<PartitionRange>> {
    match purpose {
        ScanPurpose::Expiring => consumed.list_old_unread_ranges(consumed.expiry_warning_age_ms, responses),
        ScanPurpose::Overdue => consumed.list_old_unread_ranges(consumed.overdue_age_ms, responses),
        _ => consumed.list_unread_ranges(responses),
    }
}
