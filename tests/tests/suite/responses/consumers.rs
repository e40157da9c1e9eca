//! Responses that are handed over on the reactor, piece by piece.

use std::sync::mpsc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread;

use moorline::{Consumer, Error, ErrorKind, Finished, Flow, Handle, RequestBuilder, ResponseHead};
use moorline_tests::{
    Fetch, KIB, Launch, MIB, PATIENCE, Protocol, Refusing, Server, assert_same, builder, client,
    eventually, https, in_pieces, metered, ms, noise, ok, redirect_as_asked, settled,
    wait_for_timer,
};

#[derive(Debug)]
enum Call {
    Head { status: u16, length: Option<u64> },
    Data(Vec<u8>),
    End(Box<Result<Finished, Error>>),
}

/// Reports each call, and lets a closure answer it.
struct Reporter<F> {
    calls: Sender<Call>,
    handle: Option<Handle>,
    answer: F,
}

impl<F: FnMut(&Call, &Handle) -> Flow> Reporter<F> {
    fn report(&mut self, call: Call) -> Flow {
        assert!(thread::current().name().unwrap().starts_with("moorline-io-"));
        let flow = (self.answer)(&call, self.handle.as_ref().expect("the head comes first"));
        self.calls.send(call).unwrap();
        flow
    }
}

impl<F: FnMut(&Call, &Handle) -> Flow + Send + 'static> Consumer for Reporter<F> {
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        self.handle = Some(handle.clone());
        self.report(Call::Head { status: head.status().as_u16(), length: head.body_length() })
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        assert!(!data.is_empty());
        self.report(Call::Data(data.to_vec()))
    }

    fn end(self, result: Result<Finished, Error>) {
        let _ = self.calls.send(Call::End(result.into()));
    }
}

struct Calls(Receiver<Call>);

impl Calls {
    fn next(&self) -> Call {
        self.0.recv_timeout(PATIENCE).expect("a call")
    }

    /// The remaining data and the end, with `between` run after each call before that.
    fn rest_with(&self, between: impl Fn()) -> (Vec<u8>, Result<Finished, Error>) {
        let mut bytes = Vec::new();
        loop {
            match self.next() {
                Call::Head { .. } => {}
                Call::Data(data) => bytes.extend(data),
                Call::End(end) => return (bytes, *end),
            }
            between();
        }
    }

    fn rest(&self) -> (Vec<u8>, Result<Finished, Error>) {
        self.rest_with(|| {})
    }
}

fn consume(
    request: RequestBuilder,
    answer: impl FnMut(&Call, &Handle) -> Flow + Send + 'static,
) -> (Handle, Calls) {
    let (calls, receiver) = mpsc::channel();
    (request.send_to(Reporter { calls, handle: None, answer }).unwrap(), Calls(receiver))
}

fn three_chunks() -> Server {
    Server::replying(|_| in_pieces(200, &[], ["a", "b", "c"]).trailers(&[("X-Sum", "3")]))
}

#[test]
fn a_consumer_gets_the_head_the_data_and_the_end_with_its_trailers() {
    let (server, client) = (three_chunks(), client());
    let (_, calls) = consume(client.get(server.url("/")), |_, _| Flow::Continue);
    assert!(matches!(calls.next(), Call::Head { status: 200, length: None }));
    let (bytes, end) = calls.rest();
    assert_eq!(bytes, b"abc");
    assert_eq!(end.unwrap().trailers.unwrap()["x-sum"], "3");
    assert_eq!(client.stats().available, 1, "the lease ends before the last call");
}

#[test]
fn a_consumer_sees_neither_interim_responses_nor_redirects() {
    let server = Server::replying(|request| redirect_as_asked(request).after(103));
    let (_, calls) = consume(client().get(server.url("/302?/end")), |_, _| Flow::Continue);
    assert!(matches!(calls.next(), Call::Head { status: 200, length: Some(7) }));
    assert_eq!(calls.rest().0, b"arrived");
}

#[test]
fn a_request_that_fails_before_its_head_gets_the_end_alone() {
    let refusing = Refusing::new();
    let (_, calls) = consume(client().get(refusing.url("/")), |_, _| Flow::Continue);
    let Call::End(end) = calls.next() else { panic!("a call came before the end") };
    assert_eq!(end.unwrap_err().kind(), ErrorKind::Connect);
}

