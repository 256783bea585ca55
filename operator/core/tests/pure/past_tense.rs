//! The accuracy of the rule that an event's name is in the past tense.

use crate::support::*;

/// Topic names with model-labelled expected results, written without access to the rule.
const LABELLED_TOPIC_NAMES: &str = include_str!("../data/event-names.tsv");

/// The names that the rule wrongly accepts. Most have the grammatical form of an event name: `purge-expired` resembles
/// `payment-failed`, and `lost-baggage` resembles `went-live`.
const KNOWN_FALSE_ACCEPTS: [&str; 9] = [
    "jobs.retry-failed",
    "sessions.purge-expired",
    "warehouse.tool-shed",
    "records.delete-archived",
    "orders.list-cancelled",
    "mail.mark-read",
    "travel.lost-baggage",
    "printer.heated-bed",
    "sports.bobsled",
];

#[test]
fn the_past_tense_rule_matches_the_labels_except_for_known_false_accepts() {
    let additional_cases = "orders.paid\tpast\nusers.signed-up\tpast\npasswords.reset\tpast\n\
               orders.confirmation\tnot\norders.feed\tnot\ncars.speed\tnot";
    let is_misclassified = |line: &&str| {
        let (topic, label) = line.split_once('\t').unwrap();
        let findings = Fixture::new().validate_stream(&format!("topic: {topic}"));
        if label == "past" { findings.contains("R-KFK-EVT-1") } else { findings.is_empty() }
    };
    let misclassified = LABELLED_TOPIC_NAMES
        .lines()
        .chain(additional_cases.lines())
        .filter(is_misclassified)
        .map(|line| line.trim_end_matches("\tnot"));
    assert_eq!(Vec::from_iter(misclassified), KNOWN_FALSE_ACCEPTS);
}

#[test]
fn a_policy_can_add_past_tense_words() {
    assert_eq!(
        Fixture::with_policy("limits: {pastTenseWords: [Bezahlt]}").validate_stream("topic: orders.bezahlt"),
        ""
    );
}
