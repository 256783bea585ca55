//! The errors of the Admin client, and their classification for the engine.

use heck::ToSnakeCase;
use kafka_protocol::error::ParseResponseErrorCode;
pub use kafka_protocol::error::ResponseError as ErrorCode;
use kafka_protocol::protocol::StrBytes;
use weir_core::domain::{AclOperation, Failure, FailureKind, Permission, ResourceType};

/// A broker's message is cut at this length, because it ends up in a status.
const MAX_MESSAGE_CHARS: usize = 500;

/// Why a request, or one item of it, failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AdminError {
    #[error("{message}")]
    Broker { code: ErrorCode, message: String },
    #[error("broker {address}: {error}")]
    Connection { address: String, error: ConnectionError },
    #[error(
        "Kafka throttles topic creation, partition increases and topic deletion, because weir's principal has exceeded \
         its controller_mutation_rate quota; weir retries when the quota allows it"
    )]
    MutationQuotaExceeded,
    #[error("the broker supports no version of {0} that weir can use; it needs a newer Kafka release")]
    UnsupportedApi(&'static str),
    #[error("can't encode the {0} request: a name or a value is too long")]
    InvalidRequest(&'static str),
    #[error("the broker's response has no result for this resource")]
    MissingResult,
    #[error("the cluster metadata lists no live broker")]
    NoLiveBroker,
    #[error("broker {0} is not in the cluster metadata")]
    UnknownBroker(i32),
    /// The caller's [`WriteGuard`](super::WriteGuard) denied the write, so it was not sent.
    #[error("{}", Failure::not_leader())]
    WriteDenied,
}

/// Why a connection to one broker could not be opened, or was closed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ConnectionError {
    #[error("{0}")]
    Io(String),
    #[error("the broker closed the connection")]
    Closed,
    #[error("the request timed out")]
    TimedOut,
    #[error("the broker's certificate can't be verified: {0}")]
    UntrustedCertificate(String),
    #[error("the TLS handshake failed: {0}")]
    Tls(String),
    #[error("SASL authentication failed: {0}")]
    Authentication(String),
    /// The request was not sent. A new connection may succeed: a broker rejects a re-authentication as another
    /// principal, and the principal of an MSK IAM login changes with its STS session name.
    #[error("SASL re-authentication failed: {0}")]
    Reauthentication(String),
    #[error("the response exceeds the limit of {0} bytes, or is not in Kafka's protocol")]
    ResponseTooLarge(usize),
    #[error("the response is not in Kafka's protocol")]
    InvalidResponse,
}

impl From<std::io::Error> for ConnectionError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => Self::Closed,
            _ => Self::Io(error.to_string()),
        }
    }
}

/// Converts the error code and the error message of a response.
pub(super) fn check_error_code(code: i16, message: Option<&StrBytes>) -> Result<(), AdminError> {
    let Some(code) = code.err() else { return Ok(()) };
    if code == ErrorCode::ThrottlingQuotaExceeded {
        return Err(AdminError::MutationQuotaExceeded);
    }
    // For some errors the broker returns a dump of the request, whose connection id differs on every attempt.
    let message = message.filter(|message| !message.is_empty() && !message.contains("connectionId="));
    Err(match message {
        Some(message) => AdminError::Broker { code, message: message.chars().take(MAX_MESSAGE_CHARS).collect() },
        None => code.into(),
    })
}

impl From<ErrorCode> for AdminError {
    fn from(code: ErrorCode) -> Self {
        let description = code.to_string().to_snake_case().replace('_', " ");
        Self::Broker { code, message: format!("{description} (Kafka error code {})", code.code()) }
    }
}

impl AdminError {
    pub fn has_code(&self, expected: ErrorCode) -> bool {
        matches!(self, Self::Broker { code, .. } if *code == expected)
    }

