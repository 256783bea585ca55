//! Compares an unthrottled replay with a plain loop that copies the same records.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedHeaders;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::json;
use weir_e2e::clients::{TestProducer, build_dead_letter};
use weir_e2e::runtime::block_on;
use weir_kafka::ConnectionConfig;

use crate::environment::BenchmarkEnvironment;
use crate::report::{print_row, print_table_header};
use crate::usage::read_peak_mebibytes;
use crate::workload::{BenchmarkObject, NAMESPACE, build_streams, format_topic_name};

/// The first size only warms up the broker.
const SIZES: [usize; 3] = [100_000, 100_000, 1_000_000];

pub fn run() -> Result<()> {
    let (environment, streams) = (BenchmarkEnvironment::start()?, build_streams("r", SIZES.len()));
    environment.time_until_ready(&streams)?;
    let (kafka, pid) = (environment.stack.kafka.superuser_connection(), environment.pid()?);
    print_table_header(
        "Replay",
        &["Records", "Bare loop (records/s)", "weir (records/s)", "Share", "Peak memory (MiB)"],
    );
    for (round, (BenchmarkObject { name, .. }, size)) in streams.iter().zip(SIZES).enumerate() {
        let topic = format_topic_name(name);
        let dlq = format!("{topic}.dlq");
        TestProducer::send_all(
            &kafka,
            &dlq,
            (0..size).map(|number| build_dead_letter(&topic, number, 0, "java.net.ConnectException")),
        )?;
        let loop_rate = size as f64 / copy_records(&kafka, &dlq, &topic, size)?.as_secs_f64();

        let (replay, start) = (environment.stack.kube.object("DeadLetterReplay", NAMESPACE, name), Instant::now());
        block_on(replay.apply_async(&json!({"topic": topic, "recordsPerSecond": 1_000_000_000})))?;
        replay.wait_for_condition("Ready", "Replayed")?;
        let weir_rate = size as f64 / start.elapsed().as_secs_f64();
        ensure!(replay.get()?["status"]["records"] == size, "the replay left records out");
        if round > 0 {
            print_row(&size.to_string(), [loop_rate, weir_rate, weir_rate / loop_rate, read_peak_mebibytes(pid)?]);
        }
    }
    Ok(())
}

/// Copies without a transaction, without reading the headers and without storing progress.
fn copy_records(kafka: &ConnectionConfig, from: &str, to: &str, records: usize) -> Result<Duration> {
    let start = Instant::now();
    let consumer: BaseConsumer =
        kafka.build_client_config(&[("group.id", "bare"), ("fetch.queue.backoff.ms", "5")]).create()?;
    let settings = [("enable.idempotence", "true"), ("compression.type", "lz4"), ("queue.buffering.max.messages", "0")];
    let producer: ThreadedProducer<DefaultProducerContext> = kafka.build_client_config(&settings).create()?;
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(from, 0, Offset::Beginning)?;
    consumer.assign(&assignment)?;
    for message in consumer.iter().take(records) {
        let message = message?;
        let (key, payload, headers) =
            (message.key(), message.payload(), message.headers().map(BorrowedHeaders::detach));
        producer.send(BaseRecord { key, payload, headers, ..BaseRecord::to(to) }).map_err(|(error, _)| error)?;
    }
    producer.flush(Duration::from_secs(60))?;
    Ok(start.elapsed())
}