#[test]
fn bytes_that_were_read_already_wait_for_resume() {
    let server = three_chunks();
    let (handle, calls) = consume(client().get(server.url("/")), |_, _| Flow::Pause);
    assert!(matches!(calls.next(), Call::Head { .. }));
    // HTTP/2 reads on during a pause, and joins what has come.
    for expected in Protocol::either(&["a", "b", "c"][..], &["abc"]) {
        assert!(calls.0.recv_timeout(ms(30)).is_err(), "a call came during a pause");
        handle.resume();
        assert!(matches!(calls.next(), Call::Data(data) if data == expected.as_bytes()));
    }
    handle.resume();
    calls.rest().1.unwrap();
}

#[test]
fn a_pause_holds_the_server_back_and_trips_no_read_timeout() {
    let content = noise(8 * MIB);
    let (server, sent) = metered(Server::builder(), content.clone());
    let client = builder().io_threads(1).recv_buffer_size(64 * KIB).read_timeout(ms(700));
    let client = client.launch();
    let (handle, calls) = consume(client.get(server.url("/")), |_, _| Flow::Pause);
    wait_for_timer(&client, ms(900));
    // In HTTP/2 it is the stream's window that holds the server back.
    assert!(sent.at_rest() < Protocol::either(MIB, 4 * MIB + 1));

    let (bytes, end) = calls.rest_with(|| handle.resume());
    end.unwrap();
    assert_same(&bytes, &content);
}

#[test]
fn a_resume_that_comes_before_its_pause_is_not_lost() {
    let content = noise(2 * MIB);
    let (server, _) = metered(https(), content.clone());
    let (_, calls) = consume(client().get(server.url("/")), |_, handle| {
        handle.resume();
        Flow::Pause
    });
    assert_same(&calls.rest().0, &content);
}

#[test]
fn a_pause_at_the_last_byte_needs_no_resume() {
    let server = Server::replying(|_| ok("x"));
    let (_, calls) = consume(client().get(server.url("/")), |call, _| match call {
        Call::Data(_) => Flow::Pause,
        _ => Flow::Continue,
    });
    assert_eq!(calls.rest().1.unwrap().info.attempts, 1);
}

#[test]
fn a_pause_without_end_is_a_stall() {
    let (server, client) = (three_chunks(), client());
    let request = client.get(server.url("/")).stall_timeout(ms(50));
    let (bytes, end) = consume(request, |_, _| Flow::Pause).1.rest();
    assert_eq!((bytes.len(), end.unwrap_err().kind()), (0, ErrorKind::Stalled));
    settled(&client);
}

#[test]
fn after_a_cancel_no_data_comes_and_the_connection_is_kept() {
    let server = three_chunks();
    let client = builder().max_total(1).drain_timeout(PATIENCE).launch();
    let (_, calls) = consume(client.get(server.url("/")), |call, _| match call {
        Call::Data(_) => Flow::Cancel,
        _ => Flow::Continue,
    });
    let (bytes, end) = calls.rest();
    assert_eq!((&bytes[..], end.unwrap_err().kind()), (&b"a"[..], ErrorKind::Cancelled));
    assert_eq!(client.get(server.url("/")).fetch().body(), "abc");
    assert_eq!(server.accepts(), 1);
}

#[test]
fn a_consumer_that_panics_is_told_so_and_fails_nobody_else() {
    let (server, client) = (three_chunks(), builder().io_threads(1).max_total(1).launch());
    for in_head in [true, false] {
        let (_, calls) = consume(client.get(server.url("/")), move |call, _| {
            assert!(matches!(call, Call::Head { .. }) != in_head, "on purpose");
            Flow::Continue
        });
        assert_eq!(calls.rest().1.unwrap_err().kind(), ErrorKind::Panicked);
        assert_eq!(client.get(server.url("/")).fetch().body(), "abc");
    }
}

mod http1 {
    use super::*;

    #[test]
    fn a_close_during_a_pause_loses_no_byte() {
        let server = Server::start(|mut peer| {
            peer.request()?;
            peer.send("HTTP/1.1 200 OK\r\n\r\nuntil the close")
        });
        let (handle, calls) = consume(client().get(server.url("/")), |_, _| Flow::Pause);
        calls.next();
        eventually(|| server.open() == 0);
        handle.resume();
        let (bytes, end) = calls.rest_with(|| handle.resume());
        assert_eq!((&bytes[..], end.is_ok()), (&b"until the close"[..], true));
    }
}
