//! Paths in the repository.

use std::path::{Path, PathBuf};

/// The absolute path of `path`, which is relative to the repository's root.
pub fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
