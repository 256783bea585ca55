//! Rules for consumer groups: names, concurrency and alert thresholds.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::EventSubscriptionSpec;

use super::example::orders_stream;
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::{ResolvedConsumer, ResolvedStream, StreamRelation};
use crate::domain::text::quote_value;
use crate::domain::{Finding, FindingLevel};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: "R-KFK-CONS-1",
        aliases: &[],
        title: "A consumer group is named after its service and purpose",
        rejects: "A `group` that doesn't match `<serviceAccount>-<purpose>`.",
        rationale: "The name of a lagging group must identify the team that runs it, and a service's listeners must not \
                 share committed offsets by accident.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("consumers:" "  - {serviceAccount: billing-service, group: invoices}"),
            orders_stream!("consumers:" "  - {serviceAccount: billing-service, group: billing-service-invoices}"),
        ),
        checks: &[RuleCheck::Consumer(check_group_name)],
    },
    Rule {
        id: super::UNIQUE_GROUP_RULE_ID,
        aliases: &[],
        title: "Each consumer has a dedicated group",
        rejects: "A consumer without a `group`, the same group twice on one stream, and one group for two services. \
                  One service may consume several streams with the same group.",
        rationale: "Kafka divides the partitions among a group's members, so two services in one group each receive only \
                 a part of the records, and neither gets an error.",
        is_waivable: false,
        example: RuleExample::for_stream(
            orders_stream!("consumers:" "  - {serviceAccount: billing-service}"),
            orders_stream!("consumers:" "  - {serviceAccount: billing-service, group: billing-service-invoices}"),
        ),
        checks: &[RuleCheck::Access(check_groups_unique), RuleCheck::Subscription(check_group_not_in_stream)],
    },
    Rule {
        id: super::CONCURRENCY_RULE_ID,
        aliases: &[],
        title: "Consumer concurrency doesn't exceed the partition count",
        rejects: "A `concurrency` greater than `partitions`.",
        rationale: "Kafka assigns each partition to one member of a group, so the extra members are idle.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, concurrency: 8}"),
            orders_stream!("consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, concurrency: 6}"),
        ),
        checks: &[RuleCheck::Consumer(check_concurrency)],
    },
    Rule {
        id: "R-KFK-RTRY-3",
        aliases: &["R-KFK-RTRY-X4", "R-KFK-OBS-2", "R-KFK-OBS-X1"],
        title: "Alert thresholds are low enough to fire",
        rejects: "An `alerts.maxLag` above 1,000,000, or an `alerts.maxDeadLettersPerHour` above 1,000.",
        rationale: "An alert whose threshold is never reached never fires. A `maxLag` of 1,000 suits payments, and \
                 100,000 suits analytics.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, alerts: {maxLag: 5000000}}"),
            orders_stream!("consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, alerts: {maxLag: 1000}}"),
        ),
        checks: &[RuleCheck::Consumer(check_alert_thresholds)],
    },
];

