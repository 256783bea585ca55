//! Renders a plan as text for a terminal, as Markdown for a pull request, or as JSON.

use annotate_snippets::renderer::{AnsiColor, Style};
use serde::Serialize;
use weir_core::domain::text::{escape_text, format_count};

use super::diff::{PlanAction, PlanEntry, PlanVerdict};

/// The values of `--output`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PlanFormat {
    Text,
    Json,
    Markdown,
}

/// The result of `weir plan`, which is also its JSON output.
#[derive(Default, Serialize)]
pub struct PlanReport {
    #[serde(rename = "objects")]
    pub entries: Vec<PlanEntry>,
    /// What the plan doesn't cover.
    pub skipped: Vec<String>,
}

impl PlanFormat {
    pub fn render_report(self, report: &PlanReport) -> serde_json::Result<String> {
        let mut visible_entries: Vec<&PlanEntry> = report
            .entries
            .iter()
            .filter(|entry| entry.action != PlanAction::None || entry.verdict != PlanVerdict::Ready)
            .collect();
        // Entries that need a decision come first, so that a reviewer sees them in a long plan.
        visible_entries.sort_by_key(|entry| (entry.verdict == PlanVerdict::Ready, entry.consequences.is_empty()));
        let skipped = report.skipped.iter().map(|skipped| escape_text(&format!("not planned: {skipped}")) + "\n");
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
            Self::Text => {
                visible_entries.into_iter().map(render_colored_entry).chain(skipped).collect::<String>()
                    + &format_summary(report)
                    + "\n"
            }
            Self::Markdown => {
                // Every line starts with a diff marker, so user input can't close the code fence.
                let lines = visible_entries
                    .into_iter()
                    .flat_map(|entry| build_entry_lines(entry).into_iter().chain([(' ', String::new())]));
                let diff: String =
                    lines.map(|(marker, text)| format!("{marker} {text}").trim_end().to_owned() + "\n").collect();
                let body = diff + &skipped.map(|line| format!("# {line}")).collect::<String>();
                let block = if body.is_empty() { body } else { format!("\n```diff\n{}\n```\n", body.trim_end()) };
                format!("### weir plan\n\n**{}**\n{block}", format_summary(report))
            }
        })
    }
}

fn build_entry_lines(entry: &PlanEntry) -> Vec<(char, String)> {
    let (marker, action) = match entry.action {
        PlanAction::Create => ('+', "create"),
        PlanAction::Adopt => ('=', "adopt"),
        PlanAction::Change => ('~', "change"),
        PlanAction::Delete => ('-', "delete"),
        PlanAction::None => ('!', "no change"),
    };
    let verdict = match entry.verdict {
        PlanVerdict::Ready => "",
        PlanVerdict::Held => "; HELD",
        PlanVerdict::Rejected => "; REJECTED",
    };
    let problems = entry.problems.iter().cloned().chain(entry.format_confirmation_hint()).map(|text| ('!', text));
    let consequences = entry.consequences.iter().map(|text| ('#', text.clone()));
    let details = problems.chain(consequences).chain(entry.lines.iter().cloned());
    let details = details.map(|(marker, text)| (marker, format!("  {}", escape_text(&text))));
    [(marker, escape_text(&format!("{}: {action}{verdict}", entry.object)))].into_iter().chain(details).collect()
}

fn render_colored_entry(entry: &PlanEntry) -> String {
    let render_line = |(index, (marker, text)): (usize, (char, String))| {
        let color = match marker {
            '+' => Some(AnsiColor::Green),
            '-' | '!' => Some(AnsiColor::Red),
            '~' => Some(AnsiColor::Yellow),
            _ => None,
        };
        let style = Style::new().fg_color(color.map(Into::into));
        let style = if index == 0 { style.bold() } else { style };
        format!("{style}{marker} {text}{style:#}\n")
    };
    build_entry_lines(entry).into_iter().enumerate().map(render_line).collect::<String>() + "\n"
}

fn format_summary(report: &PlanReport) -> String {
    let count_action = |action| report.entries.iter().filter(|entry| entry.action == action).count();
    let count_verdict = |verdict| report.entries.iter().filter(|entry| entry.verdict == verdict).count();
    let totals = [
        (count_action(PlanAction::Create), "to create"),
        (count_action(PlanAction::Adopt), "to adopt"),
        (count_action(PlanAction::Change), "to change"),
        (count_action(PlanAction::Delete), "to delete"),
        (count_verdict(PlanVerdict::Held), "held"),
        (count_verdict(PlanVerdict::Rejected), "rejected"),
    ];
    let parts: Vec<String> =
        totals.into_iter().filter(|(total, _)| *total > 0).map(|(total, label)| format!("{total} {label}")).collect();
    if parts.is_empty() {
        format!("No change: Kafka matches {}.", format_count(report.entries.len(), "object"))
    } else {
        format!("{}.", parts.join(", "))
    }
}
