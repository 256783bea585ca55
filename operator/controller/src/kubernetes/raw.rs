//! A weir object with an unparsed spec, so that one malformed object can't fail a list or a watch.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use weir_core::domain::{Kind, Manifest, ObjectId};
use weir_crds::{DeadLetterReplay, EventStream, EventSubscription, KafkaAccount, KafkaCluster, StreamPolicy, Time};

/// This annotation duplicates the whole spec, so it is dropped.
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object of any weir kind, with `spec` and `status` as raw JSON.
#[derive(Clone, Debug, Deserialize)]
pub struct RawObject {
    #[serde(deserialize_with = "deserialize_metadata")]
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl RawObject {
    pub fn to_object_id(&self, kind: Kind) -> ObjectId {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        ObjectId { kind, namespace: namespace.clone().unwrap_or_default(), name: name.clone().unwrap_or_default() }
    }

    /// Returns the manifest and the status. A status that can't be deserialized is replaced by the default.
    pub fn into_manifest_and_status<S: DeserializeOwned + Default>(self, kind: Kind) -> (Manifest, S) {
        let id = self.to_object_id(kind);
        let status = self.status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default();
        let manifest = Manifest {
            id,
            uid: self.metadata.uid.unwrap_or_default(),
            generation: self.metadata.generation.unwrap_or_default(),
            created_at: self.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            labels: self.metadata.labels.unwrap_or_default(),
            annotations: self.metadata.annotations.unwrap_or_default(),
            spec: self.spec.map_or_else(|| "{}".into(), Into::into),
        };
        (manifest, status)
    }
}

/// Deserializes `metadata` without `managedFields`, which is as large and as deeply nested as the spec.
fn deserialize_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PartialMetadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
    }
    let PartialMetadata {
        name,
        namespace,
        uid,
        resource_version,
        generation,
        creation_timestamp,
        labels,
        mut annotations,
    } = PartialMetadata::deserialize(deserializer)?;
    annotations.iter_mut().for_each(|annotations| drop(annotations.remove(LAST_APPLIED_ANNOTATION)));
    Ok(ObjectMeta {
        name,
        namespace,
        uid,
        resource_version,
        generation,
        creation_timestamp,
        labels,
        annotations,
        ..ObjectMeta::default()
    })
}

pub fn get_api_resource(kind: Kind) -> ApiResource {
    match kind {
        Kind::KafkaCluster => ApiResource::erase::<KafkaCluster>(&()),
        Kind::StreamPolicy => ApiResource::erase::<StreamPolicy>(&()),
        Kind::EventStream => ApiResource::erase::<EventStream>(&()),
        Kind::EventSubscription => ApiResource::erase::<EventSubscription>(&()),
        Kind::KafkaAccount => ApiResource::erase::<KafkaAccount>(&()),
        Kind::DeadLetterReplay => ApiResource::erase::<DeadLetterReplay>(&()),
    }
}

/// Returns the API for `kind` in `namespace`, or in all namespaces if `namespace` is empty.
pub fn build_api(client: &Client, kind: Kind, namespace: &str) -> Api<RawObject> {
    match namespace {
        "" => Api::all_with(client.clone(), &get_api_resource(kind)),
        _ => Api::namespaced_with(client.clone(), namespace, &get_api_resource(kind)),
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(api_resource: &ApiResource) -> Cow<'_, str> {
        api_resource.kind.as_str().into()
    }

    fn group(api_resource: &ApiResource) -> Cow<'_, str> {
        api_resource.group.as_str().into()
    }

    fn version(api_resource: &ApiResource) -> Cow<'_, str> {
        api_resource.version.as_str().into()
    }

    fn plural(api_resource: &ApiResource) -> Cow<'_, str> {
        api_resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
