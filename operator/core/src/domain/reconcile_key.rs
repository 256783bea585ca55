//! The key by which objects are reconciled and their ownership records are stored.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::ServiceAccountId;

const ACCOUNT_PREFIX: &str = "account/";
const SUBSCRIPTION_PREFIX: &str = "subscription/";
const STREAM_PREFIX: &str = "topic/";

/// The unit of reconciliation: the Kafka name that an object claims. Its `Display` is the key of the object's record in
/// the ledger, and keys are ordered bytewise by that text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReconcileKey {
    /// `<service account>@<namespace>`.
    Account(Arc<NamePair>),
    /// `<topic>/<group>`.
    Subscription(Arc<NamePair>),
    /// The main topic.
    Stream(Arc<str>),
    /// Any other key of the ledger topic, such as one that a newer release has written.
    Unknown(Arc<str>),
}

/// Two names, stored with their separator. A tuple would sort differently: `a/x` follows `a.b/x`, but `a` precedes
/// `a.b`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NamePair {
    text: Box<str>,
    separator_index: usize,
}

impl NamePair {
    /// Splits `text` at its first `separator`, which must be ASCII. Without one, the second name is empty.
    fn new(text: String, separator: char) -> Arc<Self> {
        Arc::new(Self { separator_index: text.find(separator).unwrap_or(text.len()), text: text.into() })
    }

    pub fn as_tuple(&self) -> (&str, &str) {
        (&self.text[..self.separator_index], self.text.get(self.separator_index + 1..).unwrap_or_default())
    }
}

impl ReconcileKey {
    pub fn for_stream(topic: &str) -> Self {
        Self::Stream(topic.into())
    }

    pub fn for_subscription(topic: &str, group: &str) -> Self {
        Self::Subscription(NamePair::new([topic, "/", group].concat(), '/'))
    }

    pub fn for_account(account: &ServiceAccountId) -> Self {
        Self::Account(NamePair::new([&account.name, "@", &account.namespace].concat(), '@'))
    }

    /// The inverse of `Display`.
    pub fn from_ledger_key(text: &str) -> Self {
        if let Some(topic) = text.strip_prefix(STREAM_PREFIX) {
            Self::for_stream(topic)
        } else if let Some(name) = text.strip_prefix(SUBSCRIPTION_PREFIX).filter(|name| name.contains('/')) {
            Self::Subscription(NamePair::new(name.to_owned(), '/'))
        } else if let Some(name) = text.strip_prefix(ACCOUNT_PREFIX).filter(|name| name.contains('@')) {
            Self::Account(NamePair::new(name.to_owned(), '@'))
        } else {
            Self::Unknown(text.into())
        }
    }

    /// The inverse of [`Self::name`]. This is unambiguous because Kafka and Kubernetes names contain neither `/` nor
    /// `@`.
    pub fn from_name(name: &str) -> Self {
        match (name.split_once('/'), name.split_once('@')) {
            (Some((topic, group)), _) => Self::for_subscription(topic, group),
            (None, Some((name, namespace))) => Self::for_account(&ServiceAccountId::new(namespace, name)),
            (None, None) => Self::for_stream(name),
        }
    }

    /// The key without its kind prefix, as confirmation tokens spell it.
    pub fn name(&self) -> &str {
        match self {
            Self::Account(pair) | Self::Subscription(pair) => &pair.text,
            Self::Stream(text) | Self::Unknown(text) => text,
        }
    }

    fn prefix(&self) -> &'static str {
        match self {
            Self::Account(_) => ACCOUNT_PREFIX,
            Self::Subscription(_) => SUBSCRIPTION_PREFIX,
            Self::Stream(_) => STREAM_PREFIX,
            Self::Unknown(_) => "",
        }
    }

    /// The topic, if this is a stream's key.
    pub fn as_stream(&self) -> Option<&str> {
        if let Self::Stream(topic) = self { Some(topic) } else { None }
    }

    /// The topic and the group, if this is a subscription's key.
    pub fn as_subscription(&self) -> Option<(&str, &str)> {
        if let Self::Subscription(pair) = self { Some(pair.as_tuple()) } else { None }
    }

    /// The service account's name, if this is an account's key.
    pub fn as_account(&self) -> Option<&str> {
        if let Self::Account(pair) = self { Some(pair.as_tuple().0) } else { None }
    }

    /// The main topic, if this is a stream's key or a subscription's.
    pub fn main_topic(&self) -> Option<&str> {
        match self {
            Self::Stream(topic) => Some(topic),
            Self::Subscription(pair) => Some(pair.as_tuple().0),
            Self::Account(_) | Self::Unknown(_) => None,
        }
    }

    /// The key of the subscribed stream, if this is a subscription's key.
    pub fn to_stream_key(&self) -> Option<Self> {
        self.as_subscription().map(|(topic, _)| Self::for_stream(topic))
    }

    /// The range that contains the keys of all subscriptions to `topic`.
    pub fn subscription_range(topic: &str) -> Range<Self> {
        // `0` follows `/` in ASCII.
        Self::for_subscription(topic, "")..Self::Subscription(NamePair::new([topic, "0"].concat(), '/'))
    }
}

impl fmt::Display for ReconcileKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.prefix(), self.name())
    }
}

impl Ord for ReconcileKey {
    fn cmp(&self, other: &Self) -> Ordering {
        if std::mem::discriminant(self) == std::mem::discriminant(other) {
            return self.name().cmp(other.name());
        }
        let [left, right] = [self, other].map(|key| key.prefix().bytes().chain(key.name().bytes()));
        left.cmp(right)
    }
}

impl PartialOrd for ReconcileKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
