//! A host name, from what people type to the ASCII that DNS, TLS and `Host` take.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::invalid;
use crate::message::Error;

/// Checks a name or an IPv4 address. One that is ASCII keeps its letter case.
#[inline]
pub(crate) fn parse_name(name: &str) -> Result<Cow<'_, str>, Error> {
    if name.is_empty() {
        Err(invalid("the URL has no host"))
    } else if !name.bytes().all(is_of_name) {
        parse_international(name).map(Cow::Owned)
    } else if name.len() > LONGEST_NAME {
        Err(too_long())
    } else {
        Ok(Cow::Borrowed(name))
    }
}

/// The name may be percent-encoded, as that of a `Location` is by now. An escape is no way to write
/// an ASCII name, though.
#[cold]
fn parse_international(name: &str) -> Result<String, Error> {
    let decoded = Cow::from(percent_decode_str(name));
    if name.contains(':') {
        Err(invalid("the URL's host holds a colon: put an IPv6 address in brackets"))
    } else if decoded.is_ascii() {
        Err(bad_character())
    } else if decoded.len() > LONGEST_NAME * MOST_BYTES_FOR_A_LETTER {
        Err(too_long())
    } else {
        to_punycode(&decoded)
    }
}

/// Maps a name as browsers do (UTS 46, not transitional).
///
/// That turns a full-width `/`, `@`, `:` or digit into the plain one. So the result is never parsed
/// as part of a URL, and must be a name: whoever has read the text has seen nothing else in it.
#[cfg(feature = "idna")]
fn to_punycode(name: &[u8]) -> Result<String, Error> {
    use idna::uts46::{AsciiDenyList, verify_dns_length};

    let name = idna::domain_to_ascii_cow(name, AsciiDenyList::EMPTY).map_err(|_| {
        invalid("the URL's host is not UTF-8, or breaks the rules for international names (UTS 46)")
    })?;
    if !name.bytes().all(is_of_name) {
        Err(bad_character())
    } else if !verify_dns_length(&name, true) {
        Err(invalid("the URL's host has an empty label, or is longer than a DNS name can be"))
    } else if ends_in_a_number(&name) {
        Err(invalid("the URL's host reads as an IP address, which must be written in ASCII"))
    } else {
        Ok(name.into_owned())
    }
}

#[cfg(not(feature = "idna"))]
fn to_punycode(_: &[u8]) -> Result<String, Error> {
    Err(invalid(
        "the URL's host is not ASCII: turn on moorline's `idna` feature, \
         or give it in its punycode (xn--) form",
    ))
}

/// Resolvers take `127.1` and `0x7f000001` for addresses too.
#[cfg(any(feature = "cookies", feature = "idna"))]
pub(crate) fn ends_in_a_number(name: &str) -> bool {
    let last = name.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => last.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

fn is_of_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_')
}

fn bad_character() -> Error {
    invalid("the URL's host holds a character that no host name can")
}

fn too_long() -> Error {
    invalid("the URL's host is longer than a DNS name can be")
}

/// 253, and a final dot.
const LONGEST_NAME: usize = 254;
/// A letter may be typed as four code points, and takes at least a byte in punycode.
const MOST_BYTES_FOR_A_LETTER: usize = 16;
