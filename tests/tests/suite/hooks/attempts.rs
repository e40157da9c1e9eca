//! The hook that runs before each attempt.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use moorline::{AttemptHead, Delivery, ErrorKind, Hedge, Retry, Upload};
use moorline_tests::{
    Fetch, Gate, Launch, Server, arrival, builder, cause, closes, echo, eventually, finish,
    holding, in_callback, last_request, lease, ms, ok, redirect_as_asked, response, settled,
    success, thread_name,
};

use super::{Log, numbering, values};

fn spell(headers: &http::HeaderMap) -> String {
    let mut lines =
        Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {:?}", value.to_str())));
    lines.sort();
    lines.join("\n")
}

#[test]
fn a_hook_sees_exactly_the_headers_that_the_server_gets() {
    let (server, log) = (echo(), Log::default());
    let seen = log.clone();
    let client = builder()
        .default_header("x-team", "7")
        .before_attempt(|attempt| Ok(attempt.set_header("x-earlier", "hook")?))
        .before_attempt(move |attempt| {
            seen.add(spell(attempt.headers()));
            Ok(())
        })
        .launch();
    let post = || client.post(server.url("/"));
    for request in [
        client.get(server.url("/")),
        post().form([("a", "b")]).header("x-team", "8").header("x-list", "1").header("x-list", "2"),
        post().body(Upload::from_reader(Cursor::new("of no stated length"), None)),
        post().header("host", "other.test").header("connection", "x-hop").header("x-hop", "1"),
    ] {
        request.succeed();
        assert_eq!(log.lines().pop().unwrap(), spell(&last_request(&server).headers));
    }
}

