//! Edits that change a client's names: new retry delays, a group rename, and a move to a subscription or an account.

use weir_e2e::process::Process;

use crate::environment::*;

const MAIL_USER: &str = "mail.mail-service";
const NEW_GROUP: &str = "billing-service-ledger";

fn list_retiring_resources(object: &ObjectHandle) -> String {
    object.get().unwrap()["status"]["retiring"][0]["resources"].to_string()
}

fn build_consumers(overrides: Value) -> Value {
    json!({"consumers": [merge_fields(&build_billing_consumer(), overrides)]})
}

#[test]
fn spring_example_runs_through_new_delays_a_rollback_a_move_and_a_rename() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let secret = environment.provision_credentials("billing", "invoicing");
    let (old_group, new_group) = ("invoicing-orders", "invoicing-ledger");
    let apply_stream = |delays: [&str; 2], consumers: Value| {
        let overrides = json!({"retry": {"delays": delays}, "subscribers": ["billing"], "consumers": consumers});
        environment.apply_example_stream(overrides).wait_until_ready().map(drop)
    };
    let consumers = json!([{"serviceAccount": "invoicing", "namespace": "billing", "group": old_group}]);
    let start_version = |group: &str, chain: &str, last_delay_seconds: u32| {
        let (multiplier, last_delay) = (last_delay_seconds.to_string(), (last_delay_seconds * 1_000).to_string());
        let settings = [("group", group), ("chain", chain), ("multiplier", &*multiplier), ("last-delay", &*last_delay)];
        secret.start_spring_example(&environment, &settings)
    };
    let (producer, mut step_count, mut logs) = (environment.create_producer(PRODUCER), 0, String::new());
    // Sends one record that succeeds, and one that passes through the whole retry chain.
    let mut check_processing = |application: &Process| {
        step_count += 1;
        producer.send(TOPIC, &format!("good-{step_count}"))?;
        producer.send(TOPIC, &format!("fail-{step_count}"))?;
        application.wait_for_log_lines(&format!("processed good-{step_count}"), 1)?;
        application.wait_for_log_lines(&format!("dead letter fail-{step_count}"), 1)
    };
    let mut stop =
        |mut application: Process| application.stop(Signal::SIGTERM).map(|_| logs += &application.read_log());

    apply_stream(["1s", "2s"], consumers.clone())?;
    let application = start_version(old_group, "Stream", 2)?;
    check_processing(&application)?;
    apply_stream(["1s", "3s"], consumers)?;
    check_processing(&application)?;
    stop(application)?;

    let rollout = start_version(old_group, "Stream", 3)?;
    check_processing(&rollout)?;
    stop(rollout)?;
    let rollback = start_version(old_group, "Stream", 2)?;
    check_processing(&rollback)?;

    // The stream's edit arrives before the subscription of the same commit.
    apply_stream(["1s", "3s"], json!([]))?;
    let subscription_spec = json!({"topic": TOPIC, "serviceAccount": "invoicing", "group": old_group});
    let subscription = environment.kube.subscription("billing", "orders");
    subscription.apply(&subscription_spec)?.wait_until_ready()?;
    check_processing(&rollback)?;
    stop(rollback)?;
    let subscriber = start_version(old_group, "Own", 3)?;
    check_processing(&subscriber)?;

    let renamed_subscription = environment.kube.subscription("billing", "ledger");
    renamed_subscription
        .apply(&merge_fields(&subscription_spec, json!({"group": new_group, "previousGroup": old_group})))?
        .wait_for_condition("Reconciling", "RenamingGroup")?;
    check_processing(&subscriber)?;
    stop(subscriber)?;
    producer.send(TOPIC, "good-while-stopped")?;
    renamed_subscription.wait_until_ready()?;
    subscription.delete()?;
    let renamed_subscriber = start_version(new_group, "Own", 3)?;
    check_processing(&renamed_subscriber)?;
    stop(renamed_subscriber)?;

    assert!(!logs.contains("uthorization"), "{logs}");
    let values =
        (1..=step_count).flat_map(|step| [format!("processed good-{step}\n"), format!("dead letter fail-{step}\n")]);
    for line in values.chain(["processed good-while-stopped".to_owned()]) {
        assert_eq!(logs.matches(&line).count(), 1, "{line}");
    }
    Ok(())
}

