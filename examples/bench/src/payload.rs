//! What clients and servers agree on: paths, bodies and request headers.

use std::io::{self, Read, Write};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

/// Every contestant sends `Host` and these two, because reqwest cannot be made to drop `Accept`.
/// moorline alone also sends `Connection: keep-alive`, as it does by default over HTTP/1.1.
pub(crate) const USER_AGENT: &str = "moorline-bench";
pub(crate) const ACCEPT: &str = "*/*";
pub(crate) const JSON: &str = "application/json";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Resource {
    Small,
    Large,
    /// Answered with `Connection: close`.
    Closing,
    /// Answered after 20 ms.
    Delayed,
    /// One request in a hundred is answered after 50 ms.
    SometimesLate,
    /// Held until as many requests wait as the query says, so each needs its own connection.
    Gathered,
    /// Answered by one of 50 workers after 50 ms, and queued while all are busy.
    Limited,
    /// 64 MiB, many times any default window.
    Huge,
    /// The answer to a [`Post`].
    Receipt,
}

impl Resource {
    pub(crate) const ALL: [Self; 9] = [
        Self::Small,
        Self::Large,
        Self::Closing,
        Self::Delayed,
        Self::SometimesLate,
        Self::Gathered,
        Self::Limited,
        Self::Huge,
        Self::Receipt,
    ];

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Small => "/small",
            Self::Large => "/large",
            Self::Closing => "/closing",
            Self::Delayed => "/delayed",
            Self::SometimesLate => "/sometimes-late",
            Self::Gathered => "/gathered",
            Self::Limited => "/limited",
            Self::Huge => "/huge",
            Self::Receipt => "/receipt",
        }
    }

    pub(crate) fn body(self) -> Vec<u8> {
        match self {
            Self::Large => letters(1 << 20),
            Self::Huge => long_letters(HUGE_LENGTH),
            _ => letters(128),
        }
    }
}

/// What a call to another service adds to a request: 2 KB of body, and headers to make a dozen.
pub(crate) struct Post {
    pub(crate) headers: HeaderMap,
    pub(crate) body: &'static [u8],
}

impl Post {
    /// The same in every request, because h2load and the bare loop cannot vary them.
    pub(crate) const FIELDS: [(&str, &str); 10] = [
        ("content-type", JSON),
        ("accept-language", "en-GB,en;q=0.8"),
        ("authorization", "Bearer bm90LWEtc2VjcmV0LWJ1dC1hcy1sb25nLWFzLW1hbnktYS1yZWFsLXRva2Vu"),
        ("cache-control", "no-cache"),
        ("traceparent", "00-5d1c7e90a3b24f68c1e07a9b3d52f486-7c3e91a05bd2468f-01"),
        ("x-client-version", "4.12.0"),
        ("x-forwarded-for", "192.0.2.17"),
        ("x-forwarded-proto", "https"),
        ("x-request-id", "3b9f6c1e-82d4-4a57-b0e3-5c7d19a8f246"),
        ("x-tenant", "tenant-0042"),
    ];

    pub(crate) fn new() -> Self {
        let header =
            |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        Self { headers: HeaderMap::from_iter(Self::FIELDS.map(header)), body: letters(2048).leak() }
    }
}

/// A body too big to keep: it is made as it is read, and checked as it is written.
pub(crate) struct Bulk {
    length: u64,
    position: u64,
    slow_since: Option<Instant>,
}

impl Bulk {
    /// The most that one call moves.
    pub(crate) const PIECE: usize = 64 * 1024;

    pub(crate) fn new(length: u64, slow: bool) -> Self {
        LazyLock::force(&CYCLE);
        Self { length, position: 0, slow_since: slow.then(Instant::now) }
    }

    /// Reads `source` to its end, and fails unless it held exactly this body.
    pub(crate) fn verify(mut self, source: impl Read) -> io::Result<()> {
        io::copy(&mut io::BufReader::with_capacity(Self::PIECE, source), &mut self)?;
        if self.position < self.length {
            return Err(io::Error::other(format!("the body ends after {} bytes", self.position)));
        }
        Ok(())
    }

    fn advance(&mut self, most: usize) -> &'static [u8] {
        if let Some(start) = self.slow_since {
            let due = start + Duration::from_secs_f64(self.position as f64 / SLOW_BYTES_PER_SECOND);
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        let count = (self.length - self.position).min(most.min(Self::PIECE) as u64);
        let offset = (self.position % PERIOD as u64) as usize;
        self.position += count;
        &CYCLE[offset..][..count as usize]
    }
}

impl Read for Bulk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.advance(buffer.len()).read(buffer)
    }
}

impl Write for Bulk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let expected = self.advance(bytes.len());
        if expected.is_empty() || !bytes.starts_with(expected) {
            return Err(io::Error::other(format!("the body is wrong near byte {}", self.position)));
        }
        Ok(expected.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Letters that repeat, since millions of random ones would be slow to draw in a debug build.
pub(crate) fn long_letters(count: usize) -> Vec<u8> {
    let mut body = letters(PERIOD).repeat(count.div_ceil(PERIOD));
    body.truncate(count);
    body
}

/// The same random letters in every process, so that bytes out of place are noticed.
fn letters(count: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..count).map(|_| random.u8(b'a'..=b'z')).collect()
}

const HUGE_LENGTH: usize = 64 << 20;
/// Well below what loopback carries, so the fast side has to be held back all the way.
const SLOW_BYTES_PER_SECOND: f64 = 400.0 * 1024.0 * 1024.0;
/// A prime, so that a lost or repeated buffer cannot line up with the pattern.
const PERIOD: usize = 65_537;
static CYCLE: LazyLock<Vec<u8>> = LazyLock::new(|| letters(PERIOD).repeat(2));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_bulk_body_passes() {
        const LENGTH: u64 = 200_000;
        let verify = |bytes: &[u8]| Bulk::new(LENGTH, false).verify(bytes);
        let mut body = Vec::new();
        Bulk::new(LENGTH + 1, false).read_to_end(&mut body).unwrap();
        assert!(verify(&body).is_err(), "too long");
        body.pop();
        verify(&body).unwrap();
        assert!(verify(&body[..body.len() - 1]).is_err(), "too short");
        body[150_000] ^= 1;
        assert!(verify(&body).is_err(), "one bit wrong");
    }
}
