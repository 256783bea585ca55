//! Removing a client from a spec revokes its ACLs, even if the rest of the update is suspended or rejected.

use crate::environment::*;

const DEAD_LETTER_READER: &str = "stranger";

fn list_acls_of(environment: &TestEnvironment, user: &str) -> Vec<String> {
    environment.list_non_sentinel_acls().into_iter().filter(|acl| acl.contains(&format!("User:{user} "))).collect()
}

/// Adds the fields of `additional` to `overrides`. Unlike a JSON merge patch it keeps a null, so that the null later
/// removes the example's field.
fn merge_keeping_nulls(mut overrides: Value, additional: Value) -> Value {
    overrides.as_object_mut().unwrap().extend(additional.as_object().unwrap().clone());
    overrides
}

/// Returns each override that blocks an update, with the condition reason that it causes.
fn list_update_blockers() -> [(Value, &'static str); 2] {
    [(json!({"suspend": true}), "Suspended"), (json!({"key": null}), "StandardViolated")]
}

#[test]
fn blocked_update_that_replaces_clients_revokes_the_removed_ones() -> Result<()> {
    let environment = TestEnvironment::new();
    for (blocker, reason) in list_update_blockers() {
        environment.apply_example_stream(json!({"pii": true})).wait_until_ready()?;
        let update =
            json!({"pii": true, "consumers": [build_mail_consumer()], "producers": [{"serviceAccount": "checkout"}]});
        environment.apply_example_stream(merge_keeping_nulls(update, blocker)).wait_for_condition("Stalled", reason)?;
        assert_eq!(environment.list_non_sentinel_acls(), [""; 0]);
        assert_denied(environment.create_consumer(CONSUMER, GROUP, TOPIC).receive());
    }
    Ok(())
}

#[test]
fn blocked_update_that_replaces_a_subscriber_revokes_the_removed_one() -> Result<()> {
    let environment = TestEnvironment::new();
    let subscription = environment.apply_subscription(json!({}));
    for (blocker, _) in list_update_blockers() {
        environment
            .apply_example_stream(json!({"pii": true, "subscribers": ["analytics/exporter"]}))
            .wait_until_ready()?;
        subscription.wait_until_ready()?;
        environment.apply_example_stream(merge_keeping_nulls(
            json!({"pii": true, "subscribers": ["audit/archiver"]}),
            blocker,
        ));
        subscription.wait_for_condition("Reconciling", "NotPermitted")?;
        assert_eq!(list_acls_of(&environment, EXPORTER), [""; 0]);
    }
    Ok(())
}

#[test]
fn pii_revokes_dead_letter_readers_even_if_the_update_is_blocked() -> Result<()> {
    let mut environment =
        TestEnvironment::with_cluster(json!({"deadLetterReaders": [format!("User:{DEAD_LETTER_READER}")]}));
    let subscription = environment.apply_subscription(json!({}));
    // The last update is rejected because of `pii` itself, and must stay rejected.
    let blockers =
        list_update_blockers().into_iter().chain([(json!({"subscribers": ["analytics"]}), "StandardViolated")]);
    for (blocker, reason) in blockers {
        let subscribers = blocker.get("subscribers").cloned().unwrap_or(json!(["analytics/exporter"]));
        environment.apply_example_stream(json!({"subscribers": subscribers})).wait_until_ready()?;
        wait_until_equal(|| list_acls_of(&environment, DEAD_LETTER_READER).len(), 2);

        let stream = environment
            .apply_example_stream(merge_keeping_nulls(json!({"subscribers": subscribers, "pii": true}), blocker));
        wait_until_equal(|| list_acls_of(&environment, DEAD_LETTER_READER), [""; 0]);
        environment.restart_weir();
        environment.wait_for_sweeps();
        stream.wait_for_condition("Ready", reason).and(subscription.wait_until_ready())?;
        assert_eq!(list_acls_of(&environment, DEAD_LETTER_READER), [""; 0]);
    }
    Ok(())
}

#[test]
fn pii_revokes_dead_letter_readers_from_a_deleted_subscription_in_its_grace_period() -> Result<()> {
    let environment =
        TestEnvironment::with_cluster(json!({"deadLetterReaders": [format!("User:{DEAD_LETTER_READER}")]}));
    environment.apply_example_stream(json!({"subscribers": ["analytics/exporter"]})).wait_until_ready()?;
    environment.apply_subscription(json!({})).wait_until_ready()?.delete()?;
    environment.wait_for_orphan("at the deadline");
    let exporter_acls = list_acls_of(&environment, EXPORTER);
    environment.apply_example_stream(json!({"subscribers": ["analytics/exporter"], "pii": true})).wait_until_ready()?;
    wait_until_equal(|| list_acls_of(&environment, DEAD_LETTER_READER), [""; 0]);
    assert_eq!((exporter_acls.len(), list_acls_of(&environment, EXPORTER)), (11, exporter_acls));
    Ok(())
}

#[test]
fn replaced_dead_letter_reader_loses_access_to_a_suspended_stream() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"deadLetterReaders": ["User:first"]}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.apply_example_stream(json!({"suspend": true})).wait_for_condition("Ready", "Suspended")?;
    environment.apply_cluster(json!({"deadLetterReaders": ["User:second"]}));
    wait_until_equal(|| list_acls_of(&environment, "first"), [""; 0]);
    Ok(())
}

