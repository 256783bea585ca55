//! Apache Kafka in KRaft mode, with an authorizer and a listener for each security protocol.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use rand::distr::{Alphanumeric, SampleString};
use weir_kafka::ConnectionConfig;

use super::NAMESPACE;
use super::java::FAST_STARTUP_OPTIONS;
use super::pki::TestAuthority;
use super::tools::{Tools, install_once};
use crate::admin::KafkaAdmin;
use crate::kube::KubeClient;
use crate::process::{Process, Sandbox, find_free_port, run_for_stdout};

/// The SCRAM and PLAIN users. `weir` is a super user, like `CN=weir` and anonymous clients. The others have only their
/// ACLs.
pub const USERS: [&str; 6] =
    ["weir", "weir-least", "orders.order-service", "billing.billing-service", "mail.mail-service", "stranger"];

pub fn get_password(user: &str) -> String {
    format!("{user}-local-password")
}

pub fn build_sasl_ssl_connection(servers: &str, ca: &str, user: &str) -> ConnectionConfig {
    let mut connection = ConnectionConfig::default();
    connection.set("bootstrap.servers", servers).set("security.protocol", "sasl_ssl").set("ssl.ca.pem", ca);
    connection
        .set("sasl.mechanism", "SCRAM-SHA-512")
        .set("sasl.username", user)
        .set("sasl.password", &get_password(user));
    connection
}

/// A broker listener, named by its security protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listener {
    Plaintext,
    Tls,
    MutualTls,
    SaslPlaintext,
    SaslTls,
}

const LISTENERS: [(Listener, &str, &str); 5] = [
    (Listener::Plaintext, "PLAINTEXT", "PLAINTEXT"),
    (Listener::Tls, "SSL", "SSL"),
    (Listener::MutualTls, "MTLS", "SSL"),
    (Listener::SaslPlaintext, "SASL_PLAINTEXT", "SASL_PLAINTEXT"),
    (Listener::SaslTls, "SASL_SSL", "SASL_SSL"),
];

/// A Kafka cluster whose brokers are child processes.
pub struct KafkaServers {
    pub authority: TestAuthority,
    pub ca_file: PathBuf,
    nodes: Vec<BrokerNode>,
    java_options: Vec<String>,
    name: String,
    tools: Tools,
    sandbox: Arc<Sandbox>,
}

struct BrokerNode {
    ports: [u16; 5],
    properties_file: PathBuf,
    process: Option<Process>,
}

impl KafkaServers {
    /// Starts the brokers without waiting for them. Broker 0 is also the KRaft controller.
    pub fn launch(sandbox: &Arc<Sandbox>, tools: &Tools, name: &str, options: KafkaOptions<'_>) -> Result<Self> {
        let mut java_options =
            if options.is_under_load { Vec::new() } else { build_quick_start_options(sandbox, tools)? };
        java_options.extend(options.java_options.iter().map(|&option| option.to_owned()));
        Self::launch_with(sandbox, tools, name, options, java_options)
    }

    fn launch_with(
        sandbox: &Arc<Sandbox>,
        tools: &Tools,
        name: &str,
        options: KafkaOptions<'_>,
        java_options: Vec<String>,
    ) -> Result<Self> {
        let KafkaOptions { broker_count: brokers, settings: extra_settings, is_under_load: under_load, .. } = options;
        let authority = TestAuthority::new("local Kafka CA")?;
        let identity = authority.issue("kafka")?;
        let ca_file = sandbox.write(&format!("{name}-ca.crt"), authority.pem())?;
        let keystore = sandbox.write(&format!("{name}.pem"), identity.key + &identity.certificate)?;
        let controller_port = find_free_port();
        let create_node = |id: usize| {
            let ports = [(); 5].map(|()| find_free_port());
            let node_properties = build_node_settings(id, &ports, controller_port, options);
            let path_properties = format!(
                "log.dirs={name}-{id}\nssl.keystore.location={}\nssl.truststore.location={}\n",
                keystore.display(),
                ca_file.display()
            );
            let settings = sandbox.write(
                &format!("{name}-{id}.properties"),
                [
                    SETTINGS,
                    if under_load { "" } else { LOW_RESOURCE_SETTINGS },
                    &node_properties,
                    &build_jaas_settings(),
                    &path_properties,
                    extra_settings,
                ]
                .concat(),
            )?;
            Ok(BrokerNode { ports, properties_file: settings, process: None })
        };
        let nodes = (0..brokers).map(create_node).collect::<Result<_>>()?;

        let mut kafka = Self {
            authority,
            ca_file,
            nodes,
            java_options,
            name: name.to_owned(),
            tools: tools.clone(),
            sandbox: sandbox.clone(),
        };
        kafka.format_and_spawn()?;
        Ok(kafka)
    }

