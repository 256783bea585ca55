//! Classifies librdkafka's errors for the engine.

use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode as Code;
use weir_core::domain::{AclOperation, Failure, FailureKind, Permission, ResourceType};

/// Classifies a producer or consumer `error`. `required_operation` is the ACL operation that it requires on a topic.
pub(crate) fn convert_client_error(error: &KafkaError, required_operation: AclOperation) -> Failure {
    let code = error.rdkafka_error_code();
    let kind = match code {
        Some(Code::TopicAuthorizationFailed) => {
            FailureKind::Unauthorized(Permission(required_operation, ResourceType::Topic))
        }
        Some(Code::TransactionalIdAuthorizationFailed) => {
            FailureKind::Unauthorized(Permission(AclOperation::Write, ResourceType::TransactionalId))
        }
        Some(Code::MessageSizeTooLarge | Code::InvalidRecord) => FailureKind::Rejected,
        _ => FailureKind::Unavailable,
    };
    Failure::new(kind, code.map_or_else(|| error.to_string(), |code| code.to_string()))
}

/// Converts an error from creating a client. rdkafka's message for an invalid property is not used, because it includes
/// the value.
pub(super) fn convert_creation_error(error: KafkaError) -> Failure {
    Failure::unavailable(match error {
        KafkaError::ClientConfig(_, _, key, _) => {
            format!("Kafka client property {key} is unknown or has an invalid value")
        }
        KafkaError::ClientCreation(reason) => format!("can't create the Kafka client: {reason}"),
        _ => "a Kafka client property contains a NUL character".to_owned(),
    })
}
