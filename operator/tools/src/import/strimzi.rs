//! Converts Strimzi's KafkaTopics and KafkaUsers, in `v1` or an earlier API version, to topics and ACLs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{ImportNote, InventoryTopic, KafkaInventory};
use weir_core::domain::text::{join_limited, quote_value};
use weir_core::domain::{Acl, AclOperation, ResourcePattern, ResourceType};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StrimziTopicSpec {
    topic_name: Option<String>,
    partitions: Option<i32>,
    replicas: Option<i32>,
    config: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct StrimziAclRule {
    #[serde(rename = "type")]
    permission: Option<StrimziAclType>,
    resource: StrimziAclResource,
    host: Option<String>,
    operations: Option<Vec<AclOperation>>,
    /// The single-operation field of API versions before `v1`.
    operation: Option<AclOperation>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum StrimziAclType {
    Allow,
    Deny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StrimziAclResource {
    #[serde(rename = "type")]
    kind: StrimziResourceType,
    name: Option<String>,
    pattern_type: Option<StrimziPatternType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum StrimziResourceType {
    Topic,
    Group,
    Cluster,
    TransactionalId,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum StrimziPatternType {
    Literal,
    Prefix,
}

/// Builds the inventory that `documents` declare, skipping other kinds. A KafkaTopic without `spec.partitions` gets a
/// partition count of 0.
pub fn build_inventory(documents: &[Value]) -> Result<KafkaInventory, String> {
    let is_strimzi_object = |document: &&Value| {
        let has_no_other_api_group =
            document["apiVersion"].as_str().is_none_or(|version| version.contains("strimzi") || !version.contains('/'));
        has_no_other_api_group && (document["kind"] == "KafkaTopic" || document["kind"] == "KafkaUser")
    };
    let strimzi_objects: Vec<&Value> = documents.iter().filter(is_strimzi_object).collect();
    let clusters: BTreeSet<&str> = strimzi_objects
        .iter()
        .filter_map(|document| document["metadata"]["labels"]["strimzi.io/cluster"].as_str())
        .collect();
    if strimzi_objects.is_empty() {
        return Err("the input has no KafkaTopic and no KafkaUser of kafka.strimzi.io".to_owned());
    } else if clusters.len() > 1 {
        return Err(format!(
            "the input has several values of the label strimzi.io/cluster ({}); import one cluster at a time",
            join_limited(clusters, 5, ", ")
        ));
    }
    let mut inventory = KafkaInventory::default();
    for document in strimzi_objects {
        let kind = document["kind"].as_str().unwrap_or_default();
        let name = document["metadata"]["name"].as_str().ok_or(format!("a {kind} has no metadata.name"))?;
        let read_object = if kind == "KafkaTopic" { read_topic } else { read_user };
        read_object(name, &document["spec"], &mut inventory)
            .map_err(|error| format!("{kind} {}: {error}", quote_value(name)))?;
    }
    Ok(inventory)
}

fn read_topic(name: &str, spec: &Value, inventory: &mut KafkaInventory) -> Result<(), String> {
    let spec: StrimziTopicSpec = deserialize_field::<Option<_>>("spec", spec)?.unwrap_or_default();
    if let Some(field) = spec.unknown.keys().next() {
        return Err(format!(
            "spec has no field {}; the valid fields are topicName, partitions, replicas and config",
            quote_value(field)
        ));
    }
    let config = spec.config.into_iter().flatten().filter_map(|(key, value)| Some((key, format_config_value(&value)?)));
    let topic = InventoryTopic {
        partition_count: spec.partitions.unwrap_or(0),
        replication_factor: spec.replicas,
        config: config.collect(),
    };
    let name = spec.topic_name.unwrap_or_else(|| name.to_owned());
    match inventory.topics.insert(name.clone(), topic.clone()) {
        Some(other) if other != topic => {
            Err(format!("another KafkaTopic declares topic {} with a different spec", quote_value(name)))
        }
        _ => Ok(()),
    }
}

fn read_user(name: &str, spec: &Value, inventory: &mut KafkaInventory) -> Result<(), String> {
    let authentication_type = spec["authentication"]["type"].as_str().unwrap_or_default();
    let principal = format!("User:{}{name}", if authentication_type.starts_with("tls") { "CN=" } else { "" });
    if !authentication_type.is_empty() {
        inventory
            .notes
            .push(ImportNote::new("Credentials aren't imported: keep a copy of the user's Secret", &principal));
    }
    if !spec["quotas"].is_null() {
        inventory
            .notes
            .push(ImportNote::new("Quotas left unmanaged: to manage them, declare them in a KafkaAccount", &principal));
    }
    for rule in
        deserialize_field::<Option<Vec<StrimziAclRule>>>("spec.authorization.acls", &spec["authorization"]["acls"])?
            .into_iter()
            .flatten()
    {
        let (kind, name) = match (rule.resource.kind, rule.resource.name) {
            (StrimziResourceType::Cluster, _) => (ResourceType::Cluster, "kafka-cluster".to_owned()),
            (_, None) => return Err("an entry of spec.authorization.acls has no `resource.name`".to_owned()),
            (StrimziResourceType::Topic, Some(name)) => (ResourceType::Topic, name),
            (StrimziResourceType::Group, Some(name)) => (ResourceType::Group, name),
            (StrimziResourceType::TransactionalId, Some(name)) => (ResourceType::TransactionalId, name),
        };
        let resource = ResourcePattern {
            resource_type: kind,
            name: name.into(),
            is_prefixed: rule.resource.pattern_type == Some(StrimziPatternType::Prefix),
        };
        let operations: Vec<AclOperation> = rule.operations.into_iter().flatten().chain(rule.operation).collect();
        if operations.is_empty() {
            return Err(format!("the ACL on the {resource} has no `operations`"));
        }
        let (deny, host) =
            (rule.permission == Some(StrimziAclType::Deny), rule.host.filter(|host| host != "*").map(Into::into));
        let allowed = operations.into_iter().map(|operation| resource.allow(&principal.as_str().into(), operation));
        inventory.acls.extend(allowed.map(|acl| Acl { is_deny: deny, host: host.clone(), ..acl }));
    }
    Ok(())
}

/// Deserializes `value`. The error starts with the path of the invalid field, under `field`.
fn deserialize_field<T: serde::de::DeserializeOwned>(field: &str, value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, cause) = (error.path(), error.inner());
        match path.iter().next() {
            None => format!("{field}: {cause}"),
            Some(Segment::Seq { .. }) => format!("{field}{path}: {cause}"),
            Some(_) => format!("{field}.{path}: {cause}"),
        }
    })
}

/// Formats a topic config value as Strimzi passes it to Kafka.
fn format_config_value(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(Vec::from_iter(items.iter().filter_map(format_config_value)).join(",")),
        Value::Number(number) => Some(
            number
                .as_f64()
                .filter(|float| number.is_f64() && float.fract() == 0.0)
                .map_or(number.to_string(), |float| (float as i64).to_string()),
        ),
        other => Some(other.to_string()),
    }
}
