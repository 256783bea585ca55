//! Parses a manifest, checks it against its CRD schema, and applies the rules of the standard to it.

mod context;
mod live_topic;
pub mod parse;
mod ratchet;
mod resolved_cluster;
pub mod rules;
pub mod schema_check;
mod validate;

pub use context::*;
pub use live_topic::validate_live_topic;
pub use resolved_cluster::ResolvedCluster;
pub use validate::*;
