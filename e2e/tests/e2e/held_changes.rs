//! Held changes: a change that can lose records or break clients waits for a confirmation token.

use weir_core::domain::{OffsetQuery, OffsetSpec};

use crate::environment::*;

#[test]
fn retention_decrease_that_deletes_records_is_held_and_its_token_is_single_use() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"retention": "30d"})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 3);
    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;
    environment.apply_example_stream(json!({"retention": "7d"})).wait_until_ready()?;

    let stream = environment.apply_example_stream(json!({"retention": "1d", "config": {"segment.ms": "2h"}}));
    assert_eq!(wait_for_held_change(&stream), "retention:7d->1d");
    assert_eq!(
        [TOPIC, RETRY_CHAIN_TOPICS[0]].map(|topic| environment.get_topic_config(topic, "retention.ms")),
        ["604800000"; 2]
    );
    assert_eq!(environment.get_topic_config(TOPIC, "segment.ms"), "7200000", "the rest of the update must be applied");
    stream.confirm("something:else, retention:7d->1d")?.wait_until_ready()?;
    assert_eq!(
        [TOPIC, RETRY_CHAIN_TOPICS[0]].map(|topic| environment.get_topic_config(topic, "retention.ms")),
        ["86400000"; 2]
    );

    environment.apply_example_stream(json!({"retention": "7d"})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 3);
    assert_eq!(
        wait_for_held_change(&environment.apply_example_stream(json!({"retention": "1d"}))),
        "retention:7d->1d#2"
    );
    assert_eq!(environment.get_topic_config(TOPIC, "retention.ms"), "604800000");
    Ok(())
}

#[test]
fn retention_bytes_cleanup_policy_and_partition_changes_are_held_only_on_a_non_empty_topic() -> Result<()> {
    let environment = TestEnvironment::new();
    let state_stream = json!({"type": "State", "retention": "forever", "consumers": []});
    environment.apply_example_stream(json!({"ordering": "Strict", "consumers": []})).wait_until_ready()?;
    environment
        .apply_example_stream(merge_fields(
            &state_stream,
            json!({"partitions": 2, "config": {"retention.bytes": "1Gi"}}),
        ))
        .wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);

    let update = json!({"ordering": "Strict", "consumers": [], "retention": "forever", "partitions": 3,
        "config": {"retention.bytes": "1Mi"}});
    let changes =
        environment.capture_changes(|| _ = wait_for_held_change(&environment.apply_example_stream(update.clone())));
    assert_eq!(changes, [""; 0]);
    let stream = environment.apply_example_stream(update);
    assert_eq!(
        wait_for_held_change(&stream),
        "cleanup:compact->delete,partitions:2->3,retention.bytes:1073741824->1048576"
    );
    stream.confirm("partitions:2->3")?;
    wait_until_equal(|| wait_for_held_change(&stream), "cleanup:compact->delete,retention.bytes:1073741824->1048576");
    assert_eq!(
        (
            environment.admin.describe_topic(TOPIC)?.partition_count,
            environment.get_topic_config(TOPIC, "cleanup.policy").as_str()
        ),
        (3, "compact")
    );
    Ok(())
}

#[test]
fn held_partition_increase_can_be_reverted_and_a_late_confirmation_is_ignored() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    assert_eq!(wait_for_held_change(&environment.apply_example_stream(json!({"partitions": 4}))), "partitions:1->4");
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    assert_eq!(environment.admin.describe_topic(RETRY_CHAIN_TOPICS[0])?.partition_count, 1);
    environment.apply_example_stream(json!({})).confirm("partitions:1->4")?;
    environment.wait_for_sweeps();
    assert_eq!(wait_for_held_change(&environment.apply_example_stream(json!({"partitions": 4}))), "partitions:1->4#2");
    Ok(())
}

#[test]
fn transfer_of_a_non_empty_retry_chain_to_another_group_requires_confirmation() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.create_producer(CONSUMER).send(RETRY_CHAIN_TOPICS[2], "billing's dead letter")?;
    let stream = environment.apply_example_stream(json!({"consumers": [build_mail_consumer()]}));
    let confirmation = wait_for_held_change(&stream);
    assert_eq!(confirmation, format!("chain:{GROUP}->mail-service-receipts"));
    assert!(
        !environment.list_non_sentinel_acls().iter().any(|acl| acl.contains("billing") || acl.contains(".dlq")),
        "{:?}",
        environment.list_non_sentinel_acls()
    );
    stream.confirm(&confirmation)?.wait_until_ready()?;
    assert_eq!(environment.list_acls().len(), 12);
    Ok(())
}

#[test]
fn drift_repair_that_deletes_records_is_held() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 10);
    environment.admin.set_topic_config(TOPIC, "retention.ms", "-1")?;
    let message = stream.wait_for_condition("Compliant", "DriftHeld")?;
    assert_eq!(
        (list_true_conditions(&stream)[0].as_str(), environment.get_topic_config(TOPIC, "retention.ms").as_str()),
        ("Ready", "-1")
    );
    stream.confirm(extract_confirmation_token(&message)?)?.wait_for_condition("Compliant", "MeetsStandard")?;
    assert_eq!(environment.get_topic_config(TOPIC, "retention.ms"), "604800000");
    Ok(())
}

#[test]
fn cluster_update_that_changes_a_principal_in_use_is_held() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let acls = environment.list_acls();
    let principal_mapping =
        json!({"namespace": "orders", "serviceAccount": "order-service", "principal": "User:CN=a, OU=b"});
    let cluster = environment.apply_cluster(json!({"principals": [principal_mapping]}));
    let confirmation = wait_for_held_change(&cluster);
    environment.restart_weir();
    environment.wait_for_sweeps();
    assert_eq!(environment.list_acls(), acls);

    cluster.confirm(&confirmation)?.wait_until_ready()?;
    wait_until_equal(|| stream.get().unwrap()["status"]["producers"][0]["principal"].clone(), "User:CN=a, OU=b");
    assert_eq!(
        environment.list_applied_changes(),
        [
            format!("add the ACL \"allow User:CN=a, OU=b Write on topic {TOPIC}\""),
            format!("remove the ACL \"allow User:{PRODUCER} Write on topic {TOPIC}\"")
        ]
    );
    Ok(())
}

#[test]
fn unresponsive_partition_leader_yields_an_error_instead_of_an_empty_partition() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    let kafka = environment.start_second_kafka("paused", "")?;
    let broker = weir_e2e::admin::KafkaAdmin::connect(&kafka.superuser_connection())?;
    broker.create_topic(TOPIC, 1, 1, &[])?;
    let queries = [OffsetQuery::Offsets { spec: OffsetSpec::Latest, topic: TOPIC.into(), partition_count: 1 }].into();
    let get_end_offsets =
        || weir_e2e::runtime::block_on(broker.client.run_offset_queries(&queries)).into_values().next().unwrap();
    wait_until_equal(get_end_offsets, Ok(vec![0]));
    kafka.send_signal(0, Signal::SIGSTOP)?;
    // SIGSTOP is delivered asynchronously, and until then the broker returns the correct offset.
    let result = std::iter::repeat_with(get_end_offsets).find(|result| *result != Ok(vec![0]));
    assert!(result.unwrap().is_err());
    Ok(())
}
