//! The status type of each kind. Conditions follow the kstatus conventions, which Flux and Helm read.

use std::collections::BTreeMap;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    Environment, KafkaClusterSpec, RetryChainKind, StreamPolicySpec, api_enums, api_types, build_free_form_schema,
};

api_types! {
    /// The status of an EventStream, EventSubscription or KafkaAccount. Each CRD has only the fields that apply to its
    /// kind.
    #[schemars(description = "The result of the most recent reconciliation.")]
    pub struct ObjectStatus {
        /// The generation that the conditions describe; -1 until weir has reconciled the object.
        pub observed_generation: i64,
        /// Ready: clients can start. Reconciling: weir is waiting for a dependency or a retry. Stalled: the object
        /// requires an edit or a confirmation. Compliant and Healthy are independent of Ready and never affect it.
        pub conditions: Vec<Condition>,
        /// Every rule violation, warning, note and pending confirmation, up to 500.
        pub findings: Vec<FindingStatus>,
        /// The names that the spec no longer declares, and that an account may still use.
        pub retiring: Vec<RetiringStatus>,
        /// The current retention of the main topic in Kafka.
        pub retention: Option<String>,
        /// The `retention.bytes` that weir has set on the main topic, from `spec.config` or from the policy's
        /// `limits.retentionBytes`. Absent if there is no limit.
        pub retention_bytes: Option<i64>,
        /// The number of topics that the object owns.
        pub topic_count: Option<i32>,
        /// The number of ACLs that the object declares.
        pub acl_count: Option<i32>,
        /// The topics that the object owns. A stream's main topic is first.
        pub topics: Vec<TopicStatus>,
        /// The producers, with their Kafka principals.
        pub producers: Vec<ProducerStatus>,
        /// The consumers, with the principal, group and topic names for their client configuration.
        pub consumers: Vec<ConsumerStatus>,
        /// The number of authorized EventSubscriptions.
        pub subscription_count: Option<i32>,
        /// The first 500 authorized EventSubscriptions.
        pub subscriptions: Vec<SubscriberStatus>,
        /// The principal of the SCRAM user.
        pub principal: Option<String>,
        /// The Secret with the password and the client configuration, in the Service Binding format.
        pub binding: Option<ServiceBindingRef>,
        /// The highest `passwordVersion` so far whose password is set in Kafka.
        pub password_version: Option<i64>,
        /// For a KafkaAccount, the client quotas that weir sets, by their Kafka key.
        pub quotas: BTreeMap<String, String>,
    }

    /// One thing that weir has found about an object.
    pub struct FindingStatus {
        /// Error: the spec is rejected. Held: a change waits for `confirmation`. Warning: the object is not compliant.
        /// Note: for information.
        pub level: FindingSeverity,
        /// The rule ID, or a condition reason. `weir explain` describes both.
        pub reason: String,
        /// The spec field that the finding is about.
        pub field: Option<String>,
        /// The problem and how to resolve it.
        pub message: String,
        /// The token for the `weir.dev/confirm` annotation that resolves the finding.
        pub confirmation: Option<String>,
    }

    /// The old names of one account. Their ACLs are deleted once `deadline` has passed, no member uses them, and their
    /// retry topics have no unread record.
    pub struct RetiringStatus {
        /// The service account, as namespace/name.
        pub account: String,
        /// The resources, such as `topic orders.confirmed.retry-1m`.
        pub resources: Vec<String>,
        /// The end of the grace period.
        pub deadline: Option<Time>,
        /// The token for the `weir.dev/confirm` annotation that deletes the ACLs now.
        pub confirmation: String,
    }

    /// An EventSubscription that consumes the stream.
    pub struct SubscriberStatus {
        /// The EventSubscription, as namespace/name.
        pub subscription: String,
        /// The service account, as namespace/name.
        pub account: String,
        /// The consumer group of the main topic.
        pub group: String,
        /// The EventSubscription is deleted, and its grace period has not ended.
        pub deleted: bool,
    }

    /// A reference to a Secret in the object's namespace.
    pub struct ServiceBindingRef {
        /// The name of the Secret.
        pub name: String,
    }

    /// A topic in Kafka.
    pub struct TopicStatus {
        /// The topic name.
        pub name: String,
        /// Main, Retry or DeadLetter; Retired for a topic that the spec no longer declares and that weir retains.
        pub role: TopicRole,
        /// The Kafka topic ID, which changes if the topic is recreated.
        pub id: String,
        /// The number of partitions.
        pub partitions: i32,
        /// The replication factor.
        pub replicas: i32,
        /// The `retention.bytes` that weir has set on the topic. Absent if there is no limit.
        pub retention_bytes: Option<i64>,
        /// For a retired topic that has no client ACL left: the token for the `weir.dev/confirm` annotation that
        /// deletes it with its records.
        pub confirmation: Option<String>,
    }

    /// The Kafka principal and transactional ID prefix of a producer.
    pub struct ProducerStatus {
        /// The service account, as namespace/name.
        pub account: String,
        /// The principal as which the producer must authenticate.
        pub principal: String,
        /// The required prefix of the producer's `transactional.id`.
        pub transactional_id_prefix: Option<String>,
    }

    /// The Kafka principal, group and retry chain of a consumer.
    pub struct ConsumerStatus {
        /// The service account, as namespace/name.
        pub account: String,
        /// The principal as which the consumer must authenticate.
        pub principal: String,
        /// The consumer group of the main topic.
        pub group: String,
        /// The consumer's effective `retryChain`: Stream, Own or None.
        pub retry_chain: Option<RetryChainKind>,
        /// The total number of processing attempts before a record is sent to the dead-letter queue.
        pub attempts: Option<i32>,
        /// The retry topics in order, then the dead-letter queue.
        pub chain: Vec<ChainTopicStatus>,
    }

    /// One topic of a consumer's retry chain.
    pub struct ChainTopicStatus {
        /// The topic name.
        pub topic: String,
        /// The consumer group that is authorized to consume the topic.
        pub group: String,
        /// The delay before a record on this topic is retried; absent for the dead-letter queue.
        pub delay: Option<String>,
    }

    /// The most recently observed state of the Kafka cluster.
    pub struct ClusterStatus {
        /// The generation that the conditions describe; -1 until weir has reconciled the object.
        pub observed_generation: i64,
        /// Ready: weir is connected, has read the ledger and is allowed to write. Compliant: there are no warnings
        /// about the broker configuration or the spec.
        pub conditions: Vec<Condition>,
        /// The effective environment.
        pub environment: Option<Environment>,
        /// The Kafka cluster ID. If the brokers report a different ID, weir stops writing until the change is
        /// confirmed.
        pub kafka_id: Option<String>,
        /// The ledger ID. If the ledger is lost or replaced, weir stops writing until the change is confirmed.
        pub ledger_id: Option<String>,
        /// The number of orphans: deleted objects whose topics, ACLs or SCRAM user still exist.
        pub orphan_count: Option<i32>,
        /// The first 100 orphans, starting with those that have a deadline. `weir orphans` lists all of them.
        pub orphans: Vec<Orphan>,
        /// The last spec that passed validation, which remains in effect while an edit is rejected.
        #[schemars(schema_with = "build_free_form_schema")]
        pub accepted: Option<KafkaClusterSpec>,
    }

    /// The Kafka resources that remain from a deleted object.
    pub struct Orphan {
        /// A stream's topic, a subscription's `<topic>/<group>`, or an account's `<serviceAccount>@<namespace>`.
        pub name: String,
        /// The kind of the deleted object.
        pub kind: String,
        /// The deleted object, as namespace/name.
        pub object: String,
        /// The number of remaining topics.
        pub topics: i32,
        /// The number of remaining ACLs that grant access.
        pub grants: i32,
        /// The end of the grace period; absent once it has ended.
        pub deadline: Option<Time>,
        /// weir's next action, or the reason why the topics are retained.
        pub outlook: String,
        /// The tokens for the `weir.dev/confirm` annotation on this KafkaCluster that currently apply to the orphan.
        pub confirmations: Vec<String>,
    }

    /// Whether the policy is in effect.
    pub struct PolicyStatus {
        /// The generation that the conditions describe; -1 until weir has reconciled the object.
        pub observed_generation: i64,
        /// Ready: this spec is in effect. Stalled: it is invalid, and the last valid spec remains in effect.
        pub conditions: Vec<Condition>,
        /// The last valid spec.
        #[schemars(schema_with = "build_free_form_schema")]
        pub accepted: Option<StreamPolicySpec>,
    }
}

api_enums! {
    #[derive(Default)]
    pub enum FindingSeverity {
        #[default]
        Error,
        Held,
        Warning,
        Note,
    }

    #[derive(Default)]
    pub enum TopicRole {
        #[default]
        Main,
        Retry,
        DeadLetter,
        Retired,
    }
}
