//! An in-memory store for the Secrets of KafkaAccounts, with the behaviour of the operator's driver.

use std::collections::BTreeMap;

use weir_core::domain::{
    CredentialChange, Failure, PasswordFingerprint, ScramCredential, SecretState, ServiceAccountId,
};

/// The parts of a Secret that the engine observes.
#[derive(Clone, Debug, PartialEq)]
pub struct FakeSecret {
    /// `None` if weir did not create the Secret.
    pub owner: Option<ServiceAccountId>,
    pub password: Option<PasswordFingerprint>,
    /// Whether the client configuration in the Secret is up to date.
    pub has_current_settings: bool,
}

/// The Secrets of all namespaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FakeSecretStore {
    /// Indexed by namespace and name.
    pub stored: BTreeMap<(String, String), FakeSecret>,
    /// Also the fingerprint of the next generated password, which makes each password unique.
    secret_write_count: u32,
}

impl FakeSecretStore {
    pub fn read_state(&self, credential: &ScramCredential) -> SecretState {
        self.read_state_by_name(credential, &credential.secret_name)
    }

    /// Applies the Kubernetes part of a credential change.
    pub fn apply_change(&mut self, credential: &ScramCredential, change: &CredentialChange) -> Result<(), Failure> {
        let (secret_key, state) =
            ((credential.account.namespace.clone(), credential.secret_name.clone()), self.read_state(credential));
        let conflict_error = || Failure::unavailable("the Secret was modified concurrently");
        match change {
            CredentialChange::WriteSecret { .. } if state == SecretState::Unmanaged => return Err(conflict_error()),
            CredentialChange::WriteSecret { copy_password_from: keep } => {
                self.secret_write_count += 1;
                let password = match keep {
                    Some(name) => self.read_state_by_name(credential, name).password().ok_or_else(conflict_error)?,
                    None => PasswordFingerprint(self.secret_write_count),
                };
                self.stored.insert(
                    secret_key,
                    FakeSecret {
                        owner: Some(credential.account.clone()),
                        password: Some(password),
                        has_current_settings: true,
                    },
                );
            }
            CredentialChange::SetPassword(password) if state.password() != Some(*password) => {
                return Err(conflict_error());
            }
            CredentialChange::DeletePreviousSecret | CredentialChange::DeleteSecret
                if state != SecretState::Unmanaged =>
            {
                _ = self.stored.remove(&secret_key)
            }
            _ => {}
        }
        Ok(())
    }

    fn read_state_by_name(&self, credential: &ScramCredential, name: &str) -> SecretState {
        match self.stored.get(&(credential.account.namespace.clone(), name.to_owned())) {
            None => SecretState::Absent,
            Some(secret) if secret.owner.as_ref() != Some(&credential.account) => SecretState::Unmanaged,
            Some(secret) => {
                SecretState::Managed { password: secret.password, is_up_to_date: secret.has_current_settings }
            }
        }
    }
}
