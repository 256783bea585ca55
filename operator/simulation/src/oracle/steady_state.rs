//! The invariants that must hold after weir has converged without faults.

use std::collections::BTreeMap;

use weir_core::domain::condition::{COMPLIANT, READY, STALLED, find_condition, is_condition_true};
use weir_core::domain::topic_config::{MAX_MESSAGE_BYTES, is_same_value};
use weir_core::domain::{
    AccessRequest, Acl, AclOperation, DesiredState, Kind, ManagedObject, NoAclResult, ObjectId, ReconcileKey,
    ResourcePattern, Status, is_authorized,
};
use weir_core::ledger::OwnershipIndex;
use weir_core::plan::UnmanagedResource;
use weir_core::reconcile::conflict;

use super::{DEAD_LETTER_READER, FIRST_ACL_MESSAGE_FRAGMENT, InvariantResult, Oracle, RequiredAccess};
use crate::specs::UNDECLARED_READER;
use crate::{FakeApiServer, FakeKafka};

impl Oracle {
    /// Checks the state after weir has converged, and updates the access that running clients require.
    pub fn check_steady_state(&mut self, api_server: &FakeApiServer, kafka: &FakeKafka) -> InvariantResult {
        let ledger = &kafka.ledger;
        let mut topic_owners: BTreeMap<String, &ObjectId> = BTreeMap::new();
        self.required_access.retain(|_, access| access.grace_deadline.is_some());
        for (id, (object, status)) in &api_server.objects {
            let ready = find_condition(&status.conditions, READY)
                .filter(|_| status.observed_generation == object.manifest.generation);
            let ready = ready.ok_or(format!("{id} has no Ready condition for its current generation"))?;
            match ready.reason.as_str() {
                "Reconciled" => {
                    let desired = self.build_desired_state_for(object, ledger);
                    self.check_ready_object(object, &desired, status, api_server, kafka)
                        .map_err(|violation| format!("{id} is Ready, but {violation}"))?;
                    // A stream and a subscription that declare the same group share its retry chain.
                    let is_owned = |name: &str| ledger.find_topic_owner(name).is_none_or(|(key, _)| *key == object.key);
                    for topic in desired.topics.iter().filter(|topic| is_owned(&topic.name)) {
                        let other_owner = topic_owners.insert(topic.name.clone(), id);
                        ensure!(other_owner.is_none(), "two objects own topic {}", topic.name);
                    }
                    self.record_ready(object, desired, ledger);
                }
                "Conflict" => self
                    .check_conflict(&object.key, &ready.message, kafka)
                    .map_err(|violation| format!("{id}: {violation}"))?,
                "KafkaRefused" if ready.message.contains(FIRST_ACL_MESSAGE_FRAGMENT) => {}
                "KafkaRefused" => {
                    ensure!(object.manifest.spec.contains("acme"), "{id} did not converge: {}", ready.message)
                }
                "StandardViolated" | "ChangeHeld" | "Suspended" => {}
                "RenamingGroup" => {
                    let is_held = |(_, status): &(_, Status)| is_condition_true(&status.conditions, STALLED);
                    let may_wait = !kafka.subscriptions.is_empty() || api_server.objects.values().any(is_held);
                    ensure!(may_wait, "{id} waits, but no group has members and no other stream is stalled")
                }
                "NotPermitted" | "StreamNotReady" if id.kind == Kind::EventSubscription => {}
                _ => return Err(format!("{id} did not converge: {}", ready.message)),
            }
        }
        let acls = kafka.metadata.acls.difference(&self.foreign_acls);
        self.manifests.check_acls(acls, self.cluster_config.grace_period(), kafka.now)?;
        self.credentials.check_no_untracked_resources(api_server, kafka)?;
        super::quotas::check_quotas(&self.manifests, api_server, kafka)?;
        self.check_no_untracked_resources(ledger, api_server, kafka)
    }

    /// Checks that the credentials, topics and ACLs of an object that is Ready are those of `desired`.
    fn check_ready_object(
        &mut self,
        object: &ManagedObject,
        desired: &DesiredState,
        status: &Status,
        api_server: &FakeApiServer,
        kafka: &FakeKafka,
    ) -> InvariantResult {
        self.credentials.check_ready_account(desired, api_server, kafka)?;
        check_kafka_matches_desired(&object.key, desired, status, kafka, |id| self.foreign_topic_ids.contains(&id))?;
        let mut owned_acls = kafka.ledger.get(&object.key).into_iter().flat_map(|record| record.granted_acls());
        let is_retiring = |acl: &Acl| {
            let mut resources = status.retiring.iter().flat_map(|retiring| &retiring.resources);
            resources.any(|resource| resource.contains(&*acl.resource.name))
        };
        let undeclared_acl = owned_acls.find(|acl| !desired.acls.contains(acl) && !is_retiring(acl));
        self.check_access_findings(desired, status, kafka)?;
        ensure!(
            undeclared_acl.is_none() || has_held_change(status),
            "it still has the undeclared ACL {undeclared_acl:?}"
        );
        Ok(())
    }

