//! The fixture of every end-to-end test: exclusive use of a stack that has no topics, ACLs or weir objects. Also has
//! the constants, spec builders and assertions that the tests share.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, Once};

pub use anyhow::{Result, ensure};
pub use nix::sys::signal::Signal;
pub use serde_json::{Value, json};
pub use weir_core::domain::{Acl, AclOperation, Change, Kind, ResourcePattern};
pub use weir_core::monitoring::dead_letter::KafkaRecord;
pub use weir_e2e::applications::MountedSecret;
pub use weir_e2e::clients::build_example_dead_letter;
pub use weir_e2e::clients::{TestConsumer, TestProducer, Traffic, is_authorization_error};
pub use weir_e2e::fixtures::build_mail_consumer;
pub use weir_e2e::kube::{KubeClient, ObjectHandle, extract_confirmation_token, find_condition};
pub use weir_e2e::operator::Operator;
use weir_e2e::operator::{install_webhook, wait_for_webhook};
use weir_e2e::process::exit_with_error;
use weir_e2e::process::{CommandOutput, run_command};
use weir_e2e::repository::get_repository_path;
use weir_e2e::runtime::block_on;
use weir_e2e::stack::kafka::{KafkaServers, Listener, get_password};
pub use weir_e2e::stack::merge_fields;
use weir_e2e::stack::{NAMESPACE, Stack};
pub use weir_e2e::wait::wait_until;

pub use crate::metrics_endpoint::MetricsEndpoint;

/// The main topic of the example stream.
pub const TOPIC: &str = "orders.confirmed";
/// The two retry topics and the DLQ of the example stream.
pub const RETRY_CHAIN_TOPICS: [&str; 3] =
    ["orders.confirmed.retry-1m", "orders.confirmed.retry-10m", "orders.confirmed.dlq"];
/// The consumer group of the example stream.
pub const GROUP: &str = "billing-service-invoices";
/// The Kafka user of the example stream's producer.
pub const PRODUCER: &str = "orders.order-service";
/// The Kafka user of the example stream's consumer.
pub const CONSUMER: &str = "billing.billing-service";
/// The Kafka user of the example subscription.
pub const EXPORTER: &str = "analytics.exporter";
/// The consumer group of the example subscription.
pub const EXPORTER_GROUP: &str = "exporter-warehouse";
/// The default ledger topic.
pub const LEDGER: &str = "_weir_ledger";
/// What a replica logs each time it acquires the Lease.
pub const LEADER_ELECTED_LOG: &str = "this replica leads";

const SWEEP_INTERVAL: &str = "300ms";
const POLICY_NAME: &str = "company";
const TEAM_NAMESPACES: [&str; 3] = ["orders", "billing", "analytics"];

const DEFAULT_CHART_VALUES: &[&str] = &["--set=accounts.enabled=true"];

/// The stacks that no test is using; `None` stands for one that has not been started yet.
static AVAILABLE_STACKS: Mutex<Vec<Option<StackLease>>> = Mutex::new(Vec::new());
static STACK_RELEASED: Condvar = Condvar::new();
/// Equal to the number of test threads in `.cargo/config.toml`. A test often waits for its servers, so three are needed
/// to keep two cores busy.
const STACK_COUNT: usize = 3;

/// A stack, and the state from its previous test that `TestEnvironment::reset` must clean up.
struct StackLease {
    stack: Stack,
    /// The namespace and name of each KafkaAccount that was applied. None may be one of the stack's built-in users.
    created_accounts: Mutex<BTreeSet<(String, String)>>,
    /// A client that authenticates as the chart's ServiceAccount, and whether the chart was installed with
    /// [`DEFAULT_CHART_VALUES`].
    chart_installation: Mutex<Option<(KubeClient, bool)>>,
}

/// One test's stack and operator process. Dropping it kills the operator and returns the stack to the pool.
pub struct TestEnvironment {
    pub weir: Option<Operator>,
    /// `None` until the stack has started.
    stack_lease: Option<StackLease>,
}

impl Deref for TestEnvironment {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack_lease().stack
    }
}

impl DerefMut for TestEnvironment {
    fn deref_mut(&mut self) -> &mut Stack {
        &mut self.stack_lease.as_mut().unwrap().stack
    }
}

impl Drop for TestEnvironment {
    fn drop(&mut self) {
        self.weir = None;
        AVAILABLE_STACKS.lock().unwrap().push(self.stack_lease.take());
        STACK_RELEASED.notify_one();
    }
}

