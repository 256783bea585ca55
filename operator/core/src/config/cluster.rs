//! A KafkaCluster's spec with its defaults filled in.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use weir_crds::{AclManagement, DurationString, Environment, KafkaClusterSpec, Mechanism, SaslMechanism, SecretRef};

use crate::domain::syntax::is_dns_label;
use crate::domain::{Principal, ResourcePattern, ResourceType, ServiceAccountId, topic_names_collide};

pub const DEFAULT_PRINCIPAL_TEMPLATE: &str = "User:{namespace}.{name}";
pub const DEFAULT_LEDGER_TOPIC: &str = "_weir_ledger";

/// The configuration of one Kafka cluster, with the mapping between service accounts and principals.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub spec: KafkaClusterSpec,
    /// The principal that weir itself authenticates as, if known.
    pub operator_principal: Option<Principal>,
    /// The entries of `spec.principals`, which override the principal template.
    pub principals: BTreeMap<ServiceAccountId, Principal>,
    /// The name of the replay log's topic, which is also its transactional id.
    replay_log: String,
}

impl Cluster {
    pub fn new(spec: KafkaClusterSpec) -> Self {
        let entries = spec.principals.iter();
        let principals = entries.map(|entry| {
            (ServiceAccountId::new(&entry.namespace, &entry.service_account), entry.principal.as_str().into())
        });
        let replay_log = build_replay_log_name(spec.ledger_topic.as_deref().unwrap_or(DEFAULT_LEDGER_TOPIC));
        Self { principals: principals.collect(), spec, operator_principal: None, replay_log }
    }

    pub fn environment(&self) -> Environment {
        self.spec.environment.unwrap_or_default()
    }

    pub fn is_production(&self) -> bool {
        self.environment() == Environment::Production
    }

    pub fn manages_acls(&self) -> bool {
        self.spec.acls != Some(AclManagement::External)
    }

    pub fn principal_template(&self) -> &str {
        self.spec.principal_template.as_deref().unwrap_or(DEFAULT_PRINCIPAL_TEMPLATE)
    }

    pub fn resolve_principal(&self, account: &ServiceAccountId) -> Principal {
        self.principals.get(account).cloned().unwrap_or_else(|| {
            self.principal_template().replace("{namespace}", &account.namespace).replace("{name}", &account.name).into()
        })
    }

    /// Finds the service account that maps to `principal`, in `spec.principals` or else by the template.
    pub fn find_account(&self, principal: &str) -> Option<ServiceAccountId> {
        let listed = self.principals.iter().find(|(_, listed)| &***listed == principal);
        listed.map(|(account, _)| account.clone()).or_else(|| self.find_account_by_template(principal))
    }

    /// Finds the service account that the template maps to `principal`, unless `spec.principals` overrides that
    /// mapping.
    pub fn find_account_by_template(&self, principal: &str) -> Option<ServiceAccountId> {
        parse_principal(self.principal_template(), principal)
            .filter(|account| &*self.resolve_principal(account) == principal)
    }

    /// The SASL mechanism of KafkaAccounts. It is weir's own if that is SCRAM, because the brokers are known to enable
    /// it.
    pub fn scram_mechanism(&self) -> Mechanism {
        match self.spec.sasl.as_ref().map(|sasl| sasl.mechanism) {
            Some(SaslMechanism::ScramSha256) => Mechanism::ScramSha256,
            _ => Mechanism::ScramSha512,
        }
    }

    /// The Secrets that the spec references, each with its field path.
    pub fn secret_refs(&self) -> impl Iterator<Item = (&'static str, &SecretRef)> {
        let (tls, sasl) = (self.spec.tls.as_ref(), self.spec.sasl.as_ref());
        let oauth = sasl.and_then(|sasl| sasl.oauth.as_ref());
        let references = [
            ("tls.caSecretRef", tls.and_then(|tls| tls.ca_secret_ref.as_ref())),
            ("tls.clientSecretRef", tls.and_then(|tls| tls.client_secret_ref.as_ref())),
            ("sasl.secretRef", sasl.and_then(|sasl| sasl.secret_ref.as_ref())),
            ("sasl.oauth.secretRef", oauth.and_then(|oauth| oauth.secret_ref.as_ref())),
            ("sasl.oauth.caSecretRef", oauth.and_then(|oauth| oauth.ca_secret_ref.as_ref())),
        ];
        references.into_iter().filter_map(|(field, secret)| Some((field, secret?)))
    }

