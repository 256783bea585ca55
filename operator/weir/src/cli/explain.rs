//! `weir explain`: describes a rule or a condition reason. The manual's rules page is generated from the same text.

use std::fmt::Write;

use weir_core::config::policy::PERSONAL_FIELDS;
use weir_core::domain::text::{find_closest_match, quote_value};
use weir_core::domain::{RUNBOOK, RunbookEntry};
use weir_core::validation::rules::{self, IMPLEMENTED_RULES, PERSONAL_DATA_RULE_ID, Rule, UNCHECKED_RULES};

use super::CommandResult;
use super::table::{OutputFormat, format_table};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A rule ID, such as R-KFK-EVT-1, or a condition reason, such as ChangeHeld
    rule: Option<String>,
    /// The output format of the rule list
    #[arg(short, long, value_enum, default_value = "text", conflicts_with = "rule")]
    output: OutputFormat,
}

pub fn run(args: &ExplainArgs) -> anyhow::Result<CommandResult> {
    let Some(query) = args.rule.as_deref().map(|id| id.trim_matches(['[', ']', ',', ' '])) else {
        return Ok(list_rules(args.output)?.into());
    };
    let matches_query = |pattern: &str| match pattern.strip_suffix('*') {
        Some(prefix) => query.to_uppercase().starts_with(prefix),
        None => pattern.eq_ignore_ascii_case(query),
    };
    let matches_condition = |runbook_entry: &RunbookEntry| {
        runbook_entry.conditions.split([' ', '=']).any(|word| word.len() > 2 && matches_query(word))
    };
    let text = if let Some(rule) = rules::find_rule(query) {
        format!("{}: {}\n\n{}", rule.id, rule.title, describe_rule(rule))
    } else if let Some(runbook_entry) = RUNBOOK.iter().find(|runbook_entry| matches_query(runbook_entry.reason)) {
        format!(
            "{} ({})\n\n{}\n\nWhat to do: {}\n",
            runbook_entry.reason, runbook_entry.conditions, runbook_entry.meaning, runbook_entry.action
        )
    } else if let reasons @ [_, ..] = &Vec::from_iter(
        RUNBOOK
            .iter()
            .filter(|runbook_entry| matches_condition(runbook_entry))
            .map(|runbook_entry| runbook_entry.reason),
    )[..]
    {
        format!("That is a condition type. Pass its reason, which is one of: {}.\n", reasons.join(", "))
    } else if query.starts_with("Weir") && query.chars().all(char::is_alphabetic) {
        "That looks like an alert name. Its `runbook_url` annotation links to the manual's monitoring page.\n"
            .to_owned()
    } else if let Some((implementation, _)) =
        IMPLEMENTED_RULES.iter().find(|(_, ids)| ids.split(", ").any(matches_query))
    {
        format!("weir implements this rule itself. {implementation}.\n")
    } else if let Some((subject, _)) = UNCHECKED_RULES.iter().find(|(_, ids)| ids.split(", ").any(matches_query)) {
        format!(
            "This rule concerns application code ({}). No manifest shows it, so weir doesn't check it.\n",
            subject.to_lowercase()
        )
    } else {
        let known_ids =
            rules::list_rules().map(|rule| rule.id).chain(RUNBOOK.iter().map(|runbook_entry| runbook_entry.reason));
        let hint = find_closest_match(query, known_ids).map(|id| format!("did you mean {id}? ")).unwrap_or_default();
        anyhow::bail!(
            "there is no rule {}; {hint}`weir explain` lists the built-in rules, and custom rules are \
             defined in a StreamPolicy",
            quote_value(query)
        );
    };
    Ok(textwrap::fill(
        &text,
        textwrap::Options::new(110).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
    .into())
}

fn list_rules(format: OutputFormat) -> anyhow::Result<String> {
    let json = rules::list_rules().map(
        |rule| serde_json::json!({"id": rule.id, "also": rule.aliases, "title": rule.title, "waivable": rule.is_waivable}),
    );
    let rows = rules::list_rules().map(|rule| [rule.id.to_owned(), rule.title.to_owned()]);
    format.render(&Vec::from_iter(json), || format_table(["RULE", "SUMMARY"], rows))
}

/// Describes `rule` in Markdown that is also readable as plain text.
pub fn describe_rule(rule: &Rule) -> String {
    let mut text = format!("Rejects: {}\n\nWhy: {}\n\n", rule.rejects, rule.rationale);
    if rule.id == PERSONAL_DATA_RULE_ID {
        let _ = writeln!(
            text,
            "A field counts as personal data if it has `format: email`, or its name ends with one of: {}.\n",
            PERSONAL_FIELDS.join(", ")
        );
    }
    text += if rule.is_waivable { "A StreamPolicy can waive it." } else { "No StreamPolicy can waive it." };
    if !rule.aliases.is_empty() {
        let _ = write!(text, " It also covers {}.", rule.aliases.join(", "));
    }
    let example = &rule.example;
    let invalid_label = format!("Invalid ({:?} spec)", example.kind);
    let sections = [
        ("Under the StreamPolicy", example.policy),
        ("As an update of", example.previous),
        (&invalid_label, Some(example.invalid)),
        ("Valid", Some(example.valid)),
    ];
    for (label, yaml) in sections.into_iter().filter_map(|(label, yaml)| Some((label, yaml?))) {
        let _ = write!(text, "\n\n{label}:\n\n{}", textwrap::indent(yaml.trim_end(), "    "));
    }
    text + "\n"
}
