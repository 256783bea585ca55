//! Resolves an EventStream: applies every default and derives every name. Validation, the desired state and the status
//! all use the result. A subscription resolves to the same type: another object's stream, with one consumer and no
//! producer.
//!
//! Resolving never fails. An invalid value is replaced by its default here, and validation rejects it.

use weir_crds::{DurationString, EventStreamSpec, FOREVER, Ordering, Producer, StreamType};

use super::chain::{ResolvedChain, ResolvedConsumer, resolve_consumers};
use crate::config::cluster::Cluster;
use crate::domain::topic_config::{
    self, CLEANUP_POLICY, KEYS_WITH_FIELDS, MIN_INSYNC_REPLICAS, RETENTION_MS, UNCLEAN_LEADER_ELECTION,
};
use crate::domain::{DefaultedKeys, Principal, ServiceAccountId, TopicConfig};

pub(super) const DAY_MS: i64 = 86_400_000;

/// A stream with defaults applied and names derived, from the point of view of one object.
#[derive(Clone, Debug)]
pub struct ResolvedStream<'a> {
    pub spec: &'a EventStreamSpec,
    pub role: StreamRelation,
    /// The namespace of the object. For a subscription, this isn't necessarily the stream's namespace.
    pub namespace: &'a str,
    pub topic: &'a str,
    pub partition_count: i32,
    pub adopt: bool,
    pub pii: bool,
    pub stream_type: StreamType,
    pub is_strictly_ordered: bool,
    pub retention_ms: i64,
    pub replication_factor: i32,
    pub min_insync_replicas: i32,
    /// Every config that weir sets on the main topic.
    pub config: TopicConfig,
    /// The stream's own retry chain, whose topic names derive from the main topic's alone.
    pub chain: Option<ResolvedChain>,
    pub producers: Vec<ResolvedProducer<'a>>,
    pub consumers: Vec<ResolvedConsumer<'a>>,
}

/// An object's relation to the main topic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamRelation {
    Owner,
    Subscriber,
    /// A subscription that the stream doesn't authorize. It must learn nothing about the stream, so the stream's
    /// properties have their default values.
    Unauthorized,
}

/// A service account that is granted access, and the manifest field that declares it.
#[derive(Clone, Debug)]
pub struct Grantee {
    pub field_path: String,
    pub account: ServiceAccountId,
    pub principal: Principal,
}

impl Grantee {
    pub(super) fn new(field_path: String, namespace: &str, name: &str, cluster: &Cluster) -> Self {
        let account = ServiceAccountId::new(namespace, name);
        Self { field_path, principal: cluster.resolve_principal(&account), account }
    }
}

/// A producer with its principal and transactional id prefix resolved.
#[derive(Clone, Debug)]
pub struct ResolvedProducer<'a> {
    pub spec: &'a Producer,
    pub grantee: Grantee,
    pub transactional_prefix: Option<String>,
}

impl<'a> ResolvedStream<'a> {
    pub fn from_spec(spec: &'a EventStreamSpec, namespace: &'a str, cluster: &Cluster) -> Self {
        let mut stream = Self::without_grantees(spec, namespace, cluster);
        stream.producers = resolve_producers(spec, namespace, cluster);
        stream.consumers = resolve_consumers(&stream, cluster);
        stream
    }

    pub(super) fn without_grantees(spec: &'a EventStreamSpec, namespace: &'a str, cluster: &Cluster) -> Self {
        let stream_type = spec.stream_type.unwrap_or_default();
        let is_state = stream_type == StreamType::State;
        let retention_ms = parse_millis(spec.retention.as_ref()).unwrap_or(if is_state { FOREVER } else { 7 * DAY_MS });
        let replication_factor = spec.replicas.unwrap_or(cluster.default_replication_factor());
        let min_insync_replicas =
            spec.min_in_sync_replicas.unwrap_or(cluster.default_min_insync_replicas(replication_factor));
        let cleanup_policy = match (is_state, retention_ms) {
            (false, _) => "delete",
            (true, FOREVER) => "compact",
            (true, _) => "compact,delete",
        };
        let mut stream = Self {
            spec,
            role: StreamRelation::Owner,
            namespace,
            topic: &spec.topic,
            partition_count: spec.partitions,
            adopt: spec.adopt,
            pii: spec.pii,
            stream_type,
            is_strictly_ordered: is_state || spec.ordering == Some(Ordering::Strict),
            retention_ms,
            replication_factor,
            min_insync_replicas,
            config: build_main_topic_config(spec, cleanup_policy, retention_ms, min_insync_replicas),
            chain: None,
            producers: Vec::new(),
            consumers: Vec::new(),
        };
        stream.chain = ResolvedChain::for_stream(&stream);
        stream
    }

