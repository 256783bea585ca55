//! Ledger safety: if the ledger is missing, undecodable or owned by another KafkaCluster, weir stops writing and
//! reports it.

use weir_e2e::admin::KafkaAdmin;
use weir_e2e::process::Sandbox;
use weir_e2e::stack::kubernetes::ControlPlane;

use crate::environment::*;

#[test]
fn only_one_of_two_clusters_with_the_same_ledger_topic_writes() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let clusters = ["default", "copy"].map(|name| environment.kube.cluster(name));
    for cluster in &clusters {
        cluster.apply(&merge_fields(&environment.build_default_cluster_spec(), json!({"gracePeriod": "0s"})))?;
    }
    let get_ready_reason = |cluster: &ObjectHandle| {
        find_condition(&cluster.get().unwrap(), "Ready").map(|ready| ready["reason"].to_string()).unwrap_or_default()
    };
    wait_until_equal(
        || std::collections::BTreeSet::from(clusters.each_ref().map(get_ready_reason)).into_iter().collect::<String>(),
        r#""LedgerTaken""Reconciled""#,
    );
    let ledger_owner = clusters.iter().find(|cluster| get_ready_reason(cluster).contains("Reconciled")).unwrap();
    environment.apply_example_stream(json!({"cluster": ledger_owner.name})).wait_until_ready()?;
    environment.wait_for_sweeps();
    assert_eq!(environment.list_acls().len(), 12);
    Ok(())
}

#[test]
fn new_kubernetes_cluster_takes_over_the_ledger_after_confirmation() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let old_stream = environment.apply_example_stream(json!({}));
    old_stream.wait_until_ready()?;

    let sandbox = std::sync::Arc::new(Sandbox::new("test-green")?);
    let kubernetes = ControlPlane::start(&sandbox, &environment.tools)?;
    let kube = kubernetes.client()?;
    weir_e2e::stack::install_crds(&kube, &["orders"])?;
    environment.kafka.apply_secrets(&kube, "weir")?;
    let new_operator = Operator::start(&sandbox, &kube, &["--log-level", "info,weir=debug"])?;
    let cluster = kube.cluster("default");
    cluster.apply(&merge_fields(&environment.build_production_cluster(), json!({"gracePeriod": "0s"})))?;
    let confirmation = wait_for_confirmation_token(&cluster, "LedgerTaken");
    assert_contains_all(&cluster.wait_for_condition("Ready", "LedgerTaken")?, &["another Kubernetes cluster"]);
    let stream = kube.stream("orders", "confirmed");
    stream.apply(&build_example_spec())?.wait_for_condition("Reconciling", "ClusterNotReady")?;

    cluster.confirm(&confirmation)?.wait_until_ready()?;
    stream.wait_until_ready()?;
    assert_ne!(
        wait_for_confirmation_token(&environment.cluster(), "LedgerTaken"),
        confirmation,
        "the old Kubernetes cluster must now be read-only, with a different token"
    );
    old_stream.delete()?;
    stream.apply(&merge_fields(&build_example_spec(), json!({"description": "moved"})))?.wait_until_ready()?;
    assert_eq!((new_operator.count_log_lines("done: "), environment.list_acls().len()), (0, 12));
    Ok(())
}

#[test]
fn lost_ledger_blocks_writes_until_a_rebuild_is_confirmed() -> Result<()> {
    let mut environment = TestEnvironment::new();
    environment.admin.create_topic("orders.foreign-made", 1, 3, &[])?;
    let conflicting_stream =
        environment.apply_stream("orders", "foreign", json!({"topic": "orders.foreign-made", "consumers": null}));
    conflicting_stream.wait_for_condition("Ready", "Conflict")?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.admin.apply_changes([Change::DeleteTopic(LEDGER.into())])?;
    let confirmation = wait_for_confirmation_token(&environment.cluster(), "LedgerLost");

    environment.restart_weir();
    let stream =
        environment.apply_example_stream(json!({"consumers": [build_billing_consumer(), build_mail_consumer()]}));
    stream.wait_for_condition("Reconciling", "ClusterNotReady")?;
    assert_eq!(
        (environment.list_applied_changes().len(), environment.admin.list_all_topics()?.contains(LEDGER)),
        (0, false)
    );

    environment.cluster().confirm(&confirmation)?.wait_until_ready()?;
    stream.wait_until_ready()?;
    environment.apply_example_stream(json!({"consumers": null, "producers": null})).wait_until_ready()?;
    assert_eq!(
        environment.list_non_sentinel_acls(),
        [""; 0],
        "the rebuild must restore ownership of topic and group ACLs"
    );
    conflicting_stream.wait_for_condition("Ready", "Conflict")?;

    environment.admin.apply_changes([Change::DeleteTopic(LEDGER.into())])?;
    assert_ne!(
        wait_for_confirmation_token(&environment.cluster(), "LedgerLost"),
        confirmation,
        "the token left in the annotation must not confirm a second rebuild"
    );
    Ok(())
}

