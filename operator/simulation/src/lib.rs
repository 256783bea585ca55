//! The deterministic simulation: the real engine runs against an in-memory Kafka. A simulated user edits and deletes
//! objects and causes drift at random, while weir crashes, loses responses and reads from a broker with stale metadata.
//! The oracle checks weir's invariants throughout.
//!
//! The [`contract`] suite runs against both the fake Kafka and a real broker, which keeps their behaviour equal.

pub mod config_restrictions;
pub mod contract;
mod fake_kafka;
mod operator;
mod oracle;
mod run;
mod secrets;
mod specs;

pub use fake_kafka::FakeKafka;
pub use operator::{FakeApiServer, SimulatedOperator};
pub use run::{Coverage, run_seed, run_seeds};
