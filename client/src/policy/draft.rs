//! A request while it is being built, and the checks that it must pass to be sent.

use std::cell::Cell;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, Method};

use crate::message::{BodyLength, Error, ErrorKind, Message, RequestHeaders};

/// It is boxed, since each call of a builder moves it. The box is used again, and so costs nothing.
pub(crate) struct Draft {
    pub(crate) message: Message,
    pub(crate) format: Option<Format>,
}

/// How we have encoded a body, which implies its `Content-Type`.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    UrlEncoded,
    #[cfg(feature = "json")]
    Json,
    #[cfg(feature = "multipart")]
    Multipart(crate::message::multipart::Boundary),
}

impl Draft {
    #[inline(always)]
    pub(crate) fn new(message: Message) -> Box<Self> {
        let Ok(Some(mut spare)) = SPARE.try_with(Cell::take) else {
            return Box::new(Self { message, format: None });
        };
        spare.format = None;
        spare.message = message;
        spare
    }

    pub(crate) fn try_clone(&self) -> Option<Box<Self>> {
        Some(Box::new(Self { message: self.message.try_clone()?, format: self.format }))
    }

    #[inline(always)]
    pub(crate) fn into_message(mut self: Box<Self>) -> Message {
        let message = self.message.take();
        _ = SPARE.try_with(|spare| spare.set(Some(self)));
        message
    }

    /// Adds the headers that the URL and the body imply, and decides the body's length. It refuses a
    /// message that contradicts itself.
    pub(crate) fn finish(&mut self) -> Result<(), Error> {
        let message = &mut self.message;
        let mut imply = |name: HeaderName, value| {
            if message.headers.contains(&name) { Ok(()) } else { message.headers.set(name, value) }
        };
        if let Some(credentials) = message.url.take_credentials() {
            imply(AUTHORIZATION, credentials)?;
        }
        match self.format {
            None => {}
            Some(Format::UrlEncoded) => {
                imply(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))?;
            }
            #[cfg(feature = "json")]
            Some(Format::Json) => {
                imply(CONTENT_TYPE, HeaderValue::from_static("application/json"))?
            }
            #[cfg(feature = "multipart")]
            Some(Format::Multipart(boundary)) => {
                let media_type = boundary.content_type(message.headers.get(&CONTENT_TYPE))?;
                message.headers.set(CONTENT_TYPE, media_type)?;
            }
        }
        let declared = take_framing(&mut message.headers)?;
        let expects_body = matches!(message.method, Method::POST | Method::PUT | Method::PATCH);
        message.body_length = match (declared, message.body.length()) {
            (Some(BodyLength::Known(declared)), Some(actual)) if declared != actual => {
                let why =
                    format!("`Content-Length` says {declared} bytes, but the body has {actual}");
                return Err(invalid(why));
            }
            (Some(declared), _) => declared,
            (None, Some(0)) if !expects_body && message.body.is_bytes() => BodyLength::Absent,
            (None, Some(length)) => BodyLength::Known(length),
            (None, None) => BodyLength::Unknown,
        };
        Ok(())
    }
}

thread_local! {
    /// It holds nothing of its last request.
    static SPARE: Cell<Option<Box<Draft>>> = const { Cell::new(None) };
}

/// Removes the framing headers, and returns what they said.
fn take_framing(headers: &mut RequestHeaders) -> Result<Option<BodyLength>, Error> {
    // No two packed headers have the same name, so there is no second `Host` either.
    if matches!(headers, RequestHeaders::Packed(_))
        && !headers.contains(&CONTENT_LENGTH)
        && !headers.contains(&TRANSFER_ENCODING)
    {
        return Ok(None);
    }
    let headers = headers.as_map_mut();
    for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
        let mut values = headers.get_all(&name).iter();
        if values.next().is_some_and(|first| values.any(|other| other != first)) {
            return Err(invalid(format!("the request has several `{name}` headers that differ")));
        }
    }
    match (headers.remove(CONTENT_LENGTH), headers.remove(TRANSFER_ENCODING)) {
        (None, None) => Ok(None),
        (Some(length), None) => (length.to_str().ok().and_then(|text| text.trim().parse().ok()))
            .map(|length| Some(BodyLength::Known(length)))
            .ok_or_else(|| invalid("`Content-Length` is not a number")),
        (None, Some(coding)) if coding.as_bytes().trim_ascii().eq_ignore_ascii_case(b"chunked") => {
            Ok(Some(BodyLength::Unknown))
        }
        (None, Some(_)) => Err(invalid("`Transfer-Encoding` can only be `chunked`")),
        (Some(_), Some(_)) => {
            Err(invalid("a request cannot have both `Content-Length` and `Transfer-Encoding`"))
        }
    }
}

fn invalid(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidRequest, why)
}
