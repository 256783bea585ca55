//! Detects the changes of a topic config that can remove or hide records.

use std::fmt;

use weir_crds::DurationString;

use super::{
    CLEANUP_POLICY, LossRisk, RETENTION_BYTES, RETENTION_MS, find_definition, is_same_value, normalize_limit,
    parse_list,
};

/// A change of a topic config that can lose records. Its `Display` is the confirmation token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossyConfigChange<'a> {
    pub key: &'a str,
    pub from: &'a str,
    pub to: &'a str,
}

impl<'a> LossyConfigChange<'a> {
    /// The change of `key` to the value `to`, if it can lose records. If several of `current_values` qualify, the
    /// change is from the one that retains most.
    pub fn find(
        key: &'a str,
        current_values: impl IntoIterator<Item = &'a str>,
        to: &'a str,
        is_compacted: bool,
    ) -> Option<Self> {
        let mut other_values = current_values.into_iter().filter(|from| !is_same_value(key, from, to));
        let from = match find_definition(key)?.loss_risk {
            LossRisk::IfChanged => other_values.next(),
            LossRisk::IfSetTo(lossy_value) => other_values.next().filter(|_| is_same_value(key, to, lossy_value)),
            LossRisk::IfLoweredAndCompacted if !is_compacted => None,
            LossRisk::IfLowered | LossRisk::IfLoweredAndCompacted => other_values
                .filter(|from| parse_limit(from) > parse_limit(to))
                .reduce(|left, right| if parse_limit(right) > parse_limit(left) { right } else { left }),
            LossRisk::Never => None,
        }?;
        Some(Self { key, from, to })
    }
}

/// Parses an integer or a ratio into a value that orders it by how much it retains.
fn parse_limit(value: &str) -> Option<(i64, f64)> {
    match value.parse() {
        Ok(limit) => Some((normalize_limit(limit), 0.0)),
        Err(_) => value.parse().ok().map(|ratio: f64| (ratio.trunc() as i64, ratio.fract())),
    }
}

impl fmt::Display for LossyConfigChange<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, from, to } = *self;
        match (key, from.parse(), to.parse()) {
            (RETENTION_MS, Ok(from), Ok(to)) => {
                let [from, to] = [from, to].map(DurationString::from_millis);
                write!(formatter, "retention:{from}->{to}")
            }
            (RETENTION_BYTES, Ok(..0), _) => write!(formatter, "{key}:unlimited->{to}"),
            (CLEANUP_POLICY, ..) => {
                // Tokens are comma-separated, so the policies are joined with `+`.
                let [from, to] = [from, to].map(|policy| Vec::from_iter(parse_list(policy)).join("+"));
                write!(formatter, "cleanup:{from}->{to}")
            }
            _ => write!(formatter, "{key}:{from}->{to}"),
        }
    }
}
