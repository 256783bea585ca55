//! Rules for replication, retention, message size and other topic configs.

use weir_crds::DurationString;

use super::example::orders_stream;
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::{DEFAULT_MAX_MESSAGE_BYTES, ResolvedChain, ResolvedConsumer, ResolvedStream, StreamRelation};
use crate::domain::syntax::is_kafka_name;
use crate::domain::text::{find_closest_match, quote_value};
use crate::domain::topic_config::{
    KEYS_WITH_FIELDS, MAX_MESSAGE_BYTES, MAX_STRING_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, TOPIC_CONFIGS,
    UNCLEAN_LEADER_ELECTION, find_value_type, normalize_limit, render_config_value,
};
use crate::domain::{Finding, FindingLevel};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: super::DURABILITY_RULE_ID,
        aliases: &[],
        title: "Production topics survive the loss of a broker",
        rejects: "In Production: a replication factor below 3, a `min.insync.replicas` below 2 or equal to the \
                  replication factor, or `unclean.leader.election.enable=true`.",
        rationale: "With `min.insync.replicas=1` or unclean leader election, a broker crash can lose acknowledged \
                 records. With `min.insync.replicas` equal to the replication factor, one broker restart stops writes.",
        is_waivable: true,
        example: RuleExample::for_stream(orders_stream!("replicas: 1"), orders_stream!("replicas: 3")),
        checks: &[RuleCheck::Stream(check_durability)],
    },
    Rule {
        id: super::RETENTION_RULE_ID,
        aliases: &[],
        title: "Retention covers a consumer's downtime",
        rejects: "A `retention` shorter than a consumer's `maxDowntime`, a `deadLetterRetention` shorter than the main \
                  topic's retention, and a `retention.bytes` above the policy's `limits.retentionBytes`.",
        rationale: "Kafka deletes an expired record whether or not it was consumed. Dead letters are handled manually, \
                 which takes longer than any consumer does.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("retention: 1d" "consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, maxDowntime: 3d}"),
            orders_stream!("retention: 7d" "consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices, maxDowntime: 3d}"),
        ),
        checks: &[
            RuleCheck::Consumer(check_max_downtime),
            RuleCheck::Chain(check_dlq_retention),
            RuleCheck::Stream(check_retention_bytes),
        ],
    },
    Rule {
        id: super::MESSAGE_SIZE_RULE_ID,
        aliases: &[],
        title: "Message size is limited",
        rejects: "A `max.message.bytes` above 1 MiB. Kafka's default, which is 12 bytes more, is accepted.",
        rationale: "Large messages add latency for every partition on the broker, and every client must be configured for \
                 them.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("config: {max.message.bytes: 10Mi}"),
            orders_stream!("config: {max.message.bytes: 1Mi}"),
        ),
        checks: &[RuleCheck::Stream(check_message_size)],
    },
    Rule {
        id: "WEIR-CONFIG",
        aliases: &[],
        title: "`config` holds only topic configs that have no spec field",
        rejects: "A `config` key that has a dedicated spec field or is a broker config, a value of the wrong type, \
                  and a value or a combination that Kafka 4.4 rejects. An unknown key is only a warning, because \
                  Kafka distributions add their own.",
        rationale: "A config that can be set in two fields can have conflicting values, and a broker config on a topic is \
                 a mistake that is easy to miss.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("config: {log.retention.ms: 86400000}"),
            orders_stream!("retention: 1d"),
        ),
        checks: &[RuleCheck::Stream(check_topic_configs), RuleCheck::Stream(super::config_limits::check_config_limits)],
    },
];

