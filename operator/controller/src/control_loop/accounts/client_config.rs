//! Renders the data of a KafkaAccount's Secret: credentials, and the client configs that the standard requires of every
//! service.

use std::collections::BTreeMap;

use weir_core::domain::ScramCredential;

use crate::kubernetes::ClientEndpoint;

/// Each entry is the property name for the Java client and librdkafka, the Spring Boot name under `spring.kafka.`, and
/// the value.
const STANDARD_PROPERTIES: [(&str, &str, &str); 6] = [
    ("acks", "producer.acks", "all"),
    ("enable.idempotence", "producer.properties.enable.idempotence", "true"),
    ("enable.auto.commit", "consumer.enable-auto-commit", "false"),
    ("auto.offset.reset", "consumer.auto-offset-reset", "earliest"),
    ("isolation.level", "consumer.isolation-level", "read_committed"),
    ("allow.auto.create.topics", "consumer.properties.allow.auto.create.topics", "false"),
];

const SPRING_ONLY_PROPERTIES: [(&str, &str); 3] = [
    ("listener.ack-mode", "manual_immediate"),
    ("listener.missing-topics-fatal", "true"),
    ("admin.auto-create", "false"),
];

/// Returns the Secret's data by key. Validation guarantees that no name or address contains a character that needs
/// escaping in these formats.
pub fn render_secret_data(
    credential: &ScramCredential,
    password: &str,
    endpoint: &ClientEndpoint,
) -> BTreeMap<&'static str, String> {
    let (user, mechanism, servers) =
        (credential.user.as_str(), credential.mechanism.name(), endpoint.bootstrap_servers.as_str());
    let protocol = if endpoint.uses_tls { "SASL_SSL" } else { "SASL_PLAINTEXT" };
    let login_module = "org.apache.kafka.common.security.scram.ScramLoginModule";
    let jaas_config = format!("{login_module} required username=\"{user}\" password=\"{password}\";");
    let client_id = format!("{}.{}", credential.account.namespace, credential.account.name);
    let ca_certificates = endpoint.ca_certificates.as_deref();

    let common_properties = [
        ("bootstrap.servers", "bootstrap-servers", servers),
        ("client.id", "client-id", &client_id),
        ("security.protocol", "security.protocol", protocol),
        ("sasl.mechanism", "properties.sasl.mechanism", mechanism),
    ];
    let common_properties = || common_properties.into_iter().chain(STANDARD_PROPERTIES);
    let truststore_properties = ca_certificates.into_iter().flat_map(|ca_certificates| {
        [
            ("ssl.truststore.type", "ssl.trust-store-type", "PEM"),
            ("ssl.truststore.certificates", "ssl.trust-store-certificates", ca_certificates),
        ]
    });
    let java_properties: Vec<_> = common_properties()
        .chain([("sasl.jaas.config", "properties.sasl.jaas.config", &*jaas_config)])
        .chain(truststore_properties)
        .collect();
    let spring_properties = java_properties.iter().map(|(_, key, value)| (*key, *value)).chain(SPRING_ONLY_PROPERTIES);
    let librdkafka_properties = || {
        common_properties()
            .map(|(key, _, value)| (key, value))
            .chain([("sasl.username", user), ("sasl.password", password)])
    };
    let librdkafka_json: BTreeMap<_, _> =
        librdkafka_properties().chain(ca_certificates.map(|ca_certificates| ("ssl.ca.pem", ca_certificates))).collect();

    // Each framework's Service Binding implementation reads different key names.
    let binding_entries = [
        ("type", "kafka"),
        ("provider", "weir"),
        ("bootstrap-servers", servers),
        ("bootstrapServers", servers),
        ("securityProtocol", protocol),
        ("saslMechanism", mechanism),
        ("username", user),
        ("user", user),
        ("password", password),
        ("sasl.jaas.config", &jaas_config),
    ];
    let binding_entries = binding_entries.into_iter().chain(
        ca_certificates
            .into_iter()
            .flat_map(|ca_certificates| [("certificates", ca_certificates), ("ca.crt", ca_certificates)]),
    );
    let config_files = [
        ("application.properties", render_properties("spring.kafka.", spring_properties)),
        ("client.properties", render_properties("", java_properties.iter().map(|(key, _, value)| (*key, *value)))),
        ("librdkafka.json", format!("{:#}\n", serde_json::json!(librdkafka_json))),
        // librdkafka's properties format can't represent a line break, so it references the CA by file name.
        (
            "librdkafka.properties",
            render_properties(
                "",
                librdkafka_properties().chain(ca_certificates.map(|_| ("ssl.ca.location", "ca.crt"))),
            ),
        ),
    ];
    binding_entries.map(|(key, value)| (key, value.to_owned())).chain(config_files).collect()
}

fn render_properties<'a>(prefix: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    entries.map(|(key, value)| format!("{prefix}{key}={}\n", value.replace('\n', "\\n"))).collect()
}
