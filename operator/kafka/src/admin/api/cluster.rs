//! The cluster id, the live brokers, and the principal's authorized operations on the cluster.

use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use weir_core::domain::AclOperation;

use super::acls::OPERATION_CODES;
use crate::admin::client::{AdminClient, READ_OPTIONS};
use crate::admin::error::AdminError;

/// A small batch reuses the broker list of its Observe step.
const BROKER_LIST_MAX_AGE: Duration = Duration::from_millis(500);

/// The identity and the live brokers of a Kafka cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterDescription {
    pub id: String,
    pub brokers: Vec<BrokerDescription>,
    /// The authorized operations on the cluster, or `None` if the broker does not report them.
    pub authorized_operations: Option<Vec<AclOperation>>,
}

/// One live broker.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokerDescription {
    pub id: i32,
    pub rack: Option<String>,
}

impl AdminClient {
    /// Fails if the cluster has no live broker.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription, AdminError> {
        let request =
            MetadataRequest::default().with_topics(Some(Vec::new())).with_include_cluster_authorized_operations(true);
        let response = self.fetch_metadata(request, READ_OPTIONS).await?;

        let brokers = response.brokers.iter().map(|broker| BrokerDescription {
            id: broker.node_id.0,
            rack: broker.rack.as_ref().map(ToString::to_string),
        });
        Ok(ClusterDescription {
            id: response.cluster_id.as_deref().unwrap_or_default().to_owned(),
            brokers: brokers.collect(),
            authorized_operations: decode_operations(response.cluster_authorized_operations),
        })
    }

    pub async fn list_live_broker_ids(&self) -> Result<Vec<i32>, AdminError> {
        let recent_ids = self.lock_brokers().get_recent_ids(BROKER_LIST_MAX_AGE);
        match recent_ids {
            Some(broker_ids) => Ok(broker_ids),
            None => Ok(self.describe_cluster().await?.brokers.iter().map(|broker| broker.id).collect()),
        }
    }
}

/// Each operation has the bit at the position of its code. `i32::MIN` means that the broker hasn't set the field.
pub(super) fn decode_operations(bits: i32) -> Option<Vec<AclOperation>> {
    let operations = OPERATION_CODES.iter().filter(|(_, code)| bits & (1 << code) != 0);
    (bits != i32::MIN).then(|| operations.map(|(operation, _)| *operation).collect())
}
