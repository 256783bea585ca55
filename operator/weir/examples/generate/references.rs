//! Renders the manual's reference pages.

use clap::CommandFactory;
use serde_json::Value;
use weir_core::domain::RUNBOOK;
use weir_core::validation::rules::{self, IMPLEMENTED_RULES, UNCHECKED_RULES};

/// Returns each page's name and Markdown.
pub fn render_pages() -> [(&'static str, String); 4] {
    [
        ("api", render_api_page()),
        ("commands", render_commands_page()),
        ("rules", render_rules_page()),
        ("runbook", render_runbook_page()),
    ]
}

fn render_api_page() -> String {
    let render_kind = |crd: Value| {
        let (names, schema) = (&crd["spec"]["names"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        let short_names: Vec<&str> =
            names["shortNames"].as_array().into_iter().flatten().map(as_str_or_empty).collect();
        let render_table = |section: &str| {
            format!(
                "| Field | Type | Meaning |\n| --- | --- | --- |\n{}",
                render_field_rows(section, &schema["properties"][section])
            )
        };
        let (scope, description) = (as_str_or_empty(&crd["spec"]["scope"]), as_str_or_empty(&schema["description"]));
        format!(
            "## {}\n\n{description} Scope: {scope}. Short names: `{}`.\n\n{}\n{}\n",
            as_str_or_empty(&names["kind"]),
            short_names.join("`, `"),
            render_table("spec"),
            render_table("status")
        )
    };
    let kinds: String =
        weir_crds::build_crds().iter().filter_map(|crd| serde_json::to_value(crd).ok()).map(render_kind).collect();
    format!(
        "# The API: `{}`\n\n`kubectl explain` shows the same text, and `kubectl get weir -A` lists every \
         kind.\n\n{kinds}",
        weir_crds::API_VERSION
    )
}

fn render_field_rows(path: &str, schema: &Value) -> String {
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|required_name| required_name == name))
    };
    let render_row = |(name, field): (&String, &Value)| {
        let (path, item_schema) = if field["type"] == "array" {
            (format!("{path}.{name}[]"), &field["items"])
        } else {
            (format!("{path}.{name}"), field)
        };
        let type_name = item_schema["type"].as_str().unwrap_or("integer or string");
        let required_label = if is_required(name) && path.starts_with("spec") { ", required" } else { "" };
        let nested_rows = if name == "conditions" { String::new() } else { render_field_rows(&path, item_schema) };
        format!(
            "| `{}` | {type_name}{required_label} | {} |\n{nested_rows}",
            path.trim_start_matches("spec."),
            as_str_or_empty(&field["description"]).replace('\n', " ")
        )
    };
    schema["properties"].as_object().into_iter().flatten().map(render_row).collect()
}

fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn render_commands_page() -> String {
    let mut weir = weir::cli::Cli::command().disable_help_subcommand(true);
    weir.build();
    format!("# Commands\n\n{}", render_command_help("weir", &mut weir))
}

/// Renders the help of `command`, followed by that of each subcommand under a heading.
fn render_command_help(name: &str, command: &mut clap::Command) -> String {
    let command_help = format!("```text\n{}```\n\n", command.render_help());
    let subcommand_help = command.get_subcommands_mut().map(|subcommand| {
        let name = format!("{name} {}", subcommand.get_name());
        format!("## {name}\n\n{}", render_command_help(&name, subcommand))
    });
    [command_help].into_iter().chain(subcommand_help).collect()
}

fn render_rules_page() -> String {
    let index: String = rules::list_rules()
        .map(|rule| format!("| [{}](#{}) | {} |\n", rule.id, rule.id.to_lowercase(), rule.title))
        .collect();
    let rules: String = rules::list_rules()
        .map(|rule| format!("## {}\n\n**{}.** {}\n", rule.id, rule.title, weir::cli::describe_rule(rule)))
        .collect();
    let [implemented_rows, unchecked_rows] = [IMPLEMENTED_RULES, UNCHECKED_RULES]
        .map(|rows| rows.iter().map(|(text, ids)| format!("| {text} | {ids} |\n")).collect::<String>());
    format!(
        "# The rules\n\n`R-KFK-*` rules are the company standard's, and `WEIR-*` rules come from Kafka practice. The \
         numbers and word lists are defaults that a [StreamPolicy](../standard.md#streampolicy) can change.\n\n| Rule \
         | Summary |\n| --- | --- |\n{index}\n{rules}\
         ## Implemented by weir\n\n| How | Rules |\n| --- | --- |\n{implemented_rows}\n\
         ## Not checked\n\nThese rules concern application code. No manifest shows them, so weir doesn't check \
         them.\n\n\
         | Subject | Rules |\n| --- | --- |\n{unchecked_rows}"
    )
}

fn render_runbook_page() -> String {
    let render_entry = |runbook_entry: &weir_core::domain::RunbookEntry| {
        format!(
            "## {}\n\n*{}.* {}\n\n**What to do:** {}\n\n",
            runbook_entry.reason, runbook_entry.conditions, runbook_entry.meaning, runbook_entry.action
        )
    };
    let entries: String = RUNBOOK.iter().map(render_entry).collect();
    format!(
        "# Runbook\n\nEvery reason that a condition can show. `weir explain <reason>` prints the same.\n\n{entries}"
    )
}
