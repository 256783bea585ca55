//! Validates a manifest against its CRD schema (fields, types, enums and bounds) where no API server does so.
//!
//! An invalid value is also repaired or removed, so that the rules can validate the rest of the spec in the same run.

use serde_json::{Map, Value};

use crate::domain::Finding;
use crate::domain::text::{find_closest_match, join_limited, quote_value};
use crate::validation::rules::INVALID_RULE_ID;

/// Checks `value`, located at `path`, against `schema`. Returns `false` if the caller must remove the value.
pub fn check_value(value: &mut Value, schema: &Value, path: &str, findings: &mut Vec<Finding>) -> bool {
    if value.is_null() && schema["nullable"] == true {
        return true;
    }
    let mut report = |problem: String, fix: String| {
        findings.push(Finding::new(path, problem, fix).with_rule(INVALID_RULE_ID).non_waivable())
    };
    let expected =
        schema["type"].as_str().unwrap_or(if schema["x-kubernetes-int-or-string"] == true { "size" } else { "" });
    if let Some((type_name, mut fix, repaired)) = find_type_mismatch(value, expected) {
        if let Some(account) = value.as_str().filter(|_| schema["properties"]["serviceAccount"].is_object()) {
            fix = format!("write {}", quote_value(format!("serviceAccount: {account}")));
        }
        let description = match &*value {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a mapping".to_owned(),
            Value::Null => "an empty entry".to_owned(),
            scalar => quote_value(scalar),
        };
        report(format!("{description} is not {type_name}"), fix);
        let Some(repaired) = repaired else { return false };
        *value = repaired;
    }
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let (actual, choices) = (value.as_str().unwrap_or_default(), || choices.iter().filter_map(Value::as_str));
        let suggestion = find_closest_match(actual, choices());
        let fix = suggestion.map_or(format!("use one of {}", join_limited(choices(), 9, ", ")), |suggestion| {
            format!("did you mean `{suggestion}`?")
        });
        report(format!("{} is not an allowed value", quote_value(actual)), fix);
        return suggestion.map(|suggestion| *value = suggestion.into()).is_some();
    }
    if let Some((problem, fix)) = find_bounds_violation(value, schema) {
        report(problem, fix);
        return false;
    }
    match value {
        Value::Array(items) => {
            let mut indexes = 0..;
            items.retain_mut(|item| {
                check_value(item, &schema["items"], &format!("{path}[{}]", indexes.next().unwrap_or(0)), findings)
            });
            true
        }
        Value::Object(fields) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
            check_fields(fields, schema, path, findings)
        }
        _ => true,
    }
}

fn check_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str, findings: &mut Vec<Finding>) -> bool {
    let join_path = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    // The schema of a struct without fields has neither `properties` nor `additionalProperties`.
    let (no_properties, is_struct) =
        (Map::new(), schema["type"] == "object" && schema["additionalProperties"].is_null());
    let properties = schema["properties"].as_object().or(is_struct.then_some(&no_properties));
    // The API server drops a null field, which is what a template renders for an empty list.
    let is_kept = |name: &str| {
        properties.is_some_and(|properties| properties.get(name).is_none_or(|field| field["nullable"] == true))
    };
    fields.retain(|name, value| !value.is_null() || is_kept(name));
    let unknown_names: Vec<String> = fields
        .keys()
        .filter(|name| properties.is_some_and(|properties| !properties.contains_key(*name)))
        .cloned()
        .collect();
    let mut misspelled_fields = Vec::new();
    for name in unknown_names {
        let list_names = || properties.into_iter().flat_map(|properties| properties.keys()).map(String::as_str);
        let suggestion = find_closest_match(&name, list_names()).filter(|suggestion| !fields.contains_key(*suggestion));
        let fix = match (suggestion, find_parent_field(&name, schema)) {
            (Some(suggestion), _) => format!("did you mean `{suggestion}`?"),
            (None, Some(parent)) => format!("indent it under `{parent}`"),
            (None, None) if list_names().next().is_none() => "remove it".to_owned(),
            (None, None) => format!("the valid fields are {}", join_limited(list_names(), 30, ", ")),
        };
        findings.push(
            Finding::new(join_path(&name), format!("unknown field {}", quote_value(&name)), fix)
                .with_rule(INVALID_RULE_ID)
                .non_waivable()
                .on_field_name(),
        );
        if let (Some(mut value), Some(suggestion)) = (fields.remove(&name), suggestion) {
            misspelled_fields.push(suggestion);
            if check_value(&mut value, &schema["properties"][suggestion], "", &mut Vec::new()) {
                fields.insert(suggestion.to_owned(), value);
            }
        }
    }
    let list_required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in list_required().filter(|name| !fields.contains_key(*name) && !misspelled_fields.contains(name)) {
        let description = schema["properties"][name]["description"].as_str().unwrap_or_default().replace('\n', " ");
        let fix = format!("add it. {}", description.split_inclusive(". ").next().unwrap_or_default().trim());
        findings.push(
            Finding::new(join_path(name), format!("`{name}` is required"), fix.trim_end_matches(['.', ' ']))
                .with_rule(INVALID_RULE_ID)
                .non_waivable(),
        );
    }
    fields.retain(|name, value| {
        let schema = properties.map_or(&schema["additionalProperties"], |_| &schema["properties"][name]);
        check_value(value, schema, &join_path(name), findings)
    });
    list_required().all(|name| fields.contains_key(name))
}

