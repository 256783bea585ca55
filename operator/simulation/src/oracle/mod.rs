//! The oracle: checks weir's invariants against the actual state of the fake Kafka. It uses the history of the run, and
//! none of the planner's logic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use weir_core::config::cluster::Cluster as ClusterConfig;
use weir_core::desired::build_desired_state;
use weir_core::domain::{Acl, DesiredState, ManagedObject, ObjectId, ReconcileKey, Spec, Status};
use weir_core::ledger::OwnershipIndex;

use crate::{FakeApiServer, FakeKafka};

/// `Err` describes the violated invariant.
pub type InvariantResult = Result<(), String>;

/// Returns the formatted message as an error unless the condition is true.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

mod access;
mod changes;
mod clients;
mod credentials;
mod quotas;
mod records;
mod steady_state;

pub use access::DEAD_LETTER_READER;
pub use credentials::FOREIGN_PASSWORD;
pub use quotas::FOREIGN_QUOTA;

/// A part of the message for a subscription that waits because its stream's topic has no ACL. Its reason is
/// KafkaRefused, so only the message distinguishes it from an object that failed to converge.
const FIRST_ACL_MESSAGE_FRAGMENT: &str = "its owner must declare";

/// The history of one run, as far as the invariants depend on it.
#[derive(Default)]
pub struct Oracle {
    pub cluster_config: ClusterConfig,
    /// The IDs of the topics that weir did not create.
    pub foreign_topic_ids: BTreeSet<u32>,
    /// The ACLs that weir did not create.
    pub foreign_acls: BTreeSet<Acl>,
    pub clients: clients::RunningClients,
    /// The topics that any manifest has declared with `adopt: true`.
    adoptable_topics: BTreeSet<String>,
    /// Any KafkaAccount has had `adopt: true`.
    has_adopting_account: bool,
    /// The keys for which any manifest has had `deletionPolicy: Delete`.
    deletable_keys: BTreeSet<ReconcileKey>,
    /// For each key, the time when an object with that key was first deleted.
    first_deletion_times: BTreeMap<ReconcileKey, Timestamp>,
    /// The tokens that the user has confirmed, including orphan commands, and that are still valid.
    valid_confirmations: BTreeSet<(ReconcileKey, String)>,
    /// The tokens that have authorized a change. They become invalid once their object is Ready.
    used_confirmations: BTreeSet<(ReconcileKey, String)>,
    /// The ACLs that running clients require.
    required_access: BTreeMap<ObjectId, RequiredAccess>,
    credentials: credentials::CredentialHistory,
    manifests: access::ManifestHistory,
    last_produce_times: BTreeMap<String, Timestamp>,
}

/// The ACLs that an object had when it was last Ready, and that every later spec has declared.
struct RequiredAccess {
    key: ReconcileKey,
    acls: BTreeSet<Acl>,
    /// The end of the object's grace period, if it is deleted.
    grace_deadline: Option<Timestamp>,
    /// For a subscription, the end of the grace period after its stream's first edit, which may have renamed its retry
    /// chain. After that time, only the clients that still use the chain require its ACLs.
    chain_deadline: Option<Timestamp>,
}

impl Oracle {
    fn build_desired_state_for(&self, object: &ManagedObject, ledger: &OwnershipIndex) -> DesiredState {
        let build = |spec| build_desired_state(spec, &object.manifest.id.namespace, &self.cluster_config, ledger);
        object.spec.as_ref().map(build).unwrap_or_default()
    }

