//! Resolves the DLQ that a replay reads and the topic that it writes, and checks that its namespace is authorized.

use std::collections::BTreeSet;

use weir_crds::{DeadLetterReplaySpec, ReplayTarget};

use crate::config::cluster::Cluster;
use crate::desired::active_stream::{self, ActiveStream};
use crate::desired::{ResolvedChain, ResolvedConsumer, ResolvedStream, StreamRelation};
use crate::domain::text::{join_limited, quote_value};
use crate::domain::topic_config::CleanupPolicy;
use crate::domain::{Confirmation, Manifest, RELEASE_HOLD_PURPOSE, Reason};
use crate::ledger::OwnershipIndex;
use crate::monitoring::dead_letter::{DLQ_SUFFIXES, KafkaRecord};
use crate::status::{ConditionStatus, ConditionUpdate};

/// The source and target topics of a replay.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplayRoute {
    pub source: ReplayTopic,
    pub target: ReplayTopic,
    pub main_topic: String,
    /// If `source` is a retry topic, the group whose committed records are not replayed.
    pub source_group: Option<String>,
    /// The retry topics and DLQs of the stream and of its subscriptions, including retired ones.
    pub chain_topics: BTreeSet<String>,
}

impl ReplayRoute {
    /// Whether the headers of `record` say that it was consumed from another stream. A Kafka Streams application or a
    /// connector has one dead-letter queue for all its inputs.
    pub fn is_from_other_topic(&self, record: &KafkaRecord) -> bool {
        // Each step of a chain may add a header. A header older than the main topic's was copied from an upstream
        // service.
        let mut origins = record.list_original_topics().filter(|topic| !self.chain_topics.contains(&**topic));
        origins.next().is_some_and(|topic| topic != self.main_topic)
    }
}

/// An existing topic that a replay reads or writes.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplayTopic {
    pub name: String,
    pub id: String,
    pub partition_count: i32,
}

/// Resolves the route of the replay `spec`, or returns the Ready condition that says why there is none. A namespace
/// without access to the stream gets the same message as if the stream didn't exist.
pub fn resolve_route(
    spec: &DeadLetterReplaySpec,
    manifest: &Manifest,
    ownership: &OwnershipIndex,
    cluster: &Cluster,
) -> Result<ReplayRoute, ConditionUpdate> {
    let namespace = manifest.id.namespace.as_str();
    let streams: Vec<ActiveStream<'_>> = active_stream::list_by_topic(&spec.topic, ownership, cluster).collect();
    let owned_stream = streams
        .first()
        .map(|active| &active.stream)
        .filter(|stream| stream.role == StreamRelation::Owner && stream.namespace == namespace);

    let (group, chain) = select_chain(spec, namespace, &streams, owned_stream)?;
    if let Some(message) = group.and_then(|group| describe_pending_transfer(chain, group, ownership)) {
        return Err(ConditionUpdate::waiting(Reason::NotPermitted, message));
    }
    let target = select_target(spec, chain, owned_stream.is_some())?;
    if target == spec.topic && owned_stream.is_some_and(is_compacted) && !spec.dry_run {
        require_overwrite_confirmation(target, manifest)?;
    }

    let find_replay_topic = |topic: &str| {
        let created = streams.first()?.find_created_topic(topic).filter(|_| !cluster.is_internal_topic(topic))?;
        Some(ReplayTopic {
            name: topic.to_owned(),
            id: created.id().cloned()?,
            partition_count: created.partition_count,
        })
    };
    let (source, source_group) = match &spec.queue {
        Some(queue) if queue != chain.dlq_topic() => {
            (queue.as_str(), check_retired_queue(queue, group, &streams, ownership)?)
        }
        _ => (chain.dlq_topic(), None),
    };
    let Some((source, target)) = find_replay_topic(source).zip(find_replay_topic(target)) else {
        return Err(ConditionUpdate::waiting(
            Reason::StreamNotReady,
            "the topics of the retry chain are not created yet",
        ));
    };
    let topics = ownership.list_stream_and_subscriptions(&spec.topic).flat_map(|(_, record)| record.topics.keys());
    let chain_topics = topics.filter(|topic| **topic != spec.topic).cloned().collect();
    Ok(ReplayRoute { source, target, main_topic: spec.topic.clone(), source_group, chain_topics })
}

