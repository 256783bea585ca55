//! DescribeLogDirs: the size of each replica, and the free space of each log directory.

use std::collections::BTreeMap;

use kafka_protocol::messages::DescribeLogDirsRequest;
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;

use super::{ItemResults, TopicPartition};
use crate::admin::client::{AdminClient, READ_OPTIONS, RequestOptions};
use crate::admin::error::{AdminError, check_error_code};

/// One of a broker's `log.dirs`.
#[derive(Clone, Debug, PartialEq)]
pub struct LogDirectory {
    /// `None` if the broker doesn't report it.
    pub usable_bytes: Option<u64>,
    pub replicas: BTreeMap<TopicPartition, ReplicaLog>,
}

/// The log of one replica.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaLog {
    pub size_bytes: i64,
    /// It is a copy in progress from another directory of the same broker.
    pub is_future: bool,
}

impl AdminClient {
    /// Describes the log directories of one broker, by path. An offline directory has an error.
    pub async fn describe_log_dirs(&self, broker_id: i32) -> Result<ItemResults<String, LogDirectory>, AdminError> {
        self.list_live_broker_ids().await?;
        let options = RequestOptions { broker_id: Some(broker_id), ..READ_OPTIONS };
        let response = self.send_read(&DescribeLogDirsRequest::default().with_topics(None), options).await?;
        check_error_code(response.error_code, None)?;
        Ok(response
            .results
            .iter()
            .map(|directory| (directory.log_dir.to_string(), convert_directory(directory)))
            .collect())
    }
}

fn convert_directory(directory: &DescribeLogDirsResult) -> Result<LogDirectory, AdminError> {
    check_error_code(directory.error_code, None)?;
    let mut replicas = BTreeMap::new();
    for topic in &directory.topics {
        for partition in &topic.partitions {
            let log = ReplicaLog { size_bytes: partition.partition_size, is_future: partition.is_future_key };
            replicas.insert((topic.name.to_string(), partition.partition_index), log);
        }
    }
    Ok(LogDirectory { usable_bytes: directory.usable_bytes.try_into().ok(), replicas })
}
