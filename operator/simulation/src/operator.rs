//! An in-memory Kubernetes API server, and a driver that runs the engine one step at a time.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::Value;
use weir_core::domain::{
    Kind, LiveObjectList, ManagedObject, Manifest, ObjectId, ObservationQuery, ObservedState, Status,
};
use weir_core::engine::cluster_config_cache::ClusterConfigCache;
use weir_core::engine::{Engine, EngineReply, EngineRequest, KubernetesWrite, Worker};
use weir_core::ledger::ClusterMetadata;
use weir_core::validation::parse;
use weir_crds::{CONFIRM_ANNOTATION, ClusterStatus};

use crate::FakeKafka;
use crate::secrets::FakeSecretStore;

/// The objects that the Kubernetes API server stores, and its watch stream.
pub struct FakeApiServer {
    pub kafka_cluster: (Manifest, ClusterStatus),
    pub objects: BTreeMap<ObjectId, (ManagedObject, Status)>,
    pub secrets: FakeSecretStore,
    /// The watch events that are not delivered yet. `None` is a deletion, or any update of the KafkaCluster.
    watch_events: VecDeque<(ObjectId, Option<(ManagedObject, Status)>)>,
    last_uid: u32,
}

impl FakeApiServer {
    pub fn new(spec: &Value) -> Self {
        let id = ObjectId::new(Kind::KafkaCluster, "", "default");
        let manifest = Manifest { uid: "cluster".to_owned(), generation: 1, ..Manifest::new(id, spec.to_string()) };
        Self {
            kafka_cluster: (manifest, ClusterStatus::default()),
            objects: BTreeMap::new(),
            secrets: FakeSecretStore::default(),
            watch_events: VecDeque::new(),
            last_uid: 0,
        }
    }

    /// Creates the object `id` or replaces its spec, as `kubectl apply` does.
    pub fn apply_object(&mut self, id: &ObjectId, spec: &Value, now: Timestamp) {
        self.last_uid += 1;
        let create_object = || {
            (
                Manifest { uid: self.last_uid.to_string(), created_at: now, ..Manifest::new(id.clone(), "") },
                Status::default(),
            )
        };
        let (manifest, status) =
            self.objects.remove(id).map_or_else(create_object, |(object, status)| (object.manifest, status));
        let manifest = Manifest { generation: manifest.generation + 1, spec: spec.to_string().into(), ..manifest };
        self.store_object(parse::parse_object(manifest), status);
    }

    /// Appends `confirmation` to the `weir.dev/confirm` annotation. Earlier tokens remain, as they do in a manifest
    /// that is kept in Git.
    pub fn add_confirmation(&mut self, id: &ObjectId, confirmation: &str) {
        let append_token = |manifest: &mut Manifest| {
            *manifest.annotations.entry(CONFIRM_ANNOTATION.to_owned()).or_default() += &format!(",{confirmation}")
        };
        match self.objects.remove(id) {
            Some((mut object, status)) => {
                append_token(&mut object.manifest);
                self.store_object(object, status);
            }
            None => {
                append_token(&mut self.kafka_cluster.0);
                self.watch_events.push_back((id.clone(), None));
            }
        }
    }

    pub fn delete_object(&mut self, id: &ObjectId) {
        self.objects.remove(id);
        self.watch_events.push_back((id.clone(), None));
    }

    fn store_object(&mut self, object: ManagedObject, status: Status) {
        self.watch_events.push_back((object.manifest.id.clone(), Some((object.clone(), status.clone()))));
        self.objects.insert(object.manifest.id.clone(), (object, status));
    }

    fn write_status(&mut self, kubernetes_write: KubernetesWrite) {
        match kubernetes_write {
            KubernetesWrite::ObjectStatus { id, uid, status, .. } => {
                if let Some((object, _)) = self.objects.get(&id).filter(|(object, _)| object.manifest.uid == uid) {
                    self.store_object(object.clone(), Status::clone(&status));
                }
            }
            KubernetesWrite::ClusterStatus { id, status, .. } => {
                self.kafka_cluster.1 = *status;
                self.watch_events.push_back((id, None));
            }
            KubernetesWrite::PolicyStatus { .. }
            | KubernetesWrite::ReplayStatus { .. }
            | KubernetesWrite::Event { .. } => {}
        }
    }

    /// Adds the Kubernetes results of `query` to `observed`: the live objects and the state of the Secrets.
    pub fn observe(&self, query: &ObservationQuery, observed: &mut ObservedState) {
        for (kind, namespace) in &query.object_lists {
            let objects = self.objects.iter().filter(|(id, _)| (id.kind, &id.namespace) == (*kind, namespace));
            let keys = objects.map(|(_, (object, _))| object.key.clone()).collect();
            observed
                .object_lists
                .insert((*kind, namespace.clone()), Ok(LiveObjectList { keys, crds_installed_at: Timestamp::MIN }));
        }
        observed.secrets = query
            .credentials
            .iter()
            .map(|credential| (credential.clone(), Ok(self.secrets.read_state(credential))))
            .collect();
    }
}

