//! The calls of the Admin API, in weir's domain types. Each copies the strings that it returns, so that no result keeps
//! a response's buffer alive.

mod acls;
mod cluster;
mod configs;
mod fetch;
mod groups;
mod log_dirs;
mod offset_commit;
mod offsets;
mod quotas;
mod reassignments;
mod scram;
mod share_offsets;
mod topics;

pub use acls::AclFilter;
pub use cluster::{BrokerDescription, ClusterDescription};
pub use configs::{ConfigChanges, ConfigEntries, ConfigResourceType};
pub use fetch::{BatchHeader, FetchedBatches};
pub use groups::{GroupDescription, GroupListing, GroupType};
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;
pub use log_dirs::{LogDirectory, ReplicaLog};
pub use offsets::{IsolationLevel, OffsetsByTopic, TopicPartitions};
pub use quotas::{QuotaChanges, Quotas};
pub use reassignments::OngoingReassignment;
pub use scram::ScramAlteration;
pub use share_offsets::SharePartitionOffset;
pub use topics::{PartitionMetadata, TopicMetadata};

pub use super::routing::ItemResults;

/// A topic name and a partition index.
pub type TopicPartition = (String, i32);

/// Copies `text` into one of the protocol's string types.
fn to_protocol_string<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

fn convert_broker_ids(broker_ids: Vec<BrokerId>) -> Vec<i32> {
    broker_ids.into_iter().map(|broker_id| broker_id.0).collect()
}
