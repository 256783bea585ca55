//! The plan for a record whose owner is deleted: wait for the grace period, revoke access, then retain or delete the
//! topics.
//!
//! Apart from a confirmation that names a retired topic, this is the only way in which a topic is deleted.

use std::collections::BTreeSet;

use super::deletion_checks::ExistingTopic;
use super::offset_lookup::require_observed;
use super::planner::Planner;
use super::resources::acls::AclConstraints;
use super::{Plan, build_initial_query};
use crate::desired::subscription::is_unauthorized;
use crate::domain::{Acl, AclOperation, Change, DesiredState, Failure, ObservationQuery, ObservedState, ReconcileKey};
use crate::ledger::{DeletionAction, DeletionPhase, DeletionState, OwnedTopic, OwnershipRecord};
use crate::validation::ReconcileContext;

/// `may_delete` is false if the owner's last spec, accepted or not, didn't set `deletionPolicy: Delete`.
pub fn plan_deletion(
    key: &ReconcileKey,
    record: &OwnershipRecord,
    may_delete: bool,
    observed: &ObservedState,
    context: ReconcileContext<'_>,
) -> Result<Plan, Box<ObservationQuery>> {
    let mut planner = Planner::new(record, record.clone(), record.claims.clone(), None, observed, context);
    let Some(mut deletion) = record.deletion.clone() else {
        planner.start_grace_period(key, may_delete)?;
        return planner.into_plan();
    };
    if !may_delete && !deletion.is_expired() {
        deletion.action = DeletionAction::Retain;
    }
    if planner.has_lost_authorization() {
        deletion.revoke_access();
    }
    // The sweep finds out when a migration has ended, so that needs no timer.
    let is_due = !deletion.is_expired() && deletion.deadline <= context.now;
    let is_migrating = is_due && !deletion.is_revoked() && planner.is_used_by_declared_account();
    if is_due && !is_migrating {
        planner.expire_grace_period(key, &mut deletion);
    }
    if !deletion.is_expired() && !is_migrating {
        planner.plan.request_requeue_at(deletion.deadline);
    }
    if deletion.is_revoked() {
        planner.cancel_deletion_of_shared_chain(key, &mut deletion);
        planner.finalize_deletion(&mut deletion)?;
    } else {
        planner.revoke_withdrawn_acls(key)?;
    }
    if !deletion.is_expired() || matches!(deletion.action, DeletionAction::Retain | DeletionAction::Cancelled(_)) {
        planner.set_missing_size_limits()?;
    }
    planner.intent.deletion = Some(deletion);
    planner.into_plan()
}

impl<'a> Planner<'a> {
    /// Records the deadline and the deletion action, so that no later edit of the KafkaCluster can bring a deletion
    /// forward or skip its checks.
    fn start_grace_period(&mut self, key: &ReconcileKey, may_delete: bool) -> Result<(), Box<ObservationQuery>> {
        let (previous, context) = (self.previous, self.context);
        let action = if !may_delete || !previous.spec.deletes_topics() {
            DeletionAction::Retain
        } else if !context.cluster.is_production() {
            DeletionAction::Delete
        } else {
            let topics = self.list_existing_topics()?;
            match self.take_offset_snapshot(&topics) {
                Some(Ok(snapshot)) => DeletionAction::DeleteIfUnused(snapshot),
                Some(Err(failure)) => DeletionAction::Cancelled(failure),
                None => return Ok(()),
            }
        };
        let deadline = context.now + context.cluster.grace_period();
        self.intent.deletion = Some(DeletionState {
            started_at: context.now,
            deadline,
            action,
            phase: DeletionPhase::GracePeriod,
            is_released: false,
        });
        // Access that is already withdrawn is revoked immediately, without waiting for a sweep.
        if self.has_lost_authorization() || !self.find_withdrawn_acls(key).is_empty() {
            self.plan.request_requeue();
        }
        self.plan.request_requeue_at(deadline);
        Ok(())
    }

    /// A subscription that its stream no longer authorizes gets no grace period, unless its account has become one of
    /// the stream's own consumers.
    fn has_lost_authorization(&self) -> bool {
        let previous = self.previous;
        let is_on_main_topic = |acl: &&Acl| acl.resource.as_topic() == previous.spec.topic();
        is_unauthorized(&previous.spec, &previous.owner.namespace, self.context.ownership)
            && !previous.granted_acls().filter(is_on_main_topic).any(|acl| self.is_declared_by_stream(acl))
    }

    /// Whether this is a subscription whose account has moved to another declaration on the stream, and may still use
    /// the subscription's names.
    fn is_used_by_declared_account(&mut self) -> bool {
        let previous = self.previous;
        self.context.ownership.find_migrated_acl(previous).is_some_and(|read_acl| {
            self.find_use(previous.granted_acls().filter(|acl| acl.principal == read_acl.principal)) != Some(None)
        })
    }

    /// A watch can be stale, and deleting the CRDs deletes every object. So the grace period expires only after a list
    /// request to the API server shows that the owner is still deleted.
    fn expire_grace_period(&mut self, key: &ReconcileKey, deletion: &mut DeletionState) {
        let Some(live_objects) = self.lookup.get_live_objects(&self.previous.owner) else { return };
        if live_objects.keys.contains(key) {
            let message = "an object declares it again, and weir's watch hasn't received that object yet";
            self.plan.add_failure(Failure::unavailable(message));
        } else if live_objects.crds_installed_at > deletion.started_at {
            // The object couldn't be recreated while the CRDs were missing, so its grace period restarts.
            deletion.deadline = live_objects.crds_installed_at + deletion.deadline.duration_since(deletion.started_at);
            deletion.started_at = live_objects.crds_installed_at;
        } else {
            deletion.phase = DeletionPhase::Expired;
        }
    }

