//! A validated KafkaCluster with its StreamPolicy.

use std::sync::Arc;

use weir_crds::ClusterStatus;

use super::ValidationResult;
use crate::config::cluster::Cluster;
use crate::config::policy::Policy;
use crate::domain::Manifest;

/// The configuration that an engine needs from its KafkaCluster and that cluster's StreamPolicy.
#[derive(Clone, Debug)]
pub struct ResolvedCluster {
    pub manifest: Manifest,
    pub status: ClusterStatus,
    pub validation: ValidationResult,
    /// The last accepted spec; `None` if none was ever accepted.
    pub cluster: Option<Cluster>,
    pub policy: Arc<Policy>,
    /// The name of the referenced StreamPolicy, if it is unavailable and `policy` is the fallback.
    pub missing_policy: Option<String>,
}
