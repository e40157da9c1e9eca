//! URLs, from the text that people type to the bytes that go on the wire.

mod authority;
mod base;
mod host;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use http::{HeaderValue, Uri};
use iri_string::types::{UriAbsoluteStr, UriRelativeStr};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use smallvec::SmallVec;

use self::authority::{check_password_is_whole, parse_address, parse_user_info};
pub(crate) use self::base::{BaseUrl, RouteUrl};
#[cfg(feature = "cookies")]
pub(crate) use self::host::ends_in_a_number;
pub(crate) use self::host::parse_name;
use super::scan::all_bytes;
use super::{Error, ErrorKind};

/// An `http` or `https` URL, checked and ready to send. Parse it once to use it many times.
///
/// Parsing trims white space, lower-cases the scheme and host, drops the fragment and a default
/// port, and percent-encodes what cannot be sent. Everything else stays as it is, `..` and the
/// letter case of escapes included, so a signed URL stays valid. `user:password@` is sent as Basic
/// authentication, and is never shown. A `/`, `?`, `#` or `\` in either must be percent-encoded.
/// `ws` and `wss` are read as `http` and `https`.
///
/// With the `idna` feature, a host that is not ASCII is turned into its punycode (`xn--`) form.
///
/// `Debug` shows the origin only, since paths and queries often hold secrets.
///
/// ```
/// let url: moorline::Url = " HTTP://Example.com:80/a b?q=é#top".parse()?;
/// assert_eq!(url.as_str(), "http://example.com/a%20b?q=%C3%A9");
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(PartialEq, Eq, Hash)]
pub struct Url {
    /// ASCII. Most URLs fit inline, so that a request allocates nothing for its own.
    text: SmallVec<[u8; 104]>,
    host_end: u16,
    path_start: u16,
    port: u16,
    secure: bool,
    credentials: Option<Box<HeaderValue>>,
}

impl Url {
    /// The longest URL, after percent-encoding. Servers refuse far shorter ones.
    pub const MAX_BYTES: usize = 1024 * 1024;

    /// The URL as it is sent, without credentials.
    pub fn as_str(&self) -> &str {
        ascii(&self.text)
    }

    /// Whether the scheme is `https`.
    pub fn is_https(&self) -> bool {
        self.secure
    }

