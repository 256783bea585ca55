//! Real Java applications over SASL_SSL, configured only with their topic and group names and the Secret that weir
//! creates.

use weir_e2e::process::run_command;

use crate::environment::*;

#[test]
fn spring_retries_through_each_chain_type_and_a_replay_reaches_only_its_group() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let build_consumer = |group: &str| json!({"serviceAccount": "invoicing", "namespace": "billing", "group": group});
    let delays = json!({"delays": ["1s", "2s"]});
    let spring_default_retry =
        merge_fields(&delays, json!({"retrySuffix": "-retry-{millis}", "deadLetterSuffix": "-dlt"}));
    let streams = [
        environment.apply_example_stream(
            json!({"retry": delays, "subscribers": ["analytics"], "consumers": [build_consumer("invoicing-orders")]}),
        ),
        environment.apply_stream(
            "orders",
            "paid",
            json!({"topic": "orders.paid", "retry": spring_default_retry,
                "consumers": [build_consumer("invoicing-paid")]}),
        ),
        environment.apply_subscription(json!({})),
    ];
    let (invoicing, exporter) = (
        environment.provision_credentials("billing", "invoicing"),
        environment.provision_credentials("analytics", "exporter"),
    );
    streams.iter().try_for_each(|object| object.wait_until_ready().map(drop))?;
    let producer = environment.create_producer(PRODUCER);
    for topic in [TOPIC, "orders.paid"] {
        producer.send(topic, "fail-1").and_then(|()| producer.send(topic, "good-2"))?;
    }

    let own_chain_prefix = format!("{TOPIC}.{EXPORTER_GROUP}");
    let cases = [
        (&invoicing, TOPIC, "invoicing-orders", "Stream", TOPIC, [".retry-1s", ".retry-2s", ".dlq"]),
        (&exporter, TOPIC, EXPORTER_GROUP, "Own", &own_chain_prefix, [".retry-1s", ".retry-2s", ".dlq"]),
        (&invoicing, "orders.paid", "invoicing-paid", "Stock", "orders.paid", ["-retry-1000", "-retry-2000", "-dlt"]),
    ];
    let applications = cases.map(|(secret, topic, group, chain, ..)| {
        secret.start_spring_example(&environment, &[("topic", topic), ("group", group), ("chain", chain)]).unwrap()
    });
    for application in &applications {
        application
            .wait_for_log_lines("dead letter fail-1", 1)
            .and_then(|()| application.wait_for_log_lines("processed good-2", 1))?;
    }
    for (application, (_, topic, _, _, chain_prefix, suffixes)) in applications.iter().zip(cases) {
        let log = application.read_log();
        let source_topics =
            Vec::from_iter(log.lines().filter_map(|line| Some(line.split_once("received fail-1 from ")?.1)));
        let chain = suffixes.map(|suffix| format!("{chain_prefix}{suffix}"));
        assert_eq!(
            source_topics,
            [topic, &chain[0], &chain[1]],
            "each group must receive the record once per topic of its own chain"
        );
        assert_eq!(chain.map(|topic| environment.admin.count_written_records(&topic).unwrap()), [1; 3]);
        assert!(!log.contains("uthorization"), "{log}");
    }

    assert_contains_all(
        &environment.run_cli(&["dlq", "list", TOPIC], "").into_stdout()?,
        &["invoicing-orders", EXPORTER_GROUP, "1 IllegalStateException"],
    );
    let show_output = environment.run_cli(&["dlq", "show", TOPIC, "--group", "invoicing-orders"], "").into_stdout()?;
    assert_contains_all(
        &show_output,
        &["value       fail-1", "original    orders.confirmed, partition 0, offset 0", "attempts    3"],
    );
    let [mut failing_application, other_application, _] = applications;
    failing_application.stop(Signal::SIGTERM)?;
    let fixed_application =
        invoicing.start_spring_example(&environment, &[("group", "invoicing-orders"), ("failing", "false")])?;
    environment
        .apply_replay("billing", "after-fix", json!({"group": "invoicing-orders", "errorContains": "ConnectException"}))
        .wait_for_condition("Ready", "Replayed")?;
    fixed_application.wait_for_log_lines("processed fail-1", 1)?;
    assert_eq!(
        (
            fixed_application.count_log_lines("received"),
            other_application.count_log_lines("received fail-1"),
            environment.admin.count_written_records(TOPIC)?
        ),
        (1, 3, 2)
    );
    Ok(())
}

#[test]
fn transactional_producer_and_stateful_streams_application_run_with_exactly_once_semantics() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let tenant = json!({"namespace": "analytics", "prefixes": ["analytics.", "totals-"]});
    environment.apply_policy(json!({"tenants": [tenant]})).wait_until_ready()?;
    environment.apply_sasl_ssl_cluster(json!({"policy": "company"}));
    let output_stream = json!({"topic": "analytics.totals", "type": "State", "retention": null, "consumers": null,
        "producers": [{"serviceAccount": "totals"}]});
    let objects = [
        environment.apply_example_stream(json!({"subscribers": ["analytics/totals"],
            "producers": [{"serviceAccount": "shop", "transactional": true}]})),
        environment
            .apply_subscription(json!({"serviceAccount": "totals", "group": "totals-app", "streamsApplication": true})),
        environment.apply_stream("analytics", "totals", output_stream),
    ];
    let (shop, totals) =
        (environment.provision_credentials("orders", "shop"), environment.provision_credentials("analytics", "totals"));
    objects.iter().try_for_each(|object| object.wait_until_ready().map(drop))?;

    let mut streams_command = totals.build_java_command(&environment, "OrderTotals");
    let _streams_process =
        environment.sandbox.spawn("streams", streams_command.args(["totals-app", TOPIC, "analytics.totals"]))?;
    let producer_result = run_command(
        shop.build_java_command(&environment, "TransactionalProducer").args([TOPIC, "orders.shop.1", "A", "b", "a"]),
        "",
    )?;
    assert_contains_all(&producer_result.into_stdout()?, &["committed 3"]);
    let consumer = environment.create_consumer("weir", "checker", "analytics.totals");
    while consumer.receive()? != "a=2" {}
    assert!(environment.list_topics().contains(&"totals-app-totals-changelog".to_owned()));
    Ok(())
}
