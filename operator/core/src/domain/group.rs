//! The members and the offsets of a group of any type: classic, consumer, share or streams.

use std::collections::{BTreeMap, BTreeSet};

/// Selects groups to describe.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupQuery {
    /// Every group in the cluster that has offsets or members on this topic.
    ReadersOf(String),
    /// Exactly one group. If Kafka doesn't know it, it has neither offsets nor members.
    Named(String),
}

/// Offsets by partition index.
pub type PartitionOffsets = BTreeMap<i32, i64>;

/// The observed state of one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedGroup {
    pub name: String,
    pub membership: GroupMembership,
    /// By topic: the committed offsets, or a share group's start offsets.
    pub offsets: BTreeMap<String, PartitionOffsets>,
}

/// Whether a group has members, and what they consume.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GroupMembership {
    #[default]
    Empty,
    Subscribed(BTreeSet<String>),
    /// It may have members on any topic: it is rebalancing, or its protocol doesn't show its subscription.
    Unknown,
}

impl ObservedGroup {
    pub fn has_members_on(&self, topic: &str) -> bool {
        match &self.membership {
            GroupMembership::Empty => false,
            GroupMembership::Subscribed(topics) => topics.contains(topic),
            GroupMembership::Unknown => true,
        }
    }

    /// Whether [`GroupQuery::ReadersOf`] selects this group for `topic`.
    pub fn is_reader_of(&self, topic: &str) -> bool {
        self.offsets.contains_key(topic) || self.membership != GroupMembership::Unknown && self.has_members_on(topic)
    }

    pub fn find_offset(&self, topic: &str, partition: i32) -> Option<i64> {
        self.offsets.get(topic)?.get(&partition).copied()
    }
}
