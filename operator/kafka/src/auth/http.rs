//! Blocking HTTP requests for tokens and credentials, with a time limit, a size limit and no redirects.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{StatusCode, Uri, request};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, TlsProvider};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_RESPONSE_BYTES: u64 = 256 * 1024;
/// Every character but the unreserved ones of RFC 3986.
const RESERVED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The CAs that verify a server's certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct TrustedRoots {
    includes_system_roots: bool,
    /// Each in DER.
    certificates: Vec<Vec<u8>>,
}

impl TrustedRoots {
    pub const SYSTEM: Self = Self { includes_system_roots: true, certificates: Vec::new() };

    /// The system's roots, and the certificates in the PEM `bundle`.
    pub fn from_system_and_pem(bundle: &[u8]) -> Self {
        let certificates = ureq::tls::parse_pem(bundle).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate.der().to_vec()),
            _ => None,
        });
        Self { includes_system_roots: true, certificates: certificates.collect() }
    }

    /// Only the certificates in the PEM `bundle`. Returns `None` if it has none.
    pub fn from_pem(bundle: &[u8]) -> Option<Self> {
        let roots = Self { includes_system_roots: false, ..Self::from_system_and_pem(bundle) };
        (!roots.certificates.is_empty()).then_some(roots)
    }

    fn load_certificates(&self) -> RootCerts {
        if self.certificates.is_empty() {
            return RootCerts::PlatformVerifier;
        }
        let system_roots = self.includes_system_roots.then(|| rustls_native_certs::load_native_certs().certs);
        let system_roots = system_roots.iter().flatten().map(|certificate| &certificate[..]);
        let roots = system_roots.chain(self.certificates.iter().map(Vec::as_slice));
        RootCerts::from(roots.map(|der| Certificate::from_der(der).to_owned()))
    }
}

pub(super) struct Response {
    pub status: StatusCode,
    pub body: String,
}

/// Parses an http:// or https:// URL without a user name or password.
pub(super) fn parse_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    (matches!(url.scheme_str()?, "http" | "https") && !url.authority()?.as_str().contains('@')).then_some(url)
}

/// Formats `url` for a message. The query is omitted, because it may contain a secret.
pub(super) fn format_url(url: &Uri) -> String {
    url.to_string().split('?').next().unwrap_or_default().to_owned()
}

pub(super) fn encode_component(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_CHARACTERS).to_string()
}

/// Encodes `parameters` as a query string or a form body.
pub(super) fn encode_parameters<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    Vec::from_iter(parameters.into_iter().map(|(name, value)| format!("{name}={}", encode_component(value)))).join("&")
}

/// Starts a POST request whose body is a form.
pub(super) fn build_form_request(url: &Uri) -> request::Builder {
    request::Request::post(url).header("Content-Type", "application/x-www-form-urlencoded")
}

/// Sends `request`, and returns the response whatever its status.
pub(super) fn send_request(
    request: request::Builder,
    body: impl ureq::AsSendBody,
    roots: &TrustedRoots,
) -> Result<Response, String> {
    send_with_timeout(request, body, roots, REQUEST_TIMEOUT)
}

fn send_with_timeout(
    request: request::Builder,
    body: impl ureq::AsSendBody,
    roots: &TrustedRoots,
    timeout: Duration,
) -> Result<Response, String> {
    let request = request.body(body).map_err(|_| "a request header has an invalid character")?;
    // A proxy could read the secrets in a plaintext request.
    let proxy = ureq::Proxy::try_from_env().filter(|_| request.uri().scheme_str() == Some("https"));
    // OpenSSL verifies the brokers too, so a CA bundle that is valid for one is valid for both.
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots.load_certificates());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy)
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
    let exchange = || {
        let mut response = config.build().new_agent().run(request)?;
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
        Ok(Response { status: response.status(), body: String::from_utf8_lossy(&body).into_owned() })
    };
    exchange().map_err(|error| match error {
        ureq::Error::Timeout(_) => format!("no complete response within {timeout:?}"),
        ureq::Error::BodyExceedsLimit(_) => format!("the response is larger than {MAX_RESPONSE_BYTES} bytes"),
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::NativeTls(error) => format!("the TLS handshake failed: {error}"),
        ureq::Error::HostNotFound => "the host name can't be resolved".to_owned(),
        ureq::Error::ConnectionFailed => "the connection failed".to_owned(),
        ureq::Error::ConnectProxyFailed(_) => "the proxy refused the connection".to_owned(),
        // The other errors can quote the response.
        _ => "the response is not valid HTTP".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::mock_server::MockServer;

    #[test]
    fn request_to_a_server_that_never_responds_times_out() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let request = request::Request::get(format!("http://{}", listener.local_addr().unwrap()));
        let result = send_with_timeout(request, (), &TrustedRoots::SYSTEM, Duration::from_millis(50));
        assert_eq!(result.err().unwrap(), "no complete response within 50ms");
    }

    #[test]
    fn oversized_response_is_rejected() {
        let server = MockServer::start(|_| (200, "a".repeat(300_000)));
        let result = send_request(request::Request::get(server.url()), (), &TrustedRoots::SYSTEM);
        assert_eq!(result.err().unwrap(), "the response is larger than 262144 bytes");
    }

    #[test]
    fn redirect_is_not_followed() {
        let server = MockServer::start(|_| (302, String::new()));
        let response = send_request(request::Request::get(server.url()), (), &TrustedRoots::SYSTEM).unwrap();
        assert_eq!((response.status.as_u16(), server.list_requests().len()), (302, 1));
    }
}
