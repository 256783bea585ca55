//! Installs the Helm chart on the stack's API server. The stack has no kubelet, so the caller runs weir as a process.

use std::process::Command;

use anyhow::{Context, Result};

use crate::kube::KubeClient;
use crate::process::{CommandOutput, run_command};
use crate::repository::get_repository_path;
use crate::stack::tools::install_from_conda;
use crate::stack::{NAMESPACE, Stack};

const IMAGE: &str = "--set=image.repository=registry.example.com/platform/weir";

pub fn run_helm(stack: &Stack, args: &[&str]) -> Result<CommandOutput> {
    let mut helm = Command::new(install_from_conda(&["kubernetes-helm=4.2.0"])?.join("helm"));
    for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
        helm.env(home, stack.sandbox.data_directory.join("helm"));
    }
    run_command(helm.env("KUBECONFIG", &stack.kube.kubeconfig).current_dir(get_repository_path("")).args(args), "")
}

/// Runs the Helm `command` on the release `weir` of `chart`.
pub fn run_release_command(stack: &Stack, command: &[&str], chart: &str, values: &[&str]) -> Result<CommandOutput> {
    run_helm(stack, &[command, &["weir", chart, "--namespace", NAMESPACE, IMAGE], values].concat())
}

/// Installs or upgrades the chart over the existing CRDs. Returns a client that authenticates as the chart's
/// ServiceAccount.
pub fn install(stack: &Stack, values: &[&str]) -> Result<KubeClient> {
    run_release_command(
        stack,
        &["upgrade", "--install", "--take-ownership", "--force-conflicts"],
        "charts/weir",
        values,
    )?
    .into_stdout()?;
    stack.kube.as_service_account(NAMESPACE, "weir")
}

/// The installed Deployment's arguments, with the listen addresses replaced by `metrics` and `webhook`.
pub fn get_deployment_args(stack: &Stack, metrics: &str, webhook: &str) -> Result<Vec<String>> {
    let deployment = stack.kube.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/weir"))?;
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .context("the Deployment has no args")?;
    Ok(args
        .iter()
        .filter_map(|arg| arg.as_str())
        .map(|arg| arg.replace("[::]:8080", metrics).replace("[::]:9443", webhook))
        .collect())
}
