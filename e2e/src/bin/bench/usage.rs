//! Reads a process's resource usage from `/proc`, and a server's counters from its metrics.

use anyhow::{Context, Result};

pub fn read_cpu_seconds(pid: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    Ok(stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND)
}

pub fn read_peak_mebibytes(pid: u32) -> Result<f64> {
    Ok(read_status_field(pid, "VmHWM:")? / 1024.0)
}

pub fn read_resident_mebibytes(pid: u32) -> Result<f64> {
    Ok(read_status_field(pid, "VmRSS:")? / 1024.0)
}

pub fn count_threads(pid: u32) -> Result<f64> {
    read_status_field(pid, "Threads:")
}

pub fn count_sockets(pid: u32) -> Result<f64> {
    let targets =
        std::fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().flat_map(|entry| std::fs::read_link(entry.path()));
    Ok(targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as f64)
}

fn read_status_field(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
    value.with_context(|| format!("no {field}"))
}

/// The sum of the series of `metric` whose lines `is_included` accepts.
pub fn sum_series(metrics: &str, metric: &str, is_included: impl Fn(&str) -> bool) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(metric) && is_included(line));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

/// The number of API server requests for one of `resources` with one of `verbs`.
pub fn count_requests(kube: &weir_e2e::kube::KubeClient, resources: &[&str], verbs: &[&str]) -> Result<f64> {
    let has_label = |line: &str, label: &str, values: &[&str]| {
        values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")))
    };
    let is_included = |line: &str| has_label(line, "resource", resources) && has_label(line, "verb", verbs);
    Ok(sum_series(&kube.get_text("/metrics")?, "apiserver_request_total{", is_included))
}

pub const WRITE_VERBS: [&str; 5] = ["APPLY", "PATCH", "PUT", "POST", "DELETE"];
