//! EventSubscription: authorization by the stream's `subscribers`, and the subscription's own retry chain.

use crate::environment::*;

const SUBSCRIPTION_CHAIN_TOPICS: [&str; 3] = [
    "orders.confirmed.exporter-warehouse.dlq",
    "orders.confirmed.exporter-warehouse.retry-10m",
    "orders.confirmed.exporter-warehouse.retry-1m",
];

fn count_exporter_acls(environment: &TestEnvironment) -> usize {
    environment.list_non_sentinel_acls().iter().filter(|acl| acl.contains(EXPORTER)).count()
}

fn add_analytics_subscriber(overrides: Value) -> Value {
    merge_fields(&json!({"subscribers": ["analytics"]}), overrides)
}

#[test]
fn unauthorized_subscription_waits_and_reveals_nothing_about_the_stream() -> Result<()> {
    let environment = TestEnvironment::new();
    let subscription = environment.apply_subscription(json!({"concurrency": 2}));
    let message = subscription.wait_for_condition("Reconciling", "NotPermitted")?;
    assert_contains_all(&message, &["add `analytics/exporter` to `subscribers`"]);
    let resource_version = get_resource_version(&subscription);

    let stream = environment.apply_example_stream(json!({"subscribers": ["billing", "analytics/other"]}));
    stream.wait_until_ready()?;
    environment.wait_for_sweeps();
    assert_eq!(
        get_resource_version(&subscription),
        resource_version,
        "the status must not reveal the stream's existence or partition count"
    );
    assert_eq!((environment.list_topics().len(), count_exporter_acls(&environment)), (4, 0));

    environment.apply_example_stream(json!({"subscribers": ["analytics/exporter"]}));
    assert_contains_all(&subscription.wait_for_condition("Stalled", "StandardViolated")?, &["R-KFK-CONS-5"]);
    environment.apply_example_stream(json!({"subscribers": ["analytics/exporter"], "partitions": 2}));
    let status = subscription.wait_until_ready()?.get()?["status"].take();
    assert_eq!(
        (&status["topicCount"], &status["aclCount"], count_exporter_acls(&environment)),
        (&json!(3), &json!(11), 11)
    );
    assert_eq!(
        status["consumers"][0]["chain"][2],
        json!({"topic": SUBSCRIPTION_CHAIN_TOPICS[0], "group": "exporter-warehouse.dlq"})
    );
    let expected_subscriptions =
        json!([{"subscription": "analytics/export", "account": "analytics/exporter", "group": EXPORTER_GROUP}]);
    wait_until_equal(|| stream.get().unwrap()["status"]["subscriptions"].clone(), expected_subscriptions);
    stream.wait_for_condition("Compliant", "MeetsStandard")?;
    assert_eq!(environment.capture_changes(|| ()), [""; 0]);
    Ok(())
}

#[test]
fn subscription_chain_follows_stream_updates_and_never_blocks_them() -> Result<()> {
    let tenant = json!({"namespace": "analytics", "prefixes": ["analytics."], "maxPartitions": 3});
    let environment = TestEnvironment::with_policy(json!({"tenants": [tenant]}));
    environment.apply_example_stream(add_analytics_subscriber(json!({})));
    let subscription = environment.apply_subscription(json!({}));
    subscription.wait_until_ready()?;

    let updated_spec = add_analytics_subscriber(json!({"partitions": 2, "retention": "9d"}));
    environment.apply_example_stream(updated_spec.clone()).wait_until_ready()?;
    wait_until_equal(
        || SUBSCRIPTION_CHAIN_TOPICS.map(|topic| environment.admin.describe_topic(topic).unwrap().partition_count),
        [2; 3],
    );
    wait_until_equal(|| environment.get_topic_config(SUBSCRIPTION_CHAIN_TOPICS[2], "retention.ms"), "777600000");
    assert_contains_all(
        &subscription.wait_until_ready()?.wait_for_condition("Compliant", "StandardViolated")?,
        &["WEIR-BUDGET"],
    );

    // The subscriber's application still uses the old retry topic names.
    let spec_with_new_delays = merge_fields(&updated_spec, json!({"retry": {"delays": ["2m", "10m"]}}));
    environment.apply_example_stream(spec_with_new_delays.clone()).wait_until_ready()?;
    wait_until_equal(|| count_exporter_acls(&environment), 14);
    let token = format!("tier:{}", SUBSCRIPTION_CHAIN_TOPICS[2]);
    wait_until_equal(|| list_findings(&subscription).iter().any(|finding| finding["reason"] == "Retiring"), true);
    subscription.wait_until_ready()?.confirm(&token)?;
    wait_until_equal(|| count_exporter_acls(&environment), 11);

    let same_group = json!({"serviceAccount": "exporter", "namespace": "analytics", "group": EXPORTER_GROUP});
    environment
        .apply_example_stream(merge_fields(
            &spec_with_new_delays,
            json!({"consumers": [build_billing_consumer(), same_group]}),
        ))
        .wait_until_ready()?;
    environment.apply_example_stream(spec_with_new_delays).wait_until_ready()?;
    environment.wait_for_sweeps();
    assert_eq!((list_true_conditions(&subscription)[0].as_str(), count_exporter_acls(&environment)), ("Ready", 11));
    Ok(())
}

