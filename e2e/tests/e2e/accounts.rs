//! KafkaAccount: SCRAM credentials, their Secrets, rotation and deletion.

use weir_crds::Mechanism::ScramSha256;
use weir_kafka::{ConnectionConfig, KafkaSession, LedgerTopic};

use crate::environment::*;

fn can_authenticate(connection: ConnectionConfig) -> bool {
    let ledger = LedgerTopic { name: LEDGER.to_owned(), min_replication_factor: 1, has_sentinel_acl: false };
    let attempt = weir_e2e::runtime::block_on(KafkaSession::connect(connection, ledger));
    attempt.map_err(|failure| assert_contains_all(&failure.failure.message, &["authentication failed"])).is_ok()
}

fn read_exporter_secret(environment: &TestEnvironment) -> MountedSecret {
    MountedSecret::new(environment, "analytics", "exporter-kafka").unwrap()
}

fn can_authenticate_with_secret(mount: &MountedSecret) -> bool {
    can_authenticate(mount.read_librdkafka_config().unwrap())
}

#[test]
fn account_gets_a_scram_credential_and_secret_and_never_leaks_its_password() -> Result<()> {
    let mut environment = TestEnvironment::with_sasl_ssl();
    let original_secret = environment.provision_credentials("analytics", "exporter");
    assert!(can_authenticate_with_secret(&original_secret));
    assert_eq!(
        environment.list_applied_changes(),
        [
            "write a new password to the Secret analytics/exporter-kafka",
            "set the password of the SCRAM user analytics.exporter"
        ]
    );
    let secret_object = environment.kube.get("/api/v1/namespaces/analytics/secrets/exporter-kafka")?;
    assert_eq!(
        (&secret_object["type"], &secret_object["metadata"]["ownerReferences"]),
        (&json!("servicebinding.io/kafka"), &Value::Null)
    );
    assert_eq!(
        [&original_secret.files["type"], &original_secret.files["username"], &original_secret.files["user"]],
        ["kafka", EXPORTER, EXPORTER]
    );
    assert_contains_all(
        &original_secret.files["client.properties"],
        &[
            "acks=all\n",
            "enable.idempotence=true\n",
            "enable.auto.commit=false\n",
            "auto.offset.reset=earliest\n",
            "=read_committed\n",
            "client.id=analytics.exporter\n",
        ],
    );
    assert_contains_all(
        &original_secret.files["application.properties"],
        &["ack-mode=manual_immediate\n", "missing-topics-fatal=true\n"],
    );
    let mut command = weir_e2e::binary::build_weir_command();
    command.args(["orphans", "--kafka-config", "librdkafka.properties"]).current_dir(&original_secret.directory);
    assert_contains_all(
        &weir_e2e::process::run_command(&mut command, "")?.stderr,
        &["can't read the ledger", "uthorization failed"],
    );

    let account = environment.apply_account("analytics", "exporter", json!({"passwordVersion": 2}));
    assert_eq!(account.wait_until_ready()?.get()?["status"]["binding"]["name"], "exporter-kafka");
    assert_contains_all(&environment.wait_for_event(&account, "PasswordChanged"), &["restart the pods"]);
    let rotated_secret = read_exporter_secret(&environment);
    assert_eq!(
        (can_authenticate_with_secret(&original_secret), can_authenticate_with_secret(&rotated_secret)),
        (false, true)
    );

    let ledger = format!("{:?}", environment.read_ledger());
    let non_secret_outputs = [
        ledger,
        environment.weir().read_log(),
        account.get()?.to_string(),
        environment.kube.get_text("/api/v1/events")?,
    ];
    for password in [&original_secret.files["password"], &rotated_secret.files["password"]] {
        assert!(!non_secret_outputs.iter().any(|text| text.contains(password)));
    }
    // Lowering `passwordVersion`, as a Git revert does, must not rotate the password.
    environment.apply_account("analytics", "exporter", json!({"passwordVersion": 1})).wait_until_ready()?;
    environment.restart_weir();
    assert_eq!(
        (environment.capture_changes(|| ()), &read_exporter_secret(&environment).files),
        (vec![], &rotated_secret.files)
    );
    // Nor must raising it to a version that was already applied.
    environment.apply_account("analytics", "exporter", json!({"passwordVersion": 2})).wait_until_ready()?;
    assert_eq!(
        (environment.list_applied_changes(), &read_exporter_secret(&environment).files),
        (vec![], &rotated_secret.files)
    );
    environment.apply_account("analytics", "exporter", json!({"passwordVersion": 3})).wait_until_ready()?;
    assert_ne!(read_exporter_secret(&environment).files["password"], rotated_secret.files["password"]);
    Ok(())
}

