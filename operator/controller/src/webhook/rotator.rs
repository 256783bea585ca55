//! Supplies the webhook with its serving certificate, and the API server with the CA bundle. Every replica does this;
//! optimistic concurrency on `resourceVersion` lets only one of them write.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::certificate::{self, TlsSecretData};
use super::{CertificateSource, TlsKeyPair};
use crate::kubernetes::{call_with_timeout, watch_with_retry};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(3_600);
/// The time that API servers get to load a new `caBundle` before its certificate is served.
const CA_BUNDLE_PROPAGATION_DELAY: Duration = Duration::from_secs(2);

/// Sends each new key pair to the server, and logs each distinct error once.
struct CertificatePublisher {
    renewals: Sender<TlsKeyPair>,
    current_key_pair: Option<TlsKeyPair>,
    last_error: String,
}

impl CertificatePublisher {
    /// Sends the key pair in `result` if it is new; after `delay`, unless it is the first. Returns whether `result` is
    /// `Ok`.
    async fn publish(&mut self, result: anyhow::Result<TlsKeyPair>, delay: Duration) -> bool {
        match result {
            Ok(key_pair) if self.current_key_pair.as_ref() != Some(&key_pair) => {
                if self.current_key_pair.replace(key_pair.clone()).is_some() {
                    sleep(delay).await;
                }
                let _ = self.renewals.send(key_pair).await;
            }
            Ok(_) => {}
            Err(error) => {
                let message = format!("{error:#}");
                if std::mem::replace(&mut self.last_error, message.clone()) != message {
                    tracing::warn!("can't read or renew the webhook's certificate: {message}");
                }
                return false;
            }
        }
        true
    }
}

/// Sends the current key pair to `renewals`, and then each renewed one. Never returns.
pub async fn run_rotation(certificate_source: CertificateSource, client: Client, renewals: Sender<TlsKeyPair>) {
    let mut publisher = CertificatePublisher { renewals, current_key_pair: None, last_error: String::new() };
    match certificate_source {
        CertificateSource::Mounted(directory) => loop {
            publisher.publish(read_mounted_key_pair(&directory), Duration::ZERO).await;
            sleep(RETRY_INTERVAL).await;
        },
        CertificateSource::SelfSigned { namespace, secret_name, configuration_name } => {
            let rotator = CertificateRotator {
                secrets: Api::namespaced(client.clone(), &namespace),
                configurations: Api::all(client),
                namespace,
                secret_name,
                configuration_name,
            };
            let select_by_name = |name: &str| Config::default().fields(&format!("metadata.name={name}"));
            let secrets =
                watch_with_retry(rotator.secrets.clone(), select_by_name(&rotator.secret_name), "the webhook's Secret")
                    .map(drop);
            let configurations = watch_with_retry(
                rotator.configurations.clone(),
                select_by_name(&rotator.configuration_name),
                "the webhook's configuration",
            )
            .map(drop);
            let mut changes = futures::stream::select(secrets.boxed(), configurations.boxed());
            loop {
                let succeeded = publisher.publish(rotator.reconcile().await, CA_BUNDLE_PROPAGATION_DELAY).await;
                let _ = timeout(if succeeded { EXPIRY_CHECK_INTERVAL } else { RETRY_INTERVAL }, changes.next()).await;
            }
        }
    }
}

fn read_mounted_key_pair(directory: &Path) -> anyhow::Result<TlsKeyPair> {
    let read = |name: &str| {
        std::fs::read(directory.join(name)).with_context(|| format!("can't read {}", directory.join(name).display()))
    };
    Ok(TlsKeyPair { certificate: read("tls.crt")?, key: read("tls.key")? })
}

/// Maintains a self-signed certificate in a Secret, and its CA in the ValidatingWebhookConfiguration.
struct CertificateRotator {
    secrets: Api<Secret>,
    configurations: Api<ValidatingWebhookConfiguration>,
    namespace: String,
    secret_name: String,
    configuration_name: String,
}

impl CertificateRotator {
    /// Renews the certificate if necessary, updates each webhook's `caBundle`, and returns the key pair to serve.
    async fn reconcile(&self) -> anyhow::Result<TlsKeyPair> {
        let mut configuration = call_with_timeout(self.configurations.get_opt(&self.configuration_name)).await?;
        let client_configs: Vec<&mut WebhookClientConfig> = configuration
            .iter_mut()
            .flat_map(|configuration| configuration.webhooks.iter_mut().flatten())
            .map(|webhook| &mut webhook.client_config)
            .collect();
        let default_hostname = format!("weir-webhook.{}.svc", self.namespace);
        let hostnames: Vec<String> = std::iter::once(default_hostname)
            .chain(client_configs.iter().filter_map(|client_config| extract_hostname(client_config)))
            .collect();
        let trusted_bundle =
            client_configs.iter().find_map(|client_config| client_config.ca_bundle.clone()).unwrap_or_default();

        let data = self.ensure_valid_secret(&hostnames, &trusted_bundle.0).await?;
        let get_value = |key: &str| data.get(key).cloned().with_context(|| format!("the Secret has no {key}"));
        let ca_bundle = Some(get_value("ca.crt")?);
        let updated_count = client_configs
            .into_iter()
            .filter(|client_config| client_config.ca_bundle != ca_bundle)
            .map(|client_config| client_config.ca_bundle.clone_from(&ca_bundle))
            .count();
        if let Some(configuration) = configuration.filter(|_| updated_count > 0) {
            call_with_timeout(self.configurations.replace(
                &self.configuration_name,
                &PostParams::default(),
                &configuration,
            ))
            .await?;
        }
        Ok(TlsKeyPair { certificate: get_value("tls.crt")?.0, key: get_value("tls.key")?.0 })
    }

    /// Returns the Secret's data, after issuing a new certificate if the stored one is missing or not valid.
    async fn ensure_valid_secret(&self, hostnames: &[String], trusted_bundle: &[u8]) -> anyhow::Result<TlsSecretData> {
        let (stored, now) = (call_with_timeout(self.secrets.get_opt(&self.secret_name)).await?, SystemTime::now());
        if let Some(data) = stored
            .as_ref()
            .and_then(|secret| secret.data.clone())
            .filter(|data| certificate::is_certificate_valid(data, hostnames, now))
        {
            return Ok(data);
        }
        let (data, params) = (certificate::issue_certificate(hostnames, trusted_bundle, now)?, PostParams::default());
        match stored {
            Some(secret) => {
                call_with_timeout(self.secrets.replace(
                    &self.secret_name,
                    &params,
                    &Secret { data: Some(data.clone()), ..secret },
                ))
                .await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.secret_name.clone()), ..ObjectMeta::default() };
                let secret = Secret {
                    metadata,
                    data: Some(data.clone()),
                    type_: Some("kubernetes.io/tls".to_owned()),
                    ..Secret::default()
                };
                call_with_timeout(self.secrets.create(&params, &secret)).await?
            }
        };
        tracing::info!(secret = self.secret_name, "issued a certificate for the webhook");
        Ok(data)
    }
}

/// Returns the hostname that the API server expects in the certificate.
fn extract_hostname(client_config: &WebhookClientConfig) -> Option<String> {
    match (&client_config.service, &client_config.url) {
        (Some(service), _) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        (None, url) => Some(url.as_ref()?.parse::<axum::http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned()),
    }
}
