//! `weir import`, from a running Kafka cluster and from Strimzi manifests.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::{NewTopic, ResourceType};
use weir_e2e::admin::KafkaAdmin;

use crate::environment::*;

/// Returns about 400 topics and their ACLs, with the inconsistent names and configs of a cluster that many people and
/// tools have managed.
fn build_legacy_resources() -> (Vec<Change>, Vec<Acl>) {
    let (mut topics, mut acls) = (Vec::new(), Vec::new());
    let mut add_topic = |name: String, partitions: i32, config: &[(&str, &str)]| {
        let config = config.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        topics.push(Change::CreateTopic(NewTopic {
            name,
            partition_count: partitions,
            replication_factor: 1,
            config,
            replaced_topic_id: None,
        }));
    };
    for index in 0..24 {
        let (producer, consumer, group) =
            (format!("CN=Shop {index},O=Acme"), format!("legacy-reader{index}"), format!("Reader_{index}"));
        let mut add_acl = |user: &str, operation, resource| acls.push(build_allow_acl(user, operation, resource));
        let mut add_chain_acls = |user: &str, group: &str, prefix: &str, suffixes: &[&str]| {
            for suffix in suffixes {
                let chain_topic = ResourcePattern::topic(&format!("{prefix}{suffix}"));
                [AclOperation::Read, AclOperation::Write]
                    .into_iter()
                    .for_each(|operation| add_acl(user, operation, chain_topic.clone()));
                add_acl(user, AclOperation::Read, ResourcePattern::group(&format!("{group}{suffix}")));
            }
        };
        let (standard_topic, spring_topic, own_chain_prefix) = (
            format!("orders.n{index}.placed"),
            format!("BillingEvents{index}"),
            format!("orders.n{index}.placed.audit-all{index}"),
        );
        for (prefix, suffixes) in [
            (&standard_topic, &[".retry-1m", ".retry-10m", ".dlq"][..]),
            (&spring_topic, &["-retry-1000", "-retry-30000", "-dlt"]),
            (&own_chain_prefix, &[".dlq"]),
        ] {
            suffixes
                .iter()
                .for_each(|suffix| add_topic(format!("{prefix}{suffix}"), 1, &[("retention.ms", "86400000")]));
        }
        add_chain_acls(&consumer, &group, &standard_topic, &[".retry-1m", ".retry-10m", ".dlq"]);
        add_chain_acls(&format!("billing.audit{index}"), &format!("audit-all{index}"), &own_chain_prefix, &[".dlq"]);
        add_topic(standard_topic.clone(), 2, &[("compression.type", "zstd"), ("segment.ms", "3600000")]);
        add_topic(
            spring_topic.clone(),
            1,
            &[("max.message.bytes", "5000000"), ("unclean.leader.election.enable", "true")],
        );
        add_topic(
            format!("orders_state_{index}"),
            1,
            &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.1")],
        );
        add_topic(format!("logs-{index}.v2"), 1, &[("cleanup.policy", "delete,compact"), ("retention.ms", "1234567")]);
        add_topic(format!("archive{index}"), 1, &[("retention.ms", "-1"), ("retention.bytes", "1000000000")]);
        ["", "-retry", "-dlt"].into_iter().for_each(|suffix| add_topic(format!("mail.n{index}{suffix}"), 1, &[]));
        add_topic(format!("lonely{index}.retry-1m"), 1, &[]);
        add_topic(format!("app{index}-store-changelog"), 1, &[("cleanup.policy", "compact")]);
        for (user, group) in [(&consumer, group), (&format!("billing.audit{index}"), format!("audit-all{index}"))] {
            add_acl(user, AclOperation::Read, ResourcePattern::group(&group));
            [&standard_topic, &spring_topic]
                .into_iter()
                .for_each(|topic| add_acl(user, AclOperation::Read, ResourcePattern::topic(topic)));
        }
        [AclOperation::Write, AclOperation::Describe]
            .into_iter()
            .for_each(|operation| add_acl(&producer, operation, ResourcePattern::topic(&standard_topic)));
        add_acl("groupless", AclOperation::Read, ResourcePattern::topic(&format!("archive{index}")));
        add_acl(
            "everything",
            AclOperation::All,
            ResourcePattern::prefix(ResourceType::Topic, &format!("logs-{index}")),
        );
        acls.push(Acl {
            is_deny: true,
            ..build_allow_acl("intern", AclOperation::Read, ResourcePattern::topic(&spring_topic))
        });
    }
    add_topic("odd".to_owned(), 1, &[("cleanup.policy", "compact,delete"), ("retention.ms", "-1")]);
    add_topic("unwritable".to_owned(), 1, &[("min.insync.replicas", "2")]);
    (topics, acls)
}

fn take_snapshot(broker: &KafkaAdmin) -> Result<(String, BTreeSet<String>)> {
    let (names, keys) = (broker.list_topics()?, [weir_core::domain::topic_config::ALL_OVERRIDES.to_owned()].into());
    let topics = weir_e2e::runtime::block_on(
        broker.client.describe_topics(&Vec::from_iter(names.iter().map(String::as_str)), &keys),
    )?;
    Ok((format!("{topics:#?}"), broker.list_acls()?))
}

