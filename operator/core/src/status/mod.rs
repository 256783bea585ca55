//! Builds statuses from reconciliation results. Equal inputs give an equal status, so weir writes nothing in a steady
//! state.

mod cluster;
mod details;
mod findings;
mod object;
mod orphans;

pub use cluster::{ClusterStatusInput, build_cluster_status, build_policy_status};
use jiff::Timestamp;
pub use object::{ObjectStatusInput, build_object_status, build_waiting_status, has_health_issue};
pub use orphans::{list_orphans, list_retired_topics};

use weir_crds::{Condition, Time};

use crate::domain::condition::{READY, RECONCILING, STALLED, find_condition};
use crate::domain::text::{escape_text, join_limited, truncate_text};
use crate::domain::{Failure, FailureKind, Finding, FindingLevel, ObjectId, Reason, format_confirmation_hint};
use crate::validation::ValidationResult;

const MAX_LISTED_ITEMS: usize = 10;
const MAX_MESSAGE_BYTES: usize = 20_000;

/// The new status, reason and message of a condition.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionUpdate {
    pub status: ConditionStatus,
    pub reason: Reason,
    pub message: String,
}

/// Whether a condition is true, and if not, what it takes to become true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionStatus {
    True,
    /// False until an external event that may still occur. On Ready, this also sets Reconciling.
    Waiting,
    /// False until a user edits an object. On Ready, this also sets Stalled.
    Stalled,
}

impl ConditionUpdate {
    pub fn new(status: ConditionStatus, reason: Reason, message: impl AsRef<str>) -> Self {
        Self { status, reason, message: truncate_text(&escape_text(message.as_ref()), MAX_MESSAGE_BYTES) }
    }

    pub fn waiting(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::new(ConditionStatus::Waiting, reason, message)
    }

    pub fn rejected(validation: &ValidationResult) -> Self {
        Self::new(
            ConditionStatus::Stalled,
            Reason::StandardViolated,
            join_limited(validation.filter_by_level(FindingLevel::Error), MAX_LISTED_ITEMS, ". "),
        )
    }

    pub fn from_failure(failure: &Failure) -> Self {
        match failure.kind {
            FailureKind::Unavailable => Self::waiting(Reason::KafkaUnavailable, &failure.message),
            FailureKind::Retriable | FailureKind::Throttled | FailureKind::TopicAlreadyExists => {
                Self::waiting(Reason::KafkaRefused, &failure.message)
            }
            FailureKind::Rejected => Self::new(ConditionStatus::Stalled, Reason::KafkaRefused, &failure.message),
            FailureKind::TopicNameCollision => {
                let fix = "in Kafka's topic names, `.` and `_` collide, so choose another name or suffix";
                Self::new(ConditionStatus::Stalled, Reason::Conflict, format!("{failure}; {fix}"))
            }
            FailureKind::ConfigsRejected(keys) => Self::new(
                ConditionStatus::Stalled,
                Reason::KafkaRefused,
                format!("{failure}; the broker accepts the request without {keys}"),
            ),
            FailureKind::Unauthorized(permission) => {
                Self::waiting(Reason::NotPermitted, format!("{failure}; weir's principal needs {permission}"))
            }
            FailureKind::SecretForbidden => {
                let fix = "weir needs RBAC access to Secrets in this namespace: set `accounts.enabled=true` in its \
                           Helm chart";
                Self::waiting(Reason::NotPermitted, format!("{failure}; {fix}"))
            }
            FailureKind::NoAuthorizer => {
                let fix = "set `authorizer.class.name` on the brokers, or set `acls: External` on the KafkaCluster";
                Self::waiting(Reason::KafkaRefused, format!("{failure}; {fix}"))
            }
        }
    }

    /// Appends the sentence that asks for `confirmations` on the object `id`, starting with `purpose`. Does nothing if
    /// `confirmations` is empty.
    pub(crate) fn with_confirmation_hint<'a>(
        mut self,
        purpose: &str,
        id: &ObjectId,
        confirmations: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut tokens: Vec<&str> = confirmations.into_iter().collect();
        tokens.sort_unstable();
        tokens.dedup();
        if !tokens.is_empty() {
            self.message += &escape_text(&format!(". {}", format_confirmation_hint(purpose, id, &tokens.join(","))));
        }
        self
    }
}

/// Builds the Compliant condition from `findings` and from other `warnings`.
fn build_compliant_condition<'a>(
    findings: impl Iterator<Item = &'a Finding> + Clone,
    warnings: &[(Reason, String)],
) -> ConditionUpdate {
    let filter_by_level = |level| findings.clone().filter(move |finding| finding.level == level);
    let mut all_warnings: Vec<(Reason, String)> = warnings.to_vec();
    all_warnings
        .extend(filter_by_level(FindingLevel::Warning).map(|finding| (Reason::StandardViolated, finding.to_string())));
    all_warnings.sort_by_key(|(reason, _)| *reason);
    let notes = filter_by_level(FindingLevel::Note).map(ToString::to_string);
    let message = join_limited(all_warnings.iter().map(|(_, text)| text.clone()).chain(notes), MAX_LISTED_ITEMS, ". ");
    match all_warnings.first() {
        Some((reason, _)) => ConditionUpdate::new(ConditionStatus::Stalled, *reason, message),
        None => ConditionUpdate::new(ConditionStatus::True, Reason::MeetsStandard, message),
    }
}

/// Builds the condition list: Ready, then Reconciling or Stalled as kstatus expects them, then `additional`.
///
/// A condition in `additional` without an update is copied from `previous`. `lastTransitionTime` changes only when a
/// condition's status does.
pub(crate) fn build_conditions(
    ready: &ConditionUpdate,
    additional: &[(&str, Option<ConditionUpdate>)],
    previous: &[Condition],
    generation: i64,
    now: Timestamp,
) -> Vec<Condition> {
    let build_condition = |condition_type: &str, is_true: bool, update: &ConditionUpdate| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = find_condition(previous, condition_type).filter(|condition| condition.status == status);
        Condition {
            type_: condition_type.to_owned(),
            status: status.to_owned(),
            reason: update.reason.name().to_owned(),
            message: update.message.clone(),
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or_else(|| truncate_to_seconds(now), |condition| condition.last_transition_time.clone()),
        }
    };
    let kstatus_condition = match ready.status {
        ConditionStatus::True => None,
        ConditionStatus::Waiting => Some(build_condition(RECONCILING, true, ready)),
        ConditionStatus::Stalled => Some(build_condition(STALLED, true, ready)),
    };
    let additional = additional.iter().filter_map(|(condition_type, update)| match update {
        Some(update) => Some(build_condition(condition_type, update.status == ConditionStatus::True, update)),
        None => find_condition(previous, condition_type).cloned(),
    });
    let ready_condition = build_condition(READY, ready.status == ConditionStatus::True, ready);
    [ready_condition].into_iter().chain(kstatus_condition).chain(additional).collect()
}

/// Kubernetes stores whole seconds, and a written status must compare equal to the one that the watch returns.
fn truncate_to_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