fn check_group_name(
    consumer: &ResolvedConsumer<'_>,
    _: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let (group, account) = (consumer.group, &consumer.grantee.account.name);
    let has_purpose = group.strip_prefix(&format!("{account}-")).is_some_and(|purpose| !purpose.is_empty());
    if !has_purpose && !group.is_empty() && !group.contains('*') && !account.contains('*') {
        let purpose = if group.starts_with(account) { "<purpose>" } else { group };
        let problem = format!("group {} must match `<serviceAccount>-<purpose>`", quote_value(group));
        let fix = format!("use {}", quote_value(format!("{account}-{purpose}")));
        let finding = Finding::new(format!("{}.group", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_subject(quote_value(group)));
    }
}

fn check_groups_unique(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let mut owners_by_group = BTreeMap::new();
    let mut streams_prefixes = BTreeSet::new();
    for consumer in &stream.consumers {
        let (account, path) = (&consumer.grantee.account, consumer.grantee.field_path.as_str());
        let field = format!("{path}.group");
        if consumer.group.is_empty() {
            let fix = format!("add {}", quote_value(format!("group: {}-<purpose>", account.name)));
            let finding = Finding::new(field, format!("consumer {account} has no group"), fix);
            findings.push(finding.with_subject(format!("missing {account}")));
            continue;
        }
        let retry_groups = consumer.chain_topics().map(|chain_topic| consumer.format_retry_group(chain_topic));
        let groups: BTreeSet<String> = std::iter::once(consumer.group.to_owned()).chain(retry_groups).collect();
        if let Some((group, owner)) = groups.iter().find_map(|group| owners_by_group.get_key_value(group)) {
            let group = quote_value(group);
            let problem = format!("group {group} is already used by {owner} on this stream");
            let finding = Finding::new(field, problem, "use a separate group for each consumer");
            findings.push(finding.with_subject(format!("duplicate {group} {owner}")));
        }
        owners_by_group.extend(groups.into_iter().map(|group| (group, account)));
        streams_prefixes.extend(consumer.streams_prefix().map(|prefix| (prefix, path, account)));
    }
    // A Kafka Streams application is authorized to delete every topic that starts with its prefix.
    for (prefix, path, account) in &streams_prefixes {
        let matches_other_service = streams_prefixes
            .iter()
            .any(|(other_prefix, _, owner)| owner != account && other_prefix.starts_with(prefix));
        if matches_other_service || stream.topic.starts_with(prefix) {
            let prefix = quote_value(prefix);
            let problem = format!(
                "the Kafka Streams prefix {prefix} also matches the stream's topic or another service's prefix"
            );
            let finding = Finding::new(format!("{path}.group"), problem, "use a longer or a different group");
            findings.push(finding.with_subject(format!("prefix {prefix}")));
        }
    }
}

/// Reports only a warning, because another team's EventStream must not be able to invalidate a subscription.
fn check_group_not_in_stream(spec: &EventSubscriptionSpec, stream: &ResolvedStream<'_>, findings: &mut Vec<Finding>) {
    if stream.spec.consumers.iter().any(|consumer| consumer.group == spec.consumer.group) {
        let problem = "the EventStream's `consumers` also lists this group";
        let fix = "remove either this subscription or that entry";
        findings.push(
            Finding::new("spec.group", problem, fix).with_subject("declared twice").with_level(FindingLevel::Warning),
        );
    }
}

fn check_concurrency(
    consumer: &ResolvedConsumer<'_>,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    // An unauthorized subscription doesn't know the stream's partition count.
    if stream.role == StreamRelation::Unauthorized {
        return;
    }
    let partition_count = stream.partition_count;
    if let Some(concurrency) = consumer.spec.concurrency.filter(|concurrency| *concurrency > partition_count) {
        let problem = format!("concurrency {concurrency} exceeds the partition count of {partition_count}");
        let fix = format!("lower it to {partition_count}, or raise the stream's `partitions`");
        let finding = Finding::new(format!("{}.concurrency", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_magnitude(consumer.group, i64::from(concurrency) - i64::from(partition_count)));
    }
}

fn check_alert_thresholds(
    consumer: &ResolvedConsumer<'_>,
    _: &ResolvedStream<'_>,
    context: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let limits = &context.reconcile_context.policy.limits;
    for (name, threshold, limit) in [
        ("maxLag", consumer.max_lag(), limits.max_lag),
        ("maxDeadLettersPerHour", consumer.max_dead_letters_per_hour(), limits.max_dead_letters_per_hour),
    ] {
        if threshold > limit {
            let field = format!("{}.alerts.{name}", consumer.grantee.field_path);
            let problem = format!("alert threshold {threshold} exceeds the limit of {limit}");
            let finding = Finding::new(field, problem, format!("set at most {limit}"));
            findings.push(finding.with_magnitude(format!("{} {name}", consumer.group), threshold));
        }
    }
}