#[test]
fn credential_drift_is_repaired_and_a_deleted_secret_requires_confirmation() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let original_secret = environment.provision_credentials("analytics", "exporter");
    let account = environment.kube.account("analytics", "exporter");
    // weir may repair this change before every broker has it, so the test does not wait for it to propagate.
    environment.kafka.run_tool(
        "ConfigCommand",
        &["--alter", "--user", EXPORTER, "--add-config", "SCRAM-SHA-512=[password=other]"],
    )?;
    environment.wait_for_event(&account, "DriftRepaired");
    assert!(can_authenticate_with_secret(&original_secret));
    environment.kube.apply_secret("analytics", "exporter-kafka", &[("client.properties", "acks=0")])?;
    wait_until_equal(|| read_exporter_secret(&environment).files, original_secret.files.clone());

    environment.apply_account("analytics", "exporter", json!({"secretName": "moved"})).wait_until_ready()?;
    assert_eq!(MountedSecret::new(&environment, "analytics", "moved")?.files, original_secret.files);
    assert_eq!(
        read_exporter_secret(&environment).files,
        original_secret.files,
        "pods that reference the old Secret must still be able to start"
    );

    environment.run_kubectl(&["delete", "secret", "moved", "-n", "analytics"]);
    let held_message = account.wait_for_condition("Stalled", "ChangeHeld")?;
    assert!(
        can_authenticate_with_secret(&original_secret),
        "the old password must stay valid until the change is confirmed"
    );
    account.confirm(extract_confirmation_token(&held_message)?)?.wait_until_ready()?;
    assert_eq!(
        (
            can_authenticate_with_secret(&original_secret),
            can_authenticate_with_secret(&MountedSecret::new(&environment, "analytics", "moved")?)
        ),
        (false, true)
    );
    Ok(())
}

#[test]
fn unmanaged_secret_and_scram_credential_are_not_overwritten() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    environment.kube.apply_secret("analytics", "exporter-kafka", &[("password", "theirs")])?;
    let account = environment.apply_account("analytics", "exporter", json!({"adopt": true}));
    assert_contains_all(&account.wait_for_condition("Stalled", "Conflict")?, &["spec.secretName"]);
    assert_eq!((read_exporter_secret(&environment).files.len(), environment.admin.has_user(EXPORTER)?), (1, false));

    let mut unmanaged_connection = environment.kafka.sasl_ssl_connection(EXPORTER);
    unmanaged_connection.set("sasl.mechanism", "SCRAM-SHA-256").set("sasl.password", "theirs");
    environment.admin.set_password(EXPORTER, ScramSha256, Some("theirs"))?;
    environment.apply_account("analytics", "exporter", json!({"secretName": "own"}));
    assert_contains_all(
        &account.wait_for_condition("Stalled", "Conflict")?,
        &["SCRAM user analytics.exporter exists", "`adopt: true`"],
    );
    environment.apply_account("analytics", "exporter", json!({"secretName": "own", "adopt": true}));
    let held_message = account.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_eq!((environment.list_applied_changes(), can_authenticate(unmanaged_connection.clone())), (vec![], true));

    account.confirm(extract_confirmation_token(&held_message)?)?.wait_until_ready()?;
    assert_eq!(
        (
            can_authenticate(unmanaged_connection),
            can_authenticate_with_secret(&MountedSecret::new(&environment, "analytics", "own")?)
        ),
        (false, true)
    );
    let duplicate = environment.kube.account("analytics", "second");
    assert_contains_all(
        &duplicate.apply(&json!({"serviceAccount": "exporter"}))?.wait_for_condition("Reconciling", "Conflict")?,
        &["analytics/exporter"],
    );
    Ok(())
}

#[test]
fn credential_and_secret_of_a_deleted_account_are_deleted_after_the_grace_period() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let original_secret = environment.provision_credentials("analytics", "exporter");
    environment.kube.account("analytics", "exporter").delete()?;
    assert_eq!(environment.wait_for_orphan("the SCRAM user and its Secret are deleted")["name"], "exporter@analytics");
    assert_eq!(environment.provision_credentials("analytics", "exporter").files, original_secret.files);

    environment.apply_sasl_ssl_cluster(json!({"gracePeriod": "0s"})).wait_until_ready()?;
    environment.kube.account("analytics", "exporter").delete()?;
    wait_until_equal(|| MountedSecret::new(&environment, "analytics", "exporter-kafka").is_err(), true);
    wait_until_equal(|| can_authenticate_with_secret(&original_secret), false);
    wait_until_equal(|| environment.cluster().get().unwrap()["status"]["orphanCount"].clone(), 0);
    Ok(())
}

