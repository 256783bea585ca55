//! Runs Strimzi's Topic Operator and User Operator for comparison, from the directory in `STRIMZI`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use weir_core::domain::{DesiredState, ResourceType};
use weir_e2e::process::Process;
use weir_e2e::stack::kafka::Listener;

use crate::environment::BenchmarkEnvironment;
use crate::workload::NAMESPACE;

const VERSION: &str = "kafka.strimzi.io/v1";
const TUNING: [(&str, &str); 6] = [
    ("STRIMZI_USE_FINALIZERS", "false"),
    ("STRIMZI_MAX_BATCH_LINGER_MS", "1"),
    ("STRIMZI_MAX_BATCH_SIZE", "500"),
    ("STRIMZI_BATCH_MAXIMUM_BLOCK_TIME_MS", "1"),
    ("STRIMZI_BATCH_MAXIMUM_BLOCK_SIZE", "500"),
    ("STRIMZI_LOG_LEVEL", "WARN"),
];

pub fn get_directory() -> Option<PathBuf> {
    std::env::var_os("STRIMZI").map(PathBuf::from)
}

pub fn install(environment: &mut BenchmarkEnvironment) -> Result<()> {
    let crds = get_directory().unwrap_or_default().join("crds");
    environment.stack.kube.kubectl(&["apply", "--server-side", "-f", &crds.to_string_lossy()], "")?.into_stdout()?;
    environment.stack.kube.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "")?.into_stdout()?;
    ["KafkaTopic", "KafkaUser"].into_iter().try_for_each(|kind| environment.watch(VERSION, kind))
}

pub fn start(environment: &BenchmarkEnvironment, is_tuned: bool) -> Result<Vec<Process>> {
    let start = |component: &str| {
        let mut java =
            Command::new(std::env::var_os("STRIMZI_JAVA").map_or(environment.stack.tools.java.clone(), PathBuf::from));
        // They log their whole environment.
        java.env_clear().env("KUBECONFIG", &environment.stack.kube.kubeconfig).envs([
            ("STRIMZI_NAMESPACE", NAMESPACE),
            ("STRIMZI_KAFKA_BOOTSTRAP_SERVERS", &environment.stack.kafka.addresses(Listener::Plaintext).join(",")),
            // With its default queues, the Topic Operator stops in the middle of the burst.
            ("STRIMZI_MAX_QUEUE_SIZE", "1000000"),
            ("STRIMZI_WORK_QUEUE_SIZE", "100000"),
            ("STRIMZI_CA_CERT_NAME", "unused"),
            ("STRIMZI_CA_KEY_NAME", "unused"),
            // The User Operator deletes the ACLs and passwords of every user that this pattern doesn't match.
            ("STRIMZI_IGNORED_USERS_PATTERN", r"(?!bench\.).*|bench\.warm.*"),
        ]);
        if is_tuned {
            java.envs(TUNING).arg("-Xmx512m");
        }
        java.args(["-XX:-UsePerfData", "-cp"])
            .arg(get_directory().unwrap_or_default().join(format!("{component}-operator/*")));
        environment.stack.sandbox.spawn(component, java.arg(format!("io.strimzi.operator.{component}.Main")))
    };
    ["topic", "user"].into_iter().map(start).collect()
}

/// A KafkaTopic for each topic, and a KafkaUser for each principal.
pub fn build_manifests(desired: &DesiredState) -> Vec<Value> {
    let manifest = |kind: &str, name: &str, spec: Value| json!({"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mut users: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for acl in &desired.acls {
        let kind = if acl.resource.resource_type == ResourceType::Group { "group" } else { "topic" };
        let rule = json!({"resource": {"type": kind, "name": acl.resource.name}, "operations": [acl.operation]});
        users.entry(acl.principal.trim_start_matches("User:")).or_default().push(rule);
    }
    let topics = desired.topics.iter().map(|topic| {
        manifest(
            "KafkaTopic",
            &topic.name,
            json!({"partitions": topic.partition_count, "replicas": topic.replication_factor, "config": topic.config}),
        )
    });
    let user = |(name, acls)| manifest("KafkaUser", name, json!({"authorization": {"type": "simple", "acls": acls}}));
    topics.chain(users.into_iter().map(user)).collect()
}
