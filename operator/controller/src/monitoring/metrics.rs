//! The Prometheus metrics. Per-object series are rebuilt on each scrape, so they disappear with their object.

use std::collections::{BTreeMap, HashSet};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use weir_core::domain::condition::{READY, find_condition, is_condition_true};
use weir_core::domain::{ObjectId, Reason};
use weir_core::engine::Engine;
use weir_core::monitoring::LagSample;
use weir_crds::Condition;

use super::LagSnapshots;
use crate::state::{CLUSTER_LABEL, StateHandle, lock_mutex};

type Labels = Vec<(&'static str, String)>;
/// A metric's name and help text.
type MetricDescriptor = (&'static str, &'static str);

const CONSUMER_LAG: MetricDescriptor = ("consumer_lag_records", "Unread records in a partition of the main topic");
const CONSUMER_LAG_THRESHOLD: MetricDescriptor =
    ("consumer_lag_threshold_records", "The total lag over all partitions at which the group's alert fires");
const EXPIRING_RECORDS: MetricDescriptor =
    ("consumer_expiring_records", "Unread records that have used 80% of their retention");
const VERIFIED_EXPIRING_RECORDS: MetricDescriptor =
    ("consumer_expiring_verified_records", "The expiring records that weir has verified by reading the topic");
const COUNTS_EXACT: MetricDescriptor =
    ("consumer_counts_exact", "Whether the group's counts are exact. Otherwise they are upper bounds");
const RETRY_LAG: MetricDescriptor = ("retry_lag_records", "Unread records in a retry topic");
const RETRY_OVERDUE: MetricDescriptor =
    ("retry_overdue_records", "Unread records in a retry topic whose delay has passed");
const LOST_RECORDS: MetricDescriptor =
    ("consumer_lost_records", "Records that Kafka deleted before the group read them");
const LOSS_TIMESTAMP: MetricDescriptor = ("consumer_loss_timestamp_seconds", "When the group last lost unread records");
const DEAD_LETTERS_LAST_HOUR: MetricDescriptor =
    ("dead_letters_last_hour", "Records written to the dead-letter queue in the last hour");
const DEAD_LETTERS_WRITTEN: MetricDescriptor =
    ("dead_letters_written", "Total records written to the dead-letter queue");
const DEAD_LETTERS_RETAINED: MetricDescriptor = ("dead_letters_held", "Records currently in the dead-letter queue");
const DEAD_LETTERS_HOURLY_THRESHOLD: MetricDescriptor =
    ("dead_letters_hourly_threshold", "The number of dead letters per hour at which the group's alert fires");
const OBJECT_READY: MetricDescriptor = ("object_ready", "Whether the object is Ready, with the reason");
const CHANGE_HELD: MetricDescriptor = ("object_change_held", "Whether a change waits for a confirmation");
const TOPICS_LOST: MetricDescriptor =
    ("object_topics_lost", "Whether a topic was deleted outside weir, and the loss is not confirmed");
const DRIFT_REPAIRS: MetricDescriptor = ("drift_repairs", "Changes made outside weir that were reverted");
const ORPHANS: MetricDescriptor = ("orphans", "Deleted objects whose Kafka resources still exist");
const ORPHAN_REVOCATION_TIMESTAMP: MetricDescriptor =
    ("orphan_revocation_timestamp_seconds", "When a deleted object's ACLs or SCRAM credential will be deleted");
const KAFKA_UP: MetricDescriptor = ("kafka_up", "Whether this replica can reach Kafka and the ledger");
const LEADER: MetricDescriptor = ("leader", "Whether this replica is the leader");
const LAG_COLLECTION_DURATION: MetricDescriptor =
    ("lag_collection_duration_seconds", "Duration of the last lag collection");

/// The series of one scrape.
#[derive(Default)]
struct ScrapeMetrics {
    gauges: BTreeMap<MetricDescriptor, Family<Labels, Gauge<f64, std::sync::atomic::AtomicU64>>>,
    counters: BTreeMap<MetricDescriptor, Family<Labels, Counter>>,
}

/// Renders all metrics in the OpenMetrics text format.
pub fn render_metrics(state: &StateHandle, lag_snapshots: &LagSnapshots) -> Result<String, std::fmt::Error> {
    let mut scrape = ScrapeMetrics::default();
    let is_leader = state.leadership.is_leader();
    let engines = {
        let shared_state = state.lock();
        let clusters =
            shared_state.cluster_configs.clusters().map(|(manifest, status)| (&manifest.id, &status.conditions));
        let policies =
            shared_state.cluster_configs.policies().map(|(manifest, status)| (&manifest.id, &status.conditions));
        let replays = shared_state.replays.iter().map(|(id, (_, status))| (id, &status.conditions));
        for (id, conditions) in clusters.chain(policies).chain(replays).filter(|_| is_leader) {
            scrape.add_object_metrics(id, conditions);
        }
        shared_state.engines.clone()
    };
    scrape.set_boolean_gauge(LEADER, Vec::new(), is_leader);
    for (name, engine) in engines {
        let (cluster_labels, snapshot) =
            (vec![(CLUSTER_LABEL, name.clone())], lock_mutex(&lag_snapshots.0).get(&name).cloned());
        if let Some(is_reachable) = engine.read(Engine::is_kafka_reachable) {
            scrape.set_boolean_gauge(KAFKA_UP, cluster_labels.clone(), is_reachable);
        }
        if is_leader {
            let live_keys = engine.read(|engine| scrape.add_engine_metrics(engine, &cluster_labels));
            for snapshot in snapshot.iter() {
                scrape.set_gauge(
                    LAG_COLLECTION_DURATION,
                    cluster_labels.clone(),
                    snapshot.collection_duration.as_secs_f64(),
                );
                snapshot
                    .samples
                    .iter()
                    .filter(|sample| live_keys.contains(&sample.target.key))
                    .for_each(|sample| scrape.add_group_metrics(sample, &cluster_labels));
            }
        }
    }

    let (mut registry, shared_metrics, mut text) =
        (Registry::with_prefix("weir"), state.metrics.clone(), String::new());
    scrape.gauges.into_iter().for_each(|((name, help), family)| registry.register(name, help, family));
    scrape.counters.into_iter().for_each(|((name, help), family)| registry.register(name, help, family));
    registry.register(
        "kafka_request_duration_seconds",
        "Duration of the engine's Kafka requests",
        shared_metrics.request_durations,
    );
    registry.register("kafka_errors", "Failed Kafka changes and connection attempts", shared_metrics.kafka_errors);
    registry.register("sweeps", "Completed comparisons of Kafka with the manifests", shared_metrics.sweeps);
    registry.register("status_write_errors", "Failed status writes", shared_metrics.status_errors);
    prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)
}

