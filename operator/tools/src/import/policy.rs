//! Derives the tenant prefixes and waivers that the imported streams need, by running the operator's validation on
//! them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use weir_crds::{StreamPolicySpec, Tenant, Waiver};

use super::stream::StreamDraft;
use super::{ImportNote, ImportOptions, KafkaInventory};
use weir_core::config::cluster::Cluster;
use weir_core::config::policy::Policy;
use weir_core::domain::{FindingLevel, Manifest, ObjectId, normalize_topic_name};
use weir_core::ledger::OwnershipIndex;
use weir_core::validation::parse::{self, MAX_LIST_ENTRIES, MAX_SPEC_BYTES};
use weir_core::validation::rules::compile_policy;
use weir_core::validation::{ReconcileContext, validate_object};

const WAIVER_REASON: &str = "older than the standard";

/// Returns the current policy, extended so that `drafts` pass validation. Drafts that violate a non-waivable rule are
/// removed from `drafts` and reported in `notes`.
pub(super) fn build_policy(
    drafts: &mut Vec<(ObjectId, StreamDraft)>,
    inventory: &KafkaInventory,
    cluster: &Cluster,
    options: &ImportOptions,
    now: Timestamp,
    notes: &mut Vec<ImportNote>,
) -> StreamPolicySpec {
    let (mut spec, current_policy) = (options.current_policy.clone(), compile_policy(options.current_policy.clone()));
    for new_tenant in derive_tenants(drafts, inventory, &current_policy, options) {
        match spec.tenants.iter_mut().find(|tenant| tenant.namespace == new_tenant.namespace) {
            Some(tenant) => tenant.prefixes.extend(new_tenant.prefixes),
            // A namespace that is listed in `tenants` loses its own name as the default prefix, so list that too.
            None => spec.tenants.push(Tenant {
                prefixes: [current_policy.list_prefixes(&new_tenant.namespace), new_tenant.prefixes].concat(),
                ..new_tenant
            }),
        }
    }
    let (policy, ownership_index) = (compile_policy(spec.clone()), OwnershipIndex::default());
    let mut violations: BTreeMap<(String, String), BTreeSet<(String, String)>> = BTreeMap::new();
    drafts.retain(|(id, draft)| {
        let json = serde_json::to_string(&draft.spec).unwrap_or_default();
        let object = parse::parse_object(Manifest::new(id.clone(), json));
        let validation = validate_object(
            &object,
            None,
            ReconcileContext { cluster, policy: &policy, ownership: &ownership_index, now },
        );
        if let Some(violation) = validation.filter_by_level(FindingLevel::Error).find(|finding| finding.non_waivable) {
            let reason = format!("Not imported: rule {} can't be waived", violation.rule);
            notes.push(ImportNote::new(&reason, format!("{} ({})", draft.spec.topic, violation.format_message())));
            notes.extend(draft.retry_chain_topics.iter().map(|topic| {
                ImportNote::new(&reason, format!("{topic} (in the retry chain of a topic that is not imported)"))
            }));
            return false;
        }
        for finding in validation
            .findings
            .into_iter()
            .filter(|finding| finding.level != FindingLevel::Note && !finding.non_waivable)
        {
            let entry = (draft.spec.topic.clone(), finding.to_waiver_entry(&draft.spec.topic));
            violations.entry((finding.rule, id.namespace.clone())).or_default().insert(entry);
        }
        true
    });
    for ((rule, namespace), entries) in violations {
        spec.waivers.extend(Vec::from_iter(entries).chunks(MAX_LIST_ENTRIES).map(|entries| Waiver {
            rule: rule.clone(),
            namespace: Some(namespace.clone()),
            topics: BTreeSet::from_iter(entries.iter().map(|(topic, _)| topic.clone())).into_iter().collect(),
            findings: entries.iter().map(|(_, finding)| finding.clone()).collect(),
            reason: WAIVER_REASON.to_owned(),
            ..Waiver::default()
        }));
    }
    let is_too_large = |spec: &StreamPolicySpec| {
        serde_json::to_string(spec).map_or(0, |json| json.len()) > MAX_SPEC_BYTES
            || spec.waivers.len() > MAX_LIST_ENTRIES
    };
    if is_too_large(&spec) {
        // A fingerprint covers its topic too, so `topics` is only for the reader.
        spec.waivers[options.current_policy.waivers.len()..].iter_mut().for_each(|waiver| waiver.topics.clear());
    }
    if is_too_large(&spec) {
        let reason = "Check `waivers`: they exceed the StreamPolicy's size limit. Import the cluster in parts, and \
                      remove a part's waivers once its streams are Ready";
        notes.push(ImportNote::new(reason, &options.policy_name));
    }
    spec
}

