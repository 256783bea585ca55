//! A rule's invalid and valid example, and the complete manifests built from them.

use weir_crds::API_VERSION;

use crate::domain::Kind;

/// Each string is the YAML content of a `spec`. A namespaced object is in the namespace `orders`.
pub struct RuleExample {
    pub kind: Kind,
    pub invalid: &'static str,
    pub valid: &'static str,
    /// For a rule about edits, the previous spec of both examples.
    pub previous: Option<&'static str>,
    /// The spec of the StreamPolicy, for a rule that requires one.
    pub policy: Option<&'static str>,
}

/// An example as complete YAML documents that can be applied.
pub struct ExampleManifests {
    pub invalid: String,
    pub valid: String,
    pub previous: Option<String>,
    /// The StreamPolicy, and the KafkaCluster that references it.
    pub prerequisites: Option<String>,
}

impl RuleExample {
    pub const fn new(kind: Kind, invalid: &'static str, valid: &'static str) -> Self {
        Self { kind, invalid, valid, previous: None, policy: None }
    }

    pub const fn for_stream(invalid: &'static str, valid: &'static str) -> Self {
        Self::new(Kind::EventStream, invalid, valid)
    }

    pub const fn with_previous(self, previous: &'static str) -> Self {
        Self { previous: Some(previous), ..self }
    }

    pub const fn with_policy(self, policy: &'static str) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Builds the manifests, with `name` as the name of every object.
    pub fn to_manifests(&self, name: &str) -> ExampleManifests {
        let prerequisites = self.policy.map(|policy| {
            let cluster = format!("bootstrapServers: [kafka.kafka.svc:9093]\ntls: {{}}\npolicy: {name}");
            [format_document(Kind::StreamPolicy, name, policy), format_document(Kind::KafkaCluster, name, &cluster)]
                .join("---\n")
        });
        let cluster_line = if prerequisites.is_some() { format!("cluster: {name}\n") } else { String::new() };
        let format_example = |spec: &str| format_document(self.kind, name, &format!("{cluster_line}{spec}"));
        ExampleManifests {
            invalid: format_example(self.invalid),
            valid: format_example(self.valid),
            previous: self.previous.map(format_example),
            prerequisites,
        }
    }
}

fn format_document(kind: Kind, name: &str, spec: &str) -> String {
    let namespace = if kind.is_namespaced() { ", namespace: orders" } else { "" };
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!("apiVersion: {API_VERSION}\nkind: {kind:?}\nmetadata: {{name: {name}{namespace}}}\nspec:\n{spec}")
}

/// Joins string literals as lines of YAML.
macro_rules! yaml {
    ($($line:literal)*) => { concat!($($line, "\n"),*) };
}

/// The spec of the example stream `orders.confirmed`, followed by each `$line`.
macro_rules! orders_stream {
    ($($line:literal)*) => {
        $crate::validation::rules::example::yaml!("topic: orders.confirmed" "key: orderId" "partitions: 6" $($line)*)
    };
}

pub(super) use {orders_stream, yaml};
