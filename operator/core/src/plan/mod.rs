//! Compares the desired state, the ownership record and the observed state. The result is the changes to apply, and the
//! record to write to the ledger before them.
//!
//! If an observation is missing, planning returns the query for it instead of a plan, and runs again with the result.

mod builder;
mod deletion;
mod deletion_checks;
mod impact;
mod offset_lookup;
mod ordering;
mod outcomes;
mod planner;
mod resources;

use std::collections::{BTreeMap, BTreeSet};

pub use deletion::plan_deletion;
use jiff::Timestamp;
pub use ordering::{restrict_to_revocations, select_changes_to_send};
pub use outcomes::{commit_outcomes, is_acl_intent_rolled_back};
use planner::Planner;
use resources::acls::AclConstraints;

use crate::domain::topic_config::{
    ALL_OVERRIDES, CLEANUP_POLICY, MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, TIMESTAMP_TYPE,
    UNCLEAN_LEADER_ELECTION,
};
use crate::domain::{
    Acl, Change, Confirmation, DefaultedKeys, DesiredState, Failure, Finding, Manifest, ObservationQuery,
    ObservedState, Reason, RecordCount, ResourceClaim, ResourcePattern, Spec, Status,
};
use crate::ledger::{OwnedCredential, OwnershipRecord};
use crate::validation::ReconcileContext;

/// The topic configs whose effective values matter even if no manifest declares them.
const ALWAYS_OBSERVED_KEYS: [&str; 7] = [
    ALL_OVERRIDES,
    CLEANUP_POLICY,
    RETENTION_BYTES,
    TIMESTAMP_TYPE,
    MAX_MESSAGE_BYTES,
    MIN_INSYNC_REPLICAS,
    UNCLEAN_LEADER_ELECTION,
];

/// The changes for one key, and everything that planning found for its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The intent: the record to write to the ledger before any change is applied.
    pub record: Option<OwnershipRecord>,
    pub changes: Vec<Change>,
    /// For each topic that `changes` create or configure, the configs that may be omitted if the broker rejects them.
    pub optional_keys: BTreeMap<String, DefaultedKeys>,
    pub held_changes: Vec<HeldChange>,
    /// Each topic from which the held changes delete records, with their number.
    pub held_losses: Vec<(String, RecordCount)>,
    /// Why a group rename can't continue yet.
    pub rename_blockers: Vec<String>,
    /// The violations of the standard by topic configs that no manifest declares.
    pub findings: Vec<Finding>,
    /// The impact of each change that a confirmation permits.
    pub confirmed_impacts: Vec<String>,
    /// Differences from the desired state that weir reports and doesn't correct.
    pub warnings: Vec<(Reason, String)>,
    /// Desired resources that exist and aren't managed by weir.
    pub unmanaged_resources: Vec<UnmanagedResource>,
    /// The failed reads and unmet preconditions that block a part of the plan.
    pub failures: Vec<Failure>,
    /// A topic, its ACLs or a credential couldn't be read, so nothing may be added.
    pub observation_failed: bool,
    /// The key must be planned again as soon as `changes` are applied.
    pub needs_requeue: bool,
    /// The deadline at which the plan changes without any other event.
    pub requeue_at: Option<Timestamp>,
    /// The claims that stay in the record even when no ACL refers to them.
    pub claims: BTreeSet<ResourceClaim>,
}

impl Plan {
    /// The plan that changes neither Kafka nor `record`.
    pub fn unchanged(record: Option<&OwnershipRecord>) -> Self {
        let claims = record.map(|record| record.claims.clone()).unwrap_or_default();
        Self { record: record.cloned(), claims, ..Self::default() }
    }

    /// The configs of `change` that may be omitted if the broker rejects them.
    pub fn find_optional_keys(&self, change: &Change) -> DefaultedKeys {
        change.topic().and_then(|topic| self.optional_keys.get(topic)).copied().unwrap_or_default()
    }

    /// Marks the confirmations of `owner` that this plan doesn't need as used. Otherwise one could permit a later
    /// change that nobody has reviewed.
    pub fn invalidate_unneeded_confirmations(mut self, owner: &Manifest) -> Self {
        // Far more than a stream needs in its lifetime, and a bound on what an annotation can add to the record.
        const MAX_TOKEN_COUNT: usize = 1_000;
        const MAX_TOKEN_BYTES: usize = 600;
        if let Some(record) = self.record.as_mut().filter(|_| self.failures.is_empty() && !self.needs_requeue) {
            let is_unneeded = |token: &&str| {
                !token.is_empty() && token.len() <= MAX_TOKEN_BYTES && !record.active_confirmations.contains(*token)
            };
            let capacity = MAX_TOKEN_COUNT.saturating_sub(record.used_confirmations.len());
            let unneeded = owner.confirmations().filter(is_unneeded).take(capacity);
            record.used_confirmations.extend(unneeded.map(str::to_owned).collect::<Vec<_>>());
        }
        self
    }
}

/// A change that is not applied until a user confirms it.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldChange {
    /// What the change would do to stored records or to clients.
    pub impact: String,
    /// The token that permits the change.
    pub confirmation: String,

    /// The cause is not an edit of this object.
    pub is_drift: bool,
}

/// A desired resource that exists and isn't managed by weir.
#[derive(Clone, Debug, PartialEq)]
pub enum UnmanagedResource {
    Topic(String),
    /// The ACL that grants a desired consumer group to another principal.
    Group(Acl),
    Secret(String),
    User(String),
}

