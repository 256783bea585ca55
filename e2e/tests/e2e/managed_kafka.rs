//! A broker whose CreateTopicPolicy and AlterConfigPolicy reject configs that weir sets by default.

use std::path::Path;
use std::process::Command;

use weir_e2e::admin::KafkaAdmin;
use weir_e2e::process::run_for_stdout;
use weir_e2e::repository::get_repository_path;
use weir_e2e::stack::kafka::{KafkaOptions, KafkaServers};

use crate::environment::*;

const DLQ_TOPIC: &str = RETRY_CHAIN_TOPICS[2];
const MAX_MESSAGE_BYTES: &str = "8388608";

/// Starts one broker with `e2e/kafka/ManagedTopicPolicy.java`, which appends a line to `request_log` for each request.
fn start_broker_with_policy(environment: &TestEnvironment, request_log: &Path) -> Result<KafkaServers> {
    let mut tools = environment.tools.clone();
    let class_directory = environment.sandbox.data_directory.join("policy-classes");
    let mut javac = Command::new(tools.java.with_file_name("javac"));
    javac.args(["-proc:none", "-cp"]).arg(tools.kafka_jars.join("*")).arg("-d").arg(&class_directory);
    run_for_stdout(javac.arg(get_repository_path("e2e/kafka/ManagedTopicPolicy.java")))?;
    // The stack appends `/*` to this value to get the broker's classpath.
    tools.kafka_jars = format!("{0}/*:{1}:{1}", tools.kafka_jars.display(), class_directory.display()).into();
    let settings = format!(
        "create.topic.policy.class.name=ManagedTopicPolicy\nalter.config.policy.class.name=ManagedTopicPolicy\n\
         policy.request.log={}\nlog.retention.bytes=1073741824\nunclean.leader.election.enable=true\n",
        request_log.display()
    );
    let mut kafka = KafkaServers::launch(&environment.sandbox, &tools, "managed", KafkaOptions::new(1, &settings))?;
    kafka.wait_until_ready().map(|()| kafka)
}

fn list_overrides(broker: &KafkaAdmin, topic: &str) -> Vec<String> {
    let overrides = broker.describe_topic(topic).unwrap().config.into_iter().filter(|(_, entry)| entry.is_override);
    overrides.map(|(key, entry)| format!("{key}={}", entry.value)).collect()
}

#[test]
fn a_topic_policy_blocks_only_the_configs_that_a_manifest_declares() -> Result<()> {
    let mut environment = TestEnvironment::with_operator();
    let request_log = environment.sandbox.write("policy-requests.log", "")?;
    let kafka = start_broker_with_policy(&environment, &request_log)?;
    let broker = KafkaAdmin::connect(&kafka.superuser_connection())?;
    environment.apply_policy(json!({"limits": {"maxMessageSize": "8Mi"}})).wait_until_ready()?;
    let cluster_spec = merge_fields(&build_development_cluster_spec(&kafka), json!({"policy": "company"}));
    environment.cluster().apply(&cluster_spec)?.wait_until_ready()?;

    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let message = stream.wait_for_condition("Compliant", "TopicDiffers")?;
    assert_contains_all(
        &message,
        &[
            "rejects retention.bytes=-1 on orders.confirmed, orders.confirmed.retry-1m,",
            "the effective value is 1073741824, so Kafka can delete records by size",
            "rejects unclean.leader.election.enable=false",
            "rejects message.timestamp.type=LogAppendTime",
            "rejects retention.ms=2592000000 on orders.confirmed.dlq: the effective value is 604800000",
        ],
    );
    assert!(!message.contains("min.insync.replicas"), "the broker's default equals weir's value: {message}");
    assert_eq!(list_overrides(&broker, TOPIC), ["cleanup.policy=delete", "retention.ms=604800000"]);

    TestProducer::send_all(&kafka.superuser_connection(), DLQ_TOPIC, [build_example_dead_letter(1, 0, "Timeout")])?;
    environment.apply_replay("billing", "all", json!({})).wait_for_condition("Ready", "Replayed")?;
    for topic in [LEDGER, &format!("{LEDGER}_replays")] {
        let expected = ["cleanup.policy=compact", "max.message.bytes=8388608", "segment.bytes=52428800"];
        assert_eq!(list_overrides(&broker, topic), expected);
    }

    // The existing chain and a new one can't exceed the main topic's limit, so they get the same limit.
    let large_records = json!({"config": {"max.message.bytes": MAX_MESSAGE_BYTES}});
    environment.apply_example_stream(large_records.clone()).wait_until_ready()?;
    let consumers = json!({"consumers": [build_billing_consumer(), build_mail_consumer()]});
    environment.apply_example_stream(merge_fields(&large_records, consumers)).wait_until_ready()?;
    for topic in [DLQ_TOPIC, "orders.confirmed.mail-service-receipts.dlq"] {
        assert_eq!(broker.get_topic_config(topic, "max.message.bytes")?, MAX_MESSAGE_BYTES);
    }
    let message = stream.wait_for_condition("Compliant", "TopicDiffers")?;
    assert_contains_all(&message, &["rejects max.message.bytes=8650752", "the effective value is 8388608"]);

    environment.wait_for_sweeps();
    let capture_state = || (std::fs::read_to_string(&request_log).unwrap(), get_resource_version(&stream));
    let expected_state = capture_state();
    environment.restart_weir();
    environment.wait_for_sweeps();
    assert_eq!(capture_state(), expected_state);

    // A declared value stalls an edit, and a new stream.
    environment.apply_example_stream(json!({"config": {"segment.ms": 60_000}}));
    assert_contains_all(&stream.wait_for_condition("Stalled", "KafkaRefused")?, &["forbids segment.ms=60000"]);
    let audit_spec = json!({"topic": "orders.audit", "type": "Technical", "consumers": null, "retention": "90d"});
    let audit_stream = environment.apply_stream("orders", "audit", audit_spec);
    assert_contains_all(&audit_stream.wait_for_condition("Stalled", "KafkaRefused")?, &["retention.ms"]);
    assert!(!broker.list_topics()?.contains(&"orders.audit".to_owned()));
    Ok(())
}
