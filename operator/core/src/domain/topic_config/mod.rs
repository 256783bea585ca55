//! Kafka's topic configs: their names and types, conversion from manifest values, and comparison.

mod catalog;
mod loss;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ConfigValueType::{Boolean, Bytes, Integer, List, Millis, OneOf, Ratio};
pub use catalog::*;
pub use loss::*;
use serde_json::Value;
use weir_crds::{DurationString, FOREVER, Size};

use super::TopicConfig;

pub const RETENTION_MS: &str = "retention.ms";
pub const RETENTION_BYTES: &str = "retention.bytes";
pub const CLEANUP_POLICY: &str = "cleanup.policy";
pub const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub const UNCLEAN_LEADER_ELECTION: &str = "unclean.leader.election.enable";
pub const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub const REMOTE_STORAGE: &str = "remote.storage.enable";
pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const LOG_APPEND_TIME: &str = "LogAppendTime";
/// In a list of config keys to describe, this selects every config that is overridden on the topic.
pub const ALL_OVERRIDES: &str = "*";

/// The config keys that an EventStream sets through a dedicated spec field, each with that field.
pub const KEYS_WITH_FIELDS: &[(&str, &str)] = &[
    (RETENTION_MS, "retention"),
    (CLEANUP_POLICY, "type"),
    (MIN_INSYNC_REPLICAS, "minInSyncReplicas"),
    ("partitions", "partitions"),
    ("num.partitions", "partitions"),
    ("replicas", "replicas"),
    ("replication.factor", "replicas"),
    ("default.replication.factor", "replicas"),
];

/// Kafka's protocol encodes a string's length as an int16, so a longer string would corrupt the whole request.
pub const MAX_STRING_BYTES: usize = 32_767;

/// The durations or sizes that can be rendered for `key`. -1 means "no limit" only where the range includes it. A
/// positive minimum depends on the Kafka release, so a waivable rule checks it.
fn get_renderable_range(key: &str) -> RangeInclusive<i64> {
    find_definition(key).map_or(0..=i64::MAX, |definition| 0.min(*definition.range.start())..=*definition.range.end())
}

pub fn find_value_type(key: &str) -> Option<ConfigValueType> {
    Some(find_definition(key)?.value_type)
}

/// Converts a manifest's `value` to the string that Kafka expects for `key`. The error describes the valid values.
pub fn render_config_value(key: &str, value: &Value) -> Result<String, String> {
    let render_scalar = |value: &Value| match value {
        Value::String(text) if !text.contains(char::is_control) => Some(text.trim().to_owned()),
        Value::Bool(flag) => Some(flag.to_string()),
        // YAML tools serialize large integers as floats, such as `6.048e+08`.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let text = match value {
        Value::Array(items) => items.iter().map(render_scalar).collect::<Option<Vec<_>>>().map(|items| items.join(",")),
        _ => render_scalar(value),
    }
    .filter(|text| text.len() <= MAX_STRING_BYTES)
    .ok_or("a single-line string below 32 KiB, a number, a boolean or a list of them")?;
    let (integer, bounds) = (text.parse::<i64>().ok(), get_renderable_range(key));
    let within_bounds =
        |number: Option<i64>| number.filter(|number| bounds.contains(number)).map(|number| number.to_string());
    let (rendered, expected) = match find_value_type(key) {
        None | Some(List) => return Ok(text),
        Some(Boolean) => {
            (text.to_lowercase().parse::<bool>().ok().map(|flag| flag.to_string()), "true or false".into())
        }
        Some(Integer) => (integer.map(|number| number.to_string()), "an integer".into()),
        Some(Millis) => {
            let encode_forever = |millis: i64| if bounds.contains(&millis) { millis } else { normalize_limit(millis) };
            let millis = integer.or_else(|| DurationString(text).parse_millis().ok().map(encode_forever));
            (within_bounds(millis), "milliseconds, a duration such as `1h`, or `forever`".into())
        }
        Some(Bytes) => {
            let expected = if *bounds.end() < i64::MAX { "below `2Gi`" } else { "such as `1Gi`" };
            let bytes = integer.or_else(|| Size::Text(text).parse_bytes().ok());
            (within_bounds(bytes), format!("bytes, or a size {expected}"))
        }
        Some(Ratio) => {
            let ratio = text.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            (ratio.map(|ratio| ratio.to_string()), "a number from 0 to 1".into())
        }
        Some(OneOf(choices)) => {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
            (choice.map(|choice| (*choice).to_owned()), format!("one of {}", choices.join(", ")))
        }
    };
    rendered.ok_or(expected)
}

/// Converts a config value from Kafka to a manifest value: an integer, a boolean or a string.
pub fn to_manifest_value(text: &str) -> Value {
    serde_json::from_str(text)
        .ok()
        .filter(|value: &Value| value.is_i64() || value.is_boolean())
        .unwrap_or_else(|| text.into())
}

