//! Checks the effective configs of a topic in Kafka against the standard, for the keys that weir doesn't set.

use weir_crds::TopicRole;

use super::ReconcileContext;
use super::rules::{DURABILITY_RULE_ID, MESSAGE_SIZE_RULE_ID, exceeds_message_size_limit};
use crate::desired::{DEFAULT_MAX_MESSAGE_BYTES, compute_chain_message_bytes};
use crate::domain::topic_config::{MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION};
use crate::domain::{DesiredTopic, Finding, FindingLevel, ObservedTopic};

/// Returns warnings, or notes where a waiver for `namespace` and `main_topic` applies.
pub fn validate_live_topic(
    spec: &DesiredTopic,
    state: &ObservedTopic,
    namespace: &str,
    main_topic: &str,
    context: ReconcileContext<'_>,
) -> Vec<Finding> {
    let ReconcileContext { cluster, policy, now, .. } = context;
    let get_value =
        |key: &str| state.config_value(key).filter(|_| spec.keeps_settings || !spec.config.contains_key(key));
    let get_number = |key: &str| get_value(key)?.parse::<i64>().ok();
    let mut findings = Vec::new();
    // The subjects and magnitudes are those of the same violation in a spec, so one waiver covers both.
    let mut add_finding = |rule: &str, key: &str, problem: String, subject: &str, magnitude: i64| {
        let source = if state.is_override(key) { "set outside weir" } else { "inherited from the broker" };
        let value = state.config_value(key).unwrap_or_default();
        let (field, fix) = match spec.role {
            TopicRole::Main => ("spec.config", format!("set `{key}` there")),
            _ => ("spec.retry", "remove `keepSettings`".to_owned()),
        };
        let finding = Finding::new(field, format!("{} has {key}={value}, {source}, {problem}", spec.name), fix);
        let finding = finding.with_rule(rule).with_level(FindingLevel::Warning).with_magnitude(subject, magnitude);
        findings.extend(policy.apply_severity(finding, namespace, main_topic, now));
    };
    if policy.is_fallback {
        return Vec::new();
    }
    let limit = policy.limits.max_message_bytes;
    let header_bytes = if spec.role == TopicRole::Main { 0 } else { compute_chain_message_bytes(0) };
    // A spec that leaves Kafka's default in effect has its own finding.
    let message_bytes = get_number(MAX_MESSAGE_BYTES).filter(|bytes| *bytes != DEFAULT_MAX_MESSAGE_BYTES);
    if let Some(bytes) =
        message_bytes.map(|bytes| bytes - header_bytes).filter(|bytes| exceeds_message_size_limit(*bytes, limit))
    {
        add_finding(
            MESSAGE_SIZE_RULE_ID,
            MAX_MESSAGE_BYTES,
            format!("which exceeds the limit of {limit} bytes"),
            "size",
            bytes,
        );
    }
    if cluster.is_production() {
        let minimum = policy.limits.min_insync_replicas.into();
        if let Some(count) = get_number(MIN_INSYNC_REPLICAS).filter(|count| *count < minimum) {
            let problem = format!("which is below the Production minimum of {minimum}");
            add_finding(DURABILITY_RULE_ID, MIN_INSYNC_REPLICAS, problem, "minInSyncReplicas", -count);
        }
        if get_value(UNCLEAN_LEADER_ELECTION) == Some("true") {
            let problem = "so a replica that lacks acknowledged records can become the leader".to_owned();
            add_finding(DURABILITY_RULE_ID, UNCLEAN_LEADER_ELECTION, problem, UNCLEAN_LEADER_ELECTION, 0);
        }
    }
    findings
}
