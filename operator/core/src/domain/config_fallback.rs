//! The topic configs that weir sets although a manifest may not declare them, and the requests to try without them.

use std::fmt;

use super::topic_config::{
    MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, RETENTION_MS, TIMESTAMP_TYPE, UNCLEAN_LEADER_ELECTION,
};
use super::{Change, Failure, FailureKind};

/// The configs for which weir has a default value. If there is a choice, an earlier key is omitted first.
const DEFAULTED_KEYS: [&str; 6] =
    [MAX_MESSAGE_BYTES, TIMESTAMP_TYPE, RETENTION_BYTES, MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION, RETENTION_MS];

/// A subset of the configs for which weir has a default value. Collecting into it drops every other key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DefaultedKeys(u8);

impl DefaultedKeys {
    pub const ALL: Self = Self((1 << DEFAULTED_KEYS.len()) - 1);

    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        DEFAULTED_KEYS.into_iter().enumerate().filter(move |(index, _)| self.0 >> index & 1 == 1).map(|(_, key)| key)
    }

    pub fn contains(self, key: &str) -> bool {
        self.iter().any(|member| member == key)
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    pub fn filter(self, predicate: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|key| predicate(key)).collect()
    }

    /// Whether a stream can be Ready although the broker ignores `key`, if `self` has its undeclared keys. A broker
    /// that replicates by quorum has no ISR, so the two ISR configs qualify even if they are declared.
    pub fn may_be_ignored(self, key: &str) -> bool {
        self.contains(key) || [MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION].contains(&key)
    }
}

impl<Key: AsRef<str>> FromIterator<Key> for DefaultedKeys {
    fn from_iter<Keys: IntoIterator<Item = Key>>(keys: Keys) -> Self {
        let indexes = keys.into_iter().filter_map(|key| DEFAULTED_KEYS.iter().position(|known| *known == key.as_ref()));
        Self(indexes.fold(0, |bits, index| bits | 1 << index))
    }
}

impl fmt::Display for DefaultedKeys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.iter()).join(", "))
    }
}

/// Finds the fewest defaulted configs without which the broker accepts a change that it has rejected. The caller sends
/// each candidate with `validateOnly`. A policy can also require a config, so every subset is a candidate.
pub struct FallbackSearch<'a> {
    change: &'a Change,
    /// The key sets that are not tried yet. The next one is last.
    omissions: Vec<DefaultedKeys>,
    failure: Failure,
}

impl<'a> FallbackSearch<'a> {
    /// `failure` is the result of `change`. There is no candidate unless it is a rejection.
    pub fn new(change: &'a Change, failure: Failure) -> Self {
        let assigned_keys: DefaultedKeys = match change {
            _ if failure.kind != FailureKind::Rejected => DefaultedKeys::default(),
            Change::CreateTopic(new_topic) => new_topic.config.keys().collect(),
            Change::AlterTopicConfigs { config, .. } => {
                config.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| key).collect()
            }
            _ => DefaultedKeys::default(),
        };
        let subsets = (1..=DefaultedKeys::ALL.0).map(DefaultedKeys).filter(|keys| keys.is_subset(assigned_keys));
        let mut omissions = Vec::from_iter(subsets);
        omissions.sort_by_key(|keys| std::cmp::Reverse((keys.0.count_ones(), keys.0)));
        Self { change, omissions, failure }
    }

    /// The change to validate next, or `None` if the search is complete.
    pub fn next_candidate(&mut self) -> Option<Change> {
        let omitted_keys = *self.omissions.last()?;
        let mut candidate = self.change.clone();
        match &mut candidate {
            Change::CreateTopic(new_topic) => new_topic.config.retain(|key, _| !omitted_keys.contains(key)),
            Change::AlterTopicConfigs { config, .. } => {
                config.retain(|key, _| !omitted_keys.contains(key));
                // A policy may reject even an empty request, which weir never sends.
                if config.is_empty() {
                    self.record_result(Ok(()));
                    return None;
                }
            }
            _ => {}
        }
        Some(candidate)
    }

    /// Takes the broker's result for the last candidate.
    pub fn record_result(&mut self, result: Result<(), Failure>) {
        let Some(omitted_keys) = self.omissions.pop() else { return };
        match result {
            Ok(()) => self.failure.kind = FailureKind::ConfigsRejected(omitted_keys),
            Err(failure) if failure.kind != FailureKind::Rejected => self.failure = failure,
            // A broker reports only the first violation, which may not be the one that the user has to fix.
            Err(failure) if self.omissions.is_empty() && failure.message != self.failure.message => {
                self.failure.message += &format!("; without {omitted_keys}: {failure}");
            }
            Err(_) => return,
        }
        self.omissions.clear();
    }

    /// The result of the change. Its kind is `ConfigsRejected` if the broker accepted a candidate.
    pub fn into_failure(self) -> Failure {
        self.failure
    }
}
