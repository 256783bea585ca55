//! The limits on how one team's manifest can affect another team's resources.

use std::sync::Arc;

use weir_core::domain::{Kind, ObjectId, ReconcileKey};
use weir_core::ledger::{LedgerEntry, OwnershipRecord};
use weir_core::plan::Plan;
use weir_core::reconcile::ObjectResult;
use weir_core::status::{ObjectStatusInput, build_object_status};
use weir_core::validation::parse;
use weir_core::validation::validate_object;

use crate::support::*;

fn declare_stream(fixture: &mut Fixture, namespace: &str, overrides: &str) -> ReconcileKey {
    let object = build_stream(overrides);
    let (id, spec) = (ObjectId { namespace: namespace.into(), ..object.manifest.id }, object.spec.unwrap());
    let record =
        OwnershipRecord::from_desired_state(id, spec.clone(), fixture.context().build_desired_state(&spec, namespace));
    fixture.ownership_index.apply_entry(LedgerEntry::Record(object.key.clone(), Some(Arc::new(record))));
    object.key
}

#[test]
fn a_stream_in_another_namespace_cannot_claim_a_namespaces_transactional_ids() {
    let own_stream = build_stream("producers: [{serviceAccount: api, transactional: true}]");
    for (namespace, is_conflict_expected) in [("other", false), ("orders", true)] {
        let mut fixture = Fixture::new();
        let producer = "{namespace: orders, serviceAccount: api.x, transactional: true}";
        declare_stream(&mut fixture, namespace, &format!("topic: other.made, producers: [{producer}]"));
        let desired = fixture.context().build_desired_state(own_stream.spec.as_ref().unwrap(), "orders");
        assert_eq!(fixture.ownership_index.find_collision(&own_stream.key, &desired).is_some(), is_conflict_expected);
    }
}

#[test]
fn a_subscription_chain_inherits_max_message_bytes_and_cannot_collide_with_the_streams_topic_names() {
    let mut fixture = Fixture::new();
    let key = declare_stream(&mut fixture, "orders", "subscribers: ['*']");
    let mut record = OwnershipRecord::clone(fixture.ownership_index.get(&key).unwrap());
    record.topics.get_mut("orders.confirmed").unwrap().max_message_bytes = Some(10 << 20);
    fixture.ownership_index.apply_entry(LedgerEntry::Record(key, Some(Arc::new(record))));
    let build_subscription = |retry: Value| {
        let spec = json!({"topic": "orders.confirmed", "serviceAccount": "retry", "group": "retry-5", "retry": retry});
        parse::parse_object(build_manifest(Kind::EventSubscription, &spec))
    };
    let desired = fixture.context().build_desired_state(&build_subscription(Value::Null).spec.unwrap(), "orders");
    assert_eq!(desired.topics[0].config["max.message.bytes"], ((10 << 20) + (256 << 10)).to_string());
    let validation = validate_object(&build_subscription(json!({"deadLetterSuffix": "m"})), None, fixture.context());
    assert!(
        summarize_findings(&validation.findings).contains("WEIR-KAFKA retry.deadLetterSuffix"),
        "{:?}",
        validation.findings
    );
}

#[test]
fn an_account_keeps_its_mechanism_until_its_password_changes() {
    use weir_crds::Mechanism::{ScramSha256, ScramSha512};
    let mut fixture = Fixture::new();
    let build_account = |version: i64| {
        parse::parse_object(build_manifest(
            Kind::KafkaAccount,
            &json!({"serviceAccount": "api", "passwordVersion": version}),
        ))
    };
    let build_desired = |fixture: &Fixture, version| {
        fixture.context().build_desired_state(&build_account(version).spec.unwrap(), "orders")
    };
    let mut record = OwnershipRecord::from_desired_state(
        build_account(1).manifest.id,
        build_account(1).spec.unwrap(),
        build_desired(&fixture, 1),
    );
    let owned = record.credential.as_mut().unwrap();
    (owned.credential.mechanism, owned.password_fingerprint) =
        (ScramSha256, Some(weir_core::domain::PasswordFingerprint(1)));
    fixture.ownership_index.apply_entry(LedgerEntry::Record(build_account(1).key, Some(Arc::new(record))));
    assert_eq!(
        [1, 2].map(|version| build_desired(&fixture, version).credential.unwrap().0.mechanism),
        [ScramSha256, ScramSha512]
    );
}

#[test]
fn acl_count_omits_the_acls_of_a_retry_topic_that_a_subscription_owns() {
    let mut fixture = Fixture::new();
    let overrides = "retry: {delays: []}, consumers: [{serviceAccount: api, group: api-mail}]";
    let (object, key) = (Arc::new(build_stream(overrides)), declare_stream(&mut fixture, "orders", overrides));
    let get_acl_count = |fixture: &Fixture| {
        let result =
            ObjectResult { object: object.clone(), validation: Default::default(), block_reason: None, is_owner: true };
        let record = fixture.ownership_index.get(&key).map(Arc::as_ref);
        let input = ObjectStatusInput { plan: &Plan::unchanged(record), failures: &[], health_issues: None, record };
        build_object_status(&result, &input, &Default::default(), fixture.context()).acl_count.unwrap()
    };
    let full_count = get_acl_count(&fixture);

    let mut stream = OwnershipRecord::clone(fixture.ownership_index.get(&key).unwrap());
    let (dlq_name, mut dlq) = stream.topics.pop_last().unwrap();
    assert!(dlq.consumer.take().is_some(), "{dlq_name} must be the consumer's DLQ");
    let spec = json!({"topic": "orders.confirmed", "serviceAccount": "other", "group": "other-mail"});
    let subscription = parse::parse_object(build_manifest(Kind::EventSubscription, &spec));
    let mut record = OwnershipRecord::empty(subscription.manifest.id, subscription.spec.unwrap());
    record.topics.insert(dlq_name, dlq);
    fixture.ownership_index.apply_entry(LedgerEntry::Record(key.clone(), Some(Arc::new(stream))));
    fixture.ownership_index.apply_entry(LedgerEntry::Record(subscription.key, Some(Arc::new(record))));
    assert_eq!(get_acl_count(&fixture), full_count - 2, "Read and Write on the DLQ are not granted");
}
