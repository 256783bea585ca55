//! The stored form of a topic that weir owns.

use std::collections::BTreeMap;
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;
use weir_crds::TopicRole;

use super::{DecodeError, convert_all, stored_enum, stored_structs};
use crate::domain::ChainConsumer;
use crate::ledger::{OwnedTopic, TopicLifecycle, UnappliedConfig};

stored_structs! {
    pub(super) struct StoredTopic {
        #[serde(rename = "id")]
        id: Option<String>,
        #[serde(rename = "role")]
        role: StoredTopicRole,
        #[serde(rename = "partitions")]
        partition_count: i32,
        #[serde(rename = "replicas")]
        replication_factor: i32,
        #[serde(rename = "config")]
        config: ArcIntern<BTreeMap<String, String>>,
        /// Since version 2.
        #[serde(rename = "unmanagedConfig")]
        unmanaged_config: BTreeMap<String, String>,
        /// Since version 2.
        #[serde(rename = "unappliedConfigs")]
        unapplied_configs: Vec<StoredUnappliedConfig>,
        #[serde(rename = "messageBytes")]
        max_message_bytes: Option<i64>,
        #[serde(rename = "reader")]
        consumer: Option<StoredChainConsumer>,
        /// Since version 2.
        #[serde(rename = "holdsOtherPii")]
        contains_other_pii: bool,
        /// Since version 2.
        #[serde(rename = "retiredDlq")]
        is_retired_dlq: bool,
        /// Since version 2.
        #[serde(rename = "adopted")]
        is_adopted: bool,
        #[serde(rename = "adopting")]
        is_adopting: bool,
        #[serde(rename = "remaking")]
        is_recreating: bool,
        #[serde(rename = "since")]
        owned_since: Timestamp,
    }

    struct StoredUnappliedConfig {
        #[serde(rename = "key")]
        key: String,
        #[serde(rename = "value")]
        value: String,
        #[serde(rename = "rejected")]
        is_rejected: bool,
    }

    struct StoredChainConsumer {
        #[serde(rename = "group")]
        group: String,
        #[serde(rename = "tierGroup")]
        retry_group: String,
        #[serde(rename = "principal")]
        principal: Arc<str>,
    }
}

stored_enum!(StoredTopicRole for TopicRole {
    Main => "Main",
    Retry => "Retry",
    DeadLetter => "DeadLetter",
    Retired => "Retired",
});

/// Whether `topic` is stored with a key of version 2.
pub(super) fn needs_version_2(topic: &OwnedTopic) -> bool {
    topic.is_adopted
        || topic.contains_other_pii
        || topic.is_retired_dlq
        || !topic.unmanaged_config.is_empty()
        || !topic.unapplied_configs.is_empty()
}

impl From<OwnedTopic> for StoredTopic {
    fn from(value: OwnedTopic) -> Self {
        let OwnedTopic {
            lifecycle,
            role,
            partition_count,
            replication_factor,
            config,
            unmanaged_config,
            unapplied_configs,
            max_message_bytes,
            consumer,
            contains_other_pii,
            is_retired_dlq,
            is_adopted,
            is_adopting,
            owned_since,
        } = value;
        let (id, is_recreating) = match lifecycle {
            TopicLifecycle::Creating => (None, false),
            TopicLifecycle::Created { id } => (Some(id), false),
            TopicLifecycle::Recreating { lost_id } => (Some(lost_id), true),
        };
        Self {
            id,
            role: role.into(),
            partition_count,
            replication_factor,
            config,
            unmanaged_config,
            unapplied_configs: convert_all(unapplied_configs),
            max_message_bytes,
            consumer: consumer.map(Into::into),
            contains_other_pii,
            is_retired_dlq,
            is_adopted,
            is_adopting,
            is_recreating,
            owned_since,
        }
    }
}

impl TryFrom<StoredTopic> for OwnedTopic {
    type Error = DecodeError;

    fn try_from(value: StoredTopic) -> Result<Self, DecodeError> {
        let StoredTopic {
            id,
            role,
            partition_count,
            replication_factor,
            config,
            unmanaged_config,
            unapplied_configs,
            max_message_bytes,
            consumer,
            contains_other_pii,
            is_retired_dlq,
            is_adopted,
            is_adopting,
            is_recreating,
            owned_since,
        } = value;
        let lifecycle = match (id, is_recreating) {
            (None, false) => TopicLifecycle::Creating,
            (Some(id), false) => TopicLifecycle::Created { id },
            (Some(lost_id), true) => TopicLifecycle::Recreating { lost_id },
            (None, true) => return Err(DecodeError::UnsupportedContent),
        };
        Ok(Self {
            lifecycle,
            role: role.into(),
            partition_count,
            replication_factor,
            config,
            unmanaged_config,
            unapplied_configs: convert_all(unapplied_configs),
            max_message_bytes,
            consumer: consumer.map(Into::into),
            contains_other_pii,
            is_retired_dlq,
            is_adopted,
            is_adopting,
            owned_since,
        })
    }
}

impl From<UnappliedConfig> for StoredUnappliedConfig {
    fn from(unapplied: UnappliedConfig) -> Self {
        let UnappliedConfig { key, value, is_rejected } = unapplied;
        Self { key, value, is_rejected }
    }
}

impl From<StoredUnappliedConfig> for UnappliedConfig {
    fn from(stored: StoredUnappliedConfig) -> Self {
        let StoredUnappliedConfig { key, value, is_rejected } = stored;
        Self { key, value, is_rejected }
    }
}

impl From<ChainConsumer> for StoredChainConsumer {
    fn from(value: ChainConsumer) -> Self {
        let ChainConsumer { group, retry_group, principal } = value;
        Self { group, retry_group, principal }
    }
}

impl From<StoredChainConsumer> for ChainConsumer {
    fn from(value: StoredChainConsumer) -> Self {
        let StoredChainConsumer { group, retry_group, principal } = value;
        Self { group, retry_group, principal }
    }
}
