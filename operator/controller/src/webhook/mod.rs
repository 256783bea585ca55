//! The validating admission webhook. Every replica serves it from memory, without a request to Kafka or the API server.

mod certificate;
mod review;
mod rotator;

use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::Context;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use kube::Client;
use tokio::sync::mpsc;

use crate::state::StateHandle;

/// An AdmissionReview holds the old and the new object, and the API server accepts up to 3 MiB for each.
const MAX_REVIEW_BYTES: usize = 8 << 20;

/// The source of the serving certificate.
pub enum CertificateSource {
    /// weir issues and renews it in this Secret, and updates the `caBundle` of this ValidatingWebhookConfiguration.
    SelfSigned { namespace: String, secret_name: String, configuration_name: String },
    /// Another tool maintains `tls.crt` and `tls.key` in this directory, and the `caBundle`.
    Mounted(PathBuf),
}

/// A certificate chain and its private key, in PEM.
#[derive(Clone, PartialEq)]
struct TlsKeyPair {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

/// Serves `/validate` on `listener`, and reloads the certificate when it changes. Calls `on_ready` once the first valid
/// certificate is loaded.
pub async fn serve_webhook(
    listener: TcpListener,
    certificate_source: CertificateSource,
    client: Client,
    state: StateHandle,
    on_ready: impl FnOnce(),
) -> anyhow::Result<()> {
    let (sender, mut renewals) = mpsc::channel::<TlsKeyPair>(1);
    tokio::spawn(rotator::run_rotation(certificate_source, client, sender));
    let tls = loop {
        let key_pair = renewals.recv().await.context("the webhook's certificate rotator has stopped")?;
        match RustlsConfig::from_pem(key_pair.certificate, key_pair.key).await {
            Ok(tls) => break tls,
            Err(error) => tracing::warn!("can't load the webhook's certificate: {error}"),
        }
    };
    let reloadable_tls = tls.clone();
    tokio::spawn(async move {
        while let Some(key_pair) = renewals.recv().await {
            match reloadable_tls.reload_from_pem(key_pair.certificate, key_pair.key).await {
                Ok(()) => tracing::info!("the webhook has a new certificate"),
                Err(error) => tracing::warn!("can't load the webhook's new certificate: {error}"),
            }
        }
    });
    let validate = post(async move |Json(request)| Json(review::handle_review(request, &state)));
    let app = Router::new().route("/validate", validate).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
    tracing::info!(address = %listener.local_addr()?, "the webhook is serving");
    on_ready();
    listener.set_nonblocking(true)?;
    let server = axum_server::from_tcp_rustls(listener, tls)?
        .map(|tls| tls.acceptor(axum_server::accept::NoDelayAcceptor::new()));
    Ok(server.serve(app.into_make_service()).await?)
}
