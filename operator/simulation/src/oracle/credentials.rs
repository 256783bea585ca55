//! The invariants for KafkaAccounts: weir replaces a working password only on request, and never modifies a SCRAM user
//! that it does not own.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::domain::{
    CredentialChange, DesiredState, ManagedObject, PasswordFingerprint, ReconcileKey, ScramCredential, SecretState,
};

use super::InvariantResult;
use crate::{FakeApiServer, FakeKafka};

/// The password of a SCRAM user that weir did not create.
pub const FOREIGN_PASSWORD: PasswordFingerprint = PasswordFingerprint(2_047);

/// The requested and the effective passwords of each account during a run.
#[derive(Default)]
pub(super) struct CredentialHistory {
    /// The highest `passwordVersion` of any manifest for each account.
    highest_applied_versions: BTreeMap<ReconcileKey, i64>,
    accepted_versions: BTreeMap<ReconcileKey, VersionBounds>,
    /// The accounts with a rotation request, or with any confirmation, since they were last Ready.
    rotation_allowed: BTreeSet<ReconcileKey>,
    /// The password that each account's pods received when it was last Ready.
    passwords_in_use: BTreeMap<ReconcileKey, PasswordFingerprint>,
}

/// The bounds of the highest `passwordVersion` that weir had accepted when the account was last Ready. weir may have
/// skipped a version that was immediately edited again.
#[derive(Clone, Copy)]
struct VersionBounds {
    lower: i64,
    upper: i64,
}

impl CredentialHistory {
    pub fn record_apply(&mut self, object: &ManagedObject, desired: &DesiredState) {
        let Some((_, version)) = desired.credential else { return };
        let highest = self.highest_applied_versions.entry(object.key.clone()).or_insert(version);
        *highest = version.max(*highest);
        if self.accepted_versions.get(&object.key).is_some_and(|bounds| bounds.lower < version) {
            self.rotation_allowed.insert(object.key.clone());
        }
    }

    pub fn record_confirmation(&mut self, key: &ReconcileKey) {
        self.rotation_allowed.insert(key.clone());
    }

    /// Checks a credential change that weir is about to apply.
    pub fn check_change(
        &mut self,
        credential: &ScramCredential,
        change: &CredentialChange,
        is_grace_period_over: bool,
        api_server: &FakeApiServer,
        kafka: &FakeKafka,
    ) -> InvariantResult {
        let key = ReconcileKey::for_account(&credential.account);
        let is_requested = self.rotation_allowed.contains(&key) || is_grace_period_over;
        let is_foreign = |((user, _), password): (&(String, _), &PasswordFingerprint)| {
            *user == credential.user && *password == FOREIGN_PASSWORD
        };
        let in_use = self.passwords_in_use.get(&key).copied();
        match change {
            CredentialChange::SetPassword(_) | CredentialChange::DeletePassword(_)
                if kafka.metadata.passwords.iter().any(is_foreign) =>
            {
                ensure!(self.rotation_allowed.contains(&key), "weir does not own the SCRAM user");
            }
            CredentialChange::SetPassword(new_password) => {
                ensure!(
                    is_requested || in_use.is_none_or(|old_password| old_password == *new_password),
                    "pods use a different password, and no rotation was requested"
                )
            }
            CredentialChange::DeletePassword(_)
            | CredentialChange::DeleteSecret
            | CredentialChange::WriteSecret { copy_password_from: None } => {
                ensure!(is_requested || in_use.is_none(), "pods still use the password");
                if *change == CredentialChange::DeleteSecret {
                    // The next account for this user starts with its own `passwordVersion`.
                    self.accepted_versions.remove(&key);
                }
            }
            CredentialChange::DeletePreviousSecret => {
                let copy_count = api_server.secrets.stored.values().filter(|secret| secret.password == in_use).count();
                let is_needed = in_use.is_some() && in_use == api_server.secrets.read_state(credential).password();
                ensure!(is_requested || !is_needed || copy_count > 1, "no other Secret has the password that pods use");
            }
            CredentialChange::WriteSecret { copy_password_from: Some(_) } => {}
        }
        Ok(())
    }

    /// Checks the Secret and the SCRAM user of an account that is Ready, and records its password as in use.
    pub fn check_ready_account(
        &mut self,
        desired: &DesiredState,
        api_server: &FakeApiServer,
        kafka: &FakeKafka,
    ) -> InvariantResult {
        let Some((credential, version)) = &desired.credential else { return Ok(()) };
        let password = kafka.metadata.passwords.get(&(credential.user.clone(), credential.mechanism)).copied();
        let (key, secret) = (ReconcileKey::for_account(&credential.account), api_server.secrets.read_state(credential));
        ensure!(
            password.is_some() && secret == SecretState::Managed { password, is_up_to_date: true },
            "its Secret does not match the password in Kafka: {secret:?}"
        );
        ensure!(
            kafka.metadata.describe_user(credential).len() == 1,
            "the user still has a password for another SCRAM mechanism"
        );
        let previous_password = password.and_then(|password| self.passwords_in_use.insert(key.clone(), password));
        let previous_bounds = self.accepted_versions.get(&key).copied();
        let is_version_increased = previous_bounds.is_some_and(|bounds| bounds.upper < *version);
        let lower = previous_bounds.map_or(*version, |bounds| bounds.lower.max(*version));
        self.accepted_versions.insert(key.clone(), VersionBounds { lower, upper: self.highest_applied_versions[&key] });
        ensure!(
            !is_version_increased || previous_password != password,
            "its password is unchanged although passwordVersion was increased"
        );
        // If a conflicting object for the same account exists, its rotation request may still take effect.
        match api_server.objects.values().filter(|(object, _)| object.key == key).count() {
            1 => self.rotation_allowed.remove(&key),
            _ => self.rotation_allowed.insert(key),
        };
        Ok(())
    }

    /// Checks that the ledger lists every SCRAM user and Secret that weir created.
    pub fn check_no_untracked_resources(&mut self, api_server: &FakeApiServer, kafka: &FakeKafka) -> InvariantResult {
        let iter_owned_credentials = || {
            kafka
                .ledger
                .records()
                .filter_map(|(_, record)| record.credential.as_ref())
                .flat_map(|owned| owned.list_credentials())
        };
        for ((user, _), password) in &kafka.metadata.passwords {
            ensure!(
                *password == FOREIGN_PASSWORD || iter_owned_credentials().any(|credential| credential.user == *user),
                "no ownership record lists the SCRAM user {user}"
            );
        }
        for ((namespace, name), _) in api_server.secrets.stored.iter().filter(|(_, secret)| secret.owner.is_some()) {
            let is_recorded = iter_owned_credentials()
                .any(|credential| (&credential.account.namespace, &credential.secret_name) == (namespace, name));
            ensure!(is_recorded, "no ownership record lists the Secret {namespace}/{name}");
        }
        Ok(())
    }
}
