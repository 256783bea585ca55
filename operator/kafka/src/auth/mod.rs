//! Bearer tokens for SASL OAUTHBEARER: from an OAuth issuer, from a file, or signed with AWS credentials for MSK IAM.
//!
//! No error message of this module contains a token, a secret or free text from a server.

mod aws;
mod client_credentials;
mod config;
mod http;
mod jwt;
#[cfg(test)]
mod mock_server;
mod source;
mod token;
mod token_file;

pub use aws::AwsCredentialSource;
pub use client_credentials::ClientCredentials;
pub use config::TokenConfig;
pub(crate) use config::is_token_property;
pub use http::TrustedRoots;
pub use source::TokenSource;
pub use token::{SecretValue, Token};
