//! The admission webhook: apply order, warnings, standby replicas and certificate rotation.

use k8s_openapi::ByteString;
use weir_e2e::operator::{get_webhook_address, install_webhook, wait_for_webhook};
use weir_e2e::process::find_free_port;
use weir_e2e::stack::pki::TestAuthority;

use crate::environment::*;

fn get_ca_bundle(environment: &TestEnvironment) -> String {
    environment.run_kubectl(&[
        "get",
        "validatingwebhookconfiguration",
        "weir",
        "-o",
        "jsonpath={.webhooks[0].clientConfig.caBundle}",
    ])
}

/// Succeeds only if the webhook serves exactly the PEM `certificate`, which kubectl gets as its only trust anchor.
///
/// An admission request can't show this: during a rotation the API server trusts the previous certificate too.
fn verify_served_certificate(environment: &TestEnvironment, certificate: &[u8]) -> Result<()> {
    let certificate_file = environment.sandbox.write("expected-webhook.crt", certificate)?;
    let server = format!("--server=https://{}", get_webhook_address(environment)?);
    let trust_anchor = format!("--certificate-authority={}", certificate_file.display());
    let args = ["get", "--raw=/validate", "--tls-server-name=weir-webhook.weir.svc", &server, &trust_anchor];
    let stderr = environment.kube.kubectl(&args, "")?.stderr;
    // The webhook accepts only POST, so status 405 means that the TLS handshake succeeded.
    ensure!(stderr.contains("MethodNotAllowed"), "the webhook does not serve the expected certificate: {stderr}");
    Ok(())
}

#[test]
fn cluster_policy_and_stream_are_admitted_in_any_order_while_kafka_is_down() -> Result<()> {
    let environment = TestEnvironment::with_webhook();
    let render_document = |kind: &str, spec: Value| {
        json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": "default", "namespace": "orders"},
            "spec": spec})
        .to_string()
    };
    // The stream depends on both: the cluster allows replication factor 1, and the policy waives its topic name.
    let documents = [
        render_document(
            "KafkaCluster",
            json!({"bootstrapServers": [format!("127.0.0.1:{}", find_free_port())], "environment": "Development",
                "policy": "default"}),
        ),
        render_document("StreamPolicy", json!({"waivers": [{"rule": "R-KFK-EVT-1", "reason": "old"}]})),
        render_document(
            "EventStream",
            merge_fields(&build_example_spec(), json!({"topic": "orders.feed", "replicas": 1})),
        ),
    ];
    let dry_run =
        environment.kube.kubectl(&["apply", "--server-side", "--dry-run=server", "-f", "-"], &documents.join("\n"))?;
    assert_contains_all(
        &dry_run.stderr,
        &["Warning: the KafkaCluster default doesn't exist yet", "Warning: the StreamPolicy default doesn't exist yet"],
    );
    dry_run.into_stdout()?;
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let manifests = order.map(|index| documents[index].as_str()).join("\n");
        environment.kube.apply(&manifests)?.into_stdout()?;
        environment.kube.kubectl(&["delete", "-f", "-"], &manifests)?.into_stdout()?;
    }
    Ok(())
}

#[test]
fn ownership_conflict_and_warning_level_violation_are_admitted_with_warnings() -> Result<()> {
    let environment = TestEnvironment::with_webhook();
    environment.apply_cluster(json!({}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let renamed =
        environment.kube.apply(&format!("{}      retryChain: None\n", read_example_file("orders-confirmed.yaml")))?;
    assert_contains_all(
        &renamed.stderr,
        &["Warning: spec.topic: orders.confirmed is owned by the EventStream orders/confirmed", "[R-KFK-RTRY-1]"],
    );
    renamed.into_stdout()?;
    Ok(())
}

#[test]
fn standby_validates_against_its_replica_of_the_ledger() -> Result<()> {
    let environment = TestEnvironment::new();
    let (address, standby_metrics) = (install_webhook(&environment)?, MetricsEndpoint::new());
    let standby = environment.spawn_weir(&[["--webhook-address", &address], standby_metrics.arguments()].concat());
    standby_metrics.wait_until_ledger_loaded();
    wait_for_webhook(&environment)?;
    let stream = environment.apply_example_stream(json!({"partitions": 2}));
    stream.wait_until_ready()?.delete()?;
    // The object is deleted, so only the ledger has the partition count of 2.
    let with_fewer_partitions = read_example_file("orders-confirmed.yaml").replace("partitions: 6", "partitions: 1");
    let get_dry_run_stderr =
        || environment.kube.kubectl(&["apply", "--dry-run=server", "-f", "-"], &with_fewer_partitions).unwrap().stderr;
    wait_until_equal(|| get_dry_run_stderr().contains("keep `partitions: 2`"), true);
    assert_eq!(standby.count_log_lines(LEADER_ELECTED_LOG), 0);
    Ok(())
}

#[test]
fn deleted_secret_and_removed_ca_bundle_are_restored_without_a_restart() -> Result<()> {
    let environment = TestEnvironment::with_webhook();
    let original_bundle = get_ca_bundle(&environment);
    let remove_ca_bundle = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    environment.run_kubectl(&[
        "patch",
        "validatingwebhookconfiguration",
        "weir",
        "--type=json",
        "-p",
        remove_ca_bundle,
    ]);
    wait_until_equal(|| get_ca_bundle(&environment), original_bundle.as_str());

    environment.run_kubectl(&["delete", "secret", "weir-webhook-tls", "-n", "weir", "--wait=false"]);
    wait_until(|| {
        let mut secret = environment.kube.get("/api/v1/namespaces/weir/secrets/weir-webhook-tls")?;
        let certificate: ByteString = serde_json::from_value(secret["data"]["tls.crt"].take())?;
        verify_served_certificate(&environment, &certificate.0)
    })?;
    assert_ne!(get_ca_bundle(&environment), original_bundle);
    assert_eq!(
        get_ca_bundle(&environment),
        environment.run_kubectl(&[
            "get",
            "secret",
            "weir-webhook-tls",
            "-n",
            "weir",
            "-o",
            r"jsonpath={.data.ca\.crt}"
        ])
    );
    wait_for_webhook(&environment)
}

#[test]
fn mounted_certificate_is_served_and_reloaded_after_rotation() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let (address, certificate_directory) =
        (install_webhook(&environment)?, environment.sandbox.data_directory.to_string_lossy().into_owned());
    let mount_new_certificate = |environment: &TestEnvironment| {
        let authority = TestAuthority::new(&format!("issuer {}", find_free_port()))?;
        let identity = authority.issue("weir-webhook.weir.svc")?;
        environment
            .sandbox
            .write("tls.key", identity.key)
            .and(environment.sandbox.write("tls.crt", &identity.certificate))?;
        let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle",
            "value": ByteString(authority.pem().into())}]);
        environment.run_kubectl(&[
            "patch",
            "validatingwebhookconfiguration",
            "weir",
            "--type=json",
            "-p",
            &patch.to_string(),
        ]);
        anyhow::Ok(identity.certificate)
    };
    mount_new_certificate(&environment)?;
    environment.start_weir(&["--webhook-address", &address, "--webhook-cert-dir", &certificate_directory]);
    wait_for_webhook(&environment)?;
    let certificate = mount_new_certificate(&environment)?;
    wait_until(|| verify_served_certificate(&environment, certificate.as_bytes()))?;
    wait_for_webhook(&environment)?;
    assert!(!environment.run_kubectl(&["get", "secrets", "-n", "weir"]).contains("weir-webhook-tls"));
    Ok(())
}
