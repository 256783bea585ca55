//! Runs the engine against a fake broker that rejects or ignores the topic configs that weir sets by default.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use weir_core::domain::condition::{COMPLIANT, READY, find_condition};
use weir_core::domain::{Change, Kind, ObjectId};
use weir_core::engine::EngineRequest;
use weir_simulation::config_restrictions::ConfigHandling::{Ignored, Rejected, Unimplemented};
use weir_simulation::config_restrictions::{ConfigHandling, ConfigRestriction, ConfigRestrictions};
use weir_simulation::{FakeApiServer, FakeKafka, SimulatedOperator};

const TOPIC: &str = "orders.confirmed";
const MIN_ISR: &str = "min.insync.replicas";

/// A Production cluster with one stream, whose broker handles every value of `keys` in the same way.
struct RestrictedCluster {
    kafka: FakeKafka,
    api_server: FakeApiServer,
    operator: SimulatedOperator,
}

impl RestrictedCluster {
    fn new(keys: &[&'static str], handling: ConfigHandling, overrides: Value) -> Self {
        let mut kafka = FakeKafka::default();
        kafka.now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(500_000);
        kafka.config_restrictions =
            ConfigRestrictions(keys.iter().map(|key| ConfigRestriction { key, value: None, handling }).collect());
        let mut api_server = FakeApiServer::new(&json!({"bootstrapServers": ["kafka:9093"], "tls": {}}));
        let operator = SimulatedOperator::start(&mut api_server, kafka.now);
        let mut cluster = Self { kafka, api_server, operator };
        cluster.apply_stream(overrides);
        cluster
    }

    fn apply_stream(&mut self, overrides: Value) {
        let mut spec = json!({"topic": TOPIC, "key": "id", "partitions": 1, "producers": [{"serviceAccount": "shop"}]});
        spec.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        self.api_server.apply_object(&ObjectId::new(Kind::EventStream, "orders", "confirmed"), &spec, self.kafka.now);
    }

    /// Restarts the operator, runs 10 sweeps, and returns the write requests.
    fn restart_and_run_sweeps(&mut self) -> Vec<EngineRequest> {
        self.operator = SimulatedOperator::start(&mut self.api_server, self.kafka.now);
        let mut writes = Vec::new();
        for _ in 0..10 {
            self.operator.run_until_idle(&mut self.api_server, &mut self.kafka, |request, kafka| {
                writes.extend(request.is_write().then(|| request.clone()));
                kafka.execute(request)
            });
            self.kafka.now += SignedDuration::from_mins(5);
        }
        writes
    }

    /// Runs the operator, and loses every write after the first CreateTopics request that succeeds.
    fn crash_after_topic_creation(&mut self) {
        let mut state_at_crash = None;
        self.operator.run_until_idle(&mut self.api_server, &mut self.kafka, |request, kafka| {
            let reply = kafka.execute(request);
            if state_at_crash.is_none() && kafka.metadata.topics.contains_key(TOPIC) {
                state_at_crash = Some(kafka.clone());
            }
            reply
        });
        self.kafka = state_at_crash.unwrap();
        self.api_server.objects.values_mut().for_each(|(_, status)| *status = Default::default());
    }

    /// The reason and the message of the stream's condition.
    fn get_condition(&self, condition_type: &str) -> (&str, &str) {
        let (_, status) = self.api_server.objects.values().next().unwrap();
        let condition = find_condition(&status.conditions, condition_type).unwrap();
        (&condition.reason, &condition.message)
    }
}

#[test]
fn a_stream_becomes_ready_after_a_crash_reports_the_risk_and_then_writes_nothing() {
    let keys = [MIN_ISR, "unclean.leader.election.enable", "message.timestamp.type", "retention.bytes"];
    for (handling, expected_warning, expected_alter_request_count) in [
        (Rejected, "rejects min.insync.replicas=2 on orders.confirmed, ", 0),
        (Ignored, "the effective value is 1, so a write may be acknowledged by fewer replicas", 2),
        (Unimplemented, "DescribeConfigs doesn't return this config, so an out-of-sync replica may", 0),
    ] {
        let mut cluster = RestrictedCluster::new(&keys, handling, json!({}));
        cluster.crash_after_topic_creation();
        let writes = cluster.restart_and_run_sweeps();
        let alters_configs = |request: &&EngineRequest| {
            let EngineRequest::Apply(changes) = request else { return false };
            changes.iter().any(|change| matches!(change, Change::AlterTopicConfigs { .. }))
        };
        assert_eq!(writes.iter().filter(alters_configs).count(), expected_alter_request_count, "{handling:?}");

        assert_eq!(cluster.restart_and_run_sweeps(), [], "{handling:?}");
        assert_eq!(cluster.operator.status_write_count, 0, "{handling:?}");
        assert_eq!(cluster.get_condition(READY).0, "Reconciled", "{handling:?}");
        let (reason, message) = cluster.get_condition(COMPLIANT);
        assert!(reason == "TopicDiffers" && message.contains(expected_warning), "{handling:?}: {message}");
    }
}

#[test]
fn a_topic_that_lacks_one_intended_config_is_a_conflict_if_the_broker_applies_that_config() {
    let mut cluster = RestrictedCluster::new(&[], Ignored, json!({}));
    cluster.crash_after_topic_creation();
    cluster.kafka.metadata.topics.get_mut(TOPIC).unwrap().config.remove("unclean.leader.election.enable");
    cluster.restart_and_run_sweeps();
    assert_eq!(cluster.get_condition(READY).0, "Conflict");
}

#[test]
fn a_declared_config_stalls_the_stream_unless_it_is_an_ignored_isr_config() {
    for (key, handling, overrides, expected_reason) in [
        (MIN_ISR, Rejected, json!({"minInSyncReplicas": 2}), "KafkaRefused"),
        (MIN_ISR, Ignored, json!({"minInSyncReplicas": 2}), "Reconciled"),
        (MIN_ISR, Unimplemented, json!({"minInSyncReplicas": 2}), "Reconciled"),
        ("retention.ms", Rejected, json!({"retention": "30d"}), "KafkaRefused"),
        ("retention.ms", Rejected, json!({"retry": {"deadLetterRetention": "90d"}}), "KafkaRefused"),
        ("retention.ms", Rejected, json!({}), "Reconciled"),
        ("retention.ms", Ignored, json!({"retention": "30d"}), "KafkaRefused"),
    ] {
        let mut cluster = RestrictedCluster::new(&[key], handling, overrides.clone());
        cluster.restart_and_run_sweeps();
        assert_eq!(cluster.get_condition(READY).0, expected_reason, "{handling:?} {overrides}");
    }
}

#[test]
fn an_edit_retries_a_rejected_config() {
    let mut cluster = RestrictedCluster::new(&[MIN_ISR], Rejected, json!({}));
    cluster.restart_and_run_sweeps();
    cluster.kafka.config_restrictions = ConfigRestrictions::default();
    cluster.apply_stream(json!({"partitions": 2}));
    cluster.restart_and_run_sweeps();
    assert_eq!(cluster.kafka.metadata.topics[TOPIC].config[MIN_ISR], "2");
    assert_eq!(cluster.get_condition(COMPLIANT).0, "MeetsStandard");
}
