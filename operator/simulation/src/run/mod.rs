//! One seeded run of the simulation: rounds of random actions and faults. After each round weir converges without
//! faults, and the oracle checks the steady state.

/// Appends a line to the trace, if tracing is enabled.
macro_rules! trace {
    ($environment:expr, $($line:tt)*) => {
        if let Some(trace) = &mut $environment.trace {
            *trace += &format!("{}\n", format_args!($($line)*));
        }
    };
}

mod actions;
mod faults;
mod initial_state;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use weir_core::config::cluster::Cluster as ClusterConfig;
use weir_core::domain::Kind;
use weir_core::domain::condition::{READY, find_condition, is_condition_true};
use weir_core::engine::Worker;
use weir_core::ledger::LedgerEntry;
use weir_crds::Mechanism;

use crate::config_restrictions::ConfigRestrictions;
use crate::fake_kafka::BrokerMetadata;
use crate::oracle::{DEAD_LETTER_READER, FOREIGN_PASSWORD, FOREIGN_QUOTA, InvariantResult, Oracle};
use crate::secrets::FakeSecret;
use crate::specs::choose_one;
use crate::{FakeApiServer, FakeKafka, SimulatedOperator};

const SWEEP_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// Most runs are short. Some are long enough for a token to be used and then remain in the annotation.
const ROUND_COUNTS: [usize; 8] = [1, 1, 1, 2, 2, 2, 3, 5];
const ACTIONS_PER_ROUND: usize = 7;
const MAX_STEPS_UNTIL_IDLE: usize = 5_000;
/// The combinations of kinds that the user edits in one run. A run is too short to cover all three kinds in depth.
const KIND_COMBINATIONS: [&[Kind]; 5] = [
    &[Kind::EventStream],
    &[Kind::EventStream],
    &[Kind::EventStream, Kind::EventSubscription],
    &[Kind::EventStream, Kind::EventSubscription],
    &[Kind::KafkaAccount],
];

/// The number of occurrences of each outcome, fault and confirmation, which shows that the runs reach those cases.
pub type Coverage = BTreeMap<String, u64>;

/// Runs `seeds` on all cores. The error is the trace of the first failure.
pub fn run_seeds(seeds: Range<u64>) -> Result<Coverage, String> {
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from);
    let run_thread = |thread_index: usize| {
        let mut coverage = Coverage::new();
        seeds
            .clone()
            .skip(thread_index)
            .step_by(thread_count)
            .try_for_each(|seed| run_seed(seed, &mut coverage))
            .map(|()| coverage)
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..thread_count).map(|thread_index| scope.spawn(move || run_thread(thread_index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|_| Err("a run panicked".to_owned()))).collect()
    });
    results.into_iter().try_fold(Coverage::new(), |mut total, coverage| {
        coverage?.into_iter().for_each(|(name, count)| *total.entry(name).or_default() += count);
        Ok(total)
    })
}

/// Runs one seed. The error is the trace of the run, followed by the violated invariant.
pub fn run_seed(seed: u64, coverage: &mut Coverage) -> Result<(), String> {
    // Tracing is enabled only for a failing seed, which is run a second time.
    Simulation::new(seed, false, coverage).run_all_rounds().map_err(|_| {
        let mut simulation = Simulation::new(seed, true, coverage);
        let failure = simulation
            .run_all_rounds()
            .err()
            .unwrap_or_else(|| "the run is not deterministic: it passed when repeated".to_owned());
        format!("{}\nseed {seed}: {failure}", simulation.environment.trace.unwrap_or_default())
    })
}

/// The state of one run.
struct Simulation<'a> {
    environment: SimulationEnvironment<'a>,
    kafka: FakeKafka,
    operator: SimulatedOperator,
    kinds: &'static [Kind],
    /// Every topic name that has existed.
    known_topic_names: BTreeSet<String>,
}

/// The state that executing a request needs in addition to Kafka.
struct SimulationEnvironment<'a> {
    rng: SmallRng,
    api_server: FakeApiServer,
    oracle: Oracle,
    /// The metadata of a broker that has not received weir's latest changes.
    stale_metadata: Option<BrokerMetadata>,
    faults_enabled: bool,
    write_request_count: usize,
    /// The first invariant violation that is not reported yet.
    violation: Option<String>,
    trace: Option<String>,
    coverage: &'a mut Coverage,
}

