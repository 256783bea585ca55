//! The simulated users' actions: edits, deletions, confirmations, client traffic, and changes made outside weir.

use jiff::SignedDuration;
use rand::RngExt;
use rand::seq::IteratorRandom;
use serde_json::Value;
use weir_core::domain::{
    AclOperation, Change, Kind, NewTopic, ObjectId, PasswordFingerprint, ReconcileKey, ResourcePattern,
};

use super::{SWEEP_INTERVAL, Simulation};
use crate::oracle::{InvariantResult, list_confirmation_tokens};
use crate::specs::{self, NAMESPACES, TOPICS, UNDECLARED_READER, choose_one};

impl Simulation<'_> {
    pub(super) fn perform_random_action(&mut self) -> InvariantResult {
        let rng = &mut self.environment.rng;
        let kind = choose_one(rng, self.kinds);
        let second_namespace_probability = match kind {
            Kind::EventSubscription => 0.7,
            Kind::EventStream
            | Kind::KafkaAccount
            | Kind::KafkaCluster
            | Kind::StreamPolicy
            | Kind::DeadLetterReplay => 0.2,
        };
        let namespace = NAMESPACES[usize::from(rng.random_bool(second_namespace_probability))].to_owned();
        let id = ObjectId { kind, namespace, name: choose_one(rng, &["s", "t"]).to_owned() };
        match rng.random_range(0..20) {
            0..10 => self.apply_random_edit(&id),
            10 => self.delete_object(&id),
            11..14 => self.confirm_random_change(),
            14 if rng.random_bool(0.5) => self.create_foreign_topic(),
            // Kafka has no atomic check-and-change operation, so actions that would race between weir's observation and
            // its change run only when weir is idle.
            action_index => {
                self.run_until_idle()?;
                match action_index {
                    14..19 if kind == Kind::KafkaAccount => self.inject_credential_drift(),
                    14..18 => self.simulate_client_traffic(),
                    18 => self.inject_topic_or_acl_drift(),
                    _ => self.advance_clock(choose_one(
                        &mut self.environment.rng.clone(),
                        &[SWEEP_INTERVAL, SWEEP_INTERVAL * 200],
                    )),
                }
            }
        }
        self.kafka.subscriptions = self.environment.oracle.clients.list_subscriptions();
        Ok(())
    }

    /// Deploys the consumers of the Ready objects. Some stay on their old names.
    pub(super) fn deploy_clients(&mut self) {
        let environment = &mut self.environment;
        let keeps_old_names = || environment.rng.random_bool(0.7);
        if environment.oracle.clients.deploy(&environment.api_server, &self.kafka, keeps_old_names) > 0 {
            environment.increment_coverage("client on old names");
        }
        self.kafka.subscriptions = environment.oracle.clients.list_subscriptions();
        trace!(environment, "members: {:?}", self.kafka.subscriptions);
        for (group, topics) in self.kafka.subscriptions.clone() {
            topics.iter().for_each(|topic| self.kafka.consume(&group, topic));
        }
    }

    fn apply_random_edit(&mut self, id: &ObjectId) {
        let environment = &mut self.environment;
        let previous_spec: Option<Value> = environment
            .api_server
            .objects
            .get(id)
            .and_then(|(object, _)| serde_json::from_str(&object.manifest.spec).ok());
        let spec = specs::generate_next_spec(&mut environment.rng, id, previous_spec);
        trace!(environment, "apply {id} {spec}");
        environment.api_server.apply_object(id, &spec, self.kafka.now);
        environment.oracle.record_apply(&environment.api_server.objects[id].0, &self.kafka);
    }

    pub(super) fn delete_object(&mut self, id: &ObjectId) {
        if let Some((object, _)) = self.environment.api_server.objects.get(id).cloned() {
            trace!(self.environment, "delete {id}");
            self.environment.api_server.delete_object(id);
            self.environment.oracle.record_delete(&object, &self.environment.api_server, self.kafka.now);
            self.kafka.subscriptions = self.environment.oracle.clients.list_subscriptions();
        }
    }

    /// Confirms a random token among those that the statuses offer.
    fn confirm_random_change(&mut self) {
        let environment = &mut self.environment;
        let mut available_tokens: Vec<(ObjectId, ReconcileKey, String)> = Vec::new();
        for (id, (object, status)) in &environment.api_server.objects {
            let tokens = list_confirmation_tokens(status);
            available_tokens.extend(tokens.map(|token| (id.clone(), object.key.clone(), token.to_owned())));
        }
        let (manifest, status) = &environment.api_server.kafka_cluster;
        if let Some(orphan) = status.orphans.first().filter(|_| available_tokens.is_empty()) {
            available_tokens.extend(
                orphan
                    .confirmations
                    .iter()
                    .map(|token| (manifest.id.clone(), ReconcileKey::from_name(&orphan.name), token.clone())),
            );
        }
        let Some((id, key, token)) = available_tokens.into_iter().choose(&mut environment.rng) else { return };
        trace!(environment, "confirm {id} {token}");
        environment.increment_coverage(&format!("confirmed {}", token.split(':').next().unwrap_or_default()));
        environment.oracle.record_confirmation(&key, &token);
        environment.api_server.add_confirmation(&id, &token);
    }

    /// Creates a topic outside weir. This can happen at any time, even between weir's observation and its CreateTopics
    /// request.
    fn create_foreign_topic(&mut self) {
        let rng = &mut self.environment.rng;
        let name = format!("{}{}", choose_one(rng, &TOPICS), choose_one(rng, &["", "", ".dlq"]));
        let config = [("retention.ms".to_owned(), choose_one(rng, &["-1", "604800000"]).to_owned())].into();
        let topic = NewTopic {
            name: name.clone(),
            partition_count: rng.random_range(1..3),
            replication_factor: 1,
            config,
            replaced_topic_id: None,
        };
        if self.known_topic_names.insert(name.clone()) && self.kafka.apply_change(&Change::CreateTopic(topic)).is_ok() {
            trace!(self.environment, "create topic {name} outside weir");
            self.environment.oracle.foreign_topic_ids.insert(self.kafka.metadata.topics[&name].id);
        }
    }

    /// Produces to, or consumes from, up to five random topics.
    fn simulate_client_traffic(&mut self) {
        self.advance_clock(SignedDuration::from_millis(1));
        let (environment, ledger) = (&mut self.environment, self.kafka.ledger.clone());
        for name in self.kafka.metadata.topics.keys().cloned().sample(&mut environment.rng, 5) {
            let consumer = ledger.records().find_map(|(_, record)| record.topics.get(&name)?.consumer.as_ref());
            if let Some(consumer) = consumer.filter(|_| environment.rng.random_bool(0.3)) {
                trace!(environment, "group {} consumes {name}", consumer.retry_group);
                self.kafka.consume(&consumer.retry_group, &name);
            } else if environment.rng.random_bool(0.15) {
                trace!(environment, "an undeclared group consumes {name}");
                self.kafka.consume("undeclared", &name);
            } else {
                // Only the first record may be old, so that timestamps ascend as in a real log.
                let age_days = if self.kafka.record_timestamps(&name).is_empty() {
                    choose_one(&mut environment.rng, &[0, 3, 10, 40])
                } else {
                    0
                };
                trace!(environment, "produce a record that is {age_days} days old to {name}");
                self.kafka.produce(&name, SignedDuration::from_hours(24 * age_days));
                environment.oracle.record_produce(&name, self.kafka.now);
            }
        }
    }

    /// Modifies or deletes one of weir's Secrets or SCRAM users outside weir.
    fn inject_credential_drift(&mut self) {
        let environment = &mut self.environment;
        let credentials = self.kafka.ledger.records().filter_map(|(_, record)| record.credential.as_ref());
        let Some(owned) = credentials.filter(|owned| !owned.is_rotating()).choose(&mut environment.rng) else { return };
        let (credential, secrets) = (&owned.credential, &mut environment.api_server.secrets.stored);
        let (secret_key, user) = (
            (credential.account.namespace.clone(), credential.secret_name.clone()),
            (credential.user.clone(), credential.mechanism),
        );
        let drift_kind = environment.rng.random_range(0..5);
        match (drift_kind, secrets.get_mut(&secret_key)) {
            (0, _) => _ = secrets.remove(&secret_key),
            (1, Some(secret)) => secret.password = None,
            (2, _) => _ = self.kafka.metadata.passwords.remove(&user),
            (3, _) => _ = self.kafka.metadata.passwords.insert(user, PasswordFingerprint(2_000)),
            (_, secret) => secret.into_iter().for_each(|secret| secret.has_current_settings = false),
        }
        trace!(environment, "outside weir: drift of kind {drift_kind} on {credential:?}");
        environment.stale_metadata = None;
    }

    /// Outside weir, changes a topic whose ID is in the ledger, or changes an ACL.
    fn inject_topic_or_acl_drift(&mut self) {
        let (environment, ledger) = (&mut self.environment, &self.kafka.ledger);
        let is_known = |name: &String, id: u32| {
            ledger
                .records()
                .any(|(_, record)| record.topics.get(name).is_some_and(|owned| owned.id() == Some(&id.to_string())))
        };
        let known_topics = self.kafka.metadata.topics.iter().filter(|(name, topic)| is_known(name, topic.id));
        let Some((topic, partitions)) =
            known_topics.map(|(name, topic)| (name.clone(), topic.partition_count + 1)).choose(&mut environment.rng)
        else {
            return;
        };
        let managed_acl =
            self.kafka.metadata.acls.difference(&environment.oracle.foreign_acls).choose(&mut environment.rng).cloned();
        let change = match (environment.rng.random_range(0..6), managed_acl) {
            (0 | 1, Some(acl)) => Change::DeleteAcl(acl),
            (2, _) => {
                environment.oracle.record_topic_loss(&topic);
                Change::DeleteTopic(topic)
            }
            (3, _) => Change::CreatePartitions { topic, partition_count: partitions, is_main_topic: true },
            (4, _) => {
                Change::CreateAcl(ResourcePattern::topic(&topic).allow(&UNDECLARED_READER.into(), AclOperation::Read))
            }
            _ => Change::AlterTopicConfigs {
                topic,
                config: [(
                    "retention.ms".to_owned(),
                    Some(choose_one(&mut environment.rng, &["-1", "60000"]).to_owned()),
                )]
                .into(),
            },
        };
        trace!(environment, "outside weir: {change}");
        environment.increment_coverage("topic or ACL drift");
        environment.oracle.foreign_acls.extend(if let Change::CreateAcl(acl) = &change {
            Some(acl.clone())
        } else {
            None
        });
        environment.stale_metadata = None;
        let _ = self.kafka.apply_change(&change);
    }
}
