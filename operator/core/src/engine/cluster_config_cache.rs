//! Caches the KafkaClusters and StreamPolicies with the last accepted spec of each, which stays in effect when an edit
//! is rejected.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use weir_crds::{ClusterStatus, KafkaClusterSpec, PolicyStatus, StreamPolicySpec};

use crate::config::cluster::Cluster;
use crate::config::policy::Policy;
use crate::domain::{Kind, Manifest};
use crate::status::build_policy_status;
use crate::validation::parse;
use crate::validation::rules::compile_policy;
use crate::validation::{ResolvedCluster, ValidationResult, validate_cluster, validate_policy};

/// All KafkaClusters and StreamPolicies, by name. Each policy is stored with its compiled form.
#[derive(Default)]
pub struct ClusterConfigCache {
    clusters: BTreeMap<String, CachedObject<KafkaClusterSpec, ClusterStatus>>,
    policies: BTreeMap<String, (CachedPolicy, Option<Arc<Policy>>)>,
}

type CachedPolicy = CachedObject<StreamPolicySpec, PolicyStatus>;

struct CachedObject<Spec, Status> {
    manifest: Manifest,
    status: Status,
    accepted: Option<Spec>,
}

impl<Spec: Clone, Status> CachedObject<Spec, Status> {
    /// Takes the accepted spec from `old` while the status lags behind it, and otherwise from the status, as after a
    /// restart.
    fn from_update(
        old: Option<Self>,
        manifest: Manifest,
        status: Status,
        (observed_generation, stored_spec): (i64, Option<Spec>),
    ) -> Self {
        let old = old.filter(|old| old.manifest.uid == manifest.uid);
        let accepted = match old {
            Some(old) if observed_generation < old.manifest.generation || stored_spec.is_none() => old.accepted,
            _ => stored_spec,
        };
        Self { manifest, status, accepted }
    }
}

impl ClusterConfigCache {
    pub fn put_cluster(&mut self, manifest: Manifest, status: ClusterStatus) {
        let (name, stored) = (manifest.id.name.clone(), (status.observed_generation, status.accepted.clone()));
        let entry = CachedObject::from_update(self.clusters.remove(&name), manifest, status, stored);
        self.clusters.insert(name, entry);
    }

    /// Returns the policy's new status, if that differs from `status`.
    pub fn put_policy(&mut self, manifest: Manifest, status: PolicyStatus, now: Timestamp) -> Option<PolicyStatus> {
        let (name, stored) = (manifest.id.name.clone(), (status.observed_generation, status.accepted.clone()));
        let (old, compiled) = self.policies.remove(&name).unzip();
        let mut entry = CachedObject::from_update(old, manifest, status, stored);
        let (validation, spec) = validate_policy_manifest(&entry.manifest);
        entry.accepted = spec.or(entry.accepted);
        let reusable_policy = compiled.flatten().filter(|policy| Some(&policy.spec) == entry.accepted.as_ref());
        let policy = reusable_policy.or_else(|| entry.accepted.clone().map(|spec| Arc::new(compile_policy(spec))));
        let status =
            build_policy_status(&validation, entry.accepted.as_ref(), entry.manifest.generation, &entry.status, now);
        let changed_status = (status != entry.status).then_some(status);
        self.policies.insert(name, (entry, policy));
        changed_status
    }

    /// Adds a KafkaCluster or a StreamPolicy that isn't stored in Kubernetes, as an edit of the cached one of that
    /// name. Ignores any other kind.
    pub fn put_proposed(&mut self, manifest: Manifest, now: Timestamp) {
        let name = &manifest.id.name;
        match manifest.id.kind {
            Kind::KafkaCluster => {
                let accepted = self.clusters.get(name).and_then(|entry| entry.accepted.clone());
                self.put_cluster(manifest, ClusterStatus { accepted, ..ClusterStatus::default() });
            }
            Kind::StreamPolicy => {
                let accepted = self.policies.get(name).and_then(|(entry, _)| entry.accepted.clone());
                self.put_policy(manifest, PolicyStatus { accepted, ..PolicyStatus::default() }, now);
            }
            Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount | Kind::DeadLetterReplay => {}
        }
    }

