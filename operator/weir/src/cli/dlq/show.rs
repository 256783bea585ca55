//! `weir dlq show`: the newest records of one DLQ, redacted if they may contain PII.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::Serialize;
use weir_core::domain::text::{escape_bytes, escape_text, format_count, join_limited, quote_value};
use weir_core::monitoring::dead_letter::{DeadLetterError, KafkaRecord, is_decoded_header};

use super::queues::{self, DeadLetterQueue};
use super::{format_age, to_timestamp};
use crate::cli::CommandResult;
use crate::cli::table::OutputFormat;

/// The length at which a key, value or header is truncated without `--full`.
const TRUNCATION_LIMIT: usize = 500;

#[derive(clap::Args)]
pub struct DlqShowArgs {
    /// A DLQ topic, or a stream's main topic
    topic: String,
    /// The consumer group whose DLQ to read, if the stream has several DLQs
    #[arg(long)]
    group: Option<String>,
    /// The maximum number of records to print, newest first
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
    /// Print only records whose error contains this text, like a DeadLetterReplay's errorContains. Scans the whole DLQ
    #[arg(long, value_name = "TEXT")]
    error_contains: Option<String>,
    /// Print untruncated values and stack traces
    #[arg(long)]
    full: bool,
    /// Print keys, values, headers and error messages even if the stream has `pii: true`
    #[arg(long)]
    show_pii: bool,
    #[command(flatten)]
    kafka: crate::cli::kafka::KafkaArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

/// A DLQ record prepared for printing. The serialized field names are the keys of `-o json`.
#[derive(Serialize)]
struct DeadLetterView {
    partition: i32,
    offset: i64,
    time: Option<Timestamp>,
    error: DeadLetterError,
    /// Whether the fields that may contain PII are omitted.
    #[serde(rename = "hidden")]
    is_redacted: bool,
    key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, Option<String>)>,
}

pub async fn run(args: DlqShowArgs) -> anyhow::Result<CommandResult> {
    let endpoint = args.kafka.resolve_endpoint(None).await?;
    let is_selected = |queue: &DeadLetterQueue| {
        let belongs_to_topic =
            queue.main_topic.as_ref().map_or(queue.name.starts_with(&args.topic), |topic| *topic == args.topic);
        queue.name == args.topic || belongs_to_topic
    };
    let (mut queues, ledger) = queues::find_queues(&endpoint.connect().await?, is_selected).await?;
    if let Some(group) = args.group.as_ref().filter(|_| !queues.is_empty()) {
        let queue_names = join_limited(queues.iter().map(|queue| &queue.name), 10, ", ");
        queues.retain(|queue| {
            queue.name == args.topic
                || queue.group.as_ref().map_or(queue.name.contains(group), |queue_group| queue_group == group)
        });
        anyhow::ensure!(
            !queues.is_empty(),
            "no DLQ is known for group {}; pass one of these DLQ topics instead: {queue_names}",
            quote_value(group)
        );
    }
    let non_empty_queues: Vec<&DeadLetterQueue> =
        queues.iter().filter(|queue| queue.count_records().max > 0 || queue.offsets.is_err()).collect();
    let queue = match (queues.iter().find(|queue| queue.name == args.topic), &non_empty_queues[..], queues.first()) {
        (Some(queue), ..) | (_, &[queue], _) | (_, [], Some(queue)) => queue,
        (_, [], None) => bail!(
            "{} has no dead-letter queue that this principal can describe; `weir dlq list --all` lists the DLQs",
            quote_value(&args.topic)
        ),
        _ => bail!(
            "several DLQs of this stream have records; pass one of these DLQ topics: {}",
            join_limited(non_empty_queues.iter().map(|queue| &queue.name), 10, ", ")
        ),
    };
    let mut newest = BTreeMap::new();
    let on_record = |record: KafkaRecord| {
        // One DLQ may contain records of several streams. A topic that is not in the ledger is treated as PII.
        let has_pii_origin = record.list_original_topics().any(|topic| ledger.is_pii_topic(&topic) != Some(false));
        let is_redacted = !args.show_pii && (queue.may_contain_pii() || has_pii_origin);
        if args.error_contains.as_ref().is_none_or(|substring| record.decode_error().contains_text(substring)) {
            newest.insert(
                (record.timestamp_ms, record.partition, record.offset),
                build_view(&record, is_redacted, args.full),
            );
            if newest.len() > args.limit as usize {
                newest.pop_first();
            }
        }
    };
    if queue.count_records().max > 0 || queue.offsets.is_err() {
        let max_records = if args.error_contains.is_some() { i64::MAX } else { args.limit.into() };
        queues::read_newest_records(&endpoint.connection, queue, max_records, on_record)
            .await
            .with_context(|| format!("can't read {}", queue.name))?;
    }
    if queue.count_unstable_records() > 0 {
        let records = format_count(queue.count_unstable_records(), "record");
        eprintln!("warning: {records} of {} can't be read until an open transaction ends", escape_text(&queue.name));
    }
    let views: Vec<DeadLetterView> = newest.into_values().rev().collect();
    Ok(args
        .output
        .render(&views, || views.iter().map(format_view).collect::<String>() + &format_summary(queue, &views))?
        .into())
}