#[test]
fn removing_a_subscriber_revokes_its_acls_immediately_and_keeps_its_topics() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"sweepInterval": "1h"}));
    let stream = environment.apply_example_stream(add_analytics_subscriber(json!({})));
    let (subscription, connection) = (
        environment.apply_subscription(json!({})),
        environment.provision_credentials("analytics", "exporter").read_librdkafka_config()?,
    );
    subscription.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    TestConsumer::join(&connection, EXPORTER_GROUP, TOPIC)?.receive()?;

    // Even a rejected update removes the subscriber's authorization.
    environment.apply_example_stream(json!({"key": null})).wait_for_condition("Stalled", "StandardViolated")?;
    subscription.wait_for_condition("Reconciling", "NotPermitted")?;
    assert_eq!((count_exporter_acls(&environment), environment.list_topics().len()), (0, 7));
    assert_denied(TestConsumer::join(&connection, EXPORTER_GROUP, TOPIC)?.receive());
    wait_until_equal(|| stream.get().unwrap()["status"]["subscriptions"].clone(), Value::Null);

    environment.apply_example_stream(json!({"subscribers": ["*"]}));
    subscription.wait_until_ready()?.delete()?;
    assert_eq!(environment.wait_for_orphan("at the deadline")["name"], "orders.confirmed/exporter-warehouse");
    wait_until_equal(|| stream.get().unwrap()["status"]["subscriptions"][0]["deleted"].clone(), true);
    assert_eq!(count_exporter_acls(&environment), 11);
    environment.apply_example_stream(json!({}));
    wait_until_equal(|| count_exporter_acls(&environment), 0);

    environment.cluster().confirm("delete:orders.confirmed/exporter-warehouse")?;
    wait_until_equal(|| environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn deleted_stream_keeps_subscriber_acls_until_the_grace_period_ends() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(add_analytics_subscriber(json!({})));
    let subscription = environment.apply_subscription(json!({}));
    subscription.wait_until_ready()?;
    assert_eq!(environment.capture_changes(|| stream.delete().unwrap()), [""; 0]);
    subscription.wait_until_ready()?;
    let late_spec = json!({"topic": TOPIC, "serviceAccount": "late", "group": "late-comer"});
    environment
        .kube
        .subscription("analytics", "late")
        .apply(&late_spec)?
        .wait_for_condition("Reconciling", "StreamNotReady")?;

    environment.cluster().confirm("revoke:orders.confirmed")?;
    subscription.wait_for_condition("Reconciling", "NotPermitted")?;
    wait_until_equal(|| environment.list_non_sentinel_acls(), [""; 0]);
    Ok(())
}

#[test]
fn topics_with_an_active_subscriber_are_not_deleted() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let stream = environment.apply_example_stream(add_analytics_subscriber(json!({"deletionPolicy": "Delete"})));
    environment.apply_subscription(json!({"retryChain": "None"})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    let consumer = TestConsumer::join(
        &environment.provision_credentials("analytics", "exporter").read_librdkafka_config()?,
        EXPORTER_GROUP,
        TOPIC,
    )?;
    consumer.receive()?;
    stream.delete()?;
    environment.wait_for_orphan("the group exporter-warehouse had members");
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn topic_group_and_cluster_are_immutable() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    let subscription = environment.apply_subscription(json!({}));
    for (field, value) in [("topic", "orders.paid"), ("group", "exporter-other"), ("cluster", "other")] {
        let updated_spec = merge_fields(&subscription.get()?["spec"], json!({field: value}));
        assert_contains_all(
            &subscription.apply(&updated_spec).err().unwrap().to_string(),
            &[&format!("spec.{field}"), "is immutable"],
        );
    }
    Ok(())
}
