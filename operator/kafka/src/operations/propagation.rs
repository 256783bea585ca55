//! Polls brokers until a change that the KRaft controller has committed is visible in their metadata.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::admin::RequestOptions;

/// A broker that creates thousands of partition logs is slow to apply the ACL records that follow them.
pub(crate) const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(30);
/// The error message for a change that exceeds [`PROPAGATION_TIMEOUT`].
pub(crate) const NOT_PROPAGATED_MESSAGE: &str =
    "the Kafka controller accepted the change, but it is not yet visible on every broker";
/// The timeout of a request to one specific broker. It is short because a broker that has just crashed stays in the
/// cluster metadata for several seconds.
const SINGLE_BROKER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Returns the request options that address each broker in `broker_ids`.
pub(crate) fn build_broker_options(broker_ids: &[i32]) -> Vec<RequestOptions> {
    broker_ids
        .iter()
        .map(|broker_id| RequestOptions { timeout: SINGLE_BROKER_TIMEOUT, broker_id: Some(*broker_id), is_probe: true })
        .collect()
}

/// Polls all brokers concurrently until each has passed the checks `0..check_count`, in that order, or until
/// [`PROPAGATION_TIMEOUT`].
///
/// `run_check` takes the options that address one broker and a check index. It returns whether the change is visible,
/// or `None` if the broker does not respond. Such a broker is ignored, because it serves no client either.
///
/// Returns `true` if at least one broker responded and every broker that responded passed all checks.
pub(crate) async fn wait_for_all_brokers<F: Future<Output = Option<bool>>>(
    broker_ids: &[i32],
    check_count: usize,
    run_check: impl Fn(RequestOptions, usize) -> F,
) -> bool {
    let run_check = &run_check;
    let poll_broker = |options: RequestOptions| async move {
        let backoff = PollBackoff::new();
        for check_index in 0..check_count {
            while !run_check(options, check_index).await? {
                if !backoff.sleep_unless_expired(PROPAGATION_TIMEOUT).await {
                    return Some(false);
                }
            }
        }
        Some(true)
    };
    let results = join_all(build_broker_options(broker_ids).into_iter().map(poll_broker)).await;
    results.contains(&Some(true)) && !results.contains(&Some(false))
}

/// A poll interval proportional to the elapsed time: a broker usually lags by a millisecond, and sometimes by seconds.
pub(crate) struct PollBackoff {
    started_at: Instant,
}

impl PollBackoff {
    pub fn new() -> Self {
        Self { started_at: Instant::now() }
    }

    /// Sleeps for one poll interval and returns `true`, or returns `false` immediately if `timeout` has elapsed.
    pub async fn sleep_unless_expired(&self, timeout: Duration) -> bool {
        let elapsed = self.started_at.elapsed();
        if elapsed >= timeout {
            return false;
        }
        sleep((elapsed / 8).min(MAX_POLL_INTERVAL)).await;
        true
    }
}
