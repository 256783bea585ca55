//! Collects consumer lag and DLQ offsets on a connection separate from the control loop's, and serves the metrics and
//! health endpoints.

mod metrics;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use jiff::Timestamp;
use weir_core::monitoring::{LagMonitor, LagSample, LagTarget, OffsetResponses, find_health_issues, list_lag_targets};
use weir_kafka::AdminClient;

use crate::state::{ClusterContext, StateHandle, lock_mutex};

/// How often to poll an engine that has not loaded its ledger yet.
const ENGINE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The bytes of record batches that one round reads from one cluster. What it doesn't reach is an upper bound.
const SCAN_BYTES_PER_ROUND: usize = 8 << 20;

/// The latest lag snapshot of each cluster, by cluster name.
#[derive(Clone, Default)]
pub struct LagSnapshots(Arc<Mutex<HashMap<String, Arc<LagSnapshot>>>>);

/// The result of one lag collection.
struct LagSnapshot {
    samples: Vec<LagSample>,
    collection_duration: Duration,
}

/// Removes a cluster's snapshot when its collector task ends.
struct SnapshotGuard {
    snapshots: LagSnapshots,
    cluster_name: String,
}

impl Drop for SnapshotGuard {
    fn drop(&mut self) {
        lock_mutex(&self.snapshots.0).remove(&self.cluster_name);
    }
}

/// Runs one collector task for each cluster, which publishes to `snapshots` once per sweep interval.
pub async fn collect_lag(state: StateHandle, snapshots: LagSnapshots) {
    let start_collector = |cluster: ClusterContext| {
        collect_cluster_lag(SnapshotGuard { snapshots: snapshots.clone(), cluster_name: cluster.name.clone() }, cluster)
    };
    state.run_per_cluster(start_collector).await;
}

async fn collect_cluster_lag(guard: SnapshotGuard, ClusterContext { name, target, engine }: ClusterContext) {
    let (mut client, mut monitor) = (None, LagMonitor::default());
    loop {
        let start = Instant::now();
        let engine_state = engine.read(|engine| {
            engine.is_open().then(|| (engine.ownership_index().to_snapshot(), engine.cluster().clone()))
        });
        let Some((records, cluster)) = engine_state else {
            lock_mutex(&guard.snapshots.0).remove(&name);
            tokio::time::sleep(ENGINE_POLL_INTERVAL).await;
            continue;
        };
        let lag_targets = list_lag_targets(&records, &cluster);
        drop(records);
        if client.is_none() && !lag_targets.is_empty() {
            client = AdminClient::new(&target.connection).ok();
        }
        let samples = match &client {
            Some(client) => take_samples(client, lag_targets, &mut monitor).await,
            None => Vec::new(),
        };
        engine.update_and_wake(|engine, now| engine.set_health_issues(find_health_issues(&samples, now)));
        tracing::debug!(cluster = name, groups = samples.len(), "lag is collected");
        lock_mutex(&guard.snapshots.0)
            .insert(name.clone(), Arc::new(LagSnapshot { samples, collection_duration: start.elapsed() }));
        tokio::time::sleep(cluster.sweep_interval().unsigned_abs()).await;
    }
}

async fn take_samples(client: &AdminClient, targets: Vec<LagTarget>, monitor: &mut LagMonitor) -> Vec<LagSample> {
    let list_queries = |responses: &OffsetResponses| {
        targets.iter().flat_map(|target| target.list_pending_queries(responses)).collect()
    };
    let responses = client.run_dependent_queries(list_queries).await;
    let scans = client.scan_ranges(&monitor.start_round(&targets, &responses), SCAN_BYTES_PER_ROUND).await;
    monitor.finish_round(targets, &responses, &scans, Timestamp::now())
}

/// Serves `/metrics`, `/healthz` and `/readyz`. Neither probe depends on Kafka or on leadership.
pub async fn serve_metrics(
    listener: TcpListener,
    state: StateHandle,
    snapshots: LagSnapshots,
    is_ready: Arc<AtomicBool>,
) -> anyhow::Result<()> {
    const OPENMETRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let handle_metrics = async move || match metrics::render_metrics(&state, &snapshots) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, OPENMETRICS_CONTENT_TYPE)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let handle_readiness =
        async move || if is_ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let app = Router::new()
        .route("/metrics", get(handle_metrics))
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(handle_readiness));
    listener.set_nonblocking(true)?;
    Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await?)
}
