//! Where a cluster's tokens come from, and the client properties that select it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use weir_core::domain::Failure;
use weir_core::domain::syntax::is_aws_region;

use super::aws::{AwsCredentialSource, sign_token};
use super::client_credentials::ClientCredentials;
use super::http::{TrustedRoots, format_url, parse_url};
use super::token::Token;
use super::token_file::read_token;

const ENDPOINT_KEY: &str = "sasl.oauthbearer.token.endpoint.url";
const REGION_KEY: &str = "sasl.aws.region";
/// librdkafka's properties for features that weir doesn't have. Ignoring one would cause an unexplained rejection.
const UNSUPPORTED_KEYS: [&str; 3] =
    ["sasl.oauthbearer.extensions", "sasl.oauthbearer.config", "sasl.oauthbearer.metadata.authentication.type"];

/// The origin of a cluster's tokens. Its `Debug` output omits secrets.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenConfig {
    ClientCredentials(ClientCredentials),
    /// A file with a JWT, which another process renews.
    File {
        path: PathBuf,
    },
    AwsMskIam {
        region: String,
        credential_source: AwsCredentialSource,
    },
}

/// Whether the client property `key` is for [`TokenConfig`], and so must not be passed to librdkafka.
pub(crate) fn is_token_property(key: &str) -> bool {
    ["sasl.oauthbearer.", "sasl.aws.", "https.ca."].iter().any(|prefix| key.starts_with(prefix))
}

impl TokenConfig {
    /// Parses the client properties for the SASL `mechanism`. Returns `None` if that mechanism uses no token.
    pub(crate) fn from_properties<'a>(
        mechanism: &str,
        get_property: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Option<Self>, Failure> {
        let get_property = |key: &str| get_property(key).filter(|value| !value.is_empty());
        let config = match mechanism {
            "OAUTHBEARER" => Self::from_oauth_properties(&get_property),
            "AWS_MSK_IAM" => Self::from_aws_region(get_property(REGION_KEY)),
            _ => return Ok(None),
        };
        config.map(Some).map_err(Failure::unavailable)
    }

    fn from_oauth_properties<'a>(get_property: &dyn Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        if let Some(key) = UNSUPPORTED_KEYS.into_iter().find(|key| get_property(key).is_some()) {
            return Err(format!("{key} is not supported; remove it"));
        }
        let supported_values =
            [("sasl.oauthbearer.method", "oidc"), ("sasl.oauthbearer.grant.type", "client_credentials")];
        for (key, supported) in supported_values {
            if get_property(key).is_some_and(|value| !value.eq_ignore_ascii_case(supported)) {
                return Err(format!("{key} must be `{supported}`"));
            }
        }
        let require = |key: &str| get_property(key).ok_or_else(|| format!("sasl.mechanism OAUTHBEARER requires {key}"));
        let endpoint = require(ENDPOINT_KEY)?;
        if let Some(location) = endpoint.strip_prefix("file:") {
            let path = location.strip_prefix("//").unwrap_or(location);
            return Ok(Self::File { path: path.into() });
        }
        let token_endpoint = parse_url(endpoint).ok_or_else(|| {
            format!("{ENDPOINT_KEY} must be an https://, http:// or file:// URL without a user name or password")
        })?;
        Ok(Self::ClientCredentials(ClientCredentials {
            token_endpoint,
            client_id: require("sasl.oauthbearer.client.id")?.to_owned(),
            client_secret: require("sasl.oauthbearer.client.secret")?.into(),
            scope: get_property("sasl.oauthbearer.scope").map(str::to_owned),
            trusted_roots: select_issuer_roots(get_property)?,
        }))
    }

    fn from_aws_region(region: Option<&str>) -> Result<Self, String> {
        let region = region
            .filter(|region| is_aws_region(region))
            .ok_or_else(|| format!("sasl.mechanism AWS_MSK_IAM requires {REGION_KEY}, such as `eu-west-1`"))?;
        let credential_source = AwsCredentialSource::from_environment(region, |name| std::env::var(name).ok())?;
        Ok(Self::AwsMskIam { region: region.to_owned(), credential_source })
    }

    /// Fetches a token that is valid at `now`. This method blocks.
    pub(super) fn fetch_token(&self, now: SystemTime) -> Result<Token, Failure> {
        let (origin, result) = match self {
            Self::ClientCredentials(client) => {
                (format!("from {}", format_url(&client.token_endpoint)), client.request_token(now))
            }
            Self::File { path } => (format!("from {}", path.display()), read_token(path)),
            Self::AwsMskIam { region, credential_source } => (
                "for MSK IAM".to_owned(),
                credential_source.fetch_credentials().and_then(|credentials| sign_token(region, credentials, now)),
            ),
        };
        result
            .and_then(|token| token.validate(now))
            .map_err(|cause| Failure::unavailable(format!("can't get a token {origin}: {cause}")))
    }

    /// The longest time for which a token is used without a new fetch.
    pub(super) fn max_refresh_interval(&self) -> Duration {
        match self {
            Self::File { .. } => Duration::from_mins(1),
            Self::ClientCredentials(_) | Self::AwsMskIam { .. } => Duration::from_hours(12),
        }
    }
}

