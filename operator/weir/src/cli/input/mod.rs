//! Reads manifests: from files to YAML trees to weir objects, keeping the source location of each value.

mod documents;
mod source;
mod yaml;

use std::path::PathBuf;
use std::rc::Rc;

pub use documents::ManifestDocument;
pub use source::SourceFile;
use weir_core::domain::Manifest;
use weir_core::domain::syntax;
pub use yaml::{SourceLocation, YamlError};

const EMPTY_INPUT_FIX: &str = "check the path, and that the command which writes it has succeeded";

/// The contents of a set of `-f` or `--base` arguments.
#[derive(Default)]
pub struct ManifestInput {
    pub documents: Vec<ManifestDocument>,
    pub unparsable_files: Vec<UnparsableFile>,
    pub file_count: usize,
    /// One of the files is a kustomization, so the others may be patches or lack their namespace.
    pub has_kustomization: bool,
    /// The number of YAML documents of any kind in the files.
    yaml_document_count: usize,
    /// The name of an argument that looks like the output of a failed command.
    empty_argument: Option<String>,
}

/// A file that is not valid YAML, or exceeds a parser limit.
pub struct UnparsableFile {
    pub source: Rc<SourceFile>,
    pub error: YamlError,
}

/// The arguments of a command that reads weir's manifests.
#[derive(clap::Args)]
#[group(skip)]
pub struct InputArgs {
    /// A file, a directory, or - for standard input. Include the KafkaCluster and StreamPolicy; kinds that aren't
    /// weir's are skipped
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The namespace of objects without metadata.namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The previous manifests, used to detect updates and deletions. Violations that they already have become warnings
    #[arg(long, num_args = 1.., value_name = "PATH")]
    pub base: Vec<PathBuf>,
}

impl InputArgs {
    /// Returns the contents of `-f` and of `--base`.
    pub fn read(&self) -> anyhow::Result<(ManifestInput, ManifestInput)> {
        check_namespace("--namespace", &self.namespace)?;
        let is_piped = |paths: &[PathBuf]| paths.iter().any(|path| path.as_os_str() == "-");
        anyhow::ensure!(
            !is_piped(&self.files) || !is_piped(&self.base),
            "only one of -f and --base can be standard input"
        );
        let input = ManifestInput::read(&self.files, &self.namespace)?;
        let base = ManifestInput::read(&self.base, &self.namespace)?;
        // Empty directories with a non-empty `--base` mean that the last manifest was deleted.
        let deletes_all = base.yaml_document_count > 0 && self.files.iter().all(|path| path.is_dir());
        if !deletes_all {
            input.ensure_not_empty()?;
        }
        Ok((input, base))
    }
}

pub fn check_namespace(flag: &str, name: &str) -> anyhow::Result<()> {
    syntax::check_namespace(flag, name).map_or(Ok(()), |finding| Err(anyhow::anyhow!(finding.format_message())))
}

/// Returns every document in `paths`, of any kind, with lists flattened.
pub fn read_json_values(paths: &[PathBuf]) -> anyhow::Result<Vec<serde_json::Value>> {
    let mut json_values = Vec::new();
    for path in source::expand_paths(paths)? {
        let (source, mut trees) = (SourceFile::read(&path)?, Vec::new());
        let parsed =
            yaml::parse_documents(&source.text, |tree| documents::flatten_lists(tree, &mut |tree| trees.push(tree)));
        parsed.map_err(|error| error.to_input_error(&source))?;
        for tree in trees {
            let mut duplicates = Vec::new();
            documents::find_duplicate_keys(&tree, "", &mut duplicates);
            if let Some(finding) = duplicates.first() {
                return Err(build_input_error(
                    &source,
                    Some(&tree.locate_field(&finding.field, true)),
                    &finding.format_message(),
                ));
            }
            json_values.push(tree.to_json());
        }
    }
    anyhow::ensure!(json_values.iter().any(|value| !value.is_null()), "-f has no YAML document; {EMPTY_INPUT_FIX}");
    Ok(json_values)
}

fn build_input_error(source: &SourceFile, location: Option<&SourceLocation>, message: &str) -> anyhow::Error {
    anyhow::anyhow!("{}:{}: {message}", source.name, location.map_or(1, |location| location.line))
}

impl YamlError {
    fn to_input_error(&self, source: &SourceFile) -> anyhow::Error {
        build_input_error(source, self.location.as_ref(), &format!("{}; {}", self.problem, self.fix))
    }
}

impl ManifestInput {
    /// Reads `paths`. `namespace` is the default for `metadata.namespace`.
    pub fn read(paths: &[PathBuf], namespace: &str) -> anyhow::Result<Self> {
        let mut input = Self::default();
        for path in source::expand_paths(paths)? {
            let source = Rc::new(SourceFile::read(&path)?);
            input.file_count += 1;
            input.has_kustomization |= path.file_stem().is_some_and(|stem| stem == "kustomization");
            let mut document_count = 0;
            let parsed = yaml::parse_documents(&source.text, |tree| {
                document_count +=
                    usize::from(!matches!(tree.content, yaml::YamlContent::Scalar(serde_json::Value::Null)));
                documents::collect_documents(tree, &source, namespace, &mut input.documents);
            });
            input.yaml_document_count += document_count;
            // A commented-out file is intentionally empty, and so is any file found in a directory.
            let is_piped = path.as_os_str() == "-" || !path.is_file();
            if document_count == 0
                && parsed.is_ok()
                && (is_piped || source.text.trim().is_empty() && paths.contains(&path))
            {
                input.empty_argument.get_or_insert_with(|| source.name.clone());
            }
            if let Err(error) = parsed {
                input.unparsable_files.push(UnparsableFile { source, error });
            }
        }
        Ok(input)
    }

    /// Fails if there is nothing to read, so that a failed `kustomize build` or `helm template` doesn't pass.
    pub fn ensure_not_empty(&self) -> anyhow::Result<()> {
        if let Some(name) = &self.empty_argument {
            anyhow::bail!("{name} has no YAML document; {EMPTY_INPUT_FIX}");
        }
        anyhow::ensure!(
            self.yaml_document_count > 0 || !self.unparsable_files.is_empty(),
            "-f has no YAML document; {EMPTY_INPUT_FIX}"
        );
        Ok(())
    }

    /// Returns the manifests, or the first parse or schema error, for commands that need the complete input.
    pub fn into_manifests(self) -> anyhow::Result<Vec<Manifest>> {
        let hint = "`weir validate` lists all errors";
        if let Some(file) = self.unparsable_files.first() {
            return Err(file.error.to_input_error(&file.source));
        }
        let into_manifest = |document: ManifestDocument| match document.findings.first() {
            Some(finding) => Err(build_input_error(
                &document.source,
                Some(&document.tree.locate_field(&finding.field, finding.on_field_name)),
                &format!("{}. {hint}", finding.format_message()),
            )),
            None => Ok(document.manifest),
        };
        self.documents.into_iter().map(into_manifest).filter_map(Result::transpose).collect()
    }
}
