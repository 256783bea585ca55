//! The configuration that the platform team writes: a KafkaCluster and its StreamPolicy, with defaults applied.

pub mod cluster;
pub mod policy;
pub mod sasl;