    pub fn remove_cluster(&mut self, name: &str) {
        self.clusters.remove(name);
    }

    pub fn remove_policy(&mut self, name: &str) {
        self.policies.remove(name);
    }

    pub fn list_cluster_names(&self) -> Vec<String> {
        self.clusters.keys().cloned().collect()
    }

    pub fn clusters(&self) -> impl Iterator<Item = (&Manifest, &ClusterStatus)> {
        self.clusters.values().map(|entry| (&entry.manifest, &entry.status))
    }

    pub fn policies(&self) -> impl Iterator<Item = (&Manifest, &PolicyStatus)> {
        self.policies.values().map(|(entry, _)| (&entry.manifest, &entry.status))
    }

    /// Validates the KafkaCluster `name` against the current policies, and accepts its spec if it is valid.
    pub fn resolve_cluster(&mut self, name: &str, now: Timestamp) -> Option<ResolvedCluster> {
        let entry = self.clusters.get(name)?;
        let (validation, spec) = self.validate_cluster_manifest(&entry.manifest, entry.accepted.as_ref(), now);
        let declared_policy_name = spec.as_ref().and_then(|spec| spec.policy.clone());
        let accepted = match (spec, entry.accepted.clone()) {
            (Some(spec), _) if !validation.is_rejected() => Some(spec),
            // Even a rejected edit revokes the access of the `deadLetterReaders` that it removes.
            (Some(edit), Some(mut old)) => {
                old.dead_letter_readers.retain(|reader| edit.dead_letter_readers.contains(reader));
                Some(old)
            }
            (_, old) => old,
        };
        let policy_name = accepted.as_ref().map_or(declared_policy_name, |spec| spec.policy.clone());
        let policy = self.resolve_policy(policy_name.as_deref());
        let entry = self.clusters.get_mut(name)?;
        entry.accepted.clone_from(&accepted);
        Some(ResolvedCluster {
            manifest: entry.manifest.clone(),
            status: entry.status.clone(),
            validation,
            cluster: accepted.map(Cluster::new),
            missing_policy: policy_name.filter(|_| policy.is_fallback),
            policy,
        })
    }

    /// Validates a KafkaCluster that may not be stored yet. Also returns the name of its policy if that is unavailable.
    pub fn preview_cluster(&self, manifest: &Manifest, now: Timestamp) -> (ValidationResult, Option<String>) {
        let previous = self.clusters.get(&manifest.id.name).and_then(|entry| entry.accepted.as_ref());
        let (validation, spec) = self.validate_cluster_manifest(manifest, previous, now);
        (validation, spec.and_then(|spec| spec.policy).filter(|name| self.resolve_policy(Some(name)).is_fallback))
    }

    /// Returns the built-in policy if `name` is `None`, and the fallback policy if `name` has no accepted spec.
    pub fn resolve_policy(&self, name: Option<&str>) -> Arc<Policy> {
        let Some(name) = name else { return Policy::built_in() };
        self.policies.get(name).and_then(|(_, policy)| policy.clone()).unwrap_or_else(Policy::fallback)
    }

    fn validate_cluster_manifest(
        &self,
        manifest: &Manifest,
        previous: Option<&KafkaClusterSpec>,
        now: Timestamp,
    ) -> (ValidationResult, Option<KafkaClusterSpec>) {
        match parse::parse_spec::<KafkaClusterSpec>(manifest) {
            Ok(spec) => (
                validate_cluster(manifest, &spec, previous, &self.resolve_policy(spec.policy.as_deref()), now),
                Some(spec),
            ),
            Err(finding) => (ValidationResult::from_parse_error(&finding), None),
        }
    }
}

/// Validates a StreamPolicy. Also returns its spec if that is valid.
pub fn validate_policy_manifest(manifest: &Manifest) -> (ValidationResult, Option<StreamPolicySpec>) {
    match parse::parse_spec(manifest) {
        Ok(spec) => {
            let validation = validate_policy(&spec);
            let is_valid = !validation.is_rejected();
            (validation, is_valid.then_some(spec))
        }
        Err(finding) => (ValidationResult::from_parse_error(&finding), None),
    }
}
