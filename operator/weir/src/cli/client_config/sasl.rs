//! Translates the SASL properties and the JAAS login module.

use regex::regex;

use super::jaas::{JaasConfig, parse_jaas_config, strip_package};
use super::keys::{UNSUPPORTED_OAUTH_PREFIXES, build_unsupported_error};
use super::properties::{Diagnostic, Properties, Property, Result};
use super::translate::{Environment, Translation};

const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"];
const TOKEN_ENDPOINT_KEY: &str = "sasl.oauthbearer.token.endpoint.url";

/// AWS's handler that sends an IAM signature as an OAUTHBEARER token.
const IAM_OAUTH_HANDLER: &str = "IAMOAuthBearerLoginCallbackHandler";

/// The keys that name a Java class, each with the classes whose behavior weir implements.
const SUPPORTED_CLASSES: &[(&str, &[&str])] = &[
    (
        "sasl.client.callback.handler.class",
        &[
            "SaslClientCallbackHandler",
            "OAuthBearerSaslClientCallbackHandler",
            "IAMClientCallbackHandler",
            IAM_OAUTH_HANDLER,
        ],
    ),
    ("sasl.login.callback.handler.class", &["OAuthBearerLoginCallbackHandler", IAM_OAUTH_HANDLER]),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        &["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"],
    ),
];

/// JAAS options that change the login in a way that weir doesn't implement: the name's prefix, and the reason.
const UNSUPPORTED_OPTIONS: &[(&str, &str)] = &[
    ("awsProfileName", "weir takes AWS credentials from its environment"),
    ("awsRole", "weir takes AWS credentials from its environment"),
    ("extension_", "weir can't send SASL extensions"),
    ("ssl.keystore.", "weir sends no client certificate to the token endpoint"),
    ("ssl.truststore.", "weir takes the token endpoint's CA from https.ca.location"),
    ("tokenauth", "weir can't log in with a delegation token"),
    ("unsecuredLogin", "weir doesn't create unsecured tokens"),
];

pub fn translate_sasl(
    properties: &Properties,
    servers: &[&str],
    environment: &Environment,
    translation: &mut Translation,
) -> Result<()> {
    let jaas_config = properties.get("sasl.jaas.config").map(parse_jaas_config).transpose()?;
    let Some(mechanism_property) = properties.get_any(&["sasl.mechanism", "sasl.mechanisms"]) else {
        let line_number = properties.get_any(&["security.protocol"]).map(|property| property.line_number);
        let message = format!(
            "security.protocol needs sasl.mechanism, because the default, GSSAPI (Kerberos), is not supported; add one \
             of {}",
            MECHANISMS.join(", ")
        );
        return Err(Diagnostic { line_number, message });
    };
    if mechanism_property.value.eq_ignore_ascii_case("GSSAPI") {
        let predicate = format!("selects Kerberos, which is not supported; use one of {}", MECHANISMS.join(", "));
        return Err(mechanism_property.build_diagnostic(predicate));
    }
    let mechanism = mechanism_property.parse_choice(MECHANISMS)?;
    check_classes(properties)?;
    if let Some(jaas_config) = &jaas_config {
        check_jaas_config(jaas_config, mechanism)?;
    }
    let login = Login { properties, jaas_config, mechanism_property };
    let has_iam_handler =
        properties.get_value("sasl.login.callback.handler.class").map(strip_package) == Some(IAM_OAUTH_HANDLER);
    let mechanism = if mechanism == "OAUTHBEARER" && has_iam_handler { "AWS_MSK_IAM" } else { mechanism };
    translation.set("sasl.mechanism", mechanism);
    match mechanism {
        "AWS_MSK_IAM" => translation.set("sasl.aws.region", login.resolve_aws_region(servers, environment)?),
        "OAUTHBEARER" => login.translate_oauth(translation)?,
        _ => {
            translation.set("sasl.username", login.require_value(&["sasl.username"], "username")?);
            translation.set("sasl.password", login.require_value(&["sasl.password"], "password")?);
        }
    }
    Ok(())
}

fn check_classes(properties: &Properties) -> Result<()> {
    for (key, classes) in SUPPORTED_CLASSES {
        if let Some(property) = properties.get(key)
            && !classes.contains(&strip_package(&property.value))
        {
            let predicate = format!("names a Java class that weir can't run; use one of {}", classes.join(", "));
            return Err(property.build_diagnostic(predicate));
        }
    }
    Ok(())
}