#[test]
fn a_hook_signs_the_method_the_url_and_a_body_in_memory() {
    let server = echo();
    let sign = |attempt: &mut AttemptHead| {
        attempt.add_query([("at", "12 00")])?;
        let body = attempt.body().map(String::from_utf8_lossy);
        let text = format!("{} {} {body:?}", attempt.method(), attempt.url().path_and_query());
        attempt.remove_header("user-agent")?;
        Ok(attempt.set_header("x-signature", text)?)
    };
    let client = builder().before_attempt(sign).launch();
    let info = client.put(server.url("/a?b")).header("x-signature", "old").body("rope").succeed();
    client.get(server.url("/")).succeed();
    client.put(server.url("/")).body(Upload::from_reader(Cursor::new("rope"), Some(4))).succeed();

    assert_eq!(server.targets(), ["/a?b&at=12+00", "/?at=12+00", "/?at=12+00"]);
    let signatures =
        [r#"PUT /a?b&at=12+00 Some("rope")"#, r#"GET /?at=12+00 Some("")"#, "PUT /?at=12+00 None"];
    assert_eq!(values(&server, "x-signature"), signatures);
    assert_eq!(values(&server, "user-agent"), [""; 3]);
    assert_eq!(info.url.unwrap().path_and_query(), "/a?b");
}

#[test]
fn each_hop_replay_and_retry_gets_its_own_changes_and_no_earlier_ones() {
    let server = Server::start(|mut peer| {
        loop {
            let request = peer.request()?;
            match request.header("x-attempt") {
                Some("1") => return peer.close(),
                Some("2") => peer.send(response(503, &[], ""))?,
                _ => peer.send(redirect_as_asked(&request))?,
            }
        }
    });
    let client = numbering().retry(Retry::times(1)).launch();
    assert_eq!(client.get(server.url("/302?/end")).fetch().body(), "arrived");
    assert_eq!(server.targets(), ["/302?/end", "/end", "/end", "/end"]);
    assert_eq!(values(&server, "x-attempt"), ["0", "1", "2", "3"]);
}

#[test]
fn a_hedges_copy_gets_changes_of_its_own() {
    let server = Server::start(|mut peer| match peer.request()?.header("x-attempt") {
        Some("0") => peer.stall(),
        _ => peer.ok("copy"),
    });
    let client = numbering().hedge(Hedge::after(ms(1))).retry_budget(1.0, 10).launch();
    success(client.warm_up(server.url("/"), 2));
    assert!(client.get(server.url("/")).succeed().hedge_won);
    eventually(|| server.requests().len() == 2);
    let mut numbers = values(&server, "x-attempt");
    numbers.sort();
    assert_eq!(numbers, ["0", "1"]);
}

#[test]
fn a_hook_runs_on_a_reactor_and_only_once_the_request_has_its_connection() {
    let (gate, log) = (Gate::new(), Log::default());
    let (server, seen) = (Server::start(holding(&gate)), log.clone());
    let note = move |_: &mut AttemptHead| {
        seen.add(thread_name());
        Ok(())
    };
    let client = builder().max_per_route(1).before_attempt(note).launch();
    let first = client.get(server.url("/held")).send();
    arrival(&server, "/held");
    let second = client.get(server.url("/")).send();
    assert_eq!((client.stats().pending, log.lines().len()), (1, 1));

    gate.open();
    finish(vec![first, second]);
    assert!(matches!(&log.lines()[..], [one, two] if one == two && one.contains("moorline-io")));
}

#[test]
fn a_hook_that_fails_or_panics_ends_its_request_unsent_and_keeps_the_connection() {
    let server = echo();
    let client = builder()
        .before_attempt(|attempt| match attempt.url().path_and_query() {
            "/fail" => Err(io::Error::other("no key for hunter2").into()),
            "/panic" => panic!("as planned"),
            _ => Ok(()),
        })
        .retry(Retry::times(2))
        .launch();
    let error = client.get(server.url("/fail")).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Hook, Delivery::NotSent));
    assert_eq!(cause::<io::Error>(&error).unwrap().to_string(), "no key for hunter2");
    assert!(error.to_string().contains("`before_attempt`"), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"));
    assert_eq!(client.get(server.url("/panic")).fail().kind(), ErrorKind::Panicked);

    let lease = lease(&client, &server);
    let (_, failed) = in_callback(lease.get(server.url("/fail")), |it| it.unwrap_err().kind());
    lease.get(server.url("/")).succeed();
    assert_eq!(failed.get(), ErrorKind::Hook);
    drop(lease);
    settled(&client);
    assert_eq!((server.targets(), server.accepts()), (vec!["/".to_owned()], 1));
    assert_eq!(closes(&client), []);
}

#[test]
fn a_hooks_error_in_a_retry_is_not_hidden_by_the_earlier_response() {
    let (server, has_run) = (Server::replying(|_| response(503, &[], "")), AtomicBool::new(false));
    let once = move |_: &mut AttemptHead| match has_run.swap(true, Relaxed) {
        true => Err("the key has expired".into()),
        false => Ok(()),
    };
    let client = builder().before_attempt(once).retry(Retry::times(1)).launch();
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::Hook);
}

#[test]
fn a_hook_can_neither_break_the_framing_nor_move_the_request() {
    type Change = fn(&mut AttemptHead) -> Result<(), moorline::Error>;
    let server = echo();
    let client = builder()
        .before_attempt(|it| Ok(it.extensions().get::<Change>().copied().unwrap()(it)?))
        .launch();
    let refused: [(Change, &str); 8] = [
        (|it| it.set_header("Content-Length", 1), "`content-length`"),
        (|it| it.remove_header("content-length"), "`content-length`"),
        (|it| it.add_header("transfer-encoding", "chunked"), "`transfer-encoding`"),
        (|it| it.set_header("host", "other.test"), "`host`"),
        (|it| it.set_header("x-a", "1\r\nx-b: 2"), "CR, LF"),
        (|it| it.set_path_and_query("@other.test/"), "starts with `/`"),
        (|it| it.set_path_and_query("http://other.test/"), "starts with `/`"),
        (|it| it.set_path_and_query("/a\r\nx-b: 2"), "control character"),
    ];
    for (change, words) in refused {
        let error = client.post(server.url("/")).body("rope").extension(change).fail();
        assert!(error.to_string().contains(words), "{error}");
    }
    let odd: Change = |it| it.set_path_and_query("//other.test/a b");
    client.get(server.url("/")).extension(odd).succeed();
    assert_eq!(server.targets(), ["//other.test/a%20b"]);
    assert_eq!(values(&server, "host"), [server.address().to_string()]);
}

