//! Compares the access that Kafka's ACLs give with the declared access: grants that a DENY defeats, unmanaged ACLs that
//! add access, and undeclared readers of personal data.

use std::collections::BTreeSet;

use weir_crds::TopicRole;

use super::acls::AclConstraints;
use crate::domain::text::join_limited;
use crate::domain::{
    AccessRequest, Acl, AclOperation, Confirmation, DesiredState, NoAclResult, Reason, ResourcePattern,
    WILDCARD_PRINCIPAL, is_authorized, is_authorized_from_any_host,
};
use crate::plan::planner::{Planner, RiskyChange};

const MAX_LISTED_READERS: usize = 10;

impl<'a> Planner<'a> {
    /// Withholds the first producer ACLs of a `pii` stream while an undeclared principal can read one of its topics.
    pub(in crate::plan) fn hold_first_producers(&mut self, desired: &DesiredState, constraints: &mut AclConstraints) {
        let main_topic = desired.topics.first().filter(|topic| desired.is_pii && topic.role == TopicRole::Main);
        let Some(topic) = main_topic.map(|topic| topic.name.as_str()) else { return };
        let is_for_producer =
            |acl: &&Acl| acl.operation == AclOperation::Write && acl.resource.as_topic() == Some(topic);
        let producer_acls = Vec::from_iter(desired.acls.iter().filter(is_for_producer));
        let is_live = self.previous.granted_acls().any(|acl| is_for_producer(&acl))
            || producer_acls.iter().any(|acl| self.observed.contains_acl(acl));
        if is_live || producer_acls.is_empty() {
            return;
        }
        let resources = desired.topics.iter().map(|topic| ResourcePattern::topic(&topic.name));
        let reader_acls =
            BTreeSet::from_iter(resources.flat_map(|topic| self.list_undeclared_reader_acls(&topic, &desired.acls)));
        if reader_acls.is_empty() {
            return;
        }
        let acls = join_limited(reader_acls.iter().map(|acl| format!("\"{acl}\"")), MAX_LISTED_READERS, ", ");
        let impact = format!(
            "the stream of {topic} has `pii: true`, and undeclared principals could read it through {acls}, so its \
             producers get no ACL"
        );
        let confirmation = Confirmation::AcceptUndeclaredReaders { topic };
        if !self.permit_or_hold(RiskyChange { confirmation, impact, is_drift: false }, |_| Some(true)) {
            constraints.withheld_acls.extend(producer_acls.into_iter().cloned());
        }
    }

    /// Warns about each DENY ACL that keeps a client from using one of `required`.
    pub(super) fn report_defeated_grants(&mut self, required: &BTreeSet<Acl>) {
        let mut reported = BTreeSet::new();
        for grant in required.iter().filter(|acl| !acl.is_deny) {
            for deny_acl in self.observed.find_acls(&grant.resource).iter().filter(|acl| acl.is_deny) {
                let is_denied = |operation| {
                    let (principal, host) = (&*grant.principal, deny_acl.host.as_deref());
                    let request = AccessRequest { principal, host, operation, resource: &grant.resource };
                    is_authorized(request, [grant], NoAclResult::Deny)
                        && !is_authorized(request, [grant, deny_acl], NoAclResult::Deny)
                };
                // A client can't read or write a resource that it can't describe.
                if (is_denied(grant.operation) || is_denied(AclOperation::Describe)) && reported.insert(deny_acl) {
                    let message = format!("the unmanaged ACL \"{deny_acl}\" overrides the declared ACL \"{grant}\"");
                    self.plan.add_warning(Reason::GrantDefeated, message);
                }
            }
        }
    }

    /// Warns about each unmanaged ACL on a declared topic that adds to the declared access. A prefixed or wildcard ACL
    /// is reported only if it exposes personal data, because no stream can declare one.
    pub(in crate::plan) fn report_undeclared_access(&mut self, desired: &DesiredState) {
        let mut reported = BTreeSet::new();
        for topic in &desired.topics {
            let (name, resource) = (&topic.name, ResourcePattern::topic(&topic.name));
            if desired.is_pii || topic.receives_other_pii {
                for acl in self.list_undeclared_reader_acls(&resource, &desired.acls) {
                    if reported.insert(acl) {
                        let message = format!(
                            "an undeclared principal can read the personal data in {name} through the ACL \"{acl}\"; \
                             declare the consumer, delete the ACL, or add a DENY ACL"
                        );
                        self.plan.add_warning(Reason::ForeignAcl, message);
                    }
                }
            }
            for acl in self.observed.find_acls(&resource).iter().filter(|acl| acl.resource == resource) {
                let adds_operation = |operation: &_| self.adds_access(acl, *operation, &resource, &desired.acls);
                if resource.resource_type.list_operations().iter().any(adds_operation) && reported.insert(acl) {
                    let is_declarable = matches!(acl.operation, AclOperation::Read | AclOperation::Write)
                        && acl.host.is_none()
                        && &*acl.principal != WILDCARD_PRINCIPAL;
                    let fix = if is_declarable { "declare its client or delete it" } else { "delete it" };
                    let message = format!("the ACL \"{acl}\" isn't managed by weir and adds access; {fix}");
                    self.plan.add_warning(Reason::ForeignAcl, message);
                }
            }
        }
    }

    /// The unmanaged ACLs through which a principal without a declared role can read `topic`.
    fn list_undeclared_reader_acls(&self, topic: &ResourcePattern, desired_acls: &BTreeSet<Acl>) -> Vec<&'a Acl> {
        let acls = self.observed.find_acls(topic).iter();
        acls.filter(|acl| self.adds_access(acl, AclOperation::Read, topic, desired_acls)).collect()
    }

    /// Whether `acl` is unmanaged, and authorizes `operation` on `topic` for a principal that has no managed ACL for it.
    fn adds_access(
        &self,
        acl: &Acl,
        operation: AclOperation,
        topic: &ResourcePattern,
        desired_acls: &BTreeSet<Acl>,
    ) -> bool {
        let is_declared = |acl: &Acl| desired_acls.contains(acl) || self.context.ownership.count_acl_owners(acl) > 0;
        if acl.is_deny || desired_acls.contains(acl) || !self.is_unmanaged(acl) {
            return false;
        }
        let role_acls =
            [AclOperation::Read, AclOperation::Write].map(|operation| topic.allow(&acl.principal, operation));
        let declared_acls = Vec::from_iter(role_acls.iter().filter(|acl| is_declared(acl)));
        let deny_acls = self.observed.find_acls(topic).iter().filter(|acl| acl.is_deny);
        is_authorized_from_any_host(&acl.principal, operation, topic, &Vec::from_iter(deny_acls.chain([acl])))
            && !is_authorized_from_any_host(&acl.principal, operation, topic, &declared_acls)
    }
}
