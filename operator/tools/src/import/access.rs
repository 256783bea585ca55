//! Derives producers and consumers from ACLs. A client is declared only if every ACL that its declaration implies
//! already exists.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::PrincipalOverride;

use super::stream::StreamDraft;
use super::{ImportNote, ImportOptions, KafkaInventory, allocate_unique_name, to_kubernetes_name};
use weir_core::config::cluster::Cluster;
use weir_core::desired::build_desired_state;
use weir_core::domain::syntax;
use weir_core::domain::{
    Acl, AclOperation, ChainConsumer, ObjectId, Principal, ResourcePattern, ResourceType, ServiceAccountId, Spec,
};
use weir_core::ledger::OwnershipIndex;

/// Substrings that mark the name of a retry topic, a DLQ or a retry topic's consumer group.
const RETRY_CHAIN_MARKERS: [&str; 4] = ["retry", "dlq", "dlt", "DLT"];

/// An index of the allow ACLs that have one principal, a literal resource name and no host restriction.
#[derive(Default)]
struct AllowAclIndex<'a> {
    principals_by_topic_operation: BTreeMap<(&'a str, AclOperation), Vec<&'a Principal>>,
    /// Each principal's consumer groups, excluding groups shared with another principal and the groups of retry topics.
    groups_by_principal: BTreeMap<&'a Principal, Vec<&'a str>>,
}

/// Finds each topic's clients in the ACLs, and maps their principals to service accounts.
pub(super) struct AccessAnalyzer<'a> {
    inventory: &'a KafkaInventory,
    options: &'a ImportOptions,
    acl_index: AllowAclIndex<'a>,
    /// For each principal, the namespaces of the topics that it may write but not read.
    producer_namespaces: BTreeMap<&'a Principal, BTreeSet<&'a str>>,
    /// The accounts generated for principals that the KafkaCluster doesn't map to an account.
    generated_accounts: BTreeMap<Principal, ServiceAccountId>,
    used_accounts: BTreeSet<ServiceAccountId>,
}

impl<'a> AllowAclIndex<'a> {
    fn new(acls: &'a BTreeSet<Acl>) -> Self {
        let mut index = Self::default();
        let mut principals_by_group = BTreeMap::<&str, Vec<&Principal>>::new();
        let is_named_principal = |principal: &str| {
            syntax::check_principal("", principal).is_none() && !["User:*", "User:ANONYMOUS"].contains(&principal)
        };
        let is_literal_allow = |acl: &&Acl| !acl.is_deny && acl.host.is_none() && !acl.resource.is_prefixed;
        for acl in acls.iter().filter(is_literal_allow).filter(|acl| is_named_principal(&acl.principal)) {
            match acl.resource.resource_type {
                ResourceType::Topic => index
                    .principals_by_topic_operation
                    .entry((&acl.resource.name, acl.operation))
                    .or_default()
                    .push(&acl.principal),
                ResourceType::Group if acl.operation == AclOperation::Read => {
                    principals_by_group.entry(&acl.resource.name).or_default().push(&acl.principal)
                }
                _ => {}
            }
        }
        // A retry topic's group is named as another group, followed by a separator and a retry chain marker.
        let is_retry_group = |group: &str| {
            group.match_indices(['.', '-']).any(|(separator_index, _)| {
                RETRY_CHAIN_MARKERS.iter().any(|marker| group[separator_index + 1..].starts_with(marker))
                    && principals_by_group.contains_key(&group[..separator_index])
            })
        };
        for (group, principals) in
            principals_by_group.iter().filter(|(group, _)| syntax::is_kafka_name(group) && !is_retry_group(group))
        {
            if let [principal] = principals[..] {
                index.groups_by_principal.entry(principal).or_default().push(group);
            }
        }
        index
    }

    fn find_principals(&self, operation: AclOperation, topic: &str) -> Vec<&'a Principal> {
        self.principals_by_topic_operation.get(&(topic, operation)).cloned().unwrap_or_default()
    }
}