    pub fn record_apply(&mut self, object: &ManagedObject, kafka: &FakeKafka) {
        let desired = self.build_desired_state_for(object, &kafka.ledger);
        self.credentials.record_apply(object, &desired);
        self.has_adopting_account |= desired.adopt && desired.credential.is_some();
        self.manifests.record_apply(&object.manifest);
        self.clients.stop_undeclared(&self.manifests);
        // An edit of a stream may revoke a subscription's access at once only by removing it from `subscribers`.
        if let Some(stream) = object.spec.as_ref().ok().and_then(Spec::as_stream) {
            let is_authorized = |id: &ObjectId, access: &RequiredAccess| {
                let Some((topic, group)) = access.key.as_subscription() else { return true };
                let authorizes = |entry: &String| access::matches_subscriber(entry, &id.namespace, &group[..1]);
                topic != stream.topic || stream.subscribers.iter().any(authorizes)
            };
            self.required_access.retain(|id, access| is_authorized(id, access));
            for access in self.required_access.values_mut() {
                if access.key.as_subscription().is_some_and(|(topic, _)| topic == stream.topic) {
                    access.chain_deadline.get_or_insert(kafka.now + self.cluster_config.grace_period());
                }
            }
        }

        self.adoptable_topics.extend(desired.topics.iter().filter(|_| desired.adopt).map(|topic| topic.name.clone()));
        self.deletable_keys
            .extend(object.spec.as_ref().is_ok_and(|spec| spec.deletes_topics()).then(|| object.key.clone()));
        // An object that reclaims a deleted stream determines its ACLs from then on.
        self.required_access.retain(|_, access| access.grace_deadline.is_none() || access.key != object.key);
        if let Some(access) =
            self.required_access.get_mut(&object.manifest.id).filter(|access| access.grace_deadline.is_none())
        {
            access.acls.retain(|acl| desired.acls.contains(acl));
        }
    }

    pub fn record_delete(&mut self, object: &ManagedObject, api_server: &FakeApiServer, now: Timestamp) {
        self.first_deletion_times.entry(object.key.clone()).or_insert(now);
        self.manifests.record_delete(&object.manifest.id);
        self.clients.stop_undeclared(&self.manifests);
        object.key.as_stream().into_iter().for_each(|topic| self.clients.stop_on_topic(topic));
        if api_server.objects.values().any(|(other, _)| other.key == object.key) {
            self.required_access.retain(|_, access| access.key != object.key);
        } else if let Some(access) = self.required_access.get_mut(&object.manifest.id) {
            access.grace_deadline.get_or_insert(now + self.cluster_config.grace_period());
        }
        // A subscription's access ends with its stream, whose next owner may authorize different subscribers.
        self.required_access.retain(|_, access| {
            access.key.as_subscription().is_none_or(|(topic, _)| Some(topic) != object.key.as_stream())
        });
    }

    pub fn record_confirmation(&mut self, key: &ReconcileKey, confirmation: &str) {
        let is_orphan_command =
            ["revoke:", "delete:", "release:"].iter().any(|prefix| confirmation.starts_with(prefix));
        self.credentials.record_confirmation(key);
        let ends_retirement = ["retire:", "tier:"].iter().any(|prefix| confirmation.starts_with(prefix));
        if is_orphan_command || ends_retirement && key.as_subscription().is_some() {
            self.required_access.retain(|_, access| access.key != *key);
        }
        // The message of each of these tokens says that it ends the access of running clients.
        if is_orphan_command || ends_retirement || confirmation.starts_with("chain:") {
            self.clients.stop_on_topic(key.main_topic().unwrap_or_default());
        }
        self.valid_confirmations.insert((key.clone(), confirmation.to_owned()));
    }

    /// Records that a topic was deleted outside weir. The ACLs of a subscription's deleted retry topic need not remain
    /// when its stream renames that topic.
    pub fn record_topic_loss(&mut self, topic: &str) {
        self.clients.stop_on_topic(topic);
        self.required_access.retain(|_, access| access.key.as_subscription().is_none());
    }

    pub fn record_produce(&mut self, topic: &str, now: Timestamp) {
        self.last_produce_times.insert(topic.to_owned(), now);
    }
}

/// The confirmation tokens that `status` offers.
pub fn list_confirmation_tokens(status: &Status) -> impl Iterator<Item = &String> {
    let held_changes = status.findings.iter().flat_map(|finding| &finding.confirmation);
    let retired_topics = status.topics.iter().flat_map(|topic| &topic.confirmation);
    held_changes.chain(retired_topics).chain(status.retiring.iter().map(|retiring| &retiring.confirmation))
}
