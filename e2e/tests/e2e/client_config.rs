//! `--kafka-config` with the files of a Java client.

use std::process::Command;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::x509::X509;
use weir_e2e::process::run_for_stdout;
use weir_e2e::stack::java::FAST_STARTUP_OPTIONS;
use weir_e2e::stack::kafka::Listener;

use crate::environment::*;

#[test]
fn command_connects_with_java_client_properties() -> Result<()> {
    let environment = TestEnvironment::with_sasl_ssl();
    let list_orphans = |path: &str| environment.run_cli(&["orphans", "--kafka-config", path], "");

    // The account has no ACL on the ledger, so an authorization error shows that the broker authenticated it.
    let secret = environment.provision_credentials("analytics", "exporter");
    let output = list_orphans(&secret.directory.join("client.properties").to_string_lossy());
    assert_contains_all(&output.stderr, &["can't read the ledger", "uthorization failed"]);

    let directory = environment.create_directory("java-stores", &[("ca.crt", &environment.kafka.authority.pem())]);
    let run_keytool = |args: &str| {
        let mut command = Command::new(environment.tools.java.canonicalize()?.with_file_name("keytool"));
        command.args(FAST_STARTUP_OPTIONS.iter().map(|option| format!("-J{option}")));
        run_for_stdout(command.args(args.split_whitespace()).arg("-noprompt").current_dir(&directory))
    };
    // keytool imports a private key only from another store.
    let identity = environment.kafka.authority.issue("weir")?;
    let private_key = PKey::private_key_from_pem(identity.key.as_bytes())?;
    let certificate = X509::from_pem(identity.certificate.as_bytes())?;
    let source_store = Pkcs12::builder().name("weir").pkey(&private_key).cert(&certificate).build2("source-secret")?;
    std::fs::write(format!("{directory}/source.p12"), source_store.to_der()?)?;
    run_keytool(
        "-importkeystore -srckeystore source.p12 -srcstorepass source-secret -destkeystore keystore.jks \
         -deststorepass key-secret",
    )?;
    let list_orphans_with_trust_store = |file_name: &str, keytool_options: &str| -> Result<_> {
        run_keytool(&format!("-importcert -file ca.crt -keystore {file_name} -storepass ca-secret {keytool_options}"))?;
        let servers = environment.kafka.addresses(Listener::MutualTls).join(", \\\r\n    ");
        let properties = format!(
            "! Mutual TLS\r\nbootstrap.servers: {servers}\r\nsecurity.protocol SSL\r\n\
             ssl.truststore.location={directory}/{file_name}\r\nssl.truststore.password=ca-secret\r\n\
             ssl.keystore.location={directory}/keystore.jks\r\nssl.keystore.password=key-secret\r\n\
             ssl.key.password=key-secret\r\nschema.registry.url=https://registry.invalid\r\n\
             key.deserializer=org.apache.kafka.common.serialization.StringDeserializer\r\n"
        );
        let path = format!("{directory}/client.properties");
        std::fs::write(&path, properties)?;
        Ok(list_orphans(&path))
    };
    for (file_name, keytool_options) in [("truststore.jks", ""), ("legacy.p12", "-J-Dkeystore.pkcs12.legacy")] {
        assert_contains_all(
            &list_orphans_with_trust_store(file_name, keytool_options)?.into_stdout()?,
            &["No orphans"],
        );
    }

    let output = list_orphans_with_trust_store("proprietary.jks", "-storetype JKS")?;
    assert_eq!(output.code, Some(2));
    assert_contains_all(&output.stderr, &["client.properties:", "ssl.truststore.location", "keytool -importkeystore"]);
    Ok(())
}
