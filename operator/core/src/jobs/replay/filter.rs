//! Selects the dead letters that a replay sends, and rewrites their headers and partitions.

use std::collections::BTreeSet;

use super::progress::RecordSelector;
use super::{ReplayProgress, ReplayRoute, ReplayTopic};
use crate::domain::{Confirmation, Manifest};
use crate::monitoring::dead_letter::{DeadLetterError, KafkaRecord, is_error_header};

/// The header with the `namespace/name` of the replay that sent a record.
const REPLAY_HEADER: &str = "weir-replay";
/// The header with the location of the replayed dead letter, as `topic/partition/offset`.
const SOURCE_HEADER: &str = "weir-replay-source";

/// What to do with a dead letter that an earlier replay has already sent.
#[derive(Clone, Copy, PartialEq)]
pub enum DuplicatePolicy {
    Stop,
    Skip,
    Send,
}

impl DuplicatePolicy {
    pub fn from_manifest(manifest: &Manifest) -> Self {
        let is_confirmed = |confirmation: Confirmation<'_>| manifest.has_confirmation(&confirmation.to_string());
        match (is_confirmed(Confirmation::SkipReplayed), is_confirmed(Confirmation::ResendReplayed)) {
            (true, _) => Self::Skip,
            (_, true) => Self::Send,
            _ => Self::Stop,
        }
    }
}

/// The result of filtering a batch of dead letters.
#[derive(Default)]
pub struct FilterOutput {
    /// The records to produce. Each one's `partition` is its partition in the target topic.
    pub records: Vec<KafkaRecord>,
    /// The earlier replays that have sent any record of the batch.
    pub earlier_replays: BTreeSet<String>,
    /// Filtering stopped before a duplicate, because the policy is [`DuplicatePolicy::Stop`].
    pub stopped_at_duplicate: bool,
}

/// Filters dead letters one at a time. The caller passes each partition's records in offset order.
pub struct ReplayFilter<'a> {
    selector: RecordSelector,
    /// The other replays of the same DLQ.
    other_replays: Vec<(&'a ReplayProgress, RecordSelector)>,
    duplicate_policy: DuplicatePolicy,
    route: &'a ReplayRoute,
    pub output: FilterOutput,
}

impl<'a> ReplayFilter<'a> {
    pub fn new(
        progress: &ReplayProgress,
        other_replays: &[&'a ReplayProgress],
        duplicate_policy: DuplicatePolicy,
        route: &'a ReplayRoute,
    ) -> Self {
        let other_replays = other_replays
            .iter()
            .filter(|other| other.source_id == progress.source_id)
            .map(|other| (*other, other.build_selector()))
            .collect();
        Self {
            selector: progress.build_selector(),
            other_replays,
            duplicate_policy,
            route,
            output: FilterOutput::default(),
        }
    }

    /// Advances `progress` past `record`, and adds it to `output` if it must be sent. Doesn't advance if `record` is a
    /// duplicate and the policy is [`DuplicatePolicy::Stop`].
    pub fn process_record(&mut self, progress: &mut ReplayProgress, record: KafkaRecord) {
        let (partition, offset) = (record.partition, record.offset);
        let Some(range) = progress.ranges.get(partition as usize).copied().filter(|range| offset >= range.next) else {
            return;
        };
        if offset >= range.end {
            progress.finish_partition(partition);
            return;
        }
        let error = record.decode_error();
        if self.route.is_from_other_topic(&record) {
            // The count ignores `errorContains`, so that it reveals nothing about another stream's error messages.
            progress.skipped_other_topic_count += i64::from(self.selector.matches_time(&record));
        } else if self.selector.matches(&record, &error) {
            let earlier_replay = self
                .other_replays
                .iter()
                .find(|(other, selector)| other.has_processed(&record) && selector.matches(&record, &error));
            let is_duplicate = earlier_replay.is_some();
            self.output.earlier_replays.extend(earlier_replay.map(|(other, _)| other.owner.qualified_name()));
            if is_duplicate && self.duplicate_policy == DuplicatePolicy::Stop {
                self.output.stopped_at_duplicate = true;
                return;
            }
            progress.duplicate_count += i64::from(is_duplicate);
            if !is_duplicate || self.duplicate_policy == DuplicatePolicy::Send {
                progress.record_count += 1;
                progress.error_counts.add(&error);
                self.output.records.push(build_replayed_record(record, &error, progress, &self.route.target));
            }
        }
        progress.ranges[partition as usize].next = offset + 1;
    }
}

/// Replaces the error headers of `record` with the replay headers. The record goes to its original partition if
/// `target` has it, so that it stays with the other records of its key.
fn build_replayed_record(
    mut record: KafkaRecord,
    error: &DeadLetterError,
    progress: &ReplayProgress,
    target: &ReplayTopic,
) -> KafkaRecord {
    record.headers.retain(|(name, _)| !is_error_header(name) && name != REPLAY_HEADER && name != SOURCE_HEADER);
    let replay_headers = [
        (REPLAY_HEADER, progress.owner.qualified_name()),
        (SOURCE_HEADER, format!("{}/{}/{}", progress.source, record.partition, record.offset)),
    ];
    record.headers.extend(replay_headers.map(|(name, value)| (name.to_owned(), Some(value.into_bytes()))));
    let original_partition = error
        .original_partition
        .and_then(|partition| i32::try_from(partition).ok())
        .filter(|partition| (0..target.partition_count).contains(partition));
    KafkaRecord { partition: original_partition.unwrap_or(record.partition % target.partition_count.max(1)), ..record }
}
