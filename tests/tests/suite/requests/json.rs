//! The `json` feature.

use std::collections::BTreeMap;

use moorline::{Delivery, Error, ErrorKind, ResponseExt};
use moorline_tests::{Fetch, Server, client, echo, last_request, response};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    item: String,
}

fn parse(content_type: &'static str, body: impl Into<Vec<u8>>) -> Result<Order, Error> {
    let body = body.into();
    let server = Server::replying(move |_| response(200, &[("Content-Type", content_type)], &body));
    client().get(server.url("/")).fetch().json()
}

#[test]
fn a_value_goes_there_and_back() {
    let (server, client, order) = (echo(), client(), Order { item: "café".into() });
    let response = client.post(server.url("/")).json(&order).fetch();
    assert_eq!(response.body(), r#"{"item":"café"}"#);
    assert_eq!(response.json::<Order>().unwrap(), order);
    assert_eq!(last_request(&server).header("content-type"), Some("application/json"));

    let patch =
        client.patch(server.url("/")).header("Content-Type", "application/merge-patch+json");
    patch.json(&order).fetch();
    assert_eq!(last_request(&server).header("content-type"), Some("application/merge-patch+json"));
}

#[test]
fn a_value_that_json_cannot_hold_is_not_sent() {
    let server = echo();
    let error = client().post(server.url("/")).json(&BTreeMap::from([((1, 2), 3)])).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::InvalidRequest, Delivery::NotSent));
}

#[test]
fn a_byte_order_mark_or_another_media_type_does_no_harm() {
    assert_eq!(parse("text/html", "\u{feff}{\"item\": \"café\"}\r\n").unwrap().item, "café");
}

/// JSON is UTF-8 whatever the label says (RFC 8259 11), and some servers put this one on everything.
#[test]
fn a_default_charset_label_does_not_garble_utf_8() {
    let order = parse("application/json;charset=ISO-8859-1", r#"{"item": "café"}"#).unwrap();
    assert_eq!(order.item, "café");
}

#[test]
fn another_body_is_an_error_that_says_where_and_quotes_nothing() {
    for (body, place) in [("", "line 1"), ("<html>hunter2", "line 1"), ("\n\"hunter2\"", "line 2")]
    {
        let error = parse("application/json", body).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Decode);
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(place) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn json_that_is_not_utf_8_is_an_error() {
    let error =
        parse("application/json;charset=ISO-8859-1", b"{\"item\": \"caf\xe9\"}").unwrap_err();
    assert!(error.kind() == ErrorKind::Decode && error.to_string().contains("UTF-8"), "{error}");
}
