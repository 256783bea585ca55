//! DescribeUserScramCredentials and AlterUserScramCredentials.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::describe_user_scram_credentials_response::DescribeUserScramCredentialsResult;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use openssl::hash::MessageDigest;
use secrecy::{ExposeSecret, SecretString};
use weir_core::domain::ScramUserState;
use weir_crds::Mechanism;

use super::{ItemResults, to_protocol_string};
use crate::admin::client::{AdminClient, RequestOptions, WRITE_OPTIONS, WriteGuard};
use crate::admin::error::{AdminError, ErrorCode, check_error_code};
use crate::admin::routing::align_results;

/// An upsert or deletion of one user's SCRAM credential for one mechanism.
#[derive(Clone)]
pub struct ScramAlteration {
    pub user: String,
    pub mechanism: Mechanism,
    /// The password and its SCRAM iteration count. `None` deletes the credential.
    pub password_and_iterations: Option<(SecretString, i32)>,
}

impl AdminClient {
    /// Returns the iteration count of each mechanism of each user. A missing user has no mechanism.
    pub async fn describe_scram_users(
        &self,
        names: &[&str],
        options: RequestOptions,
    ) -> Result<ItemResults<String, ScramUserState>, AdminError> {
        // An empty list would request all users.
        if names.is_empty() {
            return Ok(ItemResults::new());
        }
        let users = names.iter().map(|name| UserName::default().with_name(to_protocol_string(name)));
        let request = DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect()));
        let response = self.send_read(&request, options).await?;
        let results = check_error_code(response.error_code, response.error_message.as_ref())
            .map(|()| response.results.iter().map(|user| (user.user.to_string(), convert_user(user))).collect());
        Ok(align_results(names.iter().map(|name| (*name).to_owned()), results))
    }

    /// Returns a result for each user. Kafka accepts at most one alteration for each user in a request.
    pub async fn alter_scram_users(
        &self,
        alterations: Vec<ScramAlteration>,
        may_write: WriteGuard<'_>,
    ) -> ItemResults<String, ()> {
        let users = Vec::from_iter(alterations.iter().map(|alteration| alteration.user.clone()));
        let send_request = async {
            // Hashing takes milliseconds for each password.
            let request = tokio::task::spawn_blocking(move || build_alter_request(&alterations)).await;
            let request = request.ok().flatten().ok_or(AdminError::InvalidRequest("AlterUserScramCredentials"))?;
            let results = self.send_write(&request, WRITE_OPTIONS, may_write).await?.results.into_iter();
            Ok(results
                .map(|user| (user.user.to_string(), check_error_code(user.error_code, user.error_message.as_ref())))
                .collect())
        };
        align_results(users, send_request.await)
    }
}

/// The protocol's code for `mechanism` and its hash function, or `None` if it is not a SCRAM mechanism.
fn get_scram_parameters(mechanism: Mechanism) -> Option<(i8, MessageDigest)> {
    match mechanism {
        Mechanism::ScramSha256 => Some((1, MessageDigest::sha256())),
        Mechanism::ScramSha512 => Some((2, MessageDigest::sha512())),
        Mechanism::Plain => None,
    }
}

fn convert_user(user: &DescribeUserScramCredentialsResult) -> Result<ScramUserState, AdminError> {
    match check_error_code(user.error_code, user.error_message.as_ref()) {
        Err(error) if !error.has_code(ErrorCode::ResourceNotFound) => return Err(error),
        _ => {}
    }
    let find_credential = |mechanism| {
        let (code, _) = get_scram_parameters(mechanism)?;
        Some((mechanism, user.credential_infos.iter().find(|credential| credential.mechanism == code)?.iterations))
    };
    Ok([Mechanism::ScramSha512, Mechanism::ScramSha256].into_iter().filter_map(find_credential).collect())
}

/// The request contains a salted hash of each password, and never the password.
fn build_alter_request(alterations: &[ScramAlteration]) -> Option<AlterUserScramCredentialsRequest> {
    let mut request = AlterUserScramCredentialsRequest::default();
    for alteration in alterations {
        let (code, digest) = get_scram_parameters(alteration.mechanism)?;
        let name = to_protocol_string(&alteration.user);
        let Some((password, iterations)) = &alteration.password_and_iterations else {
            request.deletions.push(ScramCredentialDeletion::default().with_name(name).with_mechanism(code));
            continue;
        };
        let salt = rand::random::<[u8; 32]>().to_vec();
        let mut salted_password = vec![0; digest.size()];
        let (password, iteration_count) = (password.expose_secret().as_bytes(), (*iterations).try_into().ok()?);
        openssl::pkcs5::pbkdf2_hmac(password, &salt, iteration_count, digest, &mut salted_password).ok()?;
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(name)
            .with_mechanism(code)
            .with_iterations(*iterations)
            .with_salt(salt.into())
            .with_salted_password(salted_password.into());
        request.upsertions.push(upsertion);
    }
    Some(request)
}