impl KafkaInventory {
    /// Returns the (group, topic) pairs for which only committed offsets show whether the group consumes the topic,
    /// because the principal has several groups.
    pub fn list_ambiguous_groups(&self) -> BTreeSet<(&str, &str)> {
        let acl_index = AllowAclIndex::new(&self.acls);
        let mut ambiguous = BTreeSet::new();
        for topic in self.topics.keys() {
            let groups = acl_index
                .find_principals(AclOperation::Read, topic)
                .into_iter()
                .filter_map(|principal| acl_index.groups_by_principal.get(principal));
            ambiguous.extend(groups.filter(|groups| groups.len() > 1).flatten().map(|group| (*group, topic.as_str())));
        }
        ambiguous
    }
}

impl<'a> AccessAnalyzer<'a> {
    pub fn new(inventory: &'a KafkaInventory, options: &'a ImportOptions) -> Self {
        let (cluster, acl_index) = (&options.cluster.1, AllowAclIndex::new(&inventory.acls));
        let derived_accounts = inventory.acls.iter().filter_map(|acl| cluster.find_account_by_template(&acl.principal));
        let used_accounts = cluster.principals.keys().cloned().chain(derived_accounts).collect();
        let mut produces_in = BTreeMap::<_, BTreeSet<_>>::new();
        for ((topic, _), producers) in acl_index
            .principals_by_topic_operation
            .iter()
            .filter(|((_, operation), _)| *operation == AclOperation::Write)
        {
            let may_read = |principal: &Principal| {
                inventory.acls.contains(&ResourcePattern::topic(topic).allow(principal, AclOperation::Read))
            };
            let is_retry_chain_topic = RETRY_CHAIN_MARKERS.iter().any(|marker| topic.contains(marker));
            for producer in producers.iter().filter(|producer| !is_retry_chain_topic && !may_read(producer)) {
                produces_in.entry(*producer).or_default().insert(options.resolve_namespace(topic));
            }
        }
        Self {
            inventory,
            options,
            acl_index,
            producer_namespaces: produces_in,
            generated_accounts: BTreeMap::new(),
            used_accounts,
        }
    }

