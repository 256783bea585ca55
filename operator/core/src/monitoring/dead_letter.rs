//! Kafka records, and the decoding of the error headers that consumer frameworks add to dead letters.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;

/// Common suffixes of DLQ topic names: the standard's, Spring Kafka's since and before version 3.3, and variants of
/// them.
pub const DLQ_SUFFIXES: [&str; 12] = [
    ".dlq",
    "-dlt",
    ".DLT",
    "-dlq",
    ".dlt",
    "-DLT",
    ".DLQ",
    "-DLQ",
    ".deadletter",
    "-deadletter",
    ".dead-letter",
    "-dead-letter",
];

/// A Kafka record of any topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KafkaRecord {
    pub partition: i32,
    pub offset: i64,
    /// The record's timestamp, in milliseconds since the Unix epoch.
    pub timestamp_ms: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// The error details in a dead letter's headers. The serialized field names are part of the CLI's JSON output.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetterError {
    pub framework: Option<&'static str>,
    pub class: Option<String>,
    pub cause_class: Option<String>,
    pub message: Option<String>,
    pub stack_trace: Option<String>,
    pub original_topic: Option<String>,
    pub original_partition: Option<i64>,
    pub original_offset: Option<i64>,
    pub group: Option<String>,
    pub attempts: Option<i64>,
}

