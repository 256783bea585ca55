//! A SCRAM user and the Secret that stores its password. This crate handles only the password's fingerprint, never the
//! password.

use std::collections::BTreeMap;
use std::fmt;

use weir_crds::{Mechanism, SecretTemplate};

use super::ServiceAccountId;

/// The SCRAM user and the Secret of one KafkaAccount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScramCredential {
    pub account: ServiceAccountId,
    pub user: String,
    pub mechanism: Mechanism,
    /// The name of the Secret, in the namespace of `account`.
    pub secret_name: String,
    pub secret_template: SecretTemplate,
}

/// A truncated hash of a long random password. It distinguishes two passwords, and is of no use for recovering either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PasswordFingerprint(pub u32);

impl PasswordFingerprint {
    /// The SCRAM iteration count for this password. DescribeUserScramCredentials returns nothing else about a password,
    /// so the count encodes part of the fingerprint. That shows when a broker has a new password, and when the password
    /// was changed outside weir. The count is never the default of 4096.
    pub fn to_scram_iterations(self) -> i32 {
        4_097 + (self.0 % 2_048) as i32
    }
}

/// A user's SCRAM iteration count for each mechanism. Empty if the user doesn't exist.
pub type ScramUserState = BTreeMap<Mechanism, i32>;

/// The observed state of a KafkaAccount's Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum SecretState {
    Absent,
    /// The Secret exists, and weir didn't create it for this account.
    Unmanaged,
    Managed {
        /// `None` if the Secret has no password, or a password that weir didn't generate.
        password: Option<PasswordFingerprint>,
        /// The Secret's client settings match the current KafkaCluster, and its metadata matches the template.
        is_up_to_date: bool,
    },
}

impl SecretState {
    pub fn password(&self) -> Option<PasswordFingerprint> {
        if let Self::Managed { password, .. } = self { *password } else { None }
    }
}

/// A write to a SCRAM credential in Kafka or to its Secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CredentialChange {
    /// Writes the Secret with the password of the Secret named by `copy_password_from`, or with a new password if that
    /// is `None`.
    WriteSecret {
        copy_password_from: Option<String>,
    },
    /// Sets the Secret's password in Kafka, provided that it still has this fingerprint.
    SetPassword(PasswordFingerprint),
    DeletePassword(Mechanism),
    /// Deletes the Secret under the name that it had before `secretName` was edited.
    DeletePreviousSecret,
    DeleteSecret,
}

impl CredentialChange {
    pub(super) fn write_description(
        &self,
        credential: &ScramCredential,
        formatter: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let ScramCredential { account, user, secret_name: secret, .. } = credential;
        let namespace = &account.namespace;
        match self {
            Self::WriteSecret { copy_password_from: Some(_) } => {
                write!(formatter, "write the client settings and metadata to the Secret {namespace}/{secret}")
            }
            Self::WriteSecret { copy_password_from: None } => {
                write!(formatter, "write a new password to the Secret {namespace}/{secret}")
            }
            Self::SetPassword(_) => write!(formatter, "set the password of the SCRAM user {user}"),
            Self::DeletePassword(mechanism) => write!(formatter, "delete the {} password of {user}", mechanism.name()),
            Self::DeletePreviousSecret | Self::DeleteSecret => {
                write!(formatter, "delete the Secret {namespace}/{secret}")
            }
        }
    }
}
