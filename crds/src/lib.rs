//! The `weir.dev/v1alpha1` API as Rust types, and the CustomResourceDefinitions generated from them.
//!
//! The schemas contain only types and bounds. They set no default in `spec`, so the API server returns a manifest as it
//! was applied. The standard is enforced by weir's validation rules, which give better error messages than a schema.
//!
//! The doc comments of the API types are the descriptions that `kubectl explain` shows. The first sentence of a
//! required field's description is also part of the finding that reports the field as missing.

mod account;
mod cluster;
mod definitions;
mod immutable;
mod policy;
mod quantity;
mod replay;
mod status;
mod stream;
mod subscription;

pub use account::*;
pub use cluster::*;
pub use definitions::build_crds;
pub use immutable::*;
pub use policy::*;
pub use quantity::*;
pub use replay::*;
pub use status::*;
pub use stream::*;
pub use subscription::*;

/// The API group of every kind.
pub const GROUP: &str = "weir.dev";
/// The `apiVersion` of every kind.
pub const API_VERSION: &str = "weir.dev/v1alpha1";
/// The annotation that confirms a held change. Its value is a comma-separated list of confirmation tokens.
pub const CONFIRM_ANNOTATION: &str = "weir.dev/confirm";
/// The KafkaCluster of an object without `spec.cluster`.
pub const DEFAULT_CLUSTER: &str = "default";

fn is_false(value: &bool) -> bool {
    !value
}

/// Deserializes null as `T::default()`. Server-side apply turns a map into null when an edit removes its last key.
fn deserialize_null_as_default<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Deserializes null as `Some(T::default())`, for a map whose presence enables a feature, such as `tls: {}`.
fn deserialize_null_as_some_default<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    deserialize_null_as_default(deserializer).map(Some)
}

/// Declares API structs with camelCase field names. Absent fields are omitted when serialized.
macro_rules! api_types {
    ($($item:item)*) => {$(
        #[serde_with::apply(
            Option => #[serde(default, skip_serializing_if = "Option::is_none")],
            Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
            BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty",
                deserialize_with = "crate::deserialize_null_as_default")]
                #[schemars(extend("nullable" = true))],
            bool => #[serde(default, skip_serializing_if = "crate::is_false")],
        )]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// Declares API enums, which are serialized as their variant names. They have no doc comments, because schemars would
/// add those to the CRD schemas.
macro_rules! api_enums {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $item
    )*};
}

use {api_enums, api_types};

/// Builds the schema of a JSON object with arbitrary content.
fn build_free_form_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
