//! `weir run`: starts the control loop, the webhook, lag monitoring, replays and the metrics server.

use std::io::{ErrorKind, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing_subscriber::EnvFilter;

use super::CommandResult;
use weir_controller::control_loop;
use weir_controller::kubernetes;
use weir_controller::monitoring;
use weir_controller::replay;
use weir_controller::state::StateHandle;
use weir_controller::webhook::{self, CertificateSource};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The namespace of weir's Lease and Secrets [default: the pod's, or the kube context's]
    #[arg(short, long, env = "WEIR_NAMESPACE")]
    namespace: Option<String>,
    /// The log format
    #[arg(long, value_enum, default_value = "text", env = "WEIR_LOG_FORMAT")]
    log_format: LogFormat,
    /// A log level, or a filter such as `info,weir=debug`
    #[arg(long, default_value = "info", env = "WEIR_LOG", value_name = "FILTER")]
    log_level: String,
    /// The address for /metrics, /healthz and /readyz, such as `[::]:8080` for every IPv4 and IPv6 address. Unset, no
    /// port is opened
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
    /// The address for the admission webhook, such as `[::]:9443`. Unset, no port is opened
    #[arg(long, value_name = "ADDRESS")]
    webhook_address: Option<SocketAddr>,
    /// The ValidatingWebhookConfiguration whose caBundle weir keeps up to date
    #[arg(long, default_value = "weir", value_name = "NAME")]
    webhook_configuration: String,
    /// The Secret in which weir stores and rotates the webhook's certificate
    #[arg(long, default_value = "weir-webhook-tls", value_name = "NAME")]
    webhook_secret: String,
    /// Use tls.crt and tls.key from this directory, and don't manage the Secret or the caBundle
    #[arg(long, value_name = "DIRECTORY", requires = "webhook_address")]
    webhook_cert_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: RunArgs) -> anyhow::Result<CommandResult> {
    start_logging(&args)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = kubernetes::create_client().await?;
    let namespace = args.namespace.unwrap_or_else(|| client.default_namespace().to_owned());
    // Bind and release the port now to fail early. It is bound again once admission reviews can be answered, so that
    // until then the API server's connections are refused and don't time out.
    args.webhook_address.map(bind_listener).transpose()?;
    let metrics_listener = args.metrics_address.map(bind_listener).transpose()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, "weir is starting");

    let ((state, write_receiver), (synced_sender, synced_receiver)) = (StateHandle::new(), oneshot::channel());
    let (lag_snapshots, is_ready) = (monitoring::LagSnapshots::default(), Arc::new(AtomicBool::new(false)));
    tokio::spawn(monitoring::collect_lag(state.clone(), lag_snapshots.clone()));
    tokio::spawn(replay::run(state.clone()));
    let metrics_server = async {
        let Some(listener) = metrics_listener else { return std::future::pending().await };
        tokio::spawn(monitoring::serve_metrics(listener, state.clone(), lag_snapshots, is_ready.clone())).await?
    };
    let certificates = match args.webhook_cert_dir {
        Some(directory) => CertificateSource::Mounted(directory),
        None => CertificateSource::SelfSigned {
            namespace: namespace.clone(),
            secret_name: args.webhook_secret,
            configuration_name: args.webhook_configuration,
        },
    };
    let webhook = async {
        let mark_ready = || is_ready.store(true, Ordering::Relaxed);
        match (args.webhook_address, synced_receiver.await) {
            (Some(address), Ok(())) => {
                return webhook::serve_webhook(
                    bind_listener(address)?,
                    certificates,
                    client.clone(),
                    state.clone(),
                    mark_ready,
                )
                .await;
            }
            (None, Ok(())) => mark_ready(),
            (_, Err(_)) => {}
        }
        std::future::pending().await
    };
    let mut result = Ok(());
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            server_result = webhook => result = server_result,
            server_result = metrics_server => result = server_result,
        }
    };
    control_loop::run(client.clone(), &namespace, state.clone(), write_receiver, synced_sender, shutdown).await;
    tracing::info!("weir has stopped");
    result.map(|()| String::new().into())
}

/// `[::]` accepts both address families, and IPv4 alone on a node whose kernel has IPv6 disabled.
fn bind_listener(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let result = match TcpListener::bind(address) {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()))
        }
        result => result,
    };
    result.with_context(|| format!("can't listen on {address}"))
}

fn start_logging(args: &RunArgs) -> anyhow::Result<()> {
    // kube logs every failed request, which would duplicate weir's own, more specific log line.
    let filter =
        EnvFilter::try_new(format!("kube_client=off,kube_runtime=off,{}", args.log_level)).context("--log-level")?;
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match args.log_format {
        LogFormat::Text => subscriber.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).with_span_list(false).init(),
    }
    // Abort on panic: a dead task would leave a replica that holds the Lease and does no work. The ledger makes a crash
    // safe.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        std::process::abort();
    }));
    Ok(())
}