    /// Whether the standard requires retry topics for this stream.
    pub fn should_retry(&self) -> bool {
        !self.is_strictly_ordered && self.stream_type != StreamType::Technical
    }

    /// The configs of the main topic whose values this object's manifest leaves to weir.
    pub(super) fn find_undeclared_keys(&self) -> DefaultedKeys {
        let is_declared = |key: &str| match key {
            RETENTION_MS => self.spec.retention.is_some(),
            MIN_INSYNC_REPLICAS => self.spec.min_in_sync_replicas.is_some(),
            _ => self.spec.config.get(key).is_some_and(|value| !value.is_null()),
        };
        DefaultedKeys::ALL.filter(|key| self.role != StreamRelation::Owner || !is_declared(key))
    }

    /// The distinct retry chains that this object owns.
    pub fn chains(&self) -> impl Iterator<Item = &ResolvedChain> {
        self.chain
            .iter()
            .filter(|_| self.role == StreamRelation::Owner)
            .chain(self.consumers.iter().filter_map(ResolvedConsumer::own_chain))
    }

    pub fn grantees(&self) -> impl Iterator<Item = &Grantee> {
        self.producers
            .iter()
            .map(|producer| &producer.grantee)
            .chain(self.consumers.iter().map(|consumer| &consumer.grantee))
    }

    /// Counts the partitions that are charged to the namespace's budget.
    pub fn count_partitions(&self) -> i64 {
        let topic_count = usize::from(self.role == StreamRelation::Owner)
            + self.chains().map(|chain| chain.topics.len()).sum::<usize>();
        i64::from(self.partition_count) * topic_count as i64
    }
}

pub(super) fn parse_millis(duration: Option<&DurationString>) -> Option<i64> {
    duration?.parse_millis().ok()
}

fn build_main_topic_config(
    spec: &EventStreamSpec,
    cleanup_policy: &str,
    retention_ms: i64,
    min_insync_replicas: i32,
) -> TopicConfig {
    let derived = [
        (CLEANUP_POLICY, cleanup_policy.to_owned()),
        (RETENTION_MS, retention_ms.to_string()),
        (MIN_INSYNC_REPLICAS, min_insync_replicas.to_string()),
        (UNCLEAN_LEADER_ELECTION, false.to_string()),
    ];
    let declared = spec
        .config
        .iter()
        .filter(|(key, _)| !KEYS_WITH_FIELDS.iter().any(|(reserved_key, _)| reserved_key == key))
        .filter_map(|(key, value)| Some((key.as_str(), topic_config::render_config_value(key, value).ok()?)));
    derived.into_iter().chain(declared).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn resolve_producers<'a>(spec: &'a EventStreamSpec, namespace: &str, cluster: &Cluster) -> Vec<ResolvedProducer<'a>> {
    let resolve_producer = |(index, producer): (usize, &'a Producer)| {
        let namespace = producer.namespace.as_deref().unwrap_or(namespace);
        let declared_prefix = producer.transactional_id_prefix.clone();
        ResolvedProducer {
            spec: producer,
            grantee: Grantee::new(format!("spec.producers[{index}]"), namespace, &producer.service_account, cluster),
            transactional_prefix: producer.transactional.then(|| {
                declared_prefix
                    .unwrap_or_else(|| format_default_transactional_prefix(namespace, &producer.service_account))
            }),
        }
    };
    spec.producers.iter().enumerate().map(resolve_producer).collect()
}

pub fn format_default_transactional_prefix(namespace: &str, service_account: &str) -> String {
    format!("{namespace}.{service_account}.")
}