impl<'a> Simulation<'a> {
    fn new(seed: u64, is_traced: bool, coverage: &'a mut Coverage) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let environment_name = choose_one(&mut rng, &["Production", "Development"]);
        let grace_period = choose_one(&mut rng, &["0s", "1h", "1h"]);
        let dead_letter_readers = Vec::from_iter(rng.random_bool(0.4).then_some(DEAD_LETTER_READER));
        let spec = json!({"bootstrapServers": ["kafka:9093"], "tls": {}, "environment": environment_name,
            "gracePeriod": grace_period, "deadLetterReaders": dead_letter_readers});
        let mut kafka =
            FakeKafka { now: Timestamp::UNIX_EPOCH + SignedDuration::from_hours(500_000), ..FakeKafka::default() };
        kafka.config_restrictions = ConfigRestrictions::from_seed(seed, &mut rng);
        let mut oracle = Oracle::default();
        oracle.cluster_config = ClusterConfig::new(serde_json::from_value(spec.clone()).unwrap_or_default());
        oracle.foreign_acls = initial_state::generate_foreign_acls(&mut rng);
        kafka.metadata.acls.clone_from(&oracle.foreign_acls);
        kafka.broker_defaults = initial_state::generate_broker_defaults(&mut rng);
        let mut api_server = FakeApiServer::new(&spec);
        let kinds = choose_one(&mut rng, &KIND_COMBINATIONS);
        if kinds.contains(&Kind::KafkaAccount) && rng.random_bool(0.5) {
            kafka.metadata.passwords.insert(("a.q".to_owned(), Mechanism::ScramSha256), FOREIGN_PASSWORD);
            let [user, key, value] = FOREIGN_QUOTA.map(str::to_owned);
            kafka.metadata.quotas.insert(user, [(key, value)].into());
            let foreign_secret = FakeSecret { owner: None, password: None, has_current_settings: false };
            api_server.secrets.stored.insert(("a".to_owned(), "other".to_owned()), foreign_secret);
        }
        let operator = SimulatedOperator::start(&mut api_server, kafka.now);
        let environment = SimulationEnvironment {
            rng,
            api_server,
            oracle,
            stale_metadata: None,
            faults_enabled: true,
            write_request_count: 0,
            violation: None,
            trace: is_traced.then(|| {
                format!(
                    "{spec}\n{:?}\n{:?}\n{:?}\n",
                    kafka.config_restrictions, kafka.broker_defaults, kafka.metadata.acls
                )
            }),
            coverage,
        };
        Self { environment, kafka, operator, kinds, known_topic_names: BTreeSet::new() }
    }

    /// Runs the random rounds, then deletes every object and checks the state after the grace period.
    fn run_all_rounds(&mut self) -> InvariantResult {
        for _ in 0..choose_one(&mut self.environment.rng, &ROUND_COUNTS) {
            self.environment.faults_enabled = true;
            for _ in 0..ACTIONS_PER_ROUND {
                self.perform_random_action()?;
                for _ in 0..choose_one(&mut self.environment.rng, &[0, 3, 10, 25, 60]) {
                    self.take_random_step()?;
                }
            }
            self.converge_and_check()?;
            self.check_ledger_round_trip()?;
            self.deploy_clients();
        }
        for id in Vec::from_iter(self.environment.api_server.objects.keys().cloned()) {
            self.delete_object(&id);
        }
        self.run_until_idle()?;
        self.advance_clock(SignedDuration::from_hours(2));
        self.converge_and_check()?;
        self.check_ledger_round_trip()
    }

    fn take_random_step(&mut self) -> InvariantResult {
        let (environment, now) = (&mut self.environment, self.kafka.now);
        match environment.rng.random_range(0..9) {
            _ if environment.maybe_inject_fault("crash", 0.015) => {
                self.operator = SimulatedOperator::start(&mut environment.api_server, now)
            }
            0 | 1 => _ = self.operator.deliver_watch_event(&mut environment.api_server, now),
            2 => _ = self.operator.write_next_status(&mut environment.api_server, now),
            3 | 4 => _ = self.step_worker(Worker::Bulk),
            5 => _ = self.step_worker(Worker::Overflow),
            _ => _ = self.step_worker(Worker::Fast),
        }
        self.environment.violation.take().map_or(Ok(()), Err)
    }

    fn step_worker(&mut self, worker: Worker) -> bool {
        let has_stepped = self
            .operator
            .step_worker(worker, &mut self.kafka, |request, kafka| self.environment.execute_request(request, kafka));
        if has_stepped && self.environment.stale_metadata.is_some() {
            for name in self.kafka.metadata.topics.keys() {
                if !self.known_topic_names.contains(name) {
                    self.known_topic_names.insert(name.clone());
                }
            }
        }
        has_stepped
    }

    /// Runs until no work remains at the current simulated time.
    fn run_until_idle(&mut self) -> InvariantResult {
        for _ in 0..MAX_STEPS_UNTIL_IDLE {
            let (api_server, now) = (&mut self.environment.api_server, self.kafka.now);
            let is_busy =
                Worker::ALL.into_iter().fold(self.operator.deliver_watch_event(api_server, now), |is_busy, worker| {
                    self.step_worker(worker) | is_busy
                });
            let is_busy = self.operator.write_next_status(&mut self.environment.api_server, now) || is_busy;
            self.environment.violation.take().map_or(Ok(()), Err)?;
            if !is_busy {
                return Ok(());
            }
        }
        Err(format!("livelock: weir is not idle after {MAX_STEPS_UNTIL_IDLE} steps"))
    }

