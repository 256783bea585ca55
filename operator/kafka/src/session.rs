//! Holds all Kafka clients of one KafkaCluster, and executes the engine's requests with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rand::distr::{Alphanumeric, SampleString};
use weir_core::domain::topic_config::MAX_MESSAGE_BYTES;
use weir_core::domain::{
    AclOperation, Change, Failure, FailureKind, ObservationQuery, ObservedState, ObservedTopic, Permission,
    ResourcePattern, ResourceType,
};
use weir_core::engine::{EngineReply, EngineRequest, Worker};
use weir_core::ledger::{ClusterMetadata, LedgerEntry, OwnershipIndex};

use crate::admin::{
    AclFilter, AdminClient, ClusterDescription, ConfigEntries, ConfigResourceType, ConnectError, READ_OPTIONS,
    RequestOptions, WriteGuard,
};
use crate::config::ConnectionConfig;
use crate::ledger::{LedgerAppender, LedgerFollower, LedgerTopic};

const AUTO_CREATE_TOPICS_KEY: &str = "auto.create.topics.enable";
const AUTHORIZER_CLASS_KEY: &str = "authorizer.class.name";

/// The bytes of record batches that one observation reads to count records. What it doesn't reach is an upper bound.
const SCAN_BYTES_PER_QUERY: usize = 8 << 20;

/// The admin clients and the ledger producer of one Kafka cluster.
pub struct KafkaSession {
    connection: ConnectionConfig,
    ledger_topic: LedgerTopic,
    /// The client of the fast worker, and the client that the bulk workers share.
    admin_clients: [AdminClient; 2],
    ledger_appender: LedgerAppender,
    snapshot: Mutex<ClusterSnapshot>,
}

/// The cluster's state when the ledger was last read. If it changes, the engine must restart from the ledger.
#[derive(Clone, Default)]
struct ClusterSnapshot {
    metadata: ClusterMetadata,
    /// The topic ID of the ledger, or `None` if the topic does not exist.
    ledger_topic_id: Option<String>,
    ledger_start_offset: i64,
}

/// The reason why a request failed as a whole. In both cases the ledger must be read again.
#[derive(Debug)]
pub enum SessionError {
    /// The cluster ID, the ledger's topic ID, the authorizer or weir's permissions differ from when the ledger was
    /// read. The connections are still usable.
    Outdated,
    /// Kafka was unreachable or returned an error, or this replica is no longer the leader.
    Failed(Failure),
}

impl From<Failure> for SessionError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl fmt::Display for SessionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outdated => formatter.write_str(
                "the Kafka cluster ID, the ledger topic or weir's permissions changed after the ledger was read",
            ),
            Self::Failed(failure) => failure.fmt(formatter),
        }
    }
}

impl std::error::Error for SessionError {}

impl KafkaSession {
    /// Creates the clients, and checks that both admin clients can reach the cluster.
    pub async fn connect(connection: ConnectionConfig, ledger_topic: LedgerTopic) -> Result<Self, ConnectError> {
        let clients = [AdminClient::new(&connection)?, AdminClient::new(&connection)?];
        tokio::try_join!(clients[0].describe_cluster(), clients[1].describe_cluster())?;
        let ledger_appender = LedgerAppender::new(&connection)?;
        Ok(Self { connection, ledger_topic, admin_clients: clients, ledger_appender, snapshot: Mutex::default() })
    }

    /// Reads the ledger to its end offset, without writing. A missing ledger topic is treated as an empty ledger.
    pub async fn read_ledger(&self) -> Result<(ClusterMetadata, OwnershipIndex, LedgerFollower), Failure> {
        let client = self.admin_client(Worker::Bulk);
        let (cluster_info, ledger_state) =
            tokio::try_join!(client.observe_cluster(), self.ledger_topic.describe(client))?;
        let session_id = Alphanumeric.sample_string(&mut rand::rng(), 10).to_lowercase();
        let max_entry_bytes =
            ledger_state.as_ref().and_then(|topic| topic.config_value(MAX_MESSAGE_BYTES)?.parse().ok());
        let metadata =
            ClusterMetadata { nonce: session_id, max_entry_bytes, ..self.fetch_cluster_metadata(&cluster_info).await };
        let ((follower, ownership_index), ledger_start_offset, ()) = match ledger_state {
            Some(_) => {
                let ledger_read = LedgerFollower::start(&self.connection, client, &self.ledger_topic, &metadata.nonce);
                tokio::try_join!(
                    ledger_read,
                    self.ledger_topic.fetch_start_offset(client),
                    self.ledger_appender.prefetch_metadata(&self.ledger_topic)
                )?
            }
            None => ((LedgerFollower::for_missing_topic(&self.ledger_topic), OwnershipIndex::default()), 0, ()),
        };
        *self.lock_snapshot() = ClusterSnapshot {
            metadata: metadata.clone(),
            ledger_topic_id: ledger_state.map(|topic| topic.id),
            ledger_start_offset,
        };
        Ok((metadata, ownership_index, follower))
    }

