//! The configs with which weir tries to create the ledger and the replay log, in the order of preference.

use weir_core::domain::TopicConfig;
use weir_core::domain::topic_config::{
    CLEANUP_POLICY, MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, RETENTION_MS, UNCLEAN_LEADER_ELECTION,
};

use super::MAX_ENTRY_BYTES;

/// Lists every combination of weir's values, their alternatives and the broker's defaults (`None`), with the fewest
/// deviations first. A policy can reject a config or require it, so no combination is skipped.
///
/// Each has `cleanup.policy=compact`, under which neither retention config deletes a record. If
/// `is_unclean_by_default`, each disables unclean leader election on a replicated topic.
pub(super) fn list_candidate_configs(replication_factor: i32, is_unclean_by_default: bool) -> Vec<TopicConfig> {
    let unclean_election_values: &[_] =
        if is_unclean_by_default && replication_factor > 1 { &[Some("false")] } else { &[Some("false"), None] };
    let min_insync_values: &[_] = match replication_factor {
        ..=1 => &[Some("1"), None],
        2 => &[Some("1"), None, Some("2")],
        _ => &[Some("2"), None, Some("3"), Some("1")],
    };
    // Between combinations with equally many deviations, an earlier key keeps its value.
    let choices: [(&str, &[Option<&str>]); 8] = [
        (CLEANUP_POLICY, &[Some("compact")]),
        (UNCLEAN_LEADER_ELECTION, unclean_election_values),
        (MIN_INSYNC_REPLICAS, min_insync_values),
        (RETENTION_MS, &[Some("-1"), None]),
        (RETENTION_BYTES, &[Some("-1"), None]),
        // 8 MiB is Confluent Cloud's maximum.
        (MAX_MESSAGE_BYTES, &[Some(MAX_ENTRY_BYTES), Some("8388608"), None]),
        // The active segment is never compacted, and weir reads it on every start. 50 MiB is Confluent Cloud's minimum.
        ("segment.bytes", &[Some(MAX_ENTRY_BYTES), Some("52428800"), None]),
        ("segment.ms", &[Some("86400000"), None]),
    ];
    let mut candidates = vec![(0, TopicConfig::new())];
    for (key, values) in choices {
        let extend_candidate = |(deviation_count, config): (usize, TopicConfig)| {
            values.iter().enumerate().map(move |(index, value)| {
                let mut config = config.clone();
                config.extend(value.map(|value| (key.to_owned(), value.to_owned())));
                (deviation_count + index, config)
            })
        };
        candidates = candidates.into_iter().flat_map(extend_candidate).collect();
    }
    candidates.sort_by_key(|(deviation_count, _)| *deviation_count);
    candidates.into_iter().map(|(_, config)| config).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_accepted_candidate_keeps_every_value_that_the_policy_allows() {
        let candidates = list_candidate_configs(3, false);
        let is_accepted = |config: &&TopicConfig| {
            config.get(MIN_INSYNC_REPLICAS).is_some_and(|value| value == "3")
                && config.get("segment.bytes").is_none_or(|value| value != MAX_ENTRY_BYTES)
                && !config.contains_key("segment.ms")
        };
        let mut expected = candidates[0].clone();
        expected.remove("segment.ms");
        expected.insert(MIN_INSYNC_REPLICAS.to_owned(), "3".to_owned());
        expected.insert("segment.bytes".to_owned(), "52428800".to_owned());
        assert_eq!(candidates.iter().find(is_accepted), Some(&expected));
    }

    #[test]
    fn no_candidate_allows_deletion_or_inherits_unclean_leader_election() {
        for config in list_candidate_configs(3, true) {
            assert_eq!((&*config[CLEANUP_POLICY], &*config[UNCLEAN_LEADER_ELECTION]), ("compact", "false"));
        }
        assert_eq!(list_candidate_configs(1, true).last().map(TopicConfig::len), Some(1));
    }
}
