//! Callbacks, consumers and tasks that are not `Send`.

use std::cell::RefCell;
use std::future::{self, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::thread;

use moorline::{
    Client, Error, ErrorKind, Finished, Flow, Handle, Hedge, LocalConsumer, ResponseHead, Retry,
};
use moorline_tests::{
    MIB, Outcome, PATIENCE, Server, assert_same, builder, holding_for_ever, ms, noise, ok, response,
};

use crate::rig::{
    Log, body, bounded, driven, driven_with, kind, mirror, turn_until, turn_while_waiting_for,
};

#[test]
fn each_local_callback_gets_its_own_response_once() {
    bounded(|| {
        let (server, log) = (mirror(), Log::default());
        let (client, mut driver) = driven_with(builder().max_per_route(4));
        for target in (0..100).map(|index| format!("/{index}")) {
            let request = client.get(server.url(&target));
            request.send_then_local(log.noting(move |outcome| body(outcome) == target)).unwrap();
        }
        drop(client);
        while driver.turn(None) {}
        assert_eq!(log.take(), [true; 100]);
        assert!(log.has_no_other_owner());
    });
}

#[test]
fn a_local_callback_can_send_and_never_runs_inside_send_or_another_callback() {
    fn chain(client: Client, url: String, log: Log<&'static str>, left: u32) {
        let (request, inner) = (client.get(&url), log.clone());
        let handle = request.send_then_local(move |_| {
            inner.push("enter");
            if left > 0 {
                chain(client, url, inner.clone(), left - 1);
            }
            inner.push("leave");
        });
        // A cancel could complete the request at once.
        handle.unwrap().cancel();
        log.push("sent");
    }
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        chain(client, server.url("/"), log.clone(), 1);
        while driver.turn(None) {}
        assert_eq!(log.take(), ["sent", "enter", "sent", "leave", "enter", "leave"]);
    });
}

#[test]
fn a_refused_local_callback_is_dropped_without_a_call() {
    bounded(|| {
        let (log, (client, _driver)) = (Log::default(), driven());
        let error = client.get("no url").send_then_local(log.noting(drop)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidUrl);
        assert!(log.has_no_other_owner() && log.take().is_empty());
    });
}

#[test]
fn local_calls_are_refused_on_another_thread_and_without_a_driver() {
    fn refusals(client: &Client) -> [Error; 4] {
        let url = "http://origin.test/";
        [
            client.get(url).send_then_local(drop).unwrap_err(),
            client.get(url).send_to_local(Gather::default()).unwrap_err(),
            client.lease(url).acquire_then_local(drop).unwrap_err(),
            client.spawn_local(async {}).unwrap_err(),
        ]
    }
    bounded(|| {
        let (client, driver) = driven();
        let elsewhere = thread::scope(|scope| {
            let refused = scope.spawn(|| {
                let _another_driver = driven();
                refusals(&client)
            });
            refused.join().unwrap()
        });
        for error in elsewhere.into_iter().chain(refusals(&builder().build().unwrap())) {
            assert_eq!(error.kind(), ErrorKind::InvalidRequest);
            assert!(error.to_string().contains("`build_driven`"), "{error}");
        }
        drop(driver);
        assert_eq!(refusals(&client).map(|error| error.kind()), [ErrorKind::Shutdown; 4]);
    });
}

#[test]
fn a_local_consumer_gets_the_whole_body_across_pauses() {
    bounded(|| {
        let (server, (client, mut driver)) = (Server::replying(|_| ok(noise(2 * MIB))), driven());
        let gather = Gather { flow: Some(Flow::Pause), ..Gather::default() };
        let (bytes, ends) = (gather.bytes.clone(), gather.ends.clone());
        let handle = client.get(server.url("/")).send_to_local(gather).unwrap();
        turn_until(&mut driver, || {
            handle.resume();
            ends.len() > 0
        });
        assert_eq!(ends.take(), [None]);
        assert_same(&bytes.borrow(), &noise(2 * MIB));
    });
}

#[test]
fn a_panic_in_local_code_fails_only_its_own_request() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let gather = Gather { flow: None, ..Gather::default() };
        let ends = gather.ends.clone();
        client.get(server.url("/")).send_to_local(gather).unwrap();
        client.get(server.url("/")).send_then_local(|_| panic!("in a callback")).unwrap();
        client.spawn_local(async { panic!("in a task") }).unwrap();
        let last = client.get(server.url("/last")).send();
        drop(client);
        while driver.turn(None) {}
        assert_eq!(ends.take(), [Some(ErrorKind::Panicked)]);
        assert_eq!(body(last.wait()), "/last");
    });
}

#[test]
fn a_lease_can_arrive_in_a_local_callback() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        client.lease(server.url("/")).acquire_then_local(log.noting(Result::unwrap)).unwrap();
        turn_until(&mut driver, || log.len() > 0);
        assert_eq!(body(log.take()[0].get(server.url("/a")).send().wait()), "/a");
    });
}

#[test]
fn tasks_run_in_turns_and_can_spawn_others() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        let (inner, url, noted) = (client.clone(), server.url(""), log.clone());
        let task = async move {
            noted.push(body(inner.get(format!("{url}/a")).send().await));
            let next = inner.get(format!("{url}/b")).send();
            inner.spawn_local(async move { noted.push(body(next.await)) }).unwrap();
        };
        client.spawn_local(task).unwrap();
        turn_until(&mut driver, || log.len() == 2);
        assert_eq!(log.take(), ["/a", "/b"]);
        assert!(log.has_no_other_owner());
    });
}

