//! Flattens an event's JSON Schema into field paths with their types. It is not a general JSON Schema validator.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Limits the traversal, because `$ref`s can expand a small schema exponentially.
pub const MAX_NODES: usize = 20_000;
const MAX_DEPTH: usize = 128;

/// The fields that one JSON Schema declares.
#[derive(Debug, Default)]
pub struct PayloadSchema {
    /// Keyed by the path in the payload, such as `customer.phones[].number`.
    pub fields: BTreeMap<String, SchemaField>,
    /// A `$ref` points outside the schema, so `fields` may be incomplete.
    pub has_external_ref: bool,
    /// The traversal stopped at `MAX_NODES` or `MAX_DEPTH`.
    pub is_too_large: bool,
}

/// One field of a payload, merged from every subschema that declares it.
#[derive(Debug, Default)]
pub struct SchemaField {
    pub types: BTreeSet<String>,
    pub format: Option<String>,
    /// The path of its first declaration in the schema, such as `.properties.customer`.
    pub location: String,
}

impl SchemaField {
    pub fn format_types(&self) -> String {
        if self.types.is_empty() { "any".to_owned() } else { Vec::from_iter(self.types.iter().cloned()).join(" or ") }
    }
}

impl PayloadSchema {
    pub fn from_json(schema: &Value) -> Self {
        let mut visitor =
            SchemaVisitor { root: schema, reference_stack: Vec::new(), node_count: 0, payload: Self::default() };
        visitor.visit_schema(schema, "", "", 0);
        visitor.payload.fields.remove("");
        visitor.payload
    }

    /// Whether the payload has `path`, or could have it in a part of the schema that wasn't traversed.
    pub fn may_contain(&self, path: &str) -> bool {
        self.has_external_ref || self.is_too_large || self.fields.contains_key(path)
    }
}

struct SchemaVisitor<'a> {
    root: &'a Value,
    /// The stack of `$ref`s being expanded, which terminates recursive types.
    reference_stack: Vec<&'a str>,
    node_count: usize,
    payload: PayloadSchema,
}

impl<'a> SchemaVisitor<'a> {
    fn visit_schema(&mut self, schema: &'a Value, path: &str, location: &str, depth: usize) {
        // Every 256 bytes of path count as one more node, which bounds the memory use.
        self.node_count += 1 + (path.len() + location.len()) / 256;
        self.payload.is_too_large |= self.node_count > MAX_NODES || depth > MAX_DEPTH;
        if self.payload.is_too_large {
            return;
        }
        let field = self.payload.fields.entry(path.to_owned());
        let field = field.or_insert_with(|| SchemaField { location: location.to_owned(), ..SchemaField::default() });
        field.types.extend(wrap_in_slice(&schema["type"]).iter().filter_map(Value::as_str).map(str::to_owned));
        field.format = field.format.take().or(schema["format"].as_str().map(str::to_owned));

        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let property_path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            self.visit_schema(property, &property_path, &format!("{location}.properties.{name}"), depth + 1);
        }
        for (keyword, path_suffix) in [
            ("items", "[]"),
            ("prefixItems", "[]"),
            ("additionalProperties", "{}"),
            ("allOf", ""),
            ("anyOf", ""),
            ("oneOf", ""),
            ("then", ""),
            ("else", ""),
        ] {
            let keyword_value = &schema[keyword];
            for (index, subschema) in
                wrap_in_slice(keyword_value).iter().enumerate().filter(|(_, subschema)| subschema.is_object())
            {
                let index_suffix = if keyword_value.is_array() { format!("[{index}]") } else { String::new() };
                self.visit_schema(
                    subschema,
                    &format!("{path}{path_suffix}"),
                    &format!("{location}.{keyword}{index_suffix}"),
                    depth + 1,
                );
            }
        }
        for (pattern, subschema) in schema["patternProperties"].as_object().into_iter().flatten() {
            self.visit_schema(
                subschema,
                &format!("{path}{{}}"),
                &format!("{location}.patternProperties.{pattern}"),
                depth + 1,
            );
        }
        if let Some(reference) = schema["$ref"].as_str().filter(|reference| !self.reference_stack.contains(reference)) {
            self.expand_reference(reference, path, depth);
        }
    }

    fn expand_reference(&mut self, reference: &'a str, path: &str, depth: usize) {
        match reference.strip_prefix('#').and_then(|pointer| Some((pointer, self.root.pointer(pointer)?))) {
            Some((pointer, target)) => {
                self.reference_stack.push(reference);
                self.visit_schema(target, path, &pointer.replace('/', "."), depth + 1);
                self.reference_stack.pop();
            }
            None => self.payload.has_external_ref = true,
        }
    }
}

fn wrap_in_slice(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
