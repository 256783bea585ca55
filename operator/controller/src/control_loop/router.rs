//! Routes watch events to the engines, and starts one driver per KafkaCluster once every watch has completed its
//! initial list.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use weir_core::domain::{Kind, Manifest, ObjectId, Reason};
use weir_core::engine::{Engine, KubernetesWrite};
use weir_core::status::ConditionUpdate;
use weir_core::validation::parse;

use super::driver::DriverHandle;

use crate::kubernetes::{self, RawObject, SecretCache, build_api};
use crate::state::{LeadershipState, SharedEngine, StateHandle};

/// Owns the watches and the drivers, and applies each watch event to the shared state.
pub struct WatchRouter {
    client: Client,
    kubernetes_id: String,
    state: StateHandle,

    events: SelectAll<BoxStream<'static, RouterEvent>>,
    object_watches: HashMap<Kind, WatchState<ObjectId>>,
    /// Identifies each Secret by its name.
    secret_watch: WatchState<String>,
    secrets: SecretCache,
    /// The name of the KafkaCluster whose engine holds each object.
    cluster_by_object: HashMap<ObjectId, String>,
    drivers: HashMap<String, DriverHandle>,
}

enum RouterEvent {
    Object(Kind, Box<Event<RawObject>>),
    Secret(Box<Event<Secret>>),
}

/// The objects of one watch, tracked to detect the deletions that happened while the watch was disconnected.
struct WatchState<Id> {
    known_ids: HashSet<Id>,
    /// During a relist, the known objects that it has not returned yet. They count as deleted only when it completes.
    unlisted_ids: HashSet<Id>,
    is_synced: bool,
}

impl<Id: Clone + Eq + Hash> WatchState<Id> {
    fn new() -> Self {
        Self { known_ids: HashSet::new(), unlisted_ids: HashSet::new(), is_synced: false }
    }

    /// Applies `event`. Returns the created or updated object, and the IDs of the deleted objects.
    fn apply_event<K>(&mut self, event: Event<K>, get_id: impl Fn(&K) -> Id) -> (Option<K>, Vec<Id>) {
        let (upserted, deleted_ids) = match event {
            Event::Init => {
                self.unlisted_ids.clone_from(&self.known_ids);
                (None, Vec::new())
            }
            Event::Apply(object) | Event::InitApply(object) => {
                self.unlisted_ids.remove(&get_id(&object));
                self.known_ids.insert(get_id(&object));
                (Some(object), Vec::new())
            }
            Event::Delete(object) => (None, vec![get_id(&object)]),
            Event::InitDone => {
                self.is_synced = true;
                (None, std::mem::take(&mut self.unlisted_ids).into_iter().collect())
            }
        };
        for id in &deleted_ids {
            self.known_ids.remove(id);
        }
        (upserted, deleted_ids)
    }
}

impl WatchRouter {
    pub fn new(client: Client, namespace: &str, kubernetes_id: String, state: StateHandle) -> Self {
        let objects = Kind::ALL.map(|kind| {
            kubernetes::watch_with_retry(build_api(&client, kind, ""), Config::default(), kind.name())
                .map(move |event| RouterEvent::Object(kind, Box::new(event)))
                .boxed()
        });
        // Helm stores each release in a large Secret in the same namespace.
        let config = Config::default().fields("type!=helm.sh/release.v1");
        let secrets = kubernetes::watch_with_retry(Api::namespaced(client.clone(), namespace), config, "Secrets");
        let watches = objects.into_iter().chain([secrets.map(|event| RouterEvent::Secret(Box::new(event))).boxed()]);
        Self {
            client,
            kubernetes_id,
            state,
            events: watches.collect(),
            object_watches: Kind::ALL.map(|kind| (kind, WatchState::new())).into(),
            secret_watch: WatchState::new(),
            secrets: SecretCache::new(namespace),
            cluster_by_object: HashMap::new(),
            drivers: HashMap::new(),
        }
    }

