//! The spec that stays in force when an edit is suspended or rejected: the last accepted spec, without the access that
//! the edit removes.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use weir_crds::{Consumer, DeletionPolicy, EventStreamSpec, EventSubscriptionSpec};

use crate::config::cluster::Cluster;
use crate::desired::ResolvedStream;
use crate::desired::subscription::list_covering_entries;
use crate::domain::syntax::is_valid_subscriber_entry;
use crate::domain::text::is_misspelling;
use crate::domain::{FindingLevel, ManagedObject, ServiceAccountId, Spec};
use crate::validation::ValidationResult;
use crate::validation::rules::PII_SUBSCRIBERS_RULE_ID;

/// The last accepted spec with the revocations of an edit applied.
pub struct FallbackSpec {
    pub spec: Spec,
    /// The edit sets `pii: true`, and `spec` doesn't. If it were copied into `spec`, the violations that the edit adds
    /// would count as existing ones, and be ratcheted.
    pub pii_pending: bool,
    /// The edit of a subscription names another account, so that `spec` gets no ACL.
    pub is_account_removed: bool,
}

/// The fields of a stream that can revoke something. They are parsed even from a spec that is too large or too deeply
/// nested to parse completely, or that has a field of a newer release.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StreamEdit {
    producers: Vec<ClientEntry>,
    consumers: Vec<ClientEntry>,
    subscribers: Vec<String>,
    pii: bool,
    suspend: bool,
    deletion_policy: Option<DeletionPolicy>,
}

/// The identity in an entry of `producers` or `consumers`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientEntry {
    service_account: String,
    namespace: Option<String>,
    group: Option<String>,
}

/// An account, with its consumer group. A producer's group is empty.
type Client<'a> = (ServiceAccountId, &'a str);

/// `previous` with only those parts of `edit` that revoke something: clients, subscribers, the dead-letter readers'
/// access, and the permission to delete topics. `validation` is the validation result of `edit`.
pub fn apply_revocations(
    previous: &Spec,
    edit: &ManagedObject,
    validation: &ValidationResult,
    namespace: &str,
    cluster: &Cluster,
) -> FallbackSpec {
    match previous {
        Spec::EventStream(stream) if let Ok(edit) = serde_json::from_str(&edit.manifest.spec) => {
            apply_stream_revocations(&ResolvedStream::from_spec(stream, namespace, cluster), &edit, validation)
        }
        Spec::EventSubscription(subscription) => {
            apply_subscription_revocations(subscription, edit, validation, namespace)
        }
        Spec::EventStream(_) | Spec::KafkaAccount(_) => {
            FallbackSpec { spec: previous.clone(), pii_pending: false, is_account_removed: false }
        }
    }
}

fn apply_subscription_revocations(
    previous: &EventSubscriptionSpec,
    edit: &ManagedObject,
    validation: &ValidationResult,
    namespace: &str,
) -> FallbackSpec {
    let invalid_fields =
        validation.filter_by_level(FindingLevel::Error).map(|finding| finding.field.as_str()).collect();
    let Consumer { service_account, group, .. } = &previous.consumer;
    let client = (ServiceAccountId::new(namespace, service_account), group.as_deref().unwrap_or_default());
    let is_account_removed = serde_json::from_str(&edit.manifest.spec).is_ok_and(|entry: ClientEntry| {
        // A subscription's account is always of its own namespace.
        let entries = [ClientEntry { namespace: None, ..entry }];
        compute_still_declared_flags(&[client], &entries, |_| "spec".to_owned(), namespace, &invalid_fields) == [false]
    });
    let deletes_topics = edit.spec.as_ref().is_ok_and(Spec::deletes_topics);
    let deletion_policy = previous.deletion_policy.filter(|_| deletes_topics);
    let spec = Spec::EventSubscription(Arc::new(EventSubscriptionSpec { deletion_policy, ..previous.clone() }));
    FallbackSpec { spec, pii_pending: false, is_account_removed }
}

