//! Kafka producers and consumers that stand in for applications.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::types::RDKafkaErrorCode as Code;
use weir_core::monitoring::dead_letter::KafkaRecord;
use weir_kafka::ConnectionConfig;

use crate::runtime::block_on;
use crate::wait;

/// A dead letter of the example stream.
pub fn build_example_dead_letter(number: usize, partition: i32, cause: &str) -> KafkaRecord {
    build_dead_letter("orders.confirmed", number, partition, cause)
}

/// A dead letter with Spring Kafka's headers. Its key and its value contain `number`.
pub fn build_dead_letter(original_topic: &str, number: usize, partition: i32, cause: &str) -> KafkaRecord {
    let headers: [(&str, &[u8]); 7] = [
        ("traceparent", b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
        ("kafka_original-topic", original_topic.as_bytes()),
        ("kafka_original-partition", &partition.to_be_bytes()),
        ("kafka_exception-fqcn", b"org.springframework.kafka.listener.ListenerExecutionFailedException"),
        ("kafka_exception-cause-fqcn", cause.as_bytes()),
        ("kafka_exception-message", b"no invoice for ada@example.com"),
        ("retry_topic-attempts", &4_i32.to_be_bytes()),
    ];
    KafkaRecord {
        partition,
        key: Some(number.to_string().into()),
        value: Some(format!("{{\"orderId\": {number}, \"note\": \"{}\"}}", "x".repeat(200)).into()),
        headers: headers.map(|(name, value)| (name.to_owned(), Some(value.to_vec()))).into(),
        ..Default::default()
    }
}

/// A producer with `acks=all`.
pub struct TestProducer(FutureProducer);

impl TestProducer {
    pub fn new(connection: &ConnectionConfig) -> Result<Self> {
        Ok(Self(
            connection
                .build_client_config(&[("acks", "all"), ("linger.ms", "0"), ("message.timeout.ms", "60000")])
                .create()?,
        ))
    }

    /// Sends one record whose timestamp is `age` in the past, and waits for its acknowledgement.
    pub fn send_with_age(&self, topic: &str, value: &str, age: Duration) -> Result<(), KafkaError> {
        let timestamp = jiff::Timestamp::now().as_millisecond() - age.as_millis() as i64;
        let record = FutureRecord::to(topic).key(value).payload(value).timestamp(timestamp);
        block_on(self.0.send(record, Duration::ZERO)).map(drop).map_err(|(error, _)| error)
    }

    /// Sends `records` unchanged and compressed with zstd, and waits for all acknowledgements.
    pub fn send_all(
        connection: &ConnectionConfig,
        topic: &str,
        records: impl IntoIterator<Item = KafkaRecord>,
    ) -> Result<()> {
        let settings =
            [("compression.type", "zstd"), ("enable.idempotence", "true"), ("queue.buffering.max.messages", "0")];
        let producer: FutureProducer = connection.build_client_config(&settings).create()?;
        let mut deliveries = Vec::new();
        for source in records {
            let insert_header = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
                headers.insert(Header { key, value: value.as_ref() })
            };
            let record = FutureRecord::to(topic)
                .partition(source.partition)
                .headers(source.headers.iter().fold(OwnedHeaders::new(), insert_header));
            let record = FutureRecord {
                key: source.key.as_deref(),
                payload: source.value.as_deref(),
                timestamp: source.timestamp_ms,
                ..record
            };
            deliveries.push(producer.send_result(record).map_err(|(error, _)| error)?);
        }
        deliveries.into_iter().try_for_each(|delivery| block_on(delivery)?.map(drop).map_err(|(error, _)| error.into()))
    }

    pub fn send(&self, topic: &str, value: &str) -> Result<(), KafkaError> {
        self.send_with_age(topic, value, Duration::ZERO)
    }
}

/// A transaction that has written one record, and stays open until it is committed or aborted.
pub struct OpenTransaction(FutureProducer);

impl OpenTransaction {
    pub fn begin(connection: &ConnectionConfig, topic: &str, key: &str) -> Result<Self> {
        let id = format!("open-{:08x}", rand::random::<u32>());
        let producer: FutureProducer = connection
            .build_client_config(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")])
            .create()?;
        producer.init_transactions(wait::get_timeout())?;
        producer.begin_transaction()?;
        let record = FutureRecord::to(topic).partition(0).key(key).payload(key);
        block_on(producer.send(record, Duration::ZERO)).map_err(|(error, _)| error)?;
        Ok(Self(producer))
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.0.commit_transaction(wait::get_timeout())?)
    }

