//! The objects that the benchmarks apply.

use serde_json::{Value, json};
use weir_core::domain::Kind;

pub const NAMESPACE: &str = "bench";

/// An EventStream or an EventSubscription.
#[derive(Clone)]
pub struct BenchmarkObject {
    pub kind: Kind,
    pub name: String,
    pub spec: Value,
}

impl BenchmarkObject {
    /// Four topics of one partition and twelve ACLs, none of them shared with another stream.
    pub fn stream(name: &str) -> Self {
        let spec = json!({
            "topic": format_topic_name(name), "key": "id", "partitions": 1, "retention": "7d",
            "producers": [{"serviceAccount": format!("{name}-writer")}], "consumers": [build_consumer(name)],
        });
        Self { kind: Kind::EventStream, name: name.to_owned(), spec }
    }

    pub fn with_fields(&self, overrides: Value) -> Self {
        Self { spec: weir_e2e::stack::merge_fields(&self.spec, overrides), ..self.clone() }
    }

    pub fn with_retention_days(&self, days: usize) -> Self {
        self.with_fields(json!({"retention": format!("{days}d")}))
    }

    pub fn to_manifest(&self) -> Value {
        json!({"apiVersion": weir_crds::API_VERSION, "kind": self.kind.name(),
            "metadata": {"name": self.name, "namespace": NAMESPACE}, "spec": self.spec})
    }
}

pub fn build_streams(prefix: &str, count: usize) -> Vec<BenchmarkObject> {
    (0..count).map(|index| BenchmarkObject::stream(&format!("{prefix}{index}"))).collect()
}

pub fn format_topic_name(name: &str) -> String {
    format!("bench.{name}.confirmed")
}

pub fn build_consumer(name: &str) -> Value {
    json!({"serviceAccount": format!("{name}-reader"), "group": format!("{name}-reader-main")})
}
