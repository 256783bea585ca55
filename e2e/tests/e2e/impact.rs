//! The impact of a change on stored records: what is held, what `weir plan` counts, and what keeps a topic.

use std::collections::BTreeSet;
use std::time::Duration;

use weir_core::domain::topic_config::{LossRisk, TOPIC_CONFIGS};
use weir_e2e::admin::KafkaAdmin;

use crate::environment::*;

const DLQ: &str = RETRY_CHAIN_TOPICS[2];

/// The configs that can remove or hide records. Every other config of the broker is classified as unable to.
const LOSSY_KEYS: [&str; 12] = [
    "cleanup.policy",
    "delete.retention.ms",
    "errors.deadletterqueue.group.enable",
    "max.compaction.lag.ms",
    "max.decompressed.message.bytes",
    "message.timestamp.type",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "remote.storage.enable",
    "retention.bytes",
    "retention.ms",
    "unclean.leader.election.enable",
];

#[test]
fn every_topic_config_of_the_broker_is_classified() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    environment.admin.create_topic(TOPIC, 1, 3, &[])?;
    let output = environment.kafka.run_tool("ConfigCommand", &["--describe", "--all", "--topic", TOPIC])?;
    let lines = output.lines().filter(|line| line.starts_with(' '));
    let broker_keys = BTreeSet::from_iter(lines.filter_map(|line| Some(line.trim().split_once('=')?.0)));
    let classified_keys = BTreeSet::from_iter(TOPIC_CONFIGS.iter().map(|config| config.key));
    assert!(broker_keys.len() > 30, "{output}");
    let unclassified_keys = broker_keys.difference(&classified_keys).filter(|key| !key.starts_with("internal."));
    // Kafka 4 has removed these.
    let removed_keys =
        ["message.downconversion.enable", "message.format.version", "message.timestamp.difference.max.ms"];
    assert_eq!(Vec::from_iter(unclassified_keys.filter(|key| !removed_keys.contains(key))), [&""; 0]);

    let lossy_configs = TOPIC_CONFIGS.iter().filter(|config| config.loss_risk != LossRisk::Never);
    assert_eq!(Vec::from_iter(lossy_configs.map(|config| config.key)), LOSSY_KEYS);
    Ok(())
}

#[test]
fn retention_decrease_is_held_for_the_unread_records_of_declared_and_undeclared_groups() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    // The old record is behind a young one, so the cut deletes nothing yet.
    [0, 5].into_iter().for_each(|age_days| environment.produce_aged_record(TOPIC, age_days));
    environment.create_consumer("weir", "undeclared", TOPIC).receive()?;

    let stream = environment.apply_example_stream(json!({"retention": "1d"}));
    assert_contains_all(
        &stream.wait_for_condition("Stalled", "ChangeHeld")?,
        &[&format!("the group {GROUP} has 2 unread records"), "the group undeclared has 1 unread record"],
    );
    assert_eq!(environment.get_topic_config(TOPIC, "retention.ms"), "604800000");

    let consumer = environment.create_consumer(CONSUMER, GROUP, TOPIC);
    (0..2).try_for_each(|_| consumer.receive().map(drop))?;
    environment.create_consumer("weir", "undeclared", TOPIC).receive()?;
    stream.wait_until_ready()?;
    Ok(())
}

#[test]
fn lowering_or_removing_a_compaction_config_is_held() -> Result<()> {
    let environment = TestEnvironment::new();
    let apply_config = |config: Value| {
        environment.apply_example_stream(json!({"type": "State", "retention": null, "consumers": [], "config": config}))
    };
    apply_config(json!({"delete.retention.ms": "7d"})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);

    assert_eq!(
        wait_for_held_change(&apply_config(json!({"delete.retention.ms": 0}))),
        "delete.retention.ms:604800000->0"
    );
    let stream = apply_config(json!({}));
    assert_eq!(wait_for_held_change(&stream), "delete.retention.ms:604800000->86400000");
    assert_eq!(environment.get_topic_config(TOPIC, "delete.retention.ms"), "604800000");
    stream.confirm("delete.retention.ms:604800000->86400000")?.wait_until_ready()?;
    assert_eq!(environment.get_topic_config(TOPIC, "delete.retention.ms"), "86400000");
    Ok(())
}

#[test]
fn owner_edit_does_not_shorten_the_dlq_of_a_subscriber() -> Result<()> {
    let environment = TestEnvironment::new();
    let apply_stream = |retention: &str| {
        environment
            .apply_example_stream(json!({"subscribers": ["analytics"], "retry": {"deadLetterRetention": retention}}))
    };
    apply_stream("90d");
    let subscription = environment.apply_subscription(json!({}));
    subscription.wait_until_ready()?;
    let dlq = format!("{TOPIC}.{EXPORTER_GROUP}.dlq");

    apply_stream("30d").wait_until_ready()?;
    let message = subscription.wait_for_condition("Compliant", "DriftHeld")?;
    subscription.wait_until_ready()?;
    assert_eq!(environment.get_topic_config(&dlq, "retention.ms"), "7776000000");
    subscription.confirm(extract_confirmation_token(&message)?)?.wait_for_condition("Compliant", "MeetsStandard")?;
    assert_eq!(environment.get_topic_config(&dlq, "retention.ms"), "2592000000");
    Ok(())
}