/// Returns the CAs of `https.ca.*`. Without those, returns the system's roots and the brokers' CAs, because a private
/// issuer often has the same CA as the brokers.
fn select_issuer_roots<'a>(get_property: &dyn Fn(&str) -> Option<&'a str>) -> Result<TrustedRoots, String> {
    let read_bundle = |prefix: &str| match get_property(&format!("{prefix}.pem")) {
        Some(bundle) => Some(Ok(bundle.as_bytes().to_vec())),
        None => get_property(&format!("{prefix}.location")).filter(|path| *path != "probe").map(std::fs::read),
    };
    match read_bundle("https.ca") {
        Some(bundle) => {
            let bundle = bundle.map_err(|error| format!("can't read https.ca.location: {error}"))?;
            TrustedRoots::from_pem(&bundle).ok_or_else(|| "the issuer's CA bundle has no PEM certificate".to_owned())
        }
        // The Kafka clients report an invalid `ssl.ca.location`.
        None => Ok(TrustedRoots::from_system_and_pem(&read_bundle("ssl.ca").and_then(Result::ok).unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT: &str = "sasl.oauthbearer.token.endpoint.url=https://issuer.invalid/token sasl.oauthbearer.method=OIDC \
                          sasl.oauthbearer.client.id=weir sasl.oauthbearer.client.secret=hunter2";

    /// Parses `properties`, which are separated by spaces. The first value of a key takes precedence.
    fn parse(mechanism: &str, properties: &str) -> Result<Option<TokenConfig>, Failure> {
        let get_property =
            |key: &str| properties.split(' ').find_map(|entry| entry.strip_prefix(key)?.strip_prefix('='));
        TokenConfig::from_properties(mechanism, get_property)
    }

    #[test]
    fn properties_select_the_token_origin() {
        assert_eq!(parse("PLAIN", CLIENT), Ok(None));
        for url in ["file:///run/token", "file:/run/token"] {
            let expected = TokenConfig::File { path: "/run/token".into() };
            assert_eq!(parse("OAUTHBEARER", &format!("{ENDPOINT_KEY}={url}")), Ok(Some(expected)));
        }
        let expected = TokenConfig::ClientCredentials(ClientCredentials {
            token_endpoint: "https://issuer.invalid/token".parse().unwrap(),
            client_id: "weir".to_owned(),
            client_secret: "hunter2".into(),
            scope: Some("kafka".to_owned()),
            trusted_roots: TrustedRoots::SYSTEM,
        });
        assert_eq!(parse("OAUTHBEARER", &format!("sasl.oauthbearer.scope=kafka {CLIENT}")), Ok(Some(expected)));
    }

    #[test]
    fn invalid_property_is_named_without_its_value() {
        for (mechanism, property, expected) in [
            ("OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=", ENDPOINT_KEY),
            ("OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=https://weir:hunter2@issuer.invalid", ENDPOINT_KEY),
            ("OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=issuer.invalid", ENDPOINT_KEY),
            ("OAUTHBEARER", "sasl.oauthbearer.client.secret=", "sasl.oauthbearer.client.secret"),
            ("OAUTHBEARER", "sasl.oauthbearer.method=default", "sasl.oauthbearer.method"),
            ("OAUTHBEARER", "sasl.oauthbearer.extensions=a=hunter2", "sasl.oauthbearer.extensions"),
            ("OAUTHBEARER", "https.ca.pem=hunter2", "no PEM certificate"),
            ("AWS_MSK_IAM", "sasl.aws.region=", REGION_KEY),
            ("AWS_MSK_IAM", "sasl.aws.region=a.invalid/", REGION_KEY),
        ] {
            let message = parse(mechanism, &format!("{property} {CLIENT}")).unwrap_err().message;
            assert!(message.contains(expected) && !message.contains("hunter2"), "{property}: {message}");
        }
    }
}