#[test]
fn replaced_kafka_cluster_gets_no_writes_until_confirmed() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let mut kafka = environment.start_second_kafka("replaced", "")?;
    environment.cluster().apply(&build_development_cluster_spec(&kafka))?;
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    kafka.replace()?;
    stream.wait_for_condition("Ready", "ClusterNotReady")?;
    let (confirmation, broker) = (
        wait_for_confirmation_token(&environment.cluster(), "KafkaReplaced"),
        KafkaAdmin::connect(&kafka.superuser_connection())?,
    );
    assert_eq!((broker.list_all_topics()?.len(), broker.list_all_acls()?.len()), (0, 0));
    environment.cluster().confirm(&confirmation)?.wait_until_ready()?;
    wait_until_equal(|| broker.list_acls().unwrap().len(), 12);
    Ok(())
}

fn append_to_ledger(environment: &TestEnvironment, ledger: &str, key: &str, value: &Value) {
    environment.produce_records(
        ledger,
        [KafkaRecord { key: Some(key.into()), value: Some(value.to_string().into()), ..KafkaRecord::default() }],
    );
}

fn read_latest_entry(environment: &TestEnvironment, ledger: &str, key: &str) -> Value {
    let records = environment.admin.read_records(ledger).unwrap();
    let latest = records.into_iter().rfind(|record| record.key == Some(key.into())).unwrap();
    serde_json::from_slice(&latest.value.unwrap()).unwrap()
}

#[test]
fn entry_with_an_unknown_field_is_never_overwritten() -> Result<()> {
    const KEY: &str = "topic/orders.confirmed";
    // With `acls: External`, the previous entry for this key has claims that a write without a plan would drop.
    let mut environment = TestEnvironment::with_cluster(json!({"acls": "External", "gracePeriod": "0s"}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.stop_weir();
    let mut newer_entry = read_latest_entry(&environment, LEDGER, KEY);
    newer_entry["topics"][TOPIC]["addedLater"] = json!(true);
    append_to_ledger(&environment, LEDGER, KEY, &newer_entry);

    environment.start_weir(&[]);
    let stream = environment.apply_example_stream(json!({"retention": "8d"}));
    assert_contains_all(
        &stream.wait_for_condition("Ready", "LedgerUnreadable")?,
        &["that this release doesn't support"],
    );
    stream.delete()?;
    environment.wait_for_sweeps();
    assert_eq!(
        (read_latest_entry(&environment, LEDGER, KEY), environment.list_applied_changes()),
        (newer_entry, vec![])
    );
    Ok(())
}

#[test]
fn entry_with_a_newer_format_version_blocks_changes_to_its_resources() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let (undecodable, other) = (
        environment.apply_example_stream(json!({})),
        environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped"})),
    );
    undecodable.wait_until_ready().and(other.wait_until_ready())?;
    append_to_ledger(&environment, LEDGER, "topic/orders.confirmed", &json!({"version": 99}));
    assert_contains_all(&undecodable.wait_for_condition("Ready", "LedgerUnreadable")?, &["format version 99"]);
    assert_contains_all(
        &environment.cluster().wait_for_condition("Compliant", "LedgerUnreadable")?,
        &["topic/orders.confirmed"],
    );

    let changes = environment.capture_changes(|| {
        _ = undecodable.delete().and(other.delete()).map(|()| environment.wait_for_orphan("the topics are kept"))
    });
    assert!(changes.iter().all(|change| change.contains("on topic orders.shipped")), "{changes:?}");
    assert_eq!(environment.list_non_sentinel_acls().len(), 12, "group ACLs that both streams share must be kept");
    Ok(())
}

#[test]
fn non_compacted_topic_is_never_used_as_the_ledger() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    environment.admin.create_topic("orders.history", 1, 3, &[])?;
    let message = environment
        .apply_cluster(json!({"ledgerTopic": "orders.history"}))
        .wait_for_condition("Ready", "LedgerUnreadable")?;
    assert_contains_all(&message, &["cleanup.policy=compact"]);
    assert_eq!(
        (environment.admin.count_written_records("orders.history")?, environment.admin.list_all_acls()?.len()),
        (0, 0)
    );
    Ok(())
}

