//! What is retried, and what never is.

use std::fs::File;

use moorline::{Delivery, ErrorKind, Replay, ResponseExt, Upload};
use moorline_tests::{
    Audited, Authority, Fetch, Gate, KIB, Launch, ROOMY, Refusing, Scratch, Server, arrival,
    assert_same, beginning, block_on, builder, client, consume, failure, https, https_url,
    in_callback, lease, noise, read_all, redirect, response, scenario,
};

use super::{at_once, busy, retrying, scripted};

#[test]
fn four_statuses_are_retried_on_the_same_connection() {
    scenario(|| {
        let client = Audited::new(builder().retry(at_once(4)));
        let server = scripted([429, 502, 503, 504].map(|status| response(status, &[], "later")));
        let response = client.put(server.url("/")).body("rope").fetch();
        assert_eq!(response.body(), "fine");
        assert_eq!((response.info().retries, response.info().attempts), (4, 5));
        assert!(server.requests().iter().all(|request| request.body == "rope"));
        let counters = client.stats().counters;
        assert_eq!((counters.requests, counters.retries), (1, 4));
        assert_eq!((server.accepts(), server.resets()), (1, 0));
    });
}

#[test]
fn other_statuses_are_not_retried() {
    let client = retrying(at_once(1));
    for status in [400, 404, 408, 500, 501] {
        let server = scripted([response(status, &[("Retry-After", "0")], "")]);
        assert_eq!(client.get(server.url("/")).fetch().status(), status);
    }
}

#[test]
fn retries_are_off_unless_the_client_or_the_request_turns_them_on() {
    let server = Server::replying(|_| busy());
    let (plain, eager, url) = (client(), retrying(at_once(2)), &server.url("/"));
    let requests = [
        plain.get(url),
        plain.get(url).retry(at_once(3)),
        eager.get(url).retry(None),
        eager.get(url).retry(at_once(0)),
        eager.get(url).retry(at_once(1)),
        eager.get(url),
    ];
    assert_eq!(requests.map(|request| request.succeed().attempts), [1, 4, 1, 1, 2, 3]);
}

#[test]
fn every_way_to_wait_sees_only_the_final_response() {
    let client = retrying(at_once(1));
    let servers = [(); 3].map(|()| scripted([busy()]));
    let [streamed, called, consumed] = servers.each_ref().map(|it| client.get(it.url("/")));
    assert_eq!(read_all(&mut streamed.stream()).0, b"fine");
    assert_eq!(in_callback(called, |outcome| outcome.unwrap().into_body()).1.get(), "fine");
    assert_eq!(consume(consumed, || moorline::Flow::Continue).1.get().unwrap().info.retries, 1);
}

#[test]
fn a_request_that_was_sent_is_retried_only_if_it_is_safe_to_repeat() {
    let answering = Server::replying(|_| busy());
    let closing = Server::start(|mut peer| peer.request().and_then(|_| peer.close()));
    let silent = Server::start(|mut peer| peer.request().and_then(|_| peer.wait_for(&Gate::new())));
    for server in [answering, closing, silent] {
        let (client, url) = (retrying(at_once(1)), |path| server.url(path));
        let requests = [
            client.get(url("/get")),
            client.post(url("/post")),
            client.post(url("/marked")).replay(Replay::Always),
            client.get(url("/never")).replay(Replay::Never),
            client.put(url("/reader")).body(Upload::from_reader(&b"once"[..], None)),
        ];
        for pending in requests.map(|request| request.read_timeout(ROOMY).send()) {
            _ = block_on(pending);
        }
        let mut targets = server.targets();
        targets.sort();
        assert_eq!(targets, ["/get", "/get", "/marked", "/marked", "/never", "/post", "/reader"]);
    }
}

#[test]
fn a_request_that_was_never_sent_is_retried_whatever_it_is() {
    let (server, lookups) = (moorline_tests::echo(), moorline_tests::Progress::default());
    let resolver = move |_: &str| {
        lookups.add(1);
        match lookups.now() {
            1 => Err(std::io::ErrorKind::TimedOut.into()),
            _ => Ok(vec![moorline_tests::ip(1)]),
        }
    };
    let client = builder().resolver(resolver).retry(at_once(3)).launch();
    let request = client.post(server.url_at("late.test", "/")).replay(Replay::Never);
    let response = request.body(Upload::from_reader(&b"once"[..], None)).fetch();
    assert_eq!((response.body().as_ref(), response.info().attempts), (&b"once"[..], 1));

    let refusing = Refusing::new();
    let error = client.post(refusing.url("/")).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Connect, Delivery::NotSent));
    assert_eq!((error.info().retries, error.info().attempts), (3, 0));
}

