//! Builds the EventStream spec for one topic, with its retry chains, producers and consumers.

use std::collections::BTreeMap;

use weir_crds::{
    Consumer, DEFAULT_CLUSTER, DurationString, EventStreamSpec, FOREVER, Producer, Retry, RetryChainKind, StreamType,
};

use super::access::AccessAnalyzer;
use super::{ImportNote, ImportOptions, InventoryTopic, retry_chains};
use weir_core::desired::{DEFAULT_DLQ_SUFFIX, DEFAULT_RETRY_SUFFIX, build_desired_state};
use weir_core::domain::topic_config::{
    CLEANUP_POLICY, CleanupPolicy, KEYS_WITH_FIELDS, MIN_INSYNC_REPLICAS, RETENTION_MS, UNCLEAN_LEADER_ELECTION,
    is_replication_throttle, is_same_value, to_manifest_value,
};
use weir_core::domain::{ServiceAccountId, Spec};
use weir_core::ledger::OwnershipIndex;

/// An EventStream spec that has not been validated yet.
pub(super) struct StreamDraft {
    pub spec: EventStreamSpec,
    pub notes: Vec<ImportNote>,
    /// The retry topics and DLQs that the stream adopts.
    pub retry_chain_topics: Vec<String>,
}

/// Builds the draft for topic `name`, and removes its retry topics and DLQs from `remaining_topics`. The error says why
/// no EventStream can describe the topic.
pub(super) fn build_stream_draft<'a>(
    name: &str,
    topic: &InventoryTopic,
    remaining_topics: &mut BTreeMap<&'a str, &'a InventoryTopic>,
    access: &mut AccessAnalyzer<'_>,
    options: &ImportOptions,
) -> Result<StreamDraft, &'static str> {
    let mut draft = build_main_topic_draft(name, topic, options)?;
    let namespace = options.resolve_namespace(name);
    let get_foreign_namespace = |account: &ServiceAccountId| {
        Some(account.namespace.clone()).filter(|account_namespace| account_namespace != namespace)
    };
    for principal in access.list_producers(name) {
        let account = access.resolve_account(principal);
        draft.spec.producers.push(Producer {
            namespace: get_foreign_namespace(&account),
            service_account: account.name,
            ..Producer::default()
        });
    }
    let mut chain_topics = BTreeMap::new();
    let stream_chain = retry_chains::find_retry_chain(name, remaining_topics, &options.dlq_suffixes);
    let mut unassigned_suffixes = stream_chain.as_ref().map(|chain| chain.suffixes.clone());
    draft.spec.retry = match stream_chain {
        Some(chain) => Some(take_retry_chain(name, chain, remaining_topics, &mut chain_topics, &mut draft)),
        None => draft.spec.stream_type.is_none().then(|| Retry { enabled: Some(false), ..Retry::default() }),
    };
    for (principal, group) in access.list_consumers(name) {
        let base_name = format!("{name}.{group}");
        let own_chain = retry_chains::find_retry_chain(&base_name, remaining_topics, &options.dlq_suffixes)
            .filter(|own_chain| access.has_retry_chain_acls(principal, group, &base_name, &own_chain.suffixes));
        let (chain, retry) = match own_chain {
            Some(own_chain) => (
                RetryChainKind::Own,
                Some(with_explicit_suffixes(take_retry_chain(
                    &base_name,
                    own_chain,
                    remaining_topics,
                    &mut chain_topics,
                    &mut draft,
                ))),
            ),
            None if unassigned_suffixes
                .take_if(|suffixes| access.has_retry_chain_acls(principal, group, name, suffixes))
                .is_some() =>
            {
                (RetryChainKind::Stream, None)
            }
            None => (RetryChainKind::None, None),
        };
        let account = access.resolve_account(principal);
        draft.spec.consumers.push(Consumer {
            namespace: get_foreign_namespace(&account),
            service_account: account.name,
            group: Some(group.to_owned()),
            retry_chain: (!chain_topics.is_empty()).then_some(chain),
            retry,
            ..Consumer::default()
        });
    }
    set_keep_settings(&mut draft.spec, &chain_topics, namespace, options);
    Ok(StreamDraft { retry_chain_topics: chain_topics.into_keys().collect(), ..draft })
}