fn build_view(record: &KafkaRecord, is_redacted: bool, full: bool) -> DeadLetterView {
    let (decoded_error, limit) = (record.decode_error(), if full { usize::MAX } else { TRUNCATION_LIMIT });
    let format_bytes =
        |bytes: &Option<Vec<u8>>| bytes.as_ref().filter(|_| !is_redacted).map(|bytes| escape_bytes(bytes, limit));
    let format_text =
        |text: &Option<String>| text.as_ref().filter(|_| !is_redacted).map(|text| escape_bytes(text.as_bytes(), limit));
    let format_trace = |trace: &String| Vec::from_iter(trace.replace('\t', "  ").lines().map(escape_text)).join("\n");
    let error = DeadLetterError {
        class: if is_redacted {
            Some(decoded_error.class_name().to_owned())
        } else {
            format_text(&decoded_error.class)
        },
        cause_class: format_text(&decoded_error.cause_class),
        message: format_text(&decoded_error.message),
        stack_trace: decoded_error.stack_trace.as_ref().filter(|_| full && !is_redacted).map(format_trace),
        original_topic: format_text(&decoded_error.original_topic),
        group: format_text(&decoded_error.group),
        ..decoded_error
    };
    let headers = record.headers.iter().filter(|(name, _)| !is_redacted && (full || !is_decoded_header(name)));
    DeadLetterView {
        partition: record.partition,
        offset: record.offset,
        time: to_timestamp(record.timestamp_ms),
        error,
        is_redacted,
        key: format_bytes(&record.key),
        value: format_bytes(&record.value),
        headers: headers.map(|(name, value)| (escape_bytes(name.as_bytes(), limit), format_bytes(value))).collect(),
    }
}

fn format_view(view: &DeadLetterView) -> String {
    let error = &view.error;
    let origin = error.original_partition.zip(error.original_offset).map(|(partition, offset)| {
        format!("{}, partition {partition}, offset {offset}", error.original_topic.as_deref().unwrap_or("its topic"))
    });
    let format_nullable = |value: &Option<String>| value.clone().or((!view.is_redacted).then(|| "(null)".to_owned()));
    let fields = [
        ("error", error.class.clone()),
        ("cause", error.cause_class.clone()),
        ("message", error.message.clone()),
        ("original", origin),
        ("group", error.group.clone()),
        ("attempts", error.attempts.map(|attempts| attempts.to_string())),
        ("written by", error.framework.map(str::to_owned)),
        ("key", format_nullable(&view.key)),
        ("value", format_nullable(&view.value)),
    ];
    let headers = view
        .headers
        .iter()
        .map(|(name, value)| ("header", format_nullable(value).map(|value| format!("{name}: {value}"))));
    let trace = ("trace", error.stack_trace.as_ref().map(|trace| trace.replace('\n', &format!("\n{:14}", ""))));
    let lines = fields
        .into_iter()
        .chain(headers)
        .chain([trace])
        .filter_map(|(name, value)| Some(format!("  {name:11} {}\n", value?)));
    let timestamp_label =
        view.time.map(|timestamp| format!(", {timestamp:.0} ({} ago)", format_age(timestamp))).unwrap_or_default();
    format!("partition {}, offset {}{timestamp_label}\n{}\n", view.partition, view.offset, lines.collect::<String>())
}

fn format_summary(queue: &DeadLetterQueue, views: &[DeadLetterView]) -> String {
    let shown_count = views.len();
    let redaction_hint = match queue.is_pii {
        _ if !views.iter().any(|view| view.is_redacted) => "",
        Some(false) => " Records from a PII stream or an unmanaged topic are redacted; use --show-pii to print them.",
        Some(true) => " The stream has `pii: true`, so records are redacted; use --show-pii to print them.",
        None => " The stream's ledger record is unavailable, so records are redacted; use --show-pii to print them.",
    };
    format!(
        "{shown_count} of {} in {}.{redaction_hint}\n",
        queue.count_records().format_with_noun("dead letter"),
        escape_text(&queue.name)
    )
}
