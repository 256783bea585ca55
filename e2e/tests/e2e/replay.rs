//! DeadLetterReplay: filters, authorization, confirmations and exactly-once delivery.

use weir_e2e::clients::{OpenTransaction, build_dead_letter};

use crate::environment::*;

const DLQ_TOPIC: &str = RETRY_CHAIN_TOPICS[2];
const CONNECT_EXCEPTION: &str = "java.net.ConnectException";

/// Waits until `replay` has completed, and returns its status.
fn wait_for_completion(replay: &ObjectHandle) -> Result<Value> {
    replay.wait_for_condition("Ready", "Replayed").and_then(|_| Ok(replay.get()?["status"].take()))
}

/// Waits until `topic` has at least `min_count` committed records, and returns their keys as sorted numbers.
fn wait_for_record_numbers(environment: &TestEnvironment, topic: &str, min_count: usize) -> Vec<usize> {
    let read_records = || {
        let records = environment.admin.read_records(topic)?;
        ensure!(records.len() >= min_count, "expected at least {min_count} records in {topic}, got {}", records.len());
        Ok(records)
    };
    let mut numbers: Vec<usize> = wait_until(read_records)
        .unwrap()
        .iter()
        .map(|record| std::str::from_utf8(record.key.as_ref().unwrap()).unwrap().parse().unwrap())
        .collect();
    numbers.sort_unstable();
    numbers
}

/// Produces `earlier` and then `later` to the DLQ. Returns a timestamp that is after the log append time of `earlier`,
/// and not after that of `later`.
fn produce_in_two_batches(
    environment: &TestEnvironment,
    earlier: &[KafkaRecord],
    later: &[KafkaRecord],
) -> Result<String> {
    let get_millis = || jiff::Timestamp::now().as_millisecond();
    environment.produce_records(DLQ_TOPIC, earlier.to_vec());
    let boundary = get_millis() + 1;
    wait_until_equal(|| get_millis() >= boundary, true);
    environment.produce_records(DLQ_TOPIC, later.to_vec());
    Ok(jiff::Timestamp::from_millisecond(boundary)?.to_string())
}

#[test]
fn replay_sends_matching_records_once_and_repeating_them_requires_confirmation() -> Result<()> {
    let environment = crate::permissions::start_with_operator_acls(crate::permissions::read_documented_operator_acls());
    environment.apply_example_stream(json!({"partitions": 2})).wait_until_ready()?;
    let get_exception = |number: usize| if number < 6 { CONNECT_EXCEPTION } else { "java.lang.NullPointerException" };
    // `spec.from` is compared with the log append time, not with these producer timestamps.
    let build_record = |number: usize| KafkaRecord {
        timestamp_ms: Some(jiff::Timestamp::now().as_millisecond() - (10 - number as i64) * 3_600_000),
        ..build_example_dead_letter(number, number as i32 % 2, get_exception(number))
    };
    let records = Vec::from_iter((0..10).map(build_record).map(|record| KafkaRecord {
        value: record.value.clone().filter(|_| record.key != Some(b"1".into())),
        ..record
    }));
    let from = produce_in_two_batches(&environment, &records[..1], &records[1..])?;

    let dry_run_status = wait_for_completion(&environment.apply_replay("billing", "look", json!({"dryRun": true})))?;
    assert_eq!(
        dry_run_status["errors"],
        json!([{"class": CONNECT_EXCEPTION, "records": 6}, {"class": "java.lang.NullPointerException", "records": 4}])
    );
    assert_eq!(environment.admin.count_written_records(RETRY_CHAIN_TOPICS[0])?, 0);

    let spec = json!({"errorContains": "ConnectException", "from": from});
    let first = environment.apply_replay("billing", "first", spec.clone());
    assert_eq!(
        (&wait_for_completion(&first)?["records"], wait_for_record_numbers(&environment, RETRY_CHAIN_TOPICS[0], 5)),
        (&json!(5), vec![1, 2, 3, 4, 5])
    );
    let replayed_record = environment
        .admin
        .read_records(RETRY_CHAIN_TOPICS[0])?
        .into_iter()
        .find(|record| record.key == records[1].key)
        .unwrap();
    let header_names = Vec::from_iter(replayed_record.headers.iter().map(|(name, _)| name.as_str()));
    assert_eq!(
        header_names,
        ["traceparent", "kafka_original-topic", "kafka_original-partition", "weir-replay", "weir-replay-source"]
    );
    assert_eq!(
        (replayed_record.partition, &replayed_record.value, &replayed_record.headers[0]),
        (1, &None, &records[1].headers[0])
    );
    assert_contains_all(&first.apply(&json!({"topic": TOPIC})).err().unwrap().to_string(), &["is immutable"]);

    // The end offsets are fixed when the replay starts, and a recreated object with the same name and spec is the same
    // replay.
    environment.produce_records(DLQ_TOPIC, [build_example_dead_letter(10, 0, CONNECT_EXCEPTION)]);
    first.delete()?;
    assert_eq!(wait_for_completion(&environment.apply_replay("billing", "first", spec))?["records"], 5);

    let second = environment.apply_replay("orders", "second", json!({"group": null}));
    let held_message = second.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_contains_all(&held_message, &["5 records", "billing/first", "replayed:again"]);
    assert_eq!(wait_for_completion(second.confirm(extract_confirmation_token(&held_message)?)?)?["replayedBefore"], 5);
    assert_eq!(wait_for_record_numbers(&environment, RETRY_CHAIN_TOPICS[0], 11), Vec::from_iter(0..=10));

    let repeated = environment.apply_replay("orders", "again", json!({"target": "Main", "maxRecords": 3}));
    repeated.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_eq!(
        (
            &wait_for_completion(repeated.confirm("replayed:again")?)?["records"],
            wait_for_record_numbers(&environment, TOPIC, 3).len()
        ),
        (&json!(3), 3)
    );
    assert_eq!(wait_for_record_numbers(&environment, DLQ_TOPIC, 11).len(), 11, "a replay must not delete dead letters");
    Ok(())
}

