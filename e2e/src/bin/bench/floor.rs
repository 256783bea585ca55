//! The floor: the same objects, Admin calls and status writes as weir's, sent directly. It reads nothing first, writes
//! no ledger and waits for no watch.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use weir_core::config::cluster::Cluster;
use weir_core::desired::build_desired_state;
use weir_core::domain::topic_config::RETENTION_MS;
use weir_core::domain::{Change, DesiredState, DesiredTopic, Manifest, NewTopic, ObjectId};
use weir_core::ledger::OwnershipIndex;
use weir_core::ledger::{LedgerEntry, OwnershipRecord};
use weir_crds::TopicRole;
use weir_e2e::admin::KafkaAdmin;

use crate::environment::{AppliedGeneration, BenchmarkEnvironment, CONCURRENCY};
use crate::workload::{BenchmarkObject, NAMESPACE};

/// The number of objects in each Admin request.
const BATCH_SIZE: usize = 250;

pub struct Floor {
    admin: KafkaAdmin,
    cluster: Cluster,
    /// The streams that subscriptions read.
    sources: OwnershipIndex,
    /// A status that weir has written, so that the floor's statuses have the same size.
    status: String,
}

impl Floor {
    pub fn new(environment: &BenchmarkEnvironment) -> Result<Self> {
        let (kafka, status) =
            (&environment.stack.kafka, environment.stack.kube.stream(NAMESPACE, "warm0").get()?["status"].take());
        let connection = if environment.cluster["sasl"].is_null() {
            kafka.superuser_connection()
        } else {
            kafka.sasl_ssl_connection("weir")
        };
        let (broker, cluster) =
            (KafkaAdmin::connect(&connection)?, Cluster::new(serde_json::from_value(environment.cluster.clone())?));
        broker.get_topic_config(&crate::workload::format_topic_name("warm0"), RETENTION_MS)?;
        Ok(Self { admin: broker, cluster, sources: OwnershipIndex::default(), status: status.to_string() })
    }

    pub fn add_source_stream(&mut self, stream: &BenchmarkObject) -> Result<()> {
        let (object, desired) = (parse_item(stream), self.build_desired_state(stream)?);
        let record = OwnershipRecord::from_desired_state(object.manifest.id, require_parsed(object.spec)?, desired);
        self.sources.apply_entry(LedgerEntry::Record(object.key, Some(record.into())));
        Ok(())
    }

    pub fn build_desired_state(&self, item: &BenchmarkObject) -> Result<DesiredState> {
        Ok(build_desired_state(&require_parsed(parse_item(item).spec)?, NAMESPACE, &self.cluster, &self.sources))
    }

    /// Writes each batch's statuses while it creates the next batch.
    pub async fn create(
        &self,
        environment: &BenchmarkEnvironment,
        items: &[BenchmarkObject],
    ) -> Result<Vec<AppliedGeneration>> {
        let (mut all, mut created) = (Vec::new(), Vec::new());
        for batch in items.chunks(BATCH_SIZE) {
            created =
                tokio::try_join!(self.create_batch(environment, batch), self.write_statuses(environment, &created))?.0;
            all.extend(created.clone());
        }
        self.write_statuses(environment, &created).await.map(|()| all)
    }

    pub async fn edit_retention(
        &self,
        environment: &BenchmarkEnvironment,
        item: &BenchmarkObject,
    ) -> Result<Vec<AppliedGeneration>> {
        let applied = environment.apply([item.to_manifest()]).await?;
        let affected_topics =
            self.build_desired_state(item)?.topics.into_iter().filter(|topic| topic.role != TopicRole::DeadLetter);
        let set_retention = |topic: DesiredTopic| Change::AlterTopicConfigs {
            config: [(RETENTION_MS.to_owned(), topic.config.get(RETENTION_MS).cloned())].into(),
            topic: topic.name,
        };
        self.admin.apply_changes_async(&Vec::from_iter(affected_topics.map(set_retention))).await?;
        self.write_statuses(environment, &applied).await.map(|()| applied)
    }

    /// Waits until the broker reports the ACLs of `item`. It applies the metadata log in order, so it then has all
    /// earlier changes too.
    pub async fn wait_for_propagation(&self, item: &BenchmarkObject) -> Result<()> {
        self.admin
            .wait_for_propagation(&Vec::from_iter(
                self.build_desired_state(item)?.acls.into_iter().map(Change::CreateAcl),
            ))
            .await
    }

    async fn create_batch(
        &self,
        environment: &BenchmarkEnvironment,
        items: &[BenchmarkObject],
    ) -> Result<Vec<AppliedGeneration>> {
        let applied = environment.apply(items.iter().map(BenchmarkObject::to_manifest)).await?;
        let desired_states = items.iter().map(|item| self.build_desired_state(item)).collect::<Result<Vec<_>>>()?;
        let (topics, acls): (Vec<_>, Vec<_>) =
            desired_states.into_iter().map(|desired| (desired.topics, desired.acls)).unzip();
        let new = |DesiredTopic { name, partition_count: partitions, replication_factor: replicas, config, .. }| {
            Change::CreateTopic(NewTopic {
                name,
                partition_count: partitions,
                replication_factor: replicas,
                config,
                replaced_topic_id: None,
            })
        };
        self.admin.send_changes(&Vec::from_iter(topics.into_iter().flatten().map(new))).await?;
        self.admin
            .apply_changes_async(&Vec::from_iter(acls.into_iter().flatten().map(Change::CreateAcl)))
            .await
            .map(|()| applied)
    }

    async fn write_statuses(&self, environment: &BenchmarkEnvironment, applied: &[AppliedGeneration]) -> Result<()> {
        let write = async |((kind, name), generation): AppliedGeneration| {
            let mut status: Value = serde_json::from_str(&self.status.replace("warm0", &name))?;
            status["observedGeneration"] = generation.into();
            let (api, patch) = (environment.stack.kube.api(&kind, NAMESPACE), Patch::Merge(json!({"status": status})));
            anyhow::Ok(api.patch_status(&name, &PatchParams::default(), &patch).await.map(drop)?)
        };
        futures::stream::iter(applied.to_vec()).map(write).buffer_unordered(CONCURRENCY).try_collect().await
    }
}

fn parse_item(item: &BenchmarkObject) -> weir_core::domain::ManagedObject {
    let id = ObjectId { kind: item.kind, namespace: NAMESPACE.to_owned(), name: item.name.clone() };
    weir_core::validation::parse::parse_object(Manifest::new(id, item.spec.to_string()))
}

fn require_parsed<T>(spec: Result<T, Box<weir_core::domain::Finding>>) -> Result<T> {
    spec.map_err(|finding| anyhow::anyhow!("{finding}"))
}
