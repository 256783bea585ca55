//! `weir validate`: validates manifests offline, and reports each finding with its source location.

mod output;

use jiff::Timestamp;
use output::{Diagnostic, FindingsFormat, ValidationReport};
use weir_core::domain::{Finding, FindingLevel, Manifest, SkippedCheck};
use weir_core::validation::rules::INVALID_RULE_ID;
use weir_tools::offline::validate_manifests;

use super::CommandResult;
use super::input::{ManifestDocument, ManifestInput, UnparsableFile};

#[derive(clap::Args)]
pub struct ValidateArgs {
    #[command(flatten)]
    input: super::input::InputArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: FindingsFormat,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &ValidateArgs) -> anyhow::Result<CommandResult> {
    let (mut input, mut base) = args.input.read()?;
    let ((document_indexes, manifests), (_, base_manifests)) = (take_manifests(&mut input), take_manifests(&mut base));
    let mut review =
        validate_manifests(&manifests, (!args.input.base.is_empty()).then_some(&base_manifests), Timestamp::now());

    let mut unchecked_payload_count = 0;
    let mut object_names = vec![None; input.documents.len()];
    for ((index, manifest), findings) in document_indexes.into_iter().zip(&manifests).zip(review.findings) {
        // Most streams have no schema, so these notes are summarized in one line.
        let (notes, findings): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|finding| finding.skipped_check == Some(SkippedCheck::Payload));
        unchecked_payload_count += notes.len();
        let document = &mut input.documents[index];
        // A field that schema validation removed must not be reported again as missing.
        let duplicates_schema_finding =
            |finding: &Finding| document.findings.iter().any(|schema_finding| schema_finding.field == finding.field);
        let findings: Vec<Finding> =
            findings.into_iter().filter(|finding| !duplicates_schema_finding(finding)).collect();
        document.findings.extend(findings);
        object_names[index] = Some(manifest.id.to_string());
    }
    if unchecked_payload_count > 0 {
        review.skipped_checks.insert(format!(
            "the payload of {unchecked_payload_count} of the streams: give each entry of `events` a `schema`"
        ));
    }
    if input.has_kustomization {
        review.skipped_checks.insert(
            "the kustomize output of these files: run `kustomize build DIRECTORY | weir validate -f -`".to_owned(),
        );
    }
    if object_names.contains(&None) {
        review.skipped_checks.insert(
            "the rules, for objects with a missing required field or a duplicate key: fix those first".to_owned(),
        );
    }
    let parse_diagnostics = input.unparsable_files.iter().chain(&base.unparsable_files).map(build_parse_diagnostic);
    let document_diagnostics = input
        .documents
        .iter()
        .zip(&object_names)
        .flat_map(|(document, name)| build_diagnostics(document, name.as_deref()));
    let report = ValidationReport {
        diagnostics: parse_diagnostics.chain(document_diagnostics).collect(),
        skipped_checks: review.skipped_checks,
        object_count: input.documents.len(),
        file_count: input.file_count,
    };
    let has_failed = report.count_findings(FindingLevel::Error) > 0
        || args.strict && report.count_findings(FindingLevel::Warning) > 0;
    let code =
        if input.unparsable_files.is_empty() && base.unparsable_files.is_empty() { u8::from(has_failed) } else { 2 };
    let text = args.output.render(&report)?;
    // The process is about to exit, which frees a million small allocations faster than dropping them would.
    drop(report);
    std::mem::forget((input, manifests, review.clusters));
    Ok(CommandResult { text, exit_code: code })
}

/// Takes the manifests that the rules can run on out of `input`, and returns their document indexes with them.
fn take_manifests(input: &mut ManifestInput) -> (Vec<usize>, Vec<Manifest>) {
    input
        .documents
        .iter_mut()
        .enumerate()
        .filter_map(|(index, document)| Some((index, document.manifest.take()?)))
        .unzip()
}

fn build_diagnostics<'a>(document: &'a ManifestDocument, object: Option<&'a str>) -> Vec<Diagnostic<'a>> {
    let build_diagnostic = |finding: &Finding| Diagnostic {
        source: &document.source,
        location: Some(document.tree.locate_field(&finding.field, finding.on_field_name)),
        object,
        finding: finding.clone(),
    };
    let mut sorted: Vec<Diagnostic<'a>> = document.findings.iter().map(build_diagnostic).collect();
    sorted.sort_by_key(|diagnostic| diagnostic.location.as_ref().map(|location| (location.line, location.column)));
    sorted
}

fn build_parse_diagnostic(file: &UnparsableFile) -> Diagnostic<'_> {
    let finding = Finding::new(
        "",
        format!("invalid YAML: {}", weir_core::domain::text::truncate_text(&file.error.problem, 300)),
        file.error.fix,
    )
    .with_rule(INVALID_RULE_ID);
    Diagnostic { source: &file.source, location: file.error.location.clone(), object: None, finding }
}
