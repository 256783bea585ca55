//! Keeps an ownership record within the size of one Kafka record. A write that the ledger rejects would restart the
//! session for every object of the cluster, so only the object with that record is refused.

use crate::domain::{Failure, FailureKind};
use crate::ledger::OwnershipRecord;
use crate::plan::{Plan, restrict_to_revocations};
use crate::storage_format::encode_record;

/// A record with fewer ACLs and topics fits under Kafka's default `max.message.bytes`, and isn't measured.
const MIN_MEASURED_RESOURCE_COUNT: usize = 200;

/// Returns `plan`, or only its revocations and a failure if its record grows too large for `max_entry_bytes`.
pub(super) fn limit_entry_size(plan: Plan, previous: Option<&OwnershipRecord>, max_entry_bytes: usize) -> Plan {
    let count_resources = |record: &OwnershipRecord| record.acls.len() + record.topics.len();
    let min_count = previous.map_or(0, count_resources).max(MIN_MEASURED_RESOURCE_COUNT);
    let Some(record) = plan.record.as_ref().filter(|record| count_resources(record) > min_count) else { return plan };
    // A record lists an ACL a second time while it is retiring or being revoked.
    let limit = max_entry_bytes / 5 * 2;
    let size = encode_record(record.clone()).map_or(0, |value| value.len());
    if size <= limit {
        return plan;
    }
    let message = format!(
        "the ledger entry for its {} topics and {} ACLs would have {size} bytes, and the limit is {limit}; move some \
         consumers to EventSubscriptions",
        record.topics.len(),
        record.acls.len()
    );
    Plan { failures: vec![Failure::new(FailureKind::Rejected, message)], ..restrict_to_revocations(plan, previous) }
}
