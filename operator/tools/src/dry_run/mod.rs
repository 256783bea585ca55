//! The logic of `weir plan`: runs the engine on the real ledger and real observations. Kafka validates the writes that
//! it can, and all writes are simulated.

mod overlay;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use overlay::WriteOverlay;
use weir_crds::{Condition, Orphan};

use weir_core::domain::condition::{READY, find_condition};
use weir_core::domain::{
    Acl, Change, Failure, FailureKind, LiveObjectList, ManagedObject, Manifest, ObjectId, ObservationQuery,
    ObservedState, ObservedTopic, ReconcileKey, RecordCount, is_authorized_from_any_host,
};
use weir_core::engine::{Engine, EngineInput, EngineReply, EngineRequest, ReconcileJob, Worker};
use weir_core::ledger::{ClusterMetadata, OwnershipIndex, OwnershipRecord};
use weir_core::plan::HeldChange;
use weir_core::status::list_orphans;
use weir_core::validation::ResolvedCluster;

/// The manifests to plan. Any other object in the ledger is assumed to keep its last accepted spec.
pub struct DryRunInput {
    pub resolved_cluster: ResolvedCluster,
    pub objects: Vec<ManagedObject>,
    pub deleted_ids: Vec<ObjectId>,
    /// The KafkaCluster or its policy changes, which can affect every key.
    pub affects_all_keys: bool,
}

/// What applying the input would do to one object.
#[derive(Debug)]
pub struct ObjectPlan {
    pub id: ObjectId,
    /// False for an object that is only affected by the objects in the input.
    pub is_in_input: bool,
    /// `None` if the object is deleted.
    pub ready_condition: Option<Condition>,
    pub record_before: Option<Arc<OwnershipRecord>>,
    pub record_after: Option<Arc<OwnershipRecord>>,
    pub adopted_topics: Vec<String>,
    pub changes: Vec<Change>,
    pub held_changes: Vec<HeldChange>,
    /// Each topic from which the held changes delete records, with their number.
    pub held_losses: Vec<(String, RecordCount)>,
    /// The impact of each change that a confirmation permits.
    pub confirmed_impacts: Vec<String>,
    /// Set if the object is deleted and leaves resources behind.
    pub orphan: Option<Orphan>,
    /// The deleted ACLs whose principals are left without that operation on the topic.
    pub lost_access: Vec<Acl>,
    /// The same for the ACLs that are deleted when the grace period of `orphan` ends.
    pub expiring_access: Vec<Acl>,
}

impl ObjectPlan {
    fn new(id: ObjectId) -> Self {
        Self {
            id,
            is_in_input: false,
            ready_condition: None,
            record_before: None,
            record_after: None,
            adopted_topics: Vec::new(),
            changes: Vec::new(),
            held_changes: Vec::new(),
            held_losses: Vec::new(),
            confirmed_impacts: Vec::new(),
            orphan: None,
            lost_access: Vec::new(),
            expiring_access: Vec::new(),
        }
    }
}

/// What a dry run needs from Kafka. Neither changes anything.
pub enum DryRunRequest {
    /// The reply is [`EngineReply::Observed`].
    Observe(ObservationQuery),
    /// Send these changes with `validateOnly`. The reply is [`EngineReply::Applied`].
    Validate(Vec<Change>),
}

/// An engine whose writes go to an in-memory overlay. The caller answers its queries from Kafka.
pub struct DryRunEngine {
    engine: Engine,
    overlay: WriteOverlay,
    initial_index: OwnershipIndex,
    input_ids: Vec<ObjectId>,
    /// The engine's request that waits for a reply from Kafka.
    pending_request: Option<EngineRequest>,
    /// Kafka's verdict on each change that it was asked about.
    validations: HashMap<Change, Result<(), Failure>>,
    /// Why Kafka didn't validate a change, such as for a missing permission.
    validation_failure: Option<Failure>,
    has_requested_final_acls: bool,
    job_receiver: mpsc::Receiver<ReconcileJob>,
    completed_jobs: Vec<ReconcileJob>,
    now: Timestamp,
}

