//! Whether the engine may write: its leadership, its connection to Kafka, and its access to the ledger.

use weir_crds::ClusterStatus;

use super::effective_config::EffectiveConfig;
use super::object_cache::ObjectCache;
use crate::domain::Reason;
use crate::domain::text::quote_value;
use crate::ledger::{
    ClusterMetadata, LastKnownIds, LedgerAccess, LedgerEntry, LedgerOwner, MAX_ENTRY_BYTES, OwnershipIndex,
    RequiredConfirmation, check_ledger_access,
};
use crate::status::ConditionUpdate;
use crate::storage_format::is_ledger_metadata_key;

/// The state machine of a session with Kafka. Only `Open` permits changes.
pub(super) enum SessionPhase {
    /// The ledger must be read. Holds the error that closed the session, or `None` during a first attempt.
    Closed(Option<ConditionUpdate>),
    /// Another replica is the leader.
    Standby,
    /// The ledger is read-only until the KafkaCluster carries this confirmation.
    AwaitingConfirmation(RequiredConfirmation, ClusterMetadata),
    /// Contains the entry that acquires the ledger, or `None` once its write is in flight.
    AcquiringLedger(Option<LedgerOwner>),
    Open(ClusterMetadata),
}

/// Why objects can't be reconciled now.
pub(super) struct SessionBlocker {
    pub condition: ConditionUpdate,
    /// No KafkaCluster is in effect, or another Kafka cluster has replaced the one that had the objects' topics.
    pub is_cluster_missing_or_replaced: bool,
}

/// This replica's session with one Kafka cluster.
pub(super) struct SessionState {
    /// The UID of this Kubernetes cluster's `kube-system` namespace.
    kubernetes_id: String,
    phase: SessionPhase,
    is_leader: bool,
    /// Incremented whenever the driver is replaced.
    connection_id: u64,
    /// Incremented whenever leadership changes, after which a read of the ledger in progress may be stale.
    leadership_epoch: u64,
    has_loaded_ledger: bool,
    last_known_ids: LastKnownIds,
}

impl SessionState {
    pub fn new(kubernetes_id: &str) -> Self {
        Self {
            kubernetes_id: kubernetes_id.to_owned(),
            phase: SessionPhase::Closed(None),
            is_leader: false,
            connection_id: 0,
            leadership_epoch: 0,
            has_loaded_ledger: false,
            last_known_ids: LastKnownIds::default(),
        }
    }

