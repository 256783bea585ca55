//! Resolves retry chains: assigns a chain to each consumer, and derives the names of its topics and consumer groups.

use weir_crds::{Consumer, DurationString, Retry, RetryChainKind};

use super::stream::{DAY_MS, Grantee, ResolvedStream, parse_millis};
use crate::config::cluster::Cluster;
use crate::domain::topic_config::max_limit;

const DEFAULT_DELAYS_MS: [i64; 2] = [60_000, 600_000];
pub const DEFAULT_RETRY_SUFFIX: &str = ".retry-{delay}";
pub const DEFAULT_DLQ_SUFFIX: &str = ".dlq";
/// The maximum number of `delays`. Validation rejects more, and no names are derived for them, so that the cost of
/// resolving a spec is linear in its size.
pub const MAX_RETRY_TOPICS: usize = 10;

/// A retry chain with defaults applied and topic names derived.
#[derive(Clone, Debug)]
pub struct ResolvedChain {
    pub kind: RetryChainKind,
    /// The manifest field that configures the chain, such as `spec.retry`.
    pub field_path: String,
    /// The retry topics in order, followed by the DLQ.
    pub topics: Vec<ChainTopic>,
    pub attempt_count: i32,
    pub dlq_retention_ms: i64,
    pub is_dlq_retention_declared: bool,
    pub keeps_settings: bool,
}

/// A retry topic or the DLQ of a chain.
#[derive(Clone, Debug)]
pub struct ChainTopic {
    pub name: String,
    /// The suffix of the topic's name and of its consumer group's name.
    pub suffix: String,
    /// `None` for the DLQ.
    pub delay_ms: Option<i64>,
}

/// A consumer with its principal and retry chain resolved.
#[derive(Clone, Debug)]
pub struct ResolvedConsumer<'a> {
    pub spec: &'a Consumer,
    pub grantee: Grantee,
    /// Empty if the manifest has no `group`, which validation rejects.
    pub group: &'a str,
    pub chain: Option<ResolvedChain>,
}

impl ResolvedChain {
    /// The name of the DLQ topic, which uniquely identifies the chain.
    pub fn dlq_topic(&self) -> &str {
        self.topics.last().map_or("", |chain_topic| &chain_topic.name)
    }

    pub(super) fn for_stream(stream: &ResolvedStream<'_>) -> Option<Self> {
        let retry = stream.spec.retry.clone().unwrap_or_default();
        let enabled = retry.enabled.unwrap_or(stream.should_retry() || retry.delays.is_some());
        enabled.then(|| {
            Self::new(RetryChainKind::Stream, "spec.retry".to_owned(), stream.topic, &retry, stream.retention_ms)
        })
    }

    fn for_consumer(stream: &ResolvedStream<'_>, consumer: &Consumer, field_path: &str) -> Self {
        let stream_retry = stream.spec.retry.clone().unwrap_or_default();
        let consumer_retry = consumer.retry.clone().unwrap_or_default();
        let is_dlq_only = consumer.streams_application || stream.is_strictly_ordered;
        let consumer_delays = consumer_retry.delays.or(is_dlq_only.then(Vec::new));
        let retry = Retry {
            enabled: None,
            keep_settings: consumer_retry.keep_settings,
            attempts: consumer_retry.attempts.or(stream_retry.attempts.filter(|_| consumer_delays.is_none())),
            delays: consumer_delays.or(stream_retry.delays),
            dead_letter_retention: consumer_retry.dead_letter_retention.or(stream_retry.dead_letter_retention),
            retry_suffix: consumer_retry.retry_suffix.or(stream_retry.retry_suffix),
            dead_letter_suffix: consumer_retry.dead_letter_suffix.or(stream_retry.dead_letter_suffix),
        };
        let field_path = if consumer.retry.is_some() { format!("{field_path}.retry") } else { "spec.retry".to_owned() };
        let topic_prefix = format!("{}.{}", stream.topic, consumer.group.as_deref().unwrap_or_default());
        Self::new(RetryChainKind::Own, field_path, &topic_prefix, &retry, stream.retention_ms)
    }

    fn new(
        kind: RetryChainKind,
        field_path: String,
        topic_prefix: &str,
        retry: &Retry,
        main_retention_ms: i64,
    ) -> Self {
        let delays_ms: Vec<i64> = match &retry.delays {
            Some(delays) => delays
                .iter()
                .take(MAX_RETRY_TOPICS)
                .filter_map(|delay| delay.parse_millis().ok())
                .filter(|delay_ms| *delay_ms > 0)
                .collect(),
            None => DEFAULT_DELAYS_MS.to_vec(),
        };
        let pattern = retry.retry_suffix.as_deref().unwrap_or(DEFAULT_RETRY_SUFFIX);
        let build_topic = |suffix: String, delay_ms: Option<i64>| ChainTopic {
            name: format!("{topic_prefix}{suffix}"),
            suffix,
            delay_ms,
        };
        let retry_topics = delays_ms
            .iter()
            .enumerate()
            .map(|(index, delay_ms)| build_topic(format_retry_suffix(pattern, index, *delay_ms), Some(*delay_ms)));
        let dlq_suffix = retry.dead_letter_suffix.clone().unwrap_or_else(|| DEFAULT_DLQ_SUFFIX.to_owned());
        Self {
            kind,
            field_path,
            topics: retry_topics.chain([build_topic(dlq_suffix, None)]).collect(),
            keeps_settings: retry.keep_settings,
            attempt_count: retry.attempts.unwrap_or(delays_ms.len() as i32 + 1),
            is_dlq_retention_declared: retry.dead_letter_retention.is_some(),
            dlq_retention_ms: parse_millis(retry.dead_letter_retention.as_ref())
                .unwrap_or(max_limit(30 * DAY_MS, main_retention_ms)),
        }
    }

