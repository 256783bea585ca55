//! The contract suite: the Kafka behaviour that the engine relies on. Both the fake Kafka and a real broker must pass
//! it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;
use weir_core::domain::topic_config::ALL_OVERRIDES;
use weir_core::domain::{
    Acl, AclOperation, Change, ConfigEntry, FailureKind, Kind, NewTopic, ObjectId, ObservationQuery, ObservedState,
    OffsetQuery, OffsetSpec, ReconcileKey, ResourcePattern, ResourceType, Spec,
};
use weir_core::domain::{
    CredentialChange, GroupMembership, GroupQuery, ObservedGroup, PartitionRange, PasswordFingerprint, RangeScan,
    ScramCredential, ServiceAccountId,
};
use weir_core::engine::{EngineReply, EngineRequest};
use weir_core::ledger::OwnershipIndex;
use weir_core::ledger::{LedgerEntry, OwnershipRecord};
use weir_crds::Mechanism;

/// A Kafka cluster with three brokers that is initially empty.
pub trait KafkaUnderTest {
    fn execute(&mut self, request: &EngineRequest) -> EngineReply;
    fn read_ledger(&mut self) -> OwnershipIndex;
    /// Produces one record to partition 0 of `topic`, with a timestamp that is `age` in the past.
    fn produce(&mut self, topic: &str, age: SignedDuration);
    /// Commits the end offset of partition 0 of `topic` for `group`, which has no members afterwards.
    fn consume(&mut self, group: &str, topic: &str);
}

impl KafkaUnderTest for crate::FakeKafka {
    fn execute(&mut self, request: &EngineRequest) -> EngineReply {
        self.execute(request)
    }

    fn read_ledger(&mut self) -> OwnershipIndex {
        self.ledger.clone()
    }

    fn produce(&mut self, topic: &str, age: SignedDuration) {
        self.produce(topic, age);
    }

    fn consume(&mut self, group: &str, topic: &str) {
        self.consume(group, topic);
    }
}

/// Runs the suite, and panics at the first violation of the contract. Later checks use the topics of earlier ones.
pub fn check_contract(kafka: &mut dyn KafkaUnderTest) {
    check_ledger_keeps_last_entry_per_key(kafka);
    check_create_topics_has_a_result_per_topic(kafka);
    check_config_changes_are_incremental_and_atomic(kafka);
    check_partitions_only_increase_and_recreated_topic_has_new_id(kafka);
    check_acls_match_by_pattern_and_are_deleted_exactly(kafka);
    check_log_offsets_and_committed_offsets(kafka);
    check_groups_are_found_by_topic_and_accept_offsets(kafka);
    check_validation_detects_rejections_and_creates_nothing(kafka);
    check_scram_iterations_identify_each_password(kafka);
    check_quota_changes_are_incremental(kafka);
}

/// Applies `changes` and asserts that the successful ones have propagated. Returns the `FailureKind` of each change.
fn apply_and_confirm(kafka: &mut dyn KafkaUnderTest, changes: &[Change]) -> Vec<Option<FailureKind>> {
    let EngineReply::Applied(results) = kafka.execute(&EngineRequest::Apply(changes.to_vec())) else {
        panic!("expected EngineReply::Applied for EngineRequest::Apply")
    };
    let successful: Vec<Change> =
        changes.iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(change, _)| change.clone()).collect();
    let EngineReply::Confirmed { observed, acl_result: acls } =
        kafka.execute(&EngineRequest::Confirm(successful.clone()))
    else {
        panic!("expected EngineReply::Confirmed for EngineRequest::Confirm")
    };
    assert!(
        acls.is_ok() && successful.iter().all(|change| change.is_visible_in(&observed)),
        "the changes {successful:?} are not visible in {observed:?}"
    );
    results.into_iter().map(|result| result.err().map(|failure| failure.kind)).collect()
}

fn observe_query(kafka: &mut dyn KafkaUnderTest, query: ObservationQuery) -> ObservedState {
    let EngineReply::Observed(observed) = kafka.execute(&EngineRequest::Observe(query)) else {
        panic!("expected EngineReply::Observed for EngineRequest::Observe")
    };
    observed
}

