//! The operator's connection to Kafka: security protocols, SASL mechanisms and the Secrets that configure them.

use weir_e2e::stack::kafka::{Listener, get_password};
use weir_e2e::stack::pki::TestAuthority;

use crate::environment::*;

#[test]
fn one_operator_connects_with_every_security_protocol_and_sasl_mechanism() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let identity = environment.kafka.authority.issue("weir")?;
    environment.kube.apply_secret(
        "weir",
        "weir-tls",
        &[("tls.crt", &identity.certificate), ("tls.key", &identity.key)],
    )?;
    let tls = json!({"caSecretRef": {"name": "kafka-ca"}});
    let build_sasl = |mechanism: &str| json!({"mechanism": mechanism, "secretRef": {"name": "weir-admin"}});
    let cases = [
        ("plaintext", Listener::Plaintext, json!({})),
        ("tls", Listener::Tls, json!({"tls": tls})),
        (
            "mtls",
            Listener::MutualTls,
            json!({"tls": merge_fields(&tls, json!({"clientSecretRef": {"name": "weir-tls"}}))}),
        ),
        ("plain", Listener::SaslTls, json!({"tls": tls, "sasl": build_sasl("PLAIN")})),
        ("scram256", Listener::SaslTls, json!({"tls": tls, "sasl": build_sasl("SCRAM-SHA-256")})),
        ("scram512", Listener::SaslTls, json!({"tls": tls, "sasl": build_sasl("SCRAM-SHA-512")})),
        ("scram-only", Listener::SaslPlaintext, json!({"sasl": build_sasl("SCRAM-SHA-512")})),
    ];
    let apply_case = |(name, listener, security): &(&str, Listener, Value)| {
        let cluster_spec = json!({"bootstrapServers": environment.kafka.addresses(*listener),
            "ledgerTopic": format!("_{name}"), "environment": "Development"});
        environment.kube.cluster(name).apply(&merge_fields(security, cluster_spec)).unwrap();
        environment.apply_stream(
            "orders",
            name,
            json!({"cluster": name, "topic": format!("orders.{name}"), "type": "Technical", "consumers": null}),
        )
    };
    for stream in Vec::from_iter(cases.iter().map(apply_case)) {
        stream.wait_until_ready()?;
    }
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (7, 7));
    Ok(())
}

#[test]
fn missing_or_invalid_secret_is_reported_and_its_fix_applies_without_a_restart() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let cluster = environment
        .apply_sasl_ssl_cluster(json!({"sasl": {"mechanism": "SCRAM-SHA-512", "secretRef": {"name": "credentials"}}}));
    assert_contains_all(
        &cluster.wait_for_condition("Ready", "SecretMissing")?,
        &["spec.sasl.secretRef", "weir/credentials"],
    );
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_for_condition("Ready", "SecretMissing")?;

    let apply_password = |password: &str| {
        environment.kube.apply_secret("weir", "credentials", &[("username", "weir"), ("password", password)])
    };
    apply_password("a-wrong-password")?;
    assert_contains_all(&stream.wait_for_condition("Ready", "KafkaUnavailable")?, &["uthentication"]);
    apply_password(&format!("{}\n", get_password("weir")))?;
    stream.wait_until_ready()?;

    environment.kube.apply_secret("weir", "kafka-ca", &[("ca.crt", &TestAuthority::new("another CA")?.pem())])?;
    assert_contains_all(
        &cluster.wait_for_condition("Ready", "KafkaUnavailable")?,
        &["certificate", "spec.tls.caSecretRef"],
    );
    environment.kube.apply_secret("weir", "kafka-ca", &[("ca.crt", "not a certificate")])?;
    wait_until_equal(|| cluster.wait_for_condition("Ready", "KafkaUnavailable").unwrap().contains("ssl.ca.pem"), true);
    environment.kafka.apply_secrets(&environment.kube, "weir")?;
    environment.apply_example_stream(json!({"retention": "8d"})).wait_until_ready()?;

    let logs_and_objects =
        environment.weir().process.read_log() + &environment.run_kubectl(&["get", "weir,events", "-A", "-o", "yaml"]);
    assert!(!logs_and_objects.contains("a-wrong-password") && !logs_and_objects.contains(&get_password("weir")));
    Ok(())
}

#[test]
fn rejected_cluster_update_keeps_the_last_accepted_spec_across_a_restart() -> Result<()> {
    let mut environment = TestEnvironment::with_sasl_ssl();
    let cluster = environment.apply_sasl_ssl_cluster(json!({"tls": null}));
    assert_contains_all(&cluster.wait_for_condition("Ready", "StandardViolated")?, &["spec.tls", "R-KFK-SEC-1"]);
    environment.restart_weir();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    Ok(())
}
