//! etcd, kube-apiserver and the controller manager. There is no kubelet, so no pod ever starts.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use super::pki::{TestAuthority, generate_key};
use super::tools::Tools;
use crate::kube::KubeClient;
use crate::process::{Process, Sandbox, find_free_port};

/// A loopback range, so that the API server can reach a webhook that listens on its Service's cluster IP.
const SERVICE_ADDRESSES: &str = "127.1.0.0/24";
/// The issuer of service account tokens, which is also the API server's audience.
pub const SERVICE_ACCOUNT_ISSUER: &str = "https://localhost";

/// A Kubernetes control plane whose components are child processes.
pub struct ControlPlane {
    pub kubeconfig: PathBuf,
    api_server: Option<Process>,
    api_server_args: Vec<String>,
    other_processes: Vec<Process>,
    tools: Tools,
    sandbox: Arc<Sandbox>,
}

impl ControlPlane {
    pub fn start(sandbox: &Arc<Sandbox>, tools: &Tools) -> Result<Self> {
        let [etcd_port, peer_port, api_port] = [(); 3].map(|()| find_free_port());
        let (etcd_url, peer_url) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
        let (authority, token) =
            (TestAuthority::new("local Kubernetes CA")?, Alphanumeric.sample_string(&mut rand::rng(), 32));
        let server_identity = authority.issue("kubernetes")?;
        sandbox.write("apiserver.crt", server_identity.certificate)?;
        sandbox.write("apiserver.key", server_identity.key)?;
        let service_account_key = generate_key()?;
        sandbox.write("accounts.key", service_account_key.serialize_pem())?;
        sandbox.write("accounts.pub", service_account_key.public_key_pem())?;
        sandbox.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?;
        let ca_file = sandbox.write("kubernetes-ca.crt", authority.pem())?;
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "weir-local",
            "clusters": [{"name": "weir-local", "cluster": {"server": format!("https://127.0.0.1:{api_port}"),
                "certificate-authority": ca_file}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "weir-local", "context": {"cluster": "weir-local", "user": "admin"}}],
        });
        let split_arguments = |line: String| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let mut kubernetes = Self {
            kubeconfig: sandbox.write("kubeconfig", config.to_string())?,
            api_server: None,
            api_server_args: split_arguments(format!(
                "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api_port}
                 --tls-cert-file=apiserver.crt --tls-private-key-file=apiserver.key --endpoint-reconciler-type=none
                 --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range={SERVICE_ADDRESSES}
                 --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
                 --service-account-issuer={SERVICE_ACCOUNT_ISSUER}"
            )),
            other_processes: Vec::new(),
            tools: tools.clone(),
            sandbox: sandbox.clone(),
        };
        let etcd_args = split_arguments(format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} \
             --initial-cluster=default={peer_url}"
        ));
        kubernetes.other_processes.push(kubernetes.spawn("etcd", &etcd_args)?);
        kubernetes.start_api_server()?;
        let controller_manager_args = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
                           --controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation";
        kubernetes
            .other_processes
            .push(kubernetes.spawn("kube-controller-manager", &split_arguments(controller_manager_args.to_owned()))?);
        Ok(kubernetes)
    }

    pub fn client(&self) -> Result<KubeClient> {
        KubeClient::new(&self.kubeconfig, &self.tools.kubernetes.join("kubectl"))
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Does nothing if the API server is running.
    pub fn start_api_server(&mut self) -> Result<()> {
        if self.api_server.is_some() {
            return Ok(());
        }
        let (mut process, kube) = (self.spawn("kube-apiserver", &self.api_server_args)?, self.client()?);
        process.wait_until_ready(|| kube.get_text("/readyz"))?;
        self.api_server = Some(process);
        Ok(())
    }

    fn spawn(&self, program: &str, args: &[String]) -> Result<Process> {
        // A higher GOGC makes Go's garbage collector run less often, which leaves more CPU for the tests.
        self.sandbox.spawn(program, Command::new(self.tools.kubernetes.join(program)).args(args).env("GOGC", "300"))
    }
}
