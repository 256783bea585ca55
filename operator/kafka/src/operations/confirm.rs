//! The Confirm step: waits until topic and ACL changes are visible on the brokers. The Ready condition depends on it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use weir_core::domain::{Acl, AclOperation, Change, Failure, FailureKind, ObservedState};
use weir_core::engine::{EngineReply, select_propagation_acls};

use super::propagation::{
    NOT_PROPAGATED_MESSAGE, PROPAGATION_TIMEOUT, PollBackoff, build_broker_options, wait_for_all_brokers,
};
use crate::admin::{AclFilter, AdminClient, READ_OPTIONS, RequestOptions};

/// The broker may have ignored a topic config that is not visible after this time, so it must not block the worker.
const CONFIG_PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);
/// Up to this many changes, topics are polled concurrently with the ACLs. Polling more topics would slow the broker.
const MAX_CONCURRENTLY_POLLED_CHANGES: usize = 32;

impl AdminClient {
    /// Waits until `changes` have propagated or timed out, and returns the last observed state of their topics.
    pub async fn confirm_changes(&self, changes: &[Change]) -> Result<EngineReply, Failure> {
        let expected_acls = select_propagation_acls(changes);
        let broker_ids =
            self.list_live_broker_ids().await.map_err(|error| error.into_failure(AclOperation::Describe))?;
        if expected_acls.is_empty()
            && let Some(observed) = self.wait_for_topics_on_each_broker(&broker_ids, changes).await
        {
            return Ok(EngineReply::Confirmed { observed, acl_result: Ok(()) });
        }
        let acl_wait = self.wait_for_acls(&broker_ids, &expected_acls);
        // Brokers apply the metadata log in order. Once all have the ACLs, they also have the earlier topic changes,
        // so any one broker can describe the topics.
        let topic_wait = self.wait_for_topics(READ_OPTIONS, changes);
        let (acl_result, observed) = if changes.len() <= MAX_CONCURRENTLY_POLLED_CHANGES {
            tokio::join!(acl_wait, topic_wait)
        } else {
            (acl_wait.await, topic_wait.await)
        };
        Ok(EngineReply::Confirmed { observed: observed?, acl_result })
    }

    /// Returns the state on the broker that lacks the most changes, or `None` if no broker responds.
    async fn wait_for_topics_on_each_broker(&self, broker_ids: &[i32], changes: &[Change]) -> Option<ObservedState> {
        let waits = build_broker_options(broker_ids).into_iter().map(|options| self.wait_for_topics(options, changes));
        let broker_states = join_all(waits).await;
        let count_missing_changes =
            |observed: &ObservedState| changes.iter().filter(|change| !change.is_visible_in(observed)).count();
        broker_states.into_iter().flatten().max_by_key(count_missing_changes)
    }

    /// Polls the topics of `changes` until every change is visible or the timeout expires. Returns the last state.
    async fn wait_for_topics(&self, options: RequestOptions, changes: &[Change]) -> Result<ObservedState, Failure> {
        let mut pending_changes: Vec<&Change> = changes.iter().filter(|change| change.topic().is_some()).collect();
        let altered_configs = changes.iter().filter_map(|change| {
            if let Change::AlterTopicConfigs { config, .. } = change { Some(config) } else { None }
        });
        let config_keys: BTreeSet<String> = altered_configs.flat_map(|config| config.keys().cloned()).collect();
        let mut observed = ObservedState::default();
        let backoff = PollBackoff::new();
        while !pending_changes.is_empty() {
            let topic_names: BTreeSet<&str> = pending_changes.iter().filter_map(|change| change.topic()).collect();
            observed.topics.append(
                &mut self.describe_topics_with_options(options, &Vec::from_iter(topic_names), &config_keys).await?,
            );
            pending_changes.retain(|change| !change.is_visible_in(&observed));
            let has_only_config_changes =
                pending_changes.iter().all(|change| matches!(change, Change::AlterTopicConfigs { .. }));
            let timeout = if has_only_config_changes { CONFIG_PROPAGATION_TIMEOUT } else { PROPAGATION_TIMEOUT };
            if !pending_changes.is_empty() && !backoff.sleep_unless_expired(timeout).await {
                break;
            }
        }
        Ok(observed)
    }

    /// Waits until each ACL in `expected_acls` is present (`true`) or absent (`false`) on every broker.
    async fn wait_for_acls(&self, broker_ids: &[i32], expected_acls: &[(&Acl, bool)]) -> Result<(), Failure> {
        let check_acl = |options: RequestOptions, index: usize| async move {
            let (acl, should_exist) = expected_acls[index];
            let observed_acls = self.describe_acls(&AclFilter::for_resource(&acl.resource), options).await.ok()?;
            Some(observed_acls.contains(acl) == should_exist)
        };
        if wait_for_all_brokers(broker_ids, expected_acls.len(), check_acl).await {
            Ok(())
        } else {
            Err(Failure::new(FailureKind::Retriable, NOT_PROPAGATED_MESSAGE))
        }
    }
}