#[test]
fn new_ca_and_bootstrap_servers_propagate_to_every_secret() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    // More Secrets than weir reads with individual GET requests.
    let names = Vec::from_iter((0..20).map(|index| format!("service-{index}")));
    let accounts = Vec::from_iter(names.iter().map(|name| environment.apply_account("analytics", name, json!({}))));
    accounts.iter().try_for_each(|account| account.wait_until_ready().map(drop))?;
    let read_secret = |name: &String| MountedSecret::new(&environment, "analytics", &format!("{name}-kafka")).unwrap();
    let old_secret = read_secret(&names[0]);

    let new_ca = weir_e2e::stack::pki::TestAuthority::new("next CA")?;
    let bundle = format!(
        "# both CAs\n{}{}{}",
        environment.kafka.authority.pem(),
        new_ca.pem(),
        new_ca.issue("pasted by mistake")?.key
    );
    environment.kube.apply_secret("weir", "kafka-ca", &[("ca.crt", &bundle)])?;
    let address = environment.build_production_cluster()["bootstrapServers"][1].clone();
    environment.apply_sasl_ssl_cluster(json!({"clientBootstrapServers": [address]}));
    for name in &names {
        wait_until_equal(
            || {
                (
                    read_secret(name).files["ca.crt"].contains(&new_ca.pem()),
                    json!(read_secret(name).files["bootstrap-servers"]),
                )
            },
            (true, address.clone()),
        );
    }
    let new_secret = read_secret(&names[0]);
    assert!(new_secret.files["password"] == old_secret.files["password"] && can_authenticate_with_secret(&new_secret));
    assert!(!new_secret.files.values().any(|text| text.contains("PRIVATE KEY")));
    Ok(())
}

#[test]
fn account_keeps_its_password_after_a_ledger_rebuild() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let original_secret = environment.provision_credentials("analytics", "exporter");
    environment.admin.apply_without_waiting(Change::DeleteTopic(LEDGER.to_owned()))?;
    environment
        .cluster()
        .confirm(&wait_for_confirmation_token(&environment.cluster(), "LedgerLost"))?
        .wait_until_ready()?;
    environment.wait_for_sweeps();
    assert_eq!(environment.provision_credentials("analytics", "exporter").files, original_secret.files);
    assert!(can_authenticate_with_secret(&original_secret) && environment.read_ledger().records().count() == 1);
    Ok(())
}

#[test]
fn secret_template_sets_and_removes_only_its_own_keys_and_keeps_the_password() -> Result<()> {
    let environment = TestEnvironment::new();
    let apply_template =
        |template: Value| environment.apply_account("orders", "shop", json!({"secretTemplate": template}));
    let get_secret = || environment.kube.get("/api/v1/namespaces/orders/secrets/shop-kafka").unwrap();
    apply_template(json!({"labels": {"team": "shop", "tier": "1"}, "annotations": {"example.com/reload": "true"}}))
        .wait_until_ready()?;
    let first = get_secret();
    assert_eq!(first["metadata"]["annotations"]["example.com/reload"], "true");

    environment.run_kubectl(&[
        "-n",
        "orders",
        "label",
        "secret",
        "shop-kafka",
        "--overwrite",
        "team=other",
        "backup=daily",
    ]);
    wait_until_equal(|| get_secret()["metadata"]["labels"]["team"].clone(), "shop");

    let template = json!({"labels": {"tier": "2"}});
    let manifest = render_manifest(
        "KafkaAccount",
        "orders",
        "shop",
        &json!({"serviceAccount": "shop", "secretTemplate": template}),
    );
    let plan = environment.run_cli(&["plan", "-f", "-"], &manifest).into_stdout()?;
    assert!(plan.contains("metadata to the Secret") && !plan.contains("password"), "{plan}");
    apply_template(template).wait_until_ready()?;
    let second = get_secret();
    assert_eq!(second["metadata"]["labels"], json!({"backup": "daily", "tier": "2", "weir.dev/credentials": "true"}));
    assert_eq!(
        (&second["metadata"]["annotations"]["example.com/reload"], &second["data"]),
        (&Value::Null, &first["data"])
    );
    assert_eq!(environment.capture_changes(|| ()), [""; 0]);
    Ok(())
}
