//! The value types that the pipeline's stages exchange. They store and compare data, and contain no policy.

mod acl;
mod authorization;
mod change;
pub mod condition;
mod config_fallback;
mod confirmation;
pub mod crd_schema;
mod credential;
mod desired;
mod failure;
mod finding;
mod group;
mod object;
mod observed;
mod reason;
mod reconcile_key;
mod record_count;
pub mod syntax;
pub mod text;
pub mod topic_config;

pub use acl::*;
pub use authorization::*;
pub use change::*;
pub use config_fallback::*;
pub use confirmation::*;
pub use credential::*;
pub use desired::*;
pub use failure::*;
pub use finding::*;
pub use group::*;
pub use object::*;
pub use observed::*;
pub use reason::*;
pub use reconcile_key::*;
pub use record_count::*;
