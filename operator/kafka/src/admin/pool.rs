//! The connection pool. It has at most one connection for each broker address and channel, opened on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::connection::Connection;
use super::error::{AdminError, ConnectionError};
use super::request::Channel;
use super::settings::{BrokerAddress, Settings};

/// A connection attempt, whose result all concurrent callers share.
type ConnectionAttempt = Shared<BoxFuture<'static, Result<Arc<Connection>, AdminError>>>;

pub(super) struct ConnectionPool {
    settings: Arc<Settings>,
    attempts: Mutex<HashMap<(BrokerAddress, Channel), ConnectionAttempt>>,
}

impl ConnectionPool {
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), attempts: Mutex::default() }
    }

    /// Returns the open connection, or opens one.
    pub fn get_connection(&self, address: BrokerAddress, channel: Channel) -> ConnectionAttempt {
        let is_usable = |attempt: &&ConnectionAttempt| {
            let result = (*attempt).clone().now_or_never();
            result.is_none_or(|result| result.is_ok_and(|connection| connection.is_usable()))
        };
        let key = (address, channel);
        let mut attempts = self.lock_attempts();
        if let Some(attempt) = attempts.get(&key).filter(is_usable) {
            return attempt.clone();
        }
        // The attempt is a task, so that a caller with a short timeout doesn't abort a slow handshake.
        let task = tokio::spawn(Connection::open(key.0.clone(), self.settings.clone()));
        let aborted = AdminError::Connection { address: key.0.to_string(), error: ConnectionError::Closed };
        let attempt = task.map(|result| result.unwrap_or(Err(aborted)).map(Arc::new)).boxed().shared();
        attempts.insert(key, attempt.clone());
        attempt
    }

    /// Removes the connections to all other addresses. Each closes when its last request has finished.
    pub fn retain_addresses(&self, is_retained: impl Fn(&BrokerAddress) -> bool) {
        self.lock_attempts().retain(|(address, _), _| is_retained(address));
    }

    fn lock_attempts(&self) -> MutexGuard<'_, HashMap<(BrokerAddress, Channel), ConnectionAttempt>> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
