//! `KafkaAccount`: a SCRAM user for a service account, and a Secret with its client configuration.

use std::collections::BTreeMap;

use kube::CustomResource;

use crate::{ObjectStatus, Size, api_types};

api_types! {
    /// SCRAM credentials and client configuration for a service account.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "KafkaAccount", namespaced, status = "ObjectStatus")]
    #[kube(shortname = "kacc", category = "weir", derive = "PartialEq")]
    #[kube(label("servicebinding.io/provisioned-service", "true"))]
    #[kube(doc = "A SCRAM user for a service account, and a Secret with its password and client configuration. It \
                  creates no ACLs: EventStreams and EventSubscriptions do. Created by application teams.")]
    pub struct KafkaAccountSpec {
        /// The name of the service's service account in this namespace. Immutable.
        pub service_account: String,
        /// The name of the KafkaCluster. Default: `default`. Immutable.
        #[schemars(length(max = 253))]
        pub cluster: Option<String>,
        /// The name of the Secret that weir creates in this namespace. Default: `<metadata.name>-kafka`.
        pub secret_name: Option<String>,
        /// To rotate the password, increase this above its highest previous value. The old password stops working
        /// immediately, so pods must restart. Default: 1.
        #[schemars(range(min = 0))]
        pub password_version: Option<i64>,
                /// The labels and annotations to set on the Secret, such as those of a reloader or a replicator.
        pub secret_template: Option<SecretTemplate>,
        /// The user's client quotas. Default: those of the namespace's tenant in the StreamPolicy.
        pub quotas: Option<ClientQuotas>,
        /// Adopt an existing SCRAM user, and its existing values of the declared `quotas`. Replacing its password is a
        /// held change, which requires a confirmation.
        pub adopt: bool,
    }

    /// Metadata for a Secret that weir creates.
    #[derive(Eq, PartialOrd, Ord, Hash)]
    pub struct SecretTemplate {
        /// The labels. One that is removed here is removed from the Secret.
        pub labels: BTreeMap<String, String>,
        /// The annotations. One that is removed here is removed from the Secret.
        pub annotations: BTreeMap<String, String>,
    }

    /// Kafka's client quotas. Each applies on every broker separately, to all connections of a user together.
    pub struct ClientQuotas {
        /// The bytes per second that the user may produce, such as `10Mi`.
        pub producer_byte_rate: Option<Size>,
        /// The bytes per second that the user may fetch, such as `10Mi`.
        pub consumer_byte_rate: Option<Size>,
        /// The time that the user may take on request handler and network threads, in percent of one thread.
        pub request_percentage: Option<f64>,
        /// The partitions per second that the user may create or delete.
        pub controller_mutation_rate: Option<f64>,
    }
}
