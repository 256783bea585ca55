//! Rules for retry chains: delays, attempts, ordering, and which group uses which chain.

use weir_crds::{DurationString, EventSubscriptionSpec, RetryChainKind};

use super::example::orders_stream;
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::{ResolvedChain, ResolvedConsumer, ResolvedStream, StreamRelation};
use crate::domain::text::quote_value;
use crate::domain::{Finding, FindingLevel};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[
    Rule {
        id: "R-KFK-RTRY-1",
        aliases: &[],
        title: "Failed records are retried with increasing delays",
        rejects: "`delays` that are not strictly increasing, and an Event or Command stream that has neither retry \
                  topics nor `ordering: Strict`. A single consumer without retry topics is only a warning.",
        rationale: "A consumer that retries on the main topic blocks its partition, and an immediate retry usually fails \
                 for the same reason.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("retry: {delays: [10m, 1m]}"),
            orders_stream!("retry: {delays: [1m, 10m]}"),
        ),
        checks: &[
            RuleCheck::Stream(check_stream_has_retry_topics),
            RuleCheck::Chain(check_delays_increase),
            RuleCheck::Consumer(check_consumer_has_retry_topics),
        ],
    },
    Rule {
        id: "R-KFK-RTRY-X3",
        aliases: &[],
        title: "The attempt count is bounded and reaches the last retry topic",
        rejects: "On a chain with retry topics: `attempts` below 3, above 5, or too low to reach the last delay.",
        rationale: "Unbounded retries hide a record that can never be processed, and too few send records to the \
                 dead-letter queue during a short outage.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("retry: {attempts: 10}"),
            orders_stream!("retry: {attempts: 4}"),
        ),
        checks: &[RuleCheck::Chain(check_attempt_count)],
    },
    Rule {
        id: "WEIR-ORDERING",
        aliases: &[],
        title: "Strict ordering excludes retry topics",
        rejects: "Retry topics on a stream with `ordering: Strict` or `type: State`, and `ordering: PerKey` on a State \
                  stream.",
        rationale: "While a record waits in a retry topic, later records with the same key are processed before it.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("ordering: Strict" "retry: {delays: [1m, 10m]}"),
            orders_stream!("ordering: Strict" "retry: {delays: []}"),
        ),
        checks: &[RuleCheck::Chain(check_strict_ordering), RuleCheck::Stream(check_state_ordering)],
    },
    Rule {
        id: "WEIR-SHARED-CHAIN",
        aliases: &[],
        title: "A retry chain belongs to one consumer group",
        rejects: "Two groups on one retry chain, and a subscription that uses the stream's chain.",
        rationale: "Each group would reprocess the other's failed records, and the duplicates would multiply with every \
                 retry topic.",
        is_waivable: false,
        example: RuleExample::for_stream(
            orders_stream!(
                "consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices}"
                "  - {serviceAccount: mail-service, group: mail-service-receipts, retryChain: Stream}"
            ),
            orders_stream!(
                "consumers:"
                "  - {serviceAccount: billing-service, group: billing-service-invoices}"
                "  - {serviceAccount: mail-service, group: mail-service-receipts}"
            ),
        ),
        checks: &[RuleCheck::Stream(check_one_group_per_chain), RuleCheck::Subscription(check_subscription_chain)],
    },
    Rule {
        id: "WEIR-CHAIN-MOVED",
        aliases: &[],
        title: "Moving a group to another retry chain is explicit",
        rejects: "An edit that moves a group between the stream's chain and its own by changing the default of \
                  `retryChain`, as removing or reordering consumers can.",
        rationale: "The service is configured with the names of the old chain, so the move needs a deployment that \
                    an edit of another consumer must not cause.",
        is_waivable: false,
        example: RuleExample::for_stream(
            orders_stream!("consumers:" "  - {serviceAccount: mail-service, group: mail-service-receipts}"),
            orders_stream!("consumers:"
                "  - {serviceAccount: mail-service, group: mail-service-receipts, retryChain: Own}"),
        )
        .with_previous(orders_stream!(
            "consumers:"
            "  - {serviceAccount: billing-service, group: billing-service-invoices}"
            "  - {serviceAccount: mail-service, group: mail-service-receipts}"
        )),
        checks: &[RuleCheck::Consumer(check_default_chain_unchanged)],
    },
];

fn check_stream_has_retry_topics(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let declares_delays = stream.spec.retry.as_ref().is_some_and(|retry| {
        retry.enabled != Some(false) && retry.delays.as_ref().is_some_and(|delays| !delays.is_empty())
    });
    if stream.should_retry() && !declares_delays && !stream.chain.as_ref().is_some_and(ResolvedChain::has_retry_topics)
    {
        let stream_type = stream.stream_type;
        let problem = format!("a stream of type {stream_type:?} needs retry topics");
        let fix = "remove `retry` to use the default chain, or set `ordering: Strict` if records must stay in order";
        findings.push(Finding::new("spec.retry", problem, fix).with_subject(format!("stream {stream_type:?}")));
    }
}

fn check_delays_increase(
    chain: &ResolvedChain,
    _: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let mut delay_pairs = chain.delays_ms().zip(chain.delays_ms().skip(1)).enumerate();
    if let Some((index, (previous_ms, delay_ms))) =
        delay_pairs.find(|(_, (previous_ms, delay_ms))| previous_ms >= delay_ms)
    {
        let (previous_delay, delay) = (DurationString::from_millis(previous_ms), DurationString::from_millis(delay_ms));
        let problem = format!("delay `{delay}` is not longer than the preceding delay `{previous_delay}`");
        let fix = "list the delays in increasing order; `attempts` can repeat the last one";
        let finding = Finding::new(format!("{}.delays[{}]", chain.field_path, index + 1), problem, fix);
        findings.push(finding.with_subject(format!("delays {previous_delay} {delay}")));
    }
}

