//! The Kubernetes objects of one cluster, grouped by reconcile key, and the in-memory state of each key.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeBounds;
use std::sync::Arc;

use super::acl_cache::AclCache;
use super::backoff::Backoff;
use crate::domain::{ManagedObject, ObjectId, ReconcileKey, Status};
use crate::ledger::OwnershipIndex;
use crate::monitoring::HealthIssues;
use crate::reconcile::{OwnerCandidate, OwnerCandidateSet};
use crate::status::has_health_issue;

/// Has an entry for every key with an object and, while the session is open, for every key with an ownership record.
#[derive(Default)]
pub(super) struct ObjectCache {
    states: BTreeMap<ReconcileKey, KeyState>,
    keys_by_id: HashMap<ObjectId, ReconcileKey>,
}

/// The state of one key that is not stored in the ledger.
#[derive(Default)]
pub(super) struct KeyState {
    candidates: OwnerCandidateSet,
    /// The objects whose last reported status has not come back through the watch.
    pending_status_writes: Vec<ObjectId>,
    backoff: Backoff,
    drift_repair_count: u32,
    acl_cache: AclCache,
    /// `None` until lag monitoring has checked the key's consumer groups.
    health_issues: Option<HealthIssues>,
}

impl ObjectCache {
    pub fn get(&self, key: &ReconcileKey) -> Option<&KeyState> {
        self.states.get(key)
    }

    pub fn get_mut(&mut self, key: &ReconcileKey) -> Option<&mut KeyState> {
        self.states.get_mut(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ReconcileKey, &KeyState)> {
        self.states.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&ReconcileKey, &mut KeyState)> {
        self.states.iter_mut()
    }

    pub fn keys_in(&self, range: impl RangeBounds<ReconcileKey>) -> impl Iterator<Item = &ReconcileKey> {
        self.states.range(range).map(|(key, _)| key)
    }

    pub fn key_count(&self) -> usize {
        self.states.len()
    }

    pub fn has_objects(&self) -> bool {
        !self.keys_by_id.is_empty()
    }

    /// Whether the status of any object shows that weir has created topics or a credential for it.
    pub fn has_provisioned_objects(&self) -> bool {
        let mut candidates = self.states.values().flat_map(|state| &state.candidates.candidates);
        candidates.any(|candidate| !candidate.status.topics.is_empty() || candidate.status.password_version.is_some())
    }

    pub fn find_candidate(&self, id: &ObjectId) -> Option<&OwnerCandidate> {
        let state = self.states.get(self.keys_by_id.get(id)?)?;
        state.candidates.candidates.iter().find(|candidate| candidate.object.manifest.id == *id)
    }

    /// Whether the cache has an object with the id of `object`, but with another UID or key.
    pub fn has_other_incarnation(&self, object: &ManagedObject) -> bool {
        self.find_candidate(&object.manifest.id)
            .is_some_and(|cached| cached.object.key != object.key || cached.object.manifest.uid != object.manifest.uid)
    }

    /// Adds or updates `object`. Returns its key, unless only the status has changed.
    ///
    /// A standby takes `stored_status`. The leader keeps its own status, and marks it as pending if the two differ.
    pub fn upsert(&mut self, object: ManagedObject, stored_status: Status, is_leader: bool) -> Option<ReconcileKey> {
        let (id, key) = (object.manifest.id.clone(), object.key.clone());
        self.keys_by_id.insert(id.clone(), key.clone());
        let state = self.states.entry(key.clone()).or_default();
        state.pending_status_writes.retain(|pending| *pending != id);
        let candidates = &mut state.candidates.candidates;
        match candidates.iter_mut().find(|candidate| candidate.object.manifest.id == id) {
            Some(cached) => {
                if !is_leader {
                    cached.status = Arc::new(stored_status);
                } else if *cached.status != stored_status {
                    state.pending_status_writes.push(id);
                }
                if *cached.object == object {
                    return None;
                }
                cached.object = Arc::new(object);
            }
            None => candidates.push(OwnerCandidate { object: Arc::new(object), status: Arc::new(stored_status) }),
        }
        state.backoff.reset();
        Some(key)
    }

    /// Removes the object `id` and returns its key. If the object is in the namespace that owns the key, its last spec
    /// determines whether the topics are retained.
    pub fn remove(&mut self, id: &ObjectId, index: &OwnershipIndex) -> Option<ReconcileKey> {
        let key = self.keys_by_id.remove(id)?;
        let state = self.states.get_mut(&key)?;
        let is_owner = index.get(&key).is_none_or(|record| record.owner.namespace == id.namespace);
        for removed in state.candidates.candidates.extract_if(.., |candidate| candidate.object.manifest.id == *id) {
            if is_owner {
                state.candidates.retain_requested =
                    !removed.object.spec.as_ref().is_ok_and(|spec| spec.deletes_topics());
            }
        }
        state.pending_status_writes.retain(|pending| pending != id);
        state.backoff.reset();
        Some(key)
    }

    /// Adds an entry for each key in `index`, so that records without an object are reconciled too.
    pub fn track_recorded_keys(&mut self, index: &OwnershipIndex) {
        for (key, _) in index.records() {
            self.states.entry(key.clone()).or_default();
        }
    }

    /// Drops the entry of `key` if it has no objects, and returns whether it did.
    pub fn evict_if_empty(&mut self, key: &ReconcileKey) -> bool {
        let is_empty = self.states.get(key).is_some_and(|state| state.candidates.candidates.is_empty());
        if is_empty {
            self.states.remove(key);
        }
        is_empty
    }
}

impl KeyState {
    pub fn candidates(&self) -> &OwnerCandidateSet {
        &self.candidates
    }

