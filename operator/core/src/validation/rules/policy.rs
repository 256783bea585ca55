//! The checks of WEIR-POLICY, which validate a StreamPolicy. An invalid policy never takes effect.

use std::collections::BTreeSet;

use weir_crds::{Severity, StreamPolicySpec};

use crate::config::policy::{CelExpression, Policy, PolicyLimits, parse_waived_finding, parse_waiver_expiry};
use crate::domain::syntax;
use crate::domain::text::{find_closest_match, quote_value};
use crate::domain::{Finding, normalize_topic_name};
use crate::validation::rules;

pub fn check_policy(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    check_tenants(spec, findings);
    check_prefix_overlaps(spec, findings);
    check_limits(spec, findings);
    check_custom_rules(spec, findings);
    for (id, severity) in &spec.severities {
        findings.extend(check_rule_reference(spec, format!("spec.severities.{id}"), id, *severity != Severity::Deny));
    }
    check_waivers(spec, findings);
}

fn check_waivers(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    for (index, waiver) in spec.waivers.iter().enumerate() {
        let path = format!("spec.waivers[{index}]");
        findings.extend(check_rule_reference(spec, format!("{path}.rule"), &waiver.rule, true));
        for (field, names) in
            [("namespace", waiver.namespace.as_slice()), ("topic", waiver.topic.as_slice()), ("topics", &waiver.topics)]
        {
            if names.iter().any(|name| name.contains('*')) {
                let fix = "use an exact name, or omit this field to match every name";
                findings.push(Finding::new(format!("{path}.{field}"), "a waiver doesn't support wildcards", fix));
            }
        }
        if let Some(entry) = waiver.findings.iter().find(|entry| parse_waived_finding(entry).is_none()) {
            let problem = format!("{} is not a finding's fingerprint", quote_value(entry));
            let fix = "keep the entries that `weir import` wrote, or omit this field to match every finding";
            findings.push(Finding::new(format!("{path}.findings"), problem, fix));
        }
        if waiver.reason.trim().is_empty() {
            let fix = "state why the rule is waived";
            findings.push(Finding::new(format!("{path}.reason"), "a waiver needs a reason", fix));
        }
        if let Some(until) = waiver.until.as_ref().filter(|until| parse_waiver_expiry(until).is_none()) {
            let problem = format!("{} is not a date", quote_value(until));
            findings.push(Finding::new(format!("{path}.until"), problem, "use YYYY-MM-DD, such as 2027-06-30"));
        }
    }
}

/// Checks the rule `id` that a severity or a waiver refers to. If `weakens_rule` is set, the rule must be waivable.
fn check_rule_reference(spec: &StreamPolicySpec, field: String, id: &str, weakens_rule: bool) -> Option<Finding> {
    match rules::find_rule(id) {
        Some(rule) if weakens_rule && !rule.is_waivable => {
            Some(Finding::new(field, format!("{} can't be waived or weakened", rule.id), "remove this entry"))
        }
        Some(_) => None,
        None if spec.rules.iter().any(|rule| rule.id == id) => None,
        None => {
            let known_ids =
                rules::list_rules().map(|rule| rule.id).chain(spec.rules.iter().map(|rule| rule.id.as_str()));
            let fix = find_closest_match(id, known_ids)
                .map_or("`weir explain` lists the rules".to_owned(), |id| format!("did you mean {id}?"));
            Some(Finding::new(field, format!("{} is not a rule that weir checks", quote_value(id)), fix))
        }
    }
}

fn check_tenants(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    let mut namespaces = BTreeSet::new();
    for (index, tenant) in spec.tenants.iter().enumerate() {
        let path = format!("spec.tenants[{index}]");
        findings.extend(syntax::check_namespace(&format!("{path}.namespace"), &tenant.namespace));
        if let Some(quotas) = &tenant.quotas {
            super::quotas::check_tenant_quotas(&format!("{path}.quotas"), quotas, findings);
        }
        if !namespaces.insert(&tenant.namespace) {
            let problem = format!("namespace {} is listed twice", quote_value(&tenant.namespace));
            findings.push(Finding::new(format!("{path}.namespace"), problem, "put all its prefixes in one entry"));
        }
        for (prefix_index, prefix) in
            tenant.prefixes.iter().enumerate().filter(|(_, prefix)| !syntax::is_kafka_name(prefix))
        {
            let problem = format!("{} is not a valid topic name prefix", quote_value(prefix));
            findings.push(Finding::new(
                format!("{path}.prefixes[{prefix_index}]"),
                problem,
                "use a literal prefix, without `*`",
            ));
        }
    }
}