    fn advance_clock(&mut self, duration: SignedDuration) {
        trace!(self.environment, "advance the clock by {duration:#}");
        self.kafka.now += duration;
        self.environment.stale_metadata = None;
    }

    /// Lets weir converge without faults. Then checks the steady-state invariants, and that neither a sweep nor a
    /// restart causes a write.
    fn converge_and_check(&mut self) -> InvariantResult {
        (self.environment.faults_enabled, self.environment.stale_metadata) = (false, None);
        self.run_until_idle()?;
        // Long enough for every retry, and for the intent of a failed change to expire.
        self.advance_clock(SWEEP_INTERVAL * 11);
        self.run_until_idle()?;
        // The first sweep after a topic is created is the first to observe unmanaged ACLs that exist for its name.
        // A config that the broker ignores is known as such after its second attempt.
        for _ in 0..3 {
            let previous_write_count = self.environment.write_request_count;
            self.advance_clock(SWEEP_INTERVAL);
            self.run_until_idle()?;
            if self.environment.write_request_count == previous_write_count {
                break;
            }
        }
        self.check_steady_state()?;
        let ready_conditions = self
            .environment
            .api_server
            .objects
            .values()
            .filter_map(|(_, status)| find_condition(&status.conditions, READY));
        let mut counters: Vec<String> = ready_conditions.map(|ready| ready.reason.clone()).collect();
        let ready_objects = self
            .environment
            .api_server
            .objects
            .iter()
            .filter(|(_, (_, status))| is_condition_true(&status.conditions, READY));
        counters.extend(ready_objects.map(|(id, _)| format!("Ready {}", id.kind.name())));
        let conditions = self.collect_conditions();
        let is_reported = |warning: &&str| conditions.iter().any(|[_, _, message]| message.contains(*warning));
        counters.extend(
            [
                "the broker rejects",
                "the broker ignores",
                "overrides the declared ACL",
                "can read the personal data",
                "keeps the ACLs",
            ]
            .into_iter()
            .filter(is_reported)
            .map(str::to_owned),
        );
        counters.iter().for_each(|counter| self.environment.increment_coverage(counter));

        // A stream that Kafka rejects detects that a name has become free only at its next retry, which a restart
        // triggers early.
        let is_stable = self.restart_and_check_no_writes()?
            || self.has_rejected_config()
                && self.check_steady_state().and_then(|()| self.restart_and_check_no_writes())?;
        if is_stable {
            Ok(())
        } else {
            Err("weir wrote to Kafka or to a status after a restart in the steady state".to_owned())
        }
    }

    fn check_steady_state(&mut self) -> InvariantResult {
        self.known_topic_names.extend(self.kafka.metadata.topics.keys().cloned());
        self.environment.oracle.check_steady_state(&self.environment.api_server, &self.kafka)
    }

    /// Restarts the operator, and returns whether Kafka and all conditions are unchanged afterwards.
    fn restart_and_check_no_writes(&mut self) -> Result<bool, String> {
        let (previous_write_count, previous_metadata, previous_conditions) =
            (self.environment.write_request_count, self.kafka.metadata.clone(), self.collect_conditions());
        self.operator = SimulatedOperator::start(&mut self.environment.api_server, self.kafka.now);
        trace!(self.environment, "restart in the steady state");
        self.run_until_idle()?;
        // A retry may write, but must have no net effect. While it claims its names, a competing object may report a
        // conflict.
        let has_written =
            self.environment.write_request_count != previous_write_count || self.operator.status_write_count > 0;
        Ok((self.has_rejected_config() || !has_written)
            && self.kafka.metadata == previous_metadata
            && self.collect_conditions() == previous_conditions)
    }

    /// Whether a spec has the topic config that the broker rejects, and is therefore retried indefinitely.
    fn has_rejected_config(&self) -> bool {
        let mut accepted_specs = self.kafka.ledger.records().filter_map(|(_, record)| record.spec.as_stream());
        self.environment.api_server.objects.values().any(|(object, _)| object.manifest.spec.contains("acme"))
            || accepted_specs.any(|spec| spec.config.contains_key("acme.tier"))
    }

    /// The type, reason and message of every condition of every object.
    fn collect_conditions(&self) -> Vec<[String; 3]> {
        let conditions = self.environment.api_server.objects.values().flat_map(|(_, status)| &status.conditions);
        conditions
            .map(|condition| [&condition.type_, &condition.reason, &condition.message].map(String::clone))
            .collect()
    }

    /// Checks that the last ledger entry is unchanged by encoding and decoding.
    fn check_ledger_round_trip(&self) -> InvariantResult {
        let entry = self.kafka.last_ledger_entry.as_ref().ok_or("the ledger is empty")?;
        let (key, value) = entry.encode().map_err(|error| error.to_string())?;
        if LedgerEntry::decode(key.as_bytes(), value.as_deref()) == *entry {
            Ok(())
        } else {
            Err(format!("{entry:?} differs after encoding and decoding"))
        }
    }
}
