//! Queries and forms that serde writes.

use std::collections::BTreeMap;

use moorline::{Delivery, ErrorKind};
use moorline_tests::{Fetch, client, echo, last_request};
use serde::Serialize;

#[derive(Serialize)]
struct Search {
    text: &'static str,
    page: u32,
    after: Option<u32>,
    tag: Vec<&'static str>,
}

#[test]
fn a_struct_becomes_a_query_or_a_form() {
    let search = Search { text: "a&b=é #\r\n", page: 2, after: None, tag: vec!["x", "y"] };
    let encoded = "text=a%26b%3D%C3%A9+%23%0D%0A&page=2&tag=x&tag=y";
    let server = echo();
    let request = client().post(server.url("/?v=1")).query_from(&search).form_from(&search);
    assert_eq!(request.fetch().body(), encoded);

    let seen = last_request(&server);
    assert_eq!(seen.target, format!("/?v=1&{encoded}"));
    assert_eq!(seen.header("content-type"), Some("application/x-www-form-urlencoded"));
}

#[test]
fn a_nested_value_is_not_sent_or_quoted() {
    let nested = BTreeMap::from([("login", BTreeMap::from([("password", "hunter2")]))]);
    let (server, client) = (echo(), client());
    let post = || client.post(server.url("/"));
    for (request, what) in
        [(post().query_from(&nested), "query"), (post().form_from(&nested), "form")]
    {
        let error = request.fail();
        assert_eq!(
            (error.kind(), error.delivery()),
            (ErrorKind::InvalidRequest, Delivery::NotSent)
        );
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(what) && !shown.contains("hunter2"), "{shown}");
    }
}