/// Takes one pass over the sorted prefixes, in which all prefixes that start with a given one follow it directly.
fn check_prefix_overlaps(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    let mut prefixes = Vec::new();
    for (index, tenant) in spec.tenants.iter().enumerate() {
        let valid_prefixes = tenant.prefixes.iter().enumerate().filter(|(_, prefix)| syntax::is_kafka_name(prefix));
        prefixes.extend(valid_prefixes.map(|(prefix_index, prefix)| {
            (normalize_topic_name(prefix), index, prefix_index, prefix, &tenant.namespace)
        }));
    }
    prefixes.sort();
    let mut enclosing_prefix: Option<(&String, &String, &String)> = None;
    for (normalized, index, prefix_index, prefix, namespace) in &prefixes {
        match enclosing_prefix.filter(|(enclosing, ..)| normalized.starts_with(*enclosing)) {
            Some((_, other_prefix, other_namespace)) if other_namespace != *namespace => findings.push(Finding::new(
                format!("spec.tenants[{index}].prefixes[{prefix_index}]"),
                format!(
                    "prefix {} overlaps {} of the namespace {}",
                    quote_value(prefix),
                    quote_value(other_prefix),
                    quote_value(other_namespace)
                ),
                "change one of them, so that each name belongs to one tenant",
            )),
            Some(_) => {}
            None => enclosing_prefix = Some((normalized, prefix, namespace)),
        }
    }
}

fn check_limits(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    let Some(limits) = &spec.limits else { return };
    if let Some(Err(error)) = limits.max_message_size.as_ref().map(|size| size.parse_bytes()) {
        findings.push(Finding::new("spec.limits.maxMessageSize", "the value is not a size", error.to_string()));
    }
    if let Some(size) = &limits.retention_bytes {
        const FIELD: &str = "spec.limits.retentionBytes";
        match size.parse_bytes() {
            Ok(0) => findings.push(Finding::new(
                FIELD,
                "0 bytes would delete every record",
                "remove this field for no limit",
            )),
            Ok(_) => {}
            Err(error) => findings.push(Finding::new(
                FIELD,
                "the value is not a size",
                format!("{error}, or remove this field for no limit"),
            )),
        }
    }
    let PolicyLimits { min_attempts, max_attempts, .. } = PolicyLimits::new(limits.clone());
    if min_attempts > max_attempts {
        let problem = format!("minAttempts {min_attempts} exceeds maxAttempts {max_attempts}");
        findings.push(Finding::new("spec.limits.minAttempts", problem, "lower `minAttempts` or raise `maxAttempts`"));
    }
}

fn check_custom_rules(spec: &StreamPolicySpec, findings: &mut Vec<Finding>) {
    let mut ids = BTreeSet::new();
    for (index, rule) in spec.rules.iter().enumerate() {
        let path = format!("spec.rules[{index}]");
        let is_valid_id = syntax::is_kafka_name(&rule.id) && rule.id.len() <= 64;
        if !is_valid_id || rules::find_rule(&rule.id).is_some() || !ids.insert(&rule.id) {
            let problem = format!(
                "{} is {}",
                quote_value(&rule.id),
                if is_valid_id { "another rule's id" } else { "not a valid rule id" }
            );
            findings.push(Finding::new(
                format!("{path}.id"),
                problem,
                "use a unique id of at most 64 characters, such as ACME-1",
            ));
        }
        if let Err(error) = CelExpression::compile(&rule.expression) {
            let fix = "use a boolean CEL expression such as `has(object.spec.description)`";
            findings.push(Finding::new(
                format!("{path}.expression"),
                format!("the expression is invalid: {error}"),
                fix,
            ));
        }
    }
}

/// Compiles a valid `spec`, in which a severity or a waiver may refer to a rule by its id or by an alias.
pub fn compile_policy(spec: StreamPolicySpec) -> Policy {
    Policy::new(spec, |id| rules::find_rule(id).map_or(id, |rule| rule.id).to_owned())
}