impl DryRunEngine {
    pub fn new(input: DryRunInput, metadata: ClusterMetadata, index: OwnershipIndex, now: Timestamp) -> Self {
        let input_ids: Vec<ObjectId> = input.objects.iter().map(|object| object.manifest.id.clone()).collect();
        let changed_ids: HashSet<&ObjectId> = input_ids.iter().chain(&input.deleted_ids).collect();
        let mut pending_keys: Vec<ReconcileKey> = input.objects.iter().map(|object| object.key.clone()).collect();
        let mut objects = Vec::new();
        for (key, record) in index.records() {
            let is_changed = changed_ids.contains(&record.owner);
            if is_changed || input.affects_all_keys {
                pending_keys.push(key.clone());
            }
            if !is_changed && record.deletion.is_none() {
                objects.push(reconstruct_object(key, record, &input.resolved_cluster.manifest.id.name));
            }
        }
        objects.extend(input.objects);
        let resolved_cluster = input.resolved_cluster;
        let snapshot = EngineInput { resolved_cluster, metadata, index: index.clone(), objects, pending_keys };
        let (job_sender, job_receiver) = mpsc::channel();
        Self {
            engine: Engine::from_input(snapshot, move |job| _ = job_sender.send(job), now),
            overlay: WriteOverlay::new(&index),
            initial_index: index,
            input_ids,
            pending_request: None,
            validations: HashMap::new(),
            validation_failure: None,
            has_requested_final_acls: false,
            job_receiver,
            completed_jobs: Vec::new(),
            now,
        }
    }

    /// Takes Kafka's reply to the previous request, and returns the next request, or `None` once the run is complete.
    pub fn next_request(&mut self, kafka_reply: Option<EngineReply>) -> Option<DryRunRequest> {
        let mut reply = match (self.pending_request.take(), kafka_reply) {
            (Some(EngineRequest::Observe(query)), Some(EngineReply::Observed(observed))) => {
                Some(EngineReply::Observed(self.complete_observation(&query, observed)))
            }
            (Some(request), Some(EngineReply::Applied(results))) => {
                self.store_validations(&request, results);
                Some(self.simulate_request(request))
            }
            _ => None,
        };
        loop {
            let request = reply.take().and_then(|reply| self.engine.handle_reply(Worker::Bulk, reply, self.now));
            let request = request.or_else(|| self.engine.next_request_until_idle(self.now));
            self.completed_jobs.extend(self.job_receiver.try_iter());
            let request = request.or_else(|| self.request_final_acls())?;
            let kafka_request = match (&request, self.list_unvalidated_changes(&request)) {
                (EngineRequest::Observe(query), _) => DryRunRequest::Observe(query.clone()),
                (_, changes) if !changes.is_empty() => DryRunRequest::Validate(changes),
                _ => {
                    reply = Some(self.simulate_request(request));
                    continue;
                }
            };
            self.pending_request = Some(request);
            return Some(kafka_request);
        }
    }

    /// Why Kafka didn't validate every topic creation and config change. The plan assumes that those succeed.
    pub fn validation_failure(&self) -> Option<&Failure> {
        self.validation_failure.as_ref()
    }

    fn list_unvalidated_changes(&self, request: &EngineRequest) -> Vec<Change> {
        let (EngineRequest::Apply(changes) | EngineRequest::RecordAndValidate(_, changes)) = request else {
            return Vec::new();
        };
        let is_unvalidated =
            |change: &&Change| self.overlay.can_validate(change) && !self.validations.contains_key(change);
        changes.iter().filter(is_unvalidated).cloned().collect()
    }

