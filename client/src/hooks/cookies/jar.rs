//! The built-in store.

use std::time::SystemTime;
use std::{fmt, mem};

use http::HeaderValue;

use super::CookieStore;
use super::cookie::{Cookie, Refusal};
use super::place::Place;
use super::sites::Sites;
use crate::message::{Error, ErrorKind, Url};
use crate::sync::Mutex;

/// Cookies in bounded memory, kept by a browser's rules. Any threads and clients may share it.
///
/// A *site* is a public suffix and one more label, such as `example.co.uk`, or an IP address. No
/// cookie reaches beyond its site.
pub struct Jar(Mutex<Sites>);

impl Jar {
    /// An empty jar for 180 cookies of each site, and 10,000 in all.
    pub fn new() -> Self {
        Self::with_limits(180, 10_000)
    }

    /// An empty jar for so many cookies. A request's work grows with those of its own site.
    ///
    /// A full site loses its least recently used cookie, a `Secure` one last. A full jar takes that
    /// from the largest site if any has over 50, and otherwise from the least recently used one.
    pub fn with_limits(per_site: usize, in_all: usize) -> Self {
        Self(Mutex::new(Sites::new(per_site, in_all)))
    }

    /// Takes one `Set-Cookie` value as if it had come from `url`, or tells which rule refuses it.
    ///
    /// Without a `Path`, the cookie is for the URL's path up to its last `/`.
    pub fn add(&self, set_cookie: impl AsRef<[u8]>, url: &Url) -> Result<(), Error> {
        let (place, now) = (Place::of(url), SystemTime::now());
        let added = Cookie::parse(set_cookie.as_ref(), &place, now)
            .and_then(|cookie| self.0.lock().insert(cookie, &place, now));
        added.map_err(|why| Error::new(ErrorKind::InvalidConfig, refusal(url, why)))
    }

    /// The first cookie called `name` that a request for `url` would have.
    pub fn get(&self, name: impl AsRef<[u8]>, url: &Url) -> Option<Cookie> {
        self.matching(url).into_iter().find(|cookie| *cookie.name == *name.as_ref())
    }

    /// The cookies that a request for `url` would have, in their order.
    pub fn matching(&self, url: &Url) -> Vec<Cookie> {
        let mut cookies = Vec::new();
        self.visit(url, |cookie| cookies.push(cookie.clone()));
        cookies
    }

    /// Every cookie that has not expired. Requests that use the jar wait while these are copied.
    pub fn all(&self) -> Vec<Cookie> {
        let now = SystemTime::now();
        self.0.lock().all().filter(|cookie| !cookie.has_expired(now)).cloned().collect()
    }

    /// Removes each cookie called `name` that a request for `url` would have.
    pub fn remove(&self, name: impl AsRef<[u8]>, url: &Url) {
        let (name, place, now) = (name.as_ref(), Place::of(url), SystemTime::now());
        self.0.lock().remove(name, &place, now);
    }

    /// Removes every cookie.
    pub fn clear(&self) {
        let mut sites = self.0.lock();
        let empty = sites.emptied();
        let _freed_after_the_lock = mem::replace(&mut *sites, empty);
        drop(sites);
    }

    fn visit(&self, url: &Url, visit: impl FnMut(&Cookie)) {
        let (place, now) = (Place::of(url), SystemTime::now());
        self.0.lock().visit(&place, now, visit);
    }
}

impl CookieStore for Jar {
    /// A response's cookies come in together, so that no request has a new session with an old token.
    fn set_cookies(&self, values: &mut dyn Iterator<Item = &[u8]>, url: &Url) {
        let (place, now) = (Place::of(url), SystemTime::now());
        let parsed = Vec::from_iter(values.map(|value| Cookie::parse(value, &place, now)));
        let mut sites = self.0.lock();
        let results = Vec::from_iter(parsed.into_iter().map(|it| sites.insert(it?, &place, now)));
        drop(sites);
        for why in results.into_iter().filter_map(Result::err) {
            log::debug!("{}", refusal(url, why));
        }
    }

    fn cookies(&self, url: &Url) -> Option<HeaderValue> {
        let mut line = Vec::new();
        self.visit(url, |cookie| {
            line.extend_from_slice(b"; ");
            cookie.pair().iter().for_each(|piece| line.extend_from_slice(piece));
        });
        let line = line.strip_prefix(b"; ")?;
        let mut value = HeaderValue::from_bytes(line).expect("each cookie was a valid value");
        value.set_sensitive(true);
        Some(value)
    }
}

impl Default for Jar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Jar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jar").finish_non_exhaustive()
    }
}

fn refusal(url: &Url, why: Refusal) -> String {
    format!("a cookie from {} is refused: {why}", url.host())
}
