//! Lists the active streams and subscriptions in the ledger, with their consumer groups. Lag monitoring, replays, `weir
//! dlq` and `weir export` use this.

use crate::config::cluster::Cluster;
use crate::desired::{ResolvedConsumer, ResolvedStream, StreamRelation, resolve_stream};
use crate::domain::ReconcileKey;
use crate::ledger::OwnershipIndex;
use crate::ledger::{OwnedTopic, OwnershipRecord};

/// A stream or a subscription that is applied, not deleted, and authorized.
pub struct ActiveStream<'a> {
    pub key: &'a ReconcileKey,
    pub record: &'a OwnershipRecord,
    pub stream: ResolvedStream<'a>,
    ownership: &'a OwnershipIndex,
}

/// Lists every active stream and subscription in `ownership`.
pub fn list_all<'a>(ownership: &'a OwnershipIndex, cluster: &'a Cluster) -> impl Iterator<Item = ActiveStream<'a>> {
    ownership.records().filter_map(|(key, record)| ActiveStream::new(key, record, ownership, cluster))
}

/// Lists the active stream of `topic`, followed by its active subscriptions.
pub fn list_by_topic<'a>(
    topic: &str,
    ownership: &'a OwnershipIndex,
    cluster: &'a Cluster,
) -> impl Iterator<Item = ActiveStream<'a>> {
    ownership
        .list_stream_and_subscriptions(topic)
        .filter_map(|(key, record)| ActiveStream::new(key, record, ownership, cluster))
}

impl<'a> ActiveStream<'a> {
    fn new(
        key: &'a ReconcileKey,
        record: &'a OwnershipRecord,
        ownership: &'a OwnershipIndex,
        cluster: &Cluster,
    ) -> Option<Self> {
        let stream = resolve_stream(&record.spec, &record.owner.namespace, cluster, ownership)?;
        let is_active =
            record.deletion.is_none() && !record.is_access_revoked() && stream.role != StreamRelation::Unauthorized;
        is_active.then_some(Self { key, record, stream, ownership })
    }

    /// Returns the ledger's state of `topic`, if that topic has been created.
    pub fn find_created_topic(&self, topic: &str) -> Option<&'a OwnedTopic> {
        self.ownership.find_topic_owner(topic)?.1.topics.get(topic).filter(|owned| owned.id().is_some())
    }

    /// Returns the name and the state of `consumer`'s DLQ, if that topic has been created.
    pub fn find_dlq(&self, consumer: &'a ResolvedConsumer<'_>) -> Option<(&'a str, &'a OwnedTopic)> {
        let name = &consumer.chain_topics().last()?.name;
        Some((name, self.find_created_topic(name)?))
    }
}
