//! Behaviour that all rules share: severities, waivers, ratcheting and custom CEL rules.

use jiff::SignedDuration;

use crate::support::*;

#[test]
fn an_edit_is_rejected_only_for_the_violations_that_it_adds() {
    let format_consumers = |groups: &[&str]| {
        let entries = groups.iter().map(|group| format!("{{serviceAccount: a, group: {group}, retryChain: Own}}"));
        format!("consumers: [{}]", entries.collect::<Vec<_>>().join(", "))
    };
    let format_size = |size: &str| format!("config: {{max.message.bytes: {size}}}");
    for (previous, edited, expected) in [
        ("topic: orders.feed".to_owned(), "topic: orders.feed, retention: 9d".to_owned(), "R-KFK-EVT-1? topic"),
        (format_consumers(&["old"]), format_consumers(&["a-1", "old"]), "R-KFK-CONS-1? consumers[1].group"),
        (
            format_consumers(&["old"]),
            format_consumers(&["new", "old"]),
            "R-KFK-CONS-1 consumers[0].group; R-KFK-CONS-1? consumers[1].group",
        ),
        (
            "producers: [{serviceAccount: default}]".to_owned(),
            "producers: [{serviceAccount: default}], consumers: [{serviceAccount: default, group: default-1}]"
                .to_owned(),
            "R-KFK-SEC-2? producers[0].serviceAccount; R-KFK-SEC-2 consumers[0].serviceAccount",
        ),
        (format_size("5Mi"), format_size("2Mi"), "WEIR-MESSAGE-SIZE? config.max.message.bytes"),
        (format_size("5Mi"), format_size("6Mi"), "WEIR-MESSAGE-SIZE config.max.message.bytes"),
    ] {
        assert_eq!(Fixture::new().validate_edit(&previous, &edited), expected, "{edited}");
    }
}

#[test]
fn a_severity_applies_by_id_or_alias_and_never_to_a_non_waivable_finding() {
    let fixture = Fixture::with_policy("severities: {R-KFK-EVT-X1: Warn, R-KFK-PROD-2: Ignore, R-KFK-SEC-2: Ignore}");
    assert_eq!(
        fixture.validate_stream("topic: orders.feed, key: null, producers: [{serviceAccount: default}]"),
        "R-KFK-EVT-1? topic"
    );
    assert_eq!(
        fixture.validate_stream("producers: [{serviceAccount: '*'}]"),
        "R-KFK-SEC-2 producers[0].serviceAccount"
    );
}

#[test]
fn a_waiver_applies_to_its_scope_until_the_end_of_its_last_day() {
    let build_waiver_fixture = |scope: &str| {
        Fixture::with_policy(&format!("waivers: [{{rule: R-KFK-EVT-1, reason: old, until: 2027-06-30, {scope}}}]"))
    };
    let mut fixture = build_waiver_fixture("namespace: orders, topic: orders.feed");
    assert_eq!(
        (
            fixture.validate_stream("topic: orders.feed").as_str(),
            fixture.validate_stream("topic: orders.speed").as_str()
        ),
        ("", "R-KFK-EVT-1 topic")
    );
    assert_eq!(build_waiver_fixture("namespace: billing").validate_stream("topic: orders.feed"), "R-KFK-EVT-1 topic");
    assert_eq!(fixture.policy.find_next_waiver_expiry(fixture.now), Some(fixture.now + SignedDuration::from_secs(1)));
    fixture.now += SignedDuration::from_secs(1);
    assert_eq!(fixture.validate_stream("topic: orders.feed"), "R-KFK-EVT-1 topic");
}

#[test]
fn a_custom_rule_receives_the_original_spec_and_fails_closed() {
    let build_rule_fixture = |expression: &str| {
        Fixture::with_policy(&format!("rules: [{{id: ACME-1, expression: \"{expression}\", message: m}}]"))
    };
    assert_eq!(
        build_rule_fixture("has(object.spec.pii) && object.metadata.namespace == 'orders'")
            .validate_stream("pii: false"),
        ""
    );
    assert_eq!(build_rule_fixture("has(object.spec.pii)").validate_stream(""), "ACME-1 spec");
    assert_eq!(
        build_rule_fixture("object.spec.partitions % 3 == 0 && object.spec.partitions < 12").validate_stream(""),
        ""
    );
    let evaluation_failure = &build_rule_fixture("object.spec.description != ''").collect_findings("", None)[1];
    assert!(
        evaluation_failure.fix.contains("failed to evaluate") && evaluation_failure.fix.contains("description"),
        "{evaluation_failure}"
    );
}

#[test]
fn a_ratcheted_topic_name_does_not_permit_adoption_or_outlast_revocation() {
    let fixture = Fixture::with_policy("tenants: [{namespace: payments, prefixes: [orders., p-]}]");
    let format_adoption = |suffix: &str| format!("adopt: true, retry: {{deadLetterSuffix: {suffix}}}");
    assert_eq!(fixture.validate_edit("", "adopt: true"), "WEIR-TENANT? topic; WEIR-TENANT adopt");
    assert_eq!(
        fixture.validate_edit(&format_adoption(".a"), &format_adoption(".b")),
        "WEIR-TENANT? topic; WEIR-TENANT adopt"
    );

    let previous = build_stream("").spec.unwrap();
    let revoked = weir_core::validation::PreviousSpec { spec: previous, live_topic: None, is_access_revoked: true };
    assert_eq!(
        summarize_findings(
            &weir_core::validation::validate_object(&build_stream(""), Some(&revoked), fixture.context()).findings
        ),
        "WEIR-TENANT topic"
    );
}

#[test]
fn a_custom_rule_applies_only_to_its_kinds() {
    use weir_core::domain::Kind;
    let fixture = Fixture::with_policy("rules: [{id: ACME-1, expression: 'false', message: m, kinds: [KafkaAccount]}]");
    let account =
        weir_core::validation::parse::parse_object(build_manifest(Kind::KafkaAccount, &json!({"serviceAccount": "a"})));
    let findings = weir_core::validation::validate_object(&account, None, fixture.context()).findings;
    assert_eq!((summarize_findings(&findings).as_str(), fixture.validate_stream("").as_str()), ("ACME-1 spec", ""));
}

#[test]
fn a_field_of_a_newer_crd_is_rejected_and_not_ignored() {
    let fixture = Fixture::new();
    assert_eq!(fixture.validate_stream("addedLater: false"), "WEIR-INVALID addedLater");
    assert_eq!(
        fixture.validate_stream("consumers: [{serviceAccount: a, group: a-b, retry: {addedLater: {}}}]"),
        "WEIR-INVALID consumers[0].retry.addedLater"
    );
}
