//! Builds the connection config from a KafkaCluster and its Secrets. No error message contains a Secret's value.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use weir_core::config::cluster::Cluster;
use weir_core::config::policy::Policy;
use weir_core::config::sasl::SaslLogin;
use weir_core::domain::{Failure, Principal};
use weir_crds::{Sasl, SecretRef};
use weir_kafka::{ConnectionConfig, LedgerTopic};

use super::certificate_subject::parse_subject_name;

/// The path at which the chart projects the service account token for Kafka's audience.
const PROJECTED_TOKEN_PATH: &str = "/var/run/secrets/weir.dev/kafka/token";
/// The environment variable that replaces [`PROJECTED_TOKEN_PATH`]. A KafkaCluster can't name a file.
const TOKEN_PATH_VARIABLE: &str = "WEIR_KAFKA_TOKEN_FILE";
/// The keys that a KafkaCluster can reference.
const SECRET_KEYS: [&str; 7] = ["ca.crt", "tls.crt", "tls.key", "username", "password", "clientId", "clientSecret"];

/// The Secrets of the operator's namespace, by name.
#[derive(Default)]
pub struct SecretCache {
    pub namespace: String,
    values: HashMap<String, HashMap<&'static str, String>>,
}

/// All inputs of a Kafka session. weir reconnects when any of them changes.
#[derive(Clone, PartialEq)]
pub struct KafkaSessionConfig {
    pub connection: ConnectionConfig,
    pub ledger_topic: LedgerTopic,
    /// The principal that weir authenticates as. `None` with a token login, whose token names the principal.
    pub principal: Option<Principal>,
    pub client_endpoint: ClientEndpoint,
}

impl KafkaSessionConfig {
    /// Returns the principal that weir authenticates as. With a token login, this waits for a token.
    pub async fn resolve_principal(&self) -> Result<Option<Principal>, Failure> {
        Ok(match self.connection.token_source()? {
            Some(source) => Some(build_principal(&source.get_token().await?.principal_name)),
            None => self.principal.clone(),
        })
    }
}

/// The connection parameters that applications use for the same Kafka cluster.
#[derive(Clone, PartialEq)]
pub struct ClientEndpoint {
    pub bootstrap_servers: String,
    pub uses_tls: bool,
    /// Only the CERTIFICATE blocks of the CA bundle, so that a private key in it never reaches an account's Secret.
    pub ca_certificates: Option<String>,
}

impl SecretCache {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), values: HashMap::new() }
    }

    /// Stores `secret`, keeping only the keys that a KafkaCluster can reference.
    pub fn insert(&mut self, secret: Secret) {
        let data = secret.data.unwrap_or_default();
        let read_entry = |key: &'static str| Some((key, String::from_utf8_lossy(&data.get(key)?.0).into_owned()));
        let values = SECRET_KEYS.into_iter().filter_map(read_entry).collect();
        self.values.insert(secret.metadata.name.unwrap_or_default(), values);
    }

    pub fn remove(&mut self, name: &str) {
        self.values.remove(name);
    }

    /// Returns the non-empty value of `key` in `secret`. `field` is the spec field to name in the error message.
    fn get_value(&self, field: &str, secret: &SecretRef, key: &str) -> Result<&str, String> {
        let error_prefix = format!("spec.{field}: the Secret {}/{}", self.namespace, secret.name);
        let values = self
            .values
            .get(&secret.name)
            .ok_or_else(|| format!("{error_prefix} doesn't exist; create it with the key `{key}`"))?;
        // A value created with `echo` or from a file usually has an unintended trailing newline.
        let value = values.get(key).map(|value| value.trim_end_matches(['\r', '\n']));
        value
            .filter(|value| !value.is_empty())
            .ok_or_else(|| format!("{error_prefix} has no value for the key `{key}`; add it"))
    }
}