    /// Processes events until every watch has completed its initial list.
    pub async fn wait_for_initial_sync(&mut self) {
        while !self.is_synced()
            && let Some(event) = self.events.next().await
        {
            self.route_event(event);
        }
        self.configure_engines();
    }

    /// Processes watch events and leadership changes until both sources end.
    pub async fn run(mut self, mut term_receiver: watch::Receiver<LeadershipState>) {
        loop {
            tokio::select! {
                Some(event) = self.events.next() => self.route_event(event),
                Ok(()) = term_receiver.changed() => self.apply_term_change(),
                else => return,
            }
        }
    }

    fn is_synced(&self) -> bool {
        self.secret_watch.is_synced && self.object_watches.values().all(|watch| watch.is_synced)
    }

    /// Passes the leadership to the engines, which have no clock and no I/O and so can't read it themselves.
    fn apply_term_change(&mut self) {
        let is_leader = self.state.leadership.is_leader();
        self.state.notify_changes();
        let mut shared_state = self.state.lock();
        shared_state
            .engines
            .values()
            .for_each(|engine| engine.update_and_wake(|engine, now| engine.set_leader(is_leader, now)));
        let policies: Vec<_> = shared_state
            .cluster_configs
            .policies()
            .map(|(manifest, status)| (manifest.clone(), status.clone()))
            .collect();
        for (manifest, status) in policies {
            self.upsert_policy(&mut shared_state.cluster_configs, manifest, status);
        }
    }

    fn route_event(&mut self, watch_event: RouterEvent) {
        match watch_event {
            RouterEvent::Secret(event) => {
                let (upserted, deleted_names) = self.secret_watch.apply_event(*event, Secret::name_any);
                upserted.into_iter().for_each(|secret| self.secrets.insert(secret));
                deleted_names.iter().for_each(|name| self.secrets.remove(name));
            }
            RouterEvent::Object(kind, event) => {
                let (upserted, deleted_ids) = self
                    .object_watches
                    .entry(kind)
                    .or_insert_with(WatchState::new)
                    .apply_event(*event, |raw_object| raw_object.to_object_id(kind));
                upserted.into_iter().for_each(|raw_object| self.upsert_object(kind, raw_object));
                deleted_ids.iter().for_each(|id| self.remove_object(id));
                match kind {
                    Kind::KafkaCluster | Kind::StreamPolicy => {}
                    Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount | Kind::DeadLetterReplay => return,
                }
            }
        }
        if self.is_synced() {
            self.configure_engines();
        }
    }

    fn upsert_object(&mut self, kind: Kind, raw_object: RawObject) {
        match kind {
            Kind::KafkaCluster => {
                let (manifest, status) = raw_object.into_manifest_and_status(kind);
                self.state.lock().cluster_configs.put_cluster(manifest, status);
            }
            Kind::StreamPolicy => {
                let (manifest, status) = raw_object.into_manifest_and_status(kind);
                self.upsert_policy(&mut self.state.lock().cluster_configs, manifest, status);
            }
            Kind::DeadLetterReplay => {
                let (manifest, status) = raw_object.into_manifest_and_status(kind);
                self.state.update_and_notify(|shared_state| {
                    _ = shared_state.replays.insert(manifest.id.clone(), (manifest, status))
                });
            }
            Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount => {
                let (manifest, status) = raw_object.into_manifest_and_status(kind);
                let object = parse::parse_object(manifest);
                if self.cluster_by_object.get(&object.manifest.id).is_some_and(|cluster| *cluster != object.cluster) {
                    self.remove_object(&object.manifest.id);
                }
                self.cluster_by_object.insert(object.manifest.id.clone(), object.cluster.clone());
                self.get_or_create_engine(&object.cluster)
                    .update_and_wake(|engine, now| engine.upsert_object(object, status, now));
            }
        }
    }

