//! Rewrites Kafka's responses as if the changes of a dry run had been applied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use weir_core::domain::{
    Acl, Change, ConfigEntry, CredentialChange, ObservationQuery, ObservedState, ObservedTopic, OffsetQuery,
    OffsetSpec, PartitionOffsets, PasswordFingerprint, QuotaChanges, ResourcePattern, ScramCredential, SecretState,
    ServiceAccountId, apply_quota_changes,
};
use weir_core::ledger::OwnershipIndex;
use weir_crds::SecretTemplate;

/// The topic id of a topic that exists only in the overlay.
const PLANNED_TOPIC_ID: &str = "planned";

/// The simulated writes of a dry run.
#[derive(Default)]
pub(super) struct WriteOverlay {
    changes: HashSet<Change>,
    topic_changes: HashMap<String, Vec<Change>>,
    /// Each changed ACL, with whether it exists after the change.
    acl_changes: HashMap<ResourcePattern, Vec<(Acl, bool)>>,
    credential_changes: Vec<(ScramCredential, CredentialChange)>,
    /// By group, each topic with the offsets that were committed on it.
    offset_commits: HashMap<String, Vec<(String, PartitionOffsets)>>,
    /// By account and name, the password and the metadata of each Secret. A dry run never reads Secrets, and assumes that they match the ledger.
    secrets: BTreeMap<(ServiceAccountId, String), (PasswordFingerprint, SecretTemplate)>,
    quota_changes: Vec<(String, QuotaChanges)>,
    /// Each topic as Kafka last described it.
    live_topics: HashMap<String, ObservedTopic>,
    /// The ACLs that apply to each resource, as last described and with the simulated writes up to then.
    acls: HashMap<ResourcePattern, Vec<Acl>>,
}

impl WriteOverlay {
    pub fn new(index: &OwnershipIndex) -> Self {
        let credentials = index.records().filter_map(|(_, record)| record.credential.as_ref());
        let mut overlay = Self::default();
        for (owned, password) in credentials.filter_map(|owned| Some((owned, owned.password_fingerprint?))) {
            overlay.write_secret(&owned.credential, password);
        }
        overlay
    }

    fn write_secret(&mut self, credential: &ScramCredential, password: PasswordFingerprint) {
        let key = (credential.account.clone(), credential.secret_name.clone());
        self.secrets.insert(key, (password, credential.secret_template.clone()));
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter()
    }

    pub fn find_live_topic(&self, name: &str) -> Option<&ObservedTopic> {
        self.live_topics.get(name)
    }

    /// Whether Kafka can check `change`. It can't check a config change of a topic that exists only in the overlay.
    pub fn can_validate(&self, change: &Change) -> bool {
        let is_created = |changes: &Vec<Change>| matches!(changes.first(), Some(Change::CreateTopic(_)));
        change.can_be_validated()
            && !change.topic().and_then(|topic| self.topic_changes.get(topic)).is_some_and(is_created)
    }

    pub fn find_acls(&self, resource: &ResourcePattern) -> &[Acl] {
        self.acls.get(resource).map_or(&[], Vec::as_slice)
    }

    pub fn record_change(&mut self, change: &Change) {
        self.changes.insert(change.clone());
        match change {
            Change::CreateAcl(acl) | Change::DeleteAcl(acl) => {
                let exists = matches!(change, Change::CreateAcl(_));
                self.acl_changes.entry(acl.resource.clone()).or_default().push((acl.clone(), exists));
            }
            Change::Credential(credential, CredentialChange::WriteSecret { copy_password_from: source_secret }) => {
                let reused_password = source_secret
                    .clone()
                    .and_then(|name| Some(self.secrets.get(&(credential.account.clone(), name))?.0));
                let password = reused_password.unwrap_or(PasswordFingerprint(self.changes.len() as u32));
                self.write_secret(credential, password);
            }
            Change::Credential(credential, CredentialChange::DeleteSecret | CredentialChange::DeletePreviousSecret) => {
                self.secrets.remove(&(credential.account.clone(), credential.secret_name.clone()));
            }
            Change::Credential(credential, credential_change) => {
                self.credential_changes.push((ScramCredential::clone(credential), credential_change.clone()));
            }
            Change::AlterQuotas { user, quotas } => self.quota_changes.push((user.clone(), quotas.clone())),
            Change::CommitOffsets { group, topic, offsets } => {
                self.offset_commits.entry(group.clone()).or_default().push((topic.clone(), offsets.clone()));
            }
            _ => {
                let topic = change.topic().unwrap_or_default().to_owned();
                self.topic_changes.entry(topic).or_default().push(change.clone());
            }
        }
    }

