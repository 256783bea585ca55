//! `StreamPolicy`: an organization's overrides of the built-in standard.

use std::collections::BTreeMap;

use kube::CustomResource;

use crate::{ClientQuotas, PolicyStatus, Size, api_enums, api_types};

api_types! {
    /// Tenants, partition budgets, limits, waivers and custom rules.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "StreamPolicy", status = "PolicyStatus")]
    #[kube(shortname = "spol", category = "weir", derive = "PartialEq")]
    #[kube(doc = "The standard for KafkaClusters that reference it in `spec.policy`. Created by the platform team.")]
    pub struct StreamPolicySpec {
        /// The name prefixes that each namespace may use. If the list is empty, any namespace may create any unused
        /// name. Otherwise an unlisted namespace has the prefix `<namespace>.`, unless that overlaps a listed prefix.
        pub tenants: Vec<Tenant>,
        /// The numeric limits and word lists that the built-in rules use.
        pub limits: Option<Limits>,
        /// The severity of a violation, by rule ID: Deny (the default), Warn or Ignore.
        pub severities: BTreeMap<String, Severity>,
        /// Exemptions from individual rules, each with a reason.
        pub waivers: Vec<Waiver>,
        /// Custom validation rules, written in CEL.
        pub rules: Vec<CustomRule>,
    }

    /// The name prefixes and the partition budget of one namespace.
    pub struct Tenant {
        /// The name of the namespace.
        pub namespace: String,
        /// The allowed prefixes of the namespace's topics and prefixed ACLs, such as `orders.`. The prefixes of
        /// different tenants must not overlap.
        pub prefixes: Vec<String>,
        /// The maximum total number of partitions that the namespace's streams and subscriptions may declare on one
        /// cluster, including retry chains and retired topics. Default: no limit.
        #[schemars(range(min = 0))]
                pub max_partitions: Option<i64>,
        /// The client quotas of each of the namespace's KafkaAccounts.
        pub quotas: Option<TenantQuotas>,
    }

    /// The default and the maximum of each client quota.
    pub struct TenantQuotas {
        /// The quotas of an account that doesn't declare them. Default: those in `max`.
        pub default: Option<ClientQuotas>,
        /// The highest quotas that an account may declare. Default: no limit.
        pub max: Option<ClientQuotas>,
    }

    /// The numeric limits and word lists that the built-in rules use.
    pub struct Limits {
        /// The minimum number of dot-separated segments in a topic name. Default: 2.
        #[schemars(range(min = 1))]
        pub min_topic_segments: Option<i32>,
        /// The minimum replication factor in Production. Default: 3.
        #[schemars(range(min = 1))]
        pub min_replicas: Option<i32>,
        /// The minimum `min.insync.replicas` in Production. Default: 2.
        #[schemars(range(min = 1))]
        pub min_in_sync_replicas: Option<i32>,
        /// The maximum number of partitions of one stream or subscription, including its retry chains and its retired
        /// topics. Default: 5000.
        #[schemars(range(min = 1))]
        pub max_partitions_per_object: Option<i64>,
        /// The maximum `max.message.bytes`. Default: 1Mi.
        pub max_message_size: Option<Size>,
        /// The `retention.bytes` (per partition) of every topic that weir creates, unless a stream declares a lower
        /// value for its main topic. Set it to limit disk usage on the brokers. Default: no limit.
        pub retention_bytes: Option<Size>,
        /// The minimum `retry.attempts` of a retry chain that has retry topics. Default: 3.
        #[schemars(range(min = 1))]
        pub min_attempts: Option<i32>,
        /// The maximum `retry.attempts` of a retry chain that has retry topics. Default: 5.
        #[schemars(range(min = 1))]
        pub max_attempts: Option<i32>,
        /// The maximum `alerts.maxLag`. Default: 1000000.
        #[schemars(range(min = 0))]
        pub max_lag: Option<i64>,
        /// The maximum `alerts.maxDeadLettersPerHour`. Default: 1000.
        #[schemars(range(min = 0))]
        pub max_dead_letters_per_hour: Option<i64>,
        /// The fields that every event schema must have. Default: eventId, eventType and occurredAt.
        pub envelope: Option<Vec<String>>,
        /// The fields whose absence from an event schema causes a warning. Default: aggregateType and aggregateId; none
        /// if `envelope` is set.
        pub recommended_envelope: Option<Vec<String>>,
        /// The words that identify a schema field as personal data. They replace the built-in list, which `weir explain
        /// R-KFK-EVT-X3` shows.
        pub personal_fields: Option<Vec<String>>,
        /// Additional words that are accepted as past tense in event names, such as words of another language.
        pub past_tense_words: Vec<String>,
        /// Service accounts that several services share, and that therefore must not be granted ACLs. Default:
        /// `[default]`.
        pub shared_accounts: Option<Vec<String>>,
    }

    /// An exemption from one rule. It applies to the objects that match all of the fields that are set.
    pub struct Waiver {
        /// The rule ID, such as `R-KFK-OBX-3`.
        pub rule: String,
        /// The namespace to which the waiver applies. Default: all namespaces.
        pub namespace: Option<String>,
        /// The main topic to which the waiver applies. Default: those in `topics`, or all topics if that is empty.
        pub topic: Option<String>,
        /// Additional main topics to which the waiver applies.
        pub topics: Vec<String>,
        /// The fingerprints of the findings to which the waiver applies, as `weir import` writes them. Each covers one
        /// violation on one stream, and none that is worse. Default: all findings of the rule.
        pub findings: Vec<String>,
        /// The reason for the exemption. It is shown in the stream's status.
        pub reason: String,
        /// The last day on which the waiver applies, in UTC (`2027-06-30`), or its expiry time
        /// (`2027-06-30T12:00:00Z`). Default: no expiry.
        pub until: Option<String>,
    }

    /// A custom validation rule.
    pub struct CustomRule {
        /// The rule ID that findings, `severities` and `waivers` use, such as `ACME-1`.
        pub id: String,
        /// A CEL expression over `object` (`metadata` and `spec`, without defaults) that is true if the object is
        /// valid.
        pub expression: String,
        /// The message for a violation, which should say how to fix it.
        pub message: String,
        /// The kinds that the rule validates. Default: `[EventStream]`.
        pub kinds: Option<Vec<ValidatedKind>>,
    }
}

api_enums! {
    pub enum Severity {
        Deny,
        Warn,
        Ignore,
    }

    pub enum ValidatedKind {
        EventStream,
        EventSubscription,
        KafkaAccount,
        KafkaCluster,
    }
}
