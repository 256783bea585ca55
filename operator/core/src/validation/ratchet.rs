//! Ratcheting: an edit is rejected only for the violations that it adds.
//!
//! A violation is identified by its rule id and its `subject`, never by its message or its field path, so rewording a
//! message or reordering a list doesn't make a violation new. A subject contains exactly the values that distinguish
//! two violations of one rule: an edit that changes one of those values adds a violation.

use std::collections::HashMap;

use crate::domain::{Finding, FindingLevel};

/// Downgrades each error in `findings` to a warning if `previous_findings` has an error with the same rule and subject,
/// and at least the same magnitude.
pub(super) fn downgrade_existing_errors(findings: &mut [Finding], previous_findings: Vec<Finding>) {
    let mut max_magnitudes: HashMap<(String, String), i64> = HashMap::new();
    for previous in previous_findings.into_iter().filter(|finding| finding.level == FindingLevel::Error) {
        let max_magnitude = max_magnitudes.entry((previous.rule, previous.subject)).or_insert(previous.magnitude);
        *max_magnitude = previous.magnitude.max(*max_magnitude);
    }
    for finding in findings.iter_mut().filter(|finding| finding.level == FindingLevel::Error) {
        let max_magnitude = max_magnitudes.get(&(finding.rule.clone(), finding.subject.clone()));
        if max_magnitude.is_some_and(|max_magnitude| finding.magnitude <= *max_magnitude) {
            finding.level = FindingLevel::Warning;
        }
    }
}
