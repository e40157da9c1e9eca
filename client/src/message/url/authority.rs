//! The `user:password@host:port` of a URL.
//!
//! No message here quotes it: with a stray `/` in a password, the password is what is there.

use std::borrow::Cow;
use std::net::Ipv6Addr;

use http::HeaderValue;
use percent_encoding::percent_decode_str;

use super::host::parse_name;
use super::invalid;
use crate::message::Error;
use crate::message::headers::basic_credentials;

/// Splits what follows a URL's `://` where its authority ends.
#[inline]
pub(super) fn split(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| matches!(byte, b'/' | b'?' | b'#'));
    text.split_at(end.unwrap_or(text.len()))
}

/// The host, with any brackets, and the port.
pub(super) fn parse_address(address: &str) -> Result<(Cow<'_, str>, Option<u16>), Error> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port),
        _ => (address, ""),
    };
    let host = match host.strip_prefix('[') {
        None => parse_name(host)?,
        Some(rest) if rest.strip_suffix(']').is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok()) => {
            Cow::Borrowed(host)
        }
        Some(_) => return Err(invalid("the URL's host is not a valid IPv6 address")),
    };
    match port.parse() {
        _ if port.is_empty() => Ok((host, None)),
        Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
        _ => Err(invalid("the URL's port is not a number from 1 to 65535")),
    }
}

/// The `Authorization` value that `user:password` stands for.
pub(super) fn parse_user_info(text: &str) -> Result<Option<Box<HeaderValue>>, Error> {
    // Browsers read `http://a\@b` as host `a`, and other parsers as host `b`.
    if text.contains('\\') {
        return Err(invalid("the URL's user or password holds a backslash: write it as %5C"));
    }
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return Err(invalid("the URL's user or password holds a control character"));
    }
    if text.is_empty() {
        return Ok(None);
    }
    let (user, password) = text.split_once(':').unwrap_or((text, ""));
    let [user, password] = [user, password].map(|part| Vec::from_iter(percent_decode_str(part)));
    basic_credentials(&user, &password).map(|value| Some(Box::new(value)))
}

/// Refuses a URL whose authority seems to have been ended by a `/`, `?` or `#` in its password.
/// Part of the password would be looked up as the host, and the remainder sent there as the path.
///
/// Paths and queries hold an `@` often enough. So the URL is refused only if a host follows that
/// `@`, and the authority is an unlikely one.
#[inline]
pub(super) fn check_password_is_whole(authority: &str, rest: &str) -> Result<(), Error> {
    if !rest.contains('@') || !authority.contains(':') {
        return Ok(());
    }
    let address = authority.rsplit_once('@').map_or(authority, |(_, address)| address);
    let is_unlikely = rest.starts_with('#') || !parse_address(address).is_ok_and(is_likely_server);
    let has_later_host = || {
        rest.split('@').zip(rest.split('@').skip(1)).any(|(before, after)| {
            // A segment such as `/@scope` names a package or a person.
            parse_address(split(after).0)
                .is_ok_and(|address| is_likely_server(address) || !before.ends_with('/'))
        })
    };
    if is_unlikely && has_later_host() {
        return Err(invalid(
            "the URL's password seems to hold a `/`, `?` or `#`: write those as %2F, %3F and %23, \
             or write an `@` that comes after the host as %40",
        ));
    }
    Ok(())
}

/// Whether it is more than one bare word, which a piece of a password could be as well.
fn is_likely_server((host, port): (Cow<'_, str>, Option<u16>)) -> bool {
    port.is_some() || host.contains(['.', ':']) || host.eq_ignore_ascii_case("localhost")
}
