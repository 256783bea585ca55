//! Kafka retains records as the manifest declares, regardless of broker defaults and record timestamps.

use weir_e2e::admin::KafkaAdmin;
use weir_e2e::stack::kafka::KafkaServers;

use crate::environment::*;

const DLQ_TOPIC: &str = RETRY_CHAIN_TOPICS[2];
/// A topic without config overrides, which shows when the broker's retention check has run.
const CONTROL_TOPIC: &str = "control";
const FAST_RETENTION_CHECK_CONFIG: &str = "log.retention.check.interval.ms=200\nlog.initial.task.delay.ms=0\n";
const RETENTION_BYTES_CONFIG: &str = "log.retention.bytes=2097152\nlog.segment.bytes=1048576\n";

/// Starts a broker with the extra `broker_config`, and points the KafkaCluster `default` at it.
fn start_broker(environment: &TestEnvironment, broker_config: &str) -> Result<(KafkaServers, KafkaAdmin)> {
    let kafka = environment.start_second_kafka(&format!("retention-{:08x}", rand::random::<u32>()), broker_config)?;
    environment
        .cluster()
        .apply(&merge_fields(&build_development_cluster_spec(&kafka), json!({"policy": "company"})))?
        .wait_until_ready()?;
    let broker = KafkaAdmin::connect(&kafka.superuser_connection())?;
    Ok((kafka, broker))
}

/// Produces `records` to each of `topics`, and waits until retention has deleted records from the control topic twice.
/// By then, a complete retention check of all topics has run after the writes.
fn write_and_wait_for_retention(
    kafka: &KafkaServers,
    broker: &KafkaAdmin,
    topics: &[&str],
    records: &[KafkaRecord],
) -> Result<()> {
    for topic in topics {
        TestProducer::send_all(&kafka.superuser_connection(), topic, records.to_vec())?;
    }
    broker.create_topic(CONTROL_TOPIC, 1, 1, &[])?;
    for _ in 0..2 {
        let end_offset = broker.count_written_records(CONTROL_TOPIC)?;
        TestProducer::send_all(&kafka.superuser_connection(), CONTROL_TOPIC, records.to_vec())?;
        wait_until_equal(
            || {
                weir_e2e::runtime::block_on(broker.client.list_offset_ranges(CONTROL_TOPIC, 1)).unwrap()[0].0
                    > end_offset
            },
            true,
        );
    }
    Ok(())
}

#[test]
fn broker_retention_bytes_deletes_no_record_of_a_stream() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let (kafka, broker) = start_broker(&environment, &[FAST_RETENTION_CHECK_CONFIG, RETENTION_BYTES_CONFIG].concat())?;
    environment.apply_example_stream(json!({"retention": "forever"})).wait_until_ready()?;
    environment
        .apply_stream("orders", "paid", json!({"topic": "orders.paid", "config": {"retention.bytes": "1Mi"}}))
        .wait_until_ready()?;

    let mut random_bytes = vec![0; 100_000];
    let records = Vec::from_iter((0..80).map(|_| {
        rand::fill(&mut random_bytes[..]);
        KafkaRecord { value: Some(random_bytes.clone()), ..KafkaRecord::default() }
    }));
    let topics = [TOPIC, RETRY_CHAIN_TOPICS[0], DLQ_TOPIC, "orders.paid.dlq"];
    write_and_wait_for_retention(&kafka, &broker, &topics, &records)?;
    assert_eq!(topics.map(|topic| broker.read_records(topic).unwrap().len()), [80; 4]);
    Ok(())
}

#[test]
fn retention_of_a_failed_record_starts_at_its_log_append_time() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let (kafka, broker) = start_broker(&environment, FAST_RETENTION_CHECK_CONFIG)?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let original_time = jiff::Timestamp::now().as_millisecond() - 31 * 86_400_000;
    let record = KafkaRecord { timestamp_ms: Some(original_time), ..build_example_dead_letter(1, 0, "Failed") };
    write_and_wait_for_retention(&kafka, &broker, &RETRY_CHAIN_TOPICS, &[record])?;
    assert_eq!(RETRY_CHAIN_TOPICS.map(|topic| broker.read_records(topic).unwrap().len()), [1; 3]);
    Ok(())
}

