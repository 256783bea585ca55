//! weir's Kubernetes objects: their kinds, identifiers, manifests and parsed specs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use weir_crds::{
    CONFIRM_ANNOTATION, Consumer, DeletionPolicy, EventStreamSpec, EventSubscriptionSpec, KafkaAccountSpec,
    ObjectStatus,
};

use super::{Finding, ReconcileKey};

/// The kind of a weir custom resource. The variant names are part of the API.
///
/// Every `match` on it lists each kind, so that the compiler shows where a new kind must be handled.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
pub enum Kind {
    KafkaCluster,
    StreamPolicy,
    EventStream,
    EventSubscription,
    KafkaAccount,
    DeadLetterReplay,
}

impl Kind {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the engine reconciles objects of this kind into Kafka resources.
    pub fn is_reconciled(self) -> bool {
        match self {
            Self::EventStream | Self::EventSubscription | Self::KafkaAccount => true,
            Self::KafkaCluster | Self::StreamPolicy | Self::DeadLetterReplay => false,
        }
    }

    pub fn is_namespaced(self) -> bool {
        match self {
            Self::EventStream | Self::EventSubscription | Self::KafkaAccount | Self::DeadLetterReplay => true,
            Self::KafkaCluster | Self::StreamPolicy => false,
        }
    }
}

/// Identifies one Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// `namespace/name`, or only `name` for a cluster-scoped object.
    pub fn qualified_name(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.name(), self.qualified_name())
    }
}

/// A Kubernetes service account, displayed as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceAccountId {
    pub namespace: String,
    pub name: String,
}

impl ServiceAccountId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for ServiceAccountId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// The metadata and the unparsed spec of an object of any kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub id: ObjectId,
    pub uid: String,
    pub generation: i64,
    pub created_at: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The spec as JSON text, without defaults applied.
    pub spec: Box<str>,
}

impl Manifest {
    /// A manifest with the JSON text `spec` and no metadata other than `id`.
    pub fn new(id: ObjectId, spec: impl Into<Box<str>>) -> Self {
        Self {
            id,
            uid: String::new(),
            generation: 0,
            created_at: Timestamp::default(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            spec: spec.into(),
        }
    }

    /// Whether `weir.dev/confirm` lists `token`.
    pub fn has_confirmation(&self, token: &str) -> bool {
        self.confirmations().any(|listed_token| listed_token == token)
    }

    /// The tokens in the `weir.dev/confirm` annotation.
    pub fn confirmations(&self) -> impl Iterator<Item = &str> {
        self.annotations.get(CONFIRM_ANNOTATION).into_iter().flat_map(|list| list.split(',')).map(str::trim)
    }
}

/// The parsed spec of a kind that the engine reconciles.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    EventStream(Arc<EventStreamSpec>),
    EventSubscription(Arc<EventSubscriptionSpec>),
    /// `secret_name` is always set, because its default derives from the object's name.
    KafkaAccount(Arc<KafkaAccountSpec>),
}

impl Spec {
    pub fn as_stream(&self) -> Option<&EventStreamSpec> {
        match self {
            Self::EventStream(stream) => Some(stream),
            Self::EventSubscription(_) | Self::KafkaAccount(_) => None,
        }
    }

    pub fn as_subscription(&self) -> Option<&EventSubscriptionSpec> {
        match self {
            Self::EventSubscription(subscription) => Some(subscription),
            Self::EventStream(_) | Self::KafkaAccount(_) => None,
        }
    }

    pub fn as_account(&self) -> Option<&KafkaAccountSpec> {
        match self {
            Self::KafkaAccount(account) => Some(account),
            Self::EventStream(_) | Self::EventSubscription(_) => None,
        }
    }

    /// Returns a copy of this spec, with `pii: true` if it is an EventStream spec and `pii_pending` is true.
    pub fn with_pending_pii(&self, pii_pending: bool) -> Self {
        match self {
            Self::EventStream(spec) if pii_pending => {
                Self::EventStream(Arc::new(EventStreamSpec { pii: true, ..EventStreamSpec::clone(spec) }))
            }
            Self::EventStream(_) | Self::EventSubscription(_) | Self::KafkaAccount(_) => self.clone(),
        }
    }

    /// The main topic of a stream or a subscription.
    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::EventStream(spec) => Some(&spec.topic),
            Self::EventSubscription(spec) => Some(&spec.topic),
            Self::KafkaAccount(_) => None,
        }
    }

    pub fn consumers(&self) -> &[Consumer] {
        match self {
            Self::EventStream(spec) => &spec.consumers,
            Self::EventSubscription(spec) => std::slice::from_ref(&spec.consumer),
            Self::KafkaAccount(_) => &[],
        }
    }

    /// The consumer groups that the spec declares on the main topic.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.consumers().iter().filter_map(|consumer| consumer.group.as_deref())
    }

    pub fn is_suspended(&self) -> bool {
        self.as_stream().is_some_and(|stream| stream.suspend)
    }

    pub fn adopts(&self) -> bool {
        match self {
            Self::EventStream(spec) => spec.adopt,
            Self::EventSubscription(spec) => spec.adopt,
            Self::KafkaAccount(spec) => spec.adopt,
        }
    }

    /// Whether `deletionPolicy` is `Delete` and the spec isn't suspended.
    pub fn deletes_topics(&self) -> bool {
        let policy = match self {
            Self::EventStream(spec) => spec.deletion_policy,
            Self::EventSubscription(spec) => spec.deletion_policy,
            Self::KafkaAccount(_) => None,
        };
        policy == Some(DeletionPolicy::Delete) && !self.is_suspended()
    }

    /// Serializes the spec as the manifest's `spec` field, without the kind.
    pub fn to_json(&self) -> String {
        match self {
            Self::EventStream(spec) => serde_json::to_string(spec),
            Self::EventSubscription(spec) => serde_json::to_string(spec),
            Self::KafkaAccount(spec) => serde_json::to_string(spec),
        }
        .unwrap_or_default()
    }
}

/// An object that the engine reconciles: an EventStream, an EventSubscription or a KafkaAccount.
#[derive(Clone, Debug, PartialEq)]
pub struct ManagedObject {
    pub manifest: Manifest,
    /// The name of its KafkaCluster.
    pub cluster: String,
    pub key: ReconcileKey,
    /// `Err` if the spec can't be parsed. Such an object is rejected, but doesn't count as deleted.
    pub spec: Result<Spec, Box<Finding>>,
}

/// The status of a [`ManagedObject`].
pub type Status = ObjectStatus;
