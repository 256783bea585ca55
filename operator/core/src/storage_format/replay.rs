//! The stored form of a replay's progress.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use weir_crds::DeadLetterReplaySpec;

use super::identity::StoredObjectId;
use super::{DecodeError, VERSION_1, VERSION_2, convert_all, decode_spec, decode_value, stored_structs};
use crate::domain::{Kind, ObjectId};
use crate::jobs::replay::{OffsetRange, ReplayProgress};
use crate::monitoring::dead_letter::ErrorCounts;

stored_structs! {
    struct StoredProgress {
        #[serde(rename = "version")]
        version: u32,
        #[serde(rename = "owner")]
        owner: StoredObjectId,
        #[serde(rename = "spec")]
        spec: Box<RawValue>,
        #[serde(rename = "source")]
        source: String,
        #[serde(rename = "sourceId")]
        source_id: String,
        #[serde(rename = "target")]
        target: String,
        #[serde_with(skip_apply)]
        #[serde(rename = "spans")]
        ranges: Vec<StoredOffsetRange>,
        #[serde(rename = "records")]
        record_count: i64,
        #[serde(rename = "replayedBefore")]
        duplicate_count: i64,
        /// Since version 2.
        #[serde(rename = "skippedOtherTopic")]
        skipped_other_topic_count: Option<i64>,
        #[serde_with(skip_apply)]
        #[serde(rename = "errors")]
        error_counts: BTreeMap<String, i64>,
    }

    struct StoredOffsetRange {
        #[serde(rename = "start")]
        start: i64,
        #[serde(rename = "next")]
        next: i64,
        #[serde(rename = "end")]
        end: i64,
    }
}

impl ReplayProgress {
    /// The same namespace, name and spec is the same replay, even if the object is created again.
    pub fn build_log_key(owner: &ObjectId, spec: &DeadLetterReplaySpec) -> String {
        format!("{} {}", owner.qualified_name(), serde_json::to_string(spec).unwrap_or_default())
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let Self {
            owner,
            spec,
            source,
            source_id,
            target,
            ranges,
            record_count,
            duplicate_count,
            skipped_other_topic_count,
            error_counts,
        } = self.clone();
        serde_json::to_vec(&StoredProgress {
            version: if skipped_other_topic_count > 0 || spec.queue.is_some() { VERSION_2 } else { VERSION_1 },
            owner: owner.into(),
            spec: to_raw_value(&spec)?,
            source,
            source_id,
            target,
            ranges: convert_all(ranges),
            record_count,
            duplicate_count,
            skipped_other_topic_count: (skipped_other_topic_count > 0).then_some(skipped_other_topic_count),
            error_counts: error_counts.0,
        })
    }

    pub fn decode(value: &[u8]) -> Result<Self, DecodeError> {
        let StoredProgress {
            version: _,
            owner,
            spec,
            source,
            source_id,
            target,
            ranges,
            record_count,
            duplicate_count,
            skipped_other_topic_count,
            error_counts,
        } = decode_value(value)?;
        Ok(Self {
            owner: owner.into(),
            spec: decode_spec(Kind::DeadLetterReplay, &spec)?,
            source,
            source_id,
            target,
            ranges: convert_all(ranges),
            record_count,
            duplicate_count,
            skipped_other_topic_count: skipped_other_topic_count.unwrap_or_default(),
            error_counts: ErrorCounts(error_counts),
        })
    }
}

impl From<OffsetRange> for StoredOffsetRange {
    fn from(value: OffsetRange) -> Self {
        let OffsetRange { start, next, end } = value;
        Self { start, next, end }
    }
}

impl From<StoredOffsetRange> for OffsetRange {
    fn from(value: StoredOffsetRange) -> Self {
        let StoredOffsetRange { start, next, end } = value;
        Self { start, next, end }
    }
}
