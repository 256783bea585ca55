//! The in-memory state of this replica: cluster configs, one engine per referenced KafkaCluster, and the replays.
//!
//! The control loop writes it, and the other modules read it. Its lock is acquired before an engine's lock, and is
//! never held across an await.

mod leadership;
mod metrics;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
pub use leadership::{Leadership, LeadershipState};
pub use metrics::{CLUSTER_LABEL, Metrics};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use weir_core::domain::{Manifest, ObjectId};
use weir_core::engine::cluster_config_cache::ClusterConfigCache;
use weir_core::engine::{Engine, KubernetesWrite};
use weir_crds::ReplayStatus;

use crate::kubernetes::KafkaSessionConfig;

/// A cloneable handle to the state that the control loop, the webhook, monitoring and replays share.
#[derive(Clone)]
pub struct StateHandle {
    shared: Arc<Mutex<SharedState>>,
    /// Notifies receivers when the leadership, a connection target or a replay changes.
    changes: watch::Sender<()>,
    pub write_sender: mpsc::UnboundedSender<KubernetesWrite>,
    pub leadership: Leadership,
    pub metrics: Metrics,
}

/// The part of the state that the lock protects.
#[derive(Default)]
pub struct SharedState {
    pub cluster_configs: ClusterConfigCache,
    pub engines: HashMap<String, Arc<SharedEngine>>,
    /// The connection target of each KafkaCluster whose spec and Secrets are usable.
    pub targets: HashMap<String, KafkaSessionConfig>,
    pub replays: BTreeMap<ObjectId, (Manifest, ReplayStatus)>,
}

/// The inputs of a per-cluster background task, such as lag monitoring or replays.
pub struct ClusterContext {
    pub name: String,
    pub target: KafkaSessionConfig,
    pub engine: Arc<SharedEngine>,
}

/// An engine behind a lock, and the channel for its Kubernetes writes.
pub struct SharedEngine {
    engine: Mutex<Engine>,
    write_sender: mpsc::UnboundedSender<KubernetesWrite>,
    /// Wakes the engine's driver when there may be new work.
    pub driver_wakeup: Notify,
}

impl StateHandle {
    /// Returns the state, and the receiver of the statuses and Events to write to Kubernetes.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<KubernetesWrite>) {
        let (write_sender, write_receiver) = mpsc::unbounded_channel();
        let state = Self {
            shared: Arc::default(),
            changes: watch::Sender::new(()),
            write_sender,
            leadership: Leadership::default(),
            metrics: Metrics::default(),
        };
        (state, write_receiver)
    }

    pub fn lock(&self) -> MutexGuard<'_, SharedState> {
        lock_mutex(&self.shared)
    }

    /// Calls `update` under the lock, and notifies the receivers from [`Self::changes`].
    pub fn update_and_notify(&self, update: impl FnOnce(&mut SharedState)) {
        update(&mut self.lock());
        self.notify_changes();
    }

    /// Notifies the receivers from [`Self::changes`].
    pub fn notify_changes(&self) {
        self.changes.send_replace(());
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Runs one task from `create_task` per cluster while this replica is the leader. Restarts the task when the term
    /// or the cluster's connection target changes.
    pub async fn run_per_cluster<F: Future<Output = ()> + Send + 'static>(
        &self,
        create_task: impl Fn(ClusterContext) -> F,
    ) {
        let (mut changes, mut running_tasks) =
            (self.changes(), HashMap::<String, (Option<u64>, KafkaSessionConfig, JoinSet<()>)>::new());
        loop {
            {
                let (shared_state, current_term) = (self.lock(), self.leadership.term());
                running_tasks.retain(|name, (term, target, _)| {
                    *term == current_term && shared_state.targets.get(name) == Some(target)
                });
                for (name, target) in shared_state.targets.iter().filter(|_| current_term.is_some()) {
                    if let Some(engine) = shared_state.engines.get(name).filter(|_| !running_tasks.contains_key(name)) {
                        let context =
                            ClusterContext { name: name.clone(), target: target.clone(), engine: engine.clone() };
                        running_tasks.insert(
                            name.clone(),
                            (current_term, target.clone(), JoinSet::from_iter([create_task(context)])),
                        );
                    }
                }
            }
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}

impl SharedEngine {
    pub fn new(engine: Engine, write_sender: mpsc::UnboundedSender<KubernetesWrite>) -> Arc<Self> {
        Arc::new(Self { engine: Mutex::new(engine), write_sender, driver_wakeup: Notify::new() })
    }

    pub fn read<T>(&self, read: impl FnOnce(&Engine) -> T) -> T {
        read(&lock_mutex(&self.engine))
    }

    /// Calls `update` with the engine and the current time, then forwards the engine's pending Kubernetes writes.
    pub fn update<T>(&self, update: impl FnOnce(&mut Engine, Timestamp) -> T) -> T {
        let (mut engine, now) = (lock_mutex(&self.engine), Timestamp::now());
        let result = update(&mut engine, now);
        for write in engine.take_kubernetes_writes(now) {
            // The receiver is dropped only at process exit.
            let _ = self.write_sender.send(write);
        }
        result
    }

    /// Calls [`Self::update`] and wakes the driver. For callers other than the driver.
    pub fn update_and_wake(&self, update: impl FnOnce(&mut Engine, Timestamp)) {
        self.update(update);
        self.driver_wakeup.notify_one();
    }
}

/// Locks `mutex`, ignoring poisoning, which can't occur because a panic terminates the process.
pub fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
