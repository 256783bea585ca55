//! Evaluates ACLs as Kafka's `StandardAuthorizer` does. Every statement about who can do what is derived from
//! [`is_authorized`]. The Admin API doesn't show super users, so they are never considered.

use super::{Acl, AclOperation, ResourcePattern};

/// The principal of an ACL that applies to every client. As the principal of a request, it stands for a client that no
/// ACL names.
pub const WILDCARD_PRINCIPAL: &str = "User:*";

/// One operation of one client on one named resource.
#[derive(Clone, Copy, Debug)]
pub struct AccessRequest<'a> {
    pub principal: &'a str,
    /// `None` stands for an address that no ACL names.
    pub host: Option<&'a str>,
    pub operation: AclOperation,
    pub resource: &'a ResourcePattern,
}

/// The result for a resource that no ACL matches: the broker's `allow.everyone.if.no.acl.found`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoAclResult {
    Allow,
    Deny,
}

/// Whether `acls` authorize `request`. A DENY takes precedence over any ALLOW.
pub fn is_authorized<'a>(
    request: AccessRequest<'_>,
    acls: impl IntoIterator<Item = &'a Acl>,
    no_acl_result: NoAclResult,
) -> bool {
    let (mut has_resource_acl, mut is_allowed) = (false, false);
    for acl in acls.into_iter().filter(|acl| acl.resource.matches(request.resource)) {
        has_resource_acl = true;
        if applies_to_request(acl, request) {
            if acl.is_deny {
                return false;
            }
            is_allowed = true;
        }
    }
    is_allowed || !has_resource_acl && no_acl_result == NoAclResult::Allow
}

/// Whether `acls` authorize `principal` from at least one host. This is for a resource that has an ACL, as each of
/// weir's topics does, so `allow.everyone.if.no.acl.found` has no effect.
pub fn is_authorized_from_any_host(
    principal: &str,
    operation: AclOperation,
    resource: &ResourcePattern,
    acls: &[&Acl],
) -> bool {
    let mut hosts = acls.iter().filter_map(|acl| acl.host.as_deref()).map(Some).chain([None]);
    hosts.any(|host| {
        is_authorized(AccessRequest { principal, host, operation, resource }, acls.iter().copied(), NoAclResult::Deny)
    })
}

fn applies_to_request(acl: &Acl, request: AccessRequest<'_>) -> bool {
    use AclOperation::{All, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};

    let is_implied = matches!(
        (acl.operation, request.operation),
        (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
    );
    // A DENY implies no other operation.
    let matches_operation = acl.operation == All || acl.operation == request.operation || is_implied && !acl.is_deny;
    matches_operation
        && [request.principal, WILDCARD_PRINCIPAL].contains(&&*acl.principal)
        && acl.host.as_deref().is_none_or(|host| Some(host) == request.host)
}
