//! Parses YAML as kubectl does, into a tree that has the source location of each key and value.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Location, NonFiniteFloatPolicy, Spanned, UserMessageFormatter,
};

/// Higher than the depth limit of a spec, so that a spec that is too deep gets its own finding, and the file's other
/// documents are still validated.
const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 3_000_000;
/// The number of nodes and bytes that alias expansion may add to a file.
const MAX_ALIAS_NODES: usize = 100_000;
const MAX_ALIAS_BYTES: usize = 8 << 20;

/// A position in a source file. `line` and `column` start at 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceLocation {
    pub line: u32,
    pub column: u32,
    bytes: Range<u32>,
}

/// A YAML value and its location.
pub struct YamlNode {
    pub location: SourceLocation,
    pub content: YamlContent,
}

/// The value of a node. A mapping keeps its key order and its duplicate keys.
pub enum YamlContent {
    Scalar(Value),
    List(Vec<YamlNode>),
    Map(Vec<(YamlKey, YamlNode)>),
}

/// A mapping key and its location.
pub struct YamlKey {
    pub location: SourceLocation,
    pub name: String,
}

/// A syntax error or an exceeded parser limit.
pub struct YamlError {
    pub location: Option<SourceLocation>,
    pub problem: String,
    pub fix: &'static str,
}

/// Calls `on_document` with each document in `text`, and stops at the first error.
pub fn parse_documents(text: &str, mut on_document: impl FnMut(YamlNode)) -> Result<(), YamlError> {
    let node_limit = MAX_NODES.min(text.len() + MAX_ALIAS_NODES);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: MAX_NODES,
            max_nodes: node_limit,
            max_events: 3 * node_limit,
            max_total_scalar_bytes: text.len() + MAX_ALIAS_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        // Only weir's documents must have unique keys; the output of other Helm charts often has duplicates.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_indentation: false,
        emit_comments: false,
        with_snippet: false,
    };
    for document in serde_saphyr::iter_from_str_with_options::<YamlNode>(text, options) {
        on_document(document.map_err(|error| YamlError::new(&error, text))?);
    }
    Ok(())
}

impl YamlError {
    fn new(error: &Error, text: &str) -> Self {
        let message = error.render_with_formatter(&UserMessageFormatter);
        // The location is printed separately.
        let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned();
        let location = error.location().map(|location| SourceLocation::from_error_location(location, text));
        Self { location, problem, fix: suggest_fix(error, text) }
    }
}

/// Returns the most likely fix for `error`, which occurred while parsing `text`.
fn suggest_fix(error: &Error, text: &str) -> &'static str {
    if is_limit_exceeded(error) {
        "a file may nest 100 levels deep, and its aliases may add 100,000 values; flatten or split it"
    } else if text.contains("```") {
        "remove the Markdown code fences (```)"
    } else if text.contains('\u{a0}') {
        "the file has no-break spaces (U+00A0), as text copied from a web page does; replace them with spaces"
    } else if text.contains("{{") {
        "if this is a template, validate its rendered output: `helm template . | weir validate -f -`"
    } else if text.lines().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
        "indent with spaces, not tabs"
    } else {
        "check the indentation, and quote a value that has `: ` or starts with `*`, `&`, `{` or `@`"
    }
}

/// Whether `error` reports an exceeded limit of the budget or of the underlying parser.
fn is_limit_exceeded(error: &Error) -> bool {
    match error.original_error() {
        Error::Budget { .. } => true,
        Error::ExternalMessage { source, .. } => {
            let ExternalMessageSource::Parser(scan_error) = &**source else { return false };
            matches!(
                scan_error.kind(),
                ErrorKind::RecursionLimitExceeded
                    | ErrorKind::AnchorCountOverflow
                    | ErrorKind::DirectiveByteLimitExceeded { .. }
                    | ErrorKind::TooManyReservedDirectiveParams { .. }
            )
        }
        _ => false,
    }
}

impl From<Location> for SourceLocation {
    fn from(location: Location) -> Self {
        let (start, length) = (location.span().byte_offset().unwrap_or(0), location.span().byte_len().unwrap_or(0));
        Self {
            line: location.line() as u32,
            column: location.column() as u32,
            bytes: start as u32..(start + length) as u32,
        }
    }
}

