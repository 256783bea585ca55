//! Syntax checks for Kubernetes names, Kafka resource names and principals.
//!
//! Each finding has an explicit subject, so that ratcheting doesn't depend on its message.

use crate::domain::Finding;
use crate::domain::text::{escape_text, quote_value};

pub const MAX_TOPIC_LENGTH: usize = 249;

/// Whether `name` is non-empty and has only the characters that Kafka allows in a topic name.
pub fn is_kafka_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Whether `text` is an RFC 1123 label of any length: lower-case letters, digits and inner hyphens.
pub fn is_dns_label(text: &str) -> bool {
    let has_valid_characters =
        text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    has_valid_characters && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}

/// Whether `text` has the form of an AWS region code, such as `eu-west-1`.
pub fn is_aws_region(text: &str) -> bool {
    is_dns_label(text) && text.rsplit_once('-').is_some_and(|(_, number)| number.parse::<u8>().is_ok())
}

/// Checks a namespace name. A dot would give namespace `a.b` with service account `c` the same principal as namespace
/// `a` with service account `b.c`.
pub fn check_namespace(field: &str, name: &str) -> Option<Finding> {
    (!is_dns_label(name) || name.len() > 63).then(|| {
        let name = quote_value(name);
        let fix = "use at most 63 lower-case letters, digits and hyphens";
        Finding::new(field, format!("{name} is not a valid namespace name"), fix)
            .with_magnitude(format!("namespace {}", escape_text(&name)), 0)
    })
}

/// Checks the name of a service account or of any other Kubernetes object.
pub fn check_object_name(field: &str, name: &str) -> Option<Finding> {
    (!name.split('.').all(is_dns_label) || name.len() > 253).then(|| {
        let fix = match name.split_once(['/', ':']) {
            Some(_) => "use the name alone, and put its namespace in `namespace`",
            None => "use at most 253 lower-case letters, digits, hyphens and dots",
        };
        let name = quote_value(name);
        Finding::new(field, format!("{name} is not a valid Kubernetes name"), fix)
            .with_magnitude(format!("object name {}", escape_text(&name)), 0)
    })
}

/// Whether `entry` is a namespace, a service account as `namespace/name`, or `*`.
pub fn is_valid_subscriber_entry(entry: &str) -> bool {
    let (namespace_name, account_name) = entry.split_once('/').unwrap_or((entry, "any"));
    entry == "*" || check_namespace("", namespace_name).or_else(|| check_object_name("", account_name)).is_none()
}

/// Checks that `principal` is one line of the form `<Type>:<name>`.
pub fn check_principal(field: &str, principal: &str) -> Option<Finding> {
    if principal.contains(char::is_control) || principal.len() > 1024 {
        let problem = "a principal must be one line of at most 1024 characters";
        return Some(Finding::new(field, problem, "shorten it").with_magnitude("principal length", 0));
    }
    let has_type = principal.split_once(':').is_some_and(|(principal_type, name)| {
        principal_type.starts_with(|character: char| character.is_ascii_uppercase())
            && principal_type.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !name.is_empty()
    });
    (!has_type).then(|| {
        let name = principal.strip_prefix("user:").unwrap_or(principal);
        let fix = format!("use {}", quote_value(format!("User:{name}")));
        let principal = quote_value(principal);
        Finding::new(field, format!("{principal} has no principal type"), fix)
            .with_magnitude(format!("principal type {}", escape_text(&principal)), 0)
    })
}

/// Whether `word` is a version such as `v2`.
pub fn is_version(word: &str) -> bool {
    word.strip_prefix(['v', 'V'])
        .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}
