//! Validates a set of manifests against each other, without access to Kubernetes or Kafka.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use weir_crds::ImmutableField;

use weir_core::config::cluster::Cluster;
use weir_core::config::policy::Policy;
use weir_core::desired::build_key_state;
use weir_core::domain::text::{join_limited, quote_value};
use weir_core::domain::{Finding, FindingLevel, Kind, ManagedObject, Manifest, ObjectId, Reason, ReconcileKey};
use weir_core::engine::cluster_config_cache::{ClusterConfigCache, validate_policy_manifest};
use weir_core::ledger::OwnershipIndex;
use weir_core::ledger::{LedgerEntry, OwnershipRecord};
use weir_core::reconcile::conflict;
use weir_core::validation::parse;
use weir_core::validation::rules::{BUDGET_RULE_ID, INVALID_RULE_ID, KAFKA_RULE_ID, TENANT_RULE_ID};
use weir_core::validation::{PreviousSpec, ReconcileContext, validate_object, validate_replay};

/// The result of [`validate_manifests`].
#[derive(Debug, Default)]
pub struct OfflineReport {
    /// The findings of each manifest, in input order.
    pub findings: Vec<Vec<Finding>>,
    /// The checks that were skipped, each with the input that would enable it.
    pub skipped_checks: BTreeSet<String>,
    /// What the manifests declare on each cluster, by KafkaCluster name.
    pub clusters: BTreeMap<String, OfflineCluster>,
}

/// A KafkaCluster with its policy, and the ownership that the manifests declare on it.
#[derive(Debug)]
pub struct OfflineCluster {
    pub cluster: Cluster,
    policy: Arc<Policy>,
    pub ownership: OwnershipIndex,
}

/// Validates `manifests`. `base` contains their previous versions, if available, and enables the rules about edits.
pub fn validate_manifests(manifests: &[Manifest], base: Option<&[Manifest]>, now: Timestamp) -> OfflineReport {
    let mut report = OfflineReport { findings: vec![Vec::new(); manifests.len()], ..OfflineReport::default() };
    let mut config_cache = ClusterConfigCache::default();
    for manifest_set in [base.unwrap_or_default(), manifests] {
        for manifest in filter_by_kind(manifest_set, Kind::StreamPolicy) {
            config_cache.put_policy(manifest.clone(), Default::default(), now);
        }
        for manifest in filter_by_kind(manifest_set, Kind::KafkaCluster) {
            config_cache.put_cluster(manifest.clone(), Default::default());
            config_cache.resolve_cluster(&manifest.id.name, now);
        }
    }
    let mut manifests_by_id: HashMap<&ObjectId, &Manifest> = HashMap::new();
    let mut objects = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        match (manifests_by_id.insert(&manifest.id, manifest), manifest.id.kind) {
            (Some(duplicate), _) if duplicate.spec == manifest.spec => {}
            (Some(_), _) => {
                let fix = "rename one of them, or validate each environment's manifests separately";
                let problem = format!("the {} is declared twice, with different specs", manifest.id);
                report.findings[index].push(Finding::new("metadata.name", problem, fix).with_rule(INVALID_RULE_ID));
            }
            (None, Kind::StreamPolicy) => report.findings[index] = validate_policy_manifest(manifest).0.findings,
            (None, Kind::KafkaCluster) => {
                report.findings[index] = validate_cluster_manifest(manifest, &config_cache, now)
            }
            (None, Kind::DeadLetterReplay) => {
                report.findings[index] = validate_replay(manifest).err().unwrap_or_default().findings
            }
            (None, Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount) => {
                objects.push((index, parse::parse_object(manifest.clone())));
            }
        }
    }
    // A subscription is validated against its stream, so streams go first, whatever the input order.
    objects.sort_by_key(|(_, object)| object.manifest.id.kind);
    let mut clusters = BTreeMap::new();
    for (_, object) in &objects {
        if !clusters.contains_key(&object.cluster) {
            clusters.insert(
                object.cluster.clone(),
                build_offline_cluster(&object.cluster, &mut config_cache, now, &mut report.skipped_checks),
            );
        }
    }
    if base.is_none() && !objects.is_empty() {
        let rules = "rules about edits (a lower partition count, a changed replication factor, an incompatible schema, \
                     a transferred retry chain)";
        report.skipped_checks.insert(format!("{rules}: pass the previous manifests with --base"));
    }
    let base_objects = base.unwrap_or_default().iter().filter(|manifest| manifest.id.kind.is_reconciled());
    let base_objects: Vec<ManagedObject> = base_objects.cloned().map(parse::parse_object).collect();
    let base_index = BaseObjects::new(&base_objects);
    // The base objects claim their names first, so that a conflict or an exceeded budget is reported on the new object.
    for (_, object) in &objects {
        if let (Some(previous), Some(cluster)) =
            (base_index.find_predecessor(object), clusters.get_mut(&object.cluster))
        {
            let is_renamed = !manifests_by_id.contains_key(&previous.manifest.id);
            if is_renamed || previous.manifest.id == object.manifest.id {
                cluster.declare_object(&object.manifest.id, previous);
            }
        }
    }
    for (index, object) in &objects {
        if let Some(cluster) = clusters.get_mut(&object.cluster) {
            report.findings[*index] = base_index
                .by_id
                .get(&object.manifest.id)
                .and_then(|previous| find_immutable_field_edit(previous, object))
                .into_iter()
                .chain(cluster.validate_and_declare(
                    object,
                    base_index.find_predecessor(object),
                    now,
                    &mut report.skipped_checks,
                ))
                .collect();
        }
    }
    OfflineReport { clusters, ..report }
}

