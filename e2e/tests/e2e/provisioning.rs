//! The basic use case: an EventStream becomes topics and ACLs that real clients can use. Also covers the CRDs and
//! the log format.

use crate::environment::*;

#[test]
fn example_stream_creates_exactly_4_topics_and_12_acls() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    environment.kube.apply(&read_example_file("orders-confirmed.yaml"))?.into_stdout()?;
    let stream = environment.kube.stream("orders", "orders-confirmed");
    stream.wait_until_ready()?;

    let mut expected = vec![format!("allow User:{PRODUCER} Write on topic {TOPIC}")];
    let format_consumer_acl = |permission: String| format!("allow User:{CONSUMER} {permission}");
    for suffix in ["", ".retry-1m", ".retry-10m", ".dlq"] {
        expected.extend([
            format_consumer_acl(format!("Read on topic {TOPIC}{suffix}")),
            format_consumer_acl(format!("Read on group {GROUP}{suffix}")),
        ]);
        expected.extend((!suffix.is_empty()).then(|| format_consumer_acl(format!("Write on topic {TOPIC}{suffix}"))));
    }
    assert_eq!(expected.len(), 12);
    assert_eq!(environment.list_acls(), expected.into_iter().collect());

    // Verify with Kafka's CLI tools too, independently of weir's own client.
    assert_eq!(environment.kafka.run_tool("AclCommand", &["--list"])?.matches("permissionType=ALLOW").count(), 12);
    let described = environment.kafka.run_tool("TopicCommand", &["--describe", "--topic", "orders.*"])?;
    let topics: Vec<&str> = described.lines().filter(|line| line.starts_with("Topic:")).collect();
    assert_eq!(topics.len(), 4);
    for line in topics {
        let retention = if line.contains(".dlq") { "retention.ms=2592000000" } else { "retention.ms=604800000" };
        assert_contains_all(
            line,
            &[
                "PartitionCount: 6",
                "ReplicationFactor: 3",
                "min.insync.replicas=2",
                "unclean.leader.election.enable=false",
                retention,
            ],
        );
    }

    let status = &stream.get()?["status"];
    assert_contains_all(&described, &[status["topics"][0]["id"].as_str().unwrap()]);
    assert_eq!(
        status["consumers"][0]["chain"][1],
        json!({"topic": RETRY_CHAIN_TOPICS[1], "group": format!("{GROUP}.retry-10m"), "delay": "10m"})
    );
    assert_eq!(list_true_conditions(&stream), ["Ready", "Compliant", "Healthy"]);
    let row = environment.run_kubectl(&["get", "streams", "-n", "orders", "--no-headers"]);
    assert_eq!(
        row.split_whitespace().take(10).collect::<Vec<_>>(),
        ["orders-confirmed", TOPIC, "6", "7d", "4", "12", "True", "True", "True", "Reconciled"]
    );
    assert_contains_all(
        &environment.run_kubectl(&["get", "weir", "-A", "-o", "name"]),
        &["eventstream.weir.dev/orders-confirmed", "kafkacluster.weir.dev/default"],
    );
    Ok(())
}

#[test]
fn acls_authorize_the_whole_retry_chain_and_deny_other_access() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.create_producer(PRODUCER).send(TOPIC, "order-1")?;
    let (retry_producer, mut record) =
        (environment.create_producer(CONSUMER), environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?);
    for topic in RETRY_CHAIN_TOPICS {
        retry_producer.send(topic, &record)?;
        record = environment.create_consumer(CONSUMER, &topic.replace(TOPIC, GROUP), topic).receive()?;
    }
    assert_eq!(record, "order-1");

    assert_denied(environment.create_producer("stranger").send(TOPIC, "x"));
    assert_denied(environment.create_producer("stranger").send(RETRY_CHAIN_TOPICS[2], "x"));
    assert_denied(environment.create_consumer("stranger", GROUP, TOPIC).receive());
    assert_denied(retry_producer.send(TOPIC, "x"));
    assert_denied(environment.create_consumer(PRODUCER, GROUP, TOPIC).receive());
    assert_denied(environment.create_consumer(CONSUMER, "billing-service-other", TOPIC).receive());
    Ok(())
}

