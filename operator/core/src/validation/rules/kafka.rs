//! The rule for specs that exceed Kafka's limits, and for changes that weir can't apply.

use std::collections::BTreeSet;

use super::example::{orders_stream, yaml};
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::{ChainTopic, ResolvedChain, ResolvedStream, StreamRelation};
use crate::domain::syntax::{MAX_TOPIC_LENGTH, is_kafka_name};
use crate::domain::text::quote_value;
use crate::domain::{Finding, ResourcePattern, ResourceType, normalize_topic_name};
use crate::validation::RuleContext;

/// KRaft allows 10,000 metadata records per operation, which must cover the topic, its configs and its partitions.
const MAX_PARTITION_COUNT: i32 = 9_900;
/// If one topic exceeds this, librdkafka rejects the whole CreateTopics request, including other teams' topics.
const MAX_REPLICATION_FACTOR: i32 = 10_000;

pub const RULES: &[Rule] = &[Rule {
    id: super::KAFKA_RULE_ID,
    aliases: &[],
    title: "A spec stays within Kafka's limits",
    rejects: "Fewer `partitions` than the existing topic has, or more than 9,900; a changed `replicas` on an existing \
              topic; a `minInSyncReplicas` above `replicas`; a topic name, declared or derived, that is longer than \
              249 characters, has a character that Kafka rejects, occurs twice, or is that of an internal topic, the \
              ledger or the replay log; a prefix that matches weir's own topics or its transactional id.",
    rationale: "Kafka can't decrease a topic's partition count, and weir doesn't reassign replicas. The only alternative \
             would be to delete and recreate the topic, which no edit ever causes.",
    is_waivable: false,
    example: RuleExample::for_stream(
        yaml!("topic: orders.confirmed" "key: orderId" "partitions: 3"),
        yaml!("topic: orders.confirmed" "key: orderId" "partitions: 12"),
    )
    .with_previous(orders_stream!()),
    checks: &[
        RuleCheck::Access(check_main_topic_name),
        RuleCheck::Access(check_reserved_names),
        RuleCheck::Stream(check_partitions_and_replicas),
        RuleCheck::Access(check_topic_names_unique),
        RuleCheck::Chain(check_chain_topic_names),
    ],
}];

fn check_main_topic_name(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let topic = stream.topic;
    let (violation, problem, fix) = if !is_kafka_name(topic) || topic == "." || topic == ".." {
        ("invalid name", "is not a valid topic name", "use only letters, digits, dots and hyphens")
    } else if topic.len() > MAX_TOPIC_LENGTH {
        ("long name", "exceeds Kafka's limit of 249 characters", "shorten it")
    } else {
        return;
    };
    let topic = quote_value(topic);
    let finding = Finding::new("spec.topic", format!("{topic} {problem}"), fix);
    findings.push(finding.with_subject(format!("{violation} {topic}")));
}

/// No topic or prefix, declared or derived, may match an internal topic of Kafka or an internal resource of weir.
/// Reports only the first match.
fn check_reserved_names(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let mut resources = vec![("spec.topic".to_owned(), ResourcePattern::topic(stream.topic))];
    for chain in stream.chains() {
        for chain_topic in &chain.topics {
            resources.push((format_suffix_path(chain, chain_topic), ResourcePattern::topic(&chain_topic.name)));
        }
    }
    for producer in &stream.producers {
        if let Some(prefix) = &producer.transactional_prefix {
            let field = format!("{}.transactionalIdPrefix", producer.grantee.field_path);
            resources.push((field, ResourcePattern::prefix(ResourceType::TransactionalId, prefix)));
        }
    }
    for consumer in &stream.consumers {
        if let Some(prefix) = consumer.streams_prefix() {
            let field = format!("{}.group", consumer.grantee.field_path);
            resources.push((field, ResourcePattern::prefix(ResourceType::Topic, &prefix)));
        }
    }
    let first_finding = resources.into_iter().find_map(|(field, resource)| {
        let name = quote_value(&resource.name);
        let internal_name = context.reconcile_context.cluster.find_internal_resource(&resource).map(quote_value);
        let problem = match &internal_name {
            Some(internal_name) if resource.is_prefixed => {
                format!("the prefix {name} matches {internal_name}, which is internal to weir")
            }
            Some(internal_name) => format!("the topic {name} collides with {internal_name}, which is internal to weir"),
            None if resource.as_topic().is_some_and(|topic| normalize_topic_name(topic).starts_with("..")) => {
                format!("{name} is reserved for Kafka's internal topics")
            }
            None => return None,
        };
        let subject = format!("reserved {name} {} {}", resource.is_prefixed, internal_name.unwrap_or_default());
        Some(Finding::new(field, problem, "choose another value").with_subject(subject))
    });
    findings.extend(first_finding);
}

/// The path of the field that sets the suffix of `chain_topic`.
fn format_suffix_path(chain: &ResolvedChain, chain_topic: &ChainTopic) -> String {
    format!("{}.{}", chain.field_path, if chain_topic.delay_ms.is_some() { "retrySuffix" } else { "deadLetterSuffix" })
}

