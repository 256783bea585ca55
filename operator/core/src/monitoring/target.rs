//! The consumer groups and topics to monitor, their offset queries, and the offset ranges that the responses define.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::cluster::Cluster;
use crate::desired::ResolvedConsumer;
use crate::desired::active_stream::{self, ActiveStream};
use crate::domain::topic_config::{CleanupPolicy, LOG_APPEND_TIME, RETENTION_MS, TIMESTAMP_TYPE};
use crate::domain::{Failure, OffsetQuery, OffsetSpec, PartitionRange, ReconcileKey};
use crate::ledger::{OwnedTopic, OwnershipIndex};

pub(super) const HOUR_MS: i64 = 3_600_000;

/// The result of each offset query that has been issued so far.
pub type OffsetResponses = BTreeMap<OffsetQuery, Result<Vec<i64>, Failure>>;

/// A consumer group to monitor on one main topic.
#[derive(Clone, Debug)]
pub struct LagTarget {
    pub key: ReconcileKey,
    /// The namespace of the consumer's service account.
    pub namespace: String,
    pub main_topic: ConsumedTopic,
    /// The retry topics of its chain, and those that are retiring.
    pub retry_topics: Vec<ConsumedTopic>,
    pub dlq: Option<MonitoredTopic>,
    pub max_lag: i64,
    pub max_dead_letters_per_hour: i64,
}

/// A topic whose offsets are monitored.
#[derive(Clone, Debug, Default)]
pub struct MonitoredTopic {
    pub name: String,
    pub id: String,
    pub partition_count: i32,
}

/// A topic, and the group that consumes it.
#[derive(Clone, Debug, Default)]
pub struct ConsumedTopic {
    pub topic: MonitoredTopic,
    pub group: String,
    /// For a retry topic, the group of the main topic. Some applications use that one group for the whole chain.
    pub alternative_group: Option<String>,
    /// The age at which an unread record counts as about to expire: 80% of the retention.
    pub expiry_warning_age_ms: Option<i64>,
    /// The age at which an unread record of a retry topic counts as overdue.
    pub overdue_age_ms: Option<i64>,
    /// Kafka deletes records of this topic by age or size, and not only by compaction.
    pub deletes_records: bool,
    /// A declared producer or a replay writes to it in transactions.
    pub has_transactions: bool,
}

/// Lists each (topic, consumer group) pair once, even if both a stream and a subscription declare it.
pub fn list_lag_targets(ownership: &OwnershipIndex, cluster: &Cluster) -> Vec<LagTarget> {
    let mut targets = Vec::new();
    let mut listed_pairs = BTreeSet::new();
    for active in active_stream::list_all(ownership, cluster) {
        let stream = &active.stream;
        let Some(main_topic) = active.find_created_topic(stream.topic) else { continue };
        let deletes_records = CleanupPolicy::from_config(&stream.config).is_some_and(|policy| policy.deletes);
        let retention_ms = find_retention_ms(main_topic).unwrap_or(stream.retention_ms);
        for consumer in &stream.consumers {
            // Until a rename is complete, the previous group does the work.
            let pending = active.record.pending_groups.get(consumer.group);
            let group = pending.map_or(consumer.group, |pending| &pending.previous_group);
            if !listed_pairs.insert((stream.topic, group)) {
                continue;
            }
            targets.push(LagTarget {
                key: active.key.clone(),
                namespace: consumer.grantee.account.namespace.clone(),
                main_topic: ConsumedTopic {
                    topic: MonitoredTopic::new(stream.topic, main_topic),
                    group: group.to_owned(),
                    expiry_warning_age_ms: compute_warning_age_ms(retention_ms).filter(|_| deletes_records),
                    deletes_records,
                    has_transactions: stream.spec.producers.iter().any(|producer| producer.transactional),
                    ..ConsumedTopic::default()
                },
                retry_topics: list_retry_topics(&active, consumer, ownership, cluster),
                dlq: active.find_dlq(consumer).map(|(name, dlq)| MonitoredTopic::new(name, dlq)),
                max_lag: consumer.max_lag(),
                max_dead_letters_per_hour: consumer.max_dead_letters_per_hour(),
            });
        }
    }
    targets
}

