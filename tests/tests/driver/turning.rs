//! `turn` and `block_on`.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::mpsc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use moorline::ErrorKind;
use moorline_tests::{
    Gate, SHORT, Server, builder, client, holding_for_ever, in_callback, ms, outlast,
};

use crate::rig::{NOW, body, bounded, driven, driven_with, mirror, turn_until};

#[test]
fn block_on_runs_a_future_that_borrows_and_is_not_send() {
    bounded(|| {
        let (server, (client, mut driver), count) = (mirror(), driven(), Rc::new(Cell::new(0)));
        driver.block_on(async {
            for target in ["/a", "/b", "/c"] {
                assert_eq!(body(client.get(server.url(target)).send().await), target);
                count.set(count.get() + 1);
            }
        });
        assert_eq!((count.get(), server.accepts()), (3, 1));
    });
}

#[test]
fn callbacks_run_on_the_drivers_thread_and_only_in_a_turn() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let send = || in_callback(client.get(server.url("/")), |_| thread::current().id()).1;
        for report in [send(), thread::scope(|scope| scope.spawn(send).join().unwrap())] {
            let mut ran_on = None;
            turn_until(&mut driver, || {
                ran_on = report.0.try_recv().ok();
                ran_on.is_some()
            });
            assert_eq!(ran_on, Some(thread::current().id()));
        }
        let (handle, report) = in_callback(client.get(server.url("/")), drop);
        handle.cancel();
        assert!(report.0.recv_timeout(SHORT).is_err());
    });
}

#[test]
fn a_turn_that_has_completed_a_request_does_not_go_on_to_sleep() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        driver.block_on(client.get(server.url("/")).send()).unwrap();
        // These fail as their grant is taken, which comes before the poll if the last poll is recent.
        for _ in 0..200 {
            let request = client.get(server.url("/")).timeout(Duration::ZERO);
            driver.turn(NOW);
            let report = in_callback(request, drop).1;
            turn_until(&mut driver, || report.0.try_recv().is_ok());
        }
    });
}

#[test]
fn a_turn_sleeps_out_its_timeout_even_one_below_a_millisecond() {
    bounded(|| {
        let (_client, mut driver) = driven();
        driver.turn(NOW);
        for timeout in [Duration::from_micros(300), ms(1), ms(20)] {
            let start = Instant::now();
            assert!(driver.turn(Some(timeout)));
            assert!(start.elapsed() >= timeout);
        }
    });
}

#[test]
fn a_timeout_ends_a_turn_that_has_no_limit() {
    bounded(|| {
        let (server, (client, mut driver)) = (holding_for_ever(), driven());
        let outcome = driver.block_on(client.get(server.url("/held")).timeout(SHORT).send());
        assert!(outcome.unwrap_err().is_timeout());
    });
}

#[test]
fn another_thread_can_wake_the_future_whether_the_driver_sleeps_or_spins() {
    bounded(|| {
        for spin in [Duration::ZERO, Duration::MAX] {
            let (_client, mut driver) = driven_with(builder().busy_poll(spin));
            let (server, threaded) = (mirror(), client());
            assert_eq!(body(driver.block_on(threaded.get(server.url("/a")).send())), "/a");
        }
    });
}

#[test]
fn busy_poll_does_not_spin_past_a_turns_timeout() {
    bounded(|| {
        let (_client, mut driver) = driven_with(builder().busy_poll(Duration::MAX));
        for timeout in [Duration::ZERO, Duration::from_micros(300), ms(5)] {
            assert!(driver.turn(Some(timeout)));
        }
    });
}

#[test]
fn a_future_that_always_wakes_itself_starves_no_request() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let report = in_callback(client.get(server.url("/")), drop).1;
        driver.block_on(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            report.0.try_recv().map_or(Poll::Pending, Poll::Ready)
        }));
    });
}

#[test]
fn turn_says_when_the_client_has_ended_and_block_on_still_runs_futures() {
    bounded(|| {
        let (server, (driven, mut driver)) = (mirror(), driven());
        let report = in_callback(driven.get(server.url("/a")), body).1;
        drop(driven);
        while driver.turn(None) {}
        assert_eq!(report.0.try_recv().unwrap(), "/a");
        assert!(!driver.turn(None));
        assert_eq!(body(driver.block_on(client().get(server.url("/b")).send())), "/b");
    });
}

#[test]
fn many_threads_can_wait_while_one_turns() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        thread::scope(|scope| {
            for caller in 0..4 {
                let (client, server) = (client.clone(), &server);
                scope.spawn(move || {
                    for target in (0..100).map(|round| format!("/{caller}/{round}")) {
                        assert_eq!(body(client.get(server.url(&target)).send().wait()), target);
                    }
                });
            }
            drop(client);
            while driver.turn(None) {}
        });
    });
}

#[test]
fn a_close_that_came_between_turns_is_seen_before_a_post_is_written() {
    bounded(|| {
        let (may_close, (closed, has_closed)) = (Gate::new(), mpsc::channel());
        let gate = may_close.clone();
        let server = Server::start(move |mut peer| {
            peer.request()?;
            peer.ok("done")?;
            gate.wait();
            drop(peer);
            _ = closed.send(());
            Ok(())
        });
        let (client, mut driver) = driven();
        driver.block_on(client.get(server.url("/")).send()).unwrap();
        may_close.open();
        has_closed.recv().unwrap();
        outlast(ms(1));
        assert_eq!(body(driver.block_on(client.post(server.url("/")).body("x").send())), "done");
    });
}

#[test]
fn more_than_one_io_thread_is_refused() {
    let error = builder().io_threads(2).build_driven().unwrap_err();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidConfig, Some("io_threads")));
}
