//! Parses a spec's JSON into its Rust type. The CLI, the webhook and the controller all use this module, so they
//! enforce the same input limits.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_crds::{DEFAULT_CLUSTER, KafkaAccountSpec};

use crate::domain::crd_schema::find_unknown_field;
use crate::domain::{Finding, Kind, ManagedObject, Manifest, ReconcileKey, ServiceAccountId, Spec};
use crate::validation::rules::INVALID_RULE_ID;

pub const MAX_SPEC_BYTES: usize = 256 * 1024;
pub const MAX_DEPTH: usize = 64;
pub const MAX_LIST_ENTRIES: usize = 500;

/// Parses the spec of `manifest`. The error is a finding for the first invalid field.
pub fn parse_spec<T: DeserializeOwned>(manifest: &Manifest) -> Result<T, Box<Finding>> {
    let json = &manifest.spec;
    let reject = |field: &str, problem: &str, fix: &str| {
        Box::new(Finding::new(field, problem, fix).with_rule(INVALID_RULE_ID).non_waivable())
    };
    if json.len() > MAX_SPEC_BYTES {
        let problem =
            format!("the spec is {} KiB, and the limit is {} KiB", json.len().div_ceil(1024), MAX_SPEC_BYTES / 1024);
        return Err(reject("spec", &problem, "shorten it; a schema needs only field names and types"));
    }
    let depth_problem = format!("the spec is nested more than {MAX_DEPTH} levels deep");
    // `json` is known to be well-formed, so only the parser's own recursion limit can fail here.
    let value: Value = serde_json::from_str(json).map_err(|_| reject("spec", &depth_problem, "flatten it"))?;
    match find_exceeded_limit(&value, 1) {
        Some((_, None)) => return Err(reject("spec", &depth_problem, "flatten it")),
        Some((path, Some(entry_count))) => {
            let problem = format!("the list has {entry_count} entries, and the limit is {MAX_LIST_ENTRIES}");
            return Err(reject(&format!("spec{path}"), &problem, "shorten it"));
        }
        None => {}
    }
    if let Some(field) = find_unknown_field(manifest.id.kind, &value) {
        let problem = concat!("weir ", env!("CARGO_PKG_VERSION"), " doesn't support this field");
        return Err(reject(&field, problem, "upgrade weir to the version of its CRDs, or remove the field"));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let field = format!("spec.{}", error.path());
        let problem = crate::domain::text::truncate_text(&error.inner().to_string(), 300);
        reject(field.trim_end_matches('.'), &problem, "`kubectl explain` shows the field's type")
    })
}

/// Finds the first list longer than `MAX_LIST_ENTRIES` or value deeper than `MAX_DEPTH`. Returns its path, and the
/// length if it is such a list.
fn find_exceeded_limit(value: &Value, depth: usize) -> Option<(String, Option<usize>)> {
    match value {
        Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => Some((String::new(), None)),
        Value::Array(items) if items.len() > MAX_LIST_ENTRIES => Some((String::new(), Some(items.len()))),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            find_exceeded_limit(item, depth + 1).map(|(path, entry_count)| (format!("[{index}]{path}"), entry_count))
        }),
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            find_exceeded_limit(field, depth + 1).map(|(path, entry_count)| (format!(".{name}{path}"), entry_count))
        }),
        _ => None,
    }
}

/// Parses an EventStream, an EventSubscription or a KafkaAccount. An object whose spec is invalid still gets a cluster
/// and a reconcile key. The spec of any other kind is invalid.
pub fn parse_object(manifest: Manifest) -> ManagedObject {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct KeyFields {
        cluster: Option<String>,
        topic: String,
        group: Option<String>,
        service_account: String,
    }
    let (json, id) = (&manifest.spec, &manifest.id);
    let key_fields: KeyFields = serde_json::from_str(json).unwrap_or_default();
    let (key, spec) = match id.kind {
        Kind::EventStream => {
            (ReconcileKey::for_stream(&key_fields.topic), parse_spec(&manifest).map(Spec::EventStream))
        }
        Kind::EventSubscription => (
            ReconcileKey::for_subscription(&key_fields.topic, &key_fields.group.unwrap_or_default()),
            parse_spec(&manifest).map(Spec::EventSubscription),
        ),
        Kind::KafkaAccount => {
            let apply_defaults = |mut spec: KafkaAccountSpec| {
                spec.secret_name.get_or_insert_with(|| format!("{}-kafka", id.name));
                Spec::KafkaAccount(Arc::new(spec))
            };
            (
                ReconcileKey::for_account(&ServiceAccountId::new(&id.namespace, &key_fields.service_account)),
                parse_spec(&manifest).map(apply_defaults),
            )
        }
        Kind::KafkaCluster | Kind::StreamPolicy | Kind::DeadLetterReplay => {
            let problem = format!("a {} declares no Kafka resources", id.kind.name());
            let finding =
                Finding::new("kind", problem, "use a kind that does").with_rule(INVALID_RULE_ID).non_waivable();
            (ReconcileKey::Unknown(id.to_string().into()), Err(Box::new(finding)))
        }
    };
    ManagedObject { cluster: key_fields.cluster.unwrap_or_else(|| DEFAULT_CLUSTER.to_owned()), key, spec, manifest }
}
