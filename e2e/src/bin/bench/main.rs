//! `make bench`. Timings vary between runs, so each is printed beside its floor from the same run.

mod burst;
mod commands;
mod environment;
mod floor;
mod latency_proxy;
mod operation;
mod replay;
mod report;
mod scale;
mod shapes;
mod soak;
mod strimzi;
mod subject;
mod usage;
mod validate;
mod webhook;
mod workload;

use anyhow::{Context, Result};

type Benchmark = (&'static str, fn() -> Result<()>);

/// `engine` is first, because it measures this process's memory. `soak` runs only on request.
const BENCHMARKS: [Benchmark; 8] = [
    ("engine", scale::run_in_simulation),
    ("validate", validate::run),
    ("burst", burst::run),
    ("operation", operation::run),
    ("scale", scale::run_on_broker),
    ("shapes", shapes::run),
    ("replay", replay::run),
    ("soak", soak::run),
];

fn main() -> Result<()> {
    let Some(requested_name) = std::env::args().nth(1) else {
        return BENCHMARKS[..BENCHMARKS.len() - 1].iter().try_for_each(|(_, run)| run());
    };
    let part = BENCHMARKS.iter().find(|(name, _)| *name == requested_name);
    part.with_context(|| format!("the benchmarks are {}", BENCHMARKS.map(|(name, _)| name).join(", ")))?.1()
}
