//! The inputs of validation and planning, other than the object itself.

use jiff::Timestamp;

use crate::config::cluster::Cluster;
use crate::config::policy::Policy;
use crate::desired::{ResolvedStream, build_desired_state, build_key_state};
use crate::domain::{DesiredState, ReconcileKey, Spec};
use crate::ledger::{OwnershipIndex, OwnershipRecord};

/// The read-only state that every step of the pipeline receives with its object.
#[derive(Clone, Copy)]
pub struct ReconcileContext<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub ownership: &'a OwnershipIndex,
    pub now: Timestamp,
}

impl ReconcileContext<'_> {
    pub fn build_desired_state(&self, spec: &Spec, namespace: &str) -> DesiredState {
        build_desired_state(spec, namespace, self.cluster, self.ownership)
    }

    /// See [`build_key_state`].
    pub fn build_key_state(&self, key: &ReconcileKey, spec: &Spec, namespace: &str) -> (DesiredState, Vec<String>) {
        build_key_state(key, spec, namespace, self.cluster, self.ownership)
    }

    /// Builds the desired state of the spec that is in effect for `record`.
    pub fn build_recorded_state(&self, record: &OwnershipRecord) -> DesiredState {
        self.build_desired_state(&record.spec.with_pending_pii(record.pii_pending), &record.owner.namespace)
    }
}

/// The last accepted spec, which is the baseline for validating an edit.
#[derive(Clone, Debug)]
pub struct PreviousSpec {
    pub spec: Spec,
    /// `None` if the main topic was never created.
    pub live_topic: Option<LiveTopicLayout>,
    /// Its ACLs have been revoked, so its prefixes and its partition budget may have been reassigned.
    pub is_access_revoked: bool,
}

impl PreviousSpec {
    pub fn from_record(record: &OwnershipRecord) -> Self {
        let live = record.main_topic().map(|(_, main)| LiveTopicLayout {
            partition_count: main.partition_count,
            replication_factor: main.replication_factor,
        });

        Self { spec: record.spec.clone(), live_topic: live, is_access_revoked: record.is_access_revoked() }
    }

    /// For a `spec` without an ownership record: assumes that the main topic exists in Kafka as `spec` declares it.
    pub fn from_spec(spec: Spec, cluster: &Cluster) -> Self {
        let live = spec.as_stream().map(|stream| LiveTopicLayout {
            partition_count: stream.partitions,
            replication_factor: stream.replicas.unwrap_or(cluster.default_replication_factor()),
        });
        Self { spec, live_topic: live, is_access_revoked: false }
    }
}

/// The partition count and replication factor of the main topic in Kafka, which can differ from every spec.
#[derive(Clone, Copy, Debug)]
pub struct LiveTopicLayout {
    pub partition_count: i32,
    pub replication_factor: i32,
}

/// The state that a rule's check receives with the value that it checks.
pub struct RuleContext<'a> {
    pub reconcile_context: ReconcileContext<'a>,
    /// The last accepted spec, resolved; `None` unless this is an edit of a stream or a subscription.
    pub previous_stream: Option<&'a ResolvedStream<'a>>,
    pub live_topic: Option<LiveTopicLayout>,
    /// The number of partitions that the namespace's other objects declare.
    pub other_partition_count: i64,
}
