//! An `http_body::Body` that is polled in the caller's own task.

use std::error::Error as _;
use std::io::Read;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::{io, thread};

use http::HeaderMap;
use http_body::Frame;
use moorline::{ErrorKind, Upload};
use moorline_tests::{
    Fetch, Frames, Gate, KIB, MIB, PollWith, Progress, Refusing, Server, assert_same, block_on,
    block_on_within, client, data, echo, last_request, ms, noise, ok, response,
};

#[test]
fn a_pumped_body_is_polled_only_by_the_caller_and_need_not_be_send() {
    let (content, caller) = (noise(3 * MIB), Rc::new(thread::current().id()));
    let mut pieces = content.chunks(10_000);
    let (pump, upload) = Upload::pump(PollWith(|| {
        assert_eq!(thread::current().id(), *caller);
        Poll::Ready(pieces.next().map(|piece| Ok(Frame::data(content.slice_ref(piece)))))
    }));
    let server = echo();
    let pending = client().put(server.url("/")).body(upload).send();
    block_on(pump);
    assert_same(block_on(pending).unwrap().body(), &content);
}

#[test]
fn a_pumped_body_keeps_its_length() {
    let (server, client) = (echo(), client());
    for (frames, length, stated) in
        [(vec![data("fo"), data("ur")], 4, Some("4")), (Vec::new(), 0, None)]
    {
        let (pump, upload) = Upload::pump(Frames(frames.into(), Some(length)));
        let pending = client.get(server.url("/")).body(upload).send();
        block_on(pump);
        assert_eq!(block_on(pending).unwrap().body().len() as u64, length);
        assert_eq!(last_request(&server).header("content-length"), stated);
    }
}

#[test]
fn a_pumped_body_that_fails_or_is_dropped_fails_its_request() {
    let (server, client) = (Server::replying(|_| ok("")), client());
    for (is_run, why) in [(true, "no more"), (false, "`Pump` was dropped")] {
        let frames = [data("four"), Err(io::Error::other("no more"))];
        let (pump, upload) = Upload::pump(Frames(frames.into(), Some(4)));
        if is_run {
            block_on(pump)
        } else {
            drop(pump)
        }
        let error = client.put(server.url("/")).body(upload).fail();
        assert_eq!(error.kind(), ErrorKind::Upload);
        assert!(error.source().unwrap().to_string().contains(why));
    }
}

#[test]
fn a_pump_ends_with_its_request_although_its_body_has_nothing() {
    let (refusing, polled) = (Refusing::new(), [Gate::new(), Gate::new()]);
    let may_answer = polled[1].clone();
    let answering = Server::start(move |mut peer| {
        peer.head()?;
        peer.wait_for(&may_answer)?;
        peer.send(response(413, &[], ""))?;
        peer.stall()
    });
    for (url, polled) in [refusing.url("/"), answering.url("/")].into_iter().zip(polled) {
        let (pump, upload) = Upload::pump(PollWith(|| {
            polled.open();
            Poll::Pending
        }));
        let _pending = client().put(url).body(upload).send();
        block_on(pump);
    }
}

#[test]
fn a_pump_stays_little_ahead_and_yields_to_its_executor() {
    let taken = Progress::default();
    let (pump, _upload) = Upload::pump(PollWith(|| {
        taken.add(KIB);
        Poll::Ready(Some(Ok(Frame::data(noise(KIB)))))
    }));
    assert!(block_on_within(ms(200), pump).is_none());
    assert!(taken.now() < MIB);

    let (mut pump, _upload) = Upload::pump(PollWith(|| Poll::Ready(Some(data("")))));
    assert!(Pin::new(&mut pump).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

mod http1 {
    use super::*;

    #[test]
    fn a_pumped_body_keeps_its_trailers() {
        const WIRE: &str = "2\r\nab\r\n0\r\nx-sum: 2\r\n\r\n";
        let server = Server::start(|mut peer| {
            peer.head()?;
            let mut wire = [0; WIRE.len()];
            peer.read_exact(&mut wire)?;
            peer.ok(wire)
        });
        let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 2.into())]);
        let (pump, upload) =
            Upload::pump(Frames([data("ab"), Ok(Frame::trailers(trailers))].into(), None));
        block_on(pump);
        assert_eq!(client().post(server.url("/")).body(upload).fetch().body(), WIRE);
    }
}
