//! Adoption of topics and ACLs that weir did not create.

use crate::environment::*;

/// Starts with a policy that assigns the prefix `orders.` to the namespace `orders`, which adoption in Production
/// requires.
fn start_with_orders_tenant() -> TestEnvironment {
    TestEnvironment::with_policy(json!({"tenants": [{"namespace": "orders", "prefixes": ["orders."]}]}))
}

#[test]
fn unmanaged_topic_causes_a_conflict_and_is_not_modified() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    for (name, topic) in [(TOPIC, TOPIC), ("orders.shipped.dlq", "orders.shipped")] {
        environment.admin.create_topic(name, 1, 3, &[("retention.ms", "12345678")])?;
        let stream = environment.apply_example_stream(json!({"topic": topic, "deletionPolicy": "Delete"}));
        assert_contains_all(&stream.wait_for_condition("Stalled", "Conflict")?, &[name, "adopt: true"]);
        assert_contains_all(&environment.wait_for_event(&stream, "Conflict"), &[name]);
        stream.delete()?;
    }
    environment.wait_for_sweeps();
    assert_eq!(environment.list_applied_changes(), [""; 0]);
    assert_eq!(
        (environment.list_topics().len(), environment.get_topic_config(TOPIC, "retention.ms").as_str()),
        (2, "12345678")
    );
    Ok(())
}

#[test]
fn production_adoption_without_a_tenant_prefix_is_rejected_with_the_fix() -> Result<()> {
    let environment = TestEnvironment::new();
    let message =
        environment.apply_example_stream(json!({"adopt": true})).wait_for_condition("Stalled", "StandardViolated")?;
    assert_contains_all(&message, &["spec.adopt", "`- {namespace: orders, prefixes: [orders.]}`", "WEIR-TENANT"]);
    Ok(())
}

#[test]
fn adoption_holds_a_retention_decrease_and_the_first_acl_even_on_an_empty_topic() -> Result<()> {
    let environment = start_with_orders_tenant();
    environment.admin.create_topic(TOPIC, 1, 3, &[("retention.ms", "-1"), ("segment.ms", "123456")])?;
    let topic_id = environment.admin.describe_topic(TOPIC)?.id;
    let stream = environment.apply_example_stream(json!({"adopt": true}));
    let message = stream.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_eq!(extract_confirmation_token(&message)?, format!("acls:{TOPIC},retention:forever->7d"));
    environment.wait_for_sweeps();
    assert_eq!(
        (environment.get_topic_config(TOPIC, "retention.ms").as_str(), environment.list_acls().len()),
        ("-1", 10)
    );

    stream.confirm(extract_confirmation_token(&message)?)?.wait_until_ready()?;
    assert_eq!(
        (environment.get_topic_config(TOPIC, "retention.ms").as_str(), environment.list_acls().len()),
        ("604800000", 12)
    );
    assert_eq!(
        (environment.admin.describe_topic(TOPIC)?.id, environment.get_topic_config(TOPIC, "segment.ms").as_str()),
        (topic_id, "123456")
    );
    Ok(())
}

#[test]
fn adopted_topic_with_replication_factor_2_is_ready_and_keeps_min_insync_replicas_1() -> Result<()> {
    let environment = start_with_orders_tenant();
    environment.admin.create_topic(TOPIC, 2, 2, &[])?;
    let existing_acls = [
        build_allow_acl(PRODUCER, AclOperation::Write, ResourcePattern::topic(TOPIC)),
        build_allow_acl(CONSUMER, AclOperation::Read, ResourcePattern::group(GROUP)),
    ];
    environment.admin.apply_changes(existing_acls.clone().map(Change::CreateAcl))?;
    let stream = environment.apply_example_stream(json!({"adopt": true}));
    assert_contains_all(
        &stream.wait_until_ready()?.wait_for_condition("Compliant", "TopicDiffers")?,
        &["has replication factor 2, not 3", "has 2 partitions, not 1"],
    );
    for topic in [TOPIC, RETRY_CHAIN_TOPICS[0]] {
        let observed = environment.admin.describe_topic(topic)?;
        assert_eq!(
            (observed.partition_count, observed.replication_factor, observed.config_value("min.insync.replicas")),
            (2, 2, Some("1"))
        );
    }

    // weir adopted the topic ACL. It never deletes a group ACL that existed before the adoption.
    environment
        .apply_example_stream(json!({"adopt": true, "producers": null, "consumers": null}))
        .wait_until_ready()?;
    assert_eq!(environment.list_non_sentinel_acls(), [existing_acls[1].to_string()]);
    Ok(())
}

#[test]
fn externally_recreated_topic_is_treated_as_unmanaged() -> Result<()> {
    let mut environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s", "environment": "Development"}));
    let stream = environment.apply_example_stream(json!({"deletionPolicy": "Delete"}));
    stream.wait_until_ready()?;
    environment.stop_weir();
    environment.admin.apply_changes([Change::DeleteTopic(TOPIC.into())])?;
    environment.admin.create_topic(TOPIC, 1, 1, &[])?;
    environment.start_weir(&[]);
    stream.wait_for_condition("Stalled", "Conflict")?;
    stream.wait_for_condition("Healthy", "TopicLost")?;
    assert_eq!(environment.list_acls().len(), 12, "running clients must keep their ACLs");
    stream.delete()?;
    wait_until_equal(|| environment.list_topics(), [TOPIC]);
    Ok(())
}
