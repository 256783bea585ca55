//! Rules for TLS and for principals.

use std::collections::BTreeMap;

use weir_crds::{KafkaAccountSpec, SaslMechanism};

use super::example::{orders_stream, yaml};
use super::{Rule, RuleCheck, RuleExample};
use crate::config::cluster::{Cluster, DEFAULT_PRINCIPAL_TEMPLATE, split_template};
use crate::desired::{Grantee, ResolvedStream};
use crate::domain::text::quote_value;
use crate::domain::{Finding, Kind, SENTINEL_PRINCIPAL, ServiceAccountId};
use crate::validation::RuleContext;

/// The principal of every unauthenticated client.
const ANONYMOUS_PRINCIPAL: &str = "User:ANONYMOUS";

pub const RULES: &[Rule] = &[
    Rule {
        id: "R-KFK-SEC-1",
        aliases: &["R-KFK-SEC-X1"],
        title: "Production connections use TLS",
        rejects: "A Production KafkaCluster without `tls` or with an http:// `tokenEndpoint`, and SASL PLAIN without \
                  `tls` in any environment.",
        rationale: "Without TLS, anyone on the network path can read the records, and SASL PLAIN sends the password in \
                 cleartext.",
        is_waivable: true,
        example: RuleExample::new(
            Kind::KafkaCluster,
            yaml!("bootstrapServers: [kafka.kafka.svc:9092]"),
            yaml!("bootstrapServers: [kafka.kafka.svc:9093]" "tls: {}"),
        ),
        checks: &[RuleCheck::Cluster(check_tls), RuleCheck::Cluster(check_token_endpoint_tls)],
    },
    Rule {
        id: "R-KFK-SEC-2",
        aliases: &["R-KFK-SEC-X2"],
        title: "Each service has a dedicated principal",
        rejects: "A wildcard or shared identity: `*`, the `default` service account, the operator's own principal, or \
                  a `principalTemplate` or `principals` list that maps two service accounts to one principal. Also a \
                  KafkaAccount for one of the cluster's `deadLetterReaders`.",
        rationale: "An ACL for a shared principal applies to every client that authenticates as it, and can't be revoked \
                 for just one of them.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("producers:" "  - serviceAccount: default"),
            orders_stream!("producers:" "  - serviceAccount: order-service"),
        ),
        checks: &[
            RuleCheck::Access(check_client_identities),
            RuleCheck::Stream(check_subscriber_identities),
            RuleCheck::Account(check_account_identity),
            RuleCheck::Cluster(check_template_unambiguous),
            RuleCheck::Cluster(check_principals_unique),
        ],
    },
    Rule {
        id: super::PII_SUBSCRIBERS_RULE_ID,
        aliases: &[],
        title: "Subscribers to personal data are listed by service account",
        rejects: "A `pii` stream whose `subscribers` has an entry that is not a single service account. The cluster's \
                  `deadLetterReaders` get no ACLs on such a stream's retry chains.",
        rationale: "The stream's owner must be able to list everyone who has had access to the data.",
        is_waivable: true,
        example: RuleExample::for_stream(
            orders_stream!("pii: true" "subscribers: [analytics]"),
            orders_stream!("pii: true" "subscribers: [analytics/exporter]"),
        ),
        checks: &[RuleCheck::Stream(check_pii_subscribers)],
    },
];

fn check_tls(cluster: &Cluster, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if cluster.spec.tls.is_some() {
        return;
    }
    if cluster.spec.sasl.as_ref().is_some_and(|sasl| sasl.mechanism == SaslMechanism::Plain) {
        let problem = "SASL PLAIN without TLS sends the password in cleartext";
        let fix = "add `tls`, or use SCRAM-SHA-512";
        findings.push(Finding::new("spec.sasl.mechanism", problem, fix).with_subject("cleartext password"));
    }
    if cluster.is_production() {
        let fix = "add `tls: {}`, with a `caSecretRef` for a private CA, or set `environment: Development`";
        findings.push(Finding::new("spec.tls", "a Production cluster needs TLS", fix).with_subject("tls"));
    }
}

