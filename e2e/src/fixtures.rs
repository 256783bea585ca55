//! Specs that many tests start from.

/// The spec of the README's stream.
pub fn build_example_stream() -> serde_json::Value {
    let manifest: serde_json::Value =
        serde_saphyr::from_str(include_str!("../../examples/orders-confirmed.yaml")).expect("the example is YAML");
    manifest["spec"].clone()
}

/// A second consumer for that stream, whose account can authenticate to the stack's Kafka.
pub fn build_mail_consumer() -> serde_json::Value {
    serde_json::json!({"serviceAccount": "mail-service", "namespace": "mail", "group": "mail-service-receipts"})
}
