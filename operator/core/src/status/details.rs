//! Builds the status fields that an application's configuration needs, such as topic and group names, from the applied
//! spec.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use weir_crds::{
    ChainTopicStatus, ConsumerStatus, DurationString, ProducerStatus, RetiringStatus, ServiceBindingRef,
    SubscriberStatus, TopicRole, TopicStatus,
};

use super::orphans::build_topic_deletion_token;
use super::truncate_to_seconds;
use crate::desired::{ResolvedConsumer, StreamRelation, build_resolved_key_state, resolve_stream};
use crate::domain::topic_config::RETENTION_MS;
use crate::domain::{Confirmation, ReconcileKey, ResourcePattern, ServiceAccountId, Spec, Status};
use crate::ledger::OwnershipRecord;
use crate::validation::ReconcileContext;

const MAX_SUBSCRIPTIONS: usize = 500;

pub(super) fn build_status_details(
    key: &ReconcileKey,
    record: &OwnershipRecord,
    context: ReconcileContext<'_>,
) -> Status {
    match record.spec {
        Spec::EventStream(_) | Spec::EventSubscription(_) => build_stream_details(key, record, context),
        Spec::KafkaAccount(_) => build_credential_details(record),
    }
}

fn build_stream_details(key: &ReconcileKey, record: &OwnershipRecord, context: ReconcileContext<'_>) -> Status {
    let spec = record.spec.with_pending_pii(record.pii_pending);
    let Some(stream) = resolve_stream(&spec, &record.owner.namespace, context.cluster, context.ownership) else {
        return Status::default();
    };
    let desired = build_resolved_key_state(key, &stream, context.cluster, context.ownership);
    let declared = desired.topics.iter().filter_map(|topic| record.topics.get_key_value(&topic.name));
    let deletable_topics = context.ownership.list_deletable_topics(record);
    let retired = record.topics.iter().filter(|(_, topic)| topic.role == TopicRole::Retired);
    let topics =
        declared.filter(|(_, topic)| topic.role != TopicRole::Retired).chain(retired).filter_map(|(name, topic)| {
            let (role, partitions, replicas) = (topic.role, topic.partition_count, topic.replication_factor);
            Some(TopicStatus {
                name: name.clone(),
                id: topic.id()?.clone(),
                role,
                partitions,
                replicas,
                retention_bytes: topic.size_limit(),
                confirmation: deletable_topics.contains(&name).then(|| build_topic_deletion_token(record, name)),
            })
        });
    let topics: Vec<TopicStatus> = topics.collect();
    let retention_ms = record.main_topic().and_then(|(_, main_topic)| {
        let applied_ms = main_topic.find_applied_value(RETENTION_MS).and_then(|value| value.parse().ok());
        applied_ms.or(main_topic.find_unapplied_value(RETENTION_MS).is_none().then_some(stream.retention_ms))
    });
    let producers = stream.producers.iter().map(|producer| ProducerStatus {
        account: producer.grantee.account.to_string(),
        principal: producer.grantee.principal.to_string(),
        transactional_id_prefix: producer.transactional_prefix.clone(),
    });
    let list_subscriptions =
        || context.ownership.list_subscriptions(stream.topic).filter(|_| stream.role == StreamRelation::Owner);
    Status {
        retention: retention_ms.map(|retention_ms| DurationString::from_millis(retention_ms).0),
        retention_bytes: record.main_topic().and_then(|(_, main_topic)| main_topic.size_limit()),
        retiring: list_retiring_names(record, context),
        topic_count: Some(topics.len() as i32),
        acl_count: Some(desired.acls.len() as i32),
        topics,
        producers: producers.collect(),
        consumers: stream
            .consumers
            .iter()
            .filter(|_| stream.role != StreamRelation::Unauthorized)
            .map(build_consumer_status)
            .collect(),
        subscription_count: Some(list_subscriptions().count() as i32).filter(|count| *count > 0),
        subscriptions: list_subscriptions()
            .take(MAX_SUBSCRIPTIONS)
            .filter_map(|(group, subscription)| build_subscriber_status(group, subscription))
            .collect(),
        ..Status::default()
    }
}

fn list_retiring_names(record: &OwnershipRecord, context: ReconcileContext<'_>) -> Vec<RetiringStatus> {
    let mut by_account: BTreeMap<&ServiceAccountId, (BTreeSet<&ResourcePattern>, Timestamp)> = BTreeMap::new();
    for (acl, since) in &record.retiring_acls {
        let Some(account) = record.principals.get(&acl.principal) else { continue };
        let (resources, latest_start) = by_account.entry(account).or_default();
        resources.insert(&acl.resource);
        *latest_start = *since.max(latest_start);
    }
    let build_status =
        |(account, (resources, since)): (&ServiceAccountId, (BTreeSet<&ResourcePattern>, Timestamp))| RetiringStatus {
            account: account.to_string(),
            resources: resources.into_iter().map(ToString::to_string).collect(),
            deadline: Some(truncate_to_seconds(since + context.cluster.grace_period())),
            confirmation: Confirmation::EndRetirement { account }.to_unused_token(&record.used_confirmations),
        };
    by_account.into_iter().map(build_status).collect()
}

fn build_credential_details(record: &OwnershipRecord) -> Status {
    let Some(owned) = record.credential.as_ref().filter(|owned| owned.password_fingerprint.is_some()) else {
        return Status::default();
    };
    Status {
        principal: Some(format!("User:{}", owned.credential.user)),
        binding: Some(ServiceBindingRef { name: owned.credential.secret_name.clone() }),
        password_version: (!owned.is_rotating()).then_some(owned.password_version),
        quotas: record.quotas.get(&owned.credential.user).cloned().unwrap_or_default(),
        ..Status::default()
    }
}

fn build_subscriber_status(group: &str, record: &OwnershipRecord) -> Option<SubscriberStatus> {
    let service_account = &record.spec.as_subscription()?.consumer.service_account;
    Some(SubscriberStatus {
        subscription: record.owner.qualified_name(),
        account: ServiceAccountId::new(&record.owner.namespace, service_account).to_string(),
        group: group.to_owned(),
        deleted: record.deletion.is_some(),
    })
}

fn build_consumer_status(resolved_consumer: &ResolvedConsumer<'_>) -> ConsumerStatus {
    let chain_statuses = resolved_consumer.chain_topics().map(|chain_topic| ChainTopicStatus {
        topic: chain_topic.name.clone(),
        group: resolved_consumer.format_retry_group(chain_topic),
        delay: chain_topic.delay_ms.map(|delay| DurationString::from_millis(delay).0),
    });
    ConsumerStatus {
        account: resolved_consumer.grantee.account.to_string(),
        principal: resolved_consumer.grantee.principal.to_string(),
        group: resolved_consumer.group.to_owned(),
        retry_chain: Some(resolved_consumer.chain_kind()),
        attempts: resolved_consumer.chain.as_ref().map(|chain| chain.attempt_count),
        chain: chain_statuses.collect(),
    }
}
