//! Rules for event types, their schemas, and the record key.

use weir_crds::StreamType;

use super::example::{orders_stream, yaml};
use super::payload::{MAX_NODES, PayloadSchema, SchemaField};
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::ResolvedStream;
use crate::domain::syntax::is_version;
use crate::domain::text::{find_closest_match, join_limited, quote_value, split_words};
use crate::domain::{Finding, FindingLevel, SkippedCheck};
use crate::validation::RuleContext;

/// The example stream with one event type, whose schema has the envelope, `orderId` and each `$property`.
macro_rules! stream_with_schema {
    ($type:literal, $($property:literal)*; $($line:literal)*) => {
        concat!(
            orders_stream!($($line)*),
            "events:\n  - type: ", $type, "\n    schema:\n      properties:\n",
            "        eventId: {type: string}\n        eventType: {type: string}\n        occurredAt: {type: string}\n",
            "        aggregateType: {type: string}\n        aggregateId: {type: string}\n        orderId: {type: \
             string}\n",
            $("        ", $property, "\n"),*
        )
    };
}

pub const RULES: &[Rule] = &[
    Rule {
        id: "R-KFK-EVT-2",
        aliases: &[],
        title: "An event has a version and an envelope",
        rejects: "An event type without a version suffix such as `.v1`, and a schema without `eventId`, `eventType` or \
                  `occurredAt`. A missing `aggregateType` or `aggregateId` is only a warning.",
        rationale: "A consumer needs the id to discard duplicates, and the type and its version to deserialize the \
                 payload.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("events:" "  - type: order.confirmed"),
            orders_stream!("events:" "  - type: order.confirmed.v1"),
        ),
        checks: &[RuleCheck::Stream(check_type_versions), RuleCheck::Stream(check_envelope)],
    },
    Rule {
        id: "R-KFK-EVT-3",
        aliases: &["R-KFK-EVT-X4"],
        title: "Schema changes only add fields",
        rejects: "An edit that removes or renames a schema field, or changes its type, within the same event type.",
        rationale: "Existing consumers of the event type still read the field, and the topic still has records that \
                 contain it. A breaking change requires a new version of the event type, alongside the old one.",
        is_waivable: true,
        example: RuleExample::for_stream(
            stream_with_schema!("order.confirmed.v1", "total: {type: string}";),
            stream_with_schema!("order.confirmed.v2", "total: {type: string}";),
        )
        .with_previous(stream_with_schema!("order.confirmed.v1", "total: {type: number}";)),
        checks: &[RuleCheck::Stream(check_schema_compatibility)],
    },
    Rule {
        id: super::PERSONAL_DATA_RULE_ID,
        aliases: &[],
        title: "Personal data requires a `pii` stream",
        rejects: "A personal field, at any depth, in the schema of a stream that doesn't set `pii: true`. For a stream \
                  without a schema, the status reports that its payload is unchecked.",
        rationale: "A record is copied to every consumer, retry topic and dead-letter queue, and can't be erased from \
                 them.",
        is_waivable: true,
        example: RuleExample::for_stream(
            stream_with_schema!("order.confirmed.v1", "customerEmail: {type: string}";),
            stream_with_schema!("order.confirmed.v1", "customerId: {type: string}";),
        ),
        checks: &[RuleCheck::Stream(check_personal_fields)],
    },
    Rule {
        id: "R-KFK-PROD-2",
        aliases: &["R-KFK-PROD-X3"],
        title: "Event and State streams have a key",
        rejects: "An Event or State stream without `key`, and a `key` that is not a field of every schema.",
        rationale: "Kafka orders records only within a partition, and the key determines the partition. Log compaction \
                 retains the latest record for each key.",
        is_waivable: true,
        example: RuleExample::for_stream(yaml!("topic: orders.confirmed" "partitions: 6"), orders_stream!()),
        checks: &[RuleCheck::Stream(check_key)],
    },
];

/// For each event type that has a schema: the schema's field path, the type's name, and the schema's fields.
fn list_schemas<'a>(stream: &'a ResolvedStream<'_>) -> impl Iterator<Item = (String, &'a str, PayloadSchema)> {
    stream.spec.events.iter().enumerate().filter_map(|(index, event)| {
        let schema = PayloadSchema::from_json(event.schema.as_ref()?);
        Some((format!("spec.events[{index}].schema"), event.name.as_str(), schema))
    })
}

fn check_type_versions(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    for (index, event) in stream.spec.events.iter().enumerate() {
        if !event.name.rsplit_once('.').is_some_and(|(name, version)| !name.is_empty() && is_version(version)) {
            let event_type = quote_value(&event.name);
            let problem = format!("event type {event_type} has no version suffix");
            let fix = format!("use {}", quote_value(format!("{}.v1", event.name)));
            let finding = Finding::new(format!("spec.events[{index}].type"), problem, fix);
            findings.push(finding.with_subject(format!("unversioned {event_type}")));
        }
    }
}

fn check_envelope(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let limits = &context.reconcile_context.policy.limits;
    for (schema_path, event_type, schema) in list_schemas(stream) {
        if schema.is_too_large {
            let event_type = quote_value(event_type);
            let problem =
                format!("the schema of {event_type} has more than {MAX_NODES} nodes with each `$ref` expanded");
            let finding = Finding::new(&schema_path, problem, "simplify the schema");
            findings.push(finding.with_subject(format!("too large {event_type}")).non_waivable());
        }
        for (fields, level) in
            [(&limits.required_envelope, FindingLevel::Error), (&limits.recommended_envelope, FindingLevel::Warning)]
        {
            let missing: Vec<_> = fields.iter().filter(|field| !schema.may_contain(field)).map(quote_value).collect();
            if !missing.is_empty() {
                let problem = format!(
                    "the schema of {} is missing {}",
                    quote_value(event_type),
                    join_limited(&missing, 10, ", ")
                );
                let finding = Finding::new(&schema_path, problem, "add each envelope field to its `properties`");
                findings.push(finding.with_level(level).with_magnitude(event_type, missing.len() as i64));
            }
        }
    }
}

