//! The Admin client's calls for quotas, reassignments, log directories and groups, against real brokers. The contract
//! suite covers the calls for topics, ACLs and SCRAM users.

use std::collections::{BTreeMap, BTreeSet};

use weir_e2e::runtime::block_on;
use weir_e2e::stack::java::FAST_STARTUP_OPTIONS;
use weir_e2e::stack::kafka::Listener;
use weir_kafka::admin::{
    AdminClient, AdminError, ConfigResourceType, ErrorCode, GroupType, READ_OPTIONS, RequestOptions, WriteGuard,
};

use crate::environment::*;

const ALLOW_WRITES: WriteGuard<'static> = &|| true;

/// Share groups, streams groups and group configs exist since Kafka 4.
fn is_kafka_4(environment: &TestEnvironment) -> bool {
    !environment.tools.kafka_version.starts_with("3.")
}

fn get_replicas(client: &AdminClient) -> Vec<i32> {
    let topics = block_on(client.describe_topic_metadata(&[TOPIC], READ_OPTIONS)).unwrap();
    topics[TOPIC].as_ref().unwrap().partitions[0].replicas.clone()
}

#[test]
fn user_quotas_are_set_and_removed_with_a_result_for_each_user() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    let client = &environment.admin.client;
    let build_changes = |key: &str, value| BTreeMap::from([(key.to_owned(), value)]);
    let (valid, invalid) =
        (build_changes("producer_byte_rate", Some(1024.0)), build_changes("unknown_rate", Some(1.0)));

    let results = block_on(client.alter_user_quotas(&[("limited", &valid), ("invalid", &invalid)], ALLOW_WRITES));
    assert_eq!(results["limited"], Ok(()));
    assert!(results["invalid"].as_ref().unwrap_err().has_code(ErrorCode::InvalidRequest));
    let expected =
        BTreeMap::from([("limited".to_owned(), BTreeMap::from([("producer_byte_rate".to_owned(), 1024.0)]))]);
    wait_until_equal(|| block_on(client.describe_user_quotas(READ_OPTIONS)).unwrap(), expected);

    let removal = build_changes("producer_byte_rate", None);
    let results = block_on(client.alter_user_quotas(&[("limited", &removal)], &|| false));
    assert_eq!(results["limited"], Err(AdminError::WriteDenied));
    assert_eq!(block_on(client.alter_user_quotas(&[("limited", &removal)], ALLOW_WRITES))["limited"], Ok(()));
    wait_until_equal(|| block_on(client.describe_user_quotas(READ_OPTIONS)).unwrap().len(), 0);
    Ok(())
}

#[test]
fn reassignment_is_started_listed_and_cancelled_and_shows_in_the_log_directories() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    environment.admin.create_topic(TOPIC, 1, 1, &[])?;
    TestProducer::new(&environment.kafka.superuser_connection())?.send(TOPIC, "record")?;
    let client = AdminClient::new(&environment.kafka.superuser_connection())?;
    let partition = (TOPIC.to_owned(), 0);
    let reassign = |replicas: Option<Vec<i32>>| {
        let targets = BTreeMap::from([(partition.clone(), replicas), ((TOPIC.to_owned(), 7), Some(vec![0]))]);
        let results = Vec::from_iter(block_on(client.alter_reassignments(&targets, ALLOW_WRITES)).into_values());
        assert_eq!(results[0], Ok(()));
        assert!(results[1].as_ref().unwrap_err().has_code(ErrorCode::UnknownTopicOrPartition));
    };

    reassign(Some(vec![0, 1]));
    wait_until_equal(|| get_replicas(&client), [0, 1]);
    wait_until_equal(|| block_on(client.list_reassignments()).unwrap().len(), 0);
    let directory = block_on(client.describe_log_dirs(1))?.into_values().next().unwrap()?;
    assert!(directory.replicas[&partition].size_bytes > 0 && directory.usable_bytes.is_some(), "{directory:?}");

    // A stopped broker never catches up, so its reassignment stays in progress.
    environment.kafka.stop(2, Signal::SIGTERM)?;
    wait_until_equal(|| block_on(client.describe_cluster()).unwrap().brokers.len(), 2);
    reassign(Some(vec![0, 2]));
    let ongoing = block_on(client.list_reassignments())?.remove(&partition).unwrap();
    assert_eq!((ongoing.adding_replicas, ongoing.removing_replicas), (vec![2], vec![1]));
    reassign(None);
    assert_eq!(block_on(client.list_reassignments())?.len(), 0);
    wait_until_equal(|| get_replicas(&client), [0, 1]);
    Ok(())
}

