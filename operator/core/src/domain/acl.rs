//! Kafka ACL bindings, and the rules for matching them against resources.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

/// The principal of the sentinel ACL. With `allow.everyone.if.no.acl.found=true`, a topic without any ACL is open to
/// every principal, so weir gives a topic that has no grants one DENY for this principal.
pub const SENTINEL_PRINCIPAL: &str = "User:weir-nobody";

/// A Kafka principal, such as `User:orders.order-service`.
pub type Principal = Arc<str>;

/// The type of resource that an ACL applies to. Messages print the variant names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
pub enum ResourceType {
    Topic,
    Group,
    TransactionalId,
    Cluster,
}

impl ResourceType {
    /// The operations that Kafka checks on a resource of this type.
    pub fn list_operations(self) -> &'static [AclOperation] {
        use AclOperation::{
            Alter, AlterConfigs, ClusterAction, Create, Delete, Describe, DescribeConfigs, IdempotentWrite, Read, Write,
        };
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, AlterConfigs, Describe, DescribeConfigs],
            Self::Group => &[Read, Delete, AlterConfigs, Describe, DescribeConfigs],
            Self::TransactionalId => &[Write, Describe],
            Self::Cluster => &[Create, Alter, AlterConfigs, Describe, DescribeConfigs, ClusterAction, IdempotentWrite],
        }
    }
}

/// The operation that an ACL allows or denies. Messages print the variant names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum AclOperation {
    All,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

/// A Kafka resource pattern: a literal name, or a prefix that matches every name that starts with it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourcePattern {
    pub resource_type: ResourceType,
    pub name: Arc<str>,
    pub is_prefixed: bool,
}

impl ResourcePattern {
    pub fn literal(resource_type: ResourceType, name: &str) -> Self {
        Self { resource_type, name: name.into(), is_prefixed: false }
    }

    pub fn prefix(resource_type: ResourceType, name: &str) -> Self {
        Self { resource_type, name: name.into(), is_prefixed: true }
    }

    pub fn topic(name: &str) -> Self {
        Self::literal(ResourceType::Topic, name)
    }

    pub fn group(name: &str) -> Self {
        Self::literal(ResourceType::Group, name)
    }

    /// The topic name, if this is a literal topic pattern.
    pub fn as_topic(&self) -> Option<&str> {
        (self.resource_type == ResourceType::Topic && !self.is_prefixed).then_some(&self.name)
    }

    pub fn is_wildcard(&self) -> bool {
        !self.is_prefixed && &*self.name == "*"
    }

    /// Whether an ACL on this pattern applies to the name of `other`, as Kafka's `MATCH` pattern type evaluates it.
    pub fn matches(&self, other: &Self) -> bool {
        self.resource_type == other.resource_type
            && (self.name == other.name
                || self.is_wildcard()
                || self.is_prefixed && other.name.starts_with(&*self.name))
    }

    /// The ACL that allows `principal` to perform `operation` on this resource from any host.
    pub fn allow(&self, principal: &Principal, operation: AclOperation) -> Acl {
        Acl { resource: self.clone(), principal: principal.clone(), operation, is_deny: false, host: None }
    }

    /// The DENY ACL for [`SENTINEL_PRINCIPAL`], which keeps this resource closed while it has no other ACL.
    pub fn sentinel_acl(&self) -> Acl {
        Acl { is_deny: true, ..self.allow(&SENTINEL_PRINCIPAL.into(), AclOperation::All) }
    }
}

impl fmt::Display for ResourcePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource_type = match self.resource_type {
            ResourceType::Topic => "topic",
            ResourceType::Group => "group",
            ResourceType::TransactionalId => "transactional id",
            ResourceType::Cluster => "cluster",
        };
        write!(formatter, "{resource_type}{} {}", if self.is_prefixed { " prefix" } else { "" }, self.name)
    }
}

/// A Kafka ACL binding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Acl {
    pub resource: ResourcePattern,
    pub principal: Principal,
    pub operation: AclOperation,
    pub is_deny: bool,
    /// `None` is the wildcard host `*`.
    pub host: Option<Arc<str>>,
}

impl Acl {
    pub fn is_sentinel(&self) -> bool {
        &*self.principal == SENTINEL_PRINCIPAL
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let permission = if self.is_deny { "deny" } else { "allow" };
        write!(formatter, "{permission} {} {:?} on {}", self.principal, self.operation, self.resource)?;
        self.host.iter().try_for_each(|host| write!(formatter, " from {host}"))
    }
}

/// Maps each of `resources` to the sorted ACLs in `listing` that apply to it. The running time grows with the sum of
/// the two sizes, not with their product.
pub fn group_acls_by_resource(
    resources: &BTreeSet<ResourcePattern>,
    listing: impl IntoIterator<Item = Acl>,
) -> BTreeMap<ResourcePattern, Vec<Acl>> {
    let mut acls_by_resource: BTreeMap<ResourcePattern, Vec<Acl>> =
        resources.iter().map(|resource| (resource.clone(), Vec::new())).collect();
    for acl in listing {
        let name = if acl.resource.is_wildcard() { "".into() } else { acl.resource.name.clone() };
        let range_start = ResourcePattern { resource_type: acl.resource.resource_type, name, is_prefixed: false };
        for (_, acls) in
            acls_by_resource.range_mut(range_start..).take_while(|(resource, _)| acl.resource.matches(resource))
        {
            acls.push(acl.clone());
        }
    }
    for acls in acls_by_resource.values_mut() {
        acls.sort();
        acls.dedup();
        acls.shrink_to_fit();
    }
    acls_by_resource
}
