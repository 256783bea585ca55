//! Reads offsets, groups, record counts and other on-demand results from the observed state, and collects the missing queries.
//!
//! `None` means that the result is unknown. It never means zero or absent.

use crate::domain::{
    Failure, GroupQuery, LiveObjectList, ObjectId, ObservationQuery, ObservedGroup, ObservedState, ObservedTopic,
    OffsetQuery, OffsetSpec, PartitionRange, Quotas, RecordCount,
};

/// Returns `query` as the error unless `observed` has a result for each of its topics, configs, ACLs and credentials.
pub(super) fn require_observed(observed: &ObservedState, query: ObservationQuery) -> Result<(), Box<ObservationQuery>> {
    let is_observed = query.topics.iter().all(|topic| observed.topics.contains_key(topic))
        && query.config_keys.is_subset(&observed.config_keys)
        && query.acl_resources.iter().all(|resource| observed.acls.contains_key(resource))
        && query.credentials.iter().all(|credential| observed.secrets.contains_key(credential));
    if is_observed { Ok(()) } else { Err(Box::new(query)) }
}

pub(super) struct OffsetLookup<'a> {
    observed: &'a ObservedState,
    /// The lookups for which `observed` has no result yet.
    missing: ObservationQuery,
    failures: Vec<Failure>,
}

impl<'a> OffsetLookup<'a> {
    pub fn new(observed: &'a ObservedState) -> Self {
        Self { observed, missing: ObservationQuery::default(), failures: Vec::new() }
    }

    /// The failures of the lookups, or as the error the query for those that haven't been sent yet.
    pub fn into_failures(self) -> Result<Vec<Failure>, Box<ObservationQuery>> {
        if self.missing.is_empty() { Ok(self.failures) } else { Err(Box::new(self.missing)) }
    }

    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    pub fn has_records(&mut self, topic: &str, partition_count: i32) -> Option<bool> {
        let [starts, ends] = self.get_offsets([OffsetSpec::Earliest, OffsetSpec::Latest], topic, partition_count)?;
        Some(starts.iter().zip(ends).any(|(start, end)| start < end))
    }

    /// Counts the committed records in `ranges`.
    pub fn count_records(&mut self, ranges: Vec<PartitionRange>) -> Option<RecordCount> {
        let count_range = |range: PartitionRange| {
            let count = self.observed.scans.get(&range).map(|scan| scan.to_count(&range));
            self.missing.record_ranges.extend(count.is_none().then_some(range));
            count
        };
        Vec::from_iter(ranges.into_iter().map(count_range)).into_iter().sum()
    }

    /// The sum over all partitions, which changes whenever one offset advances. A missing offset counts as 0.
    pub fn sum_offsets(&mut self, spec: OffsetSpec, topic: &str, partition_count: i32) -> Option<i64> {
        let [offsets] = self.get_offsets([spec], topic, partition_count)?;
        Some(offsets.iter().map(|offset| (*offset).max(0)).sum())
    }

    pub fn get_group(&mut self, name: &str) -> Option<&'a ObservedGroup> {
        self.get_groups([name])?.pop()
    }

    /// Returns one group for each of `names`, in their order.
    pub fn get_groups<'name>(&mut self, names: impl IntoIterator<Item = &'name str>) -> Option<Vec<&'a ObservedGroup>> {
        let get_group = |name: &str| {
            let result = self.get_group_result(GroupQuery::Named(name.to_owned()))?;
            let add_failure =
                |failure: &&Failure| self.failures.push(failure.with_context(format!("describe the group {name}")));
            result.inspect_err(add_failure).ok()?.first()
        };
        Vec::from_iter(names.into_iter().map(get_group)).into_iter().collect()
    }

    /// The groups that have offsets or members on `topic`. The inner error is one that no retry can fix.
    pub fn list_readers(&mut self, topic: &str) -> Option<Result<&'a [ObservedGroup], Failure>> {
        let result = self.get_group_result(GroupQuery::ReadersOf(topic.to_owned()))?;
        match result.map_err(|failure| failure.with_context(format!("list the groups that read {topic}"))) {
            Err(failure) if !failure.is_permanent() => {
                self.failures.push(failure);
                None
            }
            result => Some(result),
        }
    }

    fn get_group_result(&mut self, query: GroupQuery) -> Option<Result<&'a [ObservedGroup], &'a Failure>> {
        let result = self.observed.groups.get(&query);
        self.missing.groups.extend(result.is_none().then_some(query));
        result.map(Result::as_deref)
    }

    /// Whether every broker that responds reports `topic` with `topic_id`, or as absent for `None`.
    pub fn is_topic_id_consistent(&mut self, topic: &str, topic_id: Option<&String>) -> Option<bool> {
        Some(
            self.get_result(OffsetQuery::TopicIdMismatchCount {
                topic: topic.to_owned(),
                expected_id: topic_id.cloned(),
            })? == [0],
        )
    }

    /// A topic that the plan doesn't otherwise read. The inner `None` means that it doesn't exist.
    pub fn get_topic(&mut self, name: &str) -> Option<Option<&'a ObservedTopic>> {
        let Some(result) = self.observed.topics.get(name) else {
            self.missing.topics.insert(name.to_owned());
            return None;
        };
        let action = format!("describe topic {name}");
        result
            .as_ref()
            .map(Option::as_ref)
            .inspect_err(|failure| self.failures.push(failure.with_context(&action)))
            .ok()
    }

    pub fn get_quotas(&mut self, user: &str) -> Option<&'a Quotas> {
        let Some(result) = self.observed.quotas.get(user) else {
            self.missing.quota_users.insert(user.to_owned());
            return None;
        };
        let action = format!("describe the quotas of {user}");
        result.as_ref().inspect_err(|failure| self.failures.push(failure.with_context(&action))).ok()
    }

    /// The objects of the kind and namespace of `owner`, listed directly from the API server.
    pub fn get_live_objects(&mut self, owner: &ObjectId) -> Option<&'a LiveObjectList> {
        let scope = (owner.kind, owner.namespace.clone());
        let Some(result) = self.observed.object_lists.get(&scope) else {
            self.missing.object_lists.insert(scope);
            return None;
        };
        result.as_ref().inspect_err(|failure| self.failures.push((*failure).clone())).ok()
    }

    /// Looks up every one of `specs` before it returns `None`, so that one query has all that are missing.
    pub fn get_offsets<const N: usize>(
        &mut self,
        specs: [OffsetSpec; N],
        topic: &str,
        partition_count: i32,
    ) -> Option<[&'a [i64]; N]> {
        let results =
            specs.map(|spec| self.get_result(OffsetQuery::Offsets { spec, topic: topic.to_owned(), partition_count }));
        results.iter().all(Option::is_some).then(|| results.map(Option::unwrap_or_default))
    }

    fn get_result(&mut self, query: OffsetQuery) -> Option<&'a [i64]> {
        let Some(result) = self.observed.offsets.get(&query) else {
            self.missing.offset_queries.insert(query);
            return None;
        };
        let action = match &query {
            OffsetQuery::Offsets { topic, .. } => format!("list the offsets of topic {topic}"),

            OffsetQuery::TopicIdMismatchCount { topic, .. } => {
                format!("read the metadata of topic {topic} from each broker")
            }
        };
        result.as_deref().inspect_err(|failure| self.failures.push(failure.with_context(&action))).ok()
    }
}
