//! Dropping the driver, and `shutdown`.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use moorline::{Delivery, Driver, ErrorKind, Upload};
use moorline_tests::{
    Gate, Outcome, PATIENCE, Report, SHORT, Server, beginning, builder, dialing_after, gauges,
    holding, holding_for_ever, in_callback, read_all, scenario,
};

use crate::rig::{
    Log, body, bounded, driven, driven_with, kind, mirror, turn_until, turn_while_waiting_for,
};

const SHUT_DOWN: Option<ErrorKind> = Some(ErrorKind::Shutdown);

#[test]
fn dropping_the_driver_fails_what_is_at_any_stage_and_leaves_nothing_behind() {
    scenario(|| {
        bounded(|| {
            let (server, resolved, log) = (holding_for_ever(), Gate::new(), Log::default());
            let (client, mut driver) = driven_with(dialing_after(&resolved).max_per_route(3));
            let (url, name) = (server.url("/held"), server.url_at("slow.test", "/"));
            let delivery = || log.noting(|it: Outcome| it.unwrap_err());
            let lease = client.lease(&url).acquire().wait().unwrap();
            let (mut sender, upload) = Upload::channel(None);
            client.put(&url).body(upload).send_then_local(delivery()).unwrap();
            // Of each pair, the first is written and the second waits.
            for request in [lease.get(&url), lease.get(&url), client.get(&url), client.get(&url)] {
                request.send_then_local(delivery()).unwrap();
            }
            client.get(&name).send_then_local(delivery()).unwrap();
            let (warm_up, next_lease) = (client.warm_up(&name, 2), client.lease(&url).acquire());
            turn_while_waiting_for(&mut driver, || server.requests().len() == 3);

            drop(driver);
            let errors = log.take();
            assert!(errors.iter().all(|error| error.kind() == ErrorKind::Shutdown), "{errors:?}");
            let unsent = errors.iter().filter(|error| error.delivery() == Delivery::NotSent);
            assert_eq!((errors.len(), unsent.count()), (6, 3));
            assert_eq!([kind(warm_up.wait()), kind(next_lease.wait())], [SHUT_DOWN; 2]);
            assert_eq!(kind(sender.send_blocking("more")), Some(ErrorKind::Upload));
            assert_eq!(kind(client.get(&url).send().wait()), SHUT_DOWN);
            assert_eq!(kind(lease.get(&url).send().wait()), SHUT_DOWN);
            assert_eq!(gauges(&client.stats()), [0; 4]);
            client.shutdown(PATIENCE).unwrap();
            resolved.open();
        });
    });
}

#[test]
fn a_streamed_body_yields_what_it_has_and_then_the_shutdown() {
    bounded(|| {
        let server = Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(10, "half"))?;
            peer.stall()
        });
        let (client, mut driver) = driven();
        let mut body = client.get(server.url("/")).send_streaming().wait().unwrap().into_body();
        assert_eq!(driver.block_on(body.chunk()).unwrap().unwrap(), "half");
        let reader = thread::spawn(move || read_all(&mut body));
        drop(driver);
        let (rest, end) = reader.join().unwrap();
        assert_eq!((rest.len(), kind(end)), (0, SHUT_DOWN));
    });
}

#[test]
fn a_driver_that_is_dropped_in_a_callback_completes_its_requests_after_that_callback() {
    for is_its_own in [true, false] {
        bounded(move || {
            let (server, log) = (holding_for_ever(), Log::default());
            let [(doomed, driver), (other, _other_driver)] = [driven(), driven()];
            doomed.get(server.url("/held")).send_then_local(log.noting(|_| "failed")).unwrap();
            let (noted, client) = (log.clone(), if is_its_own { &doomed } else { &other });
            let drops = move |_| {
                drop(driver);
                noted.push("dropped");
            };
            let lease = client.lease(server.url("/")).acquire().wait().unwrap();
            lease.get(server.url("/")).send_then_local(drops).unwrap();
            let after = kind(lease.get(server.url("/")).send().wait());
            assert_eq!(after, SHUT_DOWN.filter(|_| is_its_own));
            assert_eq!(log.take(), ["dropped", "failed"]);
        });
    }
}

#[test]
fn a_driver_can_be_dropped_in_the_future_of_another() {
    bounded(|| {
        let server = holding_for_ever();
        let [(doomed, driver), (other, mut other_driver)] = [driven(), driven()];
        let held = doomed.get(server.url("/held")).send();
        other_driver.block_on(async {
            other.get(server.url("/")).send().await.unwrap();
            drop(driver);
            other.get(server.url("/")).send().await.unwrap();
            assert_eq!(kind(held.await), SHUT_DOWN);
        });
    });
}

