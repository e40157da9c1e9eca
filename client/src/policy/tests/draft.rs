use super::{Fields, bytes, message, stream};
use crate::message::BodyLength::{self, Absent, Known, Unknown};
use crate::message::{Error, ErrorKind, Payload};
use crate::policy::draft::Draft;

fn length(method: &str, fields: Fields<'_>, body: Payload) -> Result<BodyLength, Error> {
    let mut draft = Draft::new(message(method, "http://shop.test", fields, body));
    draft.finish().map(|()| draft.message.body_length)
}

#[test]
fn an_empty_body_has_a_length_only_where_servers_expect_one() {
    for method in ["POST", "PUT", "PATCH"] {
        assert_eq!(length(method, &[], bytes("")).unwrap(), Known(0));
    }
    for method in ["GET", "HEAD", "DELETE", "OPTIONS"] {
        assert_eq!(length(method, &[], bytes("")).unwrap(), Absent);
    }
}

#[test]
fn the_body_gives_the_framing_unless_a_header_does() {
    for (fields, body, expected) in [
        (&[][..], bytes("body"), Known(4)),
        (&[], stream(Some(9)), Known(9)),
        (&[], stream(None), Unknown),
        (&[("content-length", "0")], bytes(""), Known(0)),
        (&[("content-length", "9"), ("content-length", "9")], stream(None), Known(9)),
        (&[("transfer-encoding", " Chunked")], bytes("body"), Unknown),
    ] {
        assert_eq!(length("DELETE", fields, body).unwrap(), expected);
    }
}

#[test]
fn a_request_that_contradicts_itself_is_refused() {
    for fields in [
        &[("content-length", "5")][..],
        &[("content-length", "-4")],
        &[("content-length", "4, 4")],
        &[("content-length", "4"), ("content-length", "5")],
        &[("content-length", "4"), ("transfer-encoding", "chunked")],
        &[("transfer-encoding", "gzip, chunked")],
        &[("host", "a.test"), ("host", "b.test")],
    ] {
        let error = length("POST", fields, bytes("body")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{fields:?}");
    }
}