    pub fn delays_ms(&self) -> impl Iterator<Item = i64> {
        self.topics.iter().filter_map(|chain_topic| chain_topic.delay_ms)
    }

    pub fn has_retry_topics(&self) -> bool {
        self.delays_ms().next().is_some()
    }
}

/// Substitutes the `{delay}`, `{millis}`, `{index}` and `{ordinal}` placeholders in `pattern`.
pub fn format_retry_suffix(pattern: &str, index: usize, delay_ms: i64) -> String {
    let suffix = pattern.replace("{delay}", &DurationString::from_millis(delay_ms).0);
    // This runs several times for each stream in a sweep, and the default pattern has no other placeholder.
    if !suffix.contains('{') {
        return suffix;
    }
    let suffix = suffix.replace("{millis}", &delay_ms.to_string());
    suffix.replace("{index}", &index.to_string()).replace("{ordinal}", &(index + 1).to_string())
}

impl ResolvedConsumer<'_> {
    pub fn chain_kind(&self) -> RetryChainKind {
        self.chain.as_ref().map_or(RetryChainKind::None, |chain| chain.kind)
    }

    pub fn own_chain(&self) -> Option<&ResolvedChain> {
        self.chain.as_ref().filter(|chain| chain.kind == RetryChainKind::Own)
    }

    /// Whether the names in this consumer's chain depend on the stream's `retry` field.
    pub fn inherits_chain(&self) -> bool {
        let retry = self.spec.retry.clone().unwrap_or_default();
        let is_disabled = self.spec.retry_chain == Some(RetryChainKind::None) || retry.enabled == Some(false);
        !is_disabled && (retry.delays.is_none() || retry.retry_suffix.is_none() || retry.dead_letter_suffix.is_none())
    }

    pub fn max_lag(&self) -> i64 {
        self.spec.alerts.as_ref().and_then(|alerts| alerts.max_lag).unwrap_or(10_000)
    }

    pub fn max_dead_letters_per_hour(&self) -> i64 {
        self.spec.alerts.as_ref().and_then(|alerts| alerts.max_dead_letters_per_hour).unwrap_or(10)
    }

    pub fn chain_topics(&self) -> impl Iterator<Item = &ChainTopic> {
        self.chain.iter().flat_map(|chain| &chain.topics)
    }

    /// The name of the consumer group that consumes `chain_topic`.
    pub fn format_retry_group(&self, chain_topic: &ChainTopic) -> String {
        format!("{}{}", self.group, chain_topic.suffix)
    }

    /// The prefix of a Kafka Streams application's internal topics and transactional ids.
    pub fn streams_prefix(&self) -> Option<String> {
        self.spec.streams_application.then(|| format!("{}-", self.group))
    }
}

pub(super) fn resolve_consumers<'a>(stream: &ResolvedStream<'a>, cluster: &Cluster) -> Vec<ResolvedConsumer<'a>> {
    let mut is_stream_chain_taken = false;
    let resolve_next = |(index, consumer): (usize, &'a Consumer)| {
        let kind = consumer.retry_chain.unwrap_or(select_default_chain_kind(stream, consumer, is_stream_chain_taken));
        is_stream_chain_taken |=
            kind == RetryChainKind::Stream || kind == RetryChainKind::Own && !consumer.streams_application;
        let namespace = consumer.namespace.as_deref().unwrap_or(stream.namespace);
        resolve_consumer(
            stream,
            consumer,
            kind,
            Grantee::new(format!("spec.consumers[{index}]"), namespace, &consumer.service_account, cluster),
        )
    };
    stream.spec.consumers.iter().enumerate().map(resolve_next).collect()
}

/// Resolves a subscription's consumer. It never gets the stream's own chain or a service account of another namespace,
/// even if the spec requests them. Validation rejects both.
pub(super) fn resolve_subscriber<'a>(
    stream: &ResolvedStream<'a>,
    consumer: &'a Consumer,
    cluster: &Cluster,
) -> ResolvedConsumer<'a> {
    let requested_kind = consumer.retry_chain.filter(|kind| *kind != RetryChainKind::Stream);
    let grantee = Grantee::new("spec".to_owned(), stream.namespace, &consumer.service_account, cluster);
    resolve_consumer(
        stream,
        consumer,
        requested_kind.unwrap_or(select_default_chain_kind(stream, consumer, true)),
        grantee,
    )
}

fn select_default_chain_kind(
    stream: &ResolvedStream<'_>,
    consumer: &Consumer,
    is_stream_chain_taken: bool,
) -> RetryChainKind {
    match &consumer.retry {
        Some(retry) if retry.enabled == Some(false) => RetryChainKind::None,
        Some(_) => RetryChainKind::Own,
        None if stream.chain.is_none() => RetryChainKind::None,
        None if consumer.streams_application || is_stream_chain_taken => RetryChainKind::Own,
        None => RetryChainKind::Stream,
    }
}

fn resolve_consumer<'a>(
    stream: &ResolvedStream<'a>,
    consumer: &'a Consumer,
    kind: RetryChainKind,
    grantee: Grantee,
) -> ResolvedConsumer<'a> {
    let chain = match kind {
        RetryChainKind::Stream => stream.chain.clone(),
        RetryChainKind::Own => Some(ResolvedChain::for_consumer(stream, consumer, &grantee.field_path)),
        RetryChainKind::None => None,
    };
    ResolvedConsumer { spec: consumer, group: consumer.group.as_deref().unwrap_or_default(), chain, grantee }
}
