//! The one public error.

#[cfg(feature = "socks")]
pub(super) mod socks;
pub(super) mod tls;

use std::borrow::Cow;
use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use http::StatusCode;

use super::BoxError;
use super::info::{Info, Phase};

/// Why a request, or a call on the client, failed.
///
/// An error tells what went wrong ([`kind`](Self::kind)), how far the request had come
/// ([`phase`](Self::phase)), whether the server may have seen it ([`delivery`](Self::delivery)),
/// and what [`setting`](Self::setting) would change the outcome. Its text, whose wording may
/// change, holds no path, query, header value or credential.
///
/// [`Retry`](crate::Retry) tries again for you. In a loop of your own, ask the kind whether another
/// try can help, and the delivery whether it is safe:
///
/// ```no_run
/// use moorline::{Delivery, Error, ErrorKind};
///
/// fn may_retry(error: &Error) -> bool {
///     let may_pass = error.is_timeout() || error.kind() == ErrorKind::Connect;
///     may_pass && error.delivery() == Delivery::NotSent
/// }
///
/// # let client = moorline::Client::new()?;
/// let order = || client.post("https://example.com/orders").body("rope").send().wait();
/// let response = match order() {
///     Err(error) if may_retry(&error) => order()?,
///     result => result?,
/// };
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    setting: Option<&'static str>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    status: Option<StatusCode>,
    http2_code: Option<u32>,
    phase: Phase,
    delivery: Delivery,
    info: Info,
}

impl Error {
    /// What went wrong, as a value to match on.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the request was doing when it failed.
    pub fn phase(&self) -> Phase {
        self.0.phase
    }

    /// Whether the server may have acted on the request, over all its attempts and redirects.
    pub fn delivery(&self) -> Delivery {
        self.0.delivery
    }

    /// The host that the request was for, if its URL could be parsed.
    pub fn host(&self) -> Option<&str> {
        self.0.info.url.as_ref().map(|url| url.host())
    }

