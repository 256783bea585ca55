//! Benchmark parameters from the environment, statistics, and Markdown tables.

use std::time::Duration;

use anyhow::Result;

pub fn read_parameter(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default)
}

pub fn get_stream_count() -> usize {
    read_parameter("STREAMS", 1_000)
}

pub fn get_repeat_count() -> usize {
    read_parameter("REPEATS", 3)
}

pub fn to_millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn compute_percentile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len().max(1) - 1) as f64 * fraction).round() as usize).copied().unwrap_or(f64::NAN)
}

pub fn compute_median(values: impl Iterator<Item = Result<f64>>) -> Result<f64> {
    Ok(compute_percentile(values.collect::<Result<_>>()?, 0.5))
}

/// Formats `value` with three significant digits, and NaN as an empty string.
pub fn format_value(value: f64) -> String {
    match value.abs() {
        magnitude if magnitude.is_nan() => String::new(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// Formats the median, with the minimum and the maximum.
pub fn format_range(values: &[f64]) -> String {
    match [0.5, 0.0, 1.0].map(|fraction| format_value(compute_percentile(values.to_vec(), fraction))) {
        [median, minimum, maximum] if minimum != maximum => format!("{median} ({minimum} to {maximum})"),
        [median, ..] => median,
    }
}

pub fn print_table_header(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

pub fn print_row(title: &str, values: impl IntoIterator<Item = f64>) {
    print_text_row(title, values.into_iter().map(format_value));
}

pub fn print_text_row(title: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {title} | {} |", Vec::from_iter(cells).join(" | "));
}
