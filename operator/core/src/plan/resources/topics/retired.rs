//! The retry topics and DLQs that a spec no longer declares. They keep their records until a confirmation names them.

use std::collections::BTreeSet;

use weir_crds::TopicRole;

use crate::domain::{Change, Confirmation, DesiredState, OrphanCommand};
use crate::plan::planner::Planner;

impl Planner<'_> {
    pub(super) fn retire_undeclared_topics(&mut self, desired: &DesiredState) {
        let previous = self.previous;
        let desired_names: BTreeSet<&String> = desired.topics.iter().map(|topic| &topic.name).collect();
        for name in previous.topics.keys().filter(|name| !desired_names.contains(name)) {
            let state = self.retain_topic_if_owned(name);
            if let Some(owned) = self.intent.topics.get_mut(name) {
                (owned.is_retired_dlq, owned.role) = (owned.is_dlq(), TopicRole::Retired);
            }
            let Some(state) = state else { continue };
            let confirmation = Confirmation::Orphan { command: OrphanCommand::Delete, name };
            if self.is_confirmed(&confirmation)
                && self.context.ownership.list_deletable_topics(previous).contains(&name)
                && self.use_confirmation(&confirmation)
            {
                self.plan.add_change(Change::DeleteTopic(name.clone()));
                // The next plan deletes its sentinel ACL.
                self.plan.request_requeue();
            } else {
                self.set_missing_size_limit(name, state);
            }
        }
    }
}
