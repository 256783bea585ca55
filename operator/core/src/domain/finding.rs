//! The result of one validation rule for one field.

use std::fmt;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::domain::text::escape_text;

/// The severity of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingLevel {
    /// The spec is rejected.
    Error,
    /// The spec is accepted but not compliant.
    Warning,
    /// Informational: the spec is accepted and compliant.
    Note,
}

/// A check that can't run without optional input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkippedCheck {
    /// The search for personal data in a stream's payload, which needs a complete schema for each event type.
    Payload,
}

/// A rule violation or a note. The serialized field names are part of the CLI's JSON output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rule: String,
    /// The standard's other ids for the same rule, such as the id of its prohibition.
    #[serde(rename = "also")]
    pub rule_aliases: &'static [&'static str],
    pub level: FindingLevel,
    /// The path from the object's root, such as `spec.consumers[0].group`.
    pub field: String,
    pub problem: String,
    pub fix: String,
    /// The finding refers to the field's name, not to its value.
    #[serde(skip)]
    pub on_field_name: bool,
    /// No StreamPolicy can waive the finding or lower its level.
    #[serde(skip)]
    pub non_waivable: bool,
    /// Identifies the violation independently of list indexes, for ratcheting. An edit introduces a violation unless
    /// the previous spec had a finding with the same `rule` and `subject` and at least the same `magnitude`.
    #[serde(skip)]
    pub subject: String,
    #[serde(skip)]
    pub magnitude: i64,
    /// Set on a note which reports that a check lacked its input.
    #[serde(skip)]
    pub skipped_check: Option<SkippedCheck>,
}

impl Finding {
    /// Creates an error whose `subject` is `problem`. The caller that runs the rule sets `rule`.
    pub fn new(field: impl AsRef<str>, problem: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        let problem = escape_text(problem.as_ref());
        Self {
            rule: String::new(),
            rule_aliases: &[],
            level: FindingLevel::Error,
            field: escape_text(field.as_ref()),
            subject: problem.clone(),
            problem,
            fix: escape_text(fix.as_ref()),
            on_field_name: false,
            non_waivable: false,
            magnitude: 0,
            skipped_check: None,
        }
    }

    pub fn with_rule(self, rule: &str) -> Self {
        Self { rule: rule.to_owned(), ..self }
    }

    pub fn with_level(self, level: FindingLevel) -> Self {
        Self { level, ..self }
    }

    pub fn on_field_name(self) -> Self {
        Self { on_field_name: true, ..self }
    }

    pub fn non_waivable(self) -> Self {
        Self { non_waivable: true, ..self }
    }

    /// Makes this a note that `check` didn't run.
    pub fn with_skipped_check(self, check: SkippedCheck) -> Self {
        Self { level: FindingLevel::Note, skipped_check: Some(check), ..self }
    }

    /// Sets the subject of a violation that has no magnitude.
    pub fn with_subject(self, subject: impl AsRef<str>) -> Self {
        self.with_magnitude(escape_text(subject.as_ref()), 0)
    }

    /// Prepends `part` to `subject`, so that the same problem in another part of the spec is a separate violation.
    pub fn with_subject_prefix(self, part: &str) -> Self {
        Self { subject: format!("{part} {}", self.subject), ..self }
    }

    /// Sets `subject` and `magnitude`. An edit that lowers the magnitude doesn't introduce a new violation.
    pub fn with_magnitude(self, subject: impl Into<String>, magnitude: i64) -> Self {
        Self { subject: subject.into(), magnitude, ..self }
    }

    /// Identifies the violation on the stream of `topic`, without its magnitude. StreamPolicies store this value.
    pub fn compute_fingerprint(&self, topic: &str) -> String {
        let hash = Sha256::digest([topic, &self.rule, &self.subject].join("\n"));
        hash[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The entry of a waiver's `findings` that covers this violation on the stream of `topic`, and none that is worse.
    pub fn to_waiver_entry(&self, topic: &str) -> String {
        match self.magnitude {
            0 => self.compute_fingerprint(topic),
            magnitude => format!("{}:{magnitude}", self.compute_fingerprint(topic)),
        }
    }

    /// Formats `field`, `problem` and `fix` as one line.
    pub fn format_message(&self) -> String {
        format!("{}: {}; {}", self.field, self.problem, self.fix)
    }

    /// Formats `rule` and its aliases as a comma-separated list, so that users can search for any of them.
    pub fn format_rule_ids(&self) -> String {
        std::iter::once(self.rule.as_str()).chain(self.rule_aliases.iter().copied()).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} [{}]", self.format_message(), self.format_rule_ids())
    }
}
