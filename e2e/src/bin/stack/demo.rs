//! Demonstrates weir's main use case on one screen. All output is read back from the running stack.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use weir_crds::DurationString;
use weir_e2e::clients::{TestConsumer, TestProducer, is_authorization_error};
use weir_e2e::operator::{Operator, install_webhook, wait_for_webhook};
use weir_e2e::repository::get_repository_path;
use weir_e2e::stack::{Stack, merge_fields};

const TOPIC: &str = "orders.confirmed";
const GROUP: &str = "billing-service-invoices";

/// Returns the operator and the stack, which run until they are dropped.
pub fn run(name: &str) -> Result<(Operator, Stack)> {
    println!("Starting three Kafka brokers, a Kubernetes API server and weir...");
    let stack = Stack::start(name, 3, &["orders", "billing", "customers", "payments", "analytics"])?;
    let operator = Operator::start(&stack.sandbox, &stack.kube, &["--webhook-address", &install_webhook(&stack)?])?;
    stack.kube.cluster("default").apply(&stack.build_production_cluster())?.wait_until_ready()?;
    wait_for_webhook(&stack)?;

    print_heading("kubectl apply -f examples/orders-confirmed.yaml");
    apply(&stack, "examples/orders-confirmed.yaml")?;
    show_kafka(&stack)?;
    show_clients(&stack)?;

    print_heading("kubectl apply -f examples/shop && kubectl get eventstreams -A");
    apply(&stack, "examples/shop/platform.yaml")?;
    stack
        .kube
        .cluster("default")
        .apply(&merge_fields(&stack.build_production_cluster(), serde_json::json!({"policy": "shop"})))?
        .wait_until_ready()?;
    apply(&stack, "examples/shop")?;
    print_indented(&stack.kube.kubectl(&["get", "eventstreams", "-A"], "")?.into_stdout()?);

    print_heading("kubectl apply -f examples/refused/r-kfk-prod-2.yaml");
    let rejection =
        stack.kube.apply(&std::fs::read_to_string(get_repository_path("examples/refused/r-kfk-prod-2.yaml"))?)?;
    let Some((_, reason)) = rejection.stderr.split_once("admission webhook") else {
        bail!("the invalid manifest wasn't rejected: {}", rejection.stdout)
    };
    print_indented(&format!("Forbidden: admission webhook{reason}"));
    Ok((operator, stack))
}

fn apply(stack: &Stack, path: &str) -> Result<()> {
    let path = get_repository_path(path).to_string_lossy().into_owned();
    stack.kube.kubectl(&["apply", "-f", &path], "")?.into_stdout()?;
    stack.kube.kubectl(&["wait", "--for=condition=Ready", "--timeout=90s", "-f", &path], "")?.into_stdout().map(drop)
}

fn show_kafka(stack: &Stack) -> Result<()> {
    print_heading(&format!("What Kafka now has for {TOPIC}"));
    let status = stack.kube.stream("orders", "orders-confirmed").get()?;
    for name in status["status"]["topics"].as_array().into_iter().flatten().filter_map(|topic| topic["name"].as_str()) {
        let topic = stack.admin.describe_topic(name)?;
        let get_config = |key| topic.config_value(key).unwrap_or_default();
        let (min_in_sync, retention) =
            (get_config("min.insync.replicas"), DurationString::from_millis(get_config("retention.ms").parse()?));
        print_indented(&format!(
            "{name:28} {} partitions, {} replicas, {min_in_sync} in sync, retention {retention}",
            topic.partition_count, topic.replication_factor
        ));
    }
    let mut grants: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for acl in stack
        .admin
        .list_all_acls()?
        .into_iter()
        .filter(|acl| [TOPIC, GROUP].iter().any(|name| acl.resource.name.starts_with(name)))
    {
        grants.entry((acl.principal, acl.resource)).or_default().push(format!("{:?}", acl.operation));
    }
    for ((principal, resource), operations) in grants {
        print_indented(&format!("{principal:28} {:11} {resource}", operations.join(", ")));
    }
    Ok(())
}

fn show_clients(stack: &Stack) -> Result<()> {
    print_heading("Real clients, over SASL_SSL");
    let order = r#"{"orderId":"A-1001"}"#;
    TestProducer::new(&stack.kafka.sasl_ssl_connection("orders.order-service"))?.send(TOPIC, order)?;
    print_indented(&format!("orders.order-service writes    {order}"));
    let received =
        TestConsumer::join(&stack.kafka.sasl_ssl_connection("billing.billing-service"), GROUP, TOPIC)?.receive()?;
    print_indented(&format!("billing.billing-service reads  {received}"));
    let Err(error) = TestProducer::new(&stack.kafka.sasl_ssl_connection("stranger"))?.send(TOPIC, order) else {
        bail!("a principal without ACLs was able to produce")
    };
    ensure!(is_authorization_error(&error), error);
    print_indented(&format!(
        "stranger is denied             {}",
        error.rdkafka_error_code().map(|code| code.to_string()).unwrap_or_default()
    ));
    Ok(())
}

fn print_heading(text: &str) {
    println!("\n{text}");
}

fn print_indented(text: &str) {
    text.lines().for_each(|line| println!("  {line}"));
}
