//! The keys of the ledger's topic, and the stored form of the entries that apply to the whole ledger.

use std::sync::Arc;

use super::ownership::{decode_record, encode_record};
use super::{DecodeError, VERSION_1, convert_all, decode_value, stored_structs};
use crate::domain::ReconcileKey;
use crate::ledger::{LedgerEntry, LedgerOwner, OwnershipRecord, UsedConfirmations};

const OWNER_KEY_PREFIX: &str = "writer/";
const CONFIRMATIONS_KEY: &str = "confirmations";

stored_structs! {
    struct StoredLedgerOwner {
        #[serde(rename = "version")]
        version: u32,
        #[serde(rename = "ledgerId")]
        ledger_id: String,
        #[serde(rename = "epoch")]
        epoch: u32,
        #[serde(rename = "nonce")]
        nonce: String,
        #[serde(rename = "cluster")]
        cluster_name: String,
        #[serde(rename = "kubernetes")]
        kubernetes_id: String,
        #[serde(rename = "rebuilt")]
        is_rebuilt: bool,
    }

    struct StoredConfirmations {
        #[serde(rename = "version")]
        version: u32,
        #[serde_with(skip_apply)]
        #[serde(rename = "spent")]
        tokens: Vec<String>,
    }
}

impl LedgerEntry {
    /// The Kafka record's key and value. A missing value is a tombstone.
    pub fn encode(&self) -> serde_json::Result<(String, Option<Vec<u8>>)> {
        match self {
            Self::Owner(ledger_owner) => {
                let LedgerOwner { ledger_id, epoch, nonce, cluster_name, kubernetes_id, is_rebuilt } =
                    ledger_owner.clone();
                let key = format!("{OWNER_KEY_PREFIX}{epoch}/{nonce}");
                let stored = StoredLedgerOwner {
                    version: VERSION_1,
                    ledger_id,
                    epoch,
                    nonce,
                    cluster_name,
                    kubernetes_id,
                    is_rebuilt,
                };
                Ok((key, Some(serde_json::to_vec(&stored)?)))
            }
            Self::UsedConfirmations(UsedConfirmations { tokens }) => {
                let stored = StoredConfirmations { version: VERSION_1, tokens: convert_all(tokens) };
                Ok((CONFIRMATIONS_KEY.to_owned(), Some(serde_json::to_vec(&stored)?)))
            }
            Self::Record(key, None) => Ok((key.to_string(), None)),
            Self::Record(key, Some(record)) => {
                Ok((key.to_string(), Some(encode_record(OwnershipRecord::clone(record))?)))
            }
            Self::Undecodable { .. } => Err(serde::ser::Error::custom("an undecodable entry is never written")),
        }
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Self {
        let key = ReconcileKey::from_ledger_key(&String::from_utf8_lossy(key));
        let Some(value) = value else { return Self::Record(key, None) };
        decode_entry(&key, value).unwrap_or_else(|error| Self::Undecodable { key, reason: error.to_string() })
    }
}

fn decode_entry(key: &ReconcileKey, value: &[u8]) -> Result<LedgerEntry, DecodeError> {
    match key {
        ReconcileKey::Account(_) | ReconcileKey::Subscription(_) | ReconcileKey::Stream(_) => {
            Ok(LedgerEntry::Record(key.clone(), Some(Arc::new(decode_record(value)?))))
        }
        ReconcileKey::Unknown(text) if &**text == CONFIRMATIONS_KEY => {
            let StoredConfirmations { version: _, tokens } = decode_value(value)?;
            Ok(LedgerEntry::UsedConfirmations(UsedConfirmations { tokens: convert_all(tokens) }))
        }
        ReconcileKey::Unknown(text) if text.starts_with(OWNER_KEY_PREFIX) => {
            let StoredLedgerOwner { version: _, ledger_id, epoch, nonce, cluster_name, kubernetes_id, is_rebuilt } =
                decode_value(value)?;
            Ok(LedgerEntry::Owner(LedgerOwner { ledger_id, epoch, nonce, cluster_name, kubernetes_id, is_rebuilt }))
        }
        ReconcileKey::Unknown(_) => Err(DecodeError::UnsupportedContent),
    }
}

/// Whether the entry with this key applies to the whole ledger, not to one object.
pub fn is_ledger_metadata_key(key: &ReconcileKey) -> bool {
    matches!(key, ReconcileKey::Unknown(text) if &**text == CONFIRMATIONS_KEY || text.starts_with(OWNER_KEY_PREFIX))
}
