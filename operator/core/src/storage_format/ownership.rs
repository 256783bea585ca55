//! The stored form of the ownership record of a stream, a subscription or an account.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::acl::{StoredAcl, StoredClaim};
use super::credential::StoredCredential;
use super::deletion::StoredDeletion;
use super::identity::{StoredAccount, StoredObjectId};
use super::topic::{StoredTopic, needs_version_2};
use super::{DecodeError, VERSION_1, VERSION_2, convert_all, decode_spec, decode_value, stored_structs};
use crate::domain::{Kind, Spec};
use crate::ledger::{OwnershipRecord, PendingGroup};

stored_structs! {
    struct StoredRecord {
        #[serde(rename = "version")]
        version: u32,
        #[serde(rename = "owner")]
        owner: StoredObjectId,
        #[serde(rename = "spec")]
        spec: StoredSpec,
        /// Since version 2.
        #[serde(rename = "piiPending")]
        pii_pending: bool,
        #[serde(rename = "topics")]
        topics: BTreeMap<String, StoredTopic>,
        #[serde(rename = "acls")]
        acls: Vec<StoredAcl>,
        #[serde(rename = "revoking")]
        revoking_acls: Vec<StoredAcl>,
        /// Since version 2.
        #[serde(rename = "retiring")]
        retiring_acls: Vec<StoredRetiringAcl>,
        /// Since version 2.
        #[serde(rename = "pendingGroups")]
        pending_groups: BTreeMap<String, StoredPendingGroup>,
        #[serde(rename = "claims")]
        claims: Vec<StoredClaim>,
        #[serde(rename = "principals")]
        principals: BTreeMap<Arc<str>, StoredAccount>,
        #[serde(rename = "login")]
        credential: Option<StoredCredential>,
                /// Since version 2.
        #[serde(rename = "userQuotas")]
        quotas: BTreeMap<String, BTreeMap<String, String>>,
#[serde(rename = "lost")]
        lost_topics: Vec<String>,
        #[serde(rename = "releasing")]
        active_confirmations: Vec<String>,
        #[serde(rename = "spent")]
        used_confirmations: Vec<String>,
        #[serde(rename = "ending")]
        deletion: Option<StoredDeletion>,
    }

    struct StoredRetiringAcl {
        #[serde(rename = "acl")]
        acl: StoredAcl,
        #[serde(rename = "since")]
        since: Timestamp,
    }

    struct StoredPendingGroup {
        #[serde(rename = "previousGroup")]
        previous_group: String,
        #[serde(rename = "copied")]
        is_copied: bool,
    }
}

#[derive(Serialize, Deserialize)]
enum StoredSpec {
    #[serde(rename = "EventStream")]
    EventStream(Box<RawValue>),
    #[serde(rename = "EventSubscription")]
    EventSubscription(Box<RawValue>),
    #[serde(rename = "KafkaAccount")]
    KafkaAccount(Box<RawValue>),
}

pub(crate) fn encode_record(record: OwnershipRecord) -> serde_json::Result<Vec<u8>> {
    let version = select_version(&record);
    let OwnershipRecord {
        owner,
        spec,
        pii_pending,
        topics,
        acls,
        revoking_acls,
        retiring_acls,
        pending_groups,
        claims,
        principals,
        credential,
        quotas,
        lost_topics,
        active_confirmations,
        used_confirmations,
        deletion,
    } = record;
    let spec = match spec {
        Spec::EventStream(spec) => StoredSpec::EventStream(to_raw_value(&spec)?),
        Spec::EventSubscription(spec) => StoredSpec::EventSubscription(to_raw_value(&spec)?),
        Spec::KafkaAccount(spec) => StoredSpec::KafkaAccount(to_raw_value(&spec)?),
    };
    serde_json::to_vec(&StoredRecord {
        version,
        owner: owner.into(),
        spec,
        pii_pending,
        topics: convert_values(topics),
        retiring_acls: retiring_acls
            .into_iter()
            .map(|(acl, since)| StoredRetiringAcl { acl: acl.into(), since })
            .collect(),
        pending_groups: convert_values(pending_groups),
        acls: convert_all(acls),
        revoking_acls: convert_all(revoking_acls),
        claims: convert_all(claims),
        principals: convert_values(principals),
        credential: credential.map(Into::into),
        quotas,
        lost_topics: convert_all(lost_topics),
        active_confirmations: convert_all(active_confirmations),
        used_confirmations: convert_all(used_confirmations),
        deletion: deletion.map(Into::into),
    })
}