fn filter_by_kind(manifests: &[Manifest], kind: Kind) -> impl Iterator<Item = &Manifest> {
    manifests.iter().filter(move |manifest| manifest.id.kind == kind)
}

/// Validates a KafkaCluster. Also warns if its `policy` isn't in the input while other policies are: that is probably a
/// typo, which would disable all of the policy's checks.
fn validate_cluster_manifest(manifest: &Manifest, config_cache: &ClusterConfigCache, now: Timestamp) -> Vec<Finding> {
    let (mut validation, missing_policy) = config_cache.preview_cluster(manifest, now);
    let policy_names: Vec<&String> = config_cache.policies().map(|(policy, _)| &policy.id.name).collect();
    if let Some(missing_policy) =
        missing_policy.filter(|missing_policy| !policy_names.is_empty() && !policy_names.contains(&missing_policy))
    {
        let (problem, fix) = (
            format!("the StreamPolicy {} isn't in the input", quote_value(missing_policy)),
            format!("add it to the input, or use one of {}", join_limited(policy_names, 5, ", ")),
        );
        validation.findings.push(
            Finding::new("spec.policy", problem, fix)
                .with_rule(Reason::PolicyMissing.name())
                .with_level(FindingLevel::Warning),
        );
    }
    validation.findings
}

fn build_offline_cluster(
    name: &str,
    config_cache: &mut ClusterConfigCache,
    now: Timestamp,
    skipped_checks: &mut BTreeSet<String>,
) -> OfflineCluster {
    let policies: Vec<String> = config_cache.policies().map(|(manifest, _)| manifest.id.name.clone()).collect();
    let (cluster, policy) = match config_cache.resolve_cluster(name, now) {
        Some(resolved) => {
            // Even a rejected KafkaCluster spec describes its streams' environment better than the defaults do.
            let cluster = resolved
                .cluster
                .or_else(|| parse::parse_spec(&resolved.manifest).ok().map(Cluster::new))
                .unwrap_or_default();
            if let (None, Some(unused_policy)) = (&cluster.spec.policy, policies.first()) {
                skipped_checks.insert(format!(
                    "the StreamPolicy {}: the KafkaCluster {} doesn't name it in `policy`",
                    quote_value(unused_policy),
                    quote_value(name)
                ));
            }
            (cluster, resolved.policy)
        }
        None => {
            let only_policy = if let [only_policy] = &policies[..] { Some(only_policy) } else { None };
            let standard = only_policy.map_or("the built-in standard".to_owned(), |only_policy| {
                format!("the StreamPolicy {}", quote_value(only_policy))
            });
            skipped_checks.insert(format!(
                "the KafkaCluster {} isn't in the input, so Production and {standard} are assumed",
                quote_value(name)
            ));
            (
                Cluster::default(),
                only_policy.map_or_else(Policy::fallback, |only_policy| config_cache.resolve_policy(Some(only_policy))),
            )
        }
    };
    if policy.is_fallback {
        skipped_checks.insert(
            "tenants, budgets, waivers and custom rules: add the cluster's StreamPolicy to the \
                  input, and fix it if it is rejected"
                .to_owned(),
        );
    }
    OfflineCluster { cluster, policy, ownership: OwnershipIndex::default() }
}

