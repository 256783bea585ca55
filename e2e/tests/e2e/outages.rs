//! Outages of Kafka and of the API server, and crashes of the operator.

use std::sync::mpsc;
use std::time::Duration;

use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use weir_e2e::admin::KafkaAdmin;
use weir_e2e::process::run_for_stdout;
use weir_e2e::runtime::block_on;
use weir_e2e::stack::java::FAST_STARTUP_OPTIONS;
use weir_e2e::stack::kafka::Listener;
use weir_kafka::PartitionReader;
use weir_kafka::admin::AdminError;

use crate::environment::*;

#[test]
fn kafka_outage_is_reported_and_does_not_block_another_cluster() -> Result<()> {
    let environment = TestEnvironment::new();
    // A killed broker can't register again until `broker.session.timeout.ms` has elapsed.
    let mut kafka = environment
        .start_second_kafka("outage", "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=500\n")?;
    let cluster = environment.kube.cluster("other");
    cluster.apply(&build_development_cluster_spec(&kafka))?;
    let reconciled_stream =
        environment.apply_stream("billing", "settled", json!({"cluster": "other", "deletionPolicy": "Delete"}));
    let resource_version = get_resource_version(reconciled_stream.wait_until_ready()?);

    kafka.stop(0, Signal::SIGKILL)?;
    let pending_stream =
        environment.apply_stream("orders", "waiting", json!({"cluster": "other", "topic": "orders.shipped"}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    // A request that was in flight first reports a disconnect, so wait for the message of the reconnection attempt.
    wait_until_equal(
        || pending_stream.wait_for_condition("Reconciling", "KafkaUnavailable").unwrap().contains("Connection refused"),
        true,
    );
    cluster.wait_for_condition("Ready", "KafkaUnavailable")?;
    assert_eq!(
        get_resource_version(&reconciled_stream),
        resource_version,
        "the status of a reconciled stream must not change"
    );

    kafka.start(0)?;
    pending_stream.wait_until_ready()?;
    cluster.wait_until_ready()?;

    // Both clusters have a topic of this name, and deleting one must not affect the other.
    reconciled_stream.delete()?;
    let other_broker = KafkaAdmin::connect(&kafka.superuser_connection())?;
    wait_until_equal(|| other_broker.list_topics().unwrap().len(), 4);
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (4, 12));
    Ok(())
}

#[test]
fn paused_or_unregistered_broker_is_reported_and_does_not_block_another_cluster() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let kafka = environment.start_second_kafka("paused", "broker.session.timeout.ms=60000\n")?;
    let cluster = environment.kube.cluster("other");
    cluster.apply(&build_development_cluster_spec(&kafka))?;
    environment.apply_stream("billing", "settled", json!({"cluster": "other"})).wait_until_ready()?;

    // The sweeps keep a request in flight, and the edit adds another.
    kafka.send_signal(0, Signal::SIGSTOP)?;
    let edited_stream = environment.apply_stream("billing", "settled", json!({"cluster": "other", "retention": "8d"}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    assert_contains_all(&cluster.wait_for_condition("Ready", "KafkaUnavailable")?, &["timed out"]);
    kafka.send_signal(0, Signal::SIGCONT)?;
    edited_stream.wait_until_ready()?;

    let connection = kafka.superuser_connection();
    let mut open_reader = block_on(PartitionReader::new(&connection, LEDGER))?;
    let admin = KafkaAdmin::connect(&connection)?;
    let address = kafka.addresses(Listener::Plaintext).concat();
    let mut unregister =
        environment.tools.build_kafka_command(FAST_STARTUP_OPTIONS, "org.apache.kafka.tools.ClusterTool");
    run_for_stdout(unregister.args(["unregister", "--bootstrap-server", &address, "--id", "0"]))?;
    wait_until_equal(|| block_on(admin.client.describe_cluster()).err(), Some(AdminError::NoLiveBroker));
    let reports_no_broker =
        || cluster.wait_for_condition("Ready", "KafkaUnavailable").unwrap().contains("no live broker");
    wait_until_equal(reports_no_broker, true);
    environment.apply_example_stream(json!({"retention": "8d"})).wait_until_ready()?;
    environment.restart_weir();
    environment.apply_example_stream(json!({"retention": "9d"})).wait_until_ready()?;

    // librdkafka's consumer and producer, whether they were opened before or after, fail without aborting this process.
    let read_ledger = async |reader: &mut PartitionReader| {
        reader.assign_partitions([(0, -1)])?;
        while reader.next_event().await?.is_some() {}
        anyhow::Ok(())
    };
    let producer: FutureProducer = connection.build_client_config(&[("message.timeout.ms", "2000")]).create()?;
    let (_, new_read, write) = block_on(async {
        tokio::join!(
            read_ledger(&mut open_reader),
            async { read_ledger(&mut PartitionReader::new(&connection, LEDGER).await?).await },
            producer.send(FutureRecord::to(TOPIC).key("key").payload("value"), Duration::ZERO)
        )
    });
    assert!(new_read.is_err() && write.is_err());
    Ok(())
}

#[test]
fn revocations_and_edits_are_applied_while_a_mutation_quota_throttles_topic_creation() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let kafka = environment.start_second_kafka("throttled", "")?;
    let admin = KafkaAdmin::connect(&kafka.superuser_connection())?;
    let cluster = environment.cluster();
    cluster.apply(&build_development_cluster_spec(&kafka))?;
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let set_mutation_rate = |rate: Option<f64>| {
        let changes = [("controller_mutation_rate".to_owned(), rate)].into();
        block_on(admin.client.alter_user_quotas(&[("ANONYMOUS", &changes)], &|| true)).remove("ANONYMOUS").unwrap()
    };
    // The first topic uses the quota of 40 minutes.
    set_mutation_rate(Some(0.01))?;
    wait_until_equal(|| block_on(admin.client.describe_user_quotas(weir_kafka::admin::READ_OPTIONS)).unwrap().len(), 1);
    let large_stream = environment.apply_stream(
        "billing",
        "large",
        json!({"topic": "billing.invoiced", "partitions": 24, "producers": null, "consumers": null}),
    );
    assert_contains_all(
        &large_stream.wait_for_condition("Reconciling", "KafkaRefused")?,
        &["controller_mutation_rate"],
    );

    let has_access = |user: &str| admin.list_acls().unwrap().iter().any(|acl| acl.contains(user));
    environment.apply_example_stream(json!({"producers": null, "retention": "8d"})).wait_until_ready()?;
    assert_eq!((has_access(PRODUCER), admin.get_topic_config(TOPIC, "retention.ms")?), (false, "691200000".to_owned()));
    // The new consumer's retry chain is throttled, and that must not keep the removed consumer's access.
    let mail_consumer = merge_fields(&build_mail_consumer(), json!({"retryChain": "Own"}));
    let stream =
        environment.apply_example_stream(json!({"producers": null, "retention": "8d", "consumers": [mail_consumer]}));
    stream.wait_for_condition("Reconciling", "KafkaRefused")?;
    wait_until_equal(|| has_access(CONSUMER), false);
    assert_eq!(find_condition(&cluster.get()?, "Ready").unwrap()["status"], "True");

    set_mutation_rate(None)?;
    large_stream.wait_until_ready()?;
    stream.wait_until_ready().map(drop)
}

#[test]
fn with_one_of_three_brokers_down_existing_streams_stay_ready_and_a_new_one_waits() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let existing_stream = environment.apply_example_stream(json!({"partitions": 3}));
    let resource_version = get_resource_version(existing_stream.wait_until_ready()?);
    environment.kafka.stop(2, Signal::SIGTERM)?;
    // Kafka can assign replicas to a fenced broker, so only a replication factor above the broker count fails.
    let new_stream = environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped", "replicas": 4}));
    assert_contains_all(&new_stream.wait_for_condition("Reconciling", "KafkaRefused")?, &["replication factor"]);
    environment.wait_for_sweeps();
    assert_eq!(get_resource_version(&existing_stream), resource_version);
    environment.apply_example_stream(json!({"partitions": 3, "retention": "8d"})).wait_until_ready()?;
    let new_stream = environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped"}));
    environment.kafka.start(2)?;
    new_stream.wait_until_ready()?;
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (8, 20));
    Ok(())
}

