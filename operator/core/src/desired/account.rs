//! Builds the desired state of a KafkaAccount: its SCRAM user and its Secret.

use std::collections::BTreeSet;

use weir_crds::KafkaAccountSpec;

use super::Grantee;
use crate::config::cluster::Cluster;
use crate::domain::{DesiredState, ReconcileKey, ScramCredential};
use crate::ledger::OwnershipIndex;

pub fn resolve_grantee(spec: &KafkaAccountSpec, namespace: &str, cluster: &Cluster) -> Grantee {
    Grantee::new("spec".to_owned(), namespace, &spec.service_account, cluster)
}

/// Returns the SCRAM user name of `principal`, or `None` if the name has a character that some client's configuration
/// format would need to quote.
pub fn parse_scram_user(principal: &str) -> Option<&str> {
    let needs_no_quoting =
        |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@:/+".contains(&byte));
    principal.strip_prefix("User:").filter(needs_no_quoting)
}

pub(super) fn build_account_state(
    spec: &KafkaAccountSpec,
    namespace: &str,
    cluster: &Cluster,
    ownership: &OwnershipIndex,
) -> DesiredState {
    let Grantee { account, principal, .. } = resolve_grantee(spec, namespace, cluster);
    let password_version = spec.password_version.unwrap_or(1);
    // Running pods load the mechanism together with the password, so the mechanism changes only with the password.
    let current_credential = ownership
        .get(&ReconcileKey::for_account(&account))
        .and_then(|record| record.credential.as_ref())
        .filter(|owned| owned.password_fingerprint.is_some() && owned.password_version >= password_version);
    let credential = parse_scram_user(&principal).map(|user| ScramCredential {
        account: account.clone(),
        user: user.to_owned(),
        mechanism: current_credential.map_or(cluster.scram_mechanism(), |owned| owned.credential.mechanism),
        secret_name: spec.secret_name.clone().unwrap_or_default(),
        secret_template: spec.secret_template.clone().unwrap_or_default(),
    });
    DesiredState {
        topics: Vec::new(),
        acls: BTreeSet::new(),
        claims: BTreeSet::new(),
        principals: [(principal, account)].into(),
        adopt: spec.adopt,
        is_pii: false,
        inherits_chain: false,
        reserved_resources: BTreeSet::new(),
        credential: credential.map(|credential| (credential, password_version)),
    }
}
