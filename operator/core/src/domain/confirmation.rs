//! The tokens of the `weir.dev/confirm` annotation. Users keep them in Git, so their spelling never changes.

use std::collections::BTreeSet;
use std::fmt;

use weir_crds::CONFIRM_ANNOTATION;

use crate::domain::topic_config::LossyConfigChange;
use crate::domain::{ObjectId, ServiceAccountId};

/// The `purpose` for [`format_confirmation_hint`] of a confirmation that releases a held change.
pub const RELEASE_HOLD_PURPOSE: &str = "To go ahead";

/// Formats the sentence that tells a user to confirm the comma-separated `tokens` on the object `id`: with a command
/// that is quoted for a POSIX shell, or in the manifest. It starts with `purpose`.
pub fn format_confirmation_hint(purpose: &str, id: &ObjectId, tokens: &str) -> String {
    let (kind, annotation) = (id.kind.name().to_lowercase(), format!("{CONFIRM_ANNOTATION}={tokens}"));
    let namespace = ["-n", &id.namespace].into_iter().filter(|_| id.kind.is_namespaced());
    let words =
        ["kubectl"].into_iter().chain(namespace).chain(["annotate", &kind, &id.name, "--overwrite", &annotation]);
    let command = shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default();
    format!("{purpose}, run `{command}`, or add the annotation {CONFIRM_ANNOTATION}: \"{tokens}\"")
}

/// An action that a user must confirm. Its `Display` is the confirmation token.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirmation<'a> {
    /// A config change that deletes records of a main topic or of its retry topics.
    Config(LossyConfigChange<'a>),
    /// A config change that deletes records of a DLQ.
    DeadLetterConfig {
        topic: &'a str,
        change: LossyConfigChange<'a>,
    },
    IncreasePartitions {
        from: i32,
        to: i32,
    },
    /// Ends the retirement of one retry topic or DLQ.
    DropRetryTopic {
        topic: &'a str,
    },
    /// Ends the retirement of all old names of an account.
    EndRetirement {
        account: &'a ServiceAccountId,
    },
    /// Replaces a group that has offsets with one that has none.
    ReplaceGroup {
        from_group: &'a str,
        to_group: &'a str,
    },
    TransferChain {
        from_group: &'a str,
        to_group: &'a str,
    },
    CreateFirstAcl {
        topic: &'a str,
    },
    /// Producer ACLs on a `pii` stream that an undeclared principal can read.
    AcceptUndeclaredReaders {
        topic: &'a str,
    },
    AcknowledgeLostTopic {
        topic: &'a str,
    },
    AdoptUser {
        user: &'a str,
    },
    ReplacePassword {
        user: &'a str,
    },
    ChangePrincipals {
        cluster_uid: &'a str,
        generation: i64,
    },
    ReplaceKafka {
        old_id: &'a str,
        kafka_id: &'a str,
    },
    RebuildLedger {
        ledger_id: &'a str,
    },
    TakeOverLedger {
        ledger_id: &'a str,
        epoch: u32,
    },
    /// On a KafkaCluster, a command for an orphan. On a stream or a subscription, `Delete` names a retired topic.
    Orphan {
        command: OrphanCommand,
        name: &'a str,
    },
    /// Replay onto a compacted topic.
    OverwriteLatestValues,
    ResendReplayed,
    SkipReplayed,
}

/// A command that the platform team can apply to an orphan.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum OrphanCommand {
    Revoke,
    Delete,
    Release,
}

impl Confirmation<'_> {
    /// The first token for this confirmation that isn't in `used_tokens`. Each token is valid once, so a repeated
    /// confirmation gets the suffix `#2`, `#3` and so on.
    pub fn to_unused_token(&self, used_tokens: &BTreeSet<String>) -> String {
        let mut token = self.to_string();
        let mut sequence_number = 1;
        while used_tokens.contains(&token) {
            sequence_number += 1;
            token = format!("{self}#{sequence_number}");
        }
        token
    }
}

impl OrphanCommand {
    /// Parses `token` into the command and the orphan's name. Returns `None` for any other kind of token.
    pub fn parse_token(token: &str) -> Option<(Self, &str)> {
        let (prefix, name) = token.split('#').next()?.split_once(':')?;
        Some((prefix.parse().ok()?, name))
    }
}

impl fmt::Display for Confirmation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(change) => write!(formatter, "{change}"),
            Self::DeadLetterConfig { topic, change } => write!(formatter, "dlq:{topic}:{change}"),
            Self::IncreasePartitions { from, to } => write!(formatter, "partitions:{from}->{to}"),
            Self::DropRetryTopic { topic } => write!(formatter, "tier:{topic}"),
            Self::EndRetirement { account } => write!(formatter, "retire:{account}"),
            Self::ReplaceGroup { from_group, to_group } => write!(formatter, "group:{from_group}->{to_group}"),
            Self::TransferChain { from_group, to_group } => write!(formatter, "chain:{from_group}->{to_group}"),
            Self::CreateFirstAcl { topic } => write!(formatter, "acls:{topic}"),
            Self::AcceptUndeclaredReaders { topic } => write!(formatter, "readers:{topic}"),
            Self::AcknowledgeLostTopic { topic } => write!(formatter, "lost:{topic}"),
            Self::AdoptUser { user } => write!(formatter, "adopt:{user}"),
            Self::ReplacePassword { user } => write!(formatter, "password:{user}"),
            Self::ChangePrincipals { cluster_uid, generation } => {
                write!(formatter, "principals:{}-{generation}", cluster_uid.get(..8).unwrap_or(cluster_uid))
            }
            Self::ReplaceKafka { old_id, kafka_id } => write!(formatter, "kafka:{old_id}->{kafka_id}"),
            Self::RebuildLedger { ledger_id } => write!(formatter, "rebuild:{ledger_id}"),
            Self::TakeOverLedger { ledger_id, epoch } => write!(formatter, "takeover:{ledger_id}-{epoch}"),
            Self::Orphan { command, name } => write!(formatter, "{command}:{name}"),
            Self::OverwriteLatestValues => formatter.write_str("replayed:latest"),
            Self::ResendReplayed => formatter.write_str("replayed:again"),
            Self::SkipReplayed => formatter.write_str("replayed:skip"),
        }
    }
}
