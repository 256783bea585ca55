//! Applies the KafkaCluster's confirmations for orphans: `revoke:`, `delete:` and `release:` with an orphan's name.

use super::{Engine, KubernetesEvent, Worker};
use crate::domain::text::quote_value;
use crate::domain::{Confirmation, EventReason, OrphanCommand, ReconcileKey};
use crate::ledger::{DeletionAction, DeletionPhase, LedgerEntry, OwnershipRecord, UsedConfirmations};

impl Engine {
    /// Updates the records of the orphans that the KafkaCluster's annotation names, and returns the entries to write.
    ///
    /// A token that names no orphan is consumed too. If it stayed valid in Git, it would turn a later accidental
    /// deletion of the manifest into a deletion of the topics.
    pub(super) fn apply_orphan_commands(&mut self) -> Option<Vec<LedgerEntry>> {
        if !self.is_open() || !self.scheduler.take_orphan_command_check() {
            return None;
        }
        let tokens: Vec<String> = self.config.manifest()?.confirmations().map(str::to_owned).collect();
        let mut consumed_tokens = self.index.used_confirmations.clone();
        let mut record_entries = Vec::new();
        for token in tokens {
            let Some((command, orphan_name)) = OrphanCommand::parse_token(&token) else { continue };
            let key = ReconcileKey::from_name(orphan_name);
            if consumed_tokens.contains(&token) {
                continue;
            }
            if self.scheduler.is_blocked(&key) || self.scheduler.is_queued(&key) {
                self.scheduler.request_orphan_command_check();
                continue;
            }
            if self.index.get(&key).is_none_or(|record| record.deletion.is_none()) {
                self.reporter.emit_events(self.config.manifest()?, [build_ignored_command_event(&token)]);
            }
            let expected_token = Confirmation::Orphan { command, name: orphan_name }.to_unused_token(&consumed_tokens);
            if token == expected_token
                && !self.index.undecodable_keys().contains_key(&key)
                && let Some(record) = self.index.get(&key)
            {
                let mut record = OwnershipRecord::clone(record);
                apply_orphan_command(command, &mut record);
                record_entries.extend(self.commit_record(&key, Some(record)));
                self.scheduler.defer_key(key, Worker::Bulk);
            }
            consumed_tokens.insert(token);
        }
        if consumed_tokens == self.index.used_confirmations {
            return None;
        }
        self.scheduler.requeue_conflict_waiters();
        let tokens_entry = LedgerEntry::UsedConfirmations(UsedConfirmations { tokens: consumed_tokens });
        self.index.apply_entry(tokens_entry.clone());
        self.reporter.invalidate_cluster_status();
        // The consumed tokens are written first: a crash between the entries then loses a command, which is safer than
        // applying it at some later time.
        Some([tokens_entry].into_iter().chain(record_entries).collect())
    }
}

fn apply_orphan_command(command: OrphanCommand, record: &mut OwnershipRecord) {
    let Some(deletion) = &mut record.deletion else { return };
    match command {
        OrphanCommand::Revoke => deletion.revoke_access(),
        OrphanCommand::Delete => (deletion.action, deletion.phase) = (DeletionAction::Delete, DeletionPhase::Expired),
        OrphanCommand::Release => (deletion.action, deletion.is_released) = (DeletionAction::Retain, true),
    }
}

fn build_ignored_command_event(token: &str) -> KubernetesEvent {
    let message = format!(
        "the confirmation {} names no orphan, so it is consumed without effect; `weir orphans` lists each orphan with its confirmations",
        quote_value(token)
    );
    KubernetesEvent { is_warning: true, reason: EventReason::OrderVoid, message }
}
