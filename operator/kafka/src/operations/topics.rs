//! Reads the cluster's metadata, and topics together with their configs.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::{AclOperation, Failure, ObservedTopic};

use crate::admin::{
    AdminClient, AdminError, ClusterDescription, ConfigEntries, ConfigResourceType, ErrorCode, ItemResults,
    READ_OPTIONS, RequestOptions, TopicMetadata,
};

/// Bounds the memory of one response, which has about 40 configs for each topic.
const MAX_TOPICS_PER_REQUEST: usize = 100;

/// The result for each topic name. `Ok(None)` means that the topic does not exist.
pub type TopicDescriptions = BTreeMap<String, Result<Option<ObservedTopic>, Failure>>;

impl AdminClient {
    /// [`Self::describe_cluster`], with its error classified.
    pub(crate) async fn observe_cluster(&self) -> Result<ClusterDescription, Failure> {
        self.describe_cluster().await.map_err(|error| error.into_failure(AclOperation::Describe))
    }

    /// Describes the topics in `names`, including the configs in `config_keys`. The outer error means that a request
    /// failed.
    pub async fn describe_topics(
        &self,
        names: &[&str],
        config_keys: &BTreeSet<String>,
    ) -> Result<TopicDescriptions, Failure> {
        self.describe_topics_with_options(READ_OPTIONS, names, config_keys).await
    }

    pub(super) async fn describe_topics_with_options(
        &self,
        options: RequestOptions,
        names: &[&str],
        config_keys: &BTreeSet<String>,
    ) -> Result<TopicDescriptions, Failure> {
        let mut topics = TopicDescriptions::new();
        for chunk in names.chunks(MAX_TOPICS_PER_REQUEST) {
            let describe_configs = async {
                if config_keys.is_empty() {
                    return Ok(ItemResults::new());
                }
                self.describe_configs(ConfigResourceType::Topic, chunk, config_keys, options).await
            };
            let (metadata, mut configs) =
                tokio::try_join!(self.describe_topic_metadata(chunk, options), describe_configs)
                    .map_err(|error| error.into_failure(AclOperation::Describe))?;
            for (name, metadata) in metadata {
                let config = configs.remove(&name).unwrap_or(Ok(ConfigEntries::new()));
                topics.insert(name, build_observed_topic(metadata, config));
            }
        }
        Ok(topics)
    }
}

fn build_observed_topic(
    metadata: Result<TopicMetadata, AdminError>,
    config: Result<ConfigEntries, AdminError>,
) -> Result<Option<ObservedTopic>, Failure> {
    let TopicMetadata { id, partitions } = match metadata {
        Err(error) if error.has_code(ErrorCode::UnknownTopicOrPartition) => return Ok(None),
        result => result.map_err(|error| error.into_failure(AclOperation::Describe))?,
    };
    Ok(Some(ObservedTopic {
        id,
        partition_count: partitions.len() as i32,
        replication_factor: partitions.iter().map(|partition| partition.replicas.len()).min().unwrap_or(0) as i32,
        is_in_sync: partitions.iter().all(|partition| partition.in_sync_replicas.len() >= partition.replicas.len()),
        has_leaders: !partitions.is_empty() && partitions.iter().all(|partition| partition.leader.is_some()),
        config: config.map_err(|error| error.into_failure(AclOperation::DescribeConfigs))?,
    }))
}
