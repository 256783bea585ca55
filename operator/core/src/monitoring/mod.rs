//! Consumer lag, dead letters and lost records: what to read from Kafka, and what it means for the `Healthy` condition.
//!
//! One round lists the [`LagTarget`]s, runs their offset queries, scans the ranges that the [`LagMonitor`] asks for,
//! and takes a [`LagSample`] of each target.

pub mod dead_letter;
mod dlq_history;
mod health;
mod loss;
mod monitor;
mod scan_cache;
mod target;

pub use health::{HealthIssues, find_health_issues};
pub use loss::RecordLoss;
pub use monitor::{DeadLetterCounts, LagMonitor, LagSample, RetrySample};
pub use target::{ConsumedTopic, LagTarget, MonitoredTopic, OffsetResponses, list_lag_targets};
