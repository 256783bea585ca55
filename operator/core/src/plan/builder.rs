//! Collects the changes, warnings and failures of one plan. A resource module can add to them, and can't remove or
//! overwrite what another module has added.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::outcomes::remove_unreferenced_entries;
use super::{HeldChange, Plan, UnmanagedResource};
use crate::domain::{Change, DefaultedKeys, Failure, Finding, Reason, RecordCount, ResourceClaim};
use crate::ledger::OwnershipRecord;

pub(super) struct PlanBuilder {
    plan: Plan,
}

impl PlanBuilder {
    /// `retained_claims` stay in the record even when no ACL refers to them.
    pub fn new(retained_claims: BTreeSet<ResourceClaim>) -> Self {
        Self { plan: Plan { claims: retained_claims, ..Plan::default() } }
    }

    pub fn add_change(&mut self, change: Change) {
        self.plan.changes.push(change);
    }

    /// Adds a change that sets topic configs, of which `optional_keys` may be omitted if the broker rejects them.
    pub fn add_config_change(&mut self, change: Change, optional_keys: DefaultedKeys) {
        self.plan.optional_keys.extend(change.topic().map(|topic| (topic.to_owned(), optional_keys)));
        self.add_change(change);
    }

    pub fn add_held_change(&mut self, change: HeldChange) {
        self.plan.held_changes.push(change);
    }

    /// Kafka deletes from the start of a partition, so the records of two changes of one topic overlap.
    pub fn add_held_loss(&mut self, topic: &str, record_count: RecordCount) {
        match self.plan.held_losses.iter_mut().find(|(name, _)| name == topic) {
            Some((_, total)) => {
                *total = RecordCount { min: total.min.max(record_count.min), max: total.max.max(record_count.max) };
            }
            None => self.plan.held_losses.push((topic.to_owned(), record_count)),
        }
    }

    pub fn add_findings(&mut self, findings: Vec<Finding>) {
        self.plan.findings.extend(findings);
    }

    /// Reports why a group rename can't continue yet.
    pub fn add_rename_blocker(&mut self, message: String) {
        self.plan.rename_blockers.push(message);
    }

    pub fn add_confirmed_impact(&mut self, impact: String) {
        self.plan.confirmed_impacts.push(impact);
    }

    pub fn add_warning(&mut self, reason: Reason, message: String) {
        self.plan.warnings.push((reason, message));
    }

    pub fn add_unmanaged_resource(&mut self, resource: UnmanagedResource) {
        self.plan.unmanaged_resources.push(resource);
    }

    pub fn add_failure(&mut self, failure: Failure) {
        self.plan.failures.push(failure);
    }

    /// Reports that a resource couldn't be read, so that only revocations are applied.
    pub fn mark_observation_failed(&mut self) {
        self.plan.observation_failed = true;
    }

    /// Makes the engine plan the key again as soon as the changes are applied.
    pub fn request_requeue(&mut self) {
        self.plan.needs_requeue = true;
    }

    /// Makes the engine plan the key again at `deadline`, or at an earlier deadline that was requested before.
    pub fn request_requeue_at(&mut self, deadline: Timestamp) {
        self.plan.requeue_at = Some(self.plan.requeue_at.map_or(deadline, |requested| requested.min(deadline)));
    }

    /// Allows each claim to be removed from the record when its last ACL is deleted.
    pub fn release_claims(&mut self) {
        self.plan.claims.clear();
    }

    pub fn has_changes(&self) -> bool {
        !self.plan.changes.is_empty()
    }

    pub fn has_observation_failed(&self) -> bool {
        self.plan.observation_failed
    }

    pub fn failures(&self) -> &[Failure] {
        &self.plan.failures
    }

    /// The plan, with `intent` as its record unless that owns no resource.
    pub fn into_plan(self, mut intent: OwnershipRecord) -> Plan {
        remove_unreferenced_entries(&mut intent, &self.plan.claims);
        Plan { record: intent.into_non_empty(), ..self.plan }
    }
}
