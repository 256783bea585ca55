//! Produces replayed records. Each batch is one transaction that also stores the replay's progress.
//!
//! Progress is stored in a separate compacted topic, because an open transaction would block the ledger's readers. All
//! replays of a cluster share one `transactional.id`, so opening the log fences any previous leader.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use weir_core::domain::{AclOperation, Failure, FailureKind};
use weir_core::jobs::replay::ReplayProgress;
use weir_core::monitoring::dead_letter::KafkaRecord;

use super::LedgerTopic;
use crate::admin::{AdminClient, WriteGuard};
use crate::config::ConnectionConfig;
use crate::records::{
    BackgroundDrop, RecordClientContext, convert_client_error, create_client, prefetch_topic_metadata,
};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The key of the record that is committed when the log is opened. It holds no progress.
const OPEN_MARKER_KEY: &str = "opened";

/// The transactional producer for replays, and their stored progress. After any failure it must be reopened, which ends
/// the pending transaction and reloads the committed progress.
pub struct ReplayProducer {
    producer: Arc<BackgroundDrop<FutureProducer<RecordClientContext>>>,
    topic: LedgerTopic,
    /// The progress of every replay that was ever started, by [`ReplayProgress::build_log_key`].
    pub progress: HashMap<String, ReplayProgress>,
}

impl ReplayProducer {
    /// Creates the progress topic if it is missing, fences previous producers, and loads the stored progress.
    pub async fn open(
        connection: &ConnectionConfig,
        client: &AdminClient,
        ledger: &LedgerTopic,
        may_write: WriteGuard<'_>,
    ) -> Result<Self, Failure> {
        let topic =
            LedgerTopic { name: weir_core::config::cluster::build_replay_log_name(&ledger.name), ..ledger.clone() };
        if topic.describe(client).await?.is_none() {
            topic.create(client, may_write).await?;
        }
        let properties = [
            ("transactional.id", topic.name.as_str()),
            ("transaction.timeout.ms", "30000"),
            ("compression.type", "lz4"),
            ("linger.ms", "2"),
            // The broker enforces the record size limit. `batch.size` is small so that batching does not push a valid
            // record over that limit.
            ("message.max.bytes", "100000000"),
            ("batch.size", "262144"),
            ("queue.buffering.max.messages", "0"),
        ];
        let producer: FutureProducer<RecordClientContext> = create_client(connection, &properties)?;
        let producer = Arc::new(BackgroundDrop::new(
            prefetch_topic_metadata(producer, |producer| producer.client(), &topic.name).await?,
        ));
        let mut log = Self { producer, topic, progress: HashMap::new() };
        if !may_write() {
            return Err(Failure::not_leader());
        }
        log.run_blocking(|producer| producer.init_transactions(TRANSACTION_TIMEOUT)).await?;
        // Kafka starts no transaction until the markers of the previous one are written. Committing one here ensures
        // that the read below includes the previous leader's last commit.
        log.run_transaction(OPEN_MARKER_KEY, b"{}", "", &[]).await?;

        let mut decode_error = None;
        let load_record = |record: KafkaRecord| {
            let key = String::from_utf8_lossy(&record.key.unwrap_or_default()).into_owned();
            match record.value.filter(|_| key != OPEN_MARKER_KEY).map(|value| ReplayProgress::decode(&value)) {
                Some(Ok(progress)) => {
                    _ = log.progress.insert(ReplayProgress::build_log_key(&progress.owner, &progress.spec), progress)
                }
                Some(Err(error)) => decode_error = Some(error.to_string()),
                None => {}
            }
        };
        log.topic.read_to_end(connection, client, load_record).await?;
        decode_error.map_or(Ok(()), |message| {
            Err(log.topic.add_error_context("read", &Failure::new(FailureKind::Rejected, message)))
        })?;
        Ok(log)
    }

    /// Atomically produces `records` to the target topic of `progress` and stores `progress`.
    pub async fn commit_batch(&mut self, progress: &ReplayProgress, records: &[KafkaRecord]) -> Result<(), Failure> {
        let key = ReplayProgress::build_log_key(&progress.owner, &progress.spec);
        let value = progress.encode().map_err(|error| Failure::unavailable(error.to_string()))?;
        self.run_transaction(&key, &value, &progress.target, records).await?;
        self.progress.insert(key, progress.clone());
        Ok(())
    }

    /// Commits one transaction with `records` for `target_topic` and one record for the progress topic.
    async fn run_transaction(
        &self,
        progress_key: &str,
        progress_value: &[u8],
        target_topic: &str,
        records: &[KafkaRecord],
    ) -> Result<(), Failure> {
        self.producer.begin_transaction().map_err(convert_producer_error)?;
        let replayed_records = records.iter().map(|source| {
            let add_header = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
                headers.insert(Header { key, value: value.as_ref() })
            };
            let headers = source.headers.iter().fold(OwnedHeaders::new_with_capacity(source.headers.len()), add_header);
            let record = FutureRecord::to(target_topic).partition(source.partition).headers(headers);
            FutureRecord { key: source.key.as_deref(), payload: source.value.as_deref(), ..record }
        });
        let progress_record =
            FutureRecord::to(&self.topic.name).partition(0).key(progress_key.as_bytes()).payload(progress_value);
        let deliveries = replayed_records
            .chain([progress_record])
            .map(|record| self.producer.send_result(record).map_err(|(error, _)| error));
        // Await the deliveries here: `commit_transaction` reports no specific error, and polls for them every 100 ms.
        for delivery in deliveries.collect::<Result<Vec<_>, _>>().map_err(convert_producer_error)? {
            delivery
                .await
                .map_err(|_| convert_producer_error(KafkaError::Canceled))?
                .map_err(|(error, _)| convert_producer_error(error))?;
        }
        self.run_blocking(|producer| {
            // librdkafka counts the last delivery report as outstanding until its callback has returned.
            std::thread::sleep(Duration::from_micros(200));
            producer.commit_transaction(TRANSACTION_TIMEOUT)
        })
        .await
    }

    async fn run_blocking(
        &self,
        call: fn(&FutureProducer<RecordClientContext>) -> Result<(), KafkaError>,
    ) -> Result<(), Failure> {
        let producer = self.producer.clone();
        tokio::task::spawn_blocking(move || call(&producer))
            .await
            .unwrap_or(Err(KafkaError::Canceled))
            .map_err(convert_producer_error)
    }
}

fn convert_producer_error(error: KafkaError) -> Failure {
    convert_client_error(&error, AclOperation::Write)
}
