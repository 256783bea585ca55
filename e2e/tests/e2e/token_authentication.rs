//! The operator's logins without a password, and the principal that it derives from a token or a client certificate.

use std::path::PathBuf;

use weir_core::domain::ResourceType;
use weir_e2e::admin::KafkaAdmin;
use weir_e2e::process::run_command;
use weir_e2e::stack::issuer::{CLIENT_SECRET, TokenIssuer};
use weir_e2e::stack::kafka::Listener;
use weir_e2e::stack::pki::TestAuthority;
use weir_e2e::stack::token_broker::{AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, TokenBroker, TokenListener};

use crate::environment::*;

/// An operator, a broker with token listeners, and an issuer that is not started.
struct TokenFixture {
    broker: TokenBroker,
    issuer: TokenIssuer,
    /// Stands in for the file that the kubelet projects.
    token_path: PathBuf,
    sweep_interval: &'static str,
    /// The last field, so that the stack is released after the broker has stopped.
    environment: TestEnvironment,
}

impl TokenFixture {
    fn start(name: &str, sweep_interval: &'static str) -> Result<Self> {
        let mut environment = TestEnvironment::without_operator();
        let issuer = TokenIssuer::new()?;
        let broker = TokenBroker::start(&environment, name, &issuer)?;
        environment.kube.apply_secret("weir", "token-broker-ca", &[("ca.crt", &broker.kafka.authority.pem())])?;
        let token_path = environment.sandbox.write(&format!("{name}.jwt"), "")?;
        let variables = [
            ("WEIR_KAFKA_TOKEN_FILE", &*token_path.to_string_lossy()),
            ("AWS_ACCESS_KEY_ID", AWS_ACCESS_KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", AWS_SECRET_ACCESS_KEY),
            ("AWS_SESSION_TOKEN", "dummy/session+token"),
        ];
        // The levels at which a library could log a secret.
        let args = ["run", "--namespace=weir", "--log-level=debug,ureq=trace,aws_sigv4=trace"];
        let client = environment.get_operator_client();
        environment.weir = Some(Operator::with_variables(&environment.sandbox, &client, &args, &variables)?);
        let fixture = Self { broker, issuer, token_path, sweep_interval, environment };
        fixture.apply_client_secret(CLIENT_SECRET)?;
        Ok(fixture)
    }

    fn apply_client_secret(&self, secret: &str) -> Result<()> {
        self.environment.kube.apply_secret("weir", "weir-oidc", &[("clientId", "weir"), ("clientSecret", secret)])
    }

    /// Writes a token of weir's ServiceAccount to the token file. `args` are for `kubectl create token`.
    fn project_token(&self, args: &[&str]) -> Result<String> {
        let token = self.environment.run_kubectl(&[&["create", "token", "weir", "-n=weir"], args].concat());
        std::fs::write(&self.token_path, &token)?;
        Ok(token.trim().to_owned())
    }

    fn apply_cluster(&self, name: &str, listener: TokenListener, sasl: Value) -> ObjectHandle {
        let spec = json!({"bootstrapServers": [self.broker.address(listener)], "environment": "Development",
            "tls": {"caSecretRef": {"name": "token-broker-ca"}}, "sasl": sasl, "ledgerTopic": format!("_{name}"),
            "sweepInterval": self.sweep_interval});
        self.environment.kube.cluster(name).apply(&spec).unwrap().clone()
    }

    fn build_client_credentials(&self, overrides: Value) -> Value {
        let oauth = json!({"tokenEndpoint": self.issuer.token_endpoint(), "secretRef": {"name": "weir-oidc"}, "scope": "kafka"});
        json!({"mechanism": "OAUTHBEARER", "oauth": merge_fields(&oauth, overrides)})
    }

    /// Applies a stream on the KafkaCluster `cluster`, whose only client is the service account `producer`.
    fn apply_stream(&self, cluster: &str, producer: &str) -> ObjectHandle {
        let spec = json!({"cluster": cluster, "topic": format!("orders.{cluster}"), "type": "Technical",
            "consumers": null, "producers": [{"serviceAccount": producer}]});
        self.environment.apply_stream("orders", cluster, spec)
    }

    /// Asserts that the operator's log, the statuses and the Events contain no issued token and none of `secrets`.
    fn assert_no_secret_is_shown(&self, secrets: &[&str]) {
        let objects = self.environment.run_kubectl(&["get", "weir,events", "-A", "-o", "json"]);
        let output = self.environment.weir().read_log() + &objects;
        let issued_tokens = self.issuer.list_issued_tokens();
        let fixed_secrets = [CLIENT_SECRET, AWS_SECRET_ACCESS_KEY, "dummy/session", "dummy%2Fsession", "Basic "];
        for secret in issued_tokens.iter().map(String::as_str).chain(fixed_secrets).chain(secrets.iter().copied()) {
            assert!(!output.contains(secret), "{secret} is in a log, a status or an Event");
        }
    }
}

fn build_service_account_login() -> Value {
    json!({"mechanism": "OAUTHBEARER", "oauth": {"serviceAccountToken": {}}})
}

fn grant_operator_access(admin: &KafkaAdmin, user: &str) -> Result<()> {
    let resources = [ResourcePattern::topic("*"), ResourcePattern::literal(ResourceType::Cluster, "kafka-cluster")];
    admin.apply_changes(resources.map(|resource| Change::CreateAcl(build_allow_acl(user, AclOperation::All, resource))))
}

/// Waits until `cluster` is not Ready with `reason`, and the message contains all of `substrings`.
fn wait_for_message(cluster: &ObjectHandle, reason: &str, substrings: &[&str]) -> Result<()> {
    wait_until(|| {
        let message = cluster.wait_for_condition("Ready", reason)?;
        ensure!(substrings.iter().all(|text| message.contains(text)), "expected {substrings:?} in: {message}");
        Ok(())
    })
}

/// Asserts that weir rejects a stream whose service account maps to `principal`, because that is its own.
fn assert_principal_is_reserved(environment: &TestEnvironment, cluster: &ObjectHandle, principal: &str) -> Result<()> {
    let principals = json!([{"namespace": "orders", "serviceAccount": "alias", "principal": principal}]);
    cluster.apply(&merge_fields(&cluster.get()?["spec"], json!({"principals": principals})))?.wait_until_ready()?;
    let spec = json!({"cluster": cluster.name, "topic": "orders.aliased", "producers": [{"serviceAccount": "alias"}]});
    let stream = environment.apply_stream("orders", &format!("alias-{}", cluster.name), spec);
    assert_contains_all(&stream.wait_for_condition("Ready", "StandardViolated")?, &["reserved for weir"]);
    Ok(())
}

#[test]
fn every_token_mechanism_logs_in_and_applies_an_edit_after_idling_across_expiries() -> Result<()> {
    // Without a sweep, the Admin client sends nothing while weir is idle.
    let mut fixture = TokenFixture::start("token-logins", "1h")?;
    fixture.issuer.start(&fixture.broker.kafka.authority)?;
    let service_account_token = fixture.project_token(&["--audience=kafka"])?;
    let admin = KafkaAdmin::connect(&fixture.broker.kafka.superuser_connection())?;
    grant_operator_access(&admin, "*")?;
    let clusters = [
        ("oidc", TokenListener::Oidc, fixture.build_client_credentials(json!({}))),
        ("projected", TokenListener::ServiceAccount, build_service_account_login()),
        ("msk", TokenListener::MskIam, json!({"mechanism": "AWS_MSK_IAM", "aws": {"region": "eu-west-1"}})),
    ]
    .map(|(name, listener, sasl)| fixture.apply_cluster(name, listener, sasl));
    for cluster in &clusters {
        fixture.apply_stream(&cluster.name, "first").wait_until_ready()?;
    }

    // A token lasts 10 seconds and is refreshed after 5, so three expire while five are issued.
    let expected_token_count = fixture.issuer.list_issued_tokens().len() + 5;
    wait_until_equal(|| fixture.issuer.list_issued_tokens().len() >= expected_token_count, true);
    for ObjectHandle { name, .. } in &clusters {
        let previous_entry_count = admin.count_written_records(&format!("_{name}"))?;
        fixture.apply_stream(name, "second").wait_until_ready()?;
        assert!(admin.count_written_records(&format!("_{name}"))? > previous_entry_count, "{name}");
        let topic = format!("orders.{name}");
        assert!(admin.list_acls()?.iter().any(|acl| acl.contains("orders.second") && acl.contains(&topic)), "{name}");
    }
    let weir = fixture.environment.weir();
    assert_eq!(weir.sum_metric("weir_kafka_errors_total")?, 0.0, "{}", weir.describe_log());

    // A replay has its own consumer and a transactional producer.
    fixture.environment.apply_example_stream(json!({"cluster": "oidc"})).wait_until_ready()?;
    let dead_letter = build_example_dead_letter(0, 0, "java.net.ConnectException");
    TestProducer::send_all(&fixture.broker.kafka.superuser_connection(), RETRY_CHAIN_TOPICS[2], [dead_letter])?;
    let replay = fixture.environment.apply_replay("billing", "token", json!({"cluster": "oidc"}));
    replay.wait_for_condition("Ready", "Replayed")?;
    assert_eq!(replay.get()?["status"]["records"], 1);

    assert_principal_is_reserved(&fixture.environment, &clusters[0], "User:service-account-weir")?;
    assert_principal_is_reserved(&fixture.environment, &clusters[1], "User:system:serviceaccount:weir:weir")?;
    fixture.assert_no_secret_is_shown(&[&service_account_token]);

    let properties = format!(
        "bootstrap.servers={}\nsecurity.protocol=sasl_ssl\nssl.ca.location={}\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.method=oidc\nsasl.oauthbearer.token.endpoint.url={}\nsasl.oauthbearer.client.id=weir\n\
         sasl.oauthbearer.client.secret={CLIENT_SECRET}\nsasl.oauthbearer.scope=kafka\n",
        fixture.broker.address(TokenListener::Oidc),
        fixture.broker.kafka.ca_file.display(),
        fixture.issuer.token_endpoint()
    );
    let config_path = fixture.environment.sandbox.write("oidc.conf", properties)?;
    let config_args = ["--ledger-topic=_oidc", "--kafka-config", &config_path.to_string_lossy()];
    for args in [&config_args[..], &["--cluster=projected"]] {
        let mut command = weir_e2e::binary::build_weir_command();
        command.env("KUBECONFIG", &fixture.environment.kube.kubeconfig).env("NO_PROXY", "127.0.0.1");
        command.env("WEIR_KAFKA_TOKEN_FILE", &fixture.token_path);
        run_command(command.arg("orphans").args(args), "")?.into_stdout()?;
    }
    Ok(())
}

#[test]
fn failed_token_login_is_a_condition_that_names_the_cause_and_recovers() -> Result<()> {
    const UNAVAILABLE: &str = "KafkaUnavailable";
    let mut fixture = TokenFixture::start("token-failures", "300ms")?;
    let kubernetes_token = fixture.project_token(&[])?;
    let projected = fixture.apply_cluster("projected", TokenListener::ServiceAccount, build_service_account_login());
    wait_for_message(&projected, UNAVAILABLE, &["audience is the Kubernetes API server"])?;
    let other_token = fixture.project_token(&["--audience=vault"])?;
    wait_for_message(&projected, UNAVAILABLE, &["the broker rejected the token", "invalid_token"])?;
    let kafka_token = fixture.project_token(&["--audience=kafka"])?;

    let apply_cluster = |fixture: &TokenFixture, overrides: Value| {
        fixture.apply_cluster("oidc", TokenListener::Oidc, fixture.build_client_credentials(overrides))
    };
    let (cluster, endpoint) = (apply_cluster(&fixture, json!({})), fixture.issuer.token_endpoint());
    wait_for_message(&cluster, UNAVAILABLE, &[&endpoint, "Connection refused"])?;
    let issuer_authority = TestAuthority::new("issuer CA")?;
    fixture.issuer.start(&issuer_authority)?;
    wait_for_message(&cluster, UNAVAILABLE, &[&endpoint, "certificate verify failed"])?;

    fixture.environment.kube.apply_secret("weir", "issuer-ca", &[("ca.crt", &issuer_authority.pem())])?;
    apply_cluster(&fixture, json!({"caSecretRef": {"name": "issuer-ca"}, "scope": "vault"}));
    wait_for_message(&cluster, UNAVAILABLE, &["the broker rejected the token", "invalid_token"])?;
    fixture.apply_client_secret("a-wrong-secret")?;
    wait_for_message(&cluster, UNAVAILABLE, &["the issuer rejected the client", "invalid_client"])?;
    fixture.apply_client_secret(CLIENT_SECRET)?;
    apply_cluster(&fixture, json!({"caSecretRef": {"name": "issuer-ca"}}));
    fixture.apply_stream("oidc", "first").wait_until_ready()?;

    // The running session fails once its last token has expired.
    fixture.issuer.stop();
    wait_for_message(&cluster, UNAVAILABLE, &[&endpoint, "Connection refused"])?;
    fixture.issuer.start(&issuer_authority)?;
    fixture.apply_stream("oidc", "second").wait_until_ready()?;

    projected.wait_until_ready()?;
    fixture.assert_no_secret_is_shown(&[&kubernetes_token, &other_token, &kafka_token, "a-wrong-secret"]);
    Ok(())
}

#[test]
fn chart_projects_a_token_for_kafka_to_the_path_that_the_operator_reads() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let pod =
        environment.kube.get("/apis/apps/v1/namespaces/weir/deployments/weir")?["spec"]["template"]["spec"].take();
    let (volume, mount) = (&pod["volumes"][0], &pod["containers"][0]["volumeMounts"][0]);
    let expected = json!([{"serviceAccountToken": {"audience": "kafka", "expirationSeconds": 3600, "path": "token"}}]);
    assert_eq!((&volume["projected"]["sources"], &volume["name"]), (&expected, &mount["name"]));

