//! Runs the simulation's contract suite against a real Kafka, through weir's Kafka client.

use jiff::SignedDuration;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Offset, TopicPartitionList};
use weir_core::domain::{Change, CredentialChange};
use weir_core::engine::{EngineReply, EngineRequest, Worker};
use weir_core::ledger::OwnershipIndex;
use weir_kafka::{ConnectionConfig, KafkaSession, LedgerTopic, ScramAlteration};
use weir_simulation::contract::KafkaUnderTest;

use crate::admin::KafkaAdmin;
use crate::runtime::block_on;
use crate::wait;

/// A real Kafka under the contract suite. Its methods panic on a Kafka error, as the suite's assertions do.
pub struct RealKafka {
    pub session: KafkaSession,
    connection: ConnectionConfig,
}

impl RealKafka {
    pub fn connect(connection: ConnectionConfig) -> anyhow::Result<Self> {
        let ledger = LedgerTopic { name: "_contract".to_owned(), min_replication_factor: 1, has_sentinel_acl: true };
        let mut kafka = Self { session: block_on(KafkaSession::connect(connection.clone(), ledger))?, connection };
        kafka.read_ledger();
        Ok(kafka)
    }
}

impl KafkaUnderTest for RealKafka {
    fn execute(&mut self, request: &EngineRequest) -> EngineReply {
        // A change reaches the brokers at different times. The engine handles that, and the contract doesn't cover it,
        // so a read is repeated until its response is stable.
        let send_request =
            || block_on(self.session.execute(Worker::Fast, request, &|| true)).expect("the request succeeds");
        if let EngineRequest::Apply(changes) = request
            && let Some(passwords) = changes.iter().map(to_password_change).collect::<Option<Vec<_>>>()
        {
            return EngineReply::Applied(block_on(
                self.session.admin_client(Worker::Fast).alter_scram_credentials(&passwords, &|| true),
            ));
        }
        if request.is_write() {
            return send_request();
        }
        let read_stable_response = || {
            let first = send_request();
            anyhow::ensure!((0..5).all(|_| send_request() == first), "the brokers return different responses");
            Ok(first)
        };
        wait::wait_until(read_stable_response).expect("the brokers return the same response")
    }

    fn read_ledger(&mut self) -> OwnershipIndex {
        block_on(self.session.read_ledger()).expect("the ledger can be read").1
    }

    fn produce(&mut self, topic: &str, age: SignedDuration) {
        let producer: FutureProducer = self.connection.build_client_config(&[]).create().expect("a producer");
        let record = FutureRecord::<(), _>::to(topic)
            .partition(0)
            .payload("x")
            .timestamp((jiff::Timestamp::now() - age).as_millisecond());
        block_on(producer.send(record, std::time::Duration::ZERO)).expect("the record is acknowledged");
    }

    fn consume(&mut self, group: &str, topic: &str) {
        let commit = || {
            let consumer: BaseConsumer = self.connection.build_client_config(&[("group.id", group)]).create()?;
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(
                topic,
                0,
                Offset::Offset(KafkaAdmin::connect(&self.connection)?.count_written_records(topic)?),
            )?;
            Ok(consumer.commit(&offsets, CommitMode::Sync)?)
        };
        wait::wait_until(commit).expect("the offset commit succeeds");
    }
}

/// The password operation for `change`. The operator would read the password from a Secret.
fn to_password_change(change: &Change) -> Option<ScramAlteration> {
    let Change::Credential(credential, change) = change else { return None };
    let (mechanism, value) = match change {
        CredentialChange::DeletePassword(mechanism) => (*mechanism, None),
        CredentialChange::SetPassword(fingerprint) => {
            (credential.mechanism, Some(("any".into(), fingerprint.to_scram_iterations())))
        }
        _ => return None,
    };
    Some(ScramAlteration { user: credential.user.clone(), mechanism, password_and_iterations: value })
}
