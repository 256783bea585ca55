//! The invariant that every ACL in Kafka is declared by a manifest.
//!
//! It reads only the JSON that the simulated user has applied: neither weir's ledger nor its code for resolving a spec.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use weir_core::domain::{Acl, AclOperation, Kind, Manifest, ObjectId, ResourceType};

use super::InvariantResult;

/// The principal in the simulated KafkaCluster's `deadLetterReaders`.
pub const DEAD_LETTER_READER: &str = "User:on-call";

/// The specs that may still justify an ACL.
#[derive(Default)]
pub(super) struct ManifestHistory {
    /// For each existing object, the spec at the last check and every later one. If the object is deleted now, any of
    /// them may be the last one that weir observed.
    recent: BTreeMap<ObjectId, Vec<Declaration>>,
    /// The specs of deleted objects, each with the latest possible end of its grace period once that is known.
    deleted: Vec<(Declaration, Option<Timestamp>)>,
}

/// One spec of a stream or of a subscription.
struct Declaration {
    id: ObjectId,
    spec: Value,
}

impl ManifestHistory {
    pub fn record_apply(&mut self, manifest: &Manifest) {
        let spec = serde_json::from_str(&manifest.spec).unwrap_or_default();
        self.recent.entry(manifest.id.clone()).or_default().push(Declaration { id: manifest.id.clone(), spec });
    }

    pub fn record_delete(&mut self, id: &ObjectId) {
        let declarations = self.recent.remove(id).unwrap_or_default();
        self.deleted.extend(declarations.into_iter().map(|declaration| (declaration, None)));
    }

    /// Whether the last spec of `id` declares `principal` as a consumer of `topic`. A subscription also needs every
    /// stream of the topic to authorize it.
    pub fn declares_consumer(&self, id: &ObjectId, topic: &str, principal: &str) -> bool {
        let Some(declaration) = self.recent.get(id).and_then(|declarations| declarations.last()) else { return false };
        let mut streams =
            self.iter_current().filter(|other| other.id.kind == Kind::EventStream && other.spec["topic"] == topic);
        declaration.iter_consumers().any(|consumer| declaration.build_principal(consumer) == principal)
            && (id.kind == Kind::EventStream || streams.all(|stream| stream.authorizes(declaration)))
    }

    pub fn assigns_to_other_principal(&self, group: &str, principal: &str) -> bool {
        self.iter_current().any(|declaration| {
            let mut consumers = declaration.iter_consumers();
            consumers.any(|consumer| consumer["group"] == group && declaration.build_principal(consumer) != principal)
        })
    }

    /// Whether no object exists or is in its grace period, as of the last `check_acls`.
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.deleted.is_empty()
    }

    fn iter_current(&self) -> impl Iterator<Item = &Declaration> {
        self.recent.values().filter_map(|declarations| declarations.last())
    }

    /// Checks `acls` once weir has processed every edit and deletion.
    pub fn check_acls<'a>(
        &mut self,
        acls: impl Iterator<Item = &'a Acl>,
        grace_period: SignedDuration,
        now: Timestamp,
    ) -> InvariantResult {
        for declarations in self.recent.values_mut() {
            declarations.drain(..declarations.len() - 1);
        }
        let current: Vec<&Declaration> = self.recent.values().flatten().collect();
        self.deleted.retain_mut(|(deleted, deadline)| {
            let is_replaced = current.iter().any(|declaration| declaration.replaces(deleted));
            !is_replaced && now < *deadline.get_or_insert(now + grace_period)
        });
        let effective = current.into_iter().chain(self.deleted.iter().map(|(declaration, _)| declaration));
        let (streams, subscriptions): (Vec<_>, Vec<_>) = effective.partition(|declaration| match declaration.id.kind {
            Kind::EventStream => true,
            Kind::EventSubscription
            | Kind::KafkaAccount
            | Kind::KafkaCluster
            | Kind::StreamPolicy
            | Kind::DeadLetterReplay => false,
        });
        for acl in acls.filter(|acl| !acl.is_deny) {
            ensure!(
                streams.iter().any(|stream| stream.declares(acl, &subscriptions)),
                "no manifest declares \"{acl}\""
            );
        }
        Ok(())
    }
}

impl Declaration {
    /// Whether both are for the same topic or group in the same namespace.
    fn replaces(&self, other: &Self) -> bool {
        let is_same_name = ["topic", "group"].iter().all(|field| self.spec[field] == other.spec[field]);
        is_same_name && self.id.kind == other.id.kind && self.id.namespace == other.id.namespace
    }

    /// Whether this stream gives the principal of `acl` a role that includes it.
    fn declares(&self, acl: &Acl, subscriptions: &[&Self]) -> bool {
        let has_role =
            |role: &str| self.iter_list_field(role).any(|entry| self.build_principal(entry) == *acl.principal);
        let is_consumer = || {
            has_role("consumers")
                || subscriptions.iter().any(|subscription| {
                    subscription.build_principal(&subscription.spec) == *acl.principal && self.authorizes(subscription)
                })
        };
        let is_dead_letter_reader =
            &*acl.principal == DEAD_LETTER_READER && acl.operation == AclOperation::Read && self.spec["pii"] != true;
        let suffix = acl.resource.name.strip_prefix(self.spec["topic"].as_str().unwrap_or_default());
        match (acl.resource.resource_type, suffix) {
            (ResourceType::Topic, Some("")) if acl.operation == AclOperation::Write => has_role("producers"),
            (ResourceType::Topic, Some("")) | (ResourceType::Group, _) => is_consumer(),
            (ResourceType::Topic, Some(_)) => is_dead_letter_reader || is_consumer(),
            (ResourceType::TransactionalId, _) => has_role("producers"),
            (ResourceType::Topic, None) | (ResourceType::Cluster, _) => false,
        }
    }

    fn authorizes(&self, subscription: &Self) -> bool {
        let account = subscription.spec["serviceAccount"].as_str().unwrap_or_default();
        let mut entries = self.iter_list_field("subscribers").filter_map(Value::as_str);
        subscription.spec["topic"] == self.spec["topic"]
            && entries.any(|entry| matches_subscriber(entry, &subscription.id.namespace, account))
    }

    fn iter_consumers(&self) -> impl Iterator<Item = &Value> {
        self.iter_list_field("consumers").chain((self.id.kind == Kind::EventSubscription).then_some(&self.spec))
    }

    fn iter_list_field(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.spec[field].as_array().into_iter().flatten()
    }

    /// The simulated user misspells a name only by changing its case, and such an entry means the intended account.
    fn build_principal(&self, entry: &Value) -> String {
        let namespace = entry["namespace"].as_str().unwrap_or(&self.id.namespace);
        format!("User:{namespace}.{}", entry["serviceAccount"].as_str().unwrap_or_default().to_lowercase())
    }
}

/// Whether an entry of `subscribers` names the account, in any case.
pub(super) fn matches_subscriber(entry: &str, namespace: &str, account: &str) -> bool {
    ["*", namespace, &format!("{namespace}/{account}")].contains(&entry.to_lowercase().as_str())
}
