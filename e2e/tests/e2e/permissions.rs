//! The operator's own Kafka permissions: the documented minimum is sufficient, and a missing one is reported.

use weir_core::domain::ResourceType;

use crate::environment::*;

pub fn read_documented_operator_acls() -> Vec<Acl> {
    read_documented_acls("docs/cluster.md", "## weir's own rights", "weir-least")
}

/// Parses the first table after `heading` in the Markdown file `page` into ACLs for `user`.
pub fn read_documented_acls(page: &str, heading: &str, user: &str) -> Vec<Acl> {
    let page = std::fs::read_to_string(weir_e2e::repository::get_repository_path(page)).unwrap();
    let rows = page.split(heading).nth(1).unwrap().lines().skip_while(|line| !line.starts_with("| ---")).skip(1);
    let parse_row = |line: &str| {
        let cells: Vec<String> = line.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        let resource = ResourcePattern::literal(serde_json::from_value(json!(cells[1])).unwrap(), &cells[2]);
        Vec::from_iter(cells[3].split(", ").map(|operation| {
            build_allow_acl(user, serde_json::from_value(json!(operation)).unwrap(), resource.clone())
        }))
    };
    rows.take_while(|line| line.starts_with('|')).flat_map(parse_row).collect()
}

/// Starts the operator as the user `weir-least`, which has only `acls`.
pub fn start_with_operator_acls(acls: impl IntoIterator<Item = Acl>) -> TestEnvironment {
    let environment = TestEnvironment::with_operator();
    environment.admin.apply_changes(acls.into_iter().map(Change::CreateAcl)).unwrap();
    environment.kafka.apply_secrets(&environment.kube, "weir-least").unwrap();
    environment.apply_cluster(json!({"gracePeriod": "0s"}));
    environment
}

#[test]
fn documented_permissions_suffice_for_the_whole_stream_lifecycle() -> Result<()> {
    let mut environment = start_with_operator_acls(read_documented_operator_acls());
    environment.cluster().wait_until_ready()?;
    environment.apply_example_stream(json!({})).wait_until_ready()?.wait_for_condition("Compliant", "MeetsStandard")?;
    environment.produce_aged_record(TOPIC, 0);
    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;
    let stream = environment.apply_example_stream(
        json!({"partitions": 2, "retention": "1d", "retry": {"delays": ["2m", "10m"]}, "deletionPolicy": "Delete"}),
    );
    stream.confirm(&wait_for_held_change(&stream))?.wait_until_ready()?;
    environment.restart_weir();
    stream.delete()?;
    wait_until_equal(|| environment.list_topics(), [""; 0]);
    wait_until_equal(|| environment.list_acls().iter().filter(|acl| !acl.contains("weir-least")).count(), 0);
    assert_eq!(environment.weir().count_log_lines("WARN"), 0);
    Ok(())
}

#[test]
fn documented_prefixed_permissions_lock_no_client_out_of_an_open_cluster() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka = environment.start_second_kafka("permissive", "allow.everyone.if.no.acl.found=true\n")?;
    let broker = weir_e2e::admin::KafkaAdmin::connect(&kafka.superuser_connection())?;
    broker.create_topic("legacy", 1, 1, &[])?;
    let mut acls = read_documented_acls("docs/cluster.md", "### With allow.everyone.if.no.acl.found", "weir-least");
    acls.retain(|acl| acl.resource.resource_type != ResourceType::Cluster);
    for Acl { resource, .. } in &mut acls {
        resource.is_prefixed = resource.resource_type != ResourceType::TransactionalId;
    }
    broker.apply_changes(acls.into_iter().map(Change::CreateAcl))?;
    kafka.apply_secrets(&environment.kube, "weir-least")?;
    let servers = kafka.addresses(weir_e2e::stack::kafka::Listener::SaslPlaintext);
    environment.apply_cluster(json!({"bootstrapServers": servers, "environment": "Development"})).wait_until_ready()?;
    let stream = environment.apply_example_stream(json!({"deletionPolicy": "Delete"}));
    stream.wait_until_ready()?;

    let connection = kafka.sasl_plaintext_connection("stranger");
    TestProducer::new(&connection)?.send("legacy", "open")?;
    assert_eq!(TestConsumer::join(&connection, "legacy-readers", "legacy")?.receive()?, "open");
    assert_denied(TestProducer::new(&connection)?.send(TOPIC, "closed"));
    stream.delete()?;
    wait_until_equal(|| broker.list_topics().unwrap(), ["legacy"]);
    Ok(())
}