/// Whether Kafka treats `left` and `right` as the same value of `key`. A vendor's key has no known type, so its values
/// are compared as the first type that they parse as.
pub fn is_same_value(key: &str, left: &str, right: &str) -> bool {
    if left == right {
        return true;
    }
    let (left, right) = (left.trim(), right.trim());
    let as_integers = || left.parse::<i64>().ok().zip(right.parse::<i64>().ok()).map(|(left, right)| left == right);
    let as_floats = || left.parse::<f64>().ok().zip(right.parse::<f64>().ok()).map(|(left, right)| left == right);
    let as_booleans = || left.to_lowercase().parse::<bool>().ok().map(|_| left.eq_ignore_ascii_case(right));
    match find_value_type(key) {
        Some(List) => parse_list(left) == parse_list(right),
        Some(OneOf(_)) => left == right,
        _ => as_integers()
            .or_else(as_floats)
            .or_else(as_booleans)
            .unwrap_or_else(|| parse_list(left) == parse_list(right)),
    }
}

/// Parses a comma-separated config value, such as that of `cleanup.policy`.
pub fn parse_list(list: &str) -> BTreeSet<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// A parsed `cleanup.policy`. Kafka allows both policies together, and neither.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CleanupPolicy {
    /// Kafka keeps only the latest record of each key.
    pub compacts: bool,
    /// Kafka deletes records by age and size.
    pub deletes: bool,
}

impl CleanupPolicy {
    pub const COMPACT_ONLY: Self = Self { compacts: true, deletes: false };

    pub fn parse(value: &str) -> Self {
        let has_policy = |name: &str| value.split(',').any(|item| item.trim() == name);
        Self { compacts: has_policy("compact"), deletes: has_policy("delete") }
    }

    /// Parses the `cleanup.policy` of `config`, if it has one.
    pub fn from_config(config: &TopicConfig) -> Option<Self> {
        config.get(CLEANUP_POLICY).map(|value| Self::parse(value))
    }
}

/// Whether `key` is a throttle that a partition reassignment sets while it runs.
pub fn is_replication_throttle(key: &str) -> bool {
    key.ends_with(".throttled.replicas")
}

/// Maps Kafka's "no limit" to `i64::MAX`, so that retention times and sizes compare by how much they retain.
pub fn normalize_limit(limit: i64) -> i64 {
    if limit <= FOREVER { i64::MAX } else { limit }
}

/// Returns the limit that retains more.
pub fn max_limit(left: i64, right: i64) -> i64 {
    std::cmp::max_by_key(left, right, |limit| normalize_limit(*limit))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_rendered_by_their_kafka_type() {
        for (key, value, expected) in [
            ("segment.ms", json!("1h"), "3600000"),
            ("segment.ms", json!(6.048e8), "604800000"),
            ("retention.bytes", json!("1Gi"), "1073741824"),
            ("retention.bytes", json!(-1), "-1"),
            ("local.retention.ms", json!("forever"), "-1"),
            ("flush.ms", json!("forever"), "9223372036854775807"),
            ("preallocate", json!("True"), "true"),
            ("compression.type", json!("ZSTD"), "zstd"),
            ("vendor.list", json!(["a", 1, true]), "a,1,true"),
        ] {
            assert_eq!(render_config_value(key, &value).as_deref(), Ok(expected), "{key}");
        }
        for (key, value) in [
            ("segment.ms", json!("soon")),
            ("preallocate", json!(1)),
            ("vendor", json!({"a": 1})),
            ("segment.bytes", json!("2Gi")),
            ("segment.ms", json!(-1)),
            ("vendor", json!("x".repeat(40_000))),
        ] {
            assert!(render_config_value(key, &value).is_err(), "{key}");
        }
    }

    #[test]
    fn a_cleanup_policy_is_parsed_as_a_list() {
        for (value, compacts, deletes) in
            [("compact", true, false), ("delete, compact", true, true), ("", false, false), ("compacted", false, false)]
        {
            assert_eq!(CleanupPolicy::parse(value), CleanupPolicy { compacts, deletes }, "{value}");
        }
    }

    #[test]
    fn values_are_compared_by_their_kafka_type() {
        assert!(is_same_value(CLEANUP_POLICY, "delete, compact", "compact,delete"));
        assert!(is_same_value("min.cleanable.dirty.ratio", "0.0001", "1.0E-4"));
        assert!(is_same_value("preallocate", "TRUE", "true"));
        assert!(!is_same_value(CLEANUP_POLICY, "delete", "compact,delete"));
        assert!(!is_same_value("flush.ms", "9223372036854775807", "9223372036854775806"));
    }
}
