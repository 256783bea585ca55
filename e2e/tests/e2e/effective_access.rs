//! Statements about access follow the ACLs as Kafka evaluates them, including prefixed, wildcard and DENY ACLs.

use std::process::Command;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use weir_core::domain::{AccessRequest, NoAclResult, ResourceType, is_authorized};
use weir_e2e::process::{run_command, run_for_stdout};
use weir_e2e::repository::get_repository_path;
use weir_e2e::stack::tools::Tools;

use crate::environment::*;

const CASE_COUNT: usize = 10_000;

/// Generates an ACL from few names, so that it often applies to a request. A request has no pattern and no wildcard.
fn generate_acl(rng: &mut SmallRng, is_request: bool) -> Acl {
    use AclOperation::*;
    let operations = [
        All,
        All,
        Read,
        Write,
        Create,
        Delete,
        Alter,
        Describe,
        Describe,
        DescribeConfigs,
        AlterConfigs,
        ClusterAction,
    ];
    let wildcard_count = if is_request { 2 } else { 0 };
    let resource_types =
        [ResourceType::Topic; 6].into_iter().chain([ResourceType::Group, ResourceType::TransactionalId]);
    Acl {
        resource: ResourcePattern {
            resource_type: *Vec::from_iter(resource_types).choose(rng).unwrap(),
            name: (*["*", "*", "a", "a.", "a.b", "a.bc", "a_b", "b"][wildcard_count..].choose(rng).unwrap()).into(),
            is_prefixed: !is_request && rng.random_bool(0.5),
        },
        principal: (*["User:*", "Group:*", "User:x", "User:x", "User:y", "Group:x"][wildcard_count..]
            .choose(rng)
            .unwrap())
        .into(),
        operation: *operations[wildcard_count..].choose(rng).unwrap(),
        is_deny: !is_request && rng.random_bool(0.25),
        host: (is_request || rng.random_bool(0.2)).then(|| (*["127.0.0.1", "127.0.0.2"].choose(rng).unwrap()).into()),
    }
}

fn format_for_oracle(Acl { resource, principal, operation, is_deny, host }: &Acl) -> String {
    let pattern_type = if resource.is_prefixed { "PREFIXED" } else { "LITERAL" };
    let (host, permission) = (host.as_deref().unwrap_or("*"), if *is_deny { "DENY" } else { "ALLOW" });
    format!(
        "{:?} {} {pattern_type} {principal} {host} {operation:?} {permission}",
        resource.resource_type, resource.name
    )
}

#[test]
fn acl_evaluator_agrees_with_the_standard_authorizer() -> Result<()> {
    let (tools, source) = (Tools::install()?, get_repository_path("e2e/kafka/AuthorizerOracle.java"));
    for (seed, no_acl_result) in [(1, NoAclResult::Deny), (2, NoAclResult::Allow)] {
        let mut rng = SmallRng::seed_from_u64(seed);
        // The first entry of a case is its request.
        let mut generate_case =
            || Vec::from_iter((0..rng.random_range(1..25)).map(|index| generate_acl(&mut rng, index == 0)));
        let cases = Vec::from_iter(std::iter::repeat_with(&mut generate_case).take(CASE_COUNT));
        let lines =
            Vec::from_iter(cases.iter().map(|case| Vec::from_iter(case.iter().map(format_for_oracle)).join(";")));
        let mut command = tools.build_kafka_command(&[], &source.to_string_lossy());
        let output = run_command(command.arg((no_acl_result == NoAclResult::Allow).to_string()), &lines.join("\n"))?;
        let decisions = Vec::from_iter(output.into_stdout()?.lines().map(|line| line == "ALLOWED"));
        assert_eq!(decisions.len(), CASE_COUNT);
        let allowed_count = decisions.iter().filter(|is_allowed| **is_allowed).count();
        assert!(
            (1_000..CASE_COUNT - 1_000).contains(&allowed_count),
            "the cases must have both results: {allowed_count}"
        );
        for ((case, line), expected) in cases.iter().zip(&lines).zip(decisions) {
            let Acl { resource, principal, operation, host, .. } = &case[0];
            let request = AccessRequest { principal, host: host.as_deref(), operation: *operation, resource };
            assert_eq!(is_authorized(request, &case[1..], no_acl_result), expected, "{no_acl_result:?}: {line}");
        }
    }
    Ok(())
}

fn build_prefix_acl(user: &str) -> Acl {
    build_allow_acl(user, AclOperation::Read, ResourcePattern::prefix(ResourceType::Topic, "orders."))
}