#[test]
fn a_panic_that_drops_the_driver_still_completes_its_requests() {
    bounded(|| {
        let (server, log, (client, driver)) = (holding_for_ever(), Log::default(), driven());
        client.get(server.url("/held")).send_then(|_| panic!("in a callback too")).unwrap();
        client.get(server.url("/held")).send_then_local(log.noting(kind)).unwrap();
        let panics = AssertUnwindSafe(move || {
            let _driver = driver;
            panic!("in the loop");
        });
        assert!(panic::catch_unwind(panics).is_err());
        assert_eq!(log.take(), [SHUT_DOWN]);
    });
}

#[test]
fn a_driver_in_a_thread_local_completes_its_requests_when_the_thread_ends() {
    thread_local!(static DRIVER: RefCell<Option<Driver>> = const { RefCell::new(None) });
    let (server, (sender, ends)) = (holding_for_ever(), mpsc::channel());
    let url = server.url("");
    thread::spawn(move || {
        // Its destructor is registered first, and so runs after any of the library's.
        DRIVER.set(None);
        let (client, driver) = driven();
        DRIVER.set(Some(driver));
        client.get(format!("{url}/")).send().wait().unwrap();
        let (pending, for_task) = (client.get(format!("{url}/held")).send(), sender.clone());
        client.spawn_local(async move { _ = for_task.send(kind(pending.await)) }).unwrap();
        let note = move |outcome| _ = sender.send(kind(outcome));
        client.get(format!("{url}/held")).send_then_local(note).unwrap();
    });
    let ends = Report(ends);
    assert_eq!([ends.get(), ends.get()], [SHUT_DOWN; 2]);
}

#[test]
fn each_send_that_races_the_drop_is_refused_or_completes_once() {
    bounded(|| {
        let server = mirror();
        for _ in 0..20 {
            let (client, mut driver) = driven_with(builder().max_per_route(2).max_pending(50));
            let completed = Arc::new(AtomicUsize::new(0));
            let send_until_shutdown = || {
                let mut accepted = 0;
                loop {
                    let completed = completed.clone();
                    let count = move |_| _ = completed.fetch_add(1, SeqCst);
                    match kind(client.get(server.url("/")).send_then(count)) {
                        None => accepted += 1,
                        SHUT_DOWN => return accepted,
                        Some(_) => thread::yield_now(),
                    }
                }
            };
            thread::scope(|scope| {
                let senders = [(); 2].map(|()| scope.spawn(send_until_shutdown));
                turn_until(&mut driver, || completed.load(SeqCst) >= 5);
                drop(driver);
                let at_the_drop = completed.load(SeqCst);
                let accepted: usize = senders.into_iter().map(|it| it.join().unwrap()).sum();
                assert_eq!([at_the_drop, completed.load(SeqCst)], [accepted; 2]);
            });
        }
    });
}

#[test]
fn shutdown_on_the_drivers_thread_turns_through_the_grace_and_fails_the_rest() {
    bounded(|| {
        let (server, log) = (holding_for_ever(), Log::default());
        for (target, grace, end) in [("/", Duration::MAX, None), ("/held", SHORT, SHUT_DOWN)] {
            let (client, mut driver) = driven();
            client.get(server.url(target)).send_then_local(log.noting(kind)).unwrap();
            client.shutdown(grace).unwrap();
            assert_eq!(log.take(), [end]);
            assert!(!driver.turn(None));
            assert_eq!(client.stats().connections, 0);
        }
    });
}

#[test]
fn shutdown_on_another_thread_waits_for_a_driver_that_is_being_turned() {
    bounded(|| {
        let gate = Gate::new();
        let (server, (client, mut driver)) = (Server::start(holding(&gate)), driven());
        let report = in_callback(client.get(server.url("/held")), body).1;
        let stopper = thread::spawn(move || {
            gate.open();
            client.shutdown(Duration::MAX).unwrap();
            report.0.try_recv()
        });
        while driver.turn(None) {}
        assert_eq!(stopper.join().unwrap().unwrap(), "/held");
    });
}

#[test]
fn shutdown_on_another_thread_does_not_wait_for_a_driver_that_nobody_turns() {
    bounded(|| {
        let (server, log) = (mirror(), Log::default());
        let [(idle, mut idle_driver), (busy, mut busy_driver)] = [driven(), driven()];
        busy.get(server.url("/")).send_then_local(log.noting(kind)).unwrap();
        let stoppers = [idle, busy].map(|client| thread::spawn(move || client.shutdown(SHORT)));
        let [of_idle, of_busy] = stoppers.map(|stopper| stopper.join().unwrap());
        of_idle.unwrap();
        let error = of_busy.unwrap_err();
        assert!(error.to_string().contains("its driver is not being turned"), "{error}");

        while idle_driver.turn(None) || busy_driver.turn(None) {}
        assert_eq!(log.take(), [SHUT_DOWN]);
    });
}
