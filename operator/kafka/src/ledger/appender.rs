//! Appends entries to the ledger.

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use weir_core::domain::{AclOperation, Failure};
use weir_core::ledger::LedgerEntry;

use super::{AUTHOR_HEADER, LedgerTopic, MAX_ENTRY_BYTES};
use crate::config::ConnectionConfig;
use crate::records::{
    BackgroundDrop, RecordClientContext, convert_client_error, create_client, prefetch_topic_metadata,
};

/// The producer that appends entries to the ledger.
pub(crate) struct LedgerAppender {
    producer: BackgroundDrop<FutureProducer<RecordClientContext>>,
}

impl LedgerAppender {
    pub fn new(connection: &ConnectionConfig) -> Result<Self, Failure> {
        // One in-flight request preserves ordering, and a duplicate entry is harmless, so idempotence is not needed.
        let properties = [
            ("acks", "all"),
            ("max.in.flight.requests.per.connection", "1"),
            ("linger.ms", "0"),
            ("compression.type", "lz4"),
            ("message.max.bytes", MAX_ENTRY_BYTES),
            ("message.timeout.ms", "15000"),
        ];
        let producer = create_client(connection, &properties)?;
        Ok(Self { producer: BackgroundDrop::new(producer) })
    }

    /// Connects and fetches the topic's metadata, so that the first append does not wait for it.
    pub async fn prefetch_metadata(&self, topic: &LedgerTopic) -> Result<(), Failure> {
        prefetch_topic_metadata(self.producer.clone(), |producer| producer.client(), &topic.name).await.map(drop)
    }

    /// Appends `entries` in order, and waits until all are acknowledged.
    pub async fn append_entries(
        &self,
        topic: &LedgerTopic,
        session_id: &str,
        entries: &[LedgerEntry],
    ) -> Result<(), Failure> {
        let to_write_failure =
            |error: KafkaError| topic.add_error_context("write to", &convert_client_error(&error, AclOperation::Write));
        let mut deliveries = Vec::with_capacity(entries.len());
        for entry in entries {
            let (key, value) = entry.encode().map_err(|error| Failure::unavailable(error.to_string()))?;
            let headers = OwnedHeaders::new().insert(Header { key: AUTHOR_HEADER, value: Some(session_id) });
            let mut record = FutureRecord::<String, Vec<u8>>::to(&topic.name).partition(0).key(&key).headers(headers);
            record.payload = value.as_ref();
            deliveries.push(self.producer.send_result(record).map_err(|(error, _)| to_write_failure(error))?);
        }
        for delivery in deliveries {
            delivery
                .await
                .map_err(|_| to_write_failure(KafkaError::Canceled))?
                .map_err(|(error, _)| to_write_failure(error))?;
        }
        Ok(())
    }
}
