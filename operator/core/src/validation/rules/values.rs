//! Rules for malformed values, contradictory fields and invalid policies.

use std::collections::BTreeSet;

use weir_crds::{
    DeadLetterReplaySpec, DurationString, EventSubscriptionSpec, FOREVER, KafkaAccountSpec, Retry, RetryChainKind,
};

use super::example::{orders_stream, yaml};
use super::{INVALID_RULE_ID, Rule, RuleCheck, RuleExample};
use crate::config::cluster::Cluster;
use crate::config::sasl::SaslLogin;
use crate::desired::account::parse_scram_user;
use crate::desired::{Grantee, MAX_RETRY_TOPICS, ResolvedConsumer, ResolvedStream};
use crate::domain::syntax;
use crate::domain::text::quote_value;
use crate::domain::{Finding, Kind};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: INVALID_RULE_ID,
        aliases: &[],
        title: "Every value is valid",
        rejects: "A malformed duration, name, address or principal; fields that contradict each other; a spec larger \
                  than 256 KiB, nested more than 64 levels deep, or with a list of more than 500 entries; a chain with \
                  more than 10 retry topics.",
        rationale: "weir never guesses what a manifest means.",
        is_waivable: false,
        example: RuleExample::for_stream(orders_stream!("retention: 1M"), orders_stream!("retention: 30d")),
        checks: &[
            RuleCheck::Stream(check_stream_values),
            RuleCheck::Consumer(check_consumer_values),
            RuleCheck::Subscription(check_subscription_values),
            RuleCheck::Account(check_account_values),
            RuleCheck::Replay(check_replay_values),
            RuleCheck::Cluster(check_cluster_values),
        ],
    },
    Rule {
        id: "WEIR-POLICY",
        aliases: &[],
        title: "A StreamPolicy is valid as a whole",
        rejects: "A StreamPolicy that has tenants with overlapping prefixes, refers to an unknown rule, weakens a \
                  non-waivable rule, or has an invalid date, size or CEL expression.",
        rationale: "A partially applied policy would accept specs that its author meant to reject. The last valid policy \
                 stays in effect.",
        is_waivable: false,
        example: RuleExample::new(
            Kind::StreamPolicy,
            yaml!("tenants:" "  - {namespace: orders, prefixes: [order]}"
                "  - {namespace: history, prefixes: [order-history.]}"),
            yaml!("tenants:" "  - {namespace: orders, prefixes: [orders.]}"
                "  - {namespace: history, prefixes: [order-history.]}"),
        ),
        checks: &[RuleCheck::Policy(super::policy::check_policy)],
    },
];

fn check_stream_values(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let spec = stream.spec;
    findings.extend(check_optional_name("spec.cluster", spec.cluster.as_ref()));
    findings.extend(check_duration("spec.retention", spec.retention.as_ref(), 1, Forever::Allowed));
    check_retry("spec.retry", spec.retry.as_ref(), findings);
    for producer in &stream.producers {
        let path = &producer.grantee.field_path;
        check_service_account(path, &producer.spec.service_account, producer.spec.namespace.as_deref(), findings);
        let field = format!("{path}.transactionalIdPrefix");
        match &producer.spec.transactional_id_prefix {
            Some(_) if !producer.spec.transactional => {
                let fix = "add `transactional: true`, or remove this field";
                let finding = Finding::new(field, "the producer isn't transactional", fix);
                findings.push(finding.with_subject("not transactional"));
            }
            Some(prefix) => findings.extend(check_name_unless_wildcard(&field, prefix)),
            None => {}
        }
    }
    let mut event_types = BTreeSet::new();
    for (index, event) in spec.events.iter().enumerate().filter(|(_, event)| !event_types.insert(&event.name)) {
        let event_type = quote_value(&event.name);
        let problem = format!("event type {event_type} is listed twice");
        let finding = Finding::new(format!("spec.events[{index}].type"), problem, "keep one entry");
        findings.push(finding.with_subject(format!("duplicate {event_type}")));
    }
    for (index, entry) in
        spec.subscribers.iter().enumerate().filter(|(_, entry)| !syntax::is_valid_subscriber_entry(entry))
    {
        let entry = quote_value(entry);
        let problem = format!("{entry} is not a namespace or a service account");
        let fix = "use `<namespace>`, `<namespace>/<serviceAccount>` or \"*\", in lower case";
        let finding = Finding::new(format!("spec.subscribers[{index}]"), problem, fix);
        findings.push(finding.with_subject(format!("subscriber {entry}")));
    }
}

