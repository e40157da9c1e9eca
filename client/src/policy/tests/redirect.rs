use super::{bytes, config, message, spent_stream, stream};
use crate::config::{Options, Proxy};
use crate::message::{BodyLength, Error, ErrorKind, Message};
use crate::policy::fields::{Field, RequestHead};
use crate::policy::history::History;
use crate::policy::redirect::{Hop, is_redirect, next_hop};
use crate::policy::route::Route;

const START: &str = "https://shop.test/a/b";

fn hop(message: &Message, status: u16, locations: &[&str]) -> Result<Option<Hop>, Error> {
    next_hop(message, status, locations.iter().map(|text| text.as_bytes()), 0, &Options::default())
}

fn follow(message: Message, status: u16, location: &str) -> (Message, History) {
    follow_on((message, History::default()), status, location)
}

fn follow_on(
    (mut message, mut history): (Message, History),
    status: u16,
    location: &str,
) -> (Message, History) {
    hop(&message, status, &[location]).unwrap().unwrap().apply(&mut message, &mut history);
    (message, history)
}

fn names_sent(message: &Message, history: &History) -> Vec<String> {
    let config = config(Proxy::none());
    let route = Route::new(&message.url, &config.options, &config).unwrap();
    let mut names = Vec::new();
    RequestHead::new(message, history.withheld, &config.options, &route, &config).fields(|field| {
        if let Field::One(header) = field {
            names.push(String::from_utf8(header.name.to_vec()).unwrap());
        }
    });
    names
}

fn get(url: &str) -> Message {
    message("GET", url, &[], bytes(""))
}

#[test]
fn five_statuses_redirect() {
    assert_eq!(
        Vec::from_iter((100..1000).filter(|&it| is_redirect(it))),
        [301, 302, 303, 307, 308]
    );
}

#[test]
fn only_303_and_a_moved_post_become_get() {
    for (method, expected) in [
        ("GET", ["GET"; 5]),
        ("HEAD", ["HEAD"; 5]),
        ("POST", ["GET", "GET", "GET", "POST", "POST"]),
        ("PUT", ["PUT", "PUT", "GET", "PUT", "PUT"]),
        ("DELETE", ["DELETE", "DELETE", "GET", "DELETE", "DELETE"]),
    ] {
        let next = |status| follow(message(method, START, &[], bytes("")), status, "c").0.method;
        assert_eq!([301, 302, 303, 307, 308].map(next), expected);
    }
}

#[test]
fn the_headers_of_a_body_go_with_it() {
    let names = ["content-type", "content-encoding", "content-language", "expect", "accept"];
    let post = || Message {
        body_length: BodyLength::Known(4),
        ..message("POST", START, &names.map(|name| (name, "x")), bytes("body"))
    };
    let (dropped, history) = follow(post(), 303, "c");
    assert_eq!((dropped.body_length, dropped.body.length()), (BodyLength::Absent, Some(0)));

    let sent = names_sent(&dropped, &history);
    assert_eq!(
        names.map(|name| sent.iter().any(|it| it == name)),
        [false, false, false, false, true]
    );

    let (mut kept, history) = follow(post(), 307, "c");
    assert!(!history.withheld.body_fields);
    assert_eq!(kept.headers.as_map_mut(), post().headers.as_map_mut());
    assert_eq!((kept.body_length, kept.body.length()), (BodyLength::Known(4), Some(4)));
}

#[test]
fn a_stream_follows_only_if_it_is_untouched_or_not_needed() {
    let follows =
        |status, body| hop(&message("PUT", START, &[], body), status, &["c"]).unwrap().is_some();
    assert!(follows(307, stream(None)) && follows(303, spent_stream()));
    assert!(!follows(307, spent_stream()) && !follows(301, spent_stream()));
}

#[test]
fn the_origin_once_left_stays_left() {
    for (from, to, has_left) in [
        (START, "HTTPS://SHOP.test:443/", false),
        (START, "//shop.test:444/", true),
        (START, "//www.shop.test/", true),
        ("http://shop.test/", START, true),
    ] {
        let away = follow(get(from), 302, to);
        assert_eq!(away.1.withheld.credentials, has_left, "{to}");
        assert_eq!(follow_on(away, 302, START).1.withheld.credentials, has_left, "back from {to}");
    }
}

#[test]
fn the_limit_is_an_error_unless_it_is_zero() {
    let after = |followed, max_redirects| {
        let options = Options { max_redirects, ..Options::default() };
        next_hop(&get(START), 302, [&b"c"[..]].into_iter(), followed, &options)
    };
    assert!(after(1, 2).unwrap().is_some());
    assert_eq!(after(2, 2).unwrap_err().kind(), ErrorKind::Redirect);
    assert!(after(0, 0).unwrap().is_none());
}

#[test]
fn without_a_location_the_redirect_is_the_response() {
    assert!(hop(&get(START), 302, &[]).unwrap().is_none());
    assert!(hop(&get(START), 302, &[""]).unwrap().is_none());
}

#[test]
fn a_location_may_be_repeated_and_not_contradicted() {
    assert!(hop(&get(START), 302, &["c", "c"]).unwrap().is_some());
    assert_eq!(hop(&get(START), 302, &["c", "d"]).unwrap_err().kind(), ErrorKind::Redirect);
}

#[test]
fn a_downgrade_or_an_unusable_location_is_an_error_that_quotes_no_secret() {
    for location in
        ["http://shop.test/?hunter2", "app://hunter2", "//a:99999/hunter2", "//é＠a/hunter2"]
    {
        let error = hop(&get(START), 302, &[location]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Redirect);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
