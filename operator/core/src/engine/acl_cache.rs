//! Avoids DescribeAcls requests that can't affect a plan, because each one makes the broker scan all its ACLs.
//!
//! An edit that changes only topics is planned on the ACLs as last observed, and a stream whose topics are all new is
//! assumed to have no ACLs on them. The sweep reports and repairs whatever these assumptions miss.

use std::collections::{BTreeSet, HashSet};

use crate::domain::{
    Acl, Change, DesiredState, ObservationQuery, ObservedState, ReconcileKey, ResourcePattern, group_acls_by_resource,
};
use crate::ledger::OwnershipRecord;
use crate::plan::{Plan, build_initial_query};
use crate::reconcile::{OwnerCandidateSet, ReconcileResult, reconcile_key};
use crate::validation::ReconcileContext;

/// The result of reconciling a key, or the query for the observations that it still needs.
pub(super) type ReconcileAttempt = Result<ReconcileResult, Box<ObservationQuery>>;

/// The last observed ACLs on the resources of one key.
#[derive(Default)]
pub(super) struct AclCache {
    /// The ACLs that weir doesn't manage. `Some` implies that all ACLs in the key's ownership record existed too.
    unmanaged_acls: Option<Vec<Acl>>,
}

impl AclCache {
    /// Caches the unmanaged ACLs that `observed` shows on the resources of `plan`. The cache is empty unless every ACL
    /// in the plan's record exists or is created by the plan.
    pub fn from_observation(plan: &Plan, observed: &ObservedState, context: ReconcileContext<'_>) -> Self {
        let planned: HashSet<&Change> = plan.changes.iter().collect();
        let has_all_acls = |record: &&OwnershipRecord| {
            record
                .acls
                .iter()
                .all(|acl| observed.contains_acl(acl) || planned.contains(&Change::CreateAcl(acl.clone())))
        };
        let unmanaged_acls = plan.record.as_ref().filter(has_all_acls).and_then(|record| {
            let mut resources = list_acl_resources(record, context);
            if creates_every_topic(plan) {
                resources.retain(|resource| observed.acls.contains_key(resource) || resource.as_topic().is_none());
            }
            let listings = resources.iter().map(|resource| observed.acls.get(resource)?.as_ref().ok());
            let acls = listings.collect::<Option<Vec<_>>>()?.into_iter().flatten();
            let unmanaged = BTreeSet::from_iter(acls.filter(|acl| context.ownership.count_acl_owners(acl) == 0));
            Some(unmanaged.into_iter().cloned().collect())
        });
        Self { unmanaged_acls }
    }

    /// Empties the cache, and returns whether it was filled.
    pub fn invalidate(&mut self) -> bool {
        self.unmanaged_acls.take().is_some()
    }

    /// Reconciles `key` with assumed ACLs in place of those that `observed` lacks, and leaves `observed` as it was.
    /// Returns `None` if the plan needs the actual ACLs.
    pub fn try_reconcile(
        &self,
        key: &ReconcileKey,
        candidates: &OwnerCandidateSet,
        observed: &mut ObservedState,
        context: ReconcileContext<'_>,
    ) -> Option<ReconcileAttempt> {
        let record = context.ownership.get(key);
        let (resources, cached_acls) = match record {
            Some(record) => {
                let cached_acls = self.unmanaged_acls.as_ref()?.iter().chain(&record.acls).cloned().collect();
                (list_acl_resources(record, context), cached_acls)
            }
            None => (list_new_stream_topics(key, candidates, context)?, Vec::new()),
        };
        let mut assumed = group_acls_by_resource(&resources, cached_acls);
        assumed.retain(|resource, _| !observed.acls.contains_key(resource));
        observed.acls.extend(assumed.iter().map(|(resource, acls)| (resource.clone(), Ok(acls.clone()))));
        let attempt = reconcile_key(key, candidates, observed, context);
        for resource in assumed.keys() {
            observed.acls.remove(resource);
        }
        match (attempt, record) {
            (Ok(reconcile_result), Some(record)) => {
                changes_only_topics(&reconcile_result.plan, &record.acls).then_some(Ok(reconcile_result))
            }
            (Ok(reconcile_result), None) => creates_every_topic(&reconcile_result.plan).then_some(Ok(reconcile_result)),
            (Err(query), Some(_)) if !query.acl_resources.is_subset(&resources) => None,
            (Err(query), _) => {
                Some(Err(Box::new(ObservationQuery { acl_resources: &query.acl_resources - &resources, ..*query })))
            }
        }
    }
}

/// Returns the resources whose ACLs the planner reads for `record`.
fn list_acl_resources(record: &OwnershipRecord, context: ReconcileContext<'_>) -> BTreeSet<ResourcePattern> {
    build_initial_query(&DesiredState::default(), record, context).acl_resources
}

/// Returns the topics of a new stream whose ACLs need not be described. `None` unless the stream has another resource,
/// such as a consumer group: describing that one also shows whether weir is authorized to describe ACLs at all.
fn list_new_stream_topics(
    key: &ReconcileKey,
    candidates: &OwnerCandidateSet,
    context: ReconcileContext<'_>,
) -> Option<BTreeSet<ResourcePattern>> {
    key.as_stream()?;
    // The undeclared readers of personal data must be known before a producer gets its ACL.
    let mut specs =
        candidates.candidates.iter().filter_map(|candidate| candidate.object.spec.as_ref().ok()?.as_stream());
    if specs.any(|spec| spec.pii) {
        return None;
    }
    let mut resources = reconcile_key(key, candidates, &ObservedState::default(), context).err()?.acl_resources;
    let non_topic_count = resources.extract_if(.., |resource| resource.as_topic().is_none()).count();
    (non_topic_count > 0).then_some(resources)
}

/// False for a plan without changes, because users make a no-op edit to force a fresh comparison with Kafka.
fn changes_only_topics(plan: &Plan, recorded_acls: &BTreeSet<Acl>) -> bool {
    !plan.changes.is_empty()
        && plan
            .changes
            .iter()
            .all(|change| matches!(change, Change::AlterTopicConfigs { .. } | Change::CreatePartitions { .. }))
        && plan.record.as_ref().is_some_and(|record| record.acls == *recorded_acls && record.revoking_acls.is_empty())
}

fn creates_every_topic(plan: &Plan) -> bool {
    let creations = plan
        .changes
        .iter()
        .filter(|change| matches!(change, Change::CreateTopic(topic) if topic.replaced_topic_id.is_none()));
    plan.record.as_ref().is_some_and(|record| record.topics.len() == creations.count())
}
