//! The two compacted topics in which weir stores its state: the ledger and the replay log.

mod appender;
mod follower;
mod replay_producer;
mod topic;
mod topic_config;

pub(crate) use appender::LedgerAppender;
pub use follower::LedgerFollower;
pub use replay_producer::ReplayProducer;
pub use topic::LedgerTopic;

/// The record header that holds the writer's session ID, so that a follower can skip its own session's entries.
const AUTHOR_HEADER: &str = "weir-author";
/// The ownership record of a stream with 500 consumers is several megabytes.
const MAX_ENTRY_BYTES: &str = "16777216";
const _: () = assert!(matches!(usize::from_str_radix(MAX_ENTRY_BYTES, 10), Ok(weir_core::ledger::MAX_ENTRY_BYTES)));