#[test]
fn what_a_hook_adds_has_the_effects_that_it_has_on_a_request() {
    let server = Server::start(|mut peer| {
        loop {
            let mut request = peer.head()?;
            if request.header("expect").is_some() {
                peer.send(response(417, &[], "").closing())?;
                return peer.wait_for_close();
            }
            peer.read_body(&mut request)?;
            peer.send(ok(""))?;
        }
    });
    let client = builder()
        .before_attempt(|it| Ok(it.set_header("expect", "100-continue")?))
        .before_attempt(|it| Ok(it.set_header("range", "bytes=1-")?))
        .launch();
    client.post(server.url("/")).body("rope").closing().succeed();
    assert_eq!(values(&server, "expect"), ["100-continue", ""]);
    assert_eq!(values(&server, "accept-encoding"), ["", ""]);
    eventually(|| client.stats().connections == 0);
}

#[test]
fn a_request_whose_deadline_passes_in_a_hook_is_not_sent() {
    let (server, limit) = (echo(), Duration::from_millis(100));
    let slow = move |_: &mut AttemptHead| {
        moorline_tests::outlast(limit);
        Ok(())
    };
    let client = builder().before_attempt(slow).launch();
    let error = client.get(server.url("/")).timeout(limit).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::NotSent));
}

#[derive(Clone)]
struct TraceId(u32);

#[test]
fn a_hook_has_each_requests_own_extensions_however_it_was_made() {
    let server = echo();
    let trace = |attempt: &mut AttemptHead| match attempt.extensions().get() {
        Some(&TraceId(id)) => Ok(attempt.set_header("x-trace", id)?),
        None => Ok(()),
    };
    let client = builder().before_attempt(trace).launch();
    let foreign = |id| http::Request::get(server.url("/")).extension(TraceId(id)).body(()).unwrap();
    let request = client.get(server.url("/")).extension(TraceId(1));
    request.try_clone().unwrap().extension(TraceId(2)).succeed();
    request.succeed();
    client.get(server.url("/")).succeed();
    client.prepare(foreign(3)).extension("another type").succeed();
    lease(&client, &server).prepare(foreign(4)).succeed();
    assert_eq!(values(&server, "x-trace"), ["2", "1", "", "3", "4"]);

    #[cfg(feature = "tower")]
    {
        success(tower_service::Service::call(&mut client.clone(), foreign(5)));
        assert_eq!(last_request(&server).header("x-trace"), Some("5"));
    }
}

#[test]
fn a_lane_runs_its_clients_hooks_and_then_its_own() {
    let server = echo();
    let client = builder()
        .lane("own", |lane| lane.before_attempt(|it| Ok(it.add_header("x-by", "lane")?)))
        .before_attempt(|it| Ok(it.add_header("x-by", "client")?))
        .launch();
    for sender in [client.lane("own"), client.lane("plain"), client.clone()] {
        sender.get(server.url("/")).succeed();
    }
    assert_eq!(values(&server, "x-by"), ["client,lane", "client", "client"]);
}

#[test]
fn a_request_carries_nothing_for_hooks_if_only_their_timeout_is_set() {
    let (client, note) = (builder().refresh_timeout(ms(100)).launch(), Arc::new(()));
    let _request = client.get("http://origin.test/").extension(note.clone());
    assert_eq!(Arc::strong_count(&note), 1);
}
