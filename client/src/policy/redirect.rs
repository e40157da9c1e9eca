//! Whether and how a redirect is followed (RFC 9110 15.4).

use http::header::{REFERER, UPGRADE};
use http::{HeaderValue, Method};
use percent_encoding::{AsciiSet, percent_encode};

use super::history::History;
use super::replay;
use crate::config::Options;
use crate::message::{BodyLength, Error, ErrorKind, Message, Payload, Url};

/// The next request of a redirect.
#[derive(Debug)]
pub(crate) struct Hop {
    url: Url,
    becomes_get: bool,
    referer: Option<HeaderValue>,
}

impl Hop {
    /// Turns the request that was redirected into the next one.
    pub(super) fn apply(self, message: &mut Message, history: &mut History) {
        history.redirects += 1;
        // Each hop has a replay of its own, and may be in another realm.
        (history.replays, history.challenges) = (0, 0);
        history.withheld.credentials |= !self.url.has_origin_of(&message.url);
        message.url = self.url;
        if let Some(referer) = self.referer {
            // This fails only if the request has no room for one more header.
            _ = message.headers.set(REFERER, referer);
        }
        if self.becomes_get {
            if message.method != Method::HEAD {
                message.method = Method::GET;
            }
            message.body = Payload::default();
            message.body_length = BodyLength::Absent;
            history.withheld.body_fields = true;
        }
    }
}

pub(crate) fn is_redirect(status: u16) -> bool {
    matches!(status, 301 | 302 | 303 | 307 | 308)
}

/// The hop that a redirect asks for, or `None` if the redirect itself is the response.
pub(crate) fn next_hop<'a>(
    message: &Message,
    status: u16,
    mut locations: impl Iterator<Item = &'a [u8]>,
    followed: u32,
    options: &Options,
) -> Result<Option<Hop>, Error> {
    let becomes_get =
        status == 303 || (matches!(status, 301 | 302) && message.method == Method::POST);
    let may_repeat = message.body.can_be_sent_again()
        && replay::may_repeat_on_request(&message.method, options.replay);
    let can_follow = options.max_redirects > 0 && (becomes_get || may_repeat);
    let Some(location) = locations.next().filter(|text| can_follow && !text.is_empty()) else {
        return Ok(None);
    };

    let refuse = |why: String| Error::new(ErrorKind::Redirect, why);
    if locations.any(|other| other != location) {
        return Err(refuse("a redirect has several `Location` headers that differ".into()));
    }
    let url = target(message, location)?;
    if message.url.is_https() && !url.is_https() {
        return Err(refuse("refused a redirect from HTTPS to plain HTTP".into()));
    }
    // Last, since a higher limit is the cure only for a redirect that has no other fault.
    if followed >= options.max_redirects {
        let error = refuse(format!("still redirected after {followed} redirects"));
        return Err(error.with_setting("max_redirects"));
    }
    let referer = options.referer.then(|| referer(&message.url, &url));
    Ok(Some(Hop { url, becomes_get, referer }))
}

/// Paths and queries often hold secrets, so as in a browser another origin is shown neither.
fn referer(from: &Url, to: &Url) -> HeaderValue {
    let is_whole = from.has_origin_of(to) && from.as_bytes().len() <= LONGEST_REFERER;
    let shown = if is_whole { from.as_bytes() } else { &[from.origin(), b"/"].concat() };
    HeaderValue::from_bytes(shown).expect("a URL is printable ASCII")
}

/// The URL that `location` stands for, in a response to `message`.
pub(crate) fn target(message: &Message, location: &[u8]) -> Result<Url, Error> {
    if names_websocket(location) && !message.headers.contains(&UPGRADE) {
        let why = "a redirect leads to a WebSocket, and the request asks for no upgrade";
        return Err(Error::new(ErrorKind::Redirect, why));
    }
    // Servers send raw bytes in any charset, and want the same bytes back.
    let reference = percent_encode(location, &AsciiSet::EMPTY).to_string();
    let mut url = message.url.join(&reference).map_err(|error| {
        let why = format!("a redirect's `Location` is unusable: {}", error.message());
        Error::new(ErrorKind::Redirect, why)
    })?;
    // A server does not get to choose as whom we call another.
    url.take_credentials();
    Ok(url)
}

/// A `Url` reads these schemes as `http` and `https`, and does not remember them.
fn names_websocket(location: &[u8]) -> bool {
    [&b"ws:"[..], b"wss:"].iter().any(|scheme| {
        location.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    })
}

/// Many servers refuse a header line of 8 KiB.
const LONGEST_REFERER: usize = 4096;
