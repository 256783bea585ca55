//! Plans the replacement of one consumer group by another. With `previousGroup`, the new group gets the offsets of the
//! old one before its ACLs. Without it, a replacement that would lose the offsets is held.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::acls::AclConstraints;
use crate::desired::{ResolvedConsumer, resolve_stream};
use crate::domain::{
    AclOperation, Change, Confirmation, DesiredState, ObservedGroup, PartitionOffsets, ResourceClaim, ResourcePattern,
    ResourceType,
};
use crate::ledger::{OwnershipRecord, PendingGroup};
use crate::plan::planner::{Planner, RiskyChange};

/// The service is down between the end of the previous group and the grant of the new one, so that is polled.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(2);

/// A topic, and the groups between which its offsets are copied.
struct OffsetCopy<'a> {
    topic: String,
    source: &'a ObservedGroup,
    target: &'a ObservedGroup,
}

impl<'a> Planner<'a> {
    pub(in crate::plan) fn plan_group_renames(&mut self, desired: &DesiredState, constraints: &mut AclConstraints) {
        let (previous, spec) = (self.previous, self.intent.spec.clone());
        self.intent.pending_groups.clear();
        let has_other_groups = |record: &OwnershipRecord| self.is_replaced(record) || !record.retiring_acls.is_empty();
        let may_replace_group = !previous.claims.is_empty()
            || spec.consumers().iter().any(|consumer| consumer.previous_group.is_some())
            || self.list_related_records().any(has_other_groups);
        let is_unchanged =
            previous.spec == spec && previous.pending_groups.is_empty() && desired.claims.is_subset(&previous.claims);
        if !may_replace_group || is_unchanged {
            return;
        }
        let (namespace, context) = (self.intent.owner.namespace.clone(), self.context);
        let Some(stream) = resolve_stream(&spec, &namespace, context.cluster, context.ownership) else { return };
        let previous_groups = BTreeSet::from_iter(previous.spec.groups());
        for consumer in &stream.consumers {
            let resource = ResourcePattern::group(consumer.group);
            let claim = ResourceClaim { resource, account: consumer.grantee.account.clone() };
            let is_established = previous.claims.contains(&claim)
                && previous_groups.contains(consumer.group)
                && !previous.pending_groups.contains_key(consumer.group);
            if is_established || !desired.claims.contains(&claim) {
                continue;
            }
            let pending = match &consumer.spec.previous_group {
                Some(previous_group) => self.plan_offset_copies(consumer, previous_group, stream.topic),
                None => self.hold_group_replacement(consumer, stream.topic, desired),
            };
            let Some(pending) = pending else {
                constraints
                    .renamed_groups
                    .extend(consumer.spec.previous_group.is_some().then(|| consumer.group.to_owned()));
                continue;
            };
            self.intent.pending_groups.insert(consumer.group.to_owned(), pending);
            let retry_groups = consumer.chain_topics().map(|topic| consumer.format_retry_group(topic));
            let groups = retry_groups.chain([consumer.group.to_owned()]).map(|group| ResourcePattern::group(&group));
            constraints
                .withheld_acls
                .extend(groups.map(|group| group.allow(&consumer.grantee.principal, AclOperation::Read)));
        }
    }

    /// Holds a new group that has no offsets on `topic`, if its account gives up one that has.
    fn hold_group_replacement(
        &mut self,
        consumer: &ResolvedConsumer<'_>,
        topic: &str,
        desired: &DesiredState,
    ) -> Option<PendingGroup> {
        let candidates = self.list_abandoned_groups(consumer, desired);
        let build_pending = |group: &str| Some(PendingGroup { previous_group: group.to_owned(), is_copied: false });
        let first_candidate = *candidates.first()?;
        let (Some(new_group), Some(old_groups)) =
            (self.lookup.get_group(consumer.group), self.lookup.get_groups(candidates))
        else {
            return build_pending(first_candidate);
        };
        let has_offsets = |group: &ObservedGroup| group.offsets.contains_key(topic);
        let old_group = old_groups.into_iter().find(|group| has_offsets(group) && !has_offsets(new_group))?;
        let (from_group, to_group) = (old_group.name.as_str(), consumer.group);
        let impact = format!(
            "the group {to_group} replaces {from_group} and has no offsets on {topic}, so it would process every \
             record again or skip the unread ones; set `previousGroup: {from_group}` to copy the offsets"
        );
        let change =
            RiskyChange { confirmation: Confirmation::ReplaceGroup { from_group, to_group }, impact, is_drift: false };
        if self.permit_or_hold(change, |_| Some(true)) { None } else { build_pending(from_group) }
    }