fn check_schema_compatibility(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let Some(previous) = context.previous_stream.filter(|previous| previous.spec.events != stream.spec.events) else {
        return;
    };
    for (_, event_type, old_schema) in list_schemas(previous) {
        let Some((index, event)) = stream.spec.events.iter().enumerate().find(|(_, event)| event.name == event_type)
        else {
            continue;
        };
        let new_schema = event.schema.as_ref().map(PayloadSchema::from_json).unwrap_or_default();
        let mut last_reported_path: Option<&str> = None;
        for (path, old_field) in &old_schema.fields {
            let is_inside_reported_field = last_reported_path
                .and_then(|parent| path.strip_prefix(parent))
                .is_some_and(|rest| rest.starts_with(['.', '[', '{']));
            if is_inside_reported_field {
                continue;
            }
            let (location, change) = match new_schema.fields.get(path) {
                Some(new_field) if new_field.types == old_field.types => continue,
                Some(new_field) => (
                    new_field.location.as_str(),
                    format!("changes type from {} to {}", old_field.format_types(), new_field.format_types()),
                ),
                None => ("", "is removed or renamed".to_owned()),
            };
            last_reported_path = Some(path);
            let (path, event_type) = (quote_value(path), quote_value(event_type));
            let problem = format!("field {path} of {event_type} {change}");
            let fix = "keep the field unchanged, and add a new field or a new version of the event type";
            let finding = Finding::new(format!("spec.events[{index}].schema{location}"), problem, fix);
            findings.push(finding.with_subject(format!("{event_type} {path}")));
        }
    }
}

fn check_personal_fields(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if stream.spec.pii {
        return;
    }
    let mut complete_schema_count = 0;
    for (schema_path, event_type, schema) in list_schemas(stream) {
        complete_schema_count += usize::from(!schema.has_external_ref);
        for (path, field) in &schema.fields {
            if is_personal_field(path, field, &context.reconcile_context.policy.limits.personal_fields) {
                let (path, event_type) = (quote_value(path), quote_value(event_type));
                let problem = format!("field {path} of {event_type} is personal data");
                let fix = "send an id instead, or set `pii: true` and list every subscriber by service account";
                let finding = Finding::new(format!("{schema_path}{}", field.location), problem, fix);
                findings.push(finding.with_subject(format!("{event_type} {path}")));
            }
        }
    }
    if complete_schema_count < stream.spec.events.len().max(1) {
        let fix = "to check it for personal data, give each entry of `events` a `schema` with no external `$ref`";
        let finding = Finding::new("spec.events", "the payload is unchecked", fix);
        findings.push(finding.with_subject("unchecked").with_skipped_check(SkippedCheck::Payload));
    }
}

/// Matches the last words of the field's name against `suffixes`: `customerEmail` and `phoneNumbers` are personal, and
/// `emailTemplateId` is not.
fn is_personal_field(path: &str, field: &SchemaField, suffixes: &[String]) -> bool {
    const MAX_SUFFIX_WORDS: usize = 5;
    if path.ends_with([']', '}']) || field.types.contains("boolean") {
        return false;
    }
    let name = path.rsplit('.').next().unwrap_or(path).trim_end_matches(|character: char| character.is_ascii_digit());
    let name_words = split_words(name);
    let is_listed = |tail: &str| {
        ["", "s", "es", "address", "addresses", "number", "numbers", "no"]
            .iter()
            .any(|ending| tail.strip_suffix(ending).is_some_and(|stem| suffixes.iter().any(|suffix| suffix == stem)))
    };
    matches!(field.format.as_deref(), Some("email" | "idn-email"))
        || (name_words.len().saturating_sub(MAX_SUFFIX_WORDS)..name_words.len())
            .any(|start| is_listed(&name_words[start..].concat()))
}

fn check_key(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let Some(key) = stream.spec.key.as_deref().filter(|key| !key.trim().is_empty()) else {
        let stream_type = stream.stream_type;
        if matches!(stream_type, StreamType::Event | StreamType::State) {
            let problem = format!("a stream of type {stream_type:?} needs a key");
            let fix = "set it to the field that identifies the aggregate, such as `key: orderId`";
            findings.push(Finding::new("spec.key", problem, fix).with_subject(format!("missing {stream_type:?}")));
        }
        return;
    };
    for (_, event_type, schema) in list_schemas(stream).filter(|(.., schema)| !schema.may_contain(key)) {
        let list_paths = || schema.fields.keys().map(String::as_str);
        let suggestion = list_paths()
            .find(|path| path.rsplit('.').next() == Some(key))
            .or_else(|| find_closest_match(key, list_paths()));
        let fix = suggestion.map_or("add it to the schema's `properties`".to_owned(), |path| {
            format!("did you mean {}?", quote_value(path))
        });
        let (event_type, key) = (quote_value(event_type), quote_value(key));
        let problem = format!("the schema of {event_type} has no field {key}");
        findings.push(Finding::new("spec.key", problem, fix).with_subject(format!("{event_type} {key}")));
    }
}
