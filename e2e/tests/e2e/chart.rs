//! The Helm chart: rendering, installation, upgrade, uninstallation, RBAC and listen addresses.

use weir_e2e::chart::{get_deployment_args, run_helm, run_release_command};
use weir_e2e::http_client::http_get;
use weir_e2e::operator::{get_webhook_address, wait_for_webhook};
use weir_e2e::process::find_free_port;
use weir_e2e::stack::kafka::KafkaOptions;

use crate::environment::*;

#[test]
fn chart_renders_deterministically_and_rejects_unknown_values() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    let all_features = ["--set=alerts.enabled=true,dashboard.enabled=true,metrics.serviceMonitor.enabled=true"];
    let render = |values: &[&str]| run_release_command(&environment, &["template"], "charts/weir", values).unwrap();
    let rendered = render(&all_features).into_stdout()?;
    assert!(rendered == render(&all_features).into_stdout()? && !rendered.contains("caBundle:"));
    assert_contains_all(
        &rendered,
        &["helm.sh/resource-policy: keep", "Prune=false", &format!("weir:{}", env!("CARGO_PKG_VERSION"))],
    );
    assert_contains_all(&render(&["--set=replica=3"]).stderr, &["replica"]);
    assert_contains_all(&run_helm(&environment, &["template", "charts/weir"])?.stderr, &["Set image.repository"]);
    run_helm(&environment, &["lint", "--strict", "charts/weir", "--set=image.repository=weir"])?.into_stdout().map(drop)
}

#[test]
fn packaged_chart_installs_and_upgrades_and_uninstall_keeps_kafka_resources() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let port_value = format!("--set=webhook.service.port={}", find_free_port());
    let metrics = MetricsEndpoint::new();
    run_helm(&environment, &["uninstall", "weir", "--namespace", "weir"])?.into_stdout()?;
    environment.run_kubectl(&[
        "label",
        "--overwrite",
        "namespace",
        "weir",
        "pod-security.kubernetes.io/warn=restricted",
    ]);
    let package_directory = environment.create_directory("packages", &[]);
    run_helm(&environment, &["package", "charts/weir", "--destination", &package_directory])?.into_stdout()?;
    let installed = run_release_command(
        &environment,
        &["install"],
        &format!("{package_directory}/weir-{}.tgz", env!("CARGO_PKG_VERSION")),
        &[&port_value],
    )?;
    assert!(!installed.stderr.contains("violate"), "{}", installed.stderr);
    assert_contains_all(&installed.into_stdout()?, &["KafkaCluster"]);
    environment.install_chart(&[&port_value]);

    let args = get_deployment_args(&environment, metrics.address(), &get_webhook_address(&environment)?)?;
    environment.weir = Some(Operator::with_arguments(&environment.sandbox, &environment.get_operator_client(), &args)?);
    wait_until(|| http_get(metrics.address(), "/readyz").and_then(|_| http_get(metrics.address(), "/healthz")))?;
    wait_for_webhook(&environment)?;
    environment.apply_sasl_ssl_cluster(json!({"gracePeriod": "0s"}));
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let (topics, acls) = (environment.list_topics(), environment.list_acls());

    // With the default values weir has no RBAC permission for Secrets, and the condition names the value to set.
    let account = environment.apply_account("analytics", "exporter", json!({}));
    assert_contains_all(&account.wait_for_condition("Reconciling", "NotPermitted")?, &["`accounts.enabled=true`"]);
    assert_eq!(
        (list_true_conditions(&environment.cluster())[0].as_str(), environment.admin.has_user(EXPORTER)?),
        ("Ready", false)
    );
    run_release_command(&environment, &["upgrade"], "charts/weir", &[&port_value, "--set=accounts.enabled=true"])?
        .into_stdout()?;
    account.wait_until_ready()?;

    run_helm(&environment, &["uninstall", "weir", "--namespace", "weir"])?.into_stdout()?;
    // Without its RBAC permissions the operator can't renew the Lease, and steps down.
    metrics.wait_for_sample("weir_leader", 0.0);
    stream.wait_until_ready()?;
    assert_eq!((environment.list_topics(), environment.list_acls()), (topics, acls));
    Ok(())
}

