//! An authenticated connection to one broker. A task owns the socket and pipelines the callers' requests on it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::error::{AdminError, ConnectionError, check_error_code};
use super::request::{AdminRequest, Channel};
use super::settings::{BrokerAddress, Settings};
use super::transport::{EncodedRequest, Transport, decode_response};

/// The time allowed for connecting, the TLS handshake and authentication together.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection is closed if a response takes longer than this and than its request's timeout. A short timeout fails
/// only its own request, and not those that are pipelined behind it.
const MIN_RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// An unused connection is closed before Kafka's default `connections.max.idle.ms` of 10 minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(9 * 60);
const MAX_IN_FLIGHT_REQUESTS: usize = 64;
/// The first version with the client's name and version, which every broker since Kafka 2.4 supports.
const API_VERSIONS_VERSION: i16 = 3;
/// A mutation waits for a throttle up to this long. If the throttle is longer it fails, and its caller can do other work.
const MAX_MUTATION_THROTTLE_WAIT: Duration = Duration::from_millis(500);
/// A connection whose mutations are throttled is replaced after this time, so that a raised quota takes effect. The
/// controller rejects the new connection's mutations too for as long as the quota is exceeded.
const MAX_MUTATION_THROTTLE: Duration = Duration::from_secs(10);
/// Any other request waits for a throttle up to this long, in addition to its timeout.
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(30);
/// A write is dropped if re-authentication delays it for longer than this after its [`WriteGuard`] allowed it.
const MAX_WRITE_DELAY: Duration = Duration::from_secs(1);
/// Re-authentication starts after this fraction of the session's lifetime.
const REAUTHENTICATION_FRACTION: f64 = 0.8;

/// Returns whether the caller may still write. It is called when the connection is ready, just before each write.
pub type WriteGuard<'a> = &'a (dyn Fn() -> bool + Sync);

/// The handle of a connection. Dropping it closes the socket.
pub(super) struct Connection {
    pub address: BrokerAddress,
    /// The lowest and the highest version of each API key that the broker supports.
    api_versions: HashMap<i16, (i16, i16)>,
    requests: mpsc::Sender<(EncodedRequest, ResponseSlot)>,
    throttle: Mutex<Throttle>,
    /// Held during a write. A write that is pipelined behind a slow or throttled one could take effect at any later time.
    write_lock: tokio::sync::Mutex<()>,
}

/// The time during which the broker doesn't read a connection, because a quota is exceeded.
#[derive(Clone, Copy)]
struct Throttle {
    ends_at: Instant,
    /// The time at which to replace the connection, if that is before `ends_at`.
    replace_at: Option<Instant>,
}

/// The caller that waits for a response.
struct ResponseSlot {
    sender: oneshot::Sender<Result<Bytes, ConnectionError>>,
    /// The time at which the connection counts as broken if the response hasn't arrived.
    deadline: Instant,
    /// The request is dropped if it can't be written by this time.
    send_by: Instant,
}

impl Connection {
    pub async fn open(address: BrokerAddress, settings: Arc<Settings>) -> Result<Self, AdminError> {
        let handshake = async {
            let mut transport = Transport::connect(&address, &settings).await?;
            let api_versions = fetch_api_versions(&mut transport).await?;
            let mut task = ConnectionTask { transport, settings, in_flight: VecDeque::new(), reauthenticate_at: None };
            task.authenticate().await?;
            Ok((task, api_versions))
        };
        let result = timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or(Err(ConnectionError::TimedOut));
        let (task, api_versions) = result.map_err(|error| build_connection_error(&address, error))?;
        let (requests, receiver) = mpsc::channel(MAX_IN_FLIGHT_REQUESTS);
        tokio::spawn(task.run(receiver));
        let throttle = Mutex::new(Throttle { ends_at: Instant::now(), replace_at: None });
        Ok(Self { address, api_versions, requests, throttle, write_lock: tokio::sync::Mutex::new(()) })
    }

    pub fn is_usable(&self) -> bool {
        !self.requests.is_closed() && self.lock_throttle().replace_at.is_none_or(|time| Instant::now() < time)
    }

