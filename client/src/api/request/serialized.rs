//! A query or a form from a value that serde can write.

use serde::Serialize;

use super::RequestBuilder;
use crate::message::{Error, ErrorKind};
use crate::policy::draft::Format;

/// Queries and forms from serde.
impl RequestBuilder {
    /// As [`query`](Self::query), for a struct, a map or a list of pairs.
    ///
    /// A `None` is left out, and a list repeats its name. A nested struct or map is an error.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let pages = [("from", 3), ("to", 7)];
    /// client.get("https://example.com/book").query_from(&pages).send().wait()?;
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn query_from(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.edit(|message| message.url.append_query(&encode("query", value)?))
    }

    /// As [`form`](Self::form), for what [`query_from`](Self::query_from) takes.
    pub fn form_from(self, value: &(impl Serialize + ?Sized)) -> Self {
        match encode("form", value) {
            Ok(form) => self.body_in(Some(Format::UrlEncoded), form.into()),
            Err(error) => self.edit(|_| Err(error)),
        }
    }
}

fn encode(what: &str, value: &(impl Serialize + ?Sized)) -> Result<String, Error> {
    serde_html_form::to_string(value).map_err(|cause| {
        let message = format!(
            "the {what} cannot be written as pairs; give a struct, a map or a list of pairs, with \
             none nested in it"
        );
        Error::new(ErrorKind::InvalidRequest, message).with_source(cause)
    })
}
