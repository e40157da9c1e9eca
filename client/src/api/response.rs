//! What moorline adds to an [`http::Response`].

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};

#[cfg(feature = "cookies")]
use crate::hooks::cookies::{self, Cookie};
use crate::message::{Delivery, Error, ErrorKind, Info, Phase, Reason};

/// Adds status checks, decoding and the request's record to an [`http::Response`].
///
/// ```no_run
/// use moorline::ResponseExt;
///
/// # let client = moorline::Client::new()?;
/// let response = client.get("https://example.com/").send().wait()?.error_for_status()?;
/// println!("{} came in {:?}", response.text()?, response.info().timings.total());
/// # Ok::<(), moorline::Error>(())
/// ```
pub trait ResponseExt<B>: Sized {
    /// The request's record: its final URL, its timings and its connection.
    ///
    /// The record is kept among the response's extensions. A response that is not moorline's has an
    /// empty one.
    fn info(&self) -> &Info;

    /// The words after the status code, which may be none or not be UTF-8. HTTP/2 has no such phrase.
    fn reason(&self) -> Option<&[u8]>;

    /// Turns a response whose status is 400 or more into an error of kind [`ErrorKind::Status`].
    fn error_for_status(self) -> Result<Self, Error>;

    /// Fails with [`ErrorKind::Status`] if the status is 400 or more, and leaves you the response,
    /// so that you can read an error's body.
    fn error_for_status_ref(&self) -> Result<&Self, Error>;

    /// The body as text, in the charset that `Content-Type` names, or else UTF-8. Bytes that are not
    /// valid in it are an error.
    fn text(&self) -> Result<String, Error>
    where
        B: AsRef<[u8]>;

    /// The body as text, in the charset that `Content-Type` names, or else UTF-8, with U+FFFD for
    /// bytes that are not valid in it.
    fn text_lossy(&self) -> String
    where
        B: AsRef<[u8]>;

    /// The cookies that this response sets or deletes, with or without a cookie store. Those that a
    /// [`Jar`](crate::cookies::Jar) would refuse from this URL are left out.
    #[cfg(feature = "cookies")]
    fn cookies(&self) -> Vec<Cookie>;

    /// Parses the body as JSON, which is UTF-8 whatever `Content-Type` says (RFC 8259 8.1).
    #[cfg(feature = "json")]
    fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error>
    where
        B: AsRef<[u8]>;
}

impl<B> ResponseExt<B> for Response<B> {
    fn info(&self) -> &Info {
        static EMPTY: LazyLock<Info> = LazyLock::new(Info::default);
        self.extensions().get().unwrap_or(&EMPTY)
    }

    fn reason(&self) -> Option<&[u8]> {
        Reason::of(self)
    }

    fn error_for_status(self) -> Result<Self, Error> {
        self.error_for_status_ref()?;
        Ok(self)
    }

    fn error_for_status_ref(&self) -> Result<&Self, Error> {
        // A status from 600 up is not valid, and is to be taken for a 5xx (RFC 9110 15).
        if self.status() < StatusCode::BAD_REQUEST { Ok(self) } else { Err(status_error(self, "")) }
    }

    fn text(&self) -> Result<String, Error>
    where
        B: AsRef<[u8]>,
    {
        match charset(self).decode(self.body().as_ref()) {
            (text, _, false) => Ok(text.into_owned()),
            (_, charset, true) => Err(error(
                self,
                ErrorKind::Decode,
                format!("the body is not valid {}", charset.name()),
            )),
        }
    }

    fn text_lossy(&self) -> String
    where
        B: AsRef<[u8]>,
    {
        charset(self).decode(self.body().as_ref()).0.into_owned()
    }

    #[cfg(feature = "cookies")]
    fn cookies(&self) -> Vec<Cookie> {
        self.info().url.as_ref().map_or_else(Vec::new, |url| cookies::set_by(self.headers(), url))
    }

    #[cfg(feature = "json")]
    fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error>
    where
        B: AsRef<[u8]>,
    {
        let (text, _, is_malformed) = UTF_8.decode(self.body().as_ref());
        if is_malformed {
            return Err(error(self, ErrorKind::Decode, "the body is not valid UTF-8".into()));
        }
        // serde's own text can quote the body, so it stays in the source.
        serde_json::from_str(&text).map_err(|cause| {
            let (line, column) = (cause.line(), cause.column());
            let message =
                format!("the body is not the expected JSON, at line {line} column {column}");
            error(self, ErrorKind::Decode, message).with_source(cause)
        })
    }
}

/// An error that names the status of `response`, and goes on with `sequel`.
pub(super) fn status_error<B>(response: &Response<B>, sequel: &str) -> Error {
    let status = response.status();
    let message = match status.canonical_reason() {
        Some(_) => format!("the server answered {status}{sequel}"),
        None => format!("the server answered with status {}{sequel}", status.as_u16()),
    };
    error(response, ErrorKind::Status, message).with_status(status)
}

/// The `charset` parameter of `Content-Type` (RFC 9110 8.3.1), or else UTF-8.
fn charset<B>(response: &Response<B>) -> &'static Encoding {
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let parameters = media_type.unwrap_or_default().split(';').filter_map(|it| it.split_once('='));
    parameters
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
        .find_map(|(_, label)| Encoding::for_label(label.trim().trim_matches('"').as_bytes()))
        .unwrap_or(UTF_8)
}

fn error<B>(response: &Response<B>, kind: ErrorKind, message: String) -> Error {
    let info = response.info().clone();
    Error::new(kind, message).with_context(Phase::Body, Delivery::ResponseBegun, info)
}
