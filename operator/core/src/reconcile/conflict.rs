//! Detects that a resource of an object has another owner, and describes the conflict and its fix.

use std::fmt;

use crate::desired::subscription::find_authorizing_stream;
use crate::domain::text::quote_value;
use crate::domain::{
    Confirmation, DesiredState, Finding, FindingLevel, ManagedObject, ObjectId, OrphanCommand, Reason, ReconcileKey,
    ResourcePattern, ResourceType, ScramCredential, ServiceAccountId,
};
use crate::ledger::{OwnershipIndex, OwnershipRecord, ResourceCollision};
use crate::plan::UnmanagedResource;
use crate::validation::ReconcileContext;
use crate::validation::rules::UNIQUE_GROUP_RULE_ID;

const CHOOSE_ANOTHER_GROUP: &str = "choose another group, since each consumer group belongs to one service";

/// A topic, group, prefix, SCRAM user or Secret that an object declares and can't own.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    field: ConflictField,
    problem: String,
    fix: String,
    /// The other owner is an object that weir manages, which may release the resource.
    pub is_transient: bool,
}

/// The field of the spec that a conflict is reported on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ConflictField {
    Spec,
    Topic,
    Retry,
    Consumers,
    Group,
    ServiceAccount,
    SecretName,
}

impl ConflictField {
    /// The field that declares the consumer groups of `key`.
    fn for_consumer_group(key: &ReconcileKey) -> Self {
        if key.as_stream().is_some() { Self::Consumers } else { Self::Group }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Spec => "spec",
            Self::Topic => "spec.topic",
            Self::Retry => "spec.retry",
            Self::Consumers => "spec.consumers",
            Self::Group => "spec.group",
            Self::ServiceAccount => "spec.serviceAccount",
            Self::SecretName => "spec.secretName",
        }
    }

    /// The id of the validation rule that a conflict on this field violates.
    fn violated_rule(self) -> Option<&'static str> {
        match self {
            Self::Consumers | Self::Group => Some(UNIQUE_GROUP_RULE_ID),
            Self::Spec | Self::Topic | Self::Retry | Self::ServiceAccount | Self::SecretName => None,
        }
    }
}

impl Conflict {
    /// The finding cites the violated rule, or else the condition reason `Conflict`.
    pub fn to_finding(&self) -> Finding {
        let rule = self.field.violated_rule().unwrap_or(Reason::Conflict.name());
        Finding::new(self.field.path(), &self.problem, &self.fix).with_rule(rule)
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.violated_rule() {
            Some(_) => self.to_finding().fmt(formatter),
            None => write!(formatter, "{}: {}; {}", self.field.path(), self.problem, self.fix),
        }
    }
}

/// The first conflict of `object` that the ownership index shows, without a request to Kafka.
pub fn find_conflict(object: &ManagedObject, context: ReconcileContext<'_>) -> Option<Conflict> {
    let (id, ownership) = (&object.manifest.id, context.ownership);
    let active_record = ownership.get(&object.key).filter(|record| record.deletion.is_none());
    let other_owner = active_record.map(|record| &record.owner).filter(|owner| *owner != id);
    find_key_conflict(&object.key, &id.namespace, other_owner, ownership).or_else(|| {
        let (desired, _) = context.build_key_state(&object.key, object.spec.as_ref().ok()?, &id.namespace);
        find_resource_conflict(&object.key, &desired, ownership)
    })
}

/// Why an object of `namespace` can't own `key`: the existing object `other_owner` owns it, or its record belongs to
/// another namespace and isn't released.
pub(super) fn find_key_conflict(
    key: &ReconcileKey,
    namespace: &str,
    other_owner: Option<&ObjectId>,
    ownership: &OwnershipIndex,
) -> Option<Conflict> {
    if let Some(owner) = other_owner {
        return Some(describe_owned_key(key, owner));
    }
    let record = ownership.get(key).filter(|record| !record.is_claimable_by(namespace))?;
    Some(describe_other_namespace(key, record, ownership))
}

