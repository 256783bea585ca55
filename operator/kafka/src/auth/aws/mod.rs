//! MSK IAM, which is OAUTHBEARER with a presigned URL as the token.

mod credentials;
mod signer;

pub use credentials::AwsCredentialSource;
pub(super) use signer::sign_token;
