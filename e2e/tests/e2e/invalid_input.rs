//! Malformed, oversized and colliding specs are rejected without affecting other objects.

use crate::environment::*;

fn build_technical_stream_overrides(name: &str) -> Value {
    json!({"topic": format!("orders.{name}"), "type": "Technical", "consumers": null})
}

#[test]
fn malformed_streams_do_not_block_100_valid_streams() -> Result<()> {
    let mut environment = TestEnvironment::with_cluster(json!({"environment": "Development"}));
    let build_nested_schema = |depth| (0..depth).fold(json!({}), |inner, _| json!({"items": inner}));
    let invalid_cases = [
        ("typo", json!({"retention": "7 fortnights"}), "spec.retention: `7 fortnights` is not a duration"),
        (
            "deep",
            json!({"events": [{"type": "a.v1", "schema": build_nested_schema(70)}]}),
            "nested more than 64 levels deep",
        ),
        ("large", json!({"description": "x".repeat(300_000)}), "the limit is 256 KiB"),
        ("long", json!({"subscribers": vec!["a"; 501]}), "spec.subscribers: the list has 501 entries"),
        ("escape", json!({"topic": "orders.\u{1b}[2J\n"}), "`orders.\\u{1b}[2J\\n` is not a valid topic name"),
    ];
    let apply_stream = |name: &str, overrides: &Value| {
        environment.apply_stream(
            "orders",
            name,
            merge_fields(
                &merge_fields(&build_technical_stream_overrides(name), overrides.clone()),
                json!({"consumers": []}),
            ),
        )
    };
    let mut valid_streams = Vec::from_iter((0..50).map(|index| apply_stream(&format!("a{index}"), &json!({}))));
    let rejected_streams = invalid_cases.each_ref().map(|(name, overrides, _)| apply_stream(name, overrides));
    // Nested beyond the JSON parser's recursion limit, so the object can't be parsed at all.
    let spec = merge_fields(
        &build_technical_stream_overrides("nested"),
        json!({"partitions": 1, "events": [{"type": "a.v1", "schema": build_nested_schema(300)}]}),
    );
    let unparsable = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "EventStream", "metadata": {"name": "nested",
        "namespace": "orders"}, "spec": spec});
    environment.kube.apply(&unparsable.to_string())?.into_stdout()?;
    valid_streams.extend((50..100).map(|index| apply_stream(&format!("a{index}"), &json!({}))));

    for stream in &valid_streams {
        stream.wait_until_ready()?;
    }
    for (stream, (.., message)) in rejected_streams.iter().zip(&invalid_cases) {
        assert_contains_all(&stream.wait_for_condition("Stalled", "StandardViolated")?, &[message]);
    }
    let get_reason_arguments =
        ["get", "stream", "nested", "-n", "orders", "-o", "jsonpath={.status.conditions[0].reason}"];
    wait_until_equal(|| environment.run_kubectl(&get_reason_arguments), "StandardViolated");
    assert_eq!(environment.list_topics().len(), 100);

    // The initial list request after a restart must tolerate the malformed objects too.
    environment.restart_weir();
    environment.apply_stream("orders", "later", build_technical_stream_overrides("later")).wait_until_ready()?;
    environment.run_kubectl(&["delete", "stream", "nested", "-n", "orders", "--wait=false"]);
    Ok(())
}

#[test]
fn stream_that_becomes_unparsable_is_not_treated_as_deleted() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let changes = environment.capture_changes(|| {
        _ = environment
            .apply_example_stream(json!({"description": "x".repeat(300_000)}))
            .wait_for_condition("Stalled", "StandardViolated")
            .unwrap()
    });
    assert_eq!(changes, [""; 0]);

    environment
        .apply_example_stream(json!({"description": "x".repeat(300_000), "producers": null}))
        .wait_for_condition("Stalled", "StandardViolated")?;
    assert_eq!(environment.list_non_sentinel_acls().len(), 11, "the removed producer's ACL must still be deleted");
    Ok(())
}

#[test]
fn overlong_and_colliding_topic_names_are_rejected_before_creation() -> Result<()> {
    let environment = TestEnvironment::new();
    let overlong =
        environment.apply_stream("orders", "long", json!({"topic": format!("orders.{}ed", "a".repeat(236))}));
    assert_contains_all(
        &overlong.wait_for_condition("Stalled", "StandardViolated")?,
        &["`.retry-10m`", "Kafka's limit is 249"],
    );
    assert_eq!(environment.list_topics(), [""; 0]);

    environment.apply_example_stream(json!({"retry": {"deadLetterSuffix": ".failed"}})).wait_until_ready()?;
    let colliding =
        environment.apply_stream("billing", "like", json!({"topic": "orders.confirmed.failed", "consumers": null}));
    assert_contains_all(&colliding.wait_for_condition("Reconciling", "Conflict")?, &["EventStream orders/confirmed"]);
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}