#[test]
fn a_retry_after_a_read_timeout_leaves_a_dead_connection() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.ok("fine")?;
        peer.stall()
    });
    let client = retrying(at_once(1));
    client.get(server.url("/warm")).fetch();
    let response = client.get(server.url("/")).read_timeout(ROOMY).fetch();
    assert_eq!((response.body().as_ref(), response.info().retries), (&b"fine"[..], 1));
}

#[test]
fn a_file_is_sent_again_from_its_start() {
    let (scratch, content) = (Scratch::new(), noise(300 * KIB));
    let path = scratch.write("upload", &content);
    let server = scripted([busy(), busy()]);
    let request = retrying(at_once(2))
        .put(server.url("/"))
        .body(Upload::from_file(File::open(path).unwrap()).unwrap());
    assert_eq!(request.fetch().body(), "fine");
    server.requests().iter().for_each(|request| assert_same(&request.body, &content));
}

#[test]
fn an_answer_that_cuts_an_upload_short_is_retried() {
    let (body, has_refused) = (moorline_tests::large_body(), Gate::new());
    let server = Server::builder().receive_buffer(64 * KIB).start(move |mut peer| {
        if !has_refused.is_open() {
            peer.head()?;
            has_refused.open();
            peer.send(busy().closing())?;
            return peer.stall();
        }
        peer.serve(|request| moorline_tests::ok(request.body.len().to_string()))
    });
    let response = retrying(at_once(1)).put(server.url("/")).body(body.clone()).fetch();
    assert_eq!(*response.body(), body.len().to_string());
    assert!(!response.info().upload_cut);
}

#[test]
fn nothing_is_retried_after_its_head_was_accepted() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.send(beginning(10, "cut"))
    });
    let client = retrying(at_once(3));
    assert!(read_all(&mut client.get(server.url("/")).stream()).1.is_err());
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::ConnectionClosed);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_refused_certificate_is_not_retried_and_a_dropped_handshake_is() {
    let client = retrying(at_once(2));
    let stranger = Server::builder().tls(Authority::new().server().tls()).replying(|_| busy());
    let error = client.get(stranger.url("/")).fail();
    assert_eq!((error.kind(), error.info().retries), (ErrorKind::Tls, 0));

    let dropping = Server::start(|peer| peer.cut());
    assert_eq!(client.post(https_url(&dropping, "/")).fail().info().retries, 2);

    let trusted = https().replying(|_| busy());
    assert_eq!(client.get(trusted.url("/")).succeed().retries, 2);
}

#[test]
fn what_the_client_itself_turns_away_is_not_retried() {
    let server = moorline_tests::holding_for_ever();
    let insistent = at_once(3).classify(|_| moorline::Verdict::Yes);
    let client = builder().max_per_route(1).max_pending(1).retry(insistent).launch();
    let held = client.get(server.url("/held")).send();
    arrival(&server, "/held");
    let queued = client.get(server.url("/")).lease_timeout(ROOMY).send();
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::QueueFull);
    assert_eq!(failure(queued).kind(), ErrorKind::LeaseTimeout);
    client.shutdown(std::time::Duration::ZERO).unwrap();
    assert_eq!(failure(held).kind(), ErrorKind::Shutdown);
    let counters = client.stats().counters;
    assert_eq!((counters.retries, counters.refused_retries), (0, 0));
}

#[test]
fn the_tries_are_counted_over_all_redirects() {
    let server = scripted([busy(), redirect(307, "/next"), busy(), busy()]);
    let response = retrying(at_once(2)).get(server.url("/")).fetch();
    assert_eq!((response.status().as_u16(), response.info().retries), (503, 2));
    assert_eq!(server.targets(), ["/", "/", "/next", "/next"]);
}

#[test]
fn a_request_on_an_explicit_lease_is_not_retried() {
    let (server, client) = (scripted([busy()]), retrying(at_once(3)));
    assert_eq!(lease(&client, &server).get(server.url("/")).fetch().status(), 503);
}

#[test]
fn the_delivery_is_the_highest_of_all_attempts() {
    let is_down = Gate::new();
    let gate = is_down.clone();
    let server = Server::start(move |mut peer| {
        peer.request()?;
        peer.wait_for(&gate)?;
        peer.close()
    });
    let pending = retrying(at_once(2)).get(server.url("/")).send();
    arrival(&server, "/");
    server.stop_listening();
    is_down.open();
    let error = failure(pending);
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Connect, Delivery::MaybeSent));
}