    /// The name of the builder method whose value led to this error, if one did.
    pub fn setting(&self) -> Option<&'static str> {
        self.0.setting
    }

    /// The status behind [`ErrorKind::Status`], the 401 behind an [`ErrorKind::Hook`], or the status
    /// with which a proxy refused a tunnel.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.status
    }

    /// The error code with which an HTTP/2 server reset the request's stream, or closed its
    /// connection. RFC 9113 section 7 lists them: 8, for one, is `CANCEL`.
    pub fn http2_code(&self) -> Option<u32> {
        self.0.http2_code
    }

    /// The request's timings and connection, as far as it came.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// Whether any of the timeouts ran out.
    pub fn is_timeout(&self) -> bool {
        use ErrorKind::*;
        matches!(self.0.kind, LeaseTimeout | ConnectTimeout | ReadTimeout | Stalled | Timeout)
    }

    /// Whether no connection could be opened: the lookup, the connect, the proxy or the TLS handshake
    /// failed, or `connect_timeout` ran out. An earlier hop or attempt may have been sent, which
    /// [`delivery`](Self::delivery) tells.
    pub fn is_connect(&self) -> bool {
        // TLS can also fail on an open connection.
        let was_open = matches!(self.0.phase, Phase::Write | Phase::FirstByte | Phase::Body);
        self.0.kind.is_of_dial() && !was_open
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            setting: None,
            source: None,
            status: None,
            http2_code: None,
            phase: Phase::Prepare,
            delivery: Delivery::NotSent,
            info: Info::default(),
        }))
    }

    /// An error of the operating system or of TLS, met while doing `what`. It is of `kind` unless
    /// it is clearly of another.
    pub(crate) fn from_io(kind: ErrorKind, what: impl fmt::Display, error: io::Error) -> Self {
        Self::from_shared_io(kind, what, Arc::new(error))
    }

    pub(crate) fn from_shared_io(
        kind: ErrorKind,
        what: impl fmt::Display,
        error: Arc<io::Error>,
    ) -> Self {
        if let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return tls::tls_error(cause);
        }
        let kind = match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS) => {
                ErrorKind::OutOfResources
            }
            _ => kind,
        };
        Self::new(kind, format!("{what}: {error}")).with_shared_source(error)
    }

    pub(crate) fn zero(setting: &'static str) -> Self {
        let message = format!("`{setting}` must be greater than zero");
        Self::new(ErrorKind::InvalidConfig, message).with_setting(setting)
    }

    pub(crate) fn body_too_large(limit: u64) -> Self {
        let message = format!("the response body is over the limit of {limit} bytes");
        Self::new(ErrorKind::BodyTooLarge, message).with_setting("max_body_size")
    }

    pub(crate) fn source_failed(cause: BoxError) -> Self {
        Self::new(ErrorKind::Upload, "the source of the request body failed").with_source(cause)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the request was cancelled")
    }

    pub(crate) fn shutdown() -> Self {
        Self::new(ErrorKind::Shutdown, "the client was shut down")
    }

    pub(crate) fn panicked() -> Self {
        Self::new(ErrorKind::Panicked, "code that ran for this request panicked")
    }

    /// The error of an HTTP/1 request, if `input` is how an HTTP/2 server begins: with the header of a
    /// SETTINGS or a GOAWAY frame.
    pub(crate) fn if_http2_greeting(input: &[u8]) -> Option<Self> {
        let message = "the server answered in HTTP/2, and the request was in HTTP/1.1";
        matches!(input, [0, _, _, 4 | 7, 0, 0, 0, 0, 0, ..])
            .then(|| Self::new(ErrorKind::Protocol, message).with_setting("http2_prior_knowledge"))
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        self.edit(|details| details.message = message.into())
    }

    pub(crate) fn with_setting(self, setting: &'static str) -> Self {
        self.edit(|details| details.setting = Some(setting))
    }

    pub(crate) fn with_source(self, source: impl Into<BoxError>) -> Self {
        self.with_shared_source(source.into().into())
    }

    fn with_shared_source(self, source: Arc<dyn StdError + Send + Sync>) -> Self {
        self.edit(|details| details.source = Some(source))
    }

    /// Adds an earlier error that may explain this one, to the text and as the source.
    pub(crate) fn because_of(self, what: &str, cause: Self) -> Self {
        let message = format!("{}; {what}: {}", self.message(), cause.message());
        self.with_message(message).with_source(cause)
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        self.edit(|details| details.status = Some(status))
    }

    pub(crate) fn with_http2_code(self, code: Option<u32>) -> Self {
        self.edit(|details| details.http2_code = code)
    }

    /// Makes the error that of one request.
    pub(crate) fn with_context(self, phase: Phase, delivery: Delivery, info: Info) -> Self {
        self.edit(|details| {
            (details.phase, details.delivery, details.info) = (phase, delivery, info)
        })
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, setting, phase, delivery, info, .. } = &*self.0;
        f.write_str(message)?;
        if let Some(url) = &info.url {
            write!(f, " ({}, {phase}, {delivery})", url.host_and_port())?;
        }
        match setting {
            Some(setting) if !message.contains(setting) => write!(f, "; see `{setting}`"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("message", &self.0.message)
            .field("host", &self.host())
            .field("phase", &self.0.phase)
            .field("delivery", &self.0.delivery)
            .field("setting", &self.0.setting)
            .finish_non_exhaustive()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// The [`Error`] stays inside, and [`io::Error::downcast`] gives it back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            _ if error.is_timeout() => io::ErrorKind::TimedOut,
            ErrorKind::ConnectionClosed => io::ErrorKind::UnexpectedEof,
            ErrorKind::Protocol | ErrorKind::Decode => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// What went wrong, as [`Error::kind`] tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting has a value that cannot work.
    InvalidConfig,
    /// The URL cannot be requested.
    InvalidUrl,
    /// A header or the body cannot be sent as given.
    InvalidRequest,
    /// `max_pending` requests wait already.
    QueueFull,
    /// No connection became free within `lease_timeout`.
    LeaseTimeout,
    /// The host's name could not be resolved.
    Resolve,
    /// No address of the host could be connected to.
    Connect,
    /// Name lookup, connect, tunnel and TLS together took longer than `connect_timeout`.
    ConnectTimeout,
    /// TLS failed, as it does when a certificate is refused.
    Tls,
    /// The proxy cannot be used, failed in TLS, or refused the tunnel.
    Proxy,
    /// The proxy wants credentials, or other ones, for the tunnel.
    ProxyAuth,
    /// The server neither sent nor took a byte for `read_timeout`.
    ReadTimeout,
    /// The caller neither read the response nor fed the upload for `stall_timeout`.
    Stalled,
    /// The whole request's `timeout` or `deadline` passed.
    Timeout,
    /// The connection ended before the response did.
    ConnectionClosed,
    /// The response breaks the rules of HTTP, or a limit on its head.
    Protocol,
    /// The response body is over `max_body_size`.
    BodyTooLarge,
    /// The response body is not valid in its compression, charset or format.
    Decode,
    /// The source of the request body failed, or had another length than stated.
    Upload,
    /// A redirect was not followed: there were too many, or the target is invalid or not HTTPS.
    Redirect,
    /// `error_for_status` met a status of 400 or more, or `Upgrade::switched` a refusal.
    Status,
    /// The request was cancelled.
    Cancelled,
    /// Code that ran for the request, such as a consumer or a body's source, panicked.
    Panicked,
    /// The client was shut down, or is used in the child of a `fork`.
    Shutdown,
    /// A blocking call was made on a reactor thread, such as from a callback.
    BlockingOnReactor,
    /// The process ran out of file descriptors, threads or kernel memory, or a reactor out of its
    /// memory for decompression.
    OutOfResources,
    /// An HTTP/2 server reset the request's stream. [`Error::http2_code`] has its reason.
    Reset,
    /// A hook failed the request, with the error that is this one's `source`, or did not give
    /// credentials in time.
    Hook,
}

impl ErrorKind {
    /// Whether it is one of the ways in which a dial fails.
    pub(crate) fn is_of_dial(self) -> bool {
        use ErrorKind::*;
        matches!(self, Resolve | Connect | ConnectTimeout | Tls | Proxy | ProxyAuth)
    }
}

/// How far a failed request got, and so whether it is safe to send again. The value only rises over
/// a request's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Delivery {
    /// No byte of the request was written, so it is safe to send again.
    NotSent,
    /// Some or all of the request was written, and the server may have acted on it.
    MaybeSent,
    /// The server had begun to answer.
    ResponseBegun,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotSent => "not sent",
            Self::MaybeSent => "may have been sent",
            Self::ResponseBegun => "response begun",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_that_fails_on_an_open_connection_is_no_failure_to_connect() {
        let error = tls::tls_error(&rustls::Error::DecryptError);
        let during = |phase| error.clone().with_context(phase, Delivery::NotSent, Info::default());
        assert!(during(Phase::Tls).is_connect());
        assert!(!during(Phase::Body).is_connect());
    }
}
