//! DescribeShareGroupOffsets.

use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::DescribeShareGroupOffsetsResponseGroup;
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, GroupId};

use super::{ItemResults, TopicPartition, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions};
use crate::admin::error::{AdminError, check_error_code};

/// The progress of a share group in one partition. A value is `None` if the broker doesn't know it.
#[derive(Clone, Debug, PartialEq)]
pub struct SharePartitionOffset {
    /// The offset before which every record is acknowledged or archived.
    pub start_offset: Option<u64>,
    /// The number of records that are not yet acknowledged or archived.
    pub lag: Option<u64>,
}

type ShareGroupOffsets = ItemResults<TopicPartition, SharePartitionOffset>;

impl AdminClient {
    /// Returns the offsets of each share group on all its topics. A group that doesn't exist has none and no error, so
    /// use [`Self::describe_groups`] to find out whether it exists.
    pub async fn list_share_group_offsets(&self, groups: &[&str]) -> ItemResults<String, ShareGroupOffsets> {
        let groups = groups.iter().map(|group| to_protocol_string(group)).collect();
        let results =
            self.send_to_coordinators(groups, |options, groups| self.send_describe_share_offsets(options, groups));
        results.await.into_iter().map(|(group, offsets)| (group.to_string(), offsets)).collect()
    }

    async fn send_describe_share_offsets(
        &self,
        options: RequestOptions,
        groups: Vec<GroupId>,
    ) -> Result<ItemResults<GroupId, ShareGroupOffsets>, AdminError> {
        let build_group =
            |group| DescribeShareGroupOffsetsRequestGroup::default().with_group_id(group).with_topics(None);
        let request =
            DescribeShareGroupOffsetsRequest::default().with_groups(groups.into_iter().map(build_group).collect());
        let response = self.send_read(&request, options).await?;
        Ok(response.groups.iter().map(|group| (group.group_id.clone(), convert_group(group))).collect())
    }
}

fn convert_group(group: &DescribeShareGroupOffsetsResponseGroup) -> Result<ShareGroupOffsets, AdminError> {
    check_error_code(group.error_code, group.error_message.as_ref())?;
    let mut offsets = ShareGroupOffsets::new();
    for topic in &group.topics {
        for partition in &topic.partitions {
            let offset = SharePartitionOffset {
                start_offset: partition.start_offset.try_into().ok(),
                lag: partition.lag.try_into().ok(),
            };
            let result = check_error_code(partition.error_code, partition.error_message.as_ref()).map(|()| offset);
            offsets.insert((topic.topic_name.to_string(), partition.partition_index), result);
        }
    }
    Ok(offsets)
}