/// One operator process, from its start until it crashes.
pub struct SimulatedOperator {
    pub engine: Engine,
    /// The request in flight for each worker.
    pub in_flight: [Option<InFlightRequest>; Worker::ALL.len()],
    pending_status_writes: VecDeque<KubernetesWrite>,
    /// The number of status writes since the start.
    pub status_write_count: usize,
}

/// The state of a worker's current request.
pub enum InFlightRequest {
    Sent(EngineRequest),
    Answered(EngineReply),
}

impl SimulatedOperator {
    pub fn start(api_server: &mut FakeApiServer, now: Timestamp) -> Self {
        let mut operator = Self {
            engine: Engine::new("default", "kubernetes"),
            in_flight: Default::default(),
            pending_status_writes: VecDeque::new(),
            status_write_count: 0,
        };
        api_server.watch_events.clear();
        for (object, status) in api_server.objects.values() {
            operator.engine.upsert_object(object.clone(), status.clone(), now);
        }
        operator.configure_engine(api_server, now);
        operator.engine.set_leader(true, now);
        operator
    }

    /// Delivers the next watch event. Returns false if there is none.
    pub fn deliver_watch_event(&mut self, api_server: &mut FakeApiServer, now: Timestamp) -> bool {
        let Some((id, update)) = api_server.watch_events.pop_front() else { return false };
        match id.kind {
            Kind::KafkaCluster => self.configure_engine(api_server, now),
            Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount => match update {
                Some((object, status)) => self.engine.upsert_object(object, status, now),
                None => self.engine.remove_object(&id),
            },
            Kind::StreamPolicy | Kind::DeadLetterReplay => panic!("the simulation has no watch for the {id}"),
        }
        true
    }

    /// Writes the next pending status. Returns false if there is none.
    pub fn write_next_status(&mut self, api_server: &mut FakeApiServer, now: Timestamp) -> bool {
        self.pending_status_writes.extend(
            self.engine
                .take_kubernetes_writes(now)
                .into_iter()
                .filter(|write| !matches!(write, KubernetesWrite::Event { .. })),
        );
        let write = self.pending_status_writes.pop_front();
        self.status_write_count += usize::from(write.is_some());
        write.map(|write| api_server.write_status(write)).is_some()
    }

    /// Advances `worker` by one step, and returns false if it is idle. `execute` returns `None` if the whole request
    /// fails.
    pub fn step_worker(
        &mut self,
        worker: Worker,
        kafka: &mut FakeKafka,
        execute: impl FnOnce(&EngineRequest, &mut FakeKafka) -> Option<EngineReply>,
    ) -> bool {
        let now = kafka.now;
        if self.engine.needs_ledger() {
            self.in_flight = Default::default();
            let metadata = ClusterMetadata {
                kafka_id: "kafka".to_owned(),
                nonce: "nonce".to_owned(),
                has_authorizer: true,
                ..ClusterMetadata::default()
            };
            self.engine.open_session(self.engine.leadership_epoch(), metadata, kafka.ledger.clone(), now);
            return true;
        }
        let was_busy = self.in_flight[worker as usize].is_some();
        self.in_flight[worker as usize] = match self.in_flight[worker as usize].take() {
            None => self.engine.next_request(worker, now).map(InFlightRequest::Sent),
            Some(InFlightRequest::Answered(reply)) => {
                self.engine.handle_reply(worker, reply, now).map(InFlightRequest::Sent)
            }
            Some(InFlightRequest::Sent(request)) => {
                execute(&request, kafka).map(InFlightRequest::Answered).or_else(|| {
                    self.engine.close_session(None, now);
                    None
                })
            }
        };
        was_busy || self.in_flight[worker as usize].is_some()
    }

    /// Runs without faults until no work remains at the current simulated time.
    pub fn run_until_idle(
        &mut self,
        api_server: &mut FakeApiServer,
        kafka: &mut FakeKafka,
        mut execute: impl FnMut(&EngineRequest, &mut FakeKafka) -> EngineReply,
    ) {
        loop {
            let mut is_busy =
                self.deliver_watch_event(api_server, kafka.now) | self.write_next_status(api_server, kafka.now);
            for worker in Worker::ALL {
                is_busy |= self.step_worker(worker, kafka, |request, kafka| Some(execute(request, kafka)));
            }
            if !is_busy && !self.write_next_status(api_server, kafka.now) {
                return;
            }
        }
    }

    fn configure_engine(&mut self, api_server: &FakeApiServer, now: Timestamp) {
        let (mut config_cache, (manifest, status)) = (ClusterConfigCache::default(), api_server.kafka_cluster.clone());
        config_cache.put_cluster(manifest, status);
        self.engine.set_resolved_cluster(config_cache.resolve_cluster("default", now), now);
    }
}