    fn upsert_policy(
        &self,
        catalog: &mut weir_core::engine::cluster_config_cache::ClusterConfigCache,
        manifest: Manifest,
        stored_status: weir_crds::PolicyStatus,
    ) {
        let (id, uid) = (manifest.id.clone(), manifest.uid.clone());
        if let Some(status) =
            catalog.put_policy(manifest, stored_status, Timestamp::now()).filter(|_| self.state.leadership.is_leader())
        {
            let _ = self.state.write_sender.send(KubernetesWrite::PolicyStatus { id, uid, status: Box::new(status) });
        }
    }

    fn remove_object(&mut self, id: &ObjectId) {
        match id.kind {
            Kind::KafkaCluster => self.state.lock().cluster_configs.remove_cluster(&id.name),
            Kind::StreamPolicy => self.state.lock().cluster_configs.remove_policy(&id.name),
            Kind::DeadLetterReplay => self.state.update_and_notify(|shared_state| _ = shared_state.replays.remove(id)),
            Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount => {
                let Some(cluster) = self.cluster_by_object.remove(id) else { return };
                let engine = self.get_or_create_engine(&cluster);
                engine.update_and_wake(|engine, _| engine.remove_object(id));
                if engine.read(Engine::is_unused) {
                    self.state.lock().engines.remove(&cluster);
                }
            }
        }
    }

    /// Returns the engine of `cluster`, and creates it if it does not exist.
    fn get_or_create_engine(&self, cluster: &str) -> Arc<SharedEngine> {
        let create_engine = || {
            let mut engine = Engine::new(cluster, &self.kubernetes_id);
            engine.set_leader(self.state.leadership.is_leader(), Timestamp::now());
            SharedEngine::new(engine, self.state.write_sender.clone())
        };
        self.state.lock().engines.entry(cluster.to_owned()).or_insert_with(create_engine).clone()
    }

    /// Passes the current KafkaCluster and policy to each engine, and restarts each driver whose connection target
    /// changed.
    fn configure_engines(&mut self) {
        let cluster_names: HashSet<String> = {
            let shared_state = self.state.lock();
            shared_state.engines.keys().cloned().chain(shared_state.cluster_configs.list_cluster_names()).collect()
        };
        for cluster_name in cluster_names {
            let resolved_cluster = self.state.lock().cluster_configs.resolve_cluster(&cluster_name, Timestamp::now());
            let engine = self.get_or_create_engine(&cluster_name);
            let target = resolved_cluster.as_ref().and_then(|resolved_cluster| {
                Some(kubernetes::build_session_config(
                    resolved_cluster.cluster.as_ref()?,
                    &resolved_cluster.policy,
                    &self.secrets,
                ))
            });
            let is_target_unchanged = match &target {
                Some(Ok(target)) => self.state.lock().targets.get(&cluster_name) == Some(target),
                Some(Err(_)) | None => false,
            };
            if !is_target_unchanged {
                self.drivers.remove(&cluster_name);
                self.state.update_and_notify(|shared_state| _ = shared_state.targets.remove(&cluster_name));
            }
            engine.update_and_wake(|engine, now| {
                if !is_target_unchanged {
                    let secret_error = target.as_ref().and_then(|target| target.as_ref().err());
                    engine.disconnect(
                        secret_error.map(|message| ConditionUpdate::waiting(Reason::SecretMissing, message)),
                    );
                }
                engine.set_resolved_cluster(resolved_cluster, now);
            });
            if let Some(Ok(target)) = target.filter(|_| !is_target_unchanged) {
                let driver = DriverHandle::start(
                    &cluster_name,
                    target.clone(),
                    engine.clone(),
                    self.client.clone(),
                    self.state.clone(),
                );
                self.drivers.insert(cluster_name.clone(), driver);
                self.state
                    .update_and_notify(|shared_state| _ = shared_state.targets.insert(cluster_name.clone(), target));
            }
            if engine.read(Engine::is_unused) {
                self.state.lock().engines.remove(&cluster_name);
            }
        }
    }
}
