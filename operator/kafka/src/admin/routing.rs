//! Sends each item of a call to the broker that is responsible for it: a partition's leader, or a group's coordinator.

use std::collections::BTreeMap;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::join_all;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, GroupId, MetadataRequest, TopicName};
use tokio::time::Instant;

use super::client::{AdminClient, READ_OPTIONS, RequestOptions};
use super::error::{AdminError, ConnectionError, ErrorCode, check_error_code};

/// No retry starts later than this after the first attempt. A leader election usually takes less.
const RETRY_DURATION: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

/// A result for each item of a call.
pub type ItemResults<K, T> = BTreeMap<K, Result<T, AdminError>>;
/// A topic and a partition index.
pub(super) type PartitionKey = (TopicName, i32);

impl AdminClient {
    /// Calls `send` with the partitions of each leader. Returns a result for each of `partitions`.
    pub(super) async fn send_to_leaders<T, F: Future<Output = Result<ItemResults<PartitionKey, T>, AdminError>>>(
        &self,
        partitions: Vec<PartitionKey>,
        send: impl Fn(RequestOptions, Vec<PartitionKey>) -> F,
    ) -> ItemResults<PartitionKey, T> {
        route_items(partitions, |partitions| self.find_leaders(partitions), send).await
    }

    /// Calls `send` with the groups of each coordinator. Returns a result for each of `groups`.
    pub(super) async fn send_to_coordinators<T, F: Future<Output = Result<ItemResults<GroupId, T>, AdminError>>>(
        &self,
        groups: Vec<GroupId>,
        send: impl Fn(RequestOptions, Vec<GroupId>) -> F,
    ) -> ItemResults<GroupId, T> {
        route_items(groups, |groups| self.find_coordinators(groups), send).await
    }

    async fn find_leaders(&self, partitions: Vec<PartitionKey>) -> Result<ItemResults<PartitionKey, i32>, AdminError> {
        let mut names: Vec<&TopicName> = partitions.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        names.dedup();
        let topics = names.into_iter().map(|name| MetadataRequestTopic::default().with_name(Some(name.clone())));
        let request = MetadataRequest::default().with_topics(Some(topics.collect()));
        let response = self.fetch_metadata(request, READ_OPTIONS).await?;

        let mut leaders_by_topic = BTreeMap::new();
        for topic in response.topics {
            let leaders = topic.partitions.iter().map(|partition| (partition.partition_index, partition.leader_id.0));
            let leaders = check_error_code(topic.error_code, None).map(|()| BTreeMap::from_iter(leaders));
            leaders_by_topic.insert(topic.name.unwrap_or_default(), leaders);
        }
        let find_leader = |(name, index): &PartitionKey| {
            let leaders = leaders_by_topic.get(name).ok_or(AdminError::MissingResult)?;
            match leaders.as_ref().map_err(AdminError::clone)?.get(index) {
                Some(leader_id @ 0..) => Ok(*leader_id),
                Some(_) => Err(ErrorCode::LeaderNotAvailable.into()),
                None => Err(ErrorCode::UnknownTopicOrPartition.into()),
            }
        };
        Ok(partitions.iter().map(|partition| (partition.clone(), find_leader(partition))).collect())
    }

    async fn find_coordinators(&self, groups: Vec<GroupId>) -> Result<ItemResults<GroupId, i32>, AdminError> {
        let keys = groups.into_iter().map(|group| group.0).collect();
        let request = FindCoordinatorRequest::default().with_coordinator_keys(keys);
        // The broker list is refreshed too, because a coordinator may have joined the cluster since the last refresh.
        let (response, _) = tokio::try_join!(self.send_read(&request, READ_OPTIONS), self.list_live_broker_ids())?;
        let coordinators = response.coordinators.into_iter().map(|coordinator| {
            let status = check_error_code(coordinator.error_code, coordinator.error_message.as_ref());
            (GroupId(coordinator.key), status.map(|()| coordinator.node_id.0))
        });
        Ok(coordinators.collect())
    }
}

/// Looks up the broker of each key with `locate`, and calls `send` once for each broker, concurrently. A key whose
/// broker has changed or is unreachable is looked up and sent again.
async fn route_items<K: Clone + Ord, T, L, S>(
    mut pending_keys: Vec<K>,
    locate: impl Fn(Vec<K>) -> L,
    send: impl Fn(RequestOptions, Vec<K>) -> S,
) -> ItemResults<K, T>
where
    L: Future<Output = Result<ItemResults<K, i32>, AdminError>>,
    S: Future<Output = Result<ItemResults<K, T>, AdminError>>,
{
    let started_at = Instant::now();
    let mut delays = RETRY_BACKOFF.build();
    let mut results = ItemResults::new();
    pending_keys.sort_unstable();
    pending_keys.dedup();
    while !pending_keys.is_empty() {
        let locations = locate(pending_keys.clone()).await;
        // The lookup has tried every broker already, so a failure of the whole lookup is final.
        let may_retry = locations.is_ok();
        let mut keys_by_broker: BTreeMap<i32, Vec<K>> = BTreeMap::new();
        for (key, location) in align_results(pending_keys.clone(), locations) {
            match location {
                Ok(broker_id) => keys_by_broker.entry(broker_id).or_default().push(key),
                Err(error) => _ = results.insert(key, Err(error)),
            }
        }
        let mut requests = Vec::new();
        for (broker_id, keys) in keys_by_broker {
            let response = send(RequestOptions { broker_id: Some(broker_id), ..READ_OPTIONS }, keys.clone());
            requests.push(async move { align_results(keys, response.await) });
        }
        results.extend(join_all(requests).await.into_iter().flatten());

        pending_keys.retain(|key| matches!(results.get(key), Some(Err(error)) if is_routing_error(error)));
        match delays.next() {
            Some(delay) if may_retry && !pending_keys.is_empty() && started_at.elapsed() + delay < RETRY_DURATION => {
                tokio::time::sleep(delay).await;
            }
            _ => break,
        }
    }
    results
}

/// Returns exactly one result for each of `keys`: its own, the error of the whole request, or `MissingResult`.
pub(super) fn align_results<K: Ord, T>(
    keys: impl IntoIterator<Item = K>,
    mut response: Result<ItemResults<K, T>, AdminError>,
) -> ItemResults<K, T> {
    let take_result = |key: K| {
        let result = match &mut response {
            Ok(results) => results.remove(&key).unwrap_or(Err(AdminError::MissingResult)),
            Err(error) => Err(error.clone()),
        };
        (key, result)
    };
    keys.into_iter().map(take_result).collect()
}

/// Whether the request may succeed after its broker is looked up again.
pub(super) fn is_routing_error(error: &AdminError) -> bool {
    match error {
        AdminError::Broker { code, .. } => matches!(
            code,
            ErrorCode::LeaderNotAvailable
                | ErrorCode::NotLeaderOrFollower
                | ErrorCode::OffsetNotAvailable
                | ErrorCode::CoordinatorNotAvailable
                | ErrorCode::CoordinatorLoadInProgress
                | ErrorCode::NotCoordinator
        ),
        AdminError::Connection { error, .. } => matches!(error, ConnectionError::Closed | ConnectionError::Io(_)),
        AdminError::UnknownBroker(_) => true,
        _ => false,
    }
}
