//! Planner tests for states of a faulty or changing broker that neither the simulation nor a real test broker can
//! produce.

use std::sync::Arc;

use weir_core::domain::{
    Change, ChangeOutcome, ConfigEntry as TopicConfigEntry, Failure, LiveObjectList, ObservationQuery, ObservedState,
    ObservedTopic, ReconcileKey,
};
use weir_core::ledger::{LedgerEntry, OwnershipRecord, TopicLifecycle};
use weir_core::plan::{Plan, commit_outcomes};
use weir_core::reconcile::{OwnerCandidate, OwnerCandidateSet, reconcile_key};

use crate::support::*;

const TOPIC: &str = "orders.confirmed";
const SINGLE_TOPIC_SPEC: &str = "ordering: Strict, producers: [{serviceAccount: a}]";

/// A stream with one topic that weir has created, and the observed state of Kafka after the creation.
struct CreatedStream {
    fixture: Fixture,
    observed: ObservedState,
}

impl CreatedStream {
    fn new(overrides: &str) -> Self {
        let mut created = Self { fixture: Fixture::new(), observed: ObservedState::default() };
        let query = created.plan_stream(Some(overrides)).unwrap_err();
        created.observed.config_keys = query.config_keys;
        created.observed.topics.insert(TOPIC.into(), Ok(None));
        created.observed.acls.extend(query.acl_resources.into_iter().map(|resource| (resource, Ok(Vec::new()))));
        let plan = created.plan_stream(Some(overrides)).unwrap();
        let [Change::CreateTopic(new_topic), Change::CreateAcl(acl)] = &plan.changes[..] else {
            panic!("{:?}", plan.changes)
        };
        let config = new_topic
            .config
            .iter()
            .map(|(key, value)| {
                (key.clone(), TopicConfigEntry { value: value.clone(), is_override: true, broker_value: None })
            })
            .collect();
        let topic_state = ObservedTopic {
            id: "1".into(),
            partition_count: new_topic.partition_count,
            replication_factor: new_topic.replication_factor,
            is_in_sync: true,
            has_leaders: true,
            config,
        };
        created.observed.topics.insert(TOPIC.into(), Ok(Some(topic_state)));
        created.observed.acls.insert(acl.resource.clone(), Ok(vec![acl.clone()]));
        created.store_record(commit_outcomes(
            None,
            &plan,
            &[ChangeOutcome::Applied, ChangeOutcome::Applied],
            &created.observed,
        ));
        created
    }

    fn store_record(&mut self, record: Option<OwnershipRecord>) {
        self.fixture
            .ownership_index
            .apply_entry(LedgerEntry::Record(ReconcileKey::for_stream(TOPIC), record.map(Arc::new)));
    }

    /// Simulates a crash immediately after the intent was recorded, before the topic ID is known.
    fn clear_topic_id(&mut self) {
        let mut record =
            OwnershipRecord::clone(self.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap());
        record.topics.get_mut(TOPIC).unwrap().lifecycle = TopicLifecycle::Creating;
        self.store_record(Some(record));
    }

    fn observed_topic_mut(&mut self) -> &mut ObservedTopic {
        self.observed.topics.get_mut(TOPIC).unwrap().as_mut().unwrap().as_mut().unwrap()
    }

    /// Plans the stream with `overrides` applied to its spec. `None` means that the stream is deleted.
    fn plan_stream(&self, overrides: Option<&str>) -> Result<Plan, Box<ObservationQuery>> {
        let candidate = overrides
            .map(|overrides| OwnerCandidate { object: Arc::new(build_stream(overrides)), status: Arc::default() });
        let candidates = OwnerCandidateSet { candidates: candidate.into_iter().collect(), retain_requested: false };
        reconcile_key(&ReconcileKey::for_stream(TOPIC), &candidates, &self.observed, self.fixture.context())
            .map(|reconcile_result| reconcile_result.plan)
    }

    fn is_converged(&self, overrides: &str) -> bool {
        let plan = self.plan_stream(Some(overrides)).unwrap();
        plan.changes.is_empty()
            && plan.warnings.is_empty()
            && plan.record.as_ref()
                == self.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).map(Arc::as_ref)
    }
}