impl TestEnvironment {
    /// Blocks until a stack is available, and resets it. Starts no operator.
    pub fn without_operator() -> Self {
        static POOL_INITIALIZED: Once = Once::new();
        static NEXT_STACK_NUMBER: AtomicUsize = AtomicUsize::new(1);
        POOL_INITIALIZED.call_once(|| AVAILABLE_STACKS.lock().unwrap().resize_with(STACK_COUNT, || None));
        let stack_lease = STACK_RELEASED
            .wait_while(AVAILABLE_STACKS.lock().unwrap(), |available| available.is_empty())
            .unwrap()
            .pop()
            .flatten();
        let mut environment = Self { weir: None, stack_lease };
        environment.stack_lease.get_or_insert_with(|| {
            let name = format!("test-{}", NEXT_STACK_NUMBER.fetch_add(1, Ordering::Relaxed));
            let stack = Stack::start(&name, 3, &TEAM_NAMESPACES)
                .unwrap_or_else(|error| exit_with_error(&error.context(format!("can't start the stack {name}"))));
            StackLease { stack, created_accounts: Mutex::default(), chart_installation: Mutex::default() }
        });
        if let Err(error) = environment.reset() {
            exit_with_error(&error.context("can't reset the stack for the next test"));
        }
        environment
    }

    /// Starts the operator, and applies no KafkaCluster.
    pub fn with_operator() -> Self {
        let mut environment = Self::without_operator();
        environment.start_weir(&[]);
        environment
    }

    /// Starts the operator and waits until the API server calls its webhook. Applies no KafkaCluster.
    pub fn with_webhook() -> Self {
        let mut environment = Self::without_operator();
        let address = install_webhook(&environment).unwrap();
        environment.start_weir(&["--webhook-address", &address]);
        wait_for_webhook(&environment).unwrap();
        environment
    }

    /// Starts the operator and applies [the default KafkaCluster](Self::build_default_cluster_spec), named `default`.
    pub fn new() -> Self {
        Self::with_cluster(json!({}))
    }

    /// Like [`Self::new`], with the operator serving `/metrics`.
    pub fn with_metrics() -> (Self, MetricsEndpoint) {
        let mut environment = Self::without_operator();
        let metrics = MetricsEndpoint::new();
        environment.start_weir(&metrics.arguments());
        environment.apply_cluster(json!({})).wait_until_ready().unwrap();
        (environment, metrics)
    }

    /// Starts the operator and applies a Production KafkaCluster that uses SASL_SSL and no StreamPolicy.
    pub fn with_sasl_ssl() -> Self {
        let environment = Self::with_operator();
        environment.apply_sasl_ssl_cluster(json!({})).wait_until_ready().unwrap();
        environment
    }

    /// Like [`Self::new`], with `policy` as the spec of the KafkaCluster's StreamPolicy.
    pub fn with_policy(policy: Value) -> Self {
        let environment = Self::with_operator();
        environment.apply_policy(policy).wait_until_ready().unwrap();
        environment.apply_cluster(json!({})).wait_until_ready().unwrap();
        environment
    }

    /// Like [`Self::new`], with `overrides` merged into the KafkaCluster's spec.
    pub fn with_cluster(overrides: Value) -> Self {
        let environment = Self::with_operator();
        environment.apply_cluster(overrides).wait_until_ready().unwrap();
        environment
    }

    pub fn cluster(&self) -> ObjectHandle {
        self.kube.cluster("default")
    }

    pub fn apply_cluster(&self, overrides: Value) -> ObjectHandle {
        self.cluster().apply(&merge_fields(&self.build_default_cluster_spec(), overrides)).unwrap().clone()
    }

    pub fn apply_sasl_ssl_cluster(&self, overrides: Value) -> ObjectHandle {
        let spec = merge_fields(&self.build_production_cluster(), json!({"sweepInterval": SWEEP_INTERVAL}));
        self.cluster().apply(&merge_fields(&spec, overrides)).unwrap().clone()
    }

    /// The spec of a Production KafkaCluster without TLS and SCRAM, whose handshakes are too slow for short tests. It
    /// references the StreamPolicy `company`, which allows plaintext and otherwise has the default rules.
    pub fn build_default_cluster_spec(&self) -> Value {
        json!({
            "bootstrapServers": self.kafka.addresses(Listener::SaslPlaintext),
            "sasl": {"mechanism": "PLAIN", "secretRef": {"name": "weir-admin"}},
            "policy": POLICY_NAME,
            "sweepInterval": SWEEP_INTERVAL,
        })
    }

