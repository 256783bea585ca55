//! Rules for tenants: a namespace's name prefixes and its partition budget.

use std::collections::BTreeSet;

use weir_crds::EventSubscriptionSpec;

use super::example::{orders_stream, yaml};
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::{Grantee, ResolvedStream, StreamRelation, format_default_transactional_prefix};
use crate::domain::text::{join_limited, quote_value};
use crate::domain::{Finding, ReconcileKey};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: super::TENANT_RULE_ID,
        aliases: &[],
        title: "A namespace uses only its own prefixes",
        rejects: "If the policy lists `tenants`: a topic or a prefixed ACL outside the namespace's prefixes. In \
                  Production, also `adopt`, `streamsApplication` or a custom `transactionalIdPrefix` without a prefix \
                  from the policy. On any cluster: a prefixed ACL or a subscription for a service account of another \
                  namespace. A subscription's retry chain needs no prefix, unless it is adopted.",
        rationale: "The namespace is the tenant's identity. A name that any team can claim, or an ACL that matches topics \
                 which weir doesn't manage, would give access to another team's data.",
        is_waivable: false,
        example: RuleExample::for_stream(
            yaml!("topic: payments.captured" "key: paymentId" "partitions: 6"),
            orders_stream!(),
        )
        .with_policy(yaml!("tenants:" "  - {namespace: orders, prefixes: [orders.]}")),
        checks: &[
            RuleCheck::Stream(check_topic_prefix),
            RuleCheck::Access(check_adoption_prefix),
            RuleCheck::Access(check_acl_prefixes),
            RuleCheck::Subscription(check_subscription_namespace),
        ],
    },
    Rule {
        id: super::BUDGET_RULE_ID,
        aliases: &[],
        title: "A namespace stays within its partition budget",
        rejects: "More partitions on one cluster than the namespace's `maxPartitions`, or more than 5,000 for one \
                  object. Retry chains and retired topics count.",
        rationale: "Every partition uses broker memory and file descriptors, and slows broker restarts.",
        is_waivable: true,
        example: RuleExample::for_stream(
            yaml!("topic: orders.confirmed" "key: orderId" "partitions: 48"),
            orders_stream!(),
        )
        .with_policy(yaml!("tenants:" "  - {namespace: orders, prefixes: [orders.], maxPartitions: 100}")),
        checks: &[RuleCheck::Access(check_partition_budget)],
    },
];

fn check_topic_prefix(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if context.reconcile_context.policy.has_tenants() {
        findings.extend(check_tenant_prefix("spec.topic", stream.topic, extract_prefix(stream.topic), stream, context));
    }
}

fn check_adoption_prefix(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if !stream.adopt || !requires_prefixes(context) {
        return;
    }
    let (name, suggested_prefix) = match (stream.role, stream.consumers.first()) {
        (StreamRelation::Owner, _) | (_, None) => (stream.topic.to_owned(), extract_prefix(stream.topic).to_owned()),
        (_, Some(consumer)) => {
            let chain_prefix = format!("{}.{}", stream.topic, consumer.group);
            (chain_prefix.clone(), chain_prefix)
        }
    };
    let Some(finding) = check_tenant_prefix("spec.adopt", &name, &suggested_prefix, stream, context) else { return };
    // The subject differs from that of `spec.topic` and lists every chain topic, so a ratcheted topic name doesn't
    // permit adoption, and a ratcheted adoption doesn't extend to other topics through a changed suffix.
    let chain_topics = stream.chains().flat_map(|chain| &chain.topics).map(|chain_topic| chain_topic.name.as_str());
    let subject = format!("adopt {}", Vec::from_iter(chain_topics).join(" "));
    let problem = format!("can't adopt: {}", finding.problem);
    findings.push(Finding { problem, ..finding }.with_magnitude(subject, 0));
}

/// Whether adoption and prefixed ACLs need a prefix from the policy.
fn requires_prefixes(context: &RuleContext<'_>) -> bool {
    context.reconcile_context.policy.has_tenants() || context.reconcile_context.cluster.is_production()
}

/// The first segment of `topic`, including its dot.
fn extract_prefix(topic: &str) -> &str {
    topic.split_inclusive('.').next().unwrap_or(topic)
}

fn check_subscription_namespace(
    spec: &EventSubscriptionSpec,
    stream: &ResolvedStream<'_>,
    findings: &mut Vec<Finding>,
) {
    if let Some(other_namespace) = spec.consumer.namespace.as_ref().filter(|namespace| *namespace != stream.namespace) {
        let problem = "a subscription's service account must be in the subscription's namespace";
        let fix =
            format!("remove this field, or create the subscription in namespace {}", quote_value(other_namespace));
        findings.push(Finding::new("spec.namespace", problem, fix).with_subject("subscription"));
    }
}

