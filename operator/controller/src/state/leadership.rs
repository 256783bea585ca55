//! Whether this replica is the leader, and until when it may write. Only leader election updates it.

use std::time::Instant;

use tokio::sync::watch;

/// A cloneable handle to this replica's leadership.
#[derive(Clone, Default)]
pub struct Leadership(watch::Sender<LeadershipState>);

/// The value behind [`Leadership`].
#[derive(Default)]
pub struct LeadershipState {
    /// The number of times that this replica has acquired the Lease.
    term_count: u64,
    /// `None` on a standby.
    write_deadline: Option<Instant>,
}

impl Leadership {
    /// The write fence, which every write checks first. It closes at the deadline even if leader election is stalled.
    pub fn allows_writes(&self) -> bool {
        self.0.borrow().write_deadline.is_some_and(|deadline| Instant::now() < deadline)
    }

    /// The current term number, or `None` on a standby. Each acquisition has a new number, so a reader detects a loss
    /// of leadership even if it misses the intermediate `None`.
    pub fn term(&self) -> Option<u64> {
        let state = self.0.borrow();
        state.write_deadline.map(|_| state.term_count)
    }

    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// Returns a receiver that is notified when a term starts or ends, and not on a renewal.
    pub fn subscribe_to_term(&self) -> watch::Receiver<LeadershipState> {
        self.0.subscribe()
    }

    /// Allows writes until `deadline`. Returns whether that starts a term.
    pub fn extend_term(&self, deadline: Instant) -> bool {
        self.0.send_if_modified(|state| {
            let is_new_term = state.write_deadline.replace(deadline).is_none();
            state.term_count += u64::from(is_new_term);
            is_new_term
        })
    }

    /// Blocks writes immediately. Returns whether this replica was the leader.
    pub fn end_term(&self) -> bool {
        self.0.send_if_modified(|state| state.write_deadline.take().is_some())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_fence_closes_at_the_deadline_and_a_renewal_keeps_the_term() {
        let (leadership, future) = (Leadership::default(), Instant::now() + Duration::from_secs(3_600));
        let get_state = || (leadership.term(), leadership.allows_writes());
        assert_eq!(get_state(), (None, false));
        assert!(leadership.extend_term(future));
        assert_eq!(get_state(), (Some(1), true));

        let receiver = leadership.subscribe_to_term();
        assert!(!leadership.extend_term(Instant::now()));
        assert_eq!((get_state(), receiver.has_changed().unwrap()), ((Some(1), false), false));

        assert!(leadership.end_term());
        assert_eq!((get_state(), receiver.has_changed().unwrap()), ((None, false), true));
        assert!(leadership.extend_term(future));
        assert_eq!(get_state(), (Some(2), true));
    }
}
