//! The OpenAPI schema of each kind's spec, from the CRDs of this release.

use std::sync::LazyLock;

use serde_json::Value;

use crate::domain::Kind;

/// Each kind's name, and the schema of its spec.
static SCHEMAS: LazyLock<Vec<(Value, Value)>> = LazyLock::new(|| {
    let take_spec_schema = |crd| {
        let mut crd = serde_json::to_value(crd).ok()?;
        let spec = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec")?.take();
        Some((crd["spec"]["names"]["kind"].take(), spec))
    };
    weir_crds::build_crds().into_iter().filter_map(take_spec_schema).collect()
});

pub fn get_spec_schema(kind: Kind) -> &'static Value {
    SCHEMAS.iter().find(|(name, _)| name == kind.name()).map_or(&Value::Null, |(_, schema)| schema)
}

/// Finds the path of the first field of `spec` that this release doesn't support, such as `spec.consumers[0].priority`.
///
/// The API server prunes fields that a CRD doesn't declare, so such a field comes from the CRDs or the ledger of a
/// newer release.
pub fn find_unknown_field(kind: Kind, spec: &Value) -> Option<String> {
    find_unknown_path(spec, get_spec_schema(kind)).map(|path| format!("spec{path}"))
}

fn find_unknown_path(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_unknown_path(item, &schema["items"]).map(|path| format!("[{index}]{path}"))),
        Value::Object(fields) => {
            // A schema without properties is a map, or free-form.
            let properties = schema["properties"].as_object()?;
            fields.iter().find_map(|(name, field)| match properties.get(name) {
                Some(property) => find_unknown_path(field, property).map(|path| format!(".{name}{path}")),
                None => Some(format!(".{name}")),
            })
        }
        _ => None,
    }
}
