//! TLS for the Admin client. It uses OpenSSL, as librdkafka does, so that both accept the same certificates and keys.

use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslFiletype, SslMethod, SslMode, SslOptions, SslVerifyMode, SslVersion,
};
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::error::{ConnectError, ConnectErrorKind, ConnectionError};
use super::settings::build_property_error;
use crate::config::ConnectionConfig;

type SetOption = fn(&mut SslContextBuilder, &str) -> Result<(), ErrorStack>;

/// The trusted CAs, the client certificate and the verification rules of one cluster.
pub(super) struct TlsConnector {
    context: SslContext,
    verifies_certificate: bool,
    verifies_host: bool,
}

impl TlsConnector {
    pub fn from_config(config: &ConnectionConfig) -> Result<Self, ConnectError> {
        let is_disabled =
            |key| config.get(key).is_some_and(|value| matches!(&*value.to_lowercase(), "false" | "f" | "0"));
        let verifies_certificate = !is_disabled("enable.ssl.certificate.verification");
        let mut builder = create_context_builder(verifies_certificate)
            .map_err(|error| ConnectError::new(ConnectErrorKind::Other, format!("can't initialize TLS: {error}")))?;
        load_trusted_certificates(&mut builder, config)
            .map_err(|error| ConnectError { kind: ConnectErrorKind::CertificateAuthority, ..error })?;
        load_client_identity(&mut builder, config)?;
        let options: [(_, _, SetOption); _] = [
            ("ssl.crl.location", "a PEM file with a certificate revocation list", load_revocation_list),
            ("ssl.cipher.suites", "an OpenSSL cipher list", SslContextBuilder::set_cipher_list),
            ("ssl.curves.list", "an OpenSSL list of curves", SslContextBuilder::set_groups_list),
            ("ssl.sigalgs.list", "an OpenSSL list of signature algorithms", SslContextBuilder::set_sigalgs_list),
        ];
        for (key, expected, set_option) in options {
            if let Some(value) = config.get(key) {
                set_option(&mut builder, value).map_err(|_| build_property_error(key, expected))?;
            }
        }
        let verifies_host = !config
            .get("ssl.endpoint.identification.algorithm")
            .is_some_and(|algorithm| algorithm.eq_ignore_ascii_case("none"));
        Ok(Self { context: builder.build(), verifies_certificate, verifies_host })
    }

    /// Runs the TLS handshake on `socket`, and verifies that the certificate is valid for `host`.
    pub async fn connect(&self, host: &str, socket: TcpStream) -> Result<SslStream<TcpStream>, ConnectionError> {
        let mut stream = self
            .create_session(host)
            .and_then(|session| SslStream::new(session, socket))
            .map_err(|error| ConnectionError::Tls(describe_error_stack(&error)))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let verify_result = stream.ssl().verify_result();
        Err(match error.ssl_error() {
            _ if self.verifies_certificate && verify_result != X509VerifyResult::OK => {
                ConnectionError::UntrustedCertificate(verify_result.error_string().to_owned())
            }
            Some(errors) => ConnectionError::Tls(describe_error_stack(errors)),
            None => ConnectionError::Closed,
        })
    }

    fn create_session(&self, host: &str) -> Result<Ssl, ErrorStack> {
        let mut session = Ssl::new(&self.context)?;
        // A certificate has no trailing dot in its names.
        let host = host.trim_end_matches('.');
        let ip_address = host.parse::<IpAddr>().ok();
        if ip_address.is_none() {
            session.set_hostname(host)?;
        }
        if self.verifies_host {
            let parameters = session.param_mut();
            match ip_address {
                Some(ip_address) => parameters.set_ip(ip_address)?,
                None => parameters.set_host(host)?,
            }
        }
        Ok(session)
    }
}