/// The object to plan for, the spec to record and its desired state.
pub struct PlanInput<'a> {
    pub owner: &'a Manifest,
    pub spec: &'a Spec,
    /// See [`OwnershipRecord::pii_pending`].
    pub pii_pending: bool,
    pub desired: &'a DesiredState,
    /// After a confirmed rebuild of the ledger, the status that lists what the object owned before.
    pub status_before_rebuild: Option<&'a Status>,
}

/// Plans the changes from `record` and `observed` to the desired state of `input`.
pub fn build_plan(
    input: &PlanInput<'_>,
    record: Option<&OwnershipRecord>,
    observed: &ObservedState,
    context: ReconcileContext<'_>,
) -> Result<Plan, Box<ObservationQuery>> {
    let empty_record = OwnershipRecord::empty(input.owner.id.clone(), input.spec.clone());
    let previous = record.unwrap_or(&empty_record);
    let desired = input.desired;
    offset_lookup::require_observed(observed, build_initial_query(desired, previous, context))?;

    // Exhaustive, so that a new resource type doesn't compile until it is planned here.
    let DesiredState {
        topics,
        acls,
        claims,
        principals,
        adopt: _,
        is_pii: _,
        inherits_chain: _,
        reserved_resources: _,
        credential,
    } = desired;
    let intent = OwnershipRecord {
        owner: input.owner.id.clone(),
        spec: input.spec.clone(),
        pii_pending: input.pii_pending,
        active_confirmations: BTreeSet::new(),
        deletion: None,
        ..previous.clone()
    };
    let mut planner = Planner::new(previous, intent, claims.clone(), Some(input.owner), observed, context);

    planner.intent.claims.extend(claims.iter().cloned());
    planner.intent.principals.extend(principals.clone());

    let mut acl_constraints = AclConstraints::default();
    planner.plan_group_renames(desired, &mut acl_constraints);
    planner.plan_topics(topics, input, &mut acl_constraints);
    planner.plan_retirements(desired, &mut acl_constraints);
    planner.hold_first_producers(desired, &mut acl_constraints);
    let reclaims_acls = input.status_before_rebuild.is_some_and(|status| status.acl_count.is_some());
    planner.plan_acls(acls, acl_constraints, reclaims_acls);
    planner.report_undeclared_access(desired);
    match credential {
        Some((credential, password_version)) => planner.plan_credential(credential, *password_version, input),
        None => planner.plan_credential_deletion(),
    }
    planner.plan_quotas(input);
    planner.acknowledge_lost_topics();
    planner.invalidate_completed_confirmations();
    planner.into_plan()
}

/// The query for every resource in `desired` and `record`. Planning needs its result first.
pub fn build_initial_query(
    desired: &DesiredState,
    record: &OwnershipRecord,
    context: ReconcileContext<'_>,
) -> ObservationQuery {
    // Exhaustive, so that a new resource type doesn't compile until it is observed here.
    let DesiredState {
        topics: desired_topics,
        acls: desired_acls,
        credential: desired_credential,
        claims: _,
        principals: _,
        adopt: _,
        is_pii: _,
        inherits_chain: _,
        reserved_resources: _,
    } = desired;
    let OwnershipRecord {
        topics: owned_topics,
        acls: owned_acls,
        claims: owned_claims,
        credential: owned_credential,
        quotas: owned_quotas,
        owner: _,
        spec: _,
        pii_pending: _,
        revoking_acls: _,
        retiring_acls: _,
        pending_groups: _,
        principals: _,
        lost_topics: _,
        active_confirmations: _,
        used_confirmations: _,
        deletion: _,
    } = record;

    let desired_configs = desired_topics.iter().map(|topic| &topic.config);
    let configs = desired_configs.chain(owned_topics.values().map(|topic| &*topic.config));
    let unapplied_keys = owned_topics.values().flat_map(|topic| &topic.unapplied_configs).map(|config| &config.key);
    let config_keys: BTreeSet<&String> = configs.flat_map(|config| config.keys()).chain(unapplied_keys).collect();
    let desired_credentials = desired_credential.iter().map(|(credential, _)| credential.clone());
    let mut query = ObservationQuery {
        topics: desired_topics.iter().map(|topic| &topic.name).chain(owned_topics.keys()).cloned().collect(),
        config_keys: config_keys.into_iter().cloned().collect(),
        quota_users: owned_quotas.keys().cloned().collect(),
        credentials: desired_credentials
            .chain(owned_credential.iter().flat_map(OwnedCredential::list_credentials))
            .collect(),
        ..ObservationQuery::default()
    };
    if !query.topics.is_empty() {
        query.config_keys.extend(ALWAYS_OBSERVED_KEYS.map(str::to_owned));
    }
    if context.cluster.manages_acls() {
        query.acl_resources.extend(desired_acls.iter().chain(owned_acls).map(|acl| acl.resource.clone()));
        query.acl_resources.extend(owned_claims.iter().map(|claim| claim.resource.clone()));
        query.acl_resources.extend(query.topics.iter().map(|topic| ResourcePattern::topic(topic)));
    }
    query
}

/// The confirmation token that acknowledges the loss of `topic`.
pub fn build_lost_topic_token(record: &OwnershipRecord, topic: &str) -> String {
    Confirmation::AcknowledgeLostTopic { topic }.to_unused_token(&record.used_confirmations)
}
