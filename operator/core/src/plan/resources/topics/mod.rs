//! Plans which topics to create, give more partitions or retire. No edit deletes a topic.

mod intent;
mod ownership;
mod retired;
mod retry_chain;

use ownership::TopicOwnership;
use weir_crds::TopicRole;

use super::acls::AclConstraints;
use crate::desired::{DEFAULT_MAX_MESSAGE_BYTES, compute_chain_message_bytes};
use crate::domain::topic_config::{MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES};
use crate::domain::{Change, Confirmation, DesiredTopic, NewTopic, ObservedTopic, Reason};
use crate::ledger::{OwnedTopic, TopicLifecycle};
use crate::plan::planner::{Planner, RiskyChange};
use crate::plan::{PlanInput, UnmanagedResource};

/// The main topic as it will be after this plan. Its retry topics and DLQs inherit these values.
#[derive(Clone, Copy)]
struct MainTopicSettings {
    partition_count: i32,
    replication_factor: i32,
    /// The effective `max.message.bytes`, if the spec doesn't declare it.
    max_message_bytes: Option<i64>,
    is_retention_held: bool,
}

impl Planner<'_> {
    /// `desired_topics` has the main topic first, if there is one.
    pub(in crate::plan) fn plan_topics(
        &mut self,
        desired_topics: &[DesiredTopic],
        input: &PlanInput<'_>,
        constraints: &mut AclConstraints,
    ) {
        let desired = input.desired;
        let mut main_topic = None;
        for declared in desired_topics {
            let spec = inherit_from_main_topic(declared, main_topic);
            let state = match self.resolve_topic_ownership(&spec.name) {
                TopicOwnership::Absent => {
                    self.create_topic(&spec, declared.replication_factor);
                    constraints.created_topics.insert(spec.name.clone());
                    continue;
                }
                TopicOwnership::Owned(state) => state,
                TopicOwnership::Unmanaged(state) if self.try_adopt_topic(&spec, state, input) => state,
                TopicOwnership::Unmanaged(_) => {
                    self.plan.add_unmanaged_resource(UnmanagedResource::Topic(spec.name.clone()));
                    constraints.unmanaged_topics.insert(spec.name.clone());
                    continue;
                }
                TopicOwnership::Unknown => continue,
            };
            let settings = self.update_topic(&spec, declared.replication_factor, state, main_topic, desired.adopt);
            self.observe_undeclared_configs(&spec, state);
            self.track_other_pii(&spec, state);
            main_topic = main_topic.or(settings.filter(|_| spec.role == TopicRole::Main));
            self.plan_chain_consumer(&spec, state, desired, constraints);
        }
        self.report_unapplied_configs(desired_topics);
        self.retire_undeclared_topics(desired);
    }

    fn create_topic(&mut self, spec: &DesiredTopic, declared_replication_factor: i32) {
        let mut new_topic = OwnedTopic::from_spec(spec, self.context.now);
        let mut config = cap_min_insync_replicas(spec, declared_replication_factor, spec.replication_factor).config;
        config.entry(RETENTION_BYTES.to_owned()).or_insert_with(|| self.get_default_size_limit());
        new_topic.config = config.into();
        let owned = match self.previous.topics.get(&spec.name) {
            // The metadata may be stale, or an earlier CreateTopics may still succeed. In both cases the topic must
            // match the record, so it is created as recorded, and a later plan applies the edits.
            Some(recorded) => {
                let has_pending_edit = recorded.partition_count != new_topic.partition_count
                    || recorded.replication_factor != new_topic.replication_factor
                    || recorded.config != new_topic.config
                    || recorded.consumer != new_topic.consumer;
                if has_pending_edit {
                    self.plan.request_requeue();
                }
                // The first release recorded no configs of a topic with `keepSettings`.
                let is_config_unknown = !recorded.is_adopted && recorded.build_full_config().is_empty();
                let config = if is_config_unknown { new_topic.config } else { recorded.config.clone() };
                let lifecycle = recorded
                    .id()
                    .map_or(TopicLifecycle::Creating, |id| TopicLifecycle::Recreating { lost_id: id.clone() });
                OwnedTopic {
                    role: spec.role,
                    is_retired_dlq: false,
                    config,
                    owned_since: self.context.now,
                    lifecycle,
                    ..recorded.clone()
                }
            }
            None => new_topic,
        };
        let optional_keys = spec.undeclared_keys.filter(|key| !owned.unmanaged_config.contains_key(key));
        let change = Change::CreateTopic(NewTopic {
            name: spec.name.clone(),
            partition_count: owned.partition_count,
            replication_factor: owned.replication_factor,
            config: owned.build_full_config(),
            replaced_topic_id: owned.id().cloned(),
        });
        self.plan.add_config_change(change, optional_keys);
        self.intent.topics.insert(spec.name.clone(), owned);
    }

    /// Plans the configs and partitions of an owned topic. Returns its settings after this plan, or `None` for a topic
    /// with `keepSettings`.
    fn update_topic(
        &mut self,
        spec: &DesiredTopic,
        declared_replication_factor: i32,
        state: &ObservedTopic,
        main_topic: Option<MainTopicSettings>,
        adopts: bool,
    ) -> Option<MainTopicSettings> {
        let name = &spec.name;
        self.record_topic_id(name, state);
        let owned = self.intent.topics.get_mut(name)?;
        (owned.role, owned.is_retired_dlq) = (spec.role, false);
        owned.is_adopted |= owned.is_adopting;
        // A partition count never decreases, so a lower count than recorded is stale metadata.
        owned.partition_count = owned.partition_count.max(state.partition_count);
        // During a reassignment, the metadata lists the new replicas before they are in sync.
        if state.is_in_sync || state.replication_factor < owned.replication_factor {
            owned.replication_factor = state.replication_factor;
        }
        let (partition_count, replication_factor) = (owned.partition_count, owned.replication_factor);
        if replication_factor != spec.replication_factor {
            let message = format!(
                "{name} has replication factor {replication_factor}, not {}; change it with \
                 kafka-reassign-partitions.sh",
                spec.replication_factor
            );
            self.plan.add_warning(Reason::TopicDiffers, message);
        }
        let is_message_size_allowed = self.check_live_configs(spec, state);
        if spec.keeps_settings {
            if partition_count < spec.partition_count {
                let message = format!(
                    "{name} has fewer partitions ({partition_count}) than its main topic ({}); remove `keepSettings`",
                    spec.partition_count
                );
                self.plan.add_warning(Reason::TopicDiffers, message);
            }
            return None;
        }

        let spec = cap_min_insync_replicas(spec, declared_replication_factor, replication_factor);
        let size_limit = self.select_size_limit(name, state, adopts);
        let is_main_retention_held = main_topic.is_some_and(|main_topic| main_topic.is_retention_held);
        let is_retention_held = self.plan_topic_configs(&spec, size_limit, state, is_main_retention_held);
        let undeclared_limit =
            state.config_value(MAX_MESSAGE_BYTES).filter(|_| !spec.config.contains_key(MAX_MESSAGE_BYTES));
        let owned = self.intent.topics.get_mut(name)?;
        let max_message_bytes = match undeclared_limit {
            // An override that violates the standard never reaches the retry chain.
            Some(_) if !is_message_size_allowed && state.is_override(MAX_MESSAGE_BYTES) => owned.max_message_bytes,
            limit => limit.and_then(|bytes| bytes.parse().ok()),
        };
        owned.max_message_bytes = max_message_bytes.filter(|bytes| *bytes != DEFAULT_MAX_MESSAGE_BYTES);
        let partition_count = self.plan_partitions(&spec, state, partition_count);
        Some(MainTopicSettings { partition_count, replication_factor, max_message_bytes, is_retention_held })
    }

    /// Returns the partition count that the topic will have after this plan.
    fn plan_partitions(&mut self, spec: &DesiredTopic, state: &ObservedTopic, current_count: i32) -> i32 {
        let (name, desired_count, is_main) = (&spec.name, spec.partition_count, spec.role == TopicRole::Main);
        if is_main && current_count > desired_count {
            let message = format!(
                "{name} has {current_count} partitions, not {desired_count}; set `partitions: {current_count}`"
            );
            self.plan.add_warning(Reason::TopicDiffers, message);
        }
        if desired_count <= current_count {
            return current_count;
        }
        if spec.is_keyed || is_main && state.cleanup_policy().is_some_and(|policy| policy.compacts) {
            let change = RiskyChange {
                confirmation: Confirmation::IncreasePartitions { from: current_count, to: desired_count },
                impact: format!(
                    "increasing the partitions of {name} from {current_count} to {desired_count} changes the \
                     key-to-partition mapping, which breaks per-key ordering"
                ),
                is_drift: false,
            };
            if !self.permit_or_hold(change, |lookup| lookup.has_records(name, state.partition_count)) {
                return current_count;
            }
        }
        self.plan.add_change(Change::CreatePartitions {
            topic: name.clone(),
            partition_count: desired_count,
            is_main_topic: is_main,
        });
        desired_count
    }
}

fn inherit_from_main_topic(spec: &DesiredTopic, main_topic: Option<MainTopicSettings>) -> DesiredTopic {
    let mut spec = spec.clone();
    if let Some(main_topic) = main_topic {
        spec.partition_count = main_topic.partition_count;
        spec.replication_factor = main_topic.replication_factor;
        if let Some(bytes) = main_topic.max_message_bytes {
            spec.config.insert(MAX_MESSAGE_BYTES.to_owned(), compute_chain_message_bytes(bytes).to_string());
        }
    }
    spec
}

/// If the topic's replication factor is lower than declared, the declared `min.insync.replicas` could block writes. It
/// is then capped at `actual_factor - 1`, and is at least 1.
fn cap_min_insync_replicas(spec: &DesiredTopic, declared_factor: i32, actual_factor: i32) -> DesiredTopic {
    let mut spec = spec.clone();
    if let Some(value) = spec.config.get_mut(MIN_INSYNC_REPLICAS).filter(|_| actual_factor < declared_factor) {
        *value = value.parse().unwrap_or(1).min(actual_factor - 1).max(1).to_string();
    }
    spec
}