#[test]
fn recreated_kafka_cluster_object_still_detects_a_lost_ledger() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.cluster().delete()?;
    environment.admin.apply_changes([Change::DeleteTopic(LEDGER.into())])?;
    let cluster = environment.apply_cluster(json!({}));
    cluster.confirm(&wait_for_confirmation_token(&cluster, "LedgerLost"))?.wait_until_ready()?;
    environment.apply_example_stream(json!({"retention": "8d"})).wait_until_ready().map(drop)
}

#[test]
fn ledger_rebuild_keeps_ratcheted_violations_after_the_kafka_cluster_object_is_recreated() -> Result<()> {
    let environment = TestEnvironment::with_policy(json!({"severities": {"R-KFK-PROD-2": "Warn"}}));
    let stream = environment.apply_example_stream(json!({"key": null}));
    stream.wait_until_ready()?;
    environment.cluster().delete()?;
    stream.wait_for_condition("Ready", "ClusterNotReady")?;
    environment.apply_policy(json!({})).wait_until_ready()?;
    environment.admin.apply_changes([Change::DeleteTopic(LEDGER.into())])?;
    let cluster = environment.apply_cluster(json!({}));
    cluster.confirm(&wait_for_confirmation_token(&cluster, "LedgerLost"))?.wait_until_ready()?;
    stream.wait_until_ready()?.wait_for_condition("Compliant", "StandardViolated").map(drop)
}

#[test]
fn objects_report_a_missing_kafka_cluster_and_recover_when_it_is_recreated() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({"subscribers": ["analytics"]}));
    let objects = [
        stream,
        environment.apply_subscription(json!({})),
        environment.apply_account("analytics", "exporter", json!({})),
    ];
    // The second deletion happens while the operator is stopped.
    for is_running in [true, false] {
        objects.iter().try_for_each(|object| object.wait_until_ready().map(drop))?;
        let acls = environment.list_acls();
        if !is_running {
            environment.stop_weir();
        }
        environment.cluster().delete()?;
        if !is_running {
            environment.start_weir(&[]);
        }
        for object in &objects {
            assert_contains_all(
                &object.wait_for_condition("Ready", "ClusterNotReady")?,
                &["the KafkaCluster default doesn't exist"],
            );
            assert_eq!(find_condition(&object.get()?, "Healthy"), None);
        }
        assert_eq!(environment.list_acls(), acls);
        environment.apply_cluster(json!({}));
    }
    objects.iter().try_for_each(|object| object.wait_until_ready().map(drop))
}

#[test]
fn derived_names_and_prefixes_that_match_internal_topics_are_rejected() -> Result<()> {
    const LEDGER_TOPIC: &str = "orders.app-weir.ledger";
    let environment = TestEnvironment::with_cluster(json!({"ledgerTopic": LEDGER_TOPIC, "environment": "Development"}));
    let acls = environment.admin.list_all_acls()?;
    let producer = json!({"serviceAccount": "app-weir", "transactional": true});
    let application = json!({"serviceAccount": "orders.app", "group": "orders.app", "streamsApplication": true});
    for (overrides, field) in [
        (json!({"retry": {"deadLetterSuffix": ".ledger"}}), "spec.retry.deadLetterSuffix"),
        (json!({"retry": {"deadLetterSuffix": "_ledger.replays"}}), "spec.retry.deadLetterSuffix"),
        (json!({"retry": {"delays": ["1m"], "attempts": 3, "retrySuffix": ".ledger"}}), "spec.retry.retrySuffix"),
        (json!({"producers": [producer]}), "spec.producers[0].transactionalIdPrefix"),
        (json!({"consumers": [application]}), "spec.consumers[0].group"),
    ] {
        let stream = environment.apply_example_stream(merge_fields(
            &json!({"topic": "orders.app-weir", "type": "Command", "adopt": true}),
            overrides,
        ));
        assert_contains_all(
            &stream.wait_for_condition("Stalled", "StandardViolated")?,
            &[field, "internal to weir", "WEIR-KAFKA"],
        );
    }
    assert_eq!((environment.admin.list_all_acls()?, environment.list_topics()), (acls, vec![LEDGER_TOPIC.to_owned()]));
    Ok(())
}

