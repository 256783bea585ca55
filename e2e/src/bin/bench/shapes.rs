//! Other workloads and Kafka clusters than the burst's. The floor and weir alternate, each on a fresh stack.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use weir_core::domain::{AclOperation, Change, Kind, ResourcePattern};
use weir_e2e::process::find_free_port;
use weir_e2e::stack::kafka::Listener;
use weir_e2e::stack::{Stack, build_development_cluster, merge_fields};

use crate::environment::BenchmarkEnvironment;
use crate::report::{print_row, print_table_header, to_millis};
use crate::subject::{BenchmarkSubject, Implementation};
use crate::workload::{BenchmarkObject, NAMESPACE, build_consumer, build_streams, format_topic_name};

type StartEnvironment = fn() -> Result<BenchmarkEnvironment>;
type RunWorkload = fn(&mut BenchmarkSubject) -> Result<Vec<(&'static str, f64)>>;

pub fn run() -> Result<()> {
    print_table_header("Other shapes (ms)", &["", "Floor", "weir", "weir / floor"]);
    let shapes: [(&str, StartEnvironment, RunWorkload); 4] = [
        ("Three brokers, SASL_SSL, 24 partitions", start_with_three_brokers, |subject| {
            run_standard_workload(subject, 10, 24)
        }),
        ("One stream", BenchmarkEnvironment::start, run_many_consumers_workload),
        ("150,000 foreign ACLs", start_with_many_acls, |subject| run_standard_workload(subject, 200, 1)),
        ("20 ms round-trip time", start_with_latency, |subject| run_standard_workload(subject, 200, 1)),
    ];
    for (title, start_environment, run_workload) in shapes {
        let measure =
            |implementation| run_workload(&mut BenchmarkSubject::start(start_environment()?, implementation)?);
        for ((operation, floor), (_, weir)) in
            measure(Implementation::Floor)?.into_iter().zip(measure(Implementation::Weir)?)
        {
            print_row(&format!("{title}: {operation}"), [floor, weir, weir / floor]);
        }
    }
    Ok(())
}

fn run_standard_workload(
    subject: &BenchmarkSubject,
    count: usize,
    partitions: i32,
) -> Result<Vec<(&'static str, f64)>> {
    let set_partitions = |items: Vec<BenchmarkObject>| {
        Vec::from_iter(items.iter().map(|item| item.with_fields(json!({"partitions": partitions}))))
    };
    let burst = set_partitions(build_streams("s", count));
    Ok(vec![
        ("a burst", to_millis(subject.create(&burst)?)),
        ("one more", subject.time_single_creates(&set_partitions(build_streams("one", 7)))?),
        ("an edit", subject.time_single_edits(&burst, 8)?),
    ])
}

fn run_many_consumers_workload(subject: &mut BenchmarkSubject) -> Result<Vec<(&'static str, f64)>> {
    let wide = build_streams("wide", 5).into_iter().map(|item| {
        item.with_fields(
            json!({"consumers": Vec::from_iter((0..50).map(|index| build_consumer(&format!("{}-{index}", item.name))))}),
        )
    });
    let consumers = subject.time_single_creates(&Vec::from_iter(wide))?;
    let shared = BenchmarkObject::stream("shared").with_fields(json!({"subscribers": ["*"]}));
    subject.floor.add_source_stream(&shared).and_then(|()| subject.create(&[shared]))?;
    let subscription = |name: String| BenchmarkObject {
        kind: Kind::EventSubscription,
        spec: merge_fields(&build_consumer(&name), json!({"topic": format_topic_name("shared")})),
        name,
    };
    let subscriptions = subject.create(&Vec::from_iter((0..500).map(|index| subscription(format!("u{index}")))))?;
    Ok(vec![("50 consumers", consumers), ("500 subscriptions", to_millis(subscriptions))])
}

fn start_with_three_brokers() -> Result<BenchmarkEnvironment> {
    let stack = Stack::start("bench", 3, &[NAMESPACE])?;
    BenchmarkEnvironment::with_stack(stack.build_production_cluster(), stack)
}

fn start_with_many_acls() -> Result<BenchmarkEnvironment> {
    let stack = Stack::start("bench", 1, &[NAMESPACE])?;
    let foreign = |index| {
        ResourcePattern::topic(&format!("foreign.{index}"))
            .allow(&format!("User:u{}", index % 100).into(), AclOperation::Read)
    };
    stack.admin.apply_changes((0..150_000).map(foreign).map(Change::CreateAcl))?;
    BenchmarkEnvironment::with_stack(build_development_cluster(&stack.kafka), stack)
}

fn start_with_latency() -> Result<BenchmarkEnvironment> {
    let address = format!("127.0.0.1:{}", find_free_port());
    let stack =
        Stack::with_settings("bench", 1, &[NAMESPACE], &format!("advertised.listeners=PLAINTEXT://{address}\n"))?;
    crate::latency_proxy::start_proxy(
        &address,
        stack.kafka.addresses(Listener::Plaintext).concat(),
        Duration::from_millis(20),
    )?;
    BenchmarkEnvironment::with_stack(build_development_cluster(&stack.kafka), stack)
}