    /// The host, in ASCII. An IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        ascii(self.host_bytes())
    }

    /// The port, or the scheme's default.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The path, percent-encoded as it is sent. It starts with `/`.
    pub fn path(&self) -> &str {
        split_query(self.path_and_query()).0
    }

    /// What follows the first `?`, percent-encoded as it is sent, if there is one.
    pub fn query(&self) -> Option<&str> {
        split_query(self.path_and_query()).1.strip_prefix('?')
    }

    /// The path and the query. It starts with `/`.
    pub fn path_and_query(&self) -> &str {
        ascii(self.target())
    }

    /// Resolves a reference, such as a `Location` value, against this URL (RFC 3986 5.2).
    /// The result has none of this URL's credentials.
    pub fn join(&self, reference: &str) -> Result<Self, Error> {
        let reference = reference.trim();
        if reference.starts_with("//") {
            return self.join(&format!("{}:{reference}", self.scheme()));
        }
        if let Some((other, rest)) = reference.split_once(':').filter(|(s, _)| is_scheme(s)) {
            let rest = rest.strip_prefix("//").unwrap_or_default();
            let mut url = Self::from_scheme_and_rest(other, rest, None)?;
            let credentials = url.credentials.take();
            return Ok(Self { credentials, ..url.resolve(url.path_and_query())? });
        }
        self.resolve(without_fragment(reference))
    }

    /// As `parse`, but with another port where the text has none.
    pub(crate) fn parse_with_port(text: &str, default_port: Option<u16>) -> Result<Self, Error> {
        let (scheme, rest) = (text.trim().split_once(':'))
            .and_then(|(scheme, rest)| Some((scheme, rest.strip_prefix("//")?)))
            .filter(|(scheme, _)| is_scheme(scheme))
            .ok_or_else(missing_scheme)?;
        Self::from_scheme_and_rest(scheme, rest, default_port)
    }

    /// The `https` URL of `path` on a host that is written as [`host`](Self::host) gives it.
    #[cfg(feature = "cookies")]
    pub(crate) fn secure_at(host: &str, path: &str) -> Result<Self, Error> {
        Self::from_parts("https", &host_and_port(host, 443), path, None)
    }

    /// Adds an encoded query, after any that is there.
    pub(crate) fn append_query(&mut self, query: &str) -> Result<(), Error> {
        match self.target().iter().position(|&byte| byte == b'?') {
            _ if query.is_empty() => {}
            None => self.text.push(b'?'),
            Some(at) if at + 1 == self.target().len() || self.text.ends_with(b"&") => {}
            Some(_) => self.text.push(b'&'),
        }
        self.text.extend_from_slice(query.as_bytes());
        check_length(self.text.len())
    }

    /// The `Authorization` value that `user:password@` stood for.
    pub(crate) fn take_credentials(&mut self) -> Option<HeaderValue> {
        self.credentials.take().map(|credentials| *credentials)
    }

    /// Moves the text out, which saves a long URL a copy. Only a drop may follow.
    pub(crate) fn take(&mut self) -> Self {
        Self { text: std::mem::take(&mut self.text), credentials: self.credentials.take(), ..*self }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.secure { "https" } else { "http" }
    }

    pub(crate) fn has_origin_of(&self, other: &Self) -> bool {
        self.origin() == other.origin()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// The value of `Host`.
    pub(crate) fn authority(&self) -> &[u8] {
        &self.origin()[self.host_start()..]
    }

    pub(crate) fn host_bytes(&self) -> &[u8] {
        match &self.text[self.host_start()..usize::from(self.host_end)] {
            [b'[', address @ .., b']'] => address,
            name => name,
        }
    }

    /// The host and the port, even if that is the default.
    pub(crate) fn host_and_port(&self) -> String {
        host_and_port(self.host(), self.port)
    }

    pub(crate) fn target(&self) -> &[u8] {
        &self.text[usize::from(self.path_start)..]
    }

    /// Resolves a path and a query. Queries take no part in it.
    fn resolve(&self, reference: &str) -> Result<Self, Error> {
        let (path, query) = split_query(reference);
        let (base_path, base_query) = split_query(self.path_and_query());
        let target = match path {
            "" => [base_path, if query.is_empty() { base_query } else { query }].concat(),
            _ => resolve_path(base_path, path)? + query,
        };
        Self::from_parts(self.scheme(), ascii(self.authority()), &target, None)
    }

    pub(crate) fn origin(&self) -> &[u8] {
        &self.text[..usize::from(self.path_start)]
    }

    fn host_start(&self) -> usize {
        "http://".len() + usize::from(self.secure)
    }

    fn from_scheme_and_rest(scheme: &str, rest: &str, port: Option<u16>) -> Result<Self, Error> {
        let (authority, rest) = authority::split(rest);
        check_password_is_whole(authority, rest)?;
        Self::from_parts(scheme, authority, without_fragment(rest), port)
    }

    fn from_parts(
        scheme: &str,
        authority: &str,
        target: &str,
        default_port: Option<u16>,
    ) -> Result<Self, Error> {
        let is = |name: &str| scheme.eq_ignore_ascii_case(name);
        // A WebSocket's URL names the resource of its handshake (RFC 6455 3).
        let secure = is("https") || is("wss");
        if !secure && !is("http") && !is("ws") {
            let message = format!("the URL's scheme `{scheme:.16}` is neither http nor https");
            return Err(Error::new(ErrorKind::InvalidUrl, message));
        }
        check_length(authority.len() + target.len())?;
        let (credentials, address) = match authority.rsplit_once('@') {
            Some((user_info, address)) => (parse_user_info(user_info)?, address),
            None => (None, authority),
        };
        let (host, port) = parse_address(address)?;
        let usual_port = if secure { 443 } else { 80 };
        let port = port.or(default_port).unwrap_or(usual_port);

        let mut text = SmallVec::from_slice(if secure { &b"https://"[..] } else { b"http://" });
        text.reserve(address.len() + target.len());
        text.extend_from_slice(host.as_bytes());
        text.make_ascii_lowercase();
        let host_end = text.len() as u16;
        if port != usual_port {
            text.push(b':');
            text.extend_from_slice(itoa::Buffer::new().format(port).as_bytes());
        }
        let path_start = text.len() as u16;
        if !target.starts_with('/') {
            text.push(b'/');
        }
        encode(target, |piece| text.extend_from_slice(piece.as_bytes()))?;
        check_length(text.len())?;
        Ok(Self { text, host_end, path_start, port, secure, credentials })
    }
}