    pub fn phase(&self) -> &SessionPhase {
        &self.phase
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, SessionPhase::Open(_))
    }

    pub fn max_entry_bytes(&self) -> usize {
        let SessionPhase::Open(ClusterMetadata { max_entry_bytes: Some(limit), .. }) = self.phase else {
            return MAX_ENTRY_BYTES;
        };
        limit.min(MAX_ENTRY_BYTES)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, SessionPhase::Closed(_))
    }

    pub fn is_leader(&self) -> bool {
        self.is_leader
    }

    pub fn connection_id(&self) -> u64 {
        self.connection_id
    }

    pub fn leadership_epoch(&self) -> u64 {
        self.leadership_epoch
    }

    pub fn has_loaded_ledger(&self) -> bool {
        self.has_loaded_ledger
    }

    pub fn last_known_ids(&self) -> &LastKnownIds {
        &self.last_known_ids
    }

    pub fn set_phase(&mut self, phase: SessionPhase) {
        self.phase = phase;
    }

    pub fn set_leader(&mut self, is_leader: bool) {
        self.is_leader = is_leader;
        self.leadership_epoch += 1;
    }

    pub fn mark_ledger_loaded(&mut self) {
        self.has_loaded_ledger = true;
    }

    /// Closes the session and invalidates the current connection id.
    pub fn disconnect(&mut self, error: Option<ConditionUpdate>) {
        self.connection_id += 1;
        self.phase = SessionPhase::Closed(error);
    }

    /// Takes the error that closed the session, if it is closed.
    pub fn take_error(&mut self) -> Option<ConditionUpdate> {
        if let SessionPhase::Closed(error) = &mut self.phase { error.take() } else { None }
    }

    pub fn restore_last_known_ids(&mut self, status: &ClusterStatus) {
        self.last_known_ids = LastKnownIds { kafka_id: status.kafka_id.clone(), ledger_id: status.ledger_id.clone() };
    }

    /// Takes the entry that acquires the ledger, if it has yet to be written.
    pub fn take_pending_owner_entry(&mut self) -> Option<Vec<LedgerEntry>> {
        let SessionPhase::AcquiringLedger(owner) = &mut self.phase else { return None };
        Some(vec![LedgerEntry::Owner(owner.take()?)])
    }

    /// After an owner entry is written the ledger must be read again, because a competing one may precede it.
    pub fn finish_ledger_acquisition(&mut self) {
        if matches!(self.phase, SessionPhase::AcquiringLedger(_)) {
            self.phase = SessionPhase::Closed(None);
        }
    }

    /// Checks whether this replica may write to the ledger in `index`, and returns the phase to enter. If it may, the
    /// ids of Kafka and of the ledger become the last known ones.
    pub fn check_ledger_access(
        &mut self,
        metadata: ClusterMetadata,
        config: &EffectiveConfig,
        index: &OwnershipIndex,
        objects: &ObjectCache,
    ) -> SessionPhase {
        let Some(manifest) = config.manifest() else { return SessionPhase::Closed(None) };
        let owner = index.ledger_owner.as_ref();
        // Without an owner entry, any undecodable entry suggests that the topic belongs to another application.
        if let Some((key, error)) =
            index.undecodable_keys().iter().find(|(key, _)| is_ledger_metadata_key(key) || owner.is_none())
        {
            let topic = config.cluster().ledger_topic();
            let message = format!("can't decode the entry {} of the ledger topic {topic}: {error}", quote_value(key));
            return SessionPhase::Closed(Some(ConditionUpdate::waiting(Reason::LedgerUnreadable, message)));
        }
        // A recreated KafkaCluster has lost its ledger id, but its objects' statuses still show that a ledger existed.
        let mut expected_ids = self.last_known_ids.clone();
        if owner.is_none() && objects.has_provisioned_objects() {
            expected_ids.ledger_id.get_or_insert_with(|| manifest.uid.clone());
        }
        match check_ledger_access(owner, &metadata, &expected_ids, manifest, &self.kubernetes_id) {
            LedgerAccess::NeedsConfirmation(confirmation) => SessionPhase::AwaitingConfirmation(confirmation, metadata),
            LedgerAccess::Acquire(new_owner) => SessionPhase::AcquiringLedger(Some(new_owner)),
            LedgerAccess::Writable => {
                self.last_known_ids.ledger_id = owner.map(|owner| owner.ledger_id.clone());
                self.last_known_ids.kafka_id = Some(metadata.kafka_id.clone());
                SessionPhase::Open(metadata)
            }
        }
    }

    /// Returns the reason to report on objects that wait for the session. Only the leader reports one.
    pub fn find_blocker(&self, config: &EffectiveConfig) -> Option<SessionBlocker> {
        if !self.is_leader {
            return None;
        }
        let cluster_not_ready = |problem: &str, is_cluster_missing_or_replaced: bool| {
            let message = format!("the KafkaCluster {} {problem}", config.cluster_name());
            Some(SessionBlocker {
                condition: ConditionUpdate::waiting(Reason::ClusterNotReady, message),
                is_cluster_missing_or_replaced,
            })
        };
        match &self.phase {
            _ if config.resolved().is_none() => cluster_not_ready("doesn't exist; check `spec.cluster`", true),
            _ if !config.has_accepted_cluster() => {
                cluster_not_ready("is rejected; `kubectl describe kafkacluster` shows the errors", true)
            }
            SessionPhase::AwaitingConfirmation(confirmation, _) => cluster_not_ready(
                "is read-only until it is confirmed; `kubectl describe kafkacluster` shows the required confirmation",
                confirmation.reason == Reason::KafkaReplaced,
            ),
            SessionPhase::Closed(error) => {
                Some(SessionBlocker { condition: error.clone()?, is_cluster_missing_or_replaced: false })
            }
            SessionPhase::Standby | SessionPhase::AcquiringLedger(_) | SessionPhase::Open(_) => None,
        }
    }
}
