//! The stored form of a deleted object's grace period.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DecodeError, stored_structs};
use crate::ledger::{DeletionAction, DeletionPhase, DeletionState, OffsetSnapshot};

stored_structs! {
    pub(super) struct StoredDeletion {
        #[serde(rename = "since")]
        started_at: Timestamp,
        #[serde(rename = "deadline")]
        deadline: Timestamp,
        #[serde(rename = "fate")]
        action: StoredDeletionAction,
        #[serde(rename = "revoked")]
        is_revoked: bool,
        #[serde(rename = "expired")]
        is_expired: bool,
        #[serde(rename = "released")]
        is_released: bool,
    }

    struct StoredOffsetSnapshot {
        #[serde_with(skip_apply)]
        #[serde(rename = "written")]
        end_offsets: BTreeMap<String, i64>,
        #[serde_with(skip_apply)]
        #[serde(rename = "committed")]
        committed_offsets: BTreeMap<String, BTreeMap<String, i64>>,
    }
}

#[derive(Serialize, Deserialize)]
enum StoredDeletionAction {
    #[serde(rename = "retain")]
    Retain,
    #[serde(rename = "delete")]
    Delete,
    #[serde(rename = "deleteIfUnused")]
    DeleteIfUnused(StoredOffsetSnapshot),
    #[serde(rename = "kept")]
    Cancelled(String),
}

impl From<DeletionState> for StoredDeletion {
    fn from(value: DeletionState) -> Self {
        let (is_revoked, is_expired) = (value.is_revoked(), value.is_expired());
        let DeletionState { started_at, deadline, action, phase: _, is_released } = value;
        Self { started_at, deadline, action: action.into(), is_revoked, is_expired, is_released }
    }
}

impl TryFrom<StoredDeletion> for DeletionState {
    type Error = DecodeError;

    fn try_from(value: StoredDeletion) -> Result<Self, DecodeError> {
        let StoredDeletion { started_at, deadline, action, is_revoked, is_expired, is_released } = value;
        let phase = match (is_revoked, is_expired) {
            (false, false) => DeletionPhase::GracePeriod,
            (true, false) => DeletionPhase::Revoked,
            (true, true) => DeletionPhase::Expired,
            (false, true) => return Err(DecodeError::UnsupportedContent),
        };
        Ok(Self { started_at, deadline, action: action.into(), phase, is_released })
    }
}

impl From<DeletionAction> for StoredDeletionAction {
    fn from(value: DeletionAction) -> Self {
        match value {
            DeletionAction::Retain => Self::Retain,
            DeletionAction::Delete => Self::Delete,
            DeletionAction::DeleteIfUnused(OffsetSnapshot { end_offsets, committed_offsets }) => {
                Self::DeleteIfUnused(StoredOffsetSnapshot { end_offsets, committed_offsets })
            }
            DeletionAction::Cancelled(reason) => Self::Cancelled(reason),
        }
    }
}

impl From<StoredDeletionAction> for DeletionAction {
    fn from(value: StoredDeletionAction) -> Self {
        match value {
            StoredDeletionAction::Retain => Self::Retain,
            StoredDeletionAction::Delete => Self::Delete,
            StoredDeletionAction::DeleteIfUnused(StoredOffsetSnapshot { end_offsets, committed_offsets }) => {
                Self::DeleteIfUnused(OffsetSnapshot { end_offsets, committed_offsets })
            }
            StoredDeletionAction::Cancelled(reason) => Self::Cancelled(reason),
        }
    }
}
