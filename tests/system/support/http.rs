//! A plain HTTP client for loopback. HTTP/1.0 spares it chunks and keep-alive.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub(crate) struct Request {
    port: u16,
    head: String,
    body: String,
}

/// Its status is 0 if nothing listens.
#[derive(Debug, Default)]
pub(crate) struct Response {
    pub(crate) status: u16,
    /// Names are in lower case.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn new(method: &str, port: u16, path: &str) -> Self {
        Self { port, head: format!("{method} {path} HTTP/1.0\r\n"), body: String::new() }
    }

    pub(crate) fn get(port: u16, path: &str) -> Self {
        Self::new("GET", port, path)
    }

    /// One or more, as `Name: value`.
    pub(crate) fn header(self, lines: &str) -> Self {
        Self { head: format!("{}{lines}\r\n", self.head), ..self }
    }

    pub(crate) fn body(self, body: impl ToString) -> Self {
        Self { body: body.to_string(), ..self }
    }

    /// Sends it, and leaves the reply unread.
    pub(crate) fn begin(self) -> Option<TcpStream> {
        let Self { port, head, body } = self;
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        // A server may refuse before it has read it all.
        let _ = stream.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
        Some(stream)
    }

    pub(crate) fn send(self) -> Response {
        self.begin().map(Response::read).unwrap_or_default()
    }
}

impl Response {
    pub(crate) fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        let _ = stream.read_to_end(&mut bytes);
        let Some(end) = bytes.windows(4).position(|window| window == b"\r\n\r\n") else {
            return Self::default();
        };
        let head = String::from_utf8_lossy(&bytes[..end]);
        let fields = head.lines().filter_map(|line| line.split_once(": "));
        let headers = fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        Self { status: head[9..12].parse().unwrap(), headers, body: bytes[end + 4..].into() }
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }

    #[track_caller]
    pub(crate) fn number(&self, header: &str) -> u64 {
        self.headers[header].parse().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}
