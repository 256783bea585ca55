//! The effective policy: the built-in standard with a StreamPolicy's limits, tenants, severities, waivers and CEL
//! rules.

mod expression;
mod limits;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

pub use expression::{CelExpression, CelInput, MAX_EXPRESSION_BYTES, MAX_ITERATIONS};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
pub use limits::{PERSONAL_FIELDS, PolicyLimits};
use weir_crds::{CustomRule, Severity, StreamPolicySpec, Tenant, TenantQuotas, Waiver};

use crate::domain::text::escape_text;
use crate::domain::{Finding, FindingLevel, Quotas, render_quotas};

static BUILT_IN: LazyLock<Arc<Policy>> =
    LazyLock::new(|| Arc::new(Policy::new(StreamPolicySpec::default(), str::to_owned)));
static FALLBACK: LazyLock<Arc<Policy>> =
    LazyLock::new(|| Arc::new(Policy { is_fallback: true, ..Policy::clone(&BUILT_IN) }));

/// A compiled StreamPolicy.
#[derive(Clone, Debug)]
pub struct Policy {
    pub spec: StreamPolicySpec,
    pub limits: PolicyLimits,
    pub custom_rules: Vec<(CustomRule, CelExpression)>,
    /// This is a substitute for a StreamPolicy that is unavailable, so its tenants are unknown.
    pub is_fallback: bool,
    severities: BTreeMap<String, Severity>,
    /// By rule id, each waiver with its expiry time.
    waivers: BTreeMap<String, Vec<(Waiver, Option<Timestamp>)>>,
    tenants: BTreeMap<String, Tenant>,
}

impl Policy {
    /// Compiles a valid `spec`. `resolve_rule_id` maps each alias of a rule to its id.
    pub(crate) fn new(spec: StreamPolicySpec, resolve_rule_id: fn(&str) -> String) -> Self {
        let mut waivers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for waiver in &spec.waivers {
            let expiry = waiver.until.as_deref().map(|until| parse_waiver_expiry(until).unwrap_or(Timestamp::MIN));
            waivers.entry(resolve_rule_id(&waiver.rule)).or_default().push((waiver.clone(), expiry));
        }
        let compile_rule = |rule: &CustomRule| Some((rule.clone(), CelExpression::compile(&rule.expression).ok()?));
        Self {
            limits: PolicyLimits::new(spec.limits.clone().unwrap_or_default()),
            custom_rules: spec.rules.iter().filter_map(compile_rule).collect(),
            is_fallback: false,
            severities: spec.severities.iter().map(|(id, severity)| (resolve_rule_id(id), *severity)).collect(),
            waivers,
            tenants: spec.tenants.iter().map(|tenant| (tenant.namespace.clone(), tenant.clone())).collect(),
            spec,
        }
    }

    pub fn built_in() -> Arc<Self> {
        BUILT_IN.clone()
    }

    /// The built-in standard, as a substitute for a StreamPolicy that is unavailable.
    pub fn fallback() -> Arc<Self> {
        FALLBACK.clone()
    }

    pub fn has_tenants(&self) -> bool {
        !self.tenants.is_empty()
    }

    /// Lists the prefixes of `namespace`. An unlisted namespace gets `<namespace>.` unless that overlaps a tenant's
    /// prefix. A policy without tenants assigns no prefixes, and requires none for new topics.
    pub fn list_prefixes(&self, namespace: &str) -> Vec<String> {
        if let Some(tenant) = self.tenants.get(namespace) {
            return tenant.prefixes.clone();
        }
        let default_prefix = format!("{namespace}.");
        if self.has_tenants() && self.find_overlapping_tenant(&default_prefix).is_none() {
            vec![default_prefix]
        } else {
            Vec::new()
        }
    }

    /// Finds the namespace of a tenant that has a prefix which overlaps `prefix`.
    pub fn find_overlapping_tenant(&self, prefix: &str) -> Option<&str> {
        let overlaps = |tenant: &&Tenant| tenant.prefixes.iter().any(|listed| prefixes_overlap(listed, prefix));
        self.tenants.values().find(overlaps).map(|tenant| tenant.namespace.as_str())
    }

    pub fn has_tenant(&self, namespace: &str) -> bool {
        self.tenants.contains_key(namespace)
    }

    pub fn partition_budget(&self, namespace: &str) -> Option<i64> {
        self.tenants.get(namespace)?.max_partitions
    }

