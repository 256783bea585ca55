//! Builders and the fixture that the tests share.

use jiff::Timestamp;
pub use serde_json::{Value, json};
use weir_core::config::cluster::Cluster;
use weir_core::config::policy::Policy;
use weir_core::domain::{Finding, FindingLevel, Kind, ManagedObject, Manifest, ObjectId};
use weir_core::ledger::OwnershipIndex;
use weir_core::validation::parse;
use weir_core::validation::rules::compile_policy;
use weir_core::validation::{PreviousSpec, ReconcileContext, validate_object};

pub fn parse_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn build_manifest(kind: Kind, spec: &Value) -> Manifest {
    let namespace = if kind.is_namespaced() { "orders" } else { "" };
    Manifest::new(ObjectId::new(kind, namespace, "it"), spec.to_string())
}

/// Builds a valid EventStream and overrides its spec with `overrides`, the entries of a YAML flow mapping.
pub fn build_stream(overrides: &str) -> ManagedObject {
    let mut spec = json!({"topic": "orders.confirmed", "key": "orderId", "partitions": 6});
    spec.as_object_mut().unwrap().extend(parse_yaml(&format!("{{{overrides}}}")).as_object().unwrap().clone());
    parse::parse_object(build_manifest(Kind::EventStream, &spec))
}

/// The inputs of validation and planning. The default is a Production cluster with the built-in standard.
pub struct Fixture {
    pub cluster: Cluster,
    pub policy: Policy,
    pub ownership_index: OwnershipIndex,
    pub now: Timestamp,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with_policy("{}")
    }

    pub fn with_policy(policy: &str) -> Self {
        let policy = compile_policy(serde_json::from_value(parse_yaml(policy)).unwrap());
        Self {
            cluster: Cluster::default(),
            policy,
            ownership_index: OwnershipIndex::default(),
            now: "2027-06-30T23:59:59Z".parse().unwrap(),
        }
    }

    pub fn context(&self) -> ReconcileContext<'_> {
        ReconcileContext {
            cluster: &self.cluster,
            policy: &self.policy,
            ownership: &self.ownership_index,
            now: self.now,
        }
    }

    pub fn collect_findings(&self, overrides: &str, previous_overrides: Option<&str>) -> Vec<Finding> {
        let previous = previous_overrides.map(|previous_overrides| {
            PreviousSpec::from_spec(build_stream(previous_overrides).spec.unwrap(), &self.cluster)
        });
        validate_object(&build_stream(overrides), previous.as_ref(), self.context()).findings
    }

    pub fn validate_stream(&self, overrides: &str) -> String {
        summarize_findings(&self.collect_findings(overrides, None))
    }

    pub fn validate_edit(&self, previous_overrides: &str, overrides: &str) -> String {
        summarize_findings(&self.collect_findings(overrides, Some(previous_overrides)))
    }
}

/// Formats each error as `<rule> <field>` and each warning as `<rule>? <field>`. Notes are omitted.
pub fn summarize_findings(findings: &[Finding]) -> String {
    let errors_and_warnings = findings.iter().filter(|finding| finding.level != FindingLevel::Note);
    let format_finding = |finding: &Finding| {
        format!(
            "{}{} {}",
            finding.rule,
            if finding.level == FindingLevel::Warning { "?" } else { "" },
            finding.field.trim_start_matches("spec.")
        )
    };
    errors_and_warnings.map(format_finding).collect::<Vec<_>>().join("; ")
}