    /// Executes `request` on the client of `worker`. `may_write` is checked before each write. After an error, the
    /// caller must read the ledger again.
    pub async fn execute(
        &self,
        worker: Worker,
        request: &EngineRequest,
        may_write: WriteGuard<'_>,
    ) -> Result<EngineReply, SessionError> {
        let client = self.admin_client(worker);
        match request {
            EngineRequest::Observe(query) => {
                if worker == Worker::Fast && may_write() {
                    client.open_apply_connections();
                }
                // After a timeout the client uses another broker, and a lagging broker can misreport the ledger topic.
                let observed = match self.observe_state(client, query).await {
                    Err(SessionError::Failed(failure)) if failure.kind != FailureKind::Unavailable => {
                        Err(failure.into())
                    }
                    Err(_) => self.observe_state(client, query).await,
                    observed => observed,
                };
                observed.map(EngineReply::Observed)
            }
            EngineRequest::Apply(changes) => Ok(EngineReply::Applied(client.apply_changes(changes, may_write).await)),
            EngineRequest::Confirm(changes) => Ok(client.confirm_changes(changes).await?),
            EngineRequest::Record(entries) => {
                self.append_entries(client, entries, may_write).await?;
                Ok(EngineReply::Recorded)
            }
            EngineRequest::RecordAndValidate(entries, changes) => {
                let validation = async { Ok(client.validate_changes(changes, may_write).await) };
                let ((), results) = tokio::try_join!(self.append_entries(client, entries, may_write), validation)?;
                Ok(EngineReply::Applied(results))
            }
        }
    }

    /// Checks that the ledger is still only compacted, and that none of its entries was deleted since it was read.
    pub async fn verify_ledger(&self) -> Result<(), SessionError> {
        let (client, topic) = (self.admin_client(Worker::Bulk), &self.ledger_topic);
        let (description, start_offset) = tokio::join!(topic.describe(client), topic.fetch_start_offset(client));
        // The next sweep repeats a check that got no answer.
        if let Err(failure) = description
            && failure.kind == FailureKind::Rejected
        {
            return Err(failure.into());
        }
        if start_offset.is_ok_and(|offset| offset > self.lock_snapshot().ledger_start_offset) {
            tracing::error!("records were deleted from the ledger {}", topic.name);
            return Err(SessionError::Outdated);
        }
        Ok(())
    }

    async fn append_entries(
        &self,
        client: &AdminClient,
        entries: &[LedgerEntry],
        may_write: WriteGuard<'_>,
    ) -> Result<(), Failure> {
        let snapshot = self.lock_snapshot().clone();
        if snapshot.ledger_topic_id.is_none() {
            self.ledger_topic.create(client, may_write).await?;
            self.ledger_appender.prefetch_metadata(&self.ledger_topic).await?;
        }
        if !may_write() {
            return Err(Failure::not_leader());
        }
        self.ledger_appender.append_entries(&self.ledger_topic, &snapshot.metadata.nonce, entries).await
    }

    /// Creates the ledger's sentinel ACL if it is missing and weir is able to manage ACLs.
    pub async fn ensure_ledger_acl(&self, may_write: WriteGuard<'_>) -> Result<(), Failure> {
        let client = self.admin_client(Worker::Bulk);
        let sentinel_acl = ResourcePattern::topic(&self.ledger_topic.name).sentinel_acl();
        let metadata = self.lock_snapshot().metadata.clone();
        let can_manage_acls =
            self.ledger_topic.has_sentinel_acl && metadata.has_authorizer && metadata.missing_permissions.is_empty();
        if !can_manage_acls
            || client.list_acls(&AclFilter::for_resource(&sentinel_acl.resource)).await?.contains(&sentinel_acl)
        {
            return Ok(());
        }
        client.apply_changes(&[Change::CreateAcl(sentinel_acl)], may_write).await.into_iter().collect()
    }

