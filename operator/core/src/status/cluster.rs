//! Builds the status of a KafkaCluster and of a StreamPolicy.

use std::collections::BTreeSet;

use jiff::Timestamp;
use weir_crds::{ClusterStatus, PolicyStatus, StreamPolicySpec};

use super::orphans::list_first_orphans;
use super::{ConditionStatus, ConditionUpdate, MAX_LISTED_ITEMS, build_compliant_condition, build_conditions};
use crate::config::cluster::Cluster;
use crate::domain::condition::COMPLIANT;
use crate::domain::text::{join_limited, quote_value};
use crate::domain::{Permission, Reason};
use crate::ledger::OwnershipIndex;
use crate::ledger::{ClusterMetadata, LastKnownIds, RequiredConfirmation};
use crate::validation::ResolvedCluster;
use crate::validation::ValidationResult;

const MAX_ORPHANS: usize = 100;

/// The engine state from which a KafkaCluster's status is built.
pub struct ClusterStatusInput<'a> {
    pub resolved: &'a ResolvedCluster,
    /// The error that currently blocks all reconciliation.
    pub blocking_error: Option<&'a ConditionUpdate>,
    /// The confirmation that a user must add.
    pub required_confirmation: Option<&'a RequiredConfirmation>,
    /// `None` until the ledger has been read and is writable.
    pub open_ledger: Option<(&'a ClusterMetadata, &'a OwnershipIndex)>,
    pub last_known_ids: &'a LastKnownIds,
    /// The missing permissions that have caused a change to fail.
    pub denied_permissions: BTreeSet<Permission>,
}

pub fn build_cluster_status(input: &ClusterStatusInput<'_>, previous: &ClusterStatus, now: Timestamp) -> ClusterStatus {
    let resolved = input.resolved;
    let generation = resolved.manifest.generation;
    let ownership = input.open_ledger.map(|(_, ownership)| ownership);
    let compliant_condition =
        input.open_ledger.zip(resolved.cluster.as_ref()).map(|((metadata, ownership), cluster)| {
            build_compliant_condition(
                resolved.validation.findings.iter(),
                &list_compliance_warnings(metadata, ownership, cluster),
            )
        });
    ClusterStatus {
        observed_generation: generation,
        conditions: build_conditions(
            &build_ready_condition(input),
            &[(COMPLIANT, compliant_condition)],
            &previous.conditions,
            generation,
            now,
        ),
        environment: resolved.cluster.as_ref().map(Cluster::environment),
        kafka_id: input.last_known_ids.kafka_id.clone(),
        ledger_id: input.last_known_ids.ledger_id.clone(),
        orphan_count: ownership.map(|ownership| ownership.orphans().count() as i32).or(previous.orphan_count),
        orphans: ownership
            .map_or_else(|| previous.orphans.clone(), |ownership| list_first_orphans(ownership, MAX_ORPHANS)),
        accepted: resolved.cluster.as_ref().map(|cluster| cluster.spec.clone()),
    }
}

fn build_ready_condition(input: &ClusterStatusInput<'_>) -> ConditionUpdate {
    let resolved = input.resolved;
    let policy_condition = resolved.missing_policy.as_deref().map(describe_policy_missing);
    let missing_permissions: BTreeSet<&Permission> = input
        .open_ledger
        .iter()
        .flat_map(|(metadata, _)| &metadata.missing_permissions)
        .chain(&input.denied_permissions)
        .collect();
    if resolved.validation.is_rejected() {
        let is_policy_dependent = !resolved.validation.clone().into_provisional().is_rejected();
        policy_condition
            .filter(|_| is_policy_dependent)
            .unwrap_or_else(|| ConditionUpdate::rejected(&resolved.validation))
    } else if let Some(required) = input.required_confirmation {
        ConditionUpdate::new(ConditionStatus::Stalled, required.reason, &required.explanation).with_confirmation_hint(
            required.purpose,
            &resolved.manifest.id,
            [required.token.as_str()],
        )
    } else if let Some(blocking_error) = input.blocking_error.cloned().or(policy_condition) {
        blocking_error
    } else if !missing_permissions.is_empty() {
        let permissions = join_limited(missing_permissions, MAX_LISTED_ITEMS, ", ");
        ConditionUpdate::waiting(
            Reason::NotPermitted,
            format!("weir's principal is missing ACLs; grant it {permissions}"),
        )
    } else {
        ConditionUpdate::new(ConditionStatus::True, Reason::Reconciled, "connected, and the ledger is read")
    }
}

fn list_compliance_warnings(
    metadata: &ClusterMetadata,
    ownership: &OwnershipIndex,
    cluster: &Cluster,
) -> Vec<(Reason, String)> {
    let mut warnings = Vec::new();
    if metadata.auto_creates_topics == Some(true) {
        let message = "the brokers create topics automatically; set `auto.create.topics.enable=false`";
        warnings.push((Reason::BrokerSettings, message.to_owned()));
    }
    if !metadata.has_authorizer && cluster.manages_acls() {
        let message = "the brokers have no authorizer; set `authorizer.class.name` on them, or set `acls: External`";
        warnings.push((Reason::BrokerSettings, message.to_owned()));
    }
    for (key, decode_error) in ownership.undecodable_keys().iter().take(MAX_LISTED_ITEMS) {
        let message = format!(
            "ledger entry {} can't be decoded, so weir doesn't modify its resources: {decode_error}",
            quote_value(key)
        );
        warnings.push((Reason::LedgerUnreadable, message));
    }
    warnings
}

pub(super) fn describe_cluster_policy_missing(cluster: &Cluster) -> ConditionUpdate {
    describe_policy_missing(cluster.spec.policy.as_deref().unwrap_or_default())
}

fn describe_policy_missing(policy_name: &str) -> ConditionUpdate {
    ConditionUpdate::waiting(
        Reason::PolicyMissing,
        format!("the StreamPolicy {policy_name} is missing or invalid; new objects and edits wait until it is valid"),
    )
}

pub fn build_policy_status(
    validation: &ValidationResult,
    accepted: Option<&StreamPolicySpec>,
    generation: i64,
    previous: &PolicyStatus,
    now: Timestamp,
) -> PolicyStatus {
    let ready_condition = if validation.is_rejected() {
        ConditionUpdate::rejected(validation)
    } else {
        ConditionUpdate::new(
            ConditionStatus::True,
            Reason::Reconciled,
            "in effect on each KafkaCluster that names it in `policy`",
        )
    };
    let conditions = build_conditions(&ready_condition, &[], &previous.conditions, generation, now);
    PolicyStatus { observed_generation: generation, conditions, accepted: accepted.cloned() }
}
