//! Response bodies that are read as they come.

use std::future::poll_fn;
use std::io;
use std::io::{BufRead, BufReader, Read};
use std::pin::Pin;
use std::sync::mpsc;
use std::time::Duration;

use http_body::Body as _;
use moorline::{Body, CloseReason, Delivery, Error, ErrorKind, Phase, ResponseExt, Trailers};
use moorline_tests::{
    Answer, CHUNKED, Fetch, Gate, KIB, Launch, MIB, PATIENCE, Protocol, Server, ServerBuilder,
    assert_same, background, beginning, block_on, builder, client, dawdle, echo, eventually, https,
    in_pieces, metered, ms, noise, ok, read_all, scenario, settled, success, wait_for_timer,
};

/// Answers with `first`, and with `rest` once the gate is open. Later requests get `next`.
fn in_two_parts(
    first: impl Answer + Clone + Send + Sync + 'static,
    rest: &'static str,
) -> (Server, Gate) {
    let gate = Gate::new();
    let go_on = gate.clone();
    let server = Server::start(move |mut peer| {
        if peer.index() == 0 {
            peer.request()?;
            peer.send(first.clone())?;
            peer.wait_for(&go_on)?;
            peer.more(rest)?;
        }
        peer.serve(|_| ok("next"))
    });
    (server, gate)
}

/// Answers with `answer` and closes.
fn closing_after(answer: impl Answer + Clone + Send + Sync + 'static) -> Server {
    Server::start(move |mut peer| peer.request().and_then(|_| peer.send(answer.clone())))
}

#[test]
fn the_response_comes_at_the_head_and_each_piece_as_it_arrives() {
    let (server, gate) = in_two_parts(beginning(10, "early"), " late");
    let client = client();
    let response = block_on(client.get(server.url("/")).send_streaming()).unwrap();
    assert_eq!(response.headers()["content-length"], "10");
    assert_eq!(response.info().peer, Some(server.address()));

    let mut body = response.into_body();
    assert_eq!(body.size_hint().exact(), Some(10));
    assert_eq!(block_on(body.chunk()).unwrap().unwrap(), "early");
    assert_eq!((body.remaining(), client.stats().leased), (Some(5), 1));
    assert!(body.info().is_none());

    gate.open();
    assert_eq!(block_on(body.chunk()).unwrap().unwrap(), " late");
    assert_eq!(block_on(body.chunk()).unwrap(), None);
    assert_eq!(block_on(body.chunk()).unwrap(), None);
    assert_eq!(body.info().unwrap().attempts, 1);
}

fn pause_past_the_read_timeout(server: ServerBuilder) {
    let content = noise(8 * MIB);
    let (server, sent) = metered(server, content.clone());
    let client = builder().io_threads(1).recv_buffer_size(64 * KIB).read_timeout(ms(700));
    let client = client.launch();
    let mut body = client.get(server.url("/")).stream();

    let buffered = sent.at_rest();
    wait_for_timer(&client, ms(900));
    // HTTP/2 has a stream's window of 4 MiB in place of the socket's buffers.
    let most = Protocol::either(2 * MIB, 5 * MIB + 1);
    assert!(sent.now() < most, "{buffered} bytes were taken, and then {}", sent.now());

    let (bytes, end) = read_all(&mut body);
    end.unwrap();
    assert_same(&bytes, &content);
    assert_eq!(settled(&client).available, 1);
}

#[test]
fn a_reader_that_pauses_holds_the_server_back_and_trips_no_read_timeout() {
    scenario(|| pause_past_the_read_timeout(Server::builder()));
}

#[test]
fn a_reader_can_pause_under_tls_too() {
    pause_past_the_read_timeout(https());
}

#[test]
fn chunks_that_are_kept_stay_as_they_were_while_the_reactor_reads_on() {
    let (client, content) = (client(), noise(12 * MIB));
    for server in [Server::builder(), https()] {
        let reply = ok(&content);
        let server = server.replying(move |_| reply.clone());
        let mut body = success(client.get(server.url("/")).send_streaming()).into_body();
        // Every other chunk is copied and dropped, so that its memory is read into again.
        let mut chunks = Vec::new();
        while let Some(chunk) = block_on(body.chunk()).unwrap() {
            let is_kept = chunks.len() % 2 == 0;
            chunks.push(if is_kept { chunk } else { chunk.to_vec().into() });
        }
        assert_same(&chunks.concat(), &content);
    }
}

#[test]
fn a_paused_body_does_not_hold_up_its_reactor() {
    let ((large, sent), small) = (metered(Server::builder(), noise(8 * MIB)), echo());
    let client = builder().io_threads(1).recv_buffer_size(64 * KIB).launch();
    let _held = client.get(large.url("/")).stream();
    sent.at_rest();
    assert_eq!(client.post(small.url("/")).body("small").fetch().body(), "small");
    assert_eq!(client.stats().leased, 1);
}

