//! Sends a request to a chosen broker or to any broker, and keeps the broker list current.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use tokio::time::{Instant, timeout_at};

use super::brokers::BrokerList;
use super::connection::Connection;
pub use super::connection::WriteGuard;
use super::error::{AdminError, ConnectError, ConnectionError};
use super::pool::ConnectionPool;
use super::request::{AdminRequest, Channel};
use super::settings::{BrokerAddress, Settings};
use crate::config::ConnectionConfig;

pub const READ_OPTIONS: RequestOptions =
    RequestOptions { timeout: Duration::from_secs(10), broker_id: None, is_probe: false };
pub(super) const WRITE_OPTIONS: RequestOptions =
    RequestOptions { timeout: Duration::from_secs(30), broker_id: None, is_probe: false };
/// How long the controller may take for a write. It is below the request's timeout, so that the controller's error arrives.
pub(super) const CONTROLLER_TIMEOUT_MS: i32 = WRITE_OPTIONS.timeout.as_millis() as i32 - 2_000;
/// How often a read is sent if its connection closes, which happens whenever a broker restarts.
const MAX_READ_ATTEMPTS: usize = 3;
/// If a connection takes longer than this to open, the next broker is tried concurrently.
const CONNECT_FALLBACK_DELAY: Duration = Duration::from_secs(1);

/// The destination and the timeout of a request.
#[derive(Clone, Copy, Debug)]
pub struct RequestOptions {
    pub timeout: Duration,
    /// `None` for any broker. A broker forwards writes to the KRaft controller.
    pub broker_id: Option<i32>,
    /// Sends a read on a connection that slow reads don't use, so that a timeout means that the broker doesn't respond.
    pub is_probe: bool,
}

/// A Kafka Admin API client. It connects on first use, and has at most six connections to each broker.
pub struct AdminClient {
    pool: ConnectionPool,
    brokers: Mutex<BrokerList>,
    uses_second_acl_channel: AtomicBool,
}

impl AdminClient {
    /// Fails if a property in `config` is invalid.
    pub fn new(config: &ConnectionConfig) -> Result<Self, ConnectError> {
        let settings = Settings::from_config(config)?;
        let brokers = Mutex::new(BrokerList::new(settings.bootstrap_addresses.clone()));
        Ok(Self { pool: ConnectionPool::new(settings), brokers, uses_second_acl_channel: AtomicBool::new(false) })
    }

    /// Starts to open the connections that a write and its propagation check need, so that their handshakes overlap
    /// with the reads before them.
    pub fn open_apply_connections(&self) {
        let brokers = self.lock_brokers();
        for channel in [Channel::Write, Channel::Mutation, Channel::Probe] {
            drop(brokers.candidates().first().map(|address| self.pool.get_connection(address.clone(), channel)));
        }
    }

    /// Sends a request that changes nothing. It is repeated if the connection closes.
    pub(super) async fn send_read<R: AdminRequest>(
        &self,
        request: &R,
        options: RequestOptions,
    ) -> Result<R::Response, AdminError> {
        Ok(self.send_read_on_connection(request, options).await?.0)
    }

    /// Also returns the connection that has answered.
    async fn send_read_on_connection<R: AdminRequest>(
        &self,
        request: &R,
        options: RequestOptions,
    ) -> Result<(R::Response, Arc<Connection>), AdminError> {
        let channel = match R::CHANNEL {
            _ if options.is_probe => Channel::Probe,
            Channel::AclScan if self.uses_second_acl_channel.fetch_not(Ordering::Relaxed) => Channel::SecondAclScan,
            channel => channel,
        };
        let mut attempt_count = 0;
        loop {
            let connection = self.get_connection(channel, options).await?;
            let result = connection.send_read(request, options.timeout).await;
            self.demote_on_error(&connection, options, &result);
            attempt_count += 1;
            match result {
                Err(AdminError::Connection {
                    error: ConnectionError::Closed | ConnectionError::Reauthentication(_),
                    ..
                }) if attempt_count < MAX_READ_ATTEMPTS => {}
                result => return Ok((result?, connection)),
            }
        }
    }

