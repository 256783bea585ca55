//! The KafkaCluster and the StreamPolicy that validation and planning use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::cluster::Cluster;
use crate::config::policy::Policy;
use crate::domain::text::join_limited;
use crate::domain::{Confirmation, Manifest, Principal, RELEASE_HOLD_PURPOSE, Reason, ServiceAccountId};
use crate::ledger::{OwnershipIndex, RequiredConfirmation};
use crate::validation::{ReconcileContext, ResolvedCluster};

/// The configuration in effect for one KafkaCluster name. Defaults apply until a KafkaCluster is accepted.
pub struct EffectiveConfig {
    cluster_name: String,
    /// `None` if the KafkaCluster doesn't exist.
    resolved: Option<ResolvedCluster>,
    /// The accepted spec, with the principals that a held change leaves in place.
    cluster: Cluster,
    policy: Arc<Policy>,
    /// The principal that weir authenticates as.
    operator_principal: Option<Principal>,
    held_principal_change: Option<HeldPrincipalChange>,
    next_waiver_expiry: Option<Timestamp>,
}

/// An edit of the KafkaCluster that maps accounts in use to other principals, and is not confirmed yet.
struct HeldPrincipalChange {
    impact: String,
    confirmation: RequiredConfirmation,
}

/// How a KafkaCluster compares with the one that it replaces.
pub(super) struct ConfigUpdate {
    /// Both have the same UID.
    pub is_same_object: bool,
    /// The manifest, the accepted spec and the policy are all unchanged.
    pub is_unchanged: bool,
}

impl EffectiveConfig {
    /// Creates the configuration of a KafkaCluster that doesn't exist yet.
    pub fn new(cluster_name: &str) -> Self {
        Self {
            cluster_name: cluster_name.to_owned(),
            resolved: None,
            cluster: Cluster::default(),
            policy: Policy::fallback(),
            operator_principal: None,
            held_principal_change: None,
            next_waiver_expiry: None,
        }
    }

    pub fn cluster_name(&self) -> &str {
        &self.cluster_name
    }

    /// The KafkaCluster with its validation result, or `None` if it doesn't exist.
    pub fn resolved(&self) -> Option<&ResolvedCluster> {
        self.resolved.as_ref()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The impact of the KafkaCluster's edit of principals, while that edit is held.
    pub fn held_change_impact(&self) -> Option<&str> {
        Some(&self.held_principal_change.as_ref()?.impact)
    }

    pub fn to_context<'a>(&'a self, index: &'a OwnershipIndex, now: Timestamp) -> ReconcileContext<'a> {
        ReconcileContext { cluster: &self.cluster, policy: &self.policy, ownership: index, now }
    }

    pub(super) fn manifest(&self) -> Option<&Manifest> {
        Some(&self.resolved.as_ref()?.manifest)
    }

    /// Whether the KafkaCluster exists and has a spec that passed validation.
    pub(super) fn has_accepted_cluster(&self) -> bool {
        self.resolved.as_ref().is_some_and(|resolved| resolved.cluster.is_some())
    }

    /// The confirmation that permits the held edit of principals.
    pub(super) fn required_confirmation(&self) -> Option<&RequiredConfirmation> {
        Some(&self.held_principal_change.as_ref()?.confirmation)
    }

    pub(super) fn next_waiver_expiry(&self) -> Option<Timestamp> {
        self.next_waiver_expiry
    }

    pub(super) fn set_operator_principal(&mut self, principal: Option<Principal>) {
        self.operator_principal = principal;
    }

    /// Stores `resolved` without putting it into effect; see [`Self::activate`]. Returns `None` if it is `None`.
    pub(super) fn replace_resolved(&mut self, resolved: Option<ResolvedCluster>) -> Option<ConfigUpdate> {
        let previous = std::mem::replace(&mut self.resolved, resolved);
        let current = self.resolved.as_ref()?;
        Some(ConfigUpdate {
            is_same_object: previous.as_ref().is_some_and(|previous| previous.manifest.uid == current.manifest.uid),
            is_unchanged: previous.is_some_and(|previous| {
                previous.manifest == current.manifest
                    && previous.cluster == current.cluster
                    && Arc::ptr_eq(&previous.policy, &current.policy)
            }),
        })
    }

    /// Puts the stored KafkaCluster and its policy into effect.
    pub(super) fn activate(&mut self, index: &OwnershipIndex, now: Timestamp) {
        let Some(resolved) = &self.resolved else { return };
        self.policy = resolved.policy.clone();
        self.next_waiver_expiry = self.policy.find_next_waiver_expiry(now);
        self.pin_principals(index);
    }

    /// Returns whether a waiver has expired by `now`, and if so moves on to the next expiry.
    pub(super) fn advance_waiver_expiry(&mut self, now: Timestamp) -> bool {
        let has_expired = self.next_waiver_expiry.is_some_and(|expiry| expiry <= now);
        if has_expired {
            self.next_waiver_expiry = self.policy.find_next_waiver_expiry(now);
        }
        has_expired
    }

    /// Recomputes the cluster in effect. An edit that maps an account in use to another principal would revoke its
    /// clients' access, so until the edit is confirmed those accounts keep the principals that `index` records.
    pub(super) fn pin_principals(&mut self, index: &OwnershipIndex) {
        let Some(ResolvedCluster { manifest, cluster: Some(cluster), .. }) = &self.resolved else { return };
        self.cluster = cluster.clone();
        self.cluster.operator_principal = self.operator_principal.clone();
        self.held_principal_change = None;

        let mut remapped: BTreeMap<&ServiceAccountId, BTreeSet<&Principal>> = BTreeMap::new();
        let managed = index.records().filter(|(_, record)| cluster.manages_acls() || record.credential.is_some());
        for (principal, account) in managed.flat_map(|(_, record)| &record.principals) {
            remapped.entry(account).or_default().insert(principal);
        }
        remapped.retain(|account, principals| !principals.contains(&cluster.resolve_principal(account)));
        let token =
            Confirmation::ChangePrincipals { cluster_uid: &manifest.uid, generation: manifest.generation }.to_string();
        if remapped.is_empty() || manifest.has_confirmation(&token) {
            return;
        }

        let pinned = || remapped.iter().filter_map(|(account, principals)| Some((*account, *principals.first()?)));
        let transitions = pinned()
            .map(|(account, previous)| format!("{account} from {previous} to {}", cluster.resolve_principal(account)));
        let impact = format!(
            "the edit moves ACLs in use to other principals, so clients that authenticate as the previous ones would be denied: {}",
            join_limited(transitions, 5, "; ")
        );
        let confirmation = RequiredConfirmation {
            reason: Reason::ChangeHeld,
            explanation: impact.clone(),
            purpose: RELEASE_HOLD_PURPOSE,
            token,
        };
        self.held_principal_change = Some(HeldPrincipalChange { impact, confirmation });
        self.cluster.principals.extend(pinned().map(|(account, principal)| (account.clone(), principal.clone())));
    }
}
