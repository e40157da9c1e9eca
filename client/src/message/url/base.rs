//! A base URL, and the paths that are added to it.
//!
//! A path is appended, and not resolved as RFC 3986 has it. So nothing in it is ever read as a scheme or
//! a host, and it cannot drop a segment of the base.

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::{
    IntoUrl, Url, ascii, check_length, encode, invalid, is_scheme, split_query, without_fragment,
};
use crate::message::{Error, ErrorKind};

#[derive(Clone)]
pub(crate) struct BaseUrl {
    url: Url,
    /// Where its query starts, or its end.
    path_end: usize,
}

impl BaseUrl {
    /// The credentials of `url` must have been taken.
    pub(crate) fn new(url: Url) -> Self {
        Self { path_end: split_query(url.as_str()).0.len(), url }
    }

    pub(crate) fn is_origin_of(&self, url: &Url) -> bool {
        self.url.has_origin_of(url)
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// The URL that a client with this base takes `target` for.
    pub(crate) fn locate(&self, target: impl IntoUrl) -> Result<Url, Error> {
        if let Some(path) = target.as_path() {
            return self.append(path);
        }
        let (is_text, url) = (target.is_text(), target.into_url()?);
        if is_text && !self.is_origin_of(&url) {
            let message = format!(
                "the URL is on {}, and the `base_url` on {}: give a path, or if the other server \
                 is meant, parse the text into a `Url` first",
                ascii(url.origin()),
                ascii(self.url.origin()),
            );
            return Err(Error::new(ErrorKind::InvalidUrl, message).with_setting("base_url"));
        }
        Ok(url)
    }

    fn append(&self, reference: &str) -> Result<Url, Error> {
        check_length(reference.len())?;
        let (path, query) = split_query(without_fragment(reference.trim()));
        check_path(path).map_err(|error| error.with_setting("base_url"))?;
        let (base_path, base_query) = self.url.text.split_at(self.path_end);

        let mut text = SmallVec::from_slice(base_path);
        text.reserve(base_query.len() + reference.len());
        if !path.is_empty() && !base_path.ends_with(b"/") {
            text.push(b'/');
        }
        let path = path.strip_prefix('/').or_else(|| path.strip_prefix("./")).unwrap_or(path);
        encode(path, |piece| text.extend_from_slice(piece.as_bytes()))?;
        text.extend_from_slice(base_query);
        let query = match query {
            _ if base_query.is_empty() => query,
            "" | "?" => "",
            _ if matches!(base_query, b"?" | [.., b'&']) => &query[1..],
            _ => {
                text.push(b'&');
                &query[1..]
            }
        };
        encode(query, |piece| text.extend_from_slice(piece.as_bytes()))?;
        check_length(text.len())?;
        Ok(Url { text, credentials: None, ..self.url })
    }
}

/// Names a route in a setting, where no request is sent. So it may be on any server, and its path waits
/// until the base is known.
pub(crate) enum RouteUrl {
    Whole(Url),
    Path(String),
}

impl RouteUrl {
    pub(crate) fn new(target: impl IntoUrl) -> Result<Self, Error> {
        match target.as_path() {
            Some(path) => Ok(Self::Path(path.to_owned())),
            None => target.into_url().map(Self::Whole),
        }
    }
}

impl IntoUrl for RouteUrl {
    fn into_url(self) -> Result<Url, Error> {
        match self {
            Self::Whole(url) => Ok(url),
            Self::Path(path) => path.parse(),
        }
    }

    fn as_path(&self) -> Option<&str> {
        match self {
            Self::Whole(_) => None,
            Self::Path(path) => Some(path),
        }
    }
}

/// `text`, unless it starts with a scheme and `://`.
pub(super) fn unless_whole(text: &str) -> Option<&str> {
    let start = text.trim_start().split_once(':');
    let is_whole = start.is_some_and(|(scheme, rest)| rest.starts_with("//") && is_scheme(scheme));
    (!is_whole).then_some(text)
}

fn check_path(path: &str) -> Result<(), Error> {
    if matches!(path.as_bytes(), [b'/' | b'\\', b'/' | b'\\', ..]) {
        return Err(invalid(
            "the path starts with two slashes, as a host would: give one at most, or a whole URL",
        ));
    }
    if climbs(path) {
        return Err(invalid(
            "the path has a `..` segment, which could lead out of the `base_url`: \
             if that is meant, give the whole URL",
        ));
    }
    Ok(())
}

/// Whether some server would find a `..` segment. Many decode escapes first, some take `\` for `/`, and
/// some drop what follows a `;`.
fn climbs(path: &str) -> bool {
    let bytes = path.as_bytes();
    let is_suspect = |at| matches!(bytes[at..], [b'.', b'.', ..] | [b'%', b'2', b'e' | b'E', ..]);
    if !memchr::memchr2_iter(b'.', b'%', bytes).any(is_suspect) {
        return false;
    }
    // How many dots the segment has so far, if it has nothing else.
    let mut dots = Some(0);
    for byte in percent_decode_str(path).chain([b'/']) {
        dots = match byte {
            b'/' | b'\\' | b';' if dots == Some(2) => return true,
            b'/' | b'\\' => Some(0),
            b'.' => dots.map(|count: usize| count + 1),
            _ => None,
        };
    }
    false
}
