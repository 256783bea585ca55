//! `weir import`. It writes nothing to Kafka or Kubernetes.

mod live;

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use weir_core::domain::syntax;
use weir_core::domain::text::{escape_text, format_count};
use weir_tools::import::{ImportNote, ImportOptions, ImportResult, generate_manifests, strimzi};

use super::CommandResult;
use super::input::{check_namespace, read_json_values};
use super::table::OutputFormat;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// The namespace for streams that match no --map prefix
    #[arg(short, long)]
    namespace: String,
    /// Put topics that start with PREFIX in NAMESPACE. The longest matching prefix wins
    #[arg(long, value_name = "PREFIX=NAMESPACE", value_parser = parse_namespace_mapping)]
    map: Vec<(String, String)>,
    /// Import only topics that start with PREFIX. Can be repeated
    #[arg(long, value_name = "PREFIX")]
    prefix: Vec<String>,
    /// Skip topics that start with PREFIX. Can be repeated
    #[arg(long, value_name = "PREFIX")]
    exclude: Vec<String>,
    /// Also treat a topic's name followed by SUFFIX as its dead-letter queue. Can be repeated
    #[arg(long, value_name = "SUFFIX", allow_hyphen_values = true, value_parser = parse_dlq_suffix)]
    dlq_suffix: Vec<String>,
    /// Read Strimzi's KafkaTopics and KafkaUsers instead of Kafka, from a file, a directory, or - for standard input
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "PATH")]
    files: Vec<PathBuf>,
    /// With -f, read each topic's partitions and configs from Kafka, for manifests that rely on broker defaults
    #[arg(long, requires = "files")]
    live: bool,
    /// The name of the generated StreamPolicy
    #[arg(long, default_value = "imported", value_name = "NAME")]
    policy: String,
    #[command(flatten)]
    kafka: super::kafka::KafkaArgs,
    /// The output format. `text` is YAML, with the notes as comments
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

pub async fn run(args: ImportArgs) -> anyhow::Result<CommandResult> {
    check_namespace("--namespace", &args.namespace)?;
    if let Some(finding) = syntax::check_object_name("--policy", &args.policy) {
        anyhow::bail!(finding.format_message());
    }
    let declared = (!args.files.is_empty())
        .then(|| strimzi::build_inventory(&read_json_values(&args.files)?).map_err(anyhow::Error::msg))
        .transpose()?;
    let mut options = ImportOptions {
        namespace: args.namespace,
        namespace_mappings: args.map,
        include: args.prefix,
        exclude: args.exclude,
        dlq_suffixes: args.dlq_suffix,
        policy_name: args.policy,
        current_policy: Default::default(),
        cluster: (args.kafka.cluster.clone(), Default::default()),
    };
    let inventory = match declared {
        Some(mut declared) if !args.live && args.kafka.kafka_config.is_none() => {
            let reason = "Not imported: the KafkaTopic doesn't set spec.partitions. --live reads them from Kafka";
            declared.notes.extend(
                declared
                    .topics
                    .extract_if(.., |_, topic| topic.partition_count < 1)
                    .map(|(name, _)| ImportNote::new(reason, name)),
            );
            declared
        }
        declared => {
            let mut endpoint = args.kafka.resolve_endpoint(None).await?;
            if let Some(resolved) = endpoint.cluster_configs.resolve_cluster(&args.kafka.cluster, Timestamp::now()) {
                (options.cluster.1, options.current_policy) =
                    (resolved.cluster.unwrap_or_default(), resolved.policy.spec.clone());
            }
            options.cluster.1.operator_principal = endpoint.operator_principal.clone();
            live::read_inventory(&endpoint.connect().await?, declared, &options).await?
        }
    };
    let result = generate_manifests(&inventory, &options, Timestamp::now());
    ensure!(
        !result.manifests.is_empty() || !result.notes.is_empty(),
        "there is no topic to import; check --prefix, and that this principal has Describe on the topics"
    );
    eprintln!(
        "{}, {} to add, and {} at the end of the output",
        format_count(result.manifests.len().saturating_sub(1), "stream"),
        format_count(result.principals.len(), "principal"),
        format_count(result.notes.len(), "note")
    );
    let text = render_yaml(&result, &options)?;
    Ok(args.output.render(&result, || text)?.into())
}

fn parse_namespace_mapping(text: &str) -> anyhow::Result<(String, String)> {
    let (prefix, namespace) = text.split_once('=').context("write PREFIX=NAMESPACE, as in orders.=orders")?;
    ensure!(syntax::is_kafka_name(prefix), "PREFIX must be the literal start of a topic name, without `*`");
    check_namespace("the namespace", namespace).map(|()| (prefix.to_owned(), namespace.to_owned()))
}

fn parse_dlq_suffix(text: &str) -> anyhow::Result<String> {
    ensure!(syntax::is_kafka_name(text), "SUFFIX must be the literal end of a topic name, such as -errors");
    Ok(text.to_owned())
}

fn render_yaml(result: &ImportResult, options: &ImportOptions) -> anyhow::Result<String> {
    let mut text = format!(
        "# Before you apply this, add to the spec of the KafkaCluster {}:\n#   policy: {}\n",
        options.cluster.0, options.policy_name
    );
    if !result.principals.is_empty() {
        text += "#   principals:   # Check each namespace: it can get this principal's credentials.\n";
    }
    for principal in &result.principals {
        writeln!(text, "#     - {}", escape_text(&serde_json::to_string(principal)?))?;
    }
    if let Some(current_policy) =
        options.cluster.1.spec.policy.as_ref().filter(|current_policy| **current_policy != options.policy_name)
    {
        writeln!(
            text,
            "# It currently uses the StreamPolicy {current_policy}. The policy below includes all of that policy."
        )?;
    }
    for manifest in &result.manifests {
        write!(text, "---\n{}", serde_saphyr::to_string(manifest)?)?;
    }
    for notes in result.notes.chunk_by(|left, right| left.reason == right.reason) {
        writeln!(text, "\n# {}.", escape_text(&notes[0].reason))?;
        notes.iter().try_for_each(|note| writeln!(text, "#   {}", escape_text(&note.subject)))?;
    }
    Ok(text)
}
