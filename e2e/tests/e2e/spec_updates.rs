//! Spec updates, drift repair and suspension of an existing stream.

use crate::environment::*;

#[test]
fn update_applies_only_the_difference() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let mut spec = json!({});
    let mut apply_update = |overrides: Value| {
        spec = merge_fields(&spec, overrides);
        environment.capture_changes(|| _ = environment.apply_example_stream(spec.clone()).wait_until_ready().unwrap())
    };
    let format_retention_change = |topic: &str| format!("set retention.ms=1209600000 on topic {topic}");
    assert_eq!(
        apply_update(json!({"retention": "14d"})),
        [
            format_retention_change(TOPIC),
            format_retention_change(RETRY_CHAIN_TOPICS[1]),
            format_retention_change(RETRY_CHAIN_TOPICS[0])
        ]
    );
    assert_eq!(apply_update(json!({"retention": "2w", "description": "the same"})), [""; 0]);
    assert_eq!(
        apply_update(json!({"config": {"segment.ms": "1h"}})),
        [format!("set segment.ms=3600000 on topic {TOPIC}")]
    );
    assert_eq!(apply_update(json!({"config": {}})), [format!("set segment.ms=(default) on topic {TOPIC}")]);

    assert_eq!(apply_update(json!({"partitions": 2})).len(), 4);
    assert_eq!(
        environment.list_applied_changes().last().unwrap(),
        &format!("increase the partition count of topic {TOPIC} to 2"),
        "the retry chain must get its partitions before the main topic"
    );

    let added = apply_update(json!({"consumers": [build_billing_consumer(), build_mail_consumer()]}));
    assert_eq!(added.len(), 3 + 11);
    assert!(added.iter().all(|change| change.contains("mail-service")), "{added:?}");
    assert_eq!(environment.admin.describe_topic("orders.confirmed.mail-service-receipts.retry-1m")?.partition_count, 2);

    apply_update(json!({"consumers": [build_billing_consumer()]}));
    assert_eq!(
        (environment.list_topics().len(), environment.list_non_sentinel_acls().len()),
        (7, 12),
        "an update must not delete a topic"
    );
    assert_eq!(stream.get()?["status"]["topics"][6]["role"], "Retired");
    assert_contains_all(&environment.wait_for_event(&stream, "Updated"), &["applied changes:"]);
    Ok(())
}

#[test]
fn drift_is_repaired_and_unmanaged_configs_are_kept() -> Result<()> {
    let (environment, metrics) = TestEnvironment::with_metrics();
    let stream = environment.apply_example_stream(json!({"type": "State", "retention": "30d", "consumers": null}));
    stream.wait_until_ready()?;
    let acls = environment.list_acls();
    environment.admin.set_topic_config(TOPIC, "segment.ms", "123456")?;
    environment.admin.set_topic_config(TOPIC, "cleanup.policy", "delete, compact")?;
    assert_eq!(environment.capture_changes(|| {}), [""; 0]);

    environment.admin.set_topic_config(TOPIC, "retention.ms", "1000000000")?;
    wait_until_equal(|| environment.get_topic_config(TOPIC, "retention.ms"), "2592000000");
    metrics.wait_for_sample("weir_drift_repairs_total", 1.0);
    environment.admin.apply_without_waiting(Change::DeleteAcl(build_allow_acl(
        PRODUCER,
        AclOperation::Write,
        ResourcePattern::topic(TOPIC),
    )))?;
    metrics.wait_for_sample("weir_drift_repairs_total", 2.0);
    assert_eq!(
        environment.list_applied_changes().iter().filter(|change| change.starts_with("add the ACL \"allow")).count(),
        2
    );
    wait_until_equal(|| environment.list_acls(), acls);
    assert_eq!(environment.get_topic_config(TOPIC, "segment.ms"), "123456");
    assert_contains_all(&environment.wait_for_event(&stream, "DriftRepaired"), &["changed outside weir"]);
    Ok(())
}

