//! Plans the configs of an existing topic. Only the keys that differ are sent in IncrementalAlterConfigs, and a change
//! that would delete stored records is held.

mod holds;
mod unapplied;
mod undeclared;

use std::collections::BTreeMap;

use holds::ValueSource;
use weir_crds::TopicRole;

use crate::domain::topic_config::{
    CleanupPolicy, ConfigValueType, LossyConfigChange, RETENTION_BYTES, RETENTION_MS, find_value_type, is_same_value,
};
use crate::domain::{Change, DesiredTopic, ObservedTopic};
use crate::plan::planner::Planner;

impl Planner<'_> {
    /// Plans the configs of `spec`, and `default_size_limit` as `retention.bytes` if `spec` has none. Returns whether a
    /// reduction of `retention.ms` is held.
    ///
    /// While `is_main_retention_held`, the retention of a retry topic or DLQ is reduced only with a confirmation.
    pub(super) fn plan_topic_configs(
        &mut self,
        spec: &DesiredTopic,
        default_size_limit: Option<String>,
        state: &ObservedTopic,
        is_main_retention_held: bool,
    ) -> bool {
        let mut desired = spec.config.clone();
        if let Some(limit) = default_size_limit {
            desired.entry(RETENTION_BYTES.to_owned()).or_insert(limit);
        }
        let excluded_keys = self.exclude_unapplied_configs(spec, &mut desired, state);
        let Some(owned) = self.intent.topics.get(&spec.name) else { return false };
        let previous_config = owned.config.clone();
        let mut intent_config = (*previous_config).clone();
        let mut altered_configs = BTreeMap::new();
        let mut deferred_keys = Vec::new();
        let cleanup_policies = [state.cleanup_policy(), CleanupPolicy::from_config(&spec.config)];
        let is_only_compacted = cleanup_policies == [Some(CleanupPolicy::COMPACT_ONLY); 2];
        let is_compacted = cleanup_policies.iter().flatten().any(|policy| policy.compacts);
        let removed_configs = previous_config.keys().filter(|key| !desired.contains_key(*key)).map(|key| (key, None));
        let assigned_configs = desired.iter().filter(|(key, _)| !excluded_keys.contains(key));
        for (key, value) in assigned_configs.map(|(key, value)| (key, Some(value))).chain(removed_configs) {
            let (observed_value, recorded_value) =
                (state.config_value(key), previous_config.get(key).map(String::as_str));
            // Compaction alone deletes nothing by age, so an adopted topic needs no `retention.ms`.
            if key == RETENTION_MS && recorded_value.is_none() && is_only_compacted {
                continue;
            }
            let is_desired = |other: &str| value.is_some_and(|value| is_same_value(key, value, other));
            // A size limit that is only inherited would change with the broker's default.
            let is_inherited_limit = key == RETENTION_BYTES && !state.is_override(key);
            // A broker with stale metadata may report a value that weir has changed since, so the record must match
            // too.
            if observed_value.is_some_and(is_desired) && recorded_value.is_none_or(is_desired) && !is_inherited_limit {
                intent_config.extend(value.map(|value| (key.clone(), value.clone())));
                continue;
            }
            let current_values = [observed_value, recorded_value].into_iter().flatten();
            let new_value = value.map(String::as_str).or_else(|| find_inherited_value(key, state));
            if let Some(change) =
                new_value.and_then(|to| LossyConfigChange::find(key, current_values, to, is_compacted))
            {
                let source = if recorded_value.is_some_and(is_desired) {
                    ValueSource::DriftRepair
                } else if value.is_some() && !spec.config.contains_key(key) {
                    ValueSource::Policy
                } else if key == RETENTION_MS && self.inherits_retention(spec) {
                    ValueSource::Stream
                } else {
                    ValueSource::Manifest
                };
                intent_config.extend(recorded_value.or(observed_value).map(|value| (key.clone(), value.to_owned())));
                let waits_for_main = is_main_retention_held
                    && key == RETENTION_MS
                    && !self.is_confirmed(&self.build_confirmation(spec, change));
                let is_permitted = self.permit_or_hold_loss(spec, state, change, source);
                if !is_permitted || waits_for_main {
                    deferred_keys.push(key.as_str());
                    continue;
                }
            } else {
                intent_config.extend(value.map(|value| (key.clone(), value.clone())));
            }
            altered_configs.insert(key.clone(), value.cloned());
        }
        if let Some(owned) = self.intent.topics.get_mut(&spec.name) {
            owned.config = intent_config.into();
            owned.is_adopting &= !deferred_keys.is_empty() || !altered_configs.is_empty();
        }
        if !altered_configs.is_empty() {
            let change = Change::AlterTopicConfigs { topic: spec.name.clone(), config: altered_configs };
            self.plan.add_config_change(change, spec.undeclared_keys);
        }
        deferred_keys.contains(&RETENTION_MS)
    }

    /// Whether `spec` is an existing topic of a subscription, and takes its retention from the stream.
    fn inherits_retention(&self, spec: &DesiredTopic) -> bool {
        let Some(subscription) = self.intent.spec.as_subscription() else { return false };
        let has_own_retention =
            subscription.consumer.retry.as_ref().is_some_and(|retry| retry.dead_letter_retention.is_some());
        self.previous.topics.contains_key(&spec.name) && (spec.role != TopicRole::DeadLetter || !has_own_retention)
    }
}

/// The value that `key` gets when its override is deleted. A boolean config without a broker config defaults to false.
fn find_inherited_value<'a>(key: &str, state: &'a ObservedTopic) -> Option<&'a str> {
    let entry = state.config.get(key).filter(|entry| entry.is_override)?;
    entry.broker_value.as_deref().or((find_value_type(key) == Some(ConfigValueType::Boolean)).then_some("false"))
}
