//! Rules for topic names and event type names.

use weir_crds::StreamType;

use super::example::{orders_stream, yaml};
use super::past_tense::is_past_tense;
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::ResolvedStream;
use crate::domain::Finding;
use crate::domain::syntax::{is_dns_label, is_version};
use crate::domain::text::{quote_value, split_words};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: "R-KFK-OBX-3",
        aliases: &[],
        title: "A topic name is lower-case segments separated by dots",
        rejects: "A topic name that is not two or more lower-case segments separated by dots (a segment may contain \
                  hyphens), or that has the suffix of a retry topic or a dead-letter queue.",
        rationale: "A uniform naming scheme makes topics easy to find, and lets a prefix identify the owner. Kafka treats \
                 `.` and `_` as the same character when it checks for collisions, so names that mix them can collide.",
        is_waivable: true,
        example: RuleExample::for_stream(
            yaml!("topic: Orders_Confirmed" "key: orderId" "partitions: 6"),
            orders_stream!(),
        ),
        checks: &[RuleCheck::Stream(check_topic_segments)],
    },
    Rule {
        id: "R-KFK-EVT-1",
        aliases: &["R-KFK-EVT-X1"],
        title: "An event is named in the past tense",
        rejects: "An Event stream or an event type that isn't named in the past tense. Irregular and phrasal verbs are \
                  accepted (`orders.paid`, `users.signed-up`). A topic for a whole aggregate (`order-service.order`) \
                  is accepted if it lists `events`.",
        rationale: "An event reports what has happened. A name such as `orders.confirm` reads as a command, and couples \
                 the producer to what its consumers do.",
        is_waivable: true,
        example: RuleExample::for_stream(
            yaml!("topic: orders.confirm" "key: orderId" "partitions: 6"),
            orders_stream!(),
        ),
        checks: &[RuleCheck::Stream(check_past_tense)],
    },
    Rule {
        id: "WEIR-TOPIC-VERSION",
        aliases: &[],
        title: "The version is in the event type, not the topic name",
        rejects: "A version such as `v2` in the topic name.",
        rationale: "The records of one key would be split across two topics, which breaks per-key ordering.",
        is_waivable: true,
        example: RuleExample::for_stream(
            yaml!("topic: orders.confirmed.v2" "key: orderId" "partitions: 6"),
            orders_stream!("events:" "  - type: order.confirmed.v2"),
        ),
        checks: &[RuleCheck::Stream(check_topic_unversioned)],
    },
];

fn check_topic_segments(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let topic = &stream.spec.topic;
    let min_segment_count = context.reconcile_context.policy.limits.min_topic_segments;
    let is_valid =
        |name: &str| name.split('.').all(is_dns_label) && name.split('.').count() as i32 >= min_segment_count;
    if !is_valid(topic) {
        let hyphenated = topic.split('.').map(|segment| split_words(segment).join("-")).collect::<Vec<_>>().join(".");
        let suggestion = [hyphenated, split_words(topic).join(".")].into_iter().find(|name| is_valid(name));
        let fix = suggestion
            .map_or("use a name such as `orders.confirmed`".to_owned(), |name| format!("use {}", quote_value(name)));
        let topic = quote_value(topic);
        let problem = format!("{topic} must be {min_segment_count} or more lower-case segments separated by dots");
        findings.push(Finding::new("spec.topic", problem, fix).with_subject(format!("segments {topic}")));
    } else if has_chain_suffix(topic, stream.stream_type) {
        let topic = quote_value(topic);
        let problem = format!("{topic} has the suffix of a retry topic or a dead-letter queue");
        let fix = "declare the main topic; weir derives the others from its `retry`";
        findings.push(Finding::new("spec.topic", problem, fix).with_subject(format!("suffix {topic}")));
    }
}

/// Whether `topic` ends with a suffix such as `.dlq`, `-dlt`, `.retry`, `.retry-1m` or `-retry-60000`. A Command stream
/// may end with `retry` as its verb, as in `payments.retry`.
fn has_chain_suffix(topic: &str, stream_type: StreamType) -> bool {
    let mut reversed_words = topic.rsplit(['.', '-']).peekable();
    let mut has_delay = false;
    while reversed_words.next_if(|word| word.starts_with(|character: char| character.is_ascii_digit())).is_some() {
        has_delay = true;
    }
    match reversed_words.next() {
        Some("retry") => has_delay || stream_type != StreamType::Command,
        Some("dlq" | "dlt") => !has_delay,
        _ => false,
    }
}

fn check_past_tense(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let spec = stream.spec;
    if stream.stream_type != StreamType::Event || has_chain_suffix(&spec.topic, stream.stream_type) {
        return;
    }
    let extra_words = &context.reconcile_context.policy.limits.past_tense_words;
    let is_event_name = |name: &str| is_past_tense(&split_last_segment(name), extra_words);
    let build_finding = |field: &str, name: &str, fix: &str| {
        let name = quote_value(name);
        Finding::new(field, format!("{name} is not in the past tense"), fix).with_subject(name)
    };
    if spec.events.is_empty() && !is_event_name(&spec.topic) {
        let fix = "name what has happened, as in `orders.confirmed`; or list the aggregate's `events`; or, if the \
                   records are not events, set `type` to Command, State or Technical";
        findings.push(build_finding("spec.topic", &spec.topic, fix));
    }
    for (index, event) in spec.events.iter().enumerate().filter(|(_, event)| !is_event_name(&event.name)) {
        let fix = "name what has happened, as in `order.confirmed.v1`";
        findings.push(build_finding(&format!("spec.events[{index}].type"), &event.name, fix));
    }
}

/// The words, other than versions, of the last dot-separated segment of `name` that has any.
fn split_last_segment(name: &str) -> Vec<String> {
    name.rsplit('.')
        .map(|segment| split_words(segment).into_iter().filter(|word| !is_version(word)).collect::<Vec<_>>())
        .find(|segment_words| !segment_words.is_empty())
        .unwrap_or_default()
}

fn check_topic_unversioned(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if let Some(version) = stream.spec.topic.split(['.', '-', '_']).find(|word| is_version(word)) {
        let topic = quote_value(&stream.spec.topic);
        let problem = format!("{topic} contains a version");
        let fix = format!("remove it, and end the event type in `events` with `.{}`", version.to_lowercase());
        findings.push(Finding::new("spec.topic", problem, fix).with_subject(topic));
    }
}
