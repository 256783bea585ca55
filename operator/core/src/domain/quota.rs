//! The client quotas of a Kafka user.

use std::collections::BTreeMap;

use weir_crds::{ClientQuotas, QuantityError, Size};

/// Quotas by their Kafka key, such as `producer_byte_rate`. A value is the shortest decimal form of its number.
pub type Quotas = BTreeMap<String, String>;

/// The quotas to set, and with `None` those to remove.
pub type QuotaChanges = BTreeMap<String, Option<String>>;

/// One quota that a manifest declares.
pub struct DeclaredQuota {
    /// The name of its field in the manifest.
    pub field: &'static str,
    pub key: &'static str,
    pub value: Result<f64, QuantityError>,
}

pub fn list_declared_quotas(quotas: Option<&ClientQuotas>) -> Vec<DeclaredQuota> {
    let Some(ClientQuotas { producer_byte_rate, consumer_byte_rate, request_percentage, controller_mutation_rate }) =
        quotas
    else {
        return Vec::new();
    };
    let parse_rate = |rate: &Size| rate.parse_bytes().map(|bytes| bytes as f64);
    let fields = [
        ("producerByteRate", "producer_byte_rate", producer_byte_rate.as_ref().map(parse_rate)),
        ("consumerByteRate", "consumer_byte_rate", consumer_byte_rate.as_ref().map(parse_rate)),
        ("requestPercentage", "request_percentage", request_percentage.map(Ok)),
        ("controllerMutationRate", "controller_mutation_rate", controller_mutation_rate.map(Ok)),
    ];
    fields.into_iter().filter_map(|(field, key, value)| Some(DeclaredQuota { field, key, value: value? })).collect()
}

/// Converts the valid values of `quotas`.
pub fn render_quotas(quotas: Option<&ClientQuotas>) -> Quotas {
    let declared = list_declared_quotas(quotas).into_iter();
    declared.filter_map(|quota| Some((quota.key.to_owned(), quota.value.ok()?.to_string()))).collect()
}

pub fn apply_quota_changes(quotas: &mut Quotas, changes: &QuotaChanges) {
    quotas.retain(|key, _| !changes.contains_key(key));
    quotas.extend(changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
}
