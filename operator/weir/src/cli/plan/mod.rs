//! `weir plan`: shows what the operator would do, by running its engine with simulated writes.

mod diff;
mod output;

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, bail, ensure};
use diff::{PlanEntry, PlanVerdict};
use jiff::Timestamp;
use output::{PlanFormat, PlanReport};
use weir_core::config::cluster::Cluster;
use weir_core::domain::text::{format_count, join_limited};
use weir_core::domain::{FindingLevel, Kind, ManagedObject, Manifest, ObjectId};
use weir_core::engine::cluster_config_cache::{ClusterConfigCache, validate_policy_manifest};
use weir_core::engine::{EngineReply, EngineRequest, Worker};
use weir_core::ledger::OwnershipIndex;
use weir_core::validation::ResolvedCluster;
use weir_core::validation::parse;
use weir_tools::dry_run::{DryRunEngine, DryRunInput, DryRunRequest, reconstruct_object};
use weir_tools::offline::find_immutable_field_edit;

use super::CommandResult;

/// The arguments of `weir plan`.
#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    input: super::input::InputArgs,
    #[command(flatten)]
    kafka: super::kafka::KafkaArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: PlanFormat,
}

/// Prints the plan. The exit code is 1 if any object would be held or rejected.
pub async fn run_plan(args: PlanArgs) -> anyhow::Result<CommandResult> {
    let (input, base) = args.input.read()?;
    let (manifests, base_manifests, cluster_name) =
        (input.into_manifests()?, base.into_manifests()?, &args.kafka.cluster);
    let declared_cluster = manifests
        .iter()
        .find(|manifest| manifest.id.kind == Kind::KafkaCluster && manifest.id.name == *cluster_name)
        .and_then(|manifest| parse::parse_spec(manifest).ok())
        .map(Cluster::new);
    let mut target = args.kafka.resolve_endpoint(declared_cluster.as_ref()).await?;
    let session = target.connect().await?;
    let (metadata, index, _) = session.read_ledger().await?;

    let (now, mut report) = (Timestamp::now(), PlanReport::default());
    let (mut resolved_cluster, affects_all_keys) =
        resolve_proposed_cluster(&mut target.cluster_configs, &manifests, cluster_name, now, &mut report)?;
    if let Some(cluster) = &mut resolved_cluster.cluster {
        cluster.operator_principal = target.operator_principal.clone();
    }
    let cluster_id = resolved_cluster.manifest.id.clone();
    if let Some(owner) = index.ledger_owner.as_ref().filter(|owner| owner.cluster_name != *cluster_name) {
        let problem =
            format!("its ledger belongs to the KafkaCluster {}; check --cluster and `ledgerTopic`", owner.cluster_name);
        report.entries.push(PlanEntry::blocked(&cluster_id, PlanVerdict::Held, problem));
    }
    let objects = select_objects(&manifests, cluster_name, &index, &mut report)?;
    let input_ids: HashSet<&ObjectId> = manifests.iter().map(|manifest| &manifest.id).collect();
    let deleted_ids =
        base_manifests.into_iter().map(|manifest| manifest.id).filter(|id| !input_ids.contains(id)).collect();
    if args.input.base.is_empty() {
        report.skipped.push("deletions: pass the previous manifests with --base".to_owned());
    }

    let input = DryRunInput { resolved_cluster, objects, deleted_ids, affects_all_keys };
    let mut dry_run = DryRunEngine::new(input, metadata, index, now);
    let mut reply = None;
    while let Some(request) = dry_run.next_request(reply.take()) {
        reply = Some(match request {
            DryRunRequest::Observe(query) => {
                session.execute(Worker::Bulk, &EngineRequest::Observe(query), &|| false).await?
            }
            DryRunRequest::Validate(changes) => {
                EngineReply::Applied(session.admin_client(Worker::Bulk).validate_changes(&changes, &|| true).await)
            }
        });
    }
    report.skipped.extend(
        dry_run.validation_failure().map(|failure| format!("the broker's check of topics and configs: {failure}")),
    );
    if let Some(impact) = dry_run.held_cluster_change() {
        let problem = format!("{impact}; once it is applied, the KafkaCluster's status shows the confirmation");
        report.entries.push(PlanEntry::blocked(&cluster_id, PlanVerdict::Held, problem));
    }
    report.entries.extend(dry_run.collect_object_plans().iter().map(|planned| PlanEntry::new(planned, &dry_run)));
    let exit_code = u8::from(report.entries.iter().any(|entry| entry.verdict != PlanVerdict::Ready));
    Ok(CommandResult { text: args.output.render_report(&report)?, exit_code })
}

