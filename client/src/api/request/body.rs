//! The methods that give a request its body.

use std::borrow::Borrow;

use http::HeaderValue;
use http::header::EXPECT;

use super::RequestBuilder;
use crate::api::upload::Upload;
use crate::message::encode_form;
use crate::policy::draft::Format;

/// The body.
impl RequestBuilder {
    /// Sets the body: bytes, a string, or any other [`Upload`].
    pub fn body(self, body: impl Into<Upload>) -> Self {
        self.body_in(None, body.into())
    }

    /// Sets the body to these pairs as a form, and `Content-Type` unless it is set.
    pub fn form<K: AsRef<str>, V: AsRef<str>>(
        self,
        pairs: impl IntoIterator<Item: Borrow<(K, V)>>,
    ) -> Self {
        self.body_in(Some(Format::UrlEncoded), encode_form(pairs).into())
    }

    /// Sets the body to `value` as JSON, and `Content-Type` unless it is set.
    #[cfg(feature = "json")]
    pub fn json(self, value: &(impl serde::Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(value) {
            Ok(json) => self.body_in(Some(Format::Json), json.into()),
            Err(cause) => self.edit(|_| {
                let (kind, why) =
                    (crate::ErrorKind::InvalidRequest, "the body cannot be written as JSON");
                Err(crate::Error::new(kind, why).with_source(cause))
            }),
        }
    }

    /// Sets the body to `form`, and `Content-Type` to `multipart/form-data` with a random boundary.
    ///
    /// If the request has another `multipart/` type, that gains the boundary. Any other type, or
    /// one that names a boundary, is an error. The [`multipart`](crate::multipart) module has an
    /// example.
    #[cfg(feature = "multipart")]
    pub fn multipart(self, form: crate::multipart::Form) -> Self {
        match form.encode() {
            Ok((body, boundary)) => self.body_in(Some(Format::Multipart(boundary)), Upload(body)),
            Err(error) => self.edit(|_| Err(error)),
        }
    }

    /// Sends `Expect: 100-continue`, and holds the body back until the server asks for it or a
    /// second has passed. A server that refuses the request is then sent none of it. After a 417
    /// the request goes again without the header, which a request with no body never has.
    pub fn expect_continue(self) -> Self {
        self.edit(|message| message.headers.set(EXPECT, HeaderValue::from_static("100-continue")))
    }

    pub(super) fn body_in(mut self, format: Option<Format>, body: Upload) -> Self {
        if let Ok(draft) = &mut self.draft {
            (draft.message.body, draft.format) = (body.0, format);
        }
        self
    }
}
