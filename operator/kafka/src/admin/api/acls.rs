//! DescribeAcls, CreateAcls and DeleteAcls.

use std::collections::HashSet;
use std::sync::Arc;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, DescribeAclsResponse};
use weir_core::domain::{Acl, AclOperation, ResourcePattern, ResourceType};

use super::to_protocol_string;
use crate::admin::client::{AdminClient, RequestOptions, WRITE_OPTIONS, WriteGuard};
use crate::admin::error::{AdminError, check_error_code};

/// In a filter, this code matches any resource type, pattern type, operation or permission type.
const ANY: i8 = 1;
const PATTERN_MATCH: i8 = 2;
const PATTERN_LITERAL: i8 = 3;
const PATTERN_PREFIXED: i8 = 4;
const PERMISSION_DENY: i8 = 2;
const PERMISSION_ALLOW: i8 = 3;
const ANY_HOST: &str = "*";

const RESOURCE_TYPE_CODES: [(ResourceType, i8); 4] = [
    (ResourceType::Topic, 2),
    (ResourceType::Group, 3),
    (ResourceType::Cluster, 4),
    (ResourceType::TransactionalId, 5),
];

pub(super) const OPERATION_CODES: [(AclOperation, i8); 11] = [
    (AclOperation::All, 2),
    (AclOperation::Read, 3),
    (AclOperation::Write, 4),
    (AclOperation::Create, 5),
    (AclOperation::Delete, 6),
    (AclOperation::Alter, 7),
    (AclOperation::Describe, 8),
    (AclOperation::ClusterAction, 9),
    (AclOperation::DescribeConfigs, 10),
    (AclOperation::AlterConfigs, 11),
    (AclOperation::IdempotentWrite, 12),
];

/// A DescribeAcls filter, in which `None` matches any value. `name` also matches the prefixed and wildcard ACLs that
/// apply to that name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub name: Option<Arc<str>>,
}

impl AclFilter {
    pub fn for_resource(resource: &ResourcePattern) -> Self {
        Self { resource_type: Some(resource.resource_type), name: Some(resource.name.clone()) }
    }
}

impl AdminClient {
    /// Omits the ACLs whose resource type or operation weir does not model.
    pub async fn describe_acls(&self, filter: &AclFilter, options: RequestOptions) -> Result<Vec<Acl>, AdminError> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(filter.resource_type.map_or(ANY, |value| encode(&RESOURCE_TYPE_CODES, value)))
            .with_resource_name_filter(filter.name.as_deref().map(to_protocol_string))
            .with_pattern_type_filter(if filter.name.is_some() { PATTERN_MATCH } else { ANY })
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let response = self.send_read(&request, options).await?;
        check_error_code(response.error_code, response.error_message.as_ref())?;
        Ok(convert_acls(response))
    }

    /// Returns one result for each of `acls`, in the same order.
    pub async fn create_acls(&self, acls: &[&Acl], may_write: WriteGuard<'_>) -> Vec<Result<(), AdminError>> {
        let request = CreateAclsRequest::default().with_creations(acls.iter().copied().map(build_creation).collect());
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.map(|response| {
            let results = response.results.iter();
            results.map(|result| check_error_code(result.error_code, result.error_message.as_ref())).collect()
        });
        align_positional_results(acls.len(), results)
    }

    /// Deletes exactly `acls`, and returns one result for each, in the same order.
    pub async fn delete_acls(&self, acls: &[&Acl], may_write: WriteGuard<'_>) -> Vec<Result<(), AdminError>> {
        let request = DeleteAclsRequest::default().with_filters(acls.iter().copied().map(build_exact_filter).collect());
        let check_result = |result: &DeleteAclsFilterResult| {
            check_error_code(result.error_code, result.error_message.as_ref())?;
            result.matching_acls.iter().try_for_each(|acl| check_error_code(acl.error_code, acl.error_message.as_ref()))
        };
        let response = self.send_write(&request, WRITE_OPTIONS, may_write).await;
        align_positional_results(
            acls.len(),
            response.map(|response| response.filter_results.iter().map(check_result).collect()),
        )
    }
}

/// These responses identify an item only by its position, so one with another length says nothing about any item.
fn align_positional_results(
    item_count: usize,
    response: Result<Vec<Result<(), AdminError>>, AdminError>,
) -> Vec<Result<(), AdminError>> {
    match response {
        Ok(results) if results.len() == item_count => results,
        Ok(_) => vec![Err(AdminError::MissingResult); item_count],
        Err(error) => vec![Err(error); item_count],
    }
}

fn build_creation(acl: &Acl) -> AclCreation {
    AclCreation::default()
        .with_resource_type(encode(&RESOURCE_TYPE_CODES, acl.resource.resource_type))
        .with_resource_name(to_protocol_string(&acl.resource.name))
        .with_resource_pattern_type(if acl.resource.is_prefixed { PATTERN_PREFIXED } else { PATTERN_LITERAL })
        .with_principal(to_protocol_string(&acl.principal))
        .with_host(to_protocol_string(acl.host.as_deref().unwrap_or(ANY_HOST)))
        .with_operation(encode(&OPERATION_CODES, acl.operation))
        .with_permission_type(if acl.is_deny { PERMISSION_DENY } else { PERMISSION_ALLOW })
}

/// A filter with every field set matches only the ACL with those fields.
fn build_exact_filter(acl: &Acl) -> DeleteAclsFilter {
    let binding = build_creation(acl);
    DeleteAclsFilter::default()
        .with_resource_type_filter(binding.resource_type)
        .with_resource_name_filter(Some(binding.resource_name))
        .with_pattern_type_filter(binding.resource_pattern_type)
        .with_principal_filter(Some(binding.principal))
        .with_host_filter(Some(binding.host))
        .with_operation(binding.operation)
        .with_permission_type(binding.permission_type)
}

fn convert_acls(response: DescribeAclsResponse) -> Vec<Acl> {
    // A principal usually has many ACLs, which share one copy of its name.
    let mut principals: HashSet<Arc<str>> = HashSet::new();
    let mut acls = Vec::with_capacity(response.resources.iter().map(|resource| resource.acls.len()).sum());
    for resource in response.resources {
        let Some(resource_type) = decode(&RESOURCE_TYPE_CODES, resource.resource_type) else { continue };
        let is_prefixed = resource.pattern_type == PATTERN_PREFIXED;
        let pattern = ResourcePattern { resource_type, name: resource.resource_name.as_str().into(), is_prefixed };
        for entry in resource.acls {
            let Some(operation) = decode(&OPERATION_CODES, entry.operation) else { continue };
            let principal = principals.get(entry.principal.as_str()).cloned().unwrap_or_else(|| {
                let principal = Arc::<str>::from(entry.principal.as_str());
                principals.insert(principal.clone());
                principal
            });
            acls.push(Acl {
                resource: pattern.clone(),
                principal,
                operation,
                is_deny: entry.permission_type == PERMISSION_DENY,
                host: (entry.host.as_str() != ANY_HOST).then(|| entry.host.as_str().into()),
            });
        }
    }
    acls
}

/// A value that is missing from `codes` gets the code of UNKNOWN, which the broker rejects.
fn encode<T: PartialEq>(codes: &[(T, i8)], value: T) -> i8 {
    codes.iter().find(|(candidate, _)| *candidate == value).map_or(0, |(_, code)| *code)
}

fn decode<T: Copy>(codes: &[(T, i8)], code: i8) -> Option<T> {
    codes.iter().find(|(_, candidate)| *candidate == code).map(|(value, _)| *value)
}
