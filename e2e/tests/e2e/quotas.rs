//! The client quotas of KafkaAccounts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::producer::{FutureProducer, FutureRecord};
use weir_e2e::runtime::block_on;

use crate::environment::*;

const USER: &str = "orders.shop";

fn describe_quotas(environment: &TestEnvironment) -> Value {
    json!(block_on(environment.admin.client.observe_quotas(&[USER.to_owned()].into()))[USER].clone().unwrap())
}

fn set_quota(environment: &TestEnvironment, key: &str, value: &str) {
    let quotas = [(key.to_owned(), Some(value.to_owned()))].into();
    // weir may revert it before it has propagated.
    let _ = environment.admin.apply_without_waiting(Change::AlterQuotas { user: USER.to_owned(), quotas });
}

/// Records whether a broker has throttled the client.
#[derive(Clone, Default)]
struct ThrottleObserver(Arc<AtomicBool>);

impl rdkafka::ClientContext for ThrottleObserver {
    fn stats(&self, statistics: rdkafka::Statistics) {
        let mut windows = statistics.brokers.values().filter_map(|broker| broker.throttle.as_ref());
        self.0.fetch_or(windows.any(|window| window.max > 0), Ordering::Relaxed);
    }
}

#[test]
fn producer_is_throttled_and_a_quota_goes_with_its_declaration() -> Result<()> {
    let environment = TestEnvironment::with_operator();
    environment.apply_sasl_ssl_cluster(json!({"gracePeriod": "0s"})).wait_until_ready()?;
    environment.apply_example_stream(json!({"producers": [{"serviceAccount": "shop"}]})).wait_until_ready()?;
    let apply_quotas = |quotas: Value| environment.apply_account("orders", "shop", json!({"quotas": quotas}));
    let account = apply_quotas(json!({"producerByteRate": "10Ki", "requestPercentage": 150.5}));
    account.wait_until_ready()?;
    let expected = json!({"producer_byte_rate": "10240", "request_percentage": "150.5"});
    assert_eq!((&describe_quotas(&environment), &account.get()?["status"]["quotas"]), (&expected, &expected));

    let (observer, payload) = (ThrottleObserver::default(), "x".repeat(20_000));
    let connection = MountedSecret::new(&environment, "orders", "shop-kafka")?.read_librdkafka_config()?;
    let producer: FutureProducer<_> =
        connection.build_client_config(&[("statistics.interval.ms", "100")]).create_with_context(observer.clone())?;
    wait_until(|| {
        block_on(producer.send(FutureRecord::<(), _>::to(TOPIC).payload(&payload), None))
            .map_err(|(error, _)| error)?;
        ensure!(observer.0.load(Ordering::Relaxed), "the producer is not throttled");
        Ok(())
    })?;

    set_quota(&environment, "producer_byte_rate", "99999");
    assert_contains_all(&environment.wait_for_event(&account, "DriftRepaired"), &["producer_byte_rate=10240"]);

    let manifest = render_manifest(
        "KafkaAccount",
        "orders",
        "shop",
        &json!({"serviceAccount": "shop", "quotas": {"requestPercentage": 150.5}}),
    );
    assert_contains_all(
        &environment.run_cli(&["plan", "-f", "-"], &manifest).into_stdout()?,
        &["producer_byte_rate=(default)"],
    );
    apply_quotas(json!({"requestPercentage": 150.5})).wait_until_ready()?;
    assert_eq!(describe_quotas(&environment), json!({"request_percentage": "150.5"}));
    account.delete()?;
    wait_until_equal(|| describe_quotas(&environment), json!({}));
    Ok(())
}

#[test]
fn policy_gives_and_caps_quotas_and_an_unmanaged_quota_stays() -> Result<()> {
    let build_policy = |default_rate: &str| {
        let quotas = json!({"default": {"producerByteRate": default_rate}, "max": {"producerByteRate": 4_000, "consumerByteRate": 8_000}});
        json!({"tenants": [{"namespace": "orders", "prefixes": ["orders."], "quotas": quotas}]})
    };
    let environment = TestEnvironment::with_policy(build_policy("1k"));
    set_quota(&environment, "consumer_byte_rate", "77");
    let assert_rates = |producer_rate: &str, consumer_rate: &str| {
        let expected = json!({"producer_byte_rate": producer_rate, "consumer_byte_rate": consumer_rate});
        wait_until_equal(|| describe_quotas(&environment), expected)
    };
    let apply_account = |overrides: Value| environment.apply_account("orders", "shop", overrides);
    apply_account(json!({})).wait_until_ready()?;
    assert_rates("1000", "77");
    environment.apply_policy(build_policy("2k"));
    assert_rates("2000", "77");

    let account = apply_account(json!({"quotas": {"producerByteRate": 4_001}}));
    assert_contains_all(&account.wait_for_condition("Stalled", "StandardViolated")?, &["WEIR-QUOTA"]);
    apply_account(json!({"quotas": {"producerByteRate": 4_000, "consumerByteRate": 500}})).wait_until_ready()?;
    assert_contains_all(&account.wait_for_condition("Compliant", "QuotaDiffers")?, &["consumer_byte_rate=77"]);
    assert_rates("4000", "77");

    apply_account(json!({"adopt": true, "quotas": {"consumerByteRate": 500}})).wait_until_ready()?;
    assert_rates("2000", "500");
    apply_account(json!({})).wait_until_ready()?;
    assert_rates("2000", "8000");
    Ok(())
}

#[test]
fn missing_quota_permission_is_reported_and_blocks_neither_the_password_nor_a_revert() -> Result<()> {
    let is_for_quotas = |acl: &Acl| acl.operation == AclOperation::AlterConfigs && acl.resource.as_topic().is_none();
    let documented_acls = crate::permissions::read_documented_operator_acls().into_iter();
    let (quota_acls, other_acls): (Vec<Acl>, Vec<Acl>) = documented_acls.partition(is_for_quotas);
    let environment = crate::permissions::start_with_operator_acls(other_acls);
    let apply_quotas = |quotas: Value| environment.apply_account("orders", "shop", json!({"quotas": quotas}));
    let account = apply_quotas(json!({"producerByteRate": 1_000}));
    wait_until(|| {
        let message = account.wait_for_condition("Reconciling", "NotPermitted")?;
        ensure!(message.contains("AlterConfigs on Cluster") && environment.admin.has_user(USER)?, "{message}");
        Ok(())
    })?;
    apply_quotas(json!({})).wait_until_ready()?;

    environment.admin.apply_changes(quota_acls.into_iter().map(Change::CreateAcl))?;
    apply_quotas(json!({"producerByteRate": 1_000})).wait_until_ready()?;
    assert_eq!(describe_quotas(&environment), json!({"producer_byte_rate": "1000"}));
    Ok(())
}
