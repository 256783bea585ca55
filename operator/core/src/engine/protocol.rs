//! The messages between the engine and its driver. Both the Kafka client and the simulation answer these requests.

use std::sync::Arc;

use strum::{IntoStaticStr, VariantArray};
use weir_crds::{ClusterStatus, PolicyStatus, ReplayStatus};

use crate::domain::{Acl, Change, EventReason, Failure, ObjectId, ObservationQuery, ObservedState, Status};
use crate::ledger::LedgerEntry;

/// Each worker has at most one request in flight. The fast worker has its own connection, so that bulk work never
/// delays an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Worker {
    /// Small batches of objects that a user has just changed.
    Fast,
    /// Large batches, timers and the sweep.
    Bulk,
    /// A second bulk batch, so that the brokers have the next one queued when they finish the first.
    Overflow,
}

impl Worker {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().unwrap();
}

/// An operation that the engine asks its driver to execute.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum EngineRequest {
    /// Read the state that the query names.
    Observe(ObservationQuery),
    /// Append these entries to the ledger, in this order.
    Record(Vec<LedgerEntry>),
    /// Like `Record`, and concurrently send these topic creations with `validateOnly`. The reply is `Applied`.
    #[strum(serialize = "record")]
    RecordAndValidate(Vec<LedgerEntry>, Vec<Change>),
    /// Apply the changes of one phase, which don't depend on each other.
    Apply(Vec<Change>),
    /// Wait until these acknowledged changes have propagated to the brokers.
    Confirm(Vec<Change>),
}

impl EngineRequest {
    /// The request's label in metrics.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn is_write(&self) -> bool {
        matches!(self, Self::Record(_) | Self::RecordAndValidate(..) | Self::Apply(_))
    }
}

/// The driver's response to the corresponding [`EngineRequest`].
#[derive(Clone, Debug, PartialEq)]
pub enum EngineReply {
    Observed(ObservedState),
    Recorded,
    /// One result for each change, in the order of the request.
    Applied(Vec<Result<(), Failure>>),
    /// The changed topics as last described, and whether the ACL changes propagated to every broker.
    Confirmed {
        observed: ObservedState,
        acl_result: Result<(), Failure>,
    },
}

/// A status or an Event to write to the Kubernetes API. `uid` identifies the incarnation of the object `id`.
#[derive(Clone, Debug, PartialEq)]
pub enum KubernetesWrite {
    ObjectStatus { id: ObjectId, uid: String, status: Arc<Status>, is_urgent: bool },
    ClusterStatus { id: ObjectId, uid: String, status: Box<ClusterStatus> },
    PolicyStatus { id: ObjectId, uid: String, status: Box<PolicyStatus> },
    ReplayStatus { id: ObjectId, uid: String, status: Box<ReplayStatus> },
    Event { id: ObjectId, uid: String, event: KubernetesEvent },
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub struct KubernetesEvent {
    pub is_warning: bool,
    pub reason: EventReason,
    pub message: String,
}

/// Selects the ACLs to poll on each broker, each with whether it should exist: the last one created and the last one
/// deleted. Brokers apply the metadata log in order, so once these have propagated, all earlier changes have too.
pub fn select_propagation_acls(changes: &[Change]) -> Vec<(&Acl, bool)> {
    let find_last = |is_creation: bool| {
        changes.iter().rev().find_map(|change| match change {
            Change::CreateAcl(acl) if is_creation => Some((acl, true)),
            Change::DeleteAcl(acl) if !is_creation => Some((acl, false)),
            _ => None,
        })
    };
    find_last(true).into_iter().chain(find_last(false)).collect()
}

impl KubernetesWrite {
    /// The id and the UID of the object that this write is for.
    pub fn subject(&self) -> (&ObjectId, &str) {
        let (Self::ObjectStatus { id, uid, .. }
        | Self::ClusterStatus { id, uid, .. }
        | Self::PolicyStatus { id, uid, .. }
        | Self::ReplayStatus { id, uid, .. }
        | Self::Event { id, uid, .. }) = self;
        (id, uid)
    }
}
