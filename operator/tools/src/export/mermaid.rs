//! Exports service accounts and topics as a Mermaid flowchart.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::DurationString;

use weir_core::desired::active_stream::ActiveStream;
use weir_core::desired::{Grantee, ResolvedConsumer, StreamRelation};
use weir_core::domain::text::{escape_text, format_count};

/// Node ids are generated numbers, so that no user-supplied name is ever parsed as Mermaid syntax.
#[derive(Default)]
struct Flowchart<'a> {
    /// The node declarations of each namespace.
    nodes_by_namespace: BTreeMap<String, Vec<String>>,
    node_ids: BTreeMap<(&'a str, String), String>,
    edges: BTreeSet<String>,
}

/// Builds the flowchart. Each element of `streams` has its KafkaCluster's name. If `include_chains` is true, each
/// consumer group's retry topics and DLQ are drawn as one node.
pub fn export_mermaid(streams: &[(&str, ActiveStream<'_>)], include_chains: bool) -> String {
    let mut chart = Flowchart::default();
    for (cluster, ActiveStream { stream, .. }) in
        streams.iter().filter(|(_, active)| active.stream.role == StreamRelation::Owner)
    {
        let pii_suffix = if stream.spec.pii { ", pii" } else { "" };
        let summary =
            format!("{:?}, {}{pii_suffix}", stream.stream_type, format_count(stream.partition_count, "partition"));
        chart.add_node(
            (cluster, stream.topic.to_owned()),
            stream.namespace,
            format!("([{}])", format_label(&[stream.topic, &summary])),
        );
    }
    for (cluster, ActiveStream { stream, .. }) in streams {
        let topic = chart.add_node(
            (cluster, stream.topic.to_owned()),
            stream.namespace,
            format!("([{}])", format_label(&[stream.topic])),
        );
        for producer in &stream.producers {
            let account = chart.add_account_node(&producer.grantee);
            chart.edges.insert(format!("{account} --> {topic}"));
        }
        for consumer in &stream.consumers {
            let account = chart.add_account_node(&consumer.grantee);
            chart.edges.insert(format!("{topic} -->|{}| {account}", format_label(&[consumer.group])));
            if let Some(dlq) = consumer.chain_topics().last().filter(|_| include_chains) {
                let shape = format!("[({})]", format_label(&[&dlq.name, &describe_retry_delays(consumer)]));
                let dlq = chart.add_node((cluster, dlq.name.clone()), &consumer.grantee.account.namespace, shape);
                chart.edges.insert(format!("{account} -.-> {dlq}"));
            }
        }
    }
    let format_subgraph = |(index, (namespace, nodes)): (usize, (&String, &Vec<String>))| {
        format!(
            "  subgraph s{index}[{}]\n{}  end\n",
            format_label(&[namespace]),
            nodes.iter().map(|declaration| format!("    {declaration}\n")).collect::<String>()
        )
    };
    let lines = chart
        .nodes_by_namespace
        .iter()
        .enumerate()
        .map(format_subgraph)
        .chain(chart.edges.iter().map(|edge| format!("  {edge}\n")));
    format!("flowchart LR\n{}", lines.collect::<String>())
}

impl<'a> Flowchart<'a> {
    /// Returns the id of the node for `key`. Declares the node if it is new.
    fn add_node(&mut self, key: (&'a str, String), namespace: &str, shape: String) -> String {
        let id = format!("n{}", self.node_ids.len());
        let declare = || {
            self.nodes_by_namespace.entry(namespace.to_owned()).or_default().push(format!("{id}{shape}"));
            id
        };
        self.node_ids.entry(key).or_insert_with(declare).clone()
    }

    fn add_account_node(&mut self, Grantee { account, .. }: &Grantee) -> String {
        self.add_node(("", account.to_string()), &account.namespace, format!("[{}]", format_label(&[&account.name])))
    }
}

fn describe_retry_delays(consumer: &ResolvedConsumer<'_>) -> String {
    match Vec::from_iter(
        consumer.chain_topics().filter_map(|chain_topic| Some(DurationString::from_millis(chain_topic.delay_ms?).0)),
    )
    .join(", ")
    {
        empty if empty.is_empty() => "no retries".to_owned(),
        delays => format!("after retries in {delays}"),
    }
}

/// Joins `lines` into a quoted label. Each character that Mermaid or HTML could interpret becomes a numeric entity.
fn format_label(lines: &[&str]) -> String {
    let escape_character = |character: char| {
        if character.is_ascii_alphanumeric() || " .,-".contains(character) {
            character.to_string()
        } else {
            format!("#{};", character as u32)
        }
    };
    format!(
        "\"{}\"",
        Vec::from_iter(lines.iter().map(|line| escape_text(line).chars().map(escape_character).collect::<String>()))
            .join("<br>")
    )
}
