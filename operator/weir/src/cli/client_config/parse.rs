//! Parses the bytes of a client config file into properties, and detects whether its backslashes are escapes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};
use regex::{Captures, regex};

use super::keys::{self, Client};
use super::properties::{Diagnostic, FileFormat, Properties, Property, Result};

/// A file has kcat's format unless one of its lines is valid only for the Java client.
pub fn parse_properties(bytes: &[u8]) -> Result<Properties> {
    let text = decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n");
    // Kafka trims every value, and whitespace after a backslash would hide a line continuation.
    let lines = Vec::from_iter(text.lines().map(str::trim));
    if text.contains('\0') {
        return Err(Diagnostic::for_file("the file is binary, or UTF-16 without a byte order mark; save it as UTF-8"));
    }
    let Some(java_line_index) = lines.iter().position(|line| is_java_only_line(line)) else {
        let entries = lines.iter().zip(1..).filter(|(line, _)| !line.starts_with('#'));
        let entries = entries.filter_map(|(line, line_number)| {
            line.split_once('=').map(|(key, value)| build_property(key, value, line_number))
        });
        return Ok(Properties { format: FileFormat::Kcat, entries: entries.collect() });
    };
    let properties = Properties { format: FileFormat::Java, entries: parse_java_entries(&lines)? };
    check_ambiguous_backslashes(&properties, &lines, java_line_index + 1)?;
    Ok(properties)
}

/// Without a byte order mark, a line that is not UTF-8 is Latin-1, the encoding that Java specifies for the format.
fn decode_text(bytes: &[u8]) -> String {
    if Encoding::for_bom(bytes).is_some() {
        return UTF_8.decode(bytes).0.into_owned();
    }
    let decode_line =
        |line| str::from_utf8(line).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(line).0, Cow::Borrowed);
    bytes.split_inclusive(|byte| *byte == b'\n').map(decode_line).collect()
}

fn build_property(key: &str, value: &str, line_number: usize) -> Property {
    Property { key: key.trim().to_owned(), value: value.trim().to_owned(), line_number }
}

fn is_java_only_line(line: &str) -> bool {
    if line.is_empty() || line.starts_with('#') {
        return false;
    }
    let Some(captures) = regex!(r"^([\w.-]+)\s*=(.*)$").captures(line) else { return true };
    let (_, [key, value]) = captures.extract();
    keys::find_client(key) == Some(Client::Java)
        || key.ends_with("serializer")
        || value.contains('\\') && !keys::allows_backslash(key)
}

fn parse_java_entries(lines: &[&str]) -> Result<Vec<Property>> {
    // The parser drops a continued last line unless a line break follows it.
    let text = decode_surrogate_pairs(&(lines.join("\n") + "\n"));
    let mut entries = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let line_number =
            parsed.as_ref().map_or_else(|error| error.line_number().unwrap_or(1), |line| line.line_number());
        let line = lines.get(line_number - 1).copied().unwrap_or_default();
        // The parser also unescapes comments, where a Windows path is an invalid escape.
        if line.starts_with(['#', '!']) {
            continue;
        }
        let build_error = |message: &str| Diagnostic::at_line(line_number, message);
        let parsed = parsed.map_err(|_| build_error(r"invalid \uXXXX escape; write a literal backslash as \\"))?;
        let LineContent::KVPair(key, value) = parsed.consume_content() else { continue };
        if value.contains('\0') {
            return Err(build_error("the value contains a NUL character; remove it"));
        }
        if value.is_empty() && !line.contains(['=', ':']) && keys::find_client(&key).is_none() {
            return Err(build_error("expected key=value; to continue a value, end the previous line with a backslash"));
        }
        entries.push(build_property(&key, &value, line_number));
    }
    Ok(entries)
}

/// Java escapes a character above U+FFFF as two `\uXXXX` sequences, which the parser rejects.
fn decode_surrogate_pairs(text: &str) -> String {
    let decode_pair = |captures: &Captures| {
        let code_units = [1, 2].map(|index| u16::from_str_radix(captures.get(index)?.as_str(), 16).ok());
        let [Some(high), Some(low)] = code_units else { return captures[0].to_owned() };
        String::from_utf16_lossy(&[high, low])
    };
    regex!(r"\\\\|\\u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})")
        .replace_all(text, decode_pair)
        .into_owned()
}

/// In a file with lines of both formats, a backslash in a credential or a path has two possible meanings.
fn check_ambiguous_backslashes(properties: &Properties, lines: &[&str], java_line_number: usize) -> Result<()> {
    let has_client = |property: &Property, client| keys::find_client(&property.key) == Some(client);
    let Some(kcat_property) = properties.entries.iter().find(|property| has_client(property, Client::Librdkafka))
    else {
        return Ok(());
    };
    let ambiguous_property = properties.entries.iter().find(|property| {
        (has_client(property, Client::Librdkafka) || has_client(property, Client::Both))
            && keys::allows_backslash(&property.key)
            && lines[property.line_number - 1].contains('\\')
    });
    ambiguous_property.map_or(Ok(()), |property| {
        Err(property.build_diagnostic(format!(
            "has an ambiguous backslash: it is an escape in a Java file and a literal character in a kcat file, and \
             this file has both a Java-only line (line {java_line_number}) and a librdkafka-only key (line {}); \
             use one format",
            kcat_property.line_number
        )))
    })
}
