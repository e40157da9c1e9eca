//! Appends the parts of a request to a buffer: [`request_line`], any [`field`]s, [`end_head`], and
//! then the body.
//!
//! The caller vouches that no part holds CR, LF or NUL, as the types of the `http` crate do.

/// How a request says where its body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyFraming {
    /// There is no body, and no field says so.
    None,
    /// `Content-Length` with this value.
    Length(u64),
    /// `Transfer-Encoding: chunked`.
    Chunked,
}

/// Appends `METHOD target HTTP/1.1`.
#[inline]
pub fn request_line(out: &mut Vec<u8>, method: &str, target: &[u8]) {
    out.extend_from_slice(method.as_bytes());
    out.push(b' ');
    out.extend_from_slice(target);
    out.extend_from_slice(b" HTTP/1.1\r\n");
}

/// Appends one field line.
#[inline]
pub fn field(out: &mut Vec<u8>, name: impl AsRef<[u8]>, value: &[u8]) {
    out.extend_from_slice(name.as_ref());
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

/// Appends the framing field and the empty line.
#[inline]
pub fn end_head(out: &mut Vec<u8>, body: BodyFraming) {
    match body {
        BodyFraming::None => {}
        BodyFraming::Length(length) => {
            field(out, "content-length", itoa::Buffer::new().format(length).as_bytes());
        }
        BodyFraming::Chunked => field(out, "transfer-encoding", b"chunked"),
    }
    out.extend_from_slice(b"\r\n");
}

/// Gives each word of each field's name a capital, in a head or in the end of a chunked body. The
/// first of the `lines` is no field, and stays as it is.
pub fn title_case(lines: &mut [u8]) {
    for line in lines.split_mut(|&byte| byte == b'\n').skip(1) {
        let name = line.split_mut(|&byte| byte == b':').next().unwrap_or_default();
        for word in name.split_mut(|&byte| byte == b'-') {
            if let Some(initial) = word.first_mut() {
                initial.make_ascii_uppercase();
            }
        }
    }
}

/// The line that goes before a chunk of `size` bytes. [`CHUNK_END`] goes after it.
pub fn chunk_start(size: std::num::NonZeroUsize) -> Vec<u8> {
    format!("{size:x}\r\n").into_bytes()
}

/// What follows a chunk's data.
pub const CHUNK_END: &[u8] = b"\r\n";

/// What follows the last chunk of data. Any trailer [`field`]s come next, and then [`CHUNK_END`].
pub const LAST_CHUNK: &[u8] = b"0\r\n";
