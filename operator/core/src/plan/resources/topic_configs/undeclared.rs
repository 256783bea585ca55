//! The topic configs that a manifest doesn't declare: the default `retention.bytes`, and overrides set outside weir.

use weir_crds::{FOREVER, TopicRole};

use crate::domain::topic_config::{
    CLEANUP_POLICY, LOG_APPEND_TIME, LossyConfigChange, MIN_INSYNC_REPLICAS, RETENTION_BYTES, RETENTION_MS,
    TIMESTAMP_TYPE, UNCLEAN_LEADER_ELECTION, is_replication_throttle, normalize_limit,
};
use crate::domain::{Change, DefaultedKeys, DesiredTopic, FindingLevel, ObservedTopic, Reason, TopicConfig};
use crate::ledger::OwnedTopic;
use crate::plan::planner::Planner;
use crate::validation::rules::MESSAGE_SIZE_RULE_ID;
use crate::validation::validate_live_topic;

impl Planner<'_> {
    /// The `retention.bytes` of a topic whose manifest declares none, so that the broker's default never applies.
    pub(in crate::plan) fn get_default_size_limit(&self) -> String {
        self.context.policy.limits.retention_bytes.to_string()
    }

    /// The `retention.bytes` to set on an existing topic whose manifest declares none. `None` leaves it as it is.
    pub(in crate::plan) fn select_size_limit(&self, name: &str, state: &ObservedTopic, adopts: bool) -> Option<String> {
        let owned = self.intent.topics.get(name)?;
        let recorded = owned.find_requested_size_limit();
        if self.context.policy.is_fallback {
            // The missing policy may have a limit.
            return recorded.cloned();
        }
        let is_set_outside_weir = state.is_override(RETENTION_BYTES)
            && state.config_value(RETENTION_BYTES) != Some(&self.get_default_size_limit());
        let is_managed = recorded.is_some() || !is_set_outside_weir && is_created_by_weir(owned, state, adopts);
        is_managed.then(|| self.get_default_size_limit())
    }

    /// Sets the default `retention.bytes` once on a retired or orphaned topic that the first release created, unless it
    /// is lower than the effective value.
    pub(in crate::plan) fn set_missing_size_limit(&mut self, name: &str, state: &ObservedTopic) {
        let effective_limit =
            state.config_value(RETENTION_BYTES).and_then(|bytes| bytes.parse().ok()).unwrap_or(FOREVER);
        let is_lower = normalize_limit(self.context.policy.limits.retention_bytes) < normalize_limit(effective_limit);
        let Some(limit) = self.select_size_limit(name, state, self.previous.spec.adopts()).filter(|_| !is_lower) else {
            return;
        };
        if self.intent.topics.get(name).is_some_and(|owned| owned.find_requested_size_limit().is_none()) {
            let config = [(RETENTION_BYTES.to_owned(), Some(limit))].into();
            let change = Change::AlterTopicConfigs { topic: name.to_owned(), config };
            self.plan.add_config_change(change, DefaultedKeys::ALL);
        }
    }

    /// Checks the effective values of the configs that weir doesn't set against the standard. Returns whether the
    /// topic's `max.message.bytes` is allowed.
    pub(in crate::plan) fn check_live_configs(&mut self, spec: &DesiredTopic, state: &ObservedTopic) -> bool {
        let (owner, main_topic) = (&self.intent.owner, self.intent.spec.topic().unwrap_or_default());
        let findings = validate_live_topic(spec, state, &owner.namespace, main_topic, self.context);
        let is_allowed =
            !findings.iter().any(|finding| finding.rule == MESSAGE_SIZE_RULE_ID && finding.level != FindingLevel::Note);
        self.plan.add_findings(findings);
        is_allowed
    }

    /// Records the topic's unmanaged configs, and warns about those that make Kafka delete records earlier than
    /// declared.
    pub(in crate::plan) fn observe_undeclared_configs(&mut self, spec: &DesiredTopic, state: &ObservedTopic) {
        let Some(owned) = self.intent.topics.get_mut(&spec.name) else { return };
        owned.unmanaged_config = find_unmanaged_configs(state, &owned.config, spec.keeps_settings);

        let name = &spec.name;
        let is_compacted = state.cleanup_policy().is_some_and(|policy| policy.compacts);
        // The size limit and unclean leader election have their own messages.
        let is_reported = |key: &str| !owned.is_adopted && ![RETENTION_BYTES, UNCLEAN_LEADER_ELECTION].contains(&key);
        for (key, value) in owned.unmanaged_config.iter().filter(|(key, _)| !spec.keeps_settings && is_reported(key)) {
            let broker_value = state.config.get(key).and_then(|entry| entry.broker_value.as_deref());
            if let Some(change) = LossyConfigChange::find(key, broker_value, value, is_compacted) {
                let message = format!(
                    "{name} has {key}={value}, set outside weir, which can lose records that the broker's {} keeps; \
                     remove it, or declare it in spec.config",
                    change.from
                );
                self.plan.add_warning(Reason::TopicDiffers, message);
            }
        }
        let is_managed =
            owned.find_requested_size_limit().is_some() && !owned.unmanaged_config.contains_key(RETENTION_BYTES);
        let policy_limit = self.context.policy.limits.retention_bytes;
        let has_delete_policy = state.cleanup_policy().is_some_and(|policy| policy.deletes);
        let limit = state.config_value(RETENTION_BYTES).and_then(|bytes| bytes.parse::<i64>().ok());
        if let Some(limit) =
            limit.filter(|limit| *limit > FOREVER && *limit != policy_limit && has_delete_policy && !is_managed)
        {
            let source =
                if state.is_override(RETENTION_BYTES) { "set outside weir" } else { "inherited from the broker" };
            let fix = match spec.role {
                TopicRole::Main if policy_limit > FOREVER => {
                    format!("set `{RETENTION_BYTES}` in spec.config, to at most the policy's {policy_limit}")
                }
                _ if policy_limit > FOREVER => format!("set it to the policy's {policy_limit} on the topic"),
                TopicRole::Main => {
                    format!("set `{RETENTION_BYTES}` in spec.config: -1 for no limit, or {limit} to keep it")
                }
                _ if spec.keeps_settings => {
                    format!("remove `keepSettings`, and set `{RETENTION_BYTES}: -1` in the stream's spec.config")
                }
                _ => format!("set `{RETENTION_BYTES}: -1` in the stream's spec.config"),
            };
            let message = format!(
                "{name} has {RETENTION_BYTES}={limit}, {source}, so Kafka deletes records before their retention \
                 ends; {fix}"
            );
            self.plan.add_warning(Reason::TopicDiffers, message);
        }
        let timestamp_type = state
            .config_value(TIMESTAMP_TYPE)
            .filter(|value| *value != LOG_APPEND_TIME && owned.find_unapplied_value(TIMESTAMP_TYPE).is_none());
        let expires = has_delete_policy && state.config_value(RETENTION_MS) != Some("-1");
        if let Some(value) =
            timestamp_type.filter(|_| spec.keeps_settings && spec.role == TopicRole::DeadLetter && expires)
        {
            let message = format!(
                "{name} has {TIMESTAMP_TYPE}={value}, so a dead letter with the original record's timestamp expires \
                 early; remove `keepSettings`"
            );
            self.plan.add_warning(Reason::TopicDiffers, message);
        }
    }
}

/// Neither the first release's records nor those of a rebuilt ledger say whether a topic was adopted. But weir creates
/// a topic with four configs as overrides, while adoption sets only those that differ from the effective value.
fn is_created_by_weir(owned: &OwnedTopic, state: &ObservedTopic, adopts: bool) -> bool {
    let may_be_adopted = owned.is_adopted || owned.is_adopting || adopts && owned.role == TopicRole::Main;
    !may_be_adopted
        && [CLEANUP_POLICY, RETENTION_MS, MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION]
            .iter()
            .all(|key| state.is_override(key))
}

/// The overrides of `state` that aren't in `managed`. If `keeps_settings`, also those whose value differs.
fn find_unmanaged_configs(state: &ObservedTopic, managed: &TopicConfig, keeps_settings: bool) -> TopicConfig {
    let mut unmanaged = TopicConfig::new();
    for (key, entry) in &state.config {
        let is_managed = managed.get(key).is_some_and(|value| !keeps_settings || *value == entry.value);
        // Kafka returns no value for a sensitive config.
        if entry.is_override && !is_managed && !entry.value.is_empty() && !is_replication_throttle(key) {
            unmanaged.insert(key.clone(), entry.value.clone());
        }
    }
    unmanaged
}
