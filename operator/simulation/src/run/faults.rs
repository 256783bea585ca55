//! Executes the engine's requests with injected network and broker faults. The oracle checks each change before it is
//! applied.

use rand::RngExt;
use weir_core::domain::{Change, Failure};
use weir_core::engine::{EngineReply, EngineRequest};
use weir_core::ledger::LedgerEntry;

use super::SimulationEnvironment;
use crate::FakeKafka;

impl SimulationEnvironment<'_> {
    pub(super) fn increment_coverage(&mut self, name: &str) {
        match self.coverage.get_mut(name) {
            Some(count) => *count += 1,
            None => _ = self.coverage.insert(name.to_owned(), 1),
        }
    }

    /// Returns true with the given `probability` if faults are enabled, and then counts and traces the fault.
    pub(super) fn maybe_inject_fault(&mut self, name: &str, probability: f64) -> bool {
        let is_injected = self.faults_enabled && self.rng.random_bool(probability);
        if is_injected {
            trace!(self, "    ! {name}");
            self.increment_coverage(name);
        }
        is_injected
    }

    /// Executes `request` against `kafka`. Returns `None` if the whole request fails.
    pub(super) fn execute_request(&mut self, request: &EngineRequest, kafka: &mut FakeKafka) -> Option<EngineReply> {
        self.write_request_count += usize::from(request.is_write());
        match request {
            EngineRequest::Observe(query) => {
                let is_stale = self.stale_metadata.is_some() && self.maybe_inject_fault("stale read", 0.5);
                let mut observed =
                    kafka.observe(query, self.stale_metadata.as_ref().filter(|_| is_stale).unwrap_or(&kafka.metadata));
                self.api_server.observe(query, &mut observed);
                if let Some(topic) = observed
                    .topics
                    .values_mut()
                    .next()
                    .filter(|_| self.maybe_inject_fault("topic describe timeout", 0.02))
                {
                    *topic = Err(Failure::unavailable("timed out"));
                }
                if let Some(offset_result) = observed
                    .offsets
                    .values_mut()
                    .next()
                    .filter(|_| self.maybe_inject_fault("offset query timeout", 0.05))
                {
                    *offset_result = Err(Failure::unavailable("timed out"));
                }
                Some(EngineReply::Observed(observed))
            }
            EngineRequest::Record(entries) | EngineRequest::RecordAndValidate(entries, _) => {
                let is_interrupted = self.maybe_inject_fault("failed ledger write", 0.04);
                let written_count =
                    if is_interrupted { self.rng.random_range(0..=entries.len()) } else { entries.len() };
                for entry in &entries[..written_count] {
                    trace!(self, "    record {}", format_ledger_entry(entry));
                    kafka.append_to_ledger(entry);
                }
                (!is_interrupted).then(|| match request {
                    EngineRequest::RecordAndValidate(_, changes) => {
                        EngineReply::Applied(changes.iter().map(|change| kafka.validate_change(change)).collect())
                    }
                    _ => EngineReply::Recorded,
                })
            }
            EngineRequest::Apply(changes) => {
                Some(EngineReply::Applied(changes.iter().map(|change| self.apply_change(change, kafka)).collect()))
            }
            EngineRequest::Confirm(changes) => {
                // The propagation check skips a broker that times out, so some reads are still stale after it.
                if changes.iter().any(|change| change.topic().is_none()) {
                    self.stale_metadata = None;
                }
                let reply = kafka.execute(request);
                (!self.maybe_inject_fault("lost connection", 0.03)).then_some(reply)
            }
        }
    }

    fn apply_change(&mut self, change: &Change, kafka: &mut FakeKafka) -> Result<(), Failure> {
        if self.maybe_inject_fault("lost request", 0.01) {
            return Err(Failure::unavailable("timed out"));
        }
        trace!(self, "    {change}");
        if let Err(violation) = self.oracle.check_change(change, &self.api_server, kafka) {
            self.violation.get_or_insert(format!("weir attempted the change \"{change}\", but {violation}"));
        }
        match change {
            Change::DeleteTopic(_) => self.increment_coverage("topic deleted"),
            Change::AlterQuotas { .. } => self.increment_coverage("quotas altered"),
            Change::CommitOffsets { .. } => self.increment_coverage("offsets copied"),
            _ => {}
        }
        if self.faults_enabled && self.stale_metadata.is_none() {
            self.stale_metadata = Some(kafka.metadata.clone());
        }
        let kubernetes_result = match change {
            Change::Credential(credential, change) => self.api_server.secrets.apply_change(credential, change),
            _ => Ok(()),
        };
        let result = kubernetes_result.and_then(|()| kafka.apply_change(change));
        if self.maybe_inject_fault("lost response", 0.02) { Err(Failure::unavailable("timed out")) } else { result }
    }
}

fn format_ledger_entry(entry: &LedgerEntry) -> String {
    let LedgerEntry::Record(key, Some(record)) = entry else { return format!("{entry:?}") };
    let topics = record.topics.iter().map(|(name, topic)| format!("{name}#{}", topic.id().map_or("?", String::as_str)));
    let deletion_flags = record.deletion.as_ref().map(|deletion| (deletion.is_revoked(), deletion.is_expired()));
    format!(
        "{} for {}: {:?}, {} ACLs, deletion (access revoked, expired) {deletion_flags:?}{}",
        key.name(),
        record.owner.qualified_name(),
        Vec::from_iter(topics),
        record.acls.len(),
        record.credential.as_ref().map(|credential| format!(", {credential:?}")).unwrap_or_default()
    )
}