    /// Waits until every started broker is registered with the cluster.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        let (connection, started_count) =
            (self.superuser_connection(), self.nodes.iter().filter(|node| node.process.is_some()).count());
        for node in &mut self.nodes {
            let port = node.ports[0];
            node.process
                .as_mut()
                .map(|process| process.wait_until_ready(|| Ok(std::net::TcpStream::connect(("127.0.0.1", port))?)))
                .transpose()?;
        }
        let broker = KafkaAdmin::connect(&connection)?;
        crate::wait::wait_until(|| {
            ensure!(broker.count_live_brokers()? == started_count, "not all brokers have joined");
            Ok(())
        })
    }

    /// Sends `signal` to broker `id`, and waits for it to exit.
    pub fn stop(&mut self, id: usize, signal: Signal) -> Result<()> {
        self.nodes[id].process.take().map(|mut process| process.stop(signal)).transpose().map(drop)
    }

    pub fn send_signal(&self, id: usize, signal: Signal) -> Result<()> {
        self.nodes[id].process.iter().try_for_each(|process| process.send_signal(signal))
    }

    pub fn start(&mut self, id: usize) -> Result<()> {
        self.spawn(id).and_then(|()| self.wait_until_ready())
    }

    /// Replaces the cluster with an empty one that has the same addresses and a new cluster id.
    pub fn replace(&mut self) -> Result<()> {
        self.nodes.iter_mut().for_each(|node| node.process = None);
        self.format_and_spawn().and_then(|()| self.wait_until_ready())
    }

    pub fn broker_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn pid(&self, id: usize) -> Option<u32> {
        self.nodes[id].process.as_ref().map(Process::id)
    }

    pub fn addresses(&self, listener: Listener) -> Vec<String> {
        self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.ports[listener as usize])).collect()
    }

    pub fn superuser_connection(&self) -> ConnectionConfig {
        let mut connection = ConnectionConfig::default();
        connection.set("bootstrap.servers", &self.addresses(Listener::Plaintext).join(","));
        connection
    }

    /// A SASL_SSL connection as `user`, one of [`USERS`].
    pub fn sasl_ssl_connection(&self, user: &str) -> ConnectionConfig {
        build_sasl_ssl_connection(&self.addresses(Listener::SaslTls).join(","), &self.authority.pem(), user)
    }

    /// A SASL_PLAINTEXT connection as `user`, which avoids the cost of the TLS and SCRAM handshakes.
    pub fn sasl_plaintext_connection(&self, user: &str) -> ConnectionConfig {
        let mut connection = build_sasl_ssl_connection(&self.addresses(Listener::SaslPlaintext).join(","), "", user);
        connection.set("security.protocol", "sasl_plaintext").set("sasl.mechanism", "PLAIN");
        connection
    }

    /// Creates the Secrets with which weir authenticates to this cluster as `user`.
    pub fn apply_secrets(&self, kube: &KubeClient, user: &str) -> Result<()> {
        kube.apply_secret(NAMESPACE, "kafka-ca", &[("ca.crt", &self.authority.pem())])?;
        kube.apply_secret(NAMESPACE, "weir-admin", &[("username", user), ("password", &get_password(user))])
    }

    /// Runs a Kafka command-line tool, such as `AclCommand`, as a super user.
    pub fn run_tool(&self, class: &str, args: &[&str]) -> Result<String> {
        let mut command = self.build_java_command(&self.tools.get_tool_class(class));
        run_for_stdout(command.args(["--bootstrap-server", &self.addresses(Listener::Plaintext).join(",")]).args(args))
    }

    fn build_java_command(&self, class: &str) -> Command {
        self.tools
            .build_kafka_command(&Vec::from_iter(self.java_options.iter().map(String::as_str).chain(["-Xmx2g"])), class)
    }

    fn format_and_spawn(&mut self) -> Result<()> {
        // An earlier cluster of the same name may have left its log directories on this stack.
        for id in 0..self.nodes.len() {
            let log_directory = self.sandbox.data_directory.join(format!("{}-{id}", self.name));
            if log_directory.exists() {
                std::fs::remove_dir_all(log_directory)?;
            }
        }
        // 22 characters of base64, whose last holds only two bits.
        let cluster_id = Alphanumeric.sample_string(&mut rand::rng(), 21) + "A";
        let scram_arguments = USERS.map(|user| ("512", user)).into_iter().chain([("256", "weir")]);
        let scram_arguments: Vec<String> = scram_arguments
            .map(|(bits, user)| format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={}]", get_password(user)))
            .collect();
        let format = |(id, node): (usize, &BrokerNode)| {
            let mut command = self.build_java_command("kafka.tools.StorageTool");
            command.args(["format", "-t", &cluster_id, "-c"]).arg(&node.properties_file).args(if id == 0 {
                &scram_arguments[..]
            } else {
                &[]
            });
            self.sandbox.spawn(&format!("{}-{id}", self.name), &mut command)
        };
        let format_processes = self.nodes.iter().enumerate().map(format).collect::<Result<Vec<_>>>()?;
        for (id, mut process) in format_processes.into_iter().enumerate() {
            ensure!(process.wait()?.success(), "can't format Kafka's storage; {}", process.describe_log());
            self.spawn(id)?;
        }
        Ok(())
    }

    fn spawn(&mut self, id: usize) -> Result<()> {
        let mut command = self.build_java_command("kafka.Kafka");
        self.nodes[id].process =
            Some(self.sandbox.spawn(&format!("{}-{id}", self.name), command.arg(&self.nodes[id].properties_file))?);
        Ok(())
    }
}