fn check_jaas_config(jaas_config: &JaasConfig, mechanism: &str) -> Result<()> {
    let modules: &[&str] = match mechanism {
        "AWS_MSK_IAM" => &["IAMLoginModule"],
        "OAUTHBEARER" => &["OAuthBearerLoginModule"],
        _ => &["PlainLoginModule", "ScramLoginModule"],
    };
    if !modules.contains(&jaas_config.module) {
        let predicate = format!("has a login module that doesn't match sasl.mechanism; use {}", modules.join(" or "));
        return Err(jaas_config.property.build_diagnostic(predicate));
    }
    for (prefix, reason) in UNSUPPORTED_OPTIONS {
        if let Some((name, _)) =
            jaas_config.options.iter().find(|(name, value)| name.starts_with(prefix) && *value != "false")
        {
            let predicate = format!("has the option {name}, which is not supported: {reason}; remove it");
            return Err(jaas_config.property.build_diagnostic(predicate));
        }
    }
    Ok(())
}

/// The sources of a login's values.
struct Login<'a> {
    properties: &'a Properties,
    jaas_config: Option<JaasConfig<'a>>,
    mechanism_property: &'a Property,
}

impl Login<'_> {
    /// A property with one of `keys` takes precedence over the JAAS option `option_name`, as in Kafka 4.1.
    fn find_value(&self, keys: &[&str], option_name: &str) -> Option<&str> {
        let property_value = self.properties.get_any(keys).map(|property| &property.value);
        let value = property_value.or_else(|| self.jaas_config.as_ref()?.options.get(option_name));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    fn require_value(&self, keys: &[&str], option_name: &str) -> Result<&str> {
        self.find_value(keys, option_name).ok_or_else(|| match &self.jaas_config {
            Some(jaas_config) => jaas_config.property.build_diagnostic(format!("needs the option {option_name}")),
            None => self
                .mechanism_property
                .build_diagnostic(format!("needs {}, or sasl.jaas.config with the option {option_name}", keys[0])),
        })
    }

    fn translate_oauth(&self, translation: &mut Translation) -> Result<()> {
        for property in self.properties.iter_effective() {
            if let Some((_, reason)) =
                UNSUPPORTED_OAUTH_PREFIXES.iter().find(|(prefix, _)| property.key.starts_with(prefix))
            {
                return Err(build_unsupported_error(property, reason));
            }
        }
        for (key, choice) in
            [("sasl.oauthbearer.method", "oidc"), ("sasl.oauthbearer.grant.type", "client_credentials")]
        {
            self.properties.get(key).map(|property| property.parse_choice(&[choice])).transpose()?;
        }
        let Some(endpoint) = self.properties.get(TOKEN_ENDPOINT_KEY) else {
            return Err(self.mechanism_property.build_diagnostic(format!("needs {TOKEN_ENDPOINT_KEY}")));
        };
        translation.set("sasl.oauthbearer.method", "oidc");
        // Java also accepts `file:/path`.
        if let Some(path) = endpoint.value.strip_prefix("file:/") {
            translation.set(TOKEN_ENDPOINT_KEY, format!("file:///{}", path.trim_start_matches('/')));
            return Ok(());
        }
        if endpoint.value.starts_with("http://") {
            translation
                .warnings
                .push(endpoint.build_diagnostic("uses http://, so the client secret is sent in cleartext"));
        } else if !endpoint.value.starts_with("https://") {
            return Err(endpoint.build_diagnostic("must start with https://, http:// or file:///"));
        }
        translation.copy_keys(self.properties, &["https.ca.location", "https.ca.pem"]);
        translation.set(TOKEN_ENDPOINT_KEY, &endpoint.value);
        for (key, java_key, option_name) in [
            ("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id", "clientId"),
            ("sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret", "clientSecret"),
        ] {
            translation.set(key, self.require_value(&[java_key, key], option_name)?);
        }
        if let Some(scope) = self.find_value(&["sasl.oauthbearer.scope"], "scope") {
            translation.set("sasl.oauthbearer.scope", scope);
        }
        Ok(())
    }

    /// Like AWS's library, prefers the region in a broker's host name to the region of the environment.
    fn resolve_aws_region(&self, servers: &[&str], environment: &Environment) -> Result<String> {
        let region_pattern = regex!(r"\b[a-z]{2,4}(-gov|-iso[a-z]?|-de)?-(north|south|east|west|central)+-[0-9]+\b");
        let host_region = servers.iter().find_map(|server| region_pattern.find_iter(server).last());
        let region = self.properties.get_value("sasl.aws.region").or(host_region.map(|region| region.as_str()));
        region.or(environment.aws_region).map(str::to_owned).ok_or_else(|| {
            self.mechanism_property.build_diagnostic(
                "needs an AWS region, and no host name in bootstrap.servers contains one; set AWS_REGION or add \
                 sasl.aws.region",
            )
        })
    }
}