/// The header names that one framework uses.
struct HeaderFormat {
    framework: &'static str,
    /// The prefix of the error headers.
    prefix: &'static str,
    /// The suffixes of the headers with the exception class, the cause's class, the message and the stack trace. A
    /// suffix is empty if the framework has no such header.
    error_suffixes: [&'static str; 4],
    /// The prefix of the headers with the original topic, partition and offset.
    origin_prefix: &'static str,
    /// Numbers are big-endian integers, not decimal text.
    has_binary_numbers: bool,
}

const SPRING_ERROR_SUFFIXES: [&str; 4] = ["fqcn", "cause-fqcn", "message", "stacktrace"];
const SMALLRYE_ERROR_SUFFIXES: [&str; 4] = ["exception-class-name", "cause-class-name", "reason", "cause"];

const fn define_spring_format(prefix: &'static str, origin_prefix: &'static str) -> HeaderFormat {
    HeaderFormat {
        framework: "Spring Kafka",
        prefix,
        error_suffixes: SPRING_ERROR_SUFFIXES,
        origin_prefix,
        has_binary_numbers: true,
    }
}

const fn define_text_format(
    framework: &'static str,
    prefix: &'static str,
    error_suffixes: [&'static str; 4],
) -> HeaderFormat {
    HeaderFormat { framework, prefix, error_suffixes, origin_prefix: prefix, has_binary_numbers: false }
}

const HEADER_FORMATS: [HeaderFormat; 8] = [
    define_spring_format("kafka_exception-", "kafka_original-"),
    define_spring_format("kafka_key-exception-", "kafka_original-"),
    define_spring_format("kafka_dlt-exception-", "kafka_dlt-original-"),
    define_spring_format("kafka_dlt-key-exception-", "kafka_dlt-original-"),
    define_text_format(
        "Kafka Connect",
        "__connect.errors.",
        ["exception.class.name", "", "exception.message", "exception.stacktrace"],
    ),
    define_text_format("Kafka Streams", "__streams.errors.", ["exception", "", "message", "stacktrace"]),
    define_text_format("SmallRye", "dead-letter-", SMALLRYE_ERROR_SUFFIXES),
    define_text_format("SmallRye", "delayed-retry-", SMALLRYE_ERROR_SUFFIXES),
];

/// The headers that name a dead letter's original topic in formats whose other headers aren't decoded: those of share
/// groups and of Spring Cloud Stream.
const OTHER_ORIGIN_HEADERS: [&str; 2] = ["__dlq.errors.topic", "x-original-topic"];

/// The prefix of Spring Kafka's headers with the attempt count and the retry timestamps.
const SPRING_RETRY_PREFIX: &str = "retry_topic-";
const SPRING_GROUP_HEADER: &str = "kafka_dlt-original-consumer-group";

/// Whether `header` describes a failure. A replay removes such headers, because they would reduce the record's
/// remaining attempts or mislead its next consumer.
pub fn is_error_header(header: &str) -> bool {
    header.starts_with(SPRING_RETRY_PREFIX)
        || HEADER_FORMATS.iter().any(|header_format| header.starts_with(header_format.prefix))
}

/// Whether [`KafkaRecord::decode_error`] covers the content of `header`.
pub fn is_decoded_header(header: &str) -> bool {
    is_error_header(header)
        || header == SPRING_GROUP_HEADER
        || HEADER_FORMATS.iter().any(|header_format| header.starts_with(header_format.origin_prefix))
}

impl KafkaRecord {
    /// Returns the value of the last header named `prefix` + `suffix`. A header name can repeat, and the last is the
    /// newest.
    fn find_header(&self, prefix: &str, suffix: &str) -> Option<&[u8]> {
        let last_match =
            self.headers.iter().rfind(|(name, _)| !suffix.is_empty() && name.strip_prefix(prefix) == Some(suffix));
        last_match?.1.as_deref()
    }

    /// Decodes the error headers in the first format that matches. Every field is `None` if no format matches.
    pub fn decode_error(&self) -> DeadLetterError {
        let has_error = |header_format: &&HeaderFormat| {
            header_format.error_suffixes.iter().any(|suffix| self.find_header(header_format.prefix, suffix).is_some())
        };
        let Some(header_format) = HEADER_FORMATS.iter().find(has_error) else { return DeadLetterError::default() };
        let read_text =
            |prefix, suffix| self.find_header(prefix, suffix).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let read_number = |prefix, suffix| match header_format.has_binary_numbers {
            true => self
                .find_header(prefix, suffix)
                .filter(|bytes| bytes.len() <= 8)
                .map(|bytes| bytes.iter().fold(0, |accumulator, byte| accumulator << 8 | i64::from(*byte))),
            false => read_text(prefix, suffix)?.parse().ok(),
        };
        let [class, cause_class, message, stack_trace] =
            header_format.error_suffixes.map(|suffix| read_text(header_format.prefix, suffix));
        DeadLetterError {
            framework: Some(header_format.framework),
            class,
            cause_class,
            message,
            stack_trace,
            original_topic: read_text(header_format.origin_prefix, "topic"),
            original_partition: read_number(header_format.origin_prefix, "partition"),
            original_offset: read_number(header_format.origin_prefix, "offset"),
            group: read_text("", SPRING_GROUP_HEADER),
            // Spring Kafka writes the number of the next attempt.
            attempts: read_number(SPRING_RETRY_PREFIX, "attempts").map(|next| next.saturating_sub(1)),
        }
    }

    /// Every topic that a header names as the record's origin, in any format, the newest header first.
    pub fn list_original_topics(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let is_origin_header = |header: &str| {
            let prefix = header.strip_suffix("topic");
            OTHER_ORIGIN_HEADERS.contains(&header)
                || HEADER_FORMATS.iter().any(|header_format| Some(header_format.origin_prefix) == prefix)
        };
        let headers = self.headers.iter().rev().filter(move |(name, _)| is_origin_header(name));
        let values = headers.filter_map(|(_, value)| value.as_deref().filter(|value| !value.is_empty()));
        values.map(String::from_utf8_lossy)
    }

    /// Estimates the record's size in memory: its key, value and header values, plus 64 bytes for it and for each
    /// header.
    pub fn estimate_size_bytes(&self) -> usize {
        let bytes = [&self.key, &self.value].into_iter().chain(self.headers.iter().map(|(_, value)| value));
        bytes.flatten().map(Vec::len).sum::<usize>() + 64 * (1 + self.headers.len())
    }
}

impl DeadLetterError {
    /// The exception class to count this error under, or `unknown`. A value that isn't a class name could be personal
    /// data.
    pub fn class_name(&self) -> &str {
        let is_class_name = |name: &&str| {
            name.len() <= 300 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._$".contains(&byte))
        };
        self.cause_class.as_deref().or(self.class.as_deref()).filter(is_class_name).unwrap_or("unknown")
    }

    /// Whether `text` occurs in a class name, the message or the stack trace. Only the stack trace names nested causes.
    pub fn contains_text(&self, text: &str) -> bool {
        [&self.class, &self.cause_class, &self.message, &self.stack_trace]
            .into_iter()
            .flatten()
            .any(|field| field.contains(text))
    }
}

/// The record count for each exception class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorCounts(pub(crate) BTreeMap<String, i64>);

impl ErrorCounts {
    /// Once this many classes are counted, new classes are counted as `other`.
    const MAX_CLASS_COUNT: usize = 200;

    pub fn add(&mut self, error: &DeadLetterError) {
        let class_name = if self.0.len() < Self::MAX_CLASS_COUNT || self.0.contains_key(error.class_name()) {
            error.class_name()
        } else {
            "other"
        };
        match self.0.get_mut(class_name) {
            Some(count) => *count += 1,
            None => _ = self.0.insert(class_name.to_owned(), 1),
        }
    }

    /// Returns the counts in descending order.
    pub fn to_sorted_list(&self) -> Vec<weir_crds::ErrorCount> {
        let mut counts = Vec::from_iter(
            self.0.iter().map(|(class, records)| weir_crds::ErrorCount { class: class.clone(), records: *records }),
        );
        counts.sort_by_key(|count| std::cmp::Reverse(count.records));
        counts
    }
}