/// Checks the prefixes that become prefixed ACLs: a non-default `transactionalIdPrefix`, and the prefix of a Kafka
/// Streams application.
fn check_acl_prefixes(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let transactional_prefixes = stream.producers.iter().filter_map(|producer| {
        let Grantee { account, .. } = &producer.grantee;
        let default_prefix = format_default_transactional_prefix(&account.namespace, &account.name);
        let prefix = producer.transactional_prefix.clone().filter(|prefix| *prefix != default_prefix)?;
        Some((&producer.grantee, "transactionalIdPrefix", prefix))
    });
    let streams_prefixes = stream
        .consumers
        .iter()
        .filter_map(|consumer| Some((&consumer.grantee, "streamsApplication", consumer.streams_prefix()?)));
    for (grantee, field, prefix) in transactional_prefixes.chain(streams_prefixes) {
        let field = format!("{}.{field}", grantee.field_path);
        if grantee.account.namespace != stream.namespace {
            let prefix = quote_value(&prefix);
            let problem = format!("the prefix {prefix} would be granted to a service account of another namespace");
            let fix = "remove this field; only the service account's own namespace can grant it a prefix";
            findings.push(Finding::new(field, problem, fix).with_subject(format!("cross-namespace {prefix}")));
        } else if requires_prefixes(context) {
            findings.extend(check_tenant_prefix(&field, &prefix, &prefix, stream, context));
        }
    }
}

/// Returns a finding if `name` starts with none of the namespace's prefixes. Its fix shows the StreamPolicy entry that
/// would assign `suggested_prefix` to the namespace.
fn check_tenant_prefix(
    field: &str,
    name: &str,
    suggested_prefix: &str,
    stream: &ResolvedStream<'_>,
    context: &RuleContext<'_>,
) -> Option<Finding> {
    let (policy, namespace) = (context.reconcile_context.policy, stream.namespace);
    let prefixes = policy.list_prefixes(namespace);
    if policy.is_fallback || prefixes.iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    let problem = if prefixes.is_empty() {
        format!("{} needs a prefix from the policy, and the namespace {namespace} has none", quote_value(name))
    } else {
        let listed = join_limited(&prefixes, 5, ", ");
        format!("{} is outside the prefixes of the namespace {namespace} ({listed})", quote_value(name))
    };
    let policy_edit = if policy.has_tenant(namespace) {
        format!("{} to its `prefixes`", quote_value(suggested_prefix))
    } else {
        let all_prefixes = join_limited(prefixes.iter().map(String::as_str).chain([suggested_prefix]), 2, ", ");
        format!("`- {{namespace: {namespace}, prefixes: [{all_prefixes}]}}` to `tenants`")
    };
    let fix = match policy.find_overlapping_tenant(suggested_prefix).filter(|tenant| *tenant != namespace) {
        Some(tenant) => format!(
            "choose another name, or check the namespace: {} overlaps a prefix of {tenant}",
            quote_value(suggested_prefix)
        ),
        None => format!("ask the platform team to add {policy_edit} in the cluster's StreamPolicy"),
    };
    let field_name = field.rsplit('.').next().unwrap_or(field);
    Some(Finding::new(field, problem, fix).with_magnitude(format!("{field_name} {name}"), 0))
}

fn check_partition_budget(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let (policy, other_partition_count) = (context.reconcile_context.policy, context.other_partition_count);
    let retired_count = count_retired_partitions(stream, context);
    let partition_count = stream.count_partitions() + retired_count;
    let (field, reduction) = match stream.role {
        StreamRelation::Owner => ("spec.partitions", "use fewer partitions"),
        _ => ("spec.retry", "use fewer retry topics"),
    };
    let mut add_finding = |limit: String, alternatives: &str, subject: &str| {
        let (included, deletion) = match retired_count {
            0 => (String::new(), ""),
            _ => (format!(" and {retired_count} in retired topics"), ", delete a retired topic"),
        };
        let problem =
            format!("this object needs {partition_count} partitions including its retry chains{included}, and {limit}");
        let finding = Finding::new(field, problem, format!("{reduction}{deletion}, {alternatives}"));
        findings.push(finding.with_magnitude(subject, partition_count));
    };
    let object_limit = policy.limits.max_partitions_per_object;
    if partition_count > object_limit {
        let alternatives = "or ask the platform team to raise `limits.maxPartitionsPerObject`";
        add_finding(format!("the limit for one object is {object_limit}"), alternatives, "object");
    }
    let Some(budget) = policy.partition_budget(stream.namespace) else { return };
    if partition_count + other_partition_count > budget && partition_count > 0 {
        let remaining_count = (budget - other_partition_count).max(0);
        let alternatives = "delete a stream or a subscription, or ask the platform team to raise `maxPartitions`";
        add_finding(format!("the namespace has {remaining_count} of its {budget} left"), alternatives, "budget");
    }
}

/// Counts the partitions of the topics that the object owns and that `stream` doesn't declare.
fn count_retired_partitions(stream: &ResolvedStream<'_>, context: &RuleContext<'_>) -> i64 {
    let key = match (stream.role, stream.consumers.first()) {
        (StreamRelation::Owner, _) => ReconcileKey::for_stream(stream.topic),
        (StreamRelation::Subscriber, Some(consumer)) => ReconcileKey::for_subscription(stream.topic, consumer.group),
        _ => return 0,
    };
    let Some(record) = context.reconcile_context.ownership.get(&key) else { return 0 };
    let declared =
        BTreeSet::from_iter(stream.chains().flat_map(|chain| &chain.topics).map(|topic| topic.name.as_str()));
    let retired = record.topics.iter().filter(|(name, _)| *name != stream.topic && !declared.contains(name.as_str()));
    retired.map(|(_, topic)| i64::from(topic.partition_count)).sum()
}
