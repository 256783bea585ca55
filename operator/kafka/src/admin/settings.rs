//! Parses the connection properties that the Admin client uses. They have librdkafka's names and defaults, because the
//! same properties configure the producers and consumers.

use std::fmt;
use std::net::SocketAddr;

use kafka_protocol::protocol::StrBytes;
use weir_core::domain::Failure;

use super::error::{ConnectError, ConnectErrorKind};
use super::sasl::SaslCredentials;
use super::tls::TlsConnector;
use crate::config::ConnectionConfig;

const DEFAULT_PORT: u16 = 9092;
/// librdkafka's default for `receive.message.max.bytes`. A million ACLs fit into a response of this size.
const DEFAULT_MAX_RESPONSE_BYTES: usize = 100_000_000;

/// How to connect and authenticate to the brokers of one cluster.
pub(super) struct Settings {
    pub bootstrap_addresses: Vec<BrokerAddress>,
    pub client_id: StrBytes,
    pub tls: Option<TlsConnector>,
    pub sasl: Option<SaslCredentials>,
    pub is_address_allowed: fn(&SocketAddr) -> bool,
    pub max_response_bytes: usize,
}

/// The host and the port of a broker's listener. An IPv6 host has no brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct BrokerAddress {
    pub host: String,
    pub port: u16,
}

impl ConnectionConfig {
    /// Checks the addresses and the TLS and SASL properties, without contacting a broker or a token issuer.
    pub fn validate(&self) -> Result<(), Failure> {
        match self.parse_token_config()? {
            Some(_) => Settings::from_config_without_sasl(self)?,
            None => Settings::from_config(self)?,
        };
        Ok(())
    }
}

impl Settings {
    /// With a token login, this starts the token source of `config`.
    pub fn from_config(config: &ConnectionConfig) -> Result<Self, ConnectError> {
        let settings = Self::from_config_without_sasl(config)?;
        Ok(Self { sasl: config.uses_sasl().then(|| SaslCredentials::from_config(config)).transpose()?, ..settings })
    }

    fn from_config_without_sasl(config: &ConnectionConfig) -> Result<Self, ConnectError> {
        let servers = config.get("bootstrap.servers").or(config.get("metadata.broker.list")).unwrap_or_default();
        let addresses = servers.split([',', ' ', '\t', '\n']).filter(|address| !address.is_empty());
        let bootstrap_addresses = addresses
            .map(BrokerAddress::parse)
            .collect::<Option<Vec<_>>>()
            .filter(|addresses| !addresses.is_empty())
            .ok_or_else(|| build_property_error("bootstrap.servers", "a comma-separated list of host:port"))?;
        let uses_tls = match config.get("security.protocol").map(str::to_lowercase).as_deref() {
            None | Some("plaintext" | "sasl_plaintext") => false,
            Some("ssl" | "sasl_ssl") => true,
            Some(_) => {
                return Err(build_property_error("security.protocol", "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"));
            }
        };
        let is_address_allowed = match config.get("broker.address.family") {
            None | Some("any") => |_: &SocketAddr| true,
            Some("v4") => SocketAddr::is_ipv4,
            Some("v6") => SocketAddr::is_ipv6,
            Some(_) => return Err(build_property_error("broker.address.family", "any, v4 or v6")),
        };
        let max_response_bytes = config
            .get("receive.message.max.bytes")
            .map_or(Ok(DEFAULT_MAX_RESPONSE_BYTES), str::parse)
            .map_err(|_| build_property_error("receive.message.max.bytes", "a number of bytes"))?;
        Ok(Self {
            bootstrap_addresses,
            client_id: config.get("client.id").unwrap_or("weir").to_owned().into(),
            tls: uses_tls.then(|| TlsConnector::from_config(config)).transpose()?,
            sasl: None,
            is_address_allowed,
            max_response_bytes,
        })
    }
}

/// The error for an invalid property. It omits the value, which may be a secret.
pub(super) fn build_property_error(key: &str, expected: &str) -> ConnectError {
    ConnectError::new(ConnectErrorKind::Other, format!("Kafka client property {key} must be {expected}"))
}

impl BrokerAddress {
    /// Parses `host`, `host:port` or `[ipv6]:port`. A prefix such as `SSL://` is ignored.
    fn parse(address: &str) -> Option<Self> {
        let address = address.split_once("://").map_or(address, |(_, address)| address);
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()?),
            _ => (address, DEFAULT_PORT),
        };
        (!host.is_empty()).then(|| Self::new(host, port))
    }

    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).to_owned(), port }
    }
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_names_the_invalid_property() {
        let mut config = ConnectionConfig::default();
        config.set("security.protocol", "SASL_PLAINTEXT").set("sasl.mechanism", "OAUTHBEARER");
        for (key, valid_value) in
            [("sasl.oauthbearer.token.endpoint.url", "file:///token"), ("bootstrap.servers", "kafka:9092")]
        {
            assert!(config.validate().unwrap_err().message.contains(key));
            config.set(key, valid_value);
        }
        assert_eq!(config.validate(), Ok(()));
        assert!(config.set("sasl.mechanism", "PLAIN").validate().unwrap_err().message.contains("sasl.username"));
    }

    #[test]
    fn bootstrap_address_is_parsed_in_each_syntax() {
        for (address, expected) in [
            ("kafka:9093", Some("kafka:9093")),
            ("kafka", Some("kafka:9092")),
            ("SASL_SSL://kafka:9093", Some("kafka:9093")),
            ("[::1]:9093", Some("[::1]:9093")),
            ("[::1]", Some("[::1]:9092")),
            ("fd00::1", Some("[fd00::1]:9092")),
            ("kafka:port", None),
            ("kafka:70000", None),
            (":9092", None),
        ] {
            assert_eq!(BrokerAddress::parse(address).map(|address| address.to_string()).as_deref(), expected);
        }
    }
}
