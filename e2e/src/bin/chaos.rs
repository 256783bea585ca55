//! `make chaos`: edits streams while it kills and pauses the leader, and restarts brokers and the API server. A
//! producer and a consumer run throughout. The run fails if an acknowledged record is lost, a client is denied, or a
//! topic or an ACL is left over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use weir_e2e::clients::{TestConsumer, TestProducer, Traffic};
use weir_e2e::fixtures::build_example_stream;
use weir_e2e::fixtures::build_mail_consumer;
use weir_e2e::kube::KubeClient;
use weir_e2e::operator::Operator;
use weir_e2e::stack::{Stack, merge_fields};
use weir_e2e::wait::wait_until;

const TOPIC: &str = "orders.confirmed";
const SIDE_STREAM_COUNT: usize = 8;

fn main() -> Result<()> {
    let minutes: f64 = std::env::args().nth(1).map_or(Ok(10.0), |minutes| minutes.parse())?;
    let seed = std::env::var("SEED")
        .ok()
        .and_then(|seed| seed.parse().ok())
        .unwrap_or_else(|| u64::from(rand::random::<u32>()));
    println!("{minutes} minutes of chaos with SEED={seed}, on three brokers and two replicas of weir");
    let mut stack = Stack::start("chaos", 3, &["orders"])?;
    let mut replicas = vec![start_weir(&stack)?, start_weir(&stack)?];
    stack
        .kube
        .cluster("default")
        .apply(&merge_fields(&stack.build_production_cluster(), json!({"gracePeriod": "10s", "sweepInterval": "2s"})))?
        .wait_until_ready()?;
    let main_stream = stack.kube.stream("orders", "confirmed");
    main_stream
        .apply(&merge_fields(
            &build_example_stream(),
            json!({"consumers": [build_example_stream()["consumers"][0], build_mail_consumer()]}),
        ))?
        .wait_until_ready()?;
    let reader = TestConsumer::join(
        &stack.kafka.sasl_ssl_connection("billing.billing-service"),
        "billing-service-invoices",
        TOPIC,
    )?;
    let traffic =
        Traffic::start(TestProducer::new(&stack.kafka.sasl_ssl_connection("orders.order-service"))?, reader, TOPIC);

    let (is_finished, kube, start) = (AtomicBool::new(false), stack.kube.clone(), Instant::now());
    let mut faults: BTreeMap<&str, u32> = BTreeMap::new();
    let edits = std::thread::scope(|scope| {
        let editor = scope.spawn(|| edit_streams(&kube, SmallRng::seed_from_u64(seed), &is_finished));
        let mut rng = SmallRng::seed_from_u64(!seed);
        let mut result = Ok(());
        for iteration in (0..).take_while(|_| start.elapsed().as_secs_f64() < minutes * 60.0) {
            sleep(Duration::from_millis(rng.random_range(1_000..8_000)));
            result = inject_fault(iteration, &mut stack, &mut replicas, &mut rng).and_then(|fault| {
                println!("{:>5.0} s  {fault}", start.elapsed().as_secs_f64());
                *faults.entry(fault).or_default() += 1;
                traffic.wait_for_progress()
            });
            if result.is_err() {
                break;
            }
        }
        is_finished.store(true, Ordering::Relaxed);
        result.and_then(|()| editor.join().ok().context("the editor panicked"))
    })?;

    wait_until(|| main_stream.apply(&build_example_stream()))?.wait_until_ready()?;
    for index in 0..SIDE_STREAM_COUNT {
        // The stream may already be deleted.
        let _ = stack.kube.stream("orders", &format!("side-{index}")).delete();
    }
    wait_until(|| confirm_deletions(&stack).and_then(|()| check_only_main_stream_remains(&stack)))?;
    let records = traffic.finish()?;
    println!("{edits} edits through {faults:?}");
    println!("all {records} acknowledged records were read, no client was denied, and no topic or ACL was leaked");
    Ok(())
}

fn start_weir(stack: &Stack) -> Result<Operator> {
    Operator::start(&stack.sandbox, &stack.kube, &[])
}

