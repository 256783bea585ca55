//! Answers offset queries: partition offsets, committed offsets and topic ids.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use futures::future::join_all;
use weir_core::domain::{AclOperation, Failure, OffsetQuery, OffsetSpec};

use weir_core::monitoring::OffsetResponses;

use super::propagation::build_broker_options;
use crate::admin::{AdminClient, AdminError, IsolationLevel, ItemResults, OffsetsByTopic, TopicPartitions};

type QueryResult = (OffsetQuery, Result<Vec<i64>, Failure>);

impl AdminClient {
    /// Returns the log start offset and the end offset of each partition.
    pub async fn list_offset_ranges(&self, topic: &str, partition_count: i32) -> Result<Vec<(i64, i64)>, Failure> {
        let list_at = |offset_spec| self.list_offsets(offset_spec, topic, partition_count);
        let (start_offsets, end_offsets) =
            tokio::try_join!(list_at(OffsetSpec::Earliest), list_at(OffsetSpec::Latest))?;
        Ok(start_offsets.into_iter().zip(end_offsets).collect())
    }

    /// Returns the offset that `spec` selects in each partition.
    pub async fn list_offsets(&self, spec: OffsetSpec, topic: &str, partition_count: i32) -> Result<Vec<i64>, Failure> {
        let query = OffsetQuery::Offsets { spec, topic: topic.to_owned(), partition_count };
        self.run_offset_queries(&BTreeSet::from([query])).await.into_values().next().unwrap_or(Ok(Vec::new()))
    }

    /// Runs the queries that `list_pending_queries` derives from the responses so far, until it returns none.
    pub async fn run_dependent_queries(
        &self,
        list_pending_queries: impl Fn(&OffsetResponses) -> BTreeSet<OffsetQuery>,
    ) -> OffsetResponses {
        let mut responses = OffsetResponses::new();
        loop {
            let queries = list_pending_queries(&responses);
            if queries.is_empty() {
                return responses;
            }
            responses.append(&mut self.run_offset_queries(&queries).await);
        }
    }

    /// Returns a result for each of `queries`. The queries of one kind share their requests.
    pub async fn run_offset_queries(
        &self,
        queries: &BTreeSet<OffsetQuery>,
    ) -> BTreeMap<OffsetQuery, Result<Vec<i64>, Failure>> {
        let mut topics_by_spec: BTreeMap<&OffsetSpec, Vec<(&str, i32)>> = BTreeMap::new();
        let mut expected_topic_ids = Vec::new();
        for query in queries {
            match query {
                OffsetQuery::Offsets { spec, topic, partition_count } => {
                    topics_by_spec.entry(spec).or_default().push((topic, *partition_count));
                }

                OffsetQuery::TopicIdMismatchCount { topic, expected_id } => {
                    expected_topic_ids.push((topic.as_str(), expected_id));
                }
            }
        }
        let (offsets, mismatch_counts) =
            tokio::join!(self.fetch_offsets(&topics_by_spec), self.count_topic_id_mismatches(&expected_topic_ids));
        offsets.into_iter().chain(mismatch_counts).collect()
    }