#[test]
fn idle_client_fails_over_when_its_broker_stops() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    environment.admin.create_topic(TOPIC, 1, 3, &[])?;
    // Each client sends its requests to a randomly chosen broker, so some use the broker that is stopped below.
    let idle_clients = Vec::from_iter(
        (0..20).map(|_| weir_kafka::AdminClient::new(&environment.kafka.superuser_connection()).unwrap()),
    );
    let describe_topic =
        async |client: &weir_kafka::AdminClient| client.describe_topics(&[TOPIC], &Default::default()).await;
    let describe_with_all_clients = || block_on(futures::future::try_join_all(idle_clients.iter().map(describe_topic)));
    describe_with_all_clients()?;
    environment.kafka.stop(2, Signal::SIGTERM)?;
    assert!(describe_with_all_clients()?.iter().all(|topics| matches!(topics[TOPIC], Ok(Some(_)))));
    Ok(())
}

/// Returns a client for weir whose kubeconfig names a TCP proxy to the API server, and a channel that gets a message
/// whenever the proxy can't connect to the API server.
fn start_api_server_proxy(environment: &TestEnvironment) -> Result<(KubeClient, mpsc::Receiver<()>)> {
    let mut kube = environment.get_operator_client();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&kube.kubeconfig)?)?;
    let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
    let server_url = &mut kubeconfig["clusters"][0]["cluster"]["server"];
    let server_address = server_url.as_str().unwrap().trim_start_matches("https://").to_owned();
    *server_url = format!("https://{}", listener.local_addr()?).into();
    kube.kubeconfig = environment.sandbox.write("kubeconfig-proxy", kubeconfig.to_string())?;
    let (failure_sender, failure_receiver) = mpsc::channel();
    weir_e2e::runtime::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            match TcpStream::connect(&server_address).await {
                Ok(mut server) => _ = tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await }),
                Err(_) => _ = failure_sender.send(()),
            }
        }
    });
    Ok((kube, failure_receiver))
}

