//! Renders findings as compiler-style diagnostics, JSON, SARIF or GitHub Actions annotations.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Origin, Renderer, Snippet};
use serde_json::{Value, json};
use weir_core::domain::text::{escape_text, format_count};
use weir_core::domain::{Finding, FindingLevel};
use weir_core::validation::rules;

use crate::cli::input::{SourceFile, SourceLocation};

/// The number of bytes of a long line that are shown before a value. Twice as many are shown from its start.
const EXCERPT_CONTEXT_BYTES: usize = 100;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FindingsFormat {
    Text,
    Json,
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

/// The result of `weir validate`.
pub struct ValidationReport<'a> {
    pub diagnostics: Vec<Diagnostic<'a>>,
    pub skipped_checks: BTreeSet<String>,
    pub object_count: usize,
    pub file_count: usize,
}

/// A finding with its source file and location.
pub struct Diagnostic<'a> {
    pub source: &'a SourceFile,
    pub location: Option<SourceLocation>,
    pub object: Option<&'a str>,
    pub finding: Finding,
}

impl ValidationReport<'_> {
    pub fn count_findings(&self, level: FindingLevel) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.finding.level == level).count()
    }

    fn format_summary(&self) -> String {
        let skipped: String =
            self.skipped_checks.iter().map(|skipped| format!("not checked: {}\n", escape_text(skipped))).collect();
        let (errors, warnings) = (
            format_count(self.count_findings(FindingLevel::Error), "error"),
            format_count(self.count_findings(FindingLevel::Warning), "warning"),
        );
        let rule = self.diagnostics.iter().find_map(|diagnostic| {
            rules::find_rule(&diagnostic.finding.rule).filter(|rule| rule.id != rules::INVALID_RULE_ID)
        });
        let hint = rule
            .map(|rule| format!(" `weir explain {}` shows the rule's rationale and an example.", rule.id))
            .unwrap_or_default();
        format!(
            "{skipped}{} in {}: {errors}, {warnings}.{hint}\n",
            format_count(self.object_count, "weir object"),
            format_count(self.file_count, "file")
        )
    }
}

impl Diagnostic<'_> {
    fn get_line_and_column(&self) -> (u32, u32) {
        self.location.as_ref().map_or((1, 1), |location| (location.line.max(1), location.column.max(1)))
    }

    fn format_message(&self) -> String {
        let Finding { field, problem, fix, .. } = &self.finding;
        format!("{field}{}{problem}; {fix}", if field.is_empty() { "" } else { ": " })
    }
}

impl FindingsFormat {
    pub fn render(self, report: &ValidationReport<'_>) -> serde_json::Result<String> {
        let render_lines = |render_diagnostic: fn(&Diagnostic<'_>) -> String| {
            report.diagnostics.iter().map(render_diagnostic).collect::<String>() + &report.format_summary()
        };
        Ok(match self {
            Self::Text => render_lines(render_snippet),
            Self::Github => render_lines(render_github_annotation),
            Self::Json => serde_json::to_string_pretty(&build_json_report(report))? + "\n",
            Self::Sarif => serde_json::to_string_pretty(&build_sarif_report(report))? + "\n",
        })
    }
}

fn render_snippet(diagnostic: &Diagnostic<'_>) -> String {
    use annotate_snippets::Level as Style;
    let (finding, source, (line, column)) = (&diagnostic.finding, diagnostic.source, diagnostic.get_line_and_column());
    let style = match finding.level {
        FindingLevel::Error => Style::ERROR,
        FindingLevel::Warning => Style::WARNING,
        FindingLevel::Note => Style::NOTE,
    };
    let title = style.primary_title(&finding.problem).id(finding.format_rule_ids());
    let group = match diagnostic.location.as_ref().map(|location| extract_excerpt(&source.text, location)) {
        Some((source_line, span)) => {
            let label = Some(finding.field.as_str()).filter(|field| !field.is_empty());
            title.element(
                Snippet::source(source_line)
                    .line_start(line as usize)
                    .path(&source.name)
                    .annotation(AnnotationKind::Primary.span(span).label(label)),
            )
        }
        None => title.element(Origin::path(&source.name).line(line as usize).char_column(column as usize)),
    };
    Renderer::styled().render(&[group.element(Style::HELP.message(&finding.fix))]) + "\n\n"
}

