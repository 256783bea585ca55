//! Validates an object before the API server stores it, from memory and without any request to Kafka.

use std::sync::Arc;

use jiff::Timestamp;
use weir_crds::TopicRole;

use super::EffectiveConfig;
use crate::config::policy::Policy;
use crate::domain::{Finding, FindingLevel, ManagedObject, Status};
use crate::ledger::{OwnershipIndex, OwnershipRecord};
use crate::reconcile::conflict;
use crate::validation::rules::{BUDGET_RULE_ID, CONCURRENCY_RULE_ID, RETENTION_RULE_ID};
use crate::validation::{LiveTopicLayout, PreviousSpec, ResolvedCluster, ValidationResult, validate_object};

/// The result of an admission review.
#[derive(Clone, Debug, Default)]
pub struct AdmissionResult {
    pub validation: ValidationResult,
    /// What the object would wait for, and its side effects. These never reject it, because the same commit may create
    /// or release what it needs.
    pub warnings: Vec<String>,
}

impl From<ValidationResult> for AdmissionResult {
    fn from(validation: ValidationResult) -> Self {
        Self { validation, warnings: Vec::new() }
    }
}

/// Validates `object` as the engine would. `stored` is the object that it replaces, with its status. `index` is `None`
/// until the ledger has been read.
pub fn review_object(
    object: &ManagedObject,
    stored: Option<(&ManagedObject, &Status)>,
    config: &EffectiveConfig,
    index: Option<&OwnershipIndex>,
    now: Timestamp,
) -> AdmissionResult {
    let empty_index = OwnershipIndex::default();
    let context = config.to_context(index.unwrap_or(&empty_index), now);
    let record = context.ownership.get(&object.key).map(Arc::as_ref);
    let record = record.filter(|record| record.owner.namespace == object.manifest.id.namespace);
    let previous = match record {
        Some(record) => Some(PreviousSpec::from_record(record)),
        // Until the ledger has been read, the stored object is the best estimate of the last accepted spec.
        None => stored.filter(|_| index.is_none()).and_then(|(stored_object, status)| {
            let main_topic = status.topics.iter().find(|topic| topic.role == TopicRole::Main)?;
            let live = Some(LiveTopicLayout {
                partition_count: main_topic.partitions,
                replication_factor: main_topic.replicas,
            });
            Some(PreviousSpec { spec: stored_object.spec.clone().ok()?, live_topic: live, is_access_revoked: false })
        }),
    };
    let mut validation = validate_object(object, previous.as_ref(), context);
    for finding in &mut validation.findings {
        if is_fixable_by_other_object(finding, object, context.policy) {
            finding.level = finding.level.max(FindingLevel::Warning);
        }
    }
    if let Some(problem) = describe_missing_dependency(config) {
        let warnings = vec![format!("{problem}; this object is not reconciled until that is resolved")];
        return AdmissionResult { validation: validation.into_provisional(), warnings };
    }
    let blocker = conflict::check_subscription_authorization(object, context.ownership)
        .map(|unauthorized| unauthorized.format_message())
        .or_else(|| Some(conflict::find_conflict(object, context)?.to_string()));
    let warnings = blocker.into_iter().chain(describe_password_rotation(object, record)).collect();
    AdmissionResult { validation, warnings }
}

fn describe_missing_dependency(config: &EffectiveConfig) -> Option<String> {
    let cluster_name = config.cluster_name();
    match config.resolved() {
        None => Some(format!("the KafkaCluster {cluster_name} doesn't exist yet")),
        Some(ResolvedCluster { cluster: None, .. }) => Some(format!("the KafkaCluster {cluster_name} is rejected")),
        Some(resolved) => {
            resolved.missing_policy.as_ref().map(|name| format!("the StreamPolicy {name} doesn't exist yet"))
        }
    }
}

/// Whether an edit of another object, possibly in the same commit, could resolve `finding`.
fn is_fixable_by_other_object(finding: &Finding, object: &ManagedObject, policy: &Policy) -> bool {
    match finding.rule.as_str() {
        BUDGET_RULE_ID => policy
            .partition_budget(&object.manifest.id.namespace)
            .is_some_and(|budget| finding.magnitude <= budget.min(policy.limits.max_partitions_per_object)),
        CONCURRENCY_RULE_ID | RETENTION_RULE_ID => object.key.as_subscription().is_some(),
        _ => false,
    }
}

/// Returns a warning if `object` is a KafkaAccount whose `passwordVersion` is above the recorded one.
fn describe_password_rotation(object: &ManagedObject, record: Option<&OwnershipRecord>) -> Option<String> {
    let (spec, credential) = (object.spec.as_ref().ok()?.as_account()?, record?.credential.as_ref()?);
    let warning = "spec.passwordVersion: the old password stops working at once; restart the pods that use this Secret";
    (spec.password_version.unwrap_or(1) > credential.password_version).then(|| warning.to_owned())
}
