//! The state that the resource modules share while they build a plan, and the handling of confirmations.

use std::collections::BTreeSet;

use weir_crds::TopicRole;

use super::builder::PlanBuilder;
use super::impact::ImpactTarget;
use super::offset_lookup::OffsetLookup;
use super::{HeldChange, Plan, build_lost_topic_token};
use crate::domain::{Confirmation, Manifest, ObservationQuery, ObservedState, ResourceClaim};
use crate::ledger::OwnershipRecord;
use crate::validation::ReconcileContext;

/// Builds one plan. Each module of `resources` has the methods for its resource type.
pub(super) struct Planner<'a> {
    pub context: ReconcileContext<'a>,
    /// The record as it is in the ledger.
    pub previous: &'a OwnershipRecord,
    pub observed: &'a ObservedState,
    /// The manifest whose confirmations apply. `None` if the owner is deleted.
    owner: Option<&'a Manifest>,
    pub lookup: OffsetLookup<'a>,
    /// The record to write before the changes are applied.
    pub intent: OwnershipRecord,
    pub plan: PlanBuilder,
}

/// A change that may delete records, reorder them or deny access to a client.
pub(super) struct RiskyChange<'a> {
    pub confirmation: Confirmation<'a>,
    pub impact: String,
    /// The cause is not an edit of this object.
    pub is_drift: bool,
}

impl<'a> Planner<'a> {
    pub fn new(
        previous: &'a OwnershipRecord,
        intent: OwnershipRecord,
        retained_claims: BTreeSet<ResourceClaim>,
        owner: Option<&'a Manifest>,
        observed: &'a ObservedState,
        context: ReconcileContext<'a>,
    ) -> Self {
        Self {
            context,
            previous,
            observed,
            owner,
            lookup: OffsetLookup::new(observed),
            intent,
            plan: PlanBuilder::new(retained_claims),
        }
    }

    /// Whether `change` may be applied: it is confirmed, or `has_impact` returns `Some(false)`. For `Some(true)` it is
    /// held. For `None` the impact is unknown, and it is neither applied nor held.
    pub fn permit_or_hold(
        &mut self,
        change: RiskyChange<'_>,
        has_impact: impl FnOnce(&mut OffsetLookup<'a>) -> Option<bool>,
    ) -> bool {
        let token = change.confirmation.to_unused_token(&self.previous.used_confirmations);
        if self.use_confirmation(&change.confirmation) {
            self.plan.add_confirmed_impact(change.impact);
            return true;
        }
        let has_impact = has_impact(&mut self.lookup);
        if has_impact == Some(true) {
            self.plan.add_held_change(HeldChange {
                impact: change.impact,
                confirmation: token,
                is_drift: change.is_drift,
            });
        }
        has_impact == Some(false)
    }

    /// Whether the owner has `confirmation`. If so, it stays valid until this plan is applied.
    pub fn use_confirmation(&mut self, confirmation: &Confirmation<'_>) -> bool {
        let is_confirmed = self.is_confirmed(confirmation);
        if is_confirmed {
            self.intent.active_confirmations.insert(confirmation.to_unused_token(&self.previous.used_confirmations));
        }
        is_confirmed
    }

    /// The records of this key's stream and of its subscriptions, without that of this key.
    pub fn list_related_records(&self) -> impl Iterator<Item = &'a OwnershipRecord> + use<'a> {
        let (previous, topic) = (self.previous, self.previous.spec.topic().unwrap_or_default());
        let records = self.context.ownership.list_stream_and_subscriptions(topic);
        let own_group = previous.spec.as_subscription().and_then(|spec| spec.consumer.group.as_deref());
        records
            .filter(move |(key, _)| key.as_subscription().map(|(_, group)| group) != own_group)
            .map(|(_, record)| &**record)
    }

    /// The owned topic `name`, with the groups that were declared on it before this plan.
    pub fn build_impact_target<'name>(&self, name: &'name str, partition_count: i32) -> ImpactTarget<'name>
    where
        'a: 'name,
    {
        let previous = self.previous;
        let mut declared_groups = BTreeSet::new();
        match previous.topics.get(name) {
            Some(topic) if topic.role == TopicRole::Main => {
                for record in self
                    .list_related_records()
                    .chain([previous])
                    .filter(|record| record.spec.as_stream().is_some() || !record.is_access_revoked())
                {
                    declared_groups
                        .extend(record.spec.groups().filter(|group| !record.pending_groups.contains_key(*group)));
                }
            }
            Some(topic) if topic.role == TopicRole::Retry => {
                declared_groups.extend(topic.consumer.iter().map(|consumer| consumer.retry_group.as_str()));
            }
            _ => {}
        }
        ImpactTarget { topic: name, partition_count, declared_groups }
    }

    pub fn is_confirmed(&self, confirmation: &Confirmation<'_>) -> bool {
        self.owner.is_some_and(|owner| {
            owner.has_confirmation(&confirmation.to_unused_token(&self.previous.used_confirmations))
        })
    }

    /// Removes each lost topic whose loss the owner has confirmed.
    pub fn acknowledge_lost_topics(&mut self) {
        for topic in &self.previous.lost_topics {
            let token = build_lost_topic_token(self.previous, topic);
            if self.owner.is_some_and(|owner| owner.has_confirmation(&token)) {
                self.intent.lost_topics.remove(topic);
                self.intent.used_confirmations.insert(token);
            }
        }
    }

    /// Marks the confirmations that were active, and that this plan no longer needs, as used.
    pub fn invalidate_completed_confirmations(&mut self) {
        self.intent
            .used_confirmations
            .extend(self.previous.active_confirmations.difference(&self.intent.active_confirmations).cloned());
    }

    /// The finished plan, or the query for the lookups that had no result.
    pub fn into_plan(mut self) -> Result<Plan, Box<ObservationQuery>> {
        for failure in self.lookup.into_failures()? {
            self.plan.add_failure(failure);
        }
        Ok(self.plan.into_plan(self.intent))
    }
}
