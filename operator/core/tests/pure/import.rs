//! Importing Strimzi KafkaTopics and KafkaUsers.

use weir_tools::import::{ImportOptions, generate_manifests, strimzi};

use crate::support::*;

fn build_kafka_topic(name: &str) -> Value {
    json!({"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaTopic", "metadata": {"name": name},
        "spec": {"partitions": 3, "replicas": 3, "config": {"retention.ms": 6.048e8}}})
}

/// Builds a KafkaUser with an ACL for each `(operation, topic)` of `topic_acls`, and Read on its own consumer group.
fn build_kafka_user(name: &str, topic_acls: &[(&str, &str)]) -> Value {
    let build_acl_rule =
        |kind, name, operation| json!({"resource": {"type": kind, "name": name}, "operations": [operation]});
    let acls = topic_acls.iter().map(|(operation, topic)| build_acl_rule("topic", *topic, *operation));
    let acls = Vec::from_iter(acls.chain([build_acl_rule("group", &format!("{name}-main"), "Read")]));
    json!({"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaUser", "metadata": {"name": name},
        "spec": {"authentication": {"type": "scram-sha-512"}, "authorization": {"type": "simple", "acls": acls}}})
}

fn build_import_options() -> ImportOptions {
    ImportOptions {
        namespace: "legacy".into(),
        namespace_mappings: ["orders", "payments"].map(|name| (format!("{name}."), name.to_owned())).into(),
        include: Vec::new(),
        exclude: Vec::new(),
        dlq_suffixes: vec!["-errors".into()],
        policy_name: "imported".into(),
        current_policy: Default::default(),
        cluster: ("default".into(), Default::default()),
    }
}

fn import_documents(documents: &[Value], options: &ImportOptions) -> Value {
    json!(generate_manifests(&strimzi::build_inventory(documents).unwrap(), options, Fixture::new().now))
}

#[test]
fn strimzi_v1_and_v1beta2_import_to_the_same_stream() {
    let topic_acls = [("Write", "orders.confirmed")];
    let v1_documents = [build_kafka_topic("orders.confirmed"), build_kafka_user("orders.api", &topic_acls)];
    let v1beta2_json =
        json!(v1_documents).to_string().replace("io/v1", "io/v1beta2").replace(r#"s":["Write"]"#, r#"":"Write""#);
    assert!(v1beta2_json.contains(r#""operation":"Write""#));
    let result = import_documents(&v1_documents, &build_import_options());
    assert_eq!(
        result,
        import_documents(&serde_json::from_str::<Vec<Value>>(&v1beta2_json).unwrap(), &build_import_options())
    );
    let spec = &result["manifests"][1]["spec"];
    assert_eq!((&spec["retention"], &spec["producers"]), (&json!("7d"), &json!([{"serviceAccount": "api"}])));
    assert!(result["notes"].to_string().contains("Credentials aren't imported"));
}

#[test]
fn a_principal_maps_to_a_unique_service_account_and_never_to_a_namespace_that_it_only_consumes_from() {
    let users = [
        build_kafka_user("reader", &[("Read", "orders.confirmed")]),
        build_kafka_user("payer", &[("Read", "orders.confirmed"), ("Write", "payments.captured")]),
        build_kafka_user("api", &[("Write", "orders.confirmed")]),
        build_kafka_user("orders.api", &[("Write", "orders.confirmed")]),
    ];
    let result = import_documents(
        &[&users[..], &["orders.confirmed", "payments.captured"].map(build_kafka_topic)].concat(),
        &build_import_options(),
    );
    let format_principal = |entry: &Value| {
        format!("{} {}/{}", entry["principal"], entry["namespace"], entry["serviceAccount"]).replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(result["principals"].as_array().unwrap().iter().map(format_principal)),
        ["User:api orders/api-2", "User:payer payments/payer", "User:reader legacy/reader"]
    );
}

#[test]
fn the_imported_policy_preserves_the_existing_one_and_its_prefixes_match_no_excluded_topic() {
    let existing_policy_json = json!({"tenants": [{"namespace": "orders", "prefixes": ["orders."], "maxPartitions": 90}],
        "limits": {"minReplicas": 2}});
    let present_policy = serde_json::from_value(existing_policy_json.clone()).unwrap();
    let options =
        ImportOptions { exclude: vec!["shop.cards.".into()], current_policy: present_policy, ..build_import_options() };
    let result = import_documents(
        &["orders.confirmed", "shop.bank.settled", "shop.cards.issued"].map(build_kafka_topic),
        &options,
    );
    let policy = &result["manifests"][0]["spec"];
    let tenants =
        json!([existing_policy_json["tenants"][0], {"namespace": "legacy", "prefixes": ["legacy.", "shop.bank."]}]);
    assert_eq!((&policy["tenants"], &policy["limits"]), (&tenants, &existing_policy_json["limits"]));
}

#[test]
fn an_imported_waiver_covers_only_the_imported_findings() {
    let mut topic = build_kafka_topic("orders.confirmed");
    topic["spec"]["config"]["min.insync.replicas"] = json!(1);
    let result = import_documents(&[topic], &build_import_options());
    let fixture = Fixture::with_policy(&result["manifests"][0]["spec"].to_string());
    let list_errors = |overrides: Value| {
        let mut spec = result["manifests"][1]["spec"].clone();
        spec.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let stream =
            weir_core::validation::parse::parse_object(build_manifest(weir_core::domain::Kind::EventStream, &spec));
        let mut findings = weir_core::validation::validate_object(&stream, None, fixture.context()).findings;
        findings.retain(|finding| finding.level == weir_core::domain::FindingLevel::Error);
        summarize_findings(&findings)
    };
    assert_eq!(list_errors(json!({})), "");
    assert!(list_errors(json!({"config": {"unclean.leader.election.enable": true}})).starts_with("WEIR-DURABILITY"));
    assert!(list_errors(json!({"topic": "orders.paid"})).contains("WEIR-DURABILITY"));

    // Policies store fingerprints, so the way in which they are computed must not change.
    let waivers = result["manifests"][0]["spec"]["waivers"].as_array().unwrap();
    let waiver = waivers.iter().find(|waiver| waiver["rule"] == "WEIR-DURABILITY").unwrap();
    assert_eq!(waiver["findings"], json!(["4a78eb782fcb:-1"]));
}

#[test]
fn numbered_retry_topics_and_other_dlq_suffixes_are_imported_as_one_chain() {
    for dlq_suffix in ["-dlq", "-deadletter", "-errors"] {
        let topics =
            ["", "-retry-1", "-retry-2", dlq_suffix].map(|suffix| build_kafka_topic(&format!("orders.paid{suffix}")));
        let result = import_documents(&topics, &build_import_options());
        let [_, stream] = &result["manifests"].as_array().unwrap()[..] else { panic!("{result}") };
        let retry = &stream["spec"]["retry"];
        assert_eq!(
            (&retry["retrySuffix"], &retry["deadLetterSuffix"]),
            (&json!("-retry-{ordinal}"), &json!(dlq_suffix))
        );
        assert!(result["notes"].to_string().contains("Check `retry.delays`"), "{result}");

        let spec = weir_core::domain::Spec::EventStream(std::sync::Arc::new(
            serde_json::from_value(stream["spec"].clone()).unwrap(),
        ));
        let desired = Fixture::new().context().build_desired_state(&spec, "orders");
        assert_eq!(
            Vec::from_iter(desired.topics.iter().map(|topic| json!(topic.name))),
            topics.map(|topic| topic["metadata"]["name"].clone())
        );
    }
}
