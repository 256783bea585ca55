//! The task of one KafkaCluster: it connects, reads the ledger, and executes the requests of all the engine's workers.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use kube::Client;
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use tracing::Instrument;
use weir_core::domain::{Change, Failure, FailureKind, ObservationQuery, Reason};
use weir_core::engine::{Engine, EngineReply, EngineRequest, Worker};
use weir_core::status::ConditionUpdate;
use weir_kafka::{ConnectError, ConnectErrorKind, KafkaSession, LedgerFollower, SessionError};

use super::accounts::{AccountSecretStore, SecretBuilder};
use super::live_objects::list_live_objects;

use crate::backoff::RetryBackoff;
use crate::kubernetes::KafkaSessionConfig;
use crate::state::{SharedEngine, StateHandle};

const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_RECONNECT_BACKOFF: Duration = Duration::from_secs(5);
/// The maximum backoff between reads of a ledger that the engine can't use.
const MAX_LEDGER_READ_BACKOFF: Duration = Duration::from_secs(30);
/// The interval at which an inactive engine checks whether the ledger topic was created, deleted or replaced.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The handle of a driver task. Dropping it aborts the task.
pub struct DriverHandle(JoinHandle<()>);

impl Drop for DriverHandle {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct DriverTask {
    cluster: String,
    target: KafkaSessionConfig,
    engine: Arc<SharedEngine>,
    /// The engine's connection number for this task. An aborted task may run briefly after it was replaced, and its
    /// calls must then be ignored.
    connection_id: u64,
    secret_store: AccountSecretStore,
    client: Client,
    state: StateHandle,
}

impl DriverHandle {
    /// Spawns a task that connects `engine` to `target`, and invalidates the engine's previous driver.
    pub fn start(
        cluster: &str,
        target: KafkaSessionConfig,
        engine: Arc<SharedEngine>,
        client: Client,
        state: StateHandle,
    ) -> Self {
        let connection = engine.update(|engine, _| engine.connect(target.principal.clone()));
        state.metrics.record_kafka_errors(cluster, 0);
        state.metrics.record_sweeps(cluster, 0);
        let issuer = SecretBuilder { cluster: cluster.to_owned(), endpoint: target.client_endpoint.clone() };
        let accounts = AccountSecretStore { client: client.clone(), secret_builder: issuer };
        let task = DriverTask {
            cluster: cluster.to_owned(),
            target,
            engine,
            connection_id: connection,
            secret_store: accounts,
            client,
            state,
        };
        Self(tokio::spawn(task.run().instrument(tracing::info_span!("kafka", cluster))))
    }
}

impl DriverTask {
    /// Reconnects with exponential backoff, and reports each distinct failure once.
    async fn run(self) {
        let mut backoff = RetryBackoff::new(INITIAL_BACKOFF, MAX_RECONNECT_BACKOFF);
        let mut reported: Option<(String, ConditionUpdate)> = None;
        loop {
            let mut was_active = false;
            let Err(failure) = self.connect_and_serve(&mut was_active).await;
            if was_active {
                backoff.reset();
                reported = None;
            }
            self.state.metrics.record_kafka_errors(&self.cluster, 1);
            let signature = compute_failure_signature(&failure);
            if reported.as_ref().is_none_or(|(reported_signature, _)| *reported_signature != signature) {
                let condition = build_failure_condition(&failure);
                tracing::warn!("{}", condition.message);
                reported = Some((signature, condition));
            }
            let condition = reported.as_ref().map(|(_, condition)| condition.clone());
            self.update_engine(|engine, now| engine.close_session(condition, now));
            sleep(backoff.next_delay()).await;
        }
    }

