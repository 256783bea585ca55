//! Plans the SCRAM user and the Secret of a KafkaAccount.
//!
//! A password is written to the Secret first. Only a later plan that has observed it there sets it in Kafka, so Kafka
//! never has a password that is stored nowhere else.

use crate::domain::{Change, Confirmation, CredentialChange, Reason, ScramCredential, ScramUserState, SecretState};
use crate::ledger::{OwnedCredential, PasswordRotation, PreviousSecret};
use crate::plan::planner::{Planner, RiskyChange};
use crate::plan::{PlanInput, UnmanagedResource};

impl<'a> Planner<'a> {
    pub(in crate::plan) fn plan_credential(
        &mut self,
        credential: &ScramCredential,
        password_version: i64,
        input: &PlanInput<'_>,
    ) {
        let Some((user, secret)) = self.get_credential_state(credential) else { return };
        if *secret == SecretState::Unmanaged {
            return self.plan.add_unmanaged_resource(UnmanagedResource::Secret(credential.secret_name.clone()));
        }
        let cluster_spec = &self.context.cluster.spec;
        if cluster_spec.sasl.is_none() && cluster_spec.client_bootstrap_servers.is_empty() {
            let message = "the Secret has the bootstrap servers that weir uses without SASL; set \
                           `clientBootstrapServers` on the KafkaCluster to a listener that accepts SCRAM";
            self.plan.add_warning(Reason::BrokerSettings, message.to_owned());
        }
        let mut owned = match self.previous.credential.clone() {
            Some(owned) if owned.credential.user != credential.user => {
                self.plan.request_requeue();
                return self.plan_credential_deletion();
            }
            Some(owned)
                if owned.credential.secret_name != credential.secret_name || self.is_secret_rename_pending(&owned) =>
            {
                return self.plan_secret_rename(owned, &credential.secret_name);
            }
            Some(owned) => OwnedCredential { credential: credential.clone(), ..owned },
            None => build_first_intent(credential, password_version, secret, input),
        };
        if let Some(PreviousSecret { deadline: Some(deadline), .. }) = owned.previous_secret {
            self.plan.request_requeue_at(deadline);
        }
        // The highest version is recorded, so that reverting an edit and reapplying it rotates no password.
        let is_version_increased = owned.password_version < password_version;
        owned.password_version = owned.password_version.max(password_version);
        if self.start_rotation_if_due(&mut owned, user, secret, is_version_increased, input.desired.adopt) {
            self.plan_password(&mut owned, user, secret);
            self.intent.credential = Some(owned);
        }
    }

    /// Deletes the SCRAM user, and then its Secret.
    pub(in crate::plan) fn plan_credential_deletion(&mut self) {
        let Some(owned) = &self.previous.credential else { return };
        let Some((user, _)) = self.get_credential_state(&owned.credential) else { return };
        if owned.password_fingerprint.is_some() {
            self.delete_other_mechanisms(&owned.credential, user);
            // Sent even if it is observed as absent, since the responding broker's metadata may be stale.
            self.add_credential_change(&owned.credential, CredentialChange::DeletePassword(owned.credential.mechanism));
        }
        if let Some(previous_credential) = owned.to_previous_credential() {
            self.add_credential_change(&previous_credential, CredentialChange::DeletePreviousSecret);
        }
        self.add_credential_change(&owned.credential, CredentialChange::DeleteSecret);
    }

    /// Starts a password rotation if `is_version_increased`, or if the Secret has lost the password. Returns false if
    /// the user is unmanaged, or if a new password would deny a client and isn't confirmed.
    fn start_rotation_if_due(
        &mut self,
        owned: &mut OwnedCredential,
        user: &ScramUserState,
        secret: &SecretState,
        is_version_increased: bool,
        adopts: bool,
    ) -> bool {
        let (user_name, secret_name) = (&owned.credential.user, &owned.credential.secret_name);
        let is_password_lost = !owned.is_rotating() && secret.password() != owned.password_fingerprint;
        let is_unmanaged_user = owned.password_fingerprint.is_none() && !user.is_empty() && !owned.is_adopting;
        let risky_change = if is_unmanaged_user {
            if !adopts {
                self.plan.add_unmanaged_resource(UnmanagedResource::User(user_name.clone()));
                return false;
            }
            Some(RiskyChange {
                confirmation: Confirmation::AdoptUser { user: user_name },
                impact: format!(
                    "adopting the SCRAM user {user_name} replaces its password, so clients with the current one would \
                     fail to authenticate"
                ),
                is_drift: false,
            })
        } else {
            // Held even if the user is observed as absent, since the responding broker's metadata may be stale.
            is_password_lost.then(|| RiskyChange {
                confirmation: Confirmation::ReplacePassword { user: user_name },
                impact: format!(
                    "the Secret {secret_name} is missing or no longer contains the password of {user_name}. Restore \
                     it; after a new password, pods with the current one would fail to authenticate"
                ),
                is_drift: false,
            })
        };
        if let Some(change) = risky_change {
            if !self.permit_or_hold(change, |_| Some(true)) {
                // Without a credential the record isn't stored, and its used confirmations would be lost.
                self.intent.credential.get_or_insert_with(|| owned.clone());
                return false;
            }
            owned.is_adopting = owned.password_fingerprint.is_none();
        }
        if is_version_increased || is_password_lost {
            owned.rotation = PasswordRotation::InProgress { outdated_fingerprint: secret.password() };
        }
        true
    }

