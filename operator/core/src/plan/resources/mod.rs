//! One module for each Kafka resource type. Each adds the changes for its type to the plan, and updates its part of the
//! intent. ACLs are planned last, because group renames, topics and retirements constrain them.

pub(super) mod acls;
mod effective_access;
mod group_renames;
pub(super) mod quotas;
mod retirement;
pub(super) mod scram_credentials;
mod topic_configs;
mod topics;
