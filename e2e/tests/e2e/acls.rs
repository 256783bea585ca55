//! ACL management: shared, prefixed and unmanaged ACLs, consumer group ownership, and `acls: External`.

use weir_e2e::stack::kafka::KafkaOptions;

use crate::environment::*;

#[test]
fn adding_and_removing_a_consumer_does_not_interrupt_another() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let traffic = environment.start_traffic();
    environment
        .apply_example_stream(json!({"consumers": [build_billing_consumer(), build_mail_consumer()]}))
        .wait_until_ready()?;
    environment.create_consumer("mail.mail-service", "mail-service-receipts", TOPIC).receive()?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    traffic.wait_for_progress()?;
    traffic.finish().map(drop)
}

#[test]
fn shared_group_acl_is_kept_until_its_last_stream_is_deleted() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let streams = ["confirmed", "shipped", "paid"]
        .map(|name| environment.apply_stream("orders", name, json!({"topic": format!("orders.{name}")})));
    streams.iter().try_for_each(|stream| stream.wait_until_ready().map(drop))?;
    streams[0].delete()?;
    wait_until_equal(|| environment.list_non_sentinel_acls().len(), 2 * 8 + 4);
    assert!(
        !environment
            .list_applied_changes()
            .iter()
            .any(|change| change.starts_with("remove") && change.contains("on group"))
    );
    streams[1].delete().and(streams[2].delete())?;
    wait_until_equal(|| environment.list_non_sentinel_acls(), [""; 0]);
    Ok(())
}

#[test]
fn prefixed_acls_are_created_and_deleted() -> Result<()> {
    let environment =
        TestEnvironment::with_cluster(json!({"environment": "Development", "deadLetterReaders": ["User:on-call"]}));
    let application = json!({"serviceAccount": "totals", "group": "totals-app", "streamsApplication": true});
    environment
        .apply_example_stream(json!({"producers": [{"serviceAccount": "order-service", "transactional": true}],
        "consumers": [application]}))
        .wait_until_ready()?;
    let list_acls_containing =
        |text: &str| Vec::from_iter(environment.list_non_sentinel_acls().into_iter().filter(|acl| acl.contains(text)));
    let topic_acls = ["Create", "Delete", "Read", "Write"]
        .map(|operation| format!("allow User:orders.totals {operation} on topic prefix totals-app-"));
    let transactional_id_acls = [(PRODUCER, "orders.order-service."), ("orders.totals", "totals-app-")];
    let transactional_id_acls = transactional_id_acls
        .map(|(user, prefix)| format!("allow User:{user} Write on transactional id prefix {prefix}"));
    assert_eq!(
        (list_acls_containing("topic prefix"), list_acls_containing("transactional")),
        (topic_acls.to_vec(), transactional_id_acls.to_vec())
    );
    assert_eq!(list_acls_containing("on-call").len(), 2);

    let overlapping =
        environment.apply_stream("billing", "covered", json!({"topic": "totals-app-x.made", "consumers": null}));
    assert_contains_all(
        &overlapping.wait_for_condition("Reconciling", "Conflict")?,
        &["overlaps the topic prefix totals-app-"],
    );
    overlapping.delete()?;

    environment.apply_example_stream(json!({"pii": true})).wait_until_ready()?;
    assert_eq!((list_acls_containing("prefix").len(), list_acls_containing("on-call").len()), (0, 0));
    Ok(())
}

#[test]
fn rejected_cluster_update_revokes_a_dead_letter_reader_from_an_orphan() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"deadLetterReaders": ["User:first", "User:second"]}));
    environment.apply_example_stream(json!({})).wait_until_ready()?.delete()?;
    assert_eq!(environment.wait_for_orphan("at the deadline")["grants"], 14);
    environment.apply_cluster(json!({"deadLetterReaders": ["User:second", "User:third"], "tls": null}));
    wait_until_equal(|| environment.list_non_sentinel_acls().len(), 13);
    assert!(
        !environment
            .list_non_sentinel_acls()
            .iter()
            .any(|acl| acl.contains("User:first") || acl.contains("User:third"))
    );
    Ok(())
}

