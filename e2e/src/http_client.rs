//! A client for weir's metrics and health endpoints.

use crate::runtime::block_on;

/// The response body of a plain HTTP GET. A status other than 2xx is an error.
pub fn http_get(address: &str, path: &str) -> anyhow::Result<String> {
    let config = ::kube::Config::new(format!("http://{address}").parse()?);
    block_on(async {
        Ok(::kube::Client::try_from(config)?.request_text(http::Request::get(path).body(Vec::new())?).await?)
    })
}
