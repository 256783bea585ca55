//! The stored form of a KafkaAccount's SCRAM user and Secret.

use std::collections::BTreeMap;

use jiff::Timestamp;
use weir_crds::{Mechanism, SecretTemplate};

use super::identity::StoredAccount;
use super::{DecodeError, stored_enum, stored_structs};
use crate::domain::{PasswordFingerprint, ScramCredential};
use crate::ledger::{OwnedCredential, PasswordRotation, PreviousSecret};

stored_structs! {
    pub(super) struct StoredCredential {
        #[serde(rename = "account")]
        account: StoredAccount,
        #[serde(rename = "user")]
        user: String,
        #[serde(rename = "mechanism")]
        mechanism: StoredMechanism,
        #[serde(rename = "secret")]
        secret_name: String,
                /// Since version 2.
        #[serde(rename = "secretLabels")]
        secret_labels: BTreeMap<String, String>,
        /// Since version 2.
        #[serde(rename = "secretAnnotations")]
        secret_annotations: BTreeMap<String, String>,
#[serde(rename = "formerSecret")]
        previous_secret: Option<String>,
        #[serde(rename = "formerUntil")]
        previous_secret_deadline: Option<Timestamp>,
        #[serde(rename = "version")]
        password_version: i64,
        #[serde(rename = "password")]
        password_fingerprint: Option<u32>,
        #[serde(rename = "renewing")]
        is_rotating: bool,
        #[serde(rename = "outdated")]
        outdated_fingerprint: Option<u32>,
        #[serde(rename = "adopting")]
        is_adopting: bool,
    }
}

stored_enum!(StoredMechanism for Mechanism {
    ScramSha512 => "SCRAM-SHA-512",
    ScramSha256 => "SCRAM-SHA-256",
    Plain => "PLAIN",
});

impl From<OwnedCredential> for StoredCredential {
    fn from(value: OwnedCredential) -> Self {
        let OwnedCredential {
            credential,
            previous_secret,
            password_version,
            password_fingerprint,
            rotation,
            is_adopting,
        } = value;
        let ScramCredential { account, user, mechanism, secret_name, secret_template } = credential;
        let (previous_secret, previous_secret_deadline) = match previous_secret {
            Some(PreviousSecret { name, deadline }) => (Some(name), deadline),
            None => (None, None),
        };
        let (is_rotating, outdated_fingerprint) = match rotation {
            PasswordRotation::Complete => (false, None),
            PasswordRotation::InProgress { outdated_fingerprint } => (true, outdated_fingerprint),
        };
        Self {
            account: account.into(),
            user,
            mechanism: mechanism.into(),
            secret_name,
            secret_labels: secret_template.labels,
            secret_annotations: secret_template.annotations,
            previous_secret,
            previous_secret_deadline,
            password_version,
            password_fingerprint: password_fingerprint.map(|fingerprint| fingerprint.0),
            is_rotating,
            outdated_fingerprint: outdated_fingerprint.map(|fingerprint| fingerprint.0),
            is_adopting,
        }
    }
}

impl TryFrom<StoredCredential> for OwnedCredential {
    type Error = DecodeError;

    fn try_from(value: StoredCredential) -> Result<Self, DecodeError> {
        let StoredCredential {
            account,
            user,
            mechanism,
            secret_name,
            secret_labels,
            secret_annotations,
            previous_secret,
            previous_secret_deadline,
            password_version,
            password_fingerprint,
            is_rotating,
            outdated_fingerprint,
            is_adopting,
        } = value;
        let previous_secret = match (previous_secret, previous_secret_deadline) {
            (Some(name), deadline) => Some(PreviousSecret { name, deadline }),
            (None, None) => None,
            (None, Some(_)) => return Err(DecodeError::UnsupportedContent),
        };
        let rotation = match (is_rotating, outdated_fingerprint.map(PasswordFingerprint)) {
            (true, outdated_fingerprint) => PasswordRotation::InProgress { outdated_fingerprint },
            (false, None) => PasswordRotation::Complete,
            (false, Some(_)) => return Err(DecodeError::UnsupportedContent),
        };
        Ok(Self {
            credential: ScramCredential {
                account: account.into(),
                user,
                mechanism: mechanism.into(),
                secret_name,
                secret_template: SecretTemplate { labels: secret_labels, annotations: secret_annotations },
            },
            previous_secret,
            password_version,
            password_fingerprint: password_fingerprint.map(PasswordFingerprint),
            rotation,
            is_adopting,
        })
    }
}