impl ScrapeMetrics {
    /// Adds the series of the engine's objects and orphans, and returns the reconcile keys that have an object.
    fn add_engine_metrics(
        &mut self,
        engine: &Engine,
        cluster_labels: &Labels,
    ) -> HashSet<weir_core::domain::ReconcileKey> {
        for (candidate, repair_count) in engine.objects() {
            self.add_object_metrics(&candidate.object.manifest.id, &candidate.status.conditions);
            self.increment_counter(
                DRIFT_REPAIRS,
                build_object_labels(&candidate.object.manifest.id),
                repair_count.into(),
            );
        }
        if engine.is_open() {
            self.set_gauge(ORPHANS, cluster_labels.clone(), engine.ownership_index().orphans().count() as f64);
        }
        for (_, record) in engine
            .ownership_index()
            .orphans()
            .filter(|(_, record)| record.granted_acls().next().is_some() || record.credential.is_some())
            // An account that has moved to another declaration keeps these ACLs while it uses them.
            .filter(|(_, record)| engine.ownership_index().find_migrated_acl(record).is_none())
        {
            for deletion in record.deletion.iter().filter(|deletion| !deletion.is_revoked()) {
                self.set_gauge(
                    ORPHAN_REVOCATION_TIMESTAMP,
                    [cluster_labels.clone(), build_object_labels(&record.owner)].concat(),
                    deletion.deadline.as_second() as f64,
                );
            }
        }
        engine.objects().map(|(candidate, _)| candidate.object.key.clone()).collect()
    }

