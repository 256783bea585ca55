//! `weir orphans`: lists the orphans and the retired topics in the ledger. Read-only.

use weir_core::status::{list_orphans, list_retired_topics};
use weir_crds::{CONFIRM_ANNOTATION, Orphan};

use super::CommandResult;
use super::table::{OutputFormat, format_table};

#[derive(clap::Args)]
pub struct OrphansArgs {
    #[command(flatten)]
    kafka: super::kafka::KafkaArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

pub async fn run(args: OrphansArgs) -> anyhow::Result<CommandResult> {
    let (_, ownership_index, _) = args.kafka.resolve_endpoint(None).await?.connect().await?.read_ledger().await?;
    anyhow::ensure!(
        ownership_index.ledger_owner.is_some(),
        "the ledger topic is missing or empty, so weir manages nothing in this Kafka cluster"
    );
    if !ownership_index.undecodable_keys().is_empty() {
        eprintln!(
            "warning: {} ledger records can't be decoded by this version of weir, and are omitted",
            ownership_index.undecodable_keys().len()
        );
    }
    let orphans = [list_orphans(&ownership_index), list_retired_topics(&ownership_index)].concat();
    Ok(args.output.render(&orphans, || format_orphans(&orphans))?.into())
}

fn format_orphans(orphans: &[Orphan]) -> String {
    if orphans.is_empty() {
        return "No orphans: every managed resource belongs to an existing object.\n".to_owned();
    }
    let rows = orphans.iter().map(|orphan| {
        let deadline = orphan.deadline.as_ref().map_or("none".to_owned(), |deadline| deadline.0.to_string());
        [
            orphan.name.clone(),
            format!("{} {}", orphan.kind, orphan.object),
            orphan.topics.to_string(),
            orphan.grants.to_string(),
            deadline,
            orphan.outlook.clone(),
        ]
    });
    format_table(["NAME", "OBJECT", "TOPICS", "ACLS", "DEADLINE", "NEXT ACTION"], rows)
        + &format!(
            "\nTo recover an orphan, reapply its object in the same namespace. To act on one now, annotate the \
             KafkaCluster with\n\
             {CONFIRM_ANNOTATION}: \"revoke:<name>\", \"delete:<name>\" or \"release:<name>\". `-o json` has the \
             exact values.\n"
        )
}