fn list_retry_topics(
    active: &ActiveStream<'_>,
    consumer: &ResolvedConsumer<'_>,
    ownership: &OwnershipIndex,
    cluster: &Cluster,
) -> Vec<ConsumedTopic> {
    let declared = consumer.chain_topics().filter_map(|topic| Some((topic.name.as_str(), Some(topic.delay_ms?))));
    let stream_record = active.key.to_stream_key().and_then(|key| ownership.get(&key));
    let records = stream_record.map(|record| &**record).into_iter().chain([active.record]);
    let retiring_acls = records.flat_map(|record| record.retiring_acls.keys());
    let retiring = retiring_acls.filter_map(|acl| Some((acl.resource.as_topic()?, None)));
    let delays_by_topic = BTreeMap::from_iter(retiring.chain(declared));
    let build_topic = |(name, delay_ms): (&str, Option<i64>)| {
        let owned = active.find_created_topic(name).filter(|owned| !owned.is_dlq())?;
        let last_consumer = owned.consumer.as_ref().filter(|last| {
            last.group == consumer.group || Some(&last.group) == consumer.spec.previous_group.as_ref()
        })?;
        // With CreateTime, a retry may carry the timestamp of its original record.
        let has_append_times = owned.find_applied_value(TIMESTAMP_TYPE).is_some_and(|value| value == LOG_APPEND_TIME)
            && consumer.chain.as_ref().is_some_and(|chain| !chain.keeps_settings);
        Some(ConsumedTopic {
            topic: MonitoredTopic::new(name, owned),
            group: last_consumer.retry_group.clone(),
            alternative_group: Some(last_consumer.group.clone()),
            expiry_warning_age_ms: find_retention_ms(owned).and_then(compute_warning_age_ms),
            // The margin covers the time to process a record and to commit it.
            overdue_age_ms: delay_ms
                .filter(|_| has_append_times)
                .map(|delay_ms| delay_ms.saturating_add(2 * cluster.sweep_interval().as_millis() as i64)),
            deletes_records: true,
            has_transactions: true,
        })
    };
    delays_by_topic.into_iter().filter_map(build_topic).collect()
}

fn find_retention_ms(topic: &OwnedTopic) -> Option<i64> {
    topic.unmanaged_config.get(RETENTION_MS).or(topic.find_applied_value(RETENTION_MS))?.parse().ok()
}

fn compute_warning_age_ms(retention_ms: i64) -> Option<i64> {
    (retention_ms > 0).then_some(retention_ms / 5 * 4)
}

impl LagTarget {
    /// The main topic, then the retry topics.
    pub fn consumed_topics(&self) -> impl Iterator<Item = &ConsumedTopic> {
        [&self.main_topic].into_iter().chain(&self.retry_topics)
    }

    /// Lists the queries that are needed next and that `responses` doesn't contain. They take up to three rounds, and
    /// a topic that has never had a record needs only the first.
    pub fn list_pending_queries(&self, responses: &OffsetResponses) -> Vec<OffsetQuery> {
        let mut queries =
            Vec::from_iter(self.consumed_topics().flat_map(|topic| topic.list_pending_queries(responses)));
        if let Some(dlq) = &self.dlq {
            let has_records =
                dlq.find_bounds(responses).is_some_and(|bounds| bounds.iter().any(|(start, end)| start < end));
            queries.extend(dlq.list_pending_queries(has_records.then_some(OffsetSpec::MaxAgeMs(HOUR_MS)), responses));
        }
        queries
    }
}

impl MonitoredTopic {
    fn new(name: &str, owned: &OwnedTopic) -> Self {
        Self {
            name: name.to_owned(),
            id: owned.id().cloned().unwrap_or_default(),
            partition_count: owned.partition_count,
        }
    }

    /// The log start offset and the last stable offset of each partition.
    pub(super) fn find_bounds(&self, responses: &OffsetResponses) -> Option<Vec<(i64, i64)>> {
        let starts = self.find_offsets(OffsetSpec::Earliest, responses)?;
        let ends = self.find_offsets(OffsetSpec::LastStable, responses)?;
        Some(starts.iter().zip(ends).map(|(start, end)| (*start, *end.max(start))).collect())
    }

    /// Splits each of `bounds` at its first record that is at most `age_ms` old, into the older and the younger ranges.
    pub(super) fn split_by_age(
        &self,
        bounds: &[(i64, i64)],
        age_ms: i64,
        responses: &OffsetResponses,
    ) -> Option<[Vec<PartitionRange>; 2]> {
        if bounds.iter().all(|(start, end)| start >= end) {
            return Some(Default::default());
        }
        let first_young_offsets = self.find_offsets(OffsetSpec::MaxAgeMs(age_ms), responses)?;
        let (older, younger): (Vec<_>, Vec<_>) = (bounds.iter().zip(first_young_offsets))
            .map(|(&(start, end), &offset)| {
                // -1 means that no record is that young.
                let split = if offset < 0 { end } else { offset.max(start).min(end) };
                ((start, split), (split, end))
            })
            .unzip();
        Some([older, younger].map(|bounds| PartitionRange::list(&self.name, bounds)))
    }

