//! The local stack: Kafka and Kubernetes on free loopback ports, with no root and no Docker.

pub mod argo;
pub mod issuer;
pub mod java;
pub mod kafka;
pub mod kubernetes;
pub mod pki;
pub mod token_broker;
pub mod tools;

use std::sync::Arc;

use crate::process::Sandbox;
use anyhow::Result;
use kafka::{KafkaOptions, KafkaServers, Listener};
use kubernetes::ControlPlane;
use serde_json::{Value, json};
use tools::Tools;

use crate::admin::KafkaAdmin;
use crate::kube::KubeClient;

/// The operator's namespace.
pub const NAMESPACE: &str = "weir";

/// A running Kafka cluster and Kubernetes control plane, with a client for each.
pub struct Stack {
    pub kafka: KafkaServers,
    pub kubernetes: ControlPlane,
    pub kube: KubeClient,
    pub admin: KafkaAdmin,
    pub tools: Tools,
    pub sandbox: Arc<Sandbox>,
}

impl Stack {
    /// Starts a stack with weir's CRDs and `namespaces`. Its logs go to `.stack/logs/<name>`.
    pub fn start(name: &str, brokers: usize, namespaces: &[&str]) -> Result<Self> {
        Self::with_settings(name, brokers, namespaces, "")
    }

    /// Like [`Stack::start`], with additional `settings` for each broker.
    pub fn with_settings(name: &str, brokers: usize, namespaces: &[&str], settings: &str) -> Result<Self> {
        let tools = Tools::install()?;
        let sandbox = Arc::new(Sandbox::new(name)?);
        let mut kafka = KafkaServers::launch(&sandbox, &tools, "kafka", KafkaOptions::new(brokers, settings))?;
        let kubernetes = ControlPlane::start(&sandbox, &tools)?;
        let kube = kubernetes.client()?;
        kafka.wait_until_ready()?;
        install_crds(&kube, namespaces)?;
        kafka.apply_secrets(&kube, "weir")?;
        Ok(Self { admin: KafkaAdmin::connect(&kafka.superuser_connection())?, kafka, kubernetes, kube, tools, sandbox })
    }

    /// Restarts the stopped servers, and installs the CRDs if they were deleted.
    pub fn restore(&mut self) -> Result<()> {
        self.kubernetes.start_api_server()?;
        for id in 0..self.kafka.broker_count() {
            if self.kafka.pid(id).is_none() {
                self.kafka.start(id)?;
            }
        }
        if self.kube.check_crds_served().is_err() { install_crds(&self.kube, &[]) } else { Ok(()) }
    }

    /// Starts a second Kafka cluster, which stops when it is dropped.
    pub fn start_second_kafka(&self, name: &str, settings: &str) -> Result<KafkaServers> {
        self.start_second_kafka_with(name, KafkaOptions::new(1, settings))
    }

    pub fn start_second_kafka_with(&self, name: &str, options: KafkaOptions<'_>) -> Result<KafkaServers> {
        let mut kafka = KafkaServers::launch(&self.sandbox, &self.tools, name, options)?;
        kafka.wait_until_ready().map(|()| kafka)
    }

    /// The spec of a Production KafkaCluster for the stack's Kafka, over SASL_SSL.
    pub fn build_production_cluster(&self) -> Value {
        json!({
            "bootstrapServers": self.kafka.addresses(Listener::SaslTls),
            "tls": {"caSecretRef": {"name": "kafka-ca"}},
            "sasl": {"mechanism": "SCRAM-SHA-512", "secretRef": {"name": "weir-admin"}},
        })
    }
}

/// Installs weir's CRDs, and creates weir's namespace and `namespaces`.
pub fn install_crds(kube: &KubeClient, namespaces: &[&str]) -> Result<()> {
    let crds = crate::process::run_for_stdout(crate::binary::build_weir_command().arg("crds"))?;
    kube.install_crds(&crds, &[namespaces, &[NAMESPACE]].concat())
}

/// The spec of a Development KafkaCluster for `kafka`, over plaintext.
pub fn build_development_cluster(kafka: &KafkaServers) -> Value {
    json!({"bootstrapServers": kafka.addresses(Listener::Plaintext), "environment": "Development"})
}

/// `base` with its top-level fields replaced by those of `overrides`. A null removes the field.
pub fn merge_fields(base: &Value, overrides: Value) -> Value {
    let fields = [base.clone(), overrides]
        .into_iter()
        .filter_map(|value| if let Value::Object(fields) = value { Some(fields) } else { None });
    let mut merged: serde_json::Map<String, Value> = fields.flatten().collect();
    merged.retain(|_, value| !value.is_null());
    merged.into()
}
