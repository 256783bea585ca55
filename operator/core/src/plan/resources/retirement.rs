//! Keeps the ACLs for an account's old names after an edit, so that a client that isn't deployed yet, or is rolled
//! back, is never denied. They are deleted together, once the grace period has passed and nothing uses them.
//!
//! An account that the edit removes has no retirement.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::acls::AclConstraints;
use crate::desired::subscription::is_account_authorized;
use crate::domain::{
    Acl, AclOperation, Confirmation, DesiredState, Principal, Reason, ResourcePattern, ResourceType, ServiceAccountId,
};
use crate::ledger::OwnedTopic;
use crate::plan::impact::count_unread_records;
use crate::plan::planner::Planner;

/// How long a consumer that leaves `consumers` keeps its ACLs if `subscribers` authorizes it. The objects of one
/// commit arrive in any order, so its EventSubscription may be about to follow.
const SUBSCRIPTION_ARRIVAL_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

/// Whether an account still has a role on the stream.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RoleStatus {
    Declared,
    /// It has left `consumers`, is authorized to subscribe, and has no subscription yet.
    MaySubscribe,
    Removed,
}

impl<'a> Planner<'a> {
    pub(in crate::plan) fn plan_retirements(&mut self, desired: &DesiredState, constraints: &mut AclConstraints) {
        let previous = self.previous;
        self.intent.retiring_acls.clear();
        let mut acls_by_principal: BTreeMap<&Principal, BTreeMap<&Acl, Timestamp>> = BTreeMap::new();
        for acl in previous.granted_acls().filter(|acl| !desired.acls.contains(acl)) {
            let since = previous.retiring_acls.get(acl).copied().unwrap_or(self.context.now);
            if self.can_retire(acl, desired, constraints) && self.keeps_role(acl, desired) {
                acls_by_principal.entry(&acl.principal).or_default().insert(acl, since);
            }
        }
        for (principal, mut acls) in acls_by_principal {
            let Some(account) = previous.principals.get(principal) else { continue };
            self.remove_confirmed_acls(account, &mut acls);
            let is_renaming = |pending_groups: &BTreeMap<String, _>| {
                pending_groups.keys().any(|group| {
                    desired.acls.contains(&ResourcePattern::group(group).allow(principal, AclOperation::Read))
                })
            };
            let is_rename_pending = is_renaming(&self.intent.pending_groups);
            if is_renaming(&previous.pending_groups) && !is_rename_pending {
                acls.values_mut().for_each(|since| *since = self.context.now);
            }
            if is_rename_pending || self.continue_retirement(account, &acls, desired) {
                constraints.retained_acls.extend(acls.keys().copied().cloned());
                self.intent.retiring_acls.extend(acls.into_iter().map(|(acl, since)| (acl.clone(), since)));
            } else {
                // The transfer of a retry chain may have waited for these ACLs.
                self.plan.request_requeue();
            }
        }
    }

    /// Whether the resource of `acl` still exists and hasn't passed to another account.
    fn can_retire(&self, acl: &Acl, desired: &DesiredState, constraints: &AclConstraints) -> bool {
        let account = self.previous.principals.get(&acl.principal);
        let is_available = match acl.resource.as_topic() {
            Some(topic) if self.previous.spec.topic() == Some(topic) => true,
            Some(topic) if self.previous.topics.contains_key(topic) => {
                self.intent.topics.contains_key(topic) && !matches!(self.observed.topics.get(topic), Some(Ok(None)))
            }
            Some(topic) => self.find_owned_topic(topic).is_some(),
            None => !desired.claims.iter().any(|claim| {
                Some(&claim.account) != account
                    && (claim.resource.matches(&acl.resource) || acl.resource.matches(&claim.resource))
            }),
        };
        is_available
            && !self.previous.revoking_acls.contains(acl)
            && !constraints.transferred_acls.contains(acl)
            && self.context.cluster.find_internal_resource(&acl.resource).is_none()
    }

    /// Whether the principal of `acl` still has the role that `acl` is for.
    fn keeps_role(&mut self, acl: &Acl, desired: &DesiredState) -> bool {
        let main_topic = ResourcePattern::topic(self.previous.spec.topic().unwrap_or_default());
        let producer_acl = main_topic.allow(&acl.principal, AclOperation::Write);
        // A Kafka Streams application has the same prefix for its topics and its transactional ids.
        let streams_acl = || {
            ResourcePattern::prefix(ResourceType::Topic, &acl.resource.name).allow(&acl.principal, AclOperation::Write)
        };
        let is_transactional_producer =
            acl.resource.resource_type == ResourceType::TransactionalId && !self.previous.acls.contains(&streams_acl());
        if *acl == producer_acl || is_transactional_producer {
            return desired.acls.contains(&producer_acl);
        }
        let removed_at = self.previous.retiring_acls.get(&main_topic.allow(&acl.principal, AclOperation::Read));
        let deadline = removed_at.copied().unwrap_or(self.context.now) + SUBSCRIPTION_ARRIVAL_TIMEOUT;
        match self.get_consumer_status(&acl.principal, desired) {
            RoleStatus::Declared => true,
            RoleStatus::MaySubscribe if self.context.now < deadline => {
                self.plan.request_requeue_at(deadline);
                true
            }
            RoleStatus::MaySubscribe | RoleStatus::Removed => false,
        }
    }