/// A topic name or an existing tenant prefix. A new prefix of another namespace must not overlap it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PrefixCandidate<'a> {
    /// `name` in the form in which names are compared for collisions. It is the sort key.
    normalized_name: String,
    name: &'a str,
    /// Empty if the topic belongs to no namespace.
    namespace: &'a str,
    needs_prefix: bool,
}

/// The two alternative sets of new prefixes for one namespace.
#[derive(Default)]
struct NamespacePrefixes<'a> {
    /// Prefixes that end at a separator or at the end of the topic name.
    whole_segments: BTreeSet<&'a str>,
    /// The shortest prefixes that overlap no other namespace.
    shortest: BTreeSet<&'a str>,
}

/// Gives each topic the shortest prefix of whole name segments that matches no other namespace's topic, so that no
/// prefixes overlap. A namespace that would exceed `MAX_LIST_ENTRIES` gets prefixes that may end inside a segment.
fn derive_tenants(
    drafts: &[(ObjectId, StreamDraft)],
    inventory: &KafkaInventory,
    current_policy: &Policy,
    options: &ImportOptions,
) -> Vec<Tenant> {
    let mut candidates = Vec::new();
    let mut add_candidate = |name, namespace, needs_prefix| {
        candidates.push(PrefixCandidate { normalized_name: normalize_topic_name(name), name, namespace, needs_prefix });
    };
    for (id, draft) in drafts {
        let topic = draft.spec.topic.as_str();
        let has_prefix = current_policy.list_prefixes(&id.namespace).iter().any(|prefix| topic.starts_with(prefix));
        add_candidate(topic, id.namespace.as_str(), !has_prefix);
    }
    for (topic, namespace) in &inventory.other_topics {
        add_candidate(topic, namespace.as_deref().unwrap_or_default(), false);
    }
    for topic in inventory.topics.keys().filter(|topic| !options.includes_topic(topic)) {
        add_candidate(topic, "", false);
    }
    for tenant in &options.current_policy.tenants {
        for prefix in &tenant.prefixes {
            add_candidate(prefix, &tenant.namespace, false);
        }
    }
    candidates.sort();

    let mut prefixes_by_namespace: BTreeMap<&str, NamespacePrefixes<'_>> = BTreeMap::new();
    for (candidate, min_length) in candidates.iter().zip(compute_min_prefix_lengths(&candidates)) {
        let topic = candidate.name;
        let Some(shortest) = topic.get(..min_length).filter(|_| candidate.needs_prefix) else { continue };
        let length = min_length.max(options.find_mapping(topic).map_or(0, |(prefix, _)| prefix.len()));
        let separator_offset = topic.get(length - 1..).and_then(|remainder| remainder.find(['.', '-', '_']));
        let prefixes = prefixes_by_namespace.entry(candidate.namespace).or_default();
        prefixes.whole_segments.insert(separator_offset.map_or(topic, |offset| &topic[..length + offset]));
        prefixes.shortest.insert(shortest);
    }
    let build_tenant = |(namespace, NamespacePrefixes { whole_segments, shortest }): (&str, NamespacePrefixes<'_>)| {
        let prefixes = if whole_segments.len() > MAX_LIST_ENTRIES { shortest } else { whole_segments };
        Tenant {
            namespace: namespace.to_owned(),
            prefixes: prefixes.into_iter().map(str::to_owned).collect(),
            ..Tenant::default()
        }
    };
    prefixes_by_namespace.into_iter().map(build_tenant).collect()
}

/// Returns, for each of the sorted `candidates`, the length in bytes of its shortest prefix that no candidate of
/// another namespace shares.
fn compute_min_prefix_lengths(candidates: &[PrefixCandidate<'_>]) -> Vec<usize> {
    // In sorted order, the longest common prefix is with the nearest candidate of another namespace on either side.
    let mut min_lengths = vec![1; candidates.len()];
    for is_reversed in [false, true] {
        let mut previous: Option<&PrefixCandidate<'_>> = None;
        let mut nearest_foreign = None;
        for step in 0..candidates.len() {
            let index = if is_reversed { candidates.len() - 1 - step } else { step };
            let candidate = &candidates[index];
            nearest_foreign = previous
                .replace(candidate)
                .filter(|previous| previous.namespace != candidate.namespace)
                .or(nearest_foreign);
            let common_length = nearest_foreign.map_or(0, |foreign| {
                let byte_pairs = foreign.normalized_name.bytes().zip(candidate.normalized_name.bytes());
                byte_pairs.take_while(|(left, right)| left == right).count()
            });
            min_lengths[index] = min_lengths[index].max(common_length + 1);
        }
    }
    min_lengths
}
