//! Parses the value of `sasl.jaas.config`: `<login module> <control flag> <option>=<value> ... ;`.

use std::collections::BTreeMap;

use regex::{Captures, regex};

use super::properties::{Property, Result};

pub struct JaasConfig<'a> {
    pub property: &'a Property,
    /// The login module's class name without its package.
    pub module: &'a str,
    pub options: BTreeMap<&'a str, String>,
}

pub fn parse_jaas_config(property: &Property) -> Result<JaasConfig<'_>> {
    let build_error = |reason: &str| {
        property.build_diagnostic(format!(
            "{reason}; expected `<login module> required <option>=\"<value>\" ...;`, with a backslash at the end of \
             each continued line"
        ))
    };
    // A comment, a quoted string, a word, or any other single character.
    let token_pattern = regex!(r#"(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s=;"']+|\S"#);
    let tokens = token_pattern.find_iter(&property.value).map(|token| token.as_str());
    let tokens = Vec::from_iter(tokens.filter(|token| !token.starts_with("//") && !token.starts_with("/*")));
    if tokens.iter().any(|token| matches!(*token, "\"" | "'")) {
        return Err(build_error("has an unclosed quote"));
    }
    let [class_name, control_flag, option_tokens @ .., ";"] = tokens.as_slice() else {
        return Err(build_error("is incomplete or doesn't end with a semicolon"));
    };
    if option_tokens.contains(&";") {
        return Err(build_error("has more than one login module"));
    }
    if !["required", "requisite", "sufficient", "optional"].iter().any(|flag| flag.eq_ignore_ascii_case(control_flag)) {
        return Err(build_error("has no control flag after the login module"));
    }
    let options = option_tokens.chunks(3).map(|option| match option {
        [name, "=", value] if *value != "=" => Ok((*name, unquote_value(value))),
        _ => Err(build_error("has an option that is not name=value")),
    });
    Ok(JaasConfig { property, module: strip_package(class_name), options: options.collect::<Result<_>>()? })
}

/// Returns the simple name of a Java class, which is the same in a shaded JAR.
pub fn strip_package(class_name: &str) -> &str {
    class_name.rsplit_once('.').map_or(class_name, |(_, simple_name)| simple_name)
}

/// Applies the escapes of `java.io.StreamTokenizer`, which Kafka parses the value with.
fn unquote_value(token: &str) -> String {
    if !token.starts_with(['"', '\'']) {
        return token.to_owned();
    }
    let unescape = |captures: &Captures| match &captures[1] {
        "a" => "\x07".to_owned(),
        "b" => "\x08".to_owned(),
        "f" => "\x0c".to_owned(),
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "t" => "\t".to_owned(),
        "v" => "\x0b".to_owned(),
        other => u8::from_str_radix(other, 8).map_or_else(|_| other.to_owned(), |code| char::from(code).to_string()),
    };
    regex!(r"(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)").replace_all(&token[1..token.len() - 1], unescape).into_owned()
}
