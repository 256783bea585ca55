//! Reads the claims of a JSON Web Token. The signature is for the broker to verify.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

pub(super) struct Claims(Map<String, Value>);

impl Claims {
    /// Returns `None` if `token` is not a JWT.
    pub fn parse(token: &str) -> Option<Self> {
        let [_, payload, _] = Vec::from_iter(token.split('.'))[..] else { return None };
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok().map(Self)
    }

    pub fn subject(&self) -> Option<&str> {
        self.0.get("sub")?.as_str()
    }

    pub fn issuer(&self) -> Option<&str> {
        self.0.get("iss")?.as_str()
    }

    pub fn expires_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(self.0.get("exp")?.as_f64()?).ok()?)
    }

    /// The `aud` claim, which is a string or a list of strings.
    pub fn audiences(&self) -> Vec<&str> {
        match self.0.get("aud") {
            Some(Value::Array(audiences)) => audiences.iter().filter_map(Value::as_str).collect(),
            audience => Vec::from_iter(audience.and_then(Value::as_str)),
        }
    }
}

#[cfg(test)]
pub(super) fn build_unsigned_jwt(claims: &Value) -> String {
    format!("e30.{}.c2lnbmF0dXJl", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}
