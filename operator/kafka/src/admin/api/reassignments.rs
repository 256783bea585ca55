//! AlterPartitionReassignments and ListPartitionReassignments.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId, ListPartitionReassignmentsRequest};

use super::{ItemResults, TopicPartition, convert_broker_ids, to_protocol_string};
use crate::admin::client::{AdminClient, CONTROLLER_TIMEOUT_MS, WRITE_OPTIONS, WriteGuard};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::align_results;

/// The broker ids of a partition that is being reassigned.
#[derive(Clone, Debug, PartialEq)]
pub struct OngoingReassignment {
    /// The replicas before and after the reassignment together.
    pub replicas: Vec<i32>,
    pub adding_replicas: Vec<i32>,
    pub removing_replicas: Vec<i32>,
}

impl AdminClient {
    /// Lists the reassignments in progress, whoever started them.
    pub async fn list_reassignments(&self) -> Result<BTreeMap<TopicPartition, OngoingReassignment>, AdminError> {
        let request =
            ListPartitionReassignmentsRequest::default().with_topics(None).with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let response = self.send_read(&request, WRITE_OPTIONS).await?;
        check_error_code(response.error_code, response.error_message.as_ref())?;
        let mut reassignments = BTreeMap::new();
        for topic in response.topics {
            for partition in topic.partitions {
                let reassignment = OngoingReassignment {
                    replicas: convert_broker_ids(partition.replicas),
                    adding_replicas: convert_broker_ids(partition.adding_replicas),
                    removing_replicas: convert_broker_ids(partition.removing_replicas),
                };
                reassignments.insert((topic.name.to_string(), partition.partition_index), reassignment);
            }
        }
        Ok(reassignments)
    }

    /// Starts moving each partition to the given replicas. `None` cancels the partition's reassignment.
    pub async fn alter_reassignments(
        &self,
        targets: &BTreeMap<TopicPartition, Option<Vec<i32>>>,
        may_write: WriteGuard<'_>,
    ) -> ItemResults<TopicPartition, ()> {
        let mut topics: BTreeMap<&str, Vec<ReassignablePartition>> = BTreeMap::new();
        for ((topic, index), replicas) in targets {
            let replicas = replicas.as_ref().map(|replicas| replicas.iter().copied().map(BrokerId).collect());
            let partition = ReassignablePartition::default().with_partition_index(*index).with_replicas(replicas);
            topics.entry(topic).or_default().push(partition);
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            ReassignableTopic::default().with_name(to_protocol_string(name)).with_partitions(partitions)
        });
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(topics.collect())
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.and_then(|response| {
            check_error_code(response.error_code, response.error_message.as_ref())?;
            let mut results = ItemResults::new();
            for topic in response.responses {
                for partition in topic.partitions {
                    let result = check_error_code(partition.error_code, partition.error_message.as_ref());
                    results.insert((topic.name.to_string(), partition.partition_index), result);
                }
            }
            Ok(results)
        });
        align_results(targets.keys().cloned(), results)
    }
}