#[test]
fn a_reader_that_takes_a_little_at_a_time_has_not_stalled() {
    let (server, _) = metered(Server::builder(), noise(2 * MIB));
    let mut body = client().get(server.url("/")).stall_timeout(ms(600)).stream();
    let read = background(move || {
        for _ in 0..60 {
            body.read_exact(&mut [0])?;
            dawdle(ms(20));
        }
        io::copy(&mut body, &mut io::sink())
    });
    assert_eq!(read().unwrap(), 2 * MIB as u64 - 60);
}

#[test]
fn a_server_that_falls_silent_in_the_body_is_a_read_timeout() {
    let (server, _never) = in_two_parts(beginning(10, "early"), "");
    let mut body = client().get(server.url("/")).read_timeout(ms(400)).stream();
    let (bytes, end) = read_all(&mut body);
    assert_eq!((&bytes[..], end.unwrap_err().kind()), (&b"early"[..], ErrorKind::ReadTimeout));
}

#[test]
fn the_requests_timeout_runs_on_while_the_reader_pauses() {
    let (server, _) = metered(Server::builder(), noise(4 * MIB));
    let client = client();
    let mut body = client.get(server.url("/")).timeout(ms(500)).stream();
    settled(&client);
    assert_eq!(read_all(&mut body).1.unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn the_lease_ends_with_the_framing_and_not_with_the_reading() {
    let (server, client) = (echo(), builder().max_total(1).launch());
    let mut unread = client.post(server.url("/")).body("first").stream();
    assert_eq!(client.post(server.url("/")).body("second").fetch().body(), "second");
    assert_eq!(read_all(&mut unread).0, b"first");
    assert_eq!(server.accepts(), 1);
}

#[test]
fn trailers_reach_every_kind_of_reader() {
    let server = Server::replying(|_| in_pieces(200, &[], ["hi"]).trailers(&[("X-Sum", "42")]));
    let client = client();

    let collected = client.get(server.url("/")).fetch();
    assert_eq!(collected.extensions().get::<Trailers>().unwrap().0["x-sum"], "42");
    assert!(!collected.headers().contains_key("x-sum"));

    let mut body = client.get(server.url("/")).stream();
    assert!(body.trailers().is_none());
    let mut frame = || block_on(poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)));
    assert_eq!(frame().unwrap().unwrap().into_data().unwrap(), "hi");
    assert_eq!(frame().unwrap().unwrap().into_trailers().unwrap()["x-sum"], "42");
    assert!(frame().is_none());
    assert_eq!(body.trailers().unwrap()["x-sum"], "42");
}

#[test]
fn a_size_limit_ends_a_streamed_body_too() {
    let server = closing_after(in_pieces(200, &[], ["four", "more"]));
    let (bytes, end) = read_all(&mut client().get(server.url("/")).max_body_size(7).stream());
    assert!(bytes.len() <= 7);
    assert_eq!(end.unwrap_err().kind(), ErrorKind::BodyTooLarge);
}

#[test]
fn a_body_outlives_the_last_client_and_is_whole_only_if_it_is() {
    scenario(|| {
        for (length, expected) in [(10, None), (11, Some(ErrorKind::ConnectionClosed))] {
            let (server, gate) = in_two_parts(beginning(length, "early"), " late");
            let mut body = client().get(server.url("/")).stream();
            gate.open();
            block_on(async {
                while body.remaining() > Some(length as u64 - 10) {
                    body.chunk().await.unwrap();
                }
            });
            drop(server);
            assert_eq!(read_all(&mut body).1.err().map(|error| error.kind()), expected);
        }
    });
}

#[test]
fn a_paused_body_resumes_after_the_last_client_has_gone() {
    let content = noise(4 * MIB);
    let (server, sent) = metered(Server::builder(), content.clone());
    let mut body = client().get(server.url("/")).stream();
    sent.at_rest();
    assert_same(&read_all(&mut body).0, &content);
}

#[test]
fn a_blocking_read_on_a_reactor_is_refused() {
    let (server, _never) = in_two_parts(beginning(10, ""), "");
    let client = client();
    let mut body: Body = client.get(server.url("/")).stream();
    let (sender, read) = mpsc::channel();
    let callback = move |_| sender.send(body.read(&mut [0])).unwrap();
    client.get(server.url("/")).send_then(callback).unwrap();
    let error = read.recv_timeout(PATIENCE).unwrap().unwrap_err().downcast::<Error>().unwrap();
    assert_eq!(error.kind(), ErrorKind::BlockingOnReactor);
}

#[test]
fn the_rest_of_a_body_can_be_collected_unless_it_is_cut() {
    let (server, gate) = in_two_parts(beginning(10, "early"), " late");
    let mut body = client().get(server.url("/")).stream();
    block_on(body.chunk()).unwrap();
    gate.open();
    assert_eq!(block_on(body.bytes()).unwrap(), " late");

    let cut = closing_after(beginning(10, "early"));
    let error = block_on(client().get(cut.url("/")).stream().bytes()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionClosed);
}

