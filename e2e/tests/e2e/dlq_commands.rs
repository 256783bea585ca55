//! The commands `weir dlq list` and `weir dlq show`.

use crate::environment::*;

const DLQ_TOPIC: &str = RETRY_CHAIN_TOPICS[2];

#[test]
fn dlq_commands_count_and_escape_records_and_commit_no_offsets() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"deadLetterReaders": ["User:stranger"]}));
    environment.apply_example_stream(json!({"partitions": 2})).wait_until_ready()?;
    // As on an adopted DLQ, `message.timestamp.type=CreateTime` keeps each record's producer timestamp.
    environment.apply_example_stream(json!({"partitions": 2, "retry": {"keepSettings": true}})).wait_until_ready()?;
    let config = [("message.timestamp.type".to_owned(), Some("CreateTime".to_owned()))].into();
    environment.admin.apply_changes([Change::AlterTopicConfigs { topic: DLQ_TOPIC.to_owned(), config }])?;
    assert_contains_all(&environment.run_cli(&["dlq", "list"], "").into_stdout()?, &["No dead letters in 1 queue"]);
    let old_record = KafkaRecord {
        timestamp_ms: Some(jiff::Timestamp::now().as_millisecond() - 3 * 86_400_000),
        ..build_example_dead_letter(0, 0, "java.io.EOFException")
    };
    environment.produce_records(
        DLQ_TOPIC,
        [old_record].into_iter().chain(
            (1..30).map(|number| build_example_dead_letter(number, number as i32 % 2, "java.net.ConnectException")),
        ),
    );
    let record_with_control_characters = KafkaRecord {
        value: Some(b"\x1b[2J\xff\x00\xe2\x80\xae".to_vec()),
        headers: vec![("a\nb".to_owned(), None)],
        ..KafkaRecord::default()
    };
    environment.produce_records(DLQ_TOPIC, [record_with_control_characters]);

    let list_output = environment.run_cli(&["dlq", "list"], "").into_stdout()?;
    let row =
        Vec::from_iter(list_output.lines().nth(1).unwrap().split("   ").map(str::trim).filter(|cell| !cell.is_empty()));
    assert_eq!(
        [row[0], row[1], row[2], row[3], row[5]],
        [DLQ_TOPIC, GROUP, "31", "3d", "29 ConnectException, 1 EOFException, 1 unknown"]
    );
    assert_contains_all(
        &environment.run_cli(&["dlq", "list", "--sample=2"], "").into_stdout()?,
        &["   3d   ", "(of the newest 4)"],
    );

    let show_output = environment.run_cli(&["dlq", "show", TOPIC, "--limit=2"], "").into_stdout()?;
    assert_contains_all(
        &show_output,
        &[
            r"\u{1b}[2J\xff\0\u{202e}",
            r"a\nb: (null)",
            "cause       java.net.ConnectException",
            "attempts    3",
            "2 of 31",
        ],
    );
    assert!(!show_output.contains(|character: char| character.is_control() && character != '\n'));
    let matches: Value = serde_json::from_str(
        &environment.run_cli(&["dlq", "show", DLQ_TOPIC, "--error-contains=EOF", "-o=json"], "").into_stdout()?,
    )?;
    assert_eq!((matches.as_array().unwrap().len(), &matches[0]["key"]), (1, &json!("0")));

    // A principal in `deadLetterReaders` can read the DLQ, but not the ledger.
    let run_as_dead_letter_reader = |args: &[&str]| {
        environment
            .run_cli(&[args, &["--kafka-config", &environment.write_kafka_config("stranger")]].concat(), "")
            .into_stdout()
    };
    assert_contains_all(&run_as_dead_letter_reader(&["dlq", "list"])?, &[DLQ_TOPIC, "29 ConnectException"]);
    assert_contains_all(&run_as_dead_letter_reader(&["dlq", "show", TOPIC, "--show-pii"])?, &["orderId"]);
    assert_contains_all(
        &run_as_dead_letter_reader(&["dlq", "show", TOPIC, "--group", GROUP]).unwrap_err().to_string(),
        &["pass one of these DLQ topics instead", DLQ_TOPIC],
    );
    assert_contains_all(&run_as_dead_letter_reader(&["dlq", "list", "order."]).unwrap_err().to_string(), &["no DLQ"]);
    assert!(!run_as_dead_letter_reader(&["dlq", "show", TOPIC])?.contains("orderId"));
    assert_eq!(
        environment
            .kafka
            .run_tool("consumer.group.ConsumerGroupCommand", &["--list"])?
            .lines()
            .find(|line| *line == "weir"),
        None
    );
    Ok(())
}

#[test]
fn records_of_a_pii_stream_are_redacted_without_show_pii() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({"pii": true})).wait_until_ready()?;
    environment.produce_records(
        DLQ_TOPIC,
        [
            build_example_dead_letter(4711, 0, "java.net.ConnectException"),
            build_example_dead_letter(4712, 0, "unknown customer ada@example.com"),
        ],
    );
    for args in [
        &["dlq", "list"][..],
        &["dlq", "show", TOPIC, "--full"],
        &["dlq", "show", DLQ_TOPIC, "-o=json"],
        &["dlq", "list", "-o=json"],
    ] {
        let show_output = environment.run_cli(args, "").into_stdout()?;
        assert!(
            show_output.contains("ConnectException")
                && !["ada@", "\"471", " 471", "00f067"].iter().any(|pii_fragment| show_output.contains(pii_fragment)),
            "{show_output}"
        );
    }
    assert_contains_all(
        &environment.run_cli(&["dlq", "show", TOPIC, "--show-pii"], "").into_stdout()?,
        &["ada@example.com", "4711", "traceparent"],
    );
    Ok(())
}
