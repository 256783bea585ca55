//! Continuous edits, creations and deletions, during which weir's memory, threads and sockets must not grow.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::environment::BenchmarkEnvironment;
use crate::report::{print_row, print_table_header, read_parameter};
use crate::usage::{count_sockets, count_threads, read_resident_mebibytes};
use crate::workload::{BenchmarkObject, NAMESPACE, build_consumer, build_streams};

const PAUSE: Duration = Duration::from_millis(500);

pub fn run() -> Result<()> {
    let (environment, items) = (BenchmarkEnvironment::start()?, build_streams("s", 200));
    let cluster = weir_e2e::stack::merge_fields(&environment.cluster, json!({"gracePeriod": "1s"}));
    environment.stack.kube.cluster("default").apply(&cluster)?.wait_until_ready()?;
    environment.time_until_ready(&items)?;
    print_table_header("A soak of 250 streams", &["Minute", "Changes", "Resident memory (MiB)", "Threads", "Sockets"]);
    let (start, pid, mut rounds, mut changes) = (Instant::now(), environment.pid()?, 0.., 0.0);
    for minute in (2..=read_parameter("MINUTES", 20)).step_by(2) {
        for round in rounds.by_ref().take_while(|_| start.elapsed().as_secs() < minute as u64 * 60) {
            let get_item = |offset: usize| &items[(round * 3 + offset) % items.len()];
            // Each name is used once, so that any state that weir retains for a deleted name shows up as growth.
            let temporary =
                BenchmarkObject::stream(&format!("p{round}")).with_fields(json!({"deletionPolicy": "Delete"}));
            let producers = json!({"producers": [{"serviceAccount": format!("writer-{round}")}]});
            let alerts = weir_e2e::stack::merge_fields(
                &build_consumer(&get_item(2).name),
                json!({"alerts": {"maxLag": round + 1}}),
            );
            let edits = [
                get_item(0).with_retention_days(8 + round),
                get_item(1).with_fields(producers),
                get_item(2).with_fields(json!({"consumers": [alerts]})),
            ];
            environment.time_until_ready(&[&edits[..], std::slice::from_ref(&temporary)].concat())?;
            environment.stack.kube.stream(NAMESPACE, &temporary.name).delete()?;
            changes += 5.0;
            std::thread::sleep(PAUSE);
        }
        environment.scrape_metrics()?;
        print_row(
            &minute.to_string(),
            [changes, read_resident_mebibytes(pid)?, count_threads(pid)?, count_sockets(pid)?],
        );
    }
    Ok(())
}