#[test]
fn collecting_a_streamed_body_has_the_default_limit_of_a_collected_one() {
    const LIMIT: usize = 256 * 1024 * 1024;
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.send(beginning(LIMIT + 1, ""))?;
        let megabyte = vec![0; 1024 * 1024];
        (0..256).try_for_each(|_| peer.more(&megabyte))?;
        peer.more("!")
    });
    let error = block_on(client().get(server.url("/")).stream().bytes()).unwrap_err();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::BodyTooLarge, Some("max_body_size")));
}

/// A server that passes the body on stops polling it when it says so.
#[test]
fn a_body_claims_its_end_only_when_nothing_can_follow() {
    for (wire, ends_with_its_data) in
        [(ok("x"), true), (in_pieces(200, &[], ["x"]).trailers(&[("X-Sum", "1")]), false)]
    {
        let server = closing_after(wire);
        let mut body = client().get(server.url("/")).stream();
        assert!(!body.is_end_stream());
        block_on(body.chunk()).unwrap();
        // Under HTTP/2, trailers can follow any body until its stream has ended.
        if ends_with_its_data && Protocol::under_test() == Protocol::Http2 {
            eventually(|| body.is_end_stream());
        }
        assert_eq!(body.is_end_stream(), ends_with_its_data);
    }
}

mod http1 {
    use super::*;

    #[test]
    fn every_framing_can_be_read_by_lines_on_another_thread() {
        for wire in [
            ok("one\ntwo\n").http1(),
            in_pieces(200, &[], ["on", "e\ntwo\n"]).http1(),
            "HTTP/1.0 200 OK\r\n\r\none\ntwo\n".into(),
        ] {
            let server = closing_after(wire);
            let reader = BufReader::with_capacity(3, client().get(server.url("/")).stream());
            let lines = background(|| reader.lines().collect::<io::Result<Vec<_>>>())();
            assert_eq!(lines.unwrap(), ["one", "two"]);
        }
    }

    #[test]
    fn a_body_that_is_dropped_near_its_end_is_drained() {
        let (server, gate) = in_two_parts(beginning(10, "early"), " late");
        let client = builder().max_total(1).drain_timeout(PATIENCE).launch();
        drop(client.get(server.url("/")).stream());
        gate.open();
        assert_eq!(client.get(server.url("/")).fetch().body(), "next");
        assert_eq!(server.accepts(), 1);
    }

    #[test]
    fn a_body_that_is_dropped_far_from_its_end_or_has_none_is_closed() {
        for head in [beginning(100 * MIB, "").http1(), CHUNKED.into()] {
            let (server, _never) = in_two_parts(head, "");
            let client = builder().max_total(1).launch();
            drop(client.get(server.url("/")).stream());
            assert_eq!(client.get(server.url("/")).fetch().body(), "next");
            assert_eq!(settled(&client).counters.closes.get(CloseReason::Abandoned), 1);
        }
    }

    #[test]
    fn a_body_that_is_dropped_while_paused_frees_its_connection() {
        let (server, sent) = metered(Server::builder(), noise(8 * MIB));
        let client = builder().recv_buffer_size(64 * KIB).launch();
        let body = client.get(server.url("/")).stream();
        sent.at_rest();
        drop(body);
        assert_eq!(settled(&client).available, 0);
        eventually(|| server.open() == 0);
    }

    #[test]
    fn a_cut_body_is_an_error_on_this_read_and_every_later_one() {
        for wire in [
            beginning(10, "half").http1(),
            format!("{CHUNKED}9\r\nhalf").into(),
            format!("{CHUNKED}4\r\nhalf\r\n").into(),
        ] {
            let server = closing_after(wire);
            let mut body = client().get(server.url("/")).stream();
            let (bytes, end) = read_all(&mut body);
            let error = end.unwrap_err();
            assert_eq!(bytes, b"half");
            assert_eq!(
                (error.kind(), error.phase(), error.delivery()),
                (ErrorKind::ConnectionClosed, Phase::Body, Delivery::ResponseBegun)
            );

            let again = background(move || body.read(&mut [0]))().unwrap_err();
            assert_eq!(again.kind(), io::ErrorKind::UnexpectedEof);
            assert_eq!(again.downcast::<Error>().unwrap().kind(), ErrorKind::ConnectionClosed);
        }
    }

    #[test]
    fn a_body_that_is_held_and_never_read_loses_its_connection() {
        let (server, _) = metered(Server::builder(), noise(4 * MIB));
        let client = builder().stall_timeout(ms(100)).launch();
        let mut body = client.get(server.url("/")).stream();
        assert_eq!(settled(&client).available, 0);

        let error = read_all(&mut body).1.unwrap_err();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::Stalled, Some("stall_timeout")));
    }

    #[test]
    fn shutdown_ends_a_body_with_an_error() {
        let (server, _never) = in_two_parts("HTTP/1.1 200 OK\r\n\r\nearly".to_owned(), "");
        let client = client();
        let mut body = client.get(server.url("/")).stream();
        background(move || client.shutdown(Duration::ZERO))().unwrap();
        assert_eq!(read_all(&mut body).1.unwrap_err().kind(), ErrorKind::Shutdown);
    }
}
