//! Calls that block on the driver's own thread, and several drivers on one thread.

use std::future::poll_fn;
use std::io::Read;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use moorline::{ErrorKind, Upload};
use moorline_tests::{
    Gate, KIB, MIB, SHORT, Server, assert_same, builder, echo, holding, holding_for_ever, noise, ok,
};

use crate::rig::{Log, NOW, body, bounded, driven, driven_with, kind, mirror, turn_until};

#[test]
fn every_blocking_call_turns_the_driver_of_its_own_thread() {
    bounded(|| {
        let (server, data, (client, _driver)) = (echo(), noise(4 * MIB), driven());
        let url = server.url("/");
        client.warm_up(&url, 2).wait().unwrap();
        let lease = client.lease(&url).acquire().wait().unwrap();
        assert_eq!(body(lease.post(&url).body("a").send().wait()), "a");

        let (mut sender, upload) = Upload::channel(None);
        let pending = client.post(&url).body(upload).send_streaming();
        for piece in data.chunks(64 * KIB) {
            sender.send_blocking(piece.to_vec()).unwrap();
        }
        sender.finish();
        let mut echoed = Vec::new();
        pending.wait().unwrap().body_mut().read_to_end(&mut echoed).unwrap();
        assert_same(&echoed, &data);
    });
}

#[test]
fn a_wait_inside_block_on_loses_no_wake_up_of_the_outer_future() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let lease = client.lease(server.url("/")).acquire().wait().unwrap();
        let mut outer = lease.get(server.url("/outer")).send();
        let outcome = driver.block_on(poll_fn(|cx| {
            let outcome = Pin::new(&mut outer).poll(cx);
            // On one lease, the outer request completes during this wait.
            assert_eq!(body(lease.get(server.url("/inner")).send().wait()), "/inner");
            outcome
        }));
        assert_eq!(body(outcome), "/outer");
    });
}

#[test]
fn a_loop_that_tries_again_while_the_queue_is_full_lets_the_queue_drain() {
    const FULL: Option<ErrorKind> = Some(ErrorKind::QueueFull);
    bounded(|| {
        let (server, log) = (mirror(), Log::default());
        let (client, mut driver) = driven_with(builder().max_per_route(1).max_pending(1));
        let (sender, url) = (client.clone(), server.url("/"));
        let send = move || sender.get(&url).send();
        let fill = || while client.get(server.url("/")).send_then(drop).is_ok() {};
        let insist = async move |send: &dyn Fn() -> _| while kind(send().await) == FULL {};

        fill();
        while kind(send().wait()) == FULL {}
        fill();
        driver.block_on(insist(&send));
        fill();
        let noted = log.clone();
        let task = async move {
            insist(&send).await;
            noted.push(());
        };
        client.spawn_local(task).unwrap();
        turn_until(&mut driver, || log.len() > 0);
    });
}

#[test]
fn in_a_callback_or_a_task_a_blocking_call_fails() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        let (inner, url) = (client.clone(), server.url("/"));
        let block = move || {
            let waited = kind(inner.get(url).send().wait());
            let built = kind(builder().io_threads(1).build_driven());
            [waited, built, kind(inner.shutdown(Duration::ZERO))]
        };
        let (in_task, note) = (block.clone(), log.noting(|kinds| kinds));
        client.spawn_local(async { note(in_task()) }).unwrap();
        client.get(server.url("/")).send_then_local(log.noting(|_| block())).unwrap();
        turn_until(&mut driver, || log.len() == 2);
        assert_eq!(log.take(), [[Some(ErrorKind::BlockingOnReactor); 3]; 2]);
    });
}