fn check_consumer_values(
    consumer: &ResolvedConsumer<'_>,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let (spec, path) = (consumer.spec, &consumer.grantee.field_path);
    check_service_account(path, &spec.service_account, spec.namespace.as_deref(), findings);
    if !consumer.group.is_empty() {
        findings.extend(check_name_unless_wildcard(&format!("{path}.group"), consumer.group));
    }
    if let Some(previous_group) = &spec.previous_group {
        let field = format!("{path}.previousGroup");
        findings.extend(check_kafka_name(&field, previous_group));
        let is_declared = stream.consumers.iter().any(|other| other.group == previous_group);
        if is_declared || spec.streams_application {
            let (problem, fix) = match is_declared {
                true => (
                    format!("the group {} is still declared", quote_value(previous_group)),
                    "name the group that this one replaces, or remove this field",
                ),
                false => (
                    "a Kafka Streams application's state can't move to another `application.id`".to_owned(),
                    "remove this field, and let the new application rebuild its state",
                ),
            };
            findings.push(Finding::new(field, problem, fix).with_subject(format!("previous group {previous_group}")));
        }
    }
    findings.extend(check_duration(&format!("{path}.maxDowntime"), spec.max_downtime.as_ref(), 0, Forever::Allowed));
    check_retry(&format!("{path}.retry"), spec.retry.as_ref(), findings);
    // `None` if the consumer has no `retry`.
    let is_retry_disabled = spec.retry.as_ref().map(|retry| retry.enabled == Some(false));
    let (subject, problem, fix) = match (spec.retry_chain, is_retry_disabled) {
        (Some(RetryChainKind::Stream), _) if stream.chain.is_none() => {
            ("no stream chain", "the stream has no retry chain", "use `Own` or `None`")
        }
        (Some(RetryChainKind::Stream), Some(_)) | (Some(RetryChainKind::None), Some(false)) => {
            ("unused retry", "this consumer's `retry` requires `retryChain: Own`", "use `Own`, or remove `retry`")
        }
        (Some(RetryChainKind::Own), Some(true)) => {
            ("disabled retry", "this consumer's `retry` has `enabled: false`", "use `None`, or remove `retry`")
        }
        _ => return,
    };
    findings.push(Finding::new(format!("{path}.retryChain"), problem, fix).with_subject(subject));
}

fn check_subscription_values(spec: &EventSubscriptionSpec, _: &ResolvedStream<'_>, findings: &mut Vec<Finding>) {
    findings.extend(check_optional_name("spec.cluster", spec.cluster.as_ref()));
}

fn check_account_values(spec: &KafkaAccountSpec, grantee: &Grantee, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let finding_count = findings.len();
    check_service_account("spec", &spec.service_account, None, findings);
    let is_valid_name = findings.len() == finding_count && !spec.service_account.contains('*');
    if is_valid_name && parse_scram_user(&grantee.principal).is_none() {
        let principal = quote_value(&grantee.principal);
        let problem = format!("the service account maps to principal {principal}, which is not a SCRAM user name");
        let fix = "authenticate with its client certificate, and remove this KafkaAccount";
        findings.push(Finding::new("spec.serviceAccount", problem, fix).with_subject(format!("scram {principal}")));
    }
    findings.extend(check_optional_name("spec.cluster", spec.cluster.as_ref()));
    findings.extend(check_optional_name("spec.secretName", spec.secret_name.as_ref()));
    spec.secret_template.iter().for_each(|template| super::secret_template::check_secret_template(template, findings));
    super::quotas::check_quota_values("spec.quotas", spec.quotas.as_ref(), findings);
}

