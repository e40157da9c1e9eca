//! Responses for a mock server to send, in whichever [`Protocol`](crate::Protocol) it speaks.

use std::io::{self, Write};

use bytes::Bytes;
use http::StatusCode;

use crate::{Part, Peer};

/// A `200 OK` that carries `body`.
pub fn ok(body: impl AsRef<[u8]>) -> Reply {
    response(200, &[], body)
}

/// A response with these header fields, a `Content-Length` and `body`.
pub fn response(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
    Reply { length: Some(body.as_ref().len()), ..in_pieces(status, headers, [body]) }
}

/// A response that states no length, and whose body the client gets in these pieces.
pub fn in_pieces(
    status: u16,
    headers: &[(&str, &str)],
    pieces: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Reply {
    Reply {
        interim: None,
        hints: Vec::new(),
        status: status_code(status),
        headers: owned(headers),
        length: None,
        pieces: pieces.into_iter().map(|piece| Bytes::copy_from_slice(piece.as_ref())).collect(),
        trailers: Vec::new(),
        is_finished: true,
        is_closing: false,
    }
}

/// The head of a `200 OK` that states `length`, and the `first` bytes of its body.
/// [`Peer::more`] sends the others.
pub fn beginning(length: usize, first: impl AsRef<[u8]>) -> Reply {
    Reply { length: Some(length), ..ok(first).unfinished() }
}

/// A response, or the beginning of one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    interim: Option<StatusCode>,
    /// The fields of the interim response.
    hints: Vec<(String, String)>,
    status: StatusCode,
    headers: Vec<(String, String)>,
    pub(super) length: Option<usize>,
    pieces: Vec<Bytes>,
    trailers: Vec<(String, String)>,
    is_finished: bool,
    pub(super) is_closing: bool,
}

impl Reply {
    /// Has an interim response with `status` go first.
    pub fn after(self, status: u16) -> Self {
        Self { interim: Some(status_code(status)), ..self }
    }

    /// Has `103 Early Hints` with these fields go first.
    pub fn after_hints(self, fields: &[(&str, &str)]) -> Self {
        Self { hints: owned(fields), ..self.after(103) }
    }

    /// Ends a response [`in_pieces`] with these fields.
    pub fn trailers(self, fields: &[(&str, &str)]) -> Self {
        Self { trailers: owned(fields), ..self }
    }

    /// Leaves the end of the body out.
    pub fn unfinished(self) -> Self {
        Self { is_finished: false, ..self }
    }

    /// Tells the client to send no further request on the connection.
    pub fn closing(self) -> Self {
        Self { is_closing: true, ..self }
    }

    /// Its bytes in HTTP/1.1.
    pub fn http1(&self) -> Vec<u8> {
        let mut head = self.interim.map(http1_interim).unwrap_or_default();
        head.insert_str(head.len().saturating_sub(2), &http1_fields(&self.hints));
        head += &format!("HTTP/1.1 {}\r\n{}", self.status, http1_fields(&self.headers));
        if self.is_closing {
            head += "Connection: close\r\n";
        }
        if let Some(length) = self.length {
            head += &format!("Content-Length: {length}\r\n\r\n");
            return [head.into_bytes(), self.pieces.concat()].concat();
        }
        head += "Transfer-Encoding: chunked\r\n\r\n";
        let mut bytes = head.into_bytes();
        for piece in &self.pieces {
            bytes.extend(http1_chunk(piece));
        }
        if self.is_finished {
            bytes.extend(format!("0\r\n{}\r\n", http1_fields(&self.trailers)).bytes());
        }
        bytes
    }

    /// Its parts in HTTP/2, where the length of a body does not end it. `is_for_head` says that it
    /// answers a HEAD.
    pub fn http2(&self, is_for_head: bool) -> Vec<Part> {
        let mut head = vec![(":status".to_owned(), self.status.as_str().to_owned())];
        head.extend(lowercase(&self.headers));
        head.extend(self.length.map(|length| ("content-length".to_owned(), length.to_string())));

        let mut parts = Vec::from_iter(self.interim.map(http2_interim));
        if let Some(Part::Fields(interim)) = parts.first_mut() {
            interim.extend(lowercase(&self.hints));
        }
        parts.push(Part::Fields(head));
        parts.extend(self.pieces.iter().filter(|it| !it.is_empty()).cloned().map(Part::Data));
        if !self.trailers.is_empty() && self.is_finished {
            parts.push(Part::Fields(lowercase(&self.trailers)));
        }
        if self.is_finished || is_for_head || self.length_left() == Some(0) {
            parts.push(Part::End);
        }
        parts
    }

    /// How much of the length that it states is not among its pieces.
    pub(super) fn length_left(&self) -> Option<usize> {
        Some(self.length? - self.pieces.iter().map(Bytes::len).sum::<usize>())
    }
}

/// What a mock server can send: a [`Reply`], or raw bytes, which tie a test to one protocol.
pub trait Answer {
    /// Writes it to `peer`.
    fn write_to(&self, peer: &mut Peer) -> io::Result<()>;
}

impl Answer for Reply {
    fn write_to(&self, peer: &mut Peer) -> io::Result<()> {
        peer.write_reply(self)
    }
}

impl<T: AsRef<[u8]>> Answer for T {
    fn write_to(&self, peer: &mut Peer) -> io::Result<()> {
        peer.write_all(self.as_ref())
    }
}

pub(super) fn http1_interim(status: StatusCode) -> String {
    format!("HTTP/1.1 {status}\r\n\r\n")
}

pub(super) fn http2_interim(status: StatusCode) -> Part {
    Part::Fields(vec![(":status".to_owned(), status.as_str().to_owned())])
}

pub(super) fn http1_chunk(data: &[u8]) -> Vec<u8> {
    assert!(!data.is_empty(), "an empty chunk would end the body");
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}

pub(super) fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("a three-digit status")
}

fn http1_fields(fields: &[(String, String)]) -> String {
    fields.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect()
}

fn lowercase(fields: &[(String, String)]) -> Vec<(String, String)> {
    fields.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect()
}

fn owned(fields: &[(&str, &str)]) -> Vec<(String, String)> {
    fields.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}