impl Clone for Url {
    #[inline]
    fn clone(&self) -> Self {
        // `SmallVec::clone` would copy byte by byte.
        let (text, credentials) = (SmallVec::from_slice(&self.text), self.credentials.clone());
        Self { text, credentials, ..*self }
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse_with_port(text, None)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Url({}/…)", ascii(self.origin()))
    }
}

/// What can name a URL: a string, an [`http::Uri`] or a [`Url`], or a reference to one. With the
/// Cargo feature `url`, that crate's `Url` can too.
///
/// With a [`base_url`](crate::ClientBuilder::base_url), a string or a `Uri` may be a path.
pub trait IntoUrl {
    /// Checks and converts the value.
    fn into_url(self) -> Result<Url, Error>;

    /// The value as a path and query, if it has no scheme.
    #[doc(hidden)]
    fn as_path(&self) -> Option<&str> {
        None
    }

    /// Whether the value could have been meant for a path.
    #[doc(hidden)]
    fn is_text(&self) -> bool {
        false
    }
}

impl IntoUrl for Url {
    fn into_url(self) -> Result<Url, Error> {
        Ok(self)
    }
}

impl IntoUrl for &Url {
    fn into_url(self) -> Result<Url, Error> {
        Ok(self.clone())
    }
}

macro_rules! parsed_as_url {
    ($($text:ty),*) => {$(
        impl IntoUrl for $text {
            fn into_url(self) -> Result<Url, Error> {
                self.parse()
            }

            fn as_path(&self) -> Option<&str> {
                base::unless_whole(self)
            }

            fn is_text(&self) -> bool {
                true
            }
        }
    )*};
}

parsed_as_url!(&str, String, &String);

#[cfg(feature = "url")]
impl IntoUrl for ::url::Url {
    fn into_url(self) -> Result<Url, Error> {
        (&self).into_url()
    }
}

#[cfg(feature = "url")]
impl IntoUrl for &::url::Url {
    fn into_url(self) -> Result<Url, Error> {
        self.as_str().parse()
    }
}

impl IntoUrl for Uri {
    fn into_url(self) -> Result<Url, Error> {
        (&self).into_url()
    }

    fn as_path(&self) -> Option<&str> {
        path_of(self)
    }

    fn is_text(&self) -> bool {
        true
    }
}

impl IntoUrl for &Uri {
    fn into_url(self) -> Result<Url, Error> {
        let scheme = self.scheme_str().ok_or_else(missing_scheme)?;
        let authority = self.authority().map_or("", |authority| authority.as_str());
        let target = self.path_and_query().map_or("", |target| target.as_str());
        check_password_is_whole(authority, target)?;
        Url::from_parts(scheme, authority, target, None)
    }

    fn as_path(&self) -> Option<&str> {
        path_of(self)
    }

    fn is_text(&self) -> bool {
        true
    }
}

/// A `Uri` reads one bare word, such as `orders`, as a host.
fn path_of(uri: &Uri) -> Option<&str> {
    match (uri.scheme(), uri.authority()) {
        (Some(_), _) => None,
        (None, Some(word)) => Some(word.as_str()),
        (None, None) => uri.path_and_query().map(|target| target.as_str()),
    }
}

