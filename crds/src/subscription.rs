//! `EventSubscription`: a consumer group on another team's stream, with its own retry chain.

use kube::CustomResource;

use crate::{Consumer, DeletionPolicy, ObjectStatus, api_types};

api_types! {
    /// A consumer group that consumes another team's stream.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "EventSubscription", namespaced, status = "ObjectStatus")]
    #[kube(shortname = "esub", category = "weir", derive = "PartialEq")]
    #[kube(doc = "A consumer group on another team's stream, with its own retry chain. Created by the consuming team. \
                  The stream's `spec.subscribers` must authorize it.")]
    pub struct EventSubscriptionSpec {
        /// The stream's main topic. Immutable.
        #[schemars(length(max = 1024))]
        pub topic: String,
        /// The name of the KafkaCluster. Default: `default`. Immutable.
        #[schemars(length(max = 253))]
        pub cluster: Option<String>,
        #[serde(flatten)]
        pub consumer: Consumer,
        /// Adopt existing topics of the retry chain.
        pub adopt: bool,
        /// What happens to the retry chain when the grace period after this object's deletion ends: Retain (the
        /// default) or Delete. The stream's main topic is never affected.
        pub deletion_policy: Option<DeletionPolicy>,
    }
}