/// Finds the sibling field that has `name` among its own properties, which suggests that `name` is indented too little.
fn find_parent_field<'a>(name: &str, schema: &'a Value) -> Option<&'a String> {
    let has_property = |field_schema: &Value| {
        field_schema["properties"].get(name).or(field_schema["items"]["properties"].get(name)).is_some()
    };
    schema["properties"]
        .as_object()?
        .iter()
        .find(|(_, field_schema)| has_property(field_schema))
        .map(|(parent, _)| parent)
}

/// If `value` doesn't have the `expected` type, returns the type's display name, the fix, and the repaired value if one
/// can be inferred. Converts a float without a fraction to an integer in place.
fn find_type_mismatch(value: &mut Value, expected: &str) -> Option<(&'static str, String, Option<Value>)> {
    if let Some(integer) = value
        .as_f64()
        .filter(|number| ["integer", "size"].contains(&expected) && value.is_f64() && number.fract() == 0.0)
    {
        *value = (integer as i64).into();
    }
    let try_unquote = |has_type: fn(&Value) -> bool, fallback_fix: &str| {
        let repaired = value.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(has_type);
        (if repaired.is_some() { "remove the quotes" } else { fallback_fix }.to_owned(), repaired)
    };
    let (type_name, (fix, repaired)) = match (expected, &*value) {
        ("", _) | ("object", Value::Object(_)) | ("array", Value::Array(_)) | ("boolean", Value::Bool(_)) => {
            return None;
        }
        ("string" | "size", Value::String(_)) | ("number", Value::Number(_)) => return None,
        ("number", _) => {
            ("a number", try_unquote(Value::is_number, "write a number with no unit, such as `50` or `12.5`"))
        }
        ("integer" | "size", number) if number.is_i64() => return None,
        ("integer", _) => ("an integer", try_unquote(Value::is_i64, "write digits only")),
        ("boolean", _) => ("true or false", try_unquote(Value::is_boolean, "write `true` or `false`")),
        ("array", item) => {
            ("a list", ("start each entry with `- `".to_owned(), Some(Value::Array(vec![item.clone()]))))
        }
        ("object", _) => ("a mapping", ("write `name: value` lines under it".to_owned(), None)),
        (_, Value::Bool(_)) => {
            ("a string", ("put it in quotes, since YAML reads yes, no, on and off as true and false".to_owned(), None))
        }
        (_, Value::Number(_)) => (
            "a string",
            ("a duration needs a unit, as in `7d`, or is `forever`; any other value needs quotes".to_owned(), None),
        ),
        _ => ("a string", ("write one value, in quotes if it has braces, brackets or a colon".to_owned(), None)),
    };
    Some((type_name, fix, repaired))
}

/// Returns the problem and the fix if `value` violates the schema's `minimum`, `maximum`, `maxLength` or `minItems`.
fn find_bounds_violation(value: &Value, schema: &Value) -> Option<(String, String)> {
    let get_bound = |name: &str| schema[name].as_f64().map(|bound| bound as i64);
    match value {
        Value::Number(number) => {
            let type_maximum = if schema["format"] == "int32" { i32::MAX.into() } else { i64::MAX };
            let (number, minimum, maximum) = (
                number.as_i64()?,
                get_bound("minimum").unwrap_or(-type_maximum),
                get_bound("maximum").unwrap_or(type_maximum),
            );
            let fix =
                if number < minimum { format!("use at least {minimum}") } else { format!("use at most {maximum}") };
            (!(minimum..=maximum).contains(&number)).then(|| (format!("{number} is out of range"), fix))
        }
        Value::String(text) => {
            let maximum = get_bound("maxLength").filter(|maximum| text.chars().count() as i64 > *maximum)?;
            Some((format!("the value exceeds the limit of {maximum} characters"), "shorten it".to_owned()))
        }
        Value::Array(items) => {
            let minimum = get_bound("minItems").filter(|minimum| (items.len() as i64) < *minimum)?;
            Some((format!("list length {} is below the minimum of {minimum}", items.len()), "add entries".to_owned()))
        }
        _ => None,
    }
}