    /// Fetches the offsets that each spec selects in its topics.
    async fn fetch_offsets(&self, topics_by_spec: &BTreeMap<&OffsetSpec, Vec<(&str, i32)>>) -> Vec<QueryResult> {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64);
        let mut topics_by_group: BTreeMap<&str, &TopicPartitions<'_>> = BTreeMap::new();
        let mut listings = Vec::new();
        for (&spec, topics) in topics_by_spec {
            let (timestamp, isolation_level) = match spec {
                OffsetSpec::Earliest => (Self::EARLIEST_TIMESTAMP, IsolationLevel::ReadUncommitted),
                OffsetSpec::Latest => (Self::LATEST_TIMESTAMP, IsolationLevel::ReadUncommitted),
                OffsetSpec::LastStable => (Self::LATEST_TIMESTAMP, IsolationLevel::ReadCommitted),
                OffsetSpec::MaxAgeMs(age_ms) => ((now_ms - age_ms).max(0), IsolationLevel::ReadUncommitted),
                OffsetSpec::Committed(group) => {
                    topics_by_group.insert(group, topics);
                    continue;
                }
            };
            listings.push(async move {
                build_query_results(spec, topics, Ok(self.list_offsets_at(topics, timestamp, isolation_level).await))
            });
        }
        let (listed, mut committed) = tokio::join!(join_all(listings), self.list_committed_offsets(&topics_by_group));
        self.add_share_offsets(&mut committed).await;
        let mut results: Vec<QueryResult> = listed.into_iter().flatten().collect();
        for (group, topics) in topics_by_group {
            let offsets = committed.remove(group).unwrap_or(Err(AdminError::MissingResult));
            results.extend(build_query_results(&OffsetSpec::Committed(group.to_owned()), topics, offsets));
        }
        results
    }

    /// OffsetFetch returns no offsets for a share group, so each group without any is looked up as one. A broker
    /// without share groups returns an error, which changes nothing.
    async fn add_share_offsets(&self, committed: &mut ItemResults<String, OffsetsByTopic>) {
        let has_no_offsets = |offsets: &OffsetsByTopic| offsets.values().flatten().flatten().all(|offset| *offset < 0);
        let groups = committed.iter().filter(|(_, offsets)| offsets.as_ref().is_ok_and(has_no_offsets));
        let share_offsets = self.list_share_start_offsets(&Vec::from_iter(groups.map(|(group, _)| &**group))).await;
        for (group, start_offsets) in share_offsets {
            let (Ok(start_offsets), Some(Ok(topics))) = (start_offsets, committed.get_mut(&group)) else { continue };
            for ((topic, _), offsets) in topics {
                for (partition, offset) in (0..).zip(offsets.iter_mut().flatten()) {
                    *offset =
                        start_offsets.get(topic).and_then(|offsets| offsets.get(&partition).copied()).unwrap_or(-1);
                }
            }
        }
    }

    /// For each topic, counts the brokers that report a topic ID other than the expected one. An expected ID of `None`
    /// means that the topic should not exist.
    async fn count_topic_id_mismatches(&self, expected_topic_ids: &[(&str, &Option<String>)]) -> Vec<QueryResult> {
        if expected_topic_ids.is_empty() {
            return Vec::new();
        }
        let (names, no_config_keys) =
            (Vec::from_iter(BTreeSet::from_iter(expected_topic_ids.iter().map(|(name, _)| *name))), BTreeSet::new());
        let broker_options = build_broker_options(&self.list_live_broker_ids().await.unwrap_or_default());
        let broker_states = join_all(
            broker_options.iter().map(|options| self.describe_topics_with_options(*options, &names, &no_config_keys)),
        )
        .await;
        let count_mismatches = |(topic, id): &(&str, &Option<String>)| {
            // A broker that does not respond is ignored, because it serves no client either. Two responses are required
            // unless the cluster has one broker, because a stale broker can't verify itself.
            let observed_topics = broker_states.iter().flatten().filter_map(|topics| topics.get(*topic)?.as_ref().ok());
            let mismatches = Vec::from_iter(
                observed_topics.map(|observed| observed.as_ref().map(|observed| &observed.id) != id.as_ref()),
            );
            let mismatch_count = (mismatches.len() >= broker_options.len().clamp(1, 2))
                .then(|| vec![mismatches.into_iter().map(i64::from).sum()]);
            let query = OffsetQuery::TopicIdMismatchCount { topic: (*topic).to_owned(), expected_id: (*id).clone() };
            (
                query,
                mismatch_count.ok_or_else(|| Failure::unavailable("too few brokers responded to verify the topic ID")),
            )
        };
        expected_topic_ids.iter().map(count_mismatches).collect()
    }
}

fn build_query_results(
    spec: &OffsetSpec,
    topics: &TopicPartitions<'_>,
    response: Result<OffsetsByTopic, AdminError>,
) -> Vec<QueryResult> {
    let build_result = |&(topic, partition_count): &(&str, i32)| {
        let offsets = match response.as_ref().map(|offsets| offsets.get(&(topic.to_owned(), partition_count))) {
            Ok(offsets) => offsets.cloned().unwrap_or(Err(AdminError::MissingResult)),
            Err(error) => Err(error.clone()),
        };
        let query = OffsetQuery::Offsets { spec: spec.clone(), topic: topic.to_owned(), partition_count };
        (query, offsets.map_err(|error| error.into_failure(AclOperation::Describe)))
    };
    topics.iter().map(build_result).collect()
}
