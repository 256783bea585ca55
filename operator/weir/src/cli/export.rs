//! `weir export`: describes the streams in files or in the current kube context as AsyncAPI or Mermaid.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use weir_core::desired::active_stream;
use weir_core::domain::text::{escape_text, format_count, join_limited};
use weir_core::domain::{Kind, Manifest};
use weir_tools::export::{export_asyncapi, export_mermaid};
use weir_tools::offline::validate_manifests;

use super::CommandResult;
use super::input::{ManifestInput, check_namespace};
use weir_controller::kubernetes;

#[derive(clap::Subcommand)]
pub enum ExportCommand {
    /// Print the stream catalog as AsyncAPI 3.0 with Kafka bindings
    Asyncapi {
        #[command(flatten)]
        source: ExportSourceArgs,
        /// The document's title
        #[arg(long, default_value = "Event streams")]
        title: String,
        /// The output format
        #[arg(short, long, value_enum, default_value = "yaml")]
        output: ExportFormat,
    },
    /// Print a Mermaid flowchart of the producers, topics and consumers
    Mermaid {
        #[command(flatten)]
        source: ExportSourceArgs,
        /// Include each consumer group's retry chain
        #[arg(long)]
        chains: bool,
    },
}

#[derive(clap::Args)]
pub struct ExportSourceArgs {
    /// A file, a directory, or - for standard input [default: the objects in the current kube context]
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "PATH")]
    files: Vec<PathBuf>,
    /// With -f, the namespace of objects without metadata.namespace. Without -f, the only namespace to read
    #[arg(short, long)]
    namespace: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ExportFormat {
    Yaml,
    Json,
}

pub async fn run(command: ExportCommand) -> anyhow::Result<CommandResult> {
    let (ExportCommand::Asyncapi { source, .. } | ExportCommand::Mermaid { source, .. }) = &command;
    let manifests = source.read_manifests().await?;
    // Each manifest is validated as an update of itself, so that its violations are ratcheted, and a stream that
    // violates a newer rule is still exported.
    let offline_clusters = validate_manifests(&manifests, Some(&manifests), Timestamp::now()).clusters;
    let streams_by_cluster = offline_clusters.iter().map(|(name, offline_cluster)| {
        active_stream::list_all(&offline_cluster.ownership, &offline_cluster.cluster)
            .map(|stream| (name.as_str(), stream))
    });
    let streams: Vec<_> = streams_by_cluster.flatten().collect();

    let exported_ids: std::collections::HashSet<_> = streams.iter().map(|(_, stream)| &stream.record.owner).collect();
    let is_exportable = |kind: Kind| match kind {
        Kind::EventStream | Kind::EventSubscription => true,
        Kind::KafkaCluster | Kind::StreamPolicy | Kind::KafkaAccount | Kind::DeadLetterReplay => false,
    };
    let exportable_ids = manifests.iter().map(|manifest| &manifest.id).filter(|id| is_exportable(id.kind));
    let omitted_ids: Vec<_> = exportable_ids.filter(|id| !exported_ids.contains(id)).collect();
    if !omitted_ids.is_empty() {
        let (object_count, names) =
            (format_count(omitted_ids.len(), "object"), escape_text(&join_limited(omitted_ids, 5, ", ")));
        eprintln!(
            "warning: {object_count} omitted because of a name conflict, a missing stream or an unauthorized \
             subscription: {names}"
        );
    }
    anyhow::ensure!(!streams.is_empty(), "there is no EventStream to export");
    Ok(match command {
        ExportCommand::Mermaid { chains, .. } => export_mermaid(&streams, chains),
        ExportCommand::Asyncapi { ref title, output, .. } => {
            let clusters: BTreeMap<_, _> = offline_clusters
                .iter()
                .map(|(name, offline_cluster)| (name.as_str(), &offline_cluster.cluster))
                .collect();
            let document = export_asyncapi(title, &clusters, &streams);
            match output {
                ExportFormat::Yaml => serde_saphyr::to_string(&document)?,
                ExportFormat::Json => format!("{document:#}\n"),
            }
        }
    }
    .into())
}

impl ExportSourceArgs {
    async fn read_manifests(&self) -> anyhow::Result<Vec<Manifest>> {
        self.namespace.iter().try_for_each(|namespace| check_namespace("--namespace", namespace))?;
        if !self.files.is_empty() {
            let input = ManifestInput::read(&self.files, self.namespace.as_deref().unwrap_or("default"))?;
            input.ensure_not_empty()?;
            return input.into_manifests();
        }
        let (client, mut manifests) = (kubernetes::create_client().await?, Vec::new());
        for kind in [Kind::KafkaCluster, Kind::EventStream, Kind::EventSubscription] {
            let namespace = self.namespace.as_deref().filter(|_| kind.is_namespaced()).unwrap_or_default();
            let listed = match kubernetes::list_objects(&client, kind, namespace).await {
                Err(error) if !kind.is_namespaced() => {
                    eprintln!(
                        "warning: can't list KafkaClusters, so the export assumes Production and has no server \
                         address: {}",
                        escape_text(&error.to_string())
                    );
                    Vec::new()
                }
                listed => listed.map_err(|error| {
                    anyhow::anyhow!("{error}; pass -n with a namespace that you can read, or -f with files")
                })?,
            };
            manifests
                .extend(listed.into_iter().map(|raw| raw.into_manifest_and_status::<serde::de::IgnoredAny>(kind).0));
        }
        Ok(manifests)
    }
}
