//! The operator's I/O with Kubernetes, and the tasks that `weir run` starts.
//!
//! `control_loop`, `webhook`, `monitoring` and `replay` share `state` and `kubernetes`, and never import each other.

pub mod backoff;

pub mod kubernetes;

pub mod state;

pub mod control_loop;
pub mod monitoring;
pub mod replay;
pub mod webhook;