    /// Writes a new password to the Secret if it has no usable one. Otherwise sets the Secret's password in Kafka.
    fn plan_password(&mut self, owned: &mut OwnedCredential, user: &ScramUserState, secret: &SecretState) {
        let credential = owned.credential.clone();
        let is_outdated = owned.rotation == PasswordRotation::InProgress { outdated_fingerprint: secret.password() };
        let Some(fingerprint) = secret.password().filter(|_| !is_outdated) else {
            self.plan.request_requeue();
            return self.add_credential_change(&credential, CredentialChange::WriteSecret { copy_password_from: None });
        };
        if matches!(secret, SecretState::Managed { is_up_to_date: false, .. }) {
            self.add_credential_change(
                &credential,
                CredentialChange::WriteSecret { copy_password_from: Some(credential.secret_name.clone()) },
            );
        }
        if owned.is_rotating() || user.get(&credential.mechanism) != Some(&fingerprint.to_scram_iterations()) {
            owned.password_fingerprint = Some(fingerprint);
            self.add_credential_change(&credential, CredentialChange::SetPassword(fingerprint));
        }
        self.delete_other_mechanisms(&credential, user);
    }

    /// A previous password must not stay valid under another SCRAM mechanism.
    fn delete_other_mechanisms(&mut self, credential: &ScramCredential, user: &ScramUserState) {
        for mechanism in user.keys().filter(|mechanism| **mechanism != credential.mechanism) {
            self.add_credential_change(credential, CredentialChange::DeletePassword(*mechanism));
        }
    }

    /// Whether a rename has a step to run now: the password isn't copied yet, or the previous Secret has expired.
    fn is_secret_rename_pending(&self, owned: &OwnedCredential) -> bool {
        owned
            .previous_secret
            .as_ref()
            .is_some_and(|secret| secret.deadline.is_none_or(|deadline| deadline <= self.context.now))
    }

    /// Plans the next step of copying the password to the Secret `desired_name`. Once the copy is observed, the
    /// previous Secret stays for the grace period, or until `secretName` changes again.
    fn plan_secret_rename(&mut self, mut owned: OwnedCredential, desired_name: &str) {
        let Some((_, target)) = self.get_credential_state(&owned.credential) else { return };
        let is_target_created = matches!(target, SecretState::Managed { .. });
        match owned.to_previous_credential() {
            Some(previous) if is_target_created || owned.credential.secret_name == desired_name => {
                let Some((_, source)) = self.get_credential_state(&previous) else { return };
                if source.password().is_some() && target.password().is_none() {
                    self.add_credential_change(
                        &owned.credential,
                        CredentialChange::WriteSecret { copy_password_from: Some(previous.secret_name) },
                    );
                } else if !matches!(source, SecretState::Managed { .. }) {
                    owned.previous_secret = None;
                } else if let Some(PreviousSecret { deadline: deadline @ None, .. }) = &mut owned.previous_secret
                    && owned.credential.secret_name == desired_name
                {
                    *deadline = Some(self.context.now + self.context.cluster.grace_period());
                } else {
                    self.add_credential_change(&previous, CredentialChange::DeletePreviousSecret);
                }
            }
            _ => {
                let replaced_name = std::mem::replace(&mut owned.credential.secret_name, desired_name.to_owned());
                let name = owned.previous_secret.map_or(replaced_name, |secret| secret.name);
                owned.previous_secret = (name != desired_name).then_some(PreviousSecret { name, deadline: None });
            }
        }
        self.plan.request_requeue();
        self.intent.credential = Some(owned);
    }

    /// The observed SCRAM user and Secret. If either couldn't be read, this reports the failure and returns `None`.
    fn get_credential_state(&mut self, credential: &ScramCredential) -> Option<(&'a ScramUserState, &'a SecretState)> {
        let failure = match (self.observed.users.get(&credential.user)?, self.observed.secrets.get(credential)?) {
            (Ok(user), Ok(secret)) => return Some((user, secret)),
            (_, Err(failure)) => failure.with_context(format!("read the Secret {}", credential.secret_name)),
            (Err(failure), _) => failure.with_context(format!("describe the SCRAM user {}", credential.user)),
        };
        self.plan.add_failure(failure);
        self.plan.mark_observation_failed();
        None
    }

    fn add_credential_change(&mut self, credential: &ScramCredential, change: CredentialChange) {
        self.plan.add_change(Change::Credential(Box::new(credential.clone()), change));
    }
}

/// The intent for a credential that has no record. After a confirmed rebuild of the ledger, an account whose status
/// names the user reclaims it with the password in its Secret.
fn build_first_intent(
    credential: &ScramCredential,
    password_version: i64,
    secret: &SecretState,
    input: &PlanInput<'_>,
) -> OwnedCredential {
    let intent = OwnedCredential::new(credential.clone(), password_version);
    let status =
        input.status_before_rebuild.filter(|status| status.principal == Some(format!("User:{}", credential.user)));
    match status.and_then(|status| status.password_version).zip(secret.password()) {
        Some((status_version, fingerprint)) => OwnedCredential {
            password_version: status_version,
            password_fingerprint: Some(fingerprint),
            rotation: PasswordRotation::Complete,
            ..intent
        },
        None => OwnedCredential {
            rotation: PasswordRotation::InProgress { outdated_fingerprint: secret.password() },
            ..intent
        },
    }
}

/// Updates the recorded credential after `change` has been applied.
pub(in crate::plan) fn commit_credential_change(recorded: &mut Option<OwnedCredential>, change: &CredentialChange) {
    match (change, recorded.as_mut()) {
        (CredentialChange::SetPassword(_), Some(owned)) => {
            owned.rotation = PasswordRotation::Complete;
            owned.is_adopting = false;
        }
        (CredentialChange::DeleteSecret, _) => *recorded = None,
        _ => {}
    }
}
