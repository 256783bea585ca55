//! A bearer token, and the checks that every token passes before it is sent to a broker.

use std::time::SystemTime;

use secrecy::{ExposeSecret, SecretString};

/// A bearer token. Its `Debug` output omits the value.
#[derive(Clone, Debug)]
pub struct Token {
    pub value: SecretString,
    pub expires_at: SystemTime,
    /// The name that a broker with the default configuration derives from the token, without `User:`.
    pub principal_name: String,
}

impl Token {
    /// Fails if the token has expired at `now`, or can't be sent in a SASL message.
    pub(super) fn validate(self, now: SystemTime) -> Result<Self, String> {
        // The `b64token` syntax of RFC 7628.
        let value = self.value.expose_secret().trim_end_matches('=');
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/".contains(&byte)) {
            return Err("the token is empty or has a character that OAUTHBEARER doesn't allow".to_owned());
        }
        if self.expires_at <= now {
            return Err("the token has expired; check that it is renewed, and this machine's clock".to_owned());
        }
        Ok(self)
    }
}

/// A secret that can be compared, as part of a config. Its `Debug` output omits the value.
#[derive(Clone, Debug)]
pub struct SecretValue(SecretString);

impl SecretValue {
    pub(super) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for SecretValue {
    fn from(value: &str) -> Self {
        Self(value.into())
    }
}

impl PartialEq for SecretValue {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn expired_or_malformed_token_is_rejected() {
        let now = SystemTime::UNIX_EPOCH;
        let validate = |value: &str, seconds: u64| {
            let expires_at = now + Duration::from_secs(seconds);
            Token { value: value.into(), expires_at, principal_name: "weir".to_owned() }.validate(now).map(drop)
        };
        assert_eq!(validate("a.B-9_~+/==", 1), Ok(()));
        assert!(validate("a", 0).unwrap_err().contains("expired"));
        for value in ["", "=", "a b", "a\u{1}host=b", "a=b"] {
            assert!(validate(value, 1).unwrap_err().contains("character"), "{value:?}");
        }
    }
}
