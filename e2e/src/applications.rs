//! Runs the example Java programs and librdkafka clients with only the settings in a KafkaAccount's Secret.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use walkdir::WalkDir;
use weir_kafka::ConnectionConfig;

use crate::process::{Process, run_for_stdout};
use crate::repository::get_repository_path;
use crate::runtime::block_on;
use crate::stack::Stack;
use crate::stack::java::FAST_STARTUP_OPTIONS;
use crate::stack::tools::install_once;

/// A Secret as a pod mounts it: a directory with a file for each key.
pub struct MountedSecret {
    pub directory: PathBuf,
    pub files: BTreeMap<String, String>,
}

impl MountedSecret {
    pub fn new(stack: &Stack, namespace: &str, secret: &str) -> Result<Self> {
        let stored_secret =
            block_on(kube::Api::<Secret>::namespaced(stack.kube.client.clone(), namespace).get(secret))?;
        let directory = stack
            .sandbox
            .data_directory
            .join(format!("{secret}-{}", stored_secret.metadata.resource_version.unwrap_or_default()));
        std::fs::create_dir_all(&directory)?;
        let mut files = BTreeMap::new();
        for (key, value) in stored_secret.data.unwrap_or_default() {
            std::fs::write(directory.join(&key), &value.0)?;
            files.insert(key, String::from_utf8(value.0)?);
        }
        Ok(Self { directory, files })
    }

    pub fn read_librdkafka_config(&self) -> Result<ConnectionConfig> {
        let text = self.files.get("librdkafka.json").context("the Secret has no librdkafka.json")?;
        let mut connection = ConnectionConfig::default();
        for (key, value) in serde_json::from_str::<BTreeMap<String, String>>(text)? {
            connection.set(&key, &value);
        }
        Ok(connection)
    }

    /// A command that runs `class` from `examples/java`, with the Secret's `client.properties` as its first argument.
    pub fn build_java_command(&self, stack: &Stack, class: &str) -> Command {
        let source = get_repository_path(&format!("examples/java/src/main/java/com/example/orders/{class}.java"));
        let tmpdir_option = format!("-Djava.io.tmpdir={}", stack.sandbox.data_directory.display());
        let mut command = stack
            .tools
            .build_kafka_command(&[FAST_STARTUP_OPTIONS, &[&tmpdir_option]].concat(), &source.to_string_lossy());
        command.arg(self.directory.join("client.properties"));
        command
    }

    /// Starts `examples/spring`, by default with retry delays of 1 s and 2 s. Each key in `settings` gets the prefix `orders.`.
    pub fn start_spring_example(&self, stack: &Stack, settings: &[(&str, &str)]) -> Result<Process> {
        let delays = [("first-delay", "1000"), ("multiplier", "2"), ("last-delay", "2000")];
        let mut command = Command::new(&stack.tools.java);
        command.args(FAST_STARTUP_OPTIONS).arg("-jar").arg(build_spring_jar(stack)?);
        let settings = BTreeMap::from_iter(delays.iter().chain(settings).copied());
        command.args(settings.iter().map(|(key, value)| format!("--orders.{key}={value}")));
        // A killed process stays in its groups for this long.
        command.arg("--spring.kafka.consumer.properties.session.timeout.ms=10000");
        command
            .env("SPRING_CONFIG_IMPORT", format!("file:{}", self.directory.join("application.properties").display()));
        stack.sandbox.spawn(&format!("spring-{:08x}", rand::random::<u32>()), &mut command)
    }
}

/// Builds the jar once for each hash of its sources, because Maven is slow even when nothing has changed.
fn build_spring_jar(stack: &Stack) -> Result<PathBuf> {
    const JAR: &str = "orders-consumer.jar";
    let (project, mut source_hasher) = (get_repository_path("examples/spring"), DefaultHasher::new());
    for entry in ["pom.xml", "src"].into_iter().flat_map(|part| WalkDir::new(project.join(part)).sort_by_file_name()) {
        let path = entry?.into_path();
        (path.is_file().then(|| std::fs::read(&path)).transpose()?, path).hash(&mut source_hasher);
    }
    let directory = install_once(&format!("spring-example-{:016x}", source_hasher.finish()), |directory| {
        run_for_stdout(stack.tools.build_maven_command("examples/spring/pom.xml")?.arg("package"))?;
        std::fs::create_dir_all(directory)?;
        Ok(std::fs::copy(project.join("target").join(JAR), directory.join(JAR))?)
    })?;
    Ok(directory.join(JAR))
}