#[test]
fn a_reassignment_in_progress_and_a_missing_leader_cause_no_change() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    (
        created.observed_topic_mut().replication_factor,
        created.observed_topic_mut().is_in_sync,
        created.observed_topic_mut().has_leaders,
    ) = (4, false, false);
    assert!(created.is_converged(SINGLE_TOPIC_SPEC));

    // After the reassignment, the manifest can be updated to the new replication factor.
    created.observed_topic_mut().is_in_sync = true;
    let plan = created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap();
    assert_eq!((plan.changes.len(), plan.warnings.len()), (0, 1));
    created.store_record(plan.record);
    assert!(created.plan_stream(Some(&format!("{SINGLE_TOPIC_SPEC}, replicas: 4"))).unwrap().warnings.is_empty());
}

#[test]
fn a_topic_id_mismatch_releases_ownership_only_if_all_brokers_agree() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    (created.observed_topic_mut().id, created.observed_topic_mut().partition_count) = ("id-of-deleted-topic".into(), 1);
    let offset_queries = created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap_err().offset_queries;
    let mut plan_with_mismatch_count = |result: Result<Vec<i64>, Failure>| {
        created.observed.offsets =
            offset_queries.iter().map(|offset_query| (offset_query.clone(), result.clone())).collect();
        let plan = created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap();
        (plan.record.unwrap().topics.contains_key(TOPIC), plan.failures.len())
    };
    assert_eq!(plan_with_mismatch_count(Ok(vec![2])), (true, 1));
    assert_eq!(plan_with_mismatch_count(Err(Failure::unavailable("timed out"))), (true, 1));
    assert_eq!(plan_with_mismatch_count(Ok(vec![0])), (false, 0));
}

#[test]
fn a_topic_with_only_an_intent_gets_no_acl_if_describing_it_fails() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    created.clear_topic_id();
    created.observed.topics.insert(TOPIC.into(), Err(Failure::unavailable("timed out")));
    assert_eq!(created.plan_stream(Some("ordering: Strict")).unwrap().changes, []);
}

#[test]
fn a_suspended_stream_creates_no_sentinel_acl_for_a_topic_that_it_never_created() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    created.clear_topic_id();
    created.observed.topics.insert(TOPIC.into(), Ok(None));
    assert_eq!(created.plan_stream(Some("ordering: Strict, suspend: true")).unwrap().changes, []);
}

#[test]
fn impact_analysis_uses_the_recorded_config_and_a_failed_offset_query_blocks_the_change() {
    let mut created = CreatedStream::new(&format!("{SINGLE_TOPIC_SPEC}, retention: 30d"));
    created.observed_topic_mut().config.get_mut("retention.ms").unwrap().value = "1000".into();
    let shorter_retention = format!("{SINGLE_TOPIC_SPEC}, retention: 7d");
    let offset_queries = created.plan_stream(Some(&shorter_retention)).unwrap_err().offset_queries;
    created
        .observed
        .offsets
        .extend(offset_queries.into_iter().map(|offset_query| (offset_query, Err(Failure::unavailable("no leader")))));
    let plan = created.plan_stream(Some(&shorter_retention)).unwrap();
    assert_eq!((plan.changes.len(), plan.held_changes.len(), plan.failures.is_empty()), (0, 0, false));
}

#[test]
fn removing_retention_bytes_sets_no_limit_and_needs_impact_analysis_only_if_the_policy_limit_is_lower() {
    let mut created = CreatedStream::new(&format!("{SINGLE_TOPIC_SPEC}, config: {{retention.bytes: 1Gi}}"));
    created.observed_topic_mut().config.get_mut("retention.bytes").unwrap().broker_value = Some("1000".into());
    let config = [("retention.bytes".to_owned(), Some("-1".to_owned()))].into();
    assert_eq!(
        created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap().changes,
        [Change::AlterTopicConfigs { topic: TOPIC.into(), config }]
    );
    created.fixture.policy = Fixture::with_policy("{limits: {retentionBytes: 1000}}").policy;
    assert!(!created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap_err().offset_queries.is_empty());
}

#[test]
fn a_missing_policy_does_not_remove_its_retention_bytes_limit() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    created.observed_topic_mut().config.get_mut("retention.bytes").unwrap().value = "1000".into();
    let mut record =
        OwnershipRecord::clone(created.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap());
    let config = created.observed_topic_mut().config.iter().map(|(key, setting)| (key.clone(), setting.value.clone()));
    record.topics.get_mut(TOPIC).unwrap().config = weir_core::domain::TopicConfig::from_iter(config).into();
    created.store_record(Some(record));
    created.fixture.policy.is_fallback = true;
    assert!(created.is_converged(SINGLE_TOPIC_SPEC));
}

