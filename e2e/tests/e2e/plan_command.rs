//! `weir plan`.

use crate::environment::*;

fn render_stream_manifest(overrides: Value) -> String {
    render_manifest("EventStream", "orders", "confirmed", &merge_fields(&build_example_spec(), overrides))
}

/// Returns the topics, the ACLs and the ledger's record count.
fn snapshot_kafka_state(environment: &TestEnvironment) -> (Vec<String>, std::collections::BTreeSet<String>, i64) {
    (environment.list_topics(), environment.list_acls(), environment.admin.count_written_records(LEDGER).unwrap())
}

#[test]
fn plan_writes_nothing_and_matches_the_changes_that_the_operator_applies() -> Result<()> {
    let environment = TestEnvironment::with_cluster(json!({"gracePeriod": "0s"}));
    let subscription = json!({"topic": TOPIC, "serviceAccount": "exporter", "group": EXPORTER_GROUP});
    let subscription = render_manifest("EventSubscription", "analytics", "export", &subscription);
    let render_account = |password_version: i64| {
        render_manifest(
            "KafkaAccount",
            "analytics",
            "exporter",
            &json!({"serviceAccount": "exporter", "passwordVersion": password_version}),
        )
    };
    let paid = render_manifest(
        "EventStream",
        "orders",
        "paid",
        &merge_fields(&build_example_spec(), json!({"topic": "orders.paid", "deletionPolicy": "Delete"})),
    );
    environment.apply_account("analytics", "exporter", json!({})).wait_until_ready()?;
    let with_subscriber = json!({"subscribers": ["analytics"]});
    let commits = [
        [subscription.clone(), render_stream_manifest(with_subscriber.clone()), paid.clone(), render_account(1)].concat(),
        [
            subscription.clone(),
            render_stream_manifest(merge_fields(
                &with_subscriber,
                json!({"partitions": 2, "retention": "9d", "consumers": [build_billing_consumer(), build_mail_consumer()]}),
            )),
            paid,
            render_account(2),
        ]
        .concat(),
        // The group ACLs are kept for the other stream, and the subscription is not in this commit.
        render_stream_manifest(json!({"partitions": 2, "retention": "9d", "producers": null})),
    ];
    let mut base = String::new();
    for commit in commits {
        let (initial_state, base_directory) = (
            snapshot_kafka_state(&environment),
            environment.create_directory(
                "base",
                &[("all.yaml", &base.replace(&subscription, "").replace(&render_account(2), ""))],
            ),
        );
        let planned = environment
            .run_cli(&["plan", "-f", "-", "--base", &base_directory, "-o", "json"], &commit)
            .into_stdout()?;
        assert_eq!(snapshot_kafka_state(&environment), initial_state);
        let objects = serde_json::from_str::<Value>(&planned)?["objects"].take();
        let planned = objects.as_array().unwrap().iter().flat_map(|object| object["changes"].as_array().unwrap());
        let planned = std::collections::BTreeSet::from_iter(planned.map(|change| change.as_str().unwrap().to_owned()));

        let applied = environment.capture_changes(|| {
            // Apply one document at a time: the order can determine which object creates a shared ACL, and how often a
            // retry chain changes.
            for document in commit.split("---\n").skip(1) {
                environment.kube.apply_server_side(document).unwrap().into_stdout().unwrap();
            }
            if !commit.contains("orders.paid") {
                environment.kube.stream("orders", "paid").delete().unwrap();
                // A deletion takes several batches, which a sweep doesn't wait for.
                wait_until_equal(
                    || environment.list_topics().iter().any(|topic| topic.starts_with("orders.paid")),
                    false,
                );
            }
            environment.wait_for_sweeps();
        });
        assert!(planned.len() > 15, "{planned:?}");
        assert_eq!(Vec::from_iter(planned), applied);
        assert_contains_all(&environment.run_cli(&["plan", "-f", "-"], &commit).into_stdout()?, &["No change"]);
        base = commit;
    }
    Ok(())
}

#[test]
fn plan_shows_held_changes_revoked_access_and_deletions() -> Result<()> {
    let environment = TestEnvironment::new();
    environment
        .apply_example_stream(json!({"consumers": [build_billing_consumer(), build_mail_consumer()]}))
        .wait_until_ready()?;
    environment.apply_stream("orders", "paid", json!({"topic": "orders.paid"})).wait_until_ready()?;
    for age_days in [5, 3, 0] {
        environment.produce_aged_record(TOPIC, age_days);
    }
    let base = environment.create_directory(
        "base",
        &[("all.yaml", &environment.run_kubectl(&["get", "eventstreams", "-A", "-o", "yaml"]))],
    );
    let updated_manifest = render_stream_manifest(json!({"retention": "1d", "partitions": 2}));
    let output = environment.run_cli(&["plan", "-f", "-", "--base", &base], &updated_manifest);
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert_contains_all(
        &output.stdout,
        &[
            "~ EventStream orders/confirmed: change; HELD",
            "would delete 2 records of orders.confirmed (the group billing-service-invoices has 3 unread records",
            "orders.confirmed from 1 to 2 changes the key-to-partition mapping",
            "add the annotation weir.dev/confirm: \"partitions:1->2,retention:7d->1d\"",
            "#   User:mail.mail-service loses access to orders.confirmed,",
            "-   User:mail.mail-service may Read on topic orders.confirmed\n",
            "- EventStream orders/paid: delete",
            "User:orders.order-service then loses access to orders.paid",
            "1 to change, 1 to delete, 1 held.",
        ],
    );
    let confirmed = updated_manifest
        .replace("\"name\":", "\"annotations\":{\"weir.dev/confirm\":\"partitions:1->2,retention:7d->1d\"},\"name\":");
    let markdown = environment.run_cli(&["plan", "-f", "-", "-o", "markdown"], &confirmed).into_stdout()?;
    assert_contains_all(
        &markdown,
        &[
            "```diff\n",
            "#   Confirmed: reducing the retention from 7d to 1d",
            "~   topic orders.confirmed: retention.ms 7d -> 1d",
        ],
    );

    for (overrides, expected) in [
        (json!({"key": "```\n# x", "partitions": 0}), "out of range"),
        (json!({"key": null}), "R-KFK-PROD-2"),
        (json!({"topic": "orders.moved"}), "can't be edited"),
    ] {
        let output = environment.run_cli(&["plan", "-f", "-"], &render_stream_manifest(overrides));
        assert!(output.code != Some(0) && (output.stdout + &output.stderr).contains(expected), "{expected}");
    }
    Ok(())
}

#[test]
fn plan_runs_with_a_read_only_principal_and_without_kubernetes() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.produce_aged_record(TOPIC, 3);
    let acls =
        crate::permissions::read_documented_acls("docs/gitops.md", "### The rights that `plan` needs", "stranger");
    environment.admin.apply_changes(acls.into_iter().map(Change::CreateAcl))?;
    let run_plan = |input: &str| {
        environment.run_cli(&["plan", "-f", "-", "--kafka-config", &environment.write_kafka_config("stranger")], input)
    };
    let updated_manifest = render_stream_manifest(json!({"retention": "1d", "retry": {"delays": ["2m", "10m"]}}));
    assert_contains_all(&run_plan(&updated_manifest).stderr, &["add the KafkaCluster default"]);
    let output = run_plan(
        &(render_manifest("KafkaCluster", "", "default", &environment.build_production_cluster()) + &updated_manifest),
    );
    assert_contains_all(
        &output.stdout,
        &["retention:7d->1d", "+   topic orders.confirmed.retry-2m", "1 to change, 1 held."],
    );
    Ok(())
}
