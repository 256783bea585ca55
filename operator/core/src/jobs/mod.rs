//! The state machines of operations that run once, beside the engine.

pub mod replay;
