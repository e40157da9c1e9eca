//! A mocked client is the real engine: its rules, limits and timers hold.

use std::time::Duration;

use moorline::testing::{self, Gate, Reply};
use moorline::{CloseReason, Delivery, ErrorKind, Flow, Hedge, ResponseExt, Retry};
use moorline_tests::{Fetch, builder, consume, eventually, failure, ms, success, text};

use super::{mocked, mocked_with, url};

#[test]
fn a_redirect_is_followed_and_leaves_the_credentials_behind() {
    let (mock, client) = mocked();
    mock.expect(
        "POST",
        "/old",
        Reply::new(307).header("location", "https://other.test/new").body("x"),
    );
    mock.expect("POST", "https://other.test/new", Reply::new(200).body("done"));
    assert_eq!(text(client.post(url("/old")).bearer_auth("key").body("rope").send()), "done");
    let requests = mock.requests();
    let seen = Vec::from_iter(requests.iter().map(|it| (it.header("authorization"), &it.body[..])));
    assert_eq!(seen, [(Some("Bearer key"), &b"rope"[..]), (None, &b"rope"[..])]);
}

#[test]
fn retries_follow_the_real_rules() {
    let retry = Retry::times(2).backoff(Duration::ZERO, Duration::ZERO);
    let (mock, client) = mocked_with(builder().retry(retry));
    mock.expect("POST", "/", Reply::error(testing::error(ErrorKind::Connect, Delivery::NotSent)));
    mock.expect("POST", "/", Reply::new(503)).expect("GET", "/", Reply::new(503).body("busy"));
    mock.expect("GET", "/", Reply::new(200));

    let (post, get) = (client.post(url("/")).fetch(), client.get(url("/")).fetch());
    assert_eq!((post.status().as_u16(), post.info().retries), (503, 1));
    assert_eq!((get.status().as_u16(), get.info().retries), (200, 1));
    mock.verify();
}

#[test]
fn a_made_error_of_a_proxy_is_retried_as_a_dropped_tunnel_is() {
    let (mock, client) = mocked_with(builder().retry(Retry::times(1)));
    mock.expect("GET", "/", Reply::error(testing::error(ErrorKind::Proxy, Delivery::NotSent)));
    mock.expect("GET", "/", Reply::new(200));
    assert_eq!(client.get(url("/")).fetch().info().retries, 1);
}

#[test]
fn hooks_sign_each_attempt_and_answer_a_401_also_on_a_lane() {
    let settings = builder()
        .before_attempt(|attempt| Ok(attempt.set_header("x-signature", "signed")?))
        .on_unauthorized(|_, _, refresh| refresh.bearer_auth("new"))
        .base_url(url("/v2/"));
    let (mock, client) = mocked_with(settings);
    mock.expect("GET", "/v2/a", Reply::new(401)).expect("GET", "/v2/a", Reply::new(200).body("in"));
    assert_eq!(text(client.lane("other").get("a").send()), "in");
    let last = mock.requests().pop().unwrap();
    assert_eq!(last.header("x-signature"), Some("signed"));
    assert_eq!(last.header("authorization"), Some("Bearer new"));
}

#[test]
fn a_hedge_overtakes_a_reply_that_is_held() {
    let (mock, client) = mocked();
    success(client.warm_up(url("/"), 2));
    mock.expect("GET", "/", Reply::new(200).after(&Gate::new()));
    mock.expect("GET", "/", Reply::new(200).body("copy"));
    assert_eq!(text(client.get(url("/")).hedge(Hedge::after(ms(1))).send()), "copy");
}

#[test]
fn limits_timeouts_cancels_and_the_shutdown_hold() {
    let (mock, client) = mocked_with(builder().max_per_route(1));
    mock.always("GET", "/held", Reply::new(200).after(&Gate::new()));
    mock.always("GET", "/large", Reply::new(200).body("rope"));
    let get = || client.get(url("/held"));
    let held = get().send();
    mock.wait_for_requests(1);
    assert_eq!(get().lease_timeout(ms(1)).fail().kind(), ErrorKind::LeaseTimeout);
    assert!(get().send().cancel_if_unsent() && !held.cancel_if_unsent());
    held.handle().unwrap().cancel();
    let error = failure(held);
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Cancelled, Delivery::MaybeSent));
    assert_eq!(get().read_timeout(ms(1)).fail().kind(), ErrorKind::ReadTimeout);
    assert_eq!(client.get(url("/large")).max_body_size(3).fail().kind(), ErrorKind::BodyTooLarge);

    let held = get().send();
    mock.wait_for_requests(4);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(failure(held).kind(), ErrorKind::Shutdown);
}

#[test]
fn a_consumer_that_pauses_gets_nothing_until_it_is_resumed() {
    let (mock, client) = mocked();
    mock.always("GET", "/", Reply::new(200).piece("ro").piece("pe"));
    let (_, stalled) = consume(client.get(url("/")).stall_timeout(ms(5)), || Flow::Pause);
    assert_eq!(stalled.get().unwrap_err().kind(), ErrorKind::Stalled);
    let (handle, report) = consume(client.get(url("/")), || Flow::Pause);
    eventually(|| {
        handle.resume();
        report.0.try_recv().is_ok_and(|end| end.is_ok())
    });
}

#[test]
fn a_reply_can_close_a_lease_and_one_to_head_has_no_body() {
    let (mock, client) = mocked();
    mock.expect("HEAD", "/", Reply::new(200).header("connection", "close").body("rope"));
    let lease = success(client.lease(url("/")).acquire());
    let response = lease.head(url("/")).fetch();
    assert!(response.body().is_empty() && response.headers()["content-length"] == "4");
    assert_eq!(lease.close_reason(), Some(CloseReason::ServerDeclined));
}

#[cfg(feature = "gzip")]
#[test]
fn a_compressed_reply_is_decoded_over_many_turns() {
    use std::io::Write;

    let plain = vec![b'a'; 8 << 20];
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&plain).unwrap();
    let (mock, client) = mocked();
    let reply = Reply::new(200).header("content-encoding", "gzip").body(encoder.finish().unwrap());
    mock.expect("GET", "/", reply);
    assert!(*client.get(url("/")).fetch().body() == plain);
}
