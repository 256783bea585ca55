//! Validates a spec against the built-in rules and the StreamPolicy's CEL rules. `weir validate`, the admission webhook
//! and the engine all call this module, and nothing else decides which specs are rejected.
//!
//! An edit is rejected only for the violations that it adds; see the `ratchet` module.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::json;
use weir_crds::{API_VERSION, DeadLetterReplaySpec, KafkaClusterSpec, StreamPolicySpec, ValidatedKind};

use super::context::{PreviousSpec, ReconcileContext, RuleContext};
use super::ratchet::downgrade_existing_errors;
use crate::config::cluster::Cluster;
use crate::config::policy::{CelInput, Policy};
use crate::desired::{StreamRelation, account, resolve_stream};
use crate::domain::{Finding, FindingLevel, ManagedObject, Manifest, Spec};
use crate::ledger::OwnershipIndex;
use crate::validation::rules::{self, RuleCheck};

/// The findings for one spec, after severities, waivers and ratcheting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValidationResult {
    pub findings: Vec<Finding>,
}

impl ValidationResult {
    pub fn from_parse_error(finding: &Finding) -> Self {
        Self { findings: vec![finding.clone()] }
    }

    pub fn is_rejected(&self) -> bool {
        self.filter_by_level(FindingLevel::Error).next().is_some()
    }

    pub fn filter_by_level(&self, level: FindingLevel) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.level == level)
    }

    /// Downgrades to a warning every error that a KafkaCluster or a StreamPolicy could allow. Used while one of them
    /// doesn't exist yet.
    pub fn into_provisional(mut self) -> Self {
        for finding in &mut self.findings {
            // The defaults of these fields depend on the cluster, so even their non-waivable findings do.
            let depends_on_cluster = ["spec.replicas", "spec.minInSyncReplicas"].contains(&finding.field.as_str());
            if !finding.non_waivable || depends_on_cluster {
                finding.level = finding.level.max(FindingLevel::Warning);
            }
        }
        self
    }

    /// Applies ratcheting. `validate_previous` is called only if there is an error to downgrade.
    fn ratchet_errors(mut self, validate_previous: impl FnOnce() -> Vec<Finding>) -> Self {
        if self.is_rejected() {
            downgrade_existing_errors(&mut self.findings, validate_previous());
        }
        self
    }
}

/// Validates an EventStream, an EventSubscription or a KafkaAccount, as an edit of `previous` if that is given.
pub fn validate_object(
    object: &ManagedObject,
    previous: Option<&PreviousSpec>,
    context: ReconcileContext<'_>,
) -> ValidationResult {
    let spec = match &object.spec {
        Ok(spec) => spec,
        Err(finding) => return ValidationResult::from_parse_error(finding),
    };
    let (manifest, namespace) = (&object.manifest, &object.manifest.id.namespace);
    let previous_stream =
        previous.and_then(|previous| resolve_stream(&previous.spec, namespace, context.cluster, context.ownership));
    let rule_context = RuleContext {
        reconcile_context: context,
        previous_stream: previous_stream.as_ref(),
        live_topic: previous.and_then(|previous| previous.live_topic),
        other_partition_count: context.ownership.count_other_partitions(namespace, &object.key),
    };
    ValidationResult { findings: validate_spec(spec, manifest, &manifest.spec, &rule_context) }.ratchet_errors(|| {
        let Some(previous) = previous else { return Vec::new() };
        // CEL rules receive a spec's original JSON, which is still available if the spec is unchanged.
        let spec_json = if previous.spec == *spec { manifest.spec.to_string() } else { previous.spec.to_json() };
        let baseline_context = RuleContext { previous_stream: None, live_topic: None, ..rule_context };
        let mut previous_findings = validate_spec(&previous.spec, manifest, &spec_json, &baseline_context);
        if previous.is_access_revoked {
            previous_findings
                .retain(|finding| ![rules::TENANT_RULE_ID, rules::BUDGET_RULE_ID].contains(&finding.rule.as_str()));
        }
        previous_findings
    })
}

/// Validates a KafkaCluster against `policy`, the StreamPolicy that it names.
pub fn validate_cluster(
    manifest: &Manifest,
    spec: &KafkaClusterSpec,
    previous: Option<&KafkaClusterSpec>,
    policy: &Policy,
    now: Timestamp,
) -> ValidationResult {
    let collect_findings = |checked_spec: &KafkaClusterSpec| {
        let (cluster, ownership) = (Cluster::new(checked_spec.clone()), OwnershipIndex::default());
        let rule_context = RuleContext {
            reconcile_context: ReconcileContext { cluster: &cluster, policy, ownership: &ownership, now },
            previous_stream: None,
            live_topic: None,
            other_partition_count: 0,
        };
        let mut findings = run_rules(|check, findings| {
            if let RuleCheck::Cluster(check) = check {
                check(&cluster, &rule_context, findings);
            }
        });
        let spec_json = if checked_spec == spec { manifest.spec.to_string() } else { json!(checked_spec).to_string() };
        findings.extend(run_custom_rules(policy, ValidatedKind::KafkaCluster, manifest, &spec_json));
        findings.into_iter().filter_map(|finding| policy.apply_severity(finding, "", "", now)).collect::<Vec<_>>()
    };
    ValidationResult { findings: collect_findings(spec) }
        .ratchet_errors(|| previous.map(collect_findings).unwrap_or_default())
}

