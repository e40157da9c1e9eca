//! A stream whose bytes go to a callback.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use moorline::{
    Consumer, Error, ErrorKind, Finished, Flow, Handle, LocalConsumer, Proxy, ResponseHead, Upload,
    UploadSender,
};
use moorline_tests::{client, response};

use super::*;

#[derive(Debug, PartialEq)]
pub(super) enum Call {
    Head(u16),
    Data(Vec<u8>),
    HalfClosed,
    End(Result<(), ErrorKind>),
}

pub(super) struct Recorder {
    calls: Sender<Call>,
    /// It answers each piece through this.
    replies: Option<UploadSender>,
    stays_open: bool,
}

impl Consumer for Recorder {
    fn head(&mut self, head: &ResponseHead<'_>, _: &Handle) -> Flow {
        _ = self.calls.send(Call::Head(head.status().as_u16()));
        Flow::Continue
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        if let Some(replies) = &mut self.replies {
            assert!(replies.try_send(b"pong").unwrap());
        }
        _ = self.calls.send(Call::Data(data.into()));
        Flow::Continue
    }

    fn half_closed(&mut self) -> bool {
        _ = self.calls.send(Call::HalfClosed);
        self.stays_open
    }

    fn end(self, result: Result<Finished, Error>) {
        _ = self.calls.send(Call::End(result.map(drop).map_err(|error| error.kind())));
    }
}

pub(super) fn recorder(
    replies: Option<UploadSender>,
    stays_open: bool,
) -> (Recorder, Receiver<Call>) {
    let (calls, receiver) = mpsc::channel();
    (Recorder { calls, replies, stays_open }, receiver)
}

#[track_caller]
pub(super) fn expect<const N: usize>(calls: &Receiver<Call>, expected: [Call; N]) {
    for call in expected {
        assert_eq!(calls.recv_timeout(PATIENCE), Ok(call));
    }
}

/// A server that says `ping` and ends its direction, and what it then reads.
fn pinging() -> (Server, Receiver<Vec<u8>>) {
    let (sender, received) = mpsc::channel();
    let server = switching(plain(), move |mut peer| {
        peer.send("ping")?;
        peer.half_close()?;
        sender.send(rest_of(&mut peer)).map_err(io::Error::other)
    });
    (server, received)
}

#[test]
fn a_consumer_answers_from_the_reactor_and_ends_with_the_server() {
    let ((server, received), (sender, outgoing)) = (pinging(), Upload::channel(None));
    let (consumer, calls) = recorder(Some(sender), false);
    ask(&client(), &server).send_upgrade_to(outgoing, consumer).unwrap();
    expect(
        &calls,
        [Call::Head(101), Call::Data(b"ping".into()), Call::HalfClosed, Call::End(Ok(()))],
    );
    assert_eq!(received.recv_timeout(PATIENCE).unwrap(), b"pong");
}

#[test]
fn a_consumer_can_keep_its_direction_open() {
    let ((server, received), (mut sender, outgoing)) = (pinging(), Upload::channel(None));
    let (consumer, calls) = recorder(None, true);
    ask(&client(), &server).send_upgrade_to(outgoing, consumer).unwrap();
    expect(&calls, [Call::Head(101), Call::Data(b"ping".into()), Call::HalfClosed]);
    sender.send_blocking("late").unwrap();
    sender.finish();
    expect(&calls, [Call::End(Ok(()))]);
    assert_eq!(received.recv_timeout(PATIENCE).unwrap(), b"late");
}

#[test]
fn a_drivers_consumer_need_not_be_send() {
    struct Gather(Rc<RefCell<Vec<u8>>>);

    impl LocalConsumer for Gather {
        fn data(&mut self, data: &[u8]) -> Flow {
            self.0.borrow_mut().extend(data);
            Flow::Continue
        }

        fn end(self, result: Result<Finished, Error>) {
            self.0.borrow_mut().extend(if result.is_ok() { b"." } else { b"!" });
        }
    }

    let (server, seen) = (switching(plain(), echo), Rc::<RefCell<Vec<u8>>>::default());
    let (client, mut driver) = Client::builder().proxy(Proxy::none()).build_driven().unwrap();
    ask(&client, &server).send_upgrade_to_local("ping", Gather(seen.clone())).unwrap();
    drop(client);
    while driver.turn(None) {}
    assert_eq!(*seen.borrow(), b"ping.");
}

#[test]
fn after_a_refusal_none_of_the_stream_is_sent() {
    let (server, client) = (plain().replying(|_| response(403, &[], "no")), client());
    for _ in 0..2 {
        let (consumer, calls) = recorder(None, false);
        ask(&client, &server).send_upgrade_to("GET /smuggled HTTP/1.1\r\n\r\n", consumer).unwrap();
        expect(&calls, [Call::Head(403), Call::Data(b"no".into()), Call::End(Ok(()))]);
    }
    assert_eq!((server.targets(), server.accepts()), (vec!["/".to_owned(); 2], 1));
}

#[test]
fn a_cancel_or_a_shutdown_ends_a_consumers_stream() {
    let (server, client) = (switching(plain(), echo), client());
    for kind in [ErrorKind::Cancelled, ErrorKind::Shutdown] {
        let ((_sender, outgoing), (consumer, calls)) =
            (Upload::channel(None), recorder(None, true));
        let handle = ask(&client, &server).send_upgrade_to(outgoing, consumer).unwrap();
        expect(&calls, [Call::Head(101)]);
        match kind {
            ErrorKind::Cancelled => handle.cancel(),
            _ => drop(client.begin_shutdown(Duration::MAX)),
        }
        expect(&calls, [Call::End(Err(kind))]);
        server.wait_for_break();
    }
}

#[test]
fn try_send_tells_when_there_is_no_room() {
    let (mut sender, outgoing) = Upload::channel(None);
    let taken = (0..100).take_while(|_| sender.try_send(&[0; 64 * KIB]).unwrap()).count();
    assert_eq!(taken, 8);
    drop(outgoing);
    assert_eq!(sender.try_send(b"x").unwrap_err().kind(), ErrorKind::Upload);
}
