//! Times each of weir's commands as a whole process.

use std::time::Instant;

use anyhow::{Result, ensure};
use weir_e2e::binary;
use weir_e2e::process::run_command;

use crate::environment::BenchmarkEnvironment;
use crate::report::{compute_median, to_millis};
use crate::workload::{BenchmarkObject, NAMESPACE};

pub fn to_yaml(item: &BenchmarkObject) -> Result<String> {
    Ok(format!("---\n{}", serde_saphyr::to_string(&item.to_manifest())?))
}

/// The median milliseconds of `command`, which must exit with `code` and print `expected`.
pub fn time_command(command: &mut std::process::Command, code: i32, expected: &str) -> Result<f64> {
    compute_median((0..5).map(|_| {
        let (start, result) = (Instant::now(), run_command(command, "")?);
        let (time, output) = (start.elapsed(), result.stdout + &result.stderr);
        ensure!(
            result.code == Some(code) && output.contains(expected),
            "{}",
            weir_core::domain::text::truncate_text(&output, 999)
        );
        Ok(to_millis(time))
    }))
}

pub fn time_on_cluster(environment: &BenchmarkEnvironment, line: &str, expected: &str) -> Result<f64> {
    time_command(
        binary::build_weir_command().env("KUBECONFIG", &environment.stack.kube.kubeconfig).args(line.split(' ')),
        0,
        expected,
    )
}

/// Times every command except `orphans`, on a cluster that has `streams`.
pub fn time_all_commands(
    environment: &BenchmarkEnvironment,
    streams: &[BenchmarkObject],
) -> Result<Vec<(&'static str, f64)>> {
    let edits = streams.iter().map(|item| to_yaml(&item.with_retention_days(365))).collect::<Result<String>>()?;
    let file = environment.stack.sandbox.write("edits.yaml", edits)?.display().to_string();
    let (last, settings) =
        (streams.last().map_or("", |item| &item.name), environment.cluster["bootstrapServers"][0].as_str());
    let kafka =
        environment.stack.sandbox.write("kafka.conf", format!("bootstrap.servers={}", settings.unwrap_or_default()))?;
    // With another ledger topic, every topic counts as unmanaged.
    let import = format!("import -n {NAMESPACE} --kafka-config {} --ledger-topic _none", kafka.display());
    [
        ("`weir validate` (ms)", format!("validate -f {file}"), ""),
        ("`weir plan`, with every stream edited (ms)", format!("plan -f {file}"), "365d"),
        ("`weir import` (ms)", import, last),
        ("`weir dlq list` (ms)", "dlq list --all".to_owned(), last),
        ("`weir export asyncapi` (ms)", "export asyncapi".to_owned(), last),
        ("`weir export mermaid` (ms)", "export mermaid".to_owned(), last),
    ]
    .into_iter()
    .map(|(title, line, expected)| Ok((title, time_on_cluster(environment, &line, expected)?)))
    .collect()
}
