//! `status.findings`, and `weir status`.

use crate::environment::*;

#[test]
fn status_lists_every_finding_the_pending_tokens_and_the_lag() -> Result<()> {
    let environment = TestEnvironment::new();
    let stream = environment.apply_example_stream(json!({}));
    stream.wait_until_ready()?;
    let run_status = |arguments: &[&str]| environment.run_cli(&[&["status", "-n", "orders"], arguments].concat(), "");
    assert_contains_all(&run_status(&[]).into_stdout()?, &["EventStream orders/confirmed", "Reconciled", GROUP]);

    let build_acl =
        |index| build_allow_acl(&format!("stranger-{index}"), AclOperation::Read, ResourcePattern::topic(TOPIC));
    environment.admin.apply_changes((0..12).map(build_acl).map(Change::CreateAcl))?;
    environment.produce_aged_record(TOPIC, 0);
    wait_for_held_change(&environment.apply_example_stream(json!({"partitions": 2})));
    let count_findings =
        |reason: &str| list_findings(&stream).iter().filter(|finding| finding["reason"] == reason).count();
    wait_until_equal(|| ["ForeignAcl", "ChangeHeld"].map(count_findings), [12, 1]);

    let output = run_status(&[TOPIC]);
    assert_contains_all(&output.stdout, &["stranger-11", "'weir.dev/confirm=partitions:1->2'"]);
    assert!(output.into_stdout().is_err(), "the exit code must show that an object isn't Ready");
    let report: Value = serde_json::from_str(&run_status(&["confirmed", "-o", "json"]).stdout)?;
    assert_eq!(report[0]["confirmations"], json!(["partitions:1->2"]));
    assert_eq!(report[0]["lag"][0], json!({"group": GROUP, "topic": TOPIC, "records": 1, "exact": true}));
    assert_contains_all(&run_status(&["missing"]).stderr, &["there is no stream", "use -n or -A"]);

    stream.confirm("partition:1->2")?;
    assert_contains_all(
        &environment.wait_for_event(&stream, "ConfirmationIgnored"),
        &["partition:1->2", "partitions:1->2"],
    );
    Ok(())
}