fn check_durability(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if !context.reconcile_context.cluster.is_production() {
        return;
    }
    let limits = &context.reconcile_context.policy.limits;
    let (replication_factor, min_insync_replicas) = (stream.replication_factor, stream.min_insync_replicas);
    let build_minimum_finding = |field: &str, term: &str, count: i32, minimum: i32| {
        let problem = format!("{term} {count} is below the Production minimum of {minimum}");
        Finding::new(format!("spec.{field}"), problem, format!("set `{field}: {minimum}`"))
            .with_magnitude(field, -i64::from(count))
    };
    if replication_factor < limits.min_replication_factor {
        findings.push(build_minimum_finding(
            "replicas",
            "replication factor",
            replication_factor,
            limits.min_replication_factor,
        ));
    }
    // If `min.insync.replicas` is only the default for too low a replication factor, the finding above suffices.
    if replication_factor >= limits.min_replication_factor || stream.spec.min_in_sync_replicas.is_some() {
        if min_insync_replicas < limits.min_insync_replicas {
            findings.push(build_minimum_finding(
                "minInSyncReplicas",
                MIN_INSYNC_REPLICAS,
                min_insync_replicas,
                limits.min_insync_replicas,
            ));
        } else if min_insync_replicas == replication_factor && replication_factor > 1 {
            let problem = format!(
                "{MIN_INSYNC_REPLICAS}={min_insync_replicas} equals the replication factor, so one broker restart stops writes"
            );
            let finding = Finding::new("spec.minInSyncReplicas", problem, "keep it below `replicas`");
            findings.push(finding.with_subject(format!("all replicas {replication_factor}")));
        }
    }
    if stream.config.get(UNCLEAN_LEADER_ELECTION).is_some_and(|value| value == "true") {
        let problem = "unclean leader election can elect a replica that lacks acknowledged records";
        let finding = Finding::new(format!("spec.config.{UNCLEAN_LEADER_ELECTION}"), problem, "remove this config");
        findings.push(finding.with_subject(UNCLEAN_LEADER_ELECTION));
    }
}

