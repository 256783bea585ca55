//! Converts the planned change of one object into diff lines and a description of its consequences.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use weir_core::domain::text::{format_count, join_limited};
use weir_core::domain::topic_config::{CleanupPolicy, RETENTION_MS};
use weir_core::domain::{
    Acl, Change, CredentialChange, NewTopic, ObjectId, ObservedTopic, RELEASE_HOLD_PURPOSE, Reason,
    format_confirmation_hint,
};
use weir_crds::DurationString;
use weir_tools::dry_run::{DryRunEngine, ObjectPlan};

/// What would happen to an object.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlanAction {
    Create,
    Adopt,
    Change,
    Delete,
    None,
}

/// Whether an object would become Ready.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlanVerdict {
    Ready,
    Held,
    /// It would be rejected, or wait for a missing dependency.
    #[serde(rename = "refused")]
    Rejected,
}

/// One object in the output. The field names are the JSON keys.
#[derive(Serialize)]
pub struct PlanEntry {
    #[serde(skip)]
    id: ObjectId,
    pub object: String,
    pub action: PlanAction,
    pub verdict: PlanVerdict,
    /// Each write, as the operator would log it.
    pub changes: Vec<String>,
    pub adopted: Vec<String>,
    pub consequences: Vec<String>,
    /// Why the object is held or rejected.
    pub problems: Vec<String>,
    /// The records that the held changes delete once they are confirmed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    losses: Vec<TopicLoss>,
    /// The value of `weir.dev/confirm` that permits the held changes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub confirmation: String,
    /// The diff lines, each with its marker.
    #[serde(skip)]
    pub lines: Vec<(char, String)>,
}

/// The records that the held changes delete from one topic. The field names are the JSON keys.
#[derive(Serialize)]
struct TopicLoss {
    topic: String,
    records: i64,
    /// Otherwise `records` is an upper bound.
    exact: bool,
}

impl PlanEntry {
    /// Creates the entry of an object that `problem` keeps from being planned.
    pub fn blocked(id: &ObjectId, verdict: PlanVerdict, problem: String) -> Self {
        Self { problems: vec![problem], ..Self::empty(id, PlanAction::None, verdict) }
    }

    pub fn new(planned: &ObjectPlan, dry_run: &DryRunEngine) -> Self {
        let mut entry = Self::empty(&planned.id, classify_action(planned), PlanVerdict::Ready);
        entry.changes = planned.changes.iter().map(ToString::to_string).collect();
        entry.adopted.clone_from(&planned.adopted_topics);
        entry.lines.extend(planned.adopted_topics.iter().map(|topic| ('=', format!("topic {topic} is adopted"))));
        entry.lines.extend(planned.changes.iter().filter_map(|change| build_change_line(change, dry_run)));
        entry.lines.extend(build_acl_lines(&planned.changes));
        entry.consequences = describe_consequences(planned);
        if planned.is_in_input || !planned.held_changes.is_empty() {
            entry.set_verdict(planned);
        }
        entry
    }

    /// Returns the line that says how to confirm the held changes.
    pub fn format_confirmation_hint(&self) -> Option<String> {
        (!self.confirmation.is_empty())
            .then(|| format_confirmation_hint(RELEASE_HOLD_PURPOSE, &self.id, &self.confirmation))
    }

    fn empty(id: &ObjectId, action: PlanAction, verdict: PlanVerdict) -> Self {
        Self {
            id: id.clone(),
            object: id.to_string(),
            action,
            verdict,
            changes: Vec::new(),
            adopted: Vec::new(),
            consequences: Vec::new(),
            problems: Vec::new(),
            losses: Vec::new(),
            confirmation: String::new(),
            lines: Vec::new(),
        }
    }

    /// Sets the verdict, the problems and the confirmation from the held changes and the Ready condition.
    fn set_verdict(&mut self, planned: &ObjectPlan) {
        for held_change in &planned.held_changes {
            self.problems.push(held_change.impact.clone());
            self.verdict = PlanVerdict::Held;
        }
        self.losses.extend(planned.held_losses.iter().map(|(topic, count)| TopicLoss {
            topic: topic.clone(),
            records: count.max,
            exact: count.is_exact(),
        }));
        self.confirmation = Vec::from_iter(BTreeSet::from_iter(
            planned.held_changes.iter().map(|held_change| &*held_change.confirmation),
        ))
        .join(",");
        match planned
            .ready_condition
            .as_ref()
            .filter(|ready| ready.status != "True" && ready.reason != Reason::ChangeHeld.name())
        {
            Some(ready)
                if [Reason::Suspended, Reason::RenamingGroup].map(Reason::name).contains(&ready.reason.as_str()) =>
            {
                self.consequences.push(ready.message.clone())
            }
            Some(ready) => {
                self.problems.push(ready.message.clone());
                self.verdict = PlanVerdict::Rejected;
            }
            None => {}
        }
    }
}

fn classify_action(planned: &ObjectPlan) -> PlanAction {
    let is_new =
        planned.record_after.is_some() && planned.record_before.as_ref().is_none_or(|record| record.deletion.is_some());
    match &planned.ready_condition {
        None => PlanAction::Delete,
        Some(_) if !planned.adopted_topics.is_empty() => PlanAction::Adopt,
        Some(_) if is_new => PlanAction::Create,
        Some(_) if planned.changes.is_empty() && describe_retirements(planned).is_empty() => PlanAction::None,
        Some(_) => PlanAction::Change,
    }
}