#[test]
fn another_thread_can_wake_a_task() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        let (threaded, url, noted) = (builder().build().unwrap(), server.url("/"), log.clone());
        let task = async move {
            for _ in 0..50 {
                noted.push(body(threaded.get(&url).send().await));
            }
        };
        client.spawn_local(task).unwrap();
        turn_until(&mut driver, || log.len() == 50);
    });
}

#[test]
fn a_task_that_always_wakes_itself_holds_up_neither_requests_nor_the_drop() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let restless = poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        client.spawn_local(restless).unwrap();
        assert_eq!(body(driver.block_on(client.get(server.url("/a")).send())), "/a");
    });
}

/// Another thread that polls a request of this client may have taken the task's waker over.
#[test]
fn a_task_sees_its_request_end_although_its_wake_up_is_still_on_its_way() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (holding_for_ever(), Log::default(), driven());
        let (mut pending, note) = (client.get(server.url("/held")).send(), log.noting(kind));
        let never_woken =
            poll_fn(move |_| Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())));
        client.spawn_local(async { note(never_woken.await) }).unwrap();
        turn_while_waiting_for(&mut driver, || server.requests().len() == 1);
        drop(driver);
        assert_eq!(log.take(), [Some(ErrorKind::Shutdown)]);
    });
}

#[test]
fn a_task_that_ignores_the_shutdown_does_not_hold_up_the_drop() {
    bounded(|| {
        let (server, (client, mut driver)) = (holding_for_ever(), driven());
        let (inner, url) = (client.clone(), server.url("/held"));
        let poller = async move {
            loop {
                _ = inner.get(&url).send().await;
            }
        };
        client.spawn_local(poller).unwrap();
        turn_while_waiting_for(&mut driver, || server.requests().len() == 1);
    });
}

#[test]
fn a_local_callback_completes_once_through_retries_hedges_and_a_drop_in_the_backoff() {
    bounded(|| {
        let (busy, slow) = (Server::replying(|_| response(503, &[], "")), holding_for_ever());
        let (log, (client, mut driver)) = (Log::default(), driven());
        let status = || log.noting(|outcome: Outcome| outcome.ok().map(|it| it.status().as_u16()));
        let retried =
            |backoff| client.get(busy.url("/")).retry(Retry::times(2).backoff(backoff, backoff));
        retried(ms(1)).send_then_local(status()).unwrap();
        turn_until(&mut driver, || log.len() > 0);
        assert_eq!((log.take(), busy.requests().len()), (vec![Some(503)], 3));

        retried(2 * PATIENCE).send_then_local(status()).unwrap();
        client.warm_up(slow.url("/"), 2).wait().unwrap();
        client.get(slow.url("/held")).hedge(Hedge::after(ms(1))).send_then_local(status()).unwrap();
        let is_backing_off = || client.route_stats(busy.url("/")).unwrap().leased == 0;
        turn_while_waiting_for(&mut driver, || slow.requests().len() == 2 && is_backing_off());
        drop(driver);
        let mut ends = log.take();
        ends.sort();
        assert_eq!(ends, [None, Some(503)]);
        assert!(log.has_no_other_owner());
    });
}

#[test]
fn dropping_the_driver_completes_all_local_code_once_and_frees_it() {
    bounded(|| {
        let (server, log) = (holding_for_ever(), Log::default());
        let (client, mut driver) = driven_with(builder().max_per_route(2));
        let held = || client.get(server.url("/held"));
        let spawn = || {
            let (pending, note) = (held().send(), log.noting(kind));
            client.spawn_local(async { note(pending.await) }).unwrap();
        };
        held().send_then_local(log.noting(kind)).unwrap();
        held().send_to_local(Gather { ends: log.clone(), ..Gather::default() }).unwrap();
        client.lease(server.url("/")).acquire_then_local(log.noting(kind)).unwrap();
        spawn();
        let note = log.noting(kind::<()>);
        client.spawn_local(async { note(future::pending().await) }).unwrap();
        turn_while_waiting_for(&mut driver, || server.requests().len() == 2);
        // This task has never been polled.
        spawn();
        drop(driver);
        assert_eq!(log.take(), [Some(ErrorKind::Shutdown); 5]);
        assert!(log.has_no_other_owner());
    });
}

/// Answers all data with `flow`, and panics if that is `None`.
struct Gather {
    flow: Option<Flow>,
    bytes: Rc<RefCell<Vec<u8>>>,
    ends: Log<Option<ErrorKind>>,
}

impl Default for Gather {
    fn default() -> Self {
        Self { flow: Some(Flow::Continue), bytes: Rc::default(), ends: Log::default() }
    }
}

impl LocalConsumer for Gather {
    fn head(&mut self, head: &ResponseHead<'_>, _: &Handle) -> Flow {
        assert_eq!(head.status(), 200);
        Flow::Continue
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        self.bytes.borrow_mut().extend_from_slice(data);
        self.flow.expect("a consumer that is meant to panic")
    }

    fn end(self, result: Result<Finished, Error>) {
        self.ends.push(kind(result));
    }
}