#[test]
fn api_server_outage_is_not_treated_as_deletion() -> Result<()> {
    let mut environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.stop_weir();
    let ledger_record_count = environment.admin.count_written_records(LEDGER)?;
    environment.kubernetes.stop_api_server();
    let (proxied_kube, connection_failures) = start_api_server_proxy(&environment)?;
    environment.weir = Some(Operator::start(&environment.sandbox, &proxied_kube, &["--log-level", "info,weir=debug"])?);
    connection_failures.recv_timeout(weir_e2e::wait::get_timeout())?;
    environment.kubernetes.start_api_server()?;
    environment.wait_for_sweeps();
    assert_eq!(
        (environment.list_applied_changes().len(), environment.admin.count_written_records(LEDGER)?),
        (0, ledger_record_count)
    );
    Ok(())
}

#[test]
fn crashes_during_bulk_creation_cause_no_leaked_resource_or_false_conflict() -> Result<()> {
    let mut environment = TestEnvironment::with_cluster(json!({"environment": "Development"}));
    let mut streams = Vec::new();
    for round in 0..4 {
        for index in 0..5 {
            streams.push(environment.apply_stream(
                "orders",
                &format!("s{round}{index}"),
                json!({"topic": format!("orders.s{round}{index}.made")}),
            ));
        }
        // Kill the operator after its first topic in even rounds, and after its first ACL in odd rounds.
        let topic_prefix = format!("orders.s{round}");
        wait_until(|| {
            let has_started = if round % 2 == 0 {
                environment.admin.list_topics()?.iter().any(|topic| topic.starts_with(&topic_prefix))
            } else {
                environment.admin.list_all_acls()?.iter().any(|acl| acl.resource.name.starts_with(&topic_prefix))
            };
            ensure!(has_started, "no resource with the prefix {topic_prefix} exists yet");
            Ok(())
        })?;
        environment.kill_weir();
        environment.start_weir(&[]);
    }
    for stream in &streams {
        stream.wait_until_ready()?;
    }
    assert_eq!((environment.list_topics().len(), environment.list_acls().len()), (20 * 4, 20 * 8 + 4));
    Ok(())
}

#[test]
fn stream_cluster_and_policy_can_be_created_in_any_order() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    let stream = environment.apply_example_stream(json!({}));
    assert_contains_all(
        &stream.wait_for_condition("Reconciling", "ClusterNotReady")?,
        &["KafkaCluster default doesn't exist"],
    );
    environment
        .apply_sasl_ssl_cluster(json!({"policy": "later"}))
        .wait_for_condition("Reconciling", "PolicyMissing")?;
    stream.wait_for_condition("Reconciling", "PolicyMissing")?;
    assert_eq!(environment.list_topics(), [""; 0]);
    environment.kube.policy("later").apply(&json!({}))?;
    stream.wait_until_ready()?;
    Ok(())
}