/// Returns the diff line for `change`, or `None` for an ACL, which `build_acl_lines` groups.
fn build_change_line(change: &Change, dry_run: &DryRunEngine) -> Option<(char, String)> {
    let live_topic = change.topic().and_then(|topic| dry_run.find_live_topic(topic));
    Some(match change {
        Change::CreateTopic(new_topic) => ('+', format!("topic {}: {}", new_topic.name, describe_new_topic(new_topic))),
        Change::CreatePartitions { topic, partition_count: partitions, .. } => (
            '~',
            format!(
                "topic {topic}: partitions {} -> {partitions}",
                live_topic.map_or(0, |live_topic| live_topic.partition_count)
            ),
        ),
        Change::AlterTopicConfigs { topic, config } => {
            let config_changes =
                config.iter().map(|(key, value)| describe_config_change(key, value.as_deref(), live_topic));
            ('~', format!("topic {topic}: {}", Vec::from_iter(config_changes).join(", ")))
        }
        Change::DeleteTopic(topic) => ('-', format!("topic {topic}, with all its records")),
        Change::Credential(_, CredentialChange::WriteSecret { .. } | CredentialChange::SetPassword(_)) => {
            ('+', change.to_string())
        }
        Change::Credential(..) => ('-', change.to_string()),
        Change::CommitOffsets { .. } | Change::AlterQuotas { .. } => ('~', change.to_string()),
        Change::CreateAcl(_) | Change::DeleteAcl(_) => return None,
    })
}

fn describe_new_topic(new_topic: &NewTopic) -> String {
    let retention = match CleanupPolicy::from_config(&new_topic.config) {
        Some(CleanupPolicy::COMPACT_ONLY) => "compacted".to_owned(),
        _ => format!(
            "retention {}",
            format_config_value(RETENTION_MS, new_topic.config.get(RETENTION_MS).map(String::as_str))
        ),
    };
    format!(
        "{}, replication factor {}, {retention}",
        format_count(new_topic.partition_count, "partition"),
        new_topic.replication_factor
    )
}

fn describe_config_change(key: &str, new_value: Option<&str>, live_topic: Option<&ObservedTopic>) -> String {
    format!(
        "{key} {} -> {}",
        format_config_value(key, live_topic.and_then(|live_topic| live_topic.config_value(key))),
        format_config_value(key, new_value)
    )
}

fn format_config_value(key: &str, value: Option<&str>) -> String {
    match value.map(|value| (value, value.parse())) {
        Some((_, Ok(millis))) if key.ends_with(".ms") => DurationString::from_millis(millis).0,
        Some((value, _)) => value.to_owned(),
        None => "(broker default)".to_owned(),
    }
}

/// Returns one line for each principal and resource, which lists the operations.
fn build_acl_lines(changes: &[Change]) -> Vec<(char, String)> {
    let mut operations: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (marker, acl) in changes.iter().filter_map(to_marked_acl) {
        let verb = if acl.is_deny { "is denied" } else { "may" };
        operations
            .entry((marker, &acl.principal, verb, &acl.resource))
            .or_default()
            .push(format!("{:?}", acl.operation));
    }
    let to_line = |((marker, principal, verb, resource), operations): ((char, _, _, _), Vec<String>)| {
        (marker, format!("{principal} {verb} {} on {resource}", operations.join(", ")))
    };
    operations.into_iter().map(to_line).collect()
}

fn to_marked_acl(change: &Change) -> Option<(char, &Acl)> {
    match change {
        Change::CreateAcl(acl) => Some(('+', acl)),
        Change::DeleteAcl(acl) => Some(('-', acl)),
        _ => None,
    }
}

fn describe_consequences(planned: &ObjectPlan) -> Vec<String> {
    let mut descriptions: Vec<String> =
        planned.confirmed_impacts.iter().map(|impact| format!("Confirmed: {impact}")).collect();
    descriptions.extend(describe_lost_access(&planned.lost_access, "loses"));
    descriptions.extend(describe_retirements(planned));
    let rotates_password = planned.changes.iter().any(|change| {
        matches!(change, Change::Credential(_, CredentialChange::WriteSecret { copy_password_from: None }))
    });
    if rotates_password && planned.record_before.is_some() {
        descriptions.push("The old password stops working, so the pods that use it must restart".to_owned());
    }
    if let Some(orphan) = &planned.orphan {
        descriptions.push(match &orphan.deadline {
            Some(deadline) => {
                format!("Nothing changes until the grace period ends at {}: {}", deadline.0, orphan.outlook)
            }
            None => format!("There is no grace period: {}", orphan.outlook),
        });
        descriptions.extend(describe_lost_access(&planned.expiring_access, "then loses"));
    }
    descriptions
}

/// Returns one sentence for each principal whose old names start to retire.
fn describe_retirements(planned: &ObjectPlan) -> Vec<String> {
    let is_new =
        |acl: &&Acl| planned.record_before.as_ref().is_none_or(|record| !record.retiring_acls.contains_key(acl));
    let mut resources: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for acl in planned.record_after.iter().flat_map(|record| record.retiring_acls.keys()).filter(is_new) {
        resources.entry(&acl.principal).or_default().insert(&acl.resource);
    }
    let describe = |(principal, resources)| {
        format!(
            "{principal} keeps its old names for now, and loses them once they retire: {}",
            join_limited::<_>(resources, 4, ", ")
        )
    };
    resources.into_iter().map(describe).collect()
}

/// Returns one sentence for each principal of `acls`, which are on topics.
fn describe_lost_access(acls: &[Acl], verb: &str) -> Vec<String> {
    let mut topics: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for acl in acls {
        topics.entry(&acl.principal).or_default().insert(&acl.resource.name);
    }
    topics
        .into_iter()
        .map(|(principal, topics)| format!("{principal} {verb} access to {}", join_limited(topics, 4, ", ")))
        .collect()
}
