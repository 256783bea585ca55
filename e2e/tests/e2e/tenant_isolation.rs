//! Tenant isolation: neither the clients nor the manifests of one namespace get access to another namespace's data.

use weir_e2e::operator::{install_webhook, wait_for_webhook};

use crate::environment::*;

fn apply_tenant_policy(environment: &TestEnvironment) -> Result<()> {
    let tenants = json!([
        {"namespace": "orders", "prefixes": ["orders.", "order-service-"]},
        {"namespace": "analytics", "prefixes": ["analytics.", "billing-"], "maxPartitions": 8},
    ]);
    environment.apply_policy(json!({"tenants": tenants})).wait_until_ready()?;
    environment.apply_cluster(json!({})).wait_until_ready().map(drop)
}

#[test]
fn subscriber_can_access_only_the_main_topic_and_its_own_retry_chain() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"subscribers": ["analytics"]}));
    environment.apply_stream("orders", "paid", json!({"topic": "orders.paid"})).wait_until_ready()?;
    environment.apply_subscription(json!({})).wait_until_ready()?;
    let connection = environment.provision_credentials("analytics", "exporter").read_librdkafka_config()?;
    environment.produce_aged_record(TOPIC, 0);
    TestConsumer::join(&connection, EXPORTER_GROUP, TOPIC)?.receive()?;
    TestProducer::new(&connection)?.send("orders.confirmed.exporter-warehouse.dlq", "its own")?;

    let forbidden_topics = ["orders.paid", RETRY_CHAIN_TOPICS[0], RETRY_CHAIN_TOPICS[2], LEDGER];
    std::thread::scope(|scope| {
        for topic in forbidden_topics.into_iter().chain([TOPIC]) {
            let connection = &connection;
            scope.spawn(move || assert_denied(TestProducer::new(connection).unwrap().send(topic, "forged")));
        }
        let groups = [GROUP, "billing-service-invoices.retry-1m"].map(|group| (group, TOPIC));
        for (group, topic) in forbidden_topics.map(|topic| (EXPORTER_GROUP, topic)).into_iter().chain(groups) {
            let connection = &connection;
            scope.spawn(move || assert_denied(TestConsumer::join(connection, group, topic).unwrap().receive()));
        }
    });
    Ok(())
}

#[test]
fn manifests_cannot_claim_resources_of_another_tenant() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    apply_tenant_policy(&environment)?;
    let application = json!({"serviceAccount": "billing-service", "namespace": "billing", "group": GROUP});
    environment
        .apply_example_stream(json!({"subscribers": ["analytics"], "consumers": [application]}))
        .wait_until_ready()?;
    let pii_stream = json!({"topic": "orders.customer.changed", "pii": true, "subscribers": ["analytics/audited"]});
    environment.apply_stream("orders", "private", pii_stream).wait_until_ready()?;
    environment
        .apply_stream("orders", "wide", json!({"topic": "orders.viewed", "partitions": 3, "subscribers": ["*"]}))
        .wait_until_ready()?;
    environment
        .apply_stream("orders", "retained", json!({"topic": "orders.cancelled"}))
        .wait_until_ready()?
        .delete()?;
    environment.wait_for_orphan("at the deadline");
    environment.admin.create_topic("legacy.invoiced", 1, 3, &[])?;
    environment.admin.create_topic("orders.confirmed.eu-west.secret", 1, 3, &[])?;
    let orders_secret = environment.provision_credentials("orders", "shop");

    let build_stream = |overrides| {
        ("EventStream", merge_fields(&json!({"key": "id", "partitions": 1, "topic": "analytics.copied"}), overrides))
    };
    let build_subscription = |overrides| {
        (
            "EventSubscription",
            merge_fields(&json!({"topic": TOPIC, "serviceAccount": "spy", "group": "spy-all"}), overrides),
        )
    };
    let build_transactional_producer = |prefix| {
        json!({"producers": [{"serviceAccount": "spy", "transactional": true,
        "transactionalIdPrefix": prefix}]})
    };
    let colliding_suffix =
        json!({"serviceAccount": "eu", "group": "eu-west", "retry": {"deadLetterSuffix": ".secret"}});
    let cases = [
        ("a live topic", build_stream(json!({"topic": TOPIC})), "is owned by the EventStream orders/confirmed"),
        (
            "a retained topic",
            build_stream(json!({"topic": "orders.cancelled", "adopt": true})),
            "retained for the namespace orders",
        ),
        ("another tenant's prefix", build_stream(json!({"topic": "orders.forged"})), "WEIR-TENANT"),
        ("an unmanaged topic", build_stream(json!({"topic": "legacy.invoiced", "adopt": true})), "WEIR-TENANT"),
        (
            "an unmanaged topic as a chain",
            build_subscription(colliding_suffix.clone()),
            "exists, and weir didn't create it",
        ),
        (
            "an unmanaged topic adopted as a chain",
            build_subscription(merge_fields(
                &colliding_suffix,
                json!({"adopt": true, "group": "eu-wes", "retry": {"deadLetterSuffix": "t.secret"}}),
            )),
            "WEIR-TENANT",
        ),
        ("another tenant's transactional ids", build_stream(build_transactional_producer("orders.")), "WEIR-TENANT"),
        (
            "a Streams prefix",
            build_subscription(
                json!({"serviceAccount": "order", "group": "order-service", "streamsApplication": true}),
            ),
            "WEIR-TENANT",
        ),
        (
            "another tenant's group",
            build_subscription(json!({"serviceAccount": "billing-service", "group": GROUP})),
            "owned by the account billing/billing-service",
        ),
        (
            "another tenant's account",
            build_subscription(json!({"group": "spy-proxy", "namespace": "billing"})),
            "WEIR-TENANT",
        ),
        (
            "the stream's chain",
            build_subscription(json!({"group": "spy-chain", "retryChain": "Stream"})),
            "WEIR-SHARED-CHAIN",
        ),
        ("a chain's topic", build_subscription(json!({"topic": RETRY_CHAIN_TOPICS[2]})), "no stream of the topic"),
        ("personal data", build_subscription(json!({"topic": "orders.customer.changed"})), "no stream of the topic"),
        ("the budget, by a stream", build_stream(json!({"topic": "analytics.grown", "partitions": 3})), "WEIR-BUDGET"),
        ("the budget, by a chain", build_subscription(json!({"topic": "orders.viewed"})), "WEIR-BUDGET"),
        ("another tenant's credentials", ("KafkaAccount", json!({"serviceAccount": "orders/shop"})), "WEIR-INVALID"),
        (
            "another tenant's Secret",
            ("KafkaAccount", json!({"serviceAccount": "spy", "secretName": "../orders/shop-kafka"})),
            "WEIR-INVALID",
        ),
    ];
    let changes = environment.capture_changes(|| {
        for (index, (description, (kind, spec), expected)) in cases.into_iter().enumerate() {
            let object = environment.kube.object(kind, "analytics", &format!("attempt-{index}"));
            let ready = wait_until(|| {
                let stored = object.apply(&spec)?.get()?;
                find_condition(&stored, "Ready").cloned().ok_or(anyhow::anyhow!("{description} has no status"))
            });
            let ready = ready.unwrap();
            assert!(
                ready["status"] == "False" && ready["message"].as_str().unwrap().contains(expected),
                "{description}: {ready}"
            );
        }
    });
    assert_eq!(changes, [""; 0]);

    // The same service account name in another namespace is a different Kafka user.
    assert_eq!(environment.provision_credentials("analytics", "shop").files["username"], "analytics.shop");
    assert_eq!(MountedSecret::new(&environment, "orders", "shop-kafka")?.files, orders_secret.files);
    Ok(())
}

