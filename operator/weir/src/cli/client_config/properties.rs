//! The parsed properties of a client config file, and the diagnostics that refer to their lines.

use std::fmt::Display;

use weir_core::domain::text::escape_text;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// An error or a warning about a client config file.
#[derive(Debug)]
pub struct Diagnostic {
    /// `None` if the message is about the whole file.
    pub line_number: Option<usize>,
    pub message: String,
}

impl Diagnostic {
    pub fn at_line(line_number: usize, message: impl Into<String>) -> Self {
        Self { line_number: Some(line_number), message: message.into() }
    }

    pub fn for_file(message: impl Into<String>) -> Self {
        Self { line_number: None, message: message.into() }
    }

    pub fn format_message(&self, file_name: &str) -> String {
        let location = self.line_number.map(|line_number| format!(":{line_number}")).unwrap_or_default();
        format!("{file_name}{location}: {}", escape_text(&self.message))
    }
}

/// One key and its value. It doesn't implement `Debug`, because the value may be a secret.
pub struct Property {
    pub key: String,
    pub value: String,
    /// The line that the key is on, starting at 1.
    pub line_number: usize,
}

impl Property {
    /// Builds a diagnostic whose message is the key followed by `predicate`.
    pub fn build_diagnostic(&self, predicate: impl Display) -> Diagnostic {
        Diagnostic::at_line(self.line_number, format!("{} {predicate}", self.key))
    }

    /// Returns the item of `choices` that equals the value, ignoring case.
    pub fn parse_choice(&self, choices: &[&'static str]) -> Result<&'static str> {
        let choice = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(&self.value));
        let quote_hint = if self.value.starts_with(['"', '\'']) { ", without quotes" } else { "" };
        choice.ok_or_else(|| self.build_diagnostic(format!("must be one of {}{quote_hint}", choices.join(", "))))
    }

    /// The items of a value that is separated by commas or whitespace.
    pub fn split_list(&self) -> impl Iterator<Item = &str> {
        self.value.split([',', ' ', '\t']).filter(|item| !item.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileFormat {
    /// A backslash starts an escape sequence or continues the line.
    Java,
    /// A backslash is an ordinary character.
    Kcat,
}

pub struct Properties {
    pub format: FileFormat,
    /// In file order, with duplicate keys.
    pub entries: Vec<Property>,
}

impl Properties {
    /// Returns the last property that has one of the synonyms in `keys`, even if its value is empty.
    pub fn find_last(&self, keys: &[&str]) -> Option<&Property> {
        self.entries.iter().rfind(|property| keys.contains(&property.key.as_str()))
    }

    /// Like [`Self::find_last`], but an empty value counts as unset.
    pub fn get_any(&self, keys: &[&str]) -> Option<&Property> {
        self.find_last(keys).filter(|property| !property.value.is_empty())
    }

    pub fn get(&self, key: &str) -> Option<&Property> {
        self.get_any(&[key])
    }

    pub fn get_value(&self, key: &str) -> Option<&str> {
        self.get(key).map(|property| property.value.as_str())
    }

    /// The properties that have a value and that no later line overrides.
    pub fn iter_effective(&self) -> impl Iterator<Item = &Property> {
        let mut keys = std::collections::HashSet::new();
        let last_entries = Vec::from_iter(self.entries.iter().rev().filter(|property| keys.insert(&property.key)));
        last_entries.into_iter().rev().filter(|property| !property.value.is_empty())
    }
}
