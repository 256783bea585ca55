//! Metrics, and the chart's alerts and dashboard on a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use weir_e2e::clients::OpenTransaction;
use weir_e2e::http_client::http_get;
use weir_e2e::process::{Process, find_free_port};

use crate::environment::*;

/// A real Prometheus that scrapes weir and evaluates the chart's alert rules, with their windows shortened to seconds.
struct Prometheus {
    address: String,
    _process: Process,
}

impl Prometheus {
    fn start(environment: &TestEnvironment, target_address: &str, window_values: &str) -> Result<Self> {
        let values =
            ["--show-only=templates/alerts.yaml", "--set=alerts.enabled=true,alerts.interval=1s", window_values];
        let rendered: Value = serde_saphyr::from_str(
            &weir_e2e::chart::run_release_command(environment, &["template"], "charts/weir", &values)?.into_stdout()?,
        )?;
        let scrape_config = json!({"job_name": "weir-metrics", "honor_labels": true,
            "static_configs": [{"targets": [target_address]}]});
        let config = json!({"global": {"scrape_interval": "500ms"}, "rule_files": ["rules.yaml"],
            "scrape_configs": [scrape_config]});
        let directory = environment.create_directory(
            "prometheus",
            &[("rules.yaml", &rendered["spec"].to_string()), ("settings.yaml", &config.to_string())],
        );
        let address = format!("127.0.0.1:{}", find_free_port());
        let mut command =
            Command::new(weir_e2e::stack::tools::install_from_conda(&["prometheus=2.34.0"])?.join("prometheus"));
        command.args([
            format!("--config.file={directory}/settings.yaml"),
            format!("--storage.tsdb.path={directory}/data"),
            format!("--web.listen-address={address}"),
        ]);
        let mut process = environment.sandbox.spawn("prometheus", &mut command)?;
        process.wait_until_ready(|| http_get(&address, "/-/ready"))?;
        Ok(Self { address, _process: process })
    }

    fn run_query(&self, expression: &str) -> Vec<Value> {
        let encoded = percent_encoding::utf8_percent_encode(expression, percent_encoding::NON_ALPHANUMERIC);
        let response: Value =
            serde_json::from_str(&http_get(&self.address, &format!("/api/v1/query?query={encoded}")).unwrap()).unwrap();
        response["data"]["result"].as_array().unwrap().clone()
    }

