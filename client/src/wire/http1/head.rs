//! Heads between their neutral form and HTTP/1's.

use http::Version;
use moorline_http1::encode::{self, BodyFraming};
use moorline_http1::{self as http1, Framing};

use crate::config::{Asked, DefaultHeaders};
use crate::message::{BodyLength, Fields, Head};
use crate::policy::fields::{Field, RequestHead};

/// Appends a request's head. `encoded_defaults` is from [`encode_defaults`], for the client's own.
pub(super) fn encode(out: &mut Vec<u8>, head: &RequestHead<'_>, encoded_defaults: &[u8]) -> Asked {
    let (method, url) = (&head.message.method, head.url());
    if let Some(target) = head.connect_target() {
        encode::request_line(out, "CONNECT", &target);
    } else if head.route.forwarding_proxy().is_some() {
        encode::request_line(out, method.as_str(), url.as_bytes());
    } else {
        encode::request_line(out, method.as_str(), url.target());
    }
    encode::field(out, "host", head.authority());
    let asked = head.fields(|field| match field {
        Field::Defaults if head.route.lane.is_some() => append_defaults(out, head.defaults),
        Field::Defaults => out.extend_from_slice(encoded_defaults),
        Field::One(header) => encode::field(out, header.name, header.value),
    });
    let framing = match head.message.body_length {
        BodyLength::Absent => BodyFraming::None,
        BodyLength::Known(length) => BodyFraming::Length(length),
        BodyLength::Unknown => BodyFraming::Chunked,
    };
    encode::end_head(out, framing);
    asked
}

pub(super) fn encode_defaults(defaults: &DefaultHeaders) -> Vec<u8> {
    let mut out = Vec::new();
    append_defaults(&mut out, defaults);
    out
}

fn append_defaults(out: &mut Vec<u8>, defaults: &DefaultHeaders) {
    for (name, value) in defaults.fields() {
        encode::field(out, name.as_str(), value.as_bytes());
    }
}

pub(super) fn neutral<'a>(head: &http1::Head<'a>) -> Head<'a> {
    Head {
        status: head.status,
        version: neutral_version(head.version),
        fields: neutral_fields(head.fields),
        body_length: match head.framing {
            Framing::None => Some(0),
            Framing::Length(length) => Some(length),
            Framing::Chunked | Framing::UntilClose => None,
        },
        keep_alive_timeout: head.reuse.ok().and_then(|terms| terms.timeout),
    }
}

pub(super) fn neutral_interim<'a>(head: &http1::Interim<'a>) -> Head<'a> {
    Head {
        status: head.status,
        version: neutral_version(head.version),
        fields: neutral_fields(head.fields),
        body_length: Some(0),
        keep_alive_timeout: None,
    }
}

fn neutral_version(version: http1::Version) -> Version {
    match version {
        http1::Version::Http10 => Version::HTTP_10,
        http1::Version::Http11 => Version::HTTP_11,
    }
}

pub(super) fn neutral_fields(fields: http1::Fields<'_>) -> Fields<'_> {
    Fields { bytes: fields.bytes(), spans: fields.spans() }
}