#[test]
fn adopted_topic_keeps_and_reports_inherited_retention_bytes_until_overridden() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let (_kafka, broker) = start_broker(&environment, RETENTION_BYTES_CONFIG)?;
    // The same overrides as on a topic that weir creates, so that only the ownership record shows that it was adopted.
    let config = [
        ("cleanup.policy", "delete"),
        ("retention.ms", "604800000"),
        ("min.insync.replicas", "1"),
        ("unclean.leader.election.enable", "false"),
    ];
    broker.create_topic(TOPIC, 1, 1, &config)?;
    broker.apply_changes([Change::CreateAcl(build_allow_acl(
        PRODUCER,
        AclOperation::Write,
        ResourcePattern::topic(TOPIC),
    ))])?;
    let get_limits = || [TOPIC, DLQ_TOPIC].map(|topic| broker.get_topic_config(topic, "retention.bytes").unwrap());
    for overrides in [json!({"adopt": true}), json!({})] {
        let message = environment
            .apply_example_stream(overrides)
            .wait_until_ready()?
            .wait_for_condition("Compliant", "TopicDiffers")?;
        assert_contains_all(&message, &["orders.confirmed has retention.bytes=2097152, inherited from the broker"]);
        assert_eq!(get_limits(), ["2097152", "-1"]);
    }
    environment
        .apply_example_stream(json!({"config": {"retention.bytes": -1}}))
        .wait_for_condition("Compliant", "MeetsStandard")?;
    assert_eq!(get_limits(), ["-1", "-1"]);
    Ok(())
}

#[test]
fn policy_retention_bytes_is_applied_and_lowering_it_requires_confirmation() -> Result<()> {
    let environment = TestEnvironment::with_policy(json!({"limits": {"retentionBytes": "1Gi"}}));
    let stream = environment.apply_example_stream(json!({}));
    let status = stream.wait_until_ready()?.get()?["status"].take();
    assert_eq!([&status["retentionBytes"], &status["topics"][3]["retentionBytes"]], [1 << 30; 2]);
    assert_eq!(
        [TOPIC, DLQ_TOPIC].map(|topic| environment.get_topic_config(topic, "retention.bytes")),
        ["1073741824"; 2]
    );

    environment.produce_aged_record(TOPIC, 0);
    environment.apply_policy(json!({"limits": {"retentionBytes": "1Mi"}}));
    let message = stream.wait_for_condition("Compliant", "DriftHeld")?;
    assert_contains_all(&message, &["limits.retentionBytes", "at most 1 record of orders.confirmed"]);
    assert_eq!(
        (list_true_conditions(&stream)[0].as_str(), environment.get_topic_config(TOPIC, "retention.bytes")),
        ("Ready", "1073741824".to_owned())
    );
    stream.confirm(extract_confirmation_token(&message)?)?.wait_for_condition("Compliant", "MeetsStandard")?;
    assert_eq!(environment.get_topic_config(TOPIC, "retention.bytes"), "1048576");
    let events = environment.kube.get_text(&format!(
        "/api/v1/events?fieldSelector=involvedObject.uid%3D{}",
        stream.get()?["metadata"]["uid"].as_str().unwrap()
    ))?;
    assert!(!events.contains("DriftRepaired"), "{events}");
    Ok(())
}

