//! Executes the changes of a KafkaAccount that involve its Secret. Passwords pass only between the Secret and Kafka.

mod client_config;
mod secret;

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use secrecy::SecretString;
pub use secret::SecretBuilder;
use weir_core::domain::{CredentialChange, Failure, FailureKind, ScramCredential, SecretState};
use weir_kafka::ScramAlteration;

use crate::kubernetes::{call_with_timeout, format_api_error, get_status_code, is_rbac_denial};

/// For more Secrets than this, one list request is cheaper than one get request per Secret.
const MAX_INDIVIDUAL_READS: usize = 16;
const MAX_CONCURRENT_REQUESTS: usize = 16;
const LIST_PAGE_SIZE: u32 = 200;

/// Reads and writes the Secrets of one KafkaCluster's accounts.
pub struct AccountSecretStore {
    pub client: Client,
    pub secret_builder: SecretBuilder,
}

type MayWrite<'a> = &'a (dyn Fn() -> bool + Sync);

impl AccountSecretStore {
    /// Returns the state of each credential's Secret.
    pub async fn observe_secrets(
        &self,
        credentials: &BTreeSet<ScramCredential>,
    ) -> BTreeMap<ScramCredential, Result<SecretState, Failure>> {
        // If the list request fails, the get request for each Secret reports the error.
        let mut observed = if credentials.len() > MAX_INDIVIDUAL_READS {
            self.list_secrets(credentials).await.unwrap_or_default()
        } else {
            BTreeMap::new()
        };
        let read_state = |credential: &ScramCredential| {
            let credential = credential.clone();
            async move {
                let stored = self.read_secret(&credential, &credential.secret_name).await;
                let state = stored.map(|secret| self.secret_builder.inspect_secret(&credential, secret.as_ref()));
                (credential, state)
            }
        };
        let reads: Vec<_> =
            credentials.iter().filter(|credential| !observed.contains_key(*credential)).map(read_state).collect();
        observed
            .extend(futures::stream::iter(reads).buffer_unordered(MAX_CONCURRENT_REQUESTS).collect::<Vec<_>>().await);
        observed
    }

    /// Applies `changes`, and returns their results in the same order.
    pub async fn apply_changes(
        &self,
        changes: &[(&ScramCredential, &CredentialChange)],
        admin_client: &weir_kafka::AdminClient,
        may_write: MayWrite<'_>,
    ) -> Vec<Result<(), Failure>> {
        let secret_steps: Vec<_> = changes
            .iter()
            .map(|(credential, change)| self.apply_secret_change(credential, change, may_write))
            .collect();
        let step_results: Vec<_> =
            futures::stream::iter(secret_steps).buffered(MAX_CONCURRENT_REQUESTS).collect().await;
        let (mut results, mut alteration_indexes, mut alterations) = (Vec::new(), Vec::new(), Vec::new());
        for (index, step_result) in step_results.into_iter().enumerate() {
            match step_result {
                Ok(Some(alteration)) => {
                    alteration_indexes.push(index);
                    alterations.push(alteration);
                    results.push(Ok(()));
                }
                Ok(None) => results.push(Ok(())),
                Err(error) => results.push(Err(error)),
            }
        }
        let alteration_results = admin_client.alter_scram_credentials(&alterations, may_write).await;
        for (index, result) in alteration_indexes.into_iter().zip(alteration_results) {
            results[index] = result;
        }
        results
    }

    /// Executes the Kubernetes part of `change`, and returns the SCRAM alteration that remains to be sent to Kafka.
    async fn apply_secret_change(
        &self,
        credential: &ScramCredential,
        change: &CredentialChange,
        may_write: MayWrite<'_>,
    ) -> Result<Option<ScramAlteration>, Failure> {
        let build_alteration = |mechanism, value| {
            Some(ScramAlteration { user: credential.user.clone(), mechanism, password_and_iterations: value })
        };
        match change {
            CredentialChange::WriteSecret { copy_password_from: password_source } => {
                self.write_secret(credential, password_source.as_deref(), may_write).await.map(|()| None)
            }
            CredentialChange::SetPassword(expected) => {
                let password = Some(self.read_password(credential, &credential.secret_name).await?);
                let password = password
                    .filter(|password| secret::compute_fingerprint(password) == *expected)
                    .ok_or_else(build_conflict_failure)?;
                Ok(build_alteration(credential.mechanism, Some((password, expected.to_scram_iterations()))))
            }
            CredentialChange::DeletePassword(mechanism) => Ok(build_alteration(*mechanism, None)),
            CredentialChange::DeletePreviousSecret | CredentialChange::DeleteSecret => {
                self.delete_secret(credential, may_write).await.map(|()| None)
            }
        }
    }

