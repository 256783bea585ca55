//! Builds the desired topics, ACLs, claims and credential from a spec. Later stages are independent of the object's
//! kind.

pub mod account;
pub mod active_stream;
mod chain;
mod shared_topics;
mod stream;
pub mod subscription;

use std::collections::{BTreeMap, BTreeSet};

pub use chain::{
    ChainTopic, DEFAULT_DLQ_SUFFIX, DEFAULT_RETRY_SUFFIX, MAX_RETRY_TOPICS, ResolvedChain, ResolvedConsumer,
    format_retry_suffix,
};
use shared_topics::exclude_shared_retry_topics;
pub use stream::{Grantee, ResolvedProducer, ResolvedStream, StreamRelation, format_default_transactional_prefix};
use weir_crds::{FOREVER, RetryChainKind, StreamType, TopicRole};

use crate::config::cluster::Cluster;
use crate::domain::topic_config::{
    CLEANUP_POLICY, LOG_APPEND_TIME, MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, RETENTION_MS,
    TIMESTAMP_TYPE, UNCLEAN_LEADER_ELECTION, max_limit,
};
use crate::domain::{
    AclOperation, ChainConsumer, DefaultedKeys, DesiredState, DesiredTopic, ReconcileKey, ResourceClaim,
    ResourcePattern, ResourceType, Spec, TopicConfig,
};
use crate::ledger::OwnershipIndex;

/// Kafka's default `max.message.bytes`: 1 MiB plus the overhead of a record batch.
pub const DEFAULT_MAX_MESSAGE_BYTES: i64 = 1_048_588;
/// The allowance for the error headers that a failed record gains in a retry chain. Spring Kafka's headers contain a
/// complete stack trace.
const ERROR_HEADER_BYTES: i64 = 256 * 1024;
/// A retry topic's retention is at least this multiple of its delay.
const RETENTION_DELAY_MULTIPLIER: i64 = 10;

/// Builds the desired state of `spec`. It is empty for an unauthorized subscription.
pub fn build_desired_state(
    spec: &Spec,
    namespace: &str,
    cluster: &Cluster,
    ownership: &OwnershipIndex,
) -> DesiredState {
    match spec {
        Spec::KafkaAccount(account_spec) => account::build_account_state(account_spec, namespace, cluster, ownership),
        Spec::EventStream(_) | Spec::EventSubscription(_) => resolve_stream(spec, namespace, cluster, ownership)
            .map(|stream| build_stream_state(&stream, cluster, ownership))
            .unwrap_or_default(),
    }
}

/// Builds the desired state that `key` may own: that of `spec`, without the retry topics and DLQs that the related
/// stream or subscription owns. Also returns the names of the topics that a stream loses with their ACLs.
pub fn build_key_state(
    key: &ReconcileKey,
    spec: &Spec,
    namespace: &str,
    cluster: &Cluster,
    ownership: &OwnershipIndex,
) -> (DesiredState, Vec<String>) {
    let mut desired = build_desired_state(spec, namespace, cluster, ownership);
    let excluded_topics = exclude_shared_retry_topics(key, &mut desired, ownership);
    (desired, excluded_topics)
}

/// Like [`build_key_state`], for a caller that has resolved the spec to `stream` already.
pub fn build_resolved_key_state(
    key: &ReconcileKey,
    stream: &ResolvedStream<'_>,
    cluster: &Cluster,
    ownership: &OwnershipIndex,
) -> DesiredState {
    let mut desired = build_stream_state(stream, cluster, ownership);
    exclude_shared_retry_topics(key, &mut desired, ownership);
    desired
}

/// Resolves the stream that `spec` declares or subscribes to. Returns `None` for a KafkaAccount.
pub fn resolve_stream<'a>(
    spec: &'a Spec,
    namespace: &'a str,
    cluster: &Cluster,
    ownership: &'a OwnershipIndex,
) -> Option<ResolvedStream<'a>> {
    match spec {
        Spec::EventStream(spec) => Some(ResolvedStream::from_spec(spec, namespace, cluster)),
        Spec::EventSubscription(spec) => Some(ResolvedStream::from_subscription(spec, namespace, cluster, ownership)),
        Spec::KafkaAccount(_) => None,
    }
}

/// Computes the `max.message.bytes` of a retry topic or a DLQ from that of its main topic.
pub fn compute_chain_message_bytes(main_topic_bytes: i64) -> i64 {
    main_topic_bytes.saturating_add(ERROR_HEADER_BYTES).min(i32::MAX.into())
}

/// The value to try if the broker rejects weir's `value` of `key`. A retry topic or a DLQ that can't have room for the
/// error headers gets the `max.message.bytes` of its main topic, which may be far above the broker's default.
pub fn find_fallback_value(role: TopicRole, key: &str, value: &str) -> Option<String> {
    let bytes: i64 = value.parse().ok().filter(|_| key == MAX_MESSAGE_BYTES && role != TopicRole::Main)?;
    Some(bytes.saturating_sub(ERROR_HEADER_BYTES).to_string())
}

