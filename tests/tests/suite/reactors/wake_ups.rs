//! A reactor holds wake-ups back until its turn ends. Slow code in that turn must not make them late.

use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake};

use moorline::{Client, Consumer, Error, Finished, Flow, Handle};
use moorline_tests::{
    Audited, Report, arrival, block_reactor, builder, holding_for_ever, scenario,
};

#[test]
fn a_waiter_is_woken_before_a_later_callback_of_its_turn() {
    assert_woken_before(|client, url, look| client.get(url).send_then(|_| look()));
}

#[test]
fn a_waiter_is_woken_before_a_later_lease_callback_of_its_turn() {
    assert_woken_before(|client, url, look| client.lease(url).acquire_then(|_| look()));
}

#[test]
fn a_waiter_is_woken_before_a_later_consumer_of_its_turn() {
    struct AtEnd(Look);

    impl Consumer for AtEnd {
        fn data(&mut self, _: &[u8]) -> Flow {
            Flow::Continue
        }

        fn end(self, _: Result<Finished, Error>) {
            self.0();
        }
    }

    assert_woken_before(|client, url, look| client.get(url).send_to(AtEnd(look)));
}

type Look = Box<dyn FnOnce() + Send>;

/// Ends an awaited request and then the work that `start` begins, both in one turn.
fn assert_woken_before(start: fn(&Client, &str, Look) -> Result<Handle, Error>) {
    #[derive(Default)]
    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
        }
    }

    scenario(|| {
        let (server, flag) = (holding_for_ever(), Arc::new(Flag::default()));
        let client = Audited::new(builder().io_threads(1).max_per_route(1));
        let _holder = client.get(server.url("/held")).send();
        arrival(&server, "/held");

        let mut awaited = client.get(server.url("/")).send();
        let waker = flag.clone().into();
        assert!(Pin::new(&mut awaited).poll(&mut Context::from_waker(&waker)).is_pending());
        let (sender, was_woken) = mpsc::channel();
        let look = move || sender.send(flag.0.load(SeqCst)).unwrap();
        let later = start(&client, &server.url("/"), Box::new(look)).unwrap();

        let release = block_reactor(&client);
        awaited.handle().unwrap().cancel();
        later.cancel();
        release.open();
        assert!(Report(was_woken).get());
    });
}
