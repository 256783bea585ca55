//! Generates random specs from a very small set of names, so that conflicts are frequent.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use serde_json::{Value, json};
use weir_core::domain::{Kind, ObjectId};

pub const NAMESPACES: [&str; 2] = ["a", "b"];
/// The last name is also a possible name of the first topic's dead-letter queue.
pub const TOPICS: [&str; 3] = ["x.made", "y.made", "x.made.failed"];
pub const ACCOUNTS: [&str; 3] = ["p", "q", "r"];

/// A principal that no manifest declares.
pub const UNDECLARED_READER: &str = "User:someone";

pub fn choose_one<T: Clone>(rng: &mut impl Rng, choices: &[T]) -> T {
    choices.choose(rng).expect("`choices` must not be empty").clone()
}

/// Generates the next spec of the object `id`: `previous_spec` with one field changed, or a new spec if that is `None`.
pub fn generate_next_spec(rng: &mut impl Rng, id: &ObjectId, previous_spec: Option<Value>) -> Value {
    let is_new = previous_spec.is_none();
    let mut spec = previous_spec.unwrap_or_else(|| match id.kind {
        Kind::EventSubscription => {
            let account = choose_one(rng, &ACCOUNTS);
            let topic = choose_one(rng, &[TOPICS[0], TOPICS[0], TOPICS[1]]);
            json!({"topic": topic, "serviceAccount": account, "group": format!("{account}-{}", choose_one(rng, &[1, 3, 3]))})
        }
        Kind::KafkaAccount => json!({"serviceAccount": choose_one(rng, &ACCOUNTS[..2])}),
        Kind::EventStream => generate_stream(rng, usize::from(id.name == "t")),
Kind::KafkaCluster | Kind::StreamPolicy | Kind::DeadLetterReplay => panic!("no spec generator for the {id}"),
    });
    match id.kind {
        Kind::EventStream => edit_stream(rng, &mut spec),
        Kind::EventSubscription | Kind::KafkaAccount if is_new && rng.random_bool(0.6) => {}
        Kind::EventSubscription => edit_subscription(rng, &mut spec),
        Kind::KafkaAccount => edit_account(rng, &mut spec),
        Kind::KafkaCluster | Kind::StreamPolicy | Kind::DeadLetterReplay => panic!("no spec generator for the {id}"),
    }
    spec
}

fn edit_subscription(rng: &mut impl Rng, spec: &mut Value) {
    let custom_retry = json!({"delays": ["3m", "10m"], "retrySuffix": ".r{index}", "deadLetterSuffix": ".dlq"});
    let (field, value) = match rng.random_range(0..6) {
        5 => ("serviceAccount", json!(choose_one(rng, &ACCOUNTS))),
        0 => ("retry", choose_one(rng, &[json!({}), json!({"delays": ["2m", "10m"]}), custom_retry])),
        1 => ("retryChain", json!(choose_one(rng, &["Own", "Own", "None", "Stream"]))),
        2 => ("concurrency", json!(rng.random_range(1..3))),
        3 => ("adopt", json!(rng.random_bool(0.5))),
        _ => ("deletionPolicy", json!(choose_one(rng, &["Retain", "Delete", "Delete"]))),
    };
    spec[field] = value;
}

fn edit_account(rng: &mut impl Rng, spec: &mut Value) {
    let (field, value) = match rng.random_range(0..11) {
        8.. => (
            "quotas",
            choose_one(
                rng,
                &[
                    json!({}),
                    json!({"producerByteRate": 1_000}),
                    json!({"producerByteRate": 2_000, "consumerByteRate": 500}),
                ],
            ),
        ),
        0..3 => ("passwordVersion", json!(rng.random_range(1..4))),
        3 | 4 => ("secretName", json!(choose_one(rng, &["s-kafka", "t-kafka", "other"]))),
        _ => ("adopt", json!(rng.random_bool(0.8))),
    };
    spec[field] = value;
}