fn build_main_topic_draft(
    name: &str,
    topic: &InventoryTopic,
    options: &ImportOptions,
) -> Result<StreamDraft, &'static str> {
    let get_integer = |key: &str| topic.config.get(key).and_then(|value| value.trim().parse::<i64>().ok());
    let cleanup_policy = CleanupPolicy::parse(topic.config.get(CLEANUP_POLICY).map_or("delete", String::as_str));
    let retention = get_integer(RETENTION_MS).map(|millis| millis.max(FOREVER));
    let (stream_type, retention) = match (cleanup_policy.compacts, cleanup_policy.deletes) {
        (true, false) => (Some(StreamType::State), None),
        (true, true) if retention == Some(FOREVER) => {
            return Err("an EventStream can't declare cleanup.policy=compact,delete with retention.ms=-1");
        }
        (true, true) => (Some(StreamType::State), Some(retention.unwrap_or(7 * 86_400_000))),
        (false, true) => (None, retention),
        (false, false) => return Err("its cleanup.policy has neither `compact` nor `delete`"),
    };
    let mut notes = Vec::new();
    let unknown_fields = [
        (cleanup_policy.deletes && get_integer(RETENTION_MS).is_none(), "retention"),
        (topic.replication_factor.is_none(), "replicas"),
        (get_integer(MIN_INSYNC_REPLICAS).is_none(), "minInSyncReplicas"),
    ];
    for (_, field) in unknown_fields.into_iter().filter(|(is_unknown, _)| *is_unknown) {
        let reason = format!(
            "Check `{field}`: the source relies on the broker default, so weir's default is used. --live reads \
             it from Kafka"
        );
        notes.push(ImportNote::new(reason, name));
    }
    let mut config = BTreeMap::new();
    for (key, value) in &topic.config {
        if is_replication_throttle(key) {
            notes.push(ImportNote::new(
                "Topic config left unmanaged: a partition reassignment sets it",
                format!("{key} on {name}"),
            ));
        } else if !KEYS_WITH_FIELDS.iter().any(|(field_key, _)| field_key == key)
            && (key.as_str(), value.as_str()) != (UNCLEAN_LEADER_ELECTION, "false")
        {
            config.insert(key.clone(), to_manifest_value(value));
        }
    }
    let spec = EventStreamSpec {
        topic: name.to_owned(),
        partitions: topic.partition_count,
        cluster: Some(options.cluster.0.clone()).filter(|cluster| cluster != DEFAULT_CLUSTER),
        stream_type,
        retention: retention.map(DurationString::from_millis),
        replicas: topic.replication_factor,
        min_in_sync_replicas: get_integer(MIN_INSYNC_REPLICAS).and_then(|count| count.try_into().ok()),
        config,
        adopt: true,
        ..EventStreamSpec::default()
    };
    Ok(StreamDraft { spec, notes, retry_chain_topics: Vec::new() })
}

/// Moves the topics of `chain` from `remaining_topics` to `chain_topics`, and returns the chain's `retry` block.
fn take_retry_chain<'a>(
    base_name: &str,
    chain: retry_chains::DetectedRetryChain,
    remaining_topics: &mut BTreeMap<&'a str, &'a InventoryTopic>,
    chain_topics: &mut BTreeMap<String, &'a InventoryTopic>,
    draft: &mut StreamDraft,
) -> Retry {
    let mut retry = chain.retry;
    for name in chain.suffixes.iter().map(|suffix| format!("{base_name}{suffix}")) {
        let Some(topic) = remaining_topics.remove(&*name) else { continue };
        // The DLQ comes last, so its retention overwrites that of the retry topics.
        let millis =
            topic.config.get(RETENTION_MS).and_then(|value| value.parse::<i64>().ok()).filter(|millis| *millis != 0);
        retry.dead_letter_retention = millis.map(DurationString::from_millis);
        chain_topics.insert(name, topic);
    }
    if chain.has_guessed_delays {
        draft.notes.push(ImportNote::new(
            "Check `retry.delays`: the retry topics' names contain no delays, so the values are guessed",
            base_name,
        ));
    }
    retry
}

/// Sets both suffixes, because a consumer's `retry` inherits each omitted field from the stream's.
fn with_explicit_suffixes(retry: Retry) -> Retry {
    Retry {
        retry_suffix: retry.retry_suffix.clone().or(Some(DEFAULT_RETRY_SUFFIX.to_owned())),
        dead_letter_suffix: retry.dead_letter_suffix.clone().or(Some(DEFAULT_DLQ_SUFFIX.to_owned())),
        ..retry
    }
}

/// Sets `keepSettings` if weir would otherwise change the partitions or configs of any of `chain_topics`.
fn set_keep_settings(
    spec: &mut EventStreamSpec,
    chain_topics: &BTreeMap<String, &InventoryTopic>,
    namespace: &str,
    options: &ImportOptions,
) {
    let desired = build_desired_state(
        &Spec::EventStream(spec.clone().into()),
        namespace,
        &options.cluster.1,
        &OwnershipIndex::default(),
    );
    let differs = desired.topics.iter().any(|desired_topic| {
        chain_topics.get(&desired_topic.name).is_some_and(|topic| {
            let has_config = |(key, value): (&String, &String)| {
                topic.config.get(key).is_some_and(|observed_value| is_same_value(key, observed_value, value))
            };
            topic.partition_count < desired_topic.partition_count || !desired_topic.config.iter().all(has_config)
        })
    });
    let consumer_retries = spec.consumers.iter_mut().filter_map(|consumer| consumer.retry.as_mut());
    for retry in spec.retry.iter_mut().chain(consumer_retries).filter(|retry| retry.enabled.is_none()) {
        retry.keep_settings = differs;
    }
}