#[test]
fn broker_config_is_altered_on_the_chosen_broker_only() -> Result<()> {
    const KEY: &str = "leader.replication.throttled.rate";
    let environment = TestEnvironment::without_operator();
    let client = &environment.admin.client;
    let set_rate = |rate: Option<&str>| {
        let changes = BTreeMap::from([(KEY.to_owned(), rate.map(str::to_owned))]);
        block_on(client.alter_configs(ConfigResourceType::Broker, &[("1", &changes)], false, ALLOW_WRITES))
            .remove("1")
            .unwrap()
    };
    let has_override = |broker_id: i32| {
        let (name, options) = (broker_id.to_string(), RequestOptions { broker_id: Some(broker_id), ..READ_OPTIONS });
        let keys = BTreeSet::from([KEY.to_owned()]);
        let configs = block_on(client.describe_configs(ConfigResourceType::Broker, &[&name], &keys, options)).unwrap();
        configs[&name].as_ref().unwrap().get(KEY).is_some_and(|entry| entry.is_override)
    };
    set_rate(Some("1000000"))?;
    wait_until_equal(|| [0, 1, 2].map(has_override), [false, true, false]);
    set_rate(None)?;
    wait_until_equal(|| has_override(1), false);
    Ok(())
}

#[test]
fn offsets_of_many_groups_are_committed_and_read_but_not_while_a_group_has_a_member() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    environment.admin.create_topic(TOPIC, 2, 3, &[])?;
    let client = &environment.admin.client;
    let groups = Vec::from_iter((0..50).map(|index| format!("batch-{index}")));
    let commit = |group: &str, offset: i64| {
        let offsets = BTreeMap::from([((TOPIC.to_owned(), 1), offset)]);
        block_on(client.commit_offsets(group, &offsets, ALLOW_WRITES)).into_values().next().unwrap()
    };
    for (offset, group) in (0..).zip(&groups) {
        wait_until(|| Ok(commit(group, offset)?))?;
    }
    let topics = [(TOPIC, 2)];
    let request = groups.iter().map(|group| (group.as_str(), &topics[..])).collect();
    let mut response = block_on(client.list_committed_offsets(&request));
    for (offset, group) in (0..).zip(&groups) {
        assert_eq!(Vec::from_iter(response.remove(group).unwrap()?.into_values()), [Ok(vec![-1, offset])], "{group}");
    }

    let connection = environment.kafka.superuser_connection();
    TestProducer::new(&connection)?.send(TOPIC, "record")?;
    let member = TestConsumer::join(&connection, "with-member", TOPIC)?;
    member.receive()?;
    assert!(commit("with-member", 0).unwrap_err().has_code(ErrorCode::UnknownMemberId));
    Ok(())
}

