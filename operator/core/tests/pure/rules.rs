//! The findings of each built-in rule, and the consistency of each rule with its documented example.

use weir_core::domain::{FindingLevel, Kind, Manifest, ObjectId};
use weir_core::validation::rules;
use weir_core::validation::{validate_cluster, validate_policy};
use weir_tools::offline;

use crate::support::*;

fn parse_manifests(documents: &str) -> Vec<Manifest> {
    let parse_document = |document: &str| {
        let (object, to_string) = (parse_yaml(document), |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let (kind, metadata) = (serde_json::from_value(object["kind"].clone()).unwrap(), &object["metadata"]);
        Manifest {
            id: ObjectId { kind, namespace: to_string(&metadata["namespace"]), name: to_string(&metadata["name"]) },
            ..build_manifest(kind, &object["spec"])
        }
    };
    documents.split("---\n").filter(|document| !document.is_empty()).map(parse_document).collect()
}

#[test]
fn each_invalid_example_violates_only_its_rule_and_each_valid_example_none() {
    for rule in rules::list_rules() {
        let example = rule.example.to_manifests("example");
        let list_violations = |document: &str| {
            let input =
                parse_manifests(&format!("{}---\n{document}", example.prerequisites.as_deref().unwrap_or_default()));
            let report = offline::validate_manifests(
                &input,
                example.previous.as_deref().map(parse_manifests).as_deref(),
                Fixture::new().now,
            );
            Vec::from_iter(
                report
                    .findings
                    .concat()
                    .into_iter()
                    .filter(|finding| finding.level != FindingLevel::Note)
                    .map(|finding| (finding.rule, finding.level)),
            )
        };
        assert_eq!(list_violations(&example.invalid), [(rule.id.to_owned(), FindingLevel::Error)]);
        assert_eq!(list_violations(&example.valid), [], "{}", rule.id);
    }
}

#[test]
fn no_checked_rule_is_listed_as_unchecked_or_implemented() {
    let listed = rules::UNCHECKED_RULES.iter().chain(rules::IMPLEMENTED_RULES).flat_map(|(_, ids)| ids.split(", "));
    assert_eq!(Vec::from_iter(listed.filter(|id| rules::find_rule(id).is_some())), [""; 0]);
}

#[track_caller]
fn assert_findings(fixture: &Fixture, cases: &[(&str, &str)]) {
    for (changes, expected) in cases {
        assert_eq!(fixture.validate_stream(changes), *expected, "{changes}");
    }
}

#[test]
fn topic_names_are_validated() {
    assert_findings(
        &Fixture::new(),
        &[
            ("topic: order-service.order.confirmed", ""),
            ("topic: order-service.order, events: [{type: order.confirmed.v1}, {type: OrderPaid.v2}]", ""),
            ("topic: order-service.order, events: [{type: order.confirm.v1}]", "R-KFK-EVT-1 events[0].type"),
            ("topic: order-service.order", "R-KFK-EVT-1 topic"),
            ("topic: orders.confirm, type: Command", ""),
            ("topic: payments.retry, type: Command", ""),
            ("topic: confirmed", "R-KFK-OBX-3 topic"),
            ("topic: orders..confirmed", "R-KFK-OBX-3 topic"),
            ("topic: orders.-confirmed", "R-KFK-OBX-3 topic"),
            ("topic: orders.confirmed.dlq", "R-KFK-OBX-3 topic"),
            ("topic: orders.confirmed.retry-1m", "R-KFK-OBX-3 topic"),
            ("topic: orders.confirmed-retry-60000", "R-KFK-OBX-3 topic"),
            ("topic: orders.v2.confirmed", "WEIR-TOPIC-VERSION topic"),
            ("topic: __consumer_offsets, type: Technical", "WEIR-KAFKA topic; R-KFK-OBX-3 topic"),
            ("topic: _weir_ledger, type: Technical", "WEIR-KAFKA topic; R-KFK-OBX-3 topic"),
            ("topic: _weir_ledger_replays, type: Technical", "WEIR-KAFKA topic; R-KFK-OBX-3 topic"),
            ("replicas: 20000", "WEIR-KAFKA replicas"),
            ("retry: {retrySuffix: .retry}", "WEIR-KAFKA retry"),
            ("retry: {retrySuffix: '.retry-{seconds}-{index}'}", "WEIR-KAFKA retry.retrySuffix"),
            ("retry: {deadLetterSuffix: ''}", "WEIR-KAFKA retry.deadLetterSuffix"),
        ],
    );
    assert_eq!(Fixture::new().collect_findings("topic: Orders_Confirmed", None)[0].fix, "use `orders.confirmed`");
}

#[test]
fn consumer_groups_and_principals_are_validated() {
    let mut fixture = Fixture::new();
    fixture.cluster.operator_principal = Some("User:weir.weir".into());
    assert_findings(
        &fixture,
        &[
            ("consumers: [{serviceAccount: order-service, group: order-service-payments-listener}]", ""),
            ("consumers: [{serviceAccount: a, group: a}]", "R-KFK-CONS-1 consumers[0].group"),
            (
                "consumers: [{serviceAccount: a, group: a-1}, {serviceAccount: a, group: a-1}]",
                "R-KFK-CONS-X3 consumers[1].group",
            ),
            (
                "consumers: [{serviceAccount: a, group: a-b-c}, {serviceAccount: a-b, group: a-b-c}]",
                "R-KFK-CONS-X3 consumers[1].group",
            ),
            (
                "consumers: [{serviceAccount: a, group: a-1}, {serviceAccount: a, group: a-1.dlq}]",
                "R-KFK-CONS-X3 consumers[1].group",
            ),
            ("consumers: [{serviceAccount: a, group: 'a-1 2'}]", "WEIR-INVALID consumers[0].group"),
            ("consumers: [{serviceAccount: a, group: '*'}]", "R-KFK-SEC-2 consumers[0].group"),
            (
                "consumers: [{serviceAccount: a, group: a-1, alerts: {maxDeadLettersPerHour: 1001}}]",
                "R-KFK-RTRY-3 consumers[0].alerts.maxDeadLettersPerHour",
            ),
            ("producers: [{serviceAccount: '*'}]", "R-KFK-SEC-2 producers[0].serviceAccount"),
            ("producers: [{serviceAccount: a, namespace: '*'}]", "R-KFK-SEC-2 producers[0].namespace"),
            ("producers: [{serviceAccount: weir, namespace: weir}]", "R-KFK-SEC-2 producers[0].serviceAccount"),
            ("producers: [{serviceAccount: c, namespace: a.b}]", "WEIR-INVALID producers[0].namespace"),
            ("producers: [{serviceAccount: billing/a}]", "WEIR-INVALID producers[0].serviceAccount"),
            (
                "producers: [{serviceAccount: a, transactionalIdPrefix: a-}]",
                "WEIR-INVALID producers[0].transactionalIdPrefix",
            ),
            ("subscribers: [analytics/default]", "R-KFK-SEC-2 subscribers[0]"),
            ("pii: true, subscribers: ['*', a/b]", "R-KFK-SEC-3 subscribers[0]"),
        ],
    );
}

#[test]
fn retry_chains_are_validated() {
    assert_findings(
        &Fixture::new(),
        &[
            ("retry: {enabled: false}", "R-KFK-RTRY-1 retry"),
            ("retry: {delays: []}", "R-KFK-RTRY-1 retry"),
            ("retry: {delays: [1m, 60s]}", "R-KFK-RTRY-1 retry.delays[1]"),
            ("retry: {delays: [1m]}", "R-KFK-RTRY-X3 retry.attempts"),
            ("retry: {delays: [1m], attempts: 3}", ""),
            ("retry: {delays: [1s, 2s, 3s], attempts: 3}", "R-KFK-RTRY-X3 retry.attempts"),
            ("retry: {delays: [1m, 2m, forever]}", "WEIR-INVALID retry.delays[2]"),
            ("ordering: Strict", ""),
            ("type: Technical, key: null", ""),
            ("type: State, retry: {enabled: true}", "WEIR-ORDERING retry.delays"),
            (
                "type: State, consumers: [{serviceAccount: a, group: a-1, retry: {delays: [1m, 2m]}}]",
                "WEIR-ORDERING consumers[0].retry.delays",
            ),
            ("consumers: [{serviceAccount: a, group: a-1, retryChain: None}]", "R-KFK-RTRY-1? consumers[0].retryChain"),
            (
                "ordering: Strict, consumers: [{serviceAccount: a, group: a-1, retryChain: Stream}]",
                "WEIR-INVALID consumers[0].retryChain",
            ),
        ],
    );
}

#[test]
fn replication_retention_and_topic_configs_are_validated() {
    assert_findings(
        &Fixture::new(),
        &[
            ("minInSyncReplicas: 1", "WEIR-DURABILITY minInSyncReplicas"),
            ("minInSyncReplicas: 3", "WEIR-DURABILITY minInSyncReplicas"),
            ("minInSyncReplicas: 4", "WEIR-KAFKA minInSyncReplicas"),
            (
                "config: {unclean.leader.election.enable: 'True'}",
                "WEIR-DURABILITY config.unclean.leader.election.enable",
            ),
            ("retention: 90d, retry: {deadLetterRetention: 30d}", "WEIR-RETENTION retry.deadLetterRetention"),
            ("retention: forever, consumers: [{serviceAccount: a, group: a-1, maxDowntime: 10y}]", ""),
            ("retention: 0s", "WEIR-INVALID retention"),
            ("config: {max.message.bytes: 1048588}", ""),
            ("config: {max.message.bytes: 1048577}", "WEIR-MESSAGE-SIZE config.max.message.bytes"),
            (
                "config: {retention.ms: 1000, cleanup.policy: compact}",
                "WEIR-CONFIG config.cleanup.policy; WEIR-CONFIG config.retention.ms",
            ),
            (
                "config: {segment.ms: soon, segment: {bytes: 1}}",
                "WEIR-CONFIG config.segment; WEIR-CONFIG config.segment.ms",
            ),
            (
                "config: {confluent.value.schema.validation: true, segment.ms: null}",
                "WEIR-CONFIG? config.confluent.value.schema.validation",
            ),
        ],
    );
    let mut development = Fixture::new();
    development.cluster.spec.environment = Some(weir_crds::Environment::Development);
    assert_findings(&development, &[("replicas: 1, adopt: true", "")]);
}

fn format_event_schema(properties: &str, extra_fields: &str) -> String {
    let envelope = "eventId: {}, eventType: {}, occurredAt: {}, aggregateType: {}, aggregateId: {}, orderId: {}";
    format!(
        "events: [{{type: order.confirmed.v1, schema: {{properties: {{{envelope}, {properties}}}, {extra_fields}}}}}]"
    )
}

#[test]
fn personal_fields_are_detected_at_any_depth_by_suffix() {
    let find_first_rule = |properties: &str, extra_fields: &str| {
        Fixture::new()
            .validate_stream(&format_event_schema(properties, extra_fields))
            .split(' ')
            .next()
            .unwrap()
            .to_owned()
    };
    for personal in [
        "e_mail: {}",
        "PhoneNumbers: {}",
        "shippingAddress: {}",
        "contact: {format: email}",
        "lines: {items: {anyOf: [{properties: {iban: {}}}]}}",
    ] {
        assert_eq!(find_first_rule(personal, ""), "R-KFK-EVT-X3", "{personal}");
    }
    for non_personal in
        ["emailTemplateId: {}", "hasEmail: {type: boolean}", "microphone: {}", "walletAddress: {}", "productName: {}"]
    {
        assert_eq!(find_first_rule(non_personal, ""), "", "{non_personal}");
    }
    let recursive = "$defs: {Person: {properties: {boss: {$ref: '#/$defs/Person'}, surname: {}}}}";
    assert_eq!(
        Fixture::new().validate_stream(&format_event_schema("buyer: {$ref: '#/$defs/Person'}", recursive)),
        "R-KFK-EVT-X3 events[0].schema.$defs.Person.properties.surname"
    );
    assert_eq!(Fixture::new().collect_findings("", None)[0].problem, "the payload is unchecked");
}

#[test]
fn a_schema_must_contain_the_envelope_and_the_key() {
    let without_envelope =
        "events: [{type: order.confirmed.v1, schema: {properties: {message_id: {}, order: {properties: {id: {}}}}}}]";
    assert_eq!(
        Fixture::new().validate_stream(without_envelope),
        "R-KFK-EVT-2 events[0].schema; R-KFK-EVT-2? events[0].schema; R-KFK-PROD-2 key"
    );
    assert_eq!(
        Fixture::with_policy("limits: {envelope: [message_id]}")
            .validate_stream(&format!("key: order.id, {without_envelope}")),
        ""
    );
}

#[test]
fn a_schema_with_exponential_ref_expansion_is_rejected_quickly() {
    let format_definition = |depth: usize| {
        format!("d{depth}: {{properties: {{a: {{$ref: '#/$defs/d{0}'}}, b: {{$ref: '#/$defs/d{0}'}}}}}}", depth + 1)
    };
    let definitions = format!("$defs: {{{}}}", (0..60).map(format_definition).collect::<Vec<_>>().join(", "));
    assert_eq!(
        Fixture::new().validate_stream(&format_event_schema("x: {$ref: '#/$defs/d0'}", &definitions)),
        "R-KFK-EVT-2 events[0].schema"
    );
}

#[test]
fn a_schema_edit_may_only_add_fields() {
    let previous =
        format_event_schema("total: {type: [number, 'null']}, lines: {items: {properties: {sku: {}, count: {}}}}", "");
    for (edited, expected) in [
        ("total: {type: ['null', number]}, lines: {items: {properties: {sku: {}, count: {}, note: {}}}}, more: {}", ""),
        (
            "total: {type: string}, lines: {items: {properties: {sku: {}, count: {}}}}",
            "R-KFK-EVT-3 events[0].schema.properties.total",
        ),
        (
            "total: {type: [number, 'null']}, lines: {items: {properties: {sku: {}, amount: {}}}}",
            "R-KFK-EVT-3 events[0].schema",
        ),
        ("total: {type: [number, 'null']}", "R-KFK-EVT-3 events[0].schema"),
    ] {
        assert_eq!(Fixture::new().validate_edit(&previous, &format_event_schema(edited, "")), expected, "{edited}");
    }
    assert!(
        Fixture::new().validate_edit(&previous, "events: [{type: order.confirmed.v1}]").starts_with("R-KFK-EVT-3"),
        "removing the whole schema must count as removing its fields"
    );
}

#[test]
fn names_must_start_with_a_tenant_prefix() {
    let streams_application = "consumers: [{serviceAccount: totals, group: totals-app, streamsApplication: true}]";
    let format_transactional_producer =
        |extra_fields: &str| format!("producers: [{{serviceAccount: a, transactional: true, {extra_fields}}}]");
    assert_findings(
        &Fixture::new(),
        &[
            ("topic: anything.done", ""),
            ("adopt: true", "WEIR-TENANT adopt"),
            (streams_application, "WEIR-TENANT consumers[0].streamsApplication"),
            (&format_transactional_producer("namespace: billing"), ""),
            (
                &format_transactional_producer("transactionalIdPrefix: a-"),
                "WEIR-TENANT producers[0].transactionalIdPrefix",
            ),
        ],
    );
    assert_findings(
        &Fixture::with_policy("tenants: [{namespace: orders, prefixes: [orders., totals-]}]"),
        &[
            ("adopt: true", ""),
            (streams_application, ""),
            (&format_transactional_producer("transactionalIdPrefix: orders.tx-"), ""),
            (
                &format_transactional_producer("transactionalIdPrefix: orders.tx-, namespace: billing"),
                "WEIR-TENANT producers[0].transactionalIdPrefix",
            ),
            (
                &format_transactional_producer("transactionalIdPrefix: orders"),
                "WEIR-TENANT producers[0].transactionalIdPrefix",
            ),
        ],
    );
    assert_findings(
        &Fixture::with_policy("tenants: [{namespace: billing, prefixes: [invoices.]}]"),
        &[("", ""), ("topic: shop.opened", "WEIR-TENANT topic")],
    );
    assert_findings(
        &Fixture::with_policy("tenants: [{namespace: billing, prefixes: [orders_billed]}]"),
        &[("", "WEIR-TENANT topic")],
    );
}

#[test]
fn cluster_specs_are_validated() {
    let format_principals = |entries: &[(&str, &str)]| {
        let entries = entries
            .iter()
            .map(|(name, principal)| format!("{{namespace: a, serviceAccount: {name}, principal: '{principal}'}}"));
        format!("tls: {{}}, principals: [{}]", entries.collect::<Vec<_>>().join(", "))
    };
    for (fields, expected) in [
        ("environment: Development".to_owned(), ""),
        (
            "environment: Development, sasl: {mechanism: PLAIN, secretRef: {name: s}}".to_owned(),
            "R-KFK-SEC-1 sasl.mechanism",
        ),
        ("tls: {}, principalTemplate: 'User:{name}'".to_owned(), "R-KFK-SEC-2 principalTemplate"),
        ("tls: {}, principalTemplate: 'User:{namespace}-{name}'".to_owned(), "R-KFK-SEC-2 principalTemplate"),
        ("tls: {}, principalTemplate: 'User:CN={name},OU={namespace}'".to_owned(), ""),
        ("tls: {}, principalTemplate: '{namespace}.{name}'".to_owned(), "WEIR-INVALID principalTemplate"),
        (
            "tls: {}, deadLetterReaders: ['User:*', on-call]".to_owned(),
            "WEIR-INVALID deadLetterReaders[1]; R-KFK-SEC-2 deadLetterReaders[0]",
        ),
        (
            "tls: {}, gracePeriod: forever, sweepInterval: 0s".to_owned(),
            "WEIR-INVALID gracePeriod; WEIR-INVALID sweepInterval",
        ),
        (format_principals(&[("x", "User:CN=a,OU=b"), ("z", "User:CN=a, OU=b")]), ""),
        (format_principals(&[("x", "User:one"), ("z", "User:one")]), "R-KFK-SEC-2 principals[1].principal"),
        (format_principals(&[("x", "User:orders.api")]), "R-KFK-SEC-2 principals[0].principal"),
        (format_principals(&[("x", "CN=a")]), "WEIR-INVALID principals[0].principal"),
    ] {
        let (spec, fixture) = (parse_yaml(&format!("{{bootstrapServers: ['k:1'], {fields}}}")), Fixture::new());
        let parsed_spec = serde_json::from_value(spec.clone()).unwrap();
        assert_eq!(
            summarize_findings(
                &validate_cluster(
                    &build_manifest(Kind::KafkaCluster, &spec),
                    &parsed_spec,
                    None,
                    &fixture.policy,
                    fixture.now
                )
                .findings
            ),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn policy_specs_are_validated() {
    for (spec, field) in [
        ("tenants: [{namespace: a, prefixes: [x.]}, {namespace: b, prefixes: [x_y]}]", "tenants[1].prefixes[0]"),
        ("tenants: [{namespace: a, prefixes: ['x.*']}]", "tenants[0].prefixes[0]"),
        ("tenants: [{namespace: a}, {namespace: a}]", "tenants[1].namespace"),
        ("severities: {WEIR-TENANT: Warn}", "severities.WEIR-TENANT"),
        ("severities: {R-KFK-EVT1: Warn}", "severities.R-KFK-EVT1"),
        ("waivers: [{rule: WEIR-KAFKA, reason: r}]", "waivers[0].rule"),
        ("waivers: [{rule: R-KFK-EVT-1, reason: r, until: 30.06.2027}]", "waivers[0].until"),
        ("limits: {retentionBytes: 0}", "limits.retentionBytes"),
        ("limits: {retentionBytes: -1}", "limits.retentionBytes"),
        ("limits: {minAttempts: 6}", "limits.minAttempts"),
        ("rules: [{id: R-KFK-EVT-1, expression: 'true', message: m}]", "rules[0].id"),
    ] {
        assert_eq!(
            summarize_findings(&validate_policy(&serde_json::from_value(parse_yaml(spec)).unwrap()).findings),
            format!("WEIR-POLICY {field}")
        );
    }
}

#[test]
fn each_policy_limit_changes_the_threshold_of_its_rule() {
    let format_alerts = |alerts: &str| format!("consumers: [{{serviceAccount: a, group: a-1, alerts: {{{alerts}}}}}]");
    let schema = "events: [{type: order.confirmed.v1, schema: {type: object, properties: \
                  {eventId: {}, eventType: {}, occurredAt: {}, aggregateType: {}, aggregateId: {}, orderId: {}, shoeSize: {}}}}]";
    for (limit, changes, expected) in [
        ("minTopicSegments: 3", "", "R-KFK-OBX-3"),
        ("minInSyncReplicas: 3", "replicas: 4, minInSyncReplicas: 2", "WEIR-DURABILITY"),
        ("maxMessageSize: 64Ki", "", "WEIR-MESSAGE-SIZE"),
        ("retentionBytes: 1Gi", "config: {retention.bytes: -1}", "WEIR-RETENTION config.retention.bytes"),
        ("maxAttempts: 3", "retry: {attempts: 4}", "R-KFK-RTRY-X3"),
        ("maxLag: 10", &format_alerts("maxLag: 11"), "maxLag"),
        ("maxDeadLettersPerHour: 10", &format_alerts("maxDeadLettersPerHour: 11"), "maxDeadLettersPerHour"),
        ("sharedAccounts: [app]", "producers: [{serviceAccount: app}]", "R-KFK-SEC-2"),
        ("personalFields: [shoeSize]", schema, "R-KFK-EVT-X3"),
        ("recommendedEnvelope: [traceId]", schema, "events[0].schema"),
    ] {
        let fixture = Fixture::with_policy(&format!("limits: {{{limit}}}"));
        assert_eq!(Fixture::new().validate_stream(changes), "", "{changes}");
        assert!(fixture.validate_stream(changes).contains(expected), "{limit}: {}", fixture.validate_stream(changes));
    }
}

#[test]
fn configs_that_kafka_rejects_are_rejected_offline() {
    for (config, expected) in [
        ("segment.bytes: 256Ki", "WEIR-CONFIG config.segment.bytes"),
        ("segment.bytes: 1Mi", ""),
        ("compression.lz4.level: 18", "WEIR-CONFIG config.compression.lz4.level"),
        ("min.compaction.lag.ms: 2h, max.compaction.lag.ms: 1h", "WEIR-CONFIG config.min.compaction.lag.ms"),
        ("remote.storage.enable: true, local.retention.ms: 30d", "WEIR-CONFIG config.local.retention.ms"),
        ("remote.storage.enable: true, local.retention.ms: 1d", ""),
    ] {
        assert_eq!(Fixture::new().validate_stream(&format!("config: {{{config}}}")), expected, "{config}");
    }
}

#[test]
fn the_partitions_of_one_object_have_a_limit_that_a_policy_can_raise() {
    let consumers = Vec::from_iter((0..10).map(|index| format!("{{serviceAccount: app, group: app-{index}}}")));
    let overrides = format!("partitions: 200, consumers: [{}]", consumers.join(", "));
    let mentions_limit = |policy| {
        let findings = Fixture::with_policy(policy).collect_findings(&overrides, None);
        findings.iter().any(|finding| finding.format_message().contains("maxPartitionsPerObject"))
    };
    assert!(mentions_limit("{}"));
    assert!(!mentions_limit("{limits: {maxPartitionsPerObject: 10000}}"));
}

#[test]
fn quotas_and_secret_templates_are_validated() {
    use weir_core::domain::Kind;
    let fixture = Fixture::with_policy("{tenants: [{namespace: orders, quotas: {max: {requestPercentage: 50}}}]}");
    for (fields, expected) in [
        ("quotas: {producerByteRate: 10Mi, consumerByteRate: 1024, requestPercentage: 50}", ""),
        ("quotas: {requestPercentage: 12.5}", ""),
        ("quotas: {requestPercentage: 50%}", "WEIR-INVALID quotas.requestPercentage"),
        ("quotas: {requestPercentage: 50.5}", "WEIR-QUOTA quotas.requestPercentage"),
        ("quotas: {producerByteRate: 0}", "WEIR-INVALID quotas.producerByteRate"),
        ("quotas: {consumerByteRate: 10MB/s}", "WEIR-INVALID quotas.consumerByteRate"),
        ("quotas: {controllerMutationRate: -1}", "WEIR-INVALID quotas.controllerMutationRate"),
        ("secretTemplate: {labels: {example.com/team: a_b, empty: ''}, annotations: {note: 'any text'}}", ""),
        ("secretTemplate: {labels: {team: 'any text'}}", "WEIR-INVALID secretTemplate.labels"),
        ("secretTemplate: {annotations: {weir.dev/account: other}}", "WEIR-INVALID secretTemplate.annotations"),
        ("secretTemplate: {annotations: {'a,b': c}}", "WEIR-INVALID secretTemplate.annotations"),
    ] {
        let spec = parse_yaml(&format!("{{serviceAccount: shop, {fields}}}"));
        let account = weir_core::validation::parse::parse_object(build_manifest(Kind::KafkaAccount, &spec));
        let findings = weir_core::validation::validate_object(&account, None, fixture.context()).findings;
        assert_eq!(summarize_findings(&findings), expected, "{fields}");
    }
    let policy =
        "{tenants: [{namespace: orders, quotas: {default: {producerByteRate: 2Mi}, max: {producerByteRate: 1Mi}}}]}";
    let findings =
        weir_core::validation::validate_policy(&serde_json::from_value(parse_yaml(policy)).unwrap()).findings;
    assert_eq!(summarize_findings(&findings), "WEIR-POLICY tenants[0].quotas.default.producerByteRate");
}