#[test]
fn only_the_group_namespace_and_the_stream_namespace_may_replay() -> Result<()> {
    let environment = TestEnvironment::new();
    let message_without_stream =
        environment.apply_replay("analytics", "theirs", json!({})).wait_for_condition("Reconciling", "NotPermitted")?;
    environment.apply_example_stream(json!({"subscribers": ["analytics"]})).wait_until_ready()?;
    environment.produce_records(DLQ_TOPIC, [build_example_dead_letter(1, 0, CONNECT_EXCEPTION)]);
    assert_eq!(
        environment.apply_replay("analytics", "later", json!({})).wait_for_condition("Reconciling", "NotPermitted")?,
        message_without_stream
    );
    assert_contains_all(
        &environment
            .apply_replay("billing", "main", json!({"target": "Main"}))
            .wait_for_condition("Stalled", "NotPermitted")?,
        &["the stream's namespace"],
    );
    assert_contains_all(
        &environment
            .apply_replay("billing", "when", json!({"from": "yesterday"}))
            .wait_for_condition("Stalled", "StandardViolated")?,
        &["spec.from"],
    );
    environment
        .apply_replay("billing", "where", json!({"cluster": "other"}))
        .wait_for_condition("Reconciling", "ClusterNotReady")?;

    environment.apply_subscription(json!({})).wait_until_ready()?;
    environment.produce_records(
        "orders.confirmed.exporter-warehouse.dlq",
        [build_example_dead_letter(2, 0, CONNECT_EXCEPTION)],
    );
    wait_for_completion(&environment.apply_replay("analytics", "own", json!({"group": null})))?;
    assert_eq!(wait_for_record_numbers(&environment, "orders.confirmed.exporter-warehouse.retry-1m", 1), [2]);
    assert_eq!(
        [TOPIC, RETRY_CHAIN_TOPICS[0]].map(|topic| environment.admin.count_written_records(topic).unwrap()),
        [0, 0]
    );
    Ok(())
}

#[test]
fn replay_of_100_000_records_is_exactly_once_across_crashes_and_recreation() -> Result<()> {
    const RECORD_COUNT: usize = 100_000;
    let mut environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"partitions": 3})).wait_until_ready()?;
    environment.produce_records(
        DLQ_TOPIC,
        (0..RECORD_COUNT).map(|number| build_example_dead_letter(number, number as i32 % 3, CONNECT_EXCEPTION)),
    );
    let spec = json!({"recordsPerSecond": 10_000});
    let replay = environment.apply_replay("billing", "all", spec.clone());
    let wait_for_progress = |environment: &TestEnvironment, record_count: i64| {
        wait_until_equal(
            || environment.admin.count_written_records(RETRY_CHAIN_TOPICS[0]).unwrap() > record_count,
            true,
        )
    };
    for record_count in [10_000, 30_000] {
        wait_for_progress(&environment, record_count);
        environment.kill_weir();
        environment.start_weir(&[]);
    }
    wait_for_progress(&environment, 50_000);
    assert_contains_all(replay.get()?["status"]["progress"].as_str().unwrap(), &["%"]);
    replay.delete()?;
    environment.wait_for_sweeps();
    let sent_count = environment.admin.count_written_records(RETRY_CHAIN_TOPICS[0])?;
    environment.wait_for_sweeps();
    assert!(
        sent_count == environment.admin.count_written_records(RETRY_CHAIN_TOPICS[0])?
            && wait_for_record_numbers(&environment, RETRY_CHAIN_TOPICS[0], 0).len() < RECORD_COUNT,
        "deleting the DeadLetterReplay must stop the replay"
    );

    assert_eq!(wait_for_completion(&environment.apply_replay("billing", "all", spec))?["records"], RECORD_COUNT);
    assert!(wait_for_record_numbers(&environment, RETRY_CHAIN_TOPICS[0], RECORD_COUNT).into_iter().eq(0..RECORD_COUNT));
    Ok(())
}

