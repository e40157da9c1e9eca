//! `multipart/form-data` bodies, for [`RequestBuilder::multipart`](crate::RequestBuilder::multipart).
//!
//! ```no_run
//! use moorline::multipart::{Form, Part};
//!
//! # let client = moorline::Client::new()?;
//! let form = Form::new()
//!     .text("title", "Harbour at dawn")
//!     .file("photo", "harbour.jpg")?
//!     .part("place", Part::text(r#"{"lat":54.3}"#).content_type("application/json"));
//! client.post("https://example.com/photos").multipart(form).send().wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::upload::Upload;
use crate::message::multipart::{Boundary, Encoder};
use crate::message::{Error, IntoHeaderName, IntoHeaderValue, Payload, headers};

/// Named parts, which are sent in the order in which they were added. A name may occur many times.
///
/// A form has a `Content-Length` if each part has a length, and can be sent again if each part can.
#[derive(Default)]
#[must_use = "a form does nothing until it is given to a request"]
pub struct Form {
    parts: Vec<(String, Part)>,
}

impl Form {
    /// A form with no parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a [`Part::text`].
    pub fn text(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.part(name, Part::text(value))
    }

    /// Adds a [`Part::file`].
    pub fn file(self, name: impl Into<String>, path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(self.part(name, Part::file(path)?))
    }

    /// Adds any part. As in a browser, `"`, CR and LF in its name are percent-encoded.
    pub fn part(mut self, name: impl Into<String>, part: Part) -> Self {
        self.parts.push((name.into(), part));
        self
    }

    pub(super) fn encode(self) -> Result<(Payload, Boundary), Error> {
        let boundary = Boundary::random()?;
        let mut encoder = Encoder::new(boundary);
        for (name, Part { content, file_name, headers }) in self.parts {
            encoder.add_part(&name, file_name.as_deref(), &headers?, content.0);
        }
        Ok((encoder.finish(), boundary))
    }
}

/// Shows the parts' names and lengths.
impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Form ")?;
        f.debug_map().entries(self.parts.iter().map(|(name, part)| (name, part))).finish()
    }
}

/// One value of a [`Form`]. A mistake in its headers is reported when the request is sent.
#[must_use = "a part does nothing until it is added to a form"]
pub struct Part {
    content: Upload,
    file_name: Option<String>,
    headers: Result<HeaderMap, Error>,
}

impl Part {
    /// Text, which is sent as UTF-8 with its line ends as they are.
    pub fn text(value: impl Into<String>) -> Self {
        Self::stream(value.into())
    }

    /// Bytes, of which a large run is not copied. Most servers take them for a file only if they
    /// have a [`file_name`](Self::file_name).
    pub fn bytes(value: impl Into<Bytes>) -> Self {
        Self::stream(value.into())
    }

    /// The file at `path`, under the last component of that, and with the content type that its
    /// extension suggests.
    ///
    /// This call opens the file. It is read as an [`Upload::from_file`] is, so the request fails if
    /// the file is written to meanwhile.
    pub fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let upload = File::open(path).and_then(Upload::from_file).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot send the file {path:?}: {error}"))
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let part = Self::stream(upload).file_name(name);
        Ok(match mime_guess::from_path(path).first_raw() {
            Some(media_type) => part.content_type(media_type),
            None => part,
        })
    }

    /// What `reader` yields, which is read as an [`Upload::from_reader`] is. The request fails if
    /// that is not the `length` given.
    pub fn reader(reader: impl Read + Send + 'static, length: Option<u64>) -> Self {
        Self::stream(Upload::from_reader(reader, length))
    }

    /// Any [`Upload`], such as a range of a file, a channel or a response's body. Its trailers are
    /// left out.
    pub fn stream(content: impl Into<Upload>) -> Self {
        Self { content: content.into(), file_name: None, headers: Ok(HeaderMap::new()) }
    }

    /// Makes the part a file of this name, in which `"`, CR and LF are percent-encoded.
    pub fn file_name(self, name: impl Into<String>) -> Self {
        Self { file_name: Some(name.into()), ..self }
    }

    /// Sets the part's `Content-Type`. By default a part with a file name is
    /// `application/octet-stream`, and any other has none.
    pub fn content_type(self, media_type: impl IntoHeaderValue) -> Self {
        self.header(CONTENT_TYPE, media_type)
    }

    /// Adds a header to the part, as [`RequestBuilder::header`](crate::RequestBuilder::header) does
    /// to a request. A `Content-Disposition` takes the place of the one that holds the part's names.
    pub fn header(self, name: impl IntoHeaderName, value: impl IntoHeaderValue) -> Self {
        let headers = self.headers.and_then(|mut map| {
            let (name, value) = headers::checked(name, value)?;
            headers::add(&mut map, name, value).map(|()| map)
        });
        Self { headers, ..self }
    }
}

/// Shows no content, file name or header.
impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").field("length", &self.content.0.length()).finish_non_exhaustive()
    }
}