#[test]
fn unmanaged_acls_are_kept_and_reported() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let unmanaged_allow = build_allow_acl("stranger", AclOperation::Read, ResourcePattern::topic(TOPIC));
    environment.admin.apply_changes([Change::CreateAcl(unmanaged_allow.clone())])?;
    assert_contains_all(&stream.wait_for_condition("Compliant", "ForeignAcl")?, &[&unmanaged_allow.to_string()]);

    let prefix = ResourcePattern::prefix(weir_core::domain::ResourceType::Topic, "orders.");
    let unmanaged_deny = Acl { is_deny: true, ..build_allow_acl(PRODUCER, AclOperation::Write, prefix) };
    environment.admin.apply_changes([Change::CreateAcl(unmanaged_deny.clone())])?;
    assert_contains_all(
        &stream.wait_for_condition("Compliant", "GrantDefeated")?,
        &[&unmanaged_deny.to_string(), "overrides the declared ACL"],
    );
    assert_eq!(list_true_conditions(&stream)[0], "Ready");

    environment.apply_example_stream(json!({"producers": null, "consumers": null})).wait_until_ready()?;
    assert_eq!(environment.list_non_sentinel_acls(), [unmanaged_allow.to_string(), unmanaged_deny.to_string()]);
    Ok(())
}

#[test]
fn rejected_update_revokes_a_removed_consumer_but_not_a_misspelled_one() -> Result<()> {
    let environment = TestEnvironment::new();
    environment
        .apply_example_stream(json!({"consumers": [build_billing_consumer(), build_mail_consumer()]}))
        .wait_until_ready()?;
    let misspelled = merge_fields(&build_billing_consumer(), json!({"serviceAccount": "biling-service"}));
    let changes = environment.capture_changes(|| {
        _ = environment
            .apply_example_stream(json!({"consumers": [misspelled, build_mail_consumer()]}))
            .wait_for_condition("Stalled", "StandardViolated")
            .unwrap()
    });
    assert_eq!(changes, [""; 0]);

    let message = environment
        .apply_example_stream(json!({"consumers": [build_mail_consumer()]}))
        .wait_for_condition("Stalled", "StandardViolated")?;
    assert_contains_all(&message, &["add `retryChain: Own`"]);
    assert_denied(environment.create_consumer(CONSUMER, GROUP, TOPIC).receive());
    assert_eq!(environment.list_non_sentinel_acls().len(), 12);
    assert!(
        environment
            .list_non_sentinel_acls()
            .iter()
            .any(|acl| acl.ends_with("orders.confirmed.mail-service-receipts.dlq")),
        "the remaining consumer must keep its retry chain"
    );
    Ok(())
}

#[test]
fn consumer_group_has_one_owner() -> Result<()> {
    let environment = TestEnvironment::new();
    let api_consumer = json!({"consumers": [{"serviceAccount": "api", "group": "api-events"}]});
    environment.apply_example_stream(api_consumer.clone()).wait_until_ready()?;
    let second =
        environment.apply_stream("billing", "sent", merge_fields(&api_consumer, json!({"topic": "invoices.sent"})));
    assert_contains_all(
        &second.wait_for_condition("Reconciling", "Conflict")?,
        &["owned by the account orders/api", "choose another group", "R-KFK-CONS-X3"],
    );

    // A group is owned by its service account, whichever stream declares it.
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    second.wait_until_ready()?;
    environment.apply_stream("billing", "paid", json!({"topic": "invoices.paid"})).wait_until_ready()?;

    environment.admin.apply_changes([Change::CreateAcl(build_allow_acl(
        "legacy",
        AclOperation::Read,
        ResourcePattern::group("mail-service-receipts"),
    ))])?;
    let conflicting = environment.apply_stream(
        "orders",
        "shipped",
        json!({"topic": "orders.shipped", "consumers": [build_mail_consumer()]}),
    );
    assert_contains_all(&conflicting.wait_for_condition("Stalled", "Conflict")?, &["User:legacy"]);
    Ok(())
}