    pub fn list_producers(&self, topic: &str) -> Vec<&'a Principal> {
        self.acl_index
            .find_principals(AclOperation::Write, topic)
            .into_iter()
            .filter(|principal| !self.is_operator_principal(principal))
            .collect()
    }

    /// Returns each principal that consumes `topic`, with its consumer group.
    pub fn list_consumers(&self, topic: &str) -> Vec<(&'a Principal, &'a str)> {
        let mut consumers = Vec::new();
        for principal in self
            .acl_index
            .find_principals(AclOperation::Read, topic)
            .into_iter()
            .filter(|principal| !self.is_operator_principal(principal))
        {
            let groups = self.acl_index.groups_by_principal.get(principal).map_or(&[][..], Vec::as_slice);
            let consumes_topic = |group: &&&str| {
                groups.len() == 1 || self.inventory.committed_groups.contains(&((**group).to_owned(), topic.to_owned()))
            };
            consumers.extend(groups.iter().filter(consumes_topic).map(|group| (principal, *group)));
        }
        consumers
    }

    /// Whether `principal` and `group` have every ACL of the retry chain whose topics are `base_name` plus each of
    /// `suffixes`.
    pub fn has_retry_chain_acls(
        &self,
        principal: &Principal,
        group: &str,
        base_name: &str,
        suffixes: &[String],
    ) -> bool {
        suffixes.iter().all(|suffix| {
            let reader = ChainConsumer {
                group: group.to_owned(),
                retry_group: format!("{group}{suffix}"),
                principal: principal.clone(),
            };
            reader.build_acls(&format!("{base_name}{suffix}")).iter().all(|acl| self.inventory.acls.contains(acl))
        })
    }

    /// Returns the service account of `principal`, generating one if the KafkaCluster has none.
    ///
    /// A namespace can obtain its accounts' credentials. A generated account is therefore put in a mapped namespace
    /// only if the principal produces to that namespace's topics and to no others.
    pub fn resolve_account(&mut self, principal: &Principal) -> ServiceAccountId {
        if let Some(account) =
            self.options.cluster.1.find_account(principal).or(self.generated_accounts.get(principal).cloned())
        {
            return account;
        }
        let sole_namespace = self
            .producer_namespaces
            .get(principal)
            .filter(|namespaces| namespaces.len() == 1)
            .and_then(BTreeSet::first);
        let namespace = sole_namespace.copied().unwrap_or(&self.options.namespace);
        let name = principal.split_once(':').map_or(&**principal, |(_, name)| name);
        let base_name =
            to_kubernetes_name(name.split(',').find_map(|part| part.trim().strip_prefix("CN=")).unwrap_or(name));
        let name = allocate_unique_name(&base_name, |name| {
            name != "default" && self.used_accounts.insert(ServiceAccountId::new(namespace, name))
        });
        let account = ServiceAccountId::new(namespace, &name);
        self.generated_accounts.insert(principal.clone(), account.clone());
        account
    }

    /// Returns the KafkaCluster with the generated accounts added to `principals`.
    pub fn build_cluster(&self) -> Cluster {
        let mut cluster = self.options.cluster.1.clone();
        cluster
            .principals
            .extend(self.generated_accounts.iter().map(|(principal, account)| (account.clone(), principal.clone())));
        cluster
    }

    /// Returns the entries to add to the KafkaCluster's `principals`, and a note for each ACL that no stream declares
    /// or that doesn't exist yet.
    pub fn into_principals_and_notes(
        self,
        drafts: &[(ObjectId, StreamDraft)],
        cluster: &Cluster,
    ) -> (Vec<PrincipalOverride>, Vec<ImportNote>) {
        let (mut declared, mut principals) = (BTreeSet::new(), BTreeMap::new());
        for (id, draft) in drafts {
            let desired = build_desired_state(
                &Spec::EventStream(draft.spec.clone().into()),
                &id.namespace,
                cluster,
                &OwnershipIndex::default(),
            );
            declared.extend(desired.acls);
            principals.extend(desired.principals);
        }
        let to_known_principal = |(principal, account): (Principal, ServiceAccountId)| PrincipalOverride {
            namespace: account.namespace,
            service_account: account.name,
            principal: principal.to_string(),
        };
        let principals = principals
            .into_iter()
            .filter(|(principal, _)| self.generated_accounts.contains_key(principal))
            .map(to_known_principal);
        let is_in_scope = |acl: &&Acl| {
            let is_out_of_scope =
                |topic| !self.options.includes_topic(topic) || self.inventory.managed_topics.contains(topic);
            !acl.is_sentinel()
                && !self.is_operator_principal(&acl.principal)
                && !acl.resource.as_topic().is_some_and(is_out_of_scope)
        };
        let undeclared_notes = self
            .inventory
            .acls
            .difference(&declared)
            .filter(is_in_scope)
            .map(|acl| ImportNote::new(describe_undeclared_acl(acl), acl));
        let new_acl_notes = declared
            .difference(&self.inventory.acls)
            .map(|acl| ImportNote::new("New ACL: weir will create it for the KafkaCluster's `deadLetterReaders`", acl));
        (principals.collect(), undeclared_notes.chain(new_acl_notes).collect())
    }

    fn is_operator_principal(&self, principal: &Principal) -> bool {
        self.options.cluster.1.operator_principal.as_ref() == Some(principal)
    }
}

fn describe_undeclared_acl(acl: &Acl) -> String {
    let reason = if acl.is_deny || acl.host.is_some() {
        "an EventStream can't declare deny ACLs or host restrictions"
    } else if acl.resource.is_prefixed || acl.resource.is_wildcard() || acl.principal.ends_with(":*") {
        "it has a prefixed resource pattern or a wildcard"
    } else if !matches!(acl.resource.resource_type, ResourceType::Topic | ResourceType::Group) {
        "its resource type is neither Topic nor Group"
    } else if !matches!(acl.operation, AclOperation::Read | AclOperation::Write) {
        "an EventStream grants only the Read and Write operations"
    } else if acl.resource == ResourcePattern::group(&acl.resource.name) {
        "the group has several principals, or isn't known to consume an imported topic or its whole retry chain"
    } else {
        "its topic isn't imported, or its principal has no exclusive group or lacks some of the retry chain's ACLs"
    };
    format!("ACL left unmanaged: {reason}")
}
