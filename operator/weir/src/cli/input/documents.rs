//! Extracts weir's objects from YAML documents. Other kinds are skipped, but a misspelled weir `apiVersion` or `kind`
//! is an error.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::{Value, json};
use weir_core::domain::syntax;
use weir_core::domain::text::{find_closest_match, quote_value};
use weir_core::domain::{Finding, Kind, Manifest, ObjectId};
use weir_core::validation::rules::INVALID_RULE_ID;
use weir_core::validation::schema_check;
use weir_crds::{API_VERSION, GROUP};

use super::SourceFile;
use super::yaml::{YamlContent, YamlNode};

/// The schema of an object's top-level fields and metadata. `spec` is validated against its CRD's schema.
static OBJECT_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let string_map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let mut metadata = json!({"name": {"type": "string"}, "namespace": {"type": "string"}, "labels": string_map,
        "annotations": string_map});
    let server_fields = "generateName uid resourceVersion generation creationTimestamp deletionTimestamp \
                         deletionGracePeriodSeconds managedFields ownerReferences finalizers selfLink";
    let any_value = json!({"x-kubernetes-preserve-unknown-fields": true});
    server_fields.split(' ').for_each(|name| metadata[name] = any_value.clone());
    let metadata = json!({"type": "object", "required": ["name"], "properties": metadata});
    json!({"type": "object", "required": ["metadata", "spec"],
           "properties": {"apiVersion": any_value, "kind": any_value, "metadata": metadata, "spec": any_value,
               "status": any_value}})
});

/// A YAML document that is a weir object, or appears to be intended as one.
pub struct ManifestDocument {
    pub source: Rc<SourceFile>,
    pub tree: YamlNode,
    /// `None` if the document is too malformed for the rules to run.
    pub manifest: Option<Manifest>,
    /// The schema violations.
    pub findings: Vec<Finding>,
}

/// Appends the weir objects in `tree` to `documents`. `namespace` is the default for `metadata.namespace`.
pub fn collect_documents(
    tree: YamlNode,
    source: &Rc<SourceFile>,
    namespace: &str,
    documents: &mut Vec<ManifestDocument>,
) {
    flatten_lists(tree, &mut |tree| {
        let mut findings = Vec::new();
        let parsed_manifest = match &tree.content {
            YamlContent::Map(_) if is_weir_object(&tree) => parse_manifest(&tree, namespace, &mut findings),
            // A stray character at the start of a line can turn a whole manifest into one string scalar.
            YamlContent::Scalar(Value::String(text)) if text.contains(GROUP) => {
                findings.push(Finding::new(
                    "",
                    "this document is a single string, not a mapping",
                    "put a space after each `:`",
                ));
                None
            }
            _ => return,
        };
        let findings = findings.into_iter().map(|finding| finding.with_rule(INVALID_RULE_ID)).collect();
        documents.push(ManifestDocument { source: source.clone(), tree, manifest: parsed_manifest, findings });
    });
}

/// Calls `on_document` with `tree`, or with each item if `tree` is a sequence or a Kubernetes List.
pub fn flatten_lists(tree: YamlNode, on_document: &mut dyn FnMut(YamlNode)) {
    let is_list = tree.get_string("kind").is_some_and(|kind| kind.ends_with("List"));
    let items = match tree.content {
        YamlContent::List(items) => items,
        YamlContent::Map(entries) if is_list => {
            entries.into_iter().filter(|(key, _)| key.name == "items").map(|(_, items)| items).collect()
        }
        _ => return on_document(tree),
    };
    // A scalar item is only a reference to an object, as in a kustomization's patches.
    items
        .into_iter()
        .filter(|item| !matches!(item.content, YamlContent::Scalar(_)))
        .for_each(|item| flatten_lists(item, on_document));
}