/// The warning for a subscription that no stream authorizes. It is the same whether or not the stream exists.
pub fn check_subscription_authorization(object: &ManagedObject, ownership: &OwnershipIndex) -> Option<Finding> {
    let (spec, namespace) = (object.spec.as_ref().ok()?.as_subscription()?, &object.manifest.id.namespace);
    let account = ServiceAccountId::new(namespace, &spec.consumer.service_account);
    find_authorizing_stream(spec, namespace, ownership).is_none().then(|| {
        let problem = format!("no stream of the topic {} authorizes {account} to subscribe", quote_value(&spec.topic));
        let fix = format!("check the topic name, or ask its owner to add {} to `subscribers`", quote_value(&account));
        Finding::new("spec.topic", problem, fix)
            .with_rule(Reason::NotPermitted.name())
            .with_level(FindingLevel::Warning)
    })
}

/// The conflict of an object that declares `key`, which `owner` owns.
fn describe_owned_key(key: &ReconcileKey, owner: &ObjectId) -> Conflict {
    let (field, resource, fix) = match key {
        ReconcileKey::Subscription(pair) => {
            (ConflictField::Group, format!("the group {}", pair.as_tuple().1), CHOOSE_ANOTHER_GROUP)
        }
        ReconcileKey::Account(_) => {
            (ConflictField::ServiceAccount, format!("the account {}", key.name()), "choose another service account")
        }
        ReconcileKey::Stream(_) | ReconcileKey::Unknown(_) => {
            (ConflictField::Topic, key.name().to_owned(), "choose another topic name")
        }
    };
    Conflict {
        field,
        problem: format!("{resource} is owned by the {owner}"),
        fix: format!("{fix}, or wait until that object is deleted"),
        is_transient: true,
    }
}

/// The conflict of an object whose `key` belongs to another namespace, whether or not the owner still exists.
fn describe_other_namespace(key: &ReconcileKey, record: &OwnershipRecord, ownership: &OwnershipIndex) -> Conflict {
    let conflict = describe_owned_key(key, &record.owner);
    if record.deletion.is_none() {
        return conflict;
    }
    let token = Confirmation::Orphan { command: OrphanCommand::Release, name: key.name() }
        .to_unused_token(&ownership.used_confirmations);
    Conflict {
        problem: format!("{} and its records are retained for the namespace {}", key.name(), record.owner.namespace),
        fix: format!(
            "choose another name, or ask the platform team to annotate the KafkaCluster with weir.dev/confirm: \
             \"{token}\""
        ),
        ..conflict
    }
}

/// The first resource of `desired` that another key than `key` owns.
pub fn find_resource_conflict(
    key: &ReconcileKey,
    desired: &DesiredState,
    ownership: &OwnershipIndex,
) -> Option<Conflict> {
    // An account has a credential, and neither topics nor claims.
    match &desired.credential {
        Some((credential, _)) => find_credential_conflict(key, credential, ownership),
        None => Some(describe_collision(key, &ownership.find_collision(key, desired)?, ownership)),
    }
}

fn find_credential_conflict(
    key: &ReconcileKey,
    credential: &ScramCredential,
    ownership: &OwnershipIndex,
) -> Option<Conflict> {
    let (field, resource, owner, fix) = match ownership.find_credential_owners(key, credential) {
        [Some(owner), _] => {
            let user = format!("SCRAM user {}", credential.user);
            (ConflictField::ServiceAccount, user, owner, "choose another service account")
        }
        [None, Some(owner)] => {
            (ConflictField::SecretName, format!("Secret {}", credential.secret_name), owner, "set another `secretName`")
        }
        [None, None] => return None,
    };
    let problem = format!("the {resource} is owned by {}", describe_owner(owner, ownership));
    Some(Conflict { field, problem, fix: fix.to_owned(), is_transient: true })
}

