//! A temporary certificate authority for the stack.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};

pub struct TestAuthority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key, in PEM.
pub struct IssuedCertificate {
    pub certificate: String,
    pub key: String,
}

impl TestAuthority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = build_params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, generate_key()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a certificate with the subject `CN=<name>`, valid for the host `name` and for loopback.
    pub fn issue(&self, name: &str) -> Result<IssuedCertificate> {
        self.sign_certificate(&build_params(name, &[name, "localhost", "127.0.0.1"])?)
    }

    /// Issues a client certificate whose subject has `attributes`, each an OID and a value, in this order.
    pub fn issue_for_subject(&self, attributes: &[(&[u64], &str)]) -> Result<IssuedCertificate> {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        for (oid, value) in attributes {
            params.distinguished_name.push(DnType::from_oid(oid), *value);
        }
        self.sign_certificate(&params)
    }

    fn sign_certificate(&self, params: &CertificateParams) -> Result<IssuedCertificate> {
        let key = generate_key()?;
        Ok(IssuedCertificate { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

/// Uses P-256, because the library's default curve, P-384, makes each handshake several times as expensive for a
/// broker.
pub fn generate_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn build_params(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| (*host).to_owned())))?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
