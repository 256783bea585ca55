//! Times the webhook with AdmissionReview requests over HTTPS, as the API server sends them.

use std::time::Instant;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::environment::BenchmarkEnvironment;
use crate::report::to_millis;
use crate::workload::{BenchmarkObject, build_streams};

/// The milliseconds for an edit of each of `existing`, and for as many new streams. Every second request violates a
/// rule.
pub async fn time_reviews(
    environment: &BenchmarkEnvironment,
    address: &str,
    existing: &[BenchmarkObject],
) -> Result<Vec<f64>> {
    let secret =
        kube::Api::<Secret>::namespaced(environment.stack.kube.client.clone(), "weir").get("weir-webhook-tls").await?;
    let ca = secret.data.unwrap_or_default().remove("ca.crt").unwrap_or_default().0;
    let cluster = json!({"server": format!("https://{address}"), "tls-server-name": "weir-webhook.weir.svc",
        "certificate-authority": environment.stack.sandbox.write("webhook-ca.crt", ca)?});
    let config = json!({"current-context": "w", "clusters": [{"name": "w", "cluster": cluster}],
        "contexts": [{"name": "w", "context": {"cluster": "w"}}]});
    let config = kube::Config::from_custom_kubeconfig(serde_json::from_value(config)?, &Default::default()).await?;
    let (client, mut times) = (kube::Client::try_from(config)?, Vec::new());
    for (index, item) in existing.iter().chain(&build_streams("new", existing.len())).enumerate() {
        let (is_valid, old) = (index % 2 == 0, (index < existing.len()).then(|| item.to_manifest()));
        let new = item.with_retention_days(99).with_fields(json!({"key": is_valid.then_some("id")})).to_manifest();
        let review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {
                "uid": "1",
                "kind": {"group": "weir.dev", "version": "v1alpha1", "kind": "EventStream"},
                "resource": {"group": "weir.dev", "version": "v1alpha1", "resource": "eventstreams"},
                "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
                "userInfo": {},
                "object": new,
                "oldObject": old,
            },
        });
        let request = http::Request::post("/validate").header("content-type", "application/json");
        let (request, start) = (request.body(review.to_string().into_bytes())?, Instant::now());
        let response: serde_json::Value = client.request(request).await?;
        times.push(to_millis(start.elapsed()));
        ensure!(response["response"]["allowed"] == is_valid, "unexpected response: {response}");
    }
    Ok(times)
}
