//! The stored formats of the ledger and of the replay log, with their conversions to and from the domain types.
//!
//! Every key and enum value is spelled out here, so renaming a Rust item changes nothing that is stored. A value with a
//! key that this release doesn't know is rejected whole, because writing it back would drop that key.

mod acl;
mod credential;
mod deletion;
mod entry;
mod identity;
mod ownership;
mod replay;
mod topic;

pub use entry::is_ledger_metadata_key;
pub(crate) use ownership::encode_record;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::domain::Kind;
use crate::domain::crd_schema::find_unknown_field;

/// The version of a value that has only the keys of the first release.
const VERSION_1: u32 = 1;
/// The version of a value that has a later key. The first release ignores unknown keys, so only a higher version
/// prevents it from dropping them.
const VERSION_2: u32 = 2;
const LATEST_VERSION: u32 = VERSION_2;

/// Why a stored value can't be decoded. No variant quotes the value, which may be anything that a client has written.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("it isn't a JSON value in the ledger's format")]
    Malformed,
    #[error("it has format version {0}, and this release reads up to version {LATEST_VERSION}")]
    UnsupportedVersion(u32),
    #[error("it has a kind, a key or a value that this release doesn't support")]
    UnsupportedContent,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        if error.classify() == Category::Data { Self::UnsupportedContent } else { Self::Malformed }
    }
}

fn decode_value<T: DeserializeOwned>(value: &[u8]) -> Result<T, DecodeError> {
    #[derive(Deserialize)]
    struct Envelope {
        version: u32,
    }
    let envelope: Envelope = serde_json::from_slice(value).map_err(|_| DecodeError::Malformed)?;
    if !(VERSION_1..=LATEST_VERSION).contains(&envelope.version) {
        return Err(DecodeError::UnsupportedVersion(envelope.version));
    }
    Ok(serde_json::from_slice(value)?)
}

/// A spec is stored as the JSON of its `v1alpha1` resource, whose fields the CRD defines.
fn decode_spec<T: DeserializeOwned>(kind: Kind, json: &RawValue) -> Result<T, DecodeError> {
    let spec = serde_json::from_str(json.get())?;
    if find_unknown_field(kind, &spec).is_some() {
        return Err(DecodeError::UnsupportedContent);
    }
    Ok(serde_json::from_value(spec)?)
}

/// Converts each item of a collection.
fn convert_all<From, To, Collection>(items: impl IntoIterator<Item = From>) -> Collection
where
    From: Into<To>,
    Collection: FromIterator<To> + IntoIterator<Item = To>,
{
    items.into_iter().map(Into::into).collect()
}

/// Declares stored structs. An absent, empty or false field is omitted unless it has `skip_apply`.
macro_rules! stored_structs {
    ($($item:item)*) => {$(
        #[serde_with::apply(
            Option => #[serde(default, skip_serializing_if = "Option::is_none")],
            Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
            BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")],
            bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")],
        )]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

/// Declares the stored form of an enum without data. A variant that is missing from the list is a compile error.
macro_rules! stored_enum {
    ($stored:ident for $domain:ident { $($variant:ident => $name:literal,)* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        enum $stored {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl From<$domain> for $stored {
            fn from(value: $domain) -> Self {
                match value {
                    $($domain::$variant => Self::$variant,)*
                }
            }
        }

        impl From<$stored> for $domain {
            fn from(value: $stored) -> Self {
                match value {
                    $($stored::$variant => Self::$variant,)*
                }
            }
        }
    };
}

use {stored_enum, stored_structs};
