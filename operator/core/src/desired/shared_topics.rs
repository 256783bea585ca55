//! Resolves the case where a stream and a subscription to it derive the same topic name, such as when both name the
//! same consumer group.
//!
//! Neither team may be able to block the other, so the topic stays with its first owner.

use crate::domain::{DesiredState, ReconcileKey, ResourcePattern};
use crate::ledger::OwnershipIndex;

/// Removes from `desired` the retry topics and DLQs that the related stream or subscription owns.
///
/// If both sides declare the same consumer for a topic, its ACLs stay in `desired`. Otherwise a stream loses the topic
/// and its ACLs, and the topic's name is returned; a subscription keeps the topic, and conflict detection reports it.
pub(super) fn exclude_shared_retry_topics(
    key: &ReconcileKey,
    desired: &mut DesiredState,
    ownership: &OwnershipIndex,
) -> Vec<String> {
    let DesiredState {
        topics,
        acls,
        claims: _,
        principals: _,
        adopt: _,
        is_pii: _,
        inherits_chain: _,
        reserved_resources: _,
        credential: _,
    } = desired;
    let is_stream = key.as_stream().is_some();
    let mut excluded_topics = Vec::new();
    topics.retain(|topic| {
        let related_owner = ownership
            .find_topic_owner(&topic.name)
            .filter(|(owner_key, _)| is_subscription_to(owner_key, key) || is_subscription_to(key, owner_key));
        let Some((_, record)) = related_owner else { return true };
        if record
            .topics
            .get(&topic.name)
            .is_some_and(|owned| owned.consumer.is_some() && owned.consumer == topic.consumer)
        {
            return false;
        }
        if is_stream {
            acls.retain(|acl| acl.resource != ResourcePattern::topic(&topic.name));
            excluded_topics.push(topic.name.clone());
        }
        !is_stream
    });
    excluded_topics
}

fn is_subscription_to(subscription: &ReconcileKey, stream: &ReconcileKey) -> bool {
    subscription.as_subscription().is_some_and(|(topic, _)| Some(topic) == stream.as_stream())
}