impl OfflineCluster {
    fn validate_and_declare(
        &mut self,
        object: &ManagedObject,
        base_object: Option<&ManagedObject>,
        now: Timestamp,
        skipped_checks: &mut BTreeSet<String>,
    ) -> Vec<Finding> {
        let context =
            ReconcileContext { cluster: &self.cluster, policy: &self.policy, ownership: &self.ownership, now };
        let previous = base_object
            .and_then(|base_object| base_object.spec.clone().ok())
            .map(|spec| PreviousSpec::from_spec(spec, &self.cluster));
        let mut findings = validate_object(object, previous.as_ref(), context).findings;
        // Invalid names can't conflict, so skip the conflict checks.
        if findings.iter().any(|finding| {
            finding.level == FindingLevel::Error && finding.non_waivable && finding.rule != TENANT_RULE_ID
        }) {
            return findings;
        }
        if let (Some(finding), Some((topic, _))) =
            (conflict::check_subscription_authorization(object, &self.ownership), object.key.as_subscription())
        {
            if self.ownership.get(&ReconcileKey::for_stream(topic)).is_none() {
                skipped_checks.insert(
                    "authorization, budgets and limits of subscriptions whose EventStream isn't in the input: add it"
                        .to_owned(),
                );
                return findings;
            }
            findings.push(finding);
            return findings;
        }
        match conflict::find_conflict(object, context) {
            Some(conflict) => findings.push(conflict.to_finding()),
            None if findings
                .iter()
                .any(|finding| finding.level == FindingLevel::Error && finding.rule == BUDGET_RULE_ID) => {}
            None => self.declare_object(&object.manifest.id, object),
        }
        findings
    }

    fn declare_object(&mut self, owner: &ObjectId, object: &ManagedObject) {
        if let Ok(spec) = &object.spec {
            let (desired, _) = build_key_state(&object.key, spec, &owner.namespace, &self.cluster, &self.ownership);
            let record = OwnershipRecord::from_desired_state(owner.clone(), spec.clone(), desired);
            self.ownership.apply_entry(LedgerEntry::Record(object.key.clone(), Some(Arc::new(record))));
        }
    }
}

/// The previous manifests, indexed by object id and by (cluster, namespace, reconcile key).
struct BaseObjects<'a> {
    by_id: HashMap<&'a ObjectId, &'a ManagedObject>,
    by_key: HashMap<(&'a str, &'a str, &'a ReconcileKey), &'a ManagedObject>,
}

impl<'a> BaseObjects<'a> {
    fn new(objects: &'a [ManagedObject]) -> Self {
        Self {
            by_id: objects.iter().map(|object| (&object.manifest.id, object)).collect(),
            by_key: objects
                .iter()
                .rev()
                .map(|object| ((object.cluster.as_str(), object.manifest.id.namespace.as_str(), &object.key), object))
                .collect(),
        }
    }

    /// Finds the base object with the same cluster, namespace and reconcile key as `object`, whatever its
    /// `metadata.name`.
    fn find_predecessor(&self, object: &'a ManagedObject) -> Option<&'a ManagedObject> {
        self.by_key.get(&(object.cluster.as_str(), object.manifest.id.namespace.as_str(), &object.key)).copied()
    }
}

/// Returns a finding if `object` changes a field of `previous` that the CRD makes immutable.
pub fn find_immutable_field_edit(previous: &ManagedObject, object: &ManagedObject) -> Option<Finding> {
    let fields: &[ImmutableField] = match object.manifest.id.kind {
        Kind::EventStream => &ImmutableField::OF_STREAM,
        Kind::EventSubscription => &ImmutableField::OF_SUBSCRIPTION,
        Kind::KafkaAccount => &ImmutableField::OF_ACCOUNT,
        Kind::KafkaCluster | Kind::StreamPolicy | Kind::DeadLetterReplay => &[],
    };
    let (field, previous_value) = fields.iter().find_map(|field| {
        let previous_value = get_field_value(previous, *field).filter(|value| !value.is_empty())?;
        (get_field_value(object, *field) != Some(previous_value)).then_some((field.name(), previous_value))
    })?;
    let problem = format!(
        "the value was {} and can't be edited, because weir doesn't move Kafka resources",
        quote_value(previous_value)
    );
    let fix = format!("declare a new {} with a different `metadata.name`", object.manifest.id.kind.name());
    Some(Finding::new(format!("spec.{field}"), problem, fix).with_rule(KAFKA_RULE_ID))
}

/// Reads `field` from the key or the cluster of `object`, which are set even if its spec is invalid.
fn get_field_value(object: &ManagedObject, field: ImmutableField) -> Option<&str> {
    match field {
        ImmutableField::Topic => object.key.main_topic(),
        ImmutableField::Group => object.key.as_subscription().map(|(_, group)| group),
        ImmutableField::ServiceAccount => object.key.as_account(),
        ImmutableField::Cluster => Some(&object.cluster),
    }
}
