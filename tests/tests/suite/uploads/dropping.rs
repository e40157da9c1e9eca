//! When the body of an upload that will never finish is dropped, and what its drop may do.

use std::task::Poll;

use bytes::Bytes;
use moorline::{ErrorKind, Upload};
use moorline_tests::{
    Gate, PollWith, Server, audited, failure, in_pieces, large_body, scenario, success,
};

#[test]
fn a_refused_body_is_dropped_while_the_response_is_still_coming() {
    struct Watched(Bytes, Gate);

    impl AsRef<[u8]> for Watched {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    impl Drop for Watched {
        fn drop(&mut self) {
            self.1.open();
        }
    }

    scenario(|| {
        let server = Server::builder().receive_buffer(64 << 10).start(|mut peer| {
            peer.head()?;
            peer.send(in_pieces(413, &[], ["too"]).unfinished())?;
            peer.stall()
        });
        let (client, dropped) = (audited(), Gate::new());
        let body = Bytes::from_owner(Watched(large_body(), dropped.clone()));
        let answer = success(client.put(server.url("/")).body(body).send_streaming());
        assert_eq!(answer.status(), 413);
        dropped.wait();
        assert_eq!(client.stats().leased, 1, "the response has not ended");
    });
}

#[test]
fn a_panic_in_the_drop_of_a_body_does_not_lose_its_request() {
    struct PanicsOnDrop;

    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            panic!("in a body's drop");
        }
    }

    scenario(|| {
        let (server, client) = (Server::start(|peer| peer.stall()), audited());
        let polled = Gate::new();
        let (inner, guard) = (polled.clone(), PanicsOnDrop);
        let body = PollWith(move || {
            let _owned = &guard;
            inner.open();
            Poll::Pending
        });
        let pending = client.post(server.url("/")).body(Upload::from_body(body)).send();
        polled.wait();
        pending.handle().unwrap().cancel();
        assert_eq!(failure(pending).kind(), ErrorKind::Cancelled);
    });
}
