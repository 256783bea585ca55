//! Reads the ledger to its end, and then follows the entries of other sessions.

use weir_core::domain::Failure;
use weir_core::ledger::{LedgerEntry, OwnershipIndex};
use weir_core::monitoring::dead_letter::KafkaRecord;

use super::{AUTHOR_HEADER, LedgerTopic};
use crate::admin::AdminClient;
use crate::config::ConnectionConfig;
use crate::records::{FetchEvent, PartitionReader};

/// Yields the entries that other sessions append to the ledger.
pub struct LedgerFollower {
    topic: LedgerTopic,
    session_id: String,
    /// `None` if the ledger topic does not exist.
    reader: Option<PartitionReader>,
}

impl LedgerFollower {
    /// Creates a follower for a ledger topic that does not exist. It never yields an entry.
    pub(crate) fn for_missing_topic(topic: &LedgerTopic) -> Self {
        Self { topic: topic.clone(), session_id: String::new(), reader: None }
    }

    /// Reads the ledger to its end offset. Returns the follower and the index of the entries read.
    pub(crate) async fn start(
        connection: &ConnectionConfig,
        client: &AdminClient,
        topic: &LedgerTopic,
        session_id: &str,
    ) -> Result<(Self, OwnershipIndex), Failure> {
        let mut ownership_index = OwnershipIndex::default();
        let reader =
            topic.read_to_end(connection, client, |record| ownership_index.apply_entry(decode_entry(&record))).await?;
        let follower = Self { topic: topic.clone(), session_id: session_id.to_owned(), reader: Some(reader) };
        Ok((follower, ownership_index))
    }

    /// Waits for the next entry from another session. This method is cancellation safe.
    pub async fn next_entry(&self) -> Result<LedgerEntry, Failure> {
        let Some(reader) = &self.reader else { return std::future::pending().await };
        let own_session_header = (AUTHOR_HEADER.to_owned(), Some(self.session_id.as_bytes().to_vec()));
        loop {
            match reader.receive_event().await.map_err(|failure| self.topic.add_error_context("read", &failure))? {
                FetchEvent::Record(record) if !record.headers.contains(&own_session_header) => {
                    return Ok(decode_entry(&record));
                }
                _ => {}
            }
        }
    }
}

fn decode_entry(record: &KafkaRecord) -> LedgerEntry {
    LedgerEntry::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref())
}
