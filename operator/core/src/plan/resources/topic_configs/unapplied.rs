//! The configs that the broker rejects or ignores. weir doesn't send them again, and reports their risk instead.

use std::collections::BTreeMap;

use weir_crds::TopicRole;

use crate::desired::find_fallback_value;
use crate::domain::text::join_limited;
use crate::domain::topic_config::{
    CleanupPolicy, MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, RETENTION_MS, TIMESTAMP_TYPE,
    UNCLEAN_LEADER_ELECTION, is_same_value, normalize_limit,
};
use crate::domain::{DefaultedKeys, DesiredTopic, ObservedTopic, Reason, TopicConfig};
use crate::ledger::{OwnedTopic, UnappliedConfig};
use crate::plan::planner::Planner;

const MAX_LISTED_TOPICS: usize = 6;

impl Planner<'_> {
    /// Returns the keys of `desired` that must not be sent, and replaces a rejected value that has a fallback. Also
    /// drops the topic's unapplied configs that are outdated.
    pub(super) fn exclude_unapplied_configs(
        &mut self,
        spec: &DesiredTopic,
        desired: &mut TopicConfig,
        state: &ObservedTopic,
    ) -> DefaultedKeys {
        let is_edited = self.previous.spec != self.intent.spec;
        let Some(owned) = self.intent.topics.get_mut(&spec.name) else { return DefaultedKeys::default() };
        owned.unapplied_configs.retain(|UnappliedConfig { key, value, is_rejected }| {
            let is_desired = desired.get(key).is_some_and(|desired_value| {
                desired_value == value || find_fallback_value(spec.role, key, desired_value).as_ref() == Some(value)
            });
            // An edit retries a rejected value. It doesn't retry an ignored one, which costs the propagation timeout.
            let is_outdated = if *is_rejected {
                is_edited || !spec.undeclared_keys.contains(key)
            } else {
                state.has_override(key, value)
            };
            is_desired && !is_outdated
        });

        let mut excluded_keys = Vec::new();
        for key in DefaultedKeys::ALL.iter() {
            let Some(value) = desired.get_mut(key) else { continue };
            if owned.find_unapplied_config(key, value).is_some_and(|unapplied| unapplied.is_rejected)
                && let Some(fallback_value) = find_fallback_value(spec.role, key, value)
            {
                *value = fallback_value;
            }
            if owned.find_unapplied_config(key, value).is_some() {
                excluded_keys.push(key);
            } else if !state.config.contains_key(key) && spec.undeclared_keys.may_be_ignored(key) {
                // The broker doesn't implement this config. It stays in the record, so that each sweep describes it.
                if owned.config.get(key) != Some(value) {
                    owned.set_config(key, Some(value.clone()));
                }
                excluded_keys.push(key);
            }
        }
        excluded_keys.into_iter().collect()
    }

    /// Adds one warning for each unapplied value that puts records at risk, with all `topics` that it affects.
    pub(in crate::plan) fn report_unapplied_configs(&mut self, topics: &[DesiredTopic]) {
        let mut topics_by_warning: BTreeMap<(String, String), Vec<&str>> = BTreeMap::new();
        for name in topics.iter().map(|topic| topic.name.as_str()) {
            let Some((owned, state)) = self.intent.topics.get(name).zip(self.observed.find_topic(name)) else {
                continue;
            };
            for warning in DefaultedKeys::ALL.iter().filter_map(|key| describe_unapplied_config(key, owned, state)) {
                topics_by_warning.entry(warning).or_default().push(name);
            }
        }
        for ((cause, effect), names) in topics_by_warning {
            let names = join_limited(names, MAX_LISTED_TOPICS, ", ");
            self.plan.add_warning(Reason::TopicDiffers, format!("{cause} on {names}: {effect}"));
        }
    }
}

/// The cause and the effect of the broker's not applying `key`. `None` if it is applied, or if that has no risk.
fn describe_unapplied_config(key: &str, owned: &OwnedTopic, state: &ObservedTopic) -> Option<(String, String)> {
    let actual_value = state.config_value(key);
    // A fallback value is recorded after the value that it replaces.
    let (value, is_rejected) = match owned.unapplied_configs.iter().find(|unapplied| unapplied.key == key) {
        Some(unapplied) => (&unapplied.value, unapplied.is_rejected),
        None => (owned.config.get(key).filter(|_| actual_value.is_none())?, false),
    };
    if actual_value.is_some_and(|actual_value| is_same_value(key, value, actual_value)) {
        return None;
    }
    let risk = describe_risk(key, value, actual_value, owned.role, state)?;
    let effect = match actual_value {
        Some(actual_value) => format!("the effective value is {actual_value}, so {risk}"),
        None => format!("DescribeConfigs doesn't return this config, so {risk}"),
    };
    Some((format!("the broker {} {key}={value}", if is_rejected { "rejects" } else { "ignores" }), effect))
}

fn describe_risk(
    key: &str,
    desired_value: &str,
    actual_value: Option<&str>,
    role: TopicRole,
    state: &ObservedTopic,
) -> Option<&'static str> {
    let parse_limit = |value: &str| value.parse().ok().map(normalize_limit);
    let is_higher = actual_value.and_then(parse_limit).is_some_and(|actual| Some(actual) > parse_limit(desired_value));
    let is_only_compacted = state.cleanup_policy() == Some(CleanupPolicy::COMPACT_ONLY);
    Some(match key {
        RETENTION_MS | RETENTION_BYTES if is_only_compacted => return None,
        RETENTION_MS if is_higher => "records stay longer than intended",
        RETENTION_MS => "Kafka can delete records earlier than intended",
        RETENTION_BYTES if is_higher => "a partition can exceed the policy's limits.retentionBytes",
        RETENTION_BYTES => "Kafka can delete records by size before their retention ends",
        MIN_INSYNC_REPLICAS if is_higher => "writes fail with fewer unavailable replicas than intended",
        MIN_INSYNC_REPLICAS => "a write may be acknowledged by fewer replicas, and be lost with one broker",
        UNCLEAN_LEADER_ELECTION if desired_value == "true" => "a partition may stay offline without an in-sync replica",
        UNCLEAN_LEADER_ELECTION => "an out-of-sync replica may become the leader and lose acknowledged records",
        TIMESTAMP_TYPE => "a failed record that keeps the original record's timestamp can expire early",
        MAX_MESSAGE_BYTES if is_higher || role == TopicRole::Main => return None,
        MAX_MESSAGE_BYTES => "a large failed record may not fit with its error headers, which blocks its consumer",
        _ => return None,
    })
}
