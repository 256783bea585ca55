//! Every later version of weir must decode what a released version has stored. Never edit a sample; add a new one.

use weir_core::domain::ReconcileKey;
use weir_core::jobs::replay::ReplayProgress;
use weir_core::ledger::OwnershipIndex;
use weir_core::ledger::{DeletionAction, LedgerEntry, LedgerOwner};

use crate::released_crds::read_released_crds;
use crate::support::*;

/// One ledger entry per line: the key, a tab, and the value.
const VERSION_1_SAMPLES: &str = concat!(
    include_str!("../data/ledger-v1.tsv"),
    include_str!("../data/ledger-v1-sharing.tsv"),
    include_str!("../data/ledger-v1-optional-keys.tsv"),
);
const VERSION_2_SAMPLES: &str = include_str!("../data/ledger-v2.tsv");
const REPLAY_SAMPLES: &[&str] = &[
    include_str!("../data/replay-v1.json"),
    include_str!("../data/replay-v1-optional-keys.json"),
    include_str!("../data/replay-v2.json"),
];

fn decode_samples() -> impl Iterator<Item = (&'static str, &'static str, LedgerEntry)> {
    VERSION_1_SAMPLES
        .lines()
        .chain(VERSION_2_SAMPLES.lines())
        .map(|line| line.split_once('\t').unwrap())
        .map(|(key, value)| (key, value, LedgerEntry::decode(key.as_bytes(), Some(value.as_bytes()))))
}

#[test]
fn each_ledger_sample_round_trips_with_the_same_keys_and_version() {
    for (key, value, entry) in decode_samples() {
        let (encoded_key, encoded) = entry.encode().unwrap_or_else(|_| panic!("{entry:?}"));
        assert_eq!(
            (encoded_key.as_str(), serde_json::from_slice::<Value>(&encoded.unwrap()).unwrap()),
            (key, serde_json::from_str(value).unwrap())
        );
    }
    let ledger: OwnershipIndex = decode_samples().map(|(.., entry)| entry).collect();
    assert_eq!(
        ledger.ledger_owner.as_ref().map(|owner| (owner.epoch, owner.cluster_name.as_str())),
        Some((2, "default"))
    );
    assert_eq!(
        ledger
            .get(&ReconcileKey::for_stream("orders.confirmed"))
            .map(|record| (record.topics.len(), record.granted_acls().count())),
        Some((4, 5))
    );
    let deletion_actions =
        Vec::from_iter(ledger.orphans().map(|(_, record)| &record.deletion.as_ref().unwrap().action));
    assert!(
        matches!(
            deletion_actions[..],
            [
                DeletionAction::Delete,
                DeletionAction::DeleteIfUnused(_),
                DeletionAction::Cancelled(_),
                DeletionAction::Retain
            ]
        ),
        "{deletion_actions:?}"
    );
}

#[test]
fn each_replay_sample_round_trips_with_the_same_keys_and_version() {
    for stored in REPLAY_SAMPLES {
        let encoded = ReplayProgress::decode(stored.as_bytes()).unwrap().encode().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&encoded).unwrap(), parse_yaml(stored));
    }
}

#[test]
fn the_key_of_a_replay_is_its_namespace_name_and_spec() {
    let progress = ReplayProgress::decode(REPLAY_SAMPLES[1].as_bytes()).unwrap();
    let expected = concat!(
        r#"orders/timeouts {"topic":"orders.confirmed","group":"billing-service-invoices","cluster":"default","#,
        r#""from":"2027-01-02T03:00:00Z","until":"2027-01-02T04:00:00Z","errorContains":"Timeout","#,
        r#""maxRecords":100,"recordsPerSecond":50,"dryRun":true,"target":"Main"}"#
    );
    assert_eq!(ReplayProgress::build_log_key(&progress.owner, &progress.spec), expected);
}