#[test]
fn aggregated_roles_cover_weir_kinds_but_not_the_status_subresource() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    for role in ["view", "edit"] {
        let binding = environment.run_kubectl(&[
            "create",
            "rolebinding",
            role,
            "--clusterrole",
            role,
            "--user",
            role,
            "--dry-run=client",
            "-o=yaml",
            "-n=orders",
        ]);
        environment.kube.apply(&binding)?.into_stdout()?;
    }
    let is_authorized = |user: &str, action: &str| {
        let args = [&["auth", "can-i", "-n=orders", "--as", user][..], &Vec::from_iter(action.split(' '))].concat();
        environment.kube.kubectl(&args, "").unwrap().code == Some(0)
    };
    wait_until_equal(
        || (is_authorized("view", "list eventsubscriptions"), is_authorized("edit", "create deadletterreplays")),
        (true, true),
    );
    let operator_user = "system:serviceaccount:weir:weir";
    for (user, action) in [
        ("view", "create eventstreams"),
        ("edit", "patch eventstreams --subresource=status"),
        ("edit", "create streampolicies"),
        (operator_user, "patch eventstreams"),
        (operator_user, "delete eventstreams"),
    ] {
        assert!(!is_authorized(user, action), "{user} must not be authorized to {action}");
    }
    Ok(())
}

#[test]
fn helm_wait_succeeds_for_a_ready_stream_and_fails_for_a_stalled_one() -> Result<()> {
    let environment = TestEnvironment::new();
    let install = |spec: Value| {
        let stream = render_manifest("EventStream", "orders", "confirmed", &spec);
        let chart = environment.create_directory(
            "streams",
            &[("Chart.yaml", "{apiVersion: v2, name: streams, version: 1.0.0}"), ("templates/stream.yaml", &stream)],
        );
        run_helm(
            &environment,
            &["upgrade", "--install", "streams", &chart, "--namespace=orders", "--wait", "--timeout=8s"],
        )
        .unwrap()
    };
    wait_until(|| install(build_example_spec()).into_stdout())?;
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    assert_contains_all(
        &install(merge_fields(&build_example_spec(), json!({"key": null}))).into_stdout().unwrap_err().to_string(),
        &["Failed", "R-KFK-PROD-2"],
    );
    run_helm(&environment, &["uninstall", "streams", "--namespace=orders"])?.into_stdout().map(drop)
}

#[test]
fn operator_listens_on_ipv4_and_ipv6_and_connects_to_an_ipv6_broker() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let [metrics_port, webhook_port, kafka_port] = [(); 3].map(|()| find_free_port());
    // Only the ports are replaced.
    let args = get_deployment_args(&environment, &format!("[::]:{metrics_port}"), &format!("[::]:{webhook_port}"))?;
    weir_e2e::operator::install_webhook(&environment)?;
    environment.weir = Some(Operator::with_arguments(&environment.sandbox, &environment.get_operator_client(), &args)?);
    for host in ["[::1]", "127.0.0.1"] {
        wait_until(|| http_get(&format!("{host}:{metrics_port}"), "/readyz"))?;
        std::net::TcpStream::connect(format!("{host}:{webhook_port}"))?;
    }

    let kafka = environment
        .start_second_kafka_with("ipv6", KafkaOptions { ipv6_port: Some(kafka_port), ..KafkaOptions::new(1, "") })?;
    environment.cluster().apply(&merge_fields(
        &build_development_cluster_spec(&kafka),
        json!({"bootstrapServers": [format!("[::1]:{kafka_port}")]}),
    ))?;
    environment.apply_example_stream(json!({})).wait_until_ready().map(drop)
}
