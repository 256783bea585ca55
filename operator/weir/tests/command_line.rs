//! Runs the `weir` binary for the commands that need neither Kafka nor Kubernetes.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../examples/orders-confirmed.yaml");
const REPOSITORY_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Returns the exit code and the combined stdout and stderr. The process is limited to 1 GiB of memory and 20 s of CPU
/// time.
fn run_weir(args: &[&str], input: impl AsRef<[u8]>) -> (i32, String) {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"ulimit -v 1048576; ulimit -t 20; exec "$0" "$@" 2>&1"#, env!("CARGO_BIN_EXE_weir")])
        .args(args);
    let mut child = command
        .current_dir(REPOSITORY_ROOT)
        .env("NO_COLOR", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // The process may reject the input and exit before it has read all of it.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    (output.status.code().unwrap_or(-1), String::from_utf8(output.stdout).unwrap())
}

fn validate_to_json(extra_args: &[&str], input: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&run_weir(&[&["validate", "-o", "json", "-f", "-"], extra_args].concat(), input).1).unwrap()
}

/// Formats each finding as its line number, rule and fix.
fn list_findings(extra_args: &[&str], input: impl AsRef<[u8]>) -> Vec<String> {
    let format_finding = |finding: &Value| {
        format!("{} {} {}", finding["line"], finding["rule"].as_str().unwrap(), finding["fix"].as_str().unwrap())
    };
    validate_to_json(extra_args, input)["findings"].as_array().unwrap().iter().map(format_finding).collect()
}

#[track_caller]
fn assert_findings(extra_args: &[&str], input: &str, expected: &[&str]) {
    let actual = list_findings(extra_args, input);
    assert!(
        actual.len() == expected.len()
            && actual.iter().zip(expected).all(|(actual, prefix)| actual.starts_with(prefix)),
        "{actual:#?}"
    );
}

#[test]
fn finding_shows_file_line_value_rule_and_fix() {
    let (code, text) = run_weir(&["validate", "-f", "-"], EXAMPLE.replace("billing-service-invoices", "invoices"));
    let expected = "\
error[R-KFK-CONS-1]: group `invoices` must match `<serviceAccount>-<purpose>`
  --> <stdin>:15:14
   |
15 |       group: invoices
   |              ^^^^^^^^ spec.consumers[0].group
   |
   = help: use `billing-service-invoices`
";
    assert!(code == 1 && text.starts_with(expected), "{text}");
    for skipped in
        ["the KafkaCluster `default` isn't in the input", "tenants, budgets", "rules about edits", "the payload of 1"]
    {
        assert!(text.contains(&format!("not checked: {skipped}")), "{text}");
    }
}

#[test]
fn validate_reports_all_schema_and_rule_violations_in_one_run() {
    let invalid_manifest = EXAMPLE
        .replace("partitions", "partition")
        .replace("7d", "7")
        .replace("confirmed\n", "confirm\n")
        .replace("      group", "  type: event\n  group");
    assert_findings(
        &[],
        &invalid_manifest,
        &[
            "6 R-KFK-EVT-1",
            "8 WEIR-INVALID did you mean `partitions`?",
            "9 WEIR-INVALID a duration needs a unit",
            "13 R-KFK-CONS-X3",
            "15 WEIR-INVALID did you mean `Event`?",
            "16 WEIR-INVALID indent it under `consumers`",
        ],
    );
    for (original, replacement, expected) in [
        ("partitions: 6", "partitions: '6'", "8 WEIR-INVALID remove the quotes"),
        ("partitions: 6", "partitions: 0", "8 WEIR-INVALID use at least 1"),
        ("  partitions: 6\n", "", "5 WEIR-INVALID add it"),
        ("key: orderId", "key: no", "7 WEIR-INVALID put it in quotes"),
        ("    - serviceAccount: order", "    serviceAccount: order", "10 WEIR-INVALID start each entry with `- `"),
        ("retention: 7d", "partitions: 7", "9 WEIR-INVALID keep one"),
        ("weir.dev/v1alpha1", "weir.dev/v1", "2 WEIR-INVALID write `apiVersion: weir.dev/v1alpha1`"),
        ("apiVersion: weir.dev/v1alpha1\n", "", "2 WEIR-INVALID write `apiVersion"),
        ("kind: EventStream", "kind: Eventstream", "3 WEIR-INVALID did you mean `EventStream`?"),
        ("name: orders-confirmed", "name: Orders", "4 WEIR-INVALID use at most 253 lower-case"),
    ] {
        assert_findings(&[], &EXAMPLE.replace(original, replacement), &[expected]);
    }
    assert_findings(&[], &EXAMPLE.repeat(2), &["17 WEIR-INVALID put a line with `---`"]);
}

