//! One attempt at a request, as hooks see and change it.

use std::borrow::Borrow;
use std::sync::{Arc, LazyLock};
use std::{fmt, mem};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST, RANGE, TRANSFER_ENCODING};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Version};

use crate::message::{
    Error, ErrorKind, IntoHeaderName, IntoHeaderValue, Url, ascii, encode_form, headers,
};

/// One attempt at a request: its method, URL, headers and body, as they go to the server.
///
/// A [`before_attempt`](crate::ClientBuilder::before_attempt) hook may change it, and the other hooks
/// see it as it was sent. The changes hold for this attempt alone: the next one starts from the
/// request again.
///
/// **What a hook adds counts as secret,** except inside [`for_any_origin`](Self::for_any_origin). A
/// header is marked sensitive, and on a [foreign](Self::is_foreign) origin nothing is added at all.
pub struct AttemptHead {
    draft: Draft,
    /// A hook is inside `for_any_origin`.
    is_for_any_origin: bool,
    /// The cookie store has seen the head of the response.
    #[cfg(feature = "cookies")]
    pub(super) are_cookies_stored: bool,
    /// It is there if a Digest login is for this attempt.
    #[cfg(feature = "digest")]
    pub(super) digest: Option<super::digest::Sent>,
}

/// What an attempt sends.
pub(crate) struct Draft {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) version: Version,
    /// With `Host` and the field that frames the body, which the wire writes by itself.
    pub(crate) headers: HeaderMap,
    /// `Accept-Encoding` is there because we decompress, and not because the user has set it.
    pub(crate) has_our_encoding: bool,
    /// `Connection: close` was among the headers that this version does not send.
    pub(crate) implies_close: bool,
    pub(crate) body: Option<Bytes>,
    pub(crate) extensions: Option<Arc<Extensions>>,
    pub(crate) standing: Standing,
}

/// Whether an attempt's origin is the one that the request's secrets are meant for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Home,
    Foreign,
}

/// Reading.
impl AttemptHead {
    /// The method, which a redirect may have changed to GET.
    pub fn method(&self) -> &Method {
        &self.draft.method
    }

    /// The URL that this attempt asks for.
    pub fn url(&self) -> &Url {
        &self.draft.url
    }

    /// The HTTP version that the attempt's connection speaks.
    pub fn version(&self) -> Version {
        self.draft.version
    }

    /// Every header that is sent, with the defaults, `Host` and `Content-Length`. Only the login of
    /// a [`Proxy`](crate::Proxy) is not shown, and a Digest answer comes after `before_attempt`.
    /// Under HTTP/2, `Host` is sent as `:authority`.
    pub fn headers(&self) -> &HeaderMap {
        &self.draft.headers
    }

    /// The body, if it is in memory. It is empty for a request that has none, and `None` for a file
    /// or a stream.
    pub fn body(&self) -> Option<&[u8]> {
        self.draft.body.as_deref()
    }

    /// The values from [`RequestBuilder::extension`](crate::RequestBuilder::extension), and the
    /// extensions of an [`http::Request`].
    pub fn extensions(&self) -> &Extensions {
        static NONE: LazyLock<Extensions> = LazyLock::new(Extensions::new);
        self.draft.extensions.as_deref().unwrap_or(&NONE)
    }

    /// Whether the request's secrets are withheld here: a redirect has left the request's scheme,
    /// host or port, or the URL is not on those of the [`base_url`](crate::ClientBuilder::base_url).
    pub fn is_foreign(&self) -> bool {
        self.draft.standing == Standing::Foreign
    }
}

/// Changing. `Host`, `Content-Length` and `Transfer-Encoding` cannot be changed.
impl AttemptHead {
    /// Gives the header `name` this one value.
    pub fn set_header(
        &mut self,
        name: impl IntoHeaderName,
        value: impl IntoHeaderValue,
    ) -> Result<(), Error> {
        self.change_header(name, value, |map, name, mut value| {
            value.set_sensitive(value.is_sensitive() || headers::is_secret(map, &name));
            map.try_insert(name, value).map(drop).map_err(headers::too_many_headers)
        })
    }

    /// Adds a header as [`RequestBuilder::header`](crate::RequestBuilder::header) does: a list gains
    /// a value, and a cookie joins the others.
    pub fn add_header(
        &mut self,
        name: impl IntoHeaderName,
        value: impl IntoHeaderValue,
    ) -> Result<(), Error> {
        self.change_header(name, value, headers::add)
    }