/// Returns the KafkaCluster with `manifests` applied, and whether every key must be planned: the cluster or its policy
/// changes, or the cluster carries confirmations. Adds rejected manifests to `report`.
fn resolve_proposed_cluster(
    config_cache: &mut ClusterConfigCache,
    manifests: &[Manifest],
    cluster_name: &str,
    now: Timestamp,
    report: &mut PlanReport,
) -> anyhow::Result<(ResolvedCluster, bool)> {
    let current = config_cache.resolve_cluster(cluster_name, now);
    let mut report_errors = |id: &ObjectId, validation: &weir_core::validation::ValidationResult| {
        let errors =
            validation.is_rejected().then(|| join_limited(validation.filter_by_level(FindingLevel::Error), 10, ". "));
        report.entries.extend(errors.map(|errors| PlanEntry::blocked(id, PlanVerdict::Rejected, errors)));
    };
    let mut is_declared = false;
    for manifest in manifests {
        match manifest.id.kind {
            Kind::KafkaCluster => is_declared |= manifest.id.name == cluster_name,
            Kind::StreamPolicy => report_errors(&manifest.id, &validate_policy_manifest(manifest).0),
            Kind::EventStream | Kind::EventSubscription | Kind::KafkaAccount | Kind::DeadLetterReplay => continue,
        }
        config_cache.put_proposed(manifest.clone(), now);
    }
    let Some(resolved) = config_cache.resolve_cluster(cluster_name, now) else {
        bail!(
            "with --kafka-config, add the KafkaCluster {cluster_name} and its StreamPolicy to -f: they determine defaults, principals and rules"
        )
    };
    if is_declared {
        report_errors(&resolved.manifest.id, &resolved.validation);
    }
    let cluster = resolved
        .cluster
        .as_ref()
        .with_context(|| format!("the KafkaCluster {cluster_name} is rejected; `weir validate` shows the errors"))?;
    ensure!(
        resolved.missing_policy.is_none(),
        "the StreamPolicy {} is missing or invalid; add it to -f",
        cluster.spec.policy.as_deref().unwrap_or_default()
    );
    let has_confirmations = is_declared && resolved.manifest.confirmations().next().is_some();
    let is_unchanged = current
        .is_some_and(|current| current.cluster == resolved.cluster && current.policy.spec == resolved.policy.spec);
    Ok((resolved, !is_unchanged || has_confirmations))
}

/// Returns the objects of `cluster_name` that the API server would accept. Adds the others to `report`.
fn select_objects(
    manifests: &[Manifest],
    cluster_name: &str,
    index: &OwnershipIndex,
    report: &mut PlanReport,
) -> anyhow::Result<Vec<ManagedObject>> {
    let active_records = index.records().filter(|(_, record)| record.deletion.is_none());
    let active_records: HashMap<&ObjectId, _> =
        active_records.map(|(key, record)| (&record.owner, (key, record))).collect();
    let (mut objects, mut other_cluster_objects, mut specs_by_id) = (Vec::new(), BTreeSet::new(), HashMap::new());
    for manifest in manifests.iter().filter(|manifest| manifest.id.kind.is_reconciled()) {
        match specs_by_id.insert(&manifest.id, &manifest.spec) {
            Some(duplicate) if *duplicate == manifest.spec => continue,
            Some(_) => {
                bail!("the {} is declared twice, with different specs; plan each environment separately", manifest.id)
            }
            None => {}
        }
        let object = parse::parse_object(manifest.clone());
        let recorded_object =
            active_records.get(&manifest.id).map(|(key, record)| reconstruct_object(key, record, cluster_name));
        if let Some(finding) =
            recorded_object.as_ref().and_then(|recorded_object| find_immutable_field_edit(recorded_object, &object))
        {
            report.entries.push(PlanEntry::blocked(&manifest.id, PlanVerdict::Rejected, finding.to_string()));
        } else if object.cluster != cluster_name {
            other_cluster_objects.insert((object.cluster, object.manifest.id));
        } else {
            objects.push(object);
        }
    }
    if let Some((other_cluster, _)) = other_cluster_objects.first() {
        let hint = format!(
            "{} for other KafkaClusters: plan those with --cluster, such as --cluster {other_cluster}",
            format_count(other_cluster_objects.len(), "object")
        );
        ensure!(
            !objects.is_empty() || !report.entries.is_empty(),
            "the input has no objects for the KafkaCluster {cluster_name}, and {hint}"
        );
        report.skipped.push(hint);
    }
    if objects.iter().any(|object| object.manifest.id.kind == Kind::KafkaAccount) {
        report.skipped.push("the Secrets of KafkaAccounts, which are assumed to match the ledger".to_owned());
    }
    Ok(objects)
}