    pub fn ledger_topic(&self) -> &str {
        self.spec.ledger_topic.as_deref().unwrap_or(DEFAULT_LEDGER_TOPIC)
    }

    /// Finds the name of weir's own topic or transactional id that `resource` collides with or matches as a prefix.
    pub fn find_internal_resource(&self, resource: &ResourcePattern) -> Option<&str> {
        let internal_names: &[&str] = match resource.resource_type {
            ResourceType::Topic => &[self.ledger_topic(), &self.replay_log],
            ResourceType::TransactionalId => &[&self.replay_log],
            ResourceType::Group | ResourceType::Cluster => &[],
        };
        internal_names.iter().copied().find(|internal_name| {
            if resource.is_prefixed {
                internal_name.starts_with(&*resource.name)
            } else {
                topic_names_collide(internal_name, &resource.name)
            }
        })
    }

    /// Whether `name` equals or collides with the topic of the ledger or of the replay log.
    pub fn is_internal_topic(&self, name: &str) -> bool {
        [self.ledger_topic(), &self.replay_log].iter().any(|internal_name| topic_names_collide(internal_name, name))
    }

    pub fn grace_period(&self) -> SignedDuration {
        parse_duration(self.spec.grace_period.as_ref())
            .unwrap_or(SignedDuration::from_hours(24 * i64::from(self.is_production())))
    }

    pub fn sweep_interval(&self) -> SignedDuration {
        parse_duration(self.spec.sweep_interval.as_ref()).unwrap_or(SignedDuration::from_secs(30))
    }

    /// The replication factor of a stream that doesn't set `replicas`.
    pub fn default_replication_factor(&self) -> i32 {
        if self.is_production() { 3 } else { 1 }
    }

    /// The `min.insync.replicas` of a stream that doesn't set it. It is never so high that one broker restart stops
    /// writes.
    pub fn default_min_insync_replicas(&self, replication_factor: i32) -> i32 {
        if self.is_production() && replication_factor > 2 { 2 } else { 1 }
    }
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new(KafkaClusterSpec::default())
    }
}

/// Builds the name of the topic in which replays store their progress.
pub fn build_replay_log_name(ledger_topic: &str) -> String {
    format!("{ledger_topic}_replays")
}

fn parse_duration(duration: Option<&DurationString>) -> Option<SignedDuration> {
    duration?.parse_millis().ok().filter(|millis| *millis >= 0).map(SignedDuration::from_millis)
}

/// Splits `template` into the text before, between and after its placeholders, and returns whether `{namespace}` is
/// first. Returns `None` if a placeholder is missing or the template is ambiguous.
pub fn split_template(template: &str) -> Option<([&str; 3], bool)> {
    let is_namespace_first = template.find("{namespace}")? < template.find("{name}")?;
    let (first, second) = if is_namespace_first { ("{namespace}", "{name}") } else { ("{name}", "{namespace}") };
    let (prefix, rest) = template.split_once(first)?;
    let (separator, suffix) = rest.split_once(second)?;
    let is_unambiguous = !is_dns_label(&format!("a{separator}a")) && !separator.contains('{') && !suffix.contains('{');
    is_unambiguous.then_some(([prefix, separator, suffix], is_namespace_first))
}

/// Extracts the service account that `template` maps to `principal`.
fn parse_principal(template: &str, principal: &str) -> Option<ServiceAccountId> {
    let ([prefix, separator, suffix], is_namespace_first) = split_template(template)?;
    let inner = principal.strip_prefix(prefix)?.strip_suffix(suffix)?;
    let (namespace, name) = if is_namespace_first {
        inner.split_once(separator)?
    } else {
        inner.rsplit_once(separator).map(|(name, namespace)| (namespace, name))?
    };
    (is_dns_label(namespace) && name.split('.').all(is_dns_label)).then(|| ServiceAccountId::new(namespace, name))
}
