//! The connection properties of one Kafka cluster. The values are secrets and are never printed.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use secrecy::{ExposeSecret, SecretString};
use weir_core::domain::Failure;

use crate::auth::{TokenConfig, TokenSource};

/// The bootstrap servers, TLS and SASL properties of one Kafka cluster, by librdkafka property name. They configure
/// both the Admin client and librdkafka.
#[derive(Clone, Default)]
pub struct ConnectionConfig {
    properties: BTreeMap<String, SecretString>,
    /// Created on first use, and shared by the clones of this config.
    token_source: Arc<OnceLock<Arc<TokenSource>>>,
}

impl ConnectionConfig {
    pub fn set(&mut self, key: &str, value: &str) -> &mut Self {
        self.properties.insert(key.to_owned(), value.into());
        self.token_source = Arc::default();
        self
    }

    /// Returns the source of the tokens of all clients with this config, or `None` if the login uses no token.
    pub fn token_source(&self) -> Result<Option<Arc<TokenSource>>, Failure> {
        if let Some(source) = self.token_source.get() {
            return Ok(Some(source.clone()));
        }
        let start_source = |config| self.token_source.get_or_init(|| Arc::new(TokenSource::new(config))).clone();
        Ok(self.parse_token_config()?.map(start_source))
    }

    pub(crate) fn parse_token_config(&self) -> Result<Option<TokenConfig>, Failure> {
        TokenConfig::from_properties(self.sasl_mechanism().unwrap_or_default(), |key| self.get(key))
    }

    /// Returns `None` unless the security protocol uses SASL.
    pub(crate) fn sasl_mechanism(&self) -> Option<&str> {
        self.get("sasl.mechanism").or(self.get("sasl.mechanisms")).filter(|_| self.uses_sasl())
    }

    pub(crate) fn uses_sasl(&self) -> bool {
        self.get("security.protocol").is_some_and(|protocol| protocol.to_lowercase().starts_with("sasl_"))
    }

    /// An empty value counts as unset.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(ExposeSecret::expose_secret).filter(|value| !value.is_empty())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.iter().map(|(key, value)| (key.as_str(), value.expose_secret()))
    }
}

impl PartialEq for ConnectionConfig {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_a_token_source_until_a_property_changes() {
        let token_file = tempfile::NamedTempFile::new().unwrap();
        let mut config = ConnectionConfig::default();
        config
            .set("sasl.mechanism", "OAUTHBEARER")
            .set("sasl.oauthbearer.token.endpoint.url", &format!("file://{}", token_file.path().display()));
        assert!(config.token_source().unwrap().is_none());

        let mut clone = config.set("security.protocol", "SASL_SSL").clone();
        let get_source = |config: &ConnectionConfig| config.token_source().unwrap().unwrap();
        assert!(Arc::ptr_eq(&get_source(&config), &get_source(&clone)));
        assert!(!Arc::ptr_eq(&get_source(&config), &get_source(clone.set("client.id", "other"))));
    }
}