#[test]
fn a_topic_of_the_first_release_gets_a_size_limit_only_if_weir_created_it() {
    let set_inherited_config = |created: &mut CreatedStream, key: &str, value: &str| {
        created.observed_topic_mut().config.insert(
            key.to_owned(),
            TopicConfigEntry { value: value.to_owned(), is_override: false, broker_value: None },
        );
    };
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    let mut record =
        OwnershipRecord::clone(created.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap());
    let topic = record.topics.get_mut(TOPIC).unwrap();
    let mut config = (*topic.config).clone();
    config.remove("retention.bytes");
    topic.config = config.into();
    created.store_record(Some(record));
    let count_changes_and_warnings = |created: &CreatedStream| {
        let plan = created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap();
        (plan.changes.len(), plan.warnings.len())
    };
    for broker_default in ["-1", "1000"] {
        set_inherited_config(&mut created, "retention.bytes", broker_default);
        assert_eq!(count_changes_and_warnings(&created), (1, 0));
    }
    let live_record =
        OwnershipRecord::clone(created.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap());
    created.store_record(created.plan_stream(None).unwrap().record);
    assert!(
        matches!(created.plan_stream(None).unwrap().changes[..], [Change::AlterTopicConfigs { .. }]),
        "an orphan must also get retention.bytes"
    );
    created.store_record(Some(live_record));
    // Adoption sets no config whose inherited value is the desired one.
    set_inherited_config(&mut created, "unclean.leader.election.enable", "false");
    assert_eq!(count_changes_and_warnings(&created), (0, 1));
}

#[test]
fn the_configs_of_a_lost_topic_are_kept_after_a_failed_attempt_to_recreate_it() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    created.observed_topic_mut().config.insert(
        "compression.type".into(),
        TopicConfigEntry { value: "zstd".into(), is_override: true, broker_value: None },
    );
    created.store_record(created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap().record);
    created.observed.topics.insert(TOPIC.into(), Ok(None));
    created.observed.offsets.extend(
        created
            .plan_stream(Some(SINGLE_TOPIC_SPEC))
            .unwrap_err()
            .offset_queries
            .into_iter()
            .map(|offset_query| (offset_query, Ok(vec![0]))),
    );
    for _ in 0..2 {
        let plan = created.plan_stream(Some(SINGLE_TOPIC_SPEC)).unwrap();
        let [Change::CreateTopic(new)] = &plan.changes[..] else { panic!("{:?}", plan.changes) };
        assert_eq!(new.config["compression.type"], "zstd");
        let failed = ChangeOutcome::Failed(Failure::new(weir_core::domain::FailureKind::Retriable, "too few brokers"));
        let previous_record = created.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap().clone();
        created.store_record(commit_outcomes(Some(&previous_record), &plan, &[failed], &created.observed));
    }
}

#[test]
fn an_acl_is_deleted_after_the_sentinel_acl_is_created_even_if_it_is_observed_as_absent() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    created.observed.acls.values_mut().for_each(|acls| *acls = Ok(Vec::new()));
    let changes = created.plan_stream(Some("ordering: Strict")).unwrap().changes;
    assert!(
        matches!(&changes[..], [Change::CreateAcl(sentinel), Change::DeleteAcl(_)] if sentinel.is_sentinel()),
        "{changes:?}"
    );
}

#[test]
fn a_config_change_that_the_broker_ignores_is_not_reported_as_propagated() {
    let created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    let changes = created.plan_stream(Some(&format!("{SINGLE_TOPIC_SPEC}, retention: 9d"))).unwrap().changes;
    assert!(!changes[0].is_visible_in(&created.observed));
}

#[test]
fn deletion_policy_retain_in_the_last_spec_applies_even_if_that_spec_was_never_accepted() {
    let mut created = CreatedStream::new(&format!("{SINGLE_TOPIC_SPEC}, deletionPolicy: Delete"));
    created.fixture.cluster.spec =
        serde_json::from_value(json!({"bootstrapServers": [], "environment": "Development", "gracePeriod": "1h"}))
            .unwrap();
    created.store_record(created.plan_stream(None).unwrap().record);
    let plan_deletion_action = |retain_requested| {
        let reconcile_result = reconcile_key(
            &ReconcileKey::for_stream(TOPIC),
            &OwnerCandidateSet { candidates: Vec::new(), retain_requested },
            &created.observed,
            created.fixture.context(),
        );
        reconcile_result.unwrap().plan.record.unwrap().deletion.unwrap().action
    };
    assert_eq!(
        (plan_deletion_action(false), plan_deletion_action(true)),
        (weir_core::ledger::DeletionAction::Delete, weir_core::ledger::DeletionAction::Retain)
    );
}

