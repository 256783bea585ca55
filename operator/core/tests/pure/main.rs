//! Table-driven tests of the pure functions of `weir-core`.

mod admission;
mod chains;
mod dead_letters;
mod generated_specs;
mod import;
mod layers;
mod ledger_format;
mod past_tense;
mod planning;
mod released_crds;
mod released_names;
mod revocation;
mod rules;
mod sasl;
mod sharing;
mod support;
