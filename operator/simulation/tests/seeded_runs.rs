//! Runs the contract suite against the fake Kafka, and the simulation for a fixed range of seeds.

#[test]
fn the_fake_kafka_passes_the_contract_suite() {
    weir_simulation::contract::check_contract(&mut weir_simulation::FakeKafka::default());
}

#[test]
fn every_invariant_holds_for_thousands_of_seeds() {
    let coverage = weir_simulation::run_seeds(0..5_000).unwrap_or_else(|trace| panic!("{trace}"));
    let outcomes = [
        "Reconciled",
        "Conflict",
        "ChangeHeld",
        "StandardViolated",
        "Suspended",
        "KafkaRefused",
        "topic deleted",
        "NotPermitted",
        "StreamNotReady",
        "Ready EventSubscription",
        "Ready KafkaAccount",
        "the broker rejects",
        "the broker ignores",
        "overrides the declared ACL",
        "can read the personal data",
        "keeps the ACLs",
        "client on old names",
        "RenamingGroup",
        "offsets copied",
        "quotas altered",
    ];
    let faults = ["crash", "lost response", "stale read", "failed ledger write", "topic or ACL drift"];
    let confirmations = [
        "retention",
        "retention.bytes",
        "cleanup",
        "dlq",
        "partitions",
        "retire",
        "group",
        "readers",
        "chain",
        "acls",
        "lost",
        "revoke",
        "delete",
        "release",
        "adopt",
        "password",
    ];
    for counter in outcomes
        .into_iter()
        .chain(faults)
        .map(str::to_owned)
        .chain(confirmations.map(|counter| format!("confirmed {counter}")))
    {
        assert!(coverage.contains_key(&counter), "no seed incremented the coverage counter `{counter}`");
    }
}