    fn store_validations(&mut self, request: &EngineRequest, results: Vec<Result<(), Failure>>) {
        for (change, result) in self.list_unvalidated_changes(request).into_iter().zip(results) {
            let verdict = result.or_else(|failure| match failure.kind {
                FailureKind::Unauthorized(_) | FailureKind::Unavailable | FailureKind::Throttled => {
                    self.validation_failure = Some(failure);
                    Ok(())
                }
                _ => Err(failure),
            });
            self.validations.insert(change, verdict);
        }
    }

    fn simulate_request(&mut self, request: EngineRequest) -> EngineReply {
        let get_verdict = |change: &Change| self.validations.get(change).cloned().unwrap_or(Ok(()));
        match request {
            EngineRequest::Observe(_) | EngineRequest::Record(_) => EngineReply::Recorded,
            EngineRequest::RecordAndValidate(_, changes) => {
                EngineReply::Applied(changes.iter().map(get_verdict).collect())
            }
            EngineRequest::Apply(changes) => {
                let results =
                    changes.iter().map(|change| get_verdict(change).inspect(|()| self.overlay.record_change(change)));
                EngineReply::Applied(results.collect())
            }
            EngineRequest::Confirm(changes) => {
                EngineReply::Confirmed { observed: self.overlay.describe_changed_topics(&changes), acl_result: Ok(()) }
            }
        }
    }

    /// The impact of the KafkaCluster's own edit, if that edit would be held.
    pub fn held_cluster_change(&self) -> Option<&str> {
        self.engine.config().held_change_impact()
    }

    /// Returns the topic `name` as it is in Kafka, without the simulated writes.
    pub fn find_live_topic(&self, name: &str) -> Option<&ObservedTopic> {
        self.overlay.find_live_topic(name)
    }

    /// Returns the result for every object in the input, and for every other object that would be affected.
    pub fn collect_object_plans(&self) -> Vec<ObjectPlan> {
        let mut planned_changes = Vec::new();
        for (id, mut planned) in self.merge_jobs_by_owner() {
            planned.adopted_topics = self.list_adopted_topics(&planned);
            let [deleted, expiring] = list_revoked_acls(&planned);
            [planned.lost_access, planned.expiring_access] =
                [self.select_lost_access(&deleted), self.select_lost_access(&expiring)];
            planned.ready_condition =
                self.engine.find_status(&id).and_then(|status| find_condition(&status.conditions, READY)).cloned();
            let is_newly_deleted = planned.ready_condition.is_none()
                && planned.record_before.as_ref().is_some_and(|record| record.deletion.is_none());
            let is_affected = !planned.changes.is_empty() || !planned.held_changes.is_empty() || is_newly_deleted;
            if planned.is_in_input || is_affected {
                planned_changes.push(planned);
            }
        }
        planned_changes
    }

    /// Once, returns the query for the ACLs on each topic where an ACL is revoked.
    fn request_final_acls(&mut self) -> Option<EngineRequest> {
        if std::mem::replace(&mut self.has_requested_final_acls, true) {
            return None;
        }
        let plans = self.merge_jobs_by_owner();
        let acl_resources = plans.values().flat_map(list_revoked_acls).flatten().map(|acl| acl.resource.clone());
        let query = ObservationQuery { acl_resources: acl_resources.collect(), ..ObservationQuery::default() };
        (!query.is_empty()).then_some(EngineRequest::Observe(query))
    }

    /// Returns each of `revoked` whose operation no remaining ACL authorizes.
    fn select_lost_access(&self, revoked: &[&Acl]) -> Vec<Acl> {
        let is_lost = |acl: &&&Acl| {
            let is_remaining =
                |other: &&Acl| !revoked.contains(other) || self.engine.ownership_index().count_acl_owners(other) > 1;
            let remaining = Vec::from_iter(self.overlay.find_acls(&acl.resource).iter().filter(is_remaining));
            !is_authorized_from_any_host(&acl.principal, acl.operation, &acl.resource, &remaining)
        };
        revoked.iter().filter(is_lost).map(|acl| Acl::clone(acl)).collect()
    }