#[test]
fn new_pii_stream_with_an_undeclared_reader_gets_no_producer_acl_until_confirmed() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.admin.apply_changes([Change::CreateAcl(build_prefix_acl("lake"))])?;
    let stream = environment.apply_example_stream(json!({"pii": true}));
    let message = stream.wait_for_condition("Stalled", "ChangeHeld")?;
    assert_contains_all(&message, &["allow User:lake Read on topic prefix orders."]);
    assert_denied(environment.create_producer(PRODUCER).send(TOPIC, "personal"));
    assert!(!environment.list_applied_changes().iter().any(|change| change.contains(PRODUCER)));

    // The message's command works as it is in a shell.
    let command = message.split_once("run `").unwrap().1.split_once('`').unwrap().0;
    assert_eq!(
        command,
        format!("kubectl -n orders annotate eventstream confirmed --overwrite 'weir.dev/confirm=readers:{TOPIC}'")
    );
    let words = run_for_stdout(Command::new("sh").args(["-c", &command.replacen("kubectl", "printf '%s\\n'", 1)]))?;
    environment.run_kubectl(&Vec::from_iter(words.lines()));
    stream.wait_until_ready()?;
    environment.create_producer(PRODUCER).send(TOPIC, "personal")?;
    assert_contains_all(&stream.wait_for_condition("Compliant", "ForeignAcl")?, &["personal data", "User:lake"]);

    environment.admin.apply_changes([Change::CreateAcl(Acl { is_deny: true, ..build_prefix_acl("lake") })])?;
    stream.wait_for_condition("Compliant", "MeetsStandard")?;
    Ok(())
}

#[test]
fn acl_that_adds_nothing_is_no_finding_and_a_plan_counts_prefixed_acls() -> Result<()> {
    let environment = TestEnvironment::new();
    let topic = ResourcePattern::topic(TOPIC);
    let redundant_acls = [
        build_allow_acl(PRODUCER, AclOperation::Describe, topic.clone()),
        Acl { is_deny: true, ..build_allow_acl("stranger", AclOperation::Read, topic) },
        build_prefix_acl(CONSUMER),
    ];
    let stream = environment.apply_example_stream(json!({"pii": true}));
    stream.wait_until_ready()?;
    environment.admin.apply_changes(redundant_acls.map(Change::CreateAcl))?;
    environment.wait_for_sweeps();
    stream.wait_for_condition("Compliant", "MeetsStandard")?;

    // The consumer's prefixed ACL is for Read only, so it loses Write on its retry chain and keeps the main topic.
    let spec = merge_fields(&build_example_spec(), json!({"producers": [], "consumers": []}));
    let plan = environment.run_cli(&["plan", "-f", "-"], &render_manifest("EventStream", "orders", "confirmed", &spec));
    assert_contains_all(
        &plan.stdout,
        &[&format!("{PRODUCER} loses access to {TOPIC}\n"), &format!("{CONSUMER} loses access to {TOPIC}.dlq, ")],
    );
    Ok(())
}

#[test]
fn access_command_evaluates_live_acls_and_names_the_objects_that_declare_them() -> Result<()> {
    let environment = TestEnvironment::new();
    environment.apply_example_stream(json!({})).wait_until_ready()?;
    let (topic, any_topic) = (ResourcePattern::topic(TOPIC), ResourcePattern::topic("*"));
    let acls = [
        build_prefix_acl("lake"),
        Acl { is_deny: true, ..build_allow_acl("lake", AclOperation::Read, topic) },
        Acl { host: Some("127.0.0.9".into()), ..build_allow_acl("*", AclOperation::Describe, any_topic) },
    ];
    environment.admin.apply_changes(acls.map(Change::CreateAcl))?;
    let list_rows = |arguments: &[&str]| {
        let output = environment.run_cli(&[&["access"], arguments].concat(), "").into_stdout().unwrap();
        let rows = output.lines().skip(1).take_while(|line| !line.is_empty());
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
    };

    let wildcard_row = "User:* from 127.0.0.9 topic * Describe not declared";
    let deny_row = "User:lake topic orders.confirmed DENY Read not declared";
    assert_eq!(
        list_rows(&["--topic", TOPIC]),
        [
            wildcard_row,
            "User:billing.billing-service topic orders.confirmed Read, Describe EventStream orders/confirmed",
            "User:lake topic prefix orders. Describe; overridden by a DENY: Read not declared",
            deny_row,
            "User:orders.order-service topic orders.confirmed Write, Describe EventStream orders/confirmed",
        ]
    );
    assert_eq!(
        list_rows(&["--principal", "User:lake"]),
        [wildcard_row, "User:lake topic prefix orders. Read, Describe not declared", deny_row]
    );

    let arguments = ["access", "--topic", TOPIC, "--principal", "User:orders.order-service", "-o", "json"];
    let entries: Value = serde_json::from_str(&environment.run_cli(&arguments, "").into_stdout()?)?;
    assert_eq!(
        (&entries[1]["allowed"], &entries[1]["declaredBy"]),
        (&json!(["Write", "Describe"]), &json!(["EventStream orders/confirmed"]))
    );
    assert_contains_all(&environment.run_cli(&["access", "--principal", "lake"], "").stderr, &["User:<name>"]);
    Ok(())
}