/// Validates a StreamPolicy. Ratcheting doesn't apply to it.
pub fn validate_policy(spec: &StreamPolicySpec) -> ValidationResult {
    let findings = run_rules(|check, findings| {
        if let RuleCheck::Policy(check) = check {
            check(spec, findings);
        }
    });
    ValidationResult { findings }
}

/// Validates a DeadLetterReplay's own fields. Whether its namespace may replay that DLQ is checked when it runs.
pub fn validate_replay(manifest: &Manifest) -> Result<DeadLetterReplaySpec, ValidationResult> {
    let spec = crate::validation::parse::parse_spec(manifest)
        .map_err(|finding| ValidationResult::from_parse_error(&finding))?;
    let findings = run_rules(|check, findings| {
        if let RuleCheck::Replay(check) = check {
            check(&spec, findings);
        }
    });
    if findings.is_empty() { Ok(spec) } else { Err(ValidationResult { findings }) }
}

/// Runs every rule that applies to `spec`, and applies the policy's severities and waivers.
fn validate_spec(spec: &Spec, manifest: &Manifest, spec_json: &str, context: &RuleContext<'_>) -> Vec<Finding> {
    let ReconcileContext { cluster, policy, ownership, now } = context.reconcile_context;
    let namespace = &manifest.id.namespace;
    let stream = resolve_stream(spec, namespace, cluster, ownership);
    let mut findings = run_rules(|check, findings| match (check, &stream) {
        (RuleCheck::Stream(check), Some(stream)) if stream.role == StreamRelation::Owner => {
            check(stream, context, findings)
        }
        (RuleCheck::Access(check), Some(stream)) => check(stream, context, findings),
        (RuleCheck::Consumer(check), Some(stream)) => {
            stream.consumers.iter().for_each(|consumer| check(consumer, stream, context, findings))
        }
        (RuleCheck::Chain(check), Some(stream)) => {
            stream.chains().for_each(|chain| check(chain, stream, context, findings))
        }
        (RuleCheck::Subscription(check), Some(stream)) if let Some(spec) = spec.as_subscription() => {
            check(spec, stream, findings)
        }
        (RuleCheck::Account(check), _) if let Some(spec) = spec.as_account() => {
            check(spec, &account::resolve_grantee(spec, namespace, cluster), context, findings);
        }
        (
            RuleCheck::Stream(_)
            | RuleCheck::Access(_)
            | RuleCheck::Consumer(_)
            | RuleCheck::Chain(_)
            | RuleCheck::Subscription(_)
            | RuleCheck::Account(_)
            | RuleCheck::Cluster(_)
            | RuleCheck::Policy(_)
            | RuleCheck::Replay(_),
            _,
        ) => {}
    });
    let kind = match spec {
        Spec::EventStream(_) => ValidatedKind::EventStream,
        Spec::EventSubscription(_) => ValidatedKind::EventSubscription,
        Spec::KafkaAccount(_) => ValidatedKind::KafkaAccount,
    };
    findings.extend(run_custom_rules(policy, kind, manifest, spec_json));
    let topic = stream.map_or("", |stream| stream.topic);
    findings.into_iter().filter_map(|finding| policy.apply_severity(finding, namespace, topic, now)).collect()
}

/// Calls `run_check` with each check of each built-in rule, and labels the resulting findings with their rule.
fn run_rules(mut run_check: impl FnMut(&RuleCheck, &mut Vec<Finding>)) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in rules::list_rules() {
        let first_index = findings.len();
        rule.checks.iter().for_each(|check| run_check(check, &mut findings));
        for finding in &mut findings[first_index..] {
            rule.id.clone_into(&mut finding.rule);
            finding.rule_aliases = rule.aliases;
            finding.non_waivable |= !rule.is_waivable;
        }
    }
    // Chains that inherit one invalid value each report it with the same field and message. Keep the first only.
    let mut reported = HashSet::new();
    findings.retain(|finding| reported.insert((finding.field.clone(), finding.problem.clone())));
    findings
}

/// Evaluates the policy's CEL rules for `kind`. A rule that fails to evaluate counts as violated.
fn run_custom_rules(policy: &Policy, kind: ValidatedKind, manifest: &Manifest, spec_json: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut input = None;
    for (rule, expression) in &policy.custom_rules {
        if !rule.kinds.as_deref().unwrap_or(&[ValidatedKind::EventStream]).contains(&kind) {
            continue;
        }
        let fix = match expression.evaluate(input.get_or_insert_with(|| build_cel_input(manifest, spec_json))) {
            Ok(true) => continue,
            Ok(false) => "this is a custom rule of the cluster's StreamPolicy".to_owned(),
            Err(error) => format!("the StreamPolicy's CEL expression failed to evaluate: {error}"),
        };
        findings.push(Finding::new("spec", &rule.message, fix).with_rule(&rule.id).with_subject(&rule.id));
    }
    findings
}

fn build_cel_input(manifest: &Manifest, spec_json: &str) -> CelInput {
    let Manifest { id, labels, annotations, .. } = manifest;
    CelInput::new(&json!({
        "apiVersion": API_VERSION,
        "kind": id.kind,
        "metadata": {"name": id.name, "namespace": id.namespace, "labels": labels, "annotations": annotations},
        "spec": serde_json::from_str::<serde_json::Value>(spec_json).unwrap_or_default(),
    }))
}
