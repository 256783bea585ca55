//! The Apply step: sends one Admin request per change type, split to fit KRaft's record limit, and returns one result
//! per change.

use std::collections::HashMap;
use std::mem::discriminant;

use futures::future::join_all;
use weir_core::domain::{AclOperation, Change, Failure, PartitionOffsets};

use crate::admin::{AdminClient, AdminError, ConfigResourceType, ErrorCode, ItemResults, WriteGuard};

/// KRaft rejects an operation of more than 10,000 metadata records with POLICY_VIOLATION, which is indistinguishable
/// from a rejection by a topic policy.
const MAX_METADATA_RECORDS_PER_REQUEST: usize = 8_000;
/// Bounds the memory of a CreateTopics response, which has every config of every topic.
const MAX_CREATED_TOPICS_PER_REQUEST: usize = 200;

/// Whether the broker applies a topic creation or a config change, or only checks it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SendMode {
    Apply,
    ValidateOnly,
}

impl AdminClient {
    /// Sends `changes`, which must be independent of each other, and returns their results in the same order.
    /// `may_write` is checked before each request.
    pub async fn apply_changes(&self, changes: &[Change], may_write: WriteGuard<'_>) -> Vec<Result<(), Failure>> {
        self.send_by_type(changes, SendMode::Apply, may_write).await
    }

    /// Like [`Self::apply_changes`], but changes nothing. Kafka can check only topic creations and config changes, so
    /// any other change succeeds.
    pub async fn validate_changes(&self, changes: &[Change], may_write: WriteGuard<'_>) -> Vec<Result<(), Failure>> {
        self.send_by_type(changes, SendMode::ValidateOnly, may_write).await
    }

