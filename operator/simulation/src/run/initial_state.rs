//! The broker defaults and the ACLs that exist before weir starts.

use std::collections::BTreeSet;

use rand::{Rng, RngExt};
use weir_core::domain::{Acl, AclOperation, ResourcePattern, ResourceType, TopicConfig};

use crate::specs::UNDECLARED_READER;

/// Each of these defaults retains less than Kafka's, so a topic that falls back to it can lose records.
pub(super) fn generate_broker_defaults(rng: &mut impl Rng) -> TopicConfig {
    let defaults = [("retention.ms", "3600000"), ("retention.bytes", "1000"), ("cleanup.policy", "compact")];
    defaults.into_iter().filter(|_| rng.random_bool(0.15)).map(|(key, value)| (key.into(), value.into())).collect()
}

pub(super) fn generate_foreign_acls(rng: &mut impl Rng) -> BTreeSet<Acl> {
    let (topic_prefix, any_topic) = (ResourcePattern::prefix(ResourceType::Topic, "x."), ResourcePattern::topic("*"));
    let acls = [
        // Streams also declare this one.
        (0.3, ResourcePattern::group("p-1").allow(&"User:a.p".into(), AclOperation::Read)),
        (0.1, topic_prefix.allow(&UNDECLARED_READER.into(), AclOperation::Read)),
        (0.05, any_topic.allow(&"User:*".into(), AclOperation::Read)),
        (0.05, any_topic.allow(&"User:monitor".into(), AclOperation::Describe)),
        (0.1, Acl { is_deny: true, ..topic_prefix.allow(&"User:a.r".into(), AclOperation::Write) }),
    ];
    acls.into_iter().filter(|(probability, _)| rng.random_bool(*probability)).map(|(_, acl)| acl).collect()
}
