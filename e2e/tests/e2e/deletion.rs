//! Deletion of streams: the grace period, orphans, `deletionPolicy` and the confirmations for orphans.

use weir_e2e::admin::KafkaAdmin;

use crate::environment::*;

fn build_delete_policy_overrides() -> Value {
    json!({"deletionPolicy": "Delete"})
}

#[test]
fn deleting_and_recreating_a_stream_does_not_interrupt_clients() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(build_delete_policy_overrides());
    stream.wait_until_ready()?;
    let traffic = environment.start_traffic();
    stream.delete()?;
    let orphan = environment.wait_for_orphan("at the deadline the ACLs are deleted");
    assert_eq!(
        (&orphan["object"], &orphan["topics"], &orphan["grants"]),
        (&json!("orders/confirmed"), &json!(4), &json!(12))
    );
    assert_contains_all(&environment.wait_for_event(&environment.cluster(), "GraceStarted"), &["orders/confirmed"]);

    // The deadline is set at deletion, so neither a restart nor a shorter `gracePeriod` changes it.
    environment.restart_weir();
    environment.apply_cluster(json!({"gracePeriod": "0s"})).wait_until_ready()?;
    environment.wait_for_sweeps();
    let listed_orphans: Value =
        serde_json::from_str(&environment.run_cli(&["orphans", "-o", "json"], "").into_stdout()?)?;
    assert_eq!(listed_orphans, json!([orphan]));
    assert_contains_all(
        &environment.run_cli(&["orphans"], "").into_stdout()?,
        &["orders.confirmed", "orders/confirmed", orphan["deadline"].as_str().unwrap()],
    );

    environment.apply_stream("orders", "under-another-name", json!({})).wait_until_ready()?;
    wait_until_equal(|| environment.cluster().get().unwrap()["status"]["orphanCount"].clone(), 0);
    traffic.wait_for_progress()?;
    traffic.finish()?;
    assert_eq!(environment.list_applied_changes(), [""; 0]);
    Ok(())
}

#[test]
fn grace_period_expiry_deletes_acls_and_reserves_topics_for_the_namespace() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "1s", "sweepInterval": "1h"}));
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    stream.delete()?;
    wait_until_equal(|| environment.list_non_sentinel_acls(), [""; 0]);
    assert_eq!(
        (environment.list_topics().len(), environment.list_acls().len()),
        (4, 4),
        "each topic must keep a sentinel ACL"
    );

    let other_namespace_stream = environment.apply_stream("billing", "conflicting", json!({}));
    wait_until_equal(
        || {
            other_namespace_stream
                .wait_for_condition("Reconciling", "Conflict")
                .unwrap()
                .contains("retained for the namespace orders")
        },
        true,
    );
    environment
        .cluster()
        .confirm(extract_confirmation_token(&other_namespace_stream.wait_for_condition("Ready", "Conflict")?)?)?;
    other_namespace_stream.wait_until_ready()?;
    assert_eq!((environment.admin.count_written_records(TOPIC)?, environment.list_acls().len()), (1, 12));
    Ok(())
}

#[test]
fn delete_policy_deletes_unused_topics() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "500ms"}));
    let stream = environment.apply_example_stream(build_delete_policy_overrides());
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;
    stream.delete()?;
    wait_until_equal(|| environment.list_topics(), [""; 0]);
    wait_until_equal(|| environment.list_acls().len(), 0);
    wait_until_equal(|| environment.cluster().get().unwrap()["status"]["orphanCount"].clone(), 0);
    Ok(())
}

/// Deletes a stream that has `deletionPolicy: Delete`, runs `action` during the grace period, and asserts that the
/// topics are retained with `reason` in the orphan's `outlook`.
fn assert_topics_retained<T>(reason: &str, action: impl FnOnce(&TestEnvironment) -> T) -> Result<(TestEnvironment, T)> {
    let mut environment = TestEnvironment::with_cluster(json!({"gracePeriod": "3s"}));
    let stream = environment.apply_example_stream(build_delete_policy_overrides());
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    stream.delete()?;
    environment.wait_for_orphan("if no client has used them");
    // With the operator stopped, the deadline can't be processed before `action` returns.
    environment.stop_weir();
    let result = action(&environment);
    environment.start_weir(&[]);
    environment.wait_for_orphan(reason);
    wait_until_equal(|| environment.list_non_sentinel_acls(), [""; 0]);
    assert_eq!(environment.list_topics().len(), 4);
    Ok((environment, result))
}

