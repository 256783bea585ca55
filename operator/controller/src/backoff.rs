//! The delays between attempts of an I/O operation that is retried without a limit.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// An endless sequence of delays that double up to a maximum, without jitter.
pub struct RetryBackoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl RetryBackoff {
    pub fn new(initial_delay: Duration, max_delay: Duration) -> Self {
        let builder =
            ExponentialBuilder::new().with_min_delay(initial_delay).with_max_delay(max_delay).without_max_times();
        Self { builder, delays: builder.build() }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the backoff has no limit on attempts")
    }

    /// Starts again from the initial delay.
    pub fn reset(&mut self) {
        self.delays = self.builder.build();
    }
}

impl Iterator for RetryBackoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.delays.next()
    }
}

impl kube::runtime::utils::Backoff for RetryBackoff {
    fn reset(&mut self) {
        Self::reset(self);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_maximum_until_a_reset() {
        let mut backoff = RetryBackoff::new(Duration::from_millis(250), Duration::from_secs(5));
        assert_eq!([(); 7].map(|()| backoff.next_delay().as_millis()), [250, 500, 1_000, 2_000, 4_000, 5_000, 5_000]);
        backoff.reset();
        assert_eq!(backoff.next_delay().as_millis(), 250);
    }
}