    /// Leaves the header `name` out, also on a foreign origin.
    pub fn remove_header(&mut self, name: impl IntoHeaderName) -> Result<(), Error> {
        let (name, _) = headers::checked(name, HeaderValue::from_static(""))?;
        check_name(&name)?;
        self.draft.headers.remove(name);
        Ok(())
    }

    /// Percent-encodes `pairs`, and adds them to the URL's query.
    pub fn add_query<K: AsRef<str>, V: AsRef<str>>(
        &mut self,
        pairs: impl IntoIterator<Item: Borrow<(K, V)>>,
    ) -> Result<(), Error> {
        let mut url = self.draft.url.clone();
        url.append_query(&encode_form(pairs))?;
        self.change_url(url);
        Ok(())
    }

    /// Replaces the URL's path and query with `target`, which must start with `/`.
    pub fn set_path_and_query(&mut self, target: &str) -> Result<(), Error> {
        if !target.starts_with('/') {
            let message = "a hook cannot move a request to another server: give a path that \
                           starts with `/`";
            return Err(Error::new(ErrorKind::InvalidUrl, message));
        }
        let url = [ascii(self.draft.url.origin()), target].concat().parse()?;
        self.change_url(url);
        Ok(())
    }

    /// Runs `change`, whose additions are sent even to a [foreign](Self::is_foreign) origin. It is
    /// for what is no secret, such as a trace header, and for what you have chosen by this attempt's
    /// URL, such as its cookies.
    pub fn for_any_origin<R>(&mut self, change: impl FnOnce(&mut Self) -> R) -> R {
        let outer = mem::replace(&mut self.is_for_any_origin, true);
        let result = change(self);
        self.is_for_any_origin = outer;
        result
    }
}

impl AttemptHead {
    pub(crate) fn new(draft: Draft) -> Self {
        Self {
            draft,
            is_for_any_origin: false,
            #[cfg(feature = "cookies")]
            are_cookies_stored: false,
            #[cfg(feature = "digest")]
            digest: None,
        }
    }

    /// Runs a hook whose secrets are meant for another server than this attempt's.
    pub(super) fn as_foreign<R>(&mut self, hook: impl FnOnce(&mut Self) -> R) -> R {
        let standing = mem::replace(&mut self.draft.standing, Standing::Foreign);
        let result = hook(self);
        self.draft.standing = standing;
        result
    }

    pub(crate) fn implies_close(&self) -> bool {
        self.draft.implies_close
    }

    fn may_add(&self) -> bool {
        !self.is_foreign() || self.is_for_any_origin
    }

    fn change_url(&mut self, url: Url) {
        if self.may_add() {
            self.draft.url = url;
        }
    }

    fn change_header(
        &mut self,
        name: impl IntoHeaderName,
        value: impl IntoHeaderValue,
        change: impl FnOnce(&mut HeaderMap, HeaderName, HeaderValue) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (name, mut value) = headers::checked(name, value)?;
        check_name(&name)?;
        value.set_sensitive(value.is_sensitive() || !self.is_for_any_origin);
        if !self.may_add() {
            return Ok(());
        }
        // Either of these rules ours out, as it does when the request has it.
        if matches!(name, RANGE | ACCEPT_ENCODING) && mem::take(&mut self.draft.has_our_encoding) {
            self.draft.headers.remove(ACCEPT_ENCODING);
        }
        change(&mut self.draft.headers, name, value)
    }
}

/// Shows no path, query, header value or body.
impl fmt::Debug for AttemptHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AttemptHead")
            .field("method", self.method())
            .field("url", self.url())
            .field("headers", &Vec::from_iter(self.headers().keys()))
            .finish_non_exhaustive()
    }
}

/// Refuses a header that no hook may change.
pub(crate) fn check_name(name: &HeaderName) -> Result<(), Error> {
    let why = match *name {
        HOST => "says which server the request is for: set it on the request",
        CONTENT_LENGTH | TRANSFER_ENCODING => "follows from the body",
        _ => return Ok(()),
    };
    let message = format!("a hook cannot change `{name}`, which {why}");
    Err(Error::new(ErrorKind::InvalidRequest, message))
}
