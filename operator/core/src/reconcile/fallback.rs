//! The plan for a key whose current spec is rejected, suspended or deleted.

use super::revocations::{FallbackSpec, apply_revocations};
use super::{ObjectResult, conflict};
use crate::desired::subscription::find_authorizing_stream;
use crate::domain::{DesiredState, ManagedObject, ObservationQuery, ObservedState, ReconcileKey, Spec};
use crate::ledger::{DeletionAction, DeletionPhase, OwnershipRecord};
use crate::plan::{Plan, PlanInput, build_plan, plan_deletion, restrict_to_revocations};
use crate::validation::{ReconcileContext, ValidationResult};

/// The plan when no candidate's spec is accepted. The last accepted spec stays in force while an object in the owner's
/// namespace declares `key`, and that object is marked as the owner in `results`. Otherwise this is a deletion.
pub(super) fn plan_without_accepted_spec(
    key: &ReconcileKey,
    record: &OwnershipRecord,
    results: &mut [ObjectResult],
    retain_requested: bool,
    observed: &ObservedState,
    context: ReconcileContext<'_>,
) -> Result<Plan, Box<ObservationQuery>> {
    let namespace = &record.owner.namespace;
    let Some(result) = results.iter_mut().find(|result| result.object.manifest.id.namespace == *namespace) else {
        return plan_deletion(key, record, !retain_requested, observed, context);
    };
    if record.is_revoked() {
        // A rejected spec restores no ACL. While its object exists, no topic is deleted either.
        let mut retained = record.clone();
        if let Some(deletion) = &mut retained.deletion {
            deletion.action = DeletionAction::Retain;
            deletion.phase = DeletionPhase::Expired;
        }
        return plan_deletion(key, &retained, false, observed, context);
    }
    result.is_owner = true;
    plan_last_accepted_spec(&result.object, &result.validation, record, observed, context)
}

/// The plan for the spec in `record`, without the access that the current spec of `object` removes.
pub(super) fn plan_last_accepted_spec(
    object: &ManagedObject,
    validation: &ValidationResult,
    record: &OwnershipRecord,
    observed: &ObservedState,
    context: ReconcileContext<'_>,
) -> Result<Plan, Box<ObservationQuery>> {
    let namespace = &record.owner.namespace;
    let FallbackSpec { spec, pii_pending, is_account_removed } =
        apply_revocations(&record.spec, object, validation, namespace, context.cluster);
    let mut desired = if is_account_removed {
        DesiredState::default()
    } else {
        context.build_key_state(&object.key, &spec.with_pending_pii(pii_pending), namespace).0
    };
    // Adoption is allowed only while the current manifest has `adopt: true`.
    desired.adopt &= object.spec.as_ref().is_ok_and(Spec::adopts);
    let input =
        PlanInput { owner: &object.manifest, spec: &spec, pii_pending, desired: &desired, status_before_rebuild: None };
    let full_plan = build_plan(&input, Some(record), observed, context)?;

    // A topic whose creation Kafka rejected has left the record, and another key may own it now.
    let has_conflict = conflict::find_resource_conflict(&object.key, &desired, context.ownership).is_some();
    // A subscription that became unauthorized has released its claims. Only a newly accepted spec regains them.
    let needs_accepted_spec = record.is_access_revoked() && !desired.claims.is_empty();
    let is_blocked = spec.is_suspended()
        || full_plan.observation_failed
        || has_conflict
        || needs_accepted_spec
        || is_waiting_for_stream(&spec, namespace, Some(record), context);
    Ok(if is_blocked { restrict_to_revocations(full_plan, Some(record)) } else { full_plan })
}

/// Whether `spec` is a subscription whose stream has no topic yet or is deleted. A subscription that already has its
/// ACLs in `record` keeps them during the stream's grace period.
pub(super) fn is_waiting_for_stream(
    spec: &Spec,
    namespace: &str,
    record: Option<&OwnershipRecord>,
    context: ReconcileContext<'_>,
) -> bool {
    let Some(stream) =
        spec.as_subscription().and_then(|spec| find_authorizing_stream(spec, namespace, context.ownership))
    else {
        return false;
    };
    let is_created = stream.main_topic().is_some_and(|(_, topic)| topic.id().is_some());
    !is_created || stream.deletion.is_some() && record.is_none_or(OwnershipRecord::is_access_revoked)
}
