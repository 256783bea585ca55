//! The records and the groups of the fake Kafka. Every record is in partition 0.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use weir_core::domain::{
    Failure, FailureKind, GroupMembership, GroupQuery, ObservedGroup, OffsetQuery, OffsetSpec, PartitionRange,
    RangeScan,
};

use super::{BrokerMetadata, FakeKafka};

impl FakeKafka {
    pub fn produce(&mut self, topic: &str, age: SignedDuration) {
        if let Some(topic) = self.metadata.topics.get(topic) {
            self.record_timestamps.entry(topic.id).or_default().push(self.now - age);
        }
    }

    /// Commits the end offset of `topic` for `group`.
    pub fn consume(&mut self, group: &str, topic: &str) {
        if let Some(id) = self.metadata.topics.get(topic).map(|topic| topic.id) {
            self.committed_offsets.insert((group.to_owned(), id), self.record_timestamps(topic).len() as i64);
        }
    }

    pub fn record_timestamps(&self, topic: &str) -> &[Timestamp] {
        self.metadata
            .topics
            .get(topic)
            .and_then(|topic| self.record_timestamps.get(&topic.id))
            .map_or(&[], Vec::as_slice)
    }

    pub fn committed_offset(&self, group: &str, topic: &str) -> Option<i64> {
        self.committed_offsets.get(&(group.to_owned(), self.metadata.topics.get(topic)?.id)).copied()
    }

    /// Answers `offset_query` in a cluster where one broker has the metadata `view` and the other two are up to date.
    pub(super) fn answer_offset_query(
        &self,
        offset_query: &OffsetQuery,
        view: &BrokerMetadata,
    ) -> Result<Vec<i64>, Failure> {
        let (position, topic, partitions) = match offset_query {
            OffsetQuery::Offsets { spec: position, topic, partition_count: partitions } => {
                (position, topic, partitions)
            }
            OffsetQuery::TopicIdMismatchCount { topic, expected_id: id } => {
                let has_different_id =
                    |broker: &&BrokerMetadata| broker.topics.get(topic).map(|topic| topic.id.to_string()) != *id;
                return Ok(vec![
                    [view, &self.metadata, &self.metadata].into_iter().filter(has_different_id).count() as i64
                ]);
            }
        };
        if !self.metadata.topics.contains_key(topic) && !matches!(position, OffsetSpec::Committed(_)) {
            return Err(Failure::new(FailureKind::Retriable, "the topic does not exist"));
        }
        let records = self.record_timestamps(topic);
        let (first_partition_offset, other_partition_offset) = match position {
            OffsetSpec::Earliest => (0, 0),
            OffsetSpec::Latest | OffsetSpec::LastStable => (records.len() as i64, 0),
            OffsetSpec::MaxAgeMs(millis) => {
                let first_offset = records
                    .iter()
                    .position(|timestamp| self.now.duration_since(*timestamp) <= SignedDuration::from_millis(*millis));
                (first_offset.map_or(-1, |offset| offset as i64), -1)
            }
            OffsetSpec::Committed(group) => (self.committed_offset(group, topic).unwrap_or(-1), -1),
        };
        Ok((0..*partitions)
            .map(|partition| if partition == 0 { first_partition_offset } else { other_partition_offset })
            .collect())
    }

    pub(super) fn answer_group_query(&self, query: &GroupQuery) -> Vec<ObservedGroup> {
        match query {
            GroupQuery::Named(name) => vec![self.describe_group(name)],
            GroupQuery::ReadersOf(topic) => {
                let names = self.committed_offsets.keys().map(|(group, _)| group).chain(self.subscriptions.keys());
                let groups = BTreeSet::from_iter(names).into_iter().map(|name| self.describe_group(name));
                groups.filter(|group| group.is_reader_of(topic)).collect()
            }
        }
    }

    fn describe_group(&self, name: &str) -> ObservedGroup {
        let find_offsets = |topic: &String| Some((topic.clone(), [(0, self.committed_offset(name, topic)?)].into()));
        ObservedGroup {
            name: name.to_owned(),
            membership: self
                .subscriptions
                .get(name)
                .cloned()
                .map_or(GroupMembership::Empty, GroupMembership::Subscribed),
            offsets: self.metadata.topics.keys().filter_map(find_offsets).collect(),
        }
    }
}

/// There are no transactions, so every offset is a record.
pub(super) fn scan_range(range: &PartitionRange) -> RangeScan {
    let record_count = range.end - range.start;
    RangeScan { offset_count: record_count, record_count, first_record_offset: Some(range.start) }
}