/// `host:port`, with brackets around an IPv6 address.
pub(crate) fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(crate) fn ascii(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("a URL is ASCII once parsed")
}

/// Percent-encodes what cannot be sent: `UNSENDABLE`, non-ASCII, and a `%` that starts no escape.
fn encode(text: &str, mut put: impl FnMut(&str)) -> Result<(), Error> {
    if is_encoded(text.as_bytes()) {
        put(text);
        return Ok(());
    }
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return Err(invalid("the URL holds a control character, such as CR, LF or a tab"));
    }
    for (number, piece) in text.as_bytes().split(|&byte| byte == b'%').enumerate() {
        match piece {
            _ if number == 0 => {}
            _ if ends_an_escape(piece) => put("%"),
            _ => put("%25"),
        }
        percent_encode(piece, UNSENDABLE).for_each(&mut put);
    }
    Ok(())
}

/// A path in any charset, as a URL would have it.
#[cfg(feature = "cookies")]
pub(crate) fn encode_path(path: &[u8]) -> String {
    let (ascii, mut encoded) = (percent_encode(path, CONTROLS).to_string(), String::new());
    encode(&ascii, |piece| encoded.push_str(piece)).expect("no control character is left");
    encoded
}

/// Whether [`encode`] would change nothing, as in nearly every URL.
fn is_encoded(text: &[u8]) -> bool {
    let is_sendable = |byte: u8| {
        byte.is_ascii_graphic() & (byte != b'"') & (byte != b'<') & (byte != b'>') & (byte != b'`')
    };
    all_bytes(text, is_sendable)
        && memchr::memchr_iter(b'%', text).all(|percent| ends_an_escape(&text[percent + 1..]))
}

fn ends_an_escape(after_percent: &[u8]) -> bool {
    matches!(after_percent, [high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit())
}

/// The resolver is strict, so all that it need not see is hidden from it by one more round of
/// percent-encoding. What a server wrote then goes back to it byte for byte.
fn resolve_path(base_path: &str, path: &str) -> Result<String, Error> {
    const ORIGIN: &str = "http://stand-in";
    const HIDDEN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.');
    let base = format!("{ORIGIN}{}", percent_encode(base_path.as_bytes(), HIDDEN));
    // Without `/.`, a path that starts with `//` would read as a host.
    let guard = if path.starts_with('/') { "/." } else { "" };
    let reference = format!("{guard}{}", percent_encode(path.as_bytes(), HIDDEN));
    match (UriAbsoluteStr::new(&base), UriRelativeStr::new(&reference)) {
        (Ok(base), Ok(reference)) => {
            let resolved = reference.resolve_against(base).to_string();
            Ok(percent_decode_str(&resolved[ORIGIN.len()..]).decode_utf8_lossy().into_owned())
        }
        _ => Err(invalid("the reference is not a valid URL path")),
    }
}

pub(crate) fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'+' | b'-' | b'.'))
}

fn without_fragment(text: &str) -> &str {
    text.split_once('#').map_or(text, |(before, _)| before)
}

/// The query keeps its `?`.
fn split_query(target: &str) -> (&str, &str) {
    target.split_at(target.find('?').unwrap_or(target.len()))
}

fn check_length(length: usize) -> Result<(), Error> {
    if length <= Url::MAX_BYTES {
        Ok(())
    } else {
        Err(invalid("the URL is over the limit of 1 MiB"))
    }
}

fn missing_scheme() -> Error {
    invalid(
        "the URL has no scheme: it must start with http:// or https://, unless a `base_url` is set",
    )
}

pub(super) fn invalid(message: &'static str) -> Error {
    Error::new(ErrorKind::InvalidUrl, message)
}

/// `|`, `^`, `\`, brackets and braces are not valid either, but servers take them, and a caller may
/// have signed them as they are. Clients differ: reqwest encodes `^` and braces in a path.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