    /// Checks that `status` reports a declared ACL that has no effect, and an unmanaged reader of personal data.
    fn check_access_findings(&self, desired: &DesiredState, status: &Status, kafka: &FakeKafka) -> InvariantResult {
        let has_finding = |reason: &str| status.findings.iter().any(|finding| finding.reason == reason);
        let is_allowed = |principal: &str, operation, resource: &ResourcePattern| {
            is_authorized(
                AccessRequest { principal, host: None, operation, resource },
                &kafka.metadata.acls,
                NoAclResult::Deny,
            )
        };
        let is_defeated = |acl: &Acl| !acl.is_deny && !is_allowed(&acl.principal, acl.operation, &acl.resource);
        if has_finding("GrantDefeated") {
            ensure!(kafka.metadata.acls.iter().any(is_defeated), "it reports a defeated ACL, and Kafka has none");
        } else {
            ensure!(!desired.acls.iter().any(is_defeated), "no finding reports its defeated ACL");
        }
        for topic in desired.topics.iter().filter(|_| desired.is_pii) {
            let is_exposed = is_allowed(UNDECLARED_READER, AclOperation::Read, &ResourcePattern::topic(&topic.name));
            ensure!(!is_exposed || has_finding("ForeignAcl"), "no finding reports a reader of {}", topic.name);
        }
        Ok(())
    }

    /// Invalidates the tokens that `object` has used, and records that its clients now require the ACLs of `desired`.
    fn record_ready(&mut self, object: &ManagedObject, desired: DesiredState, ledger: &OwnershipIndex) {
        self.valid_confirmations
            .retain(|confirmation| confirmation.0 != object.key || !self.used_confirmations.remove(confirmation));
        let stream = object.key.as_subscription().and_then(|(topic, _)| ledger.get(&ReconcileKey::for_stream(topic)));
        if stream.is_none_or(|stream| stream.deletion.is_none()) {
            // A dead-letter reader is a person, not a running client.
            let acls = desired.acls.into_iter().filter(|acl| &*acl.principal != DEAD_LETTER_READER).collect();
            self.required_access.insert(
                object.manifest.id.clone(),
                RequiredAccess { key: object.key.clone(), acls, grace_deadline: None, chain_deadline: None },
            );
        }
    }

    /// Checks that `message` does not report a topic that weir created as a pre-existing topic.
    fn check_conflict(&self, key: &ReconcileKey, message: &str, kafka: &FakeKafka) -> InvariantResult {
        let managed_topics =
            kafka.metadata.topics.iter().filter(|(_, topic)| !self.foreign_topic_ids.contains(&topic.id));
        for (name, _) in managed_topics {
            let false_conflict =
                conflict::describe_unmanaged_resource(key, &UnmanagedResource::Topic(name.clone())).to_string();
            ensure!(!message.contains(&false_conflict), "weir created topic {name}, but reports a conflict: {message}");
        }
        Ok(())
    }

    /// Checks that the ledger lists every topic and ACL that weir created, that unmanaged ACLs still exist, and that no
    /// access outlasts its grace period.
    fn check_no_untracked_resources(
        &self,
        ledger: &OwnershipIndex,
        api_server: &FakeApiServer,
        kafka: &FakeKafka,
    ) -> InvariantResult {
        for (name, topic) in
            kafka.metadata.topics.iter().filter(|(_, topic)| !self.foreign_topic_ids.contains(&topic.id))
        {
            ensure!(
                ledger.records().any(|(_, record)| record.topics.contains_key(name)),
                "no ownership record lists topic {name} (ID {})",
                topic.id
            );
        }
        for acl in kafka.metadata.acls.difference(&self.foreign_acls) {
            ensure!(ledger.count_acl_owners(acl) > 0, "no ownership record lists the ACL \"{acl}\"");
        }
        ensure!(self.foreign_acls.is_subset(&kafka.metadata.acls), "an ACL that weir did not create was deleted");
        for (key, record) in ledger.records() {
            let is_declared = api_server
                .objects
                .values()
                .any(|(object, _)| object.key == *key && object.manifest.id.namespace == record.owner.namespace);
            let is_in_grace_period = record.deletion.as_ref().is_some_and(|deletion| kafka.now < deletion.deadline);
            ensure!(
                is_declared
                    || is_in_grace_period
                    || is_subscription_in_use(key, kafka)
                    || record.granted_acls().next().is_none() && record.credential.is_none(),
                "{} still has ACLs or credentials after its grace period",
                key.name()
            );
        }
        Ok(())
    }
}