    /// Writes the Secret with the password from the Secret named `password_source`, or else with a new password. A
    /// create fails if the Secret now exists, and a replace fails if it changed after it was read.
    async fn write_secret(
        &self,
        credential: &ScramCredential,
        password_source: Option<&str>,
        may_write: MayWrite<'_>,
    ) -> Result<(), Failure> {
        let stored = self.read_secret(credential, &credential.secret_name).await?;
        let password = match password_source {
            Some(name) if name == credential.secret_name => {
                stored.as_ref().and_then(secret::extract_password).ok_or_else(build_conflict_failure)?
            }
            Some(name) => self.read_password(credential, name).await?,
            None => secret::generate_password(),
        };
        if stored.as_ref().is_some_and(|secret| !self.secret_builder.is_owner(credential, secret)) || !may_write() {
            return Err(build_conflict_failure());
        }
        let (api, params, exists) = (self.build_secret_api(credential), PostParams::default(), stored.is_some());
        let desired = self.secret_builder.build_secret(credential, &password, stored);
        let written = match exists {
            true => call_with_timeout(api.replace(&credential.secret_name, &params, &desired)).await,
            false => call_with_timeout(api.create(&params, &desired)).await,
        };
        let written = written.map_err(convert_api_error)?;
        let state = self.secret_builder.inspect_secret(credential, Some(&written));
        match written.data == desired.data && matches!(state, SecretState::Managed { is_up_to_date: true, .. }) {
            true => Ok(()),
            false => Err(Failure::new(
                FailureKind::Rejected,
                "a mutating admission webhook modified the Secret; exclude this Secret from the webhook",
            )),
        }
    }

    /// Deletes the Secret if it belongs to `credential`, with preconditions on its UID and `resourceVersion`.
    async fn delete_secret(&self, credential: &ScramCredential, may_write: MayWrite<'_>) -> Result<(), Failure> {
        let Some(stored) = self
            .read_secret(credential, &credential.secret_name)
            .await?
            .filter(|secret| self.secret_builder.is_owner(credential, secret))
        else {
            return Ok(());
        };
        if !may_write() {
            return Err(build_conflict_failure());
        }
        if stored.metadata.deletion_timestamp.is_some() {
            return Err(Failure::new(
                FailureKind::Retriable,
                "the Secret is being deleted, and a finalizer is pending",
            ));
        }
        let preconditions =
            Preconditions { uid: stored.metadata.uid, resource_version: stored.metadata.resource_version };
        call_with_timeout(
            self.build_secret_api(credential)
                .delete(&credential.secret_name, &DeleteParams::default().preconditions(preconditions)),
        )
        .await
        .map(drop)
        .map_err(convert_api_error)
    }

    /// Reads the password from the Secret `name`, which must belong to `credential`.
    async fn read_password(&self, credential: &ScramCredential, name: &str) -> Result<SecretString, Failure> {
        let stored =
            self.read_secret(credential, name).await?.filter(|secret| self.secret_builder.is_owner(credential, secret));
        stored.as_ref().and_then(secret::extract_password).ok_or_else(build_conflict_failure)
    }

    async fn read_secret(&self, credential: &ScramCredential, name: &str) -> Result<Option<Secret>, Failure> {
        call_with_timeout(self.build_secret_api(credential).get_opt(name)).await.map_err(convert_api_error)
    }

    /// Lists weir's Secrets in all namespaces. A credential without a labelled Secret is missing from the result.
    async fn list_secrets(
        &self,
        credentials: &BTreeSet<ScramCredential>,
    ) -> kube::Result<BTreeMap<ScramCredential, Result<SecretState, Failure>>> {
        let credentials_by_secret: BTreeMap<_, _> = credentials
            .iter()
            .map(|credential| ((credential.account.namespace.clone(), credential.secret_name.clone()), credential))
            .collect();
        let (api, mut observed) = (Api::<Secret>::all(self.client.clone()), BTreeMap::new());
        let mut params = ListParams::default().labels(secret::CREDENTIALS_LABEL).limit(LIST_PAGE_SIZE);
        loop {
            let page = call_with_timeout(api.list(&params)).await?;
            for secret in &page.items {
                let credential =
                    credentials_by_secret.get(&(secret.namespace().unwrap_or_default(), secret.name_any()));
                observed.extend(credential.map(|credential| {
                    (
                        ScramCredential::clone(credential),
                        Ok(self.secret_builder.inspect_secret(credential, Some(secret))),
                    )
                }));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(observed);
            }
        }
    }

    fn build_secret_api(&self, credential: &ScramCredential) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &credential.account.namespace)
    }
}

fn build_conflict_failure() -> Failure {
    Failure::unavailable("the Secret was modified concurrently, or this replica is no longer the leader")
}

/// Converts an API `error`. Only an RBAC denial keeps its message, because the message of an admission webhook or a
/// parser could quote the Secret's data.
fn convert_api_error(error: kube::Error) -> Failure {
    if is_rbac_denial(&error) {
        return Failure::new(FailureKind::SecretForbidden, format_api_error(&error));
    }
    match get_status_code(&error) {
        Some(code @ (400 | 403 | 422)) => {
            let hint = "check for a ResourceQuota, an admission policy or a terminating namespace";
            Failure::new(
                FailureKind::Retriable,
                format!("the API server rejected the request with HTTP {code}; {hint}"),
            )
        }
        Some(code) => Failure::unavailable(format!("the API server returned HTTP {code}")),
        None => Failure::unavailable("the API server did not respond"),
    }
}