    /// Applies the StreamPolicy that the default KafkaCluster references.
    pub fn apply_policy(&self, spec: Value) -> ObjectHandle {
        self.kube.policy(POLICY_NAME).apply(&allow_plaintext(spec)).unwrap().clone()
    }

    /// Applies the example stream with `overrides`, as `orders/confirmed`.
    pub fn apply_example_stream(&self, overrides: Value) -> ObjectHandle {
        self.apply_stream("orders", "confirmed", overrides)
    }

    /// Applies the example stream with `overrides`, as `namespace/name`.
    pub fn apply_stream(&self, namespace: &str, name: &str, overrides: Value) -> ObjectHandle {
        self.kube.stream(namespace, name).apply(&merge_fields(&build_example_spec(), overrides)).unwrap().clone()
    }

    /// Applies the EventSubscription `analytics/export`, which subscribes [`EXPORTER`] to [`TOPIC`], with `overrides`.
    pub fn apply_subscription(&self, overrides: Value) -> ObjectHandle {
        let spec = json!({"topic": TOPIC, "serviceAccount": "exporter", "group": EXPORTER_GROUP});
        self.kube.subscription("analytics", "export").apply(&merge_fields(&spec, overrides)).unwrap().clone()
    }

    /// Applies a KafkaAccount whose `metadata.name` and `spec.serviceAccount` are both `name`.
    pub fn apply_account(&self, namespace: &str, name: &str, overrides: Value) -> ObjectHandle {
        self.register_account(namespace, name);
        self.kube
            .account(namespace, name)
            .apply(&merge_fields(&json!({"serviceAccount": name}), overrides))
            .unwrap()
            .clone()
    }

    /// Makes the next reset delete the SCRAM user and the Secret of this service account.
    pub fn register_account(&self, namespace: &str, name: &str) {
        self.stack_lease().created_accounts.lock().unwrap().insert((namespace.to_owned(), name.to_owned()));
    }

    /// Applies a KafkaAccount with default settings, waits until it is Ready, and returns its Secret.
    pub fn provision_credentials(&self, namespace: &str, name: &str) -> MountedSecret {
        self.apply_account(namespace, name, json!({})).wait_until_ready().unwrap();
        MountedSecret::new(self, namespace, &format!("{name}-kafka")).unwrap()
    }

    /// Installs the chart with the Helm arguments `values`. The reset before the next test restores the default values.
    pub fn install_chart(&self, values: &[&str]) {
        *self.stack_lease().chart_installation.lock().unwrap() =
            Some((weir_e2e::chart::install(self, values).unwrap(), values == DEFAULT_CHART_VALUES));
    }

    /// Returns a client with the RBAC permissions of the chart's ServiceAccount and no others. The tests run weir with
    /// it.
    pub fn get_operator_client(&self) -> KubeClient {
        self.stack_lease().chart_installation.lock().unwrap().as_ref().unwrap().0.clone()
    }

    /// Starts an operator process that the caller owns, such as a standby replica.
    pub fn spawn_weir(&self, args: &[&str]) -> Operator {
        Operator::start(
            &self.sandbox,
            &self.get_operator_client(),
            &[&["--log-level", "info,weir=debug"], args].concat(),
        )
        .unwrap()
    }

    pub fn start_weir(&mut self, args: &[&str]) {
        self.weir = Some(self.spawn_weir(args));
    }

    pub fn weir(&self) -> &Operator {
        self.weir.as_ref().unwrap()
    }

    pub fn stop_weir(&mut self) {
        let status = self.weir.take().unwrap().process.stop(Signal::SIGTERM).unwrap();
        assert!(status.success(), "{status}");
    }

    /// Kills the operator with SIGKILL, and deletes its Lease so that the next process need not wait for it to expire.
    pub fn kill_weir(&mut self) {
        self.weir = None;
        self.run_kubectl(&["delete", "lease", "weir", "-n", NAMESPACE, "--ignore-not-found"]);
    }

    pub fn restart_weir(&mut self) {
        self.restart_weir_with(&[]);
    }

    pub fn restart_weir_with(&mut self, args: &[&str]) {
        self.stop_weir();
        self.start_weir(args);
    }