#[test]
fn missing_permission_is_reported_and_not_treated_as_a_missing_resource() -> Result<()> {
    let environment = start_with_operator_acls(read_documented_operator_acls());
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let build_deny_acl =
        |operation, resource| Acl { is_deny: true, ..build_allow_acl("weir-least", operation, resource) };
    let cluster = ResourcePattern::literal(ResourceType::Cluster, "kafka-cluster");
    for (deny_acl, permission) in [
        (build_deny_acl(AclOperation::Describe, ResourcePattern::topic(TOPIC)), "Describe on Topic"),
        (build_deny_acl(AclOperation::DescribeConfigs, ResourcePattern::topic(TOPIC)), "DescribeConfigs on Topic"),
        (build_deny_acl(AclOperation::Describe, cluster), "Describe on Cluster"),
    ] {
        let change_count = environment.list_applied_changes().len();
        environment.admin.apply_changes([Change::CreateAcl(deny_acl.clone())])?;
        assert_contains_all(&stream.wait_for_condition("Reconciling", "NotPermitted")?, &[permission]);
        assert_contains_all(&environment.cluster().wait_for_condition("Ready", "NotPermitted")?, &[permission]);
        environment.admin.apply_changes([Change::DeleteAcl(deny_acl)])?;
        stream.wait_until_ready()?;
        environment.cluster().wait_until_ready()?;
        assert_eq!(environment.list_applied_changes().len(), change_count);
    }
    environment
        .admin
        .apply_changes([Change::CreateAcl(build_deny_acl(AclOperation::Create, ResourcePattern::topic("*")))])?;
    environment
        .apply_stream("orders", "shipped", json!({"topic": "orders.shipped"}))
        .wait_for_condition("Reconciling", "NotPermitted")?;
    assert_contains_all(&environment.cluster().wait_for_condition("Ready", "NotPermitted")?, &["Create on Topic"]);
    Ok(())
}

#[test]
fn missing_read_permission_on_the_ledger_blocks_all_changes() -> Result<()> {
    let environment = start_with_operator_acls(
        read_documented_operator_acls().into_iter().filter(|acl| acl.operation != AclOperation::Read),
    );
    let stream = environment.apply_example_stream(json!({}));
    assert_contains_all(
        &environment.cluster().wait_for_condition("Ready", "NotPermitted")?,
        &["can't read the ledger", "Read on Topic"],
    );
    stream.wait_for_condition("Reconciling", "NotPermitted")?;
    assert_eq!(environment.list_topics(), [""; 0]);
    Ok(())
}

#[test]
fn without_an_authorizer_topics_are_created_and_external_acl_mode_is_suggested() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka = environment.start_second_kafka("open", "authorizer.class.name=\n")?;
    environment.cluster().apply(&build_development_cluster_spec(&kafka))?;
    let stream = environment.apply_example_stream(json!({}));
    assert_contains_all(&stream.wait_for_condition("Ready", "KafkaRefused")?, &["No Authorizer", "`acls: External`"]);
    assert_eq!(weir_e2e::admin::KafkaAdmin::connect(&kafka.superuser_connection())?.list_topics()?.len(), 4);
    environment.cluster().apply(&merge_fields(&build_development_cluster_spec(&kafka), json!({"acls": "External"})))?;
    stream.wait_until_ready()?;
    Ok(())
}