fn check_token_endpoint_tls(cluster: &Cluster, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let token_endpoint = cluster.spec.sasl.as_ref().and_then(|sasl| sasl.oauth.as_ref()?.token_endpoint.as_deref());
    if cluster.is_production() && token_endpoint.is_some_and(|url| url.starts_with("http://")) {
        let problem = "an http:// token endpoint receives the client secret in cleartext";
        let fix = "use https://, with `oauth.caSecretRef` for a private CA, or set `environment: Development`";
        findings.push(Finding::new("spec.sasl.oauth.tokenEndpoint", problem, fix).with_subject("token endpoint"));
    }
}

/// Rejects a wildcard, weir's own principal and a shared service account.
fn check_grantee(grantee: &Grantee, context: &RuleContext<'_>) -> Option<Finding> {
    let (account, field) = (&grantee.account, format!("{}.serviceAccount", grantee.field_path));
    let is_reserved = context.reconcile_context.cluster.operator_principal.as_ref() == Some(&grantee.principal)
        || &*grantee.principal == SENTINEL_PRINCIPAL;
    if account.namespace.contains('*') {
        Some(build_wildcard_finding(format!("{}.namespace", grantee.field_path), &account.namespace))
    } else if account.name.contains('*') {
        Some(build_wildcard_finding(field, &account.name))
    } else if is_reserved {
        let account = quote_value(account);
        let problem = format!("service account {account} maps to a principal that is reserved for weir");
        Some(
            Finding::new(field, problem, DEDICATED_IDENTITY_FIX)
                .with_subject(format!("reserved {account}"))
                .non_waivable(),
        )
    } else {
        let list_path = grantee.field_path.split('[').next().unwrap_or_default();
        let is_shared = context.reconcile_context.policy.limits.shared_accounts.contains(&account.name);
        is_shared.then(|| build_shared_identity_finding(field, &account.to_string()).with_subject_prefix(list_path))
    }
}

/// Also rejects a KafkaAccount for one of the `deadLetterReaders`: a team that could set that principal's password
/// could read every team's DLQs.
fn check_account_identity(
    _: &KafkaAccountSpec,
    grantee: &Grantee,
    context: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    findings.extend(check_grantee(grantee, context));
    if context.reconcile_context.cluster.spec.dead_letter_readers.iter().any(|reader| **reader == *grantee.principal) {
        let principal = quote_value(&grantee.principal);
        let problem = format!("principal {principal} is one of the cluster's `deadLetterReaders`");
        let finding = Finding::new("spec.serviceAccount", problem, "ask the platform team for its credentials");
        findings.push(finding.with_subject(format!("deadLetterReaders {principal}")));
    }
}

fn check_subscriber_identities(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let shared_accounts = &context.reconcile_context.policy.limits.shared_accounts;
    for (index, subscriber) in stream.spec.subscribers.iter().enumerate() {
        if subscriber.split_once('/').is_some_and(|(_, name)| shared_accounts.iter().any(|shared| shared == name)) {
            findings.push(build_shared_identity_finding(format!("spec.subscribers[{index}]"), subscriber));
        }
    }
}

fn check_client_identities(stream: &ResolvedStream<'_>, context: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    findings.extend(stream.grantees().filter_map(|grantee| check_grantee(grantee, context)));
    let groups = stream.consumers.iter().map(|consumer| (&consumer.grantee.field_path, "group", consumer.group));
    let prefixes = stream.producers.iter().filter_map(|producer| {
        Some((&producer.grantee.field_path, "transactionalIdPrefix", producer.spec.transactional_id_prefix.as_deref()?))
    });
    for (path, field, name) in groups.chain(prefixes).filter(|(.., name)| name.contains('*')) {
        findings.push(build_wildcard_finding(format!("{path}.{field}"), name));
    }
}

