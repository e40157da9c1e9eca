//! Builds a request, and sends it.

mod body;
#[cfg(feature = "serde")]
mod serialized;

use std::borrow::Borrow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, Response, Version};

use super::client::Client;
use super::pending::Pending;
use super::upload::Upload;
use crate::config::tls::TlsConfig;
use crate::config::{Hedge, Options, Proxy, Replay, Retry, StateToken};
use crate::engine::{Reservation, refusal};
use crate::message::{
    Error, IntoHeaderName, IntoHeaderValue, IntoUrl, Message, encode_form, headers,
};
use crate::policy::draft::Draft;
use crate::recipient::{self, Body, Collector, Consumer, Feeder, Refused, Streamer};
use crate::request::{Handle, Recipient};
use crate::sync::after_waiters;

/// A request that has not been sent yet.
///
/// A setting that is not made here comes from the [`ClientBuilder`](crate::ClientBuilder). The
/// first mistake, such as a bad URL or header, is reported when the request is sent. The usual
/// ways to send are:
///
/// | Method | The response | Arrives |
/// |---|---|---|
/// | [`send`](Self::send) | whole | where you wait or `.await` |
/// | [`send_then`](Self::send_then) | whole | in a callback, on a reactor |
/// | [`send_streaming`](Self::send_streaming) | piece by piece | where you read the [`Body`] |
/// | [`send_to`](Self::send_to) | piece by piece | in a [`Consumer`], on a reactor |
///
/// [`send_upgrade`](Self::send_upgrade) takes the connection over, and the `_local` forms take code
/// that is not `Send`.
///
/// ```no_run
/// # use std::time::Duration;
/// # let client = moorline::Client::new()?;
/// let response = client
///     .post("https://api.example.com/orders")
///     .bearer_auth("token")
///     .form([("item", "rope"), ("metres", "30")])
///     .timeout(Duration::from_millis(250))
///     .send()
///     .wait()?;
/// # Ok::<(), moorline::Error>(())
/// ```
#[must_use = "a request does nothing until it is sent"]
pub struct RequestBuilder {
    client: Client,
    reservation: Option<Arc<Reservation>>,
    draft: Result<Box<Draft>, Error>,
    options: Options,
}

/// Sending.
impl RequestBuilder {
    /// Sends the request now, and collects the whole response in memory. A 4xx or 5xx status is a
    /// response, and not an error.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// // Both are under way before the first wait.
    /// let prices = client.get("https://example.com/prices").send();
    /// let stock = client.get("https://example.com/stock").send();
    /// println!("{} and {}", prices.wait()?.status(), stock.wait()?.status());
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn send(self) -> Pending<Response<Bytes>> {
        Pending::start(|promise| self.submit(Collector::new(|result| promise.send(result))))
    }

    /// Sends the request now, and calls `callback` with the collected response or the error.
    ///
    /// After `Ok` the callback runs exactly once, on a reactor and never inside this call. It may
    /// use the client, and must not block. After `Err` it never runs.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// client.get("https://example.com/prices").send_then(|result| match result {
    ///     Ok(response) => println!("{} bytes", response.body().len()),
    ///     Err(error) => eprintln!("{error}"),
    /// })?;
    /// # Ok::<(), moorline::Error>(())
    /// ```
    #[inline]
    pub fn send_then(
        self,
        callback: impl FnOnce(Result<Response<Bytes>, Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        self.submit(Collector::new(after_waiters(callback)))
    }

    /// Sends the request now, and yields the response as soon as its head has come, with a [`Body`]
    /// to read.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let mut response = client.get("https://example.com/log").send_streaming().wait()?;
    /// std::io::copy(response.body_mut(), &mut std::io::stdout())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_streaming(self) -> Pending<Response<Body>> {
        let max_body_size = self.options.max_body_size;
        Pending::start(|promise| self.submit(Streamer::new(promise, max_body_size)))
    }

    /// Sends the request now, and hands the response to `consumer`, on a reactor, as it comes.
    ///
    /// After `Err` the consumer gets no call, and is dropped; [`try_send_to`](Self::try_send_to)
    /// gives it back. [`Consumer`] has an example.
    #[inline]
    pub fn send_to(self, consumer: impl Consumer) -> Result<Handle, Error> {
        self.submit(Feeder::new(consumer))
    }

    /// Sends the request now for `consumer` to receive, and gives the consumer back if the request
    /// is refused. That costs one allocation more than [`send_to`](Self::send_to).
    #[inline]
    pub fn try_send_to<C: Consumer>(self, consumer: C) -> Result<Handle, Refused<C>> {
        recipient::lend(consumer, |feeder| self.submit(feeder))
    }

    #[inline]
    pub(super) fn submit(self, recipient: impl Recipient + 'static) -> Result<Handle, Error> {
        self.client.engine().send(self.draft?, self.options, self.reservation.as_deref(), recipient)
    }
}

