//! The steps that `reconcile_key` runs for one candidate, in the order in which it runs them.

use super::conflict;
use super::fallback::{is_waiting_for_stream, plan_last_accepted_spec};
use super::{BlockReason, ObjectResult, OwnerCandidate};
use crate::desired::subscription::is_unauthorized;
use crate::domain::condition::was_spec_applied;
use crate::domain::{DesiredState, ManagedObject, ObservationQuery, ObservedState, ReconcileKey, Spec, Status};
use crate::ledger::OwnershipRecord;
use crate::plan::{Plan, PlanInput, build_plan, restrict_to_revocations};
use crate::validation::{PreviousSpec, ReconcileContext, ValidationResult, validate_object};

/// The read-only inputs of the steps.
pub(super) struct CandidateSteps<'a> {
    candidate: &'a OwnerCandidate,
    namespace: &'a str,
    /// The key's ownership record, whoever owns it.
    record: Option<&'a OwnershipRecord>,
    /// `record`, if its owner is in the candidate's namespace.
    namespace_record: Option<&'a OwnershipRecord>,
    observed: &'a ObservedState,
    context: ReconcileContext<'a>,
}

impl<'a> CandidateSteps<'a> {
    pub fn new(
        candidate: &'a OwnerCandidate,
        record: Option<&'a OwnershipRecord>,
        observed: &'a ObservedState,
        context: ReconcileContext<'a>,
    ) -> Self {
        let namespace = candidate.object.manifest.id.namespace.as_str();
        let namespace_record = record.filter(|record| record.owner.namespace == namespace);
        Self { candidate, namespace, record, namespace_record, observed, context }
    }

    /// Why the candidate can't own `key`: an earlier candidate owns it, or the record is another namespace's.
    pub fn check_ownership(&self, key: &ReconcileKey, earlier_results: &[ObjectResult]) -> Option<BlockReason> {
        let ownership = self.context.ownership;
        let other_owner = earlier_results.iter().find(|result| result.is_owner).map(|owner| &owner.object.manifest.id);
        let conflict = conflict::find_key_conflict(key, self.namespace, other_owner, ownership)?;
        // The conflict's message would reveal the stream and its subscribers to an unauthorized subscription.
        let lacks_authorization =
            self.object().spec.as_ref().is_ok_and(|spec| is_unauthorized(spec, self.namespace, ownership));
        Some(if lacks_authorization { BlockReason::Unauthorized } else { BlockReason::Conflict(conflict) })
    }

    /// Runs the rules, ratcheted against the last accepted spec. After a rebuild of the ledger, that is the current
    /// spec if the status shows that it was in force.
    pub fn validate_object(&self) -> ValidationResult {
        let object = self.object();
        let previous = self.namespace_record.map(PreviousSpec::from_record).or_else(|| {
            self.find_status_before_rebuild().filter(|status| was_spec_applied(status, object.manifest.generation))?;
            Some(PreviousSpec::from_spec(object.spec.clone().ok()?, self.context.cluster))
        });
        validate_object(object, previous.as_ref(), self.context)
    }

