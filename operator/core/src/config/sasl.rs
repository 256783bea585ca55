//! A KafkaCluster's `spec.sasl`, parsed into the one login that it describes.

use weir_crds::{Aws, OAuth, Sasl, SaslMechanism, SecretRef};

use crate::domain::Finding;
use crate::domain::syntax::is_aws_region;
use crate::domain::text::quote_value;

/// How weir authenticates with SASL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SaslLogin<'a> {
    /// SCRAM or PLAIN, with the user name and password in this Secret.
    Password(&'a SecretRef),
    ClientCredentials {
        token_endpoint: &'a str,
        secret: &'a SecretRef,
        scope: Option<&'a str>,
        ca_secret: Option<&'a SecretRef>,
    },
    ServiceAccountToken,
    AwsMskIam {
        region: &'a str,
    },
}

impl<'a> SaslLogin<'a> {
    /// Returns a finding for each field of `sasl` that is missing, invalid, or not used by its mechanism.
    pub fn parse(sasl: &'a Sasl) -> Result<Self, Vec<Finding>> {
        let mechanism = sasl.mechanism.name();
        let report_missing = |field: &str, content: &str| {
            let problem = format!("mechanism {mechanism} requires `{field}`");
            vec![build_finding(field, "missing", problem, format!("add `{field}` with {content}"))]
        };
        let (used_field, login) = match sasl.mechanism {
            SaslMechanism::ScramSha512 | SaslMechanism::ScramSha256 | SaslMechanism::Plain => {
                let content = "the name of a Secret that has the keys `username` and `password`";
                let login = sasl.secret_ref.as_ref().map(Self::Password);
                ("secretRef", login.ok_or_else(|| report_missing("secretRef", content)))
            }
            SaslMechanism::OAuthBearer => {
                let content = "`tokenEndpoint` and `secretRef`, or with `serviceAccountToken: {}`";
                let oauth = sasl.oauth.as_ref().ok_or_else(|| report_missing("oauth", content));
                ("oauth", oauth.and_then(Self::parse_oauth))
            }
            SaslMechanism::AwsMskIam => {
                let aws = sasl.aws.as_ref().ok_or_else(|| report_missing("aws", "the cluster's `region`"));
                ("aws", aws.and_then(Self::parse_aws))
            }
        };
        let fields =
            [("secretRef", sasl.secret_ref.is_some()), ("oauth", sasl.oauth.is_some()), ("aws", sasl.aws.is_some())];
        let unused_fields = fields.into_iter().filter(|(field, is_set)| *is_set && *field != used_field);
        let findings = Vec::from_iter(unused_fields.map(|(field, _)| {
            let fix = format!("remove it; {mechanism} is configured in `{used_field}`");
            build_finding(field, "unused", format!("mechanism {mechanism} doesn't use `{field}`"), fix)
        }));
        if findings.is_empty() { login } else { Err([findings, login.err().unwrap_or_default()].concat()) }
    }

    fn parse_oauth(oauth: &'a OAuth) -> Result<Self, Vec<Finding>> {
        if oauth.service_account_token.is_some() {
            let fields = [
                ("tokenEndpoint", oauth.token_endpoint.is_some()),
                ("secretRef", oauth.secret_ref.is_some()),
                ("scope", oauth.scope.is_some()),
                ("caSecretRef", oauth.ca_secret_ref.is_some()),
            ];
            let findings = Vec::from_iter(fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| {
                let problem = format!("`{field}` can't be combined with `serviceAccountToken`");
                build_finding(&format!("oauth.{field}"), "unused", problem, "remove one of them")
            }));
            return if findings.is_empty() { Ok(Self::ServiceAccountToken) } else { Err(findings) };
        }
        let token_endpoint = match oauth.token_endpoint.as_deref() {
            Some(url) if is_http_url(url) => Ok(url),
            // The message omits the value, because a pasted URL may contain a password.
            Some(_) => Err(build_finding(
                "oauth.tokenEndpoint",
                "invalid",
                "the value is not an HTTP URL without a user name or password",
                "use a URL such as `https://login.example.com/token`, and put the client's credentials in `secretRef`",
            )),
            None => Err(build_finding(
                "oauth.tokenEndpoint",
                "missing",
                "`oauth` has neither `tokenEndpoint` nor `serviceAccountToken`",
                "add the URL of the issuer's token endpoint, or `serviceAccountToken: {}`",
            )),
        };
        let (scope, ca_secret) = (oauth.scope.as_deref(), oauth.ca_secret_ref.as_ref());
        match (token_endpoint, &oauth.secret_ref) {
            (Ok(token_endpoint), Some(secret)) => {
                Ok(Self::ClientCredentials { token_endpoint, secret, scope, ca_secret })
            }
            (Ok(_), None) => Err(vec![build_finding(
                "oauth.secretRef",
                "missing",
                "`tokenEndpoint` requires `secretRef`",
                "add `secretRef` with the name of a Secret that has the keys `clientId` and `clientSecret`",
            )]),
            (Err(finding), _) => Err(vec![finding]),
        }
    }

    fn parse_aws(aws: &'a Aws) -> Result<Self, Vec<Finding>> {
        if is_aws_region(&aws.region) {
            return Ok(Self::AwsMskIam { region: &aws.region });
        }
        let problem = format!("{} is not an AWS region", quote_value(&aws.region));
        Err(vec![build_finding("aws.region", "invalid", problem, "use a region code such as `eu-west-1`")])
    }
}

fn build_finding(field: &str, violation: &str, problem: impl AsRef<str>, fix: impl AsRef<str>) -> Finding {
    Finding::new(format!("spec.sasl.{field}"), problem, fix).with_magnitude(format!("{violation} sasl.{field}"), 0)
}

/// Whether `url` is an https:// or http:// URL with a host, and without a user name or password.
fn is_http_url(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")) else { return false };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    authority.starts_with(|character: char| character.is_ascii_alphanumeric() || character == '[')
        && authority.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte))
        && rest.bytes().all(|byte| byte.is_ascii_graphic())
}