    fn add_object_metrics(&mut self, id: &ObjectId, conditions: &[Condition]) {
        let ready = find_condition(conditions, READY);
        let has_reason = |reason: Reason| conditions.iter().any(|condition| condition.reason == reason.name());
        let reason = ("reason", ready.map(|ready| ready.reason.clone()).unwrap_or_default());
        self.set_boolean_gauge(
            OBJECT_READY,
            [build_object_labels(id), vec![reason]].concat(),
            is_condition_true(conditions, READY),
        );
        self.set_boolean_gauge(
            CHANGE_HELD,
            build_object_labels(id),
            has_reason(Reason::ChangeHeld) || has_reason(Reason::DriftHeld),
        );
        if id.kind.is_reconciled() {
            self.set_boolean_gauge(TOPICS_LOST, build_object_labels(id), has_reason(Reason::TopicLost));
        }
    }

    fn add_group_metrics(&mut self, sample: &LagSample, cluster_labels: &Labels) {
        let LagSample { target, lag, retries, expiring, loss, dead_letters } = sample;
        let own_labels = [
            ("namespace", &target.namespace),
            ("topic", &target.main_topic.topic.name),
            ("group", &target.main_topic.group),
        ];
        let group_labels: Labels =
            cluster_labels.iter().cloned().chain(own_labels.map(|(name, value)| (name, value.clone()))).collect();
        let with_label = |name, value: String| [group_labels.clone(), vec![(name, value)]].concat();
        self.set_gauge(CONSUMER_LAG_THRESHOLD, group_labels.clone(), target.max_lag as f64);
        for (partition, lag) in lag.iter().flatten().enumerate() {
            self.set_gauge(CONSUMER_LAG, with_label("partition", partition.to_string()), lag.max as f64);
        }
        self.set_boolean_gauge(COUNTS_EXACT, group_labels.clone(), sample.is_exact());
        if let Some(count) = expiring {
            self.set_gauge(EXPIRING_RECORDS, group_labels.clone(), count.max as f64);
            self.set_gauge(VERIFIED_EXPIRING_RECORDS, group_labels.clone(), count.min as f64);
        }
        for (retry, consumed) in retries.iter().flatten().zip(&target.retry_topics) {
            self.set_gauge(RETRY_LAG, with_label("queue", consumed.topic.name.clone()), retry.unread.max as f64);
            self.set_gauge(RETRY_OVERDUE, with_label("queue", consumed.topic.name.clone()), retry.overdue.max as f64);
        }
        self.increment_counter(LOST_RECORDS, group_labels.clone(), loss.count.max.unsigned_abs());
        for (is_verified, time) in [(false, loss.last_possible_at), (true, loss.last_verified_at)] {
            if let Some(time) = time {
                self.set_gauge(
                    LOSS_TIMESTAMP,
                    with_label("verified", is_verified.to_string()),
                    time.as_second() as f64,
                );
            }
        }
        if let Some((queue, counts)) = target.dlq.as_ref().zip(*dead_letters) {
            self.set_gauge(
                DEAD_LETTERS_HOURLY_THRESHOLD,
                group_labels.clone(),
                target.max_dead_letters_per_hour as f64,
            );
            self.set_gauge(DEAD_LETTERS_RETAINED, with_label("queue", queue.name.clone()), counts.retained.max as f64);
            self.set_gauge(
                DEAD_LETTERS_LAST_HOUR,
                with_label("queue", queue.name.clone()),
                counts.last_hour_count as f64,
            );
            self.increment_counter(
                DEAD_LETTERS_WRITTEN,
                with_label("queue", queue.name.clone()),
                counts.written_count.unsigned_abs(),
            );
        }
    }

    fn set_boolean_gauge(&mut self, metric: MetricDescriptor, label_values: Labels, value: bool) {
        self.set_gauge(metric, label_values, value.into());
    }

    fn set_gauge(&mut self, metric: MetricDescriptor, label_values: Labels, value: f64) {
        self.gauges.entry(metric).or_default().get_or_create(&label_values).set(value);
    }

    fn increment_counter(&mut self, metric: MetricDescriptor, label_values: Labels, value: u64) {
        self.counters.entry(metric).or_default().get_or_create(&label_values).inc_by(value);
    }
}

fn build_object_labels(id: &ObjectId) -> Labels {
    vec![("kind", id.kind.name().to_owned()), ("namespace", id.namespace.clone()), ("name", id.name.clone())]
}
