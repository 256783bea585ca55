//! Argo CD's repo server and application controller, which are the only components that a sync needs.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::Stack;
use super::tools::install_from_conda;
use crate::process::{Process, find_free_port};
use crate::repository::get_repository_path;
use crate::wait;

/// Starts Argo CD in the namespace `argocd`, with the health checks of `examples/argocd`. Dropping the processes stops
/// it.
pub fn start(stack: &Stack) -> Result<Vec<Process>> {
    let bin_directory = install_from_conda(&["argocd-cli=3.4.3", "redis-server=8.8.0"])?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for (kind, plural) in [("Application", "applications"), ("AppProject", "appprojects")] {
        let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.argoproj.io")}, "spec": spec});
        stack.kube.apply(&crd.to_string())?.into_stdout()?;
        wait::wait_until(|| stack.kube.get(&format!("/apis/argoproj.io/v1alpha1/{plural}")))?;
    }
    stack
        .kube
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "argocd"}}).to_string())?
        .into_stdout()?;
    stack
        .kube
        .apply(&std::fs::read_to_string(get_repository_path("examples/argocd/argocd-cm.yaml"))?)?
        .into_stdout()?;
    stack.kube.apply_secret("argocd", "argocd-secret", &[("server.secretkey", "local")])?;

    let [redis_port, repo_server_port, repo_server_metrics_port, controller_metrics_port] =
        [(); 4].map(|()| find_free_port());
    let start_component = |name: &str, args: String| {
        let mut command = Command::new(bin_directory.join("argocd"));
        command
            .args(args.split(' '))
            .arg(format!("--redis=127.0.0.1:{redis_port}"))
            .env("KUBECONFIG", &stack.kube.kubeconfig);
        command.envs([
            ("ARGOCD_BINARY_NAME", name),
            ("ARGOCD_GPG_ENABLED", "false"),
            ("ARGOCD_FAKE_IN_CLUSTER", "true"),
            // The default path is global to the machine, so another user's socket could block the start.
            ("ARGOCD_ASK_PASS_SOCK", "ask-pass.sock"),
        ]);
        let path = std::env::join_paths(
            [bin_directory.clone()]
                .into_iter()
                .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())),
        )?;
        stack.sandbox.spawn(
            name,
            command
                .env("PATH", path)
                .env("TMPDIR", &stack.sandbox.data_directory)
                .env("HOME", &stack.sandbox.data_directory),
        )
    };
    let mut redis_command = Command::new(bin_directory.join("redis-server"));
    Ok(vec![
        stack.sandbox.spawn(
            "redis",
            redis_command.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis_port.to_string()]),
        )?,
        start_component(
            "argocd-repo-server",
            format!(
                "--disable-tls --address=127.0.0.1 --port={repo_server_port} --metrics-address=127.0.0.1 --metrics-port={repo_server_metrics_port}"
            ),
        )?,
        start_component(
            "argocd-application-controller",
            format!(
                "-n=argocd --repo-server=127.0.0.1:{repo_server_port} --repo-server-plaintext --metrics-port={controller_metrics_port}"
            ),
        )?,
    ])
}
