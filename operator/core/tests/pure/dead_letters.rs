//! Parsing the error headers of dead letters, and filtering them for a replay.

use weir_core::domain::text::escape_bytes;
use weir_core::monitoring::dead_letter::{KafkaRecord, is_error_header};

fn build_record(headers: &[(&str, &[u8])]) -> KafkaRecord {
    let headers = headers.iter().map(|(name, value)| (name.to_string(), Some(value.to_vec())));
    KafkaRecord { headers: headers.collect(), ..KafkaRecord::default() }
}

#[test]
fn the_error_headers_of_each_framework_parse_to_the_same_cause() {
    let (binary, digits) = (&300_i64.to_be_bytes()[..], &b"300"[..]);
    for (framework, [class, message, offset], offset_bytes) in [
        ("Spring Kafka", ["kafka_exception-fqcn", "kafka_exception-message", "kafka_original-offset"], binary),
        (
            "Spring Kafka",
            ["kafka_dlt-exception-fqcn", "kafka_dlt-exception-message", "kafka_dlt-original-offset"],
            binary,
        ),
        (
            "Kafka Connect",
            ["__connect.errors.exception.class.name", "__connect.errors.exception.message", "__connect.errors.offset"],
            digits,
        ),
        (
            "Kafka Streams",
            ["__streams.errors.exception", "__streams.errors.message", "__streams.errors.offset"],
            digits,
        ),
        ("SmallRye", ["dead-letter-exception-class-name", "dead-letter-reason", "dead-letter-offset"], digits),
    ] {
        let decoded_error =
            build_record(&[(class, b"Older"), (class, b"a.Failure"), (message, b"why"), (offset, offset_bytes)])
                .decode_error();
        assert_eq!(
            (
                decoded_error.framework,
                decoded_error.class_name(),
                decoded_error.message.as_deref(),
                decoded_error.original_offset
            ),
            (Some(framework), "a.Failure", Some("why"), Some(300))
        );
        assert!(is_error_header(class) && is_error_header(message) && !is_error_header("traceparent"));
    }
}

#[test]
fn only_class_names_are_counted_and_arbitrary_bytes_are_escaped_to_one_line() {
    assert_eq!(build_record(&[("kafka_exception-fqcn", b"ada@example.com")]).decode_error().class_name(), "unknown");
    let escaped = escape_bytes(b"a\x1b[2J\n\xff", 100);
    assert!(escaped.starts_with('a') && escaped.ends_with(r"\xff") && !escaped.contains(char::is_control), "{escaped}");
}

#[test]
fn the_last_original_topic_header_outside_the_retry_chains_identifies_the_source_topic() {
    use weir_core::jobs::replay::{ReplayRoute, ReplayTopic};
    let location = ReplayTopic { name: String::new(), id: String::new(), partition_count: 1 };
    let chain_topics = ["main.retry".to_owned()].into();
    let route = ReplayRoute {
        source: location.clone(),
        target: location,
        main_topic: "main".to_owned(),
        source_group: None,
        chain_topics,
    };
    let (spring, streams) = ("kafka_original-topic", "__streams.errors.topic");
    for (headers, expected) in [
        (&[][..], false),
        (&[(spring, "main"), (spring, "main.retry")], false),
        (&[(spring, "upstream"), (streams, "main")], false),
        (&[(streams, "")], false),
        (&[(spring, "other"), (spring, "main.retry")], true),
        (&[(spring, "main"), (streams, "other")], true),
        (&[("kafka_dlt-original-topic", "other")], true),
        (&[("__connect.errors.topic", "other")], true),
        (&[("dead-letter-topic", "other")], true),
        (&[("__dlq.errors.topic", "other")], true),
        (&[("x-original-topic", "other")], true),
    ] {
        let owned_headers = headers.iter().map(|(name, value)| (name.to_string(), Some(value.as_bytes().to_vec())));
        let record = KafkaRecord { headers: owned_headers.collect(), ..KafkaRecord::default() };
        assert_eq!(route.is_from_other_topic(&record), expected, "{headers:?}");
    }
}
