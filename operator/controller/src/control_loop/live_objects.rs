//! Lists objects directly from the API server, to verify that an object is still deleted before its grace period ends.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, Client};
use weir_core::domain::{Failure, Kind, LiveObjectList, Status};
use weir_core::validation::parse;

use crate::kubernetes::{build_api, call_with_timeout, format_api_error, get_api_resource};

/// For each kind and namespace in `scopes`, lists the objects that belong to the KafkaCluster `cluster`.
pub async fn list_live_objects(
    client: &Client,
    cluster: &str,
    scopes: &BTreeSet<(Kind, String)>,
) -> BTreeMap<(Kind, String), Result<LiveObjectList, Failure>> {
    let requests = scopes
        .iter()
        .map(|scope| async { (scope.clone(), list_namespace_objects(client, cluster, scope.0, &scope.1).await) });
    futures::stream::iter(requests.collect::<Vec<_>>()).buffer_unordered(8).collect().await
}

async fn list_namespace_objects(
    client: &Client,
    cluster: &str,
    kind: Kind,
    namespace: &str,
) -> Result<LiveObjectList, Failure> {
    let to_list_failure = |error: kube::Error| {
        Failure::unavailable(format_api_error(&error)).with_context("verify that the object is still deleted")
    };

    let object_list = call_with_timeout(build_api(client, kind, namespace).list(&ListParams::default()))
        .await
        .map_err(to_list_failure)?;
    // Read the CRD after the list. If it is not terminating now, then either it was not terminating during the list, or
    // it was recreated and its creation time is later than the object's deletion.
    let crd_name = format!("{}.{}", get_api_resource(kind).plural, weir_crds::GROUP);
    let crd = call_with_timeout(Api::<CustomResourceDefinition>::all(client.clone()).get_metadata(&crd_name))
        .await
        .map_err(to_list_failure)?
        .metadata;
    if crd.deletion_timestamp.is_some() {
        return Err(Failure::unavailable(format!("the CRD {crd_name} is being deleted")));
    }
    let objects = object_list
        .into_iter()
        .map(|raw_object| parse::parse_object(raw_object.into_manifest_and_status::<Status>(kind).0));
    Ok(LiveObjectList {
        keys: objects.filter(|object| object.cluster == cluster).map(|object| object.key).collect(),
        crds_installed_at: crd.creation_timestamp.map(|time| time.0).unwrap_or_default(),
    })
}