fn describe_collision(key: &ReconcileKey, collision: &ResourceCollision, ownership: &OwnershipIndex) -> Conflict {
    let resource = &collision.resource;
    let owner = describe_owner(&collision.owner, ownership);
    let problem = match &collision.claim {
        Some(claim) if claim.resource == *resource => {
            format!("the {resource} is owned by the account {}, in {owner}", claim.account)
        }
        Some(claim) => {
            format!("the {resource} overlaps the {} of the account {}, in {owner}", claim.resource, claim.account)
        }
        None if resource.is_prefixed => format!("the {resource} matches a topic of {owner}"),
        None => format!("the {resource} is owned by {owner} (in Kafka's topic names, `.` and `_` collide)"),
    };
    let (field, fix) = match resource.resource_type {
        ResourceType::Group => (ConflictField::for_consumer_group(key), CHOOSE_ANOTHER_GROUP),
        ResourceType::Topic if !resource.is_prefixed && key.as_stream().is_none() => {
            (ConflictField::Retry, "choose another group or suffix")
        }
        ResourceType::Topic if !resource.is_prefixed => (ConflictField::Topic, "choose another topic name"),
        _ => (ConflictField::Spec, "choose another group or transactional id prefix"),
    };
    Conflict { field, problem, fix: fix.to_owned(), is_transient: true }
}

fn describe_owner(key: &ReconcileKey, ownership: &OwnershipIndex) -> String {
    match ownership.get(key) {
        Some(record) if record.deletion.is_some() => format!("the deleted {}", record.owner),
        Some(record) => format!("the {}", record.owner),
        None => String::new(),
    }
}

/// A subscription owns `topic`, which is in one of the stream's retry chains. The rest of the stream is applied.
pub fn describe_shared_retry_topic(topic: &str) -> Conflict {
    Conflict {
        field: ConflictField::Retry,
        problem: format!(
            "the topic {topic} is owned by a subscription, so it is excluded from this stream's retry chain; the rest \
             of the spec is applied"
        ),
        fix: "choose another group or suffix".to_owned(),
        is_transient: true,
    }
}

/// `resource`, of a spec that was accepted earlier, matches one of weir's internal topics. The rest of the spec is
/// applied.
pub fn describe_reserved(resource: &ResourcePattern) -> Conflict {
    Conflict {
        field: ConflictField::Spec,
        problem: format!(
            "the {resource} matches weir's ledger or replay log topic, so it gets no ACL; the rest of the spec is \
             applied"
        ),
        fix: "choose another topic, suffix or prefix".to_owned(),
        is_transient: false,
    }
}

/// The conflict of `key` with a resource that exists and isn't managed by weir.
pub fn describe_unmanaged_resource(key: &ReconcileKey, resource: &UnmanagedResource) -> Conflict {
    let (field, problem, fix) = match resource {
        UnmanagedResource::Topic(name) => (
            ConflictField::Topic,
            format!("the topic {name} exists, and weir didn't create it"),
            "set `adopt: true` to adopt it, or choose another topic name",
        ),
        UnmanagedResource::Group(acl) => (
            ConflictField::for_consumer_group(key),
            format!("the ACL \"{acl}\" grants the group to another principal"),
            "choose another group, or have that ACL deleted",
        ),
        UnmanagedResource::Secret(name) => (
            ConflictField::SecretName,
            format!("the Secret {name} exists, and weir didn't create it for this account"),
            "set another `secretName`, or delete that Secret",
        ),
        UnmanagedResource::User(name) => (
            ConflictField::ServiceAccount,
            format!("the SCRAM user {name} exists, and weir didn't create it"),
            "set `adopt: true` to adopt it with a new password, or keep its current password and delete this object",
        ),
    };
    Conflict { field, problem, fix: fix.to_owned(), is_transient: false }
}
