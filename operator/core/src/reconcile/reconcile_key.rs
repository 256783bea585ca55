//! The reconciliation of one key: which object owns it, which spec is in force, and the plan for that spec.

use std::sync::Arc;

use super::conflict::{self, Conflict};
use super::fallback::plan_without_accepted_spec;
use super::steps::CandidateSteps;
use crate::domain::{Change, ManagedObject, ObservationQuery, ObservedState, ReconcileKey, Status};
use crate::ledger::OwnershipRecord;
use crate::plan::Plan;
use crate::validation::{ReconcileContext, ValidationResult};

/// An object that declares a key, with its last known status.
#[derive(Clone, Debug)]
pub struct OwnerCandidate {
    pub object: Arc<ManagedObject>,
    pub status: Arc<Status>,
}

/// The Kubernetes objects that declare one key.
#[derive(Clone, Debug, Default)]
pub struct OwnerCandidateSet {
    pub candidates: Vec<OwnerCandidate>,
    /// The owner's last spec didn't set `deletionPolicy: Delete`. This overrides its last accepted spec.
    pub retain_requested: bool,
}

/// The plan for a key, and a result for each of its candidates.
#[derive(Clone, Debug)]
pub struct ReconcileResult {
    pub object_results: Vec<ObjectResult>,
    pub plan: Plan,
}

impl ReconcileResult {
    /// Whether a candidate is blocked for a reason that may end when another key releases a resource.
    pub fn has_blocked_candidate(&self) -> bool {
        self.object_results
            .iter()
            .any(|result| matches!(result.block_reason, Some(BlockReason::Conflict(_) | BlockReason::Rejected)))
    }
}

/// The result of reconciliation for one candidate.
#[derive(Clone, Debug)]
pub struct ObjectResult {
    pub object: Arc<ManagedObject>,
    pub validation: ValidationResult,
    /// Why the object's spec, or a part of it, isn't in force.
    pub block_reason: Option<BlockReason>,
    /// The plan and the ownership record belong to this object.
    pub is_owner: bool,
}

/// Why a spec, or a part of it, isn't applied.
#[derive(Clone, Debug, PartialEq)]
pub enum BlockReason {
    /// The spec fails validation.
    Rejected,
    Conflict(Conflict),
    /// The subscription's stream doesn't authorize it, or doesn't exist. Its status doesn't reveal which.
    Unauthorized,
    /// The subscription's stream is deleted, or its topic isn't created yet or was replaced outside weir.
    StreamNotReady,
    /// The KafkaCluster's StreamPolicy doesn't exist, so a new spec can't be validated.
    PolicyMissing,
    /// The spec has `suspend: true`. These changes would be applied otherwise.
    Suspended(Vec<Change>),
    /// The key's ledger entry can't be decoded, for this reason.
    Undecodable(String),
}

/// Reconciles `key`. The first candidate that passes every step becomes its owner.
///
/// Returns the missing query as the error if `observed` lacks something. The caller runs that query and calls again.
pub fn reconcile_key(
    key: &ReconcileKey,
    candidate_set: &OwnerCandidateSet,
    observed: &ObservedState,
    context: ReconcileContext<'_>,
) -> Result<ReconcileResult, Box<ObservationQuery>> {
    let record = context.ownership.get(key).map(Arc::as_ref);
    let candidates = sort_by_precedence(&candidate_set.candidates, record);
    if let Some(decode_error) = find_decode_error(key, context) {
        return Ok(block_all_as_undecodable(&candidates, decode_error, record));
    }

    let mut results = Vec::new();
    let mut accepted_plan = None;
    for candidate in candidates {
        let steps = CandidateSteps::new(candidate, record, observed, context);

        // 1. Select the owner.
        if let Some(reason) = steps.check_ownership(key, &results) {
            results.push(build_non_owner_result(candidate, reason));
            continue;
        }

        // 2. Validate.
        let validation = steps.validate_object();
        let spec = match steps.accept_spec(&validation) {
            Ok(spec) => spec,
            Err(reason) => {
                results.push(steps.build_result(validation, Some(reason), None));
                continue;
            }
        };

        // 3. Build the desired state.
        let (desired, excluded_topics) = steps.build_desired_state(spec);

        // 4. Check for conflicts with other keys.
        if let Some(conflict) = conflict::find_resource_conflict(&candidate.object.key, &desired, context.ownership) {
            results.push(steps.build_result(validation, Some(BlockReason::Conflict(conflict)), None));
            continue;
        }

        // 5. Plan.
        let (block_reason, candidate_plan) = steps.plan_changes(spec, &desired, &excluded_topics, &validation)?;
        results.push(steps.build_result(validation, block_reason, candidate_plan.as_ref()));
        accepted_plan = candidate_plan;
    }

    let plan = match (accepted_plan, record) {
        (Some(plan), _) => plan,
        (None, Some(record)) => {
            plan_without_accepted_spec(key, record, &mut results, candidate_set.retain_requested, observed, context)?
        }
        (None, None) => Plan::unchanged(None),
    };
    Ok(ReconcileResult { object_results: results, plan })
}

/// The recorded owner comes first, then the others by creation time, then by id.
fn sort_by_precedence<'a>(
    candidates: &'a [OwnerCandidate],
    record: Option<&OwnershipRecord>,
) -> Vec<&'a OwnerCandidate> {
    let mut sorted: Vec<&OwnerCandidate> = candidates.iter().collect();
    sorted.sort_by_key(|candidate| {
        let manifest = &candidate.object.manifest;
        let is_recorded_owner = record.is_some_and(|record| record.owner == manifest.id);
        (!is_recorded_owner, manifest.created_at, &manifest.id)
    });
    sorted
}

/// Why the ledger entry of `key` can't be decoded. A subscription can't be validated without its stream's entry either.
fn find_decode_error<'a>(key: &ReconcileKey, context: ReconcileContext<'a>) -> Option<&'a String> {
    let undecodable_keys = context.ownership.undecodable_keys();
    undecodable_keys.get(key).or_else(|| undecodable_keys.get(&key.to_stream_key()?))
}

fn block_all_as_undecodable(
    candidates: &[&OwnerCandidate],
    decode_error: &str,
    record: Option<&OwnershipRecord>,
) -> ReconcileResult {
    let results = candidates
        .iter()
        .map(|candidate| build_non_owner_result(candidate, BlockReason::Undecodable(decode_error.to_owned())));
    ReconcileResult { object_results: results.collect(), plan: Plan::unchanged(record) }
}

/// The result of a candidate that is blocked before validation.
fn build_non_owner_result(candidate: &OwnerCandidate, reason: BlockReason) -> ObjectResult {
    ObjectResult {
        object: candidate.object.clone(),
        validation: ValidationResult::default(),
        block_reason: Some(reason),
        is_owner: false,
    }
}
