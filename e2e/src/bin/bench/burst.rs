//! Creates many streams at once, then makes single changes. The implementations alternate, each on a fresh stack.

use anyhow::Result;

use crate::environment::BenchmarkEnvironment;
use crate::report::{
    compute_percentile, format_range, format_value, get_repeat_count, get_stream_count, print_row, print_table_header,
    print_text_row,
};
use crate::subject::{BenchmarkSubject, Implementation, SINGLE_CHANGE_COUNT};
use crate::usage::{WRITE_VERBS, count_requests, read_cpu_seconds, read_peak_mebibytes, sum_series};
use crate::workload::build_streams;

const ROWS: [&str; 7] = [
    "All applied at once, until served (s)",
    "One more stream, median (ms)",
    "One retention edit, median (ms)",
    "Kubernetes requests in the burst",
    "Operator CPU in the burst (s)",
    "Peak resident memory (MiB)",
    "From a restart to a new stream served (s)",
];
const STEPS: [&str; 4] = ["observe", "record", "apply", "confirm"];

struct Measurement {
    values: [f64; ROWS.len()],
    /// For the burst and each kind of single change, weir's seconds in each of [`STEPS`].
    step_durations: [[f64; STEPS.len()]; 3],
}

pub fn run() -> Result<()> {
    let (mut implementations, mut columns) =
        (vec![Implementation::Floor, Implementation::Weir], vec!["", "Floor", "weir", "weir / floor"]);
    if crate::strimzi::get_directory().is_some() {
        implementations.extend([false, true].map(|is_tuned| Implementation::Strimzi { is_tuned }));
        columns.extend(["Strimzi", "Strimzi, tuned", "Tuned / weir"]);
    }
    let mut runs: Vec<Vec<Measurement>> = implementations.iter().map(|_| Vec::new()).collect();
    for repeat in 0..get_repeat_count() {
        // Strimzi takes minutes, and runs once.
        for (implementation, runs) in
            implementations.iter().zip(&mut runs).take(if repeat == 0 { usize::MAX } else { 2 })
        {
            runs.push(measure(*implementation)?);
        }
    }
    print_table_header(
        &format!("{} streams, median (minimum to maximum) of {} repeats", get_stream_count(), get_repeat_count()),
        &columns,
    );
    for (index, title) in ROWS.iter().enumerate() {
        let values: Vec<Vec<f64>> =
            runs.iter().map(|runs| runs.iter().map(|run| run.values[index]).collect()).collect();
        let ratio = |numerator: usize, denominator: usize| {
            format_value(
                compute_percentile(values[numerator].clone(), 0.5)
                    / compute_percentile(values[denominator].clone(), 0.5),
            )
        };
        let mut cells = vec![format_range(&values[0]), format_range(&values[1]), ratio(1, 0)];
        if let [_, _, default, tuned] = &values[..] {
            cells.extend([format_range(default), format_range(tuned), ratio(3, 1)]);
        }
        print_text_row(title, cells);
    }
    print_table_header("Where weir waits for Kafka, by its own metrics", &[&[""], &STEPS[..]].concat());
    let millis_per_change = 1e3 / SINGLE_CHANGE_COUNT as f64;
    let titles = [
        ("The burst, all workers (s)", 1.0),
        ("One more stream, mean (ms)", millis_per_change),
        ("One edit, mean (ms)", millis_per_change),
    ];
    for (index, (title, scale)) in titles.into_iter().enumerate() {
        let median = |step: usize| {
            compute_percentile(runs[1].iter().map(|run| run.step_durations[index][step] * scale).collect(), 0.5)
        };
        print_row(title, (0..STEPS.len()).map(median));
    }
    Ok(())
}

fn measure(implementation: Implementation) -> Result<Measurement> {
    let (mut subject, burst) = (
        BenchmarkSubject::start(BenchmarkEnvironment::start()?, implementation)?,
        build_streams("s", get_stream_count()),
    );
    let pids = subject.pids();
    let sum_usage = |read_usage: fn(u32) -> Result<f64>| match pids.is_empty() {
        true => Ok(f64::NAN),
        false => pids.iter().copied().map(read_usage).sum(),
    };
    let count_api_requests = || {
        let resources = ["eventstreams", "events", "kafkatopics", "kafkausers"];
        count_requests(&subject.environment.stack.kube, &resources, &[&WRITE_VERBS[..], &["GET", "LIST"]].concat())
    };
    let mut last = [0.0; STEPS.len()];
    let mut take_step_durations = || {
        let metrics = subject.environment.scrape_metrics().unwrap_or_default();
        let now = STEPS
            .map(|step| sum_series(&metrics, "weir_kafka_request_duration_seconds_sum", |line| line.contains(step)));
        let before = std::mem::replace(&mut last, now);
        std::array::from_fn(|step| now[step] - before[step])
    };

    take_step_durations();
    let (cpu, request_count) = (sum_usage(read_cpu_seconds)?, count_api_requests()?);
    let time = subject.create(&burst)?.as_secs_f64();
    let (cpu, request_count, in_burst) =
        (sum_usage(read_cpu_seconds)? - cpu, count_api_requests()? - request_count, take_step_durations());
    let (one_more, in_one_more) =
        (subject.time_single_creates(&build_streams("one", SINGLE_CHANGE_COUNT))?, take_step_durations());
    let (edit, in_edit) = (subject.time_single_edits(&burst, 8)?, take_step_durations());
    let memory = sum_usage(read_peak_mebibytes)?;
    let restart = subject.restart()?.map_or(f64::NAN, |time| time.as_secs_f64());
    Ok(Measurement {
        values: [time, one_more, edit, request_count, cpu, memory, restart],
        step_durations: [in_burst, in_one_more, in_edit],
    })
}
