//! The stored form of an ACL and of a claim.

use std::sync::Arc;

use super::identity::StoredAccount;
use super::{stored_enum, stored_structs};
use crate::domain::{Acl, AclOperation, ResourceClaim, ResourcePattern, ResourceType};

stored_structs! {
    pub(super) struct StoredAcl {
        #[serde(rename = "resource")]
        resource: StoredResource,
        #[serde(rename = "principal")]
        principal: Arc<str>,
        #[serde(rename = "operation")]
        operation: StoredOperation,
        #[serde(rename = "deny")]
        is_deny: bool,
        #[serde(rename = "host")]
        host: Option<Arc<str>>,
    }

    pub(super) struct StoredClaim {
        #[serde(rename = "resource")]
        resource: StoredResource,
        #[serde(rename = "account")]
        account: StoredAccount,
    }

    struct StoredResource {
        #[serde(rename = "type")]
        resource_type: StoredResourceType,
        #[serde(rename = "name")]
        name: Arc<str>,
        #[serde(rename = "prefixed")]
        is_prefixed: bool,
    }
}

stored_enum!(StoredResourceType for ResourceType {
    Topic => "Topic",
    Group => "Group",
    TransactionalId => "TransactionalId",
    Cluster => "Cluster",
});

stored_enum!(StoredOperation for AclOperation {
    All => "All",
    Read => "Read",
    Write => "Write",
    Create => "Create",
    Delete => "Delete",
    Alter => "Alter",
    Describe => "Describe",
    ClusterAction => "ClusterAction",
    DescribeConfigs => "DescribeConfigs",
    AlterConfigs => "AlterConfigs",
    IdempotentWrite => "IdempotentWrite",
});

impl From<Acl> for StoredAcl {
    fn from(value: Acl) -> Self {
        let Acl { resource, principal, operation, is_deny, host } = value;
        Self { resource: resource.into(), principal, operation: operation.into(), is_deny, host }
    }
}

impl From<StoredAcl> for Acl {
    fn from(value: StoredAcl) -> Self {
        let StoredAcl { resource, principal, operation, is_deny, host } = value;
        Self { resource: resource.into(), principal, operation: operation.into(), is_deny, host }
    }
}

impl From<ResourceClaim> for StoredClaim {
    fn from(value: ResourceClaim) -> Self {
        let ResourceClaim { resource, account } = value;
        Self { resource: resource.into(), account: account.into() }
    }
}

impl From<StoredClaim> for ResourceClaim {
    fn from(value: StoredClaim) -> Self {
        let StoredClaim { resource, account } = value;
        Self { resource: resource.into(), account: account.into() }
    }
}

impl From<ResourcePattern> for StoredResource {
    fn from(value: ResourcePattern) -> Self {
        let ResourcePattern { resource_type, name, is_prefixed } = value;
        Self { resource_type: resource_type.into(), name, is_prefixed }
    }
}

impl From<StoredResource> for ResourcePattern {
    fn from(value: StoredResource) -> Self {
        let StoredResource { resource_type, name, is_prefixed } = value;
        Self { resource_type: resource_type.into(), name, is_prefixed }
    }
}
