//! Builds `status.findings`: everything that the conditions summarize, with one entry for each finding.

use weir_crds::{FindingSeverity, FindingStatus};

use crate::domain::text::{escape_text, truncate_text};
use crate::domain::{Finding, FindingLevel, Reason};
use crate::ledger::OwnershipRecord;
use crate::plan::{Plan, build_lost_topic_token};
use crate::reconcile::ObjectResult;

/// Together these keep a status far below the size limit of a Kubernetes object.
const MAX_FINDINGS: usize = 500;
const MAX_MESSAGE_BYTES: usize = 1_000;

/// Lists the most severe findings first. `record` is `None` unless `plan` belongs to the object of `result`.
/// While the StreamPolicy is missing, the findings of rules are those in `retained`.
pub(super) fn list_findings(
    result: &ObjectResult,
    plan: &Plan,
    record: Option<&OwnershipRecord>,
    retained: Option<&[FindingStatus]>,
) -> Vec<FindingStatus> {
    let live_findings = plan.findings.iter().filter(|_| record.is_some());
    let mut findings: Vec<FindingStatus> = match retained {
        Some(retained) => retained.iter().filter(|finding| finding.field.is_some()).cloned().collect(),
        None => result.validation.findings.iter().chain(live_findings).map(convert_finding).collect(),
    };
    if let Some(record) = record {
        findings.extend(
            plan.warnings.iter().map(|(reason, message)| build_entry(FindingSeverity::Warning, reason.name(), message)),
        );
        findings.extend(plan.held_changes.iter().map(|change| {
            let reason = if change.is_drift { Reason::DriftHeld } else { Reason::ChangeHeld };
            let entry = build_entry(FindingSeverity::Held, reason.name(), &change.impact);
            FindingStatus { confirmation: Some(change.confirmation.clone()), ..entry }
        }));
        findings.extend(record.lost_topics.iter().map(|topic| {
            let message = format!("{topic} was deleted outside weir, and its records are lost");
            let entry = build_entry(FindingSeverity::Warning, Reason::TopicLost.name(), &message);
            FindingStatus { confirmation: Some(build_lost_topic_token(record, topic)), ..entry }
        }));
    }
    findings.sort_by_key(|finding| finding.level);
    findings.truncate(MAX_FINDINGS);
    findings
}

fn convert_finding(finding: &Finding) -> FindingStatus {
    let level = match finding.level {
        FindingLevel::Error => FindingSeverity::Error,
        FindingLevel::Warning => FindingSeverity::Warning,
        FindingLevel::Note => FindingSeverity::Note,
    };
    let entry = build_entry(level, &finding.rule, &format!("{}; {}", finding.problem, finding.fix));
    FindingStatus { field: Some(truncate_text(&finding.field, MAX_MESSAGE_BYTES)), ..entry }
}

fn build_entry(level: FindingSeverity, reason: &str, message: &str) -> FindingStatus {
    let message = truncate_text(&escape_text(message), MAX_MESSAGE_BYTES);
    FindingStatus { level, reason: reason.to_owned(), field: None, message, confirmation: None }
}