    /// Returns `<alertname> <namespace>` for each firing alert, sorted.
    fn list_firing_alerts(&self) -> Vec<String> {
        let format_alert = |alert: &Value| {
            format!("{} {}", alert["metric"]["alertname"], alert["metric"]["namespace"]).replace('"', "")
        };
        Vec::from_iter(BTreeSet::from_iter(self.run_query(r#"ALERTS{alertstate="firing"}"#).iter().map(format_alert)))
    }
}

const ALERT_WINDOW_VALUES: &str = concat!(
    "--set=alerts.windows.lag=1s,alerts.windows.deadLetters=6s,alerts.windows.failover=2s",
    ",alerts.windows.down=1s,alerts.windows.grantsExpiring=0s,alerts.windows.grantsNotice=48h",
);

/// Returns every `expr` field in the dashboard JSON `value`.
fn collect_promql_expressions(value: &Value) -> Vec<String> {
    let children: Vec<&Value> = value
        .as_object()
        .into_iter()
        .flat_map(|object| object.values())
        .chain(value.as_array().into_iter().flatten())
        .collect();
    value["expr"]
        .as_str()
        .map(str::to_owned)
        .into_iter()
        .chain(children.into_iter().flat_map(collect_promql_expressions))
        .collect()
}

/// Waits until the operator has completed `round_count` rounds of lag collection. Each round sets the duration gauge,
/// so each distinct value proves one round.
fn wait_for_lag_collections(metrics: &MetricsEndpoint, round_count: usize) -> Result<()> {
    let mut durations = BTreeSet::new();
    wait_until(|| {
        durations.extend(metrics.get_sample("weir_lag_collection_duration_seconds").map(f64::to_bits));
        ensure!(durations.len() >= round_count, "expected {round_count} lag collections, got {}", durations.len());
        Ok(())
    })
}

#[test]
fn lag_and_dead_letter_alerts_fire_for_the_consumer_namespace_and_resolve() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let metrics = MetricsEndpoint::new();
    environment.start_weir(&metrics.arguments());
    environment.apply_cluster(json!({}));
    let stream = environment.apply_example_stream(
        json!({"subscribers": ["analytics"], "consumers": [merge_fields(&build_billing_consumer(), json!({"alerts": {"maxLag": 2}}))]}),
    );
    let subscription = environment.apply_subscription(json!({"alerts": {"maxDeadLettersPerHour": 1}}));
    subscription.wait_until_ready()?;
    let prometheus = Prometheus::start(&environment, metrics.address(), ALERT_WINDOW_VALUES)?;
    wait_until_equal(|| prometheus.run_query("weir_dead_letters_written_total").len(), 2);

    // Records that wait for their delay in a retry topic do not count as lag.
    environment
        .produce_records(RETRY_CHAIN_TOPICS[0], (0..9).map(|number| build_example_dead_letter(number, 0, "Waiting")));
    (0..3).for_each(|_| environment.produce_aged_record(TOPIC, 0));
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirConsumerLag billing"]);
    assert_contains_all(&stream.wait_for_condition("Healthy", "ConsumerLagging")?, &[GROUP]);
    let (resource_version, lag_query) =
        (get_resource_version(&stream), format!(r#"weir_consumer_lag_records{{group="{GROUP}",partition="0"}} == 4"#));
    environment.produce_aged_record(TOPIC, 0);
    wait_until_equal(|| prometheus.run_query(&lag_query).len(), 1);
    environment.restart_weir_with(&metrics.arguments());
    wait_for_lag_collections(&metrics, 3)?;
    assert_eq!((get_resource_version(&stream), list_true_conditions(&stream)[0].as_str()), (resource_version, "Ready"));
    let consumer = environment.create_consumer(CONSUMER, GROUP, TOPIC);
    (0..4).try_for_each(|_| consumer.receive().map(drop))?;
    stream.wait_for_condition("Healthy", "AllClear")?;

    environment.produce_records(
        "orders.confirmed.exporter-warehouse.dlq",
        (0..2).map(|number| build_example_dead_letter(number, 0, "Failed")),
    );
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirDeadLetters analytics"]);
    assert_contains_all(&subscription.wait_for_condition("Healthy", "DeadLetters")?, &["weir dlq show"]);
    wait_until_equal(|| prometheus.list_firing_alerts(), [""; 0]);

    let dashboard =
        std::fs::read_to_string(weir_e2e::repository::get_repository_path("charts/weir/files/dashboard.json"))?;
    // Remove the fallback to zero, so that a query with a misspelled metric name returns no data.
    let dashboard = dashboard.replace(" or on () vector(0)", "").replace("$namespace", ".*").replace("$topic", ".*");
    let queries = collect_promql_expressions(&serde_json::from_str(&dashboard)?);
    assert!(queries.len() > 8);
    for query in queries {
        wait_until(|| {
            if prometheus.run_query(&query).is_empty() { anyhow::bail!("no data for {query}") } else { Ok(()) }
        })?;
    }

    subscription.delete()?;
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirGrantsExpiring analytics"]);
    assert!(!metrics.scrape()?.contains(EXPORTER_GROUP), "a deleted object's series must be removed");
    environment.stop_weir();
    wait_until_equal(|| prometheus.list_firing_alerts().iter().any(|alert| alert.starts_with("WeirDown")), true);
    Ok(())
}

#[test]
fn metrics_report_expiring_records_and_drift_repairs() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let metrics = MetricsEndpoint::new();
    environment.start_weir(&metrics.arguments());
    environment.apply_cluster(json!({}));
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let get_sample = |name: &str| metrics.get_sample(name);
    [6, 6, 1].into_iter().for_each(|age_days| environment.produce_aged_record(TOPIC, age_days));
    wait_until_equal(
        || ["weir_consumer_expiring_records", "weir_consumer_lag_records"].map(get_sample),
        [Some(2.0), Some(3.0)],
    );
    assert_contains_all(&stream.wait_for_condition("Healthy", "ConsumerLagging")?, &["about to expire"]);
    environment.admin.set_topic_config(RETRY_CHAIN_TOPICS[0], "min.insync.replicas", "1")?;
    wait_until_equal(|| ["weir_drift_repairs_total", "weir_kafka_up", "weir_leader"].map(get_sample), [Some(1.0); 3]);
    Ok(())
}

#[test]
fn overdue_retries_and_expiring_and_lost_records_raise_alerts() -> Result<()> {
    let (environment, metrics) = TestEnvironment::with_metrics();
    let stream = environment.apply_example_stream(json!({"retry": {"delays": ["1s", "10m"]}}));
    stream.wait_until_ready()?;
    let windows = "--set=alerts.windows.retriesOverdue=1s,alerts.windows.recordsExpiring=1s,alerts.windows.failover=2s";
    let prometheus = Prometheus::start(&environment, metrics.address(), windows)?;

    let retry_topic = format!("{TOPIC}.retry-1s");
    environment.create_producer(CONSUMER).send(&retry_topic, "failed once")?;
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirRetriesOverdue billing"]);
    assert_contains_all(&stream.wait_for_condition("Healthy", "ConsumerLagging")?, &["overdue", &retry_topic]);
    environment.create_consumer(CONSUMER, &format!("{GROUP}.retry-1s"), &retry_topic).receive()?;

    (0..3).for_each(|_| environment.produce_aged_record(TOPIC, 6));
    metrics.wait_for_sample("weir_consumer_expiring_verified_records", 3.0);
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirRecordsExpiring billing"]);

    environment.delete_records(TOPIC, -1)?;
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirRecordsLost billing"]);
    metrics.wait_for_sample("weir_consumer_lost_records_total", 3.0);
    assert_contains_all(&environment.wait_for_event(&stream, "RecordsLost"), &[GROUP]);
    environment.wait_for_sweeps();
    stream.wait_for_condition("Healthy", "RecordsLost")?;
    Ok(())
}

#[test]
fn transaction_markers_and_aborted_records_are_not_counted() -> Result<()> {
    let (environment, metrics) = TestEnvironment::with_metrics();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let (connection, dlq) = (environment.kafka.superuser_connection(), RETRY_CHAIN_TOPICS[2]);
    for topic in [TOPIC, dlq] {
        OpenTransaction::begin(&connection, topic, "committed")?.commit()?;
        OpenTransaction::begin(&connection, topic, "aborted")?.abort()?;
        wait_until_equal(|| environment.admin.count_written_records(topic).unwrap(), 4);
    }
    let names = [
        "weir_consumer_lag_records",
        "weir_dead_letters_held",
        "weir_dead_letters_written_total",
        "weir_consumer_counts_exact",
    ];
    let get_samples = || names.map(|name| metrics.get_sample(name).unwrap_or(-1.0));
    wait_for_lag_collections(&metrics, 3)?;
    wait_until_equal(get_samples, [1.0; 4]);
    assert_contains_all(&environment.run_cli(&["dlq", "show", dlq], "").into_stdout()?, &["1 of 1"]);

    environment.create_consumer(CONSUMER, GROUP, TOPIC).receive()?;
    wait_until_equal(get_samples, [0.0, 1.0, 1.0, 1.0]);
    stream.wait_for_condition("Healthy", "AllClear")?;
    Ok(())
}

#[test]
fn without_read_permission_counts_are_upper_bounds_and_raise_no_critical_alert() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let deny_read = Acl {
        is_deny: true,
        ..build_allow_acl(
            "weir-least",
            AclOperation::Read,
            ResourcePattern::prefix(weir_core::domain::ResourceType::Topic, "orders."),
        )
    };
    let acls = crate::permissions::read_documented_operator_acls().into_iter().chain([deny_read]);
    environment.admin.apply_changes(acls.map(Change::CreateAcl))?;
    environment.kafka.apply_secrets(&environment.kube, "weir-least")?;
    let metrics = MetricsEndpoint::new();
    environment.start_weir(&metrics.arguments());
    environment.apply_cluster(json!({}));
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let prometheus = Prometheus::start(
        &environment,
        metrics.address(),
        "--set=alerts.windows.recordsExpiring=1s,alerts.windows.failover=2s",
    )?;

    environment.produce_aged_record(TOPIC, 6);
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirRecordsMayExpire billing"]);
    assert_contains_all(&stream.wait_for_condition("Healthy", "ConsumerLagging")?, &["upper bound"]);
    assert_eq!(metrics.get_sample("weir_consumer_counts_exact"), Some(0.0));
    environment.delete_records(TOPIC, -1)?;
    wait_until_equal(|| prometheus.list_firing_alerts(), ["WeirRecordsMayBeLost billing"]);
    environment.cluster().wait_until_ready()?;
    Ok(())
}

/// Dashboards and alerts depend on each name and its labels. Add to this list, and never edit an entry.
const RELEASED_SERIES: &[&str] = &[
    "weir_consumer_counts_exact{group,kafka_cluster,namespace,topic}",
    "weir_consumer_expiring_records{group,kafka_cluster,namespace,topic}",
    "weir_consumer_expiring_verified_records{group,kafka_cluster,namespace,topic}",
    "weir_consumer_lag_records{group,kafka_cluster,namespace,partition,topic}",
    "weir_consumer_lag_threshold_records{group,kafka_cluster,namespace,topic}",
    "weir_consumer_lost_records_total{group,kafka_cluster,namespace,topic}",
    "weir_dead_letters_held{group,kafka_cluster,namespace,queue,topic}",
    "weir_dead_letters_hourly_threshold{group,kafka_cluster,namespace,topic}",
    "weir_dead_letters_last_hour{group,kafka_cluster,namespace,queue,topic}",
    "weir_dead_letters_written_total{group,kafka_cluster,namespace,queue,topic}",
    "weir_drift_repairs_total{kind,name,namespace}",
    "weir_kafka_errors_total{kafka_cluster}",
    "weir_kafka_request_duration_seconds_bucket{kafka_cluster,le,request}",
    "weir_kafka_request_duration_seconds_count{kafka_cluster,request}",
    "weir_kafka_request_duration_seconds_sum{kafka_cluster,request}",
    "weir_kafka_up{kafka_cluster}",
    "weir_lag_collection_duration_seconds{kafka_cluster}",
    "weir_leader{}",
    "weir_object_change_held{kind,name,namespace}",
    "weir_object_ready{kind,name,namespace,reason}",
    "weir_object_topics_lost{kind,name,namespace}",
    "weir_orphan_revocation_timestamp_seconds{kafka_cluster,kind,name,namespace}",
    "weir_orphans{kafka_cluster}",
    "weir_retry_lag_records{group,kafka_cluster,namespace,queue,topic}",
    "weir_retry_overdue_records{group,kafka_cluster,namespace,queue,topic}",
    "weir_status_write_errors_total{}",
    "weir_sweeps_total{kafka_cluster}",
];

/// Returns each distinct metric name in `scrape`, with its sorted label names.
fn list_series(scrape: &str) -> Vec<String> {
    let mut all_series = BTreeSet::new();
    for sample in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = sample.split_once(['{', ' ']).unwrap();
        let labels = BTreeSet::from_iter(rest.split(',').filter_map(|pair| Some(pair.split_once('=')?.0)));
        all_series.insert(format!("{name}{{{}}}", Vec::from_iter(labels).join(",")));
    }
    Vec::from_iter(all_series)
}

#[test]
fn metrics_and_alerts_keep_their_names_and_labels() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let metrics = MetricsEndpoint::new();
    environment.start_weir(&metrics.arguments());
    environment.apply_cluster(json!({}));
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.apply_stream("orders", "shipped", json!({"topic": "orders.shipped"})).wait_until_ready()?.delete()?;
    wait_until_equal(|| list_series(&metrics.scrape().unwrap()), RELEASED_SERIES);

    let rules =
        std::fs::read_to_string(weir_e2e::repository::get_repository_path("charts/weir/templates/alerts.yaml"))?;
    assert_eq!(
        Vec::from_iter(rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "))),
        [
            "WeirConsumerLag",
            "WeirDeadLetters",
            "WeirRecordsExpiring",
            "WeirRecordsMayExpire",
            "WeirRecordsLost",
            "WeirRecordsMayBeLost",
            "WeirRetriesOverdue",
            "WeirNotReady",
            "WeirTopicLost",
            "WeirGrantsExpiring",
            "WeirDriftReturns",
            "WeirKafkaUnreachable",
            "WeirDown"
        ]
    );
    Ok(())
}
