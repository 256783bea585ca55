//! Translates parsed properties to librdkafka properties. All I/O goes through [`Environment`].

use std::collections::BTreeMap;

use super::properties::{Diagnostic, FileFormat, Properties, Result};
use super::{keys, sasl, tls};

/// Keys that are copied from a file of either format.
const COMMON_KEYS: &[&str] = &["broker.address.family", "client.id", "receive.message.max.bytes"];

/// Network and logging keys that are copied only from a kcat file. The Java client defines some of them with other
/// ranges.
const KCAT_KEYS: &[&str] = &[
    "api.version.fallback.ms",
    "api.version.request",
    "api.version.request.timeout.ms",
    "broker.address.ttl",
    "broker.version.fallback",
    "client.dns.lookup",
    "client.rack",
    "connections.max.idle.ms",
    "debug",
    "log_level",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "socket.connection.setup.timeout.ms",
    "socket.keepalive.enable",
    "socket.max.fails",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "socket.timeout.ms",
];

/// librdkafka rejects a `receive.message.max.bytes` below the fetch size, which it derives from these keys.
const FETCH_SIZE_KEYS: &[&str] = &["fetch.max.bytes", "message.max.bytes", "queued.max.messages.kbytes"];

/// The inputs of a translation other than the file itself.
pub struct Environment<'a> {
    /// The region for MSK IAM if no broker's host name contains one.
    pub aws_region: Option<&'a str>,
    pub path_exists: &'a dyn Fn(&str) -> bool,
    pub read_file: &'a dyn Fn(&str) -> anyhow::Result<Vec<u8>>,
}

#[derive(Default)]
pub struct Translation {
    /// The values by librdkafka property name.
    pub properties: BTreeMap<&'static str, String>,
    pub warnings: Vec<Diagnostic>,
}

impl Translation {
    pub fn set(&mut self, key: &'static str, value: impl Into<String>) {
        self.properties.insert(key, value.into());
    }

    /// Copies those of `keys` that have a value in `source`.
    pub fn copy_keys(&mut self, source: &Properties, keys: &[&'static str]) {
        self.properties.extend(keys.iter().filter_map(|key| Some((*key, source.get_value(key)?.to_owned()))));
    }
}

pub fn translate_properties(properties: &Properties, environment: &Environment) -> Result<Translation> {
    keys::check_keys(properties)?;
    let mut translation = Translation::default();
    translation.copy_keys(properties, COMMON_KEYS);
    if properties.format == FileFormat::Kcat {
        translation.copy_keys(properties, KCAT_KEYS);
    }
    if properties.get("receive.message.max.bytes").is_some() {
        translation.copy_keys(properties, FETCH_SIZE_KEYS);
    }
    let servers = list_bootstrap_servers(properties)?;
    translation.set("bootstrap.servers", servers.join(","));

    let protocol = match properties.get("security.protocol") {
        Some(property) => property.parse_choice(&["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"])?,
        None => "plaintext",
    };
    translation.set("security.protocol", protocol);
    if protocol.starts_with("sasl") {
        sasl::translate_sasl(properties, &servers, environment, &mut translation)?;
    } else if let Some(property) = properties.get_any(&["sasl.jaas.config", "sasl.username"]) {
        let predicate = "has no effect, because security.protocol is not SASL_SSL or SASL_PLAINTEXT";
        translation.warnings.push(property.build_diagnostic(predicate));
    }
    if protocol.ends_with("ssl") {
        tls::translate_tls(properties, environment, &mut translation)?;
    } else if let Some(property) =
        properties.get_any(&["ssl.ca.location", "ssl.truststore.location", "ssl.truststore.certificates"])
    {
        let predicate = "has no effect, because security.protocol is not SSL or SASL_SSL";
        translation.warnings.push(property.build_diagnostic(predicate));
    }
    Ok(translation)
}

/// Returns each address without its optional `PROTOCOL://` prefix.
fn list_bootstrap_servers(properties: &Properties) -> Result<Vec<&str>> {
    let addresses = properties.get_any(&["bootstrap.servers", "metadata.broker.list"]).into_iter();
    let servers = Vec::from_iter(
        addresses
            .flat_map(|property| property.split_list())
            .map(|address| address.split_once("://").map_or(address, |(_, server)| server)),
    );
    if servers.is_empty() {
        return Err(Diagnostic::for_file("add bootstrap.servers=host:port"));
    }
    Ok(servers)
}