    /// Runs one Kafka session until it fails. Sets `was_active` once the engine has started to reconcile.
    async fn connect_and_serve(&self, was_active: &mut bool) -> Result<std::convert::Infallible, Failure> {
        let principal = self.target.resolve_principal().await?;
        self.update_engine(|engine, _| engine.connect(principal));
        let session = KafkaSession::connect(self.target.connection.clone(), self.target.ledger_topic.clone())
            .await
            .map_err(add_spec_field_hints)?;
        let mut backoff = RetryBackoff::new(INITIAL_BACKOFF, MAX_LEDGER_READ_BACKOFF);
        loop {
            let leadership_epoch = self.engine.read(Engine::leadership_epoch);
            // The engine discards a read that started before a change of leadership, so start the next one immediately.
            let (metadata, ownership_index, follower) = tokio::select! {
                biased;
                () = self.wait_for_leadership_change(leadership_epoch) => continue,
                ledger = session.read_ledger() => ledger?,
            };
            tracing::info!(records = ownership_index.records().count(), "the ledger is read");
            self.update_engine(|engine, now| engine.open_session(leadership_epoch, metadata, ownership_index, now));
            if self.engine.read(Engine::needs_ledger) {
                sleep(backoff.next_delay()).await;
                continue;
            }
            backoff.reset();
            if self.engine.read(Engine::is_open) {
                *was_active = true;
                session.ensure_ledger_acl(&|| self.may_write()).await?;
            }
            match self.serve_requests(&session, &follower).await {
                Ok(()) => continue,
                Err(SessionError::Outdated) => {}
                // A write that the fence rejected is not a connection failure.
                Err(SessionError::Failed(failure))
                    if !self.state.leadership.allows_writes() && failure.kind == FailureKind::Unavailable => {}
                Err(SessionError::Failed(failure)) => return Err(failure),
            }
            self.update_engine(|engine, now| engine.close_session(None, now));
        }
    }

    async fn wait_for_leadership_change(&self, leadership_epoch: u64) {
        while self.engine.read(Engine::leadership_epoch) == leadership_epoch {
            self.engine.driver_wakeup.notified().await;
        }
    }