#[test]
fn validate_result_is_independent_of_encoding_and_serialization() {
    let invalid_manifest = EXAMPLE.replace("  key: orderId\n", "");
    let object: Value = serde_saphyr::from_str(&invalid_manifest).unwrap();
    let mut stored = object.clone();
    stored["status"] = json!({"observedGeneration": 1});
    stored["metadata"] = json!({"name": "a", "creationTimestamp": null, "uid": "1", "generation": 1,
        "managedFields": [{"fieldsV1": {"f:spec": {}}}]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret"}, stored]});
    let utf_16 = |to_bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{invalid_manifest}").encode_utf16().flat_map(to_bytes))
    };
    let other_kinds =
        "apiVersion: kafka.banzaicloud.io/v1beta1\nkind: KafkaCluster\nspec: {a: 1, a: 2}\n---\njust text\n---\n";
    let variants: [Vec<u8>; 11] = [
        invalid_manifest.replace('\n', "\r\n").into(),
        format!("\u{feff}{invalid_manifest}").into(),
        utf_16(u16::to_le_bytes),
        utf_16(u16::to_be_bytes),
        [b"# gr\xfc\xdfe\n", invalid_manifest.as_bytes()].concat(),
        format!(
            "---\n# Source: chart/templates/empty.yaml\n---\n{other_kinds}\
             {invalid_manifest}  subscribers:\n  config:\n...\n"
        )
        .into(),
        invalid_manifest.replace("partitions: 6", "<<: &sizes {partitions: 6.0}").into(),
        invalid_manifest.replace("7d", "\"7 days\"  # a week").trim_end().into(),
        object.to_string().into(),
        serde_json::to_string_pretty(&list).unwrap().replace("  ", "\t").into(),
        serde_saphyr::to_string(&list).unwrap().into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        let report = validate_to_json(&[], variant);
        assert_eq!(
            (&report["objects"], &report["errors"], &report["findings"][0]["rule"]),
            (&json!(1), &json!(1), &json!("R-KFK-PROD-2")),
            "{index}: {report}"
        );
    }
}

#[test]
fn invalid_or_oversized_yaml_is_rejected_with_its_cause() {
    let exponential_aliases = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, level| {
        text + &format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)
    });
    let long_alias = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), "*a, ".repeat(5_000));
    for (input, code, cause) in [
        (EXAMPLE.replace("  key", "\tkey"), 2, "indent with spaces"),
        (EXAMPLE.replace("  key: orderId", "{{- if .Values.key }}"), 2, "helm template"),
        (EXAMPLE.replace("orderId", "note: hi"), 2, "<stdin>:7:12\n  |\n7 |   key: note: hi"),
        (format!("```yaml\n{EXAMPLE}```"), 2, "Markdown"),
        (EXAMPLE.replacen(": ", ":\u{a0}", 1), 2, "no-break spaces"),
        (exponential_aliases, 2, "aliases may add"),
        (long_alias, 2, "aliases may add"),
        ("[".repeat(1 << 20), 2, "nest 100 levels deep"),
        ("#".repeat(33 << 20), 2, "over the limit of 32 MiB"),
        (format!("{EXAMPLE}  description: {}\n", "x".repeat(300_000)), 1, "the limit is 256 KiB"),
        (
            format!("{EXAMPLE}  events: [{{type: a.v1, schema: {}{}}}]\n", "{items: ".repeat(70), "}".repeat(70)),
            1,
            "nested more than 64 levels deep",
        ),
    ] {
        let result = run_weir(&["validate", "-f", "-"], input);
        assert!(result.0 == code && result.1.contains(cause) && result.1.len() < 2_000, "{cause}: {result:?}");
    }
    assert_eq!(run_weir(&["validate", "-f", "no-such-file"], "").0, 2);
}