/// `SslConnector` isn't used, because it always parses the system's CA bundle, which takes time and memory.
fn create_context_builder(verifies_certificate: bool) -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = SslContext::builder(SslMethod::tls_client())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    builder.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE | SslMode::RELEASE_BUFFERS);
    // A killed broker sends no close_notify. Kafka's length prefix detects a truncated response.
    builder.set_options(SslOptions::IGNORE_UNEXPECTED_EOF);
    builder.set_verify(if verifies_certificate { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    Ok(builder)
}

/// Trusts the configured CAs, or the system's if none is configured.
fn load_trusted_certificates(builder: &mut SslContextBuilder, config: &ConnectionConfig) -> Result<(), ConnectError> {
    let location = config.get("ssl.ca.location").filter(|location| *location != "probe");
    let build_location_error = |_| build_property_error("ssl.ca.location", "a PEM file or a directory with CAs");
    let pem = config.get("ssl.ca.pem");
    if let Some(pem) = pem {
        let add_certificates = |certificates: Vec<X509>| {
            certificates.into_iter().try_for_each(|certificate| builder.cert_store_mut().add_cert(certificate)).ok()
        };
        parse_certificates(pem.as_bytes())
            .and_then(add_certificates)
            .ok_or_else(|| build_property_error("ssl.ca.pem", "one or more PEM certificates"))?;
    }
    match location.map(Path::new) {
        Some(path) if path.is_dir() => builder.load_verify_locations(None, Some(path)).map_err(build_location_error),
        Some(path) => builder.set_ca_file(path).map_err(build_location_error),
        None if pem.is_some() => Ok(()),
        None => builder.set_default_verify_paths().map_err(build_location_error),
    }
}

/// Loads the certificate chain and the key for mutual TLS, if they are configured.
fn load_client_identity(builder: &mut SslContextBuilder, config: &ConnectionConfig) -> Result<(), ConnectError> {
    let (chain, key) = if let Some(key_store) = read_file(config, "ssl.keystore.location")? {
        let password = config.get("ssl.keystore.password").unwrap_or_default();
        let parsed = Pkcs12::from_der(&key_store).and_then(|key_store| key_store.parse2(password)).map_err(|_| {
            build_property_error("ssl.keystore.location", "a PKCS #12 file that ssl.keystore.password opens")
        })?;
        (parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(), parsed.pkey)
    } else {
        let Some(certificate_pem) = read_pem(config, "ssl.certificate")? else { return Ok(()) };
        let chain = parse_certificates(&certificate_pem)
            .ok_or_else(|| build_property_error("ssl.certificate.pem or .location", "a PEM certificate chain"))?;
        let password = config.get("ssl.key.password").unwrap_or_default().replace('\0', "");
        let key_pem = read_pem(config, "ssl.key")?.unwrap_or_default();
        (chain, PKey::private_key_from_pem_passphrase(&key_pem, password.as_bytes()).ok())
    };
    install_identity(builder, chain, key).ok_or_else(|| {
        build_property_error(
            "ssl.key.pem or .location",
            "the client certificate's private key, with its ssl.key.password",
        )
    })
}

fn install_identity(builder: &mut SslContextBuilder, chain: Vec<X509>, key: Option<PKey<Private>>) -> Option<()> {
    let mut chain = chain.into_iter();
    builder.set_certificate(&*chain.next()?).ok()?;
    chain.try_for_each(|certificate| builder.add_extra_chain_cert(certificate)).ok()?;
    builder.set_private_key(&*key?).and_then(|()| builder.check_private_key()).ok()
}

fn load_revocation_list(builder: &mut SslContextBuilder, path: &str) -> Result<(), ErrorStack> {
    let store = builder.cert_store_mut();
    store.add_lookup(X509Lookup::file())?.load_crl_file(path, SslFiletype::PEM)?;
    store.set_flags(X509VerifyFlags::CRL_CHECK)
}

fn parse_certificates(pem: &[u8]) -> Option<Vec<X509>> {
    X509::stack_from_pem(pem).ok().filter(|certificates| !certificates.is_empty())
}

/// The value of `<prefix>.pem`, or else the content of the file in `<prefix>.location`.
fn read_pem(config: &ConnectionConfig, prefix: &str) -> Result<Option<Vec<u8>>, ConnectError> {
    match config.get(&format!("{prefix}.pem")) {
        Some(pem) => Ok(Some(pem.into())),
        None => read_file(config, &format!("{prefix}.location")),
    }
}

fn read_file(config: &ConnectionConfig, key: &str) -> Result<Option<Vec<u8>>, ConnectError> {
    config.get(key).map(std::fs::read).transpose().map_err(|_| build_property_error(key, "a readable file"))
}

/// The reason of OpenSSL's first error, without its source file and line.
fn describe_error_stack(errors: &ErrorStack) -> String {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("unknown OpenSSL error").to_owned()
}