    pub fn abort(self) -> Result<()> {
        Ok(self.0.abort_transaction(wait::get_timeout())?)
    }
}

/// A member of a consumer group.
pub struct TestConsumer(BaseConsumer);

impl TestConsumer {
    pub fn join(connection: &ConnectionConfig, group: &str, topic: &str) -> Result<Self> {
        let settings = [
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "50"),
            ("session.timeout.ms", "10000"),
        ];
        let consumer: BaseConsumer = connection.build_client_config(&settings).create()?;
        consumer.subscribe(&[topic])?;
        Ok(Self(consumer))
    }

    /// Returns the next record's value and commits its offset. Fails on an authorization error or a timeout.
    pub fn receive(&self) -> Result<String> {
        let start = Instant::now();
        while start.elapsed() < wait::get_timeout() {
            if let Some(value) = self.poll()? {
                self.0.commit_consumer_state(CommitMode::Sync)?;
                return Ok(value);
            }
        }
        bail!("timed out waiting for a record")
    }

    /// Fails only on an authorization error, because the client recovers from all other errors.
    fn poll(&self) -> Result<Option<String>> {
        match self.0.poll(Duration::from_millis(50)) {
            Some(Ok(message)) => Ok(Some(String::from_utf8_lossy(message.payload().unwrap_or_default()).into_owned())),
            Some(Err(error)) if is_authorization_error(&error) => Err(error.into()),
            _ => Ok(None),
        }
    }
}

pub fn is_authorization_error(error: &KafkaError) -> bool {
    use Code::{ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed};
    matches!(
        error.rdkafka_error_code(),
        Some(TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed)
    )
}

/// A producer and a consumer that run until they are stopped, to prove that an operation doesn't interrupt clients.
pub struct Traffic {
    stop: Arc<AtomicBool>,
    received: Arc<AtomicU64>,
    producer: JoinHandle<Result<Vec<u64>>>,
    consumer: JoinHandle<Result<(TestConsumer, std::collections::BTreeSet<String>)>>,
}

impl Traffic {
    pub fn start(writer: TestProducer, reader: TestConsumer, topic: &str) -> Self {
        let (stop, received, topic) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)), topic.to_owned());
        let (producer_stop, received_count, consumer_stop) = (stop.clone(), received.clone(), stop.clone());
        let producer = std::thread::spawn(move || {
            let mut acknowledged = Vec::new();
            for number in (0..).take_while(|_| !producer_stop.load(Ordering::Relaxed)) {
                match writer.send(&topic, &number.to_string()) {
                    Ok(()) => acknowledged.push(number),
                    Err(error) if is_authorization_error(&error) => return Err(error.into()),
                    Err(_) => {}
                }
                // Limits the produce rate.
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(acknowledged)
        });
        let reader = std::thread::spawn(move || {
            let mut values = std::collections::BTreeSet::new();
            while !consumer_stop.load(Ordering::Relaxed) {
                values.extend(reader.poll()?);
                received_count.store(values.len() as u64, Ordering::Relaxed);
            }
            Ok((reader, values))
        });
        Self { stop, received, producer, consumer: reader }
    }

    /// Waits until the consumer has received more records, or a client has failed with an authorization error.
    pub fn wait_for_progress(&self) -> Result<()> {
        let before = self.received.load(Ordering::Relaxed);
        wait::wait_until(|| {
            let has_ended = self.producer.is_finished() || self.consumer.is_finished();
            anyhow::ensure!(
                has_ended || self.received.load(Ordering::Relaxed) > before + 5,
                "the consumer has received no new records"
            );
            Ok(())
        })
    }

    /// Stops both clients and returns the number of acknowledged records. Fails if a client was denied, or if the
    /// consumer didn't receive an acknowledged record.
    pub fn finish(self) -> Result<usize> {
        self.stop.store(true, Ordering::Relaxed);
        let acknowledged = self.producer.join().map_err(|_| anyhow!("the producer panicked"))??;
        let (reader, mut values) = self.consumer.join().map_err(|_| anyhow!("the consumer panicked"))??;
        for number in &acknowledged {
            while !values.contains(&number.to_string()) {
                values.insert(
                    reader
                        .receive()
                        .map_err(|error| error.context(format!("the acknowledged record {number} is missing")))?,
                );
            }
        }
        Ok(acknowledged.len())
    }
}
