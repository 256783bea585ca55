//! Tracks whose records a retry topic or DLQ stores, and holds the ACL changes that would give them to another group.

use crate::domain::{Confirmation, DesiredState, DesiredTopic, ObservedTopic};
use crate::plan::offset_lookup::OffsetLookup;
use crate::plan::planner::{Planner, RiskyChange};
use crate::plan::resources::acls::AclConstraints;
use crate::plan::resources::retirement::RoleStatus;

impl<'a> Planner<'a> {
    /// A DLQ that has received records of another, `pii` stream gets no ACL for `deadLetterReaders` until it is empty.
    pub(super) fn track_other_pii(&mut self, spec: &DesiredTopic, state: &ObservedTopic) {
        let Some(owned) = self.intent.topics.get_mut(&spec.name) else { return };
        if spec.receives_other_pii {
            owned.contains_other_pii = true;
        } else if owned.contains_other_pii {
            owned.contains_other_pii = self.lookup.has_records(&spec.name, state.partition_count) != Some(false);

            if !owned.contains_other_pii {
                self.plan.request_requeue();
            }
        }
    }

    /// Records the consumer of a retry topic or DLQ. Its records are the failures of one consumer group, so a transfer
    /// to another group needs a confirmation while it has records, or while the previous account may still add some.
    pub(super) fn plan_chain_consumer(
        &mut self,
        spec: &DesiredTopic,
        state: &ObservedTopic,
        desired: &DesiredState,
        constraints: &mut AclConstraints,
    ) {
        let name = &spec.name;
        let Some(consumer) = &spec.consumer else { return };
        let previous_consumer = self.previous.topics.get(name).and_then(|owned| owned.consumer.as_ref());
        if let Some(previous_consumer) = previous_consumer.filter(|previous| previous.group != consumer.group) {
            let (from_group, to_group) = (&previous_consumer.group, &consumer.group);
            let is_same_account = previous_consumer.principal == consumer.principal;
            let is_pending = self.intent.pending_groups.contains_key(to_group);
            let is_rename = self.intent.spec.consumers().iter().any(|declared| {
                declared.group.as_ref() == Some(to_group) && declared.previous_group.as_ref() == Some(from_group)
            });
            let previous_acls = previous_consumer.build_acls(name);
            let is_retiring = !is_same_account
                && self.previous.acls.contains(&previous_acls[0])
                && self.get_consumer_status(&previous_consumer.principal, desired) != RoleStatus::Removed;
            let change = RiskyChange {
                confirmation: Confirmation::TransferChain { from_group, to_group },
                impact: format!(
                    "{name} is for failed records of the group {from_group}, which the group {to_group} would consume"
                ),
                is_drift: false,
            };
            let is_in_use = |lookup: &mut OffsetLookup<'a>| {
                if is_retiring { Some(true) } else { lookup.has_records(name, state.partition_count) }
            };
            let is_permitted = match (is_rename, is_pending) {
                (true, true) => false,
                (true, false) if is_same_account && constraints.renamed_groups.contains(to_group) => true,
                _ => self.permit_or_hold(change, is_in_use) && !is_pending,
            };
            if !is_permitted {
                constraints.withheld_acls.extend(consumer.build_acls(name));
                return;
            }
            if !is_same_account {
                constraints.transferred_acls.extend(previous_acls);
            }
        }
        if let Some(owned) = self.intent.topics.get_mut(name) {
            owned.consumer = Some(consumer.clone());
        }
    }
}