#[test]
fn production_write_during_the_grace_period_retains_topics_until_deletion_is_confirmed() -> Result<()> {
    let (environment, ()) = assert_topics_retained("was written to during the grace period", |environment| {
        environment.produce_aged_record(TOPIC, 0)
    })?;
    environment.cluster().confirm(&format!("delete:{TOPIC}"))?;
    wait_until_equal(|| environment.list_topics(), [""; 0]);

    // The token is still in the annotation, and must not apply to the next orphan with the same name.
    environment.apply_example_stream(json!({})).wait_until_ready()?.delete()?;
    let orphan = environment.wait_for_orphan("the topics are kept");
    assert_eq!(orphan["confirmations"][1], format!("delete:{TOPIC}#2"));
    environment.wait_for_sweeps();
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn production_offset_commit_during_the_grace_period_retains_topics() -> Result<()> {
    assert_topics_retained("committed offsets during the grace period", |environment| {
        environment.create_consumer(CONSUMER, GROUP, TOPIC).receive().unwrap()
    })
    .map(drop)
}

#[test]
fn production_group_member_or_dead_letter_retains_topics() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let stream = environment.apply_example_stream(build_delete_policy_overrides());
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    let member = environment.create_consumer(CONSUMER, GROUP, TOPIC);
    member.receive()?;
    stream.delete()?;
    environment.wait_for_orphan(&format!("the group {GROUP} had members"));

    environment.apply_example_stream(build_delete_policy_overrides()).wait_until_ready()?;
    drop(member);
    environment.produce_aged_record(RETRY_CHAIN_TOPICS[2], 0);
    stream.delete()?;
    environment.wait_for_orphan("orders.confirmed.dlq contained records");
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn orphan_command_ends_the_grace_period_and_is_ignored_before_the_deletion() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    assert_contains_all(
        &environment.wait_for_event(environment.cluster().confirm(&format!("delete:{TOPIC}"))?, "OrderVoid"),
        &["names no orphan"],
    );
    environment.wait_for_sweeps();
    stream.delete()?;
    environment.wait_for_orphan("at the deadline the ACLs are deleted");
    assert_eq!(environment.capture_changes(|| {}), [""; 0]);
    environment.cluster().confirm(&format!("revoke:{TOPIC}"))?;
    wait_until_equal(|| environment.list_non_sentinel_acls(), [""; 0]);
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn conflicting_stream_takes_ownership_of_the_topic_when_the_owner_is_deleted() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let first = environment.apply_example_stream(build_delete_policy_overrides());
    first.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    let second = environment.apply_stream("orders", "second", json!({}));
    assert_contains_all(
        &second.wait_for_condition("Reconciling", "Conflict")?,
        &["owned by the EventStream orders/confirmed"],
    );
    assert_eq!(
        environment.capture_changes(|| _ = first.delete().and_then(|()| second.wait_until_ready()).unwrap()),
        [""; 0]
    );
    assert_eq!(environment.admin.count_written_records(TOPIC)?, 1);
    Ok(())
}

#[test]
fn namespace_deletion_is_not_blocked_and_keeps_topics_and_acls() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.run_kubectl(&["create", "namespace", "deleted"]);
    environment.apply_stream("deleted", "confirmed", json!({})).wait_until_ready()?;
    environment.run_kubectl(&["delete", "namespace", "deleted", "--timeout=120s"]);
    environment.wait_for_orphan("at the deadline");
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    Ok(())
}

#[test]
fn grace_period_does_not_expire_while_the_crd_is_missing() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s", "environment": "Development"}));
    environment.apply_example_stream(build_delete_policy_overrides()).wait_until_ready()?;
    let changes = environment.capture_changes(|| {
        environment.run_kubectl(&["delete", "crd", "eventstreams.weir.dev"]);
        environment.wait_for_orphan("at the deadline");
    });
    assert_eq!(changes, [""; 0]);
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    Ok(())
}

#[test]
fn externally_deleted_topic_is_recreated_and_reported_until_confirmed() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let topic_id = environment.admin.describe_topic(TOPIC)?.id;
    environment.admin.apply_without_waiting(Change::DeleteTopic(TOPIC.into()))?;
    let message = stream.wait_for_condition("Healthy", "TopicLost")?;
    assert_ne!(stream.wait_until_ready()?.get()?["status"]["topics"][0]["id"], topic_id);
    environment.create_producer(PRODUCER).send(TOPIC, "again")?;
    environment.restart_weir();
    environment.wait_for_sweeps();
    assert_eq!(list_true_conditions(&stream), ["Ready", "Compliant"]);
    stream.confirm(extract_confirmation_token(&message)?)?.wait_for_condition("Healthy", "AllClear")?;
    Ok(())
}

#[test]
fn topic_deletion_is_not_retried_when_the_broker_disables_it() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka =
        environment.start_second_kafka("keeps", "delete.topic.enable=false\nauto.create.topics.enable=true\n")?;
    let cluster = environment.cluster();
    cluster.apply(&build_development_cluster_spec(&kafka))?.wait_until_ready()?;
    assert_contains_all(
        &cluster.wait_for_condition("Compliant", "BrokerSettings")?,
        &["auto.create.topics.enable=false"],
    );

    // This broker auto-creates a topic on a Metadata request. Observing the next two streams must not trigger that.
    environment
        .apply_stream("orders", "suspended", json!({"topic": "orders.paid", "suspend": true}))
        .wait_for_condition("Ready", "Suspended")?;
    environment.apply_example_stream(build_delete_policy_overrides()).wait_until_ready()?.delete()?;
    environment.wait_for_orphan("not deleted: can't delete topic");
    environment.wait_for_sweeps();
    assert_eq!(environment.weir().count_log_lines("WARN kafka{cluster=\"default\"}: can't delete topic"), 4);
    assert_eq!(KafkaAdmin::connect(&kafka.superuser_connection())?.list_topics()?.len(), 4);
    Ok(())
}
