//! Builds a KafkaAccount's Secret, and determines the owner and the password of an existing one.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use rand::distr::{Alphanumeric, SampleString};
use secrecy::{ExposeSecret, SecretString};
use weir_core::domain::{PasswordFingerprint, ScramCredential, SecretState};
use weir_crds::SecretTemplate;

use super::client_config::render_secret_data;
use crate::kubernetes::ClientEndpoint;

/// The label on all account Secrets, so that one list request finds them.
pub const CREDENTIALS_LABEL: &str = "weir.dev/credentials";
/// The annotation that names the KafkaAccount and the KafkaCluster that own the Secret.
const OWNER_ANNOTATION: &str = "weir.dev/account";
/// The annotations that list the keys from `secretTemplate`, so that a key which leaves the template is removed.
const LABEL_KEYS_ANNOTATION: &str = "weir.dev/template-labels";
const ANNOTATION_KEYS_ANNOTATION: &str = "weir.dev/template-annotations";
/// 40 alphanumeric characters have 238 bits of entropy, and need no escaping in any client config format.
const PASSWORD_LENGTH: usize = 40;

/// Builds and inspects the Secrets of one KafkaCluster's accounts.
pub struct SecretBuilder {
    pub cluster: String,
    pub endpoint: ClientEndpoint,
}

impl SecretBuilder {
    /// Compares the `stored` Secret with the desired Secret of `credential`.
    pub fn inspect_secret(&self, credential: &ScramCredential, stored: Option<&Secret>) -> SecretState {
        match stored {
            None => SecretState::Absent,
            Some(secret) if !self.is_owner(credential, secret) => SecretState::Unmanaged,
            Some(secret) => {
                let stored_password = extract_password(secret);
                let is_current = |password| self.build_secret(credential, password, Some(secret.clone())) == *secret;
                SecretState::Managed {
                    is_up_to_date: stored_password.as_ref().is_some_and(is_current),
                    password: stored_password.as_ref().map(compute_fingerprint),
                }
            }
        }
    }

    pub fn is_owner(&self, credential: &ScramCredential, secret: &Secret) -> bool {
        secret.annotations().get(OWNER_ANNOTATION) == Some(&self.format_owner(credential))
    }

    /// Builds the desired Secret, preserving other labels and annotations of `stored`. The Secret has no owner
    /// reference, because it must outlive its KafkaAccount by the grace period.
    pub fn build_secret(
        &self,
        credential: &ScramCredential,
        password: &SecretString,
        stored: Option<Secret>,
    ) -> Secret {
        let mut secret =
            stored.unwrap_or_else(|| Secret { type_: Some("servicebinding.io/kafka".to_owned()), ..Secret::default() });
        secret.metadata.name = Some(credential.secret_name.clone());
        apply_template(&mut secret, &credential.secret_template);
        secret.labels_mut().insert(CREDENTIALS_LABEL.to_owned(), "true".to_owned());
        secret.annotations_mut().insert(OWNER_ANNOTATION.to_owned(), self.format_owner(credential));
        Secret { data: Some(self.build_data(credential, password)), ..secret }
    }

    fn format_owner(&self, credential: &ScramCredential) -> String {
        format!("{} on {}", credential.account, self.cluster)
    }

    fn build_data(&self, credential: &ScramCredential, password: &SecretString) -> BTreeMap<String, ByteString> {
        render_secret_data(credential, password.expose_secret(), &self.endpoint)
            .into_iter()
            .map(|(key, content)| (key.to_owned(), ByteString(content.into_bytes())))
            .collect()
    }
}

/// Replaces the labels and annotations that an earlier template has set with those of `template`.
fn apply_template(secret: &mut Secret, template: &SecretTemplate) {
    type Entries = BTreeMap<String, String>;
    let mut replace_entries =
        |keys_annotation: &str, get_entries: fn(&mut Secret) -> &mut Entries, entries: &Entries| {
            let previous_keys = secret.annotations_mut().remove(keys_annotation).unwrap_or_default();
            previous_keys.split(',').for_each(|key| _ = get_entries(secret).remove(key));
            get_entries(secret).extend(entries.clone());
            if !entries.is_empty() {
                let keys = Vec::from_iter(entries.keys().map(String::as_str)).join(",");
                secret.annotations_mut().insert(keys_annotation.to_owned(), keys);
            }
        };
    replace_entries(LABEL_KEYS_ANNOTATION, Secret::labels_mut, &template.labels);
    replace_entries(ANNOTATION_KEYS_ANNOTATION, Secret::annotations_mut, &template.annotations);
}

pub fn generate_password() -> SecretString {
    Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_LENGTH).into()
}

/// Returns the Secret's password if it has the length and alphabet of a generated password.
pub fn extract_password(secret: &Secret) -> Option<SecretString> {
    let value = std::str::from_utf8(&secret.data.as_ref()?.get("password")?.0).ok()?;
    (value.len() == PASSWORD_LENGTH && value.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| value.into())
}

/// Returns the first 4 bytes of the password's SHA-256 digest.
pub fn compute_fingerprint(password: &SecretString) -> PasswordFingerprint {
    let digest = ring::digest::digest(&ring::digest::SHA256, password.expose_secret().as_bytes());
    PasswordFingerprint(digest.as_ref().first_chunk().map_or(0, |prefix| u32::from_be_bytes(*prefix)))
}
