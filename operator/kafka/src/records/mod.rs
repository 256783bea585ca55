//! Producers and consumers, over librdkafka.

mod background_drop;
mod context;
mod errors;
#[allow(unsafe_code)]
mod headers;
mod partition_reader;

pub(crate) use background_drop::BackgroundDrop;
pub(crate) use context::{RecordClientContext, create_client, prefetch_topic_metadata};
pub(crate) use errors::convert_client_error;
pub use partition_reader::{FetchEvent, PartitionReader};

/// The time allowed for a metadata request, and for the next record of a read.
const READ_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