    async fn send_by_type(
        &self,
        changes: &[Change],
        mode: SendMode,
        may_write: WriteGuard<'_>,
    ) -> Vec<Result<(), Failure>> {
        let mut changes_by_type: HashMap<_, Vec<(usize, &Change)>> = HashMap::new();
        for (index, change) in changes.iter().enumerate() {
            changes_by_type.entry(discriminant(change)).or_default().push((index, change));
        }
        let requests = join_all(changes_by_type.values().map(|indexed_changes| async move {
            let mut results = Vec::new();
            for chunk in split_by_record_count(indexed_changes) {
                let (indexes, changes): (Vec<usize>, Vec<&Change>) = chunk.iter().copied().unzip();
                let outcomes = self.send_request(&changes, mode, may_write).await;
                let outcomes = self.identify_rejected_configs(&changes, outcomes, may_write).await;
                results.extend(indexes.into_iter().zip(outcomes));
            }
            results
        }));
        let mut results: Vec<_> = requests.await.into_iter().flatten().collect();
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Sends one request for `changes`, which must all be the same variant.
    pub(super) async fn send_request(
        &self,
        changes: &[&Change],
        mode: SendMode,
        may_write: WriteGuard<'_>,
    ) -> Vec<Result<(), Failure>> {
        macro_rules! collect_items {
            ($pattern:pat => $item:expr) => {
                &changes
                    .iter()
                    .filter_map(|change| if let $pattern = change { Some($item) } else { None })
                    .collect::<Vec<_>>()
            };
        }
        let order_results = |results_by_topic: ItemResults<String, ()>| -> Vec<Result<(), AdminError>> {
            let find_result = |change: &&Change| results_by_topic.get(change.topic()?).cloned();
            changes.iter().map(|change| find_result(change).unwrap_or(Err(AdminError::MissingResult))).collect()
        };
        let validate_only = mode == SendMode::ValidateOnly;
        let (required_operation, results) = match changes.first() {
            None => return Vec::new(),
            Some(change) if validate_only && !change.can_be_validated() => return vec![Ok(()); changes.len()],
            // The password is in a Secret. The controller reads it and calls `alter_scram_credentials` instead.
            Some(Change::Credential(..)) => {
                let failure = Failure::unavailable("a SCRAM credential change requires the password from its Secret");
                return vec![Err(failure); changes.len()];
            }
            Some(Change::AlterQuotas { .. }) => {
                let users = collect_items!(Change::AlterQuotas { user, quotas } => (user.as_str(), quotas));
                return self.alter_quotas(users, may_write).await;
            }
            Some(Change::CreateTopic(_)) => {
                let topics = collect_items!(Change::CreateTopic(new_topic) => new_topic);
                (AclOperation::Create, order_results(self.create_topics(topics, validate_only, may_write).await))
            }
            Some(Change::CreatePartitions { .. }) => {
                let topics = collect_items!(
                    Change::CreatePartitions { topic, partition_count, .. } => (topic.as_str(), *partition_count)
                );
                (AclOperation::Alter, order_results(self.create_partitions(topics, may_write).await))
            }
            Some(Change::AlterTopicConfigs { .. }) => {
                let topics = collect_items!(Change::AlterTopicConfigs { topic, config } => (topic.as_str(), config));
                let results = self.alter_configs(ConfigResourceType::Topic, topics, validate_only, may_write).await;
                (AclOperation::AlterConfigs, order_results(results))
            }
            Some(Change::CreateAcl(_)) => {
                (AclOperation::Alter, self.create_acls(collect_items!(Change::CreateAcl(acl) => acl), may_write).await)
            }
            Some(Change::DeleteAcl(_)) => {
                (AclOperation::Alter, self.delete_acls(collect_items!(Change::DeleteAcl(acl) => acl), may_write).await)
            }
            Some(Change::CommitOffsets { .. }) => {
                let commits =
                    collect_items!(Change::CommitOffsets { group, topic, offsets } => (group, topic, offsets));
                let requests = commits
                    .iter()
                    .map(|(group, topic, offsets)| self.commit_topic_offsets(group, topic, offsets, may_write));
                (AclOperation::Read, join_all(requests).await)
            }
            Some(Change::DeleteTopic(_)) => {
                let names = collect_items!(Change::DeleteTopic(name) => name.as_str());
                (AclOperation::Delete, order_results(self.delete_topics(names, may_write).await))
            }
        };
        let convert_result = |result: Result<(), AdminError>| match result {
            Err(error)
                if required_operation == AclOperation::Delete && error.has_code(ErrorCode::UnknownTopicOrPartition) =>
            {
                Ok(())
            }
            result => result.map_err(|error| error.into_failure(required_operation)),
        };
        results.into_iter().map(convert_result).collect()
    }

    async fn commit_topic_offsets(
        &self,
        group: &str,
        topic: &str,
        offsets: &PartitionOffsets,
        may_write: WriteGuard<'_>,
    ) -> Result<(), AdminError> {
        let offsets = offsets.iter().map(|(partition, offset)| ((topic.to_owned(), *partition), *offset)).collect();
        self.commit_offsets(group, &offsets, may_write).await.into_values().collect()
    }
}

/// Splits `changes` into chunks of at most [`MAX_METADATA_RECORDS_PER_REQUEST`] metadata records. A larger change is its own chunk.
fn split_by_record_count<'a, 'c>(changes: &'a [(usize, &'c Change)]) -> Vec<&'a [(usize, &'c Change)]> {
    let (mut chunks, mut start, mut chunk_record_count) = (Vec::new(), 0, 0);
    for (index, (_, change)) in changes.iter().enumerate() {
        let record_count = match change {
            Change::CreateTopic(new_topic) => {
                let record_count = 1 + new_topic.config.len() + new_topic.partition_count.unsigned_abs() as usize;
                record_count.max(MAX_METADATA_RECORDS_PER_REQUEST / MAX_CREATED_TOPICS_PER_REQUEST)
            }
            Change::CreatePartitions { partition_count: partitions, .. } => partitions.unsigned_abs() as usize,
            Change::AlterTopicConfigs { config: entries, .. } | Change::AlterQuotas { quotas: entries, .. } => {
                entries.len()
            }
            Change::CreateAcl(_)
            | Change::DeleteAcl(_)
            | Change::DeleteTopic(_)
            | Change::CommitOffsets { .. }
            | Change::Credential(..) => 1,
        };
        if chunk_record_count + record_count > MAX_METADATA_RECORDS_PER_REQUEST && index > start {
            chunks.push(&changes[start..index]);
            (start, chunk_record_count) = (index, 0);
        }
        chunk_record_count += record_count;
    }
    chunks.push(&changes[start..]);
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_split_by_metadata_record_count() {
        let changes = [5_000, 2_000, 2_000, 9_000, 1].map(|partitions| Change::CreatePartitions {
            topic: String::new(),
            partition_count: partitions,
            is_main_topic: true,
        });
        let indexed_changes: Vec<_> = changes.iter().enumerate().collect();
        assert_eq!(
            split_by_record_count(&indexed_changes).iter().map(|chunk| chunk.len()).collect::<Vec<_>>(),
            [2, 1, 1, 1]
        );
    }
}