    /// Sends a request that changes nothing.
    pub async fn send_read<R: AdminRequest>(&self, request: &R, timeout: Duration) -> Result<R::Response, AdminError> {
        self.wait_for_throttle(R::CHANNEL).await?;
        self.send(request, timeout, timeout).await
    }

    /// Waits for the previous write, and then sends `request` if `may_write` allows it.
    pub async fn send_write<R: AdminRequest>(
        &self,
        request: &R,
        timeout: Duration,
        may_write: WriteGuard<'_>,
    ) -> Result<R::Response, AdminError> {
        let _write_lock = self.write_lock.lock().await;
        self.wait_for_throttle(R::CHANNEL).await?;
        if !may_write() {
            return Err(AdminError::WriteDenied);
        }
        self.send(request, timeout, MAX_WRITE_DELAY).await
    }

    /// Waits until the broker's throttle on this connection has ended.
    async fn wait_for_throttle(&self, channel: Channel) -> Result<(), AdminError> {
        let remaining = self.lock_throttle().ends_at.saturating_duration_since(Instant::now());
        if channel == Channel::Mutation && remaining > MAX_MUTATION_THROTTLE_WAIT {
            return Err(AdminError::MutationQuotaExceeded);
        }
        if !remaining.is_zero() {
            tokio::time::sleep(remaining.min(MAX_THROTTLE_WAIT)).await;
        }
        Ok(())
    }

    /// Sends `request` in the highest version that both sides support, and waits for the response.
    async fn send<R: AdminRequest>(
        &self,
        request: &R,
        timeout: Duration,
        max_delay: Duration,
    ) -> Result<R::Response, AdminError> {
        let version = self.select_version::<R>().ok_or(AdminError::UnsupportedApi(R::NAME))?;
        let request = EncodedRequest::new(request, version).ok_or(AdminError::InvalidRequest(R::NAME))?;
        let (sender, receiver) = oneshot::channel();
        let now = Instant::now();
        let slot = ResponseSlot { sender, deadline: now + timeout.max(MIN_RESPONSE_TIMEOUT), send_by: now + max_delay };
        let exchange = async {
            self.requests.send((request, slot)).await.map_err(|_| ConnectionError::Closed)?;
            decode_response::<R>(receiver.await.map_err(|_| ConnectionError::Closed)??, version)
        };
        let result = timeout_at(now + timeout, exchange).await.unwrap_or(Err(ConnectionError::TimedOut));
        let response = result.map_err(|error| build_connection_error(&self.address, error))?;
        let (now, throttle_time) = (Instant::now(), R::get_throttle_time(&response));
        if !throttle_time.is_zero() {
            tracing::debug!(broker = %self.address, request = R::NAME, ?throttle_time, "the broker throttles weir");
        }
        let is_too_long = R::CHANNEL == Channel::Mutation && throttle_time > MAX_MUTATION_THROTTLE;
        let replace_at = is_too_long.then(|| now + MAX_MUTATION_THROTTLE);
        *self.lock_throttle() = Throttle { ends_at: now + throttle_time, replace_at };
        Ok(response)
    }

    fn lock_throttle(&self) -> MutexGuard<'_, Throttle> {
        self.throttle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn select_version<R: AdminRequest>(&self) -> Option<i16> {
        let (min_version, max_version) = *self.api_versions.get(&R::KEY)?;
        let version = max_version.min(*R::USABLE_VERSIONS.end());
        (version >= min_version.max(*R::USABLE_VERSIONS.start())).then_some(version)
    }
}

fn build_connection_error(address: &BrokerAddress, error: ConnectionError) -> AdminError {
    AdminError::Connection { address: address.to_string(), error }
}

async fn fetch_api_versions(transport: &mut Transport) -> Result<HashMap<i16, (i16, i16)>, ConnectionError> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name("weir".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into());
    let response = transport.call(&request, API_VERSIONS_VERSION).await?;
    check_error_code(response.error_code, None).map_err(|error| ConnectionError::Io(error.to_string()))?;
    Ok(response.api_keys.iter().map(|api| (api.api_key, (api.min_version, api.max_version))).collect())
}

