//! Plans the client quotas of a KafkaAccount's user. A quota that weir didn't set stays, unless the account declares
//! and adopts it.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{Change, QuotaChanges, Quotas, Reason, apply_quota_changes, render_quotas};
use crate::ledger::OwnershipRecord;
use crate::plan::PlanInput;
use crate::plan::planner::Planner;

impl Planner<'_> {
    /// Must follow the plan of the credential, because only a user that weir owns gets quotas.
    pub(in crate::plan) fn plan_quotas(&mut self, input: &PlanInput<'_>) {
        let (previous, policy) = (self.previous, self.context.policy);
        let owned_user = self.intent.credential.as_ref().filter(|owned| owned.password_fingerprint.is_some());
        let user = input
            .desired
            .credential
            .as_ref()
            .map(|(credential, _)| &credential.user)
            .filter(|user| owned_user.is_some_and(|owned| owned.credential.user == **user));
        self.plan_quota_removal(user);
        let (Some(user), Some(spec)) = (user, input.spec.as_account()) else { return };

        let (owned, declared) =
            (previous.quotas.get(user).cloned().unwrap_or_default(), render_quotas(spec.quotas.as_ref()));
        // The missing policy may have defaults.
        let mut desired =
            if policy.is_fallback { owned.clone() } else { policy.build_default_quotas(&input.owner.id.namespace) };
        desired.extend(declared.clone());
        if desired.is_empty() && owned.is_empty() {
            return;
        }
        let Some(live) = self.lookup.get_quotas(user) else { return };
        desired.retain(|key, value| {
            let Some(live_value) = live.get(key).filter(|_| !owned.contains_key(key)) else { return true };
            let is_reclaimed = input.status_before_rebuild.is_some_and(|status| status.quotas.get(key) == Some(live_value));
            let is_adopted = is_reclaimed || input.desired.adopt && declared.contains_key(key);
            if !is_adopted && declared.contains_key(key) && live_value != value {
                let message = format!("{user} has {key}={live_value}, set outside weir, instead of the declared {value}; delete that quota, or set `adopt: true`");
                self.plan.add_warning(Reason::QuotaDiffers, message);
            }
            is_adopted
        });

        let keys = BTreeSet::from_iter(desired.keys().chain(owned.keys()));
        let is_changed = |key: &&String| !desired.contains_key(*key) || desired.get(*key) != live.get(*key);
        let quotas = QuotaChanges::from_iter(
            keys.into_iter().filter(is_changed).map(|key| (key.clone(), desired.get(key).cloned())),
        );
        if !quotas.is_empty() {
            self.plan.add_change(Change::AlterQuotas { user: user.clone(), quotas });
        }
        if !desired.is_empty() {
            self.intent.quotas.entry(user.clone()).or_default().extend(desired);
        }
    }

    /// Removes the recorded quotas of every user but `retained_user`. The removal is sent without a read, which could be
    /// stale.
    pub(in crate::plan) fn plan_quota_removal(&mut self, retained_user: Option<&String>) {
        for (user, quotas) in self.previous.quotas.iter().filter(|(user, _)| Some(*user) != retained_user) {
            let quotas = quotas.keys().map(|key| (key.clone(), None)).collect();
            self.plan.add_change(Change::AlterQuotas { user: user.clone(), quotas });
        }
    }
}

/// Updates the recorded quotas after `changes` have been applied to `user`.
pub(in crate::plan) fn commit_quota_changes(
    recorded: &mut BTreeMap<String, Quotas>,
    user: &str,
    changes: &QuotaChanges,
) {
    apply_quota_changes(recorded.entry(user.to_owned()).or_default(), changes);
    recorded.retain(|_, quotas| !quotas.is_empty());
}

/// The changes that restore the quotas of `user` in an intent to those of `previous`.
pub(in crate::plan) fn invert_quota_changes(
    previous: Option<&OwnershipRecord>,
    user: &str,
    changes: &QuotaChanges,
) -> QuotaChanges {
    let find_previous_value = |key: &String| previous?.quotas.get(user)?.get(key).cloned();
    changes.keys().map(|key| (key.clone(), find_previous_value(key))).collect()
}
