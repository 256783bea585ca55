//! Plans which ACLs to create and delete. Only an ACL that is in the ownership record is ever deleted.

use std::collections::BTreeSet;

use crate::domain::{
    AccessRequest, Acl, AclOperation, Change, Confirmation, Failure, FailureKind, NoAclResult, ResourcePattern,
    ResourceType, WILDCARD_PRINCIPAL, is_authorized,
};
use crate::plan::UnmanagedResource;
use crate::plan::planner::{Planner, RiskyChange};

/// The results of the other resource modules that affect the ACLs.
#[derive(Default)]
pub(in crate::plan) struct AclConstraints {
    /// The topics that this plan creates.
    pub created_topics: BTreeSet<String>,
    /// The desired topics that exist and aren't managed by weir.
    pub unmanaged_topics: BTreeSet<String>,
    /// Desired ACLs that must not be created yet.
    pub withheld_acls: BTreeSet<Acl>,
    /// ACLs that are no longer desired and must not be deleted yet.
    pub retained_acls: BTreeSet<Acl>,
    /// ACLs that are no longer desired and get no retirement, because their topic passes to another account.
    pub transferred_acls: BTreeSet<Acl>,
    /// The groups whose offsets are copied from their `previousGroup`, and that get their ACLs in this plan.
    pub renamed_groups: BTreeSet<String>,
}