/// Whether `key` is a subscription whose groups have members, or whose retry topics have unread records. If it is
/// deleted, `check_acls` verifies that a manifest still declares its account.
fn is_subscription_in_use(key: &ReconcileKey, kafka: &FakeKafka) -> bool {
    let Some((topic, group)) = key.as_subscription() else { return false };
    let has_unread_records = |name: &String| {
        name.strip_prefix(&format!("{topic}.{group}")).is_some_and(|suffix| {
            kafka.committed_offset(&format!("{group}{suffix}"), name).unwrap_or(0)
                < kafka.record_timestamps(name).len() as i64
        })
    };
    kafka.subscriptions.keys().any(|name| name.starts_with(group))
        || kafka.metadata.topics.keys().any(has_unread_records)
}

/// Whether the repair of some drift is held, in which case a finding offers a confirmation token.
fn has_held_change(status: &Status) -> bool {
    status.findings.iter().any(|finding| finding.confirmation.is_some())
}

/// Checks that the topics and ACLs of an object that is Ready exist in Kafka as `desired` describes them.
fn check_kafka_matches_desired(
    key: &ReconcileKey,
    desired: &DesiredState,
    status: &Status,
    kafka: &FakeKafka,
    is_foreign: impl Fn(u32) -> bool,
) -> InvariantResult {
    let is_drift_held = has_held_change(status);
    // A value that the broker never applies must show on Compliant.
    let is_reported = |key: &str, value: &str| {
        find_condition(&status.conditions, COMPLIANT).is_some_and(|compliant| {
            compliant.status == "False" && compliant.message.contains(&format!(" {key}={value} on "))
        })
    };
    let main_topic = key.as_subscription().map(|(topic, _)| topic).or(key.as_stream());
    let is_managed = |name: &&str| {
        kafka
            .ledger
            .find_topic_owner(name)
            .is_some_and(|(_, record)| record.deletion.is_none() && !record.spec.is_suspended())
    };
    let main_topic = main_topic.filter(is_managed).and_then(|main_topic| kafka.metadata.topics.get(main_topic));
    for topic in &desired.topics {
        if kafka.ledger.find_topic_owner(&topic.name).is_some_and(|(owner, _)| owner != key) {
            continue;
        }
        let live_topic =
            kafka.metadata.topics.get(&topic.name).ok_or(format!("topic {} does not exist", topic.name))?;
        ensure!(
            live_topic.partition_count
                >= topic.partition_count.max(main_topic.map_or(0, |main_topic| main_topic.partition_count)),
            "topic {} has fewer partitions than its spec or its main topic",
            topic.name
        );
        // Adoption leaves `retention.ms` as it is on a topic where Kafka doesn't use it.
        let is_adopted_and_compacted =
            is_foreign(live_topic.id) && kafka.get_effective_value(live_topic, "cleanup.policy") == "compact";
        let is_compared = |key: &str| key != MAX_MESSAGE_BYTES && !(key == "retention.ms" && is_adopted_and_compacted);
        for (key, value) in topic.config.iter().filter(|(key, _)| is_compared(key)) {
            ensure!(
                is_drift_held
                    || is_same_value(key, value, kafka.get_effective_value(live_topic, key))
                    || kafka.config_restrictions.find_handling(key, value).is_some() && is_reported(key, value),
                "topic {} has {key}={}; expected {value}",
                topic.name,
                kafka.get_effective_value(live_topic, key)
            );
        }
        ensure!(
            kafka.metadata.acls.iter().any(|acl| acl.resource.as_topic() == Some(&topic.name))
                || desired.adopt
                || !live_topic.config.contains_key("unclean.leader.election.enable"),
            "topic {} has no ACL",
            topic.name
        );
    }
    desired
        .acls
        .iter()
        .find(|acl| !kafka.metadata.acls.contains(acl))
        .map_or(Ok(()), |acl| Err(format!("the ACL \"{acl}\" does not exist")))
}
