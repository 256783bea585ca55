//! Signs the token for MSK IAM with AWS Signature Version 4.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::auth::http::encode_parameters;
use crate::auth::token::Token;

const SERVICE_NAME: &str = "kafka-cluster";
const TOKEN_LIFETIME: Duration = Duration::from_mins(15);

/// Returns a token that is signed at `now`. It expires no later than `credentials`.
pub fn sign_token(region: &str, credentials: Credentials, now: SystemTime) -> Result<Token, String> {
    let expires_at = credentials.expiry().into_iter().fold(now + TOKEN_LIFETIME, SystemTime::min);
    let url = presign_url(region, credentials, now).map_err(|_| "the AWS credentials can't sign a request")?;
    // Kafka's ACLs don't apply to an IAM identity, so it has no principal name of its own.
    Ok(Token { value: BASE64_URL_SAFE_NO_PAD.encode(url).into(), expires_at, principal_name: SERVICE_NAME.to_owned() })
}

fn presign_url(region: &str, credentials: Credentials, now: SystemTime) -> Result<String, Box<dyn std::error::Error>> {
    // The URL is never requested. Its host is the same in every AWS partition.
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(TOKEN_LIFETIME);
    let identity = credentials.into();
    let parameters =
        SigningParams::builder().identity(&identity).region(region).name(SERVICE_NAME).time(now).settings(settings);
    let request = SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::empty())?;
    let (instructions, _) = sign(request, &parameters.build()?.into())?.into_parts();
    let signature_parameters = instructions.params().iter().map(|(name, value)| (*name, value.as_ref()));
    let user_agent = ("User-Agent", concat!("weir/", env!("CARGO_PKG_VERSION")));
    Ok(format!("{url}&{}", encode_parameters(signature_parameters.chain([user_agent]))))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use secrecy::ExposeSecret;

    use super::*;

    /// 2027-01-08T08:39:13Z.
    const SIGNING_TIME: Duration = Duration::from_secs(1_799_397_553);

    /// The region, the session token, and the decoded token without its unsigned `User-Agent` parameter.
    ///
    /// They come from `software.amazon.msk:aws-msk-iam-auth:2.4.0`, run with `AWS_EC2_METADATA_DISABLED=true`: its
    /// private method `IAMOAuthBearerLoginCallbackHandler.generateTokenValue(credentials, region)` was called by
    /// reflection at [`SIGNING_TIME`], with the dummy keys of [`build_credentials`].
    const REFERENCE_TOKENS: [(&str, Option<&str>, &str); 3] = [
        (
            "eu-west-1",
            None,
            "https://kafka.eu-west-1.amazonaws.com?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256\
             &X-Amz-Date=20270108T083913Z&X-Amz-SignedHeaders=host&X-Amz-Expires=900\
             &X-Amz-Credential=AKIDEXAMPLE%2F20270108%2Feu-west-1%2Fkafka-cluster%2Faws4_request\
             &X-Amz-Signature=6eedaf07efc72270de61253b28d08df8e7898223b5020dbeced36cc91e080f7f",
        ),
        (
            "us-east-2",
            Some("dummy/session+token=="),
            "https://kafka.us-east-2.amazonaws.com?Action=kafka-cluster%3AConnect\
             &X-Amz-Security-Token=dummy%2Fsession%2Btoken%3D%3D&X-Amz-Algorithm=AWS4-HMAC-SHA256\
             &X-Amz-Date=20270108T083913Z&X-Amz-SignedHeaders=host&X-Amz-Expires=900\
             &X-Amz-Credential=AKIDEXAMPLE%2F20270108%2Fus-east-2%2Fkafka-cluster%2Faws4_request\
             &X-Amz-Signature=505c178dce532fc75f7eed7de83cd56c70ca2245635515fac3b2bcf4e94d2b04",
        ),
        (
            "cn-north-1",
            None,
            "https://kafka.cn-north-1.amazonaws.com?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256\
             &X-Amz-Date=20270108T083913Z&X-Amz-SignedHeaders=host&X-Amz-Expires=900\
             &X-Amz-Credential=AKIDEXAMPLE%2F20270108%2Fcn-north-1%2Fkafka-cluster%2Faws4_request\
             &X-Amz-Signature=12384fa298b38f36e65393e509388cd2aef5c8bb8261c7b110e23ae17bea1b96",
        ),
    ];

    fn build_credentials(session_token: Option<&str>, expiry: Option<SystemTime>) -> Credentials {
        Credentials::new("AKIDEXAMPLE", "dummy/secret+key", session_token.map(str::to_owned), expiry, "test")
    }

    /// Splits `url` into its origin and its signed query parameters.
    fn split_url(url: &str) -> (&str, BTreeSet<&str>) {
        let (origin, query) = url.split_once('?').unwrap();
        (origin.trim_end_matches('/'), query.split('&').filter(|entry| !entry.starts_with("User-Agent=")).collect())
    }

    #[test]
    fn token_has_the_parameters_and_signature_of_the_aws_java_library() {
        for (region, session_token, expected_url) in REFERENCE_TOKENS {
            let credentials = build_credentials(session_token, None);
            let token = sign_token(region, credentials, SystemTime::UNIX_EPOCH + SIGNING_TIME).unwrap();
            let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.value.expose_secret()).unwrap()).unwrap();
            assert_eq!(split_url(&url), split_url(expected_url));
        }
    }

    #[test]
    fn token_expires_no_later_than_its_credentials() {
        let now = SystemTime::UNIX_EPOCH + SIGNING_TIME;
        for (credential_minutes, expected_minutes) in [(None, 15), (Some(60), 15), (Some(2), 2)] {
            let credentials = build_credentials(None, credential_minutes.map(|count| now + Duration::from_mins(count)));
            let token = sign_token("eu-west-1", credentials, now).unwrap();
            assert_eq!(token.expires_at, now + Duration::from_mins(expected_minutes));
        }
    }
}