fn check_partitions_and_replicas(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let (partition_count, replication_factor) = (stream.spec.partitions, stream.replication_factor);
    let min_insync_replicas = stream.min_insync_replicas;
    if !(1..=MAX_PARTITION_COUNT).contains(&partition_count) {
        let problem = format!("Kafka can't create {partition_count} partitions in one operation");
        let finding = Finding::new("spec.partitions", problem, format!("use a value from 1 to {MAX_PARTITION_COUNT}"));
        findings.push(finding.with_subject(format!("partitions {partition_count}")));
    }
    if replication_factor > MAX_REPLICATION_FACTOR {
        let problem = format!("replication factor {replication_factor} exceeds the limit of {MAX_REPLICATION_FACTOR}");
        let finding = Finding::new("spec.replicas", problem, "use at most the number of brokers");
        findings.push(finding.with_subject(format!("replicas {replication_factor}")));
    }
    if min_insync_replicas > replication_factor {
        let problem =
            format!("min.insync.replicas={min_insync_replicas} exceeds the replication factor of {replication_factor}");
        let finding = Finding::new("spec.minInSyncReplicas", problem, "lower it, or raise `replicas`");
        findings.push(finding.with_subject(format!("minInSyncReplicas {min_insync_replicas} {replication_factor}")));
    }
    let (Some(previous), Some(live)) = (context.previous_stream, context.live_topic) else { return };
    if partition_count < previous.spec.partitions.min(live.partition_count) {
        let problem = format!(
            "the topic has {} partitions, and Kafka can't decrease that to {partition_count}",
            live.partition_count
        );
        let fix = format!("keep `partitions: {}`, or declare a new stream with a new topic", live.partition_count);
        findings.push(Finding::new("spec.partitions", problem, fix).with_subject("partition decrease"));
    }
    if replication_factor != previous.replication_factor && replication_factor != live.replication_factor {
        let problem = format!(
            "the topic has replication factor {}, and weir can't change that to {replication_factor}",
            live.replication_factor
        );
        let fix = format!(
            "keep `replicas: {}`, or first reassign the partitions with kafka-reassign-partitions",
            live.replication_factor
        );
        findings.push(Finding::new("spec.replicas", problem, fix).with_subject("replication factor change"));
    }
}

fn check_chain_topic_names(
    chain: &ResolvedChain,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    if let Some(chain_topic) = chain.topics.iter().find(|chain_topic| !is_kafka_name(&chain_topic.suffix)) {
        let suffix = quote_value(&chain_topic.suffix);
        let problem = format!("suffix {suffix} is not valid in a topic name");
        let fix = "use letters, digits, dots and hyphens; a retry suffix may also use `{delay}`, `{millis}`, `{index}` and \
             `{ordinal}`";
        let finding = Finding::new(format_suffix_path(chain, chain_topic), problem, fix);
        findings.push(finding.with_subject(format!("suffix {suffix}")));
    }
    // Without a separator, a subscription's group and suffix could spell a topic name of the stream's own chain.
    let is_customized_subscription =
        stream.role != StreamRelation::Owner && stream.consumers.iter().any(|consumer| consumer.spec.retry.is_some());
    if is_customized_subscription
        && let Some(chain_topic) =
            chain.topics.iter().find(|chain_topic| chain_topic.suffix.starts_with(char::is_alphanumeric))
    {
        let suffix = quote_value(&chain_topic.suffix);
        let problem = format!("suffix {suffix} would follow the group's name without a separator");
        let finding = Finding::new(format_suffix_path(chain, chain_topic), problem, "start it with a dot or a hyphen");
        findings.push(finding.with_subject(format!("separator {suffix}")));
    }
    let longest_name = chain.topics.iter().map(|chain_topic| &chain_topic.name).max_by_key(|name| name.len());
    let main_topic_fits = stream.topic.len() <= MAX_TOPIC_LENGTH;
    if let Some(name) = longest_name.filter(|name| main_topic_fits && name.len() > MAX_TOPIC_LENGTH) {
        let (suffix, length) = (quote_value(&name[stream.topic.len()..]), name.len());
        let problem =
            format!("with suffix {suffix} the name has {length} characters, and Kafka's limit is {MAX_TOPIC_LENGTH}");
        let fix = format!("shorten the topic, group or suffix by {}", length - MAX_TOPIC_LENGTH);
        findings.push(Finding::new("spec.topic", problem, fix).with_subject(format!("length {suffix} {length}")));
    }
}

/// Skips the duplicates that come from equal delays or a repeated group, which have more specific rules.
fn check_topic_names_unique(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let mut groups = BTreeSet::new();
    let consumer_chains = stream
        .consumers
        .iter()
        .filter(|consumer| groups.insert(consumer.group))
        .filter_map(|consumer| consumer.own_chain());
    let mut names = BTreeSet::new();
    for chain in stream.chain.iter().chain(consumer_chains) {
        let mut visited = BTreeSet::new();
        let mut chain_topics =
            chain.topics.iter().filter(|chain_topic| visited.insert((chain_topic.delay_ms, &chain_topic.suffix)));
        if let Some(duplicate) = chain_topics.find(|chain_topic| !names.insert(normalize_topic_name(&chain_topic.name)))
        {
            let name = quote_value(&duplicate.name);
            let fix = "use a distinct suffix for each; `{delay}`, `{millis}` or `{index}` distinguishes retry topics";
            let finding = Finding::new(&chain.field_path, format!("two topics would be named {name}"), fix);
            findings.push(finding.with_subject(format!("duplicate {name}")));
        }
    }
}
