//! The ledger's entries, and their index in memory. Kafka resources have no labels, so the ledger is the only record of
//! what weir owns.

mod access;
mod ownership_index;
mod record;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use access::*;
pub use ownership_index::*;
pub use record::*;

use crate::domain::ReconcileKey;

/// The size of the largest entry that weir writes. The ledger topic's `max.message.bytes` may be lower.
pub const MAX_ENTRY_BYTES: usize = 16 << 20;

/// One Kafka record of the ledger topic.
#[derive(Clone, Debug, PartialEq)]
pub enum LedgerEntry {
    Owner(LedgerOwner),
    UsedConfirmations(UsedConfirmations),
    /// `None` is a tombstone, which deletes the key's record.
    Record(ReconcileKey, Option<Arc<OwnershipRecord>>),
    /// Written by a newer release or by another client. weir changes no resource of this key.
    Undecodable {
        key: ReconcileKey,
        reason: String,
    },
}

/// The confirmation tokens on the KafkaCluster that have been used. Each works only once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsedConfirmations {
    pub tokens: BTreeSet<String>,
}

/// The KafkaCluster that may write to this ledger and to its Kafka cluster. Of all such entries, the first with the
/// highest epoch applies.
#[derive(Clone, Debug, PartialEq)]
pub struct LedgerOwner {
    pub ledger_id: String,
    pub epoch: u32,
    /// Makes this entry's key differ from that of a concurrent entry with the same epoch, so that compaction keeps both
    /// in their order.
    pub nonce: String,
    /// The KafkaCluster's name.
    pub cluster_name: String,
    /// The UID of the namespace `kube-system`.
    pub kubernetes_id: String,
    /// The ledger replaces a lost one, and a user has confirmed that streams may reclaim their topics.
    pub is_rebuilt: bool,
}