#[test]
fn topic_is_kept_for_an_offline_declared_group_and_for_an_undeclared_member() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let stream = environment.apply_example_stream(json!({"deletionPolicy": "Delete"}));
    stream.wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 0);
    stream.delete()?;
    environment.wait_for_orphan(&format!("the group {GROUP} has 1 unread record"));

    let stream = environment.apply_example_stream(json!({"deletionPolicy": "Delete"}));
    stream.wait_until_ready()?;
    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;
    let undeclared_member = environment.create_consumer("weir", "undeclared", TOPIC);
    undeclared_member.receive()?;
    stream.delete()?;
    environment.wait_for_orphan("the group undeclared had members");
    assert_eq!(environment.list_topics().len(), 4);
    Ok(())
}

#[test]
fn config_set_outside_weir_is_checked_against_the_standard_and_not_propagated() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let chain_limit = environment.get_topic_config(DLQ, "max.message.bytes");

    environment.admin.set_topic_config(TOPIC, "max.message.bytes", "20000000")?;
    wait_until_equal(
        || list_findings(&stream).iter().any(|finding| finding.to_string().contains("max.message.bytes")),
        true,
    );
    environment.wait_for_sweeps();
    assert!(!list_true_conditions(&stream).contains(&"Compliant".to_owned()));
    assert_eq!(environment.get_topic_config(DLQ, "max.message.bytes"), chain_limit);

    environment.admin.set_topic_config(TOPIC, "retention.bytes", "0")?;
    assert_contains_all(&environment.wait_for_event(&stream, "DriftRepaired"), &["retention.bytes=-1"]);
    Ok(())
}

#[test]
fn records_that_a_plan_counts_are_those_that_kafka_deletes_after_the_confirmation() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let settings = "log.retention.check.interval.ms=200\nlog.initial.task.delay.ms=0\nlog.cleaner.backoff.ms=200\n";
    let kafka = environment.start_second_kafka("cleaning", settings)?;
    environment.cluster().apply(&build_development_cluster_spec(&kafka))?.wait_until_ready()?;
    let (broker, producer) =
        (KafkaAdmin::connect(&kafka.superuser_connection())?, TestProducer::new(&kafka.superuser_connection())?);

    // With this `segment.ms`, each record has its own segment. Kafka deletes only whole segments.
    let config = json!({"segment.ms": "1h", "min.cleanable.dirty.ratio": 0.01});
    let base = json!({"key": "id", "partitions": 1, "retention": "30d", "ordering": "Strict", "config": config});
    let state = json!({"type": "State", "retention": null, "ordering": null});
    let size_limit = json!({"config": merge_fields(&config, json!({"retention.bytes": 1}))});
    // The log cleaner would merge the segments.
    let uncleaned = json!({"config": merge_fields(&config, json!({"min.compaction.lag.ms": "30d"}))});
    let with_dlq =
        |retention| json!({"ordering": null, "retention": "2s", "retry": {"deadLetterRetention": retention}});
    // The name, the spec before and after, the suffix of the topic that loses records, and the count if it is exact.
    let cases = [
        ("shortened", json!({}), json!({"retention": "4d"}), "", Some(2)),
        (
            "uncompacted",
            merge_fields(&state, uncleaned.clone()),
            merge_fields(&uncleaned, json!({"retention": "6d"})),
            "",
            Some(1),
        ),
        ("failed", with_dlq("30d"), with_dlq("2s"), ".dlq", Some(4)),
        ("limited", json!({}), size_limit, "", None),
        ("compacted", json!({}), state.clone(), "", None),
    ];
    for (name, before, after, suffix, exact_count) in cases {
        let (main_topic, stream) = (format!("orders.{name}"), environment.kube.stream("orders", name));
        let build_spec =
            |overrides: &Value| merge_fields(&merge_fields(&base, json!({"topic": main_topic})), overrides.clone());
        stream.apply(&build_spec(&before))?.wait_until_ready()?;
        let topic = format!("{main_topic}{suffix}");
        for (index, age_days) in [7, 5, 3, 0].into_iter().enumerate() {
            let key = if name == "compacted" { 0 } else { index };
            producer.send_with_age(&topic, &key.to_string(), Duration::from_hours(24 * age_days))?;
        }

        let manifest = render_manifest("EventStream", "orders", name, &build_spec(&after));
        let expected_loss =
            json!([{"topic": topic, "records": exact_count.unwrap_or(4), "exact": exact_count.is_some()}]);
        let plan = wait_until(|| {
            let output = environment.run_cli(&["plan", "-f", "-", "-o", "json"], &manifest);
            let plan: Value = serde_json::from_str(&output.stdout).map_err(|_| anyhow::anyhow!(output.stderr))?;
            ensure!(plan["objects"][0]["losses"] == expected_loss, "{name}: {plan}");
            Ok(plan["objects"][0].clone())
        })?;
        let token = wait_for_held_change(stream.apply(&build_spec(&after))?);
        assert_eq!((&plan["confirmation"], broker.read_records(&topic)?.len()), (&json!(token), 4), "{name}");

        stream.confirm(&token)?.wait_until_ready()?;
        wait_until(|| {
            let deleted_count = 4 - broker.read_records(&topic)?.len();
            ensure!(exact_count.map_or(deleted_count > 0, |count| deleted_count == count), "{name}: {deleted_count}");
            Ok(())
        })?;
    }
    Ok(())
}