    pub fn backoff(&self) -> &Backoff {
        &self.backoff
    }

    pub fn backoff_mut(&mut self) -> &mut Backoff {
        &mut self.backoff
    }

    pub fn acl_cache(&self) -> &AclCache {
        &self.acl_cache
    }

    pub fn acl_cache_mut(&mut self) -> &mut AclCache {
        &mut self.acl_cache
    }

    pub fn drift_repair_count(&self) -> u32 {
        self.drift_repair_count
    }

    pub fn record_drift_repair(&mut self) {
        self.drift_repair_count += 1;
    }

    pub fn health_issues(&self) -> Option<&HealthIssues> {
        self.health_issues.as_ref()
    }

    /// Stores `issues`, and returns whether a status may have to change as a result.
    pub fn update_health_issues(&mut self, issues: HealthIssues) -> bool {
        let has_changed = match &self.health_issues {
            Some(previous) => *previous != issues,
            None => {
                !issues.is_empty()
                    || self.candidates.candidates.iter().any(|candidate| has_health_issue(&candidate.status))
            }
        };
        self.health_issues = Some(issues);
        has_changed
    }

    /// The objects whose status write is pending.
    pub fn pending_candidates(&self) -> impl Iterator<Item = &OwnerCandidate> {
        let candidates = self.candidates.candidates.iter();
        candidates.filter(|candidate| self.pending_status_writes.contains(&candidate.object.manifest.id))
    }

    /// Sets the status of the object `id` and marks its write as pending. Returns the previous status and the new one,
    /// or `None` if the object is not in the cache or has that status already.
    pub fn replace_status(&mut self, id: &ObjectId, status: Status) -> Option<(Arc<Status>, Arc<Status>)> {
        let candidate = self.candidates.candidates.iter_mut().find(|candidate| candidate.object.manifest.id == *id)?;
        if *candidate.status == status {
            return None;
        }
        let previous = std::mem::replace(&mut candidate.status, Arc::new(status));
        if !self.pending_status_writes.contains(id) {
            self.pending_status_writes.push(id.clone());
        }
        Some((previous, candidate.status.clone()))
    }
}