fn assert_offset_results(kafka: &mut dyn KafkaUnderTest, expected: impl IntoIterator<Item = (OffsetQuery, Vec<i64>)>) {
    let expected = BTreeMap::from_iter(expected.into_iter().map(|(offset_query, values)| (offset_query, Ok(values))));
    let query = ObservationQuery { offset_queries: expected.keys().cloned().collect(), ..ObservationQuery::default() };
    assert_eq!(observe_query(kafka, query).offsets, expected);
}

fn describe_topics(kafka: &mut dyn KafkaUnderTest, names: &[&str]) -> ObservedState {
    let keys = ["retention.ms", "retention.bytes"].map(str::to_owned).into();
    observe_query(
        kafka,
        ObservationQuery {
            topics: names.iter().map(|name| (*name).to_owned()).collect(),
            config_keys: keys,
            ..ObservationQuery::default()
        },
    )
}

fn build_create_topic(name: &str, replicas: i32, config_key: &str) -> Change {
    let config = [(config_key.to_owned(), "-1".to_owned())].into();
    Change::CreateTopic(NewTopic {
        name: name.to_owned(),
        partition_count: 2,
        replication_factor: replicas,
        config,
        replaced_topic_id: None,
    })
}

fn build_alter_configs(topic: &str, config: &[(&str, Option<&str>)]) -> Change {
    Change::AlterTopicConfigs {
        topic: topic.to_owned(),
        config: config.iter().map(|(key, value)| ((*key).to_owned(), value.map(str::to_owned))).collect(),
    }
}

fn check_ledger_keeps_last_entry_per_key(kafka: &mut dyn KafkaUnderTest) {
    let build_record = |name: &str| {
        Arc::new(OwnershipRecord::empty(ObjectId::new(Kind::EventStream, "", name), Spec::EventStream(Arc::default())))
    };
    let entries = [("a", Some("first")), ("b", Some("deleted")), ("a", Some("last")), ("b", None)];
    let entries =
        entries.map(|(topic, owner)| LedgerEntry::Record(ReconcileKey::for_stream(topic), owner.map(build_record)));
    assert_eq!(kafka.execute(&EngineRequest::Record(entries.to_vec())), EngineReply::Recorded);
    assert_eq!(
        Vec::from_iter(kafka.read_ledger().records()),
        [(&ReconcileKey::for_stream("a"), &build_record("last"))]
    );
}

fn check_create_topics_has_a_result_per_topic(kafka: &mut dyn KafkaUnderTest) {
    assert_eq!(apply_and_confirm(kafka, &[build_create_topic("created", 3, "retention.ms")]), [None]);
    let changes = [
        build_create_topic("too-many-replicas", 4, "retention.ms"),
        build_create_topic("created", 3, "retention.ms"),
        build_create_topic("valid", 1, "retention.ms"),
        build_create_topic("unknown-config", 1, "acme.tier"),
    ];
    assert_eq!(
        apply_and_confirm(kafka, &changes),
        [Some(FailureKind::Retriable), Some(FailureKind::TopicAlreadyExists), None, Some(FailureKind::Rejected)]
    );
    let observed = describe_topics(kafka, &["created", "too-many-replicas", "unknown-config"]);
    assert_eq!(
        observed.find_topic("created").map(|topic| (
            topic.partition_count,
            topic.replication_factor,
            topic.has_leaders
        )),
        Some((2, 3, true))
    );
    assert_eq!((&observed.topics["too-many-replicas"], &observed.topics["unknown-config"]), (&Ok(None), &Ok(None)));
}