/// The owner of a connection's socket.
struct ConnectionTask {
    transport: Transport,
    settings: Arc<Settings>,
    /// The callers of the requests that were written, oldest first.
    in_flight: VecDeque<ResponseSlot>,
    reauthenticate_at: Option<Instant>,
}

impl ConnectionTask {
    /// Serves requests until the handle is dropped or the connection fails. A failure is passed to every caller.
    async fn run(mut self, mut requests: mpsc::Receiver<(EncodedRequest, ResponseSlot)>) {
        let Err(error) = self.serve(&mut requests).await else { return };
        requests.close();
        let queued = std::iter::from_fn(|| requests.try_recv().ok()).map(|(_, slot)| slot);
        for slot in self.in_flight.drain(..).chain(queued) {
            let _ = slot.sender.send(Err(error.clone()));
        }
    }

    async fn serve(
        &mut self,
        requests: &mut mpsc::Receiver<(EncodedRequest, ResponseSlot)>,
    ) -> Result<(), ConnectionError> {
        loop {
            let has_capacity = self.in_flight.len() < MAX_IN_FLIGHT_REQUESTS;
            tokio::select! {
                biased;
                result = self.complete_oldest_request() => result?,
                request = requests.recv(), if has_capacity => match request {
                    Some((request, slot)) => self.start_request(request, slot).await?,
                    None => return Ok(()),
                },
            }
        }
    }

    /// Waits for the next response and passes it to its caller. With no request in flight, it detects a closed or idle
    /// connection. This method is cancellation safe.
    async fn complete_oldest_request(&mut self) -> Result<(), ConnectionError> {
        let deadline = self.in_flight.front().map_or_else(|| Instant::now() + IDLE_TIMEOUT, |slot| slot.deadline);
        let frame = tokio::select! {
            biased;
            frame = self.transport.receive_frame() => frame?,
            () = sleep_until(deadline) => return Err(ConnectionError::TimedOut),
        };
        let _ = self.in_flight.pop_front().ok_or(ConnectionError::InvalidResponse)?.sender.send(Ok(frame));
        // The broker starts on the next request only now.
        if let Some(next) = self.in_flight.front_mut() {
            next.deadline = next.deadline.max(Instant::now() + MIN_RESPONSE_TIMEOUT);
        }
        Ok(())
    }

    async fn start_request(&mut self, request: EncodedRequest, slot: ResponseSlot) -> Result<(), ConnectionError> {
        // The broker closes a connection that sends a request after its session has expired.
        if self.reauthenticate_at.is_some_and(|time| time <= Instant::now())
            && let Err(error) = self.reauthenticate().await
        {
            self.in_flight.push_back(slot);
            return Err(error);
        }
        if Instant::now() > slot.send_by {
            let _ = slot.sender.send(Err(ConnectionError::TimedOut));
        } else if !slot.sender.is_closed() {
            self.in_flight.push_back(slot);
            self.transport.enqueue(request)?;
        }
        Ok(())
    }

    async fn reauthenticate(&mut self) -> Result<(), ConnectionError> {
        while !self.in_flight.is_empty() {
            self.complete_oldest_request().await?;
        }
        match timeout(HANDSHAKE_TIMEOUT, self.authenticate()).await.unwrap_or(Err(ConnectionError::TimedOut)) {
            Err(ConnectionError::Authentication(cause)) => Err(ConnectionError::Reauthentication(cause)),
            result => result,
        }
    }

    async fn authenticate(&mut self) -> Result<(), ConnectionError> {
        let Some(credentials) = &self.settings.sasl else { return Ok(()) };
        let started_at = Instant::now();
        let lifetime = credentials.authenticate(&mut self.transport).await?;
        self.reauthenticate_at =
            lifetime.and_then(|lifetime| started_at.checked_add(lifetime.mul_f64(REAUTHENTICATION_FRACTION)));
        Ok(())
    }
}