#[test]
fn stream_that_adopted_the_ledger_topic_loses_its_acls_and_never_deletes_it() -> Result<()> {
    const KEY: &str = "topic/orders.confirmed";
    const LEDGER_TOPIC: &str = "orders.confirmed.log";
    let mut environment =
        TestEnvironment::with_cluster(json!({"ledgerTopic": LEDGER_TOPIC, "environment": "Development"}));
    environment.apply_example_stream(json!({"deletionPolicy": "Delete"})).wait_until_ready()?;
    environment.stop_weir();

    // Recreate the ledger entry and ACLs that the first release wrote for a stream that adopted the ledger topic as its
    // DLQ.
    let entry = read_latest_entry(&environment, LEDGER_TOPIC, KEY);
    let mut entry: Value = serde_json::from_str(&entry.to_string().replace(".dlq", ".log"))?;
    let overrides = json!({"deletionPolicy": "Delete", "adopt": true, "retry": {"deadLetterSuffix": ".log"}});
    entry["spec"]["EventStream"] = merge_fields(&build_example_spec(), overrides.clone());
    entry["topics"][LEDGER_TOPIC]["id"] = environment.admin.describe_topic(LEDGER_TOPIC)?.id.into();
    append_to_ledger(&environment, LEDGER_TOPIC, KEY, &entry);
    let ledger = ResourcePattern::topic(LEDGER_TOPIC);
    let acls =
        [AclOperation::Read, AclOperation::Write].map(|operation| build_allow_acl(CONSUMER, operation, ledger.clone()));
    environment.admin.apply_changes(acls.map(Change::CreateAcl))?;
    let stream = environment.apply_example_stream(overrides);

    environment.start_weir(&[]);
    assert_contains_all(&stream.wait_for_condition("Stalled", "Conflict")?, &[LEDGER_TOPIC, "weir's ledger"]);
    let list_ledger_acls =
        || Vec::from_iter(environment.admin.list_all_acls().unwrap().into_iter().filter(|acl| acl.resource == ledger));
    assert_eq!(list_ledger_acls(), [ledger.sentinel_acl()]);
    stream.delete()?;
    wait_until_equal(|| environment.list_topics(), [RETRY_CHAIN_TOPICS[2], LEDGER_TOPIC]);
    environment.cluster().wait_until_ready()?;
    assert_eq!(list_ledger_acls(), [ledger.sentinel_acl()]);
    Ok(())
}

#[test]
fn changed_cleanup_policy_and_truncation_of_the_ledger_are_reported_without_a_restart() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.admin.set_topic_config(LEDGER, "cleanup.policy", "compact,delete")?;
    environment.cluster().wait_for_condition("Ready", "LedgerUnreadable")?;
    environment.admin.set_topic_config(LEDGER, "cleanup.policy", "compact")?;
    environment.cluster().wait_until_ready()?;

    // Kafka deletes records only with the `delete` policy. The paused operator doesn't see that part.
    environment.weir().process.send_signal(Signal::SIGSTOP)?;
    let set_policy = |policy: &str| {
        let config = [("cleanup.policy".to_owned(), Some(policy.to_owned()))].into();
        environment.admin.apply_changes([Change::AlterTopicConfigs { topic: LEDGER.to_owned(), config }])
    };
    set_policy("compact,delete")?;
    environment.delete_records(LEDGER, -1)?;
    set_policy("compact")?;
    environment.weir().process.send_signal(Signal::SIGCONT)?;
    environment.cluster().wait_for_condition("Ready", "LedgerLost")?;
    Ok(())
}

#[test]
fn object_whose_entry_exceeds_the_ledger_limit_is_refused_alone() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let config = [("cleanup.policy", "compact"), ("min.insync.replicas", "2"), ("max.message.bytes", "50000")];
    environment.admin.create_topic(LEDGER, 1, 3, &config)?;
    environment.apply_cluster(json!({}));
    let producers = Vec::from_iter((0..250).map(|index| json!({"serviceAccount": format!("shop-{index}")})));
    let stream = environment.apply_example_stream(json!({"producers": producers}));
    assert_contains_all(
        &stream.wait_for_condition("Stalled", "KafkaRefused")?,
        &["the ledger entry", "the limit is 20000"],
    );
    environment.apply_stream("orders", "paid", json!({"topic": "orders.paid"})).wait_until_ready()?;
    environment.cluster().wait_until_ready()?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    Ok(())
}
