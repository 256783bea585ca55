//! Reads and alters the client quotas of users, and waits until each alteration has propagated to every broker.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::{AclOperation, Failure, QuotaChanges, Quotas};

use super::propagation::{NOT_PROPAGATED_MESSAGE, wait_for_all_brokers};
use crate::admin::{self, AdminClient, AdminError, READ_OPTIONS, WriteGuard};

impl AdminClient {
    /// Returns a result for each of `users`, with one request for all of them.
    pub async fn observe_quotas(&self, users: &BTreeSet<String>) -> BTreeMap<String, Result<Quotas, Failure>> {
        if users.is_empty() {
            return BTreeMap::new();
        }
        let response = self.describe_user_quotas(READ_OPTIONS).await;
        let response = response.map_err(|error| error.into_failure(AclOperation::DescribeConfigs));
        let get_quotas = |user: &String| {
            let quotas = response.as_ref().map_err(Clone::clone)?.get(user).into_iter().flatten();
            Ok(quotas.map(|(key, value)| (key.clone(), value.to_string())).collect())
        };
        users.iter().map(|user| (user.clone(), get_quotas(user))).collect()
    }

    /// Returns the results in the order of `changes`. `Ok` means that the change is visible on every live broker.
    pub(super) async fn alter_quotas(
        &self,
        changes: &[(&str, &QuotaChanges)],
        may_write: WriteGuard<'_>,
    ) -> Vec<Result<(), Failure>> {
        let parse_values = |changes: &QuotaChanges| {
            admin::QuotaChanges::from_iter(
                changes.iter().map(|(key, value)| (key.clone(), value.as_ref().and_then(|value| value.parse().ok()))),
            )
        };
        let values = Vec::from_iter(changes.iter().map(|(_, changes)| parse_values(changes)));
        let alterations = Vec::from_iter(changes.iter().map(|(user, _)| *user).zip(&values));
        let results = self.alter_user_quotas(&alterations, may_write).await;
        let get_result = |user: &str| results.get(user).cloned().unwrap_or(Err(AdminError::MissingResult));

        let accepted = &Vec::from_iter(alterations.iter().filter(|(user, _)| get_result(user).is_ok()));
        let check_quotas = |options, _| async move {
            let live = self.describe_user_quotas(options).await.ok()?;
            Some(accepted.iter().all(|(user, values)| {
                values.iter().all(|(key, value)| live.get(*user).and_then(|quotas| quotas.get(key)) == value.as_ref())
            }))
        };
        let has_propagated = match self.list_live_broker_ids().await {
            Ok(broker_ids) => wait_for_all_brokers(&broker_ids, usize::from(!accepted.is_empty()), check_quotas).await,
            Err(_) => false,
        };
        let convert_result = |(user, _): &(&str, _)| match get_result(user) {
            Ok(()) if has_propagated => Ok(()),
            Ok(()) => Err(Failure::unavailable(NOT_PROPAGATED_MESSAGE)),
            Err(error) => Err(error.into_failure(AclOperation::AlterConfigs)),
        };
        changes.iter().map(convert_result).collect()
    }
}