const DEDICATED_IDENTITY_FIX: &str = "create a dedicated identity for the service, and use that";

fn build_shared_identity_finding(field: String, identity: &str) -> Finding {
    let identity = quote_value(identity);
    let problem = format!("{identity} is shared by every client that has no dedicated identity");
    Finding::new(field, problem, DEDICATED_IDENTITY_FIX).with_subject(format!("shared {identity}"))
}

fn build_wildcard_finding(field: String, value: &str) -> Finding {
    let value = quote_value(value);
    Finding::new(field, format!("{value} is a wildcard"), "list each name explicitly")
        .with_subject(format!("wildcard {value}"))
        .non_waivable()
}

/// A namespace contains only letters, digits and hyphens, so any other character between the two placeholders is an
/// unambiguous separator.
fn check_template_unambiguous(cluster: &Cluster, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if split_template(cluster.principal_template()).is_none() {
        let template = quote_value(cluster.principal_template());
        let problem = format!("template {template} can map two service accounts to the same principal");
        let fix = format!(
            "use `{{namespace}}` and `{{name}}` once each, separated by a character that a namespace can't contain, as \
             in `{DEFAULT_PRINCIPAL_TEMPLATE}`"
        );
        findings
            .push(Finding::new("spec.principalTemplate", problem, fix).with_subject(format!("template {template}")));
    }
}

fn check_principals_unique(cluster: &Cluster, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let mut accounts_by_principal = BTreeMap::new();
    let mut principals_by_account = BTreeMap::new();
    for (index, entry) in cluster.spec.principals.iter().enumerate() {
        let account = ServiceAccountId::new(&entry.namespace, &entry.service_account);
        let (field, principal) = (format!("spec.principals[{index}].principal"), entry.principal.as_str());
        let other_account = accounts_by_principal
            .insert(principal, account.clone())
            .or(cluster.find_account_by_template(principal))
            .filter(|other_account| *other_account != account);
        if principal.ends_with(":*") || account.to_string().contains('*') {
            findings.push(build_wildcard_finding(field, "*"));
        } else if principal == ANONYMOUS_PRINCIPAL {
            findings.push(build_shared_identity_finding(field, principal));
        } else if let Some(other_account) = other_account {
            let principal = quote_value(principal);
            let problem = format!("service accounts {other_account} and {account} both map to principal {principal}");
            let fix = format!("list another principal for {other_account} or for {account}");
            let subject = format!("duplicate principal {principal} {other_account} {account}");
            findings.push(Finding::new(field, problem, fix).with_subject(subject));
        } else if principals_by_account.insert(account.clone(), principal).is_some_and(|earlier| earlier != principal) {
            let problem = format!("service account {account} is listed with two principals");
            let subject = format!("duplicate account {account}");
            findings.push(Finding::new(field, problem, "keep one entry").with_subject(subject).non_waivable());
        }
    }
    for (index, reader) in cluster.spec.dead_letter_readers.iter().enumerate() {
        let field = format!("spec.deadLetterReaders[{index}]");
        if reader.ends_with(":*") {
            findings.push(build_wildcard_finding(field, reader));
        } else if reader == ANONYMOUS_PRINCIPAL {
            findings.push(build_shared_identity_finding(field, reader));
        }
    }
}

fn check_pii_subscribers(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    let subscribers = stream.spec.subscribers.iter().enumerate();
    for (index, subscriber) in subscribers.filter(|(_, subscriber)| stream.spec.pii && !subscriber.contains('/')) {
        let subscriber = quote_value(subscriber);
        let problem = format!("{subscriber} authorizes service accounts that this `pii` stream doesn't list by name");
        let fix = "list each one as `<namespace>/<serviceAccount>`, such as `analytics/exporter`";
        findings.push(Finding::new(format!("spec.subscribers[{index}]"), problem, fix).with_subject(subscriber));
    }
}
