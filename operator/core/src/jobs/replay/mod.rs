//! The logic of a DeadLetterReplay: selects the dead letters, resolves their target topic, rewrites their headers and
//! builds the status. It runs outside the engine, and only reads the ledger.

mod filter;
mod progress;
mod route;
mod status;

pub use filter::{DuplicatePolicy, FilterOutput, ReplayFilter};
pub use progress::{OffsetRange, ReplayProgress};
pub use route::{ReplayRoute, ReplayTopic, resolve_route};
pub use status::{build_replay_status, describe_held_duplicates, describe_open_transaction, describe_progress};

const DEFAULT_RECORDS_PER_SECOND: i64 = 500;

/// The replay's rate limit: `recordsPerSecond` or its default, and at least 1.
pub fn resolve_records_per_second(progress: &ReplayProgress) -> i64 {
    progress.spec.records_per_second.unwrap_or(DEFAULT_RECORDS_PER_SECOND).max(1)
}
