//! What a change costs one topic: the records that would go, and the groups that haven't read them. Holds, `weir plan`
//! and the checks before a deletion all use [`assess_impact`].

use std::collections::BTreeSet;

use super::offset_lookup::OffsetLookup;
use crate::domain::text::join_limited;
use crate::domain::{Failure, ObservedGroup, OffsetSpec, PartitionRange, RecordCount};

const MAX_LISTED_GROUPS: usize = 10;

/// Which records of a topic a change deletes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LossScope {
    All,
    /// The records that are older than this many milliseconds. Kafka deletes only from the start of a partition, so a
    /// record behind a younger one counts as equally young.
    OlderThan(i64),
    /// Any of them. Which ones depends on their keys, on segment sizes or on remote storage.
    Unknown,
}

/// A topic, and the groups that the manifests declare on it. Those count as readers even before their first commit.
pub(super) struct ImpactTarget<'a> {
    pub topic: &'a str,
    pub partition_count: i32,
    pub declared_groups: BTreeSet<&'a str>,
}

/// The cost of one change to one topic.
#[derive(Debug, Default)]
pub(super) struct Impact {
    pub deleted: RecordCount,
    /// The topic may have a record, even if the change deletes none now.
    pub has_records: bool,
    /// The groups with unread records that the change deletes or puts at risk, each with their count.
    pub unread: Vec<(String, RecordCount)>,
    /// Why the topic's readers are unknown, if no retry can fix that.
    pub reader_failure: Option<Failure>,
}

impl Impact {
    /// Whether the change is certain to delete no record now, and to put no unread record at risk.
    pub fn is_harmless(&self) -> bool {
        self.deleted.max == 0 && self.unread.is_empty() && self.reader_failure.is_none()
    }

    /// Describes the readers that are affected, or returns `None` if there are none.
    pub fn describe_readers(&self) -> Option<String> {
        let describe = |(group, count): &(String, RecordCount)| {
            format!("the group {group} has {}", count.format_with_noun("unread record"))
        };
        let unread =
            (!self.unread.is_empty()).then(|| join_limited(self.unread.iter().map(describe), MAX_LISTED_GROUPS, ", "));
        self.reader_failure.as_ref().map(Failure::to_string).or(unread)
    }
}

/// Returns `None` while a lookup has no result. An empty topic needs only its offsets.
///
/// A shorter retention puts at risk every unread record of a group that has no member on the topic. For a running
/// group, it is the unread records that have used half of the new retention.
pub(super) fn assess_impact(
    lookup: &mut OffsetLookup<'_>,
    target: &ImpactTarget<'_>,
    scope: LossScope,
) -> Option<Impact> {
    let (topic, partition_count) = (target.topic, target.partition_count);
    let specs = [OffsetSpec::Earliest, OffsetSpec::LastStable, OffsetSpec::Latest];
    let [starts, stable_ends, ends] = lookup.get_offsets(specs, topic, partition_count)?;
    if starts.iter().zip(ends).all(|(start, end)| start >= end) {
        return Some(Impact::default());
    }
    let readers = lookup.list_readers(topic);
    let [deleted_ends, risk_ends] = match scope {
        LossScope::All | LossScope::Unknown => [ends.to_vec(), ends.to_vec()],
        LossScope::OlderThan(age_ms) => {
            let specs = [age_ms, age_ms / 2].map(OffsetSpec::MaxAgeMs);
            // -1 means that no record is that young.
            let replace_missing = |(offset, end): (&i64, &i64)| if *offset < 0 { *end } else { *offset };
            let first_young_offsets = lookup.get_offsets(specs, topic, partition_count)?;
            first_young_offsets.map(|offsets| offsets.iter().zip(ends).map(replace_missing).collect())
        }
    };
    let (readers, reader_failure) = readers?.map_or_else(|failure| (&[][..], Some(failure)), |readers| (readers, None));
    let is_reader = |name: &str| readers.iter().any(|group| group.name == name);
    let idle_names = target.declared_groups.iter().filter(|name| reader_failure.is_none() && !is_reader(name));
    let idle_groups =
        Vec::from_iter(idle_names.map(|name| ObservedGroup { name: (*name).to_owned(), ..Default::default() }));

    let log = PartitionBounds { topic, starts, stable_ends };
    let unread = Vec::from_iter(readers.iter().chain(&idle_groups).map(|group| {
        let limits = if group.has_members_on(topic) { &risk_ends } else { ends };
        Some((group.name.clone(), log.count_unread(lookup, &[group], limits)?))
    }));
    let deleted = log.count_unread(lookup, &[], &deleted_ends)?;
    let mut unread: Vec<(String, RecordCount)> = unread.into_iter().collect::<Option<_>>()?;
    unread.retain(|(_, count)| count.max > 0);
    let deleted = if scope == LossScope::Unknown { RecordCount { min: 0, ..deleted } } else { deleted };
    Some(Impact { deleted, has_records: true, unread, reader_failure })
}

/// Counts the records of `topic` that none of `groups` has committed.
pub(super) fn count_unread_records(
    lookup: &mut OffsetLookup<'_>,
    topic: &str,
    partition_count: i32,
    groups: &[&ObservedGroup],
) -> Option<RecordCount> {
    let specs = [OffsetSpec::Earliest, OffsetSpec::LastStable, OffsetSpec::Latest];
    let [starts, stable_ends, ends] = lookup.get_offsets(specs, topic, partition_count)?;
    PartitionBounds { topic, starts, stable_ends }.count_unread(lookup, groups, ends)
}

/// The log start offset and the last stable offset of each partition of `topic`.
struct PartitionBounds<'a> {
    topic: &'a str,
    starts: &'a [i64],
    stable_ends: &'a [i64],
}

impl PartitionBounds<'_> {
    /// Counts the records before `limits` that none of `groups` has committed. The offsets from an open transaction
    /// on can't be read yet, so they add to the upper bound.
    fn count_unread(
        &self,
        lookup: &mut OffsetLookup<'_>,
        groups: &[&ObservedGroup],
        limits: &[i64],
    ) -> Option<RecordCount> {
        let (mut bounds, mut unstable_count) = (Vec::new(), 0);
        for (partition, ((start, stable_end), limit)) in (0..).zip(self.starts.iter().zip(self.stable_ends).zip(limits))
        {
            let next_offset =
                groups.iter().filter_map(|group| group.find_offset(self.topic, partition)).fold(*start, i64::max);
            bounds.push((next_offset, *stable_end.min(limit)));
            unstable_count += (limit - next_offset.max(*stable_end)).max(0);
        }
        Some(
            lookup.count_records(PartitionRange::list(self.topic, bounds))?
                + RecordCount { min: 0, max: unstable_count },
        )
    }
}
