//! Every topic config of Apache Kafka 4.4, with its valid values and whether a change of it can lose records.

use std::ops::RangeInclusive;

use ConfigValueType::{Boolean, Bytes, Integer, List, Millis, OneOf, Ratio};
use LossRisk::{IfChanged, IfLowered, IfLoweredAndCompacted, IfSetTo, Never};

use super::{
    CLEANUP_POLICY, LOG_APPEND_TIME, MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, REMOTE_STORAGE, RETENTION_BYTES,
    RETENTION_MS, TIMESTAMP_TYPE, UNCLEAN_LEADER_ELECTION,
};

/// The type of a topic config's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigValueType {
    Boolean,
    Integer,
    Millis,
    Bytes,
    Ratio,
    List,
    OneOf(&'static [&'static str]),
}

/// Which change of a config can remove or hide records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossRisk {
    /// The config affects performance or rejects new records, or only times a deletion that another config permits.
    Never,
    IfChanged,
    /// -1 is the highest value.
    IfLowered,
    IfLoweredAndCompacted,
    IfSetTo(&'static str),
}

/// One topic config.
pub struct ConfigDefinition {
    pub key: &'static str,
    pub value_type: ConfigValueType,
    /// The values that Kafka accepts, if they are integers.
    pub range: RangeInclusive<i64>,
    pub loss_risk: LossRisk,
    /// The broker configs that supply its default, if their names differ from `key`.
    pub broker_keys: &'static [&'static str],
}

const ANY: RangeInclusive<i64> = i64::MIN..=i64::MAX;
const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;

macro_rules! definitions {
    ($($key:expr, $value_type:expr, $range:expr, $loss_risk:expr $(, $broker_key:literal)*;)*) => {
        &[$(ConfigDefinition {
            key: $key,
            value_type: $value_type,
            range: $range,
            loss_risk: $loss_risk,
            broker_keys: &[$($broker_key),*],
        }),*]
    };
}

pub const TOPIC_CONFIGS: &[ConfigDefinition] = definitions! {
    CLEANUP_POLICY, List, ANY, IfChanged, "log.cleanup.policy";
    // Kafka rejects level 0.
    "compression.gzip.level", Integer, -1..=9, Never;
    "compression.lz4.level", Integer, 1..=17, Never;
    "compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), ANY, Never;
    "compression.zstd.level", Integer, -131_072..=22, Never;
    "delete.retention.ms", Millis, 0..=LONG, IfLoweredAndCompacted, "log.cleaner.delete.retention.ms";
    // Without it, a share group's dead letters aren't written.
    "errors.deadletterqueue.group.enable", Boolean, ANY, IfSetTo("false");
    "file.delete.delay.ms", Millis, 0..=LONG, Never, "log.segment.delete.delay.ms";
    "flush.messages", Integer, 1..=LONG, Never, "log.flush.interval.messages";
    "flush.ms", Millis, 0..=LONG, Never, "log.flush.interval.ms";
    "follower.replication.throttled.replicas", List, ANY, Never;
    "index.interval.bytes", Bytes, 0..=INT, Never, "log.index.interval.bytes";
    "leader.replication.throttled.replicas", List, ANY, Never;
    // Kafka deletes a local segment only after it has copied it to remote storage.
    "local.retention.bytes", Bytes, -2..=LONG, Never, "log.local.retention.bytes";
    "local.retention.ms", Millis, -2..=LONG, Never, "log.local.retention.ms";
    "max.compaction.lag.ms", Millis, 1..=LONG, IfLoweredAndCompacted, "log.cleaner.max.compaction.lag.ms";
    // A lookup by timestamp fails on a stored record above the limit.
    "max.decompressed.message.bytes", Bytes, 1..=INT - 8, IfLowered;
    MAX_MESSAGE_BYTES, Bytes, 0..=INT, Never, "message.max.bytes";
    "message.timestamp.after.max.ms", Millis, 0..=LONG, Never, "log.message.timestamp.after.max.ms";
    "message.timestamp.before.max.ms", Millis, 0..=LONG, Never, "log.message.timestamp.before.max.ms";
    // With CreateTime, a record that arrives with an old timestamp expires early.
    TIMESTAMP_TYPE, OneOf(&["CreateTime", LOG_APPEND_TIME]), ANY, IfSetTo("CreateTime"), "log.message.timestamp.type";
    "min.cleanable.dirty.ratio", Ratio, ANY, IfLoweredAndCompacted, "log.cleaner.min.cleanable.ratio";
    "min.compaction.lag.ms", Millis, 0..=LONG, IfLoweredAndCompacted, "log.cleaner.min.compaction.lag.ms";
    // It applies only to new records, and WEIR-DURABILITY sets its minimum.
    MIN_INSYNC_REPLICAS, Integer, 1..=INT, Never;
    "preallocate", Boolean, ANY, Never, "log.preallocate";
    "remote.copy.lag.bytes", Bytes, -1..=LONG, Never;
    "remote.copy.lag.ms", Millis, -1..=LONG, Never;
    "remote.log.copy.disable", Boolean, ANY, Never;
    // It takes effect only when `remote.storage.enable` becomes false.
    "remote.log.delete.on.disable", Boolean, ANY, Never;
    REMOTE_STORAGE, Boolean, ANY, IfSetTo("false");
    RETENTION_BYTES, Bytes, ANY, IfLowered, "log.retention.bytes";
    RETENTION_MS, Millis, -1..=LONG, IfLowered, "log.retention.ms", "log.retention.minutes", "log.retention.hours";
    "segment.bytes", Bytes, 1_048_576..=INT, Never, "log.segment.bytes";
    "segment.index.bytes", Bytes, 4..=INT, Never, "log.index.size.max.bytes";
    "segment.jitter.ms", Millis, 0..=LONG, Never, "log.roll.jitter.ms", "log.roll.jitter.hours";
    "segment.ms", Millis, 1..=LONG, Never, "log.roll.ms", "log.roll.hours";
    UNCLEAN_LEADER_ELECTION, Boolean, ANY, IfSetTo("true");
};

/// Returns `None` for a config that Apache Kafka doesn't have, such as a vendor's.
pub fn find_definition(key: &str) -> Option<&'static ConfigDefinition> {
    TOPIC_CONFIGS.iter().find(|definition| definition.key == key)
}