fn check_max_downtime(
    consumer: &ResolvedConsumer<'_>,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let Some(downtime_ms) = consumer.spec.max_downtime.as_ref().and_then(|duration| duration.parse_millis().ok())
    else {
        return;
    };
    if stream.role != StreamRelation::Unauthorized
        && normalize_limit(stream.retention_ms) < normalize_limit(downtime_ms)
    {
        let (retention, downtime) =
            (DurationString::from_millis(stream.retention_ms), DurationString::from_millis(downtime_ms));
        let problem = format!(
            "group {} may be down for {downtime}, but the stream's retention is {retention}",
            quote_value(consumer.group)
        );
        let fix = format!("raise the stream's `retention` to {downtime} or more, or lower `maxDowntime`");
        let finding = Finding::new(format!("{}.maxDowntime", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_magnitude(consumer.group, normalize_limit(downtime_ms) - stream.retention_ms));
    }
}

fn check_dlq_retention(
    chain: &ResolvedChain,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    if stream.role != StreamRelation::Unauthorized
        && normalize_limit(chain.dlq_retention_ms) < normalize_limit(stream.retention_ms)
    {
        let dlq_retention = DurationString::from_millis(chain.dlq_retention_ms);
        let main_retention = DurationString::from_millis(stream.retention_ms);
        let problem =
            format!("DLQ retention {dlq_retention} is shorter than the main topic's retention of {main_retention}");
        let fix = format!("raise it to {main_retention}, or remove it");
        let finding = Finding::new(format!("{}.deadLetterRetention", chain.field_path), problem, fix);
        // A subscription isn't rejected for a value that it inherits.
        let is_inherited = stream.role == StreamRelation::Subscriber
            && stream
                .consumers
                .iter()
                .all(|consumer| consumer.spec.retry.as_ref().is_none_or(|retry| retry.dead_letter_retention.is_none()));
        let finding = if is_inherited { finding.with_level(FindingLevel::Warning) } else { finding };
        findings.push(
            finding.with_magnitude(chain.dlq_topic(), normalize_limit(stream.retention_ms) - chain.dlq_retention_ms),
        );
    }
}

fn check_retention_bytes(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let limit = context.reconcile_context.policy.limits.retention_bytes;
    let Some(declared) = stream.config.get(RETENTION_BYTES).and_then(|bytes| bytes.parse::<i64>().ok()) else { return };
    if normalize_limit(declared) > normalize_limit(limit) {
        let problem = format!("{RETENTION_BYTES}={declared} exceeds the policy's limit of {limit} bytes per partition");
        let fix = "lower it, remove it to use the limit, or ask the platform team for a waiver";
        let finding = Finding::new(format!("spec.config.{RETENTION_BYTES}"), problem, fix);
        findings.push(finding.with_magnitude(RETENTION_BYTES, normalize_limit(declared)));
    }
}

/// A `max.message.bytes` of exactly `limit` plus the overhead of a record batch is allowed, as Kafka's default is.
pub fn exceeds_message_size_limit(bytes: i64, limit: i64) -> bool {
    const BATCH_OVERHEAD_BYTES: i64 = DEFAULT_MAX_MESSAGE_BYTES - (1 << 20);
    bytes > limit && bytes != limit.saturating_add(BATCH_OVERHEAD_BYTES)
}

fn check_message_size(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let limit = context.reconcile_context.policy.limits.max_message_bytes;
    let declared = stream.config.get(MAX_MESSAGE_BYTES).and_then(|bytes| bytes.parse::<i64>().ok());
    let bytes = declared.unwrap_or(DEFAULT_MAX_MESSAGE_BYTES);
    if exceeds_message_size_limit(bytes, limit) {
        let problem = format!("{bytes} bytes exceeds the message size limit of {limit} bytes");
        let fix = match declared {
            Some(_) => "store large payloads elsewhere, and send a reference".to_owned(),
            None => format!("set `config: {{{MAX_MESSAGE_BYTES}: {limit}}}`, since Kafka's default applies without it"),
        };
        findings
            .push(Finding::new(format!("spec.config.{MAX_MESSAGE_BYTES}"), problem, fix).with_magnitude("size", bytes));
    }
}

/// An entry that weir can't send to Kafka is non-waivable: a waiver would only drop the entry silently.
fn check_topic_configs(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    for (key, value) in stream.spec.config.iter().filter(|(_, value)| !value.is_null()) {
        let build_finding = |violation: &str, problem: &str, fix: &str| {
            let quoted_key = quote_value(key);
            Finding::new(format!("spec.config.{key}"), format!("{quoted_key} {problem}"), fix)
                .with_subject(format!("{quoted_key} {violation}"))
                .on_field_name()
        };
        let topic_equivalent =
            TOPIC_CONFIGS.iter().find(|config| config.broker_keys.contains(&key.as_str())).map(|config| config.key);
        if find_dedicated_field(key).is_some() {
            findings
                .push(build_finding("field", "has a dedicated spec field", &describe_how_to_set(key)).non_waivable());
        } else if let Some(topic_key) = topic_equivalent {
            findings.push(build_finding("broker", "is a broker config", &describe_how_to_set(topic_key)));
        } else if !is_kafka_name(key) || key.len() > MAX_STRING_BYTES {
            let fix = "spell it as in Kafka's documentation";
            findings.push(build_finding("name", "is not a valid config name", fix).non_waivable());
        } else if value.is_object() {
            let fix = "write each config on one line, with its full dotted name";
            findings.push(build_finding("nested", "contains nested keys", fix).non_waivable());
        } else if let Err(expected) = render_config_value(key, value) {
            let value = quote_value(value);
            findings
                .push(build_finding(&value, &format!("can't be {value}"), &format!("use {expected}")).non_waivable());
        } else if find_value_type(key).is_none() {
            let fix = match find_closest_match(key, TOPIC_CONFIGS.iter().map(|config| config.key)) {
                Some(suggestion) => format!("if you meant `{suggestion}`, {}", describe_how_to_set(suggestion)),
                None => "check that your Kafka distribution supports it".to_owned(),
            };
            findings.push(
                build_finding("unknown", "is not a topic config of Apache Kafka", &fix)
                    .with_level(FindingLevel::Warning),
            );
        }
    }
}

/// The EventStream field that sets the config `key`, if there is one.
fn find_dedicated_field(key: &str) -> Option<&'static str> {
    KEYS_WITH_FIELDS.iter().find(|(name, _)| *name == key).map(|(_, field)| *field)
}

fn describe_how_to_set(key: &str) -> String {
    find_dedicated_field(key).map_or_else(|| format!("use `{key}`"), |field| format!("use the field `{field}`"))
}
