//! Measures the lag of the consumers that objects list in their status.

use std::collections::BTreeSet;

use serde::Serialize;
use weir_core::domain::{ManagedObject, RecordCount, Status};
use weir_core::monitoring::{ConsumedTopic, MonitoredTopic, OffsetResponses};
use weir_kafka::AdminClient;

use super::kafka::{KafkaArgs, SCAN_BYTES};

/// The unread records of one group on one topic. The field names are the keys of `-o json`.
#[derive(Serialize)]
pub struct GroupLag {
    group: String,
    topic: String,
    /// `None` if Kafka didn't return the offsets.
    records: Option<i64>,
    /// Otherwise `records` is an upper bound.
    exact: bool,
}

impl GroupLag {
    pub fn to_row(&self) -> [String; 3] {
        let bound = if self.exact { "" } else { "at most " };
        let lag = self.records.map_or("unknown".to_owned(), |records| format!("{bound}{records}"));
        [self.group.clone(), self.topic.clone(), lag]
    }
}

/// Returns the lag on the main topic and the retry topics for each of `objects`, which are on one Kafka cluster.
pub async fn measure_lag(
    kafka: &KafkaArgs,
    objects: &[&(ManagedObject, Status)],
) -> anyhow::Result<Vec<Vec<GroupLag>>> {
    let client = AdminClient::new(&kafka.resolve_endpoint(None).await?.connection)?;
    let mut topics_by_object =
        Vec::from_iter(objects.iter().map(|(object, status)| list_consumed_topics(object, status)));
    let names = BTreeSet::from_iter(topics_by_object.iter().flatten().map(|consumed| consumed.topic.name.as_str()));
    let descriptions = client.describe_topics(&Vec::from_iter(names), &BTreeSet::new()).await?;
    for MonitoredTopic { name, partition_count, .. } in
        topics_by_object.iter_mut().flatten().map(|consumed| &mut consumed.topic)
    {
        *partition_count =
            descriptions.get(name).into_iter().flatten().flatten().next().map_or(0, |topic| topic.partition_count);
    }

    let existing_topics = || topics_by_object.iter().flatten().filter(|consumed| consumed.topic.partition_count > 0);
    let list_queries = |responses: &OffsetResponses| {
        existing_topics().flat_map(|consumed| consumed.list_pending_queries(responses)).collect()
    };
    let responses = client.run_dependent_queries(list_queries).await;
    let ranges =
        Vec::from_iter(existing_topics().filter_map(|consumed| consumed.list_unread_ranges(&responses)).flatten());
    let scans = client.scan_ranges(&ranges, SCAN_BYTES).await;
    let build_lag = |consumed: &ConsumedTopic| {
        let ranges = consumed.list_unread_ranges(&responses);
        let count: Option<RecordCount> =
            ranges.map(|ranges| ranges.iter().map(|range| scans[range].to_count(range)).sum());
        GroupLag {
            group: consumed.group.clone(),
            topic: consumed.topic.name.clone(),
            records: count.map(|count| count.max),
            exact: count.is_some_and(RecordCount::is_exact),
        }
    };
    Ok(topics_by_object.iter().map(|topics| topics.iter().map(build_lag).collect()).collect())
}

fn list_consumed_topics(object: &ManagedObject, status: &Status) -> Vec<ConsumedTopic> {
    let build_topic = |name: &str, group: &String, alternative_group| ConsumedTopic {
        topic: MonitoredTopic { name: name.to_owned(), ..MonitoredTopic::default() },
        group: group.clone(),
        alternative_group,
        ..ConsumedTopic::default()
    };
    let mut topics = Vec::new();
    for consumer in &status.consumers {
        topics.extend(object.key.main_topic().map(|topic| build_topic(topic, &consumer.group, None)));
        let retry_topics = consumer.chain.iter().filter(|chain_topic| chain_topic.delay.is_some());
        topics.extend(retry_topics.map(|retry| build_topic(&retry.topic, &retry.group, Some(consumer.group.clone()))));
    }
    topics
}
