//! Durations and sizes with units, such as `7d` and `1Gi`.
//!
//! Both types store the original string and parse it on use. An invalid value therefore causes a finding for that
//! field, and the rest of the object can still be deserialized.

use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Kafka's value for "no limit" in `retention.ms` and `retention.bytes`.
pub const FOREVER: i64 = -1;

/// Each unit's suffix and length in milliseconds, in descending order.
const DURATION_UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// An error from parsing a duration or a size. Its message says how to fix the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("`M` could mean minutes or months; write `m` for minutes, or a number of days such as `30d`")]
    AmbiguousMonth,
    #[error("write a number and a unit (ms, s, m, h, d, w or y), such as `90m` or `7d`")]
    InvalidDuration,
    #[error("write a number of bytes, or a size such as `512Ki` or `1Gi`")]
    InvalidSize,
}

/// An unparsed duration, such as `90m`, `7d`, `1h30m` or `forever`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub struct DurationString(pub String);

impl DurationString {
    /// Parses the duration into milliseconds, or [`FOREVER`].
    pub fn parse_millis(&self) -> Result<i64, QuantityError> {
        let text = self.0.trim();
        if text.eq_ignore_ascii_case("forever") {
            return Ok(FOREVER);
        }
        if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
            return Err(QuantityError::AmbiguousMonth);
        }
        // Parse each number with its unit separately, because humantime panics on some sums that overflow.
        let parts = text.as_bytes().chunk_by(|left, right| !left.is_ascii_alphabetic() || right.is_ascii_alphabetic());
        let mut durations =
            parts.map(|part| humantime::parse_duration(&str::from_utf8(part).ok()?.to_lowercase()).ok());
        let total =
            durations.try_fold(Duration::ZERO, |sum, duration| sum.checked_add(duration?)).filter(|_| !text.is_empty());
        total.and_then(|total| i64::try_from(total.as_millis()).ok()).ok_or(QuantityError::InvalidDuration)
    }

    /// Formats `millis` in the largest unit that divides it, which is the canonical form: 60000 is `1m`, not `60s`.
    pub fn from_millis(millis: i64) -> Self {
        Self(match DURATION_UNITS.iter().find(|(_, unit_millis)| millis % unit_millis == 0) {
            Some((suffix, unit_millis)) if millis > 0 => format!("{}{suffix}", millis / unit_millis),
            _ if millis == 0 => "0s".to_owned(),
            _ => "forever".to_owned(),
        })
    }
}

impl fmt::Display for DurationString {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// An unparsed size in bytes, such as `1048576`, `512Ki` or `1Gi`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    Bytes(i64),
    Text(String),
}

impl Size {
    /// Parses the size into bytes. A negative size is an error.
    pub fn parse_bytes(&self) -> Result<i64, QuantityError> {
        match self {
            Self::Bytes(bytes) => Some(*bytes).filter(|bytes| *bytes >= 0),
            Self::Text(text) => text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok()),
        }
        .ok_or(QuantityError::InvalidSize)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_duration(text: &str) -> Result<i64, QuantityError> {
        DurationString(text.into()).parse_millis()
    }

    #[test]
    fn equal_durations_have_one_canonical_form() {
        for (text, canonical) in [
            ("7d", "7d"),
            ("1w", "7d"),
            ("7 days", "7d"),
            ("7D", "7d"),
            (" 60s ", "1m"),
            ("1h30m", "90m"),
            ("1 hour 30 min", "90m"),
            ("1500ms", "1500ms"),
            ("0s", "0s"),
            ("Forever", "forever"),
        ] {
            assert_eq!(DurationString::from_millis(parse_duration(text).unwrap()).0, canonical, "{text}");
        }
    }

    #[test]
    fn ambiguous_and_invalid_durations_are_rejected() {
        assert_eq!(parse_duration("1M"), Err(QuantityError::AmbiguousMonth));
        for text in ["", "7", "-1d", "soon", "7 fortnights", "999999999999y", "18446744073709551615s 1000ms"] {
            assert_eq!(parse_duration(text), Err(QuantityError::InvalidDuration), "{text}");
        }
    }

    #[test]
    fn sizes_accept_decimal_and_binary_units() {
        for (text, bytes) in [("1Mi", 1 << 20), ("1MiB", 1 << 20), ("1M", 1_000_000), ("512", 512)] {
            assert_eq!(Size::Text(text.into()).parse_bytes(), Ok(bytes), "{text}");
        }
        assert_eq!(Size::Text("big".into()).parse_bytes(), Err(QuantityError::InvalidSize));
    }
}