    /// Reads the state that `query` selects. Always describes the ledger topic too, to detect an outdated session.
    async fn observe_state(
        &self,
        client: &AdminClient,
        query: &ObservationQuery,
    ) -> Result<ObservedState, SessionError> {
        let ledger_name = self.ledger_topic.name.as_str();
        let is_ledger_queried = query.topics.contains(&self.ledger_topic.name);
        let topic_names: Vec<&str> =
            query.topics.iter().map(String::as_str).chain((!is_ledger_queried).then_some(ledger_name)).collect();
        let ranges = Vec::from_iter(query.record_ranges.iter().cloned());
        let lookups = async {
            Ok::<_, Failure>(tokio::join!(
                client.run_offset_queries(&query.offset_queries),
                client.observe_groups(&query.groups),
                client.scan_ranges(&ranges, SCAN_BYTES_PER_QUERY)
            ))
        };
        let user_names =
            Vec::from_iter(BTreeSet::from_iter(query.credentials.iter().map(|credential| credential.user.as_str())));
        let (quotas, users, mut topics, acls, (offsets, groups, scans), cluster_info) = tokio::try_join!(
            async { Ok(client.observe_quotas(&query.quota_users).await) },
            client.describe_users(&user_names),
            client.describe_topics(&topic_names, &query.config_keys),
            client.list_acls_by_resource(&query.acl_resources),
            lookups,
            client.observe_cluster()
        )?;
        let ledger_state =
            if is_ledger_queried { topics.get(ledger_name).cloned() } else { topics.remove(ledger_name) };
        self.verify_snapshot(&cluster_info, ledger_state.unwrap_or(Ok(None))).await?;
        Ok(ObservedState {
            topics,
            config_keys: query.config_keys.clone(),
            acls,
            offsets,
            groups,
            scans,
            users,
            quotas,
            // The controller reads these from Kubernetes.
            secrets: BTreeMap::new(),
            object_lists: BTreeMap::new(),
        })
    }

    /// Checks that the cluster, the ledger topic and weir's permissions are the same as when the ledger was read, so
    /// that no plan is based on the ledger of a different cluster.
    async fn verify_snapshot(
        &self,
        cluster_info: &ClusterDescription,
        ledger_state: Result<Option<ObservedTopic>, Failure>,
    ) -> Result<(), SessionError> {
        let ClusterSnapshot { metadata: expected, ledger_topic_id: expected_topic_id, .. } =
            self.lock_snapshot().clone();
        let observed_topic_id = ledger_state.map(|topic| topic.map(|topic| topic.id));
        let has_authorizer = expected.has_authorizer || self.fetch_cluster_metadata(cluster_info).await.has_authorizer;
        let is_unchanged = cluster_info.id == expected.kafka_id
            && self.find_missing_permissions(cluster_info) == expected.missing_permissions
            && has_authorizer == expected.has_authorizer
            && observed_topic_id == Ok(expected_topic_id);
        if is_unchanged { Ok(()) } else { Err(SessionError::Outdated) }
    }

    /// Combines `cluster_info` with the configs of one broker. The fields about the ledger are empty.
    async fn fetch_cluster_metadata(&self, cluster_info: &ClusterDescription) -> ClusterMetadata {
        let config_keys = BTreeSet::from([AUTO_CREATE_TOPICS_KEY.to_owned(), AUTHORIZER_CLASS_KEY.to_owned()]);
        let config_keys = &config_keys;
        // Use the first response from up to 3 brokers, because a listed broker may have just crashed.
        let mut requests = FuturesUnordered::new();
        for broker in cluster_info.brokers.iter().take(3) {
            requests.push(async move {
                let (client, name) = (self.admin_client(Worker::Bulk), broker.id.to_string());
                let options = RequestOptions { broker_id: Some(broker.id), ..READ_OPTIONS };
                let response =
                    client.describe_configs(ConfigResourceType::Broker, &[&name], config_keys, options).await;
                response.ok()?.remove(&name)
            });
        }
        let mut broker_config = ConfigEntries::new();
        while let Some(response) = requests.next().await {
            if let Some(result) = response {
                broker_config = result.unwrap_or_default();
                break;
            }
        }
        ClusterMetadata {
            kafka_id: cluster_info.id.clone(),
            nonce: String::new(),
            max_entry_bytes: None,
            auto_creates_topics: broker_config.get(AUTO_CREATE_TOPICS_KEY).map(|entry| entry.value == "true"),
            missing_permissions: self.find_missing_permissions(cluster_info),
            // A missing entry implies an authorizer, because only an authorizer can deny DescribeConfigs.
            has_authorizer: broker_config.get(AUTHORIZER_CLASS_KEY).is_none_or(|entry| !entry.value.is_empty()),
        }
    }

    /// Returns the cluster permissions that weir needs to manage ACLs and does not have.
    fn find_missing_permissions(&self, cluster_info: &ClusterDescription) -> Vec<Permission> {
        let is_missing = |operation: &AclOperation| {
            self.ledger_topic.has_sentinel_acl
                && cluster_info.authorized_operations.as_ref().is_some_and(|allowed| !allowed.contains(operation))
        };
        [AclOperation::Describe, AclOperation::Alter]
            .into_iter()
            .filter(is_missing)
            .map(|operation| Permission(operation, ResourceType::Cluster))
            .collect()
    }

    /// Returns the admin client that `worker` uses.
    pub fn admin_client(&self, worker: Worker) -> &AdminClient {
        &self.admin_clients[usize::from(worker != Worker::Fast)]
    }

    fn lock_snapshot(&self) -> MutexGuard<'_, ClusterSnapshot> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
