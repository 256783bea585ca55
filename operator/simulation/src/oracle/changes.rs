//! The invariants that each change must satisfy at the time when weir applies it.

use jiff::{SignedDuration, Timestamp};
use weir_core::domain::topic_config::{CLEANUP_POLICY, RETENTION_BYTES, RETENTION_MS, is_same_value, normalize_limit};
use weir_core::domain::{Acl, Change, ReconcileKey};
use weir_crds::{DurationString, TopicRole};

use super::{InvariantResult, Oracle, RequiredAccess};
use crate::{FakeApiServer, FakeKafka};

impl Oracle {
    /// Checks a change that weir is about to apply.
    pub fn check_change(&mut self, change: &Change, api_server: &FakeApiServer, kafka: &FakeKafka) -> InvariantResult {
        if let Change::Credential(credential, change) = change {
            let is_grace_period_over =
                self.is_grace_period_over(&ReconcileKey::for_account(&credential.account), kafka.now);
            return self.credentials.check_change(credential, change, is_grace_period_over, api_server, kafka);
        }
        let acl = if let Change::CreateAcl(acl) | Change::DeleteAcl(acl) = change { Some(acl) } else { None };
        let name = change.topic().or_else(|| acl?.resource.as_topic());
        let live_topic = name.and_then(|name| kafka.metadata.topics.get(name));
        if let (Some(name), Some(live_topic)) = (name, live_topic) {
            let modifies_topic = !matches!(change, Change::CreateTopic(_) | Change::DeleteAcl(_));
            ensure!(
                !modifies_topic
                    || !self.foreign_topic_ids.contains(&live_topic.id)
                    || self.adoptable_topics.contains(name),
                "weir does not own topic {name}, and no manifest adopts it"
            );
        }
        self.check_record_loss(change, kafka)?;
        self.check_quota_change(change, kafka)?;
        self.clients.check_change(change, kafka)?;
        match change {
            Change::DeleteAcl(acl) => self.check_acl_deletion(acl, kafka),
            Change::DeleteTopic(name) if live_topic.is_some() => self.check_topic_deletion(name, kafka),
            _ => list_required_confirmations(change, kafka).into_iter().try_for_each(|(token_prefix, token_suffix)| {
                self.use_confirmation(name.unwrap_or_default(), token_prefix, &token_suffix, kafka)
            }),
        }
    }

    /// Whether a full grace period has passed since an object with `key` was first deleted.
    fn is_grace_period_over(&self, key: &ReconcileKey, now: Timestamp) -> bool {
        self.first_deletion_times
            .get(key)
            .is_some_and(|deleted_at| now >= *deleted_at + self.cluster_config.grace_period())
    }

    fn check_acl_deletion(&self, acl: &Acl, kafka: &FakeKafka) -> InvariantResult {
        ensure!(!self.foreign_acls.contains(acl), "weir did not create the ACL");
        let requires_acl = |access: &RequiredAccess| {
            let is_chain_acl = access
                .key
                .as_subscription()
                .is_some_and(|(topic, group)| ![topic, group].contains(&&*acl.resource.name));
            let mut deadlines = access.grace_deadline.into_iter().chain(access.chain_deadline.filter(|_| is_chain_acl));
            access.acls.contains(acl) && deadlines.all(|deadline| kafka.now < deadline)
        };
        ensure!(!self.required_access.values().any(requires_acl), "a running client requires the ACL");
        let is_last_acl = kafka.metadata.acls.iter().filter(|other| other.resource == acl.resource).eq([acl]);
        // A topic that is still being created does not depend on a sentinel ACL, even if a deleted topic with the same
        // name has left one.
        let is_created = |name: &&str| {
            kafka.ledger.records().any(|(_, record)| record.topics.get(*name).is_some_and(|topic| topic.id().is_some()))
        };
        let topic = acl.resource.as_topic().filter(|name| !acl.is_sentinel() || is_created(name));
        let topic = topic.and_then(|name| kafka.metadata.topics.get(name));
        ensure!(
            !is_last_acl || topic.is_none_or(|topic| self.foreign_topic_ids.contains(&topic.id)),
            "it is the last ACL on the topic, which leaves the topic unprotected"
        );
        Ok(())
    }