#[test]
fn replay_to_a_compacted_topic_requires_confirmation() -> Result<()> {
    let environment = TestEnvironment::new();
    environment
        .apply_example_stream(json!({"type": "State", "retention": null, "retry": {"delays": []}}))
        .wait_until_ready()?;
    let end_time = produce_in_two_batches(
        &environment,
        &[build_example_dead_letter(3, 0, CONNECT_EXCEPTION)],
        &[build_example_dead_letter(1, 0, CONNECT_EXCEPTION)],
    )?;
    let replay = environment.apply_replay("orders", "old", json!({"target": "Main", "until": end_time}));
    let held_message = replay.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_eq!(environment.admin.count_written_records(TOPIC)?, 0);
    assert_eq!(
        (
            &wait_for_completion(replay.confirm(extract_confirmation_token(&held_message)?)?)?["records"],
            wait_for_record_numbers(&environment, TOPIC, 1)
        ),
        (&json!(1), vec![3])
    );
    Ok(())
}

#[test]
fn record_rejected_by_the_target_topic_stalls_only_its_replay() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"config": {"max.message.bytes": 2_000}})).wait_until_ready()?;
    let oversized_record = KafkaRecord {
        value: Some(Vec::from_iter((0..50_000).map(|_| rand::random::<u8>()))),
        ..build_example_dead_letter(2, 0, "Large")
    };
    environment.produce_records(DLQ_TOPIC, [oversized_record]);
    environment
        .produce_records(DLQ_TOPIC, (10..200).map(|number| build_example_dead_letter(number, 0, CONNECT_EXCEPTION)));
    let large = environment.apply_replay("orders", "large", json!({"target": "Main", "errorContains": "Large"}));
    assert_contains_all(
        &large.wait_for_condition("Stalled", "KafkaRefused")?,
        &["can't write to orders.confirmed", "too large"],
    );
    wait_for_completion(&environment.apply_replay(
        "orders",
        "small",
        json!({"target": "Main", "errorContains": "Connect"}),
    ))?;
    assert_eq!(wait_for_record_numbers(&environment, TOPIC, 190), Vec::from_iter(10..200));
    Ok(())
}

#[test]
fn replay_waits_for_an_open_transaction_and_then_sends_every_record() -> Result<()> {
    let mut environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment
        .produce_records(DLQ_TOPIC, (0..10).map(|number| build_example_dead_letter(number, 0, CONNECT_EXCEPTION)));
    let committed = OpenTransaction::begin(&environment.kafka.superuser_connection(), DLQ_TOPIC, "10")?;
    let aborted = OpenTransaction::begin(&environment.kafka.superuser_connection(), DLQ_TOPIC, "999")?;
    environment
        .produce_records(DLQ_TOPIC, (11..100).map(|number| build_example_dead_letter(number, 0, CONNECT_EXCEPTION)));

    let show_output = environment.run_cli(&["dlq", "show", DLQ_TOPIC, "--limit=3"], "");
    assert_contains_all(&show_output.stderr, &["91 records", "open transaction"]);
    assert_contains_all(&show_output.into_stdout()?, &["offset 9", "3 of at most 101"]);
    assert_contains_all(
        &environment.run_cli(&["dlq", "list"], "").into_stdout()?,
        &["10 ConnectException", "91 behind an open transaction"],
    );

    let replays = [
        environment.apply_replay("billing", "dry", json!({"dryRun": true})),
        environment.apply_replay("billing", "all", json!({})),
    ];
    let wait_for_offset = |offset: i64| {
        let expected = format!("the last stable offset is {offset}, and the replay ends at 101");
        wait_until_equal(
            || {
                replays
                    .iter()
                    .all(|replay| replay.wait_for_condition("Reconciling", "Replaying").unwrap().ends_with(&expected))
            },
            true,
        );
    };
    wait_for_offset(10);
    committed.commit()?;
    wait_for_offset(11);
    // The end offset stays as it was when the replay started, even across a restart.
    environment.produce_records(DLQ_TOPIC, [build_example_dead_letter(100, 0, CONNECT_EXCEPTION)]);
    replays[0].delete()?;
    environment.restart_weir();
    aborted.abort()?;
    assert_eq!(wait_for_completion(&replays[1])?["records"], 100);
    assert_eq!(wait_for_record_numbers(&environment, RETRY_CHAIN_TOPICS[0], 100), Vec::from_iter(0..100));
    Ok(())
}

