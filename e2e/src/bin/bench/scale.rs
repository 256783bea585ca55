//! Measures how cost grows with the number of streams: on a real broker, and for the engine alone in the simulation.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::WatchEvent;
use serde_json::json;
use weir_core::domain::ObjectId;
use weir_core::domain::condition::{READY, is_condition_true};
use weir_e2e::runtime::block_on;
use weir_e2e::stack::merge_fields;
use weir_e2e::wait;

use crate::commands;
use crate::environment::BenchmarkEnvironment;
use crate::report::{compute_median, print_row, print_table_header, read_parameter, to_millis};
use crate::subject::{BenchmarkSubject, Implementation, SINGLE_CHANGE_COUNT};
use crate::usage::{read_cpu_seconds, read_peak_mebibytes, read_resident_mebibytes};
use crate::workload::{BenchmarkObject, NAMESPACE, build_streams};

type Column = Vec<(&'static str, f64)>;

pub fn run_on_broker() -> Result<()> {
    print_by_size("On a real broker, by streams", [1, 1_000, read_parameter("STREAMS", 3_000)], measure_on_broker)
}

pub fn run_in_simulation() -> Result<()> {
    print_by_size("The engine alone, by streams", [1_000, 3_000, 10_000], measure_in_simulation)
}

fn print_by_size(title: &str, sizes: [usize; 3], measure: fn(usize) -> Result<Column>) -> Result<()> {
    let columns = sizes.into_iter().map(measure).collect::<Result<Vec<_>>>()?;
    let [small, medium, large] = sizes.map(|size| size.to_string());
    print_table_header(title, &["", &small, &medium, &large]);
    for (index, (title, _)) in columns[0].iter().enumerate() {
        print_row(title, columns.iter().map(|column| column[index].1));
    }
    Ok(())
}

fn measure_on_broker(count: usize) -> Result<Column> {
    let (weir, items) =
        (BenchmarkSubject::start(BenchmarkEnvironment::start()?, Implementation::Weir)?, build_streams("s", count));
    let (environment, pid) = (&weir.environment, weir.environment.pid()?);
    let (cpu, burst) = (read_cpu_seconds(pid)?, weir.create(&items)?);
    let mut column = vec![
        ("All applied at once, until served (s)", burst.as_secs_f64()),
        ("Operator CPU for that (s)", read_cpu_seconds(pid)? - cpu),
        ("One more stream, median (ms)", weir.time_single_creates(&build_streams("one", 9))?),
        ("One retention edit, median (ms)", weir.time_single_edits(&items, 8)?),
        ("A policy edit, until every stream shows it (s)", time_policy_edit(environment)?.as_secs_f64()),
        ("Peak resident memory (MiB)", read_peak_mebibytes(pid)?),
    ];
    column.extend(commands::time_all_commands(environment, &items)?);
    let (api, start) = (environment.stack.kube.api("EventStream", NAMESPACE), Instant::now());
    let listing = block_on(api.list_metadata(&Default::default()))?.items.len();
    block_on(api.delete_collection(&Default::default(), &Default::default()))?;
    wait::wait_until(|| {
        ensure!(
            environment.stack.kube.cluster("default").get()?["status"]["orphanCount"] == listing,
            "not every deleted stream is an orphan yet"
        );
        Ok(())
    })?;
    column.push(("All deleted, until they are orphans (s)", start.elapsed().as_secs_f64()));
    column.push(("`weir orphans` (ms)", commands::time_on_cluster(environment, "orphans", "bench.s0.confirmed")?));
    Ok(column)
}

fn time_policy_edit(environment: &BenchmarkEnvironment) -> Result<Duration> {
    let kube = &environment.stack.kube;
    kube.policy("bench").apply(&json!({}))?.wait_until_ready()?;
    kube.cluster("default")
        .apply(&merge_fields(&environment.cluster, json!({"policy": "bench"})))?
        .wait_until_ready()?;
    let api = kube.api("EventStream", NAMESPACE);
    let listing = block_on(api.list_metadata(&Default::default()))?;
    let version = listing.metadata.resource_version.unwrap_or_default();
    let (changes, start) = (block_on(api.watch(&Default::default(), &version))?, Instant::now());
    let rule = json!({"id": "BENCH-1", "expression": "has(object.spec.description)", "message": "describe it"});
    kube.policy("bench").apply(&json!({"rules": [rule]}))?;
    let changes_with_rule = changes.try_filter(|change| {
        std::future::ready(
            matches!(change, WatchEvent::Modified(item) if item.data["status"].to_string().contains("BENCH-1")),
        )
    });
    ensure!(
        block_on(changes_with_rule.take(listing.items.len()).count()) == listing.items.len(),
        "not every stream's status reflects the policy edit"
    );
    Ok(start.elapsed())
}

fn measure_in_simulation(count: usize) -> Result<Column> {
    let spec = json!({"bootstrapServers": ["kafka:9092"], "environment": "Development"});
    let (mut cluster, mut kafka) = (weir_simulation::FakeApiServer::new(&spec), weir_simulation::FakeKafka::default());
    let mut operator = weir_simulation::SimulatedOperator::start(&mut cluster, kafka.now);
    let mut reconcile = |items: &[BenchmarkObject], elapsed: jiff::SignedDuration| {
        let id = |item: &BenchmarkObject| ObjectId {
            kind: item.kind,
            namespace: NAMESPACE.to_owned(),
            name: item.name.clone(),
        };
        items.iter().for_each(|item| cluster.apply_object(&id(item), &item.spec, kafka.now));
        kafka.now += elapsed;
        let (start, mut in_kafka) = (Instant::now(), Duration::ZERO);
        operator.run_until_idle(&mut cluster, &mut kafka, |request, kafka| {
            let (start, reply) = (Instant::now(), kafka.execute(request));
            in_kafka += start.elapsed();
            reply
        });
        let time = start.elapsed() - in_kafka;
        ensure!(
            items.iter().all(|item| is_condition_true(&cluster.objects[&id(item)].1.conditions, READY)),
            "a stream isn't Ready"
        );
        Ok(to_millis(time))
    };
    let (items, no_delay) = (build_streams("s", count), jiff::SignedDuration::ZERO);
    Ok(vec![
        ("All at once (ms)", reconcile(&items, no_delay)?),
        ("A sweep (ms)", reconcile(&[], jiff::SignedDuration::from_secs(30))?),
        (
            "One more stream, median (ms)",
            compute_median(build_streams("one", SINGLE_CHANGE_COUNT).chunks(1).map(|item| reconcile(item, no_delay)))?,
        ),
        (
            "One edit, median (ms)",
            compute_median(
                items.iter().take(SINGLE_CHANGE_COUNT).map(|item| reconcile(&[item.with_retention_days(8)], no_delay)),
            )?,
        ),
        ("Resident memory, with the simulation's (MiB)", read_resident_mebibytes(std::process::id())?),
    ])
}