    /// The candidate's spec, or the reason why it can't be accepted.
    pub fn accept_spec(&self, validation: &ValidationResult) -> Result<&'a Spec, BlockReason> {
        let Ok(spec) = &self.object().spec else { return Err(BlockReason::Rejected) };
        let is_in_force = |record: &OwnershipRecord| record.spec == *spec && !record.is_revoked();
        if self.context.policy.is_fallback && !self.namespace_record.is_some_and(is_in_force) {
            return Err(BlockReason::PolicyMissing);
        }
        if validation.is_rejected() {
            return Err(BlockReason::Rejected);
        }
        if is_unauthorized(spec, self.namespace, self.context.ownership) {
            return Err(BlockReason::Unauthorized);
        }
        if is_waiting_for_stream(spec, self.namespace, self.namespace_record, self.context) {
            return Err(BlockReason::StreamNotReady);
        }
        Ok(spec)
    }

    /// The desired state of `spec`, and the retry topics and DLQs that it excludes because a subscription owns them.
    pub fn build_desired_state(&self, spec: &Spec) -> (DesiredState, Vec<String>) {
        self.context.build_key_state(&self.object().key, spec, self.namespace)
    }

    /// Returns why `spec` or a part of it isn't applied, and the plan if the candidate becomes the owner.
    pub fn plan_changes(
        &self,
        spec: &Spec,
        desired: &DesiredState,
        excluded_topics: &[String],
        validation: &ValidationResult,
    ) -> Result<(Option<BlockReason>, Option<Plan>), Box<ObservationQuery>> {
        let object = self.object();
        let input = PlanInput {
            owner: &object.manifest,
            spec,
            pii_pending: false,
            desired,
            status_before_rebuild: self.find_status_before_rebuild(),
        };
        let full_plan = build_plan(&input, self.record, self.observed, self.context)?;
        if let Some(resource) = full_plan.unmanaged_resources.first() {
            return Ok((
                Some(BlockReason::Conflict(conflict::describe_unmanaged_resource(&object.key, resource))),
                None,
            ));
        }
        if spec.is_suspended() || full_plan.observation_failed {
            let block_reason =
                (!full_plan.observation_failed).then(|| BlockReason::Suspended(full_plan.changes.clone()));
            return Ok((block_reason, self.defer_plan(full_plan, validation)?));
        }
        // These conflicts exclude one resource, and the rest of the spec is applied.
        let partial_conflict = match desired.reserved_resources.first() {
            Some(resource) => Some(conflict::describe_reserved(resource)),
            None => excluded_topics.first().map(|topic| conflict::describe_shared_retry_topic(topic)),
        };
        Ok((
            partial_conflict.map(BlockReason::Conflict),
            Some(full_plan.invalidate_unneeded_confirmations(&object.manifest)),
        ))
    }

    /// The result of a candidate that has passed `check_ownership`. The recorded owner keeps the key even when its edit
    /// is rejected. Any other candidate needs `accepted_plan`.
    pub fn build_result(
        &self,
        validation: ValidationResult,
        block_reason: Option<BlockReason>,
        accepted_plan: Option<&Plan>,
    ) -> ObjectResult {
        let object = self.candidate.object.clone();
        let is_recorded_owner =
            self.record.is_some_and(|record| record.owner == object.manifest.id && !record.is_revoked());
        let is_owner = accepted_plan.is_some() || is_recorded_owner;
        ObjectResult { object, validation, block_reason, is_owner }
    }

    /// Replaces `full_plan`, whose spec is valid but is suspended or can't be observed. The last accepted spec stays in
    /// the record, only revocations are applied, and the held changes, warnings and failures are still reported.
    fn defer_plan(
        &self,
        full_plan: Plan,
        validation: &ValidationResult,
    ) -> Result<Option<Plan>, Box<ObservationQuery>> {
        let interim_plan = match self.namespace_record.filter(|record| !record.is_revoked()) {
            Some(record) => {
                let fallback_plan =
                    plan_last_accepted_spec(self.object(), validation, record, self.observed, self.context)?;
                restrict_to_revocations(fallback_plan, Some(record))
            }
            // A suspended candidate can't take over a deleted owner's record, and must not delay that deletion.
            None if self.record.is_some() && !full_plan.observation_failed => return Ok(None),
            None => Plan::unchanged(self.record),
        };
        Ok(Some(Plan {
            held_changes: full_plan.held_changes,
            held_losses: full_plan.held_losses,
            findings: full_plan.findings,
            warnings: full_plan.warnings,
            failures: full_plan.failures,
            observation_failed: full_plan.observation_failed,
            ..interim_plan
        }))
    }

    /// The candidate's status, if the ledger was rebuilt and has no record of the key yet.
    fn find_status_before_rebuild(&self) -> Option<&'a Status> {
        let is_rebuilt =
            self.context.ownership.ledger_owner.as_ref().is_some_and(|ledger_owner| ledger_owner.is_rebuilt);
        (is_rebuilt && self.record.is_none()).then_some(&*self.candidate.status)
    }

    fn object(&self) -> &'a ManagedObject {
        &self.candidate.object
    }
}
