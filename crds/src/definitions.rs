//! Builds the CustomResourceDefinitions: the derived schemas, plus printer columns, the default status and the CEL
//! rules for immutable fields.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON, ValidationRule,
};
use kube::CustomResourceExt;
use serde_json::json;

use crate::{
    DEFAULT_CLUSTER, DeadLetterReplay, EventStream, EventSubscription, ImmutableField, KafkaAccount, KafkaCluster,
    StreamPolicy,
};

/// The entry of `immutable_fields` that makes the whole `spec` immutable.
const WHOLE_SPEC: &str = "";

/// Builds the CRD of each of weir's kinds.
pub fn build_crds() -> Vec<CustomResourceDefinition> {
    let count_columns = || {
        [build_column("Topics", "integer", ".status.topicCount"), build_column("ACLs", "integer", ".status.aclCount")]
    };
    let secondary_condition_columns = || {
        [
            build_condition_column("Compliant", "Compliant", "status"),
            build_condition_column("Healthy", "Healthy", "status"),
        ]
    };
    let topic_column = || build_column("Topic", "string", ".spec.topic");
    let cluster_columns = [
        build_column("Environment", "string", ".status.environment"),
        build_column("Bootstrap", "string", ".spec.bootstrapServers[0]"),
        build_column("Policy", "string", ".spec.policy"),
        build_column("Orphans", "integer", ".status.orphanCount"),
    ];
    let stream_columns = [
        topic_column(),
        build_column("Partitions", "integer", ".status.topics[0].partitions"),
        build_column("Retention", "string", ".status.retention"),
        to_wide_column(build_column("Subscriptions", "integer", ".status.subscriptionCount")),
    ];
    let subscription_columns = [topic_column(), build_column("Group", "string", ".spec.group")];
    let account_columns = [
        build_column("Principal", "string", ".status.principal"),
        build_column("Secret", "string", ".status.binding.name"),
        build_column("Password", "integer", ".status.passwordVersion"),
    ];
    let replay_columns = [
        topic_column(),
        build_column("Group", "string", ".spec.group"),
        build_column("Progress", "string", ".status.progress"),
        build_column("Records", "integer", ".status.records"),
    ];
    vec![
        customize_crd(KafkaCluster::crd(), cluster_columns, &[], None),
        customize_crd(StreamPolicy::crd(), [], &[], None),
        customize_crd(
            EventStream::crd(),
            stream_columns.into_iter().chain(count_columns()).chain(secondary_condition_columns()),
            &ImmutableField::OF_STREAM.map(ImmutableField::name),
            Some(
                "retiring retention retentionBytes topicCount aclCount topics producers consumers subscriptionCount \
                 subscriptions",
            ),
        ),
        customize_crd(
            EventSubscription::crd(),
            subscription_columns.into_iter().chain(count_columns()).chain(secondary_condition_columns()),
            &ImmutableField::OF_SUBSCRIPTION.map(ImmutableField::name),
            Some("retiring topicCount aclCount topics consumers"),
        ),
        customize_crd(
            KafkaAccount::crd(),
            account_columns,
            &ImmutableField::OF_ACCOUNT.map(ImmutableField::name),
            Some("principal binding passwordVersion quotas"),
        ),
        customize_crd(DeadLetterReplay::crd(), replay_columns, &[WHOLE_SPEC], None),
    ]
}

/// Adds the printer columns, the default status and the immutability rules to a derived CRD.
///
/// For a kind that shares `ObjectStatus`, `status_fields` is the space-separated list of the fields that the kind has
/// in addition to `observedGeneration`, `conditions` and `findings`. All other fields are removed from its schema.
fn customize_crd(
    mut crd: CustomResourceDefinition,
    columns: impl IntoIterator<Item = Column>,
    immutable_fields: &[&str],
    status_fields: Option<&str>,
) -> CustomResourceDefinition {
    let common_columns = [
        build_condition_column("Ready", "Ready", "status"),
        build_condition_column("Reason", "Ready", "reason"),
        build_column("Age", "date", ".metadata.creationTimestamp"),
        to_wide_column(build_condition_column("Message", "Ready", "message")),
    ];
    let rules: Vec<ValidationRule> =
        immutable_fields.iter().map(|field| build_immutability_rule(field, &crd.spec.names.kind)).collect();
    let Some(version) = crd.spec.versions.first_mut() else { return crd };
    version.additional_printer_columns = Some(columns.into_iter().chain(common_columns).collect());
    let root_properties =
        version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()?.properties.as_mut());
    for (name, schema) in root_properties.into_iter().flatten() {
        if name == "status" {
            // Without a status, kstatus reports a new object as Current before weir has reconciled it.
            schema.default = Some(JSON(json!({"observedGeneration": -1})));
            schema.nullable = None;
            if let Some((fields, status_fields)) = schema.properties.as_mut().zip(status_fields) {
                fields.retain(|name, _| {
                    status_fields
                        .split(' ')
                        .chain(["observedGeneration", "conditions", "findings"])
                        .any(|field| field == name)
                });
            }
        } else if !rules.is_empty() {
            schema.x_kubernetes_validations = Some(rules.clone());
        }
    }
    crd
}

/// Builds the CEL rule that rejects an update of `spec.<field>`. An absent field may still be set, unless it has a
/// default.
fn build_immutability_rule(field: &str, kind: &str) -> ValidationRule {
    if field == WHOLE_SPEC {
        let message = Some(format!("the spec of a {kind} is immutable; create a new {kind} with a different name"));
        return ValidationRule { rule: "self == oldSelf".to_owned(), message, ..ValidationRule::default() };
    }
    let build_cluster_expression = |spec: &str| format!("(has({spec}.cluster) ? {spec}.cluster : '{DEFAULT_CLUSTER}')");
    ValidationRule {
        rule: match field {
            "cluster" => format!("{} == {}", build_cluster_expression("self"), build_cluster_expression("oldSelf")),
            _ => format!("!has(oldSelf.{field}) || has(self.{field}) && self.{field} == oldSelf.{field}"),
        },
        field_path: Some(format!(".{field}")),
        message: Some(format!(
            "field is immutable, because weir does not migrate Kafka resources; create a new {kind} for a different {field}"
        )),
        ..ValidationRule::default()
    }
}

fn build_column(name: &str, column_type: &str, json_path: &str) -> Column {
    Column {
        name: name.to_owned(),
        type_: column_type.to_owned(),
        json_path: json_path.to_owned(),
        ..Column::default()
    }
}

fn build_condition_column(name: &str, condition_type: &str, field: &str) -> Column {
    build_column(name, "string", &format!(r#".status.conditions[?(@.type=="{condition_type}")].{field}"#))
}

/// Makes `column` visible only in `kubectl get -o wide`.
fn to_wide_column(column: Column) -> Column {
    Column { priority: Some(1), ..column }
}
