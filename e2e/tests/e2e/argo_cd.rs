//! GitOps with a real Argo CD: health checks, sync status and pruning.

use std::process::Command;

use weir_e2e::process::run_for_stdout;

use crate::environment::*;

const APPLICATION_PATH: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/orders-streams";

/// A local Git repository that the Argo CD Application syncs from.
struct GitRepository<'a> {
    environment: &'a TestEnvironment,
    directory: String,
}

impl GitRepository<'_> {
    fn run_git(&self, args: &[&str]) -> Result<String> {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
        run_for_stdout(Command::new("git").current_dir(&self.directory).args(identity).args(args))
    }

    /// Commits the example stream with `overrides`, or removes it if that is `None`. A second stream is always present.
    fn commit_streams(&self, overrides: Option<Value>) -> Result<()> {
        let audit_spec = json!({"topic": "orders.audit", "type": "Technical", "partitions": 1});
        let stream = overrides.map(|overrides| {
            render_manifest("EventStream", "orders", "confirmed", &merge_fields(&build_example_spec(), overrides))
        });
        let text = render_manifest("EventStream", "orders", "audit", &audit_spec) + &stream.unwrap_or_default();
        std::fs::write(format!("{}/manifests/streams.yaml", self.directory), text)?;
        self.run_git(&["add", "."]).and_then(|_| self.run_git(&["commit", "--message=Edit"])).map(drop)
    }

    /// Requests a refresh, and waits until Argo CD has synced the last commit and reports `health`.
    fn wait_for_health(&self, health: &str) -> Result<()> {
        let revision = self.run_git(&["rev-parse", "HEAD"])?;
        self.environment.run_kubectl(&[
            "annotate",
            "--overwrite",
            "-n=argocd",
            "application/orders-streams",
            "argocd.argoproj.io/refresh=normal",
        ]);
        wait_until(|| {
            let application = self.environment.kube.get(APPLICATION_PATH)?;
            let status = &application["status"];
            let is_synced = status["sync"]["revision"] == revision.trim() && status["sync"]["status"] == "Synced";
            let is_refreshed = application["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null();
            ensure!(
                is_synced && is_refreshed && status["health"]["status"] == health,
                "expected Synced and {health}, got {status}"
            );
            Ok(())
        })
    }
}

#[test]
fn argo_cd_reports_health_and_a_reverted_prune_does_not_interrupt_clients() -> Result<()> {
    let mut environment = TestEnvironment::without_operator();
    let _argo = weir_e2e::stack::argo::start(&environment)?;
    environment.apply_cluster(json!({}));
    let directory = environment.create_directory("repository", &[("manifests/streams.yaml", "")]);
    let repository = GitRepository { environment: &environment, directory: directory.clone() };
    repository.run_git(&["init", "--initial-branch=main"]).and_then(|_| repository.commit_streams(Some(json!({}))))?;
    let application = read_example_file("argocd/streams.yaml")
        .replace("https://git.example.com/orders/streams.git", &format!("file://{directory}"));
    environment.kube.apply(&application)?.into_stdout()?;
    repository.wait_for_health("Progressing")?;

    environment.start_weir(&[]);
    let repository = GitRepository { environment: &environment, directory };
    repository.wait_for_health("Healthy")?;
    assert_eq!((environment.list_topics().len(), environment.list_non_sentinel_acls().len()), (5, 12));
    environment.produce_aged_record(TOPIC, 3);
    let traffic = environment.start_traffic();

    repository
        .commit_streams(Some(json!({"retention": "1d"})))
        .and_then(|()| repository.wait_for_health("Degraded"))?;
    repository.commit_streams(None).and_then(|()| repository.wait_for_health("Healthy"))?;
    environment.wait_for_orphan("at the deadline");
    traffic.wait_for_progress()?;
    repository.commit_streams(Some(json!({}))).and_then(|()| repository.wait_for_health("Healthy"))?;
    traffic.wait_for_progress().and_then(|()| traffic.finish())?;

    let sync_history = environment.kube.get(APPLICATION_PATH)?["status"]["history"].take();
    environment.wait_for_sweeps();
    repository.wait_for_health("Healthy")?;
    assert_eq!(
        environment.kube.get(APPLICATION_PATH)?["status"]["history"],
        sync_history,
        "the steady state must not trigger a sync"
    );
    Ok(())
}
