//! DescribeClientQuotas and AlterClientQuotas, for the quotas of users.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use super::{ItemResults, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions, WRITE_OPTIONS, WriteGuard};
use crate::admin::error::{AdminError, check_error_code};
use crate::admin::routing::align_results;

const USER_ENTITY_TYPE: &str = "user";
const MATCH_ANY_NAME: i8 = 2;

/// A user's quotas by key, such as `producer_byte_rate`.
pub type Quotas = BTreeMap<String, f64>;
/// The quotas to set, and with `None` the quotas to remove. Other quotas are unchanged.
pub type QuotaChanges = BTreeMap<String, Option<f64>>;

impl AdminClient {
    /// Returns the quotas of every user that has any. The default quota and quotas for a client id are omitted.
    pub async fn describe_user_quotas(&self, options: RequestOptions) -> Result<BTreeMap<String, Quotas>, AdminError> {
        let component = ComponentData::default()
            .with_entity_type(USER_ENTITY_TYPE.into())
            .with_match_type(MATCH_ANY_NAME)
            .with_match(None);
        let request = DescribeClientQuotasRequest::default().with_components(vec![component]).with_strict(true);
        let response = self.send_read(&request, options).await?;
        check_error_code(response.error_code, response.error_message.as_ref())?;
        let users = response.entries.into_iter().flatten().filter_map(|entry| {
            let user = entry.entity.first()?.entity_name.as_ref()?.to_string();
            Some((user, entry.values.iter().map(|quota| (quota.key.to_string(), quota.value)).collect()))
        });
        Ok(users.collect())
    }

    pub async fn alter_user_quotas(
        &self,
        users: &[(&str, &QuotaChanges)],
        may_write: WriteGuard<'_>,
    ) -> ItemResults<String, ()> {
        let request = AlterClientQuotasRequest::default().with_entries(users.iter().map(build_entry).collect());
        let results = self.send_write(&request, WRITE_OPTIONS, may_write).await.map(|response| {
            let results = response.entries.iter().filter_map(|entry| {
                let user = entry.entity.first()?.entity_name.as_ref()?.to_string();
                Some((user, check_error_code(entry.error_code, entry.error_message.as_ref())))
            });
            results.collect()
        });
        align_results(users.iter().map(|(user, _)| (*user).to_owned()), results)
    }
}

fn build_entry((user, changes): &(&str, &QuotaChanges)) -> EntryData {
    let entity = EntityData::default()
        .with_entity_type(USER_ENTITY_TYPE.into())
        .with_entity_name(Some(to_protocol_string(user)));
    let operations = changes.iter().map(|(key, value)| {
        OpData::default()
            .with_key(to_protocol_string(key))
            .with_value(value.unwrap_or_default())
            .with_remove(value.is_none())
    });
    EntryData::default().with_entity(vec![entity]).with_ops(operations.collect())
}
