//! The topics and consumer groups of the retry chains that a stream's spec declares.

use weir_core::desired::build_desired_state;
use weir_core::domain::DesiredState;

use crate::support::*;

fn build_desired_stream(overrides: &str) -> DesiredState {
    build_desired_state(&build_stream(overrides).spec.unwrap(), "orders", &Fixture::new().cluster, &Default::default())
}

/// Formats each topic of the retry chains as `<suffix>:<consumer group>`, where the suffix follows the main topic's
/// name.
fn format_chain_topics(overrides: &str) -> String {
    let format_topic = |topic: &weir_core::domain::DesiredTopic| {
        format!(
            "{}:{}",
            &topic.name["orders.confirmed".len()..],
            topic.consumer.as_ref().map_or("", |consumer| &consumer.retry_group)
        )
    };
    build_desired_stream(overrides).topics[1..].iter().map(format_topic).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_retry_chain_of_a_consumer_depends_on_its_index_and_its_fields() {
    let (first, second) = ("serviceAccount: a, group: a-1", "serviceAccount: b, group: b-1");
    let single_delay = "retry: {delays: [60s]}";
    for (overrides, expected) in [
        (single_delay.to_owned(), ".retry-1m: .dlq:"),
        (
            format!("{single_delay}, consumers: [{{{first}}}, {{{second}}}]"),
            ".retry-1m:a-1.retry-1m .dlq:a-1.dlq .b-1.retry-1m:b-1.retry-1m .b-1.dlq:b-1.dlq",
        ),
        (
            format!("{single_delay}, consumers: [{{{first}, retryChain: None}}, {{{second}}}]"),
            ".retry-1m:b-1.retry-1m .dlq:b-1.dlq",
        ),
        (
            format!("{single_delay}, consumers: [{{{first}, streamsApplication: true}}, {{{second}}}]"),
            ".retry-1m:b-1.retry-1m .dlq:b-1.dlq .a-1.dlq:a-1.dlq",
        ),
        (
            format!("{single_delay}, consumers: [{{{first}, retry: {{delays: [5s]}}}}]"),
            ".retry-1m: .dlq: .a-1.retry-5s:a-1.retry-5s .a-1.dlq:a-1.dlq",
        ),
        (format!("ordering: Strict, consumers: [{{{first}}}]"), ""),
        (format!("type: State, retry: {{delays: []}}, consumers: [{{{first}}}]"), ".dlq:a-1.dlq"),
        (
            format!("retry: {{retrySuffix: '-retry-{{millis}}', deadLetterSuffix: -dlt}}, consumers: [{{{first}}}]"),
            "-retry-60000:a-1-retry-60000 -retry-600000:a-1-retry-600000 -dlt:a-1-dlt",
        ),
        ("retry: {retrySuffix: '-retry-{index}'}".to_owned(), "-retry-0: -retry-1: .dlq:"),
    ] {
        assert_eq!(format_chain_topics(&overrides), expected, "{overrides}");
    }
}

#[test]
fn retry_chain_configs_derive_from_the_main_topic_and_never_enable_compaction() {
    let collect_config_values = |overrides: &str, key: &str| {
        Vec::from_iter(build_desired_stream(overrides).topics.iter().map(|topic| topic.config[key].clone()))
    };
    assert_eq!(collect_config_values("retention: 1h", "retention.ms"), ["3600000", "3600000", "6000000", "2592000000"]);
    assert_eq!(collect_config_values("retention: forever", "retention.ms"), ["-1"; 4]);
    assert_eq!(
        collect_config_values("config: {max.message.bytes: 1000}", "max.message.bytes"),
        ["1000", "263144", "263144", "263144"]
    );
    assert_eq!(collect_config_values("type: State, retry: {delays: []}", "cleanup.policy"), ["compact", "delete"]);
    assert_eq!(collect_config_values("type: State, retention: 7d", "cleanup.policy"), ["compact,delete"]);
}