/// A DeadLetterReplay is never ratcheted, so these findings need no subject.
fn check_replay_values(spec: &DeadLetterReplaySpec, findings: &mut Vec<Finding>) {
    findings.extend(check_optional_name("spec.cluster", spec.cluster.as_ref()));
    findings.extend(check_kafka_name("spec.topic", &spec.topic));
    findings.extend(spec.group.as_ref().and_then(|group| check_kafka_name("spec.group", group)));
    findings.extend(spec.queue.as_ref().and_then(|queue| check_kafka_name("spec.queue", queue)));
    let [from, until] = [("spec.from", &spec.from), ("spec.until", &spec.until)].map(|(field, text)| {
        let text = text.as_ref()?;
        let timestamp = text.parse::<jiff::Timestamp>().ok();
        if timestamp.is_none() {
            let problem = format!("{} is not a timestamp with a UTC offset", quote_value(text));
            let fix = "use RFC 3339, such as `2027-01-02T03:00:00Z` or `2027-01-02T04:00:00+01:00`";
            findings.push(Finding::new(field, problem, fix));
        }
        timestamp
    });
    if let Some((from, until)) = from.zip(until).filter(|(from, until)| from >= until) {
        let problem = format!("{until} is not after `from` ({from}), so the time range is empty");
        findings.push(Finding::new("spec.until", problem, "use a later timestamp"));
    }
}

fn check_optional_name(field: &str, name: Option<&String>) -> Option<Finding> {
    syntax::check_object_name(field, name?)
}

fn check_cluster_values(cluster: &Cluster, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let spec = &cluster.spec;
    for (field, servers) in
        [("bootstrapServers", &spec.bootstrap_servers), ("clientBootstrapServers", &spec.client_bootstrap_servers)]
    {
        for (index, server) in servers.iter().enumerate() {
            if !server.split(',').all(is_broker_address) {
                // The message omits the value, because a pasted URL may contain a password.
                let fix = "use host:port, with no scheme; `tls` and `sasl` select the protocol";
                let finding = Finding::new(format!("spec.{field}[{index}]"), "the value is not a broker address", fix);
                findings.push(finding.with_subject("address"));
            }
        }
    }
    findings.extend(check_duration("spec.gracePeriod", spec.grace_period.as_ref(), 0, Forever::Rejected));
    findings.extend(check_duration("spec.sweepInterval", spec.sweep_interval.as_ref(), 100, Forever::Rejected));
    findings.extend(check_optional_name("spec.policy", spec.policy.as_ref()));
    findings.extend(check_kafka_name("spec.ledgerTopic", cluster.ledger_topic()));
    findings.extend(syntax::check_principal("spec.principalTemplate", cluster.principal_template()));
    if cluster.principal_template().replace("{namespace}", "").replace("{name}", "").contains(['{', '}']) {
        let fix = "use only `{namespace}` and `{name}`";
        let finding = Finding::new("spec.principalTemplate", "the template has an unknown placeholder", fix);
        findings.push(finding.with_subject("placeholder"));
    }
    for (index, entry) in spec.principals.iter().enumerate() {
        let path = format!("spec.principals[{index}]");
        check_service_account(&path, &entry.service_account, Some(&entry.namespace), findings);
        findings.extend(syntax::check_principal(&format!("{path}.principal"), &entry.principal));
    }
    for (index, reader) in spec.dead_letter_readers.iter().enumerate() {
        findings.extend(syntax::check_principal(&format!("spec.deadLetterReaders[{index}]"), reader));
    }
    findings.extend(spec.sasl.as_ref().and_then(|sasl| SaslLogin::parse(sasl).err()).unwrap_or_default());
    for (field, secret) in cluster.secret_refs() {
        findings.extend(syntax::check_object_name(&format!("spec.{field}.name"), &secret.name));
    }
}

