//! `weir import`: generates manifests that adopt existing topics and ACLs unchanged.
//!
//! A manifest declares only what already exists, so applying it changes no topic config and no client's access.
//! Anything that can't be declared stays untouched in Kafka, and is listed in a note.

mod access;
mod policy;
mod retry_chains;
mod stream;
pub mod strimzi;

use std::collections::{BTreeMap, BTreeSet};

use access::AccessAnalyzer;
use jiff::Timestamp;
use serde::Serialize;

use weir_crds::{API_VERSION, PrincipalOverride};

use weir_core::config::cluster::Cluster;
use weir_core::domain::{Acl, Kind, ObjectId, TopicConfig};
use weir_core::validation::parse::MAX_LIST_ENTRIES;

/// The existing topics and ACLs, read from Kafka or from Strimzi's manifests.
#[derive(Default)]
pub struct KafkaInventory {
    pub topics: BTreeMap<String, InventoryTopic>,
    pub acls: BTreeSet<Acl>,
    /// The (group, topic) pairs from [`KafkaInventory::list_ambiguous_groups`] that were found to have committed offsets.
    pub committed_groups: BTreeSet<(String, String)>,
    /// The topics that weir already manages.
    pub managed_topics: BTreeSet<String>,
    /// Topics that no new tenant prefix may match: those excluded by the filters, and managed streams with their
    /// namespace.
    pub other_topics: BTreeMap<String, Option<String>>,
    /// Notes on what was skipped while the inventory was read.
    pub notes: Vec<ImportNote>,
}

/// An existing topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InventoryTopic {
    pub partition_count: i32,
    pub replication_factor: Option<i32>,
    /// The topic-level overrides, plus the effective value of each config that an EventStream always sets.
    pub config: TopicConfig,
}

/// The topic filters, namespace mappings and cluster of an import.
pub struct ImportOptions {
    /// The namespace of topics that match no mapping.
    pub namespace: String,
    /// (topic prefix, namespace) pairs. The longest matching prefix wins.
    pub namespace_mappings: Vec<(String, String)>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// The suffixes of DLQs, in addition to the usual ones.
    pub dlq_suffixes: Vec<String>,
    pub policy_name: String,
    /// The StreamPolicy in effect, which the generated policy extends.
    pub current_policy: weir_crds::StreamPolicySpec,
    /// The KafkaCluster's name and configuration.
    pub cluster: (String, Cluster),
}

/// The output of an import. The field names are the keys of `weir import -o json`.
#[derive(Default, Serialize)]
pub struct ImportResult {
    /// The StreamPolicy, followed by the EventStreams.
    pub manifests: Vec<GeneratedManifest>,
    /// The entries to add to the KafkaCluster's `principals`.
    pub principals: Vec<PrincipalOverride>,
    pub notes: Vec<ImportNote>,
}

/// A resource that was not imported, or a value that the user should review.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ImportNote {
    #[serde(rename = "why")]
    pub reason: String,
    pub subject: String,
}

/// A generated Kubernetes object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GeneratedManifest {
    api_version: &'static str,
    kind: Kind,
    metadata: BTreeMap<&'static str, String>,
    spec: GeneratedSpec,
}

/// Typed, so that fields are serialized in declaration order and not alphabetically.
#[derive(Serialize)]
#[serde(untagged)]
enum GeneratedSpec {
    Stream(Box<weir_crds::EventStreamSpec>),
    Policy(Box<weir_crds::StreamPolicySpec>),
}

impl ImportNote {
    pub fn new(reason: impl Into<String>, subject: impl ToString) -> Self {
        Self { reason: reason.into(), subject: subject.to_string() }
    }
}

impl GeneratedManifest {
    fn new(id: ObjectId, spec: GeneratedSpec) -> Self {
        let metadata =
            [("name", id.name), ("namespace", id.namespace)].into_iter().filter(|(_, value)| !value.is_empty());
        Self { api_version: API_VERSION, kind: id.kind, metadata: metadata.collect(), spec }
    }
}

impl ImportOptions {
    /// Whether `topic` passes the `include` and `exclude` filters.
    pub fn includes_topic(&self, topic: &str) -> bool {
        let matches_prefix = |prefix: &String| topic.starts_with(prefix);
        (self.include.is_empty() || self.include.iter().any(matches_prefix)) && !self.exclude.iter().any(matches_prefix)
    }