fn build_stream_state(stream: &ResolvedStream<'_>, cluster: &Cluster, ownership: &OwnershipIndex) -> DesiredState {
    if stream.role == StreamRelation::Unauthorized {
        return DesiredState::default();
    }
    let is_owner = stream.role == StreamRelation::Owner;
    let mut state = DesiredState {
        topics: Vec::new(),
        acls: BTreeSet::new(),
        claims: BTreeSet::new(),
        principals: BTreeMap::new(),
        adopt: stream.adopt,
        is_pii: stream.pii,
        inherits_chain: !is_owner && stream.consumers.iter().any(ResolvedConsumer::inherits_chain),
        reserved_resources: BTreeSet::new(),
        credential: None,
    };
    if is_owner {
        add_stream_topics(&mut state, stream);
    }
    add_producers(&mut state, stream);
    for consumer in &stream.consumers {
        add_consumer(&mut state, stream, consumer);
    }
    add_dead_letter_readers(&mut state, stream, cluster, ownership);
    remove_reserved_resources(&mut state, cluster);
    if cluster.manages_acls() {
        state.principals =
            stream.grantees().map(|grantee| (grantee.principal.clone(), grantee.account.clone())).collect();
    } else {
        state.acls.clear();
    }
    state
}

/// Moves the resources that match weir's internal topics to `reserved_resources`. Validation rejects such a spec, but
/// a spec that was accepted earlier stays in effect.
fn remove_reserved_resources(state: &mut DesiredState, cluster: &Cluster) {
    let DesiredState {
        topics,
        acls,
        claims: _,
        principals: _,
        adopt: _,
        is_pii: _,
        inherits_chain: _,
        reserved_resources,
        credential: _,
    } = state;
    let internal_topics = topics.extract_if(.., |topic| cluster.is_internal_topic(&topic.name));
    reserved_resources.extend(internal_topics.map(|topic| ResourcePattern::topic(&topic.name)));
    let internal_acls = acls.extract_if(.., |acl| cluster.find_internal_resource(&acl.resource).is_some());
    reserved_resources.extend(internal_acls.map(|acl| acl.resource));
}

fn add_producers(state: &mut DesiredState, stream: &ResolvedStream<'_>) {
    let main_topic = ResourcePattern::topic(stream.topic);
    for producer in &stream.producers {
        state.acls.insert(main_topic.allow(&producer.grantee.principal, AclOperation::Write));
        if let Some(prefix) = &producer.transactional_prefix {
            let transactional_ids = ResourcePattern::prefix(ResourceType::TransactionalId, prefix);
            claim_resource(state, &producer.grantee, transactional_ids, &[AclOperation::Write]);
        }
    }
}

fn add_stream_topics(state: &mut DesiredState, stream: &ResolvedStream<'_>) {
    state.topics.push(DesiredTopic {
        name: stream.topic.to_owned(),
        role: TopicRole::Main,
        partition_count: stream.partition_count,
        replication_factor: stream.replication_factor,
        config: stream.config.clone(),
        undeclared_keys: stream.find_undeclared_keys(),
        // Events are keyed even if a waiver lets the manifest omit `key`.
        is_keyed: stream.spec.key.is_some() || matches!(stream.stream_type, StreamType::State | StreamType::Event),
        keeps_settings: false,
        receives_other_pii: false,
        consumer: None,
    });
    if let Some(chain) = &stream.chain {
        let consumer = stream.consumers.iter().find(|consumer| consumer.chain_kind() == RetryChainKind::Stream);
        add_chain_topics(state, stream, chain, consumer);
    }
}

fn add_consumer(state: &mut DesiredState, stream: &ResolvedStream<'_>, consumer: &ResolvedConsumer<'_>) {
    use AclOperation::{Create, Delete, Read, Write};
    let grantee = &consumer.grantee;
    state.acls.insert(ResourcePattern::topic(stream.topic).allow(&grantee.principal, Read));
    claim_resource(state, grantee, ResourcePattern::group(consumer.group), &[Read]);
    if let Some(chain) = consumer.own_chain() {
        add_chain_topics(state, stream, chain, Some(consumer));
    }
    for chain_topic in consumer.chain_topics() {
        let chain_consumer = build_chain_consumer(consumer, chain_topic);
        state.acls.extend(chain_consumer.build_acls(&chain_topic.name));
        claim_resource(state, grantee, ResourcePattern::group(&chain_consumer.retry_group), &[]);
    }
    if let Some(prefix) = consumer.streams_prefix() {
        claim_resource(
            state,
            grantee,
            ResourcePattern::prefix(ResourceType::Topic, &prefix),
            &[Create, Read, Write, Delete],
        );
        claim_resource(state, grantee, ResourcePattern::prefix(ResourceType::TransactionalId, &prefix), &[Write]);
    }
}

