//! Waits with a timeout, and shutdowns that do not block, on a driver's thread.

use std::time::{Duration, Instant};

use moorline::ErrorKind;
use moorline_tests::{Gate, Server, holding, holding_for_ever, ms};

use crate::rig::{Log, body, bounded, driven, kind, mirror};

#[test]
fn a_wait_with_a_timeout_turns_the_driver_and_keeps_the_request() {
    bounded(|| {
        let gate = Gate::new();
        let (server, (client, _driver)) = (Server::start(holding(&gate)), driven());
        let mut request = client.get(server.url("/held")).send();
        while server.targets().is_empty() {
            assert!(request.wait_timeout(Duration::ZERO).is_none());
        }
        let start = Instant::now();
        assert!(request.wait_timeout(ms(20)).is_none());
        assert!(start.elapsed() >= ms(20));
        gate.open();
        assert_eq!(body(request.wait_timeout(Duration::MAX).unwrap()), "/held");
    });
}

#[test]
fn a_request_is_unsent_until_the_driver_is_turned() {
    bounded(|| {
        let (server, (client, _driver)) = (mirror(), driven());
        client.get(server.url("/before")).send().wait().unwrap();
        let request = client.post(server.url("/withdrawn")).send();
        assert!(request.cancel_if_unsent());
        assert_eq!(kind(request.wait()), Some(ErrorKind::Cancelled));
        let request = client.post(server.url("/stopped")).send();
        client.stop_sending();
        assert_eq!(kind(request.wait()), Some(ErrorKind::Shutdown));
        assert_eq!(server.targets(), ["/before"]);
    });
}

#[test]
fn a_task_of_the_driver_can_await_the_shutdown() {
    bounded(|| {
        let (server, (client, mut driver), log) = (holding_for_ever(), driven(), Log::default());
        let (request, clone, noted) =
            (client.get(server.url("/held")).send(), client.clone(), log.clone());
        let task = async move {
            noted.push(kind(clone.begin_shutdown(ms(10)).await));
            noted.push(kind(request.await));
        };
        client.spawn_local(task).unwrap();
        while driver.turn(None) {}
        assert_eq!(log.take(), [None, Some(ErrorKind::Shutdown)]);
    });
}

#[test]
fn a_shutdown_can_be_blocked_on_where_its_driver_is() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let request = client.get(server.url("/last")).send();
        driver.block_on(client.begin_shutdown(Duration::MAX)).unwrap();
        assert_eq!(body(request.wait()), "/last");
    });
}