fn is_broker_address(address: &str) -> bool {
    let is_host_character = |character: char| character.is_ascii_alphanumeric() || ".-_:[]".contains(character);
    address.trim().rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && host.chars().all(is_host_character) && port.parse::<u16>().is_ok()
    })
}

/// Skips a wildcard, which R-KFK-SEC-2 reports with a more specific message.
fn check_service_account(path: &str, name: &str, namespace: Option<&str>, findings: &mut Vec<Finding>) {
    if !name.contains('*') {
        findings.extend(syntax::check_object_name(&format!("{path}.serviceAccount"), name));
    }
    if let Some(namespace) = namespace.filter(|namespace| !namespace.contains('*')) {
        findings.extend(syntax::check_namespace(&format!("{path}.namespace"), namespace));
    }
}

/// Skips a wildcard, which R-KFK-SEC-2 reports with a more specific message.
fn check_name_unless_wildcard(field: &str, name: &str) -> Option<Finding> {
    check_kafka_name(field, name).filter(|_| !name.contains('*'))
}

fn check_kafka_name(field: &str, name: &str) -> Option<Finding> {
    (!syntax::is_kafka_name(name) || name.len() > syntax::MAX_TOPIC_LENGTH).then(|| {
        let name = quote_value(name);
        let fix = "use at most 249 letters, digits, dots, hyphens and underscores";
        Finding::new(field, format!("{name} is not a valid Kafka resource name"), fix)
            .with_subject(format!("kafka name {name}"))
    })
}

fn check_retry(path: &str, retry: Option<&Retry>, findings: &mut Vec<Finding>) {
    let Some(retry) = retry else { return };
    let dlq_retention = retry.dead_letter_retention.as_ref();
    findings.extend(check_duration(&format!("{path}.deadLetterRetention"), dlq_retention, 1, Forever::Allowed));
    let delays = retry.delays.as_deref().unwrap_or_default();
    if delays.len() > MAX_RETRY_TOPICS {
        let problem = format!("{} delays exceed the limit of {MAX_RETRY_TOPICS}", delays.len());
        let fix = "use fewer delays; `attempts` can repeat the last one";
        let finding = Finding::new(format!("{path}.delays"), problem, fix);
        findings.push(finding.with_subject(format!("delay count {}", delays.len())));
    }
    for (index, delay) in delays.iter().enumerate().take(MAX_RETRY_TOPICS) {
        findings.extend(check_duration(&format!("{path}.delays[{index}]"), Some(delay), 1, Forever::Rejected));
    }
}

/// Whether a duration field accepts `forever`.
#[derive(Clone, Copy, PartialEq)]
enum Forever {
    Allowed,
    Rejected,
}

/// Checks that `duration` parses, and is between `min_ms` and 100 years.
fn check_duration(field: &str, duration: Option<&DurationString>, min_ms: i64, forever: Forever) -> Option<Finding> {
    const MAX_DURATION_MS: i64 = 36_500 * 86_400_000;
    let duration = duration?;
    let (violation, problem, fix) = match duration.parse_millis() {
        Err(error) => ("invalid", "is not a duration", error.to_string()),
        Ok(FOREVER) if forever == Forever::Allowed => return None,
        Ok(millis) if millis == FOREVER || millis > MAX_DURATION_MS => {
            let alternative = if forever == Forever::Allowed { ", or `forever`" } else { "" };
            ("long", "is too long", format!("use at most 100 years{alternative}"))
        }
        Ok(millis) if millis < min_ms => {
            ("short", "is too short", format!("use at least `{}`", DurationString::from_millis(min_ms)))
        }
        Ok(_) => return None,
    };
    let duration = quote_value(duration);
    let finding = Finding::new(field, format!("{duration} {problem}"), fix);
    Some(finding.with_subject(format!("{violation} duration {duration}")))
}
