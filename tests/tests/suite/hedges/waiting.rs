//! Every way to take a response works when it is the copy's.

use std::sync::mpsc;

use moorline::{Consumer, Error, ErrorKind, Finished, Flow, Handle, ResponseHead};
use moorline_tests::{
    Fetch, Launch, MIB, Report, SHORT, assert_same, beginning, consume, in_callback, noise, ok,
    outlast, read_all,
};

use super::{client, hedging, slow_once};

#[test]
fn a_callback_and_a_blocking_wait_get_the_copy() {
    let (client, servers) = (client(), [slow_once(ok("copy")), slow_once(ok("copy"))]);
    let (_, report) = in_callback(client.get(servers[0].url("/")), Result::unwrap);
    assert_eq!(report.get().body(), "copy");
    assert_eq!(client.get(servers[1].url("/")).send().wait().unwrap().body(), "copy");
}

#[cfg(feature = "tower")]
#[test]
fn a_tower_service_gets_the_copy() {
    use moorline::ResponseExt;
    use tower_service::Service;

    let (mut client, server) = (client(), slow_once(ok("copy")));
    let request = http::Request::get(server.url("/")).body("").unwrap();
    assert!(moorline_tests::block_on(client.call(request)).unwrap().info().hedge_won);
}

#[test]
fn a_streamed_copy_pauses_and_resumes() {
    let whole = noise(8 * MIB);
    let (client, server) = (client(), slow_once(ok(&whole)));
    let mut body = client.get(server.url("/")).stream();
    outlast(SHORT);
    let (read, end) = read_all(&mut body);
    end.unwrap();
    assert_same(&read, &whole);
    assert!(body.info().unwrap().hedge_won);
}

#[test]
fn the_handle_from_send_resumes_and_cancels_the_copy() {
    struct Pausing(mpsc::Sender<String>);

    impl Consumer for Pausing {
        fn head(&mut self, _: &ResponseHead<'_>, _: &Handle) -> Flow {
            self.0.send("head".to_owned()).unwrap();
            Flow::Pause
        }

        fn data(&mut self, data: &[u8]) -> Flow {
            self.0.send(String::from_utf8_lossy(data).into_owned()).unwrap();
            Flow::Continue
        }

        fn end(self, result: Result<Finished, Error>) {
            self.0.send(format!("{:?}", result.unwrap_err().kind())).unwrap();
        }
    }

    let (client, server) = (client(), slow_once(beginning(9, "a")));
    let (sender, calls) = mpsc::channel();
    let handle = client.get(server.url("/")).send_to(Pausing(sender)).unwrap();
    let calls = Report(calls);
    assert_eq!(calls.get(), "head");
    assert!(calls.0.recv_timeout(SHORT).is_err(), "it is paused");
    handle.resume();
    assert_eq!(calls.get(), "a");
    handle.cancel();
    assert_eq!(calls.get(), "Cancelled");
}

#[test]
fn a_panic_in_the_consumer_of_a_copy_fails_its_request_once() {
    let (client, server) = (client(), slow_once(ok("copy")));
    let (_, ends) = consume(client.get(server.url("/")), || panic!("in a consumer"));
    assert_eq!(ends.get().unwrap_err().kind(), ErrorKind::Panicked);
    assert!(ends.0.recv().is_err());
    assert_eq!(client.get(slow_once(ok("next")).url("/")).fetch().body(), "next");
}

#[test]
fn a_refused_consumer_comes_back() {
    struct Named(&'static str);

    impl Consumer for Named {
        fn data(&mut self, _: &[u8]) -> Flow {
            Flow::Continue
        }

        fn end(self, _: Result<Finished, Error>) {}
    }

    let client = hedging().max_per_route(1).max_pending(1).launch();
    let server = slow_once(ok(""));
    let _sent = client.get(server.url("/")).send();
    super::arrivals(&server, 1);
    let _queued = client.get(server.url("/")).send();
    let refused = client.get(server.url("/")).try_send_to(Named("mine")).unwrap_err();
    assert_eq!((refused.error.kind(), refused.consumer.0), (ErrorKind::QueueFull, "mine"));
}