#[test]
fn a_grace_period_ends_only_if_a_list_confirms_the_deletion_and_restarts_when_the_crds_are_reinstalled() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    let (deleted_at, day) = (created.fixture.now, jiff::SignedDuration::from_hours(24));
    created.store_record(created.plan_stream(None).unwrap().record);
    created.fixture.now += day * 3;
    let list_key = (weir_core::domain::Kind::EventStream, "orders".to_owned());
    assert_eq!(created.plan_stream(None).unwrap_err().object_lists, [list_key.clone()].into());

    let mut plan_with_live_objects = |live_objects: Result<LiveObjectList, Failure>| {
        created.observed.object_lists.insert(list_key.clone(), live_objects);
        let plan = created.plan_stream(None).unwrap();
        (plan.changes.len(), plan.record.unwrap().deletion.unwrap().deadline)
    };
    assert_eq!(plan_with_live_objects(Err(Failure::unavailable("no CRD"))), (0, deleted_at + day));
    assert_eq!(
        plan_with_live_objects(Ok(LiveObjectList {
            keys: [ReconcileKey::for_stream(TOPIC)].into(),
            crds_installed_at: deleted_at - day
        })),
        (0, deleted_at + day)
    );
    assert_eq!(
        plan_with_live_objects(Ok(LiveObjectList { keys: [].into(), crds_installed_at: deleted_at + day * 3 })),
        (0, deleted_at + day * 4)
    );
    assert_eq!(
        plan_with_live_objects(Ok(LiveObjectList { keys: [].into(), crds_installed_at: deleted_at - day })),
        (2, deleted_at + day)
    );
}

#[test]
fn a_partition_increase_counts_against_the_budget_before_it_is_applied() {
    let mut created = CreatedStream::new(SINGLE_TOPIC_SPEC);
    let more_partitions = format!("{SINGLE_TOPIC_SPEC}, partitions: 18");
    let offset_queries = created.plan_stream(Some(&more_partitions)).unwrap_err().offset_queries;
    created.observed.offsets.extend(offset_queries.into_iter().map(|offset_query| (offset_query, Ok(vec![0; 6]))));
    created.store_record(created.plan_stream(Some(&more_partitions)).unwrap().record);
    assert_eq!(
        created.fixture.ownership_index.count_other_partitions("orders", &ReconcileKey::for_stream("orders.paid")),
        18
    );
}

#[test]
fn topics_are_retained_if_their_readers_cannot_be_listed() {
    use weir_core::domain::{AclOperation, Failure, FailureKind, Kind, Permission, ResourceType};
    use weir_core::ledger::{DeletionAction, DeletionPhase, DeletionState, OffsetSnapshot};
    let mut created = CreatedStream::new(&format!("{SINGLE_TOPIC_SPEC}, deletionPolicy: Delete"));
    let now = created.fixture.now;
    let deletion_action = DeletionAction::DeleteIfUnused(OffsetSnapshot::default());
    let deletion = DeletionState {
        started_at: now,
        deadline: now,
        action: deletion_action,
        phase: DeletionPhase::GracePeriod,
        is_released: false,
    };
    created.store_record(Some(OwnershipRecord {
        deletion: Some(deletion),
        ..OwnershipRecord::clone(created.fixture.ownership_index.get(&ReconcileKey::for_stream(TOPIC)).unwrap())
    }));
    created.observed.object_lists.insert((Kind::EventStream, "orders".to_owned()), Ok(LiveObjectList::default()));
    let mut plan_deletion_action = |readers: Result<Vec<_>, Failure>| {
        created.observed.groups.clear();
        loop {
            let query = match created.plan_stream(None) {
                Ok(plan) => return plan.record.unwrap().deletion.unwrap().action,
                Err(query) => query,
            };
            created.observed.offsets.extend(query.offset_queries.into_iter().map(|query| (query, Ok(vec![0]))));
            created.observed.groups.extend(query.groups.into_iter().map(|query| (query, readers.clone())));
        }
    };
    assert!(matches!(plan_deletion_action(Ok(Vec::new())), DeletionAction::DeleteIfUnused(_)));
    let failure_kind = FailureKind::Unauthorized(Permission(AclOperation::Describe, ResourceType::Group));
    assert!(matches!(plan_deletion_action(Err(Failure::new(failure_kind, "denied"))), DeletionAction::Cancelled(_)));
}
