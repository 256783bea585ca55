//! Decodes trust stores and key stores in PEM or PKCS12, and encodes their contents as PEM.

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

pub enum StoreError {
    InvalidPem,
    UnknownFormat,
    Undecryptable,
    NoCertificate,
    NoPrivateKey,
}

pub struct Store {
    /// In a key store, the private key's certificate is first.
    certificates: Vec<X509>,
    private_key: Option<PKey<Private>>,
}

/// Recognizes Java's proprietary store types by their magic numbers.
pub fn detect_java_store_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] => Some("JKS"),
        [0xce, 0xce, 0xce, 0xce, ..] => Some("JCEKS"),
        _ => None,
    }
}

impl Store {
    /// Accepts PEM without line breaks, which a Java value with continuation lines is. OpenSSL's parser doesn't.
    pub fn from_pem(bytes: &[u8], key_password: &str) -> Result<Self, StoreError> {
        let blocks = pem::parse_many(bytes).map_err(|_| StoreError::InvalidPem)?;
        let certificates = blocks.iter().filter(|block| block.tag().ends_with("CERTIFICATE"));
        let certificates =
            certificates.map(|block| X509::from_der(block.contents()).map_err(|_| StoreError::InvalidPem));
        let private_key = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY")).map(|block| {
            let is_encrypted = block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some();
            PKey::private_key_from_pem_passphrase(pem::encode(block).as_bytes(), key_password.as_bytes())
                .map_err(|_| if is_encrypted { StoreError::Undecryptable } else { StoreError::InvalidPem })
        });
        Ok(Self { certificates: certificates.collect::<Result<_, _>>()?, private_key: private_key.transpose()? })
    }

    pub fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Self, StoreError> {
        let archive = Pkcs12::from_der(bytes).map_err(|_| StoreError::UnknownFormat)?;
        // Older versions of keytool encrypt certificates with RC2, which only OpenSSL's legacy provider has.
        let _legacy_provider = Provider::try_load(None, "legacy", true);
        // Java ignores the password of a store that has none, such as the JDK's `cacerts`.
        let contents =
            archive.parse2(password).or_else(|_| archive.parse2("")).map_err(|_| StoreError::Undecryptable)?;
        let certificates = contents.cert.into_iter().chain(contents.ca.into_iter().flatten()).collect();
        Ok(Self { certificates, private_key: contents.pkey })
    }

    pub fn encode_certificates(&self) -> Result<String, StoreError> {
        if self.certificates.is_empty() {
            return Err(StoreError::NoCertificate);
        }
        self.certificates.iter().map(|certificate| convert_pem(certificate.to_pem())).collect()
    }

    /// Returns the private key as unencrypted PKCS8.
    pub fn encode_private_key(&self) -> Result<String, StoreError> {
        convert_pem(self.private_key.as_ref().ok_or(StoreError::NoPrivateKey)?.private_key_to_pem_pkcs8())
    }
}

fn convert_pem(encoded: Result<Vec<u8>, ErrorStack>) -> Result<String, StoreError> {
    encoded.ok().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or(StoreError::InvalidPem)
}