#[test]
fn ledger_and_topic_without_clients_get_a_sentinel_acl() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let technical = json!({"type": "Technical", "producers": null, "consumers": null});
    environment.apply_example_stream(technical.clone()).wait_until_ready()?;
    assert_eq!(environment.list_topics(), [TOPIC]);
    assert_eq!(
        environment.admin.list_all_acls()?,
        [LEDGER, TOPIC].map(|topic| ResourcePattern::topic(topic).sentinel_acl()).into()
    );
    assert_eq!(
        (
            environment.admin.describe_topic(LEDGER)?.replication_factor,
            environment.get_topic_config(LEDGER, "min.insync.replicas").as_str()
        ),
        (3, "2")
    );

    let changes = environment.capture_changes(|| {
        _ = environment
            .apply_example_stream(merge_fields(
                &technical,
                json!({"producers": build_example_spec()["producers"], "consumers": []}),
            ))
            .wait_until_ready()
            .unwrap()
    });
    assert_eq!(changes.len(), 2, "{changes:?}");
    assert_eq!(Vec::from_iter(environment.list_acls()), [format!("allow User:{PRODUCER} Write on topic {TOPIC}")]);
    Ok(())
}

#[test]
fn manifest_round_trips_through_the_api_server() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    environment.kube.apply(&read_example_file("orders-confirmed.yaml"))?.into_stdout()?;
    let stored = environment.kube.stream("orders", "orders-confirmed").get()?;
    assert_eq!(stored["spec"], merge_fields(&build_example_spec(), json!({"partitions": 6})));
    assert_eq!(
        stored["status"],
        json!({"observedGeneration": -1}),
        "kstatus must not report Current before weir has observed the object"
    );
    assert_eq!(
        environment
            .kube
            .kubectl(&["diff", "--server-side", "-f", "-"], &environment.run_cli(&["crds"], "").into_stdout()?)?
            .into_stdout()?,
        ""
    );
    assert_contains_all(
        &environment.run_kubectl(&["explain", "eventstream.spec.consumers.retryChain"]),
        &["Stream for the first consumer"],
    );

    // Server-side apply stores null for a mapping that loses its last key.
    let cluster = environment
        .cluster()
        .apply(&environment.build_production_cluster())?
        .apply(&merge_fields(&environment.build_production_cluster(), json!({"tls": {}})))?
        .get()?;
    assert!(serde_json::from_value::<weir_crds::KafkaClusterSpec>(cluster["spec"].clone())?.tls.is_some());
    environment
        .kube
        .policy("p")
        .apply(&json!({"severities": {"R-KFK-EVT-1": "Warn"}}))?
        .apply(&json!({"severities": {}}))?;

    for (field, value) in [("topic", "orders.shipped"), ("cluster", "other")] {
        let error = environment
            .kube
            .stream("orders", "orders-confirmed")
            .apply(&merge_fields(&stored["spec"], json!({field: value})))
            .err()
            .unwrap();
        assert_contains_all(&error.to_string(), &[&format!("spec.{field}"), "is immutable"]);
    }
    Ok(())
}

#[test]
fn logs_as_json_and_exits_cleanly_on_sigterm() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    environment.start_weir(&["--log-format", "json"]);
    environment.apply_sasl_ssl_cluster(json!({})).wait_until_ready()?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let mut weir = environment.weir.take().unwrap();
    assert!(weir.process.stop(Signal::SIGTERM)?.success());
    let lines: Vec<Value> = weir.process.read_log().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(lines.iter().any(|line| line["object"] == "KafkaCluster default" && line["reason"] == "Reconciled"));
    assert_eq!(lines.last().unwrap()["message"], "weir has stopped");
    Ok(())
}

#[test]
fn new_stream_is_created_whole_or_not_at_all() -> Result<()> {
    let environment = TestEnvironment::new();
    let rejected_config = json!({"config": {"remote.storage.enable": true}});
    let manifest = render_manifest(
        "EventStream",
        "orders",
        "confirmed",
        &merge_fields(&build_example_spec(), rejected_config.clone()),
    );
    assert_contains_all(&environment.run_cli(&["plan", "-f", "-"], &manifest).stdout, &["Tiered Storage"]);
    environment.apply_example_stream(rejected_config).wait_for_condition("Stalled", "KafkaRefused")?;

    environment.admin.create_topic("orders_paid.dlq", 1, 3, &[])?;
    let stream = environment.apply_stream("orders", "paid", json!({"topic": "orders.paid"}));
    assert_contains_all(&stream.wait_for_condition("Ready", "Conflict")?, &["orders_paid.dlq"]);
    environment.wait_for_sweeps();
    assert_eq!((environment.list_topics(), environment.list_acls().len()), (vec!["orders_paid.dlq".to_owned()], 0));
    Ok(())
}