/// Headers and query.
impl RequestBuilder {
    /// Adds a header, which takes the place of a default header of the same name.
    ///
    /// A field that may occur once, such as `Authorization` or `Content-Type`, replaces an earlier
    /// value, and a cookie replaces the cookie of its name. Any other field gains a value:
    /// [`headers`](Self::headers) replaces those. What follows or replaces a secret is secret.
    ///
    /// `Content-Length` must agree with the body, and gives a streamed one its length.
    #[inline]
    pub fn header(self, name: impl IntoHeaderName, value: impl IntoHeaderValue) -> Self {
        self.edit(|message| message.headers.add(name, value, false))
    }

    /// Adds a header that a redirect must not take to another origin, such as an API key.
    /// `Authorization`, `Cookie`, and any value that is marked sensitive are treated so anyway.
    #[inline]
    pub fn secret_header(self, name: impl IntoHeaderName, value: impl IntoHeaderValue) -> Self {
        self.edit(|message| message.headers.add(name, value, true))
    }

    /// Adds these headers, each in place of any earlier ones of its name.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.edit(|message| message.headers.replace(headers))
    }

    /// Sets `Authorization` for the Basic scheme.
    pub fn basic_auth(self, user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        self.edit(|message| {
            let value = headers::basic_credentials(user.as_ref(), password.as_ref())?;
            message.headers.set(AUTHORIZATION, value)
        })
    }

    /// Sets `Authorization` for the Bearer scheme. White space around the token, such as the line
    /// end of the file that it came from, is dropped.
    pub fn bearer_auth(self, token: impl AsRef<str>) -> Self {
        self.secret_header(AUTHORIZATION, headers::bearer_credentials(token.as_ref()))
    }

    /// Answers the Digest challenge of this request's server as this user, in place of an earlier
    /// `Authorization` and of the client's login. An `Authorization` that a hook adds wins.
    ///
    /// The request is first sent to get the challenge, so it must be one that can be sent again. With
    /// [`ClientBuilder::digest_auth`](crate::ClientBuilder::digest_auth) most are sent once.
    #[cfg(feature = "digest")]
    pub fn digest_auth(self, user: &str, password: &str) -> Self {
        use crate::hooks::digest::{Digest, Scope};

        self.edit_with_options(|message, options| {
            message.url.take_credentials();
            message.headers.as_map_mut().remove(AUTHORIZATION);
            options.change_hooks(|it| it.set_digest(Digest::new(user, password, Scope::Request)));
            Ok(())
        })
    }

    /// Percent-encodes `pairs`, and adds them to the URL's query.
    pub fn query<K: AsRef<str>, V: AsRef<str>>(
        self,
        pairs: impl IntoIterator<Item: Borrow<(K, V)>>,
    ) -> Self {
        self.edit(|message| message.url.append_query(&encode_form(pairs)))
    }

    /// Gives the client's hooks a value for this request, such as a trace context, in place of any
    /// earlier one of its type. They find it in [`AttemptHead::extensions`](crate::AttemptHead::extensions).
    pub fn extension(mut self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.options.change_extensions(|extensions| _ = extensions.insert(value));
        self
    }

    /// Copies the request so that it can be sent again, or returns `None` if its body can be read
    /// only once. Bytes and regular files can be read again.
    pub fn try_clone(&self) -> Option<Self> {
        let draft = match &self.draft {
            Ok(draft) => Ok(draft.try_clone()?),
            Err(error) => Err(error.clone()),
        };
        let (client, reservation) = (self.client.clone(), self.reservation.clone());
        Some(Self { client, reservation, draft, options: self.options.clone() })
    }

    #[inline]
    fn edit(self, change: impl FnOnce(&mut Message) -> Result<(), Error>) -> Self {
        self.edit_with_options(|message, _| change(message))
    }

    #[inline]
    pub(super) fn edit_with_options(
        mut self,
        change: impl FnOnce(&mut Message, &mut Options) -> Result<(), Error>,
    ) -> Self {
        if let Ok(draft) = &mut self.draft
            && let Err(error) = change(&mut draft.message, &mut self.options)
        {
            self.draft = Err(refusal(error, &draft.message.url));
        }
        self
    }
}

