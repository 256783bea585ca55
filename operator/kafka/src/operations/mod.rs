//! The engine's Observe, Apply and Confirm steps, as sequences of Admin API calls.

mod acls;
mod apply;
mod confirm;
mod fallback;
mod groups;
mod offsets;
mod propagation;
mod quotas;
mod record_counts;
mod scram;
mod topics;