#[test]
fn steady_state_and_restart_cause_no_writes() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let objects = [
        // Wait for Ready first: of two objects created in the same second, either can become the topic's owner.
        environment.apply_example_stream(json!({})).wait_until_ready()?.clone(),
        environment.apply_stream("orders", "rejected", json!({"topic": "orders.shipped", "key": null})),
        environment.apply_stream("orders", "suspended", json!({"topic": "orders.paid", "suspend": true})),
        environment.apply_stream("billing", "second", json!({})),
        environment.cluster(),
    ];
    for (object, reason) in
        objects.iter().zip(["Reconciled", "StandardViolated", "Suspended", "Conflict", "Reconciled"])
    {
        object.wait_for_condition("Ready", reason)?;
    }
    environment.wait_for_sweeps();
    let before = (objects.each_ref().map(get_resource_version), environment.admin.count_written_records(LEDGER)?);
    assert_eq!(environment.capture_changes(|| {}), [""; 0]);
    environment.restart_weir();
    environment.wait_for_sweeps();
    assert_eq!(environment.list_applied_changes(), [""; 0]);
    assert_eq!(environment.weir().count_log_lines("reason="), 0, "a restart must not write any status");
    assert_eq!(
        (objects.each_ref().map(get_resource_version), environment.admin.count_written_records(LEDGER)?),
        before
    );
    Ok(())
}

#[test]
fn partition_decrease_and_replica_change_are_rejected_and_the_last_accepted_spec_is_enforced() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"partitions": 2})).wait_until_ready()?;
    let topic_id = environment.admin.describe_topic(TOPIC)?.id;
    let stream = environment.apply_example_stream(json!({"partitions": 1, "replicas": 4, "retention": "9d"}));
    assert_contains_all(
        &stream.wait_for_condition("Stalled", "StandardViolated")?,
        &["keep `partitions: 2`", "keep `replicas: 3`", "WEIR-KAFKA"],
    );
    environment.admin.set_topic_config(TOPIC, "retention.ms", "1000000")?;
    wait_until_equal(|| environment.get_topic_config(TOPIC, "retention.ms"), "604800000");
    assert_eq!(environment.admin.describe_topic(TOPIC)?.id, topic_id);
    Ok(())
}

#[test]
fn retry_chain_matches_an_external_partition_increase() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    environment.admin.apply_changes([Change::CreatePartitions {
        topic: TOPIC.into(),
        partition_count: 3,
        is_main_topic: true,
    }])?;
    assert_contains_all(&stream.wait_for_condition("Compliant", "TopicDiffers")?, &["set `partitions: 3`"]);
    assert_eq!(list_true_conditions(&stream), ["Ready", "Healthy"]);
    assert_eq!(
        RETRY_CHAIN_TOPICS.map(|topic| environment.admin.describe_topic(topic).unwrap().partition_count),
        [3; 3]
    );
    Ok(())
}

#[test]
fn config_rejected_by_the_broker_is_reported_with_the_broker_message() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let stream = environment.apply_example_stream(json!({"config": {"remote.storage.enable": true}}));
    assert_contains_all(
        &stream.wait_for_condition("Stalled", "KafkaRefused")?,
        &["remote.storage.enable", "Tiered Storage"],
    );
    let vendor = environment.apply_stream(
        "orders",
        "vendor",
        json!({"topic": "orders.audit", "type": "Technical", "consumers": null, "config": {"acme.tier": 1}}),
    );
    assert_contains_all(
        &vendor.wait_for_condition("Stalled", "KafkaRefused")?,
        &["Unknown topic config name: acme.tier"],
    );
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    Ok(())
}

#[test]
fn suspended_stream_reports_pending_changes_and_applies_only_revocations() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let stream = environment.apply_example_stream(json!({"suspend": true}));
    stream.wait_for_condition("Ready", "Suspended")?;
    assert_eq!(list_true_conditions(&stream)[0], "Ready");

    let changes = environment.capture_changes(|| {
        environment.admin.set_topic_config(RETRY_CHAIN_TOPICS[2], "retention.ms", "1000000").unwrap();
        environment
            .apply_example_stream(json!({"suspend": true, "retention": "9d", "producers": null}))
            .wait_for_condition("Stalled", "Suspended")
            .unwrap();
    });
    assert_eq!(changes, [format!("remove the ACL \"allow User:{PRODUCER} Write on topic {TOPIC}\"")]);
    assert_contains_all(
        &stream.wait_for_condition("Stalled", "Suspended")?,
        &["retention.ms=777600000", "retention.ms=2592000000"],
    );
    environment.apply_example_stream(json!({"retention": "9d"})).wait_until_ready()?;
    assert_eq!(
        (environment.get_topic_config(TOPIC, "retention.ms").as_str(), environment.list_acls().len()),
        ("777600000", 12)
    );
    Ok(())
}
