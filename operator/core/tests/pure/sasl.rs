//! The validation of a KafkaCluster's `spec.sasl`.

use weir_core::domain::crd_schema::get_spec_schema;
use weir_core::domain::{Finding, Kind};
use weir_core::validation::schema_check::check_value;
use weir_tools::offline::validate_manifests;

use crate::support::*;

/// Validates a KafkaCluster whose other `fields` are the entries of a YAML flow mapping.
fn collect_findings(fields: &str) -> Vec<Finding> {
    let spec = parse_yaml(&format!("{{bootstrapServers: ['kafka:9093'], {fields}}}"));
    validate_manifests(&[build_manifest(Kind::KafkaCluster, &spec)], None, Fixture::new().now).findings.concat()
}

#[test]
fn each_invalid_combination_names_its_field() {
    const CLIENT: &str = "tokenEndpoint: 'https://issuer.invalid:8443/token?a=b', secretRef: {name: a}";
    for (sasl, expected_fields) in [
        ("PLAIN, secretRef: {name: a}".to_owned(), &[][..]),
        (format!("OAUTHBEARER, oauth: {{{CLIENT}, scope: kafka, caSecretRef: {{name: b}}}}"), &[]),
        ("OAUTHBEARER, oauth: {serviceAccountToken: {}}".to_owned(), &[]),
        ("OAUTHBEARER, oauth: {serviceAccountToken: null}".to_owned(), &[]),
        ("AWS_MSK_IAM, aws: {region: us-gov-west-1}".to_owned(), &[]),
        ("SCRAM-SHA-512".to_owned(), &["secretRef"]),
        (format!("PLAIN, secretRef: {{name: a}}, oauth: {{{CLIENT}}}"), &["oauth"]),
        ("OAUTHBEARER, secretRef: {name: a}".to_owned(), &["secretRef", "oauth"]),
        ("OAUTHBEARER, oauth: {}".to_owned(), &["oauth.tokenEndpoint"]),
        ("OAUTHBEARER, oauth: {tokenEndpoint: 'https://issuer.invalid'}".to_owned(), &["oauth.secretRef"]),
        (
            format!("OAUTHBEARER, oauth: {{{CLIENT}, serviceAccountToken: {{}}}}"),
            &["oauth.tokenEndpoint", "oauth.secretRef"],
        ),
        (format!("OAUTHBEARER, oauth: {{{CLIENT}, caSecretRef: {{name: A}}}}"), &["oauth.caSecretRef.name"]),
        ("AWS_MSK_IAM".to_owned(), &["aws"]),
        ("AWS_MSK_IAM, aws: {region: Ireland}".to_owned(), &["aws.region"]),
        ("AWS_MSK_IAM, aws: {region: eu-west-1}, secretRef: {name: a}".to_owned(), &["secretRef"]),
    ] {
        let findings = collect_findings(&format!("tls: {{}}, sasl: {{mechanism: {sasl}}}"));
        let mut fields = Vec::from_iter(findings.iter().map(|finding| finding.field.trim_start_matches("spec.sasl.")));
        let mut expected_fields = expected_fields.to_vec();
        fields.sort_unstable();
        expected_fields.sort_unstable();
        assert_eq!(fields, expected_fields, "{sasl}");
    }
}

#[test]
fn token_endpoint_is_never_a_file_and_needs_tls_in_production() {
    for (url, environment, expected_rule) in [
        ("http://issuer.invalid/token", "Development", None),
        ("http://issuer.invalid/token", "Production", Some("R-KFK-SEC-1")),
        ("file:///token", "Development", Some("WEIR-INVALID")),
        ("https:///token", "Development", Some("WEIR-INVALID")),
        ("https://weir:hunter2@issuer.invalid", "Development", Some("WEIR-INVALID")),
    ] {
        let findings = collect_findings(&format!(
            "environment: {environment}, tls: {{}}, \
             sasl: {{mechanism: OAUTHBEARER, oauth: {{tokenEndpoint: '{url}', secretRef: {{name: a}}}}}}"
        ));
        let expected = expected_rule.map(|rule| format!("{rule} sasl.oauth.tokenEndpoint")).unwrap_or_default();
        assert_eq!(summarize_findings(&findings), expected, "{url}");
        assert!(!format!("{findings:?}").contains("hunter2"));
    }
}

#[test]
fn service_account_token_has_no_field_for_a_path() {
    let mut spec = parse_yaml(
        "{bootstrapServers: ['kafka:9093'], sasl: {mechanism: OAUTHBEARER, oauth: {serviceAccountToken: {path: /a}}}}",
    );
    let mut findings = Vec::new();
    check_value(&mut spec, get_spec_schema(Kind::KafkaCluster), "spec", &mut findings);
    let fields = Vec::from_iter(findings.iter().map(|finding| finding.field.as_str()));
    assert_eq!(fields, ["spec.sasl.oauth.serviceAccountToken.path"]);
}
