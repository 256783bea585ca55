//! Access to the stack's API server: through kubectl, as users have it, and through a client where kubectl is too slow.
//! Both use the stack's kubeconfig and never the user's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::{Value, json};

use crate::process::{CommandOutput, run_command};
use crate::runtime::block_on;
use crate::wait;

/// A client and a kubectl for one API server and one identity.
#[derive(Clone)]
pub struct KubeClient {
    pub client: Client,
    pub kubeconfig: PathBuf,
    kubectl: PathBuf,
}

/// A reference to one of weir's custom resources.
#[derive(Clone)]
pub struct ObjectHandle {
    api: Api<DynamicObject>,
    kind: String,
    pub name: String,
}

impl KubeClient {
    pub fn new(kubeconfig: &Path, kubectl: &Path) -> Result<Self> {
        let client = block_on(async {
            let mut config =
                Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default())
                    .await?;
            config.proxy_url = None;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { client, kubeconfig: kubeconfig.to_owned(), kubectl: kubectl.to_owned() })
    }

    /// A client for the same API server that authenticates as the ServiceAccount `namespace`/`name`.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Result<Self> {
        let token = self.kubectl(&["create", "token", name, "-n", namespace], "")?.into_stdout()?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.kubeconfig)?)?;
        config["users"][0]["user"]["token"] = token.trim().into();
        let path = self.kubeconfig.with_file_name(format!("kubeconfig-{namespace}-{name}"));
        std::fs::write(&path, config.to_string())?;
        Self::new(&path, &self.kubectl)
    }

    /// Applies the YAML documents in `crds`, and creates `namespaces`.
    pub fn install_crds(&self, crds: &str, namespaces: &[&str]) -> Result<()> {
        let mut manifests = crds.to_owned();
        for name in namespaces {
            manifests +=
                &format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        }
        self.kubectl(&["apply", "--server-side", "-f", "-"], &manifests)?.into_stdout()?;
        wait::wait_until(|| self.check_crds_served())?;
        // kubectl has cached the discovery result without these kinds, and wouldn't refresh it for their category.
        Ok(std::fs::remove_dir_all(self.cache_directory())?)
    }

    fn cache_directory(&self) -> PathBuf {
        self.kubeconfig.with_file_name("kubectl-cache")
    }

    pub fn check_crds_served(&self) -> Result<()> {
        let path = |plural: &str| format!("/apis/{}/{plural}?limit=1", weir_crds::API_VERSION);
        weir_crds::build_crds().iter().try_for_each(|crd| self.get_text(&path(&crd.spec.names.plural)).map(drop))
    }

    pub fn kubectl(&self, args: &[&str], input: &str) -> Result<CommandOutput> {
        // kubectl exits too soon to need Go's garbage collector.
        run_command(
            Command::new(&self.kubectl)
                .env("KUBECONFIG", &self.kubeconfig)
                .env("KUBECACHEDIR", self.cache_directory())
                .env("GOGC", "off")
                .args(args),
            input,
        )
    }

    pub fn apply(&self, yaml: &str) -> Result<CommandOutput> {
        self.kubectl(&["apply", "-f", "-"], yaml)
    }

    /// Uses server-side apply, as Flux and Argo CD do.
    pub fn apply_server_side(&self, yaml: &str) -> Result<CommandOutput> {
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], yaml)
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(block_on(self.client.request_text(request))?)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path)?)?)
    }

    pub fn apply_secret(&self, namespace: &str, name: &str, values: &[(&str, &str)]) -> Result<()> {
        let data = serde_json::Map::from_iter(values.iter().map(|(key, value)| ((*key).to_owned(), json!(value))));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        let secrets = Api::<k8s_openapi::api::core::v1::Secret>::namespaced(self.client.clone(), namespace);
        Ok(block_on(secrets.patch(name, &PatchParams::apply("e2e").force(), &Patch::Apply(secret))).map(drop)?)
    }

    /// The objects of one of weir's kinds; in all namespaces if `namespace` is empty.
    pub fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        self.api_for_version(weir_crds::API_VERSION, kind, namespace)
    }

    pub fn api_for_version(&self, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            "" => Api::all_with(self.client.clone(), &resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, &resource),
        }
    }

    pub fn object(&self, kind: &str, namespace: &str, name: &str) -> ObjectHandle {
        ObjectHandle { api: self.api(kind, namespace), kind: kind.to_owned(), name: name.to_owned() }
    }

    pub fn stream(&self, namespace: &str, name: &str) -> ObjectHandle {
        self.object("EventStream", namespace, name)
    }

    pub fn subscription(&self, namespace: &str, name: &str) -> ObjectHandle {
        self.object("EventSubscription", namespace, name)
    }

    pub fn account(&self, namespace: &str, name: &str) -> ObjectHandle {
        self.object("KafkaAccount", namespace, name)
    }

    pub fn cluster(&self, name: &str) -> ObjectHandle {
        self.object("KafkaCluster", "", name)
    }

    pub fn policy(&self, name: &str) -> ObjectHandle {
        self.object("StreamPolicy", "", name)
    }
}

impl ObjectHandle {
    pub async fn apply_async(&self, spec: &Value) -> kube::Result<DynamicObject> {
        let object = json!({"apiVersion": weir_crds::API_VERSION, "kind": self.kind, "metadata": {"name": self.name},
            "spec": spec});
        self.api.patch(&self.name, &PatchParams::apply("e2e").force(), &Patch::Apply(object)).await
    }

    /// Creates the object or replaces its spec, by server-side apply.
    pub fn apply(&self, spec: &Value) -> Result<&Self> {
        Ok(block_on(self.apply_async(spec)).map(|_| self)?)
    }

    pub fn confirm(&self, confirmation: &str) -> Result<&Self> {
        let patch = json!({"metadata": {"annotations": {weir_crds::CONFIRM_ANNOTATION: confirmation}}});
        Ok(block_on(self.api.patch(&self.name, &PatchParams::default(), &Patch::Merge(patch))).map(|_| self)?)
    }

    pub fn delete(&self) -> Result<()> {
        Ok(block_on(self.api.delete(&self.name, &DeleteParams::default())).map(drop)?)
    }

    pub fn get(&self) -> Result<Value> {
        Ok(serde_json::to_value(block_on(self.api.get(&self.name))?)?)
    }

    /// Waits until `observedGeneration` is current and `condition` has `reason`. Returns the condition's message.
    pub fn wait_for_condition(&self, condition: &str, reason: &str) -> Result<String> {
        wait::wait_until(|| {
            let object = self.get()?;
            let actual = find_condition(&object, condition)
                .with_context(|| format!("{} has no {condition}: {}", self.name, object["status"]))?;
            ensure!(
                object["status"]["observedGeneration"] == object["metadata"]["generation"],
                "status.observedGeneration of {} is behind metadata.generation",
                self.name
            );
            ensure!(actual["reason"] == reason, "expected reason {reason} on {}, got {actual}", self.name);
            Ok(actual["message"].as_str().unwrap_or_default().to_owned())
        })
    }

    pub fn wait_until_ready(&self) -> Result<&Self> {
        self.wait_for_condition("Ready", "Reconciled").map(|_| self)
    }
}

pub fn find_condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// The confirmation token in the annotation that `message` ends with.
pub fn extract_confirmation_token(message: &str) -> Result<&str> {
    let annotation = message.rsplit_once("weir.dev/confirm: \"").and_then(|(_, rest)| rest.strip_suffix('"'));
    annotation.with_context(|| format!("the message doesn't end with an annotation: {message}"))
}
