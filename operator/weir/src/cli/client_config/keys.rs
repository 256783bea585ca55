//! The connection keys of the Java client and of librdkafka, and the check for keys that weir can't honour.

use regex::regex;
use weir_core::domain::text::{find_closest_match, is_misspelling};

use super::properties::{Diagnostic, FileFormat, Properties, Property, Result};

/// The client library that defines a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Java,
    Librdkafka,
    Both,
}

/// The keys that the translation reads.
const TRANSLATED_KEYS: &[(&str, Client)] = &[
    ("bootstrap.servers", Client::Both),
    ("client.id", Client::Both),
    ("enable.ssl.certificate.verification", Client::Librdkafka),
    ("https.ca.location", Client::Librdkafka),
    ("https.ca.pem", Client::Librdkafka),
    ("metadata.broker.list", Client::Librdkafka),
    ("sasl.aws.region", Client::Both),
    ("sasl.client.callback.handler.class", Client::Java),
    ("sasl.jaas.config", Client::Java),
    ("sasl.login.callback.handler.class", Client::Java),
    ("sasl.mechanism", Client::Both),
    ("sasl.mechanisms", Client::Librdkafka),
    ("sasl.oauthbearer.client.credentials.client.id", Client::Both),
    ("sasl.oauthbearer.client.credentials.client.secret", Client::Both),
    ("sasl.oauthbearer.client.id", Client::Librdkafka),
    ("sasl.oauthbearer.client.secret", Client::Librdkafka),
    ("sasl.oauthbearer.grant.type", Client::Librdkafka),
    ("sasl.oauthbearer.jwt.retriever.class", Client::Java),
    ("sasl.oauthbearer.method", Client::Librdkafka),
    ("sasl.oauthbearer.scope", Client::Both),
    ("sasl.oauthbearer.token.endpoint.url", Client::Both),
    ("sasl.password", Client::Librdkafka),
    ("sasl.username", Client::Librdkafka),
    ("security.protocol", Client::Both),
    ("ssl.ca.location", Client::Librdkafka),
    ("ssl.ca.pem", Client::Librdkafka),
    ("ssl.certificate.location", Client::Librdkafka),
    ("ssl.certificate.pem", Client::Librdkafka),
    ("ssl.cipher.suites", Client::Both),
    ("ssl.crl.location", Client::Librdkafka),
    ("ssl.curves.list", Client::Librdkafka),
    ("ssl.enabled.protocols", Client::Java),
    ("ssl.endpoint.identification.algorithm", Client::Both),
    ("ssl.key.location", Client::Librdkafka),
    ("ssl.key.password", Client::Both),
    ("ssl.key.pem", Client::Librdkafka),
    ("ssl.keystore.certificate.chain", Client::Java),
    ("ssl.keystore.key", Client::Java),
    ("ssl.keystore.location", Client::Both),
    ("ssl.keystore.password", Client::Both),
    ("ssl.keystore.type", Client::Java),
    ("ssl.providers", Client::Librdkafka),
    ("ssl.sigalgs.list", Client::Librdkafka),
    ("ssl.truststore.certificates", Client::Java),
    ("ssl.truststore.location", Client::Java),
    ("ssl.truststore.password", Client::Java),
    ("ssl.truststore.type", Client::Java),
];

/// Prefixes of security keys that have no effect on weir's connection. They tune a JVM or a broker, apply only on
/// Windows, or apply only to a mechanism that the translation rejects.
const IGNORED_PREFIXES: &[&str] = &[
    "sasl.enabled.mechanisms",
    "sasl.kerberos.",
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.mechanism.controller.protocol",
    "sasl.mechanism.inter.broker.protocol",
    "sasl.oauthbearer.allow.unverified.",
    "sasl.oauthbearer.clock.skew.seconds",
    "sasl.oauthbearer.expected.",
    "sasl.oauthbearer.header.urlencode",
    "sasl.oauthbearer.jwks.",
    "sasl.oauthbearer.jwt.validator.class",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.sub.claim.name",
    "security.inter.broker.protocol",
    "ssl.ca.certificate.stores",
    "ssl.client.auth",
    "ssl.engine.id",
    "ssl.keymanager.algorithm",
    "ssl.protocol",
    "ssl.provider",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
];