    pub(super) fn get_consumer_status(&self, principal: &Principal, desired: &DesiredState) -> RoleStatus {
        let main_topic = ResourcePattern::topic(self.previous.spec.topic().unwrap_or_default());
        let read_acl = main_topic.allow(principal, AclOperation::Read);
        let may_subscribe = self.intent.spec.as_stream().zip(self.previous.principals.get(principal)).is_some_and(
            |(stream, account)| {
                is_account_authorized(stream, account) && self.context.cluster.resolve_principal(account) == *principal
            },
        );
        if desired.acls.contains(&read_acl)
            || self.is_declared_by_stream(&read_acl)
            || may_subscribe && self.list_related_records().any(|record| record.acls.contains(&read_acl))
        {
            RoleStatus::Declared
        } else if may_subscribe && self.previous.acls.contains(&read_acl) {
            RoleStatus::MaySubscribe
        } else {
            RoleStatus::Removed
        }
    }

    /// Whether this is a subscription, and its stream declares `acl` for one of its own consumers.
    pub(in crate::plan) fn is_declared_by_stream(&self, acl: &Acl) -> bool {
        self.previous.spec.as_subscription().is_some()
            && self.list_related_records().any(|record| record.spec.as_stream().is_some() && record.declares_acl(acl))
    }

    /// Removes from `acls` those whose retirement the owner has ended with a confirmation.
    fn remove_confirmed_acls(&mut self, account: &ServiceAccountId, acls: &mut BTreeMap<&'a Acl, Timestamp>) {
        if self.use_confirmation(&Confirmation::EndRetirement { account }) {
            self.plan.add_confirmed_impact(format!("clients of {account} that use its old names are denied"));
            acls.clear();
        }
        for topic in BTreeSet::from_iter(acls.keys().filter_map(|acl| acl.resource.as_topic())) {
            let Some(consumer) = self.find_owned_topic(topic).and_then(|owned| owned.consumer.as_ref()) else {
                continue;
            };
            if self.use_confirmation(&Confirmation::DropRetryTopic { topic }) {
                self.plan.add_confirmed_impact(format!("the group {} loses access to {topic}", consumer.retry_group));
                let ended_acls = consumer.build_acls(topic);
                acls.retain(|acl, _| !ended_acls.contains(acl));
            }
        }
    }

    /// Whether `acls` must stay: their grace period hasn't ended, they are in use, or that is unknown.
    fn continue_retirement(
        &mut self,
        account: &ServiceAccountId,
        acls: &BTreeMap<&'a Acl, Timestamp>,
        desired: &DesiredState,
    ) -> bool {
        let Some(deadline) = acls.values().max().map(|since| *since + self.context.cluster.grace_period()) else {
            return false;
        };
        let problem = if self.context.now < deadline {
            self.plan.request_requeue_at(deadline);
            // The stream's owner may have renamed an inherited retry chain without the subscriber's knowledge.
            if !desired.inherits_chain {
                return true;
            }
            "the names in its retry chain have changed".to_owned()
        } else {
            match self.find_use(acls.keys().copied()) {
                Some(Some(usage)) => usage,
                usage => return usage.is_none(),
            }
        };
        let message = format!(
            "{account} keeps the ACLs in status.retiring: {problem}; deploy it with the names in status.consumers"
        );
        self.plan.add_warning(Reason::Retiring, message);
        true
    }

    /// Describes a member or an unread record that depends on one of `acls`, which have one principal. The outer
    /// `None` means that this is unknown.
    pub(in crate::plan) fn find_use(&mut self, acls: impl Iterator<Item = &'a Acl>) -> Option<Option<String>> {
        let acls =
            Vec::from_iter(acls.filter(|acl| !self.list_related_records().any(|record| record.declares_acl(acl))));
        let Some(principal) = acls.first().map(|acl| &acl.principal) else { return Some(None) };
        let principal_acls = || self.previous.acls.iter().filter(|acl| acl.principal == *principal);
        let all_topics = BTreeSet::from_iter(principal_acls().filter_map(|acl| acl.resource.as_topic()));
        let group_acls =
            Vec::from_iter(principal_acls().filter(|acl| acl.resource.resource_type == ResourceType::Group));
        let groups = self.lookup.get_groups(group_acls.iter().map(|acl| &*acl.resource.name))?;
        let old_topics = BTreeSet::from_iter(acls.iter().filter_map(|acl| acl.resource.as_topic()));
        for (group, group_acl) in groups.iter().zip(group_acls) {
            let topics = if acls.contains(&group_acl) { &all_topics } else { &old_topics };
            if topics.iter().any(|topic| group.has_members_on(topic)) {
                return Some(Some(format!("the group {} has members that use them", group.name)));
            }
        }
        // Dead letters and the main topic don't wait for this account.
        let is_retry_topic = |topic: &&OwnedTopic| topic.consumer.is_some() && !topic.is_dlq();
        let retry_topics = Vec::from_iter(
            old_topics.into_iter().filter_map(|name| Some((name, self.find_owned_topic(name).filter(is_retry_topic)?))),
        );
        let counts = Vec::from_iter(retry_topics.into_iter().map(|(name, topic)| {
            Some((name, count_unread_records(&mut self.lookup, name, topic.partition_count, &groups)?))
        }));
        let unread = Option::<Vec<_>>::from_iter(counts)?.into_iter().find(|(_, count)| count.max > 0);
        Some(unread.map(|(topic, count)| format!("{topic} has {}", count.format_with_noun("unread record"))))
    }

    /// The topic `name` in the record of this key, or of its stream or one of its subscriptions.
    fn find_owned_topic(&self, name: &str) -> Option<&'a OwnedTopic> {
        self.previous
            .topics
            .get(name)
            .or_else(|| self.list_related_records().find_map(|record| record.topics.get(name)))
    }
}
