//! Lists and describes classic, consumer, share and streams groups.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Buf;

use futures::future::try_join_all;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest, ShareGroupDescribeRequest,
    StreamsGroupDescribeRequest,
};
use kafka_protocol::messages::{
    consumer_group_describe_response, describe_groups_response, share_group_describe_response,
    streams_group_describe_response,
};
use weir_core::domain::GroupMembership;

use super::{ItemResults, to_protocol_string};
use crate::admin::client::{AdminClient, READ_OPTIONS, RequestOptions};
use crate::admin::error::{AdminError, ErrorCode, check_error_code};
use crate::admin::routing::align_results;

/// The state that DescribeGroups reports, before version 6, for a group that is not a classic group.
const DEAD_STATE: &str = "Dead";

/// The rebalance protocol of a group. Each has its own describe API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupType {
    Classic,
    Consumer,
    Share,
    Streams,
}

/// The type, the state and the size of a group.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupDescription {
    pub group_type: GroupType,
    /// Kafka's name for the state, such as `Empty` or `Stable`.
    pub state: String,
    pub member_count: usize,
    pub membership: GroupMembership,
}

/// A group as ListGroups reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupListing {
    /// `None` for a type that weir doesn't know.
    pub group_type: Option<GroupType>,
    pub state: String,
}

type GroupDescriptions = ItemResults<GroupId, Option<GroupDescription>>;

impl AdminClient {
    /// Lists the groups of all brokers. Kafka omits the groups that the principal may not describe, without an error.
    /// The call fails if any broker doesn't respond, because its groups would be missing.
    pub async fn list_groups(&self) -> Result<BTreeMap<String, GroupListing>, AdminError> {
        let request = ListGroupsRequest::default();
        let broker_ids = self.list_live_broker_ids().await?;
        let options = broker_ids.into_iter().map(|id| RequestOptions { broker_id: Some(id), ..READ_OPTIONS });
        let mut groups = BTreeMap::new();
        for response in try_join_all(options.map(|options| self.send_read(&request, options))).await? {
            check_error_code(response.error_code, None)?;
            for group in response.groups {
                let listing = GroupListing {
                    group_type: parse_group_type(&group.group_type),
                    state: group.group_state.to_string(),
                };
                groups.insert(group.group_id.to_string(), listing);
            }
        }
        Ok(groups)
    }

    /// Describes `groups`, whatever their types. `None` means that no describe API of the broker knows the group.
    pub async fn describe_groups(&self, groups: &[&str]) -> ItemResults<String, Option<GroupDescription>> {
        let groups = groups.iter().map(|group| to_protocol_string(group)).collect();
        let results =
            self.send_to_coordinators(groups, |options, groups| self.describe_on_coordinator(options, groups));
        results.await.into_iter().map(|(group, description)| (group.to_string(), description)).collect()
    }

    /// Tries each type's API on the groups that the previous ones didn't find.
    async fn describe_on_coordinator(
        &self,
        options: RequestOptions,
        mut unknown_groups: Vec<GroupId>,
    ) -> Result<GroupDescriptions, AdminError> {
        let mut results = GroupDescriptions::new();
        for group_type in [GroupType::Classic, GroupType::Consumer, GroupType::Streams, GroupType::Share] {
            if unknown_groups.is_empty() {
                break;
            }
            let response = match self.describe_groups_of_type(group_type, options, unknown_groups.clone()).await {
                Err(AdminError::UnsupportedApi(_)) if group_type != GroupType::Classic => continue,
                response => response?,
            };
            results.extend(align_results(unknown_groups.clone(), Ok(response)));
            unknown_groups.retain(|group| results.get(group) == Some(&Ok(None)));
        }
        Ok(results)
    }

