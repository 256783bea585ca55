//! Validates and issues the webhook's self-signed serving certificate.
//!
//! Each certificate has its own CA, whose private key is discarded. The CA bundle also holds the previous CA, so a
//! replica that still serves the previous certificate stays trusted.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

const LIFETIME: Duration = Duration::from_secs(90 * 86_400);
const RENEW_BEFORE: Duration = Duration::from_secs(30 * 86_400);
/// The API server's clock may be behind this process's clock by this much.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(3_600);

/// The data of a TLS Secret: `tls.crt`, `tls.key` and `ca.crt`.
pub type TlsSecretData = BTreeMap<String, ByteString>;

/// Whether the certificate in `data` matches its CA and key, covers all `hostnames`, and is not due for renewal.
pub fn is_certificate_valid(data: &TlsSecretData, hostnames: &[String], now: SystemTime) -> bool {
    let validate = || {
        let (_, pem) = parse_x509_pem(&data.get("tls.crt")?.0).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let (_, ca) = parse_x509_pem(&data.get("ca.crt")?.0).ok()?;
        let key = KeyPair::from_pem(std::str::from_utf8(&data.get("tls.key")?.0).ok()?).ok()?;
        let alternative_names = &certificate.subject_alternative_name().ok()??.value.general_names;
        let covers_hostname = |hostname: &String| match hostname.parse::<std::net::IpAddr>() {
            Ok(std::net::IpAddr::V4(address)) => alternative_names.contains(&GeneralName::IPAddress(&address.octets())),
            Ok(std::net::IpAddr::V6(address)) => alternative_names.contains(&GeneralName::IPAddress(&address.octets())),
            Err(_) => alternative_names.contains(&GeneralName::DNSName(hostname)),
        };
        let matches_ca_and_key = certificate.issuer() == ca.parse_x509().ok()?.subject()
            && key.public_key_raw() == &*certificate.public_key().subject_public_key.data;
        Some(
            matches_ca_and_key
                && hostnames.iter().all(covers_hostname)
                && now + RENEW_BEFORE < SystemTime::from(certificate.validity().not_after.to_datetime()),
        )
    };
    validate().unwrap_or(false)
}

/// Issues a certificate for `hostnames`. `ca_bundle` is what the API server currently trusts; its first CA is kept.
pub fn issue_certificate(
    hostnames: &[String],
    ca_bundle: &[u8],
    now: SystemTime,
) -> Result<TlsSecretData, rcgen::Error> {
    let build_params = |hostnames: &[String], subject: String| {
        let mut params = CertificateParams::new(hostnames)?;
        params.distinguished_name.push(DnType::CommonName, subject);
        (params.not_before, params.not_after) = ((now - MAX_CLOCK_SKEW).into(), (now + LIFETIME).into());
        Ok::<_, rcgen::Error>(params)
    };
    let mut ca = build_params(&[], format!("weir webhook CA {:08x}", rand::random::<u32>()))?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let (mut serving_params, key) = (build_params(hostnames, "weir webhook".to_owned())?, KeyPair::generate()?);
    serving_params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    let previous_ca = parse_x509_pem(ca_bundle).map_or(&[][..], |(rest, _)| &ca_bundle[..ca_bundle.len() - rest.len()]);
    let data = [
        ("tls.crt", serving_params.signed_by(&key, &ca)?.pem().into_bytes()),
        ("tls.key", key.serialize_pem().into_bytes()),
        ("ca.crt", [ca.pem().as_bytes(), previous_ca].concat()),
    ];
    Ok(data.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    #[test]
    fn certificate_is_renewed_30_days_before_expiry_or_for_a_new_hostname() {
        let (now, hostnames) = (SystemTime::now(), ["weir-webhook.weir.svc".to_owned(), "127.0.0.1".to_owned()]);
        let data = issue_certificate(&hostnames, &[], now).unwrap();
        assert!(is_certificate_valid(&data, &hostnames, now + 59 * DAY));
        assert!(!is_certificate_valid(&data, &hostnames, now + 61 * DAY));
        assert!(!is_certificate_valid(&data, &["other.weir.svc".to_owned()], now));
        assert!(!is_certificate_valid(&TlsSecretData::new(), &hostnames, now));
    }

    #[test]
    fn ca_bundle_keeps_only_the_current_and_previous_ca() {
        let renew = |ca_bundle: &[u8]| {
            issue_certificate(&["weir".to_owned()], ca_bundle, SystemTime::now()).unwrap().remove("ca.crt").unwrap().0
        };
        let first = renew(&[]);
        let second = renew(&first);
        let third = renew(&second);
        assert!(second.ends_with(&first));
        assert_eq!(String::from_utf8(third.clone()).unwrap().matches("BEGIN CERTIFICATE").count(), 2);
        assert!(!third.ends_with(&first));
    }
}