#[test]
fn conflicts_and_budgets_span_files_and_are_reported_on_the_new_object() {
    let directory = tempfile::tempdir().unwrap();
    let write_file = |name: &str, text: &str| {
        std::fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name).to_string_lossy().into_owned()
    };
    let (first, other) = (write_file("first.yaml", EXAMPLE), EXAMPLE.replace("orders-confirmed", "other"));
    let policy = write_file(
        "policy.YML",
        "{apiVersion: weir.dev/v1alpha1, kind: StreamPolicy, metadata: {name: p}, spec: {tenants: [{namespace: orders, \
         prefixes: [orders.], maxPartitions: 30}]}}",
    );
    let shipped = other.replace("orders.confirmed", "orders.shipped");
    assert_findings(&[&first, &first], &other, &["6 Conflict"]);
    assert_findings(&[&first], &shipped.replace("namespace: billing", "namespace: sales"), &["12 R-KFK-CONS-X3"]);
    assert_findings(&[&first], &shipped, &[]);
    let findings =
        validate_to_json(&[&directory.path().to_string_lossy(), "--base", &first, &policy], &shipped)["findings"]
            .clone();
    assert_eq!(
        (findings.as_array().unwrap().len(), &findings[0]["rule"], &findings[0]["file"]),
        (1, &json!("WEIR-BUDGET"), &json!("<stdin>"))
    );

    assert_findings(
        &["--base", &first],
        &other.replace("partitions: 6", "partitions: 3"),
        &["8 WEIR-KAFKA keep `partitions: 6`"],
    );
    assert_findings(
        &["--base", &first],
        &EXAMPLE.replace("orders.confirmed", "orders.shipped"),
        &["6 WEIR-KAFKA declare a new EventStream"],
    );
}

#[test]
fn warnings_fail_only_with_strict_and_output_formats_escape_user_text() {
    let manifest_with_warning = format!("{EXAMPLE}      retryChain: None\n");
    assert_eq!(
        (
            run_weir(&["validate", "-f", "-"], &manifest_with_warning).0,
            run_weir(&["validate", "--strict", "-f", "-"], &manifest_with_warning).0
        ),
        (0, 1)
    );

    let manifest_with_escapes = EXAMPLE.replace("7d", r#""100%\n::error::\e[2J""#);
    let annotations = run_weir(&["validate", "-o", "github", "-f", "-"], &manifest_with_escapes).1;
    assert!(
        annotations.starts_with(
            r"::error file=<stdin>,line=9,col=14,title=WEIR-INVALID::spec.retention: `100%25\n::error::\u{1b}[2J`"
        ),
        "{annotations}"
    );
    assert_eq!(annotations.lines().filter(|line| line.starts_with("::")).count(), 1);
    let sarif: Value =
        serde_json::from_str(&run_weir(&["validate", "-o", "sarif", "-f", "examples/refused/r-kfk-evt-1.yaml"], "").1)
            .unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let expected_location = json!({"artifactLocation": {"uri": "examples/refused/r-kfk-evt-1.yaml"},
        "region": {"startLine": 6, "startColumn": 10}});
    assert_eq!(
        (&result["ruleId"], &result["level"], &result["locations"][0]["physicalLocation"]),
        (&json!("R-KFK-EVT-1"), &json!("error"), &expected_location)
    );
}

#[test]
fn examples_and_manifests_in_the_manual_pass_validation() {
    for (examples, object_count) in
        [(&["orders-confirmed.yaml", "replay-invoices.yaml", "platform"][..], 4), (&["shop"], 23)]
    {
        let paths = Vec::from_iter(examples.iter().map(|name| format!("examples/{name}")));
        let (code, text) =
            run_weir(&Vec::from_iter(["validate", "-f"].into_iter().chain(paths.iter().map(String::as_str))), "");
        assert!(code == 0 && text.contains(&format!("{object_count} weir objects")), "{text}");
    }

    let pages = std::fs::read_dir(format!("{REPOSITORY_ROOT}/docs"))
        .unwrap()
        .map(|page| page.unwrap().path())
        .chain([format!("{REPOSITORY_ROOT}/README.md").into()]);
    let mut block_count = 0;
    for page in pages.filter(|page| page.is_file()).map(|page| std::fs::read_to_string(page).unwrap()) {
        for block in page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let report = validate_to_json(&[], block);
            assert!(report["errors"] == 0 && report["objects"] != 0, "{block}{report:#}");
            block_count += 1;
        }
    }
    assert!(block_count >= 3);
}