/// The paths of the properties of `schema` that none of `values` has.
fn find_missing_properties(schema: &Value, values: &[&Value], path: &str) -> Vec<String> {
    if schema["items"].is_object() {
        let items: Vec<&Value> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
        return find_missing_properties(&schema["items"], &items, path);
    }
    let mut missing = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let children: Vec<&Value> = values.iter().filter_map(|value| value.get(name)).collect();
        if children.is_empty() {
            missing.push(format!("{path}.{name}"));
        }
        missing.extend(find_missing_properties(property, &children, &format!("{path}.{name}")));
    }
    missing
}

#[test]
fn the_samples_contain_every_field_of_the_released_specs() {
    let records: Vec<Value> = decode_samples().map(|(_, value, _)| parse_yaml(value)).collect();
    let replays: Vec<Value> = REPLAY_SAMPLES.iter().map(|sample| parse_yaml(sample)).collect();
    for crd in read_released_crds() {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        let specs: Vec<&Value> = match kind {
            "KafkaCluster" | "StreamPolicy" => continue,
            "DeadLetterReplay" => replays.iter().map(|replay| &replay["spec"]).collect(),
            _ => records.iter().map(|record| &record["spec"][kind]).collect(),
        };
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert_eq!(find_missing_properties(schema, &specs, kind), [""; 0]);
    }
}

#[test]
fn an_invalid_entry_marks_its_key_undecodable_and_the_error_omits_its_value() {
    for value in [r#"{"version": 99}"#, r#"{"version": 1, "owner": "a-secret"}"#, "a-secret"] {
        let ledger = OwnershipIndex::from_iter([LedgerEntry::decode(b"topic/x", Some(value.as_bytes()))]);
        assert!(!ledger.undecodable_keys()[&ReconcileKey::for_stream("x")].contains("a-secret"));
    }
}

#[test]
fn the_first_owner_entry_with_the_highest_epoch_wins() {
    let build_owner_entry = |(epoch, nonce): (u32, &str)| {
        LedgerEntry::Owner(LedgerOwner {
            ledger_id: "l".into(),
            epoch,
            nonce: nonce.into(),
            cluster_name: "c".into(),
            kubernetes_id: "k".into(),
            is_rebuilt: false,
        })
    };
    assert_eq!(
        OwnershipIndex::from_iter([(1, "a"), (2, "b"), (2, "c"), (1, "d")].map(build_owner_entry))
            .ledger_owner
            .unwrap()
            .nonce,
        "b"
    );
}

/// Returns one copy of `value` for each struct in it, with an unknown key added to that struct. Maps and free-form
/// values are skipped, because they accept any key.
fn add_unknown_key(value: &Value) -> Vec<Value> {
    let mut variants = Vec::new();
    let mut pointers = vec![String::new()];
    while let Some(pointer) = pointers.pop() {
        let name = pointer.rsplit('/').next().unwrap();
        match value.pointer(&pointer).unwrap() {
            _ if [
                "config",
                "unmanagedConfig",
                "schema",
                "written",
                "committed",
                "errors",
                "userQuotas",
                "secretLabels",
                "secretAnnotations",
                "labels",
                "annotations",
            ]
            .contains(&name) => {}
            Value::Array(items) => pointers.extend((0..items.len()).map(|index| format!("{pointer}/{index}"))),
            Value::Object(fields) => {
                pointers.extend(fields.keys().map(|key| format!("{pointer}/{key}")));
                let mut variant = value.clone();
                variant.pointer_mut(&pointer).unwrap()["addedLater"] = json!(false);
                variants.push(variant);
            }
            _ => {}
        }
    }
    variants
}

#[test]
fn a_value_with_an_unknown_key_at_any_depth_is_not_decoded() {
    for (key, value, _) in decode_samples() {
        for variant in add_unknown_key(&parse_yaml(value)) {
            let entry = LedgerEntry::decode(key.as_bytes(), Some(variant.to_string().as_bytes()));
            assert!(matches!(entry, LedgerEntry::Undecodable { .. }), "{variant}");
        }
    }
    for variant in REPLAY_SAMPLES.iter().flat_map(|sample| add_unknown_key(&parse_yaml(sample))) {
        assert!(ReplayProgress::decode(variant.to_string().as_bytes()).is_err(), "{variant}");
    }
}