/// Other operators define kinds with the same names, so `kind` is considered only if `apiVersion` names no other API
/// group.
fn is_weir_object(tree: &YamlNode) -> bool {
    let get_lowercase_values = |name: &'static str| {
        let entries = tree.entries().iter().filter(move |(key, _)| key.name.trim().eq_ignore_ascii_case(name));
        entries.filter_map(|(_, value)| {
            if let YamlContent::Scalar(Value::String(text)) = &value.content { Some(text.to_lowercase()) } else { None }
        })
    };
    let resembles_weir_group = |version: String| {
        let group = version.split('/').next().unwrap_or_default();
        group.starts_with("weir") || strsim::damerau_levenshtein(group, GROUP) <= 2
    };
    let has_no_api_group = get_lowercase_values("apiVersion").all(|version| !version.contains('.'));
    get_lowercase_values("apiVersion").any(resembles_weir_group)
        || has_no_api_group
            && get_lowercase_values("kind")
                .any(|kind| Kind::ALL.iter().any(|known_kind| known_kind.name().eq_ignore_ascii_case(&kind)))
}

fn parse_manifest(tree: &YamlNode, namespace: &str, findings: &mut Vec<Finding>) -> Option<Manifest> {
    find_duplicate_keys(tree, "", findings);
    if !findings.is_empty() {
        return None;
    }
    let mut object = tree.to_json();
    let is_complete = schema_check::check_value(&mut object, &OBJECT_SCHEMA, "", findings);
    let (version, kind) =
        (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default());
    if version != API_VERSION {
        findings.push(Finding::new(
            "apiVersion",
            format!("{} is not weir's API version", quote_value(version)),
            format!("write `apiVersion: {API_VERSION}`"),
        ));
    }
    let closest_kind = find_closest_match(kind, Kind::ALL.map(Kind::name));
    if closest_kind != Some(kind) {
        let fix = closest_kind
            .map_or(format!("write one of {}", Kind::ALL.map(Kind::name).join(", ")), |closest_kind| {
                format!("did you mean `{closest_kind}`?")
            });
        findings.push(Finding::new("kind", format!("weir has no kind {}", quote_value(kind)), fix));
    }
    let kind = Kind::ALL.into_iter().find(|known_kind| known_kind.name().eq_ignore_ascii_case(kind))?;
    let spec = object.get_mut("spec")?;
    let is_complete =
        schema_check::check_value(spec, weir_core::domain::crd_schema::get_spec_schema(kind), "spec", findings)
            && is_complete;
    let (spec, metadata) = (spec.to_string(), &object["metadata"]);
    let name = metadata["name"].as_str()?.to_owned();
    findings.extend(syntax::check_object_name("metadata.name", &name));
    let explicit_namespace = metadata["namespace"].as_str().filter(|explicit_namespace| !explicit_namespace.is_empty());
    let namespace = if kind.is_namespaced() { explicit_namespace.unwrap_or(namespace) } else { "" }.to_owned();
    findings.extend(
        explicit_namespace
            .and_then(|explicit_namespace| syntax::check_namespace("metadata.namespace", explicit_namespace)),
    );
    let get_string_map = |field: &str| serde_json::from_value(metadata[field].clone()).unwrap_or_default();
    let parsed_manifest = Manifest {
        labels: get_string_map("labels"),
        annotations: get_string_map("annotations"),
        ..Manifest::new(ObjectId { kind, namespace, name }, spec)
    };
    is_complete.then_some(parsed_manifest)
}

/// Appends a finding for the first duplicate key of each mapping under `node`, whose field path is `path`.
pub fn find_duplicate_keys(node: &YamlNode, path: &str, findings: &mut Vec<Finding>) {
    if let YamlContent::List(items) = &node.content {
        items
            .iter()
            .enumerate()
            .for_each(|(index, item)| find_duplicate_keys(item, &format!("{path}[{index}]"), findings));
    }
    let mut names = HashSet::new();
    for (key, value) in node.entries() {
        let build_child_path = || if path.is_empty() { key.name.clone() } else { format!("{path}.{}", key.name) };
        if !names.insert(&key.name) {
            let fix = if path.is_empty() {
                "put a line with `---` between two objects"
            } else {
                "keep one, or start a new entry with `- `"
            };
            return findings.push(
                Finding::new(build_child_path(), format!("duplicate key {}", quote_value(&key.name)), fix)
                    .on_field_name(),
            );
        }
        if !matches!(value.content, YamlContent::Scalar(_)) {
            find_duplicate_keys(value, &build_child_path(), findings);
        }
    }
}