#[test]
fn old_retry_topic_keeps_its_acls_while_it_has_a_member_or_an_unread_record() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let old_topic = RETRY_CHAIN_TOPICS[0];
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.create_producer(CONSUMER).send(old_topic, "failed once")?;

    let stream = environment.apply_example_stream(json!({"retry": {"delays": ["2m", "10m"]}}));
    stream.wait_until_ready()?;
    assert_contains_all(&stream.wait_for_condition("Compliant", "Retiring")?, &["1 unread record"]);
    assert_contains_all(&list_retiring_resources(&stream), &[old_topic]);

    let member = environment.create_consumer(CONSUMER, &format!("{GROUP}.retry-1m"), old_topic);
    assert_eq!(member.receive()?, "failed once");
    environment.wait_for_sweeps();
    assert_eq!((environment.list_topics().len(), environment.list_non_sentinel_acls().len()), (5, 15));
    drop(member);
    wait_until_equal(|| environment.list_non_sentinel_acls().len(), 12);

    let token = format!("delete:{old_topic}");
    wait_until_equal(|| environment.run_cli(&["orphans"], "").stdout.contains(&token), true);
    stream.confirm(&token)?;
    wait_until_equal(|| (environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    Ok(())
}

#[test]
fn retired_topics_count_against_the_partition_budget() -> Result<()> {
    let tenant = json!({"namespace": "orders", "prefixes": ["orders."], "maxPartitions": 5});
    let environment = TestEnvironment::with_policy(json!({"tenants": [tenant]}));
    let apply_delay = |delay| environment.apply_example_stream(json!({"retry": {"delays": [delay, "10m"]}}));
    apply_delay("1m").wait_until_ready()?;
    apply_delay("2m").wait_until_ready()?;
    assert_contains_all(&apply_delay("3m").wait_for_condition("Stalled", "StandardViolated")?, &["retired"]);
    apply_delay("1m").wait_until_ready()?;
    Ok(())
}

#[test]
fn group_rename_is_held_until_previous_group_copies_the_offsets() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let (retry_topic, producer) = (RETRY_CHAIN_TOPICS[0], environment.create_producer("weir"));
    for topic in [TOPIC, retry_topic] {
        ["first", "second", "third"].into_iter().try_for_each(|value| producer.send(topic, value))?;
    }
    environment.create_consumer(CONSUMER, &format!("{GROUP}.retry-1m"), retry_topic).receive()?;
    let old_member = environment.create_consumer(CONSUMER, GROUP, TOPIC);
    old_member.receive()?;

    let stream = environment.apply_example_stream(build_consumers(json!({"group": NEW_GROUP})));
    assert_contains_all(&stream.wait_for_condition("Stalled", "ChangeHeld")?, &[&format!("previousGroup: {GROUP}")]);
    assert_denied(environment.create_consumer(CONSUMER, NEW_GROUP, TOPIC).receive());

    environment.apply_example_stream(build_consumers(json!({"group": NEW_GROUP, "previousGroup": GROUP})));
    stream.wait_for_condition("Reconciling", "RenamingGroup")?;
    assert_eq!(old_member.receive()?, "second");
    drop(old_member);
    stream.wait_until_ready()?;
    assert_eq!(environment.create_consumer(CONSUMER, NEW_GROUP, TOPIC).receive()?, "third");
    assert_eq!(
        environment.create_consumer(CONSUMER, &format!("{NEW_GROUP}.retry-1m"), retry_topic).receive()?,
        "second"
    );

    stream.confirm("retire:billing/billing-service")?;
    wait_until_equal(|| environment.list_acls().iter().filter(|acl| acl.contains(GROUP)).count(), 0);
    Ok(())
}

