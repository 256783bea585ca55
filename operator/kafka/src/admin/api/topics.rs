//! Metadata for topics, CreateTopics, CreatePartitions and DeleteTopics.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest};
use weir_core::domain::{AclOperation, NewTopic};

use super::cluster::decode_operations;
use super::{ItemResults, convert_broker_ids, to_protocol_string};
use crate::admin::client::{
    AdminClient, CONTROLLER_TIMEOUT_MS, READ_OPTIONS, RequestOptions, WRITE_OPTIONS, WriteGuard,
};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::align_results;

/// A topic's id and its partitions.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicMetadata {
    /// In URL-safe Base64, as Kafka's tools print it.
    pub id: String,
    /// In the order of their indexes.
    pub partitions: Vec<PartitionMetadata>,
}

/// The broker ids of one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionMetadata {
    pub leader: Option<i32>,
    /// The preferred leader is first.
    pub replicas: Vec<i32>,
    pub in_sync_replicas: Vec<i32>,
}

impl AdminClient {
    /// Lists all topics that the principal is authorized to describe.
    pub async fn list_topic_names(&self) -> Result<BTreeSet<String>, AdminError> {
        let response = self.fetch_metadata(MetadataRequest::default().with_topics(None), WRITE_OPTIONS).await?;
        Ok(response.topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.to_string())).collect())
    }

    /// Returns those of `names` that the principal may read. Unlike a denied Fetch, this isn't in the broker's
    /// authorizer log.
    pub async fn list_readable_topics(&self, names: &BTreeSet<&str>) -> Result<BTreeSet<String>, AdminError> {
        let topics = names.iter().map(|name| MetadataRequestTopic::default().with_name(Some(to_protocol_string(name))));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.collect()))
            .with_include_topic_authorized_operations(true);
        let topics = self.fetch_metadata(request, READ_OPTIONS).await?.topics.into_iter();
        let readable = topics.filter(|topic| {
            decode_operations(topic.topic_authorized_operations)
                .is_none_or(|operations| operations.contains(&AclOperation::Read))
        });
        Ok(readable.filter_map(|topic| Some(topic.name?.to_string())).collect())
    }

    /// The outer error means that the request failed. A missing topic has the error `UnknownTopicOrPartition`.
    pub async fn describe_topic_metadata(
        &self,
        names: &[&str],
        options: RequestOptions,
    ) -> Result<ItemResults<String, TopicMetadata>, AdminError> {
        let topics = names.iter().map(|name| MetadataRequestTopic::default().with_name(Some(to_protocol_string(name))));
        let response =
            self.fetch_metadata(MetadataRequest::default().with_topics(Some(topics.collect())), options).await?;
        let topics = response
            .topics
            .into_iter()
            .filter_map(|topic| Some((topic.name.as_ref()?.to_string(), convert_topic(topic))));
        Ok(align_results(names.iter().map(|name| (*name).to_owned()), Ok(topics.collect())))
    }

    /// With `validate_only`, the controller checks each topic against its rules and its policy, and creates nothing.
    pub async fn create_topics(
        &self,
        topics: &[&NewTopic],
        validate_only: bool,
        may_write: WriteGuard<'_>,
    ) -> ItemResults<String, ()> {
        let request = CreateTopicsRequest::default()
            .with_topics(topics.iter().copied().map(build_creatable_topic).collect())
            .with_validate_only(validate_only)
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.map(|response| {
            let results = response.topics.iter();
            results
                .map(|topic| (topic.name.to_string(), check_error_code(topic.error_code, topic.error_message.as_ref())))
                .collect()
        });
        align_results(topics.iter().map(|topic| topic.name.clone()), results)
    }

    /// Increases the partition count of each topic to the given total.
    pub async fn create_partitions(
        &self,
        topics: &[(&str, i32)],
        may_write: WriteGuard<'_>,
    ) -> ItemResults<String, ()> {
        let build_topic = |(name, partition_count): &(&str, i32)| {
            CreatePartitionsTopic::default()
                .with_name(to_protocol_string(name))
                .with_count(*partition_count)
                .with_assignments(None)
        };
        let request = CreatePartitionsRequest::default()
            .with_topics(topics.iter().map(build_topic).collect())
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.map(|response| {
            let results = response.results.iter();
            results
                .map(|topic| (topic.name.to_string(), check_error_code(topic.error_code, topic.error_message.as_ref())))
                .collect()
        });
        align_results(topics.iter().map(|(name, _)| (*name).to_owned()), results)
    }

    pub async fn delete_topics(&self, names: &[&str], may_write: WriteGuard<'_>) -> ItemResults<String, ()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(names.iter().map(|name| to_protocol_string(name)).collect())
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.map(|response| {
            let results = response.responses.iter().filter_map(|topic| {
                Some((
                    topic.name.as_ref()?.to_string(),
                    check_error_code(topic.error_code, topic.error_message.as_ref()),
                ))
            });
            results.collect()
        });
        align_results(names.iter().map(|name| (*name).to_owned()), results)
    }
}

fn build_creatable_topic(topic: &NewTopic) -> CreatableTopic {
    let configs = topic.config.iter().map(|(key, value)| {
        CreatableTopicConfig::default().with_name(to_protocol_string(key)).with_value(Some(to_protocol_string(value)))
    });
    CreatableTopic::default()
        .with_name(to_protocol_string(&topic.name))
        .with_num_partitions(topic.partition_count)
        .with_replication_factor(topic.replication_factor.try_into().unwrap_or(i16::MAX))
        .with_configs(configs.collect())
}

fn convert_topic(mut topic: MetadataResponseTopic) -> Result<TopicMetadata, AdminError> {
    check_error_code(topic.error_code, None)?;
    topic.partitions.sort_unstable_by_key(|partition| partition.partition_index);
    let convert_partition = |partition: MetadataResponsePartition| PartitionMetadata {
        leader: Some(partition.leader_id.0).filter(|broker_id| *broker_id >= 0),
        replicas: convert_broker_ids(partition.replica_nodes),
        in_sync_replicas: convert_broker_ids(partition.isr_nodes),
    };
    Ok(TopicMetadata {
        id: BASE64_URL_SAFE_NO_PAD.encode(topic.topic_id.as_bytes()),
        partitions: topic.partitions.into_iter().map(convert_partition).collect(),
    })
}
