//! Decides whether an observed topic is the one in the ownership record, and adopts an unmanaged one if allowed.

use jiff::SignedDuration;

use crate::domain::{DesiredTopic, Failure, FailureKind, ObservedTopic, ResourcePattern};
use crate::ledger::{OwnedTopic, TopicLifecycle};
use crate::plan::PlanInput;
use crate::plan::planner::Planner;

/// For this long after the intent to create a topic, its absence may be a slow request or stale metadata.
const CREATION_TIMEOUT: SignedDuration = SignedDuration::from_secs(120);
/// For this long after that intent, a broker may still report a deleted topic of the same name.
const METADATA_PROPAGATION_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

pub(super) enum TopicOwnership<'a> {
    Absent,
    Owned(&'a ObservedTopic),
    /// The topic exists, and isn't the one that weir created or adopted.
    Unmanaged(&'a ObservedTopic),
    /// The observation failed or is inconclusive.
    Unknown,
}

impl<'a> Planner<'a> {
    /// For `Unknown`, this also marks the plan's observation as failed.
    pub(super) fn resolve_topic_ownership(&mut self, name: &str) -> TopicOwnership<'a> {
        let (recorded, observation) = (self.previous.topics.get(name), self.observed.topics.get(name));
        // A broker with stale metadata may report a deleted topic of the same name, so a recorded topic id changes only
        // if all brokers agree.
        let observed_id = self.observed.find_topic(name).map(|state| &state.id);
        let has_id_changed =
            matches!(observation, Some(Ok(_))) && recorded.is_some_and(|recorded| recorded.id() != observed_id);
        let is_consistent =
            if has_id_changed { self.lookup.is_topic_id_consistent(name, observed_id) } else { Some(true) };
        let Some(is_consistent) = is_consistent else {
            self.plan.mark_observation_failed();
            return TopicOwnership::Unknown;
        };
        let matches_intent = match recorded.zip(self.observed.find_topic(name)).filter(|_| has_id_changed) {
            Some((recorded, state)) => self.matches_intent(recorded, state),
            None => Some(false),
        };
        let Some(matches_intent) = matches_intent else {
            self.plan.mark_observation_failed();
            return TopicOwnership::Unknown;
        };
        let is_just_requested = |recorded: &OwnedTopic| {
            recorded.id().is_none() && self.context.now < recorded.owned_since + METADATA_PROPAGATION_TIMEOUT
        };
        let failure = match observation {
            _ if !is_consistent => Failure::new(
                FailureKind::Retriable,
                "the brokers report different topic ids, so one has stale metadata",
            ),
            Some(Ok(None)) => return TopicOwnership::Absent,
            Some(Ok(Some(state))) if recorded.is_some() && !has_id_changed => return TopicOwnership::Owned(state),
            // An id is recorded only once every partition has a leader, so that Ready implies a usable topic.
            Some(Ok(Some(state))) if !state.has_leaders => {
                Failure::new(FailureKind::Retriable, "a partition has no leader")
            }
            Some(Ok(Some(state))) if matches_intent => {
                return TopicOwnership::Owned(state);
            }
            Some(Ok(Some(_))) if recorded.is_some_and(is_just_requested) => Failure::new(
                FailureKind::Retriable,
                "a broker reports a topic of this name that doesn't match weir's recent CreateTopics request",
            ),
            Some(Ok(Some(state))) => return TopicOwnership::Unmanaged(state),
            Some(Err(failure)) => failure.clone(),
            None => Failure::unavailable("its metadata wasn't requested"),
        };
        self.plan.add_failure(failure.with_context(format!("use topic {name}")));
        self.plan.mark_observation_failed();
        TopicOwnership::Unknown
    }

    /// Keeps an undeclared topic in the intent while weir owns it, and returns its state if it exists.
    pub(in crate::plan) fn retain_topic_if_owned(&mut self, name: &str) -> Option<&'a ObservedTopic> {
        let recorded = self.previous.topics.get(name)?;
        if self.context.cluster.is_internal_topic(name) {
            // A stream that has adopted the ledger topic must delete neither it nor its sentinel ACL.
            self.intent.topics.remove(name);
            self.intent.acls.remove(&ResourcePattern::topic(name).sentinel_acl());
            return None;
        }
        match self.resolve_topic_ownership(name) {
            TopicOwnership::Owned(state) if can_have_id(recorded, &state.id) => {
                self.record_topic_id(name, state);
                return Some(state);
            }
            TopicOwnership::Unknown => {}
            TopicOwnership::Absent if self.context.now < recorded.owned_since + CREATION_TIMEOUT => {}
            _ => drop(self.intent.topics.remove(name)),
        }
        None
    }

    /// Records the id of an owned topic. If it had another id, its records were lost.
    pub(super) fn record_topic_id(&mut self, name: &str, state: &ObservedTopic) {
        let Some(owned) = self.intent.topics.get_mut(name) else { return };
        if owned.id() == Some(&state.id) {
            return;
        }
        if owned.id().is_some() {
            self.intent.lost_topics.insert(name.to_owned());
        }
        owned.lifecycle = TopicLifecycle::Created { id: state.id.clone() };
    }

    /// Adopts an unmanaged topic if the spec has `adopt: true`, or if the object owned it before a rebuild of the
    /// ledger. Otherwise removes it from the intent and returns false.
    pub(super) fn try_adopt_topic(
        &mut self,
        spec: &DesiredTopic,
        state: &ObservedTopic,
        input: &PlanInput<'_>,
    ) -> bool {
        if self.intent.topics.remove(&spec.name).is_some_and(|replaced| replaced.id().is_some()) {
            self.intent.lost_topics.insert(spec.name.clone());
        }
        let mut topics_before_rebuild = input.status_before_rebuild.iter().flat_map(|status| &status.topics);
        let was_owned = topics_before_rebuild.any(|topic| topic.name == spec.name && topic.id == state.id);
        if !was_owned && !input.desired.adopt {
            return false;
        }
        let owned = OwnedTopic {
            lifecycle: TopicLifecycle::Created { id: state.id.clone() },
            partition_count: state.partition_count,
            replication_factor: state.replication_factor,
            config: Default::default(),
            is_adopting: !was_owned,
            ..OwnedTopic::from_spec(spec, self.context.now)
        };
        self.intent.topics.insert(spec.name.clone(), owned);
        true
    }
}

/// Whether the topic with `topic_id` can be `recorded`. A topic that weir is creating or recreating has no fixed id.
fn can_have_id(recorded: &OwnedTopic, topic_id: &str) -> bool {
    match &recorded.lifecycle {
        TopicLifecycle::Created { id } => id == topic_id,
        TopicLifecycle::Creating | TopicLifecycle::Recreating { .. } => true,
    }
}