    /// Returns the topics of `changes` with all simulated writes applied.
    pub fn describe_changed_topics(&self, changes: &[Change]) -> ObservedState {
        let names: BTreeSet<&str> = changes.iter().filter_map(Change::topic).collect();
        let describe =
            |name: &str| (name.to_owned(), Ok(self.apply_to_topic(name, self.live_topics.get(name).cloned())));
        ObservedState { topics: names.into_iter().map(describe).collect(), ..ObservedState::default() }
    }

    /// Applies the simulated writes to `observed`, which is Kafka's response to `query`.
    pub fn apply_to_observation(&mut self, query: &ObservationQuery, observed: &mut ObservedState) {
        // Exhaustive, so that a new resource type doesn't compile until its writes are simulated.
        let ObservedState {
            topics,
            acls,
            offsets,
            groups,
            users,
            quotas,
            secrets,
            scans: _,
            config_keys: _,
            object_lists: _,
        } = observed;
        for (name, result) in topics {
            let Ok(topic) = result else { continue };
            self.live_topics.extend(topic.clone().map(|live_topic| (name.clone(), live_topic)));
            *topic = self.apply_to_topic(name, topic.take());
        }
        for (resource, result) in acls {
            let Ok(acls) = result else { continue };
            for (acl, exists) in self.acl_changes.get(resource).into_iter().flatten() {
                acls.retain(|other| other != acl);
                acls.extend(exists.then(|| acl.clone()));
            }
            acls.sort();
            self.acls.insert(resource.clone(), acls.clone());
        }
        // A topic that exists only in the overlay is empty.
        for (offset_query, result) in offsets {
            if let OffsetQuery::Offsets { spec: offset_spec, topic, partition_count } = offset_query
                && !self.live_topics.contains_key(topic)
            {
                let is_log_boundary =
                    matches!(offset_spec, OffsetSpec::Earliest | OffsetSpec::Latest | OffsetSpec::LastStable);
                *result = Ok(vec![if is_log_boundary { 0 } else { -1 }; *partition_count as usize]);
            }
        }
        for group in groups.values_mut().flatten().flatten() {
            for (topic, offsets) in self.offset_commits.get(&group.name).into_iter().flatten() {
                group.offsets.entry(topic.clone()).or_default().extend(offsets);
            }
        }
        for (credential, change) in &self.credential_changes {
            let Some(Ok(mechanisms)) = users.get_mut(&credential.user) else { continue };
            match change {
                CredentialChange::SetPassword(password) => {
                    _ = mechanisms.insert(credential.mechanism, password.to_scram_iterations())
                }
                CredentialChange::DeletePassword(mechanism) => _ = mechanisms.remove(mechanism),
                _ => {}
            }
        }
        for (user, changes) in &self.quota_changes {
            quotas.get_mut(user).into_iter().flatten().for_each(|quotas| apply_quota_changes(quotas, changes));
        }
        *secrets = query
            .credentials
            .iter()
            .map(|credential| (credential.clone(), Ok(self.describe_secret(credential))))
            .collect();
    }

    fn describe_secret(&self, credential: &ScramCredential) -> SecretState {
        match self.secrets.get(&(credential.account.clone(), credential.secret_name.clone())) {
            Some((password, template)) => SecretState::Managed {
                password: Some(*password),
                is_up_to_date: *template == credential.secret_template,
            },
            None => SecretState::Absent,
        }
    }

    fn apply_to_topic(&self, name: &str, live_topic: Option<ObservedTopic>) -> Option<ObservedTopic> {
        let to_override = |value: &String| ConfigEntry { value: value.clone(), is_override: true, broker_value: None };
        self.topic_changes.get(name).into_iter().flatten().fold(live_topic, |topic, change| match change {
            Change::CreateTopic(new_topic) => Some(ObservedTopic {
                id: PLANNED_TOPIC_ID.to_owned(),
                partition_count: new_topic.partition_count,
                replication_factor: new_topic.replication_factor,
                is_in_sync: true,
                has_leaders: true,
                config: new_topic.config.iter().map(|(key, value)| (key.clone(), to_override(value))).collect(),
            }),
            Change::CreatePartitions { partition_count, .. } => {
                topic.map(|topic| ObservedTopic { partition_count: *partition_count, ..topic })
            }
            Change::AlterTopicConfigs { config, .. } => topic.map(|mut topic| {
                topic.config.retain(|key, _| !config.contains_key(key));
                let overrides =
                    config.iter().filter_map(|(key, value)| Some((key.clone(), to_override(value.as_ref()?))));
                topic.config.extend(overrides);
                topic
            }),
            _ => None,
        })
    }
}
