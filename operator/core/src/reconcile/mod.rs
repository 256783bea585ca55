//! Reconciles one key: selects its owner, validates the spec, checks for conflicts and plans the changes to Kafka.

pub mod conflict;
mod fallback;
mod reconcile_key;
pub mod revocations;
mod steps;

pub use reconcile_key::*;
