//! Handles one AdmissionReview. It rejects with 403 Forbidden, because Flux's `force` option deletes an object whose
//! update fails as Invalid.

use jiff::Timestamp;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use weir_core::domain::text::{escape_text, join_limited};
use weir_core::domain::{FindingLevel, Kind, Manifest, Status};
use weir_core::engine::cluster_config_cache::validate_policy_manifest;
use weir_core::engine::{AdmissionResult, EffectiveConfig, review_object};
use weir_core::validation::{parse, validate_replay};

use crate::kubernetes::RawObject;
use crate::state::StateHandle;

/// The maximum number of errors, and of warnings, in a response.
const MAX_LISTED_FINDINGS: usize = 20;

/// Returns the response to `review`. An unknown kind, and an update that leaves the spec unchanged, are allowed.
pub fn handle_review(review: AdmissionReview<RawObject>, state: &StateHandle) -> AdmissionReview<DynamicObject> {
    let request: AdmissionRequest<RawObject> = match review.try_into() {
        Ok(request) => request,
        Err(error) => return AdmissionResponse::invalid(error).into_review(),
    };
    let mut response = AdmissionResponse::from(&request);
    let kind = Kind::ALL.into_iter().find(|kind| kind.name() == request.kind.kind);
    let result = kind.zip(request.object).and_then(|(kind, object)| {
        let manifest = object.into_manifest_and_status::<Status>(kind).0;
        let stored = request.old_object.map(|old_object| old_object.into_manifest_and_status(kind));
        // Labels, annotations and finalizers must remain editable on an object whose spec is rejected.
        let has_new_spec = stored.as_ref().is_none_or(|(stored_manifest, _)| stored_manifest.spec != manifest.spec);
        has_new_spec.then(|| review_manifest(manifest, stored, state))
    });
    let AdmissionResult { validation, warnings } = result.unwrap_or_default();
    let warnings = warnings
        .iter()
        .map(|warning| escape_text(warning))
        .chain(validation.filter_by_level(FindingLevel::Warning).map(ToString::to_string));
    response.warnings = Some(warnings.take(MAX_LISTED_FINDINGS).collect());
    if validation.is_rejected() {
        let message = format!(
            "\n  {}",
            join_limited(validation.filter_by_level(FindingLevel::Error), MAX_LISTED_FINDINGS, "\n  ")
        );
        response = response.deny(message);
        (response.result.code, response.result.reason) = (403, "Forbidden".to_owned());
    }
    response.into_review()
}

/// Validates `manifest`. `stored` is the manifest that it replaces, with its status.
fn review_manifest(manifest: Manifest, stored: Option<(Manifest, Status)>, state: &StateHandle) -> AdmissionResult {
    let now = Timestamp::now();
    match manifest.id.kind {
        Kind::StreamPolicy => validate_policy_manifest(&manifest).0.into(),
        Kind::DeadLetterReplay => validate_replay(&manifest).err().unwrap_or_default().into(),
        Kind::KafkaCluster => match state.lock().cluster_configs.preview_cluster(&manifest, now) {
            (validation, None) => validation.into(),
            (validation, Some(policy_name)) => AdmissionResult {
                validation: validation.into_provisional(),
                warnings: vec![format!(
                    "the StreamPolicy {policy_name} doesn't exist yet; new and edited objects wait until it does"
                )],
            },
        },
        Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount => {
            let object = parse::parse_object(manifest);
            let stored = stored.map(|(manifest, status)| (parse::parse_object(manifest), status));
            let stored = stored.as_ref().map(|(object, status)| (object, status));
            let engine = state.lock().engines.get(&object.cluster).cloned();
            match engine {
                Some(engine) => {
                    engine.read(|engine| review_object(&object, stored, engine.config(), engine.loaded_index(), now))
                }
                None => review_object(&object, stored, &EffectiveConfig::new(&object.cluster), None, now),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn review_stream(spec: &Value) -> Value {
        let body = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {
                "uid": "7",
                "kind": {"group": "weir.dev", "version": "v1alpha1", "kind": "EventStream"},
                "resource": {"group": "weir.dev", "version": "v1alpha1", "resource": "eventstreams"},
                "operation": "CREATE",
                "userInfo": {},
                "object": {"metadata": {"namespace": "orders", "name": "confirmed"}, "spec": spec},
                "oldObject": null,
            },
        });
        json!(handle_review(serde_json::from_str(&body.to_string()).unwrap(), &StateHandle::new().0))
    }

    #[test]
    fn a_valid_spec_is_allowed_with_its_warnings() {
        let review = review_stream(&json!({"topic": "orders.confirmed", "key": "orderId", "partitions": 6}));
        assert_eq!([&review["apiVersion"], &review["kind"]], ["admission.k8s.io/v1", "AdmissionReview"]);
        assert_eq!(review["response"]["uid"], "7");
        assert_eq!(review["response"]["allowed"], true);
        assert!(review["response"]["warnings"][0].as_str().unwrap().contains("the KafkaCluster default"));
    }

    #[test]
    fn an_invalid_spec_is_denied_with_status_403() {
        let response = &review_stream(&json!({"topic": 1}))["response"];
        assert_eq!(response["allowed"], false);
        assert_eq!(response["status"]["code"], 403);
        assert_eq!(response["status"]["reason"], "Forbidden");
        assert!(response["status"]["message"].as_str().unwrap().starts_with("\n  spec"));
    }
}