/// Injects one fault and returns its description. The sleeps set the faults' timing and duration.
fn inject_fault(
    iteration: usize,
    stack: &mut Stack,
    replicas: &mut Vec<Operator>,
    rng: &mut SmallRng,
) -> Result<&'static str> {
    let leader = wait_until(|| {
        let lease = stack.kube.get("/apis/coordination.k8s.io/v1/namespaces/weir/leases/weir")?;
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        replicas
            .iter()
            .position(|replica| holder.contains(&format!("_{}_", replica.process.id())))
            .context("no replica holds the Lease")
    })?;
    // In half of the cases the fault hits the new leader immediately, while it is still catching up.
    sleep(Duration::from_millis(rng.random_range(0..2) * rng.random_range(0..4_000)));
    let (signal, fault) = match iteration % 5 {
        0 => (Signal::SIGKILL, "the leader is killed"),
        1 => (Signal::SIGTERM, "the leader is stopped"),
        2 => {
            replicas[leader].process.send_signal(Signal::SIGSTOP)?;
            sleep(Duration::from_secs(rng.random_range(5..25)));
            return replicas[leader].process.send_signal(Signal::SIGCONT).map(|()| "the leader is paused and resumed");
        }
        3 => {
            let id = rng.random_range(0..3);
            stack.kafka.stop(id, if rng.random() { Signal::SIGKILL } else { Signal::SIGTERM })?;
            return stack.kafka.start(id).map(|()| "a broker is restarted");
        }
        _ => {
            stack.kubernetes.stop_api_server();
            return stack.kubernetes.start_api_server().map(|()| "the API server is restarted");
        }
    };
    replicas.remove(leader).process.stop(signal)?;
    replicas.push(start_weir(stack)?);
    Ok(fault)
}

/// Edits streams until `is_finished` is set. Returns the number of edits that the API server accepted.
fn edit_streams(kube: &KubeClient, mut rng: SmallRng, is_finished: &AtomicBool) -> usize {
    let mut accepted_count = 0;
    while !is_finished.load(Ordering::Relaxed) {
        let billing = build_example_stream()["consumers"][0].clone();
        let mut choose = |choices: &[Value]| choices.choose(&mut rng).cloned().unwrap_or_default();
        let changes = json!({
            "retention": choose(&[json!("7d"), json!("14d"), json!("3d")]),
            "consumers": choose(&[json!([billing]), json!([billing, build_mail_consumer()])]),
            "config": choose(&[Value::Null, json!({"segment.ms": "1h"})]),
            "deletionPolicy": "Delete",
        });
        let (index, spec) = (rng.random_range(0..SIDE_STREAM_COUNT), merge_fields(&build_example_stream(), changes));
        let (main_stream, side_stream) =
            (kube.stream("orders", "confirmed"), kube.stream("orders", &format!("side-{index}")));
        let result = match rng.random_range(0..20) {
            // An accidental prune, and its revert.
            0 => {
                let deletion = main_stream.delete();
                wait_until(|| main_stream.apply(&spec).map(drop)).and(deletion)
            }
            1..7 => main_stream.apply(&spec).map(drop),
            // Side streams with an odd index share the main stream's groups, so their deletion must not remove those
            // ACLs. Those with an even index are mostly absent, so that their grace period expires and they are deleted
            // and recreated.
            7..10 => side_stream.delete(),
            _ if index % 2 == 0 && rng.random_bool(0.9) => side_stream.delete(),
            _ => {
                let consumers = if index % 2 == 0 { json!([build_mail_consumer()]) } else { spec["consumers"].clone() };
                let overrides =
                    json!({"topic": format!("orders.side-{index}.made"), "partitions": 1, "consumers": consumers});
                side_stream.apply(&merge_fields(&spec, overrides)).map(drop)
            }
        };
        accepted_count += usize::from(result.is_ok());
        sleep(Duration::from_millis(150));
    }
    accepted_count
}

/// weir retains the topics of a deleted stream whose group still has members, so deleting them needs a confirmation.
fn confirm_deletions(stack: &Stack) -> Result<()> {
    let cluster = stack.kube.cluster("default");
    let status: weir_crds::ClusterStatus = serde_json::from_value(cluster.get()?["status"].take())?;
    let retained =
        status.orphans.iter().filter(|orphan| orphan.outlook.ends_with("billing-service-invoices had members"));
    let tokens = retained.flat_map(|orphan| &orphan.confirmations).filter(|token| token.starts_with("delete:"));
    cluster.confirm(&Vec::from_iter(tokens.cloned()).join(",")).map(drop)
}

fn check_only_main_stream_remains(stack: &Stack) -> Result<()> {
    let chain = |prefix: &str| [".retry-1m", ".retry-10m", ".dlq"].map(|suffix| format!("{prefix}{suffix}"));
    let retired = chain("orders.confirmed.mail-service-receipts");
    let expected: BTreeSet<String> =
        chain(TOPIC).into_iter().chain(retired.clone()).chain([TOPIC.to_owned()]).collect();
    let (topics, acls) = (BTreeSet::from_iter(stack.admin.list_topics()?), stack.admin.list_acls()?);
    ensure!(topics == expected, "the topics are {topics:?}");
    let (sentinel_acls, grants): (Vec<_>, Vec<_>) = acls.iter().partition(|acl| acl.contains("weir-nobody"));
    let belong_to_main_stream = grants.iter().all(|acl| !acl.contains("side-") && !acl.contains("mail"));
    ensure!(
        grants.len() == 12 && belong_to_main_stream && sentinel_acls.len() == retired.len(),
        "the ACLs are {acls:?}"
    );
    Ok(())
}
