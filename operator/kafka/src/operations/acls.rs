//! Reads the ACLs of many resources. For every DescribeAcls request the broker scans all its ACLs.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use weir_core::domain::{Acl, AclOperation, Failure, FailureKind, ResourcePattern, group_acls_by_resource};

use crate::admin::{AclFilter, AdminClient, AdminError, READ_OPTIONS, RequestOptions};

/// Up to this many resources, one request for each resource is cheaper than listing all ACLs of their types.
const MAX_INDIVIDUAL_REQUESTS: usize = 32;
/// The requests of one read are pipelined, and each waits for those before it.
const ACL_READ_OPTIONS: RequestOptions =
    RequestOptions { timeout: READ_OPTIONS.timeout.saturating_mul(3), ..READ_OPTIONS };

impl AdminClient {
    /// Lists the ACLs that match `filter`.
    pub async fn list_acls(&self, filter: &AclFilter) -> Result<Vec<Acl>, Failure> {
        self.describe_acls(filter, ACL_READ_OPTIONS)
            .await
            .map_err(|error: AdminError| error.into_failure(AclOperation::Describe))
    }

    /// Returns the ACLs that apply to each of `resources`, including prefixed and wildcard ACLs. The outer error means
    /// that a request failed. If the broker rejects the listing, each resource has that error.
    pub(crate) async fn list_acls_by_resource(
        &self,
        resources: &BTreeSet<ResourcePattern>,
    ) -> Result<BTreeMap<ResourcePattern, Result<Vec<Acl>, Failure>>, Failure> {
        let result = if resources.len() <= MAX_INDIVIDUAL_REQUESTS {
            self.list_each_resource(resources).await
        } else {
            self.list_each_resource_type(resources).await
        };
        match result {
            Ok(acls_by_resource) => {
                Ok(acls_by_resource.into_iter().map(|(resource, acls)| (resource, Ok(acls))).collect())
            }
            Err(failure) if failure.kind == FailureKind::Unavailable => Err(failure),
            Err(failure) => Ok(resources.iter().map(|resource| (resource.clone(), Err(failure.clone()))).collect()),
        }
    }

    async fn list_each_resource(&self, resources: &BTreeSet<ResourcePattern>) -> Result<AclsByResource, Failure> {
        let filters: Vec<AclFilter> = resources.iter().map(AclFilter::for_resource).collect();
        let acls = try_join_all(filters.iter().map(|filter| self.list_acls(filter))).await?;
        Ok(group_acls_by_resource(resources, acls.concat()))
    }

    /// Only one type's response is in memory at a time.
    async fn list_each_resource_type(&self, resources: &BTreeSet<ResourcePattern>) -> Result<AclsByResource, Failure> {
        let mut resources_by_type: BTreeMap<_, BTreeSet<ResourcePattern>> = BTreeMap::new();
        for resource in resources {
            resources_by_type.entry(resource.resource_type).or_default().insert(resource.clone());
        }
        let mut acls_by_resource = AclsByResource::new();
        for (resource_type, resources) in resources_by_type {
            let acls = self.list_acls(&AclFilter { resource_type: Some(resource_type), name: None }).await?;
            acls_by_resource.append(&mut group_acls_by_resource(&resources, acls));
        }
        Ok(acls_by_resource)
    }
}

type AclsByResource = BTreeMap<ResourcePattern, Vec<Acl>>;
