//! Leader election: only the holder of the Lease writes.

use crate::environment::*;

fn get_lease_holder(environment: &TestEnvironment) -> String {
    environment.run_kubectl(&["get", "lease", "weir", "-n", "weir", "-o", "jsonpath={.spec.holderIdentity}"])
}

#[test]
fn standby_writes_nothing_and_takes_over_when_the_leader_stops() -> Result<()> {
    let mut environment = TestEnvironment::new();
    let standby_metrics = MetricsEndpoint::new();
    let standby = environment.spawn_weir(&standby_metrics.arguments());
    standby_metrics.wait_until_ledger_loaded();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.run_kubectl(&["delete", "lease", "weir", "-n", "weir"]);
    wait_until(|| environment.kube.get("/apis/coordination.k8s.io/v1/namespaces/weir/leases/weir"))?;
    assert_eq!(
        standby.count_log_lines("done: ")
            + standby.count_log_lines("reason=")
            + standby.count_log_lines(LEADER_ELECTED_LOG),
        0
    );

    standby.process.send_signal(Signal::SIGSTOP)?;
    environment.stop_weir();
    assert_eq!(
        get_lease_holder(&environment),
        "",
        "SIGTERM must release the Lease, so that the standby need not wait for it to expire"
    );
    standby.process.send_signal(Signal::SIGCONT)?;
    environment.weir = Some(standby);
    environment.apply_example_stream(json!({"producers": null})).wait_until_ready()?;
    assert_eq!(environment.list_applied_changes().len(), 1);
    Ok(())
}

#[test]
fn paused_leader_writes_nothing_when_it_resumes_after_a_failover() -> Result<()> {
    let (mut environment, old_leader_metrics) = TestEnvironment::with_metrics();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    environment.wait_for_sweeps();
    let old_leader = environment.weir.take().unwrap();
    old_leader.process.send_signal(Signal::SIGSTOP)?;
    let change_count = old_leader.count_log_lines("done: ");
    environment.start_weir(&[]);
    // To the paused replica, this update will look like drift.
    environment.apply_example_stream(json!({"producers": null, "retention": "9d"})).wait_until_ready()?;
    let ledger_record_count = environment.admin.count_written_records(LEDGER)?;

    old_leader.process.send_signal(Signal::SIGCONT)?;
    old_leader_metrics.wait_for_sample("weir_leader", 0.0);
    environment.wait_for_sweeps();
    assert_eq!(
        (
            old_leader.count_log_lines("done: "),
            environment.admin.count_written_records(LEDGER)?,
            environment.list_acls().len()
        ),
        (change_count, ledger_record_count, 11)
    );
    assert_eq!(old_leader.count_log_lines(LEADER_ELECTED_LOG), 1);
    Ok(())
}