#[test]
fn dead_letter_readers_cannot_read_the_dlq_of_a_streams_application_that_consumes_pii() -> Result<()> {
    let environment =
        TestEnvironment::with_cluster(json!({"environment": "Development", "deadLetterReaders": ["User:on-call"]}));
    let consumers = json!([{"serviceAccount": "totals", "group": "totals-app", "streamsApplication": true}]);
    environment.apply_example_stream(json!({"consumers": consumers})).wait_until_ready()?;
    assert_eq!(list_acls_of(&environment, "on-call").len(), 2);
    let apply_pii_stream = |consumers: &Value| {
        environment
            .apply_stream("orders", "paid", json!({"topic": "orders.paid", "pii": true, "consumers": consumers}))
            .wait_until_ready()
            .map(drop)
    };
    let expected = [format!("allow User:on-call Read on topic {}", RETRY_CHAIN_TOPICS[2])];
    apply_pii_stream(&consumers)?;
    wait_until_equal(|| list_acls_of(&environment, "on-call"), expected.clone());

    // The readers regain access when the application stops consuming the PII stream, but only if the DLQ is empty.
    apply_pii_stream(&json!([]))?;
    wait_until_equal(|| list_acls_of(&environment, "on-call").len(), 2);
    apply_pii_stream(&consumers)?;
    wait_until_equal(|| list_acls_of(&environment, "on-call"), expected.clone());
    environment.produce_aged_record("orders.confirmed.totals-app.dlq", 0);
    apply_pii_stream(&json!([]))?;
    environment.wait_for_sweeps();
    assert_eq!(list_acls_of(&environment, "on-call"), expected);
    Ok(())
}

#[test]
fn rejected_subscription_update_with_another_account_revokes_the_previous_one() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"subscribers": ["analytics"]})).wait_until_ready()?;
    environment.apply_subscription(json!({})).wait_until_ready()?;
    for (account, acl_count) in [("exproter", 11), ("importer", 0)] {
        environment
            .apply_subscription(json!({"serviceAccount": account}))
            .wait_for_condition("Stalled", "StandardViolated")?;
        assert_eq!(list_acls_of(&environment, EXPORTER).len(), acl_count, "{account}");
    }
    environment.apply_subscription(json!({})).wait_until_ready()?;
    assert_eq!(list_acls_of(&environment, EXPORTER).len(), 11);
    Ok(())
}