    /// Waits until the operator has completed two sweeps that started after this call, and so has applied every
    /// pending change.
    pub fn wait_for_sweeps(&self) {
        let count_sweeps = || self.weir().sum_metric("weir_sweeps_total");
        // The first of the three may have started before this call.
        let expected_count = wait_until(count_sweeps).unwrap() + 3.0;
        wait_until(|| {
            let sweep_count = count_sweeps()?;
            ensure!(sweep_count >= expected_count, "expected {expected_count} sweeps, got {sweep_count}");
            Ok(())
        })
        .unwrap();
    }

    /// Returns the changes that the current operator process has applied to Kafka, in order, from its log.
    pub fn list_applied_changes(&self) -> Vec<String> {
        self.weir()
            .process
            .read_log()
            .lines()
            .filter_map(|line| Some(line.split_once("done: ")?.1.to_owned()))
            .collect()
    }

    /// Runs `action`, waits for the sweeps that follow, and returns the distinct changes applied in that time, sorted.
    pub fn capture_changes(&self, action: impl FnOnce()) -> Vec<String> {
        let previous_change_count = self.list_applied_changes().len();
        action();
        self.wait_for_sweeps();
        Vec::from_iter(BTreeSet::from_iter(self.list_applied_changes().split_off(previous_change_count)))
    }

    pub fn read_ledger(&self) -> weir_core::ledger::OwnershipIndex {
        let topic =
            weir_kafka::LedgerTopic { name: LEDGER.to_owned(), min_replication_factor: 1, has_sentinel_acl: false };
        block_on(async {
            weir_kafka::KafkaSession::connect(self.kafka.superuser_connection(), topic).await?.read_ledger().await
        })
        .unwrap()
        .1
    }

    pub fn list_acls(&self) -> BTreeSet<String> {
        self.admin.list_acls().unwrap()
    }

    /// Returns the ACLs without the sentinel ACLs, which only keep a topic from being open to every principal.
    pub fn list_non_sentinel_acls(&self) -> Vec<String> {
        self.list_acls().into_iter().filter(|acl| !acl.contains("weir-nobody")).collect()
    }

    pub fn list_topics(&self) -> Vec<String> {
        self.admin.list_topics().unwrap()
    }

    pub fn get_topic_config(&self, topic: &str, key: &str) -> String {
        self.admin.get_topic_config(topic, key).unwrap()
    }

    pub fn create_producer(&self, user: &str) -> TestProducer {
        TestProducer::new(&self.kafka.sasl_plaintext_connection(user)).unwrap()
    }

    pub fn create_consumer(&self, user: &str, group: &str, topic: &str) -> TestConsumer {
        TestConsumer::join(&self.kafka.sasl_plaintext_connection(user), group, topic).unwrap()
    }

    /// Produces one record whose timestamp is `age_days` in the past, as a superuser.
    pub fn produce_aged_record(&self, topic: &str, age_days: u64) {
        self.create_producer("weir")
            .send_with_age(topic, "stored", std::time::Duration::from_secs(age_days * 86_400))
            .unwrap();
    }

    pub fn produce_records(&self, topic: &str, records: impl IntoIterator<Item = KafkaRecord>) {
        TestProducer::send_all(&self.kafka.superuser_connection(), topic, records).unwrap();
    }

    /// Deletes the records of partition 0 of `topic` before `offset`, or all of them for -1.
    pub fn delete_records(&self, topic: &str, offset: i64) -> Result<()> {
        let offsets = json!({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": offset}]});
        let file = self.sandbox.write("delete-records.json", offsets.to_string())?;
        let output = self.kafka.run_tool("DeleteRecordsCommand", &["--offset-json-file", &file.to_string_lossy()])?;
        ensure!(output.contains("low_watermark"), "{output}");
        Ok(())
    }

    /// Applies a DeadLetterReplay for the example's topic and group, with `overrides`.
    pub fn apply_replay(&self, namespace: &str, name: &str, overrides: Value) -> ObjectHandle {
        let spec = merge_fields(&json!({"topic": TOPIC, "group": GROUP}), overrides);
        self.kube.object("DeadLetterReplay", namespace, name).apply(&spec).unwrap().clone()
    }

    /// Starts the example's producer and consumer, and waits until records flow between them.
    pub fn start_traffic(&self) -> Traffic {
        let traffic =
            Traffic::start(self.create_producer(PRODUCER), self.create_consumer(CONSUMER, GROUP, TOPIC), TOPIC);
        traffic.wait_for_progress().unwrap();
        traffic
    }

    pub fn run_kubectl(&self, args: &[&str]) -> String {
        self.kube.kubectl(args, "").unwrap().into_stdout().unwrap()
    }

    pub fn run_cli(&self, args: &[&str], input: &str) -> CommandOutput {
        run_command(weir_e2e::binary::build_weir_command().args(args).env("KUBECONFIG", &self.kube.kubeconfig), input)
            .unwrap()
    }

    /// Creates the directory `name` in the stack's data directory with exactly `files`, as pairs of relative path and
    /// content, and returns its path.
    pub fn create_directory(&self, name: &str, files: &[(&str, &str)]) -> String {
        let directory = self.sandbox.data_directory.join(name);
        let _ = std::fs::remove_dir_all(&directory);
        for (path, content) in files.iter().map(|(path, content)| (directory.join(path), content)) {
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, content)).unwrap();
        }
        directory.to_string_lossy().into_owned()
    }

