//! One cookie: what a server may set, and where that is sent (RFC 6265bis).

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use cookie_store::{CookieDomain, CookieError, CookieExpiration, CookiePath};
use http::HeaderValue;

use super::date;
use super::place::{LONGEST_PATH, Place};
use crate::message::Url;

/// A copy of a cookie in a [`Jar`](super::Jar). `Debug` shows only its domain.
#[derive(Clone)]
pub struct Cookie {
    pub(super) name: Box<[u8]>,
    value: HeaderValue,
    domain: CookieDomain,
    path: CookiePath,
    expires: Option<SystemTime>,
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
        match &self.domain {
            CookieDomain::HostOnly(domain) | CookieDomain::Suffix(domain) => domain,
            CookieDomain::NotPresent | CookieDomain::Empty => unreachable!("`parse` sets a domain"),
        }
    }

    /// Whether it goes to its [`domain`](Self::domain) alone, and not to the subdomains of that.
    pub fn is_host_only(&self) -> bool {
        matches!(self.domain, CookieDomain::HostOnly(_))
    }

    /// The path under which it is sent.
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
        let (path, folder) = match self.path.is_from_path_attr() {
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
        let url = format!("https://{}{folder}/", self.domain());
        (text, url.parse().expect("the domain and the path are from a URL"))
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
        let parsed = cookie_store::Cookie::parse(stand_in, &place.url).map_err(|it| match it {
            CookieError::DomainMismatch => "its `Domain` does not cover the URL's host",
            _ => "its `Domain` is no valid name",
        })?;

        let mut value = HeaderValue::from_bytes(value).expect("it is a piece of a valid value");
        value.set_sensitive(true);
        let cookie = Self {
            name: name.into(),
            value,
            is_secure: parsed.secure() == Some(true),
            is_http_only: parsed.http_only() == Some(true),
            expires: match parsed.expires {
                CookieExpiration::AtUtc(time) => Some((now + LONGEST_LIFE).min(time.into())),
                CookieExpiration::SessionEnd => None,
            },
            domain: within_site(parsed.domain, place)?,
            path: parsed.path,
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
        self.domain.matches(&place.url)
            && self.path.matches(&place.url)
            && (!self.is_secure || place.is_secure())
    }

    pub(super) fn replaces(&self, other: &Self) -> bool {
        self.name == other.name && self.domain == other.domain && self.path() == other.path()
    }

    /// Whether a server that gets `other` could get this in its place, or ahead of it.
    pub(super) fn shadows(&self, other: &Self) -> bool {
        let covers = |wide: &str, narrow: &str| {
            narrow.strip_suffix(wide).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let is_below =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || other.path.ends_with('/');
        self.name == other.name
            && (covers(self.domain(), other.domain()) || covers(other.domain(), self.domain()))
            && self.path.strip_prefix(other.path()).is_some_and(is_below)
    }

    fn check(&self, place: &Place) -> Result<(), Refusal> {
        let has_prefix = |prefix: &[u8]| {
            self.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        };
        let is_for_whole_host =
            self.is_host_only() && self.path.is_from_path_attr() && self.path() == "/";
        if self.path.len() > LONGEST_PATH {
            Err("its path has over 1,024 bytes")
        } else if self.is_secure && !place.is_secure() {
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
    let [name, mut value] = [name, value].map(String::from_utf8_lossy);
    if name.eq_ignore_ascii_case("expires") {
        value = date::normalize(&value)?.into();
    }
    Some(format!(";{name}={value}"))
}

/// `domain` is known to cover the host, so its length tells whether it reaches beyond the site.
fn within_site(domain: CookieDomain, place: &Place) -> Result<CookieDomain, Refusal> {
    match domain {
        CookieDomain::Suffix(name) if name.len() < place.site().len() => {
            Err("its `Domain` is a public suffix")
        }
        // Nothing under an address or a public suffix is on its site.
        CookieDomain::Suffix(name) if place.registered_domain().is_none() => {
            Ok(CookieDomain::HostOnly(name))
        }
        domain => Ok(domain),
    }
}

const LONGEST_PAIR: usize = 4096;
const LONGEST_ATTRIBUTE: usize = 1024;
const LONGEST_LIFE: Duration = Duration::from_secs(400 * 24 * 60 * 60);
