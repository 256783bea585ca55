//! Table tests from the bytes of a client config file to librdkafka properties or an error message.

use std::collections::BTreeMap;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::symm::Cipher;
use openssl::x509::X509;

use super::parse::parse_properties;
use super::translate::{Environment, Translation, translate_properties};

const SASL_PREFIX: &str = "bootstrap.servers=kafka:9093\nsecurity.protocol=SASL_SSL\n";
const TLS_PREFIX: &str = "bootstrap.servers=kafka:9093\nsecurity.protocol=SSL\n";

/// Pairs of path and content.
type Files<'a> = &'a [(&'a str, &'a [u8])];

fn translate_file(bytes: impl AsRef<[u8]>, files: Files, aws_region: Option<&str>) -> Result<Translation, String> {
    let files = BTreeMap::from_iter(files.iter().copied());
    let environment = Environment {
        aws_region,
        path_exists: &|path| files.contains_key(path),
        read_file: &|path| Ok(files[path].to_vec()),
    };
    parse_properties(bytes.as_ref())
        .and_then(|properties| translate_properties(&properties, &environment))
        .map_err(|error| error.format_message("file"))
}

/// Asserts that the properties other than `bootstrap.servers` and `security.protocol` are exactly `expected`.
#[track_caller]
fn assert_translation(text: &str, files: Files, expected: &[(&str, &str)]) {
    let translation = translate_file(text, files, None).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let mut actual = BTreeMap::from_iter(translation.properties.iter().map(|(key, value)| (*key, value.as_str())));
    actual.retain(|key, _| !matches!(*key, "bootstrap.servers" | "security.protocol"));
    assert_eq!(actual, BTreeMap::from_iter(expected.iter().copied()), "{text}");
}

/// Asserts that the error starts with `expected` and doesn't contain the secret `hunter2`.
#[track_caller]
fn assert_error(text: &str, files: Files, expected: &str) {
    let error = translate_file(text, files, None).err().unwrap_or_else(|| panic!("no error for\n{text}"));
    assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}\nexpected: {expected}");
}