    fn find_mapping(&self, topic: &str) -> Option<&(String, String)> {
        self.namespace_mappings
            .iter()
            .filter(|(prefix, _)| topic.starts_with(prefix))
            .max_by_key(|(prefix, _)| prefix.len())
    }

    fn resolve_namespace(&self, topic: &str) -> &str {
        self.find_mapping(topic).map_or(&self.namespace, |(_, namespace)| namespace)
    }
}

/// Generates a StreamPolicy and the EventStreams for the topics of `inventory` that `options` selects.
pub fn generate_manifests(inventory: &KafkaInventory, options: &ImportOptions, now: Timestamp) -> ImportResult {
    let mut notes = inventory.notes.clone();
    let mut topics = BTreeMap::new();
    for (name, topic) in inventory.topics.iter().filter(|(name, _)| options.includes_topic(name)) {
        match get_skip_reason(name, inventory) {
            Some(reason) => notes.push(ImportNote::new(reason, name)),
            None => _ = topics.insert(name.as_str(), topic),
        }
    }
    let mut access = AccessAnalyzer::new(inventory, options);
    let mut drafts = Vec::new();
    let mut used_ids = BTreeSet::new();
    // A main topic sorts before the topics of its retry chains, so those are removed from `topics` before the loop
    // reaches them.
    while let Some((name, topic)) = topics.pop_first() {
        match stream::build_stream_draft(name, topic, &mut topics, &mut access, options) {
            Ok(draft) => drafts.push((allocate_object_id(name, options, &mut used_ids), draft)),
            Err(reason) => notes.push(ImportNote::new(format!("Not imported: {reason}"), name)),
        }
    }
    let cluster = access.build_cluster();
    let policy = policy::build_policy(&mut drafts, inventory, &cluster, options, now, &mut notes);
    notes.extend(drafts.iter().flat_map(|(_, draft)| draft.notes.clone()));
    let (principals, acl_notes) = access.into_principals_and_notes(&drafts, &cluster);
    notes.extend(acl_notes);
    if cluster.principals.len() > MAX_LIST_ENTRIES {
        let reason = format!(
            "Check `principals`: a KafkaCluster allows at most {MAX_LIST_ENTRIES} entries; import fewer topics at a time, \
             or set `principalTemplate`"
        );
        notes.push(ImportNote::new(reason, &options.cluster.0));
    }
    notes.sort();

    let id = ObjectId { kind: Kind::StreamPolicy, namespace: String::new(), name: options.policy_name.clone() };
    let policy = (!drafts.is_empty()).then(|| GeneratedManifest::new(id, GeneratedSpec::Policy(Box::new(policy))));
    let streams =
        drafts.into_iter().map(|(id, draft)| GeneratedManifest::new(id, GeneratedSpec::Stream(Box::new(draft.spec))));
    ImportResult { manifests: policy.into_iter().chain(streams).collect(), principals, notes }
}

fn get_skip_reason(name: &str, inventory: &KafkaInventory) -> Option<&'static str> {
    if inventory.managed_topics.contains(name) {
        Some("Not imported: weir already manages the topic")
    } else if name.starts_with('_') {
        Some("Not imported: a name that starts with `_` marks an internal topic of Kafka or a tool")
    } else if name.ends_with("-changelog") || name.ends_with("-repartition") {
        Some("Not imported: it is an internal topic of a Kafka Streams application")
    } else {
        None
    }
}

fn allocate_object_id(topic: &str, options: &ImportOptions, used_ids: &mut BTreeSet<ObjectId>) -> ObjectId {
    let (base_name, namespace) = (to_kubernetes_name(topic), options.resolve_namespace(topic));
    let id = |name| ObjectId { kind: Kind::EventStream, namespace: namespace.to_owned(), name };
    id(allocate_unique_name(&base_name, |name| used_ids.insert(id(name.to_owned()))))
}

/// Returns the first of `base_name`, `base_name-2`, `base_name-3` and so on that `try_reserve` accepts.
fn allocate_unique_name(base_name: &str, mut try_reserve: impl FnMut(&str) -> bool) -> String {
    let mut names = std::iter::once(base_name.to_owned()).chain((2..).map(|number| format!("{base_name}-{number}")));
    names.find(|name| try_reserve(name)).unwrap_or_default()
}

/// Converts `text` to a valid Kubernetes object name.
fn to_kubernetes_name(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("-").to_lowercase();
    name.truncate(240);
    if name.is_empty() { "unnamed".to_owned() } else { name.trim_end_matches('-').to_owned() }
}