fn check_config_changes_are_incremental_and_atomic(kafka: &mut dyn KafkaUnderTest) {
    let describe_configs = |kafka: &mut dyn KafkaUnderTest| {
        describe_topics(kafka, &["created"]).find_topic("created").map(|topic| topic.config.clone()).unwrap_or_default()
    };
    let (overridden, inherited) = (
        ConfigEntry { value: "5".to_owned(), is_override: true, broker_value: Some("-1".to_owned()) },
        ConfigEntry { value: "-1".to_owned(), is_override: false, broker_value: None },
    );
    assert_eq!(apply_and_confirm(kafka, &[build_alter_configs("created", &[("retention.bytes", Some("5"))])]), [None]);
    assert_eq!(
        (&describe_configs(kafka)["retention.bytes"], describe_configs(kafka)["retention.ms"].value.as_str()),
        (&overridden, "-1")
    );

    let query = ObservationQuery {
        topics: ["created".to_owned()].into(),
        config_keys: [ALL_OVERRIDES.to_owned()].into(),
        ..ObservationQuery::default()
    };
    let overrides =
        observe_query(kafka, query).find_topic("created").map(|topic| Vec::from_iter(topic.config.keys().cloned()));
    assert_eq!(overrides.unwrap_or_default(), ["retention.bytes", "retention.ms"]);

    let changes = [
        build_alter_configs("created", &[("retention.bytes", None), ("acme.tier", Some("1"))]),
        build_alter_configs("absent", &[("retention.ms", Some("1"))]),
    ];
    assert_eq!(apply_and_confirm(kafka, &changes), [Some(FailureKind::Rejected), Some(FailureKind::Retriable)]);
    assert_eq!(describe_configs(kafka)["retention.bytes"], overridden);
    assert_eq!(
        apply_and_confirm(kafka, &[build_alter_configs("created", &[("retention.bytes", None), ("acme.tier", None)])]),
        [None]
    );
    assert_eq!(describe_configs(kafka)["retention.bytes"], inherited);
}

fn check_partitions_only_increase_and_recreated_topic_has_new_id(kafka: &mut dyn KafkaUnderTest) {
    let create_partitions = |topic: &str, partitions| Change::CreatePartitions {
        topic: topic.to_owned(),
        partition_count: partitions,
        is_main_topic: true,
    };
    assert_eq!(
        apply_and_confirm(
            kafka,
            &[create_partitions("created", 3), create_partitions("valid", 2), create_partitions("absent", 2)]
        ),
        [None, Some(FailureKind::Retriable), Some(FailureKind::Retriable)]
    );
    let fetch_id = |kafka: &mut dyn KafkaUnderTest| {
        describe_topics(kafka, &["valid"]).find_topic("valid").map(|topic| topic.id.clone())
    };
    let previous_id = fetch_id(kafka);
    assert_eq!(
        apply_and_confirm(kafka, &["valid", "absent"].map(|name| Change::DeleteTopic(name.to_owned()))),
        [None, None]
    );
    assert_eq!(apply_and_confirm(kafka, &[build_create_topic("valid", 1, "retention.ms")]), [None]);
    assert!(previous_id.is_some() && fetch_id(kafka).is_some() && fetch_id(kafka) != previous_id);
    let mismatch_counts =
        [("valid", fetch_id(kafka), 0), ("valid", previous_id, 3), ("valid", None, 3), ("absent", None, 0)].map(
            |(topic, id, broker_count)| {
                (OffsetQuery::TopicIdMismatchCount { topic: topic.to_owned(), expected_id: id }, vec![broker_count])
            },
        );
    assert_offset_results(kafka, mismatch_counts);
}

fn check_acls_match_by_pattern_and_are_deleted_exactly(kafka: &mut dyn KafkaUnderTest) {
    let allow_read = |resource: ResourcePattern| resource.allow(&"User:a".into(), AclOperation::Read);
    let topic = ResourcePattern::topic("created");
    let matching_acls = [
        allow_read(topic.clone()),
        Acl { is_deny: true, ..allow_read(topic.clone()) },
        Acl { host: Some("127.0.0.9".into()), ..allow_read(topic.clone()) },
        allow_read(ResourcePattern::prefix(ResourceType::Topic, "created")),
        allow_read(ResourcePattern::prefix(ResourceType::Topic, "cre")),
        allow_read(ResourcePattern::topic("*")),
    ];
    let other_acls = [
        allow_read(ResourcePattern::group("created")),
        allow_read(ResourcePattern::topic("created.more")),
        allow_read(ResourcePattern::prefix(ResourceType::Topic, "created.more")),
    ];
    let creations: Vec<Change> =
        matching_acls.iter().chain(&other_acls).chain(&matching_acls[..1]).cloned().map(Change::CreateAcl).collect();
    assert_eq!(apply_and_confirm(kafka, &creations), [None; 10]);
    // The real client uses a different code path to describe the ACLs of many resources.
    let describe_topic_acls = |kafka: &mut dyn KafkaUnderTest, extra_resource_count: usize| {
        let acls = (0..extra_resource_count)
            .map(|index| ResourcePattern::group(&index.to_string()))
            .chain([topic.clone()])
            .collect();
        BTreeSet::from_iter(
            observe_query(kafka, ObservationQuery { acl_resources: acls, ..ObservationQuery::default() })
                .find_acls(&topic)
                .to_vec(),
        )
    };
    assert_eq!(
        [describe_topic_acls(kafka, 0), describe_topic_acls(kafka, 100)],
        [matching_acls.clone().into(), matching_acls.clone().into()]
    );
    assert_eq!(
        apply_and_confirm(
            kafka,
            &[
                Change::DeleteAcl(allow_read(ResourcePattern::group("never"))),
                Change::DeleteAcl(matching_acls[0].clone())
            ]
        ),
        [None, None]
    );
    assert_eq!(describe_topic_acls(kafka, 0), matching_acls[1..].iter().cloned().collect());
}

