//! `make generate`: writes every file that is generated from the code. With `--check` it only compares them.

mod references;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use weir_core::validation::rules;

/// These directories contain only generated files, so any other file in them is obsolete.
const GENERATED_DIRECTORIES: [&str; 3] = ["charts/weir/crd-sources", "examples/refused", "docs/reference"];

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let expected_files: BTreeMap<PathBuf, String> =
        generate_files()?.into_iter().map(|(path, text)| (root.join(path), text)).collect();
    let existing_paths = GENERATED_DIRECTORIES
        .iter()
        .flat_map(|directory| walkdir::WalkDir::new(root.join(directory)))
        .flatten()
        .map(|entry| entry.into_path());
    let obsolete_paths: Vec<PathBuf> =
        existing_paths.filter(|path| path.is_file() && !expected_files.contains_key(path)).collect();
    let outdated_files: Vec<_> = expected_files
        .iter()
        .filter(|(path, text)| std::fs::read_to_string(path).ok().as_ref() != Some(*text))
        .collect();
    if std::env::args().any(|arg| arg == "--check") {
        let paths: Vec<_> = outdated_files
            .iter()
            .map(|(path, _)| *path)
            .chain(&obsolete_paths)
            .filter_map(|path| path.strip_prefix(&root).ok())
            .collect();
        ensure!(paths.is_empty(), "run `make generate`; these differ from the code: {paths:?}");
        return Ok(());
    }
    obsolete_paths.iter().try_for_each(std::fs::remove_file)?;
    for (path, text) in outdated_files {
        std::fs::create_dir_all(path.parent().unwrap_or(&root))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

/// Returns each generated file's path from the repository root, and its content.
fn generate_files() -> Result<Vec<(String, String)>> {
    let crds = weir::cli::render_crds()?
        .into_iter()
        .map(|(plural, yaml)| (format!("charts/weir/crd-sources/{plural}.yaml"), yaml));
    let pages = references::render_pages().into_iter().map(|(name, text)| {
        (
            format!("docs/reference/{name}.md"),
            format!("<!-- Written by `make generate`. Edit the code, not this page. -->\n{}\n", text.trim_end()),
        )
    });
    Ok(crds.chain(pages).chain(rules::list_rules().flat_map(generate_rejected_example)).collect())
}

fn generate_rejected_example(rule: &rules::Rule) -> Vec<(String, String)> {
    let name = rule.id.to_lowercase();
    let manifests = rule.example.to_manifests(&name);
    let edit_comment = if manifests.previous.is_some() {
        format!("# It is rejected as an update of base/{name}.yaml.\n")
    } else {
        String::new()
    };
    let setting = manifests.prerequisites.map(|setting| setting + "---\n").unwrap_or_default();
    let invalid_manifest =
        format!("# Violates {}: {}.\n{edit_comment}{setting}{}", rule.id, rule.title, manifests.invalid);
    let base = manifests.previous.map(|before| (format!("examples/refused/base/{name}.yaml"), before));
    [(format!("examples/refused/{name}.yaml"), invalid_manifest)].into_iter().chain(base).collect()
}
