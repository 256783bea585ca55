//! The running consumers, and the invariant that no client of a still declared account is denied.
//!
//! A client takes its names from the status of a Ready object, and may keep them through later edits. Whether its
//! account is still declared is judged by the manifests' JSON, and its access by Kafka's ACLs.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::condition::{READY, is_condition_true};
use weir_core::domain::{
    AccessRequest, Acl, AclOperation, Change, NoAclResult, ObjectId, ResourcePattern, is_authorized,
};
use weir_crds::ConsumerStatus;

use super::InvariantResult;
use super::access::ManifestHistory;
use crate::{FakeApiServer, FakeKafka};

/// A main topic, and a principal that consumes it.
type Role = (String, String);

/// The consumers that are deployed.
#[derive(Default)]
pub struct RunningClients {
    roles: BTreeMap<Role, RoleClients>,
}

#[derive(Default)]
struct RoleClients {
    /// The objects that declared the role when they were Ready, and have declared it ever since.
    declaring_objects: BTreeSet<ObjectId>,
    clients: Vec<ConsumerStatus>,
}

impl RunningClients {
    /// Deploys the names of every Ready object. Where the names have changed, `keeps_old_names` decides whether the
    /// running clients stay instead. Returns the number of roles for which they stay.
    pub fn deploy(
        &mut self,
        api_server: &FakeApiServer,
        kafka: &FakeKafka,
        mut keeps_old_names: impl FnMut() -> bool,
    ) -> usize {
        let mut current_clients: BTreeMap<Role, Vec<ConsumerStatus>> = BTreeMap::new();
        let iter_ready =
            || api_server.objects.iter().filter(|(_, (_, status))| is_condition_true(&status.conditions, READY));
        // A subscription is still Ready during the grace period of its deleted stream, which declares nothing.
        let has_stream = |topic: &&str| iter_ready().any(|(_, (object, _))| object.key.as_stream() == Some(topic));
        for (id, (object, status)) in iter_ready() {
            let Some(topic) = object.key.main_topic().filter(has_stream) else { continue };
            for client in status.consumers.iter().filter(|client| find_denial(topic, client, kafka, None).is_none()) {
                let role = (topic.to_owned(), client.principal.clone());
                self.roles.entry(role.clone()).or_default().declaring_objects.insert(id.clone());
                current_clients.entry(role).or_default().push(client.clone());
            }
        }
        let mut outdated_role_count = 0;
        for (role, clients) in current_clients {
            let running = &mut self.roles.entry(role).or_default().clients;
            if !running.is_empty() && *running != clients && keeps_old_names() {
                outdated_role_count += 1;
            } else {
                *running = clients;
            }
        }
        outdated_role_count
    }

    /// Stops the clients whose account has lost its role, or whose group a manifest gives to another account.
    pub(super) fn stop_undeclared(&mut self, manifests: &ManifestHistory) {
        self.roles.retain(|(topic, principal), role| {
            role.declaring_objects.retain(|id| manifests.declares_consumer(id, topic, principal));
            role.clients.retain(|client| !manifests.assigns_to_other_principal(&client.group, principal));
            !role.declaring_objects.is_empty()
        });
    }

    /// Stops the clients of every main topic that is a prefix of `topic`.
    pub fn stop_on_topic(&mut self, topic: &str) {
        self.roles.retain(|(main_topic, _), _| !topic.starts_with(main_topic));
    }

    /// The topics on which each group has members.
    pub fn list_subscriptions(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut subscriptions: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (topic, group) in self.iter_clients().flat_map(|(topic, client)| iter_reads(topic, client)) {
            subscriptions.entry(group.to_owned()).or_default().insert(topic.to_owned());
        }
        subscriptions
    }

    /// Checks that `change` denies no client a request that Kafka authorizes before it.
    pub(super) fn check_change(&self, change: &Change, kafka: &FakeKafka) -> InvariantResult {
        for (topic, client) in self.iter_clients() {
            let denial = match change {
                Change::DeleteAcl(acl) if *acl.principal == client.principal => {
                    find_denial(topic, client, kafka, Some(acl))
                        .filter(|_| find_denial(topic, client, kafka, None).is_none())
                }
                Change::DeleteTopic(name) => {
                    iter_reads(topic, client).any(|(topic, _)| topic == name).then(|| name.clone())
                }
                _ => None,
            };
            if let Some(denial) = denial {
                return Err(format!(
                    "{} is still declared on {topic}, and its client needs {denial}",
                    client.principal
                ));
            }
        }
        Ok(())
    }

    fn iter_clients(&self) -> impl Iterator<Item = (&str, &ConsumerStatus)> {
        self.roles.iter().flat_map(|((topic, _), role)| role.clients.iter().map(move |client| (&**topic, client)))
    }
}

/// Each topic that `client` consumes, with the group that it uses there.
fn iter_reads<'a>(topic: &'a str, client: &'a ConsumerStatus) -> impl Iterator<Item = (&'a str, &'a str)> {
    client.chain.iter().map(|link| (&*link.topic, &*link.group)).chain([(topic, &*client.group)])
}

/// Describes the first request of `client` that Kafka denies once `deleted_acl` is gone.
fn find_denial(topic: &str, client: &ConsumerStatus, kafka: &FakeKafka, deleted_acl: Option<&Acl>) -> Option<String> {
    let reads = iter_reads(topic, client)
        .flat_map(|(topic, group)| [ResourcePattern::topic(topic), ResourcePattern::group(group)])
        .map(|resource| (AclOperation::Read, resource));
    let writes = client.chain.iter().map(|link| (AclOperation::Write, ResourcePattern::topic(&link.topic)));
    let (operation, resource) = reads.chain(writes).find(|(operation, resource)| {
        let request = AccessRequest { principal: &client.principal, host: None, operation: *operation, resource };
        !is_authorized(request, kafka.metadata.acls.iter().filter(|acl| Some(*acl) != deleted_acl), NoAclResult::Deny)
    })?;
    Some(format!("{operation:?} on {}", resource.name))
}