#[test]
fn validate_webhook_and_reconciler_enforce_the_same_subscription_and_account_rules() -> Result<()> {
    let mut environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"subscribers": ["analytics"]})).wait_until_ready()?;
    let subscription = json!({"topic": TOPIC, "serviceAccount": "exporter", "group": EXPORTER_GROUP});
    let invalid_cases = [
        ("EventSubscription", merge_fields(&subscription, json!({"group": "warehouse"})), "R-KFK-CONS-1"),
        ("EventSubscription", merge_fields(&subscription, json!({"group": null})), "R-KFK-CONS-X3"),
        (
            "EventSubscription",
            merge_fields(&subscription, json!({"group": "exporter-a", "maxDowntime": "30d"})),
            "WEIR-RETENTION",
        ),
        (
            "EventSubscription",
            merge_fields(&subscription, json!({"group": "exporter-b", "retry": {"attempts": 9}})),
            "R-KFK-RTRY-X3",
        ),
        ("KafkaAccount", json!({"serviceAccount": "default"}), "R-KFK-SEC-2"),
    ];
    let render = |kind: &str, name: &str, spec: &Value| render_manifest(kind, "analytics", name, spec);
    let stream = environment.run_kubectl(&["get", "eventstream", "confirmed", "-n", "orders", "-o", "yaml"]);
    for (kind, spec, rule) in &invalid_cases {
        let validated =
            environment.run_cli(&["validate", "-f", "-"], &format!("{}\n---\n{stream}", render(kind, "wrong", spec)));
        assert_contains_all(&validated.stdout, &[&format!("error[{rule}"), ": 1 error,"]);
        let object = environment.kube.object(kind, "analytics", "wrong");
        assert_contains_all(&object.apply(spec)?.wait_for_condition("Stalled", "StandardViolated")?, &[rule]);
        object.delete()?;
    }

    let address = install_webhook(&environment)?;
    environment.restart_weir_with(&["--webhook-address", &address]);
    wait_for_webhook(&environment)?;
    environment.apply_account("analytics", "exporter", json!({})).wait_until_ready()?;
    for (kind, spec, rule) in &invalid_cases {
        let dry_run =
            environment.kube.kubectl(&["create", "--dry-run=server", "-f", "-"], &render(kind, "wrong", spec))?;
        // WEIR-RETENTION only warns, because the same commit may increase the stream's retention.
        assert_contains_all(
            &dry_run.stderr,
            &[if *rule == "WEIR-RETENTION" { "Warning" } else { "(Forbidden)" }, rule],
        );
    }
    let apply_and_get_warnings = |kind, name, spec: Value| {
        let applied = environment.kube.apply_server_side(&render(kind, name, &spec)).unwrap();
        assert_eq!(applied.code, Some(0), "{}", applied.stderr);
        applied.stderr
    };
    assert_eq!(apply_and_get_warnings("EventSubscription", "right", subscription.clone()), "");
    assert_contains_all(
        &apply_and_get_warnings(
            "EventSubscription",
            "early",
            merge_fields(&subscription, json!({"topic": "orders.paid"})),
        ),
        &["Warning", "`subscribers`"],
    );
    assert_contains_all(
        &apply_and_get_warnings(
            "KafkaAccount",
            "exporter",
            json!({"serviceAccount": "exporter", "passwordVersion": 2}),
        ),
        &["restart the pods"],
    );
    Ok(())
}
