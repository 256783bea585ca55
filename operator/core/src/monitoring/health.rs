//! Derives the issues of the `Healthy` condition from lag samples.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::LagSample;
use crate::domain::{Reason, ReconcileKey, RecordCount};

/// How long a loss of unread records stays an issue.
const LOSS_REPORT_DURATION: SignedDuration = SignedDuration::from_hours(24);

/// The health issues of an object's consumer groups. Each message stays constant while its issue lasts, so the status
/// isn't rewritten.
pub type HealthIssues = Vec<(Reason, String)>;

/// Finds the health issues of each object, with losses first. The value is `None` if one of the object's samples is
/// incomplete, so that its Healthy condition stays unchanged.
pub fn find_health_issues(samples: &[LagSample], now: Timestamp) -> HashMap<ReconcileKey, Option<HealthIssues>> {
    let mut issues_by_key: HashMap<ReconcileKey, Option<HealthIssues>> = HashMap::new();
    for sample in samples {
        let issues = issues_by_key.entry(sample.target.key.clone()).or_insert(Some(Vec::new()));
        issues.take_if(|_| !sample.is_complete());
        let Some(issues) = issues else { continue };
        issues.extend(describe_loss(sample, now).map(|message| (Reason::RecordsLost, message)));
        issues.extend(describe_lag(sample).into_iter().map(|message| (Reason::ConsumerLagging, message)));
        issues.extend(describe_dead_letters(sample).map(|message| (Reason::DeadLetters, message)));
    }
    for issues in issues_by_key.values_mut().flatten() {
        issues.sort_by_key(|(reason, _)| *reason != Reason::RecordsLost);
    }
    issues_by_key
}

/// The remark on an issue that only the upper bound of a count shows.
fn qualify(is_verified: bool) -> &'static str {
    if is_verified { "" } else { " (by an upper bound that includes transaction markers and aborted records)" }
}

fn describe_loss(LagSample { target, loss, .. }: &LagSample, now: Timestamp) -> Option<String> {
    let is_recent = |time: Option<Timestamp>| time.is_some_and(|time| now < time + LOSS_REPORT_DURATION);
    is_recent(loss.last_possible_at).then(|| {
        let (group, remark) = (&target.main_topic.group, qualify(is_recent(loss.last_verified_at)));
        format!(
            "Kafka deleted records that consumer group {group} had not read{remark}; the metric \
             weir_consumer_lost_records_total has their number"
        )
    })
}

fn describe_lag(LagSample { target, lag, retries, expiring, .. }: &LagSample) -> Vec<String> {
    let (group, max_lag) = (&target.main_topic.group, target.max_lag);
    let lag: RecordCount = lag.iter().flatten().copied().sum();
    let mut messages = Vec::new();
    if lag.max > max_lag {
        // A long backlog is rarely scanned to its end, so one verified record is enough to omit the remark.
        messages.push(format!(
            "the lag of consumer group {group} exceeds `alerts.maxLag` of {max_lag} records{}; check that its \
             consumers are running and have enough throughput",
            qualify(lag.min > 0)
        ));
    }
    if let Some(expiring) = expiring.filter(|count| count.max > 0) {
        messages.push(format!(
            "consumer group {group} has unread records that are about to expire{}; check its consumers, or increase \
             `retention`",
            qualify(expiring.min > 0)
        ));
    }
    for (retry, consumed) in
        retries.iter().flatten().zip(&target.retry_topics).filter(|(retry, _)| retry.overdue.max > 0)
    {
        messages.push(format!(
            "{} has overdue records{}; check that the group {} is running",
            consumed.topic.name,
            qualify(retry.overdue.min > 0),
            consumed.group
        ));
    }
    messages
}

fn describe_dead_letters(LagSample { target, dead_letters, .. }: &LagSample) -> Option<String> {
    let (group, limit, dlq) = (&target.main_topic.group, target.max_dead_letters_per_hour, &target.dlq.as_ref()?.name);
    let counts = dead_letters.filter(|counts| counts.last_hour_count > limit)?;
    Some(format!(
        "the dead letters of consumer group {group} in the last hour exceed `alerts.maxDeadLettersPerHour` of {limit}{}; \
         run `weir dlq show {dlq}` to see their errors",
        qualify(counts.retained.min > 0)
    ))
}
