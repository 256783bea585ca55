//! `weir dlq list`: the record count, age and error classes of each DLQ.

use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use weir_core::domain::text::{format_count, join_limited};
use weir_core::monitoring::dead_letter::{ErrorCounts, KafkaRecord};
use weir_crds::ErrorCount;
use weir_kafka::ConnectionConfig;

use super::queues::{self, DeadLetterQueue};
use super::{format_age, to_timestamp};
use crate::cli::CommandResult;
use crate::cli::table::{OutputFormat, format_table};

/// Each concurrent read opens its own connection.
const MAX_CONCURRENT_QUEUE_READS: usize = 16;

#[derive(clap::Args)]
pub struct DlqListArgs {
    /// List only the DLQs whose names start with this prefix, such as a stream's main topic
    prefix: Option<String>,
    /// Include empty DLQs
    #[arg(long)]
    all: bool,
    /// The number of newest records per partition to sample for the error class counts
    #[arg(long, default_value_t = 1_000, value_name = "RECORDS", value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    #[command(flatten)]
    kafka: crate::cli::kafka::KafkaArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

/// One row of the output. The serialized field names are the keys of `-o json`.
#[derive(Default, Serialize)]
struct QueueSummary {
    queue: String,
    topic: Option<String>,
    group: Option<String>,
    #[serde(rename = "records")]
    record_count: i64,
    /// Otherwise `record_count` is an upper bound.
    exact: bool,
    oldest: Option<Timestamp>,
    newest: Option<Timestamp>,
    /// The number of records that `causes` was computed from.
    #[serde(rename = "sampled")]
    sampled_count: i64,
    /// The number of records past the last stable offset, which can't be read until a transaction ends.
    #[serde(rename = "unstable")]
    unstable_count: i64,
    causes: Vec<ErrorCount>,
    /// Why the DLQ couldn't be read.
    #[serde(rename = "problem")]
    read_error: Option<String>,
}

pub async fn run(args: DlqListArgs) -> anyhow::Result<CommandResult> {
    let endpoint = args.kafka.resolve_endpoint(None).await?;
    let matches_prefix =
        |queue: &DeadLetterQueue| args.prefix.as_ref().is_none_or(|prefix| queue.name.starts_with(prefix));
    let (queues, _) = queues::find_queues(&endpoint.connect().await?, matches_prefix).await?;
    if let Some(prefix) = args.prefix.as_ref().filter(|_| queues.is_empty()) {
        anyhow::bail!(
            "no DLQ that this principal can describe starts with {}",
            weir_core::domain::text::quote_value(prefix)
        );
    }
    let listed_queues =
        queues.iter().filter(|queue| args.all || queue.count_records().max > 0 || queue.offsets.is_err());
    let summaries = listed_queues.map(|queue| summarize_queue(&endpoint.connection, queue, args.sample.into()));
    let summaries: Vec<QueueSummary> =
        futures::stream::iter(summaries).buffered(MAX_CONCURRENT_QUEUE_READS).collect().await;
    let code = u8::from(summaries.iter().any(|summary| summary.read_error.is_some()));
    Ok(CommandResult {
        text: args.output.render(&summaries, || format_summaries(&summaries, queues.len()))?,
        exit_code: code,
    })
}

async fn summarize_queue(connection: &ConnectionConfig, queue: &DeadLetterQueue, sample_size: i64) -> QueueSummary {
    let (mut causes, mut time_range, mut sampled_count) = (ErrorCounts::default(), (None, None), 0);
    let mut update_time_range = |record: &KafkaRecord| {
        let timestamp = to_timestamp(record.timestamp_ms);
        time_range = (time_range.0.into_iter().chain(timestamp).min(), time_range.1.max(timestamp));
    };
    let read_sample = async {
        queue.offsets.clone()?;
        if queue.stable_count.max > 0 {
            let on_record = |record: KafkaRecord| {
                update_time_range(&record);
                causes.add(&record.decode_error());
                sampled_count += 1;
            };
            let mut reader = queues::read_newest_records(connection, queue, sample_size, on_record).await?;
            if queue.stable_count.max > sample_size {
                queues::read_oldest_records(&mut reader, queue, |record| update_time_range(&record)).await?;
            }
        }
        Ok::<(), weir_core::domain::Failure>(())
    };
    let read_error = read_sample.await.err().map(|failure| failure.message);
    let DeadLetterQueue { name, main_topic: topic, group, .. } = queue;
    let ((oldest, newest), causes) = (time_range, causes.to_sorted_list());
    QueueSummary {
        queue: name.clone(),
        topic: topic.clone(),
        group: group.clone(),
        record_count: queue.count_records().max,
        exact: queue.count_records().is_exact(),
        oldest,
        newest,
        sampled_count,
        unstable_count: queue.count_unstable_records(),
        causes,
        read_error,
    }
}

fn format_summaries(summaries: &[QueueSummary], queue_count: usize) -> String {
    if summaries.is_empty() {
        return format!(
            "No dead letters in {} that this principal can describe.\n",
            format_count(queue_count, "queue")
        );
    }
    let format_cells = |summary: &QueueSummary| {
        let format_cause =
            |cause: &ErrorCount| format!("{} {}", cause.records, cause.class.rsplit('.').next().unwrap_or_default());
        let mut count_suffix = String::new();
        if summary.sampled_count < summary.record_count && summary.sampled_count > 0 {
            count_suffix += &format!(" (of the newest {})", summary.sampled_count);
        }
        if summary.unstable_count > 0 {
            count_suffix += &format!(" ({} behind an open transaction)", summary.unstable_count);
        }
        let causes = summary
            .read_error
            .as_ref()
            .map_or(join_limited(summary.causes.iter().map(format_cause), 3, ", ") + &count_suffix, |error| {
                format!("can't be read: {error}")
            });
        let [oldest, newest] =
            [summary.oldest, summary.newest].map(|timestamp| timestamp.map_or("-".to_owned(), format_age));
        [
            summary.queue.clone(),
            summary.group.clone().unwrap_or("-".to_owned()),
            format!("{}{}", if summary.exact { "" } else { "<=" }, summary.record_count),
            oldest,
            newest,
            causes,
        ]
    };
    format_table(["QUEUE", "GROUP", "RECORDS", "OLDEST", "NEWEST", "CAUSES"], summaries.iter().map(format_cells))
        + "\n`weir dlq show QUEUE` prints individual records. Create a DeadLetterReplay to reprocess them.\n"
}
