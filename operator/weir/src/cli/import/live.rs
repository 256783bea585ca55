//! Reads the topics, ACLs and committed offsets that `weir import` needs from Kafka.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use anyhow::Context;
use weir_core::domain::topic_config::{
    ALL_OVERRIDES, CLEANUP_POLICY, MIN_INSYNC_REPLICAS, RETENTION_MS, UNCLEAN_LEADER_ELECTION,
};
use weir_core::domain::{Failure, FailureKind, OffsetQuery, OffsetSpec};
use weir_core::engine::Worker;
use weir_kafka::{AclFilter, KafkaSession};
use weir_tools::import::{ImportNote, ImportOptions, InventoryTopic, KafkaInventory};

const TOPIC_BATCH_SIZE: usize = 200;

/// Reads the inventory from Kafka. If `declared` is given, only its topics are read, and its ACLs are used unchanged.
pub async fn read_inventory(
    session: &KafkaSession,
    declared: Option<KafkaInventory>,
    options: &ImportOptions,
) -> anyhow::Result<KafkaInventory> {
    let (kafka, (_, ledger, _)) = (session.admin_client(Worker::Bulk), session.read_ledger().await?);
    let names = match &declared {
        Some(declared) => declared.topics.keys().cloned().collect(),
        None => kafka.list_topic_names().await.context("can't list the topics")?,
    };
    let (names, excluded_topics): (Vec<&str>, Vec<&str>) =
        names.iter().map(String::as_str).partition(|name| options.includes_topic(name));
    let mut inventory = match declared {
        Some(declared) => KafkaInventory { topics: Default::default(), ..declared },
        None => {
            let acls = match kafka.list_acls(&AclFilter::default()).await {
                Err(failure) if failure.kind == FailureKind::NoAuthorizer => Vec::new(),
                Err(Failure { kind: FailureKind::Unauthorized(permission), .. }) => {
                    anyhow::bail!("can't list the ACLs: this principal lacks {permission}")
                }
                result => result.context("can't list the ACLs")?,
            };
            KafkaInventory { acls: acls.into_iter().collect(), ..KafkaInventory::default() }
        }
    };
    inventory.managed_topics = ledger.records().flat_map(|(_, record)| record.topics.keys().cloned()).collect();
    let streams =
        ledger.records().filter_map(|(key, record)| Some((key.as_stream()?, Some(record.owner.namespace.clone()))));
    let excluded_topics =
        excluded_topics.into_iter().filter(|name| !inventory.managed_topics.contains(*name)).map(|name| (name, None));
    inventory.other_topics =
        excluded_topics.chain(streams).map(|(name, namespace)| (name.to_owned(), namespace)).collect();

    let config_keys = [ALL_OVERRIDES, CLEANUP_POLICY, RETENTION_MS, MIN_INSYNC_REPLICAS, UNCLEAN_LEADER_ELECTION]
        .map(str::to_owned)
        .into();
    for (batch_index, batch) in names.chunks(TOPIC_BATCH_SIZE).enumerate() {
        for (name, result) in kafka.describe_topics(batch, &config_keys).await? {
            match result {
                Ok(Some(topic)) => {
                    let config = topic.config.into_iter().map(|(key, entry)| (key, entry.value)).collect();
                    inventory.topics.insert(
                        name,
                        InventoryTopic {
                            partition_count: topic.partition_count,
                            replication_factor: Some(topic.replication_factor),
                            config,
                        },
                    );
                }
                Ok(None) => {
                    inventory.notes.push(ImportNote::new("Not imported: the topic doesn't exist in Kafka", name))
                }
                Err(failure) => inventory
                    .notes
                    .push(ImportNote::new(format!("Not imported: the topic can't be described: {failure}"), name)),
            }
        }
        show_progress(batch_index * TOPIC_BATCH_SIZE + batch.len(), names.len());
    }

    let build_query = |(group, topic): (&str, &str)| OffsetQuery::Offsets {
        spec: OffsetSpec::Committed(group.to_owned()),
        topic: topic.to_owned(),
        partition_count: inventory.topics.get(topic).map_or(0, |topic| topic.partition_count),
    };
    let queries: BTreeSet<OffsetQuery> = inventory.list_ambiguous_groups().into_iter().map(build_query).collect();
    for (query, result) in kafka.run_offset_queries(&queries).await {
        // A group whose committed offsets can't be read is not declared, and its ACLs are listed in the notes.
        if let OffsetQuery::Offsets { spec: OffsetSpec::Committed(group), topic, .. } = query
            && result.is_ok_and(|offsets| offsets.iter().any(|offset| *offset >= 0))
        {
            inventory.committed_groups.insert((group, topic));
        }
    }
    Ok(inventory)
}

fn show_progress(read_count: usize, total_count: usize) {
    if total_count > TOPIC_BATCH_SIZE {
        let line_ending = if read_count < total_count && std::io::stderr().is_terminal() { '\r' } else { '\n' };
        eprint!("read {read_count} of {total_count} topics{line_ending}");
    }
}
