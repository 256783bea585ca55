//! The engine's session transitions: a change of KafkaCluster, of leadership or of connection, and loading the ledger.

use jiff::Timestamp;

use super::Engine;
use super::session_state::SessionPhase;
use super::work_queue::Priority;
use crate::domain::Principal;
use crate::domain::condition::is_ready_at;
use crate::ledger::{ClusterMetadata, LedgerEntry, OwnershipIndex};
use crate::status::ConditionUpdate;
use crate::validation::ResolvedCluster;

impl Engine {
    /// Sets the current KafkaCluster. `None` means that it doesn't exist.
    pub fn set_resolved_cluster(&mut self, resolved: Option<ResolvedCluster>, now: Timestamp) {
        let Some(update) = self.config.replace_resolved(resolved) else { return self.close_session(None, now) };
        if !self.session.is_leader() || !update.is_same_object {
            self.restore_stored_cluster_status();
        }
        self.reporter.invalidate_cluster_status();
        if update.is_unchanged && !self.session.is_closed() {
            return;
        }
        self.config.activate(&self.index, now);
        let is_session_valid = update.is_same_object && self.config.has_accepted_cluster();
        match self.session.phase() {
            SessionPhase::Closed(_) => self.reset_session(now),
            _ if !is_session_valid => self.close_session(None, now),
            SessionPhase::AwaitingConfirmation(_, metadata) => self.acquire_ledger(metadata.clone(), now),
            SessionPhase::Open(_) => self.revalidate_all_keys(),
            SessionPhase::Standby | SessionPhase::AcquiringLedger(_) => {}
        }
    }

    /// Reports that this replica has acquired or lost the Lease. In both cases the ledger must be read again.
    pub fn set_leader(&mut self, is_leader: bool, now: Timestamp) {
        self.session.set_leader(is_leader);
        self.restore_stored_cluster_status();
        self.reset_session(now);
    }

    /// Invalidates the current driver's connection. `error` is the reason if no driver will replace it. The caller must
    /// call [`Engine::set_resolved_cluster`] next.
    pub fn disconnect(&mut self, error: Option<ConditionUpdate>) {
        self.session.disconnect(error);
        self.scheduler.cancel_in_flight();
    }

    /// Registers a driver that authenticates as `principal`, and returns its connection id. A driver that learns its
    /// principal from a token calls this again before it opens a session.
    pub fn connect(&mut self, principal: Option<Principal>) -> u64 {
        self.config.set_operator_principal(principal);
        self.session.connection_id()
    }

    /// The id of the only connection that may use this engine.
    pub fn connection_id(&self) -> u64 {
        self.session.connection_id()
    }

    /// The driver gets this value before it reads the ledger, and passes it to [`Engine::open_session`].
    pub fn leadership_epoch(&self) -> u64 {
        self.session.leadership_epoch()
    }

    /// Whether the driver should read the ledger and call [`Engine::open_session`].
    pub fn needs_ledger(&self) -> bool {
        self.session.is_closed() && self.config.has_accepted_cluster()
    }

    /// Whether the engine applies changes. If not, the driver should check Kafka periodically, since that can change.
    pub fn is_open(&self) -> bool {
        self.session.is_open()
    }

    /// Whether Kafka is reachable. `None` during the first attempt to connect, and without an accepted KafkaCluster.
    pub fn is_kafka_reachable(&self) -> Option<bool> {
        match self.session.phase() {
            _ if !self.config.has_accepted_cluster() => None,
            SessionPhase::Closed(error) => error.as_ref().map(|_| false),
            _ => Some(true),
        }
    }

    /// Closes the session and drops all work in flight. The driver must discard the replies to that work.
    pub fn close_session(&mut self, error: Option<ConditionUpdate>, now: Timestamp) {
        self.enter_phase(SessionPhase::Closed(error), now);
    }

