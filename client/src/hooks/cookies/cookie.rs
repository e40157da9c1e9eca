//! One cookie: what a server may set, and where that is sent (RFC 6265bis).

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cookie_store::{CookieDomain, RawCookie};
use http::HeaderValue;

use super::date;
use super::place::{Place, is_address, is_in_domain, is_in_folder};
use crate::message::{Url, encode_path};

/// A cookie of a response, or a copy of one in a [`Jar`](super::Jar). `Debug` shows only its domain.
#[derive(Clone)]
pub struct Cookie {
    pub(super) name: Box<[u8]>,
    value: HeaderValue,
    domain: Box<str>,
    path: Box<str>,
    expires: Option<SystemTime>,
    is_host_only: bool,
    /// The path is that of an attribute, and not the folder of the URL.
    names_its_path: bool,
    is_secure: bool,
    is_http_only: bool,
}

/// Why a cookie is not kept. It quotes nothing.
pub(super) type Refusal = &'static str;

impl Cookie {
    /// The name, with U+FFFD for what is not UTF-8.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// The value as it came, with any quotes and escapes. It is marked sensitive.
    pub fn value(&self) -> &HeaderValue {
        &self.value
    }

    /// The host that has set it, or its `Domain`.
    pub fn domain(&self) -> &str {
        &self.domain
    }

    /// Whether it goes to its [`domain`](Self::domain) alone, and not to the subdomains of that.
    pub fn is_host_only(&self) -> bool {
        self.is_host_only
    }

    /// The path under which it is sent, percent-encoded as that of a [`Url`] is.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// When it expires. A session cookie, which lasts as long as its jar, has no such time.
    pub fn expires(&self) -> Option<SystemTime> {
        self.expires
    }

    /// Whether it has `Secure`, and so goes only over HTTPS or to loopback.
    pub fn is_secure(&self) -> bool {
        self.is_secure
    }

    /// Whether it has `HttpOnly`, which means nothing to a client without scripts.
    pub fn is_http_only(&self) -> bool {
        self.is_http_only
    }

    /// A `Set-Cookie` value and a URL from which [`Jar::add`](super::Jar::add) makes this cookie
    /// again, as after a restart.
    pub fn to_set_cookie(&self) -> (Vec<u8>, Url) {
        // A path that comes from the URL may hold a `;`, which no attribute can.
        let (path, folder) = match self.names_its_path {
            true => (Some(self.path()), ""),
            false => (None, self.path()),
        };
        let attributes = [
            (!self.is_host_only()).then(|| format!("; Domain={}", self.domain())),
            path.map(|path| format!("; Path={path}")),
            self.expires.map(|time| format!("; Expires={}", httpdate::fmt_http_date(time))),
            self.is_secure.then(|| "; Secure".into()),
            self.is_http_only.then(|| "; HttpOnly".into()),
        ];
        let mut text = self.pair().concat();
        text.extend(attributes.into_iter().flatten().flat_map(String::into_bytes));
        let url = Url::secure_at(&self.domain, &format!("{folder}/"));
        (text, url.expect("the domain and the path are from a URL"))
    }
}

impl Cookie {
    /// Reads a `Set-Cookie` value that has come from `place`.
    ///
    /// `cookie_store` takes only UTF-8, so it gets the attributes, and the name and the value stay
    /// bytes.
    pub(super) fn parse(text: &[u8], place: &Place, now: SystemTime) -> Result<Self, Refusal> {
        let text = text.trim_ascii();
        if HeaderValue::from_bytes(text).is_err() {
            return Err("it holds a control character");
        }
        let mut pieces = text.split(|&byte| byte == b';').map(split_pair);
        let Some((name @ [_, ..], Some(value))) = pieces.next() else {
            return Err("it does not start with `name=`");
        };
        if name.len() + value.len() > LONGEST_PAIR {
            return Err("its name and value have over 4,096 bytes");
        }
        let stand_in = pieces.filter_map(attribute).fold("_=".to_owned(), |all, it| all + &it);
        let attributes = RawCookie::parse(stand_in).expect("it starts with a name and `=`");
        let (domain, is_host_only) = domain_of(&attributes, place)?;
        let own_path = attributes.path().filter(|path| path.starts_with('/'));
        let path = own_path.unwrap_or(place.folder);
        if path.len() > LONGEST_ATTRIBUTE {
            return Err("its path has over 1,024 bytes");
        }

        let mut value = HeaderValue::from_bytes(value).expect("it is a piece of a valid value");
        value.set_sensitive(true);
        let cookie = Self {
            name: name.into(),
            value,
            domain,
            path: path.into(),
            expires: expiry_of(&attributes, now),
            is_host_only,
            names_its_path: own_path.is_some(),
            is_secure: attributes.secure() == Some(true),
            is_http_only: attributes.http_only() == Some(true),
        };
        cookie.check(place).map(|()| cookie)
    }

