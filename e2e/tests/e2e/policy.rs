//! StreamPolicy: custom rules, limits, waivers and partition budgets.

use crate::environment::*;

fn start_with_strict_policy(policy: Value) -> (TestEnvironment, ObjectHandle) {
    let environment = TestEnvironment::with_operator();
    let handle = environment.kube.policy("strict").apply(&policy).unwrap().wait_until_ready().unwrap().clone();
    environment.apply_sasl_ssl_cluster(json!({"policy": "strict"})).wait_until_ready().unwrap();
    (environment, handle)
}

#[test]
fn stricter_policy_marks_an_existing_stream_non_compliant_and_changes_nothing() -> Result<()> {
    let (environment, policy) = start_with_strict_policy(json!({}));
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let description_rule =
        json!({"id": "ACME-1", "expression": "has(object.spec.description)", "message": "describe the stream"});
    let stricter_spec = json!({"rules": [description_rule], "limits": {"minReplicas": 5},
        "tenants": [{"namespace": "orders", "prefixes": ["shop."], "maxPartitions": 1}]});
    let changes = environment.capture_changes(|| _ = policy.apply(&stricter_spec).unwrap().wait_until_ready().unwrap());
    assert_eq!(changes, [""; 0]);
    assert_contains_all(
        &stream.wait_for_condition("Compliant", "StandardViolated")?,
        &["[ACME-1]", "[WEIR-DURABILITY]", "[WEIR-TENANT]", "[WEIR-BUDGET]"],
    );
    assert_eq!(list_true_conditions(&stream), ["Ready", "Healthy"]);

    environment.apply_example_stream(json!({"retention": "8d"})).wait_until_ready()?;
    let message = environment
        .apply_example_stream(json!({"retention": "8d", "partitions": 2}))
        .wait_for_condition("Stalled", "StandardViolated")?;
    assert!(
        message.contains("[WEIR-BUDGET]") && !message.contains("ACME-1"),
        "only a new violation may reject an update: {message}"
    );
    Ok(())
}

#[test]
fn invalid_policy_is_rejected_and_the_last_accepted_one_applies_across_a_restart() -> Result<()> {
    let (mut environment, policy) = start_with_strict_policy(json!({"severities": {"R-KFK-EVT-1": "Ignore"}}));
    policy.wait_until_ready()?.apply(&json!({"rules": [{"id": "ACME-1", "expression": "has(", "message": "m"}]}))?;
    assert_contains_all(&policy.wait_for_condition("Stalled", "StandardViolated")?, &["spec.rules[0].expression"]);
    environment.restart_weir();
    environment.apply_example_stream(json!({"topic": "orders.feed"})).wait_until_ready()?;
    Ok(())
}

#[test]
fn waiver_expires_on_time_without_a_sweep() -> Result<()> {
    let build_waiver_policy = |expiry: String| {
        json!({"waivers": [{"rule": "R-KFK-EVT-X1", "topic": "orders.feed",
        "reason": "older than the standard", "until": expiry}]})
    };
    let (environment, policy) = start_with_strict_policy(build_waiver_policy("2999-01-01".to_owned()));
    environment.apply_sasl_ssl_cluster(json!({"policy": "strict", "sweepInterval": "1h"})).wait_until_ready()?;
    let stream = environment.apply_example_stream(json!({"topic": "orders.feed"}));
    assert_contains_all(
        &stream.wait_until_ready()?.wait_for_condition("Compliant", "MeetsStandard")?,
        &["waived until 2999-01-01: older than the standard"],
    );
    policy.apply(&build_waiver_policy((jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2)).to_string()))?;
    assert_contains_all(&stream.wait_for_condition("Compliant", "StandardViolated")?, &["its waiver expired after"]);
    assert_eq!(list_true_conditions(&stream)[0], "Ready");
    Ok(())
}

#[test]
fn partition_budget_is_shared_by_a_namespace_and_released_on_deletion() -> Result<()> {
    let (environment, _) = start_with_strict_policy(
        json!({"tenants": [{"namespace": "orders", "prefixes": ["orders."], "maxPartitions": 6}]}),
    );
    let first = environment.apply_example_stream(json!({}));
    first.wait_until_ready()?;
    let second = environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped"}));
    assert_contains_all(
        &second.wait_for_condition("Stalled", "StandardViolated")?,
        &["needs 4 partitions", "has 2 of its 6 left"],
    );
    first.delete()?;
    second.wait_until_ready()?;
    Ok(())
}

#[test]
fn missing_policy_still_repairs_drift_and_applies_only_revocations() -> Result<()> {
    let (environment, policy) = start_with_strict_policy(json!({"severities": {"R-KFK-EVT-1": "Ignore"}}));
    let stream = environment.apply_example_stream(json!({"topic": "orders.feed"}));
    let resource_version = get_resource_version(stream.wait_until_ready()?);
    policy.delete()?;
    environment.cluster().wait_for_condition("Ready", "PolicyMissing")?;
    environment.admin.set_topic_config("orders.feed", "retention.ms", "1000000")?;
    wait_until_equal(|| environment.get_topic_config("orders.feed", "retention.ms"), "604800000");
    assert_eq!(get_resource_version(&stream), resource_version);
    environment
        .apply_example_stream(json!({"topic": "orders.feed", "retention": "9d", "producers": null}))
        .wait_for_condition("Reconciling", "PolicyMissing")?;
    assert_eq!(
        (environment.get_topic_config("orders.feed", "retention.ms").as_str(), environment.list_acls().len()),
        ("604800000", 11)
    );
    Ok(())
}
