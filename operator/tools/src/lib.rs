//! The logic of the commands, without I/O: validation with no cluster, dry runs, access reports, import and export.

pub mod access;
pub mod dry_run;
pub mod export;
pub mod import;
pub mod offline;
