//! The built-in rules. Each rule is one value that holds its id, its documentation, its example and its checks.
//!
//! A check inspects one resolved spec and reports its violations. It knows nothing of severities, waivers or
//! ratcheting, which `validate_object` applies to all rules uniformly. A check that can be ratcheted gives each finding
//! a subject; see the `ratchet` module.

mod access;
mod config_limits;
mod consumers;
mod events;
mod example;
mod kafka;
mod names;
mod past_tense;
mod payload;
mod policy;
mod quotas;
mod retries;
mod secret_template;
mod storage;
mod tenancy;
mod values;

pub use example::{ExampleManifests, RuleExample};
pub use policy::compile_policy;
pub(super) use storage::exceeds_message_size_limit;
use weir_crds::{DeadLetterReplaySpec, EventSubscriptionSpec, KafkaAccountSpec, StreamPolicySpec};

use crate::config::cluster::Cluster;
use crate::desired::{Grantee, ResolvedChain, ResolvedConsumer, ResolvedStream};
use crate::domain::Finding;
use crate::validation::RuleContext;

// The rule ids that are referenced outside the file that defines the rule.
pub const INVALID_RULE_ID: &str = "WEIR-INVALID";
pub const KAFKA_RULE_ID: &str = "WEIR-KAFKA";
pub const TENANT_RULE_ID: &str = "WEIR-TENANT";
pub const BUDGET_RULE_ID: &str = "WEIR-BUDGET";
pub const DURABILITY_RULE_ID: &str = "WEIR-DURABILITY";
pub const MESSAGE_SIZE_RULE_ID: &str = "WEIR-MESSAGE-SIZE";
pub const RETENTION_RULE_ID: &str = "WEIR-RETENTION";
pub const CONCURRENCY_RULE_ID: &str = "R-KFK-CONS-5";
pub const UNIQUE_GROUP_RULE_ID: &str = "R-KFK-CONS-X3";
pub const PII_SUBSCRIBERS_RULE_ID: &str = "R-KFK-SEC-3";
pub const PERSONAL_DATA_RULE_ID: &str = "R-KFK-EVT-X3";

/// The standard's rules for application code, as (topic, rule ids). They don't appear in a manifest, so weir doesn't
/// check them.
pub const UNCHECKED_RULES: &[(&str, &str)] = &[
    (
        "The outbox",
        "R-KFK-PROD-4, R-KFK-PROD-X4, R-KFK-OBX-1, R-KFK-OBX-2, R-KFK-OBX-4, R-KFK-OBX-X1, R-KFK-OBX-X2, R-KFK-OBX-X3",
    ),
    ("Idempotent handlers", "R-KFK-IDEM-*, R-KFK-CONS-3"),
    ("Listener behaviour", "R-KFK-CONS-X2, R-KFK-CONS-X4, R-KFK-RTRY-2, R-KFK-RTRY-X1, R-KFK-RTRY-X2"),
    ("Payload classes", "R-KFK-EVT-4, R-KFK-EVT-X2"),
    ("Settings classes", "R-KFK-CFG-1, R-KFK-CFG-3, R-KFK-CFG-X1"),
    ("Trace headers", "R-KFK-OBS-3"),
];

/// The standard's rules that weir implements itself, as (implementation, rule ids).
pub const IMPLEMENTED_RULES: &[(&str, &str)] = &[
    (
        "A KafkaAccount's Secret contains client configs that comply with it",
        "R-KFK-PROD-1, R-KFK-PROD-3, R-KFK-PROD-X1, R-KFK-PROD-X2, R-KFK-CONS-2, R-KFK-CONS-4, R-KFK-CONS-6, \
         R-KFK-CONS-X1, R-KFK-CFG-2, R-KFK-CFG-4, R-KFK-CFG-X2",
    ),
    ("It exports consumer lag and dead-letter metrics, and its Helm chart has the alerts", "R-KFK-OBS-1, R-KFK-OBS-4"),
    ("A replay runs only when a user creates a DeadLetterReplay, never automatically", "R-KFK-RTRY-4"),
];

/// A built-in rule. Its texts appear in `weir explain` and in the rule reference.
pub struct Rule {
    pub id: &'static str,
    /// The standard's other ids for the same rule, such as the id of the matching prohibition.
    pub aliases: &'static [&'static str],
    pub title: &'static str,
    /// The specs that the rule rejects, with the default limits.
    pub rejects: &'static str,
    pub rationale: &'static str,
    /// Whether a policy's severities and waivers apply.
    pub is_waivable: bool,
    pub example: RuleExample,
    pub checks: &'static [RuleCheck],
}

/// A function that appends a rule's findings. The variant selects the values that it is called with.
pub enum RuleCheck {
    /// Called for an EventStream.
    Stream(fn(&ResolvedStream<'_>, &RuleContext<'_>, &mut Vec<Finding>)),
    /// Called for an EventStream or an EventSubscription.
    Access(fn(&ResolvedStream<'_>, &RuleContext<'_>, &mut Vec<Finding>)),
    /// Called for each consumer of an EventStream or an EventSubscription.
    Consumer(fn(&ResolvedConsumer<'_>, &ResolvedStream<'_>, &RuleContext<'_>, &mut Vec<Finding>)),
    /// Called for each retry chain that an EventStream or an EventSubscription creates.
    Chain(fn(&ResolvedChain, &ResolvedStream<'_>, &RuleContext<'_>, &mut Vec<Finding>)),
    Subscription(fn(&EventSubscriptionSpec, &ResolvedStream<'_>, &mut Vec<Finding>)),
    Account(fn(&KafkaAccountSpec, &Grantee, &RuleContext<'_>, &mut Vec<Finding>)),
    Replay(fn(&DeadLetterReplaySpec, &mut Vec<Finding>)),
    Cluster(fn(&Cluster, &RuleContext<'_>, &mut Vec<Finding>)),
    Policy(fn(&StreamPolicySpec, &mut Vec<Finding>)),
}

/// Every rule, in the order in which findings and the manual list them.
pub fn list_rules() -> impl Iterator<Item = &'static Rule> {
    [
        values::RULES,
        kafka::RULES,
        names::RULES,
        events::RULES,
        consumers::RULES,
        retries::RULES,
        access::RULES,
        storage::RULES,
        tenancy::RULES,
        quotas::RULES,
    ]
    .into_iter()
    .flatten()
}

/// Finds the rule that has `id` as its id or as an alias, ignoring case.
pub fn find_rule(id: &str) -> Option<&'static Rule> {
    list_rules().find(|rule| {
        rule.id.eq_ignore_ascii_case(id) || rule.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(id))
    })
}