fn apply_stream_revocations(
    previous: &ResolvedStream<'_>,
    edit: &StreamEdit,
    validation: &ValidationResult,
) -> FallbackSpec {
    // While the previous spec stays in force without `pii`, that rule doesn't make its subscribers invalid.
    let errors = validation
        .filter_by_level(FindingLevel::Error)
        .filter(|finding| previous.spec.pii || finding.rule != PII_SUBSCRIBERS_RULE_ID);
    let invalid_fields: HashSet<&str> = errors.map(|finding| finding.field.as_str()).collect();

    let producer_clients =
        Vec::from_iter(previous.producers.iter().map(|producer| (producer.grantee.account.clone(), "")));
    let producer_is_kept = compute_still_declared_flags(
        &producer_clients,
        &edit.producers,
        |index| format!("spec.producers[{index}]"),
        previous.namespace,
        &invalid_fields,
    );
    let producers = previous.producers.iter().zip(producer_is_kept).filter(|(_, is_kept)| *is_kept);

    let consumer_clients =
        Vec::from_iter(previous.consumers.iter().map(|consumer| (consumer.grantee.account.clone(), consumer.group)));
    let consumer_is_kept = compute_still_declared_flags(
        &consumer_clients,
        &edit.consumers,
        |index| format!("spec.consumers[{index}]"),
        previous.namespace,
        &invalid_fields,
    );
    let removes_consumer = consumer_is_kept.contains(&false);
    let consumers =
        previous.consumers.iter().zip(consumer_is_kept).filter(|(_, is_kept)| *is_kept).map(|(consumer, _)| {
            // Once a consumer is removed, the default of `retryChain` could move the others to another retry chain.
            let retry_chain = if removes_consumer { Some(consumer.chain_kind()) } else { consumer.spec.retry_chain };
            Consumer { retry_chain, ..consumer.spec.clone() }
        });

    let spec = EventStreamSpec {
        producers: producers.map(|(producer, _)| producer.spec.clone()).collect(),
        consumers: consumers.collect(),
        subscribers: intersect_subscribers(&previous.spec.subscribers, &edit.subscribers, &invalid_fields),
        deletion_policy: previous.spec.deletion_policy.filter(|_| edit.deletion_policy == Some(DeletionPolicy::Delete)),
        suspend: edit.suspend,
        ..previous.spec.clone()
    };
    FallbackSpec {
        pii_pending: edit.pii && !spec.pii,
        spec: Spec::EventStream(Arc::new(spec)),
        is_account_removed: false,
    }
}

/// For each of `previous`, whether `entries` still declares it: unchanged, with a renamed group, or by an invalid entry
/// that misspells its account. `get_path` returns the path of the entry with an index.
fn compute_still_declared_flags(
    previous: &[Client<'_>],
    entries: &[ClientEntry],
    get_path: impl Fn(usize) -> String,
    namespace: &str,
    invalid_fields: &HashSet<&str>,
) -> Vec<bool> {
    let clients = Vec::from_iter(entries.iter().map(|entry| {
        let account = ServiceAccountId::new(entry.namespace.as_deref().unwrap_or(namespace), &entry.service_account);
        (account, entry.group.as_deref().unwrap_or_default())
    }));
    let declared: HashSet<&Client<'_>> = clients.iter().collect();
    let previous_clients: HashSet<&Client<'_>> = previous.iter().collect();
    let list_added_clients = || clients.iter().enumerate().filter(|(_, client)| !previous_clients.contains(client));
    let accounts_with_new_group: HashSet<&ServiceAccountId> =
        list_added_clients().map(|(_, (account, _))| account).collect();

    let is_invalid =
        |index: usize, field: &str| invalid_fields.contains(format!("{}.{field}", get_path(index)).as_str());
    // Each invalid entry's account, and its group if only the mismatch with that group shows the misspelling.
    let mut invalid_entries: Vec<(&ServiceAccountId, Option<&str>)> = Vec::new();
    for (index, (account, group)) in list_added_clients() {
        if is_invalid(index, "serviceAccount") || is_invalid(index, "namespace") {
            invalid_entries.push((account, None));
        } else if is_invalid(index, "group") {
            invalid_entries.push((account, Some(group)));
        }
    }
    let is_misspelt = |(account, group): &Client<'_>| {
        let intended = account.to_string();
        invalid_entries.iter().any(|(actual, actual_group)| {
            // `serviceAccount` may hold the namespace too.
            actual_group.is_none_or(|actual_group| actual_group == *group)
                && (is_misspelling(&actual.to_string(), &intended) || is_misspelling(&actual.name, &intended))
        })
    };
    previous
        .iter()
        .map(|client| declared.contains(client) || accounts_with_new_group.contains(&client.0) || is_misspelt(client))
        .collect()
}

/// The entries that authorize exactly the accounts that both lists do. An invalid entry of `edit` stands for the entry
/// that it misspells.
fn intersect_subscribers(previous: &[String], edit: &[String], invalid_fields: &HashSet<&str>) -> Vec<String> {
    let previous_set: HashSet<&str> = previous.iter().map(String::as_str).collect();
    let edit_set: HashSet<&str> = edit.iter().map(String::as_str).collect();
    let mut invalid_entries = Vec::new();
    let mut narrower_entries = Vec::new();
    for (index, entry) in edit.iter().enumerate() {
        let is_invalid = invalid_fields.contains(format!("spec.subscribers[{index}]").as_str());
        if is_invalid {
            invalid_entries.push(entry);
        }
        let normalized = entry.trim().to_lowercase();
        let is_usable = is_valid_subscriber_entry(&normalized) && (!is_invalid || normalized != *entry);
        if is_usable && !previous_set.contains(normalized.as_str()) && is_covered(&normalized, &previous_set) {
            narrower_entries.push(normalized);
        }
    }
    let is_kept = |entry: &&String| {
        is_covered(entry, &edit_set) || invalid_entries.iter().any(|actual| is_misspelling(actual, entry))
    };
    previous.iter().filter(is_kept).cloned().chain(narrower_entries).collect()
}

/// Whether one of `entries` authorizes every account that `entry` does.
fn is_covered(entry: &str, entries: &HashSet<&str>) -> bool {
    list_covering_entries(entry).any(|covering| entries.contains(covering))
}
