//! Requests as a mock server reads them.
//!
//! Reading is strict, because the client should send nothing sloppy. A malformed request is an
//! error of kind `InvalidData`, and one that stops short is `UnexpectedEof`.

use std::io::{self, BufRead, Read, Write};
use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use rustls::pki_types::CertificateDer;
use rustls::{HandshakeKind, ProtocolVersion, ServerConnection};

/// A request that arrived.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Its method.
    pub method: Method,
    /// Its target, as sent.
    pub target: String,
    /// Its header fields. HTTP/2's `:authority` is here as `host`.
    pub headers: HeaderMap,
    /// The whole head as sent, with its empty line. In HTTP/2 it is one line for each field.
    pub head: String,
    /// Its body without chunk framing; empty until all of it has been read.
    pub body: Bytes,
    /// Which of the server's connections carried it, from 0.
    pub connection: usize,
    /// How many requests that connection had carried before.
    pub earlier: usize,
    /// The client's address, unless it came over a Unix socket.
    pub from: Option<SocketAddr>,
    /// The TLS session that carried it.
    pub tls: Option<Session>,
}

impl Request {
    /// The first value of the field `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .get(name)
            .map(|value| str::from_utf8(value.as_bytes()).expect("a value in UTF-8"))
    }

    pub(super) fn read_head(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut head = Vec::new();
        let mut lines = 0;
        while !read_line(reader, &mut head)?.is_empty() {
            lines += 1;
        }

        let mut fields = vec![httparse::EMPTY_HEADER; lines];
        let mut parsed = httparse::Request::new(&mut fields);
        parsed.parse(&head).map_err(malformed)?;
        let (Some(method), Some(target)) = (parsed.method, parsed.path) else {
            return Err(malformed("no request line"));
        };
        let mut headers = HeaderMap::new();
        for field in parsed.headers {
            let name = HeaderName::try_from(field.name).map_err(malformed)?;
            headers.append(name, HeaderValue::from_bytes(field.value).map_err(malformed)?);
        }
        Ok(Self {
            method: method.parse().map_err(malformed)?,
            target: target.to_owned(),
            headers,
            head: String::from_utf8_lossy(&head).into_owned(),
            ..Self::default()
        })
    }

    /// Copies the body that follows this head, and returns its length.
    pub(super) fn copy_body(
        &self,
        reader: &mut impl BufRead,
        sink: &mut impl Write,
    ) -> io::Result<u64> {
        let values = |name| self.headers.get_all(name).iter().collect::<Vec<_>>();
        match (&values("transfer-encoding")[..], &values("content-length")[..]) {
            ([], []) => Ok(0),
            ([], [length]) => copy_exactly(number(length.as_bytes(), 10)?, reader, sink),
            ([coding], []) if *coding == "chunked" => copy_chunks(reader, sink),
            _ => Err(malformed("ambiguous framing")),
        }
    }
}

/// What a TLS handshake agreed on.
#[derive(Clone, Debug)]
pub struct Session {
    /// The protocol version.
    pub version: ProtocolVersion,
    /// The name that the client asked for by SNI.
    pub server_name: Option<String>,
    /// Whether an earlier session was resumed.
    pub resumed: bool,
    /// The certificate that the client showed.
    pub client_certificate: Option<CertificateDer<'static>>,
}

impl Session {
    pub(super) fn of(connection: &ServerConnection) -> Option<Self> {
        Some(Self {
            version: connection.protocol_version()?,
            server_name: connection.server_name().map(str::to_owned),
            resumed: connection.handshake_kind() == Some(HandshakeKind::Resumed),
            client_certificate: connection.peer_certificates().and_then(<[_]>::first).cloned(),
        })
    }
}

fn copy_chunks(reader: &mut impl BufRead, sink: &mut impl Write) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let mut lines = Vec::new();
        let digits =
            read_line(reader, &mut lines)?.split(|&byte| byte == b';').next().unwrap_or_default();
        let size = number(digits, 16)?;
        if size == 0 {
            while !read_line(reader, &mut lines)?.is_empty() {}
            return Ok(total);
        }
        total += copy_exactly(size, reader, sink)?;
        if !read_line(reader, &mut lines)?.is_empty() {
            return Err(malformed("a chunk longer than its size"));
        }
    }
}

fn copy_exactly(length: u64, reader: &mut impl BufRead, sink: &mut impl Write) -> io::Result<u64> {
    let copied = io::copy(&mut reader.take(length), sink)?;
    if copied == length { Ok(length) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Appends one line to `lines`, and returns it without its CRLF.
fn read_line<'a>(reader: &mut impl BufRead, lines: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    let start = lines.len();
    reader.take((MAX_SECTION - start) as u64).read_until(b'\n', lines)?;
    match &lines[start..] {
        [line @ .., b'\r', b'\n'] => Ok(line),
        [.., b'\n'] => Err(malformed("a line without CRLF")),
        _ if lines.len() == MAX_SECTION => Err(malformed("lines without end")),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn number(digits: &[u8], radix: u32) -> io::Result<u64> {
    u64::from_str_radix(str::from_utf8(digits).map_err(malformed)?, radix).map_err(malformed)
}

pub(super) fn malformed(reason: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// The longest head or trailer section: far more than any test sends on purpose.
const MAX_SECTION: usize = 4 << 20;
