//! A broker with an OAUTHBEARER listener for each origin of tokens.

use std::process::Command;

use anyhow::Result;

use super::Stack;
use super::issuer::{ISSUER_NAME, TokenIssuer};
use super::kafka::{KafkaOptions, KafkaServers};
use super::kubernetes::SERVICE_ACCOUNT_ISSUER;
use crate::process::{find_free_port, run_for_stdout};
use crate::repository::get_repository_path;

/// The dummy AWS keys that [`TokenListener::MskIam`] accepts.
pub const AWS_ACCESS_KEY_ID: &str = "AKIDEXAMPLE";
pub const AWS_SECRET_ACCESS_KEY: &str = "dummy-secret-access-key";
const OAUTH_PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer";

/// A SASL_SSL listener, named by the tokens that it accepts.
#[derive(Clone, Copy)]
pub enum TokenListener {
    /// Tokens of the [`TokenIssuer`] with the audience `kafka`.
    Oidc,
    /// Service account tokens of the stack's API server. It accepts the API server's audience as well as `kafka`, so a
    /// login with such a token fails only if the client doesn't send it.
    ServiceAccount,
    /// Presigned URLs, verified by `e2e/kafka/MskTokenValidator.java`.
    MskIam,
}

/// A one-broker Kafka cluster that requires re-authentication every 10 seconds. weir is a super user, except on
/// [`TokenListener::MskIam`], whose principals need ACLs for `User:*`.
pub struct TokenBroker {
    pub kafka: KafkaServers,
    ports: [u16; 3],
}

impl TokenBroker {
    /// Starts the broker, whose files and log are called `name`.
    pub fn start(stack: &Stack, name: &str, issuer: &TokenIssuer) -> Result<Self> {
        let write_key_set = |suffix: &str, key_set: String| {
            anyhow::Ok(format!("file://{}", stack.sandbox.write(&format!("{name}-{suffix}.json"), key_set)?.display()))
        };
        let issuer_keys = write_key_set("issuer-keys", issuer.build_key_set().to_string())?;
        let kubernetes_keys = write_key_set("kubernetes-keys", stack.kube.get_text("/openid/v1/jwks")?)?;
        let msk_options =
            format!(" secretAccessKey=\"{AWS_SECRET_ACCESS_KEY}\" unsecuredLoginStringClaim_sub=\"broker\"");
        let settings = [
            String::from(
                "super.users=User:ANONYMOUS;User:service-account-weir;User:system:serviceaccount:weir:weir\n\
                 connections.max.reauth.ms=10000\nsasl.oauthbearer.clock.skew.seconds=0\n",
            ),
            build_jwt_settings("oidc", &issuer_keys, ISSUER_NAME, "kafka"),
            build_jwt_settings(
                "k8s",
                &kubernetes_keys,
                SERVICE_ACCOUNT_ISSUER,
                &format!("kafka,{SERVICE_ACCOUNT_ISSUER}"),
            ),
            // With any JAAS option, the broker's default login handler requires a subject.
            build_listener_settings("msk", "MskTokenValidator", &msk_options),
        ];

        let class_directory = stack.sandbox.data_directory.join(format!("{name}-classes"));
        let mut javac = Command::new(stack.tools.java.with_file_name("javac"));
        javac.args(["-proc:none", "-cp"]).arg(stack.tools.kafka_jars.join("*")).arg("-d").arg(&class_directory);
        run_for_stdout(javac.arg(get_repository_path("e2e/kafka/MskTokenValidator.java")))?;

        let ports = [(); 3].map(|()| find_free_port());
        let class_path = format!("{}/*:{}", stack.tools.kafka_jars.display(), class_directory.display());
        let allowed_urls = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer_keys},{kubernetes_keys}");
        let settings = settings.concat();
        let options = KafkaOptions {
            extra_sasl_listeners: &[("OIDC", ports[0]), ("K8S", ports[1]), ("MSK", ports[2])],
            java_options: &[&allowed_urls, "-cp", &class_path],
            ..KafkaOptions::new(1, &settings)
        };
        Ok(Self { kafka: stack.start_second_kafka_with(name, options)?, ports })
    }

    pub fn address(&self, listener: TokenListener) -> String {
        format!("127.0.0.1:{}", self.ports[listener as usize])
    }
}

fn build_listener_settings(listener: &str, handler_class: &str, jaas_options: &str) -> String {
    let prefix = format!("listener.name.{listener}");
    format!(
        "{prefix}.sasl.enabled.mechanisms=OAUTHBEARER\n\
         {prefix}.oauthbearer.sasl.jaas.config={OAUTH_PACKAGE}.OAuthBearerLoginModule required{jaas_options};\n\
         {prefix}.oauthbearer.sasl.server.callback.handler.class={handler_class}\n"
    )
}

fn build_jwt_settings(listener: &str, key_set_url: &str, issuer: &str, audiences: &str) -> String {
    let prefix = format!("listener.name.{listener}.oauthbearer.sasl.oauthbearer");
    build_listener_settings(listener, &format!("{OAUTH_PACKAGE}.OAuthBearerValidatorCallbackHandler"), "")
        + &format!(
            "{prefix}.jwks.endpoint.url={key_set_url}\n{prefix}.expected.issuer={issuer}\n\
             {prefix}.expected.audience={audiences}\n"
        )
}
