//! The wait before a retry.

use std::time::{Duration, Instant};

use moorline::{ErrorKind, ResponseExt, Retry};
use moorline_tests::{Fetch, Server, builder, client, failure, gauges, in_callback, ms, response};

use super::{at_once, busy, come_back, retrying, scripted, wait_for_backoff};

#[test]
fn each_backoff_is_longer_than_the_last() {
    let (server, start) = (Server::replying(|_| busy()), Instant::now());
    let info = retrying(Retry::times(3).backoff(ms(40), ms(999))).get(server.url("/")).succeed();
    assert!(start.elapsed() >= ms(20 + 40 + 80));
    assert!(info.timings.total() >= ms(20 + 40 + 80));
}

#[test]
fn retry_after_is_waited_for_in_both_its_forms() {
    let dates = [
        ("Date", "Sun, 06 Nov 1994 08:49:37 GMT"),
        ("Retry-After", "Sun, 06 Nov 1994 08:49:38 GMT"),
    ];
    let servers = [come_back("1"), response(429, &dates, "")].map(|reply| scripted([reply]));
    let (client, start) = (retrying(at_once(1)), Instant::now());
    let reports = servers.each_ref().map(|server| {
        let request = client.get(server.url("/"));
        in_callback(request, move |outcome| (outcome.unwrap().status(), start.elapsed())).1
    });
    for (status, took) in reports.map(|report| report.get()) {
        assert!(status == 200 && took >= ms(1000), "{status} after {took:?}");
    }
}

#[test]
fn a_retry_after_that_is_past_or_malformed_leaves_the_backoff_as_it_is() {
    let values = ["Sun, 06 Nov 1994 08:49:37 GMT", "soon", "-5", "1e9", "", "0"];
    let server = scripted(values.map(come_back));
    assert_eq!(retrying(at_once(9)).get(server.url("/")).fetch().body(), "fine");
}

#[test]
fn a_response_that_asks_for_too_long_a_wait_is_the_answer_at_once() {
    let (client, forever, huge) = (retrying(at_once(1)), Duration::MAX, "9".repeat(400));
    let patient = || at_once(1).max_retry_after(forever);
    let cases = [
        ("61", at_once(1), forever),
        ("Fri, 31 Dec 9999 23:59:59 GMT", at_once(1), forever),
        (&huge, patient(), forever),
        ("3600", patient(), Duration::from_secs(3599)),
        ("0", Retry::times(1).backoff(forever, forever), forever),
    ];
    for (after, retry, timeout) in cases {
        let server = scripted([come_back(after)]);
        let response = client.get(server.url("/")).retry(retry).timeout(timeout).fetch();
        assert_eq!((response.body().as_ref(), response.info().retries), (&b"busy"[..], 0));
    }
}

#[test]
fn a_request_that_backs_off_holds_nothing_and_can_be_cancelled() {
    let (server, client) = (scripted([come_back("50").closing()]), retrying(at_once(1)));
    let before = client.snapshot();
    let pending = client.get(server.url("/")).lease_timeout(ms(1)).send();
    wait_for_backoff(&client);
    let snapshot = client.snapshot();
    let [leased, _, pending_count, _] = gauges(&snapshot.total);
    assert_eq!((leased, pending_count, snapshot.routes[0].stats.backing_off), (0, 0, 1));
    assert_eq!(snapshot.diagnose(&before).len(), 0);
    pending.handle().unwrap().cancel();
    assert_eq!(failure(pending).kind(), ErrorKind::Cancelled);
    assert_eq!((client.stats().backing_off, server.requests().len()), (0, 1));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let upside_down = || Retry::times(1).backoff(ms(2), ms(1));
    let errors = [
        builder().retry(upside_down()).build().unwrap_err(),
        client().get("http://origin.test/").retry(upside_down()).fail(),
        builder().retry_budget(-0.1, 1).build().unwrap_err(),
        builder().retry_budget(f64::NAN, 1).build().unwrap_err(),
        builder().retry_budget(0.1, 0).build().unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::InvalidConfig));
    let settings = errors.map(|error| error.setting().unwrap());
    assert_eq!(settings, ["backoff", "backoff", "retry_budget", "retry_budget", "retry_budget"]);
}