/// [`FAST_STARTUP_OPTIONS`], and a class data sharing archive of a broker's classes, which halves the time of each start. A JVM
/// that can't use the archive ignores it.
fn build_quick_start_options(sandbox: &Arc<Sandbox>, tools: &Tools) -> Result<Vec<String>> {
    let build_options = |archive_option: String| {
        FAST_STARTUP_OPTIONS
            .iter()
            .map(|&option| option.to_owned())
            .chain(["-Xlog:cds*=off".to_owned(), archive_option])
    };
    let directory = install_once(&format!("kafka-classes-{}", tools.kafka_version), |directory| {
        std::fs::create_dir_all(directory)?;
        let options = build_options(format!("-XX:ArchiveClassesAtExit={}/classes.jsa", directory.display())).collect();
        let mut kafka = KafkaServers::launch_with(sandbox, tools, "archived", KafkaOptions::new(1, ""), options)?;
        kafka.wait_until_ready().and_then(|()| kafka.stop(0, Signal::SIGTERM))
    })?;
    Ok(build_options(format!("-XX:SharedArchiveFile={}/classes.jsa", directory.display())).collect())
}

/// The options of a [`KafkaServers`] cluster.
#[derive(Clone, Copy)]
pub struct KafkaOptions<'a> {
    pub broker_count: usize,
    /// Additional lines for each broker's properties file.
    pub settings: &'a str,
    /// Keeps Kafka's default thread counts and the JVM's optimizing compiler, which are only worth their cost in a
    /// benchmark.
    pub is_under_load: bool,
    /// The port of an additional plaintext listener of broker 0, on `[::1]`.
    pub ipv6_port: Option<u16>,
    /// The name and the port of each additional SASL_SSL listener of broker 0.
    pub extra_sasl_listeners: &'a [(&'a str, u16)],
    /// Additional options for each broker's JVM.
    pub java_options: &'a [&'a str],
}

impl<'a> KafkaOptions<'a> {
    pub fn new(brokers: usize, settings: &'a str) -> Self {
        Self {
            broker_count: brokers,
            settings,
            is_under_load: !cfg!(debug_assertions),
            ipv6_port: None,
            extra_sasl_listeners: &[],
            java_options: &[],
        }
    }
}

const LOW_RESOURCE_SETTINGS: &str = "\
num.network.threads=1
num.io.threads=2
background.threads=2
metadata.max.idle.interval.ms=5000
";

const SETTINGS: &str = "\
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
ssl.keystore.type=PEM
ssl.truststore.type=PEM
listener.name.mtls.ssl.client.auth=required
sasl.enabled.mechanisms=SCRAM-SHA-512,SCRAM-SHA-256,PLAIN
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:weir;User:CN=weir
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=2
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=8388608
log.segment.delete.delay.ms=1000
";

fn build_node_settings(id: usize, ports: &[u16; 5], controller: u16, options: KafkaOptions<'_>) -> String {
    let brokers = options.broker_count;
    let mut listeners: Vec<String> =
        LISTENERS.iter().map(|(kind, name, _)| format!("{name}://127.0.0.1:{}", ports[*kind as usize])).collect();
    let mut protocols: String = LISTENERS.iter().map(|(_, name, protocol)| format!(",{name}:{protocol}")).collect();
    if id == 0 {
        listeners.push(format!("CONTROLLER://127.0.0.1:{controller}"));
        listeners.extend(options.ipv6_port.map(|port| format!("IPV6://[::1]:{port}")));
        for (name, port) in options.extra_sasl_listeners {
            listeners.push(format!("{name}://127.0.0.1:{port}"));
            protocols += &format!(",{name}:SASL_SSL");
        }
    }
    format!(
        "node.id={id}\nprocess.roles={}\ncontroller.quorum.voters=0@127.0.0.1:{controller}\nlisteners={}\n\
         listener.security.protocol.map=CONTROLLER:PLAINTEXT,IPV6:PLAINTEXT{protocols}\noffsets.topic.replication.factor={brokers}\n\
         transaction.state.log.replication.factor={brokers}\n",
        if id == 0 { "broker,controller" } else { "broker" },
        listeners.join(","),
    )
}

fn build_jaas_settings() -> String {
    let scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    let users: String = USERS.map(|user| format!(" user_{user}=\"{}\"", get_password(user))).concat();
    let plain = format!("org.apache.kafka.common.security.plain.PlainLoginModule required{users};");
    let modules = [("scram-sha-512", scram), ("scram-sha-256", scram), ("plain", &plain)];
    let lines = |listener: &'static str| {
        modules.map(|(mechanism, module)| format!("listener.name.{listener}.{mechanism}.sasl.jaas.config={module}\n"))
    };
    ["sasl_ssl", "sasl_plaintext"].into_iter().flat_map(lines).collect()
}
