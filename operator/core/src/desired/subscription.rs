//! Resolves an EventSubscription as the stream that it consumes. Every property of that stream comes from the stream's
//! ownership record.

use std::sync::LazyLock;

use weir_crds::{EventStreamSpec, EventSubscriptionSpec};

use super::chain::resolve_subscriber;
use super::stream::{ResolvedStream, StreamRelation};
use crate::config::cluster::Cluster;
use crate::domain::topic_config::{MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_MS};
use crate::domain::{ReconcileKey, ServiceAccountId, Spec};
use crate::ledger::OwnershipIndex;
use crate::ledger::OwnershipRecord;

static DEFAULT_STREAM_SPEC: LazyLock<EventStreamSpec> = LazyLock::new(EventStreamSpec::default);

/// Returns the record of the stream that `spec` subscribes to, if its `subscribers` authorizes the account. A deleted
/// stream authorizes its subscribers until its ACLs are revoked.
pub fn find_authorizing_stream<'a>(
    spec: &EventSubscriptionSpec,
    namespace: &str,
    ownership: &'a OwnershipIndex,
) -> Option<&'a OwnershipRecord> {
    let record = ownership.get(&ReconcileKey::for_stream(&spec.topic)).filter(|record| !record.is_revoked())?;
    let account = ServiceAccountId::new(namespace, &spec.consumer.service_account);
    is_account_authorized(record.spec.as_stream()?, &account).then_some(record)
}

/// Whether the `subscribers` of `stream` authorize `account`.
pub fn is_account_authorized(stream: &EventStreamSpec, account: &ServiceAccountId) -> bool {
    list_covering_entries(&account.to_string()).any(|covering| stream.subscribers.iter().any(|entry| entry == covering))
}

/// Whether `spec` is a subscription whose stream doesn't exist or doesn't authorize it.
pub fn is_unauthorized(spec: &Spec, namespace: &str, ownership: &OwnershipIndex) -> bool {
    spec.as_subscription().is_some_and(|spec| find_authorizing_stream(spec, namespace, ownership).is_none())
}

/// The entries of `subscribers` that authorize every account that `entry` does.
pub fn list_covering_entries(entry: &str) -> impl Iterator<Item = &str> {
    let namespace = entry.split_once('/').map(|(namespace, _)| namespace);
    ["*", entry].into_iter().chain(namespace)
}

impl<'a> ResolvedStream<'a> {
    pub fn from_subscription(
        spec: &'a EventSubscriptionSpec,
        namespace: &'a str,
        cluster: &Cluster,
        ownership: &'a OwnershipIndex,
    ) -> Self {
        let stream_record = find_authorizing_stream(spec, namespace, ownership);
        let stream_spec = stream_record.and_then(|record| record.spec.as_stream());
        let mut stream = Self {
            role: if stream_spec.is_some() { StreamRelation::Subscriber } else { StreamRelation::Unauthorized },
            topic: &spec.topic,
            adopt: spec.adopt,
            pii: stream_record.is_some_and(OwnershipRecord::is_pii),
            ..Self::without_grantees(stream_spec.unwrap_or(&DEFAULT_STREAM_SPEC), namespace, cluster)
        };
        // The chain follows the recorded state of the main topic, which differs from the spec after a held change or an
        // adoption.
        if let Some((_, main_topic)) = stream_record.and_then(OwnershipRecord::main_topic) {
            (stream.partition_count, stream.replication_factor) =
                (main_topic.partition_count, main_topic.replication_factor);
            stream.retention_ms =
                main_topic.config.get(RETENTION_MS).and_then(|value| value.parse().ok()).unwrap_or(stream.retention_ms);
            stream.config.extend(
                main_topic.config.get_key_value(MIN_INSYNC_REPLICAS).map(|(key, value)| (key.clone(), value.clone())),
            );
            stream
                .config
                .extend(main_topic.max_message_bytes.map(|bytes| (MAX_MESSAGE_BYTES.to_owned(), bytes.to_string())));
        }
        stream.consumers.push(resolve_subscriber(&stream, &spec.consumer, cluster));
        stream
    }
}
