//! An HTTP server on loopback for this module's tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, Default)]
pub struct MockRequest {
    pub authorization: String,
    pub body: String,
}

pub struct MockServer {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<MockRequest>>>,
}

impl MockServer {
    /// Starts a server that answers with the status and body from `respond`. A redirect leads to the same server.
    pub fn start(mut respond: impl FnMut(&MockRequest) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                requests.lock().unwrap().push(request.clone());
                let (status, body) = respond(&request);
                let headers = format!("Location: /moved\r\nConnection: close\r\nContent-Length: {}", body.len());
                // The client closes the connection in the middle of an oversized response.
                let _ = write!(stream, "HTTP/1.1 {status} Mock\r\n{headers}\r\n\r\n{body}");
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}/token", self.address)
    }

    pub fn list_requests(&self) -> Vec<MockRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> MockRequest {
    let (mut reader, mut request, mut body_length) = (BufReader::new(stream), MockRequest::default(), 0);
    for line in reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(": ").unwrap_or_default();
        match name.to_lowercase().as_str() {
            "authorization" => value.clone_into(&mut request.authorization),
            "content-length" => body_length = value.parse().unwrap(),
            _ => {}
        }
    }
    reader.take(body_length).read_to_string(&mut request.body).unwrap();
    request
}