    /// Executes the engine's requests until the ledger must be read again. Returning cancels the in-flight requests.
    async fn serve_requests(&self, session: &KafkaSession, follower: &LedgerFollower) -> Result<(), SessionError> {
        let mut in_flight = FuturesUnordered::new();
        let mut ledger_checks = FuturesUnordered::new();
        let mut idle_timer = interval_at(Instant::now() + IDLE_POLL_INTERVAL, IDLE_POLL_INTERVAL);
        idle_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut previous_sweep_count = self.engine.read(Engine::completed_sweep_count);
        loop {
            let next_work = self.update_engine(|engine, now| {
                (!engine.needs_ledger())
                    .then(|| (Worker::ALL.map(|worker| engine.next_request(worker, now)), engine.next_wakeup_time()))
            });
            let Some((requests, wake_at)) = next_work.flatten() else { return Ok(()) };
            let sweep_count = self.engine.read(Engine::completed_sweep_count);
            if std::mem::replace(&mut previous_sweep_count, sweep_count) != sweep_count {
                self.state.metrics.record_sweeps(&self.cluster, 1);
                tracing::debug!("finished a sweep");
                ledger_checks.extend(ledger_checks.is_empty().then(|| session.verify_ledger()));
            }
            for (worker, request) in Worker::ALL.into_iter().zip(requests) {
                in_flight.extend(request.map(|request| self.execute_request(session, worker, request)));
            }
            let wake_delay =
                wake_at.map(|time| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
            tokio::select! {
                biased;
                entry = follower.next_entry() => {
                    let entry = entry?;
                    self.update_engine(|engine, now| engine.apply_external_entry(entry, now));
                }
                Some((worker, reply)) = in_flight.next() => {
                    let reply = reply?;
                    let next_request = self.update_engine(|engine, now| engine.handle_reply(worker, reply, now)).flatten();
                    in_flight.extend(next_request.map(|request| self.execute_request(session, worker, request)));
                }
                Some(result) = ledger_checks.next() => result?,
                () = self.engine.driver_wakeup.notified() => {}
                () = sleep(wake_delay.unwrap_or_default()), if wake_delay.is_some() => {}
                _ = idle_timer.tick(), if in_flight.is_empty() && !self.engine.read(Engine::is_open) => {
                    session.execute(Worker::Bulk, &EngineRequest::Observe(ObservationQuery::default()), &|| false).await?;
                }
            }
        }
    }

    /// Executes `request`. An observation is completed with the live objects and Secrets from Kubernetes.
    async fn execute_request(
        &self,
        session: &KafkaSession,
        worker: Worker,
        request: EngineRequest,
    ) -> (Worker, Result<EngineReply, SessionError>) {
        let started_at = Instant::now();
        let reply = match &request {
            EngineRequest::Apply(changes) => {
                Ok(EngineReply::Applied(self.apply_changes(session, worker, changes).await))
            }
            other => session.execute(worker, other, &|| self.may_write()).await,
        };
        self.state.metrics.record_request_duration(&self.cluster, request.name(), started_at.elapsed());
        match (request, reply) {
            (EngineRequest::Observe(query), Ok(EngineReply::Observed(mut observed))) => {
                observed.object_lists = list_live_objects(&self.client, &self.cluster, &query.object_lists).await;
                observed.secrets = self.secret_store.observe_secrets(&query.credentials).await;
                (worker, Ok(EngineReply::Observed(observed)))
            }
            (_, reply) => (worker, reply),
        }
    }

    /// Applies topic and ACL changes concurrently with credential changes, and returns the results in input order.
    async fn apply_changes(
        &self,
        session: &KafkaSession,
        worker: Worker,
        changes: &[Change],
    ) -> Vec<Result<(), Failure>> {
        let admin_client = session.admin_client(worker);
        let may_write = || self.may_write();
        let indexed_credential_changes = changes.iter().enumerate().filter_map(|(index, change)| match change {
            Change::Credential(credential, change) => Some((index, (&**credential, change))),
            _ => None,
        });
        let (credential_indexes, credential_changes): (Vec<usize>, Vec<_>) = indexed_credential_changes.unzip();
        let (mut results, credential_results) = tokio::join!(
            admin_client.apply_changes(changes, &may_write),
            self.secret_store.apply_changes(&credential_changes, admin_client, &may_write)
        );
        for (index, result) in credential_indexes.into_iter().zip(credential_results) {
            results[index] = result;
        }
        self.state.metrics.record_kafka_errors(&self.cluster, results.iter().filter(|result| result.is_err()).count());
        for (change, result) in changes.iter().zip(&results) {
            match result {
                Ok(()) => tracing::debug!("done: {change}"),
                Err(failure) => {
                    tracing::warn!("{}", weir_core::domain::text::escape_text(&failure.with_context(change).message))
                }
            }
        }
        results
    }

    fn may_write(&self) -> bool {
        self.state.leadership.allows_writes() && self.engine.read(Engine::connection_id) == self.connection_id
    }

    /// Calls `update` on the engine. Returns `None` without calling it if this task is no longer the engine's driver.
    fn update_engine<T>(&self, update: impl FnOnce(&mut Engine, Timestamp) -> T) -> Option<T> {
        self.engine.update(|engine, now| (engine.connection_id() == self.connection_id).then(|| update(engine, now)))
    }
}

/// Appends the KafkaCluster fields to check to the message of `error`.
fn add_spec_field_hints(error: ConnectError) -> Failure {
    let hint = match error.kind {
        ConnectErrorKind::SecurityProtocol => {
            "; check that `spec.tls` and `spec.sasl` match the listener's security protocol"
        }
        ConnectErrorKind::CertificateAuthority => "; check `spec.tls.caSecretRef` and `spec.bootstrapServers`",
        ConnectErrorKind::Other => "",
    };
    Failure::new(error.failure.kind, error.failure.message + hint)
}

/// Identifies `failure` independently of the broker that reported it, so that a repeated failure is reported once. Each
/// attempt may reach another broker first, whose address differs in its digits.
fn compute_failure_signature(failure: &Failure) -> String {
    failure.message.replace(|character: char| character.is_ascii_digit(), "")
}

/// Builds the condition for a session `failure`. A rejection by the broker concerns the ledger topic, because the
/// errors of other topics are reported per change.
fn build_failure_condition(failure: &Failure) -> ConditionUpdate {
    match failure.kind {
        FailureKind::Rejected => ConditionUpdate::waiting(Reason::LedgerUnreadable, &failure.message),
        FailureKind::Retriable => ConditionUpdate::waiting(
            Reason::KafkaRefused,
            format!(
                "{failure} With fewer than 3 brokers, set `environment: Development`, or `limits.minReplicas` in a \
                 policy"
            ),
        ),
        _ => ConditionUpdate::from_failure(failure),
    }
}
