//! weir's Kafka clients. They execute the engine's requests, and store the ledger.
//!
//! A module imports only the modules of the paragraphs above its own.

pub mod auth;

pub mod config;

pub mod admin;
pub mod records;

pub mod operations;

pub mod ledger;

pub mod session;

pub use admin::{AclFilter, AdminClient, ConnectError, ConnectErrorKind, ScramAlteration};
pub use config::ConnectionConfig;
pub use ledger::{LedgerFollower, LedgerTopic, ReplayProducer};
pub use records::{FetchEvent, PartitionReader};
pub use session::{KafkaSession, SessionError};