fn select_version(record: &OwnershipRecord) -> u32 {
    // The first release would lower the highest `passwordVersion` so far to the spec's.
    let has_reverted_password_version = record
        .spec
        .as_account()
        .zip(record.credential.as_ref())
        .is_some_and(|(spec, credential)| credential.password_version > spec.password_version.unwrap_or(1));
    // The first release would take `{ordinal}` for a part of a topic's name.
    let consumer_retries = record.spec.consumers().iter().map(|consumer| &consumer.retry);
    let mut retries = record.spec.as_stream().map(|stream| &stream.retry).into_iter().chain(consumer_retries).flatten();
    let has_ordinal =
        retries.any(|retry| retry.retry_suffix.as_ref().is_some_and(|suffix| suffix.contains("{ordinal}")));
    let has_later_keys = record.pii_pending
        || has_ordinal
        || !record.retiring_acls.is_empty()
        || !record.pending_groups.is_empty()
        || !record.quotas.is_empty()
        || record.spec.as_account().is_some_and(|spec| spec.quotas.is_some() || spec.secret_template.is_some())
        || record.credential.as_ref().is_some_and(|owned| owned.credential.secret_template != Default::default())
        || record.spec.consumers().iter().any(|consumer| consumer.previous_group.is_some())
        || record.topics.values().any(needs_version_2);
    if has_later_keys || has_reverted_password_version { VERSION_2 } else { VERSION_1 }
}

pub(super) fn decode_record(value: &[u8]) -> Result<OwnershipRecord, DecodeError> {
    let StoredRecord {
        version: _,
        owner,
        spec,
        pii_pending,
        topics,
        acls,
        revoking_acls,
        retiring_acls,
        pending_groups,
        claims,
        principals,
        credential,
        quotas,
        lost_topics,
        active_confirmations,
        used_confirmations,
        deletion,
    } = decode_value(value)?;
    let spec = match spec {
        StoredSpec::EventStream(json) => Spec::EventStream(decode_spec(Kind::EventStream, &json)?),
        StoredSpec::EventSubscription(json) => Spec::EventSubscription(decode_spec(Kind::EventSubscription, &json)?),
        StoredSpec::KafkaAccount(json) => Spec::KafkaAccount(decode_spec(Kind::KafkaAccount, &json)?),
    };
    let topics = topics.into_iter().map(|(name, topic)| Ok((name, topic.try_into()?)));
    Ok(OwnershipRecord {
        owner: owner.into(),
        spec,
        pii_pending,
        topics: topics.collect::<Result<_, DecodeError>>()?,
        retiring_acls: retiring_acls.into_iter().map(|StoredRetiringAcl { acl, since }| (acl.into(), since)).collect(),
        pending_groups: convert_values(pending_groups),
        acls: convert_all(acls),
        revoking_acls: convert_all(revoking_acls),
        claims: convert_all(claims),
        principals: convert_values(principals),
        credential: credential.map(TryInto::try_into).transpose()?,
        quotas,
        lost_topics: convert_all(lost_topics),
        active_confirmations: convert_all(active_confirmations),
        used_confirmations: convert_all(used_confirmations),
        deletion: deletion.map(TryInto::try_into).transpose()?,
    })
}

impl From<PendingGroup> for StoredPendingGroup {
    fn from(PendingGroup { previous_group, is_copied }: PendingGroup) -> Self {
        Self { previous_group, is_copied }
    }
}

impl From<StoredPendingGroup> for PendingGroup {
    fn from(StoredPendingGroup { previous_group, is_copied }: StoredPendingGroup) -> Self {
        Self { previous_group, is_copied }
    }
}

fn convert_values<Key: Ord, From: Into<To>, To>(map: BTreeMap<Key, From>) -> BTreeMap<Key, To> {
    map.into_iter().map(|(key, value)| (key, value.into())).collect()
}
