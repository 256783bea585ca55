//! The command line. The exit code is 0 for success, 1 for findings, and 2 for a usage error or unreadable input.

mod access;
mod client_config;
mod dlq;
mod explain;
mod export;
mod import;
mod input;
mod kafka;
mod lag;
mod orphans;
mod plan;
mod run;
mod status;
mod table;
mod validate;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
pub use explain::describe_rule;
use weir_core::domain::text::escape_text;

/// Manages Kafka topics, retry chains and ACLs from one manifest, and validates them against a standard.
#[derive(Parser)]
#[command(
    name = "weir",
    version,
    after_help = "Exit status: 0 for success, 1 for findings, 2 for a usage error or unreadable input."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator, in a pod or from a kubeconfig
    Run(run::RunArgs),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Validate manifests against the standard, offline
    Validate(validate::ValidateArgs),
    /// Explain a rule or a condition reason. Without an argument, list the rules
    Explain(explain::ExplainArgs),
    /// Show the changes that the operator would apply to Kafka, and those it would hold. Read-only
    Plan(plan::PlanArgs),
    /// Generate manifests that adopt the topics and ACLs of a Kafka cluster, or of Strimzi's KafkaTopics and KafkaUsers
    Import(import::ImportArgs),
    /// Show the conditions, findings, pending confirmations and lag of streams, subscriptions and accounts
    Status(status::StatusArgs),
    /// Show who can do what on a topic, or what a principal can do, and which object declares it
    Access(access::AccessArgs),
    /// List the topics and ACLs of deleted objects, and retired topics, with each one's next action
    Orphans(orphans::OrphansArgs),
    /// Inspect dead-letter queues, without committing offsets
    #[command(subcommand)]
    Dlq(dlq::DlqCommand),
    /// Export the streams as an AsyncAPI catalog or a Mermaid flowchart
    #[command(subcommand)]
    Export(export::ExportCommand),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

/// A command's standard output and exit code.
struct CommandResult {
    text: String,
    exit_code: u8,
}

impl From<String> for CommandResult {
    fn from(text: String) -> Self {
        Self { text, exit_code: 0 }
    }
}

pub fn main() -> ExitCode {
    let output = match Cli::parse().command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Crds => render_crds()
            .map(|documents| documents.into_iter().map(|(_, yaml)| format!("---\n{yaml}")).collect::<String>().into()),
        Command::Validate(args) => validate::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Status(args) => block_on(status::run(args)),
        Command::Access(args) => block_on(access::run(args)),
        Command::Orphans(args) => block_on(orphans::run(args)),
        Command::Plan(args) => block_on(plan::run_plan(args)),
        Command::Import(args) => block_on(import::run(args)),
        Command::Dlq(command) => block_on(dlq::run(command)),
        Command::Export(command) => block_on(export::run(command)),
        Command::Completions { shell } => generate_completions(shell),
    };
    let exit_code = output.and_then(|CommandResult { text, exit_code: code }| {
        match anstream::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(code),
        }
    });
    ExitCode::from(exit_code.unwrap_or_else(|error| {
        eprintln!("error: {}", escape_text(&format!("{error:#}")));
        2
    }))
}

/// Returns each CRD's plural name and YAML.
pub fn render_crds() -> anyhow::Result<Vec<(String, String)>> {
    weir_crds::build_crds()
        .iter()
        .map(|crd| Ok((crd.spec.names.plural.clone(), serde_saphyr::to_string(crd)?)))
        .collect()
}

fn generate_completions(shell: clap_complete::Shell) -> anyhow::Result<CommandResult> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
    Ok(String::from_utf8(script)?.into())
}

fn block_on(command: impl Future<Output = anyhow::Result<CommandResult>>) -> anyhow::Result<CommandResult> {
    // The work is I/O-bound on Kafka and the API server, so more threads would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let output = runtime.block_on(command);
    // Dropping the runtime would block on librdkafka handles that are still closing, and the process is about to exit.
    std::mem::forget(runtime);
    output
}