#[test]
fn explain_accepts_rule_ids_and_condition_reasons() {
    for (query, code, expected) in [
        ("r-kfk-evt-x1", 0, "R-KFK-EVT-1: An event is named in the past tense"),
        ("WEIR-BUDGET", 0, "Under the StreamPolicy:\n\n    tenants:"),
        ("ChangeHeld", 0, "What to do:"),
        ("Stalled", 0, "ChangeHeld"),
        ("R-KFK-IDEM-2", 0, "application code"),
        ("WEIR-BUDGT", 2, "did you mean WEIR-BUDGET?"),
    ] {
        let result = run_weir(&["explain", query], "");
        assert!(result.0 == code && result.1.contains(expected), "{result:?}");
    }
    assert_eq!(run_weir(&["explain"], "").1.lines().count(), 1 + weir_core::validation::rules::list_rules().count());
}

#[test]
fn completions_include_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let (code, script) = run_weir(&["completions", shell], "");
        assert!(code == 0 && script.contains("validate") && script.contains("kafka-config"), "{script}");
    }
}

#[test]
fn shop_readme_contains_the_current_mermaid_export() {
    let (code, chart) = run_weir(&["export", "mermaid", "-f", "examples/shop"], "");
    let readme = std::fs::read_to_string(format!("{REPOSITORY_ROOT}/examples/shop/README.md")).unwrap();
    assert!(code == 0 && readme.contains(&format!("```mermaid\n{chart}```")), "{chart}");
}

#[test]
fn asyncapi_export_has_a_channel_per_stream_and_an_operation_per_producer_and_group() {
    let (_, text) = run_weir(&["export", "asyncapi", "-o", "json", "-f", "examples/shop"], "");
    let catalog: Value = serde_json::from_str(&text).unwrap();
    let channel = &catalog["channels"]["customers.profile"];
    assert_eq!(channel["bindings"]["kafka"]["topicConfiguration"]["cleanup.policy"], json!(["compact"]));
    assert_eq!(
        channel["messages"]["customer.profile.v1"]["payload"]["schema"]["properties"]["email"]["format"],
        "email"
    );
    let operations = catalog["operations"].as_object().unwrap();
    assert_eq!(operations["customers.profile__receive__exporter-warehouse"]["tags"][0]["name"], "analytics/exporter");
    assert_eq!(operations.len(), 20);
    for operation in operations.values() {
        assert!(catalog.pointer(&operation["channel"]["$ref"].as_str().unwrap()[1..]).is_some(), "{operation}");
    }
}

#[test]
fn mermaid_export_escapes_names() {
    let (_, chart) =
        run_weir(&["export", "mermaid", "-f", "-"], EXAMPLE.replace("billing-service-invoices", r#"'a"| x; <b>'"#));
    assert!(chart.contains(r#"|"a#34;#124; x#59; #60;b#62;"|"#), "{chart}");
}

#[test]
fn empty_output_of_a_failed_command_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let write_file = |name: &str, content: &str| {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, content)).unwrap();
        path.to_string_lossy().into_owned()
    };
    let assert_rejected = |args: &[&str], input: &str| {
        let (code, output) = run_weir(args, input);
        assert!(code == 2 && output.contains("has no YAML document"), "{args:?} {input:?}: {code} {output}");
    };
    let example = "examples/orders-confirmed.yaml";
    for input in ["", "\n", "\u{feff}\r\n", "---\n# Source: chart/templates/streams.yaml\n---\n"] {
        assert_rejected(&["validate", "--strict", "-f", "-"], input);
        assert_rejected(&["validate", "-f", example, "-"], input);
        assert_rejected(&["validate", "-f", example, "/dev/stdin"], input);
        assert_rejected(&["validate", "-f", &write_file("rendered.yaml", input), "--base", example], "");
        assert_rejected(&["plan", "-f", "-", "--base", example], input);
        assert_rejected(&["export", "mermaid", "-f", "-"], input);
        assert_rejected(&["import", "--namespace=orders", "-f", "-"], input);
    }
    assert_rejected(&["validate", "-f", example, &write_file("rendered.yaml", "")], "");
    let empty_directory = write_file("empty/.keep", "").replace(".keep", "");
    assert_rejected(&["validate", "-f", &empty_directory], "");

    for (args, input) in [
        (&["validate", "-f", &empty_directory, "--base", example][..], ""),
        (&["validate", "-f", example, "--base", "-"], ""),
        (&["validate", "-f", example, &write_file("disabled.yaml", "# kind: EventStream\n")], ""),
        (&["validate", "-f", "-"], "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}"),
    ] {
        assert_eq!(run_weir(args, input).0, 0, "{args:?}");
    }
}