#[test]
fn external_acl_mode_creates_topics_and_changes_no_acl() -> Result<()> {
    let environment = TestEnvironment::new();
    let existing_stream = environment.apply_example_stream(json!({}));
    existing_stream.wait_until_ready()?;
    let acls = environment.list_acls();
    environment.apply_cluster(json!({"acls": "External", "gracePeriod": "0s"})).wait_until_ready()?;
    environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped"})).wait_until_ready()?;
    existing_stream.delete()?;
    environment.wait_for_orphan("the topics are kept");
    environment.wait_for_sweeps();
    assert_eq!((environment.list_topics().len(), environment.list_acls()), (8, acls));
    Ok(())
}

#[test]
#[ignore = "loading the ACLs takes a minute; `make test ALL=1` runs it, as CI does"]
fn reconciles_a_cluster_with_150_000_unmanaged_acls() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka = environment
        .start_second_kafka_with("loaded", KafkaOptions { is_under_load: true, ..KafkaOptions::new(1, "") })?;
    let broker = weir_e2e::admin::KafkaAdmin::connect(&kafka.superuser_connection())?;
    broker.apply_changes((0..150_000).map(|index| {
        Change::CreateAcl(build_allow_acl(
            &format!("u{}", index % 100),
            AclOperation::Read,
            ResourcePattern::topic(&format!("foreign.{index}")),
        ))
    }))?;
    // Each of these has its own principal, which no stream declares.
    let unmanaged_acls = Vec::from_iter((0..10).map(|index| {
        build_allow_acl(
            &format!("legacy{index}"),
            AclOperation::Read,
            ResourcePattern::topic(&format!("orders.s{index}.made")),
        )
    }));
    let streams = Vec::from_iter((0..10).map(|index| {
        environment.apply_stream("orders", &format!("s{index}"), json!({"topic": format!("orders.s{index}.made")}))
    }));
    environment.cluster().apply(&build_development_cluster_spec(&kafka))?;
    streams.iter().try_for_each(|stream| stream.wait_until_ready().map(drop))?;

    let required_acl = build_allow_acl(CONSUMER, AclOperation::Read, ResourcePattern::topic("orders.s3.made"));
    let changes =
        environment.capture_changes(|| broker.apply_without_waiting(Change::DeleteAcl(required_acl.clone())).unwrap());
    assert_eq!(changes, [Change::CreateAcl(required_acl).to_string()]);

    broker.apply_changes(unmanaged_acls.iter().cloned().map(Change::CreateAcl))?;
    for (stream, acl) in streams.iter().zip(&unmanaged_acls) {
        assert_contains_all(&stream.wait_for_condition("Compliant", "ForeignAcl")?, &[&acl.principal]);
    }
    Ok(())
}

#[test]
fn switch_to_managed_acls_protects_the_ledger_and_reports_a_group_conflict() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"acls": "External"}));
    environment.admin.apply_changes([Change::CreateAcl(build_allow_acl(
        "legacy",
        AclOperation::Read,
        ResourcePattern::group(GROUP),
    ))])?;
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    environment.apply_cluster(json!({})).wait_until_ready()?;
    assert_contains_all(&stream.wait_for_condition("Stalled", "Conflict")?, &["User:legacy"]);
    assert!(!environment.admin.list_all_acls()?.contains(&build_allow_acl(
        CONSUMER,
        AclOperation::Read,
        ResourcePattern::group(GROUP)
    )));
    wait_until_equal(
        || environment.admin.list_all_acls().unwrap().contains(&ResourcePattern::topic(LEDGER).sentinel_acl()),
        true,
    );
    Ok(())
}
