//! Expands path arguments to files, and reads them as text.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::WalkDir;
use weir_core::domain::text::escape_text;

const MAX_FILE_SIZE_MIB: u64 = 32;

/// The display name and decoded text of a file or of standard input.
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    /// Reads the file at `path`, or standard input if `path` is `-`.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let (name, bytes) = Self::read_bytes(path)?;
        Ok(Self { name, text: encoding_rs::UTF_8.decode(&bytes).0.into_owned() })
    }

    /// Like [`Self::read`], but returns the display name and the undecoded content.
    pub fn read_bytes(path: &Path) -> anyhow::Result<(String, Vec<u8>)> {
        let is_piped = path == Path::new("-");
        let name = if is_piped { "<stdin>".to_owned() } else { escape_text(&path.to_string_lossy()) };
        let describe_error = || format!("can't read {name}");
        let reader: Box<dyn Read> = if is_piped {
            Box::new(std::io::stdin())
        } else {
            Box::new(File::open(path).with_context(describe_error)?)
        };
        let mut bytes = Vec::new();
        reader.take((MAX_FILE_SIZE_MIB << 20) + 1).read_to_end(&mut bytes).with_context(describe_error)?;
        ensure!(
            bytes.len() as u64 <= MAX_FILE_SIZE_MIB << 20,
            "{name} is over the limit of {MAX_FILE_SIZE_MIB} MiB; split it"
        );
        Ok((name, bytes))
    }
}

/// Expands `paths` to files, without duplicates. A directory is searched recursively for YAML and JSON files, skipping
/// hidden entries.
pub fn expand_paths(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut file_paths = Vec::new();
    for path in paths {
        if !path.is_dir() {
            file_paths.push(path.clone());
            continue;
        }
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let path = entry?.into_path();
            let is_manifest = path.extension().is_some_and(|extension| {
                ["yaml", "yml", "json"].iter().any(|expected| extension.eq_ignore_ascii_case(expected))
            });
            file_paths.extend((is_manifest && !path.is_dir()).then_some(path));
        }
    }
    let mut canonical_paths = HashSet::new();
    file_paths.retain(|file| canonical_paths.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(file_paths)
}
