//! The logic of `weir access`: what Kafka's live ACLs allow, and which objects declare each of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use weir_core::domain::{
    AccessRequest, Acl, AclOperation, NoAclResult, ResourcePattern, WILDCARD_PRINCIPAL, is_authorized,
};
use weir_core::ledger::OwnershipIndex;

/// Selects ACLs. Each field that is set must match.
pub struct AccessFilter<'a> {
    pub topic: Option<&'a str>,
    pub principal: Option<&'a str>,
}

/// The ACLs that differ only in their operation. The field names are the keys of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessEntry {
    pub principal: String,
    /// `None` is every host.
    pub host: Option<String>,
    pub resource: String,
    /// The operations that they allow, with the implied ones, and without those that a DENY overrides.
    pub allowed: BTreeSet<AclOperation>,
    /// The operations of a DENY ACL.
    pub denied: BTreeSet<AclOperation>,
    /// The operations that they would allow without a DENY ACL.
    pub overridden: BTreeSet<AclOperation>,
    /// Empty if weir doesn't manage them.
    pub declared_by: Vec<String>,
}

/// Evaluates those of `acls` that match `filter`, ordered by principal and resource.
pub fn list_access(acls: &[Acl], ownership: &OwnershipIndex, filter: &AccessFilter<'_>) -> Vec<AccessEntry> {
    let topic = filter.topic.map(ResourcePattern::topic);
    let is_selected = |acl: &&Acl| {
        !acl.is_sentinel()
            && topic.as_ref().is_none_or(|topic| acl.resource.matches(topic))
            && filter.principal.is_none_or(|principal| [principal, WILDCARD_PRINCIPAL].contains(&&*acl.principal))
    };
    let selected = Vec::from_iter(acls.iter().filter(is_selected));
    let (deny_acls, mut owners) =
        (Vec::from_iter(selected.iter().copied().filter(|acl| acl.is_deny)), list_owners(ownership));

    let mut entries = BTreeMap::new();
    for acl in selected {
        let declared_by = owners.remove(acl).unwrap_or_default();
        let key = (&acl.principal, &acl.resource, &acl.host, acl.is_deny, declared_by.clone());
        let entry = entries.entry(key).or_insert_with(|| AccessEntry {
            principal: acl.principal.to_string(),
            host: acl.host.as_deref().map(str::to_owned),
            resource: acl.resource.to_string(),
            allowed: BTreeSet::new(),
            denied: BTreeSet::new(),
            overridden: BTreeSet::new(),
            declared_by,
        });
        if acl.is_deny {
            entry.denied.insert(acl.operation);
            continue;
        }
        let resource = topic.as_ref().unwrap_or(&acl.resource);
        // A DENY on one name leaves the rest of a prefix open.
        let covers_resource =
            |deny_acl: &&Acl| !resource.is_prefixed || deny_acl.resource.is_prefixed || deny_acl.resource.is_wildcard();
        for &operation in resource.resource_type.list_operations() {
            let principal = filter.principal.unwrap_or(&acl.principal);
            let request = AccessRequest { principal, host: acl.host.as_deref(), operation, resource };
            if is_authorized(request, deny_acls.iter().copied().filter(covers_resource).chain([acl]), NoAclResult::Deny)
            {
                entry.allowed.insert(operation);
            } else if is_authorized(request, [acl], NoAclResult::Deny) {
                entry.overridden.insert(operation);
            }
        }
    }
    entries.into_values().collect()
}

fn list_owners(ownership: &OwnershipIndex) -> HashMap<&Acl, Vec<String>> {
    let mut owners: HashMap<&Acl, Vec<String>> = HashMap::new();
    for (_, record) in ownership.records() {
        for acl in record.granted_acls() {
            let state = match record.deletion {
                Some(_) => " (deleted)",
                None if record.retiring_acls.contains_key(acl) => " (retiring)",
                None => "",
            };
            owners.entry(acl).or_default().push(format!("{}{state}", record.owner));
        }
    }
    owners
}