#[test]
fn groups_of_each_type_are_listed_and_described() -> Result<()> {
    const RECORD_COUNT: u64 = 3;
    let environment = TestEnvironment::without_operator();
    for topic in [TOPIC, "orders.totals"] {
        environment.admin.create_topic(topic, 1, 3, &[])?;
    }
    let (client, connection) = (&environment.admin.client, environment.kafka.superuser_connection());
    let producer = TestProducer::new(&connection)?;
    (0..RECORD_COUNT).try_for_each(|index| producer.send(TOPIC, &index.to_string()))?;
    let classic_member = TestConsumer::join(&connection, "typed-classic", TOPIC)?;
    classic_member.receive()?;
    let mut expected_types = BTreeMap::from([("typed-classic", GroupType::Classic)]);
    let mut running_clients = (None, Vec::new());

    if is_kafka_4(&environment) {
        let settings = [("group.id", "typed-consumer"), ("group.protocol", "consumer")];
        let consumer: rdkafka::consumer::BaseConsumer = connection.build_client_config(&settings).create()?;
        rdkafka::consumer::Consumer::subscribe(&consumer, &[TOPIC])?;
        running_clients = (Some(consumer), start_share_and_streams_members(&environment)?);
        expected_types.extend([
            ("typed-consumer", GroupType::Consumer),
            ("typed-share", GroupType::Share),
            ("typed-streams", GroupType::Streams),
        ]);
    }
    for (group, expected_type) in &expected_types {
        let describe_group = || {
            let description = block_on(client.describe_groups(&[group])).remove(*group).unwrap().unwrap();
            description.map(|description| (description.group_type, description.member_count))
        };
        wait_until_equal(describe_group, Some((*expected_type, 1)));
        assert_eq!(block_on(client.list_groups())?[*group].group_type, Some(*expected_type));
    }
    assert_eq!(block_on(client.describe_groups(&["missing"]))["missing"], Ok(None));

    let list_share_offsets =
        || block_on(client.list_share_group_offsets(&["typed-share"])).remove("typed-share").unwrap();
    if is_kafka_4(&environment) {
        let get_lag = || {
            let offset = list_share_offsets().unwrap().into_values().next()?.ok()?;
            offset.start_offset.and(offset.lag)
        };
        // The member gets the first record only because of the group config.
        let share_member = &mut running_clients.1[0];
        share_member.wait_for_log_lines("Offset:0", 1)?;
        wait_until_equal(get_lag, Some(0));
        share_member.stop(Signal::SIGTERM)?;
        (0..RECORD_COUNT).try_for_each(|index| producer.send(TOPIC, &index.to_string()))?;
        wait_until_equal(get_lag, Some(RECORD_COUNT));
        // Lag monitoring reads a share group's start offset as its committed offset.
        let spec = weir_core::domain::OffsetSpec::Committed("typed-share".to_owned());
        let start_offset = list_share_offsets().unwrap().into_values().next().unwrap()?.start_offset.unwrap();
        assert_eq!(block_on(client.list_offsets(spec, TOPIC, 1))?, [start_offset.cast_signed()]);
    } else {
        assert_eq!(list_share_offsets(), Err(AdminError::UnsupportedApi("DescribeShareGroupOffsets")));
    }
    Ok(())
}

/// Starts a member of the share group `typed-share`, and one of the streams group `typed-streams`.
fn start_share_and_streams_members(environment: &TestEnvironment) -> Result<Vec<weir_e2e::process::Process>> {
    const RESET_KEY: &str = "share.auto.offset.reset";
    let client = &environment.admin.client;
    let changes = BTreeMap::from([(RESET_KEY.to_owned(), Some("earliest".to_owned()))]);
    block_on(client.alter_configs(ConfigResourceType::Group, &[("typed-share", &changes)], false, ALLOW_WRITES))
        .remove("typed-share")
        .unwrap()?;
    let get_reset_config = || {
        let keys = BTreeSet::from([RESET_KEY.to_owned()]);
        let configs =
            block_on(client.describe_configs(ConfigResourceType::Group, &["typed-share"], &keys, READ_OPTIONS));
        let entry = configs.unwrap().remove("typed-share").unwrap().unwrap().remove(RESET_KEY).unwrap();
        (entry.value, entry.is_override)
    };
    wait_until_equal(get_reset_config, ("earliest".to_owned(), true));

    let (tools, sandbox) = (&environment.tools, &environment.sandbox);
    let servers = environment.kafka.addresses(Listener::Plaintext).join(",");
    let share_class = tools.get_tool_class("consumer.ConsoleShareConsumer");
    let mut share_consumer = tools.build_kafka_command(FAST_STARTUP_OPTIONS, &share_class);
    share_consumer.args(["--bootstrap-server", &servers, "--group", "typed-share", "--topic", TOPIC]);
    share_consumer.args(["--formatter-property", "print.offset=true"]);

    let properties =
        sandbox.write("streams.properties", format!("bootstrap.servers={servers}\ngroup.protocol=streams\n"))?;
    let source =
        weir_e2e::repository::get_repository_path("examples/java/src/main/java/com/example/orders/OrderTotals.java");
    let tmpdir_option = format!("-Djava.io.tmpdir={}", sandbox.data_directory.display());
    let mut streams =
        tools.build_kafka_command(&[FAST_STARTUP_OPTIONS, &[&tmpdir_option]].concat(), &source.to_string_lossy());
    streams.arg(properties).args(["typed-streams", TOPIC, "orders.totals"]);
    Ok(vec![sandbox.spawn("share-consumer", &mut share_consumer)?, sandbox.spawn("streams-member", &mut streams)?])
}
