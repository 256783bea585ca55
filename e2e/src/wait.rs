//! Polls for a condition.

use std::time::{Duration, Instant};

/// Far longer than any operation should take, so that only a real fault fails a test. `WEIR_TEST_TIMEOUT` overrides it,
/// in seconds.
pub fn get_timeout() -> Duration {
    Duration::from_secs(std::env::var("WEIR_TEST_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok()).unwrap_or(120))
}

/// Calls `check` until it returns `Ok`. Returns the last error after the timeout.
pub fn wait_until<T>(mut check: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Err(_) if start.elapsed() < get_timeout() => {
                std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)))
            }
            result => return result,
        }
    }
}
