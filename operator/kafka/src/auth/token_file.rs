//! Reads a token from a file, such as a projected service account token.

use std::io::Read;
use std::path::Path;

use super::jwt::Claims;
use super::token::Token;

const MAX_FILE_BYTES: u64 = 64 * 1024;
/// The token with which a pod authenticates to the API server.
const KUBERNETES_TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// Reads the JWT in `path`. Fails if the Kubernetes API server would accept it, because a broker could then use it.
pub(super) fn read_token(path: &Path) -> Result<Token, String> {
    let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let kubernetes_token = is_in_pod.then(|| read_secret_file(Path::new(KUBERNETES_TOKEN_PATH)).ok()).flatten();
    parse_token(&read_secret_file(path)?, kubernetes_token.as_deref())
}

/// Returns the content of `path` without surrounding whitespace.
pub(super) fn read_secret_file(path: &Path) -> Result<String, String> {
    let read = || {
        // Opening a FIFO would block.
        if !path.metadata()?.is_file() {
            return Err(std::io::Error::other("not a regular file"));
        }
        std::io::read_to_string(std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1))
    };
    let content = read().map_err(|error| format!("can't read the token file: {error}"))?;
    if content.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("the token file is larger than {MAX_FILE_BYTES} bytes"));
    }
    Ok(content.trim().to_owned())
}

fn parse_token(value: &str, kubernetes_token: Option<&str>) -> Result<Token, String> {
    let claims = Claims::parse(value).ok_or("the file doesn't contain a JWT")?;
    if is_valid_for_api_server(&claims, kubernetes_token.and_then(Claims::parse).as_ref()) {
        return Err("the token's audience is the Kubernetes API server, so weir doesn't send it to a broker; use a \
                    token whose only audience is Kafka"
            .to_owned());
    }
    Ok(Token {
        value: value.into(),
        expires_at: claims.expires_at().ok_or("the token has no valid `exp` claim")?,
        principal_name: claims.subject().ok_or("the token has no `sub` claim")?.to_owned(),
    })
}

/// Whether `claims` belong to a service account token that has one of the API server's audiences.
///
/// The pod's own token, `kubernetes_claims`, lists exactly those audiences. Outside a pod, only the usual ones are
/// known: the issuer, which is the default of `--api-audiences`, and the API server's DNS names.
fn is_valid_for_api_server(claims: &Claims, kubernetes_claims: Option<&Claims>) -> bool {
    let api_audiences = kubernetes_claims.map(Claims::audiences).unwrap_or_default();
    let is_api_audience = |audience: &&str| {
        api_audiences.contains(audience)
            || claims.issuer() == Some(audience)
            || audience.trim_start_matches("https://").starts_with("kubernetes.default")
    };
    let audiences = claims.audiences();
    // A token from a Secret of the type `kubernetes.io/service-account-token` has no audience.
    claims.subject().is_some_and(|subject| subject.starts_with("system:serviceaccount:"))
        && (audiences.is_empty() || audiences.iter().any(is_api_audience))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::auth::jwt::build_unsigned_jwt;

    const SUBJECT: &str = "system:serviceaccount:weir:weir";

    fn build_service_account_token(audience: Value) -> String {
        build_unsigned_jwt(&json!({"iss": "https://issuer.invalid", "sub": SUBJECT, "aud": audience, "exp": 60}))
    }

    #[test]
    fn token_with_an_api_server_audience_is_rejected() {
        let kubernetes_token = build_service_account_token(json!(["k3s", "api"]));
        let parse = |audience| parse_token(&build_service_account_token(audience), Some(&kubernetes_token));
        for audience in [
            json!(["k3s", "api"]),
            json!(["kafka", "api"]),
            json!("https://issuer.invalid"),
            json!(["https://kubernetes.default.svc"]),
            json!(null),
        ] {
            assert!(parse(audience.clone()).unwrap_err().contains("Kubernetes API server"), "{audience}");
        }
        let token = parse(json!(["kafka"])).unwrap();
        assert_eq!(token.principal_name, SUBJECT);
        assert_eq!(token.expires_at, std::time::UNIX_EPOCH + std::time::Duration::from_secs(60));
    }

    #[test]
    fn invalid_file_is_reported_without_its_content() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("token");
        assert!(read_token(&path).unwrap_err().contains("No such file"));
        assert!(read_token(directory.path()).unwrap_err().contains("not a regular file"));
        for (content, expected) in [
            ("a-password".to_owned(), "doesn't contain a JWT"),
            (build_unsigned_jwt(&json!({"sub": "weir", "exp": 1e300})), "`exp`"),
            (build_unsigned_jwt(&json!({"exp": 60})), "`sub`"),
            ("a".repeat(70_000), "larger than"),
        ] {
            std::fs::write(&path, &content).unwrap();
            let error = read_token(&path).unwrap_err();
            assert!(error.contains(expected) && !error.contains(&content), "{error}");
        }
        std::fs::write(&path, build_service_account_token(json!("kafka")) + "\n").unwrap();
        assert_eq!(read_token(&path).unwrap().principal_name, SUBJECT);
    }
}
