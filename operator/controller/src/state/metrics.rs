//! Prometheus metrics for weir's own request latencies and errors.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

type MetricLabels = Vec<(&'static str, String)>;

/// The label for a KafkaCluster's name. Prometheus installations commonly use `cluster` for the Kubernetes cluster.
pub const CLUSTER_LABEL: &str = "kafka_cluster";

/// The metrics that the control loop updates.
#[derive(Clone)]
pub struct Metrics {
    pub request_durations: Family<MetricLabels, Histogram, fn() -> Histogram>,
    pub kafka_errors: Family<MetricLabels, Counter>,
    pub sweeps: Family<MetricLabels, Counter>,
    pub status_errors: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            request_durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.002, 3.0, 9))),
            kafka_errors: Family::default(),
            sweeps: Family::default(),
            status_errors: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn record_request_duration(&self, cluster: &str, request: &str, duration: Duration) {
        let labels = vec![(CLUSTER_LABEL, cluster.to_owned()), ("request", request.to_owned())];
        self.request_durations.get_or_create(&labels).observe(duration.as_secs_f64());
    }

    pub fn record_sweeps(&self, cluster: &str, sweep_count: u64) {
        self.sweeps.get_or_create(&vec![(CLUSTER_LABEL, cluster.to_owned())]).inc_by(sweep_count);
    }

    pub fn record_kafka_errors(&self, cluster: &str, error_count: usize) {
        self.kafka_errors.get_or_create(&vec![(CLUSTER_LABEL, cluster.to_owned())]).inc_by(error_count as u64);
    }
}