    fn set_missing_size_limits(&mut self) -> Result<(), Box<ObservationQuery>> {
        let lacks_limit = |topic: &OwnedTopic| !topic.is_adopted && topic.find_requested_size_limit().is_none();
        if self.previous.topics.values().any(lacks_limit) && !self.previous.spec.is_suspended() {
            for (name, _) in self.list_existing_topics()? {
                if let Some(state) = self.observed.find_topic(name) {
                    self.set_missing_size_limit(name, state);
                }
            }
        }
        Ok(())
    }

    /// The ACLs of `deadLetterReaders` get no grace period, once the principal is removed or the stream is `pii`.
    fn revoke_withdrawn_acls(&mut self, key: &ReconcileKey) -> Result<(), Box<ObservationQuery>> {
        let withdrawn = self.find_withdrawn_acls(key);
        if self.context.cluster.manages_acls() && !withdrawn.is_empty() {
            self.list_existing_topics()?;
            let previous = self.previous;
            let remaining =
                previous.granted_acls().filter(|acl| !withdrawn.contains(acl) && !previous.revoking_acls.contains(acl));
            self.plan_acls(&remaining.cloned().collect(), AclConstraints::default(), false);
        }
        Ok(())
    }

    /// The recorded ACLs of dead-letter readers that the KafkaCluster and the stream no longer declare, and any ACL on
    /// weir's internal topics.
    fn find_withdrawn_acls(&self, key: &ReconcileKey) -> Vec<&'a Acl> {
        let previous = self.previous;
        // The consumer of a retry chain has both Read and Write on each of its topics.
        let is_of_dead_letter_reader = |acl: &&Acl| {
            acl.operation == AclOperation::Read
                && acl.resource.as_topic().is_some_and(|topic| Some(topic) != key.main_topic())
                && !previous.acls.contains(&acl.resource.allow(&acl.principal, AclOperation::Write))
        };
        let mut acls: Vec<&Acl> = previous.granted_acls().filter(is_of_dead_letter_reader).collect();
        if !acls.is_empty() {
            let desired = self.context.build_recorded_state(previous);
            acls.retain(|acl| !desired.acls.contains(acl));
        }
        acls.extend(
            previous.granted_acls().filter(|acl| self.context.cluster.find_internal_resource(&acl.resource).is_some()),
        );
        acls
    }

    /// A stream that declares the group of a deleted subscription uses that subscription's retry chain.
    fn cancel_deletion_of_shared_chain(&self, key: &ReconcileKey, deletion: &mut DeletionState) {
        if !matches!(deletion.action, DeletionAction::Delete | DeletionAction::DeleteIfUnused(_)) {
            return;
        }
        let stream =
            key.as_subscription().and_then(|(topic, _)| self.context.ownership.get(&ReconcileKey::for_stream(topic)));
        let Some(stream) = stream.filter(|stream| !stream.is_revoked()) else { return };
        let stream_topics = self.context.build_desired_state(&stream.spec, &stream.owner.namespace).topics;
        if let Some(topic) = stream_topics.iter().find(|topic| self.previous.topics.contains_key(&topic.name)) {
            deletion.action = DeletionAction::Cancelled(format!("its stream also declares the topic {}", topic.name));
        }
    }

    /// Deletes the ACLs and the credential. If the deletion action permits it, a later plan then deletes the topics.
    fn finalize_deletion(&mut self, deletion: &mut DeletionState) -> Result<(), Box<ObservationQuery>> {
        let topics = self.list_existing_topics()?;
        let may_delete_topics = match &deletion.action {
            DeletionAction::Delete => deletion.is_expired(),
            DeletionAction::DeleteIfUnused(snapshot) if deletion.is_expired() => {
                // Revoking before the check has a result would disconnect the group members that it looks for.
                let Some(reason) = self.find_reason_to_retain(snapshot, &topics) else { return Ok(()) };
                reason.map(|reason| deletion.action = DeletionAction::Cancelled(reason)).is_none()
            }
            DeletionAction::DeleteIfUnused(_) | DeletionAction::Retain | DeletionAction::Cancelled(_) => false,
        };

        // Exhaustive, so that a new resource type doesn't compile until it is deleted here.
        let OwnershipRecord {
            topics: _,
            acls: _,
            claims: _,
            credential: _,
            owner: _,
            spec: _,
            pii_pending: _,
            revoking_acls: _,
            retiring_acls: _,
            pending_groups: _,
            quotas: _,
            principals: _,
            lost_topics: _,
            active_confirmations: _,
            used_confirmations: _,
            deletion: _,
        } = self.previous;
        self.plan.release_claims();
        self.plan_acls(&BTreeSet::new(), AclConstraints::default(), false);
        self.plan_credential_deletion();
        self.plan_quota_removal(None);
        if !may_delete_topics || self.plan.has_observation_failed() || topics.is_empty() {
            return Ok(());
        }
        // The checks run again once no producer has access. Only then can no acknowledged record be lost.
        self.plan.request_requeue();
        if !self.plan.has_changes() {
            for (name, _) in topics {
                self.plan.add_change(Change::DeleteTopic(name.clone()));
            }
        }
        Ok(())
    }

    /// Also removes the topics that weir no longer owns from the intent.
    fn list_existing_topics(&mut self) -> Result<Vec<ExistingTopic<'a>>, Box<ObservationQuery>> {
        require_observed(self.observed, build_initial_query(&DesiredState::default(), self.previous, self.context))?;
        let names = self.previous.topics.keys();
        Ok(names.filter_map(|name| Some((name, self.retain_topic_if_owned(name)?.partition_count))).collect())
    }
}
