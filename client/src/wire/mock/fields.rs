//! A test's status and headers: checked, and then put into the form in which a wire hands them on.

use std::ops::Range;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version};

use crate::message::{Fields, Head, headers};

#[derive(Default)]
pub(crate) struct OwnedFields {
    bytes: Vec<u8>,
    spans: Vec<(Range<usize>, Range<usize>)>,
}

impl OwnedFields {
    pub(crate) fn new(headers: &HeaderMap) -> Self {
        let mut fields = Self::default();
        for (name, value) in headers {
            let spans = (fields.add(name.as_ref()), fields.add(value.as_bytes()));
            fields.spans.push(spans);
        }
        fields
    }

    pub(crate) fn head(&self, status: StatusCode) -> Head<'_> {
        let (status, fields, body_length) = (status.as_u16(), self.fields(), self.body_length());
        Head { status, version: Version::HTTP_11, fields, body_length, keep_alive_timeout: None }
    }

    pub(super) fn body_length(&self) -> Option<u64> {
        str::from_utf8(self.fields().values("content-length").next()?).ok()?.parse().ok()
    }

    pub(super) fn fields(&self) -> Fields<'_> {
        Fields { bytes: &self.bytes, spans: &self.spans }
    }

    fn add(&mut self, part: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(part);
        self.bytes.len() - part.len()..self.bytes.len()
    }
}

#[track_caller]
pub(crate) fn final_status(status: impl TryInto<StatusCode>) -> StatusCode {
    let is_final = |status: &StatusCode| !status.is_informational() || *status == 101;
    let status = status.try_into().ok().filter(is_final);
    status.expect("the status of a response must be from 200 to 999, or 101")
}

#[track_caller]
pub(crate) fn append_header(
    map: &mut HeaderMap,
    name: impl TryInto<HeaderName>,
    value: impl TryInto<HeaderValue>,
) {
    match headers::checked(name, value) {
        Ok((name, value)) => _ = map.append(name, value),
        Err(error) => panic!("{error}"),
    }
}