/// Builds the connection target of `cluster`. The error names the missing Secret or key.
pub fn build_session_config(
    cluster: &Cluster,
    policy: &Policy,
    secrets: &SecretCache,
) -> Result<KafkaSessionConfig, String> {
    let spec = &cluster.spec;
    let mut connection = ConnectionConfig::default();
    let mut principal = Some(build_principal("ANONYMOUS"));
    let protocol = match (spec.sasl.is_some(), spec.tls.is_some()) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    connection.set("bootstrap.servers", &spec.bootstrap_servers.join(",")).set("security.protocol", protocol);
    let servers =
        if spec.client_bootstrap_servers.is_empty() { &spec.bootstrap_servers } else { &spec.client_bootstrap_servers };
    let servers = servers.join(",").split_whitespace().collect();
    let mut client_endpoint =
        ClientEndpoint { bootstrap_servers: servers, uses_tls: spec.tls.is_some(), ca_certificates: None };
    if let Some(ca_secret) = spec.tls.as_ref().and_then(|tls| tls.ca_secret_ref.as_ref()) {
        let ca_bundle = secrets.get_value("tls.caSecretRef", ca_secret, "ca.crt")?;
        connection.set("ssl.ca.pem", ca_bundle);
        client_endpoint.ca_certificates = Some(extract_certificates(ca_bundle));
    }
    if let Some(client_secret) = spec.tls.as_ref().and_then(|tls| tls.client_secret_ref.as_ref()) {
        let get_value = |key| secrets.get_value("tls.clientSecretRef", client_secret, key);
        connection.set("ssl.certificate.pem", get_value("tls.crt")?).set("ssl.key.pem", get_value("tls.key")?);
        principal = parse_subject_name(get_value("tls.crt")?).as_deref().map(build_principal).or(principal);
    }
    if let Some(sasl) = &spec.sasl {
        principal = set_sasl_properties(&mut connection, sasl, secrets)?;
    }
    let ledger = LedgerTopic {
        name: cluster.ledger_topic().to_owned(),
        min_replication_factor: if cluster.is_production() { policy.limits.min_replication_factor } else { 1 },
        has_sentinel_acl: cluster.manages_acls(),
    };
    Ok(KafkaSessionConfig { connection, ledger_topic: ledger, principal, client_endpoint })
}

/// Adds the properties of `sasl` to `connection`. Returns weir's principal if the login has a user name.
fn set_sasl_properties(
    connection: &mut ConnectionConfig,
    sasl: &Sasl,
    secrets: &SecretCache,
) -> Result<Option<Principal>, String> {
    let login = SaslLogin::parse(sasl)
        .map_err(|findings| Vec::from_iter(findings.iter().map(ToString::to_string)).join("; "))?;
    connection.set("sasl.mechanism", sasl.mechanism.name());
    match login {
        SaslLogin::Password(secret) => {
            let get_value = |key| secrets.get_value("sasl.secretRef", secret, key);
            connection.set("sasl.username", get_value("username")?).set("sasl.password", get_value("password")?);
            return Ok(Some(build_principal(get_value("username")?)));
        }
        SaslLogin::ClientCredentials { token_endpoint, secret, scope, ca_secret } => {
            let get_value = |key| secrets.get_value("sasl.oauth.secretRef", secret, key);
            connection
                .set("sasl.oauthbearer.token.endpoint.url", token_endpoint)
                .set("sasl.oauthbearer.client.id", get_value("clientId")?)
                .set("sasl.oauthbearer.client.secret", get_value("clientSecret")?)
                .set("sasl.oauthbearer.scope", scope.unwrap_or_default());
            if let Some(ca_secret) = ca_secret {
                connection.set("https.ca.pem", secrets.get_value("sasl.oauth.caSecretRef", ca_secret, "ca.crt")?);
            }
        }
        SaslLogin::ServiceAccountToken => {
            connection.set("sasl.oauthbearer.token.endpoint.url", &format!("file://{}", find_token_path()?));
        }
        SaslLogin::AwsMskIam { region } => _ = connection.set("sasl.aws.region", region),
    }
    Ok(None)
}

/// Returns the path of the service account token. A projected file exists for as long as its pod does, so its absence
/// needs no retry.
fn find_token_path() -> Result<String, String> {
    match std::env::var(TOKEN_PATH_VARIABLE) {
        Ok(path) => Ok(path),
        Err(_) if std::path::Path::new(PROJECTED_TOKEN_PATH).exists() => Ok(PROJECTED_TOKEN_PATH.to_owned()),
        Err(_) => Err(format!(
            "spec.sasl.oauth.serviceAccountToken: the file {PROJECTED_TOKEN_PATH} doesn't exist; set the chart's value \
             `kafkaToken.enabled=true`, or set {TOKEN_PATH_VARIABLE} to a file with a token for Kafka's audience"
        )),
    }
}

fn build_principal(name: &str) -> Principal {
    format!("User:{name}").into()
}

/// Returns the CERTIFICATE blocks of the PEM `bundle`, with LF line endings.
fn extract_certificates(bundle: &str) -> String {
    let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter().filter(|block| block.tag() == "CERTIFICATE");
    let encode_config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    blocks
        .map(|block| pem::encode_config(&pem::Pem::new("CERTIFICATE", block.into_contents()), encode_config))
        .collect()
}
