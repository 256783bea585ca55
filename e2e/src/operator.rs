//! Runs the weir operator as a process beside the stack.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};

use crate::binary::build_weir_command;
use crate::http_client::http_get;
use crate::kube::KubeClient;
use crate::process::{Process, Sandbox, find_free_port};
use crate::repository::get_repository_path;
use crate::stack::{NAMESPACE, Stack};
use crate::wait;

/// A running `weir run` process.
pub struct Operator {
    pub process: Process,
    metrics_address: String,
}

impl Operator {
    pub fn start(sandbox: &Sandbox, kube: &KubeClient, args: &[&str]) -> Result<Self> {
        Self::with_arguments(sandbox, kube, &[&["run", "--namespace", NAMESPACE], args].concat())
    }

    /// Runs `weir` with `args`, and adds a `--metrics-address` on loopback if they have none.
    pub fn with_arguments(sandbox: &Sandbox, kube: &KubeClient, args: &[impl AsRef<str>]) -> Result<Self> {
        Self::with_variables(sandbox, kube, args, &[])
    }

    /// Like [`Self::with_arguments`], with the additional environment `variables`.
    pub fn with_variables(
        sandbox: &Sandbox,
        kube: &KubeClient,
        args: &[impl AsRef<str>],
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        const METRICS_FLAG: &str = "--metrics-address";
        static NEXT_INSTANCE_NUMBER: AtomicUsize = AtomicUsize::new(1);
        let args = args.iter().map(AsRef::as_ref);
        let mut command = build_weir_command();
        command.args(args.clone()).env("KUBECONFIG", &kube.kubeconfig).env("NO_PROXY", "127.0.0.1");
        command.envs(variables.iter().copied());
        let metrics_address = match args.flat_map(|arg| arg.split('=')).skip_while(|arg| *arg != METRICS_FLAG).nth(1) {
            Some(address) => address.to_owned(),
            None => {
                let address = format!("127.0.0.1:{}", find_free_port());
                command.args([METRICS_FLAG, &address]);
                address
            }
        };
        let log_name = format!("weir-{}", NEXT_INSTANCE_NUMBER.fetch_add(1, Ordering::Relaxed));
        Ok(Self { process: sandbox.spawn(&log_name, &mut command)?, metrics_address })
    }

    /// The sum of all samples of the metric `name`.
    pub fn sum_metric(&self, name: &str) -> Result<f64> {
        let scrape = http_get(&self.metrics_address, "/metrics")?;
        let samples = scrape.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        Ok(samples.filter_map(|sample| sample.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

impl std::ops::Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// Applies the example's Service and ValidatingWebhookConfiguration, and returns the address for the webhook to listen
/// on.
///
/// Without a kubelet there is no pod behind the Service, so weir listens on the Service's cluster IP. The port is
/// changed to an unprivileged one.
pub fn install_webhook(stack: &Stack) -> Result<String> {
    let port = find_free_port();
    let manifests = std::fs::read_to_string(get_repository_path("examples/platform/webhook.yaml"))?;
    stack.kube.apply(&manifests.replace("port: 443", &format!("port: {port}")))?.into_stdout()?;
    get_webhook_address(stack)
}

pub fn get_webhook_address(stack: &Stack) -> Result<String> {
    let spec = stack.kube.get(&format!("/api/v1/namespaces/{NAMESPACE}/services/weir-webhook"))?["spec"].take();
    Ok(format!("{}:{}", spec["clusterIP"].as_str().context("the Service has no clusterIP")?, spec["ports"][0]["port"]))
}

/// Waits until the API server calls the webhook. Until then, `failurePolicy: Ignore` admits every object.
pub fn wait_for_webhook(stack: &Stack) -> Result<()> {
    let invalid_policy = std::fs::read_to_string(get_repository_path("examples/refused/weir-policy.yaml"))?;
    wait::wait_until(|| {
        let output = stack.kube.kubectl(&["create", "--dry-run=server", "-f", "-"], &invalid_policy)?;
        ensure!(output.stderr.contains("WEIR-POLICY"), "the API server didn't call the webhook: {}", output.stderr);
        Ok(())
    })
}