/// Limits, and the way to the server.
impl RequestBuilder {
    /// Limits the whole request, from `send` to the end of the body, over all redirects and retries.
    /// Zero is a budget that is spent: the request times out, and is not sent.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Ends the whole request at `deadline`, so that many requests can share one budget. If a
    /// [`timeout`](Self::timeout) is set too, the earlier end wins.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.options.deadline = Some(deadline);
        self
    }

    /// How long this request waits for a connection to become free, in place of the client's
    /// [`lease_timeout`](crate::ClientBuilder::lease_timeout).
    pub fn lease_timeout(mut self, timeout: Duration) -> Self {
        self.options.lease_timeout = timeout;
        self
    }

    /// How long the server may neither send nor take a byte of this request, in place of the
    /// client's [`read_timeout`](crate::ClientBuilder::read_timeout).
    pub fn read_timeout(mut self, timeout: Duration) -> Self {
        self.options.read_timeout = timeout;
        self.refuse_zero("read_timeout", timeout.is_zero())
    }

    /// How long the caller may leave its streamed response's full buffer unread, or its upload unfed,
    /// in place of the client's [`stall_timeout`](crate::ClientBuilder::stall_timeout).
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.options.stall_timeout = timeout;
        self.refuse_zero("stall_timeout", timeout.is_zero())
    }

    /// The largest response body that this request accepts, counted after decompression, in place
    /// of the client's [`max_body_size`](crate::ClientBuilder::max_body_size).
    pub fn max_body_size(mut self, bytes: u64) -> Self {
        self.options.max_body_size = Some(bytes);
        self.refuse_zero("max_body_size", bytes == 0)
    }

    /// How many redirects this request follows, in place of the client's
    /// [`max_redirects`](crate::ClientBuilder::max_redirects). With zero, a redirect is the
    /// response.
    pub fn max_redirects(mut self, count: u32) -> Self {
        self.options.max_redirects = count;
        self
    }

    /// Whether this request may be written a second time when a reused connection dies before any
    /// of the response has come, in place of the client's [`replay`](crate::ClientBuilder::replay).
    pub fn replay(mut self, policy: Replay) -> Self {
        self.options.replay = policy;
        self
    }

    /// When this request is tried again, in place of the client's
    /// [`retry`](crate::ClientBuilder::retry). With `None` it never is.
    pub fn retry(mut self, retry: impl Into<Option<Retry>>) -> Self {
        let set = self.options.set_retry(retry.into());
        self.edit(|_| set)
    }

    /// When a copy of this request is sent, in place of the client's
    /// [`hedge`](crate::ClientBuilder::hedge). With `None` none is.
    pub fn hedge(mut self, hedge: impl Into<Option<Hedge>>) -> Self {
        self.options.set_hedge(hedge.into());
        self
    }

    /// Whether this request asks for a compressed response and undoes the compression, in place of
    /// the client's [`decompress`](crate::ClientBuilder::decompress).
    pub fn decompress(mut self, enabled: bool) -> Self {
        self.options.decompress = enabled;
        self
    }

    /// Keeps this request to connections that belong to `token`, for a server that ties state, such
    /// as a login, to the connection.
    ///
    /// The request takes a connection that has the token, or else one that has none, which gets the
    /// token for life. A request without a token never gets such a connection.
    pub fn state_token(mut self, token: impl Into<Arc<str>>) -> Self {
        self.options.routing_mut().state_token = Some(StateToken(token.into()));
        self
    }

    /// Sends this request with its own TLS settings, on connections that no other [`TlsConfig`]
    /// shares.
    pub fn tls(mut self, config: TlsConfig) -> Self {
        self.options.routing_mut().tls = Some(config);
        self
    }

    /// Replaces the client's proxy for the schemes and hosts that `proxy` is for. Another, to which a
    /// redirect may lead, keeps the client's. [`Proxy::none`] clears all.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.options.update_proxy(self.client.config(), proxy);
        self
    }

    /// Sends this request over the Unix domain socket at `path`, and through no proxy. The URL
    /// still gives `Host`, and whether to use TLS.
    pub fn unix_socket(mut self, path: impl AsRef<Path>) -> Self {
        self.options.routing_mut().unix_socket = Some(path.as_ref().into());
        self
    }

    /// Demands [`Version::HTTP_11`] or [`Version::HTTP_2`], whatever the client's setting. The request
    /// fails if the server does not speak it. Redirects keep the demand.
    ///
    /// The version is part of the route, so such requests have connections and limits of their own,
    /// unless the client speaks only that version anyway.
    pub fn version(mut self, version: Version) -> Self {
        match version.try_into() {
            Ok(protocol) => self.options.routing_mut().protocol = Some(protocol),
            Err(error) => return self.edit(|_| Err(error)),
        }
        self
    }
}

impl RequestBuilder {
    #[inline]
    pub(super) fn new(client: &Client, method: Method, url: impl IntoUrl) -> Self {
        Self {
            draft: client.locate(url).map(|url| Draft::new(Message::new(method, url))),
            options: client.options(),
            client: client.clone(),
            reservation: None,
        }
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn from_request(client: &Client, request: http::Request<impl Into<Upload>>) -> Self {
        let (parts, body) = request.into_parts();
        let mut request = Self::new(client, parts.method, parts.uri);
        if !parts.extensions.is_empty() {
            request.options.change_extensions(|extensions| *extensions = parts.extensions);
        }
        request.headers(parts.headers).body(body)
    }

    fn refuse_zero(self, setting: &'static str, is_zero: bool) -> Self {
        self.edit(|_| if is_zero { Err(Error::zero(setting)) } else { Ok(()) })
    }

    pub(super) fn on(mut self, reservation: Arc<Reservation>, options: &Options) -> Self {
        (self.reservation, self.options.routing) = (Some(reservation), options.routing.clone());
        self
    }
}

/// Shows no path, query, header value or body.
impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.draft.as_ref().map(|draft| &draft.message);
        f.debug_struct("RequestBuilder").field("message", &message).finish_non_exhaustive()
    }
}