    async fn describe_groups_of_type(
        &self,
        group_type: GroupType,
        options: RequestOptions,
        groups: Vec<GroupId>,
    ) -> Result<GroupDescriptions, AdminError> {
        // The four responses have the same fields, but no common type.
        macro_rules! send_request {
            ($request:expr, $list_topics:ident) => {{
                let groups = self.send_read(&$request, options).await?.groups.into_iter().map(|group| {
                    let status = check_error_code(group.error_code, group.error_message.as_ref());
                    let description = GroupDescription {
                        group_type,
                        state: group.group_state.to_string(),
                        member_count: group.members.len(),
                        membership: match $list_topics(&group) {
                            _ if group.members.is_empty() => GroupMembership::Empty,
                            Some(topics) => GroupMembership::Subscribed(topics),
                            None => GroupMembership::Unknown,
                        },
                    };
                    (group.group_id, convert_group(status, description))
                });
                groups.collect()
            }};
        }
        Ok(match group_type {
            GroupType::Classic => {
                send_request!(DescribeGroupsRequest::default().with_groups(groups), list_classic_topics)
            }
            GroupType::Consumer => {
                send_request!(ConsumerGroupDescribeRequest::default().with_group_ids(groups), list_consumer_topics)
            }
            GroupType::Share => {
                send_request!(ShareGroupDescribeRequest::default().with_group_ids(groups), list_share_topics)
            }
            GroupType::Streams => {
                send_request!(StreamsGroupDescribeRequest::default().with_group_ids(groups), list_streams_topics)
            }
        })
    }
}

/// A broker that reports no type has only classic groups.
fn parse_group_type(name: &str) -> Option<GroupType> {
    match &*name.to_lowercase() {
        "" | "classic" => Some(GroupType::Classic),
        "consumer" => Some(GroupType::Consumer),
        "share" => Some(GroupType::Share),
        "streams" => Some(GroupType::Streams),
        _ => None,
    }
}

/// The topics that the members subscribe to. Only a stable group shows them, and only the consumer protocol has any.
fn list_classic_topics(group: &describe_groups_response::DescribedGroup) -> Option<BTreeSet<String>> {
    let mut topics = BTreeSet::new();
    for member in group.members.iter().filter(|_| group.protocol_type.as_str() == "consumer") {
        // A client writes these bytes, so no length in them is used to allocate.
        let mut metadata: &[u8] = &member.member_metadata;
        let _version = metadata.try_get_i16().ok()?;
        for _ in 0..metadata.try_get_i32().ok()? {
            let length = metadata.try_get_u16().ok()?.into();
            topics.insert(String::from_utf8_lossy(metadata.split_off(..length)?).into_owned());
        }
    }
    Some(topics)
}

/// A member that subscribes with a regular expression has its topics only in its assignment.
fn list_consumer_topics(group: &consumer_group_describe_response::DescribedGroup) -> Option<BTreeSet<String>> {
    let topics = group.members.iter().flat_map(|member| {
        let assigned = member.target_assignment.topic_partitions.iter().map(|partitions| &partitions.topic_name);
        member.subscribed_topic_names.iter().chain(assigned)
    });
    Some(topics.map(|topic| topic.to_string()).collect())
}

fn list_share_topics(group: &share_group_describe_response::DescribedGroup) -> Option<BTreeSet<String>> {
    Some(
        group.members.iter().flat_map(|member| &member.subscribed_topic_names).map(|topic| topic.to_string()).collect(),
    )
}

fn list_streams_topics(group: &streams_group_describe_response::DescribedGroup) -> Option<BTreeSet<String>> {
    let subtopologies = group.topology.as_ref()?.subtopologies.as_ref()?;
    Some(
        subtopologies
            .iter()
            .flat_map(|subtopology| &subtopology.source_topics)
            .map(|topic| topic.to_string())
            .collect(),
    )
}

fn convert_group(
    status: Result<(), AdminError>,
    description: GroupDescription,
) -> Result<Option<GroupDescription>, AdminError> {
    match status {
        Ok(()) => Ok(Some(description).filter(|description| description.state != DEAD_STATE)),
        // A broker on which a group type is disabled still lists its API, and returns `UnsupportedVersion`.
        Err(AdminError::Broker { code: ErrorCode::GroupIdNotFound | ErrorCode::UnsupportedVersion, .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