fn check_log_offsets_and_committed_offsets(kafka: &mut dyn KafkaUnderTest) {
    const HOUR_MILLIS: i64 = 3_600_000;
    kafka.produce("valid", SignedDuration::from_hours(10));
    kafka.produce("valid", SignedDuration::from_hours(2));
    kafka.consume("readers", "valid");
    kafka.produce("valid", SignedDuration::from_hours(2));
    let expected = [
        (OffsetSpec::Earliest, [0, 0]),
        (OffsetSpec::Latest, [3, 0]),
        (OffsetSpec::LastStable, [3, 0]),
        (OffsetSpec::MaxAgeMs(20 * HOUR_MILLIS), [0, -1]),
        (OffsetSpec::MaxAgeMs(5 * HOUR_MILLIS), [1, -1]),
        (OffsetSpec::MaxAgeMs(HOUR_MILLIS), [-1, -1]),
        (OffsetSpec::Committed("readers".to_owned()), [2, -1]),
        (OffsetSpec::Committed("nobody".to_owned()), [-1, -1]),
    ];
    let build_offset_query =
        |position, topic: &str| OffsetQuery::Offsets { spec: position, topic: topic.to_owned(), partition_count: 2 };
    assert_offset_results(
        kafka,
        expected.map(|(position, values)| (build_offset_query(position, "valid"), values.to_vec())),
    );
    let range = PartitionRange { topic: "valid".to_owned(), partition: 0, start: 1, end: 3 };
    let query = ObservationQuery { record_ranges: [range.clone()].into(), ..ObservationQuery::default() };
    let expected_scan = RangeScan { offset_count: 2, record_count: 2, first_record_offset: Some(1) };
    assert_eq!(observe_query(kafka, query).scans[&range], expected_scan);
    let missing_topic = observe_query(
        kafka,
        ObservationQuery {
            offset_queries: [build_offset_query(OffsetSpec::Latest, "absent")].into(),
            ..ObservationQuery::default()
        },
    );
    assert!(
        missing_topic.offsets.values().all(Result::is_err),
        "the offset query for a missing topic must fail, not report an empty topic"
    );
}

fn check_groups_are_found_by_topic_and_accept_offsets(kafka: &mut dyn KafkaUnderTest) {
    let commit =
        Change::CommitOffsets { group: "successor".to_owned(), topic: "valid".to_owned(), offsets: [(0, 1)].into() };
    assert_eq!(apply_and_confirm(kafka, &[commit]), [None]);
    let build_group = |name: &str, offset: Option<i64>| ObservedGroup {
        name: name.to_owned(),
        membership: GroupMembership::Empty,
        offsets: offset.map(|offset| ("valid".to_owned(), [(0, offset)].into())).into_iter().collect(),
    };
    let expected = BTreeMap::from([
        (
            GroupQuery::ReadersOf("valid".to_owned()),
            Ok(vec![build_group("readers", Some(2)), build_group("successor", Some(1))]),
        ),
        (GroupQuery::ReadersOf("created".to_owned()), Ok(Vec::new())),
        (GroupQuery::Named("readers".to_owned()), Ok(vec![build_group("readers", Some(2))])),
        (GroupQuery::Named("nobody".to_owned()), Ok(vec![build_group("nobody", None)])),
    ]);
    let query = ObservationQuery { groups: expected.keys().cloned().collect(), ..ObservationQuery::default() };
    assert_eq!(observe_query(kafka, query).groups, expected);
}

