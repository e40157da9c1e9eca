//! However the retries end, the caller gets the last response whole, or the last error.

use std::sync::mpsc;
use std::time::Duration;

use moorline::{
    Consumer, Delivery, Error, ErrorKind, Finished, Flow, Handle, Phase, ResponseExt, ResponseHead,
    Retry, Trailers,
};
use moorline_tests::{
    Fetch, Gate, KIB, Launch, MIB, Progress, ROOMY, Refusing, Report, Server, arrival, assert_same,
    builder, eventually, failure, in_pieces, noise, ok, read_all, response, success, verdict,
};

use super::{at_once, busy, come_back, retrying, scripted, wait_for_backoff};

#[test]
fn the_last_response_is_whole_when_the_tries_run_out() {
    let page = noise(2 * MIB);
    let server = scripted([busy(), response(502, &[], &page), response(504, &[], &page)]);
    let response = retrying(at_once(2)).get(server.url("/")).fetch();
    assert_eq!(response.status(), 504);
    assert_same(response.body(), &page);
}

#[test]
fn a_shutdown_during_the_backoff_yields_the_last_response() {
    let page = noise(600 * KIB);
    let fields = [("Retry-After", "50"), ("X-Reason", "upgrade")];
    let reply = in_pieces(503, &fields, page.chunks(16 * KIB)).trailers(&[("x-sum", "7")]);
    let (server, client) = (Server::replying(move |_| reply.clone()), retrying(at_once(1)));
    let collected = client.get(server.url("/")).send();
    let streamed = client.get(server.url("/")).send_streaming();
    let limited = client.get(server.url("/")).max_body_size(9).send();
    eventually(|| client.stats().backing_off == 3);
    client.shutdown(Duration::ZERO).unwrap();

    let response = success(collected);
    assert_eq!((response.status().as_u16(), response.info().retries), (503, 0));
    assert_eq!(response.headers()["x-reason"], "upgrade");
    assert_eq!(response.extensions().get::<Trailers>().unwrap().0["x-sum"], "7");
    assert_same(response.body(), &page);
    let (body, end) = read_all(success(streamed).body_mut());
    assert_same(&body, &page);
    end.unwrap();
    assert_eq!(failure(limited).kind(), ErrorKind::BodyTooLarge);
}

#[cfg(feature = "gzip")]
#[test]
fn a_kept_response_is_decompressed_like_any_other() {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(&b"busy"[..], flate2::Compression::fast());
    std::io::copy(&mut encoder, &mut packed).unwrap();
    let fields = [("Retry-After", "50"), ("Content-Encoding", "gzip")];
    let (server, client) = (scripted([response(503, &fields, packed)]), retrying(at_once(1)));
    let pending = client.get(server.url("/")).send();
    wait_for_backoff(&client);
    client.shutdown(Duration::ZERO).unwrap();
    let response = success(pending);
    assert_eq!((response.body().as_ref(), response.info().decompressed), (&b"busy"[..], true));
    assert!(!response.headers().contains_key("content-encoding"));
}

#[test]
fn a_shutdown_during_the_backoff_yields_the_last_error() {
    let (refusing, minute) = (Refusing::new(), Duration::from_secs(60));
    let client = retrying(Retry::times(1).backoff(minute, minute));
    let pending = client.post(refusing.url("/")).send();
    wait_for_backoff(&client);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(verdict(&failure(pending)), (ErrorKind::Connect, Phase::Connect, Delivery::NotSent));
}

#[test]
fn a_retry_that_the_deadline_cuts_off_yields_the_last_response() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.send(busy())?;
        peer.request()?;
        peer.stall()
    });
    let response = retrying(at_once(5)).get(server.url("/")).timeout(ROOMY).fetch();
    assert_eq!((response.body().as_ref(), response.info().attempts), (&b"busy"[..], 2));
}

#[test]
fn an_old_error_does_not_stand_for_a_retry_that_was_sent() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        if peer.index() == 0 { peer.close() } else { peer.stall() }
    });
    let error = retrying(at_once(1)).get(server.url("/")).timeout(ROOMY).fail();
    assert_eq!(verdict(&error), (ErrorKind::Timeout, Phase::FirstByte, Delivery::MaybeSent));
}

#[test]
fn a_retry_that_finds_no_room_yields_the_last_response() {
    for is_queue_full in [false, true] {
        let others_wait = Gate::new();
        let gate = others_wait.clone();
        let server = Server::start(move |mut peer| {
            peer.request()?;
            peer.wait_for(&gate)?;
            peer.send(come_back("0.3"))?;
            peer.request()?;
            peer.stall()
        });
        let client = builder().max_per_route(1).max_pending(1).launch();
        let get = |path| client.get(server.url(path));
        let retried = get("/retried").retry(at_once(3)).lease_timeout(ROOMY).send();
        arrival(&server, "/retried");
        let _holder = get("/holder").send();
        others_wait.open();
        arrival(&server, "/holder");
        let _queued = is_queue_full.then(|| get("/queued").send());

        assert_eq!(success(retried).body(), "busy");
        let counters = client.stats().counters;
        assert_eq!((counters.retries, counters.queue_full), (1, u64::from(is_queue_full)));
    }
}

#[test]
fn an_error_page_that_is_endless_stalled_or_cut_is_retried_all_the_same() {
    let count = Progress::default();
    let server = Server::start(move |mut peer| {
        loop {
            peer.request()?;
            count.add(1);
            let page = in_pieces(503, &[], ["so far"]).unfinished();
            match count.now() {
                1 => return peer.send(page),
                2 => peer.send(page)?,
                3 => {
                    peer.send(in_pieces(503, &[], noise(2 * MIB).chunks(16 * KIB)).unfinished())?
                }
                _ => peer.send(ok("fine"))?,
            }
        }
    });
    let response = retrying(at_once(3)).get(server.url("/")).fetch();
    assert_eq!((response.body().as_ref(), response.info().retries), (&b"fine"[..], 3));
}

#[test]
fn a_consumer_that_pauses_gets_no_data_of_the_last_response() {
    struct Pausing(mpsc::Sender<Result<Finished, Error>>);

    impl Consumer for Pausing {
        fn head(&mut self, _: &ResponseHead<'_>, _: &Handle) -> Flow {
            Flow::Pause
        }

        fn data(&mut self, _: &[u8]) -> Flow {
            panic!("data during a pause")
        }

        fn end(self, result: Result<Finished, Error>) {
            self.0.send(result).unwrap();
        }
    }

    let (server, client) = (scripted([come_back("50")]), retrying(at_once(1)));
    let (sender, receiver) = mpsc::channel();
    client.get(server.url("/")).send_to(Pausing(sender)).unwrap();
    wait_for_backoff(&client);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(Report(receiver).get().unwrap_err().kind(), ErrorKind::Shutdown);
}
