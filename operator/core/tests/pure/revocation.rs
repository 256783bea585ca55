//! Which producers, consumers and subscribers keep their access while an edit is suspended or rejected.

use weir_core::reconcile::revocations::{FallbackSpec, apply_revocations};
use weir_core::validation::{PreviousSpec, validate_object};

use crate::support::*;

fn apply_suspended_edit(before: &str, after: &str) -> FallbackSpec {
    let fixture = Fixture::new();
    let previous = PreviousSpec::from_spec(build_stream(before).spec.unwrap(), &fixture.cluster);
    let edit = build_stream(&format!("suspend: true, {after}"));
    let validation = validate_object(&edit, Some(&previous), fixture.context());
    apply_revocations(&previous.spec, &edit, &validation, "orders", &fixture.cluster)
}

#[test]
fn a_subscriber_keeps_access_only_if_the_edit_declares_or_misspells_it() {
    for (before, after, expected) in [
        ("[a, b]", "[a]", "a"),
        ("['*']", "[a/x]", "a/x"),
        ("[a]", "[a, b]", "a"),
        ("[a/x]", "['*'], pii: true", "a/x"),
        ("['*']", "[a], pii: true", "a"),
        ("[a]", "[b]", ""),
        ("[a]", "[B]", ""),
        ("[a]", "[a/default]", ""),
        ("[analytics/exporter]", "[analytics/exporters]", ""),
        ("[analytics/exporter]", "[Analytics/Importer]", ""),
        ("[analytics/exporter, mail]", "['analytics:exporter']", "analytics/exporter"),
        ("[analytics/exporter]", "[Analytics/exproter]", "analytics/exporter"),
        ("[a]", "['a/*']", "a"),
        ("['*']", "[Analytics]", "analytics"),
    ] {
        let effective = apply_suspended_edit(&format!("subscribers: {before}"), &format!("subscribers: {after}"));
        assert_eq!(effective.spec.as_stream().unwrap().subscribers.join(" "), expected, "{before} to {after}");
    }
}

#[test]
fn a_consumer_keeps_access_only_if_the_edit_declares_or_misspells_its_account() {
    let before = "consumers: [{serviceAccount: billing, namespace: money, group: billing-invoices}]";
    for (entry, is_kept) in [
        ("serviceAccount: billing, namespace: money, group: billing-receipts", true),
        ("serviceAccount: billing, namespace: money", true),
        ("serviceAccount: biling, namespace: money, group: billing-invoices", true),
        ("serviceAccount: Billing, namespace: money, group: billing-invoices", true),
        ("serviceAccount: billing, namespace: Money, group: billing-invoices", true),
        ("serviceAccount: money/billing, group: billing-invoices", true),
        ("serviceAccount: mail, namespace: money, group: mail-receipts", false),
        ("serviceAccount: Mail, namespace: money, group: mail-receipts", false),
        ("serviceAccount: mail, namespace: money, group: billing-invoices", false),
        ("serviceAccount: billing, namespace: other, group: billing-invoices", false),
        ("serviceAccount: billing2, namespace: money, group: billing2-invoices", false),
        ("serviceAccount: billing2, namespace: money, group: billing2-invoices, concurrency: 99", false),
    ] {
        let effective = apply_suspended_edit(before, &format!("consumers: [{{{entry}}}]"));
        assert_eq!(effective.spec.as_stream().unwrap().consumers.len(), usize::from(is_kept), "{entry}");
    }
}

#[test]
fn a_producer_keeps_access_only_if_the_edit_declares_or_misspells_it() {
    for (name, is_kept) in [("order-service", true), ("order_service", true), ("order-services", false)] {
        let effective = apply_suspended_edit(
            "producers: [{serviceAccount: order-service}]",
            &format!("producers: [{{serviceAccount: {name}}}]"),
        );
        assert_eq!(effective.spec.as_stream().unwrap().producers.len(), usize::from(is_kept), "{name}");
    }
}

#[test]
fn an_edit_that_fails_schema_validation_still_revokes_access() {
    let excess_subscribers = Vec::from_iter((0..600).map(|index| format!("team-{index}"))).join(", ");
    for edit in [format!("subscribers: [a, {excess_subscribers}]"), "subscribers: [a], addedLater: 1".to_owned()] {
        let effective = apply_suspended_edit("subscribers: [a, b]", &format!("pii: true, {edit}"));
        assert_eq!(effective.spec.as_stream().unwrap().subscribers, ["a"]);
        assert!(effective.pii_pending);
    }
}

#[test]
fn violations_caused_by_a_pending_pii_flag_are_not_ratcheted() {
    let fixture = Fixture::new();
    let effective = apply_suspended_edit("subscribers: [a]", "subscribers: [a], pii: true");
    let previous = PreviousSpec::from_spec(effective.spec, &fixture.cluster);
    let validation = validate_object(&build_stream("subscribers: [a], pii: true"), Some(&previous), fixture.context());
    assert_eq!(
        (effective.pii_pending, summarize_findings(&validation.findings).as_str()),
        (true, "R-KFK-SEC-3 subscribers[0]")
    );
}
