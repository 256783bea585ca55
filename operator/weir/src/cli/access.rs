//! `weir access`: who can do what, by Kafka's live ACLs. Read-only.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use weir_core::domain::text::quote_value;
use weir_core::domain::{AclOperation, ResourcePattern};
use weir_core::engine::Worker;
use weir_kafka::AclFilter;
use weir_tools::access::{AccessEntry, AccessFilter, list_access};

use super::CommandResult;
use super::kafka::KafkaArgs;
use super::table::{OutputFormat, format_table};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("filter").args(["topic", "principal"]).required(true).multiple(true)))]
pub struct AccessArgs {
    /// Show the access to this topic, which need not exist
    #[arg(long)]
    topic: Option<String>,
    /// Show the access of this principal, such as User:orders.order-service
    #[arg(long)]
    principal: Option<String>,
    #[command(flatten)]
    kafka: KafkaArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

pub async fn run(args: AccessArgs) -> anyhow::Result<CommandResult> {
    let (topic, principal) = (args.topic.as_deref(), args.principal.as_deref());
    if let Some(principal) = principal {
        ensure!(principal.contains(':'), "--principal {} has no type; write it as User:<name>", quote_value(principal));
    }
    let session = args.kafka.resolve_endpoint(None).await?.connect().await?;
    let acl_filter = topic.map(|topic| AclFilter::for_resource(&ResourcePattern::topic(topic))).unwrap_or_default();
    let (acls, ledger) = tokio::join!(session.admin_client(Worker::Fast).list_acls(&acl_filter), session.read_ledger());
    let entries = list_access(&acls.context("can't list the ACLs")?, &ledger?.1, &AccessFilter { topic, principal });
    Ok(args.output.render(&entries, || format_entries(&entries))?.into())
}

fn format_entries(entries: &[AccessEntry]) -> String {
    let rows = entries.iter().map(|entry| {
        let host = entry.host.as_ref().map(|host| format!(" from {host}")).unwrap_or_default();
        let effects = [("", &entry.allowed), ("DENY ", &entry.denied), ("overridden by a DENY: ", &entry.overridden)];
        let effects = effects.into_iter().filter(|(_, operations)| !operations.is_empty());
        [
            format!("{}{host}", entry.principal),
            entry.resource.clone(),
            Vec::from_iter(effects.map(|(label, operations)| label.to_owned() + &join_operations(operations)))
                .join("; "),
            if entry.declared_by.is_empty() { "not declared".to_owned() } else { entry.declared_by.join(", ") },
        ]
    });
    let table = match entries {
        [] => "No ACL gives this access.\n".to_owned(),
        _ => format_table(["PRINCIPAL", "RESOURCE", "OPERATIONS", "DECLARED BY"], rows),
    };
    table
        + "\nSuper users need no ACL. With allow.everyone.if.no.acl.found=true, nobody does on a resource that has none.\n"
}

fn join_operations(operations: &BTreeSet<AclOperation>) -> String {
    Vec::from_iter(operations.iter().map(|operation| format!("{operation:?}"))).join(", ")
}