#[test]
fn consumer_that_moves_to_a_subscription_keeps_its_old_chain_and_can_replay_it() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"subscribers": ["billing"]})).wait_until_ready()?;
    let [retry_topic, _, dlq] = RETRY_CHAIN_TOPICS;
    for topic in [retry_topic, dlq] {
        environment.produce_records(topic, (0..3).map(|number| build_example_dead_letter(number, 0, "Failed")));
    }

    environment.apply_example_stream(json!({"subscribers": ["billing"], "consumers": []})).wait_until_ready()?;
    let spec = json!({"topic": TOPIC, "serviceAccount": "billing-service", "group": GROUP});
    environment.kube.subscription("billing", "invoices").apply(&spec)?.wait_until_ready()?;
    environment.wait_for_sweeps();
    environment.create_consumer(CONSUMER, &format!("{GROUP}.retry-1m"), retry_topic).receive()?;
    assert!(
        !environment
            .list_applied_changes()
            .iter()
            .any(|change| change.starts_with("remove") && change.contains(CONSUMER))
    );

    for (name, queue) in [("retries", retry_topic), ("dead-letters", dlq)] {
        environment.apply_replay("billing", name, json!({"queue": queue})).wait_for_condition("Ready", "Replayed")?;
    }
    assert_eq!(environment.admin.read_records(&format!("{TOPIC}.{GROUP}.retry-1m"))?.len(), 2 + 3);
    Ok(())
}

#[test]
fn subscriber_that_becomes_a_consumer_keeps_its_chain_although_it_leaves_subscribers() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"subscribers": ["billing"], "consumers": []}));
    let subscription = environment.kube.subscription("billing", "invoices");
    subscription
        .apply(&json!({"topic": TOPIC, "serviceAccount": "billing-service", "group": GROUP}))?
        .wait_until_ready()?;

    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.wait_for_sweeps();
    subscription.delete()?;
    environment.wait_for_sweeps();
    environment.create_producer(CONSUMER).send(&format!("{TOPIC}.{GROUP}.retry-1m"), "failed once")?;

    environment.apply_example_stream(json!({"consumers": []})).wait_until_ready()?;
    wait_until_equal(|| environment.list_acls().iter().filter(|acl| acl.contains(CONSUMER)).count(), 0);
    Ok(())
}

#[test]
fn group_on_two_streams_moves_to_another_account_with_its_offsets() -> Result<()> {
    let environment = TestEnvironment::with_policy(json!({"severities": {"R-KFK-CONS-1": "Ignore"}}));
    let apply_streams = |consumer: Value| {
        let consumers = build_consumers(merge_fields(&consumer, json!({"retryChain": "Own"})));
        let paid = merge_fields(&consumers, json!({"topic": "orders.paid"}));
        [environment.apply_example_stream(consumers), environment.apply_stream("orders", "paid", paid)]
    };
    apply_streams(json!({})).iter().try_for_each(|stream| stream.wait_until_ready().map(drop))?;
    ["first", "second"].into_iter().try_for_each(|value| environment.create_producer(PRODUCER).send(TOPIC, value))?;
    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;

    let streams = apply_streams(json!({"serviceAccount": "mail-service", "namespace": "mail"}));
    streams.iter().try_for_each(|stream| stream.wait_until_ready().map(drop))?;
    assert_eq!(environment.create_consumer(MAIL_USER, GROUP, TOPIC).receive()?, "second");
    assert!(!environment.list_acls().iter().any(|acl| acl.contains(CONSUMER)));
    Ok(())
}

#[test]
fn stream_moves_to_another_namespace_under_traffic() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let traffic = environment.start_traffic();

    stream.delete()?;
    environment.wait_for_orphan("at the deadline");
    environment.cluster().confirm(&format!("release:{TOPIC}"))?;
    let producers = json!({"producers": [{"serviceAccount": "order-service", "namespace": "orders"}]});
    let changes = environment.capture_changes(|| {
        environment.apply_stream("analytics", "confirmed", producers).wait_until_ready().unwrap();
    });
    assert_eq!(changes, [""; 0]);
    traffic.wait_for_progress()?;
    traffic.finish().map(drop)
}