    fn check_topic_deletion(&self, name: &str, kafka: &FakeKafka) -> InvariantResult {
        let ledger = &kafka.ledger;
        let Some((key, record)) = ledger.records().find(|(_, record)| record.topics.contains_key(name)) else {
            return Err("no ownership record lists the topic".into());
        };
        let is_confirmed = |name: &str| {
            let mut tokens = self.valid_confirmations.iter().filter(|(confirmed_key, _)| confirmed_key == key);
            tokens.any(|(_, token)| token.starts_with(&format!("delete:{name}")))
        };
        if record.topics[name].role == TopicRole::Retired && is_confirmed(name) {
            return Ok(());
        }
        let Some(deletion) = &record.deletion else { return Err("the topic's owner is not deleted".into()) };
        if is_confirmed(key.name()) {
            return Ok(());
        }
        ensure!(self.deletable_keys.contains(key), "no manifest had deletionPolicy: Delete");
        ensure!(self.is_grace_period_over(key, kafka.now), "the grace period has not ended");
        ensure!(record.granted_acls().next().is_none(), "clients still have ACLs for the topic");
        if self.cluster_config.is_production() {
            ensure!(
                self.last_produce_times.get(name).is_none_or(|time| *time <= deletion.started_at),
                "a record was produced to the topic after its owner was deleted"
            );
            ensure!(
                record.topics[name].role == TopicRole::Main || kafka.record_timestamps(name).is_empty(),
                "it is a retry topic or dead-letter queue that has records"
            );
        }
        Ok(())
    }

    /// Checks that a destructive change of `topic` has a valid confirmation token that starts with `token_prefix`
    /// and ends with `token_suffix`, and marks that token as used.
    fn use_confirmation(
        &mut self,
        topic: &str,
        token_prefix: &str,
        token_suffix: &str,
        kafka: &FakeKafka,
    ) -> InvariantResult {
        let ledger = &kafka.ledger;
        let key = ledger.records().find(|(_, record)| record.topics.contains_key(topic)).map(|(key, _)| key);
        // A change that deletes dead letters requires a token that names the dead-letter queue.
        let is_main = key.and_then(ReconcileKey::as_stream) == Some(topic);
        let is_dead_letter_queue = !is_main && [".dlq", ".failed"].iter().any(|suffix| topic.ends_with(suffix));
        let token_prefix =
            &if is_dead_letter_queue { format!("dlq:{topic}:{token_prefix}") } else { token_prefix.to_owned() };
        let is_match = |(confirmed_key, token): &&(ReconcileKey, String)| {
            Some(confirmed_key) == key
                && token.starts_with(token_prefix)
                && token.split('#').next().is_some_and(|base_token| base_token.ends_with(token_suffix))
        };
        let confirmation =
            self.valid_confirmations.iter().find(is_match).ok_or(format!(
                "it affects stored records, and no confirmation matches {token_prefix}..{token_suffix}"
            ))?;
        // If several tokens match, the oracle cannot tell which one weir used.
        if self.valid_confirmations.iter().filter(is_match).count() == 1 {
            self.used_confirmations.insert(confirmation.clone());
        }
        Ok(())
    }
}

/// Lists the prefix and the suffix of the confirmation token for each effect of `change` on stored records.
fn list_required_confirmations(change: &Change, kafka: &FakeKafka) -> Vec<(&'static str, String)> {
    let Some((name, live_topic)) = change.topic().and_then(|name| kafka.metadata.topics.get_key_value(name)) else {
        return Vec::new();
    };
    let records = kafka.record_timestamps(name);
    let parse_limit = |text: &str| text.parse::<i64>().unwrap_or(-1);
    let find_required_token = |(key, value): (&String, &Option<String>)| {
        let (old_value, new_value) =
            (kafka.get_effective_value(live_topic, key), value.as_deref().or(kafka.find_default_value(key))?);
        let is_lower = normalize_limit(parse_limit(new_value)) < normalize_limit(parse_limit(old_value));
        match key.as_str() {
            RETENTION_MS
                if is_lower
                    && records.iter().any(|timestamp| {
                        *timestamp < kafka.now - SignedDuration::from_millis(parse_limit(new_value))
                    }) =>
            {
                Some(("retention:", format!("->{}", DurationString::from_millis(parse_limit(new_value)))))
            }
            RETENTION_BYTES if is_lower => Some(("retention.bytes:", format!("->{new_value}"))),
            CLEANUP_POLICY if !is_same_value(key, old_value, new_value) => {
                Some(("cleanup:", format!("->{}", new_value.replace(',', "+"))))
            }
            _ => None,
        }
    };
    match change {
        _ if records.is_empty() => Vec::new(),
        Change::AlterTopicConfigs { config, .. } => config.iter().filter_map(find_required_token).collect(),
        Change::CreatePartitions { partition_count: partitions, is_main_topic: true, .. }
            if *partitions > live_topic.partition_count =>
        {
            vec![("partitions:", format!("->{partitions}"))]
        }
        _ => Vec::new(),
    }
}
