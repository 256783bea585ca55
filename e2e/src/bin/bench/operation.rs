//! Measures with many streams present: idle cost, drift repair, an edit during a burst or beside an unreachable
//! cluster, failover, and the webhook.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::json;
use weir_core::domain::topic_config::RETENTION_MS;
use weir_e2e::clients::TestProducer;
use weir_e2e::operator::{Operator, install_webhook, wait_for_webhook};
use weir_e2e::process::find_free_port;
use weir_e2e::runtime::block_on;
use weir_e2e::wait;

use crate::environment::{BenchmarkEnvironment, measure_duration};
use crate::report::{
    compute_percentile, format_value, get_stream_count, print_table_header, print_text_row, to_millis,
};
use crate::subject::{BenchmarkSubject, Implementation};
use crate::usage::{WRITE_VERBS, count_requests, read_cpu_seconds, sum_series};
use crate::workload::{BenchmarkObject, NAMESPACE, build_streams, format_topic_name};

/// Two sweeps, and two rounds of lag collection.
const IDLE_DURATION: Duration = Duration::from_secs(60);

pub fn run() -> Result<()> {
    let (mut weir, all) = (
        BenchmarkSubject::start(BenchmarkEnvironment::start()?, Implementation::Weir)?,
        build_streams("s", get_stream_count()),
    );
    print_table_header(&format!("With {} streams", all.len()), &["", "Result"]);
    measure_edits_during_burst(&weir, &all)?;
    measure_idle_cost(&weir.environment, &all)?;
    measure_drift_repair(&weir.environment)?;
    measure_edits_with_unreachable_cluster(&weir, &all)?;
    weir.environment.stop_weir()?;
    measure_failover(&mut weir.environment)?;

    let address = install_webhook(&weir.environment.stack)?;
    weir.environment.start_weir(&["--webhook-address", &address])?;
    wait_for_webhook(&weir.environment.stack)?;
    let times = block_on(crate::webhook::time_reviews(&weir.environment, &address, &all))?;
    let [median, p99] = [0.5, 0.99].map(|fraction| format_value(compute_percentile(times.clone(), fraction)));
    print_text_row("Webhook latency over HTTPS: median, p99", [format!("{median} ms, {p99} ms")]);
    Ok(())
}

/// Starts each edit together with a direct edit, because both wait for the broker's pending metadata changes.
fn measure_edits_during_burst(weir: &BenchmarkSubject, burst: &[BenchmarkObject]) -> Result<()> {
    let (weir_edit, direct) = (
        BenchmarkObject::stream("warm1"),
        [BenchmarkObject::stream("direct").with_fields(json!({"cluster": "elsewhere"}))],
    );
    block_on(weir.floor.create(&weir.environment, &direct))?;
    let (is_finished, mut times) = (Cell::new(false), (Vec::new(), Vec::new()));
    let edits = async {
        for days in (8..).take_while(|_| !is_finished.get()) {
            let (weir_edit, direct) = ([weir_edit.with_retention_days(days)], direct[0].with_retention_days(days));
            let direct_edit = async { weir.floor.edit_retention(&weir.environment, &direct).await.map(drop) };
            let (weir_edit, direct) = tokio::try_join!(
                measure_duration(weir.environment.apply_and_wait(&weir_edit)),
                measure_duration(direct_edit)
            )?;
            times.extend([(to_millis(weir_edit), to_millis(direct))]);
            // A random interval keeps the edits from synchronizing with the burst's batches.
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..500))).await;
        }
        Ok(())
    };
    block_on(async {
        tokio::try_join!(async { weir.environment.apply_and_wait(burst).await.map(|()| is_finished.set(true)) }, edits)
    })?;
    let (count, weir_edit, direct) =
        (times.0.len(), compute_percentile(times.0, 0.5), compute_percentile(times.1, 0.5));
    let result = format!("{weir_edit:.0} ms, {direct:.0} ms ({:.2}x)", weir_edit / direct);
    print_text_row(&format!("One edit during their burst, median of {count}: through weir, and directly"), [result]);
    Ok(())
}