    /// Starts a session from `index`, the ledger read to its end. Does nothing if `leadership_epoch` is stale.
    pub fn open_session(
        &mut self,
        leadership_epoch: u64,
        metadata: ClusterMetadata,
        index: OwnershipIndex,
        now: Timestamp,
    ) {
        if leadership_epoch != self.session.leadership_epoch() {
            return;
        }
        self.index = index;
        self.session.mark_ledger_loaded();
        self.config.pin_principals(&self.index);
        if self.session.is_leader() {
            self.acquire_ledger(metadata, now);
        } else {
            self.session.set_phase(SessionPhase::Standby);
        }
    }

    /// Takes a ledger entry that another process wrote. A leader can't order it relative to its own entries, so it
    /// closes the session and reads the ledger again.
    pub fn apply_external_entry(&mut self, entry: LedgerEntry, now: Timestamp) {
        if self.session.is_leader() { self.close_session(None, now) } else { self.index.apply_entry(entry) }
    }

    /// Closes the session. If it was closed already, its error is kept.
    fn reset_session(&mut self, now: Timestamp) {
        let error = self.session.take_error();
        self.close_session(error, now);
    }

    /// Replaces what the engine last reported for the KafkaCluster with the status that the API server stores.
    fn restore_stored_cluster_status(&mut self) {
        let status = self.config.resolved().map(|resolved| resolved.status.clone()).unwrap_or_default();
        self.session.restore_last_known_ids(&status);
        self.reporter.set_cluster_status(status);
    }

    /// Enters `phase`, drops all queued and in-flight work, and reports on the objects if they must wait.
    fn enter_phase(&mut self, phase: SessionPhase, now: Timestamp) {
        self.session.set_phase(phase);
        self.scheduler.cancel_all();
        self.reporter.invalidate_cluster_status();
        if let Some(blocker) = self.session.find_blocker(&self.config) {
            for (_, state) in self.objects.iter_mut() {
                self.reporter.report_blocked(state, &blocker, now);
            }
        }
    }

    /// Opens the session if this replica may write to the ledger.
    fn acquire_ledger(&mut self, metadata: ClusterMetadata, now: Timestamp) {
        let phase = self.session.check_ledger_access(metadata, &self.config, &self.index, &self.objects);
        self.enter_phase(phase, now);
        if self.is_open() {
            self.reporter.clear_denials();
            self.enqueue_unreconciled_keys();
            self.revalidate_all_keys();
        }
    }

    /// Enqueues the keys that are known to need work, oldest object first. The first sweep finds the rest.
    fn enqueue_unreconciled_keys(&mut self) {
        self.objects.track_recorded_keys(&self.index);
        let mut unreconciled = Vec::new();
        for (key, state) in self.objects.iter_mut() {
            state.backoff_mut().reset();
            state.acl_cache_mut().invalidate();
            let candidates = &state.candidates().candidates;
            let record = self.index.get(key);
            let is_newly_deleted = candidates.is_empty() && record.is_none_or(|record| record.deletion.is_none());
            let is_pending = candidates.iter().any(|candidate| {
                record.is_none() || !is_ready_at(&candidate.status, candidate.object.manifest.generation)
            });
            if is_newly_deleted || is_pending {
                let created_at = candidates.iter().map(|candidate| candidate.object.manifest.created_at).min();
                let priority = if record.is_some() { Priority::Edit } else { Priority::Create };
                unreconciled.push((created_at, key.clone(), priority));
            }
        }
        unreconciled.sort_by(|left, right| (left.0, &left.1).cmp(&(right.0, &right.1)));
        for (_, key, priority) in unreconciled {
            self.scheduler.enqueue(key, priority);
        }
    }

    /// Restarts the sweep and retries failed keys at once, because a change of the cluster or its policy can change
    /// every validation result and plan.
    fn revalidate_all_keys(&mut self) {
        self.scheduler.request_orphan_command_check();
        self.sweep.restart();
        for (key, state) in self.objects.iter_mut() {
            if state.backoff().failure_count() > 0 {
                state.backoff_mut().reset();
                self.scheduler.enqueue(key.clone(), Priority::Background);
            }
        }
    }
}
