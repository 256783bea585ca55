//! `weir status`: the conditions, findings, pending confirmations and lag of objects. Read-only.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::ensure;
use serde::Serialize;
use weir_controller::kubernetes;
use weir_core::domain::condition::{RECONCILING, STALLED, is_ready_at};
use weir_core::domain::text::{escape_text, quote_value};
use weir_core::domain::{Kind, ManagedObject, RELEASE_HOLD_PURPOSE, Status, format_confirmation_hint};
use weir_core::validation::parse;
use weir_crds::{Condition, FindingSeverity, FindingStatus, RetiringStatus};

use super::CommandResult;
use super::kafka::KafkaArgs;
use super::lag::{GroupLag, measure_lag};
use super::table::{OutputFormat, format_table};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The name or the topic of a stream, a subscription or an account [default: all]
    name: Option<String>,
    /// The namespace [default: that of the kube context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show the objects of all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    kafka: KafkaArgs,
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

/// One object in the output. The field names are the keys of `-o json`.
#[derive(Serialize)]
struct ObjectReport {
    object: String,
    /// Ready for the object's current generation.
    ready: bool,
    conditions: Vec<Condition>,
    findings: Vec<FindingStatus>,
    retiring: Vec<RetiringStatus>,
    /// The tokens that release a held change.
    confirmations: BTreeSet<String>,
    lag: Vec<GroupLag>,
    #[serde(skip)]
    confirmation_hint: Option<String>,
}

/// The exit code is 1 if an object isn't Ready.
pub async fn run(mut args: StatusArgs) -> anyhow::Result<CommandResult> {
    let objects = select_objects(&args).await?;
    let mut reports = Vec::from_iter(objects.iter().map(|(object, status)| build_report(object, status)));
    // A client config file is for one Kafka cluster, which `--cluster` names.
    let is_measured =
        |object: &ManagedObject| args.kafka.kafka_config.is_none() || object.cluster == args.kafka.cluster;
    let consumers = objects.iter().filter(|(object, status)| !status.consumers.is_empty() && is_measured(object));
    for cluster in BTreeSet::from_iter(consumers.map(|(object, _)| object.cluster.clone())) {
        let (cluster_objects, cluster_reports): (Vec<_>, Vec<_>) =
            objects.iter().zip(&mut reports).filter(|((object, _), _)| object.cluster == cluster).unzip();
        args.kafka.cluster = cluster;
        match measure_lag(&args.kafka, &cluster_objects).await {
            Ok(lags) => cluster_reports.into_iter().zip(lags).for_each(|(report, lag)| report.lag = lag),
            Err(error) => eprintln!("warning: the lag is not shown: {}", escape_text(&format!("{error:#}"))),
        }
    }
    let text = args.output.render(&reports, || Vec::from_iter(reports.iter().map(format_report)).join("\n"))?;
    Ok(CommandResult { text, exit_code: u8::from(reports.iter().any(|report| !report.ready)) })
}

async fn select_objects(args: &StatusArgs) -> anyhow::Result<Vec<(ManagedObject, Status)>> {
    let client = kubernetes::create_client().await?;
    let namespace =
        if args.all_namespaces { "" } else { args.namespace.as_deref().unwrap_or(client.default_namespace()) };
    let mut objects = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|kind| kind.is_reconciled()) {
        for raw in kubernetes::list_objects(&client, kind, namespace).await? {
            let (manifest, status) = raw.into_manifest_and_status(kind);
            objects.push((parse::parse_object(manifest), status));
        }
    }
    if let Some(name) = &args.name {
        objects.retain(|(object, _)| object.manifest.id.name == *name || object.key.main_topic() == Some(name));
    }
    let name =
        args.name.as_ref().map(|name| format!(" with the name or topic {}", quote_value(name))).unwrap_or_default();
    let scope = if args.all_namespaces {
        "any namespace".to_owned()
    } else {
        format!("the namespace {namespace}; use -n or -A")
    };
    ensure!(!objects.is_empty(), "there is no stream, subscription or account{name} in {scope}");
    Ok(objects)
}

fn build_report(object: &ManagedObject, status: &Status) -> ObjectReport {
    let held_changes = status.findings.iter().filter(|finding| finding.level == FindingSeverity::Held);
    let confirmations = BTreeSet::from_iter(held_changes.filter_map(|finding| finding.confirmation.clone()));
    let tokens = Vec::from_iter(confirmations.iter().map(String::as_str)).join(",");
    ObjectReport {
        object: object.manifest.id.to_string(),
        ready: is_ready_at(status, object.manifest.generation),
        conditions: status.conditions.clone(),
        findings: status.findings.clone(),
        retiring: status.retiring.clone(),
        confirmation_hint: (!tokens.is_empty())
            .then(|| format_confirmation_hint(RELEASE_HOLD_PURPOSE, &object.manifest.id, &tokens)),
        confirmations,
        lag: Vec::new(),
    }
}

fn format_report(report: &ObjectReport) -> String {
    let mut text = escape_text(&report.object) + "\n";
    let mut add_section = |section: String| section.lines().for_each(|line| _ = writeln!(text, "  {line}"));
    // These two conditions repeat Ready. The findings have the details of every other message but Healthy's.
    let conditions =
        report.conditions.iter().filter(|condition| ![RECONCILING, STALLED].contains(&condition.type_.as_str()));
    let rows = conditions.map(|Condition { type_, status, reason, message, .. }| {
        let is_in_findings = report.findings.iter().any(|finding| message.contains(&finding.message));
        [
            type_.clone(),
            status.clone(),
            reason.clone(),
            if is_in_findings { "see the findings".to_owned() } else { message.clone() },
        ]
    });
    add_section(match report.conditions.is_empty() {
        true => "weir has not reconciled it yet".to_owned(),
        false => format_table(["CONDITION", "STATUS", "REASON", "MESSAGE"], rows),
    });
    if !report.findings.is_empty() {
        let rows = report.findings.iter().map(|finding| {
            let field = finding.field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
            let token = finding.confirmation.as_ref().map(|token| format!(" [{token}]")).unwrap_or_default();
            [format!("{:?}", finding.level), finding.reason.clone(), format!("{field}{}{token}", finding.message)]
        });
        add_section(format_table(["FINDING", "REASON", "MESSAGE"], rows));
    }
    if !report.retiring.is_empty() {
        let rows = report.retiring.iter().map(|retiring| {
            let deadline = retiring.deadline.as_ref().map(|deadline| deadline.0.to_string()).unwrap_or_default();
            [retiring.account.clone(), deadline, retiring.confirmation.clone(), retiring.resources.join(", ")]
        });
        add_section(format_table(["RETIRING FOR", "NOT BEFORE", "TO END NOW", "RESOURCES"], rows));
    }
    if !report.lag.is_empty() {
        add_section(format_table(["GROUP", "TOPIC", "LAG"], report.lag.iter().map(GroupLag::to_row)));
    }
    add_section(escape_text(report.confirmation_hint.as_deref().unwrap_or_default()));
    text
}
