//! Translates the TLS properties. Trust stores and key stores become inline PEM.

use weir_core::domain::text::quote_value;

use super::properties::{FileFormat, Properties, Property, Result};
use super::stores::{Store, StoreError, detect_java_store_type};
use super::translate::{Environment, Translation};

const PATH_KEYS: &[&str] = &["ssl.ca.location", "ssl.certificate.location", "ssl.crl.location", "ssl.key.location"];

const COPIED_KEYS: &[&str] = &[
    "enable.ssl.certificate.verification",
    "ssl.ca.pem",
    "ssl.certificate.pem",
    "ssl.curves.list",
    "ssl.key.password",
    "ssl.key.pem",
    "ssl.sigalgs.list",
];

pub fn translate_tls(properties: &Properties, environment: &Environment, translation: &mut Translation) -> Result<()> {
    for property in PATH_KEYS.iter().filter_map(|key| properties.get(key)) {
        // `probe` makes librdkafka search the system's CA locations.
        if property.value != "probe" {
            check_path(property, environment)?;
        }
    }
    translation.copy_keys(properties, PATH_KEYS);
    translation.copy_keys(properties, COPIED_KEYS);
    let key = "ssl.endpoint.identification.algorithm";
    if let Some(property) = properties.find_last(&[key]) {
        let is_disabled = matches!(property.value.as_str(), "" | "\"\"");
        translation.set(key, if is_disabled { "none" } else { property.parse_choice(&["https", "none"])? });
    }
    if let Some(property) = properties.get("ssl.enabled.protocols")
        && !property.split_list().any(|protocol| protocol == "TLSv1.2")
    {
        translation.warnings.push(property.build_diagnostic("has no effect: weir negotiates TLS 1.3 or 1.2"));
    }
    if let Some(property) = properties.get("ssl.providers")
        && !property.split_list().all(|provider| matches!(provider, "default" | "legacy"))
    {
        return Err(
            property.build_diagnostic("supports only OpenSSL's default and legacy providers; remove the others")
        );
    }
    if let Some(property) = properties.get("ssl.cipher.suites") {
        translate_cipher_suites(property, translation);
    }
    let reader = StoreReader { properties, environment };
    if let Some(certificates) = reader.read_trust_store()? {
        translation.properties.remove("ssl.ca.location");
        translation.set("ssl.ca.pem", certificates);
    }
    if let Some((certificate_chain, private_key)) = reader.read_key_store()? {
        for key in ["ssl.certificate.location", "ssl.key.location", "ssl.key.password"] {
            translation.properties.remove(key);
        }
        translation.set("ssl.certificate.pem", certificate_chain);
        translation.set("ssl.key.pem", private_key);
    }
    Ok(())
}

fn check_path(property: &Property, environment: &Environment) -> Result<()> {
    if (environment.path_exists)(&property.value) {
        return Ok(());
    }
    // Inline PEM under a path key may be a private key.
    let path = if property.value.contains("-----") { "that path".to_owned() } else { quote_value(&property.value) };
    Err(property.build_diagnostic(format!(
        "names a file that doesn't exist: {path}; a relative path is resolved from the current directory"
    )))
}

/// Java lists IANA names. librdkafka takes an OpenSSL cipher list, which doesn't apply to TLS 1.3.
fn translate_cipher_suites(property: &Property, translation: &mut Translation) {
    if property.value.contains(':') || !property.split_list().all(|name| name.starts_with("TLS_")) {
        return translation.set("ssl.cipher.suites", &property.value);
    }
    let openssl_names = property.split_list().map(openssl::ssl::cipher_name);
    let (tls13_names, tls12_names): (Vec<_>, Vec<_>) =
        openssl_names.filter(|name| *name != "(NONE)").partition(|name| name.starts_with("TLS_"));
    if !tls12_names.is_empty() {
        translation.set("ssl.cipher.suites", tls12_names.join(":"));
    }
    if tls12_names.is_empty() || !tls13_names.is_empty() {
        let predicate = "applies only to the TLS 1.2 suites that OpenSSL knows; TLS 1.3 uses OpenSSL's default suites";
        translation.warnings.push(property.build_diagnostic(predicate));
    }
}

