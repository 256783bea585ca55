//! OffsetCommit, for a consumer group that has no members.

use std::collections::BTreeMap;

use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest};

use super::{ItemResults, TopicPartition, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions, WriteGuard};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::{align_results, is_routing_error};

impl AdminClient {
    /// Sets the committed offsets of `group`. Kafka rejects them with `UnknownMemberId` while the group has a member.
    /// The request is idempotent, so it is repeated if the coordinator changes.
    pub async fn commit_offsets(
        &self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, i64>,
        may_write: WriteGuard<'_>,
    ) -> ItemResults<TopicPartition, ()> {
        let request = build_request(group, offsets);
        let send = |options, _| self.send_offset_commit(options, &request, may_write);
        let response = self.send_to_coordinators(vec![request.group_id.clone()], send).await.into_values().next();
        align_results(offsets.keys().cloned(), response.unwrap_or(Err(AdminError::MissingResult)))
    }

    async fn send_offset_commit(
        &self,
        options: RequestOptions,
        request: &OffsetCommitRequest,
        may_write: WriteGuard<'_>,
    ) -> Result<ItemResults<GroupId, ItemResults<TopicPartition, ()>>, AdminError> {
        let mut results = ItemResults::new();
        for topic in self.send_write(request, options, may_write).await?.topics {
            for partition in topic.partitions {
                match check_error_code(partition.error_code, None) {
                    // The response has no error code for the group, so a wrong coordinator is reported for each partition.
                    Err(error) if is_routing_error(&error) => return Err(error),
                    result => results.insert((topic.name.to_string(), partition.partition_index), result),
                };
            }
        }
        Ok(ItemResults::from([(request.group_id.clone(), Ok(results))]))
    }
}

fn build_request(group: &str, offsets: &BTreeMap<TopicPartition, i64>) -> OffsetCommitRequest {
    let mut topics: BTreeMap<&str, Vec<OffsetCommitRequestPartition>> = BTreeMap::new();
    for ((topic, index), offset) in offsets {
        let partition =
            OffsetCommitRequestPartition::default().with_partition_index(*index).with_committed_offset(*offset);
        topics.entry(topic).or_default().push(partition);
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        OffsetCommitRequestTopic::default().with_name(to_protocol_string(name)).with_partitions(partitions)
    });
    OffsetCommitRequest::default().with_group_id(to_protocol_string(group)).with_topics(topics.collect())
}
