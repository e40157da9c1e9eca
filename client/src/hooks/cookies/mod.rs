//! Cookies that outlive a response: the [`Jar`], and the trait for a store of your own.
//!
//! [`cookie_store(true)`](crate::ClientBuilder::cookie_store) gives a client a jar. To seed, read or
//! share one, make it yourself:
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use moorline::cookies::Jar;
//!
//! let (jar, url) = (Arc::new(Jar::new()), "https://shop.example.com/".parse()?);
//! jar.add("currency=EUR", &url)?;
//! let client = moorline::Client::builder().cookie_provider(jar.clone()).build()?;
//! client.get(&url).send().wait()?;
//! let session = jar.get("session", &url);
//! # Ok::<(), moorline::Error>(())
//! ```

mod cookie;
mod date;
mod jar;
mod place;
mod sites;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;
use std::time::SystemTime;

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

pub use self::cookie::Cookie;
pub use self::jar::Jar;
use self::place::Place;
use super::AttemptHead;
use crate::message::{Error, ResponseHead, Url};

/// Keeps a client's cookies in place of a [`Jar`], and applies rules of its own to them.
///
/// Its methods run on the reactors, as hooks do. So they must not block, and a panic in one fails
/// its request.
pub trait CookieStore: Send + Sync + 'static {
    /// Takes the `Set-Cookie` values of a response from `url`, which has at least one.
    fn set_cookies(&self, values: &mut dyn Iterator<Item = &[u8]>, url: &Url);

    /// The value of `Cookie` for an attempt at `url`, which may be on any server.
    fn cookies(&self, url: &Url) -> Option<HeaderValue>;
}

/// The cookies of a response from `url`.
pub(crate) fn set_by(headers: &HeaderMap, url: &Url) -> Vec<Cookie> {
    let (place, now) = (Place::of(url), SystemTime::now());
    let values = headers.get_all(SET_COOKIE).iter();
    values.filter_map(|value| Cookie::parse(value.as_bytes(), &place, now).ok()).collect()
}

/// A store as a `before_attempt` and an `on_head` hook, which run ahead of the user's.
pub(crate) struct CookieHooks(pub(crate) Arc<dyn CookieStore>);

impl CookieHooks {
    pub(crate) fn before_attempt(&self, attempt: &mut AttemptHead) -> Result<(), Error> {
        let Some(mut stored) = self.0.cookies(attempt.url()).filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        stored.set_sensitive(true);
        let own = Vec::from_iter(attempt.headers().get_all(COOKIE).iter().cloned());
        attempt.for_any_origin(|attempt| {
            attempt.set_header(COOKIE, stored)?;
            // Each of the caller's cookies replaces those of its name.
            own.into_iter().try_for_each(|value| attempt.add_header(COOKIE, value))
        })
    }

    /// Only the first call for an attempt counts.
    pub(crate) fn on_head(&self, attempt: &mut AttemptHead, head: &ResponseHead<'_>) {
        if mem::replace(&mut attempt.are_cookies_stored, true) {
            return;
        }
        let fields = head.headers().filter(|(name, _)| name.eq_ignore_ascii_case(b"set-cookie"));
        let mut values = fields.map(|(_, value)| value).peekable();
        if values.peek().is_some() {
            self.0.set_cookies(&mut values, attempt.url());
        }
    }
}