fn check_consumer_has_retry_topics(
    consumer: &ResolvedConsumer<'_>,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let stream_has_retries = stream.role != StreamRelation::Unauthorized
        && stream.should_retry()
        && stream.chain.as_ref().is_some_and(ResolvedChain::has_retry_topics);
    let consumer_has_retries = consumer.chain.as_ref().is_some_and(ResolvedChain::has_retry_topics);
    if stream_has_retries && !consumer.spec.streams_application && !consumer_has_retries {
        let field = if consumer.spec.retry_chain == Some(RetryChainKind::None) { "retryChain" } else { "retry" };
        let group = quote_value(consumer.group);
        let problem = format!("group {group} has no retry topics, so a failing record blocks its partition");
        let fix = "remove this field to use a retry chain";
        let finding = Finding::new(format!("{}.{field}", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_subject(format!("group {group}")).with_level(FindingLevel::Warning));
    }
}

fn check_attempt_count(
    chain: &ResolvedChain,
    _: &ResolvedStream<'_>,
    context: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let (limits, attempt_count) = (&context.reconcile_context.policy.limits, chain.attempt_count);
    let delay_count = chain.delays_ms().count() as i32;
    // The first attempt is on the main topic, and each retry topic takes at least one more.
    let (min_attempts, max_attempts) = (limits.min_attempts.max(delay_count + 1), limits.max_attempts);
    if !chain.has_retry_topics() || (min_attempts..=max_attempts).contains(&attempt_count) {
        return;
    }
    let (problem, subject) = if attempt_count <= delay_count {
        let problem = format!("attempt count {attempt_count} never reaches the last of {delay_count} delays");
        (problem, format!("{attempt_count} {delay_count}"))
    } else if attempt_count > max_attempts {
        (format!("attempt count {attempt_count} exceeds the maximum of {max_attempts}"), attempt_count.to_string())
    } else {
        (format!("attempt count {attempt_count} is below the minimum of {min_attempts}"), attempt_count.to_string())
    };
    let fix = if min_attempts > max_attempts {
        format!("use at most {} delays", max_attempts.saturating_sub(1))
    } else if min_attempts == max_attempts {
        format!("set `attempts: {max_attempts}`")
    } else {
        format!("set `attempts` from {min_attempts} to {max_attempts}")
    };
    let finding = Finding::new(format!("{}.attempts", chain.field_path), problem, fix);
    findings.push(finding.with_subject(subject).with_subject_prefix(chain.dlq_topic()));
}

fn check_strict_ordering(
    chain: &ResolvedChain,
    stream: &ResolvedStream<'_>,
    _: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    if stream.is_strictly_ordered && chain.has_retry_topics() {
        let problem = "retry topics reorder records, and this stream's ordering is Strict";
        let fix = "set `delays: []` to keep only the dead-letter queue";
        let finding = Finding::new(format!("{}.delays", chain.field_path), problem, fix);
        findings.push(finding.with_subject("delays").with_subject_prefix(chain.dlq_topic()));
    }
}

fn check_state_ordering(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if stream.is_strictly_ordered && stream.spec.ordering == Some(weir_crds::Ordering::PerKey) {
        let finding = Finding::new("spec.ordering", "a State stream is always Strict", "remove this field");
        findings.push(finding.with_subject("ordering"));
    }
}

fn check_one_group_per_chain(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let mut consumers = stream.consumers.iter().filter(|consumer| consumer.chain_kind() == RetryChainKind::Stream);
    let Some(first_consumer) = consumers.next() else { return };
    for consumer in consumers {
        let (group, first_group) = (quote_value(consumer.group), quote_value(first_consumer.group));
        let problem = format!("group {group} would share the stream's retry chain with group {first_group}");
        let fix = "set `retryChain: Own` on one of them";
        let finding = Finding::new(format!("{}.retryChain", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_subject(format!("{group} {first_group}")));
    }
}

fn check_subscription_chain(spec: &EventSubscriptionSpec, _: &ResolvedStream<'_>, findings: &mut Vec<Finding>) {
    if spec.consumer.retry_chain == Some(RetryChainKind::Stream) {
        let problem = "a subscription can't use the stream's retry chain";
        let finding = Finding::new("spec.retryChain", problem, "use `Own`, or remove this field");
        findings.push(finding.with_subject("subscription"));
    }
}

/// Rejects an edit that changes the default of `retryChain` for a group that doesn't set the field.
fn check_default_chain_unchanged(
    consumer: &ResolvedConsumer<'_>,
    stream: &ResolvedStream<'_>,
    context: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let previous_consumer = context
        .previous_stream
        .filter(|previous| previous.spec.consumers != stream.spec.consumers)
        .and_then(|previous| previous.consumers.iter().find(|candidate| candidate.group == consumer.group));
    let Some(previous_consumer) = previous_consumer else { return };
    let (old_kind, new_kind) = (previous_consumer.chain_kind(), consumer.chain_kind());
    let changes_chain = old_kind != new_kind && old_kind != RetryChainKind::None && new_kind != RetryChainKind::None;
    if changes_chain && consumer.spec.retry_chain.is_none() {
        let group = quote_value(consumer.group);
        let problem = format!("this edit would move {group} from the {old_kind:?} chain to the {new_kind:?} chain");
        let fix = format!("add `retryChain: {old_kind:?}` to keep its chain, or `retryChain: {new_kind:?}` to move it");
        let finding = Finding::new(format!("{}.retryChain", consumer.grantee.field_path), problem, fix);
        findings.push(finding.with_subject(group));
    }
}
