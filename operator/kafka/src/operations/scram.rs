//! Describes and alters SCRAM credentials, and waits until each alteration has propagated to every broker.

use std::collections::BTreeMap;

use weir_core::domain::{AclOperation, Failure, ScramUserState};
use weir_crds::Mechanism;

use super::propagation::{NOT_PROPAGATED_MESSAGE, wait_for_all_brokers};
use crate::admin::{
    AdminClient, AdminError, ErrorCode, ItemResults, READ_OPTIONS, RequestOptions, ScramAlteration, WriteGuard,
};

impl AdminClient {
    /// Describes the SCRAM credentials of the users in `names`. The outer error means that the request failed.
    pub async fn describe_users(
        &self,
        names: &[&str],
    ) -> Result<BTreeMap<String, Result<ScramUserState, Failure>>, Failure> {
        let to_failure = |error: AdminError| error.into_failure(AclOperation::Describe);
        let users = match self.describe_scram_users(names, READ_OPTIONS).await {
            Err(error @ AdminError::UnsupportedApi(_)) => {
                names.iter().map(|name| ((*name).to_owned(), Err(error.clone()))).collect()
            }
            result => result.map_err(to_failure)?,
        };
        Ok(users.into_iter().map(|(name, user)| (name, user.map_err(to_failure))).collect())
    }

    /// Applies `alterations`, and returns their results in the same order. `Ok` means that the alteration is visible on
    /// every live broker.
    pub async fn alter_scram_credentials(
        &self,
        alterations: &[ScramAlteration],
        may_write: WriteGuard<'_>,
    ) -> Vec<Result<(), Failure>> {
        let mut results = vec![Err(Failure::unavailable("the mechanism is not a SCRAM mechanism")); alterations.len()];
        // A user may have an alteration for each mechanism, and Kafka accepts only one in a request.
        for mechanism in [Mechanism::ScramSha512, Mechanism::ScramSha256] {
            let indexed_batch =
                alterations.iter().enumerate().filter(|(_, alteration)| alteration.mechanism == mechanism);
            let indexed_batch: Vec<(usize, &ScramAlteration)> = indexed_batch.collect();
            if indexed_batch.is_empty() {
                continue;
            }
            let batch = indexed_batch.iter().map(|(_, alteration)| (*alteration).clone()).collect();
            let results_by_user = self.alter_scram_users(batch, may_write).await;
            for (index, alteration) in indexed_batch {
                let is_deletion = alteration.password_and_iterations.is_none();
                results[index] =
                    match results_by_user.get(&alteration.user).cloned().unwrap_or(Err(AdminError::MissingResult)) {
                        Err(error) if is_deletion && error.has_code(ErrorCode::ResourceNotFound) => Ok(()),
                        result => result.map_err(|error| error.into_failure(AclOperation::Alter)),
                    };
            }
        }
        let accepted: Vec<&ScramAlteration> = alterations
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .map(|(alteration, _)| alteration)
            .collect();
        if !accepted.is_empty() && !self.wait_for_credentials(&accepted).await {
            for result in results.iter_mut().filter(|result| result.is_ok()) {
                *result = Err(Failure::unavailable(NOT_PROPAGATED_MESSAGE));
            }
        }
        results
    }

    /// Returns whether all `alterations` became visible on every live broker before the propagation timeout.
    async fn wait_for_credentials(&self, alterations: &[&ScramAlteration]) -> bool {
        let Ok(broker_ids) = self.list_live_broker_ids().await else { return false };
        let mut user_names: Vec<&str> = alterations.iter().map(|alteration| alteration.user.as_str()).collect();
        user_names.sort_unstable();
        user_names.dedup();
        let user_names = user_names.as_slice();
        let check_credentials = |options: RequestOptions, _: usize| async move {
            let users = self.describe_scram_users(user_names, options).await.ok()?;
            Some(alterations.iter().all(|alteration| is_alteration_visible(&users, alteration)))
        };
        wait_for_all_brokers(&broker_ids, 1, check_credentials).await
    }
}

/// Compares iteration counts, because DescribeUserScramCredentials returns nothing else about a password.
fn is_alteration_visible(users: &ItemResults<String, ScramUserState>, alteration: &ScramAlteration) -> bool {
    let expected_iterations = alteration.password_and_iterations.as_ref().map(|(_, iterations)| iterations);
    matches!(users.get(&alteration.user), Some(Ok(user)) if user.get(&alteration.mechanism) == expected_iterations)
}