fn add_chain_topics(
    state: &mut DesiredState,
    stream: &ResolvedStream<'_>,
    chain: &ResolvedChain,
    consumer: Option<&ResolvedConsumer<'_>>,
) {
    let undeclared_main_keys = stream.find_undeclared_keys();
    for chain_topic in &chain.topics {
        let retention_ms = match chain_topic.delay_ms {
            Some(delay_ms) => max_limit(stream.retention_ms, delay_ms.saturating_mul(RETENTION_DELAY_MULTIPLIER)),
            None => chain.dlq_retention_ms,
        };
        let config = build_chain_config(&stream.config, retention_ms);
        let is_declared = |key: &str| {
            let has_own_retention = chain_topic.delay_ms.is_none() && chain.is_dlq_retention_declared;
            key == RETENTION_MS && has_own_retention
                || !undeclared_main_keys.contains(key) && config.get(key) == stream.config.get(key)
        };
        let undeclared_keys = DefaultedKeys::ALL.filter(|key| !is_declared(key));
        state.topics.push(DesiredTopic {
            name: chain_topic.name.clone(),
            role: if chain_topic.delay_ms.is_some() { TopicRole::Retry } else { TopicRole::DeadLetter },
            partition_count: stream.partition_count,
            replication_factor: stream.replication_factor,
            config,
            undeclared_keys,
            is_keyed: false,
            keeps_settings: chain.keeps_settings,
            receives_other_pii: false,
            consumer: consumer.map(|consumer| build_chain_consumer(consumer, chain_topic)),
        });
    }
}

/// Grants the KafkaCluster's `deadLetterReaders` Read on each DLQ that can't contain personal data.
fn add_dead_letter_readers(
    state: &mut DesiredState,
    stream: &ResolvedStream<'_>,
    cluster: &Cluster,
    ownership: &OwnershipIndex,
) {
    // A Kafka Streams application writes the failed records of all its input topics to one DLQ.
    let pii_dlqs: Vec<&str> = stream
        .consumers
        .iter()
        .filter(|consumer| {
            consumer.spec.streams_application && ownership.reads_other_pii_stream(consumer.group, stream.topic)
        })
        .filter_map(|consumer| Some(consumer.chain.as_ref()?.dlq_topic()))
        .collect();
    for dlq in state.topics.iter_mut().filter(|topic| topic.role == TopicRole::DeadLetter) {
        dlq.receives_other_pii = pii_dlqs.contains(&dlq.name.as_str());
        for principal in &cluster.spec.dead_letter_readers {
            let recorded = ownership.find_topic_owner(&dlq.name).and_then(|(_, record)| record.topics.get(&dlq.name));
            if !stream.pii && !dlq.receives_other_pii && recorded.is_none_or(|topic| !topic.contains_other_pii) {
                state
                    .acls
                    .insert(ResourcePattern::topic(&dlq.name).allow(&principal.as_str().into(), AclOperation::Read));
            }
        }
    }
}

fn build_chain_config(main_config: &TopicConfig, retention_ms: i64) -> TopicConfig {
    let message_bytes =
        main_config.get(MAX_MESSAGE_BYTES).and_then(|bytes| bytes.parse().ok()).unwrap_or(DEFAULT_MAX_MESSAGE_BYTES);
    let inherited = [MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION]
        .into_iter()
        .filter_map(|key| Some((key, main_config.get(key)?.clone())));
    let derived = [
        (CLEANUP_POLICY, "delete".to_owned()),
        (RETENTION_MS, retention_ms.to_string()),
        (MAX_MESSAGE_BYTES, compute_chain_message_bytes(message_bytes).to_string()),
        // Some frameworks copy the failed record's timestamp, and with CreateTime the retention would start from that
        // timestamp.
        (TIMESTAMP_TYPE, LOG_APPEND_TIME.to_owned()),
    ];
    // A `retention.bytes` limit on the main topic never applies to its chains. An explicit "unlimited" does, including
    // to adopted chains.
    let is_unlimited = |bytes: &&String| bytes.parse().is_ok_and(|bytes: i64| bytes <= FOREVER);
    let size_limit =
        main_config.get(RETENTION_BYTES).filter(is_unlimited).map(|bytes| (RETENTION_BYTES, bytes.clone()));
    inherited.chain(derived).chain(size_limit).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn build_chain_consumer(consumer: &ResolvedConsumer<'_>, chain_topic: &ChainTopic) -> ChainConsumer {
    ChainConsumer {
        group: consumer.group.to_owned(),
        retry_group: consumer.format_retry_group(chain_topic),
        principal: consumer.grantee.principal.clone(),
    }
}

/// Claims `resource` for the grantee's account, and grants `operations` on it.
fn claim_resource(state: &mut DesiredState, grantee: &Grantee, resource: ResourcePattern, operations: &[AclOperation]) {
    state.acls.extend(operations.iter().map(|operation| resource.allow(&grantee.principal, *operation)));
    state.claims.insert(ResourceClaim { resource, account: grantee.account.clone() });
}
