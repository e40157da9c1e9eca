//! An outage does not multiply the load.

use std::collections::HashSet;

use moorline::{Hedge, ResponseExt, Retry};
use moorline_tests::{Fetch, Gate, Launch, Refusing, Server, builder, eventually, ms, ok, success};
use parking_lot::Mutex;

use super::{at_once, busy};

#[test]
fn at_most_a_fifth_more_reaches_a_server_that_fails_everything() {
    for (healthy, at_a_time, closes) in
        [(0, 1, false), (0, 50, false), (300, 10, false), (0, 1, true)]
    {
        let server = Server::replying(move |request| match request.target.as_str() {
            "/healthy" => ok(""),
            _ if closes => busy().closing(),
            _ => busy(),
        });
        let client = builder().retry(Retry::times(5).backoff(ms(1), ms(4))).launch();
        for _ in 0..healthy {
            client.get(server.url("/healthy")).fetch();
        }
        let mut refused = 0;
        for _ in 0..50 / at_a_time {
            let burst = Vec::from_iter((0..at_a_time).map(|_| client.get(server.url("/")).send()));
            for response in burst.into_iter().map(success) {
                assert_eq!(response.body(), "busy");
                refused += u64::from(response.info().retry_refused);
            }
        }
        let (arrived, counters) = (server.requests().len() - healthy, client.stats().counters);
        assert!((55..=60).contains(&arrived), "{arrived} for 50, {at_a_time} at a time");
        assert_eq!((counters.retries + 50, counters.refused_retries), (arrived as u64, refused));
    }
}

#[test]
fn a_lone_failure_is_retried_as_often_as_it_asks() {
    let server = Server::replying(|_| busy());
    let info = builder().retry(at_once(20)).launch().get(server.url("/")).succeed();
    assert_eq!((info.attempts, info.retry_refused), (21, false));
}

#[test]
fn each_route_has_its_own_budget_and_keeps_it_without_a_connection() {
    let client = builder().retry(at_once(1)).retry_budget(0.0, 2).launch();
    for server in [(); 2].map(|()| Server::replying(|_| busy().closing())) {
        let retries = [(); 4].map(|()| client.get(server.url("/")).succeed().retries);
        assert_eq!(retries, [1, 1, 0, 0]);
    }
}

#[test]
fn requests_that_succeed_fill_the_budget_again() {
    let server = Server::replying(|request| if request.target == "/" { busy() } else { ok("") });
    let client = builder().retry(at_once(1)).retry_budget(0.25, 1).launch();
    let retries = |path| client.get(server.url(path)).succeed().retries;
    assert_eq!(["/", "/", "/ok", "/ok", "/ok", "/", "/"].map(retries), [1, 0, 0, 0, 0, 1, 0]);
}

#[test]
fn all_requests_in_flight_outlast_a_server_that_does_not_listen() {
    let down = Refusing::new();
    let client = builder().retry(Retry::times(1000).backoff(ms(5), ms(20))).launch();
    let burst = Vec::from_iter((0..20).map(|_| client.post(down.url("/")).send()));
    eventually(|| {
        let counters = client.stats().counters;
        assert_eq!(counters.refused_retries, 0);
        counters.retries >= 100
    });
    let address = down.address();
    drop(down);
    let server = Server::builder().at(address).replying(|_| ok(""));
    for pending in burst {
        assert_eq!(success(pending).info().attempts, 1);
    }
    assert_eq!(server.requests().len(), 20);
}

#[test]
fn hedges_that_take_all_they_can_leave_some_for_retries() {
    let server = Server::start(|mut peer| {
        loop {
            if peer.request()?.target == "/late" {
                peer.delay(ms(20))?;
                peer.ok("")?;
            } else {
                peer.send(busy())?;
            }
        }
    });
    let client = builder().retry(at_once(1)).hedge(Hedge::after(ms(0))).retry_budget(0.0, 8);
    let client = client.launch();
    for _ in 0..20 {
        client.get(server.url("/late")).fetch();
    }
    let retries = [(); 3].map(|()| client.get(server.url("/")).hedge(None).succeed().retries);
    assert_eq!((client.stats().counters.hedges, retries), (6, [1, 1, 0]));
}

#[test]
fn a_batch_earns_its_retries_as_it_goes() {
    for closes in [false, true] {
        let (seen, all_are_sent) = (Mutex::new(HashSet::new()), Gate::new());
        let gate = all_are_sent.clone();
        let server = Server::replying(move |request| {
            gate.wait();
            let fails = request.target.ends_with('0') && seen.lock().insert(request.target.clone());
            let reply = if fails { busy() } else { ok("") };
            if closes { reply.closing() } else { reply }
        });
        let client = builder().max_per_route(4).retry(at_once(1)).launch();
        let batch =
            Vec::from_iter((0..300).map(|it| client.get(server.url(&format!("/{it}"))).send()));
        all_are_sent.open();
        let failed = batch.into_iter().map(success).filter(|it| it.status() != 200).count();
        assert_eq!((failed, client.stats().counters.retries), (0, 30));
    }
}