#[test]
fn turning_a_driver_in_a_callback_panics_and_says_why() {
    bounded(|| {
        let (server, log, (client, mut driver)) = (mirror(), Log::default(), driven());
        let (_other, mut other_driver) = driven();
        let turn = move |_| panic::catch_unwind(AssertUnwindSafe(|| other_driver.turn(None)));
        client.get(server.url("/")).send_then_local(log.noting(turn)).unwrap();
        turn_until(&mut driver, || log.len() > 0);
        let message = log.take().remove(0).unwrap_err().downcast::<String>().unwrap();
        assert!(message.starts_with("`Driver::turn` was called in a callback"), "{message}");
    });
}

#[test]
fn a_panic_in_the_future_leaves_block_on_and_the_driver_goes_on() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let panics = poll_fn(|_| -> Poll<()> { panic!("in a future") });
        assert!(panic::catch_unwind(AssertUnwindSafe(|| driver.block_on(panics))).is_err());
        assert_eq!(body(driver.block_on(client.get(server.url("/a")).send())), "/a");
    });
}

/// Both reactors number their sockets alike, so mail that went astray would find a connection.
#[test]
fn two_drivers_on_one_thread_never_take_each_others_mail() {
    bounded(|| {
        let servers = ["first", "second"].map(|name| Server::replying(move |_| ok(name)));
        let [(first, mut first_driver), (second, mut second_driver)] = [driven(), driven()];
        first.get(servers[0].url("/")).send().wait().unwrap();
        second.get(servers[1].url("/")).send().wait().unwrap();

        let (firsts, seconds) = (Log::default(), Log::default());
        let (nested, note) = (second.get(servers[1].url("/")), seconds.noting(body));
        second.get(servers[1].url("/")).send_then_local(seconds.noting(body)).unwrap();
        let send_on_second = firsts.noting(move |outcome| {
            nested.send_then_local(note).unwrap();
            body(outcome)
        });
        first.get(servers[0].url("/")).send_then_local(send_on_second).unwrap();
        turn_until(&mut first_driver, || firsts.len() > 0);
        first_driver.turn(NOW);
        assert_eq!((seconds.len(), servers[1].requests().len()), (0, 1));

        turn_until(&mut second_driver, || seconds.len() == 2);
        assert_eq!(firsts.take(), ["first"]);
        assert_eq!(seconds.take(), ["second", "second"]);
    });
}

#[test]
fn block_on_serves_a_future_that_needs_two_driven_clients() {
    bounded(|| {
        let (source, sink) = (Server::replying(|_| ok(noise(4 * MIB))), echo());
        let [(down, _down_driver), (up, mut up_driver)] = [driven(), driven()];
        let copied = up_driver.block_on(async {
            let body = down.get(source.url("/")).send_streaming().await?.into_body();
            let (pump, upload) = Upload::pump(body);
            let pending = up.put(sink.url("/")).body(upload).send();
            pump.await;
            pending.await
        });
        assert_same(copied.unwrap().body(), &noise(4 * MIB));
    });
}

#[test]
fn a_wait_keeps_the_timers_of_the_threads_other_drivers() {
    bounded(|| {
        let gate = Gate::new();
        let (slow, silent) = (Server::start(holding(&gate)), holding_for_ever());
        let [(first, _first_driver), (second, _second_driver)] = [driven(), driven()];
        second.get(silent.url("/held")).timeout(SHORT).send_then(move |_| gate.open()).unwrap();
        assert_eq!(body(first.get(slow.url("/held")).send().wait()), "/held");
    });
}

#[test]
fn a_wait_goes_on_when_one_of_the_threads_drivers_ends() {
    bounded(|| {
        let gate = Gate::new();
        let server = Server::start(holding(&gate));
        let [(first, _first_driver), (second, _second_driver)] = [driven(), driven()];
        let threaded = builder().build().unwrap();
        first.get(server.url("/")).send_then(move |_| gate.open()).unwrap();
        drop(first);
        assert_eq!(body(second.get(server.url("/held")).send().wait()), "/held");
        drop(second);
        assert_eq!(body(threaded.get(server.url("/a")).send().wait()), "/a");
    });
}
