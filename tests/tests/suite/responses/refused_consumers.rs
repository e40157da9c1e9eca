//! A consumer whose request is refused goes back to the caller.

use std::sync::mpsc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use moorline::{Consumer, Error, ErrorKind, Finished, Flow, RequestBuilder};
use moorline_tests::{Launch, PATIENCE, Server, block_on, builder, client, ok};

/// Fills the buffer that it was lent, and gives it back at its end. It is not `Debug`.
struct Filler(Vec<u8>, Sender<Vec<u8>>);

impl Consumer for Filler {
    fn data(&mut self, data: &[u8]) -> Flow {
        self.0.extend_from_slice(data);
        Flow::Continue
    }

    fn end(self, _: Result<Finished, Error>) {
        self.1.send(self.0).unwrap();
    }
}

#[test]
fn a_consumer_comes_back_from_every_refusal_and_can_be_used_again() {
    let server = Server::replying(|_| ok(" and filled"));
    let url = server.url("/");
    let full = builder().max_total(1).max_pending(1).launch();
    let lease = block_on(full.lease(&url).acquire()).unwrap();
    let _waiting = full.get(&url).send();
    let closed = client();
    closed.shutdown(Duration::ZERO).unwrap();

    let refusals: [(RequestBuilder, ErrorKind); 6] = [
        (full.get(&url), ErrorKind::QueueFull),
        (full.get("no url"), ErrorKind::InvalidUrl),
        (full.get(&url).header("X", "\n"), ErrorKind::InvalidRequest),
        (full.put(&url).header("Content-Length", 9).body("x"), ErrorKind::InvalidRequest),
        (lease.get("http://origin.test:1/"), ErrorKind::InvalidRequest),
        (closed.get(&url), ErrorKind::Shutdown),
    ];
    let (ends, ended) = mpsc::channel();
    let mut consumer = Filler(b"lent".to_vec(), ends);
    for (request, kind) in refusals {
        let refused = request.try_send_to(consumer).unwrap_err();
        assert_eq!(refused.error.kind(), kind);
        consumer = refused.consumer;
    }

    lease.get(&url).try_send_to(consumer).unwrap();
    assert_eq!(ended.recv_timeout(PATIENCE).unwrap(), b"lent and filled");
}

#[test]
fn a_refusal_converts_into_the_usual_errors() {
    let refuse = || client().get("no url").try_send_to(Filler(Vec::new(), mpsc::channel().0));
    let error = Error::from(refuse().unwrap_err());
    let boxed: Box<dyn std::error::Error> = refuse().unwrap_err().into();
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::InvalidUrl, boxed.to_string()));
}
