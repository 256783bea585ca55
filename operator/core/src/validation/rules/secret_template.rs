//! The checks of a KafkaAccount's `secretTemplate`, which are those that the API server applies to a Secret's metadata.

use weir_crds::SecretTemplate;

use crate::domain::Finding;
use crate::domain::syntax::is_dns_label;
use crate::domain::text::quote_value;

pub(super) fn check_secret_template(template: &SecretTemplate, findings: &mut Vec<Finding>) {
    for (name, entries) in [("labels", &template.labels), ("annotations", &template.annotations)] {
        for (key, value) in entries {
            let (problem, fix) = match key.split_once('/') {
                Some(("weir.dev", _)) => ("has the prefix `weir.dev/`, which weir uses itself", "use another prefix"),
                _ if !is_qualified_name(key) => (
                    "is not a valid key",
                    "use at most 63 letters, digits, `-`, `_` and `.`, after an optional prefix such as `example.com/`",
                ),
                _ if name == "labels" && !value.is_empty() && !is_name_segment(value) => (
                    "has an invalid value",
                    "use at most 63 letters, digits, `-`, `_` and `.`, or make it an annotation",
                ),
                _ => continue,
            };
            findings.push(Finding::new(
                format!("spec.secretTemplate.{name}"),
                format!("{} {problem}", quote_value(key)),
                fix,
            ));
        }
    }
}

fn is_qualified_name(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name_segment(name),
        None => is_name_segment(key),
    }
}

fn is_name_segment(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|character| is_alphanumeric(character) || "-_.".contains(character))
}