#[test]
fn dead_letter_of_another_topic_is_skipped_counted_and_redacted() -> Result<()> {
    const PII_TOPIC: &str = "orders.paid";
    const STREAMS_DLQ_TOPIC: &str = "orders.confirmed.totals-app.dlq";
    let environment = TestEnvironment::with_cluster(json!({"environment": "Development"}));
    let consumers = json!([{"serviceAccount": "totals", "group": "totals-app", "streamsApplication": true}]);
    environment.apply_example_stream(json!({"consumers": consumers})).wait_until_ready()?;
    environment
        .apply_stream("orders", "paid", json!({"topic": PII_TOPIC, "pii": true, "consumers": consumers}))
        .wait_until_ready()?;
    let build_record = |number: usize, original_topic: &str, text: &str| KafkaRecord {
        key: Some(number.to_string().into()),
        value: Some(text.into()),
        headers: [("exception", "java.lang.IllegalStateException"), ("message", text), ("topic", original_topic)]
            .map(|(name, value)| (format!("__streams.errors.{name}"), Some(value.into())))
            .into(),
        ..KafkaRecord::default()
    };
    let undeclared = build_dead_letter("totals-app-by-customer-repartition", 3, 0, CONNECT_EXCEPTION);
    environment.produce_records(
        STREAMS_DLQ_TOPIC,
        [build_record(1, TOPIC, "public"), build_record(2, PII_TOPIC, "ada@example.com"), undeclared],
    );

    let show_output = environment.run_cli(&["dlq", "show", STREAMS_DLQ_TOPIC, "--full"], "").into_stdout()?;
    assert!(show_output.contains("public") && !show_output.contains("ada@"), "{show_output}");
    assert_contains_all(
        &environment.run_cli(&["dlq", "show", STREAMS_DLQ_TOPIC, "--show-pii"], "").into_stdout()?,
        &["ada@example.com"],
    );

    let spec = json!({"group": "totals-app", "target": "Main"});
    let search = merge_fields(&spec, json!({"dryRun": true, "errorContains": "ada@"}));
    for (name, spec, record_count) in [("search", search, 0), ("all", spec, 1)] {
        let replay = environment.apply_replay("orders", name, spec);
        let status = wait_for_completion(&replay)?;
        assert_eq!([&status["records"], &status["skippedOtherTopic"]], [record_count, 2]);
        assert_contains_all(&replay.wait_for_condition("Ready", "Replayed")?, &["skipped 2 records"]);
    }
    assert_eq!(wait_for_record_numbers(&environment, TOPIC, 1), [1]);
    Ok(())
}

#[test]
fn new_group_cannot_replay_or_search_a_dlq_until_the_chain_transfer_is_confirmed() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment
        .produce_records(DLQ_TOPIC, (0..9).map(|number| build_example_dead_letter(number, 0, CONNECT_EXCEPTION)));
    let consumer = json!({"serviceAccount": "exporter", "namespace": "analytics", "group": EXPORTER_GROUP});
    let stream = environment.apply_example_stream(json!({"consumers": [consumer]}));
    let confirmation = wait_for_held_change(&stream);

    let search = environment.apply_replay(
        "analytics",
        "search",
        json!({"group": null, "dryRun": true, "errorContains": "ada@"}),
    );
    let replay = environment.apply_replay("analytics", "all", json!({"group": EXPORTER_GROUP}));
    for object in [&search, &replay] {
        assert_contains_all(&object.wait_for_condition("Ready", "NotPermitted")?, &["must first confirm its transfer"]);
        assert_eq!(object.get()?["status"]["records"], Value::Null);
    }
    assert_eq!(environment.admin.count_written_records(RETRY_CHAIN_TOPICS[0])?, 0);
    stream.confirm(&confirmation)?.wait_until_ready()?;
    assert_eq!(wait_for_completion(&replay)?["records"], 9);
    Ok(())
}