/// Checks that `queue` has failed records of the account of `group`, and is in no retry chain of that account now.
/// Returns the group that consumed it, unless it is a DLQ.
fn check_retired_queue(
    queue: &str,
    group: Option<&str>,
    streams: &[ActiveStream<'_>],
    ownership: &OwnershipIndex,
) -> Result<Option<String>, ConditionUpdate> {
    let consumers = || streams.iter().flat_map(|active| &active.stream.consumers);
    let mut records =
        streams.first().into_iter().flat_map(|active| ownership.list_stream_and_subscriptions(active.stream.topic));
    let source = records.find_map(|(_, record)| record.topics.get(queue)).and_then(|topic| {
        let last_consumer = topic.consumer.as_ref()?;
        let account_consumers = || consumers().filter(|consumer| consumer.grantee.principal == last_consumer.principal);
        let is_of_account = account_consumers().any(|consumer| Some(consumer.group) == group);
        let is_in_use = account_consumers().flat_map(ResolvedConsumer::chain_topics).any(|topic| topic.name == queue);
        // The first release didn't record which retired topics are DLQs.
        let is_dlq = topic.is_dlq() || DLQ_SUFFIXES.iter().any(|suffix| queue.ends_with(suffix));
        (is_of_account && !is_in_use).then(|| (!is_dlq).then(|| last_consumer.retry_group.clone()))
    });
    source.ok_or_else(|| {
        let message = format!(
            "spec.queue: {} is not a retired dead-letter queue or retry topic of the group's account; remove this \
             field to replay the group's current dead-letter queue",
            quote_value(queue)
        );
        ConditionUpdate::waiting(Reason::NotPermitted, message)
    })
}

/// Selects the chain whose DLQ to replay, with its consumer group. The group is `None` for a stream's own chain that no
/// consumer uses. `owned_stream` is the stream if `namespace` owns it, which authorizes the chain of every group.
fn select_chain<'a>(
    spec: &DeadLetterReplaySpec,
    namespace: &str,
    streams: &'a [ActiveStream<'a>],
    owned_stream: Option<&'a ResolvedStream<'a>>,
) -> Result<(Option<&'a str>, &'a ResolvedChain), ConditionUpdate> {
    let mut chains: Vec<(&str, &ResolvedChain)> = streams
        .iter()
        .flat_map(|active| &active.stream.consumers)
        .filter(|consumer| spec.group.as_ref().is_none_or(|group| group == consumer.group))
        .filter(|consumer| owned_stream.is_some() || consumer.grantee.account.namespace == namespace)
        .filter_map(|consumer| Some((consumer.group, consumer.chain.as_ref()?)))
        .collect();
    // If a stream and a subscription name the same group, use the subscription's chain: its team chose it.
    chains.reverse();
    chains.sort_by_key(|(group, _)| *group);
    chains.dedup_by_key(|(group, _)| *group);
    let stream_chain = owned_stream.and_then(|stream| stream.chain.as_ref()).filter(|_| spec.group.is_none());
    match (&chains[..], stream_chain) {
        (&[(group, chain)], _) => Ok((Some(group), chain)),
        ([], Some(chain)) => Ok((None, chain)),
        ([], None) => {
            let group = spec.group.as_ref().map(|group| format!(" {}", quote_value(group))).unwrap_or_default();
            let message = format!(
                "spec.group: namespace {namespace} has no consumer group{group} with a DLQ on topic {}; set `topic` to \
                 the main topic, not the DLQ, and create the replay in the namespace of the group or of the stream",
                quote_value(&spec.topic)
            );
            Err(ConditionUpdate::waiting(Reason::NotPermitted, message))
        }
        _ => {
            let groups = join_limited(chains.iter().map(|(group, _)| group), 10, ", ");
            Err(reject_replay(&format!("spec.group: several consumer groups have a DLQ; set it to one of {groups}")))
        }
    }
}

/// Selects the topic to write to. Only the namespace that owns the stream may write to the main topic.
fn select_target<'a>(
    spec: &'a DeadLetterReplaySpec,
    chain: &'a ResolvedChain,
    owns_stream: bool,
) -> Result<&'a str, ConditionUpdate> {
    match (spec.target.unwrap_or_default(), chain.topics.first()) {
        (ReplayTarget::Main, _) if owns_stream => Ok(&spec.topic),
        (ReplayTarget::Main, _) => Err(reject_replay(
            "spec.target: `Main` delivers the records to every consumer group again, so only a replay in the stream's \
             namespace may use it",
        )),
        (ReplayTarget::Retry, Some(first_topic)) if chain.has_retry_topics() || spec.dry_run => Ok(&first_topic.name),
        (ReplayTarget::Retry, _) => Err(reject_replay(
            "spec.target: the retry chain has no retry topic; a replay in the stream's namespace can set \
             `target: Main`",
        )),
    }
}

fn is_compacted(stream: &ResolvedStream<'_>) -> bool {
    CleanupPolicy::from_config(&stream.config).is_some_and(|policy| policy.compacts)
}

/// Holds a replay to the compacted topic `target` until `manifest` has the confirmation.
fn require_overwrite_confirmation(target: &str, manifest: &Manifest) -> Result<(), ConditionUpdate> {
    let token = Confirmation::OverwriteLatestValues.to_string();
    if manifest.has_confirmation(&token) {
        return Ok(());
    }
    let impact =
        format!("topic {target} is compacted, so each replayed record would overwrite any newer value of its key");
    Err(ConditionUpdate::new(ConditionStatus::Stalled, Reason::ChangeHeld, impact).with_confirmation_hint(
        RELEASE_HOLD_PURPOSE,
        &manifest.id,
        [token.as_str()],
    ))
}

fn reject_replay(message: &str) -> ConditionUpdate {
    ConditionUpdate::new(ConditionStatus::Stalled, Reason::NotPermitted, message)
}

/// Returns the reason why `group` may not use `chain` yet, if one of its topics still belongs to the previous group.
fn describe_pending_transfer(chain: &ResolvedChain, group: &str, ownership: &OwnershipIndex) -> Option<String> {
    chain.topics.iter().find_map(|chain_topic| {
        let topic = &chain_topic.name;
        let recorded_consumer = ownership.find_topic_owner(topic)?.1.topics.get(topic)?.consumer.as_ref()?;
        (recorded_consumer.group != group).then(|| {
            format!(
                "spec.group: topic {topic} has records of another consumer group; the stream's owner must first \
                 confirm its transfer to group {group}, with the annotation in the stream's status"
            )
        })
    })
}
