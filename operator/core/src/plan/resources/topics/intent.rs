//! Recognizes a topic that weir has created, if its topic id wasn't recorded before a crash or a timeout.

use crate::domain::topic_config::RETENTION_MS;
use crate::domain::{DefaultedKeys, ObservedTopic};
use crate::ledger::OwnedTopic;
use crate::plan::planner::Planner;

impl Planner<'_> {
    /// Whether `state` is the result of creating `intent`, or `None` if that is unknown. Each config must be a
    /// topic-level override, unless the broker ignores it: an equal broker default doesn't count.
    pub(super) fn matches_intent(&mut self, intent: &OwnedTopic, state: &ObservedTopic) -> Option<bool> {
        let config = intent.build_full_config();
        let has_same_size =
            intent.partition_count == state.partition_count && intent.replication_factor == state.replication_factor;
        let differing_keys: Vec<&String> =
            config.iter().filter(|(key, value)| !state.has_override(key, value)).map(|(key, _)| key).collect();
        if !has_same_size
            || differing_keys.len() == config.len()
            || !differing_keys.iter().all(|key| DefaultedKeys::ALL.contains(key))
        {
            return Some(false);
        }
        for key in differing_keys {
            if !self.is_ignored_by_broker(key, state)? {
                return Some(false);
            }
        }
        Some(true)
    }

    /// Whether there is evidence that `state` would lack its value of `key` even if weir had created it.
    fn is_ignored_by_broker(&mut self, key: &str, state: &ObservedTopic) -> Option<bool> {
        let mut unapplied_configs = (self.context.ownership.records())
            .flat_map(|(_, record)| record.topics.values())
            .flat_map(|topic| &topic.unapplied_configs);
        if !state.config.contains_key(key) || unapplied_configs.any(|config| config.key == key && !config.is_rejected) {
            return Some(true);
        }
        if state.is_override(key) {
            return Some(false);
        }
        // weir creates the ledger with the defaulted keys too, so it is evidence even for a cluster's first stream.
        // A ledger without `retention.ms` and a segment config may have been created by hand.
        let ledger = self.lookup.get_topic(self.context.cluster.ledger_topic())?;
        Some(ledger.is_some_and(|ledger| {
            ledger.is_override(RETENTION_MS)
                && (ledger.is_override("segment.bytes") || ledger.is_override("segment.ms"))
                && !ledger.is_override(key)
        }))
    }
}
