//! DescribeConfigs and IncrementalAlterConfigs, for topics, brokers and groups.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use weir_core::domain::ConfigEntry;
use weir_core::domain::topic_config::ALL_OVERRIDES;

use super::{ItemResults, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions, WRITE_OPTIONS, WriteGuard};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::align_results;

const OPERATION_SET: i8 = 0;
const OPERATION_DELETE: i8 = 1;

/// The configs of one resource, by key.
pub type ConfigEntries = BTreeMap<String, ConfigEntry>;
/// The keys to set, and with `None` the keys to delete. Other keys are unchanged.
pub type ConfigChanges = BTreeMap<String, Option<String>>;

/// A type of resource that has configs. The values are the protocol's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ConfigResourceType {
    Topic = 2,
    /// Its name is the broker id. Only that broker can describe it.
    Broker = 4,
    Group = 32,
}

impl ConfigResourceType {
    /// The config source of a value that is set on a resource of this type.
    fn override_source(self) -> i8 {
        match self {
            Self::Topic => 1,
            Self::Broker => 2,
            Self::Group => 8,
        }
    }
}

impl AdminClient {
    /// Returns the configs in `keys` of each resource in `names`. If `keys` contains [`ALL_OVERRIDES`], it also returns
    /// every config that is set on the resource itself. The outer error means that the request failed.
    pub async fn describe_configs(
        &self,
        resource_type: ConfigResourceType,
        names: &[&str],
        keys: &BTreeSet<String>,
        options: RequestOptions,
    ) -> Result<ItemResults<String, ConfigEntries>, AdminError> {
        let includes_overrides = keys.contains(ALL_OVERRIDES);
        let requested_keys =
            (!includes_overrides).then(|| Vec::from_iter(keys.iter().map(|key| to_protocol_string(key))));
        let build_resource = |name: &&str| {
            DescribeConfigsResource::default()
                .with_resource_type(resource_type as i8)
                .with_resource_name(to_protocol_string(name))
                .with_configuration_keys(requested_keys.clone())
        };
        let request = DescribeConfigsRequest::default()
            .with_resources(names.iter().map(build_resource).collect())
            .with_include_synonyms(true);
        let response = self.send_read(&request, options).await?;

        let override_source = resource_type.override_source();
        let is_selected = |entry: &&DescribeConfigsResourceResult| {
            keys.contains(entry.name.as_str()) || includes_overrides && entry.config_source == override_source
        };
        let convert_resource = |resource: DescribeConfigsResult| {
            let entries =
                resource.configs.iter().filter(is_selected).map(|entry| convert_entry(entry, override_source));
            let status = check_error_code(resource.error_code, resource.error_message.as_ref());
            (resource.resource_name.to_string(), status.map(|()| entries.collect()))
        };
        let results = response.results.into_iter().map(convert_resource).collect();
        Ok(align_results(names.iter().map(|name| (*name).to_owned()), Ok(results)))
    }

    /// With `validate_only`, the broker checks each change against its rules and its policy, and applies nothing.
    pub async fn alter_configs(
        &self,
        resource_type: ConfigResourceType,
        resources: &[(&str, &ConfigChanges)],
        validate_only: bool,
        may_write: WriteGuard<'_>,
    ) -> ItemResults<String, ()> {
        let build_config = |(key, value): (&String, &Option<String>)| {
            AlterableConfig::default()
                .with_name(to_protocol_string(key))
                .with_config_operation(if value.is_some() { OPERATION_SET } else { OPERATION_DELETE })
                .with_value(value.as_deref().map(to_protocol_string))
        };
        let build_resource = |(name, changes): &(&str, &ConfigChanges)| {
            AlterConfigsResource::default()
                .with_resource_type(resource_type as i8)
                .with_resource_name(to_protocol_string(name))
                .with_configs(changes.iter().map(build_config).collect())
        };
        // A broker accepts a change of its own configs only from a client that sends it there.
        let batches: Vec<&[(&str, &ConfigChanges)]> = match resource_type {
            ConfigResourceType::Broker => {
                // If this fails, so does each request below.
                let _ = self.list_live_broker_ids().await;
                resources.chunks(1).collect()
            }
            ConfigResourceType::Topic | ConfigResourceType::Group => vec![resources],
        };
        let mut results = ItemResults::new();
        for batch in batches {
            let is_broker = resource_type == ConfigResourceType::Broker;
            let broker_id = batch.first().filter(|_| is_broker).and_then(|(name, _)| name.parse().ok());
            let request = IncrementalAlterConfigsRequest::default()
                .with_resources(batch.iter().map(build_resource).collect())
                .with_validate_only(validate_only);
            let response = self.send_write(&request, RequestOptions { broker_id, ..WRITE_OPTIONS }, may_write).await;
            let response = response.map(|response| {
                let results = response.responses.iter().map(|result| {
                    (
                        result.resource_name.to_string(),
                        check_error_code(result.error_code, result.error_message.as_ref()),
                    )
                });
                results.collect()
            });
            results.extend(align_results(batch.iter().map(|(name, _)| (*name).to_owned()), response));
        }
        results
    }
}

fn convert_entry(entry: &DescribeConfigsResourceResult, override_source: i8) -> (String, ConfigEntry) {
    let is_override = entry.config_source == override_source;
    // Synonyms are ordered by precedence.
    let inherited = entry.synonyms.iter().find(|synonym| is_override && synonym.source != override_source);
    let config = ConfigEntry {
        value: entry.value.as_deref().unwrap_or_default().to_owned(),
        is_override,
        broker_value: inherited.map(|synonym| synonym.value.as_deref().unwrap_or_default().to_owned()),
    };
    (entry.name.to_string(), config)
}