    // The stack has no kubelet, so the file doesn't exist.
    let cluster = environment.apply_sasl_ssl_cluster(json!({"sasl": build_service_account_login()}));
    let path = format!("{}/token ", mount["mountPath"].as_str().unwrap());
    wait_for_message(&cluster, "SecretMissing", &[&path, "kafkaToken.enabled"])
}

#[test]
fn principal_of_a_client_certificate_is_the_one_that_the_broker_derives() -> Result<()> {
    const PRINCIPAL: &str = r#"CN=\#weir \"1\"\+\<a\=b\>\;\\\ ,2.5.4.5=#0c023432,O=Müller\, Inc.,DC=example"#;
    let environment = TestEnvironment::with_operator();
    let identity = environment.kafka.authority.issue_for_subject(&[
        (&[0, 9, 2342, 19_200_300, 100, 1, 25], "example"),
        (&[2, 5, 4, 10], "Müller, Inc."),
        (&[2, 5, 4, 5], "42"),
        (&[2, 5, 4, 3], r#"#weir "1"+<a=b>;\ "#),
    ])?;
    let secret = [("tls.crt", identity.certificate.as_str()), ("tls.key", identity.key.as_str())];
    environment.kube.apply_secret("weir", "weir-tls", &secret)?;
    // The certificate is not a super user's, so weir is authorized only if the broker derives `PRINCIPAL`.
    grant_operator_access(&environment.admin, PRINCIPAL)?;
    let cluster = environment.apply_sasl_ssl_cluster(json!({
        "bootstrapServers": environment.kafka.addresses(Listener::MutualTls), "sasl": null,
        "tls": {"caSecretRef": {"name": "kafka-ca"}, "clientSecretRef": {"name": "weir-tls"}},
    }));
    environment.apply_example_stream(json!({"consumers": null})).wait_until_ready()?;
    assert_principal_is_reserved(&environment, &cluster, &format!("User:{PRINCIPAL}"))
}