    pub(super) fn pair(&self) -> [&[u8]; 3] {
        [&self.name, b"=", self.value.as_bytes()]
    }

    pub(super) fn has_expired(&self, now: SystemTime) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    pub(super) fn is_for(&self, place: &Place) -> bool {
        let is_for_host = match self.is_host_only {
            true => place.host == self.domain(),
            false => is_in_domain(place.host, &self.domain),
        };
        is_for_host && is_in_folder(place.path, &self.path) && (!self.is_secure || place.is_secure)
    }

    pub(super) fn replaces(&self, other: &Self) -> bool {
        self.name == other.name
            && (&self.domain, self.is_host_only) == (&other.domain, other.is_host_only)
            && self.path == other.path
    }

    /// Whether a server that gets `other` could get this in its place, or ahead of it.
    pub(super) fn shadows(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.domain(), other.domain());
        self.name == other.name
            && (is_in_domain(ours, theirs) || is_in_domain(theirs, ours))
            && is_in_folder(&self.path, &other.path)
    }

    fn check(&self, place: &Place) -> Result<(), Refusal> {
        let has_prefix = |prefix: &[u8]| {
            self.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        };
        let is_for_whole_host = self.is_host_only && self.names_its_path && self.path() == "/";
        if self.is_secure && !place.is_secure {
            Err("it is `Secure`, and the URL is plain HTTP")
        } else if has_prefix(b"__Secure-") && !self.is_secure {
            Err("a `__Secure-` cookie needs `Secure`")
        } else if has_prefix(b"__Host-") && !(self.is_secure && is_for_whole_host) {
            Err("a `__Host-` cookie needs `Secure`, `Path=/` and no `Domain`")
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cookie").field("domain", &self.domain()).finish_non_exhaustive()
    }
}

fn split_pair(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut halves = text.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
    (halves.next().unwrap_or_default(), halves.next())
}

/// An attribute as `cookie_store` is to see it, unless it is to be ignored.
fn attribute((name, value): (&[u8], Option<&[u8]>)) -> Option<String> {
    let value = Some(value.unwrap_or_default()).filter(|it| it.len() <= LONGEST_ATTRIBUTE)?;
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let value = match name.as_str() {
        "expires" => date::normalize(&String::from_utf8_lossy(value))?.into(),
        "path" => encode_path(value).into(),
        _ => String::from_utf8_lossy(value),
    };
    Some(format!(";{name}={value}"))
}

/// A cookie's domain, and whether it is for that host alone.
fn domain_of(attributes: &RawCookie, place: &Place) -> Result<(Box<str>, bool), Refusal> {
    let domain = CookieDomain::try_from(attributes).map_err(|_| "its `Domain` is no valid name")?;
    let CookieDomain::Suffix(name) = domain else { return Ok((place.host.into(), true)) };
    // Nothing under an address or a public suffix is on its site.
    if place.registered_domain.is_none() && name.trim_matches(['[', ']']) == place.host {
        Ok((place.host.into(), true))
    } else if is_address(place.host) || !is_in_domain(place.host, &name) {
        Err("its `Domain` does not cover the URL's host")
    } else if !is_in_domain(&name, place.site()) {
        Err("its `Domain` is a public suffix")
    } else {
        Ok((name.into(), false))
    }
}

fn expiry_of(attributes: &RawCookie, now: SystemTime) -> Option<SystemTime> {
    Some(match attributes.max_age() {
        Some(age) => now + LONGEST_LIFE.min(age.try_into().unwrap_or_default()),
        // An earlier date could not be written out again.
        None => {
            SystemTime::from(attributes.expires_datetime()?).min(now + LONGEST_LIFE).max(UNIX_EPOCH)
        }
    })
}

const LONGEST_PAIR: usize = 4096;
const LONGEST_ATTRIBUTE: usize = 1024;
const LONGEST_LIFE: Duration = Duration::from_secs(400 * 24 * 60 * 60);
