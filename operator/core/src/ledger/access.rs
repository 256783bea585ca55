//! Decides whether a KafkaCluster may write to a ledger. If an id is missing or differs from the last known one, weir
//! writes nothing until a user confirms.

use super::LedgerOwner;
use crate::domain::{Confirmation, Manifest, Permission, Reason};

/// What weir reads from Kafka when it connects, apart from the ledger's entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterMetadata {
    /// Kafka's cluster id.
    pub kafka_id: String,
    /// A random value of this connection, used as the id of a new ledger.
    pub nonce: String,
    /// The brokers' `auto.create.topics.enable`. `None` if weir isn't authorized to read it.
    pub auto_creates_topics: Option<bool>,
    /// The permissions that weir's principal needs and doesn't have.
    pub missing_permissions: Vec<Permission>,
    pub has_authorizer: bool,
    /// The ledger topic's `max.message.bytes`, or `None` if it is unknown.
    pub max_entry_bytes: Option<usize>,
}

/// The ids in the KafkaCluster's status. A mismatch blocks writes, but a match never proves ownership.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LastKnownIds {
    pub kafka_id: Option<String>,
    pub ledger_id: Option<String>,
}

/// Whether a KafkaCluster may write to the ledger, and what must happen first if not.
#[derive(Clone, Debug, PartialEq)]
pub enum LedgerAccess {
    Writable,
    /// Write this entry, then read the ledger again: a concurrent entry may precede it.
    Acquire(LedgerOwner),
    NeedsConfirmation(RequiredConfirmation),
}

/// A confirmation that a user must add to the KafkaCluster.
#[derive(Clone, Debug, PartialEq)]
pub struct RequiredConfirmation {
    pub reason: Reason,
    pub explanation: String,
    /// What the confirmation does. See [`crate::domain::format_confirmation_hint`].
    pub purpose: &'static str,
    pub token: String,
}

/// Checks whether the KafkaCluster `cluster`, in the Kubernetes cluster `kubernetes_id`, may write to the ledger.
/// `ledger_owner` is `None` for an empty ledger.
pub fn check_ledger_access(
    ledger_owner: Option<&LedgerOwner>,
    metadata: &ClusterMetadata,
    last_known: &LastKnownIds,
    cluster: &Manifest,
    kubernetes_id: &str,
) -> LedgerAccess {
    let require_confirmation = |reason, explanation: String, purpose, confirmation: Confirmation<'_>| {
        let token = confirmation.to_string();
        (!cluster.has_confirmation(&token)).then_some(LedgerAccess::NeedsConfirmation(RequiredConfirmation {
            reason,
            explanation,
            purpose,
            token,
        }))
    };
    let replaced_kafka_id = last_known.kafka_id.as_ref().filter(|id| **id != metadata.kafka_id);
    let lost_ledger_id =
        last_known.ledger_id.as_ref().filter(|id| ledger_owner.is_none_or(|owner| owner.ledger_id != **id));
    // Each token contains the id of the ledger that is abandoned, so it can't confirm a later loss.
    let unconfirmed = match (replaced_kafka_id, lost_ledger_id) {
        (Some(previous_id), _) => require_confirmation(
            Reason::KafkaReplaced,
            format!(
                "the Kafka cluster id has changed from {previous_id} to {}. Check `bootstrapServers`",
                metadata.kafka_id
            ),
            "To use this Kafka cluster, and recreate every missing topic there without its records",
            Confirmation::ReplaceKafka {
                old_id: last_known.ledger_id.as_ref().unwrap_or(previous_id),
                kafka_id: &metadata.kafka_id,
            },
        ),
        (None, Some(previous_id)) => require_confirmation(
            Reason::LedgerLost,
            "the ledger topic was lost or replaced, so weir has no record of what it owns. Check `ledgerTopic`, or \
             restore the topic"
                .to_owned(),
            "To rebuild the ledger from the manifests, without the ledger entries of deleted streams",
            Confirmation::RebuildLedger { ledger_id: previous_id },
        ),
        (None, None) => None,
    };
    if let Some(access) = unconfirmed {
        return access;
    }

    let acquire_ledger = |ledger_id: &str, epoch: u32, is_rebuilt: bool| {
        LedgerAccess::Acquire(LedgerOwner {
            ledger_id: ledger_id.to_owned(),
            epoch,
            nonce: metadata.nonce.clone(),
            cluster_name: cluster.id.name.clone(),
            kubernetes_id: kubernetes_id.to_owned(),
            is_rebuilt,
        })
    };
    let Some(owner) = ledger_owner else { return acquire_ledger(&metadata.nonce, 1, lost_ledger_id.is_some()) };
    if owner.cluster_name == cluster.id.name && owner.kubernetes_id == kubernetes_id {
        return LedgerAccess::Writable;
    }
    let location = if owner.kubernetes_id == kubernetes_id { "" } else { " of another Kubernetes cluster" };
    require_confirmation(
        Reason::LedgerTaken,
        format!(
            "the ledger belongs to the KafkaCluster {}{location}. To run both, set another `ledgerTopic`. To take over \
             the ledger, first apply all of its streams here, since any missing stream counts as deleted",
            owner.cluster_name
        ),
        "Then",
        Confirmation::TakeOverLedger { ledger_id: &owner.ledger_id, epoch: owner.epoch },
    )
    .unwrap_or_else(|| acquire_ledger(&owner.ledger_id, owner.epoch.saturating_add(1), owner.is_rebuilt))
}
