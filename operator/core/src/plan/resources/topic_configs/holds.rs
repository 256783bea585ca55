//! Holds a config change that can lose records, and describes its impact.

use weir_crds::{DurationString, TopicRole};

use crate::domain::topic_config::{
    CLEANUP_POLICY, CleanupPolicy, LossyConfigChange, RETENTION_BYTES, RETENTION_MS, normalize_limit,
};
use crate::domain::{Confirmation, DesiredTopic, ObservedTopic};
use crate::plan::impact::{Impact, LossScope, assess_impact};
use crate::plan::planner::{Planner, RiskyChange};

/// Where the desired value of a config comes from, if it differs from the topic's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ValueSource {
    Manifest,
    Policy,
    /// A subscription's retry chain inherits the value from its stream.
    Stream,
    /// The value was in force, and was then changed in Kafka outside weir.
    DriftRepair,
}

impl Planner<'_> {
    /// A DLQ has its own confirmation token, also in the edit that gives the topic another role.
    pub(super) fn build_confirmation<'a>(
        &self,
        spec: &'a DesiredTopic,
        change: LossyConfigChange<'a>,
    ) -> Confirmation<'a> {
        let was_dlq = self.previous.topics.get(&spec.name).is_some_and(|owned| owned.is_dlq());
        if was_dlq || spec.role == TopicRole::DeadLetter {
            Confirmation::DeadLetterConfig { topic: &spec.name, change }
        } else {
            Confirmation::Config(change)
        }
    }

    /// Whether `change` is confirmed or harmless. If it is known to be neither, it is held.
    pub(super) fn permit_or_hold_loss(
        &mut self,
        spec: &DesiredTopic,
        state: &ObservedTopic,
        change: LossyConfigChange<'_>,
        source: ValueSource,
    ) -> bool {
        let confirmation = self.build_confirmation(spec, change);
        let is_dlq = matches!(confirmation, Confirmation::DeadLetterConfig { .. });
        let impact = if self.is_confirmed(&confirmation) {
            None
        } else {
            let target = self.build_impact_target(&spec.name, state.partition_count);
            let Some(impact) = assess_impact(&mut self.lookup, &target, select_loss_scope(change, spec, state)) else {
                return false;
            };
            let is_adopting = self.intent.topics.get(&spec.name).is_some_and(|owned| owned.is_adopting);
            // Nobody has handled a dead letter yet, and a new cleanup policy changes what the stored records mean.
            let affects_every_record = is_dlq || change.key == CLEANUP_POLICY;
            let is_held = !impact.is_harmless()
                || impact.has_records && affects_every_record
                || is_adopting
                || is_dlq && source == ValueSource::Stream;
            if !is_held {
                return true;
            }
            self.plan.add_held_loss(&spec.name, impact.deleted);
            Some(impact)
        };
        let cause = match source {
            ValueSource::Manifest => "",
            ValueSource::Policy => "the StreamPolicy sets limits.retentionBytes, and ",
            ValueSource::Stream => "the stream's retention settings have changed, and ",
            ValueSource::DriftRepair => "a topic config was changed outside weir, and ",
        };
        let effect = describe_effect(&spec.name, if is_dlq { "dead letter" } else { "record" }, change, impact);
        let change =
            RiskyChange { confirmation, impact: format!("{cause}{effect}"), is_drift: source != ValueSource::Manifest };
        self.permit_or_hold(change, |_| Some(true))
    }
}

/// Which records `change` deletes, by the configs that are in effect after it.
fn select_loss_scope(change: LossyConfigChange<'_>, spec: &DesiredTopic, state: &ObservedTopic) -> LossScope {
    let get_limit = |key: &str| {
        let value = spec.config.get(key).map(String::as_str).or(state.config_value(key));
        value.and_then(|value| value.parse().ok()).map_or(i64::MAX, normalize_limit)
    };
    let [from, to] = [change.from, change.to].map(CleanupPolicy::parse);
    match change.key {
        RETENTION_MS => LossScope::OlderThan(get_limit(RETENTION_MS)),
        CLEANUP_POLICY if to.compacts && !from.compacts => LossScope::Unknown,
        CLEANUP_POLICY if from.deletes || !to.deletes => LossScope::OlderThan(i64::MAX),
        CLEANUP_POLICY if get_limit(RETENTION_BYTES) == i64::MAX => LossScope::OlderThan(get_limit(RETENTION_MS)),
        _ => LossScope::Unknown,
    }
}

/// `impact` is `None` for a change that is confirmed, whose records aren't counted.
fn describe_effect(topic: &str, noun: &str, change: LossyConfigChange<'_>, impact: Option<Impact>) -> String {
    let LossyConfigChange { key, from, to } = change;
    let action = match (key, from.parse(), to.parse()) {
        (RETENTION_MS, Ok(from), Ok(to)) => {
            let [from, to] = [from, to].map(DurationString::from_millis);
            format!("reducing the retention from {from} to {to}")
        }
        _ => format!("changing {key} from {from} to {to}"),
    };
    let Some(impact) = impact else { return format!("{action} can delete {noun}s of {topic}") };
    let effect = match impact.deleted.max {
        0 => format!("deletes no {noun} of {topic} now, but can delete some earlier than before"),
        _ => format!("would delete {} of {topic}", impact.deleted.format_with_noun(noun)),
    };
    let readers = impact.describe_readers().map(|readers| format!(" ({readers})")).unwrap_or_default();
    format!("{action} {effect}{readers}")
}
