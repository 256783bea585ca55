//! `KafkaCluster`: the connection to one Kafka cluster, and the mapping from service accounts to its principals.

use kube::CustomResource;

use crate::{ClusterStatus, DurationString, api_enums, api_types};

api_types! {
    /// The connection to one Kafka cluster, and weir's configuration for it.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "KafkaCluster", status = "ClusterStatus")]
    #[kube(shortname = "kc", category = "weir", derive = "PartialEq")]
    #[kube(doc = "A Kafka cluster on which weir manages streams. Created by the platform team.")]
    pub struct KafkaClusterSpec {
        /// The bootstrap brokers, each as host:port.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1))]
        pub bootstrap_servers: Vec<String>,
        /// Connect over TLS. `tls: {}` trusts the system's root certificates. Required in Production.
        #[serde(deserialize_with = "crate::deserialize_null_as_some_default")]
        pub tls: Option<Tls>,
        /// Authenticate with SASL: a user name and password, an OAuth token, or AWS IAM.
        pub sasl: Option<Sasl>,
        /// Production (the default) or Development. Development allows plaintext connections and replication factor 1.
        pub environment: Option<Environment>,
        /// The name of the StreamPolicy that applies to this cluster. Default: the built-in standard. While the policy
        /// is missing, the webhook returns warnings and new changes are not applied.
        pub policy: Option<String>,
        /// The template that maps a service account to a Kafka principal. It must map different service accounts to
        /// different principals. Default: `User:{namespace}.{name}`.
        pub principal_template: Option<String>,
        /// Existing principals, which override `principalTemplate` for their service accounts.
        pub principals: Vec<PrincipalOverride>,
        /// Managed (the default), or External if another system manages authorization. With External, weir manages only
        /// topics, and neither creates nor deletes ACLs.
        pub acls: Option<AclManagement>,
        /// Principals, such as `User:on-call`, that may read the dead-letter queues of every stream without `pii:
        /// true`.
        pub dead_letter_readers: Vec<String>,
        /// How long the ACLs and topics of a deleted object remain unchanged. Default: 24h; in Development 0s.
        pub grace_period: Option<DurationString>,
        /// The interval between sweeps. A sweep compares every managed topic and ACL with Kafka. Default: 30s.
        pub sweep_interval: Option<DurationString>,
        /// The compacted topic in which weir records the resources that it owns. Two installations that share a Kafka
        /// cluster need different ledger topics. Default: `_weir_ledger`.
        pub ledger_topic: Option<String>,
        /// The bootstrap brokers in the Secret of each KafkaAccount, each as host:port, on a listener that accepts
        /// SCRAM. Default: `bootstrapServers`.
        pub client_bootstrap_servers: Vec<String>,
    }

    /// TLS configuration. Every referenced Secret is in the operator's namespace.
    pub struct Tls {
        /// The Secret whose `ca.crt` is the CA of the brokers' certificates. Default: the system's root certificates.
        pub ca_secret_ref: Option<SecretRef>,
        /// For mutual TLS, the Secret with weir's client certificate and key in `tls.crt` and `tls.key`.
        pub client_secret_ref: Option<SecretRef>,
    }

    /// SASL configuration.
    pub struct Sasl {
        /// The SASL mechanism: SCRAM-SHA-512, SCRAM-SHA-256, PLAIN, OAUTHBEARER or AWS_MSK_IAM. PLAIN requires TLS.
        pub mechanism: SaslMechanism,
        /// For SCRAM and PLAIN, the Secret in the operator's namespace with the keys `username` and `password`.
        pub secret_ref: Option<SecretRef>,
        /// For OAUTHBEARER, the origin of the token: `tokenEndpoint` and `secretRef`, or `serviceAccountToken`.
        pub oauth: Option<OAuth>,
        /// For AWS_MSK_IAM, the cluster's region. The credentials come from the operator's pod: IRSA, EKS Pod Identity
        /// or environment variables.
        pub aws: Option<Aws>,
    }

    /// OAUTHBEARER configuration. Every referenced Secret is in the operator's namespace.
    pub struct OAuth {
        /// The URL of the issuer's token endpoint, for the client credentials grant. It must be https:// in Production.
        pub token_endpoint: Option<String>,
        /// With `tokenEndpoint`, the Secret with the keys `clientId` and `clientSecret`.
        pub secret_ref: Option<SecretRef>,
        /// With `tokenEndpoint`, the scopes to request, separated by spaces.
        pub scope: Option<String>,
        /// With `tokenEndpoint`, the Secret whose `ca.crt` is the CA of the issuer's certificate. Default: the system's
        /// root certificates and `tls.caSecretRef`.
        pub ca_secret_ref: Option<SecretRef>,
        /// `serviceAccountToken: {}` uses the token that the chart projects into the operator's pod for Kafka's
        /// audience.
        #[serde(deserialize_with = "crate::deserialize_null_as_some_default")]
        pub service_account_token: Option<ServiceAccountToken>,
    }

    /// The operator's projected service account token. It has no fields, because the chart sets its path and audience.
    pub struct ServiceAccountToken {}

    /// AWS_MSK_IAM configuration.
    pub struct Aws {
        /// The AWS region of the MSK cluster, such as `eu-west-1`.
        pub region: String,
    }

    /// A reference to a Secret in the operator's namespace.
    pub struct SecretRef {
        /// The name of the Secret.
        pub name: String,
    }

    /// A mapping from a service account to an existing Kafka principal.
    pub struct PrincipalOverride {
        /// The namespace of the service account.
        pub namespace: String,
        /// The name of the service account.
        pub service_account: String,
        /// The principal exactly as the broker derives it, such as `User:CN=billing,O=Acme`.
        pub principal: String,
    }
}

api_enums! {
    #[derive(Default)]
    pub enum Environment {
        #[default]
        Production,
        Development,
    }

    #[derive(Default)]
    pub enum AclManagement {
        #[default]
        Managed,
        External,
    }

    #[derive(Default)]
    pub enum Mechanism {
        #[default]
        #[serde(rename = "SCRAM-SHA-512")]
        ScramSha512,
        #[serde(rename = "SCRAM-SHA-256")]
        ScramSha256,
        #[serde(rename = "PLAIN")]
        Plain,
    }

    #[derive(Default)]
    pub enum SaslMechanism {
        #[default]
        #[serde(rename = "SCRAM-SHA-512")]
        ScramSha512,
        #[serde(rename = "SCRAM-SHA-256")]
        ScramSha256,
        #[serde(rename = "PLAIN")]
        Plain,
        #[serde(rename = "OAUTHBEARER")]
        OAuthBearer,
        #[serde(rename = "AWS_MSK_IAM")]
        AwsMskIam,
    }
}

impl SaslMechanism {
    /// The value of `sasl.mechanism` in a Kafka client's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::ScramSha512 => Mechanism::ScramSha512.name(),
            Self::ScramSha256 => Mechanism::ScramSha256.name(),
            Self::Plain => Mechanism::Plain.name(),
            Self::OAuthBearer => "OAUTHBEARER",
            Self::AwsMskIam => "AWS_MSK_IAM",
        }
    }
}

impl Mechanism {
    /// The value of `sasl.mechanism` in a Kafka client's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::Plain => "PLAIN",
        }
    }
}
