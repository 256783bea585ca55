//! Failed Kafka and Kubernetes requests, classified by how to recover from them.

use std::fmt;

use super::{AclOperation, DefaultedKeys, ResourceType};

/// The class of a [`Failure`], which determines whether a retry can succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// No response, or a transient error. A write may or may not have taken effect.
    Unavailable,
    /// The broker rejected the request but may accept it later, such as when there are fewer live brokers than the
    /// replication factor.
    Retriable,
    /// The broker rejected the request because weir has exceeded its `controller_mutation_rate` quota.
    Throttled,
    /// The broker rejected the request, and will until the spec is edited.
    Rejected,
    /// The broker rejected a topic or a config change, and would accept it without these configs.
    ConfigsRejected(DefaultedKeys),
    /// weir's principal lacks this permission.
    Unauthorized(Permission),
    /// Kubernetes denies weir access to a KafkaAccount's Secret.
    SecretForbidden,
    /// CreateTopics returned `TOPIC_ALREADY_EXISTS`.
    TopicAlreadyExists,
    /// The name of a new topic differs from that of an existing one only in `.` and `_`.
    TopicNameCollision,
    /// The broker has no authorizer.
    NoAuthorizer,
}

/// An ACL operation on a resource type that weir's own principal needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission(pub AclOperation, pub ResourceType);

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} on {:?}", self.0, self.1)
    }
}

/// A failed read or write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The error message from the broker or the client.
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    pub fn not_leader() -> Self {
        Self::unavailable("this replica no longer leads")
    }

    /// Returns this failure with the attempted `action` prepended to its message.
    pub fn with_context(&self, action: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("can't {action}: {}", self.message))
    }

    /// Whether a retry can't succeed until a user grants a permission or changes the request.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, FailureKind::Unauthorized(_) | FailureKind::Rejected)
    }

    /// Whether the write is certain to have had no effect, in this attempt and in any earlier one.
    pub fn is_definite(&self) -> bool {
        !matches!(self.kind, FailureKind::Unavailable | FailureKind::TopicAlreadyExists)
    }
}