#[test]
fn an_entry_of_an_unknown_kind_is_not_decoded() {
    let (_, value, _) = decode_samples().find(|(key, ..)| *key == "topic/orders.audit").unwrap();
    for (key, value) in [("access/lake", value), ("topic/orders.audit", &value.replace("EventStream", "KafkaAccess"))] {
        assert!(
            matches!(LedgerEntry::decode(key.as_bytes(), Some(value.as_bytes())), LedgerEntry::Undecodable { .. }),
            "{key}"
        );
    }
}

#[test]
fn the_samples_contain_every_key_that_the_format_declares() {
    let samples = [VERSION_1_SAMPLES, VERSION_2_SAMPLES, &REPLAY_SAMPLES.concat()].concat();
    let mut key_count = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/storage_format")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for declaration in source.split("rename = \"").skip(1) {
            let key = declaration.split('"').next().unwrap();
            assert!(samples.contains(&format!("\"{key}\"")), "no sample has the key {key}");
            key_count += 1;
        }
    }
    assert!(key_count > 70, "{key_count}");
}

#[test]
fn reconcile_keys_round_trip_and_sort_bytewise_as_their_ledger_keys() {
    let texts = [
        "",
        "access/lake",
        "account/a",
        "account/a@b",
        "account/a-b@a",
        "confirmations",
        "subscription/a",
        "subscription/a/x",
        "subscription/a/x/y",
        "subscription/a.b/x",
        "subscription/a0-b/x",
        "topic",
        "topic/",
        "topic/a",
        "topic/a.b",
        "writer/1/n",
    ];
    for left in texts {
        let key = ReconcileKey::from_ledger_key(left);
        assert_eq!(key.to_string(), left);
        assert_eq!(ReconcileKey::subscription_range("a").contains(&key), left.starts_with("subscription/a/"), "{left}");
        for right in texts {
            assert_eq!(key.cmp(&ReconcileKey::from_ledger_key(right)), left.cmp(right), "{left} and {right}");
        }
    }
}

#[test]
fn each_valid_combination_of_state_keys_round_trips_and_no_other_is_decoded() {
    let time = json!("2027-01-02T10:00:00Z");
    // In each case the second key requires the first, and the remaining keys are independent.
    for (pointer, fields) in [
        ("/ending", vec![("revoked", json!(true)), ("expired", json!(true)), ("released", json!(true))]),
        ("/login", vec![("renewing", json!(true)), ("outdated", json!(17)), ("adopting", json!(true))]),
        ("/login", vec![("formerSecret", json!("a")), ("formerUntil", time)]),
        ("/topics/orders.confirmed", vec![("id", json!("a")), ("remaking", json!(true)), ("adopting", json!(true))]),
    ] {
        let mut samples = decode_samples().map(|(key, value, _)| (key, parse_yaml(value)));
        let (key, sample) = samples.find(|(_, value)| value.pointer(pointer).is_some()).unwrap();
        for mask in 0..1_u32 << fields.len() {
            let mut value = sample.clone();
            let object = value.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
            for (index, (name, field)) in fields.iter().enumerate() {
                if mask & (1 << index) == 0 {
                    object.remove(*name)
                } else {
                    object.insert((*name).to_owned(), field.clone())
                };
            }
            let entry = LedgerEntry::decode(key.as_bytes(), Some(value.to_string().as_bytes()));
            let encoded =
                entry.encode().ok().map(|(_, bytes)| serde_json::from_slice::<Value>(&bytes.unwrap()).unwrap());
            assert_eq!(encoded.as_ref(), (mask & 0b11 != 0b10).then_some(&value), "{value}");
        }
    }
}
