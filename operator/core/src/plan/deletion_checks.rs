//! The checks before a deleted object's topics are deleted in Production. They cover every group in the cluster that
//! has offsets or members on one of the topics.

use weir_crds::TopicRole;

use super::impact::{LossScope, assess_impact};
use super::planner::Planner;
use crate::domain::{ObservedGroup, OffsetSpec};
use crate::ledger::OffsetSnapshot;

/// The name and partition count of a topic that exists and that weir owns.
pub(super) type ExistingTopic<'a> = (&'a String, i32);

impl<'a> Planner<'a> {
    /// The end offsets of `topics`, and the offsets that their readers have committed. `None` while a lookup has no
    /// result; the error is the message of a failure that no retry can fix.
    pub(super) fn take_offset_snapshot(
        &mut self,
        topics: &[ExistingTopic<'a>],
    ) -> Option<Result<OffsetSnapshot, String>> {
        // Every lookup runs before any result is checked, so that one query has all that are missing.
        let results = Vec::from_iter(topics.iter().map(|(topic, partition_count)| {
            (
                *topic,
                self.lookup.sum_offsets(OffsetSpec::Latest, topic, *partition_count),
                self.lookup.list_readers(topic),
            )
        }));
        let mut failures = self.plan.failures().iter().chain(self.lookup.failures());
        if let Some(failure) = failures.find(|failure| failure.is_permanent()) {
            return Some(Err(failure.to_string()));
        }
        let mut snapshot = OffsetSnapshot::default();
        for (topic, end_offset_sum, readers) in results {
            snapshot.end_offsets.insert(topic.clone(), end_offset_sum?);
            let readers = match readers? {
                Ok(readers) => readers,
                Err(failure) => return Some(Err(failure.to_string())),
            };
            for (group, offsets) in readers.iter().filter_map(|group| Some((&group.name, group.offsets.get(topic)?))) {
                snapshot
                    .committed_offsets
                    .entry(group.clone())
                    .or_default()
                    .insert(topic.clone(), offsets.values().sum());
            }
        }
        (!self.plan.has_observation_failed()).then_some(Ok(snapshot))
    }

    /// Finds the first reason to keep `topics`, whose offsets were `baseline` when the grace period started. The outer
    /// `None` means that a lookup has no result.
    pub(super) fn find_reason_to_retain(
        &mut self,
        baseline: &OffsetSnapshot,
        topics: &[ExistingTopic<'a>],
    ) -> Option<Option<String>> {
        let current = self.take_offset_snapshot(topics);
        let reasons = Vec::from_iter(topics.iter().map(|topic| self.find_dependent_reader(*topic)));
        match current?.map(|current| find_offset_change(baseline, &current)) {
            Ok(None) => Some(Option::<Vec<_>>::from_iter(reasons)?.into_iter().flatten().next()),
            Ok(Some(reason)) | Err(reason) => Some(Some(reason)),
        }
    }

    /// Describes a group with members or unread records on the topic, or the records of a retry topic or DLQ.
    fn find_dependent_reader(&mut self, (topic, partition_count): ExistingTopic<'a>) -> Option<Option<String>> {
        let target = self.build_impact_target(topic, partition_count);
        let impact = assess_impact(&mut self.lookup, &target, LossScope::All);
        // A declared group that is rebalancing shows no subscription, and may have no offsets yet.
        let declared_groups = self.lookup.get_groups(target.declared_groups.iter().copied());
        let readers = self.lookup.list_readers(topic)?.unwrap_or_default();
        let has_members = |group: &&ObservedGroup| group.has_members_on(topic);
        if let Some(group) = readers.iter().chain(declared_groups?).find(has_members) {
            return Some(Some(format!("the group {} had members", group.name)));
        }
        let impact = impact?;
        let is_main_topic = self.previous.topics.get(topic).is_some_and(|owned| owned.role == TopicRole::Main);
        Some(match impact.describe_readers() {
            _ if !is_main_topic && impact.deleted.max > 0 => Some(format!("{topic} contained records")),
            readers => readers.map(|readers| format!("on {topic}, {readers}")),
        })
    }
}

/// Describes the first write or offset commit between `baseline` and `current`.
fn find_offset_change(baseline: &OffsetSnapshot, current: &OffsetSnapshot) -> Option<String> {
    for (topic, end_offsets) in &current.end_offsets {
        if baseline.end_offsets.get(topic).unwrap_or(&0) != end_offsets {
            return Some(format!("{topic} was written to during the grace period"));
        }
    }
    for (group, offsets_by_topic) in &current.committed_offsets {
        for (topic, offsets) in offsets_by_topic {
            if baseline.committed_offsets.get(group).and_then(|topics| topics.get(topic)).unwrap_or(&0) != offsets {
                return Some(format!("the group {group} committed offsets during the grace period"));
            }
        }
    }
    None
}
