//! ListOffsets, and the committed offsets of consumer groups.

use std::collections::BTreeMap;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use kafka_protocol::messages::{BrokerId, GroupId, ListOffsetsRequest, OffsetFetchRequest, TopicName};

use weir_core::domain::PartitionOffsets;

use super::{ItemResults, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::PartitionKey;

/// The `replica_id` of a client that is not a broker.
const CONSUMER_REPLICA_ID: BrokerId = BrokerId(-1);

/// Topics, each with its partition count.
pub type TopicPartitions<'a> = [(&'a str, i32)];
/// For each requested topic and partition count, one offset for each partition. -1 means that there is no such offset.
pub type OffsetsByTopic = ItemResults<(String, i32), Vec<i64>>;

/// Which records ListOffsets considers. The values are the protocol's codes.
#[derive(Clone, Copy, Debug)]
#[repr(i8)]
pub enum IsolationLevel {
    ReadUncommitted = 0,
    /// The latest offset is the last stable offset.
    ReadCommitted = 1,
}

impl AdminClient {
    /// The `timestamp` for the log start offset.
    pub const EARLIEST_TIMESTAMP: i64 = -2;
    /// The `timestamp` for the end offset.
    pub const LATEST_TIMESTAMP: i64 = -1;

    /// Returns the first offset at or after `timestamp` in every partition of `topics`.
    pub async fn list_offsets_at(
        &self,
        topics: &TopicPartitions<'_>,
        timestamp: i64,
        isolation_level: IsolationLevel,
    ) -> OffsetsByTopic {
        let mut partitions = Vec::new();
        for (topic, partition_count) in topics {
            let name: TopicName = to_protocol_string(topic);
            partitions.extend((0..*partition_count).map(|index| (name.clone(), index)));
        }
        let send = |options, partitions| self.send_list_offsets(options, partitions, timestamp, isolation_level);
        collect_by_topic(topics, &self.send_to_leaders(partitions, send).await)
    }

    async fn send_list_offsets(
        &self,
        options: RequestOptions,
        partitions: Vec<PartitionKey>,
        timestamp: i64,
        isolation_level: IsolationLevel,
    ) -> Result<ItemResults<PartitionKey, i64>, AdminError> {
        let mut topics: BTreeMap<TopicName, Vec<ListOffsetsPartition>> = BTreeMap::new();
        for (name, index) in partitions {
            let partition = ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp);
            topics.entry(name).or_default().push(partition);
        }
        let build_topic = |(name, partitions)| ListOffsetsTopic::default().with_name(name).with_partitions(partitions);
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER_REPLICA_ID)
            .with_isolation_level(isolation_level as i8)
            .with_topics(topics.into_iter().map(build_topic).collect());
        let mut offsets = ItemResults::new();
        for topic in self.send_read(&request, options).await?.topics {
            for partition in topic.partitions {
                let offset = check_error_code(partition.error_code, None).map(|()| partition.offset);
                offsets.insert((topic.name.clone(), partition.partition_index), offset);
            }
        }
        Ok(offsets)
    }

    /// Returns the committed offsets of each group on its topics, with one request for each coordinator.
    pub async fn list_committed_offsets(
        &self,
        topics_by_group: &BTreeMap<&str, &TopicPartitions<'_>>,
    ) -> ItemResults<String, OffsetsByTopic> {
        let groups = topics_by_group.keys().map(|group| to_protocol_string(group)).collect();
        let send = |options, groups| self.send_offset_fetch(options, groups, topics_by_group);
        let results = self.send_to_coordinators(groups, send).await;
        results.into_iter().map(|(group, offsets)| (group.to_string(), offsets)).collect()
    }

    /// Returns the committed offsets of each of `groups` on every topic that the principal may describe.
    pub async fn list_all_committed_offsets(
        &self,
        groups: &[&str],
    ) -> ItemResults<String, BTreeMap<String, PartitionOffsets>> {
        let send = async |options, groups: Vec<GroupId>| {
            let build_group = |group| OffsetFetchRequestGroup::default().with_group_id(group).with_topics(None);
            let request = OffsetFetchRequest::default().with_groups(groups.into_iter().map(build_group).collect());
            let groups = self.send_read(&request, options).await?.groups;
            Ok(groups.iter().map(|group| (group.group_id.clone(), collect_committed_offsets(group))).collect())
        };
        let results =
            self.send_to_coordinators(groups.iter().map(|group| to_protocol_string(group)).collect(), &send).await;
        results.into_iter().map(|(group, offsets)| (group.to_string(), offsets)).collect()
    }

    async fn send_offset_fetch(
        &self,
        options: RequestOptions,
        groups: Vec<GroupId>,
        topics_by_group: &BTreeMap<&str, &TopicPartitions<'_>>,
    ) -> Result<ItemResults<GroupId, OffsetsByTopic>, AdminError> {
        let get_topics = |group: &GroupId| topics_by_group.get(group.as_str()).copied().unwrap_or_default();
        let build_group = |group: GroupId| {
            let topics = get_topics(&group).iter().map(|(topic, partition_count)| {
                OffsetFetchRequestTopics::default()
                    .with_name(to_protocol_string(topic))
                    .with_partition_indexes((0..*partition_count).collect())
            });
            OffsetFetchRequestGroup::default().with_topics(Some(topics.collect())).with_group_id(group)
        };
        let request = OffsetFetchRequest::default().with_groups(groups.into_iter().map(build_group).collect());
        let convert_group = |group: OffsetFetchResponseGroup| {
            let mut offsets = ItemResults::new();
            for topic in group.topics {
                for partition in topic.partitions {
                    let offset = check_error_code(partition.error_code, None).map(|()| partition.committed_offset);
                    offsets.insert((topic.name.clone(), partition.partition_index), offset);
                }
            }
            let result = check_error_code(group.error_code, None);
            let result = result.map(|()| collect_by_topic(get_topics(&group.group_id), &offsets));
            (group.group_id, result)
        };
        Ok(self.send_read(&request, options).await?.groups.into_iter().map(convert_group).collect())
    }
}

fn collect_committed_offsets(
    group: &OffsetFetchResponseGroup,
) -> Result<BTreeMap<String, PartitionOffsets>, AdminError> {
    check_error_code(group.error_code, None)?;
    let mut offsets: BTreeMap<String, PartitionOffsets> = BTreeMap::new();
    for topic in &group.topics {
        for partition in &topic.partitions {
            check_error_code(partition.error_code, None)?;
            if partition.committed_offset >= 0 {
                offsets
                    .entry(topic.name.to_string())
                    .or_default()
                    .insert(partition.partition_index, partition.committed_offset);
            }
        }
    }
    Ok(offsets)
}

/// Groups `offsets` by topic. A topic fails if any of its partitions has an error or no result.
fn collect_by_topic(topics: &TopicPartitions<'_>, offsets: &ItemResults<PartitionKey, i64>) -> OffsetsByTopic {
    let mut results = OffsetsByTopic::new();
    for (topic, partition_count) in topics {
        let name: TopicName = to_protocol_string(topic);
        let get_offset = |index| match offsets.get(&(name.clone(), index)) {
            Some(result) => result.clone().map(|offset| offset.max(-1)),
            None => Err(AdminError::MissingResult),
        };
        results.insert(((*topic).to_owned(), *partition_count), (0..*partition_count).map(get_offset).collect());
    }
    results
}
