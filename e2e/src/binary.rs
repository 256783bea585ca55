//! Locates the `weir` binary under test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use crate::process::{exit_with_error, run_for_stdout};
use crate::repository::get_repository_path;

static BINARY: LazyLock<PathBuf> = LazyLock::new(|| find_binary().unwrap_or_else(|error| exit_with_error(&error)));

/// `WEIR_BINARY`, or else the `weir` in Cargo's target directory, built with the same profile as this program.
fn find_binary() -> Result<PathBuf> {
    let path = match std::env::var_os("WEIR_BINARY") {
        Some(path) => get_repository_path("").join(path),
        None => {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(get_repository_path(""));
            let metadata: serde_json::Value = serde_json::from_str(&run_for_stdout(&mut cargo)?)?;
            let target_directory =
                metadata["target_directory"].as_str().context("`cargo metadata` returned no target_directory")?;
            let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
            Path::new(target_directory).join(profile).join("weir")
        }
    };
    ensure!(path.is_file(), "the weir binary {} doesn't exist; run `make build`", path.display());
    Ok(path)
}

/// A command that runs the `weir` under test.
pub fn build_weir_command() -> Command {
    let mut command = Command::new(&*BINARY);
    command.env_remove("WEIR_NAMESPACE").env_remove("WEIR_LOG").env_remove("WEIR_LOG_FORMAT").env("NO_COLOR", "1");
    command
}
