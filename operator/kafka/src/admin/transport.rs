//! One socket to a broker: connects it, and frames the requests and responses on it.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::stream::FuturesUnordered;
use futures::{SinkExt, StreamExt};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadHalf, WriteHalf};
use tokio::net::{TcpStream, lookup_host};
use tokio_util::codec::{Encoder, FramedRead, FramedWrite, LengthDelimitedCodec, LengthDelimitedCodecError};

use super::error::ConnectionError;
use super::settings::{BrokerAddress, Settings};

/// Shorter than the idle timeout of common load balancers, which drop a connection silently.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
/// Shorter than a request's timeout, so that an unreachable host is not reported as a broker that doesn't respond.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// If a host has several IP addresses, each is tried this long after the one before it.
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);
/// A buffer that has grown beyond this size is released after use.
const MAX_RETAINED_BUFFER_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A request's header without the correlation id and the client id, and its encoded body.
pub(super) struct EncodedRequest {
    header: RequestHeader,
    header_version: i16,
    body: BytesMut,
}

impl EncodedRequest {
    /// Returns `None` if a field of `request` is too long, or doesn't exist in `version`.
    pub fn new<R: Request>(request: &R, version: i16) -> Option<Self> {
        let mut body = BytesMut::new();
        request.encode(&mut body, version).ok()?;
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        Some(Self { header, header_version: R::header_version(version), body })
    }
}

pub(super) fn decode_response<R: Request>(mut frame: Bytes, version: i16) -> Result<R::Response, ConnectionError> {
    ResponseHeader::decode(&mut frame, R::Response::header_version(version))
        .and_then(|_| R::Response::decode(&mut frame, version))
        .map_err(|_| ConnectionError::InvalidResponse)
}

/// A connected socket. The broker responds to its requests in order.
pub(super) struct Transport {
    reader: FramedRead<ReadHalf<Box<dyn Stream>>, LengthDelimitedCodec>,
    writer: FramedWrite<WriteHalf<Box<dyn Stream>>, LengthDelimitedCodec>,
    client_id: StrBytes,
    /// The correlation ids are consecutive, so these two counters identify the outstanding requests.
    sent_count: i32,
    received_count: i32,
}

impl Transport {
    pub async fn connect(address: &BrokerAddress, settings: &Settings) -> Result<Self, ConnectionError> {
        let socket = connect_socket(address, settings).await?;
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL))?;
        let stream: Box<dyn Stream> = match &settings.tls {
            Some(tls) => Box::new(tls.connect(&address.host, socket).await?),
            None => Box::new(socket),
        };
        let (reader, writer) = tokio::io::split(stream);
        Ok(Self {
            reader: LengthDelimitedCodec::builder().max_frame_length(settings.max_response_bytes).new_read(reader),
            writer: LengthDelimitedCodec::builder().max_frame_length(i32::MAX as usize).new_write(writer),
            client_id: settings.client_id.clone(),
            sent_count: 0,
            received_count: 0,
        })
    }

    /// Adds `request` to the write buffer. [`Self::receive_frame`] writes it to the socket.
    pub fn enqueue(&mut self, request: EncodedRequest) -> Result<(), ConnectionError> {
        let header = request.header.with_correlation_id(self.sent_count).with_client_id(Some(self.client_id.clone()));
        let mut frame = BytesMut::new();
        header.encode(&mut frame, request.header_version).map_err(|error| ConnectionError::Io(error.to_string()))?;
        frame.unsplit(request.body);
        self.writer.encoder().clone().encode(frame.freeze(), self.writer.write_buffer_mut())?;
        self.sent_count = self.sent_count.wrapping_add(1);
        Ok(())
    }

    /// Writes the enqueued requests, and returns the response to the oldest outstanding one. It reads while it writes,
    /// because a broker reads no request until it has sent its previous response. This method is cancellation safe.
    pub async fn receive_frame(&mut self) -> Result<Bytes, ConnectionError> {
        let frame = loop {
            let has_unwritten_bytes = !self.writer.write_buffer().is_empty();
            tokio::select! {
                biased;
                result = SinkExt::<Bytes>::flush(&mut self.writer), if has_unwritten_bytes => result?,
                frame = self.reader.next() => break frame.ok_or(ConnectionError::Closed)?,
            }
        };
        let frame = frame.map_err(|error| match error.get_ref() {
            Some(cause) if cause.is::<LengthDelimitedCodecError>() => {
                ConnectionError::ResponseTooLarge(self.reader.decoder().max_frame_length())
            }
            // The codec reports a connection that ends within a frame, and OpenSSL a TLS alert, as `Other`.
            Some(cause) if cause.is::<openssl::ssl::Error>() => ConnectionError::Tls(cause.to_string()),
            Some(_) => ConnectionError::Closed,
            None => error.into(),
        })?;
        if self.received_count == self.sent_count || !frame.starts_with(&self.received_count.to_be_bytes()) {
            return Err(ConnectionError::InvalidResponse);
        }
        self.received_count = self.received_count.wrapping_add(1);
        if frame.len() > MAX_RETAINED_BUFFER_BYTES {
            *self.reader.read_buffer_mut() = BytesMut::from(&**self.reader.read_buffer());
        }
        if self.writer.write_buffer().is_empty() {
            *self.writer.write_buffer_mut() = BytesMut::new();
        }
        Ok(frame.freeze())
    }

    /// Sends `request` and waits for its response. No other request may be outstanding.
    pub async fn call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, ConnectionError> {
        let request = EncodedRequest::new(request, version);
        self.enqueue(request.ok_or_else(|| ConnectionError::Io("can't encode the handshake request".to_owned()))?)?;
        decode_response::<R>(self.receive_frame().await?, version)
    }
}

/// Connects to the first IP address of `address` that accepts the connection.
async fn connect_socket(address: &BrokerAddress, settings: &Settings) -> Result<TcpStream, ConnectionError> {
    let connect = async {
        let socket_addresses = lookup_host((address.host.as_str(), address.port)).await?;
        let mut attempts = FuturesUnordered::new();
        for (index, socket_address) in (0..).zip(socket_addresses.filter(settings.is_address_allowed)) {
            attempts.push(async move {
                if index > 0 {
                    tokio::time::sleep(NEXT_ADDRESS_DELAY * index).await;
                }
                TcpStream::connect(socket_address).await
            });
        }
        let mut result =
            Err(std::io::Error::other("the host has no IP address of the family in broker.address.family"));
        while result.is_err()
            && let Some(attempt) = attempts.next().await
        {
            result = attempt;
        }
        result
    };
    let result = tokio::time::timeout(CONNECT_TIMEOUT, connect).await;
    Ok(result.map_err(|_| ConnectionError::Io("the TCP connection timed out".to_owned()))??)
}
