//! `weir export`: the producers and consumers of each topic, as an AsyncAPI document or a Mermaid flowchart.

mod asyncapi;
mod mermaid;

pub use asyncapi::export_asyncapi;
pub use mermaid::export_mermaid;