    fn merge_jobs_by_owner(&self) -> BTreeMap<ObjectId, ObjectPlan> {
        let final_index = self.engine.ownership_index();
        let mut orphans_by_name: HashMap<String, Orphan> =
            list_orphans(final_index).into_iter().map(|orphan| (orphan.name.clone(), orphan)).collect();
        let mut planned_by_id = BTreeMap::new();
        for id in &self.input_ids {
            planned_by_id.insert(id.clone(), ObjectPlan { is_in_input: true, ..ObjectPlan::new(id.clone()) });
        }
        // An ACL that several objects need is created once, and one that another object still needs is not deleted.
        let mut unattributed: HashSet<&Change> = self.overlay.changes().collect();
        for job in &self.completed_jobs {
            let (plan, record_before) = (&job.reconcile_result.plan, self.initial_index.get(&job.key));
            let owner_id = job.find_owner().map(|owner| &owner.id);
            let Some(id) = owner_id.or(record_before.map(|record| &record.owner)) else { continue };
            let planned = planned_by_id.entry(id.clone()).or_insert_with(|| ObjectPlan::new(id.clone()));
            planned.record_before = record_before.cloned();
            planned.record_after = final_index.get(&job.key).cloned();
            planned.changes.extend(job.applied_changes().filter(|change| unattributed.remove(change)).cloned());
            let new_impacts =
                plan.confirmed_impacts.iter().filter(|impact| !planned.confirmed_impacts.contains(impact));
            let new_impacts: Vec<String> = new_impacts.cloned().collect();
            planned.confirmed_impacts.extend(new_impacts);
            planned.held_changes.clone_from(&plan.held_changes);
            planned.held_losses.clone_from(&plan.held_losses);
            planned.orphan = orphans_by_name.remove(job.key.name()).or(planned.orphan.take());
        }
        planned_by_id
    }

    /// Returns the topics that exist in Kafka and that the object would newly own.
    fn list_adopted_topics(&self, planned: &ObjectPlan) -> Vec<String> {
        let is_adopted = |name: &&String| {
            self.find_live_topic(name).is_some()
                && planned.record_before.as_ref().is_none_or(|record| !record.topics.contains_key(*name))
        };
        planned.record_after.iter().flat_map(|record| record.topics.keys()).filter(is_adopted).cloned().collect()
    }

    /// Adds the simulated writes to `observed`, and answers the queries for Kubernetes objects with empty lists.
    fn complete_observation(&mut self, query: &ObservationQuery, mut observed: ObservedState) -> ObservedState {
        self.overlay.apply_to_observation(query, &mut observed);
        observed.object_lists =
            query.object_lists.iter().map(|lookup| (lookup.clone(), Ok(LiveObjectList::default()))).collect();
        observed
    }
}

/// The ALLOW ACLs on topics that `planned` deletes now, and those that it deletes after a grace period.
fn list_revoked_acls(planned: &ObjectPlan) -> [Vec<&Acl>; 2] {
    let is_topic_grant = |acl: &&Acl| !acl.is_deny && acl.resource.as_topic().is_some();
    let deleted = planned.changes.iter().filter_map(Change::as_deleted_acl);
    let orphaned = planned.record_after.iter().filter(|_| planned.orphan.is_some()).flat_map(|record| &record.acls);
    [deleted.filter(is_topic_grant).collect(), orphaned.filter(is_topic_grant).collect()]
}

/// Builds the object that has the last accepted spec of `record`.
pub fn reconstruct_object(key: &ReconcileKey, record: &OwnershipRecord, cluster_name: &str) -> ManagedObject {
    let manifest = Manifest::new(record.owner.clone(), record.spec.to_json());
    ManagedObject { manifest, cluster: cluster_name.to_owned(), key: key.clone(), spec: Ok(record.spec.clone()) }
}
