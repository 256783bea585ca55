//! Resolves a command's Kafka connection, from a KafkaCluster in the current kube context or from a client config file.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use weir_core::config::cluster::{Cluster, DEFAULT_LEDGER_TOPIC};
use weir_core::config::policy::Policy;
use weir_core::domain::{Kind, Principal};
use weir_core::engine::cluster_config_cache::ClusterConfigCache;
use weir_core::validation::parse;
use weir_crds::{ClusterStatus, DEFAULT_CLUSTER};
use weir_kafka::{ConnectionConfig, KafkaSession, LedgerTopic};

use super::client_config::read_client_config;
use weir_controller::kubernetes::{self, SecretCache, build_api, call_with_timeout, format_api_error};

/// The bytes of record batches that a command reads to count records. What it doesn't reach is an upper bound.
pub const SCAN_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct KafkaArgs {
    /// The name of the KafkaCluster in the current kube context
    #[arg(long, default_value = DEFAULT_CLUSTER, value_name = "NAME")]
    pub cluster: String,
    /// The operator's namespace, which contains the KafkaCluster's Secrets
    #[arg(long, default_value = "weir", env = "WEIR_NAMESPACE", value_name = "NAMESPACE")]
    operator_namespace: String,
    /// Connect with this Java client.properties or kcat (librdkafka) file, without Kubernetes
    #[arg(long, value_name = "FILE")]
    pub kafka_config: Option<PathBuf>,
    /// With --kafka-config, the ledger topic [default: _weir_ledger]
    #[arg(long, value_name = "TOPIC", requires = "kafka_config")]
    ledger_topic: Option<String>,
}

/// The connection settings of a Kafka cluster, and its configuration in Kubernetes.
pub struct KafkaEndpoint {
    pub connection: ConnectionConfig,
    pub ledger_topic: String,
    /// The KafkaCluster and the StreamPolicies. Empty with `--kafka-config`.
    pub cluster_configs: ClusterConfigCache,
    /// The principal that the operator authenticates as. `None` with `--kafka-config`.
    pub operator_principal: Option<Principal>,
}

impl KafkaEndpoint {
    pub async fn connect(&self) -> anyhow::Result<KafkaSession> {
        let topic = LedgerTopic { name: self.ledger_topic.clone(), min_replication_factor: 1, has_sentinel_acl: true };
        KafkaSession::connect(self.connection.clone(), topic).await.context("can't connect to Kafka")
    }
}

impl KafkaArgs {
    /// `declared` is the KafkaCluster in the input manifests. With `--kafka-config`, its ledger topic is the default
    /// for `--ledger-topic`.
    pub async fn resolve_endpoint(&self, declared: Option<&Cluster>) -> anyhow::Result<KafkaEndpoint> {
        let Some(path) = &self.kafka_config else { return self.read_cluster().await };
        let ledger =
            self.ledger_topic.as_deref().or(declared.map(Cluster::ledger_topic)).unwrap_or(DEFAULT_LEDGER_TOPIC);
        Ok(KafkaEndpoint {
            connection: read_client_config(path)?,
            ledger_topic: ledger.to_owned(),
            cluster_configs: ClusterConfigCache::default(),
            operator_principal: None,
        })
    }

    async fn read_cluster(&self) -> anyhow::Result<KafkaEndpoint> {
        let client = kubernetes::create_client().await?;
        let kind = Kind::KafkaCluster;
        let raw = call_with_timeout(build_api(&client, kind, "").get(&self.cluster))
            .await
            .map_err(|error| anyhow!(format_api_error(&error)));
        let (manifest, status) = raw
            .context("can't read the KafkaCluster; select one with --cluster, or use --kafka-config")?
            .into_manifest_and_status::<ClusterStatus>(kind);
        let spec = status.accepted.clone().map_or_else(|| parse::parse_spec(&manifest), Ok);
        let cluster = Cluster::new(spec.map_err(|finding| anyhow!("{finding}"))?);
        let (mut secrets, mut catalog) = (SecretCache::new(&self.operator_namespace), ClusterConfigCache::default());
        for (_, secret) in cluster.secret_refs() {
            let lookup = call_with_timeout(
                Api::<Secret>::namespaced(client.clone(), &self.operator_namespace).get_opt(&secret.name),
            )
            .await;
            lookup
                .map_err(|error| anyhow!("{}; use --kafka-config with your own credentials", format_api_error(&error)))?
                .into_iter()
                .for_each(|secret| secrets.insert(secret));
        }
        catalog.put_cluster(manifest, status);
        for raw in kubernetes::list_objects(&client, Kind::StreamPolicy, "").await? {
            let (manifest, status) = raw.into_manifest_and_status(Kind::StreamPolicy);
            catalog.put_policy(manifest, status, jiff::Timestamp::now());
        }
        let target = kubernetes::build_session_config(&cluster, &Policy::built_in(), &secrets)
            .map_err(|missing| anyhow!("{missing}, or set --operator-namespace"))?;
        let operator_principal = target.resolve_principal().await?;
        Ok(KafkaEndpoint {
            connection: target.connection,
            ledger_topic: target.ledger_topic.name,
            cluster_configs: catalog,
            operator_principal,
        })
    }
}