    /// The queries for the topic's bounds and for `specs`, unless `responses` has them.
    fn list_pending_queries(
        &self,
        specs: impl IntoIterator<Item = OffsetSpec>,
        responses: &OffsetResponses,
    ) -> Vec<OffsetQuery> {
        let specs = [OffsetSpec::Earliest, OffsetSpec::LastStable].into_iter().chain(specs);
        specs.map(|spec| self.build_query(spec)).filter(|query| !responses.contains_key(query)).collect()
    }

    fn build_query(&self, spec: OffsetSpec) -> OffsetQuery {
        OffsetQuery::Offsets { spec, topic: self.name.clone(), partition_count: self.partition_count }
    }

    fn find_offsets<'a>(&self, spec: OffsetSpec, responses: &'a OffsetResponses) -> Option<&'a [i64]> {
        responses.get(&self.build_query(spec))?.as_deref().ok()
    }
}

/// Where a group is in one partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct PartitionPosition {
    pub log_start: i64,
    /// -1 if the group has no offset.
    pub committed: i64,
    pub stable_end: i64,
}

impl PartitionPosition {
    /// The offsets that are retained, stable and not committed.
    pub fn to_unread_bounds(self) -> (i64, i64) {
        (self.log_start.max(self.committed).min(self.stable_end), self.stable_end)
    }
}

impl ConsumedTopic {
    /// See [`LagTarget::list_pending_queries`].
    pub fn list_pending_queries(&self, responses: &OffsetResponses) -> Vec<OffsetQuery> {
        let has_offsets =
            self.topic.find_bounds(responses).is_some_and(|bounds| bounds.iter().any(|(_, end)| *end > 0));
        let has_lag = has_offsets && self.list_unread_ranges(responses).is_some_and(|ranges| !ranges.is_empty());
        let ages_ms = self.expiry_warning_age_ms.into_iter().chain(self.overdue_age_ms).filter(|_| has_lag);
        let specs = self.list_committed_specs().filter(|_| has_offsets).chain(ages_ms.map(OffsetSpec::MaxAgeMs));
        self.topic.list_pending_queries(specs, responses)
    }

    /// The offsets that the group has yet to read, or `None` if a query has no result.
    pub fn list_unread_ranges(&self, responses: &OffsetResponses) -> Option<Vec<PartitionRange>> {
        let positions = self.find_positions(responses)?;
        Some(PartitionRange::list(&self.topic.name, positions.into_iter().map(PartitionPosition::to_unread_bounds)))
    }

    /// The unread offsets whose records are older than `age_ms`. There are none without an `age_ms`.
    pub(super) fn list_old_unread_ranges(
        &self,
        age_ms: Option<i64>,
        responses: &OffsetResponses,
    ) -> Option<Vec<PartitionRange>> {
        let Some(age_ms) = age_ms else { return Some(Vec::new()) };
        let bounds =
            Vec::from_iter(self.find_positions(responses)?.into_iter().map(PartitionPosition::to_unread_bounds));
        self.topic.split_by_age(&bounds, age_ms, responses).map(|[older, _]| older)
    }

    pub(super) fn find_positions(&self, responses: &OffsetResponses) -> Option<Vec<PartitionPosition>> {
        let bounds = self.topic.find_bounds(responses)?.into_iter();
        let mut positions = Vec::from_iter(bounds.map(|(log_start, stable_end)| PartitionPosition {
            log_start,
            committed: -1,
            stable_end,
        }));
        if positions.iter().any(|position| position.stable_end > 0) {
            for spec in self.list_committed_specs() {
                for (position, offset) in positions.iter_mut().zip(self.topic.find_offsets(spec, responses)?) {
                    position.committed = position.committed.max(*offset);
                }
            }
        }
        Some(positions)
    }

    fn list_committed_specs(&self) -> impl Iterator<Item = OffsetSpec> {
        [&self.group].into_iter().chain(&self.alternative_group).map(|group| OffsetSpec::Committed(group.clone()))
    }
}
