//! An outage does not multiply the load.

use moorline::{ResponseExt, Retry};
use moorline_tests::{Fetch, Launch, Refusing, Server, builder, ms, ok, success};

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
    for dead in [Refusing::new(), Refusing::new()] {
        let retries = [(); 4].map(|()| client.get(dead.url("/")).fail().info().retries);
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
