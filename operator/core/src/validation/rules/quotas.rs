//! The checks of client quotas, in a KafkaAccount and in a StreamPolicy's tenants.

use weir_crds::{ClientQuotas, KafkaAccountSpec, TenantQuotas};

use super::example::yaml;
use super::{Rule, RuleCheck, RuleExample};
use crate::desired::Grantee;
use crate::domain::{Finding, Kind, list_declared_quotas};
use crate::validation::RuleContext;

pub const RULES: &[Rule] = &[Rule {
    id: "WEIR-QUOTA",
    aliases: &[],
    title: "An account stays within its namespace's quotas",
    rejects: "A quota above the `quotas.max` of the namespace's tenant.",
    rationale: "One client without a limit can use all of a broker's network and request threads.",
    is_waivable: true,
    example: RuleExample::new(
        Kind::KafkaAccount,
        yaml!("serviceAccount: reporting" "quotas: {producerByteRate: 100Mi}"),
        yaml!("serviceAccount: reporting" "quotas: {producerByteRate: 10Mi}"),
    )
    .with_policy(
        yaml!("tenants:" "  - {namespace: orders, prefixes: [orders.], quotas: {max: {producerByteRate: 50Mi}}}"),
    ),
    checks: &[RuleCheck::Account(check_account_quotas)],
}];

fn check_account_quotas(
    spec: &KafkaAccountSpec,
    grantee: &Grantee,
    context: &RuleContext<'_>,
    findings: &mut Vec<Finding>,
) {
    let tenant_quotas = context.reconcile_context.policy.find_tenant_quotas(&grantee.account.namespace);
    let max = tenant_quotas.and_then(|quotas| quotas.max.as_ref());
    check_maximums(
        "spec.quotas",
        spec.quotas.as_ref(),
        max,
        "lower it, or ask the platform team to raise `quotas.max`",
        findings,
    );
}

/// `path` is that of the tenant's `quotas`.
pub(super) fn check_tenant_quotas(
    path: &str,
    TenantQuotas { default, max }: &TenantQuotas,
    findings: &mut Vec<Finding>,
) {
    let default_path = format!("{path}.default");
    check_quota_values(&default_path, default.as_ref(), findings);
    check_quota_values(&format!("{path}.max"), max.as_ref(), findings);
    check_maximums(&default_path, default.as_ref(), max.as_ref(), "lower it, or raise `max`", findings);
}

pub(super) fn check_quota_values(path: &str, quotas: Option<&ClientQuotas>, findings: &mut Vec<Finding>) {
    for quota in list_declared_quotas(quotas) {
        let (problem, fix) = match quota.value {
            Ok(value) if value > 0.0 => continue,
            Ok(_) => {
                ("Kafka rejects a quota that is not above 0", "use a higher value, or remove this field".to_owned())
            }
            Err(error) => ("the value is not a size", format!("{error}; the rate is always per second")),
        };
        findings.push(Finding::new(format!("{path}.{}", quota.field), problem, fix));
    }
}

fn check_maximums(
    path: &str,
    quotas: Option<&ClientQuotas>,
    max: Option<&ClientQuotas>,
    fix: &str,
    findings: &mut Vec<Finding>,
) {
    let maximums = list_declared_quotas(max);
    for quota in list_declared_quotas(quotas) {
        let maximum =
            maximums.iter().find(|maximum| maximum.key == quota.key).and_then(|maximum| maximum.value.clone().ok());
        if let Some((value, maximum)) = quota.value.ok().zip(maximum).filter(|(value, maximum)| value > maximum) {
            let finding = Finding::new(
                format!("{path}.{}", quota.field),
                format!("{value} exceeds the maximum of {maximum}"),
                fix,
            );
            findings.push(finding.with_magnitude(quota.key, (value * 1_000.0) as i64));
        }
    }
}