fn check_validation_detects_rejections_and_creates_nothing(kafka: &mut dyn KafkaUnderTest) {
    assert_eq!(apply_and_confirm(kafka, &[build_create_topic("a.b", 1, "retention.ms")]), [None]);
    let changes = [("a_b", "retention.ms"), ("rejected", "acme.tier"), ("accepted", "retention.ms")]
        .map(|(name, config_key)| build_create_topic(name, 1, config_key));
    let EngineReply::Applied(results) = kafka.execute(&EngineRequest::RecordAndValidate(Vec::new(), changes.to_vec()))
    else {
        panic!("expected EngineReply::Applied for EngineRequest::RecordAndValidate")
    };
    let failure_kinds = Vec::from_iter(results.into_iter().map(|result| result.err().map(|failure| failure.kind)));
    assert_eq!(failure_kinds, [Some(FailureKind::TopicNameCollision), Some(FailureKind::Rejected), None]);
    assert_eq!(describe_topics(kafka, &["accepted"]).topics["accepted"], Ok(None));
}

fn check_scram_iterations_identify_each_password(kafka: &mut dyn KafkaUnderTest) {
    use Mechanism::{ScramSha256, ScramSha512};
    let build_credential = |mechanism| ScramCredential {
        account: ServiceAccountId::new("a", "b"),
        user: "a.b".to_owned(),
        mechanism,
        secret_name: String::new(),
        secret_template: Default::default(),
    };
    let mut apply_and_describe = |changes: &[(Mechanism, CredentialChange)]| {
        let changes = Vec::from_iter(
            changes
                .iter()
                .map(|(mechanism, change)| Change::Credential(Box::new(build_credential(*mechanism)), change.clone())),
        );
        assert!(apply_and_confirm(kafka, &changes).iter().all(Option::is_none));
        observe_query(
            kafka,
            ObservationQuery { credentials: [build_credential(ScramSha512)].into(), ..ObservationQuery::default() },
        )
        .users["a.b"]
            .clone()
            .expect("DescribeUserScramCredentials must succeed")
    };
    let set_password = |fingerprint| CredentialChange::SetPassword(PasswordFingerprint(fingerprint));
    let delete_password = |mechanism| (mechanism, CredentialChange::DeletePassword(mechanism));
    assert_eq!(apply_and_describe(&[delete_password(ScramSha512)]), [].into());
    assert_eq!(
        apply_and_describe(&[(ScramSha512, set_password(1)), (ScramSha256, set_password(2))]),
        [(ScramSha512, 4_098), (ScramSha256, 4_099)].into()
    );
    assert_eq!(
        apply_and_describe(&[(ScramSha512, set_password(2_047)), delete_password(ScramSha256)]),
        [(ScramSha512, 6_144)].into()
    );
    assert_eq!(apply_and_describe(&[delete_password(ScramSha512), delete_password(ScramSha256)]), [].into());
}

fn check_quota_changes_are_incremental(kafka: &mut dyn KafkaUnderTest) {
    let mut apply_and_describe = |changes: &[(&str, Option<&str>)]| {
        let quotas = changes.iter().map(|(key, value)| ((*key).to_owned(), value.map(str::to_owned))).collect();
        assert_eq!(apply_and_confirm(kafka, &[Change::AlterQuotas { user: "a.b".to_owned(), quotas }]), [None]);
        let query = ObservationQuery { quota_users: ["a.b".to_owned()].into(), ..ObservationQuery::default() };
        let quotas = observe_query(kafka, query).quotas["a.b"].clone().expect("DescribeClientQuotas must succeed");
        Vec::from_iter(quotas.iter().map(|(key, value)| format!("{key}={value}")))
    };
    let (rate, percentage) = ("producer_byte_rate", "request_percentage");
    assert_eq!(apply_and_describe(&[(rate, Some("10485760"))]), ["producer_byte_rate=10485760"]);
    assert_eq!(
        apply_and_describe(&[(percentage, Some("12.5"))]),
        ["producer_byte_rate=10485760", "request_percentage=12.5"]
    );
    assert_eq!(apply_and_describe(&[(rate, None), ("consumer_byte_rate", None)]), ["request_percentage=12.5"]);
    assert_eq!(apply_and_describe(&[(percentage, None)]), [""; 0]);
}
