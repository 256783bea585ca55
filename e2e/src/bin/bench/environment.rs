//! A fresh stack with a running operator, and watches that record when objects become Ready.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use weir_e2e::http_client::http_get;
use weir_e2e::operator::Operator;
use weir_e2e::process::find_free_port;
use weir_e2e::runtime::block_on;
use weir_e2e::stack::{Stack, build_development_cluster};

use crate::workload::{BenchmarkObject, NAMESPACE, build_streams};

/// The number of requests that the client has in flight.
pub const CONCURRENCY: usize = 16;

/// An object's kind and name, with the generation that was applied.
pub type AppliedGeneration = ((String, String), i64);

/// The servers and the operator of one measurement.
pub struct BenchmarkEnvironment {
    pub weir: Option<Operator>,
    pub stack: Stack,
    /// The KafkaCluster's spec.
    pub cluster: Value,
    metrics_address: String,
    ready_generations: watch::Sender<HashMap<(String, String), i64>>,
    watches: Vec<JoinHandle<()>>,
}

impl BenchmarkEnvironment {
    /// Starts an environment with one broker, over plaintext.
    pub fn start() -> Result<Self> {
        let stack = Stack::start("bench", 1, &[NAMESPACE])?;
        Self::with_stack(build_development_cluster(&stack.kafka), stack)
    }

    /// Warms up Kafka and the API server with 50 streams.
    pub fn with_stack(cluster: Value, stack: Stack) -> Result<Self> {
        let metrics = format!("127.0.0.1:{}", find_free_port());
        let mut environment = Self {
            weir: None,
            stack,
            cluster,
            metrics_address: metrics,
            ready_generations: Default::default(),
            watches: Vec::new(),
        };
        environment.start_weir(&[])?;
        environment.stack.kube.cluster("default").apply(&environment.cluster)?.wait_until_ready()?;
        ["EventStream", "EventSubscription"]
            .iter()
            .try_for_each(|kind| environment.watch(weir_crds::API_VERSION, kind))?;
        environment.time_until_ready(&build_streams("warm", 50)).map(|_| environment)
    }

    pub fn start_weir(&mut self, args: &[&str]) -> Result<()> {
        let args = [&["--metrics-address", &self.metrics_address], args].concat();
        self.weir = Some(Operator::start(&self.stack.sandbox, &self.stack.kube, &args)?);
        Ok(())
    }

    pub fn stop_weir(&mut self) -> Result<()> {
        self.weir.take().context("weir isn't running")?.process.stop(Signal::SIGTERM).map(drop)
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.weir.as_ref().context("weir isn't running")?.id())
    }

    pub fn scrape_metrics(&self) -> Result<String> {
        http_get(&self.metrics_address, "/metrics")
    }

    pub fn watch(&mut self, version: &str, kind: &'static str) -> Result<()> {
        let events = watcher(self.stack.kube.api_for_version(version, kind, NAMESPACE), watcher::Config::default())
            .default_backoff()
            .applied_objects();
        let ready = self.ready_generations.clone();
        self.watches.push(weir_e2e::runtime::spawn(events.for_each(move |object| {
            for object in object.iter().filter(|object| object.data["status"]["conditions"][0]["status"] == "True") {
                let generation = object.data["status"]["observedGeneration"].as_i64().unwrap_or_default();
                ready.send_modify(|ready| _ = ready.insert((kind.to_owned(), object.name_any()), generation));
            }
            std::future::ready(())
        })));
        Ok(())
    }

    pub async fn apply(&self, manifests: impl IntoIterator<Item = Value>) -> Result<Vec<AppliedGeneration>> {
        let apply = async |manifest: Value| {
            let get_text = |path| manifest.pointer(path).and_then(Value::as_str).unwrap_or_default();
            let (kind, name, params) =
                (get_text("/kind"), get_text("/metadata/name"), PatchParams::apply("bench").force());
            let stored = self
                .stack
                .kube
                .api_for_version(get_text("/apiVersion"), kind, NAMESPACE)
                .patch(name, &params, &Patch::Apply(&manifest))
                .await?;
            anyhow::Ok(((kind.to_owned(), name.to_owned()), stored.metadata.generation.unwrap_or_default()))
        };
        futures::stream::iter(manifests).map(apply).buffered(CONCURRENCY).try_collect().await
    }

    pub async fn wait_until_ready(&self, applied: &[AppliedGeneration]) -> Result<()> {
        let (mut ready, mut pending) = (self.ready_generations.subscribe(), applied.iter().peekable());
        let all_ready = ready.wait_for(|ready| {
            while pending
                .next_if(|(id, generation)| ready.get(id).is_some_and(|observed| observed >= generation))
                .is_some()
            {}
            pending.peek().is_none()
        });
        tokio::time::timeout(Duration::from_secs(600), all_ready).await.context("timed out waiting for Ready")??;
        Ok(())
    }

    pub async fn apply_and_wait(&self, items: &[BenchmarkObject]) -> Result<()> {
        self.wait_until_ready(&self.apply(items.iter().map(BenchmarkObject::to_manifest)).await?).await
    }

    /// Applies `items`, and returns the time until all are Ready.
    pub fn time_until_ready(&self, items: &[BenchmarkObject]) -> Result<Duration> {
        block_on(measure_duration(self.apply_and_wait(items)))
    }
}

pub async fn measure_duration(operation: impl Future<Output = Result<()>>) -> Result<Duration> {
    let start = Instant::now();
    operation.await.map(|()| start.elapsed())
}

impl Drop for BenchmarkEnvironment {
    fn drop(&mut self) {
        self.watches.iter().for_each(JoinHandle::abort);
    }
}