    /// Classifies the error. `operation` is the ACL operation that the request requires on the resource type that an
    /// authorization error names.
    pub fn into_failure(self, operation: AclOperation) -> Failure {
        let kind = match &self {
            Self::Broker { code, .. } => classify_error_code(*code, operation),
            Self::MutationQuotaExceeded => FailureKind::Throttled,
            Self::UnsupportedApi(_) | Self::InvalidRequest(_) => FailureKind::Rejected,
            Self::Connection { .. }
            | Self::MissingResult
            | Self::NoLiveBroker
            | Self::UnknownBroker(_)
            | Self::WriteDenied => FailureKind::Unavailable,
        };
        Failure::new(kind, self.to_string())
    }
}

fn classify_error_code(code: ErrorCode, operation: AclOperation) -> FailureKind {
    let build_denial = |resource_type| FailureKind::Unauthorized(Permission(operation, resource_type));
    match code {
        ErrorCode::TopicAuthorizationFailed => build_denial(ResourceType::Topic),
        ErrorCode::GroupAuthorizationFailed => build_denial(ResourceType::Group),
        ErrorCode::ClusterAuthorizationFailed => build_denial(ResourceType::Cluster),
        ErrorCode::TopicAlreadyExists => FailureKind::TopicAlreadyExists,
        // weir sends only valid names, so a collision is the one remaining cause.
        ErrorCode::InvalidTopicException if operation == AclOperation::Create => FailureKind::TopicNameCollision,
        ErrorCode::InvalidTopicException => FailureKind::Rejected,
        ErrorCode::SecurityDisabled => FailureKind::NoAuthorizer,
        ErrorCode::InvalidReplicationFactor
        | ErrorCode::InvalidPartitions
        | ErrorCode::ReassignmentInProgress
        | ErrorCode::UnknownTopicOrPartition => FailureKind::Retriable,
        ErrorCode::InvalidConfig
        | ErrorCode::InvalidRequest
        | ErrorCode::InvalidReplicaAssignment
        | ErrorCode::PolicyViolation
        | ErrorCode::TopicDeletionDisabled
        | ErrorCode::UnsupportedVersion
        | ErrorCode::UnacceptableCredential
        | ErrorCode::UnsupportedSaslMechanism => FailureKind::Rejected,
        // After any other error, it is unknown whether the request took effect.
        _ => FailureKind::Unavailable,
    }
}

/// Why a new client can't connect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{failure}")]
pub struct ConnectError {
    pub kind: ConnectErrorKind,
    pub failure: Failure,
}

/// Which connection setting a [`ConnectError`] points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectErrorKind {
    /// The listener didn't answer in the expected protocol. This is the only symptom of a wrong security protocol.
    SecurityProtocol,
    /// The CA is invalid, or didn't issue the broker's certificate.
    CertificateAuthority,
    /// The message names the cause, such as a refused connection or a failed authentication.
    Other,
}

impl ConnectError {
    pub(super) fn new(kind: ConnectErrorKind, message: impl Into<String>) -> Self {
        Self { kind, failure: Failure::unavailable(message) }
    }
}

impl From<Failure> for ConnectError {
    fn from(failure: Failure) -> Self {
        Self { kind: ConnectErrorKind::Other, failure }
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        error.failure
    }
}

impl From<AdminError> for ConnectError {
    fn from(error: AdminError) -> Self {
        let kind = match &error {
            AdminError::Connection { error, .. } => match error {
                ConnectionError::Closed
                | ConnectionError::TimedOut
                | ConnectionError::Tls(_)
                | ConnectionError::ResponseTooLarge(_)
                | ConnectionError::InvalidResponse => ConnectErrorKind::SecurityProtocol,
                ConnectionError::UntrustedCertificate(_) => ConnectErrorKind::CertificateAuthority,
                ConnectionError::Io(_) | ConnectionError::Authentication(_) | ConnectionError::Reauthentication(_) => {
                    ConnectErrorKind::Other
                }
            },
            _ => ConnectErrorKind::Other,
        };
        Self::new(kind, error.to_string())
    }
}
