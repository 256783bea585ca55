//! The exponential backoff between attempts to reconcile a key.

use jiff::SignedDuration;

use crate::domain::FailureKind;

/// Bounds the shift. Every delay reaches its maximum with fewer doublings.
const MAX_DOUBLINGS: u32 = 16;

/// The number of consecutive failed attempts for one key.
#[derive(Default)]
pub(super) struct Backoff {
    failure_count: u32,
    last_failure_kind: Option<FailureKind>,
}

impl Backoff {
    pub fn failure_count(&self) -> u32 {
        self.failure_count
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn was_throttled(&self) -> bool {
        self.last_failure_kind == Some(FailureKind::Throttled)
    }

    /// Counts a failure and returns the delay before the next attempt. Transient errors get short delays, and errors
    /// that need an administrator get longer ones.
    pub fn record_failure(&mut self, failure_kind: FailureKind) -> SignedDuration {
        let (initial_millis, max_millis) = match failure_kind {
            FailureKind::Unavailable | FailureKind::Retriable | FailureKind::TopicAlreadyExists => (250, 10_000),
            FailureKind::Unauthorized(_) | FailureKind::SecretForbidden | FailureKind::NoAuthorizer => (1_000, 30_000),
            FailureKind::Throttled => (1_000, 10_000),
            FailureKind::Rejected | FailureKind::ConfigsRejected(_) | FailureKind::TopicNameCollision => {
                (5_000, 300_000)
            }
        };
        let doubling_count = self.failure_count.min(MAX_DOUBLINGS);
        self.failure_count += 1;
        self.last_failure_kind = Some(failure_kind);
        SignedDuration::from_millis(max_millis.min(initial_millis << doubling_count))
    }
}
