//! Exports streams as an AsyncAPI 3.0 document with Kafka bindings. Each operation is tagged with its service account.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use weir_crds::{DurationString, EventType, SaslMechanism};

use weir_core::config::cluster::Cluster;
use weir_core::desired::active_stream::ActiveStream;
use weir_core::desired::{Grantee, ResolvedConsumer, ResolvedStream, StreamRelation};
use weir_core::domain::topic_config::{CLEANUP_POLICY, parse_list};

const BINDING_VERSION: &str = "0.5.0";

/// Builds the document. Each element of `streams` has its KafkaCluster's name. A cluster without bootstrap servers has
/// no `servers` entry.
pub fn export_asyncapi(
    title: &str,
    clusters: &BTreeMap<&str, &Cluster>,
    streams: &[(&str, ActiveStream<'_>)],
) -> Value {
    let server_entries = clusters
        .iter()
        .filter_map(|(cluster_name, cluster)| Some((format_id(&[cluster_name]), build_server(cluster)?)));
    let (servers, mut channels, mut operations): (Map<_, _>, _, _) = (server_entries.collect(), Map::new(), Map::new());
    for (cluster, ActiveStream { stream, record, .. }) in streams {
        let channel_id =
            if clusters.len() > 1 { format_id(&[cluster, stream.topic]) } else { format_id(&[stream.topic]) };
        if stream.role == StreamRelation::Owner {
            let mut channel = build_channel(stream, &record.owner.qualified_name());
            if servers.contains_key(&format_id(&[cluster])) {
                channel["servers"] = json!([{"$ref": format!("#/servers/{}", format_id(&[cluster]))}]);
            }
            channels.insert(channel_id.clone(), channel);
        }
        for producer in &stream.producers {
            operations.insert(
                format_id(&[&channel_id, "send", &producer.grantee.account.to_string()]),
                build_operation("send", &channel_id, &producer.grantee),
            );
        }
        for consumer in &stream.consumers {
            operations.insert(
                format_id(&[&channel_id, "receive", consumer.group]),
                build_receive_operation(&channel_id, consumer),
            );
        }
    }
    json!({"asyncapi": "3.0.0", "info": {"title": title, "version": "1"}, "servers": servers, "channels": channels,
        "operations": operations})
}

/// Joins `parts` into a map key that needs no escaping in a `$ref`.
fn format_id(parts: &[&str]) -> String {
    let escape_character = |character: char| {
        if character.is_ascii_alphanumeric() || ".-".contains(character) {
            character.to_string()
        } else {
            format!("_{:x}_", character as u32)
        }
    };
    Vec::from_iter(parts.iter().map(|part| part.replace('/', ".").chars().map(escape_character).collect::<String>()))
        .join("__")
}

fn build_server(cluster: &Cluster) -> Option<Value> {
    let spec = &cluster.spec;
    let host = spec.client_bootstrap_servers.first().or(spec.bootstrap_servers.first())?;
    let mut server = json!({"host": host, "protocol": if spec.tls.is_some() { "kafka-secure" } else { "kafka" }});
    if let Some(sasl) = &spec.sasl {
        let scheme = match sasl.mechanism {
            SaslMechanism::ScramSha512 => "scramSha512",
            SaslMechanism::ScramSha256 => "scramSha256",
            SaslMechanism::Plain => "plain",
            // weir's token login doesn't say how applications authenticate.
            SaslMechanism::OAuthBearer | SaslMechanism::AwsMskIam => return Some(server),
        };
        server["security"] = json!([{"type": scheme}]);
    }
    Some(server)
}

fn build_channel(stream: &ResolvedStream<'_>, owner: &str) -> Value {
    let convert_config_entry = |(key, value): (&String, &String)| match key.as_str() {
        CLEANUP_POLICY => (key.clone(), json!(parse_list(value))),
        _ => (key.clone(), weir_core::domain::topic_config::to_manifest_value(value)),
    };
    let spec = stream.spec;
    let messages: Map<_, _> = spec
        .events
        .iter()
        .map(|event| (format_id(&[&event.name]), build_message(event, spec.key.as_deref())))
        .collect();
    let mut channel = json!({
        "address": stream.topic,
        "messages": messages,
        "bindings": {"kafka": {"bindingVersion": BINDING_VERSION, "topic": stream.topic, "partitions": stream.partition_count,
            "replicas": stream.replication_factor, "topicConfiguration": Map::from_iter(stream.config.iter().map(convert_config_entry))}},
        "x-weir": {"stream": owner, "type": stream.stream_type, "key": spec.key, "pii": spec.pii, "subscribers": spec.subscribers},
    });
    if let Some(description) = &spec.description {
        channel["description"] = json!(description);
    }
    channel
}

fn build_message(event: &EventType, key: Option<&str>) -> Value {
    let mut message = json!({"name": event.name});
    if let Some(schema) = &event.schema {
        let payload = inline_references(schema, schema, &mut Vec::new(), &mut 10_000);
        message["payload"] = json!({"schemaFormat": "application/schema+json;version=draft-07", "schema": payload});
    }
    if let Some(key) = key {
        let key = json!({"type": "string", "description": format!("The payload's {key}")});
        message["bindings"] = json!({"kafka": {"bindingVersion": BINDING_VERSION, "key": key}});
    }
    message
}

/// Returns `schema` with its local `$ref`s inlined, because AsyncAPI tools would resolve them against the whole
/// document, or fetch them. A reference stays as `x-ref` if it is external, is recursive, is nested more than 8 deep,
/// or occurs after `node_budget` values were copied.
fn inline_references<'a>(
    schema: &'a Value,
    root: &'a Value,
    reference_stack: &mut Vec<&'a str>,
    node_budget: &mut usize,
) -> Value {
    *node_budget = node_budget.saturating_sub(1);
    let Some(fields) = schema.as_object() else {
        return schema.as_array().map_or_else(
            || schema.clone(),
            |elements| {
                elements.iter().map(|value| inline_references(value, root, reference_stack, node_budget)).collect()
            },
        );
    };
    if let Some(reference) = fields.get("$ref").and_then(Value::as_str) {
        let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
        let Some(target) =
            target.filter(|_| *node_budget > 0 && reference_stack.len() < 8 && !reference_stack.contains(&reference))
        else {
            return json!({"x-ref": reference});
        };
        reference_stack.push(reference);
        let inlined = inline_references(target, root, reference_stack, node_budget);
        reference_stack.pop();
        return inlined;
    }
    let is_kept =
        |name: &str| !std::ptr::eq(schema, root) || !["$schema", "$id", "$defs", "definitions"].contains(&name);
    fields
        .iter()
        .filter(|(name, _)| is_kept(name))
        .map(|(name, value)| (name.clone(), inline_references(value, root, reference_stack, node_budget)))
        .collect()
}

fn build_operation(action: &str, channel_id: &str, grantee: &Grantee) -> Value {
    json!({"action": action, "channel": {"$ref": format!("#/channels/{channel_id}")}, "tags": [{"name": grantee.account.to_string()}]})
}

/// The Kafka bindings have no field for retries, so the retry chain goes in the `x-weir` extension.
fn build_receive_operation(channel_id: &str, consumer: &ResolvedConsumer<'_>) -> Value {
    let mut operation = build_operation("receive", channel_id, &consumer.grantee);
    operation["bindings"] =
        json!({"kafka": {"bindingVersion": BINDING_VERSION, "groupId": {"type": "string", "enum": [consumer.group]}}});
    let chain = consumer
        .chain_topics()
        .map(|chain_topic| json!({"topic": chain_topic.name, "delay": chain_topic.delay_ms.map(DurationString::from_millis)}));
    operation["x-weir"] = json!({"chain": Vec::from_iter(chain)});
    operation
}