/// Returns the line on which `location` starts, and the range in it to underline. The cost is independent of the file
/// size.
fn extract_excerpt<'a>(text: &'a str, location: &SourceLocation) -> (&'a str, std::ops::Range<usize>) {
    let start = text.floor_char_boundary(location.bytes().start);
    let (excerpt_start, excerpt_end) = (
        text.floor_char_boundary(start.saturating_sub(EXCERPT_CONTEXT_BYTES)),
        text.floor_char_boundary(start + 2 * EXCERPT_CONTEXT_BYTES),
    );
    let excerpt_start =
        text[excerpt_start..start].rfind(['\n', '\r']).map_or(excerpt_start, |offset| excerpt_start + offset + 1);
    let excerpt_end = text[start..excerpt_end].find(['\n', '\r']).map_or(excerpt_end, |offset| start + offset);
    (
        &text[excerpt_start..excerpt_end],
        start - excerpt_start..text.floor_char_boundary(location.bytes().end).clamp(start, excerpt_end) - excerpt_start,
    )
}

fn render_github_annotation(diagnostic: &Diagnostic<'_>) -> String {
    let level = match diagnostic.finding.level {
        FindingLevel::Error => "error",
        FindingLevel::Warning => "warning",
        FindingLevel::Note => "notice",
    };
    // Line breaks, like all control characters, are already escaped.
    let escape_data = |text: &str| text.replace('%', "%25");
    let escape_property = |text: &str| escape_data(text).replace(':', "%3A").replace(',', "%2C");
    let ((line, column), title) =
        (diagnostic.get_line_and_column(), escape_property(&diagnostic.finding.format_rule_ids()));
    let file = escape_property(diagnostic.source.name.trim_start_matches("./"));
    format!(
        "::{level} file={file},line={line},col={column},title={title}::{}\n",
        escape_data(&diagnostic.format_message())
    )
}

fn build_json_report(report: &ValidationReport<'_>) -> Value {
    let findings = report.diagnostics.iter().map(|diagnostic| {
        let (mut finding, (line, column)) = (json!(diagnostic.finding), diagnostic.get_line_and_column());
        for (key, value) in [
            ("file", json!(diagnostic.source.name)),
            ("line", json!(line)),
            ("column", json!(column)),
            ("object", json!(diagnostic.object)),
        ] {
            finding[key] = value;
        }
        finding
    });
    json!({
        "findings": Vec::from_iter(findings),
        "skipped": report.skipped_checks,
        "objects": report.object_count,
        "errors": report.count_findings(FindingLevel::Error),
        "warnings": report.count_findings(FindingLevel::Warning),
    })
}

fn build_sarif_report(report: &ValidationReport<'_>) -> Value {
    const UNRESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let rules = rules::list_rules().map(|rule| {
        json!({"id": rule.id, "shortDescription": {"text": rule.title}, "fullDescription": {"text": rule.rejects},
            "help": {"text": rule.rationale}})
    });
    let results = report.diagnostics.iter().map(|diagnostic| {
        let (line, column) = diagnostic.get_line_and_column();
        let uri = percent_encoding::utf8_percent_encode(diagnostic.source.name.trim_start_matches("./"), UNRESERVED)
            .to_string();
        json!({
            "ruleId": diagnostic.finding.rule,
            "level": diagnostic.finding.level,
            "message": {"text": format!("{} ({})", diagnostic.format_message(), diagnostic.finding.format_rule_ids())},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line,
                "startColumn": column}}}],
        })
    });
    let skipped = report
        .skipped_checks
        .iter()
        .map(|skipped| json!({"level": "note", "message": {"text": format!("not checked: {skipped}")}}));
    json!({
        "version": "2.1.0",
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "runs": [{
            "tool": {"driver": {"name": "weir", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": Vec::from_iter(skipped)}],
            "columnKind": "unicodeCodePoints",
            "results": Vec::from_iter(results),
        }],
    })
}