impl Planner<'_> {
    /// With `reclaims_acls`, a desired ACL that already exists counts as created by weir before the ledger was lost.
    pub(in crate::plan) fn plan_acls(
        &mut self,
        desired_acls: &BTreeSet<Acl>,
        mut constraints: AclConstraints,
        reclaims_acls: bool,
    ) {
        if !self.context.cluster.manages_acls() || !self.check_acls_observed(desired_acls) {
            return;
        }
        self.withhold_unmanaged_groups(desired_acls, &mut constraints);
        self.hold_first_acls(desired_acls, &mut constraints);
        let (previous, observed) = (self.previous, self.observed);

        let is_permitted = |acl: &&Acl| previous.acls.contains(acl) || !constraints.withheld_acls.contains(acl);
        let mut required: BTreeSet<Acl> = desired_acls.iter().filter(is_permitted).cloned().collect();
        required.extend(constraints.retained_acls.intersection(&previous.acls).cloned());

        // On an unmanaged topic no ACL is created, and none is deleted that weir may never have created.
        let is_on_unmanaged_topic =
            |acl: &Acl| acl.resource.as_topic().is_some_and(|topic| constraints.unmanaged_topics.contains(topic));
        required.retain(|acl| !is_on_unmanaged_topic(acl) || previous.acls.contains(acl) && observed.contains_acl(acl));
        self.intent.acls.retain(|acl| !is_on_unmanaged_topic(acl) || observed.contains_acl(acl));

        let sentinel_acls = self.build_sentinel_acls(&required, &constraints.created_topics);
        required.extend(sentinel_acls);

        let all_acls = required.iter().chain(&previous.acls);
        let unverified: BTreeSet<Acl> = all_acls.filter(|acl| self.is_on_unverified_topic(acl)).cloned().collect();
        required.retain(|acl| !unverified.contains(acl));

        self.create_missing_acls(&required, reclaims_acls);
        self.delete_unneeded_acls(&required, &unverified);
        self.report_defeated_grants(&required);
    }

    /// Returns whether the ACLs of every relevant resource were read, and reports the failure otherwise.
    fn check_acls_observed(&mut self, desired_acls: &BTreeSet<Acl>) -> bool {
        let topics = self.intent.topics.keys().map(|topic| ResourcePattern::topic(topic));
        let mut resources =
            desired_acls.iter().chain(&self.previous.acls).map(|acl| acl.resource.clone()).chain(topics);
        let failure = resources.find_map(|resource| self.observed.acls.get(&resource)?.as_ref().err());
        if let Some(failure) = failure {
            // Without an authorizer no ACL can protect a topic, so the topic changes are still applied.
            if failure.kind != FailureKind::NoAuthorizer {
                self.plan.mark_observation_failed();
            }
            self.plan.add_failure(failure.with_context("read ACLs"));
        }
        failure.is_none()
    }

    /// Withholds the ACL for a new consumer group that an unmanaged ACL grants to another principal.
    fn withhold_unmanaged_groups(&mut self, desired_acls: &BTreeSet<Acl>, constraints: &mut AclConstraints) {
        let group_acls = desired_acls.iter().filter(|acl| acl.resource.resource_type == ResourceType::Group);
        for group_acl in group_acls.filter(|acl| self.context.ownership.count_acl_owners(acl) == 0) {
            let list_member_acls =
                || self.observed.find_acls(&group_acl.resource).iter().filter(|acl| allows_group_membership(acl));
            if list_member_acls().any(|acl| acl.principal == group_acl.principal) {
                continue;
            }
            if let Some(unmanaged_acl) = list_member_acls().find(|acl| self.is_unmanaged(acl)) {
                constraints.withheld_acls.insert(group_acl.clone());
                self.plan.add_unmanaged_resource(UnmanagedResource::Group(unmanaged_acl.clone()));
            }
        }
    }

    /// With `allow.everyone.if.no.acl.found=true`, the first ACL on a topic denies access to all other clients.
    fn hold_first_acls(&mut self, desired_acls: &BTreeSet<Acl>, constraints: &mut AclConstraints) {
        let previously_protected = collect_topic_names(&self.previous.acls);
        for topic in collect_topic_names(desired_acls).difference(&previously_protected) {
            let resource = ResourcePattern::topic(topic);
            let is_exempt =
                constraints.created_topics.contains(*topic) || constraints.unmanaged_topics.contains(*topic);
            let request = AccessRequest {
                principal: WILDCARD_PRINCIPAL,
                host: None,
                operation: AclOperation::Read,
                resource: &resource,
            };
            let is_authorized =
                |no_acl_result| is_authorized(request, self.observed.find_acls(&resource), no_acl_result);
            if is_exempt || is_authorized(NoAclResult::Allow) == is_authorized(NoAclResult::Deny) {
                continue;
            }
            let impact = format!("{topic} has no ACL, so its first ACL may deny access to undeclared clients");
            if self.intent.topics.contains_key(*topic) {
                let confirmation = Confirmation::CreateFirstAcl { topic };
                if self.permit_or_hold(RiskyChange { confirmation, impact, is_drift: false }, |_| Some(true)) {
                    continue;
                }
            } else {
                // Only the topic's owner can confirm this.
                let message = format!("{impact}; its owner must declare a producer or a consumer first");
                self.plan.add_failure(Failure::new(FailureKind::Retriable, message));
            }
            constraints.withheld_acls.extend(desired_acls.iter().filter(|acl| acl.resource == resource).cloned());
        }
    }

    /// With `allow.everyone.if.no.acl.found=true`, a topic without an ACL is open to everyone. So a topic that weir
    /// creates, or whose last ACL it deletes, gets a sentinel ACL.
    fn build_sentinel_acls(&self, required: &BTreeSet<Acl>, created_topics: &BTreeSet<String>) -> Vec<Acl> {
        let protected = collect_topic_names(required);
        let previously_protected = collect_topic_names(&self.previous.acls);
        self.intent
            .topics
            .keys()
            .filter(|topic| !protected.contains(topic.as_str()))
            .filter(|topic| created_topics.contains(*topic) || previously_protected.contains(topic.as_str()))
            .map(|topic| ResourcePattern::topic(topic).sentinel_acl())
            .collect()
    }

    /// Whether the topic of `acl` may exist, and isn't yet known to be the one that weir requested. Its ACLs stay
    /// unchanged until that is known.
    fn is_on_unverified_topic(&self, acl: &Acl) -> bool {
        let Some(topic) = acl.resource.as_topic() else { return false };
        let has_no_id = self.intent.topics.get(topic).is_some_and(|owned| owned.id().is_none());
        has_no_id && !matches!(self.observed.topics.get(topic), Some(Ok(None)))
    }

    /// Also adds the ACLs to the intent, except an unmanaged one that already exists on a group or a prefix.
    fn create_missing_acls(&mut self, required: &BTreeSet<Acl>, reclaims_acls: bool) {
        for acl in required {
            let exists = self.observed.contains_acl(acl) && !self.previous.revoking_acls.contains(acl);
            let is_on_topic = acl.resource.as_topic().is_some();
            if !exists || is_on_topic || reclaims_acls || self.context.ownership.count_acl_owners(acl) > 0 {
                self.intent.acls.insert(acl.clone());
            }
            if !exists {
                self.plan.add_change(Change::CreateAcl(acl.clone()));
            }
        }
    }

    /// The deletion is sent even if the ACL is observed as absent, since the responding broker's metadata may be stale.
    fn delete_unneeded_acls(&mut self, required: &BTreeSet<Acl>, unverified: &BTreeSet<Acl>) {
        // An undecodable ledger entry may own the same ACL on a group or a prefix.
        let may_be_shared =
            |acl: &Acl| acl.resource.as_topic().is_none() && !self.context.ownership.undecodable_keys().is_empty();
        let unneeded =
            self.intent.acls.difference(required).filter(|acl| !may_be_shared(acl) && !unverified.contains(acl));
        let unneeded: Vec<Acl> = unneeded.cloned().collect();
        self.intent.revoking_acls.extend(unneeded.iter().cloned());
        for acl in unneeded {
            self.plan.add_change(Change::DeleteAcl(acl));
        }
    }

    /// Whether `acl` is in no ownership record, and isn't for the operator's own principal.
    pub(super) fn is_unmanaged(&self, acl: &Acl) -> bool {
        self.context.ownership.count_acl_owners(acl) == 0
            && self.context.cluster.operator_principal.as_ref() != Some(&acl.principal)
    }
}

/// Whether `acl` lets a specific principal join a specific consumer group. Wildcards don't count.
fn allows_group_membership(acl: &Acl) -> bool {
    let is_specific = !acl.resource.is_wildcard() && &*acl.principal != WILDCARD_PRINCIPAL;
    is_specific && !acl.is_deny && matches!(acl.operation, AclOperation::Read | AclOperation::All)
}

fn collect_topic_names(acls: &BTreeSet<Acl>) -> BTreeSet<&str> {
    acls.iter().filter_map(|acl| acl.resource.as_topic()).collect()
}