fn generate_subscribers(rng: &mut impl Rng) -> Value {
    // The last list has a misspelled entry.
    let choices: [&[&str]; 8] =
        [&[], &["*"], &["*"], &["a", "b"], &["b"], &["b/p", "b/q"], &["b/p", "b/r"], &["b/P", "b/q"]];
    json!(choose_one(rng, &choices))
}

/// Generates a stream spec. Most use `TOPICS[preferred_topic_index]`, because otherwise conflicts would keep nearly all
/// streams from becoming Ready.
fn generate_stream(rng: &mut impl Rng, preferred_topic_index: usize) -> Value {
    let topic = if rng.random_bool(0.6) { TOPICS[preferred_topic_index] } else { choose_one(rng, &TOPICS) };
    let mut spec = json!({
        "topic": topic,
        "key": "id",
        "partitions": 1,
        "producers": generate_producers(rng),
        "consumers": generate_consumers(rng),
        "subscribers": generate_subscribers(rng),
    });
    for _ in 0..rng.random_range(0..3) {
        edit_stream(rng, &mut spec);
    }
    spec
}

/// Changes one field of `spec`. Some results violate a rule, and the broker rejects the config `acme.tier`.
fn edit_stream(rng: &mut impl Rng, spec: &mut Value) {
    let (field, value) = match rng.random_range(0..19) {
        0 | 1 => ("retention", json!(choose_one(rng, &["1d", "7d", "30d", "forever"]))),
        2 => ("partitions", json!(rng.random_range(1..4))),
        3 => ("producers", generate_producers(rng)),
        4..=6 => ("consumers", generate_consumers(rng)),
        7 | 8 => (
            "retry",
            choose_one(rng, &[json!({}), json!({"delays": ["2m", "10m"]}), json!({"deadLetterSuffix": ".failed"})]),
        ),
        9 => ("type", json!(choose_one(rng, &["Event", "Event", "State", "Technical"]))),
        10 => (
            "config",
            choose_one(
                rng,
                &[json!({}), json!({"retention.bytes": 1000}), json!({"segment.ms": 5000}), json!({"acme.tier": 1})],
            ),
        ),
        11 | 12 => ("deletionPolicy", json!(choose_one(rng, &["Retain", "Delete", "Delete"]))),
        13 => ("adopt", json!(rng.random_bool(0.7))),
        14 => ("suspend", json!(rng.random_bool(0.4))),
        15 | 16 => ("subscribers", generate_subscribers(rng)),
        17 => ("pii", json!(rng.random_bool(0.7))),
        _ => ("key", choose_one(rng, &[json!("id"), json!("id"), json!("")])),
    };
    spec[field] = value;
}

fn generate_accounts(rng: &mut impl Rng) -> Vec<&'static str> {
    let mut accounts = ACCOUNTS.to_vec();
    if rng.random_bool(0.3) {
        accounts.shuffle(rng);
    }
    accounts.truncate(rng.random_range(0..3));
    accounts
}

fn generate_producers(rng: &mut impl Rng) -> Value {
    generate_accounts(rng)
        .into_iter()
        .map(|account| json!({"serviceAccount": account, "transactional": rng.random_bool(0.2)}))
        .collect()
}

fn generate_consumers(rng: &mut impl Rng) -> Value {
    let accounts = generate_accounts(rng);
    let generate_consumer = |account: &str| {
        let group_index = choose_one(rng, &[1, 1, 2]);
        let mut consumer = json!({"serviceAccount": account, "group": format!("{account}-{group_index}")});
        match rng.random_range(0..30) {
            0..9 => consumer["namespace"] = json!(NAMESPACES[0]),
            // A misspelled service account.
            9 => consumer["serviceAccount"] = json!(account.to_uppercase()),
            16..22 => consumer["previousGroup"] = json!(format!("{account}-{}", 3 - group_index)),
            10..16 => consumer["retryChain"] = json!(choose_one(rng, &["Own", "Own", "None", "Stream"])),
            _ => {}
        }
        consumer
    };
    accounts.into_iter().map(generate_consumer).collect()
}