/// Keys that change the connection in a way that weir doesn't implement, each with the reason.
const UNSUPPORTED_KEYS: &[(&str, &str)] = &[
    ("plugin.library.paths", "weir doesn't load librdkafka plugins"),
    ("sasl.login.class", "weir can't run Java classes"),
    ("security.providers", "weir can't run Java classes"),
    ("ssl.engine.factory.class", "weir can't run Java classes"),
    ("ssl.engine.location", "weir doesn't load OpenSSL engines"),
];

/// Prefixes of keys that OAUTHBEARER can't honour, each with the reason. Other mechanisms ignore them.
pub const UNSUPPORTED_OAUTH_PREFIXES: &[(&str, &str)] = &[
    ("sasl.oauthbearer.assertion.", "weir requests tokens with a client ID and a client secret"),
    ("sasl.oauthbearer.config", "weir doesn't create unsecured tokens"),
    ("sasl.oauthbearer.extensions", "weir can't send SASL extensions"),
    ("sasl.oauthbearer.metadata.authentication.type", "weir requests tokens with a client ID and a client secret"),
];

/// Returns `None` for a key that the translation doesn't read.
pub fn find_client(key: &str) -> Option<Client> {
    TRANSLATED_KEYS.iter().find(|(known_key, _)| *known_key == key).map(|(_, client)| *client)
}

/// Whether a valid value of `key` can contain a literal backslash.
pub fn allows_backslash(key: &str) -> bool {
    let backslash_free_suffixes =
        [".servers", ".broker.list", ".protocol", ".mechanism", ".mechanisms", ".pem", ".url"];
    find_client(key).is_none() || !backslash_free_suffixes.iter().any(|suffix| key.ends_with(suffix))
}

/// Rejects unsupported and misspelled connection keys, and values that refer to a config provider.
pub fn check_keys(properties: &Properties) -> Result<()> {
    for property in properties.iter_effective() {
        let key = property.key.as_str();
        if let Some((_, reason)) = UNSUPPORTED_KEYS.iter().find(|(unsupported_key, _)| *unsupported_key == key) {
            return Err(build_unsupported_error(property, reason));
        }
        let oauth_prefixes = UNSUPPORTED_OAUTH_PREFIXES.iter().map(|(prefix, _)| prefix);
        if find_client(key).is_some() {
            check_provider_references(property, properties)?;
        } else if !IGNORED_PREFIXES.iter().chain(oauth_prefixes).any(|prefix| key.starts_with(prefix)) {
            check_unknown_key(property)?;
        }
    }
    Ok(())
}

pub fn build_unsupported_error(property: &Property, reason: &str) -> Diagnostic {
    property.build_diagnostic(format!("is not supported: {reason}; remove it"))
}

fn check_provider_references(property: &Property, properties: &Properties) -> Result<()> {
    let declared_providers = properties.get("config.providers").into_iter().flat_map(Property::split_list);
    let built_in_providers = ["dir", "env", "file"].into_iter().filter(|_| properties.format == FileFormat::Java);
    if declared_providers.chain(built_in_providers).any(|name| property.value.contains(&format!("${{{name}:"))) {
        return Err(property.build_diagnostic(
            "refers to a config provider (config.providers), which weir can't run; write the value in the file",
        ));
    }
    Ok(())
}

/// An unknown key is an error if it is in a security namespace or is a misspelling of a connection key.
fn check_unknown_key(property: &Property) -> Result<()> {
    let key = property.key.as_str();
    let known_keys = || TRANSLATED_KEYS.iter().map(|(known_key, _)| *known_key);
    let misspelled_key = known_keys().find(|known_key| *known_key != "client.id" && is_misspelling(key, known_key));
    if misspelled_key.is_none() && !regex!(r"^(?i:ssl|sasl|security)[._-]").is_match(key) {
        return Ok(());
    }
    // If the separator is missing, the key includes the start of the value.
    let may_contain_value = !regex!(r"^[\w.-]{1,80}$").is_match(key) || regex!("(password|secret)..").is_match(key);
    if may_contain_value {
        return Err(Diagnostic::at_line(property.line_number, "unknown security property; expected key=value"));
    }
    let fix = misspelled_key
        .or_else(|| find_closest_match(key, known_keys()))
        .map_or("remove it".to_owned(), |known_key| format!("did you mean {known_key}?"));
    Err(property.build_diagnostic(format!("is not a known connection property; {fix}")))
}
