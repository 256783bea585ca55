//! `EventStream`: a topic, its retry chain, and its producers and consumers.

use std::collections::BTreeMap;

use kube::CustomResource;
use serde_json::Value;

use crate::{DurationString, ObjectStatus, api_enums, api_types, build_free_form_schema};

api_types! {
    /// A topic, its retry topics and dead-letter queue, and their producers and consumers.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "EventStream", namespaced, status = "ObjectStatus")]
    #[kube(shortname = "stream", shortname = "streams", category = "weir", derive = "PartialEq")]
    #[kube(doc = "A Kafka topic with its retry topics, dead-letter queue and ACLs. Created by the owning team.")]
    pub struct EventStreamSpec {
        /// The main topic's name: lower-case segments separated by dots, such as `orders.confirmed`. Immutable.
        #[schemars(length(max = 1024))]
        pub topic: String,
        /// The number of partitions of the main topic. Retry topics and the dead-letter queue have the same number. It
        /// can only be increased.
        #[schemars(range(min = 1))]
        pub partitions: i32,
        /// The name of the KafkaCluster. Default: `default`. Immutable.
        #[schemars(length(max = 253))]
        pub cluster: Option<String>,
        /// The type of the records. Event (the default): facts that have occurred. Command: requests. State: the latest
        /// value of each key, in a compacted topic. Technical: audit logs or metrics, which require no key and no retry
        /// chain.
        #[serde(rename = "type")]
        pub stream_type: Option<StreamType>,
        /// A human-readable description of the stream's records.
        pub description: Option<String>,
        /// The payload field whose value is the record key, such as `orderId`. Required for Event and State streams.
        pub key: Option<String>,
        /// How long records are retained (`retention.ms`), such as `7d`, `90m` or `forever`. Default: 7d; for State,
        /// forever.
        pub retention: Option<DurationString>,
        /// The replication factor. Default: 3; in Development 1. weir cannot change it on an existing topic.
        #[schemars(range(min = 1, max = 32767))]
        pub replicas: Option<i32>,
        /// The number of replicas that must have a record before it is acknowledged (`min.insync.replicas`). Default:
        /// 2; 1 in Development or if `replicas` is below 3.
        #[schemars(range(min = 1))]
        pub min_in_sync_replicas: Option<i32>,
        /// The ordering guarantee: PerKey (the default) or Strict. A Strict stream has no retry topics, because a retry
        /// reorders records. State streams are always Strict.
        pub ordering: Option<Ordering>,
        /// The payload contains personal data, so every consumer must be listed explicitly.
        pub pii: bool,
        /// The event types on this topic.
        pub events: Vec<EventType>,
        /// The retry topics and the dead-letter queue.
        pub retry: Option<Retry>,
        /// Additional topic configs, such as `compression.type: zstd`. Values are strings, numbers, booleans or lists.
        /// Durations and sizes may have units, such as `1h` and `1Gi`.
        #[schemars(schema_with = "build_free_form_schema")]
        pub config: BTreeMap<String, Value>,
        /// The services that are authorized to produce to the main topic.
        pub producers: Vec<Producer>,
        /// The consumer groups that are authorized to consume the main topic.
        pub consumers: Vec<Consumer>,
        /// The sources of EventSubscriptions that are authorized: a namespace (`analytics`), one service account
        /// (`analytics/exporter`) or `"*"`. Removing an entry revokes its access immediately. Default: none.
        pub subscribers: Vec<String>,
        /// Adopt existing topics. A shorter retention or a different `cleanup.policy` is a held change, which requires
        /// a confirmation.
        pub adopt: bool,
        /// What happens to the topics when the grace period after this object's deletion ends: Retain (the default) or
        /// Delete. In Production, Delete deletes only unused topics.
        pub deletion_policy: Option<DeletionPolicy>,
        /// Report differences without applying them. The only change that weir still makes in Kafka is to revoke the
        /// ACLs of removed producers, consumers and subscribers.
        pub suspend: bool,
    }

    /// One event type on the topic.
    pub struct EventType {
        /// The name of the event type with its version, such as `order.confirmed.v1`.
        #[serde(rename = "type")]
        pub name: String,
        /// The JSON Schema of the payload. If it is set, weir validates the envelope fields, the key field, personal
        /// data fields and the compatibility of schema changes.
        #[schemars(schema_with = "build_free_form_schema")]
        pub schema: Option<Value>,
    }

    /// A retry chain: one retry topic for each delay, followed by a dead-letter queue.
    pub struct Retry {
        /// Whether the retry chain is created. Default: true; false for Strict, State and Technical streams without
        /// `delays`.
        pub enabled: Option<bool>,
        /// The delay of each retry topic, in ascending order. Default: `[1m, 10m]`. `[]` creates only a dead-letter
        /// queue, which is allowed for a Strict stream.
        pub delays: Option<Vec<DurationString>>,
        /// The total number of processing attempts, including the first. Default: the number of delays plus one.
        /// Additional attempts repeat the last delay.
        pub attempts: Option<i32>,
        /// How long dead letters are retained after they are appended. Default: the longer of 30d and `retention`.
        pub dead_letter_retention: Option<DurationString>,
        /// Do not change the configs or the partition counts of the chain's existing topics. `weir import` sets this if
        /// a chain differs from the one that weir would create. Remove it to derive both from the main topic.
        pub keep_settings: bool,
        /// The suffix of a retry topic's name. It may contain `{delay}` (1m), `{millis}` (60000), `{index}` (from 0)
        /// and `{ordinal}` (from 1). Default: `.retry-{delay}`. Spring Kafka's default is `-retry-{millis}`.
        pub retry_suffix: Option<String>,
        /// The suffix of the dead-letter queue's name. Default: `.dlq`. Spring Kafka's default is `-dlt`.
        pub dead_letter_suffix: Option<String>,
    }

    /// A service that produces to the main topic.
    pub struct Producer {
        /// The name of the service's service account.
        pub service_account: String,
        /// The namespace of the service account. Default: the stream's namespace.
        pub namespace: Option<String>,
        /// Also create ACLs for the transactional IDs that start with `transactionalIdPrefix`.
        pub transactional: bool,
        /// The prefix of the producer's `transactional.id`. Default: `<namespace>.<serviceAccount>.`.
        pub transactional_id_prefix: Option<String>,
    }

    /// A consumer group that consumes the main topic.
    pub struct Consumer {
        /// The name of the service's service account.
        pub service_account: String,
        /// The namespace of the service account. Default: this object's namespace, which is the only value allowed in
        /// an EventSubscription.
        pub namespace: Option<String>,
        /// The consumer group ID, as `<serviceAccount>-<purpose>`. For Kafka Streams, the `application.id`. Immutable
        /// in an EventSubscription.
        #[schemars(length(max = 1024))]
        pub group: Option<String>,
        /// The group that `group` replaces. When `group` is first declared, weir waits until this group has no members,
        /// copies its offsets, and only then creates the new group's ACLs.
        #[schemars(length(max = 1024))]
        pub previous_group: Option<String>,
        /// The number of concurrent consumers in the group. Consumers in excess of `partitions` would be idle.
        #[schemars(range(min = 1))]
        pub concurrency: Option<i32>,
        /// The maximum expected downtime of the group, such as `3d`. `retention` must be at least this long.
        pub max_downtime: Option<DurationString>,
        /// The retry chain that the group uses. Stream: the chain named after the topic. Own: a chain named
        /// `<topic>.<group>`. None: no chain. Default: Stream for the first consumer that retries; Own for later
        /// consumers and for EventSubscriptions, which cannot use Stream.
        pub retry_chain: Option<RetryChainKind>,
        /// Overrides of the stream's `retry` for an Own chain.
        pub retry: Option<Retry>,
        /// The consumer is a Kafka Streams application: also create ACLs for the topics and transactional IDs that
        /// start with `<group>-`. Its retry chain has only a dead-letter queue.
        pub streams_application: bool,
        /// The alert thresholds of this group.
        pub alerts: Option<Alerts>,
    }

    /// A consumer group's alert thresholds.
    pub struct Alerts {
        /// The consumer lag threshold, in records. Default: 10000. Typical values are 1000 for payments and 100000 for
        /// analytics.
        #[schemars(range(min = 0))]
        pub max_lag: Option<i64>,
        /// The threshold for new dead letters per hour. Default: 10.
        #[schemars(range(min = 0))]
        pub max_dead_letters_per_hour: Option<i64>,
    }
}

api_enums! {
    #[derive(Default)]
    pub enum StreamType {
        #[default]
        Event,
        Command,
        State,
        Technical,
    }

    pub enum Ordering {
        PerKey,
        Strict,
    }

    pub enum RetryChainKind {
        Stream,
        Own,
        None,
    }

    pub enum DeletionPolicy {
        Retain,
        Delete,
    }
}
