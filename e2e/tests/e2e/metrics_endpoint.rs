//! An operator's `/metrics` endpoint, for tests that wait on the state of one replica.

use anyhow::{Result, ensure};
use weir_e2e::http_client::http_get;
use weir_e2e::process::find_free_port;
use weir_e2e::wait::wait_until;

/// A loopback address for `--metrics-address`, and a client for the metrics served there.
pub struct MetricsEndpoint {
    address: String,
}

impl MetricsEndpoint {
    /// Reserves a port. Nothing listens on it until an operator is started with [`Self::arguments`].
    pub fn new() -> Self {
        Self { address: format!("127.0.0.1:{}", find_free_port()) }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The arguments that make `weir run` serve this endpoint.
    pub fn arguments(&self) -> [&str; 2] {
        ["--metrics-address", &self.address]
    }

    pub fn scrape(&self) -> Result<String> {
        http_get(&self.address, "/metrics")
    }

    /// Returns the value of the first sample of the metric `name`, or `None` if there is none or the scrape fails.
    pub fn get_sample(&self, name: &str) -> Option<f64> {
        let scrape = self.scrape().ok()?;
        let sample = scrape.lines().find(|line| line.split(['{', ' ']).next() == Some(name))?;
        sample.rsplit(' ').next()?.parse().ok()
    }

    /// Waits until the first sample of the metric `name` equals `expected`, and panics on timeout.
    #[track_caller]
    pub fn wait_for_sample(&self, name: &str, expected: f64) {
        wait_until(|| {
            let actual = self.get_sample(name);
            ensure!(actual == Some(expected), "expected {name} to be {expected}, got {actual:?}");
            Ok(())
        })
        .unwrap();
    }

    /// Waits until the replica has read the ledger to its end, which is when `weir_kafka_up` first becomes 1.
    #[track_caller]
    pub fn wait_until_ledger_loaded(&self) {
        self.wait_for_sample("weir_kafka_up", 1.0);
    }
}
