//! The AWS credentials of a pod: static keys, IRSA or EKS Pod Identity. The EC2 instance metadata service is not used.

use std::net::IpAddr;
use std::path::PathBuf;

use aws_credential_types::Credentials;
use ureq::http::{Request, Uri};

use crate::auth::http::{TrustedRoots, build_form_request, encode_parameters, format_url, parse_url, send_request};
use crate::auth::token::SecretValue;
use crate::auth::token_file::read_secret_file;

const PROVIDER_NAME: &str = "weir";
const CONTAINER_URL_VARIABLE: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

/// The origin of AWS credentials. Its `Debug` output omits secrets.
#[derive(Clone, Debug, PartialEq)]
pub enum AwsCredentialSource {
    Static {
        access_key_id: String,
        secret_access_key: SecretValue,
        session_token: Option<SecretValue>,
    },
    /// IAM roles for service accounts (IRSA): STS exchanges a projected token for the role's credentials.
    WebIdentity {
        sts_endpoint: Uri,
        role_arn: String,
        session_name: String,
        token_path: PathBuf,
    },
    /// EKS Pod Identity: an agent on the node exchanges a projected token for credentials.
    Container {
        endpoint: Uri,
        token_path: Option<PathBuf>,
    },
}

impl AwsCredentialSource {
    /// Selects a source by the environment variables of the AWS SDKs, with their precedence.
    pub fn from_environment(region: &str, get_variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let get_variable =
            |name: &str| get_variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let require = |name: &str, present_name: &str| {
            get_variable(name).ok_or_else(|| format!("the environment has {present_name} without {name}; set both"))
        };
        if let Some(access_key_id) = get_variable("AWS_ACCESS_KEY_ID") {
            return Ok(Self::Static {
                access_key_id,
                secret_access_key: require("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID")?.as_str().into(),
                session_token: get_variable("AWS_SESSION_TOKEN").as_deref().map(SecretValue::from),
            });
        }
        if let Some(token_path) = get_variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
            let endpoint = get_variable("AWS_ENDPOINT_URL_STS").unwrap_or(format!("https://sts.{region}.{domain}"));
            return Ok(Self::WebIdentity {
                sts_endpoint: parse_endpoint("AWS_ENDPOINT_URL_STS", &endpoint)?,
                role_arn: require("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE")?,
                // MSK rejects a re-authentication with another session name.
                session_name: get_variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "weir".to_owned()),
                token_path: token_path.into(),
            });
        }
        let endpoint = get_variable(CONTAINER_URL_VARIABLE).ok_or(
            "AWS_MSK_IAM found no AWS credentials in the environment; give weir's ServiceAccount an IAM role with IRSA \
             or EKS Pod Identity, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        )?;
        Ok(Self::Container {
            endpoint: parse_endpoint(CONTAINER_URL_VARIABLE, &endpoint)?,
            token_path: get_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(PathBuf::from),
        })
    }

    /// This method blocks. It reads the token file each time, because the kubelet rotates it.
    pub(in crate::auth) fn fetch_credentials(&self) -> Result<Credentials, String> {
        match self {
            Self::Static { access_key_id, secret_access_key, session_token } => {
                let session_token = session_token.as_ref().map(|token| token.expose().to_owned());
                Ok(Credentials::new(access_key_id, secret_access_key.expose(), session_token, None, PROVIDER_NAME))
            }
            Self::WebIdentity { sts_endpoint, role_arn, session_name, token_path } => read_secret_file(token_path)
                .and_then(|token| assume_role(sts_endpoint, role_arn, session_name, &token))
                .map_err(|cause| format!("can't assume {role_arn} at {}: {cause}", format_url(sts_endpoint))),
            Self::Container { endpoint, token_path } => token_path
                .as_deref()
                .map(read_secret_file)
                .transpose()
                .and_then(|token| request_container_credentials(endpoint, token))
                .map_err(|cause| format!("can't get credentials from {}: {cause}", format_url(endpoint))),
        }
    }
}

/// Parses the URL in the environment variable `name`. Plain HTTP is accepted only for an address on the node.
fn parse_endpoint(name: &str, value: &str) -> Result<Uri, String> {
    let is_on_node = |host: &str| match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) => host == "localhost",
    };
    parse_url(value).filter(|url| url.scheme_str() == Some("https") || url.host().is_some_and(is_on_node)).ok_or_else(
        || format!("{name} must be an https:// URL, or an http:// URL with a loopback or link-local address"),
    )
}

fn assume_role(endpoint: &Uri, role_arn: &str, session_name: &str, token: &str) -> Result<Credentials, String> {
    let body = encode_parameters([
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role_arn),
        ("RoleSessionName", session_name),
        ("WebIdentityToken", token),
    ]);
    let response = send_request(build_form_request(endpoint), body, &TrustedRoots::SYSTEM)?;
    let document = roxmltree::Document::parse(&response.body).ok();
    let get_field = |name: &str| {
        document.as_ref()?.descendants().find(|node| node.tag_name().name() == name)?.text().map(str::trim)
    };
    if !response.status.is_success() {
        // An error code, such as `AccessDenied`, is one word. The error's message may repeat the token.
        let is_code = |code: &&str| code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
        let code = get_field("Code").filter(is_code).unwrap_or("no error code");
        return Err(format!("STS returned HTTP {} ({code})", response.status));
    }
    parse_credentials(get_field, "SessionToken")
}

