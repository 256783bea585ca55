//! Reads the members and offsets of groups of every type. Kafka has no index from a topic to its groups, so finding the
//! readers of a topic describes every group in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::{AclOperation, Failure, GroupMembership, GroupQuery, ObservedGroup, PartitionOffsets};

use crate::admin::{AdminClient, AdminError, ErrorCode, GroupType, ItemResults};

/// Bounds the memory of one response, which has every offset of every group.
const MAX_GROUPS_PER_REQUEST: usize = 200;

impl AdminClient {
    /// Returns a result for each of `queries`.
    pub async fn observe_groups(
        &self,
        queries: &BTreeSet<GroupQuery>,
    ) -> BTreeMap<GroupQuery, Result<Vec<ObservedGroup>, Failure>> {
        let to_failure = |error: AdminError| error.into_failure(AclOperation::Describe);
        let (mut names, mut readers_by_topic) = (BTreeSet::new(), BTreeMap::new());
        for query in queries {
            match query {
                GroupQuery::Named(name) => _ = names.insert(name.as_str()),
                GroupQuery::ReadersOf(topic) => _ = readers_by_topic.insert(topic.as_str(), Vec::new()),
            }
        }
        let listing = if readers_by_topic.is_empty() { Ok(BTreeMap::new()) } else { self.list_groups().await };
        let mut reader_failure = listing.as_ref().err().cloned().map(to_failure);
        let listed_groups = listing.unwrap_or_default();

        let mut results = BTreeMap::new();
        let all_names = BTreeSet::from_iter(names.iter().copied().chain(listed_groups.keys().map(String::as_str)));
        for chunk in Vec::from_iter(all_names).chunks(MAX_GROUPS_PER_REQUEST) {
            for (name, result) in self.describe_groups_with_offsets(chunk).await {
                let result = result.map_err(to_failure);
                match &result {
                    Ok(group) => add_reader(group, &mut readers_by_topic),
                    Err(failure) if listed_groups.contains_key(&name) => {
                        _ = reader_failure.get_or_insert(failure.clone())
                    }
                    Err(_) => {}
                }
                if names.contains(name.as_str()) {
                    results.insert(GroupQuery::Named(name), result.map(|group| vec![group]));
                }
            }
        }
        for (topic, readers) in readers_by_topic {
            results.insert(GroupQuery::ReadersOf(topic.to_owned()), reader_failure.clone().map_or(Ok(readers), Err));
        }
        results
    }

    async fn describe_groups_with_offsets(&self, names: &[&str]) -> ItemResults<String, ObservedGroup> {
        // The members are read first: a consumer commits before it leaves, so an empty group's offsets are final.
        let descriptions = self.describe_groups(names).await;
        let is_share_group = |name: &&str| matches!(descriptions.get(*name), Some(Ok(Some(group))) if group.group_type == GroupType::Share);
        let (share_groups, other_groups): (Vec<&str>, Vec<&str>) = names.iter().copied().partition(is_share_group);
        let (mut offsets, share_offsets) =
            tokio::join!(self.list_all_committed_offsets(&other_groups), self.list_share_start_offsets(&share_groups));
        offsets.extend(share_offsets);
        let mut build_group = |name: &String, description: Option<GroupMembership>| {
            let offsets = match offsets.remove(name).unwrap_or(Err(AdminError::MissingResult)) {
                Err(error) if error.has_code(ErrorCode::GroupIdNotFound) => BTreeMap::new(),
                result => result?,
            };
            // A group that has offsets and no description is of a type that this release doesn't know.
            let fallback = if offsets.is_empty() { GroupMembership::Empty } else { GroupMembership::Unknown };
            Ok(ObservedGroup { name: name.clone(), membership: description.unwrap_or(fallback), offsets })
        };
        let groups = descriptions.into_iter().map(|(name, description)| {
            let group =
                description.and_then(|description| build_group(&name, description.map(|group| group.membership)));
            (name, group)
        });
        groups.collect()
    }

    pub(super) async fn list_share_start_offsets(
        &self,
        groups: &[&str],
    ) -> ItemResults<String, BTreeMap<String, PartitionOffsets>> {
        let mut results = ItemResults::new();
        for (name, partitions) in self.list_share_group_offsets(groups).await {
            let offsets = partitions.and_then(|partitions| {
                let mut offsets: BTreeMap<String, PartitionOffsets> = BTreeMap::new();
                for ((topic, partition), offset) in partitions {
                    if let Some(start_offset) = offset?.start_offset {
                        offsets.entry(topic).or_default().insert(partition, start_offset.cast_signed());
                    }
                }
                Ok(offsets)
            });
            results.insert(name, offsets);
        }
        results
    }
}

/// Adds `group` to the readers of each of its topics, with only the offsets on that topic.
fn add_reader(group: &ObservedGroup, readers_by_topic: &mut BTreeMap<&str, Vec<ObservedGroup>>) {
    for (topic, readers) in readers_by_topic.iter_mut().filter(|(topic, _)| group.is_reader_of(topic)) {
        let offsets = group.offsets.get_key_value(*topic).map(|(topic, offsets)| (topic.clone(), offsets.clone()));
        readers.push(ObservedGroup {
            name: group.name.clone(),
            membership: group.membership.clone(),
            offsets: offsets.into_iter().collect(),
        });
    }
}