#[test]
fn kcat_password_is_literal() {
    for password in [r"a\b", r"a\\b", r"a\u00e4", r"a\user", r"end\", "a=b:c #d", "\"a\"", "pässwörd🔑", "${env:A}"]
    {
        let text = format!(
            "# C:\\users\n{SASL_PREFIX}sasl.mechanisms=PLAIN\nsasl.password = {password} \nsasl.username=DOMAIN\\name\n\
             schema.registry.url=https://registry\nkcat.exit=true\ntopic.acks=all\n"
        );
        let expected = [("sasl.mechanism", "PLAIN"), ("sasl.username", r"DOMAIN\name"), ("sasl.password", password)];
        assert_translation(&text, &[], &expected);
    }
}

#[test]
fn kcat_connection_properties_are_copied() {
    let expected = [
        ("broker.address.family", "v4"),
        ("client.id", "laptop"),
        ("debug", "security"),
        ("enable.ssl.certificate.verification", "false"),
        ("fetch.max.bytes", "1000000"),
        ("receive.message.max.bytes", "2000000"),
        ("socket.timeout.ms", "5000"),
        ("ssl.ca.location", "probe"),
        ("ssl.certificate.location", "tls.crt"),
        ("ssl.cipher.suites", "HIGH:!aNULL"),
        ("ssl.endpoint.identification.algorithm", "none"),
        ("ssl.key.location", "tls.key"),
        ("ssl.key.password", r"a\b"),
    ];
    let lines = String::from_iter(expected.map(|(key, value)| format!("{key}={value}\n")));
    let text = format!("metadata.broker.list=kafka:9093\nsecurity.protocol=ssl\nacks=0\ngroup.id=a\n{lines}");
    assert_translation(&text, &[("tls.crt", b""), ("tls.key", b"")], &expected);
}

#[test]
fn encodings_and_java_syntax_give_the_same_properties() {
    let text = "# C:\\users\nbootstrap.servers=a:1,b:2\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n\
                sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n    \
                username=\"alice\" \\\n    password=\"pä ss\";\n";
    let code_units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let variants: [Vec<u8>; _] = [
        text.into(),
        format!("\u{feff}{text}").into(),
        code_units().flat_map(u16::to_le_bytes).collect(),
        code_units().flat_map(u16::to_be_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(text).0.into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n").into(),
        text.trim_end().into(),
        format!("{}\\", text.trim_end()).into(),
        text.replacen('=', ": ", 4).into(),
        text.replacen('=', " ", 4).into(),
        text.replace('#', "!").into(),
        text.replace('ä', r"\u00e4").into(),
        text.replace("a:1,b:2", r"a\:1,b\:2").into(),
        text.replace("a:1,b:2", "SASL_SSL://a:1, \\\n  SASL_SSL://b:2").into(),
        format!("sasl.mechanism=GSSAPI\n{text}").into(),
        format!(
            "{text}key.serializer=a.B\nschema.registry.ssl.truststore.location=missing\nconnections.max.idle.ms=-1\n\
             basic.auth.user.info=${{env:USER_INFO}}\nssl.enabled.protocols=TLSv1.2,TLSv1.3\nssl.protocol=TLSv1.3\n\
             sasl.kerberos.service.name=kafka\nssl.truststore.location=\n"
        )
        .into(),
    ];
    let expected = [
        ("bootstrap.servers", "a:1,b:2"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.password", "pä ss"),
        ("sasl.username", "alice"),
        ("security.protocol", "sasl_ssl"),
    ];
    let expected = BTreeMap::from(expected.map(|(key, value)| (key, value.to_owned())));
    for (index, bytes) in variants.iter().enumerate() {
        let result = translate_file(bytes, &[], None).map(|result| (result.properties, result.warnings.len()));
        assert_eq!(result, Ok((expected.clone(), 0)), "variant {index}");
    }
}

#[test]
fn jaas_values_are_unescaped_as_by_the_java_client() {
    for (written, password) in [
        ("'a\"b;c=d'", "a\"b;c=d"),
        (r#""a\\"b""#, "a\"b"),
        (r#""a\\\\b""#, r"a\b"),
        (r#""\\101\\t""#, "A\t"),
        (r#""\uD83D\uDD11""#, "🔑"),
        ("\"a//b/*c*/\" /* comment */", "a//b/*c*/"),
        ("unquoted-word_1", "unquoted-word_1"),
    ] {
        let text = format!(
            "{SASL_PREFIX}sasl.mechanism=SCRAM-SHA-512\n\
             sasl.jaas.config=a.ScramLoginModule Required username = alice password={written} ;"
        );
        let expected = [("sasl.mechanism", "SCRAM-SHA-512"), ("sasl.username", "alice"), ("sasl.password", password)];
        assert_translation(&text, &[], &expected);
    }
}

#[test]
fn oauth_logins_are_translated() {
    let prefix = format!("{SASL_PREFIX}sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=");
    let expected = [
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.oauthbearer.method", "oidc"),
        ("sasl.oauthbearer.token.endpoint.url", "https://issuer/token"),
        ("sasl.oauthbearer.client.id", "id"),
        ("sasl.oauthbearer.client.secret", "secret"),
        ("sasl.oauthbearer.scope", "a b"),
    ];
    for lines in [
        "sasl.login.callback.handler.class=a.secured.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config=a.OAuthBearerLoginModule required clientId='id' clientSecret='secret' scope='a b';",
        "sasl.jaas.config=a.OAuthBearerLoginModule required clientId='overridden';\nsasl.oauthbearer.scope=a b\n\
         sasl.oauthbearer.client.credentials.client.id=id\nsasl.oauthbearer.client.credentials.client.secret=secret",
        "sasl.oauthbearer.method=OIDC\nsasl.oauthbearer.scope=a b\n\
         sasl.oauthbearer.client.id=id\nsasl.oauthbearer.client.secret=secret",
    ] {
        assert_translation(&format!("{prefix}https://issuer/token\n{lines}"), &[], &expected);
    }
    let text = format!(
        "{prefix}http://issuer\nhttps.ca.location=ca.pem\n\
         sasl.jaas.config=OAuthBearerLoginModule required clientId=a clientSecret=b;"
    );
    let translation = translate_file(text, &[], None).unwrap();
    assert_eq!(translation.properties["https.ca.location"], "ca.pem");
    assert!(translation.warnings[0].message.contains("cleartext"));
    for url in ["file:///run/token", "file:/run/token"] {
        let expected = [expected[0], expected[1], (expected[2].0, "file:///run/token")];
        assert_translation(
            &format!("{prefix}{url}\nsasl.jaas.config=a.OAuthBearerLoginModule required;"),
            &[],
            &expected,
        );
    }
}

#[test]
fn msk_region_comes_from_the_host_name_and_then_from_the_environment() {
    let logins = [
        "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;\n\
         sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
        "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=a.OAuthBearerLoginModule required;\n\
         sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
    ];
    for (host, region) in [
        ("b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com", "eu-west-1"),
        ("b-1.us-east-1-copy.abc123.c2.kafka.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("boot-abc.c1.kafka-serverless.ap-southeast-2.amazonaws.com", "ap-southeast-2"),
        ("b-2.a.b.c3.kafka.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("msk-prod-1.example.com", "sa-east-1"),
    ] {
        for login in logins {
            let text = format!("bootstrap.servers={host}:9098\nsecurity.protocol=SASL_SSL\n{login}");
            let properties = translate_file(text, &[], Some("sa-east-1")).unwrap().properties;
            assert_eq!([&properties["sasl.mechanism"], &properties["sasl.aws.region"]], ["AWS_MSK_IAM", region]);
        }
    }
}

#[test]
fn errors_name_the_key_and_line_but_not_the_value() {
    let plain = "sasl.mechanism=PLAIN\nsasl.jaas.config=a.PlainLoginModule";
    let oauth = "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=";
    #[rustfmt::skip]
    let cases: [(&str, &str); _] = [
        ("", "2: security.protocol needs sasl.mechanism"),
        ("security.protocol=hunter2", "3: security.protocol must be one of"),
        ("security.protocol='SSL'", "3: security.protocol must be one of plaintext, ssl, sasl_plaintext, sasl_ssl, without quotes"),
        ("sasl.mechanism=GSSAPI", "3: sasl.mechanism selects Kerberos"),
        ("sasl.mechanism=hunter2", "3: sasl.mechanism must be one of"),
        ("sasl.mechanism=PLAIN\nsasl.password=hunter2", "3: sasl.mechanism needs sasl.username"),
        ("sasl.mechanism=AWS_MSK_IAM", "3: sasl.mechanism needs an AWS region"),
        ("sasl.mechanism=OAUTHBEARER", "3: sasl.mechanism needs sasl.oauthbearer.token.endpoint.url"),
        ("sasl.pasword=hunter2", "3: sasl.pasword is not a known connection property; did you mean sasl.password?"),
        ("SASL_PASSWORD=hunter2", "3: SASL_PASSWORD is not a known connection property; did you mean sasl.password?"),
        ("secuirty.protocol=SSL", "3: secuirty.protocol is not a known connection property"),
        ("ssl.trustore.location=hunter2", "3: ssl.trustore.location is not a known connection property"),
        ("sasl.passwordhunter2==", "3: unknown security property"),
        ("hunter2", "3: expected key=value"),
        ("ssl.engine.factory.class=hunter2", "3: ssl.engine.factory.class is not supported"),
        ("ssl.truststore.password=\\uhunter2", "3: invalid \\uXXXX escape"),
        ("ssl.truststore.password=hunter2\\u0000", "3: the value contains a NUL"),
        ("sasl.password=hunter2\\a\nssl.truststore.type=PEM", "3: sasl.password has an ambiguous backslash"),
        ("sasl.password: hunter2\\a", "3: sasl.password has an ambiguous backslash"),
        ("config.providers=vault\nssl.key.password=${vault:hunter2}", "4: ssl.key.password refers to a config provider"),
        (&format!("{plain} required password='${{env:hunter2}}';"), "4: sasl.jaas.config refers to a config provider"),
        (&format!("{plain} required password='hunter2';"), "4: sasl.jaas.config needs the option username"),
        (&format!("{plain} required\npassword='hunter2';"), "4: sasl.jaas.config is incomplete"),
        (&format!("{plain} required password='hunter2;"), "4: sasl.jaas.config has an unclosed quote"),
        (&format!("{plain} required hunter2;"), "4: sasl.jaas.config has an option that is not name=value"),
        (&format!("{plain} password=hunter2;"), "4: sasl.jaas.config has no control flag"),
        (&format!("{plain} required; a.B required;"), "4: sasl.jaas.config has more than one login module"),
        (&format!("{plain}2 required password=hunter2;"), "4: sasl.jaas.config has a login module that doesn't match"),
        (&format!("{plain} required tokenauth=true;"), "4: sasl.jaas.config has the option tokenauth"),
        (&format!("{plain} required;\nsasl.login.callback.handler.class=hunter2"), "5: sasl.login.callback.handler.class names"),
        (&format!("{oauth}issuer/hunter2"), "4: sasl.oauthbearer.token.endpoint.url must start with https://"),
        (&format!("{oauth}https://issuer"), "3: sasl.mechanism needs sasl.oauthbearer.client.credentials.client.id"),
        (&format!("{oauth}https://issuer\nsasl.oauthbearer.extensions=a=hunter2"), "5: sasl.oauthbearer.extensions is not supported"),
    ];
    for (lines, expected) in cases {
        assert_error(&format!("{SASL_PREFIX}{lines}"), &[], &format!("file:{expected}"));
    }
    assert_error("security.protocol=SSL", &[], "file: add bootstrap.servers=host:port");
    assert_error("a\0=\0b\0", &[], "file: the file is binary");
}

#[test]
fn java_tls_options_are_translated_or_reported() {
    let key = "ssl.endpoint.identification.algorithm";
    for (suffix, expected) in [("=", "none"), ("", "none"), ("=HTTPS", "https")] {
        assert_translation(&format!("{TLS_PREFIX}{key}{suffix}"), &[], &[(key, expected)]);
    }
    let suites = "ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    let expected = [("ssl.cipher.suites", "ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-AES128-GCM-SHA256")];
    assert_translation(&format!("{TLS_PREFIX}{suites}"), &[], &expected);
    for (line, expected) in [
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "file:3: ssl.cipher.suites applies only"),
        ("ssl.enabled.protocols=TLSv1.3", "file:3: ssl.enabled.protocols has no effect"),
        ("sasl.jaas.config=a.PlainLoginModule required;", "file:3: sasl.jaas.config has no effect"),
        (
            "ssl.truststore.location=missing\nsecurity.protocol=PLAINTEXT",
            "file:3: ssl.truststore.location has no effect",
        ),
    ] {
        let warnings = translate_file(format!("{TLS_PREFIX}{line}"), &[], None).unwrap().warnings;
        assert!(
            matches!(&warnings[..], [warning] if warning.format_message("file").starts_with(expected)),
            "{warnings:?}"
        );
    }
}

struct TestIdentity {
    certificate: X509,
    key: PKey<Private>,
}

impl TestIdentity {
    fn new() -> Self {
        let generated = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
        Self {
            certificate: X509::from_der(generated.cert.der()).unwrap(),
            key: PKey::private_key_from_der(&generated.signing_key.serialize_der()).unwrap(),
        }
    }

    /// Returns the certificate, the key, and the key encrypted with `hunter2`.
    fn encode_pem(&self) -> [String; 3] {
        let encrypted_key = self.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"hunter2");
        [self.certificate.to_pem(), self.key.private_key_to_pem_pkcs8(), encrypted_key]
            .map(|bytes| String::from_utf8(bytes.unwrap()).unwrap())
    }

    fn encode_pkcs12(&self, password: &str) -> Vec<u8> {
        Pkcs12::builder().pkey(&self.key).cert(&self.certificate).build2(password).unwrap().to_der().unwrap()
    }
}

#[test]
fn stores_become_inline_pem() {
    let identity = TestIdentity::new();
    let [certificate, key, encrypted_key] = identity.encode_pem();
    let (pem_store, pkcs12_store) = (format!("{encrypted_key}{certificate}"), identity.encode_pkcs12(r"a\b"));
    let files: Files =
        &[("ca.pem", certificate.as_bytes()), ("store.pem", pem_store.as_bytes()), ("store.jks", &pkcs12_store)];
    let continue_lines = |text: &str| text.trim_end().replace('\n', " \\\n  ");
    for lines in [
        "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem".to_owned(),
        format!("ssl.truststore.certificates={}", certificate.replace('\n', "\\n")),
        format!("ssl.truststore.certificates={}", continue_lines(&certificate)),
        "ssl.truststore.type=JKS\nssl.truststore.location=store.jks\nssl.truststore.password=a\\\\b".to_owned(),
    ] {
        assert_translation(&format!("{TLS_PREFIX}{lines}"), files, &[("ssl.ca.pem", &certificate)]);
    }
    let chain_line = format!("ssl.keystore.certificate.chain={}", continue_lines(&certificate));
    for lines in [
        "ssl.keystore.type=PEM\nssl.keystore.location=store.pem\nssl.key.password=hunter2".to_owned(),
        format!("{chain_line}\nssl.keystore.key={}", continue_lines(&key)),
        format!("{chain_line}\nssl.keystore.key={}\nssl.key.password=hunter2", continue_lines(&encrypted_key)),
        "ssl.keystore.type=PKCS12\nssl.keystore.location=store.jks\nssl.keystore.password=a\\\\b".to_owned(),
        "ssl.keystore.location=store.jks\nssl.keystore.password=a\\b".to_owned(),
    ] {
        let expected = [("ssl.certificate.pem", certificate.as_str()), ("ssl.key.pem", &key)];
        assert_translation(&format!("{TLS_PREFIX}{lines}"), files, &expected);
    }
}

#[test]
fn unusable_stores_are_reported() {
    let identity = TestIdentity::new();
    let [certificate, _, encrypted_key] = identity.encode_pem();
    let files: Files = &[
        ("ca.pem", certificate.as_bytes()),
        ("key.pem", encrypted_key.as_bytes()),
        ("store.p12", &identity.encode_pkcs12("another")),
        ("store.jks", b"\xfe\xed\xfe\xed\0\0\0\x02"),
        ("empty", b""),
    ];
    #[rustfmt::skip]
    let cases = [
        ("ssl.ca.location=missing", "ssl.ca.location names a file that doesn't exist: `missing`"),
        ("ssl.key.location=-----BEGIN hunter2", "ssl.key.location names a file that doesn't exist"),
        ("ssl.truststore.location=missing", "ssl.truststore.location names a file that doesn't exist"),
        ("ssl.truststore.location=empty", "ssl.truststore.location names a file that is neither PEM nor PKCS12"),
        ("ssl.truststore.location=store.jks", "ssl.truststore.location names a JKS store, which weir can't read; convert it with `keytool"),
        ("ssl.truststore.certificates=hunter2", "ssl.truststore.certificates contains no certificate"),
        ("ssl.keystore.type=PKCS11\nssl.keystore.location=NONE", "ssl.keystore.type must be one of"),
        ("ssl.providers=default,hunter2", "ssl.providers supports only"),
        ("ssl.keystore.key=hunter2", "ssl.keystore.key needs ssl.keystore.certificate.chain"),
        ("ssl.keystore.location=ca.pem", "ssl.keystore.location contains no private key"),
        ("ssl.keystore.location=key.pem", "ssl.keystore.location can't be decrypted; check ssl.key.password"),
        ("ssl.keystore.location=store.p12\nssl.keystore.password=hunter2", "ssl.keystore.location can't be decrypted; check ssl.keystore.password"),
        ("ssl.keystore.location=store.p12\nssl.keystore.password=hunter2\\\\", "ssl.keystore.location can't be decrypted with ssl.keystore.password, whose backslashes are literal"),
    ];
    for (lines, expected) in cases {
        assert_error(&format!("{TLS_PREFIX}{lines}"), files, &format!("file:3: {expected}"));
    }
}
