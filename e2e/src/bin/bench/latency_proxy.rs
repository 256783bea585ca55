//! A TCP proxy that adds network latency.

use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// Listens on `address` until the process exits, and delays each response from `server` by `delay`.
pub fn start_proxy(address: &str, server: String, delay: Duration) -> Result<()> {
    let listener = weir_e2e::runtime::block_on(TcpListener::bind(address))?;
    weir_e2e::runtime::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward_connection(client, server.clone(), delay));
        }
    });
    Ok(())
}

async fn forward_connection(mut client: TcpStream, server: String, delay: Duration) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let read = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_server.read(&mut buffer).await? {
            sender.send((Instant::now() + delay, buffer[..count].to_vec()))?;
        }
        Ok(())
    };
    let write = async {
        while let Some((deadline, bytes)) = receiver.recv().await {
            sleep_until(deadline).await;
            to_client.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::select! {
        result = read => result,
        result = write => result,
        result = tokio::io::copy(&mut from_client, &mut to_server) => Ok(result.map(drop)?),
    }
}