fn request_container_credentials(endpoint: &Uri, token: Option<String>) -> Result<Credentials, String> {
    let request =
        token.into_iter().fold(Request::get(endpoint), |request, token| request.header("Authorization", token));
    let response = send_request(request, (), &TrustedRoots::SYSTEM)?;
    if !response.status.is_success() {
        return Err(format!("the agent returned HTTP {}", response.status));
    }
    let body: serde_json::Value = serde_json::from_str(&response.body).unwrap_or_default();
    parse_credentials(|name| body[name].as_str(), "Token")
}

/// Reads the temporary credentials in a response, whose session token is the field `session_token_name`.
fn parse_credentials<'a>(
    get_field: impl Fn(&str) -> Option<&'a str>,
    session_token_name: &str,
) -> Result<Credentials, String> {
    let require = |name: &str| get_field(name).ok_or_else(|| format!("the response has no `{name}`"));
    let (access_key_id, secret_access_key) = (require("AccessKeyId")?, require("SecretAccessKey")?);
    let session_token = require(session_token_name)?.to_owned();
    let expiry: jiff::Timestamp =
        require("Expiration")?.parse().map_err(|_| "the response's `Expiration` is not a timestamp")?;
    Ok(Credentials::new(access_key_id, secret_access_key, Some(session_token), Some(expiry.into()), PROVIDER_NAME))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::auth::mock_server::MockServer;

    const STS_RESPONSE: &str = r#"<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
        <AssumeRoleWithWebIdentityResult><Credentials>
          <SessionToken>session</SessionToken><SecretAccessKey>secret</SecretAccessKey>
          <Expiration>1970-01-01T01:00:00Z</Expiration><AccessKeyId>id</AccessKeyId>
        </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"#;
    const AGENT_RESPONSE: &str = r#"{"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "session", "Expiration": "1970-01-01T01:00:00Z"}"#;

    fn select_source(variables: &[(&str, &str)]) -> Result<AwsCredentialSource, String> {
        AwsCredentialSource::from_environment("eu-west-1", |name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        })
    }

    /// Fetches credentials from `server` as STS, and then as the Pod Identity agent, with the token `projected.token`.
    fn fetch_from_both(server: &MockServer) -> [Result<Credentials, String>; 2] {
        let token_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token_file, "projected.token\n").unwrap();
        let (url, path) = (server.url(), token_file.path().to_str().unwrap());
        let variables = [
            ("AWS_WEB_IDENTITY_TOKEN_FILE", path),
            ("AWS_ROLE_ARN", "arn:aws:iam::1:role/weir"),
            ("AWS_ENDPOINT_URL_STS", &url),
            (CONTAINER_URL_VARIABLE, &url),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", path),
        ];
        [&variables[..], &variables[3..]].map(|variables| select_source(variables).unwrap().fetch_credentials())
    }

    #[test]
    fn static_keys_have_the_highest_precedence() {
        let source = select_source(&[
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "hunter2\n"),
            ("AWS_SESSION_TOKEN", "session"),
            (CONTAINER_URL_VARIABLE, "invalid"),
        ]);
        assert!(!format!("{source:?}").contains("hunter2"));
        let expected = Credentials::new("id", "hunter2", Some("session".to_owned()), None, PROVIDER_NAME);
        assert_eq!(source.unwrap().fetch_credentials(), Ok(expected));
    }

    #[test]
    fn sts_and_the_pod_identity_agent_exchange_a_projected_token_for_credentials() {
        let server = MockServer::start(|request| {
            (200, if request.body.is_empty() { AGENT_RESPONSE } else { STS_RESPONSE }.to_owned())
        });
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_hours(1);
        let expected = Credentials::new("id", "secret", Some("session".to_owned()), Some(expiry), PROVIDER_NAME);
        assert_eq!(fetch_from_both(&server), [Ok(expected.clone()), Ok(expected)]);
        let requests = server.list_requests();
        assert_eq!(
            requests[0].body,
            "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Fweir\
             &RoleSessionName=weir&WebIdentityToken=projected.token"
        );
        assert_eq!(requests[1].authorization, "projected.token");
    }

    #[test]
    fn error_response_names_the_cause_without_the_token() {
        let denial =
            "<ErrorResponse><Error><Code>AccessDenied</Code><Message>projected.token</Message></Error></ErrorResponse>";
        for (status, body, expected) in [
            (403, denial, ["HTTP 403 Forbidden (AccessDenied)", "HTTP 403 Forbidden"]),
            (400, "<Code>projected.token</Code>", ["no error code", "HTTP 400"]),
            (200, "projected.token", ["no `AccessKeyId`"; 2]),
        ] {
            let server = MockServer::start(move |_| (status, body.to_owned()));
            for (error, expected) in fetch_from_both(&server).map(Result::unwrap_err).iter().zip(expected) {
                assert!(error.contains(expected) && !error.contains("projected.token"), "{error}");
            }
        }
    }

    #[test]
    fn incomplete_environment_names_the_variable_to_set() {
        for (variables, expected) in [
            (&[][..], "IRSA or EKS Pod Identity"),
            (&[("AWS_ACCESS_KEY_ID", "id")], "without AWS_SECRET_ACCESS_KEY"),
            (&[("AWS_WEB_IDENTITY_TOKEN_FILE", "token")], "without AWS_ROLE_ARN"),
            (&[(CONTAINER_URL_VARIABLE, "http://agent.invalid")], "must be an https:// URL"),
        ] {
            assert!(select_source(variables).unwrap_err().contains(expected), "{variables:?}");
        }
    }
}
