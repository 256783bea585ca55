//! Users' scripts, alerts and manifests depend on these names. Add to the lists, and never edit an entry.

use std::collections::BTreeSet;

use weir_core::domain::condition::{COMPLIANT, HEALTHY, READY, RECONCILING, STALLED};
use weir_core::domain::topic_config::LossyConfigChange;
use weir_core::domain::{Confirmation, EventReason, Kind, OrphanCommand, RUNBOOK, Reason, ServiceAccountId};
use weir_core::engine::EngineRequest;

const CONDITION_REASONS: &[&str] = &[
    "Reconciled",
    "StandardViolated",
    "Conflict",
    "ChangeHeld",
    "Suspended",
    "ClusterNotReady",
    "StreamNotReady",
    "PolicyMissing",
    "SecretMissing",
    "KafkaUnavailable",
    "KafkaRefused",
    "NotPermitted",
    "LedgerTaken",
    "LedgerLost",
    "LedgerUnreadable",
    "KafkaReplaced",
    "MeetsStandard",
    "GrantDefeated",
    "DriftHeld",
    "ForeignAcl",
    "TopicDiffers",
    "BrokerSettings",
    "Replaying",
    "Replayed",
    "AllClear",
    "ConsumerLagging",
    "DeadLetters",
    "TopicLost",
    "RenamingGroup",
    "Retiring",
    "RecordsLost",
    "QuotaDiffers",
];

#[test]
fn condition_types_and_reasons_keep_their_names() {
    assert_eq!(
        [READY, RECONCILING, STALLED, COMPLIANT, HEALTHY],
        ["Ready", "Reconciling", "Stalled", "Compliant", "Healthy"]
    );
    let current = BTreeSet::from_iter(RUNBOOK.iter().map(|entry| entry.reason));
    assert_eq!(current, BTreeSet::from_iter(CONDITION_REASONS.iter().copied()));
}

#[test]
fn event_reasons_keep_their_names() {
    for (reason, expected) in [
        (EventReason::Updated, "Updated"),
        (EventReason::DriftRepaired, "DriftRepaired"),
        (EventReason::PasswordChanged, "PasswordChanged"),
        (EventReason::GraceStarted, "GraceStarted"),
        (EventReason::GraceEnded, "GraceEnded"),
        (EventReason::OrderVoid, "OrderVoid"),
        (EventReason::ConfirmationIgnored, "ConfirmationIgnored"),
        (EventReason::Condition(Reason::ChangeHeld), "ChangeHeld"),
    ] {
        assert_eq!(reason.name(), expected);
    }
}

#[test]
fn kinds_keep_their_names() {
    let expected =
        ["KafkaCluster", "StreamPolicy", "EventStream", "EventSubscription", "KafkaAccount", "DeadLetterReplay"];
    assert_eq!(Kind::ALL.map(Kind::name), expected);
}

#[test]
fn requests_keep_their_metric_labels() {
    let requests = [
        EngineRequest::Observe(Default::default()),
        EngineRequest::Record(Vec::new()),
        EngineRequest::Apply(Vec::new()),
        EngineRequest::Confirm(Vec::new()),
    ];
    assert_eq!(requests.map(|request| request.name()), ["observe", "record", "apply", "confirm"]);
}

#[test]
fn confirmation_tokens_keep_their_spelling() {
    const DAY: &str = "86400000";
    const WEEK: &str = "604800000";
    let (topic, account) = ("a.made", ServiceAccountId::new("a", "b"));
    let build_change = |key, from, to| LossyConfigChange { key, from, to };
    for (confirmation, expected) in [
        (Confirmation::Config(build_change("retention.ms", WEEK, DAY)), "retention:7d->1d"),
        (Confirmation::Config(build_change("retention.ms", "-1", DAY)), "retention:forever->1d"),
        (Confirmation::Config(build_change("retention.bytes", "9", "5")), "retention.bytes:9->5"),
        (Confirmation::Config(build_change("retention.bytes", "-1", "5")), "retention.bytes:unlimited->5"),
        (
            Confirmation::Config(build_change("cleanup.policy", "delete, compact", "delete")),
            "cleanup:compact+delete->delete",
        ),
        (Confirmation::Config(build_change("delete.retention.ms", DAY, "5")), "delete.retention.ms:86400000->5"),
        (
            Confirmation::DeadLetterConfig { topic: "a.made.dlq", change: build_change("retention.ms", WEEK, DAY) },
            "dlq:a.made.dlq:retention:7d->1d",
        ),
        (Confirmation::EndRetirement { account: &account }, "retire:a/b"),
        (Confirmation::ReplaceGroup { from_group: "a-1", to_group: "a-2" }, "group:a-1->a-2"),
        (Confirmation::AcceptUndeclaredReaders { topic }, "readers:a.made"),
        (Confirmation::IncreasePartitions { from: 6, to: 12 }, "partitions:6->12"),
        (Confirmation::DropRetryTopic { topic }, "tier:a.made"),
        (Confirmation::TransferChain { from_group: "a-1", to_group: "b-1" }, "chain:a-1->b-1"),
        (Confirmation::CreateFirstAcl { topic }, "acls:a.made"),
        (Confirmation::AcknowledgeLostTopic { topic }, "lost:a.made"),
        (Confirmation::AdoptUser { user: "a.b" }, "adopt:a.b"),
        (Confirmation::ReplacePassword { user: "a.b" }, "password:a.b"),
        (Confirmation::ChangePrincipals { cluster_uid: "5d1c7a52-0000", generation: 3 }, "principals:5d1c7a52-3"),
        (Confirmation::ReplaceKafka { old_id: "old", kafka_id: "new" }, "kafka:old->new"),
        (Confirmation::RebuildLedger { ledger_id: "k3v9" }, "rebuild:k3v9"),
        (Confirmation::TakeOverLedger { ledger_id: "k3v9", epoch: 2 }, "takeover:k3v9-2"),
        (Confirmation::Orphan { command: OrphanCommand::Revoke, name: topic }, "revoke:a.made"),
        (Confirmation::Orphan { command: OrphanCommand::Delete, name: topic }, "delete:a.made"),
        (Confirmation::Orphan { command: OrphanCommand::Release, name: topic }, "release:a.made"),
        (Confirmation::OverwriteLatestValues, "replayed:latest"),
        (Confirmation::ResendReplayed, "replayed:again"),
        (Confirmation::SkipReplayed, "replayed:skip"),
    ] {
        assert_eq!(confirmation.to_unused_token(&BTreeSet::new()), expected);
        assert_eq!(confirmation.to_unused_token(&[expected.to_owned()].into()), format!("{expected}#2"));
    }
}