struct StoreReader<'a> {
    properties: &'a Properties,
    environment: &'a Environment<'a>,
}

impl StoreReader<'_> {
    /// Returns the trusted certificates in PEM.
    fn read_trust_store(&self) -> Result<Option<String>> {
        let keys = ["ssl.truststore.certificates", "ssl.truststore.location"];
        let Some(property) = keys.into_iter().find_map(|key| self.properties.get(key)) else { return Ok(None) };
        self.read_store(property, Store::encode_certificates).map(Some)
    }

    /// Returns the certificate chain and the unencrypted private key in PEM.
    fn read_key_store(&self) -> Result<Option<(String, String)>> {
        let keys = ["ssl.keystore.certificate.chain", "ssl.keystore.key", "ssl.keystore.location"];
        let (chain, key) = match keys.map(|key| self.properties.get(key)) {
            [None, None, None] => return Ok(None),
            [Some(chain), Some(key), _] => (chain, key),
            [Some(chain), None, _] => return Err(chain.build_diagnostic("needs ssl.keystore.key")),
            [None, Some(key), _] => return Err(key.build_diagnostic("needs ssl.keystore.certificate.chain")),
            [None, None, Some(location)] => {
                let encode = |store: &Store| Ok((store.encode_certificates()?, store.encode_private_key()?));
                return self.read_store(location, encode).map(Some);
            }
        };
        Ok(Some((
            self.read_store(chain, Store::encode_certificates)?,
            self.read_store(key, Store::encode_private_key)?,
        )))
    }

    /// Decodes the store that `property` contains or names, and applies `encode` to it. The content determines the
    /// format, because Java's default type is JKS while keytool writes PKCS12.
    fn read_store<T>(
        &self,
        property: &Property,
        encode: impl Fn(&Store) -> std::result::Result<T, StoreError>,
    ) -> Result<T> {
        let prefix = if property.key.starts_with("ssl.truststore.") { "ssl.truststore" } else { "ssl.keystore" };
        if let Some(store_type) = self.properties.get(&format!("{prefix}.type")) {
            store_type.parse_choice(&["PEM", "PKCS12", "JKS", "JCEKS"])?;
        }
        let is_file = property.key.ends_with(".location");
        let bytes = if is_file { self.read_store_file(property)? } else { property.value.clone().into_bytes() };
        let is_pem = !is_file || String::from_utf8_lossy(&bytes).contains("-----BEGIN ");
        let password_key = if is_pem { "ssl.key.password".to_owned() } else { format!("{prefix}.password") };
        let password = self.properties.get_value(&password_key).unwrap_or_default();
        let store = if is_pem { Store::from_pem(&bytes, password) } else { Store::from_pkcs12(&bytes, password) };
        store.and_then(|store| encode(&store)).map_err(|error| {
            property.build_diagnostic(match error {
                StoreError::InvalidPem => "is not valid PEM; check its BEGIN and END lines and its base64".to_owned(),
                StoreError::UnknownFormat => "names a file that is neither PEM nor PKCS12".to_owned(),
                StoreError::NoCertificate => "contains no certificate".to_owned(),
                StoreError::NoPrivateKey => "contains no private key".to_owned(),
                StoreError::Undecryptable if self.properties.format == FileFormat::Kcat && password.contains('\\') => {
                    format!(
                        "can't be decrypted with {password_key}, whose backslashes are literal because the file has no \
                         Java-only line; if they are Java escapes, set {prefix}.type"
                    )
                }
                StoreError::Undecryptable => format!("can't be decrypted; check {password_key}"),
            })
        })
    }

    fn read_store_file(&self, property: &Property) -> Result<Vec<u8>> {
        check_path(property, self.environment)?;
        let bytes = (self.environment.read_file)(&property.value)
            .map_err(|error| property.build_diagnostic(format!("is unreadable: {error:#}")))?;
        if let Some(store_type) = detect_java_store_type(&bytes) {
            return Err(property.build_diagnostic(format!(
                "names a {store_type} store, which weir can't read; convert it with `keytool -importkeystore \
                 -srckeystore {} -destkeystore store.p12 -deststoretype PKCS12`",
                property.value
            )));
        }
        Ok(bytes)
    }
}
