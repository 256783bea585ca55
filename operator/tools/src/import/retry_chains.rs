//! Detects the retry topics and the DLQ of a topic or consumer group by their names.

use std::collections::BTreeMap;

use weir_crds::{DurationString, Retry};

use super::InventoryTopic;
use weir_core::desired::{DEFAULT_DLQ_SUFFIX, DEFAULT_RETRY_SUFFIX, MAX_RETRY_TOPICS};
use weir_core::monitoring::dead_letter::DLQ_SUFFIXES;

const RETRY_MARKERS: [&str; 2] = [".retry", "-retry"];

/// A retry chain inferred from topic names.
pub(super) struct DetectedRetryChain {
    /// Only the fields that determine the topic names are set.
    pub retry: Retry,
    /// The suffixes of the retry topics in order, followed by the DLQ's suffix.
    pub suffixes: Vec<String>,
    /// The topic names don't contain the delays, so `retry.delays` holds placeholders.
    pub has_guessed_delays: bool,
}

/// Finds the retry chain whose topic names start with `base_name`. Retry topics without a DLQ are not a retry chain.
pub(super) fn find_retry_chain(
    base_name: &str,
    topics: &BTreeMap<&str, &InventoryTopic>,
    custom_dlq_suffixes: &[String],
) -> Option<DetectedRetryChain> {
    let mut dlq_suffixes = custom_dlq_suffixes.iter().map(String::as_str).chain(DLQ_SUFFIXES);
    let dlq_suffix = dlq_suffixes.find(|suffix| topics.contains_key(&*format!("{base_name}{suffix}")))?;
    let retry_topics = RETRY_MARKERS.into_iter().find_map(|marker| find_retry_topics(base_name, marker, topics));
    let (pattern, delays, guessed) = retry_topics.unwrap_or_default();
    let suffix = |(index, delay): (usize, &i64)| weir_core::desired::format_retry_suffix(&pattern, index, *delay);
    Some(DetectedRetryChain {
        suffixes: delays.iter().enumerate().map(suffix).chain([dlq_suffix.to_owned()]).collect(),
        retry: Retry {
            delays: Some(delays.iter().copied().map(DurationString::from_millis).collect()),
            attempts: (delays.len() == 1).then_some(3),
            retry_suffix: Some(pattern).filter(|pattern| !delays.is_empty() && pattern != DEFAULT_RETRY_SUFFIX),
            dead_letter_suffix: Some(dlq_suffix.to_owned()).filter(|suffix| suffix != DEFAULT_DLQ_SUFFIX),
            ..Retry::default()
        },
        has_guessed_delays: guessed,
    })
}

/// Returns the retry topics' suffix pattern, their delays in milliseconds, and whether the delays are guessed.
fn find_retry_topics(
    base_name: &str,
    marker: &str,
    topics: &BTreeMap<&str, &InventoryTopic>,
) -> Option<(String, Vec<i64>, bool)> {
    let prefix = format!("{base_name}{marker}");
    let names = topics.range::<str, _>((std::ops::Bound::Included(&*prefix), std::ops::Bound::Unbounded));
    let suffixes: Vec<&str> = names.map_while(|(name, _)| name.strip_prefix(&prefix)).collect();
    let parse_suffixes = |parse: fn(&str) -> Option<i64>| {
        let mut numbers: Vec<i64> = suffixes.iter().filter_map(|suffix| parse(suffix.strip_prefix('-')?)).collect();
        numbers.sort_unstable();
        Some(numbers).filter(|numbers| (1..=MAX_RETRY_TOPICS).contains(&numbers.len()))
    };
    let durations = parse_suffixes(|text| {
        DurationString(text.into())
            .parse_millis()
            .ok()
            .filter(|millis| *millis > 0 && DurationString::from_millis(*millis).0 == text)
    });
    let numbers =
        parse_suffixes(|text| text.parse().ok().filter(|number: &i64| *number >= 0 && number.to_string() == text));
    let guess_delays = |topic_count: usize| Vec::from_iter((1..=topic_count as i64).map(|minutes| minutes * 60_000));
    match (durations, numbers) {
        (Some(delays), _) => Some((format!("{marker}-{{delay}}"), delays, false)),
        (_, Some(numbers)) if numbers.iter().copied().eq(0..numbers.len() as i64) => {
            Some((format!("{marker}-{{index}}"), guess_delays(numbers.len()), true))
        }
        (_, Some(numbers)) if numbers.iter().copied().eq(1..=numbers.len() as i64) => {
            Some((format!("{marker}-{{ordinal}}"), guess_delays(numbers.len()), true))
        }
        (_, Some(delays)) if delays[0] > 0 => Some((format!("{marker}-{{millis}}"), delays, false)),
        _ => suffixes.contains(&"").then(|| (marker.to_owned(), guess_delays(1), true)),
    }
}