#[test]
fn legacy_cluster_is_imported_completely_and_adopted_without_changes() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka = environment.start_second_kafka("legacy", "log.retention.hours=72\n")?;
    let (broker, (topics, acls)) = (KafkaAdmin::connect(&kafka.superuser_connection())?, build_legacy_resources());
    assert!(topics.len() > 400);
    broker
        .apply_changes(topics.clone())
        .and_then(|()| broker.apply_changes(acls.iter().cloned().map(Change::CreateAcl)))?;
    let cluster = json!({"bootstrapServers": kafka.addresses(weir_e2e::stack::kafka::Listener::Plaintext),
        "sweepInterval": "1s"});
    environment
        .kube
        .policy("start")
        .apply(&json!({"severities": {"R-KFK-SEC-1": "Ignore"}, "limits": {"minReplicas": 1}}))?;
    environment.cluster().apply(&merge_fields(&cluster, json!({"policy": "start"})))?.wait_until_ready()?;
    let initial_snapshot = take_snapshot(&broker)?;

    let import_arguments = [
        "import",
        "-n",
        "billing",
        "--map",
        "orders.=orders",
        "--map",
        "orders_=orders",
        "--map",
        "orders.n1=analytics",
    ];
    let output = environment.run_cli(&import_arguments, "");
    assert_contains_all(&output.stderr, &["read 200 of", "168 streams"]);
    let yaml = output.into_stdout()?;
    let mut result: Value = serde_json::from_str(
        &environment.run_cli(&[&import_arguments[..], &["-o", "json"]].concat(), "").into_stdout()?,
    )?;
    let streams: BTreeMap<String, Value> = result["manifests"].as_array().unwrap()[1..]
        .iter()
        .map(|manifest| (manifest["spec"]["topic"].as_str().unwrap().to_owned(), manifest["spec"].clone()))
        .collect();
    let list_retry_chains = |spec: &Value| {
        Vec::from_iter(spec["consumers"].as_array().unwrap().iter().map(|consumer| consumer["retryChain"].clone()))
    };
    assert_eq!(
        (list_retry_chains(&streams["orders.n3.placed"]), &streams["orders.n3.placed"]["retention"]),
        (vec![json!("Own"), json!("Stream")], &json!("3d"))
    );
    assert_eq!(
        (&streams["BillingEvents3"]["retry"]["delays"], &streams["archive3"]["retry"]),
        (&json!(["1s", "30s"]), &json!({"enabled": false}))
    );

    // Apply the manual steps that the output's header comment lists, and allow plaintext, because this Kafka has no
    // TLS.
    let mut policy = result["manifests"][0]["spec"].take();
    policy["severities"] = json!({"R-KFK-SEC-1": "Ignore"});
    let cluster = merge_fields(&cluster, json!({"policy": "imported", "principals": result["principals"]}));
    let platform = render_manifest("StreamPolicy", "", "imported", &policy)
        + &render_manifest("KafkaCluster", "", "default", &cluster);
    let streams_yaml = &yaml[yaml.match_indices("---\n").nth(1).unwrap().0..];
    let all_manifests = platform.clone() + streams_yaml;
    environment.run_cli(&["validate", "--strict", "-f", "-"], &all_manifests).into_stdout()?;
    let plan: Value =
        serde_json::from_str(&environment.run_cli(&["plan", "-o", "json", "-f", "-"], &all_manifests).into_stdout()?)?;
    let objects = plan["objects"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(objects.iter().filter(|object| object["action"] != "adopt" || object["changes"] != json!([]))),
        [&Value::Null; 0]
    );

    let adopted = BTreeSet::from_iter(
        objects.iter().flat_map(|object| object["adopted"].as_array().unwrap()).filter_map(Value::as_str),
    );
    let notes = result["notes"].to_string();
    for name in topics.iter().filter_map(Change::topic) {
        assert!(
            adopted.contains(name) || notes.contains(&format!("\"{name}")),
            "topic {name} is neither adopted nor mentioned in a note"
        );
    }
    assert_contains_all(
        &notes,
        &["deny User:intern", "User:groupless Read", "topic prefix logs-3", "Describe on topic orders.n3.placed"],
    );

    let apply = |text: &str| environment.kube.apply_server_side(text)?.into_stdout();
    apply(&platform)
        .and_then(|_| environment.cluster().wait_until_ready().map(drop))
        .and_then(|()| apply(streams_yaml))?;
    wait_until_equal(
        || environment.run_kubectl(&["get", "eventstreams", "-A"]).matches("Reconciled").count(),
        streams.len(),
    );
    environment.wait_for_sweeps();
    assert_eq!(environment.list_applied_changes(), [""; 0]);
    assert!(take_snapshot(&broker)? == initial_snapshot);
    assert_contains_all(&environment.run_cli(&import_arguments, "").stderr, &["0 streams"]);
    Ok(())
}

#[test]
fn live_strimzi_import_reads_unset_fields_from_kafka() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.admin.create_topic("legacy.paid", 2, 3, &[("min.insync.replicas", "2")])?;
    environment.admin.create_topic("legacy.other", 1, 3, &[])?;
    let kafka_topic_manifest =
        "{apiVersion: kafka.strimzi.io/v1, kind: KafkaTopic, metadata: {name: legacy.paid}, spec: {}}";
    assert_contains_all(
        &environment.run_cli(&["import", "-n", "orders", "-f", "-"], kafka_topic_manifest).into_stdout()?,
        &["--live reads them from Kafka", "#   legacy.paid"],
    );
    let yaml =
        environment.run_cli(&["import", "-n", "orders", "--live", "-f", "-"], kafka_topic_manifest).into_stdout()?;
    assert_contains_all(&yaml, &["partitions: 2", "retention: 7d", "minInSyncReplicas: 2"]);
    assert!(!yaml.contains("legacy.other"));
    Ok(())
}
