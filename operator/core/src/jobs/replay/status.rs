//! Builds the status of a DeadLetterReplay.

use std::collections::BTreeSet;

use jiff::Timestamp;
use weir_crds::ReplayStatus;

use super::ReplayProgress;
use crate::domain::text::{format_count, join_limited};
use crate::domain::{Confirmation, ObjectId, Reason};
use crate::status::{ConditionStatus, ConditionUpdate, build_conditions};

/// Builds the Ready condition of a running or finished replay.
pub fn describe_progress(progress: &ReplayProgress) -> ConditionUpdate {
    let ReplayProgress { source, target, duplicate_count, .. } = progress;
    if !progress.is_done() {
        return ConditionUpdate::waiting(Reason::Replaying, format!("reading {source}"));
    }
    let records = format_count(progress.record_count, "record");
    let mut message = if progress.spec.dry_run {
        format!("dry run: would send {records} from {source}")
    } else {
        format!("sent {records} from {source} to {target}")
    };
    if *duplicate_count > 0 {
        message +=
            &format!("; an earlier replay had already sent {}", format_count(duplicate_count, "matching record"));
    }
    if progress.skipped_other_topic_count > 0 {
        let skipped = format_count(progress.skipped_other_topic_count, "record");
        message += &format!("; skipped {skipped} whose original topic isn't {}", progress.spec.topic);
    }
    ConditionUpdate::new(ConditionStatus::True, Reason::Replayed, message)
}

/// Builds the Ready condition of a replay that an open transaction at `offset` blocks on `partition`.
pub fn describe_open_transaction(progress: &ReplayProgress, partition: usize, offset: i64) -> ConditionUpdate {
    let message = format!(
        "waiting for an open transaction on partition {partition} of {} to end: the last stable offset is {offset}, \
         and the replay ends at {}",
        progress.source, progress.ranges[partition].end
    );
    ConditionUpdate::waiting(Reason::Replaying, message)
}

/// Builds the Ready condition of the replay `id`, which stopped before `duplicate_count` records that
/// `earlier_replays` have sent.
pub fn describe_held_duplicates(
    id: &ObjectId,
    duplicate_count: i64,
    earlier_replays: &BTreeSet<String>,
) -> ConditionUpdate {
    let message = format!(
        "the DeadLetterReplay {} already sent {} in the remaining range. To send them again, confirm \"{}\"",
        join_limited(earlier_replays, 5, ", "),
        format_count(duplicate_count, "record"),
        Confirmation::ResendReplayed
    );
    ConditionUpdate::new(ConditionStatus::Stalled, Reason::ChangeHeld, message).with_confirmation_hint(
        "To skip them",
        id,
        [Confirmation::SkipReplayed.to_string().as_str()],
    )
}

/// Builds a replay's status. If `progress` is `None`, every field but the conditions and the generation is copied from
/// `previous`.
pub fn build_replay_status(
    ready_condition: &ConditionUpdate,
    progress: Option<&ReplayProgress>,
    generation: i64,
    previous: &ReplayStatus,
    now: Timestamp,
) -> ReplayStatus {
    let progress_fields = progress.map(|progress| ReplayStatus {
        source: Some(progress.source.clone()),
        target: Some(progress.target.clone()).filter(|target| *target != progress.source),
        progress: Some(format!("{}%", progress.compute_percent())),
        records: Some(progress.record_count),
        replayed_before: Some(progress.duplicate_count).filter(|count| *count > 0),
        skipped_other_topic: Some(progress.skipped_other_topic_count).filter(|count| *count > 0),
        errors: progress.error_counts.to_sorted_list().into_iter().take(20).collect(),
        ..ReplayStatus::default()
    });
    let conditions = build_conditions(ready_condition, &[], &previous.conditions, generation, now);
    ReplayStatus { observed_generation: generation, conditions, ..progress_fields.unwrap_or_else(|| previous.clone()) }
}
