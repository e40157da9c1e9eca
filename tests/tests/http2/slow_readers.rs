//! A response that is not being read.

use std::sync::mpsc;

use http::Method;
use moorline::{Consumer, Error, ErrorKind, Finished, Flow, Handle, RequestBuilder, ResponseHead};
use moorline_tests::{
    Fetch, KIB, MIB, PATIENCE, ROOMY, SHORT, assert_same, eventually, noise, read_all, success,
};

use crate::mock::frame::*;
use crate::mock::{Script, Stream};
use crate::rig::Rig;

/// A response that is paused at its head.
struct Paused(Handle, mpsc::Receiver<Ending>);

type Ending = (Vec<u8>, Result<Finished, Error>);

impl Paused {
    fn open(rig: &Rig, change: fn(RequestBuilder) -> RequestBuilder) -> (Self, Stream) {
        let (sender, receiver) = mpsc::channel();
        let consumer = PausesAtHead(Vec::new(), sender);
        let (handle, stream) = rig.open_by(Method::GET, |it| change(it).send_to(consumer).unwrap());
        stream.head(200, &[]);
        (Self(handle, receiver), stream)
    }

    fn resume(self) -> Ending {
        self.0.resume();
        self.ending()
    }

    fn ending(self) -> Ending {
        self.1.recv_timeout(PATIENCE).expect("the end")
    }
}

struct PausesAtHead(Vec<u8>, mpsc::Sender<Ending>);

impl Consumer for PausesAtHead {
    fn head(&mut self, _: &ResponseHead<'_>, _: &Handle) -> Flow {
        Flow::Pause
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        self.0.extend(data);
        Flow::Continue
    }

    fn end(self, result: Result<Finished, Error>) {
        _ = self.1.send((self.0, result));
    }
}

/// Sends until the client gives no more window. Returns how much that was.
fn fill(stream: &Stream) -> usize {
    let mut sent = 0;
    loop {
        stream.link.settle();
        match stream.link.with(|session| session.room(stream.id)) {
            0 => return sent,
            room => {
                stream.data(noise(room));
                sent += room;
            }
        }
        assert!(sent < 32 * MIB, "the window never closes");
    }
}

#[test]
fn a_paused_response_holds_4_mib_and_holds_up_no_other() {
    let rig = Rig::new();
    let paused = [(); 3].map(|()| Paused::open(&rig, |request| request));
    for (_, stream) in &paused {
        assert_eq!(fill(stream), 4 * MIB);
    }
    let neighbour = rig.get();
    neighbour.head(200, &[]);
    neighbour.end(noise(6 * MIB));
    neighbour.succeed();

    for (paused, stream) in paused {
        paused.0.resume();
        stream.end(noise(5 * MIB));
        let (body, result) = paused.ending();
        result.unwrap();
        assert_same(&body, &stream.record().download);
    }
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn an_unread_body_is_bounded_too() {
    let rig = Rig::new();
    let (pending, stream) = rig.open_by(Method::GET, |request| request.send_streaming());
    stream.head(200, &[]);
    let mut body = success(pending).into_body();
    assert!(fill(&stream) <= 5 * MIB);
    assert_eq!(rig.warm(), stream.link);
    stream.end("");
    let (bytes, result) = read_all(&mut body);
    result.unwrap();
    assert_same(&bytes, &stream.record().download);
}

#[test]
fn a_server_that_ignores_the_window_cannot_make_the_client_hold_more() {
    let rig = Rig::new();
    let (paused, stream) = Paused::open(&rig, |request| request);
    fill(&stream);
    stream.link.with(|session| session.data(stream.id, b"x", 0, None));
    assert_eq!(paused.ending().1.unwrap_err().kind(), ErrorKind::Protocol);
}

#[test]
fn a_whole_response_that_is_paused_survives_whatever_befalls_its_connection() {
    let mishaps: [fn(&Stream); 5] = [
        |stream| stream.link.hang_up(),
        |stream| stream.link.abort(),
        |stream| stream.link.raw(&frame(PING, 0, 0, b"short")),
        |stream| {
            stream.link.go_away(LAST_ID, INTERNAL_ERROR);
            stream.link.hang_up();
        },
        |stream| {
            stream.reset(CANCEL);
            stream.link.hang_up();
        },
    ];
    for (mishap, script) in
        mishaps.iter().flat_map(|it| [(it, Script::default()), (it, Script::secure())])
    {
        let rig = Rig::scripted(script);
        let (paused, stream) = Paused::open(&rig, |request| request);
        let (abandoned, other) = Paused::open(&rig, |request| request);
        let unanswered = rig.post(0);
        stream.data(noise(600 * KIB));
        stream.trailers(&[("x-checksum", "42")]);
        other.end("unread");
        stream.link.sync();
        mishap(&stream);
        rig.fails(unanswered);

        let (body, result) = paused.resume();
        assert_eq!(result.unwrap().trailers.unwrap()["x-checksum"], "42");
        assert_same(&body, &noise(600 * KIB));
        abandoned.0.cancel();
        assert_eq!(abandoned.ending().1.unwrap_err().kind(), ErrorKind::Cancelled);
        eventually(|| rig.client.stats().connections == 1);
    }
}

#[test]
fn a_paused_response_that_is_cut_short_fails() {
    let rig = Rig::new();
    let (paused, stream) = Paused::open(&rig, |request| request);
    stream.data("half");
    stream.reset(INTERNAL_ERROR);
    stream.link.sync();
    assert_eq!(paused.resume().1.unwrap_err().kind(), ErrorKind::Reset);
}

#[test]
fn a_pause_is_not_the_servers_silence() {
    let rig = Rig::new();
    let (paused, stream) = Paused::open(&rig, |request| request.read_timeout(ROOMY));
    stream.data("first");
    let (request, _) = rig.request(Method::GET);
    assert!(request.timeout(ROOMY + SHORT).fail().is_timeout());
    paused.0.resume();
    stream.end("second");
    let (body, result) = paused.ending();
    assert_eq!((&body[..], result.map(drop).ok()), (&b"firstsecond"[..], Some(())));
}

#[test]
fn a_pause_without_end_stalls_even_after_the_connection_has_closed() {
    let rig = Rig::new();
    let (open, first) = Paused::open(&rig, |request| request.stall_timeout(SHORT));
    first.data("half");
    assert_eq!(open.ending().1.unwrap_err().kind(), ErrorKind::Stalled);
    assert_eq!(first.wait_for_reset(), CANCEL);

    let (whole, second) = Paused::open(&rig, |request| request.stall_timeout(ROOMY));
    second.end("whole");
    second.link.hang_up();
    assert_eq!(whole.ending().1.unwrap_err().kind(), ErrorKind::Stalled);
    eventually(|| rig.client.stats().connections == 0);
}
