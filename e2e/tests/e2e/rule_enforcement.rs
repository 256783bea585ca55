//! `weir validate`, the admission webhook (through a real Service) and the reconciler enforce the same rules.

use std::collections::BTreeSet;

use weir_core::domain::Kind;
use weir_core::validation::rules::{self, ExampleManifests, Rule};
use weir_e2e::operator::install_webhook;

use crate::environment::*;

/// Returns the id of each rule that is the first entry of a bracketed list in `text`.
fn list_cited_rules(text: &str) -> Vec<&'static str> {
    rules::list_rules()
        .map(|rule| rule.id)
        .filter(|id| text.contains(&format!("[{id}]")) || text.contains(&format!("[{id},")))
        .collect()
}

/// The example manifests of one rule, and the objects that they depend on.
struct RuleTestCase<'a> {
    environment: &'a TestEnvironment,
    rule: &'static Rule,
    name: String,
    manifests: ExampleManifests,
}

impl<'a> RuleTestCase<'a> {
    /// Applies the example's prerequisites: its StreamPolicy, a KafkaCluster that references it, and the spec that the
    /// example updates.
    fn set_up(environment: &'a TestEnvironment, rule: &'static Rule) -> Result<Self> {
        let name = rule.id.to_lowercase();
        let case = Self { environment, rule, manifests: rule.example.to_manifests(&name), name };
        if let Some(policy) = rule.example.policy {
            environment.kube.policy(&case.name).apply(&allow_plaintext(serde_saphyr::from_str(policy)?))?;
            let overrides = json!({"policy": case.name, "ledgerTopic": format!("_{}", case.name), "gracePeriod": "0s"});
            environment
                .kube
                .cluster(&case.name)
                .apply(&merge_fields(&environment.build_default_cluster_spec(), overrides))?
                .wait_until_ready()?;
        }
        if let Some(previous_manifest) = &case.manifests.previous {
            environment.kube.apply(previous_manifest)?.into_stdout()?;
            case.get_handle().wait_until_ready()?;
        }
        Ok(case)
    }

    fn get_handle(&self) -> ObjectHandle {
        let kind = self.rule.example.kind;
        self.environment.kube.object(kind.name(), if kind.is_namespaced() { "orders" } else { "" }, &self.name)
    }

    /// Deletes the example's object and topics, because all examples use the same topic name.
    fn tear_down(self) -> Result<()> {
        let cluster =
            self.environment.kube.cluster(if self.manifests.prerequisites.is_some() { &self.name } else { "default" });
        let has_topics = !self.environment.list_topics().is_empty();
        if self.get_handle().get().is_ok() {
            self.get_handle().delete()?;
        }
        if has_topics {
            let tokens = wait_until(|| {
                Ok(serde_json::from_value::<Vec<String>>(
                    cluster.get()?["status"]["orphans"][0]["confirmations"].clone(),
                )?)
            })?;
            cluster.confirm(tokens.iter().find(|token| token.starts_with("delete:")).unwrap())?;
            wait_until_equal(|| cluster.get().unwrap()["status"]["orphanCount"].clone(), 0);
        }
        Ok(())
    }
}

#[test]
fn validate_reports_exactly_the_rule_of_each_invalid_example() {
    for rule in rules::list_rules() {
        let get_example_path = |subdirectory: &str| {
            weir_e2e::repository::get_repository_path(&format!(
                "examples/refused/{subdirectory}{}.yaml",
                rule.id.to_lowercase()
            ))
        };
        let mut command = weir_e2e::binary::build_weir_command();
        command.args(["validate", "-o", "json", "-f"]).arg(get_example_path(""));
        if rule.example.previous.is_some() {
            command.arg("--base").arg(get_example_path("base/"));
        }
        let output = weir_e2e::process::run_command(&mut command, "").unwrap();
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        let rule_ids: BTreeSet<&str> =
            report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect();
        assert_eq!((output.code, rule_ids), (Some(1), BTreeSet::from([rule.id])));
    }
}

#[test]
fn webhook_rejects_each_invalid_example_and_admits_each_valid_one() -> Result<()> {
    let environment = TestEnvironment::with_webhook();
    environment.apply_cluster(json!({})).wait_until_ready()?;
    for rule in rules::list_rules() {
        let case = RuleTestCase::set_up(&environment, rule)?;
        let rejected = environment.kube.apply(&case.manifests.invalid)?;
        assert_contains_all(&rejected.stderr, &["Error from server (Forbidden)"]);
        assert_eq!(list_cited_rules(&rejected.stderr), [rule.id], "{}", rejected.stderr);
        let admitted = environment.kube.kubectl(&["apply", "--dry-run=server", "-f", "-"], &case.manifests.valid)?;
        assert_eq!((admitted.code, admitted.stderr.as_str()), (Some(0), ""), "{}", rule.id);
        case.tear_down()?;
    }
    Ok(())
}

#[test]
fn without_the_webhook_the_reconciler_rejects_each_invalid_example_and_applies_each_valid_one() -> Result<()> {
    let environment = TestEnvironment::new();
    install_webhook(&environment)?;
    environment.register_account("orders", "reporting");
    let mut tested_valid_examples = BTreeSet::new();
    for rule in rules::list_rules() {
        let case = RuleTestCase::set_up(&environment, rule)?;
        let (topics, object) = (environment.list_topics(), case.get_handle());
        environment.kube.apply(&case.manifests.invalid)?.into_stdout()?;
        assert_eq!(list_cited_rules(&object.wait_for_condition("Stalled", "StandardViolated")?), [rule.id]);
        assert_eq!(environment.list_topics(), topics, "a rejected spec must not create topics");
        if !tested_valid_examples.insert((rule.example.valid, rule.example.previous, rule.example.policy)) {
            case.tear_down()?;
            continue;
        }
        // The valid example has a different `spec.topic`, which is immutable.
        if rule.example.previous.is_none() {
            object.delete()?;
        }
        // The KafkaCluster examples have placeholder bootstrap servers, so substitute the stack's.
        let bootstrap_servers = environment.kafka.addresses(weir_e2e::stack::kafka::Listener::Tls).join(", ");
        let valid_manifest = case.manifests.valid.replace("kafka.kafka.svc:9093", &bootstrap_servers);
        let tls_and_ledger_fields = "tls: {caSecretRef: {name: kafka-ca}}\n  ledgerTopic: _example";
        environment
            .kube
            .apply(&if rule.example.kind == Kind::KafkaCluster {
                valid_manifest.replace("tls: {}", tls_and_ledger_fields)
            } else {
                valid_manifest
            })?
            .into_stdout()?;
        object.wait_until_ready()?;
        case.tear_down()?;
    }
    Ok(())
}
