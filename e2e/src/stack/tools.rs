//! The stack's programs, downloaded once into `.stack/` at pinned versions.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::process::{run_command, run_for_stdout};
use crate::repository::get_repository_path;

const KAFKA: &str = "4.4.0";
const KUBERNETES: [&str; 3] = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"];
const JAVA: &str = "openjdk=25";
const MIN_JAVA_VERSION: u32 = 25;
const MAVEN: &str = "maven=3.9";
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";

/// The paths of the installed programs.
#[derive(Clone)]
pub struct Tools {
    /// The directory with etcd, kube-apiserver, kube-controller-manager and kubectl.
    pub kubernetes: PathBuf,
    pub java: PathBuf,
    pub kafka_jars: PathBuf,
    pub kafka_version: String,
}

impl Tools {
    /// `WEIR_KAFKA_VERSION` overrides the Kafka version.
    pub fn install() -> Result<Self> {
        let kubernetes = install_from_conda(&KUBERNETES)?;
        let java = find_system_java().map_or_else(|| install_from_conda(&[JAVA]).map(|bin| bin.join("java")), Ok)?;
        let kafka_version = std::env::var("WEIR_KAFKA_VERSION").unwrap_or_else(|_| KAFKA.to_owned());
        let mut tools = Self { kubernetes, java, kafka_jars: PathBuf::new(), kafka_version };
        tools.kafka_jars = install_once(&format!("kafka-jars-{}", tools.kafka_version), |directory| {
            let (version, output_directory) = (&tools.kafka_version, directory.display());
            let settings = [format!("-Dkafka.version={version}"), format!("-DoutputDirectory={output_directory}")];
            run_for_stdout(tools.build_maven_command("e2e/kafka/pom.xml")?.arg(COPY_JARS).args(settings))
        })?;
        Ok(tools)
    }

    /// A Maven command for `pom`, a path from the repository's root.
    pub fn build_maven_command(&self, pom: &str) -> Result<Command> {
        let mut maven = Command::new(
            find_on_path("mvn").map_or_else(|| install_from_conda(&[JAVA, MAVEN]).map(|bin| bin.join("mvn")), Ok)?,
        );
        maven.env(
            "JAVA_HOME",
            self.java.canonicalize()?.ancestors().nth(2).context("cannot derive JAVA_HOME from the path of java")?,
        );
        maven.args(["--batch-mode", "--quiet", "--file"]).arg(get_repository_path(pom));
        Ok(maven)
    }

    /// The qualified class name of a Kafka tool. Some tools moved to another package in Kafka 4.
    pub fn get_tool_class(&self, class: &str) -> String {
        match class {
            "AclCommand" | "ConfigCommand" if self.kafka_version.starts_with("3.") => format!("kafka.admin.{class}"),
            "ConsoleProducer" if self.kafka_version.starts_with("3.") => format!("kafka.tools.{class}"),
            _ => format!("org.apache.kafka.tools.{class}"),
        }
    }

    /// A command that runs `class` with Kafka's jars on the classpath, unless `options` set another.
    pub fn build_kafka_command(&self, options: &[&str], class: &str) -> Command {
        let mut command = Command::new(&self.java);
        command.args(["-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"]);
        command.arg(self.kafka_jars.join("*")).args(options).arg(class);
        command
    }
}

/// The `java` of the JDK on PATH, if its version is [`MIN_JAVA_VERSION`] or later.
fn find_system_java() -> Option<PathBuf> {
    let settings = run_command(Command::new("java").args(["-XshowSettings:properties", "-version"]), "").ok()?.stderr;
    let get_property = |key: &str| settings.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(" = "));
    let version: u32 = get_property("java.specification.version")?.parse().ok()?;
    let home = Path::new(get_property("java.home")?);
    (version >= MIN_JAVA_VERSION).then(|| home.join("bin/java"))
}

/// Installs conda-forge `packages` into an environment, and returns its `bin` directory.
pub fn install_from_conda(packages: &[&str]) -> Result<PathBuf> {
    // Concurrent installers would conflict in their shared package cache.
    static INSTALLER: Mutex<()> = Mutex::new(());
    let _guard = INSTALLER.lock();
    let directory = install_once(&packages.join("+").replace('=', "-"), |directory| {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(find_on_path).context(
            "the local stack takes its programs from conda-forge, and needs micromamba, mamba or conda on PATH; \
             micromamba is one file, see \
             https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
        )?;
        run_for_stdout(
            Command::new(installer)
                .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(directory)
                .args(packages),
        )
    })?;
    Ok(directory.join("bin"))
}

/// Calls `install` on the directory `.stack/tools/<name>`, unless an earlier call has completed.
pub(crate) fn install_once<T>(name: &str, install: impl FnOnce(&Path) -> Result<T>) -> Result<PathBuf> {
    let directory = get_repository_path(".stack/tools").join(name);
    let marker_file = directory.join(".complete");
    std::fs::create_dir_all(get_repository_path(".stack/tools"))?;
    let lock = File::create(get_repository_path(&format!(".stack/tools/{name}.lock")))?;
    lock.lock()?;
    if !marker_file.exists() {
        eprintln!("installing {name} into .stack/tools (once)");
        if directory.exists() {
            std::fs::remove_dir_all(&directory)?;
        }
        install(&directory)?;
        File::create(marker_file)?;
    }
    Ok(directory)
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}