    /// Sends a request that changes the cluster. Once sent it is never repeated, because it may have taken effect.
    pub(super) async fn send_write<R: AdminRequest>(
        &self,
        request: &R,
        options: RequestOptions,
        may_write: WriteGuard<'_>,
    ) -> Result<R::Response, AdminError> {
        let send = || async move {
            let connection = self.get_connection(R::CHANNEL, options).await?;
            let result = connection.send_write(request, options.timeout, may_write).await;
            self.demote_on_error(&connection, options, &result);
            result
        };
        match send().await {
            Err(AdminError::Connection { error: ConnectionError::Reauthentication(_), .. }) => send().await,
            result => result,
        }
    }

    /// Sends a Metadata request. Unless it is for a chosen broker, the response replaces the broker list.
    pub(super) async fn fetch_metadata(
        &self,
        request: MetadataRequest,
        options: RequestOptions,
    ) -> Result<MetadataResponse, AdminError> {
        let request = request.with_allow_auto_topic_creation(false);
        let (response, connection) = self.send_read_on_connection(&request, options).await?;
        if response.brokers.is_empty() {
            // Another broker may have newer metadata.
            self.lock_brokers().demote(&connection.address);
            return Err(AdminError::NoLiveBroker);
        }
        if options.broker_id.is_none() {
            let addresses = response.brokers.iter().filter_map(|broker| {
                Some((broker.node_id.0, BrokerAddress::new(&broker.host, broker.port.try_into().ok()?)))
            });
            let mut brokers = self.lock_brokers();
            if brokers.update(addresses.collect()) {
                self.pool.retain_addresses(|address| brokers.candidates().contains(address));
            }
        }
        Ok(response)
    }

    pub(super) fn lock_brokers(&self) -> MutexGuard<'_, BrokerList> {
        self.brokers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next request for any broker go to another one, if this one has failed.
    fn demote_on_error<T>(&self, connection: &Connection, options: RequestOptions, result: &Result<T, AdminError>) {
        if options.broker_id.is_none() && matches!(result, Err(AdminError::Connection { .. })) {
            self.lock_brokers().demote(&connection.address);
        }
    }

    async fn get_connection(&self, channel: Channel, options: RequestOptions) -> Result<Arc<Connection>, AdminError> {
        let candidates = match options.broker_id {
            None => self.lock_brokers().candidates().to_vec(),
            Some(id) => vec![self.lock_brokers().find_address(id).ok_or(AdminError::UnknownBroker(id))?.clone()],
        };
        let connection = self.connect_to_first(&candidates, channel, options.timeout).await?;
        if options.broker_id.is_none() {
            self.lock_brokers().promote(&connection.address);
        }
        Ok(connection)
    }

    /// Tries `candidates` in order, and returns the first connection that opens. If none does within `timeout`, returns
    /// the error that says most about which setting to fix.
    async fn connect_to_first(
        &self,
        candidates: &[BrokerAddress],
        channel: Channel,
        timeout: Duration,
    ) -> Result<Arc<Connection>, AdminError> {
        let deadline = Instant::now() + timeout;
        let mut untried = candidates.iter();
        let mut attempts = FuturesUnordered::new();
        let mut errors = Vec::new();
        while Instant::now() < deadline {
            attempts.extend(untried.next().map(|address| self.pool.get_connection(address.clone(), channel)));
            match timeout_at(deadline.min(Instant::now() + CONNECT_FALLBACK_DELAY), attempts.next()).await {
                Ok(Some(Ok(connection))) => return Ok(connection),
                Ok(Some(Err(error))) => errors.push(error),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        // The next call starts with the candidates that this one had no time for.
        if untried.len() > 0 {
            let mut brokers = self.lock_brokers();
            candidates[..candidates.len() - untried.len()].iter().for_each(|address| brokers.demote(address));
        }
        let address = candidates.first().map(ToString::to_string).unwrap_or_default();
        let timed_out = AdminError::Connection { address, error: ConnectionError::TimedOut };
        Err(errors.into_iter().min_by_key(rank_connect_error).unwrap_or(timed_out))
    }
}

/// A lower rank names the cause more precisely.
fn rank_connect_error(error: &AdminError) -> u8 {
    match error {
        AdminError::Connection {
            error: ConnectionError::Authentication(_) | ConnectionError::UntrustedCertificate(_),
            ..
        } => 0,
        AdminError::Connection { error: ConnectionError::Io(_), .. } => 2,
        _ => 1,
    }
}
