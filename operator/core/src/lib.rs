//! Every decision that weir makes. This crate has no I/O, no async code and no clock: the caller passes in the time and
//! Kafka's responses.
//!
//! Each module is a layer that imports only the layers declared above it. `tests/pure/layers.rs` enforces that order.

pub mod domain;

pub mod config;

pub mod ledger;

pub mod desired;

pub mod validation;

pub mod plan;

pub mod reconcile;

pub mod status;

pub mod monitoring;

pub mod jobs;

pub mod storage_format;

pub mod engine;
