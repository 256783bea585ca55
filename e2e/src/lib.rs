//! The harness of the demo, the end-to-end tests, the benchmarks and the chaos run: a real Kafka and a real Kubernetes
//! API server as child processes, and clients for them.
//!
//! A module imports only the modules of the paragraphs above its own.

pub mod fixtures;
pub mod repository;
pub mod runtime;
pub mod wait;

pub mod admin;
pub mod clients;
pub mod http_client;
pub mod process;

pub mod binary;
pub mod contract;
pub mod kube;

pub mod stack;

pub mod applications;
pub mod chart;
pub mod operator;