/// Writes a record to every topic and DLQ first, so that lag collection can skip no request.
fn measure_idle_cost(environment: &BenchmarkEnvironment, all: &[BenchmarkObject]) -> Result<()> {
    let writer = TestProducer::new(&environment.stack.kafka.superuser_connection())?;
    for item in all {
        ["", ".dlq"].iter().try_for_each(|suffix| writer.send(&(format_topic_name(&item.name) + suffix), "unread"))?;
    }
    drop(writer);
    let metrics = wait::wait_until(|| {
        let metrics = environment.scrape_metrics()?;
        ensure!(sum_series(&metrics, "weir_consumer_lag_records", |_| true) == all.len() as f64, "some lag is missing");
        Ok(metrics)
    })?;
    let round = sum_series(&metrics, "weir_lag_collection_duration_seconds", |_| true);
    print_text_row("A round of lag collection", [format!("{round:.2} s")]);

    let counts = || {
        let written =
            count_requests(&environment.stack.kube, &["eventstreams", "kafkaclusters", "events"], &WRITE_VERBS)?;
        anyhow::Ok((
            read_cpu_seconds(environment.pid()?)?,
            written + environment.stack.admin.count_written_records("_weir_ledger")? as f64,
        ))
    };
    let before = counts()?;
    std::thread::sleep(IDLE_DURATION);
    let after = counts()?;
    let share = (after.0 - before.0) / IDLE_DURATION.as_secs_f64() * 100.0;
    print_text_row(
        "One idle minute: CPU, and writes except the Lease",
        [format!("{share:.1}% of a core, {}", after.1 - before.1)],
    );
    Ok(())
}

/// The second change comes just after a sweep, which is the worst case.
fn measure_drift_repair(environment: &BenchmarkEnvironment) -> Result<()> {
    let (broker, topic) = (&environment.stack.admin, format_topic_name("s0"));
    let repair = || {
        let start = Instant::now();
        broker.set_topic_config(&topic, RETENTION_MS, "600000000")?;
        for expected in ["600000000", "604800000"] {
            wait::wait_until(|| {
                (broker.get_topic_config(&topic, RETENTION_MS)? == expected)
                    .then_some(())
                    .context("retention.ms has another value")
            })?;
        }
        anyhow::Ok(start.elapsed().as_secs_f64())
    };
    let worst = repair().and_then(|_| repair())?;
    print_text_row("Drift repaired, at worst", [format!("{worst:.1} s")]);
    Ok(())
}

fn measure_edits_with_unreachable_cluster(weir: &BenchmarkSubject, all: &[BenchmarkObject]) -> Result<()> {
    let (kube, baseline_millis) = (&weir.environment.stack.kube, weir.time_single_edits(all, 8)?);
    let unreachable =
        json!({"bootstrapServers": [format!("127.0.0.1:{}", find_free_port())], "environment": "Development"});
    kube.cluster("dead").apply(&unreachable)?;
    block_on(weir.environment.apply(
        build_streams("dead", 200).iter().map(|item| item.with_fields(json!({"cluster": "dead"})).to_manifest()),
    ))?;
    kube.stream(NAMESPACE, "dead199").wait_for_condition("Ready", "KafkaUnavailable")?;
    let outage_millis = weir.time_single_edits(all, 50)?;
    let result = format!("{baseline_millis:.0} ms, {outage_millis:.0} ms ({:.2}x)", outage_millis / baseline_millis);
    print_text_row("One edit, median: without and with an unreachable cluster of 200 streams", [result]);
    Ok(())
}

fn measure_failover(environment: &mut BenchmarkEnvironment) -> Result<()> {
    let start = |environment: &BenchmarkEnvironment| {
        let replica = Operator::start(&environment.stack.sandbox, &environment.stack.kube, &[])?;
        wait::wait_until(|| {
            ensure!(replica.sum_metric("weir_kafka_up")? == 1.0, "the replica hasn't read the ledger");
            Ok(())
        })?;
        anyhow::Ok(replica)
    };
    environment.weir = Some(start(environment)?);
    for (signal, title, name) in [(Signal::SIGTERM, "a clean stop", "warm2"), (Signal::SIGKILL, "a kill", "warm3")] {
        environment.time_until_ready(&[BenchmarkObject::stream(name).with_retention_days(8)])?;
        let standby = start(environment)?;
        let (mut leader, start) = (environment.weir.replace(standby).context("weir isn't running")?, Instant::now());
        leader.process.stop(signal)?;
        environment.time_until_ready(&[BenchmarkObject::stream(name).with_retention_days(9)])?;
        let title = format!("From {title} of the leader until the standby has made an edit Ready");
        print_text_row(&title, [format!("{:.2} s", start.elapsed().as_secs_f64())]);
    }
    environment.stop_weir()
}
