//! The condition types of a status, and the functions that read them.

use weir_crds::Condition;

use super::{Reason, Status};

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
pub const COMPLIANT: &str = "Compliant";
pub const HEALTHY: &str = "Healthy";

pub fn find_condition<'a>(conditions: &'a [Condition], condition_type: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == condition_type)
}

pub fn is_condition_true(conditions: &[Condition], condition_type: &str) -> bool {
    find_condition(conditions, condition_type).is_some_and(|condition| condition.status == "True")
}

pub fn is_ready_at(status: &Status, generation: i64) -> bool {
    status.observed_generation == generation && is_condition_true(&status.conditions, READY)
}

/// Whether `status` shows that the spec at `generation` was applied before the ledger was lost.
pub fn was_spec_applied(status: &Status, generation: i64) -> bool {
    // A subscription that is reconciled before its stream has one of these reasons.
    let is_waiting_for_stream = |ready: &Condition| {
        [Reason::NotPermitted, Reason::StreamNotReady].iter().any(|reason| reason.name() == ready.reason)
    };
    let has_acls = status.observed_generation == generation && status.acl_count.is_some_and(|count| count > 0);
    // Compliant is written only for a spec that passed validation, and is retained while the KafkaCluster is missing.
    let was_accepted = find_condition(&status.conditions, COMPLIANT)
        .is_some_and(|compliant| compliant.observed_generation == Some(generation));
    is_ready_at(status, generation)
        || was_accepted
        || has_acls && find_condition(&status.conditions, READY).is_some_and(is_waiting_for_stream)
}