    pub fn find_tenant_quotas(&self, namespace: &str) -> Option<&TenantQuotas> {
        self.tenants.get(namespace)?.quotas.as_ref()
    }

    /// The quotas of an account in `namespace` that declares none. A maximum is also the default, so that omitting a
    /// quota doesn't lift it.
    pub fn build_default_quotas(&self, namespace: &str) -> Quotas {
        let tenant_quotas = self.find_tenant_quotas(namespace).into_iter();
        tenant_quotas
            .flat_map(|quotas| [&quotas.max, &quotas.default])
            .flat_map(|quotas| render_quotas(quotas.as_ref()))
            .collect()
    }

    /// Finds the earliest waiver expiry after `now`.
    pub fn find_next_waiver_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        self.waivers.values().flatten().filter_map(|(_, expiry)| *expiry).filter(|expiry| *expiry > now).min()
    }

    /// Applies the policy's severities and waivers to `finding`. Returns `None` if its rule's severity is Ignore.
    pub fn apply_severity(
        &self,
        mut finding: Finding,
        namespace: &str,
        topic: &str,
        now: Timestamp,
    ) -> Option<Finding> {
        if finding.non_waivable {
            return Some(finding);
        }
        match self.severities.get(&finding.rule) {
            Some(Severity::Ignore) => return None,
            Some(Severity::Warn) => finding.level = finding.level.max(FindingLevel::Warning),
            Some(Severity::Deny) | None => {}
        }
        let fingerprint = LazyCell::new(|| finding.compute_fingerprint(topic));
        let covers_finding = |entry: &String| {
            parse_waived_finding(entry)
                .is_some_and(|(waived, max_magnitude)| waived == *fingerprint && finding.magnitude <= max_magnitude)
        };
        let matches_scope = |waiver: &Waiver| {
            waiver.namespace.as_ref().is_none_or(|waived_namespace| waived_namespace == namespace)
                && (list_waived_topics(waiver).next().is_none()
                    || list_waived_topics(waiver).any(|waived_topic| waived_topic == topic))
                && (waiver.findings.is_empty() || waiver.findings.iter().any(covers_finding))
        };
        let waivers = self.waivers.get(&finding.rule).into_iter().flatten().filter(|(waiver, _)| matches_scope(waiver));
        match waivers.max_by_key(|(_, expiry)| expiry.unwrap_or(Timestamp::MAX)) {
            Some(_) if finding.level == FindingLevel::Note => {}
            Some((waiver, expiry)) if expiry.is_none_or(|expiry| now < expiry) => {
                let until = waiver.until.as_ref().map(|until| format!(" until {until}")).unwrap_or_default();
                finding.level = FindingLevel::Note;
                finding.fix = escape_text(&format!("waived{until}: {}", waiver.reason));
            }
            Some((Waiver { until: Some(until), .. }, _)) => {
                finding.problem += &escape_text(&format!(" (its waiver expired after {until})"));
            }
            _ => {}
        }
        Some(finding)
    }
}

fn list_waived_topics(waiver: &Waiver) -> impl Iterator<Item = &String> {
    waiver.topic.iter().chain(&waiver.topics)
}

/// Parses an entry of a waiver's `findings` into a fingerprint and the highest magnitude that it covers.
pub(crate) fn parse_waived_finding(entry: &str) -> Option<(&str, i64)> {
    let (fingerprint, magnitude) = entry.split_once(':').unwrap_or((entry, "0"));
    let is_valid = fingerprint.len() == 12 && fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some((fingerprint, magnitude.parse().ok().filter(|_| is_valid)?))
}

/// Parses a waiver's `until` into its expiry time: a timestamp as it is, or the end of a date in UTC.
pub(crate) fn parse_waiver_expiry(until: &str) -> Option<Timestamp> {
    let end_of_day = || Some(until.parse::<Date>().ok()?.tomorrow().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    until.parse().ok().or_else(end_of_day)
}

/// Whether one topic name could start with both prefixes, treating `_` and `.` as equal, as Kafka does.
fn prefixes_overlap(left: &str, right: &str) -> bool {
    let normalize = |byte: u8| if byte == b'_' { b'.' } else { byte };
    left.bytes().zip(right.bytes()).all(|(left_byte, right_byte)| normalize(left_byte) == normalize(right_byte))
}
