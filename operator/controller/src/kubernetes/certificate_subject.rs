//! The principal name that a broker derives from a client certificate.
//!
//! It is the result of Java's `X500Principal.getName()`, which follows RFC 2253 and escapes more than that requires.

use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

/// The attribute types that RFC 2253 has a keyword for. Any other is printed as its OID.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// Returns the subject of the first certificate in the PEM `bundle`, or `None` if there is no valid one.
pub fn parse_subject_name(bundle: &str) -> Option<String> {
    let block = pem::parse_many(bundle).ok()?.into_iter().find(|block| block.tag() == "CERTIFICATE")?;
    let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
    Some(format_name(certificate.subject()))
}

fn format_name(name: &X509Name<'_>) -> String {
    let mut relative_names =
        Vec::from_iter(name.iter().map(|attributes| Vec::from_iter(attributes.iter().map(format_attribute)).join("+")));
    relative_names.reverse();
    relative_names.join(",")
}

fn format_attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (oid, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.into_iter().find(|(known_oid, _)| *known_oid == oid).map(|(_, keyword)| keyword);
    match keyword.zip(decode_string(value)) {
        Some((keyword, text)) => format!("{keyword}={}", escape_value(&text)),
        None => {
            let hex: String = value.to_der_vec().unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{}=#{hex}", keyword.unwrap_or(&oid))
        }
    }
}

/// Returns `None` for a type that Java prints in hexadecimal.
fn decode_string(value: &Any<'_>) -> Option<String> {
    let bytes = value.as_bytes();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let code_units = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes));
            Some(String::from_utf16_lossy(&code_units))
        }
        _ => None,
    }
}

fn escape_value(text: &str) -> String {
    const PADDING: [char; 2] = [' ', '\r'];
    let unpadded_range = text.len() - text.trim_start_matches(PADDING).len()..text.trim_end_matches(PADDING).len();
    let escape_character = |(index, character): (usize, char)| match character {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(character) || !unpadded_range.contains(&index) => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.char_indices().map(escape_character).collect()
}

#[cfg(test)]
mod tests {
    use x509_parser::prelude::FromDer;

    use super::*;

    /// Each expected value is the output of Java 25's `new X500Principal(der).getName()`.
    #[test]
    fn name_is_formatted_as_java_formats_it() {
        for (hex, expected) in [
            ("302431133011060355040a0c0a41636d652c20496e632e310d300b06035504030c0477656972", r"CN=weir,O=Acme\, Inc."),
            ("301e311c301a06035504030c13613d622b633c643e6523663b6722685c692f6a", r#"CN=a\=b\+c\<d\>e\#f\;g\"h\\i/j"#),
            ("30123110300e06035504030c0720206120622020", r"CN=\ \ a b\ \ "),
            ("30123110300e06035504030c07236100620a630d", "CN=\\#a\\00b\nc\\\r"),
            ("300d310b300906035504030c022020", r"CN=\ \ "),
            ("30163114300806035504030c01613008060355040b0c0162", "CN=a+OU=b"),
            (
                "3057310b3009060355040613024445310a300806035504080c0161310a300806035504070c0162310a30080603550409\
                 0c01633111300f060a0992268993f22c6401191601643111300f060a0992268993f22c6401010c0165",
                "UID=e,DC=d,STREET=c,L=b,ST=a,C=DE",
            ),
            (
                "30233114301206092a864886f70d01090116056140622e63310b3009060355040513023432",
                "2.5.4.5=#13023432,1.2.840.113549.1.9.1=#16056140622e63",
            ),
            ("30123110300e06035504030c074dc3bc6c6c6572", "CN=Müller"),
            ("3011310f300d060355040314064dfc6c6c6572", "CN=Müller"),
            ("30173115301306035504031e0c004d00fc006c006c00650072", "CN=Müller"),
            ("300f310d300b06035504031c0400000061", "CN=#1c0400000061"),
        ] {
            let parse_byte = |index| u8::from_str_radix(&hex[index..index + 2], 16).unwrap();
            let der = Vec::from_iter((0..hex.len()).step_by(2).map(parse_byte));
            assert_eq!(format_name(&X509Name::from_der(&der).unwrap().1), expected);
        }
    }
}