    /// The groups that the consumer's account has on this stream and that no manifest declares any more.
    fn list_abandoned_groups(&self, consumer: &ResolvedConsumer<'_>, desired: &DesiredState) -> BTreeSet<&'a str> {
        let previous = self.previous;
        let is_abandoned_in = |record: &OwnershipRecord, claim: &ResourceClaim| {
            self.is_replaced(record) || record.retiring_acls.keys().any(|acl| acl.resource == claim.resource)
        };
        let related_claims = self
            .list_related_records()
            .flat_map(|record| record.claims.iter().filter(move |claim| is_abandoned_in(record, claim)));
        let claims = previous.claims.iter().chain(related_claims).filter(|claim| {
            claim.resource.resource_type == ResourceType::Group
                && claim.account == consumer.grantee.account
                && !desired.claims.contains(claim)
        });
        let pending_group = previous.pending_groups.get(consumer.group).map(|pending| pending.previous_group.as_str());
        claims.map(|claim| &*claim.resource.name).chain(pending_group).collect()
    }

    /// Whether the object of another key's `record` is deleted, or has just changed its key to this one.
    fn is_replaced(&self, record: &OwnershipRecord) -> bool {
        record.deletion.is_some() || record.owner == self.intent.owner
    }

    /// Plans the next step of copying the offsets of `previous_group`. Returns `None` once the rename is complete.
    fn plan_offset_copies(
        &mut self,
        consumer: &ResolvedConsumer<'_>,
        previous_group: &str,
        topic: &str,
    ) -> Option<PendingGroup> {
        let pending = |is_copied| Some(PendingGroup { previous_group: previous_group.to_owned(), is_copied });
        let Some(copies) = self.list_offset_copies(consumer, previous_group, topic) else { return pending(false) };
        let group = consumer.group;
        // A `previousGroup` that has stayed in the manifest of a restored stream must not move a group that is in use.
        let is_previous_claim = |claim: &ResourceClaim| claim.resource == ResourcePattern::group(previous_group);
        let is_replacing = self.previous.pending_groups.contains_key(group)
            || self
                .list_related_records()
                .chain([self.previous])
                .flat_map(|record| &record.claims)
                .any(is_previous_claim);
        if !is_replacing && copies[0].target.offsets.contains_key(topic) {
            return None;
        }
        if let Some(copy) = copies.iter().find(|copy| copy.source.has_members_on(&copy.topic)) {
            let message = format!(
                "the group {} has members; stop them, and weir copies its offsets to {group}",
                copy.source.name
            );
            self.wait_for_rename(message);
            return pending(false);
        }
        let mut is_copied = true;
        for OffsetCopy { topic, source, target } in copies {
            let source_offsets = source.offsets.get(&topic).into_iter().flatten();
            let newer_offsets =
                source_offsets.filter(|(partition, offset)| target.find_offset(&topic, **partition) < Some(**offset));
            let offsets: PartitionOffsets = newer_offsets.map(|(partition, offset)| (*partition, *offset)).collect();
            if offsets.is_empty() {
                continue;
            }
            is_copied = false;
            if target.membership == Default::default() {
                self.plan.add_change(Change::CommitOffsets { group: target.name.clone(), topic, offsets });
                self.plan.request_requeue();
            } else {
                self.wait_for_rename(format!(
                    "the group {} has members, so its offsets can't be set; stop them",
                    target.name
                ));
            }
        }
        if !is_copied {
            return pending(false);
        }
        // A group's ACL lets it start on all its streams, so it waits until each has its offsets.
        let ownership = self.context.ownership;
        let mut other_keys = ownership.list_group_owners(group).filter(|key| key.main_topic() != Some(topic));
        let other_key = other_keys.find(|key| {
            let record = ownership.get(key).filter(|record| record.deletion.is_none());
            record.and_then(|record| record.pending_groups.get(group)).is_some_and(|pending| !pending.is_copied)
        })?;
        let other_topic = other_key.main_topic().unwrap_or_default();
        self.wait_for_rename(format!("the group {group} doesn't have its offsets on {other_topic} yet"));
        pending(true)
    }

    /// The main topic first, then each topic of the consumer's retry chain.
    fn list_offset_copies(
        &mut self,
        consumer: &ResolvedConsumer<'_>,
        previous_group: &str,
        topic: &str,
    ) -> Option<Vec<OffsetCopy<'a>>> {
        let suffixes =
            [(topic, "")].into_iter().chain(consumer.chain_topics().map(|topic| (&*topic.name, &*topic.suffix)));
        let copies = Vec::from_iter(suffixes.map(|(topic, suffix)| {
            let [source, target] =
                [previous_group, consumer.group].map(|group| self.lookup.get_group(&format!("{group}{suffix}")));
            Some(OffsetCopy { topic: topic.to_owned(), source: source?, target: target? })
        }));
        copies.into_iter().collect()
    }

    fn wait_for_rename(&mut self, message: String) {
        self.plan.add_rename_blocker(message);
        self.plan.request_requeue_at(self.context.now + POLL_INTERVAL);
    }
}
