//! The invariant that no record is lost unless a confirmation named its topic.
//!
//! It compares what Kafka retains under the effective configs before and after a change, and reads no ledger.

use jiff::SignedDuration;
use weir_core::domain::Change;

use super::{InvariantResult, Oracle};
use crate::FakeKafka;
use crate::fake_kafka::FakeTopic;

/// The size of every simulated record. They all have the same key.
const RECORD_BYTES: i64 = 1_000;

impl Oracle {
    pub(super) fn check_record_loss(&self, change: &Change, kafka: &FakeKafka) -> InvariantResult {
        let Some((name, topic)) = change.topic().and_then(|name| kafka.metadata.topics.get_key_value(name)) else {
            return Ok(());
        };
        let retained_count = count_retained_records(name, topic, kafka);
        let lost_count = match change {
            Change::AlterTopicConfigs { config, .. } => {
                let mut altered_topic = topic.clone();
                for (key, value) in config {
                    match value {
                        Some(value) => altered_topic.config.insert(key.clone(), value.clone()),
                        None => altered_topic.config.remove(key),
                    };
                }
                retained_count - count_retained_records(name, &altered_topic, kafka)
            }
            // `deletionPolicy: Delete` names the topics. In Production it doesn't cover a record that is still unread.
            Change::DeleteTopic(_) if self.deletable_keys.iter().any(|key| is_topic_of(key.main_topic(), name)) => {
                let offsets = kafka.committed_offsets.iter().filter(|((_, topic_id), _)| *topic_id == topic.id);
                let end_offset = kafka.record_timestamps(name).len() as i64;
                let unread_count = offsets.map(|(_, offset)| end_offset - offset).max().unwrap_or(0);
                if self.cluster_config.is_production() { unread_count } else { 0 }
            }
            Change::DeleteTopic(_) => retained_count,
            _ => 0,
        };
        let is_confirmed = self.valid_confirmations.iter().any(|(key, token)| match change {
            Change::DeleteTopic(_) => {
                [key.name(), name].iter().any(|named| token.starts_with(&format!("delete:{named}")))
                    && is_topic_of(key.main_topic(), name)
            }
            _ => {
                let names_config =
                    ["retention", "cleanup:", &format!("dlq:{name}:")].iter().any(|kind| token.starts_with(kind));
                names_config && is_topic_of(key.main_topic(), name)
            }
        });
        ensure!(lost_count <= 0 || is_confirmed, "it deletes {lost_count} records, and no confirmation names {name}");
        Ok(())
    }
}

/// Every simulated retry topic and DLQ has the name of its main topic as a prefix.
fn is_topic_of(main_topic: Option<&str>, name: &str) -> bool {
    main_topic.is_some_and(|main_topic| name.starts_with(main_topic))
}

/// The number of records of `name` that remain once Kafka has applied the effective configs of `topic`.
fn count_retained_records(name: &str, topic: &FakeTopic, kafka: &FakeKafka) -> i64 {
    let find_limit = |key: &str| kafka.get_effective_value(topic, key).parse::<i64>().ok().filter(|limit| *limit >= 0);
    let (policy, timestamps) = (kafka.get_effective_value(topic, "cleanup.policy"), kafka.record_timestamps(name));
    let mut record_count = timestamps.len() as i64;
    if policy.contains("delete") {
        let min_timestamp = find_limit("retention.ms").map(|millis| kafka.now - SignedDuration::from_millis(millis));
        record_count = timestamps.iter().filter(|timestamp| Some(**timestamp) >= min_timestamp).count() as i64;
        record_count = record_count.min(find_limit("retention.bytes").unwrap_or(i64::MAX) / RECORD_BYTES);
    }
    if policy.contains("compact") { record_count.min(1) } else { record_count }
}
