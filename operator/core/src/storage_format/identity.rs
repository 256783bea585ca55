//! The stored form of an object's id and of a service account.

use super::{stored_enum, stored_structs};
use crate::domain::{Kind, ObjectId, ServiceAccountId};

stored_structs! {
    pub(super) struct StoredObjectId {
        #[serde(rename = "kind")]
        kind: StoredKind,
        #[serde(rename = "namespace")]
        namespace: String,
        #[serde(rename = "name")]
        name: String,
    }

    pub(super) struct StoredAccount {
        #[serde(rename = "namespace")]
        namespace: String,
        #[serde(rename = "name")]
        name: String,
    }
}

stored_enum!(StoredKind for Kind {
    KafkaCluster => "KafkaCluster",
    StreamPolicy => "StreamPolicy",
    EventStream => "EventStream",
    EventSubscription => "EventSubscription",
    KafkaAccount => "KafkaAccount",
    DeadLetterReplay => "DeadLetterReplay",
});

impl From<ObjectId> for StoredObjectId {
    fn from(ObjectId { kind, namespace, name }: ObjectId) -> Self {
        Self { kind: kind.into(), namespace, name }
    }
}

impl From<StoredObjectId> for ObjectId {
    fn from(StoredObjectId { kind, namespace, name }: StoredObjectId) -> Self {
        Self { kind: kind.into(), namespace, name }
    }
}

impl From<ServiceAccountId> for StoredAccount {
    fn from(ServiceAccountId { namespace, name }: ServiceAccountId) -> Self {
        Self { namespace, name }
    }
}

impl From<StoredAccount> for ServiceAccountId {
    fn from(StoredAccount { namespace, name }: StoredAccount) -> Self {
        Self { namespace, name }
    }
}
