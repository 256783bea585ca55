//! The invariants for client quotas, judged by the manifests' JSON and by Kafka.

use serde_json::Value;
use weir_core::domain::condition::{READY, is_condition_true};
use weir_core::domain::{Change, Kind};

use super::access::ManifestHistory;
use super::{InvariantResult, Oracle};
use crate::{FakeApiServer, FakeKafka};

/// A user, a key and a value of a quota that weir didn't set. No manifest declares that value.
pub const FOREIGN_QUOTA: [&str; 3] = ["a.p", "consumer_byte_rate", "77"];

impl Oracle {
    pub(super) fn check_quota_change(&self, change: &Change, kafka: &FakeKafka) -> InvariantResult {
        let [foreign_user, foreign_key, foreign_value] = FOREIGN_QUOTA;
        let Change::AlterQuotas { user, quotas } = change else { return Ok(()) };
        let live_value = kafka.metadata.quotas.get(user).and_then(|quotas| quotas.get(foreign_key));
        let replaces_foreign_quota = user == foreign_user
            && quotas.contains_key(foreign_key)
            && live_value.is_some_and(|value| value == foreign_value);
        ensure!(
            !replaces_foreign_quota || self.has_adopting_account,
            "weir did not set that quota, and no manifest adopts it"
        );
        Ok(())
    }
}

/// Checks that each Ready account's user has exactly its declared quotas, and that no quota outlasts the last
/// account's grace period.
pub(super) fn check_quotas(
    manifests: &ManifestHistory,
    api_server: &FakeApiServer,
    kafka: &FakeKafka,
) -> InvariantResult {
    let find_managed_value = |user: &str, key: &str| {
        kafka.metadata.quotas.get(user)?.get(key).filter(|value| [user, key, value] != FOREIGN_QUOTA).cloned()
    };
    for (id, (object, status)) in api_server.objects.iter().filter(|(id, _)| id.kind == Kind::KafkaAccount) {
        let spec: Value = serde_json::from_str(&object.manifest.spec).unwrap_or_default();
        let user = format!("{}.{}", id.namespace, spec["serviceAccount"].as_str().unwrap_or_default());
        let reports_foreign_quota = status.findings.iter().any(|finding| finding.reason == "QuotaDiffers");
        for (field, key) in [("producerByteRate", "producer_byte_rate"), ("consumerByteRate", "consumer_byte_rate")] {
            let (expected, actual) =
                (spec["quotas"][field].as_i64().map(|rate| rate.to_string()), find_managed_value(&user, key));
            let is_expected = actual == expected || reports_foreign_quota && [&*user, key] == FOREIGN_QUOTA[..2];
            ensure!(
                is_expected || !is_condition_true(&status.conditions, READY),
                "{id} is Ready, but has {key}={actual:?}"
            );
        }
    }
    for (user, quotas) in &kafka.metadata.quotas {
        let has_managed_quota = quotas.keys().any(|key| find_managed_value(user, key).is_some());
        ensure!(!has_managed_quota || !manifests.is_empty(), "{user} is deleted, but has {quotas:?}");
    }
    Ok(())
}