#[test]
fn held_retention_change_counts_records_per_topic_and_the_dlq_has_its_own_token() -> Result<()> {
    let environment = TestEnvironment::new();
    // Retry topics and DLQs use `LogAppendTime`, so their records exceed only a very short retention.
    let build_spec = |retention: &str| {
        json!({"retention": retention,
        "retry": {"delays": ["1ms", "2ms"], "deadLetterRetention": retention}})
    };
    environment.apply_example_stream(build_spec("90d")).wait_until_ready()?;
    let retry_topic = "orders.confirmed.retry-1ms";
    for (topic, record_count) in [(DLQ_TOPIC, 50), (retry_topic, 7), (TOPIC, 5)] {
        environment
            .produce_records(topic, (0..record_count).map(|number| build_example_dead_letter(number, 0, "Failed")));
    }
    let recent_records_query = weir_core::domain::OffsetQuery::Offsets {
        spec: weir_core::domain::OffsetSpec::MaxAgeMs(100),
        topic: TOPIC.into(),
        partition_count: 1,
    };
    wait_until_equal(
        || {
            weir_e2e::runtime::block_on(
                environment.admin.client.run_offset_queries(&[recent_records_query.clone()].into()),
            )
            .remove(&recent_records_query)
        },
        Some(Ok(vec![-1])),
    );

    let updated_manifest = render_manifest(
        "EventStream",
        "orders",
        "confirmed",
        &merge_fields(&build_example_spec(), build_spec("100ms")),
    );
    let plan = environment.run_cli(&["plan", "-f", "-"], &updated_manifest).stdout;
    let stream = environment.apply_example_stream(build_spec("100ms"));
    let dlq_token = format!("dlq:{DLQ_TOPIC}:retention:90d->100ms");
    for text in [plan, stream.wait_for_condition("Stalled", "ChangeHeld")?] {
        assert_contains_all(
            &text,
            &[
                "would delete 5 records of orders.confirmed (",
                "would delete 7 records of orders.confirmed.retry-1ms (",
                "would delete 50 dead letters of orders.confirmed.dlq",
                &format!("\"{dlq_token},retention:90d->100ms\""),
            ],
        );
    }

    stream.confirm("retention:90d->100ms")?;
    wait_until_equal(|| wait_for_held_change(&stream), dlq_token.as_str());
    let get_retentions =
        || [TOPIC, retry_topic, DLQ_TOPIC].map(|topic| environment.get_topic_config(topic, "retention.ms"));
    assert_eq!(get_retentions(), ["100", "100", "7776000000"]);
    stream.confirm(&dlq_token)?.wait_until_ready()?;
    assert_eq!(get_retentions(), ["100"; 3]);
    Ok(())
}

#[test]
fn externally_deleted_topic_is_recreated_with_its_previous_configs() -> Result<()> {
    let mut environment = TestEnvironment::with_cluster(json!({"environment": "Development"}));
    environment.admin.create_topic(TOPIC, 1, 1, &[("compression.type", "zstd"), ("max.message.bytes", "2000000")])?;
    environment.admin.create_topic(DLQ_TOPIC, 2, 1, &[("retention.ms", "7776000000"), ("segment.ms", "3600000")])?;
    let build_create_acl =
        |topic| Change::CreateAcl(build_allow_acl(CONSUMER, AclOperation::Read, ResourcePattern::topic(topic)));
    environment.admin.apply_changes([TOPIC, DLQ_TOPIC].map(build_create_acl))?;
    let stream = environment.apply_example_stream(json!({"adopt": true, "retry": {"keepSettings": true}}));
    assert_contains_all(
        &stream.wait_until_ready()?.wait_for_condition("Compliant", "StandardViolated")?,
        &["max.message.bytes=2000000", "message.timestamp.type=CreateTime"],
    );
    // weir created this retry topic, but `keepSettings` makes it keep later external config changes.
    environment.admin.set_topic_config(RETRY_CHAIN_TOPICS[0], "retention.ms", "7776000000")?;
    wait_until_equal(|| environment.get_topic_config(RETRY_CHAIN_TOPICS[0], "retention.ms"), "7776000000");
    environment.wait_for_sweeps();

    let topics = [TOPIC, RETRY_CHAIN_TOPICS[0], DLQ_TOPIC];
    let describe_topics = |environment: &TestEnvironment| {
        topics.map(|name| {
            let topic = environment.admin.describe_topic(name).unwrap();
            (topic.partition_count, Vec::from_iter(topic.config.into_iter().map(|(key, entry)| (key, entry.value))))
        })
    };
    let expected = describe_topics(&environment);
    environment.stop_weir();
    environment.admin.apply_changes(topics.map(|name| Change::DeleteTopic(name.to_owned())))?;
    environment.start_weir(&[]);
    stream.wait_for_condition("Healthy", "TopicLost")?;
    environment.wait_for_sweeps();
    assert_eq!(describe_topics(&environment), expected);
    Ok(())
}
