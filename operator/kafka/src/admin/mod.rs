//! An async client for Kafka's Admin API, over the codecs of `kafka-protocol`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `settings`, `tls` | The connection properties, parsed |
//! | `transport`, `sasl` | One socket: framing, TLS and authentication |
//! | `connection` | Pipelined requests on one socket, with version negotiation, throttling and re-authentication |
//! | `pool`, `brokers`, `client` | Which connection to which broker a request uses |
//! | `routing` | Requests for partition leaders and group coordinators |
//! | `api` | The calls, by resource. A call for many items returns a result for each |
//!
//! Dropping a call's future cancels it: a request that is not yet written is never sent.

mod api;
mod brokers;
mod client;
mod connection;
mod error;
mod pool;
mod request;
mod routing;
mod sasl;
mod settings;
mod tls;
mod transport;

pub use api::*;
pub use client::{AdminClient, READ_OPTIONS, RequestOptions, WriteGuard};
pub use error::{AdminError, ConnectError, ConnectErrorKind, ConnectionError, ErrorCode};