impl SourceLocation {
    /// A syntax error has a line and a column but no byte offset, so the offset is computed from `text`.
    fn from_error_location(location: Location, text: &str) -> Self {
        let position = Self::from(location);
        let line_offset: usize =
            text.split_inclusive('\n').take((position.line as usize).saturating_sub(1)).map(str::len).sum();
        let column_offset: usize =
            text[line_offset..].chars().take((position.column as usize).saturating_sub(1)).map(char::len_utf8).sum();
        let start = (line_offset + column_offset) as u32;
        Self { bytes: start..start + 1, ..position }
    }

    pub fn bytes(&self) -> Range<usize> {
        self.bytes.start as usize..self.bytes.end as usize
    }
}

impl YamlNode {
    pub fn entries(&self) -> &[(YamlKey, YamlNode)] {
        if let YamlContent::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn get_string(&self, name: &str) -> Option<&str> {
        match &self.entries().iter().rfind(|(key, _)| key.name == name)?.1.content {
            YamlContent::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            YamlContent::Scalar(value) => value.clone(),
            YamlContent::List(items) => items.iter().map(Self::to_json).collect(),
            YamlContent::Map(entries) => {
                entries.iter().map(|(key, value)| (key.name.clone(), value.to_json())).collect()
            }
        }
    }

    /// Returns the location of the field at `path`: its value if that is a non-null scalar and `prefer_key` is false,
    /// and otherwise its key. For a missing field, returns the key of the closest existing ancestor.
    pub fn locate_field(&self, path: &str, prefer_key: bool) -> SourceLocation {
        let (mut node, mut key_location, mut remaining_path) = (self, &self.location, path);
        while let Some((key, child, child_path)) = node.resolve_path_segment(remaining_path) {
            (node, key_location, remaining_path) =
                (child, key.unwrap_or(&child.location), child_path.strip_prefix('.').unwrap_or(child_path));
        }
        let is_value = remaining_path.is_empty()
            && !prefer_key
            && matches!(&node.content, YamlContent::Scalar(value) if !value.is_null());
        if is_value { node.location.clone() } else { key_location.clone() }
    }

    /// Resolves the first segment of `path` to its key's location, its node and the remaining path. A key may itself
    /// contain dots, so the longest matching key wins.
    fn resolve_path_segment<'p>(&self, path: &'p str) -> Option<(Option<&SourceLocation>, &Self, &'p str)> {
        if let YamlContent::List(items) = &self.content {
            let (index, remaining_path) = path.strip_prefix('[')?.split_once(']')?;
            let item = items.get(index.parse::<usize>().ok()?)?;
            return Some((item.entries().first().map(|(key, _)| &key.location), item, remaining_path));
        }
        let matching_entries = self
            .entries()
            .iter()
            .filter_map(|(key, value)| Some((Some(&key.location), value, path.strip_prefix(&key.name)?)));
        matching_entries
            .rev()
            .filter(|(.., remaining_path)| {
                remaining_path.len() < path.len()
                    && (remaining_path.is_empty() || remaining_path.starts_with(['.', '[']))
            })
            .min_by_key(|(.., remaining_path)| remaining_path.len())
    }
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::<YamlContent>::deserialize(deserializer)?;
        Ok(Self { location: referenced.into(), content: value })
    }
}

impl<'de> Deserialize<'de> for YamlContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlContentVisitor)
    }
}

struct YamlContentVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<YamlContent, E> {
            Ok(YamlContent::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for YamlContentVisitor {
    type Value = YamlContent;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_string: String);

    fn visit_unit<E>(self) -> Result<YamlContent, E> {
        Ok(YamlContent::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<YamlContent, E> {
        Ok(YamlContent::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<YamlContent, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(YamlContent::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<YamlContent, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<YamlNode, YamlNode>()? {
            let name = match key.content {
                YamlContent::Scalar(Value::String(name)) => name,
                YamlContent::Scalar(other) => other.to_string(),
                _ => return Err(serde::de::Error::custom("a mapping key must be a scalar, not a list or a mapping")),
            };
            entries.push((YamlKey { location: key.location, name }, value));
        }
        Ok(YamlContent::Map(entries))
    }
}