    /// Writes a librdkafka properties file for the stack's built-in `user`, and returns its path.
    pub fn write_kafka_config(&self, user: &str) -> String {
        let (servers, ca_file) = (self.kafka.addresses(Listener::SaslTls).join(","), self.kafka.ca_file.display());
        let properties = format!(
            "bootstrap.servers={servers}\nsecurity.protocol=sasl_ssl\nssl.ca.location={ca_file}\n\
             sasl.mechanism=SCRAM-SHA-512\nsasl.username={user}\nsasl.password={}\n",
            get_password(user)
        );
        self.sandbox.write(&format!("{user}.conf"), properties).unwrap().to_string_lossy().into_owned()
    }

    /// Waits for an Event with `reason` on `object`, and returns its message.
    pub fn wait_for_event(&self, object: &ObjectHandle, reason: &str) -> String {
        let uid = object.get().unwrap()["metadata"]["uid"].as_str().unwrap().to_owned();
        let path = format!("/api/v1/events?fieldSelector=involvedObject.uid%3D{uid},reason%3D{reason}");
        wait_until(|| {
            Ok(self.kube.get(&path)?["items"][0]["message"]
                .as_str()
                .ok_or(anyhow::anyhow!("the object has no Event with reason {reason}"))?
                .to_owned())
        })
        .unwrap()
    }

    /// Waits until the `outlook` of the first entry of the KafkaCluster's `status.orphans` contains `text`, and returns
    /// that entry.
    pub fn wait_for_orphan(&self, text: &str) -> Value {
        wait_until(|| {
            let orphans = self.cluster().get()?["status"]["orphans"].clone();
            ensure!(
                orphans[0]["outlook"].as_str().is_some_and(|outlook| outlook.contains(text)),
                "expected an outlook that contains {text:?}; status.orphans is {orphans}"
            );
            Ok(orphans[0].clone())
        })
        .unwrap()
    }

    fn stack_lease(&self) -> &StackLease {
        self.stack_lease.as_ref().unwrap()
    }

    /// Restores the stack's servers, and deletes the Kubernetes objects and Kafka resources of the previous test.
    fn reset(&mut self) -> Result<()> {
        self.restore()?;
        for kind in Kind::ALL {
            let remaining = block_on(self.kube.api(kind.name(), "").list_metadata(&Default::default()))?;
            for namespace in
                BTreeSet::from_iter(remaining.into_iter().map(|object| object.metadata.namespace.unwrap_or_default()))
            {
                let api = self.kube.api(kind.name(), &namespace);
                block_on(api.delete_collection(&Default::default(), &Default::default()))?;
            }
        }
        for (namespace, name) in std::mem::take(&mut *self.stack_lease().created_accounts.lock().unwrap()) {
            let secrets =
                kube::Api::<k8s_openapi::api::core::v1::Secret>::namespaced(self.kube.client.clone(), &namespace);
            block_on(secrets.delete_collection(&Default::default(), &Default::default()))?;
            self.admin.set_password(&format!("{namespace}.{name}"), weir_crds::Mechanism::ScramSha512, None)?;
        }
        if !self
            .stack_lease()
            .chart_installation
            .lock()
            .unwrap()
            .as_ref()
            .is_some_and(|(_, has_default_values)| *has_default_values)
        {
            self.install_chart(DEFAULT_CHART_VALUES);
        }
        for collection in [
            "apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            "apis/coordination.k8s.io/v1/namespaces/weir/leases",
            "api/v1/namespaces/weir/secrets",
            "api/v1/namespaces/weir/services",
        ] {
            let request =
                http::Request::delete(format!("/{collection}?labelSelector=owner!%3Dhelm")).body(Vec::new())?;
            block_on(self.kube.client.request_text(request))?;
        }
        self.kafka.apply_secrets(&self.kube, "weir")?;
        self.apply_policy(json!({}));
        // The members of a killed client stay until their session times out, and would count as readers.
        wait_until(|| self.admin.check_no_group_has_members())?;
        self.admin.delete_all()
    }
}

