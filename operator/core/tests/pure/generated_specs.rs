//! A property test with random specs that are generated from the CRD schemas, with edge-case values in every field.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use weir_core::desired::build_desired_state;
use weir_core::domain::syntax::is_kafka_name;
use weir_core::domain::{FindingLevel, Kind, normalize_topic_name};
use weir_core::engine::cluster_config_cache::validate_policy_manifest;
use weir_core::validation::parse;
use weir_core::validation::rules::compile_policy;
use weir_core::validation::schema_check;
use weir_core::validation::{PreviousSpec, validate_cluster, validate_object};

use crate::support::*;

const EDGE_CASE_STRINGS: &[&str] = &[
    "",
    " ",
    "*",
    ".",
    "..",
    "-",
    "_",
    "a",
    "a-1",
    "a-1.dlq",
    "a.b",
    "a/b",
    "ü",
    "\0",
    "\u{1b}[2J\n",
    "💥.done",
    "{delay}",
    "{namespace}",
    "User:{name}.{namespace}",
    "User:*",
    "1m",
    "0s",
    "7d",
    "1M",
    "forever",
    "292471208y",
    "9223372036854775807ms",
    "-1",
    "16Ei",
    "2027-06-30",
    "9999-12-31",
    "orders.confirmed",
    "v1",
    "x.v1",
    "R-KFK-EVT-1",
    "has(object.spec.key)",
    "object.spec.partitions / 0 == 1",
    "k:1",
    "#",
    "#/$defs/a",
    "max.message.bytes",
    "segment.ms",
];
const EDGE_CASE_INTEGERS: &[i64] = &[1, 1, 2, 3, 6, 0, -1, 9_901, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];

fn generate_value(schema: &Value, rng: &mut SmallRng, depth: usize) -> Value {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.choose(rng).unwrap().clone();
    }
    let kind = schema["type"].as_str().unwrap_or_else(|| {
        ["string", "integer", "boolean", "array", "object"][rng.random_range(0..if depth > 6 { 3 } else { 5 })]
    });
    match (kind, schema["properties"].as_object()) {
        ("string", _) if rng.random_bool(0.02) => json!("é".repeat(rng.random_range(100..140))),
        ("string", _) => json!(EDGE_CASE_STRINGS.choose(rng)),
        ("integer", _) => json!(
            EDGE_CASE_INTEGERS
                .iter()
                .filter(|integer| schema["format"] != "int32" || i32::try_from(**integer).is_ok())
                .collect::<Vec<_>>()
                .choose(rng)
        ),
        ("boolean", _) => json!(rng.random::<bool>()),
        ("array", _) => (0..rng.random_range(0..4)).map(|_| generate_value(&schema["items"], rng, depth + 1)).collect(),
        (_, Some(fields)) => {
            let is_required =
                |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let chosen: Vec<_> = fields.iter().filter(|(name, _)| is_required(name) || rng.random_bool(0.25)).collect();
            chosen.into_iter().map(|(name, field)| (name.clone(), generate_value(field, rng, depth + 1))).collect()
        }
        (_, None) => {
            let keys =
                [EDGE_CASE_STRINGS, &["properties", "items", "$ref", "type", "allOf", "$defs"].repeat(6)].concat();
            (0..rng.random_range(0..3))
                .map(|_| {
                    (
                        keys.choose(rng).unwrap().to_string(),
                        generate_value(&schema["additionalProperties"], rng, depth + 1),
                    )
                })
                .collect()
        }
    }
}

#[test]
fn validation_never_panics_messages_have_no_control_characters_and_accepted_specs_have_legal_names() {
    let mut accepted_count = 0;
    for seed in 0..20_000 {
        let (rng, mut fixture) = (&mut SmallRng::seed_from_u64(seed), Fixture::new());
        let mut generate_manifest = |kind: Kind| {
            build_manifest(kind, &generate_value(weir_core::domain::crd_schema::get_spec_schema(kind), rng, 0))
        };
        let (policy, cluster, previous, mut stream) = (
            generate_manifest(Kind::StreamPolicy),
            generate_manifest(Kind::KafkaCluster),
            generate_manifest(Kind::EventStream),
            generate_manifest(Kind::EventStream),
        );
        if seed % 2 == 0 {
            let mut valid_spec: Value = serde_json::from_str(&stream.spec).unwrap();
            (valid_spec["topic"], valid_spec["key"], valid_spec["partitions"]) =
                (json!("orders.confirmed"), json!("id"), json!(3));
            stream.spec = valid_spec.to_string().into();
        }
        let (mut result, accepted_policy) = validate_policy_manifest(&policy);
        fixture.policy = compile_policy(accepted_policy.unwrap_or_default());
        if let Ok(spec) = parse::parse_spec(&cluster) {
            result.findings.extend(validate_cluster(&cluster, &spec, None, &fixture.policy, fixture.now).findings);
        }
        let (object, previous) = (parse::parse_object(stream), parse::parse_object(previous).spec.ok());
        let create_result = validate_object(&object, None, fixture.context());
        result.findings.extend(
            validate_object(
                &object,
                previous.map(|spec| PreviousSpec::from_spec(spec, &fixture.cluster)).as_ref(),
                fixture.context(),
            )
            .findings,
        );
        schema_check::check_value(
            &mut generate_value(&Value::Null, rng, 0),
            weir_core::domain::crd_schema::get_spec_schema(Kind::EventStream),
            "spec",
            &mut result.findings,
        );
        assert!(!result.findings.iter().any(|finding| finding.to_string().contains(char::is_control)), "seed {seed}");

        let Ok(spec) = &object.spec else { continue };
        let no_op_result =
            validate_object(&object, Some(&PreviousSpec::from_spec(spec.clone(), &fixture.cluster)), fixture.context());
        assert_eq!(
            no_op_result.filter_by_level(FindingLevel::Error).next(),
            None,
            "seed {seed}: an update with an unchanged spec must have no errors"
        );
        if !create_result.is_rejected() {
            accepted_count += 1;
            let desired = build_desired_state(spec, "orders", &fixture.cluster, &fixture.ownership_index);
            let names = std::collections::BTreeSet::from_iter(
                desired.topics.iter().map(|topic| normalize_topic_name(&topic.name)),
            );
            assert!(
                names.len() == desired.topics.len()
                    && names.iter().all(|name| is_kafka_name(name) && name.len() <= 249),
                "seed {seed}"
            );
            assert!(
                desired.acls.iter().all(|acl| is_kafka_name(&acl.resource.name) && !acl.principal.contains('*')),
                "seed {seed}"
            );
        }
    }
    assert!(accepted_count > 200, "only {accepted_count} specs passed validation; expected more than 200");
}