pub fn read_example_file(path: &str) -> String {
    std::fs::read_to_string(get_repository_path(&format!("examples/{path}"))).unwrap()
}

/// Returns the spec of the README's stream, with one partition to reduce the load on the brokers.
pub fn build_example_spec() -> Value {
    merge_fields(&weir_e2e::fixtures::build_example_stream(), json!({"partitions": 1}))
}

/// Renders one YAML document. An empty `namespace` is omitted.
pub fn render_manifest(kind: &str, namespace: &str, name: &str, spec: &Value) -> String {
    let metadata = merge_fields(
        &json!({"name": name}),
        json!({"namespace": Some(namespace).filter(|namespace| !namespace.is_empty())}),
    );
    format!(
        "---\n{}\n",
        json!({"apiVersion": weir_crds::API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
    )
}

/// Returns the example stream's only consumer.
pub fn build_billing_consumer() -> Value {
    build_example_spec()["consumers"][0].clone()
}

pub fn build_allow_acl(user: &str, operation: AclOperation, resource: ResourcePattern) -> Acl {
    resource.allow(&format!("User:{user}").into(), operation)
}

/// Disables the rule that requires TLS in the StreamPolicy spec `policy`.
pub fn allow_plaintext(mut policy: Value) -> Value {
    policy["severities"]["R-KFK-SEC-1"] = json!("Ignore");
    policy
}

/// Returns the spec of a Development KafkaCluster for a Kafka cluster that the test has started.
pub fn build_development_cluster_spec(kafka: &KafkaServers) -> Value {
    merge_fields(&weir_e2e::stack::build_development_cluster(kafka), json!({"sweepInterval": SWEEP_INTERVAL}))
}

/// Waits until `object` is Stalled with `reason`, and returns the confirmation token in the condition's message.
pub fn wait_for_confirmation_token(object: &ObjectHandle, reason: &str) -> String {
    extract_confirmation_token(&object.wait_for_condition("Stalled", reason).unwrap()).unwrap().to_owned()
}

/// Waits until `object` has a held change, and returns its confirmation token.
pub fn wait_for_held_change(object: &ObjectHandle) -> String {
    wait_for_confirmation_token(object, "ChangeHeld")
}

/// Polls `get_actual` until it returns `expected`, and panics on timeout.
#[track_caller]
pub fn wait_until_equal<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(
    get_actual: impl Fn() -> T,
    expected: E,
) {
    wait_until(|| {
        let actual = get_actual();
        ensure!(actual == expected, "expected {expected:?}, got {actual:?}");
        Ok(())
    })
    .unwrap();
}

#[track_caller]
pub fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "expected {substring:?} in: {text}");
    }
}

/// Asserts that `result` is a Kafka authorization error.
#[track_caller]
pub fn assert_denied<T: std::fmt::Debug>(result: Result<T, impl Into<anyhow::Error>>) {
    let error = result.map_err(Into::into).unwrap_err();
    assert!(error.downcast_ref().is_some_and(is_authorization_error), "{error}");
}

/// Returns the type of each condition of `object` whose status is True.
pub fn list_true_conditions(object: &ObjectHandle) -> Vec<String> {
    let object = object.get().unwrap();
    let conditions = object["status"]["conditions"].as_array().unwrap().iter();
    conditions
        .filter(|condition| condition["status"] == "True")
        .map(|condition| condition["type"].as_str().unwrap().to_owned())
        .collect()
}

pub fn get_resource_version(object: &ObjectHandle) -> Value {
    object.get().unwrap()["metadata"]["resourceVersion"].clone()
}

pub fn list_findings(object: &ObjectHandle) -> Vec<Value> {
    object.get().unwrap()["status"]["findings"].as_array().cloned().unwrap_or_default()
}
