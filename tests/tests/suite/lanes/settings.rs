//! A lane's own defaults.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use http::HeaderValue;
use moorline::{ErrorKind, Hedge, LaneBuilder, Retry};
use moorline_tests::{
    AUTHORITY, Audited, Backend, BlackHole, Fetch, SHORT, Server, audited, block_on, builder,
    echo_target, last_request, ms, redirect_as_asked, response, success, trusting,
};

fn secret(text: &'static str) -> HeaderValue {
    let mut value = HeaderValue::from_static(text);
    value.set_sensitive(true);
    value
}

#[test]
fn a_lane_has_the_clients_headers_but_for_those_that_it_replaces() {
    let backend = Backend::start();
    let lane =
        |lane: LaneBuilder| lane.default_header("x-tag", "lane").default_header("x-own", "1");
    let settings = builder().default_header("x-tag", "client").lane("a", lane);
    let client = Audited::new(settings.default_header("x-later", "1"));

    client.lane("a").get(backend.url("/")).succeed();
    let request = last_request(&backend);
    assert_eq!(Vec::from_iter(request.headers.get_all("x-tag")), ["lane"]);
    assert!(["x-own", "x-later", "user-agent"].iter().all(|name| request.header(name).is_some()));

    client.get(backend.url("/")).succeed();
    let request = last_request(&backend);
    assert_eq!([request.header("x-tag"), request.header("x-own")], [Some("client"), None]);
}

#[test]
fn a_lanes_secrets_stay_on_their_origin_and_out_of_debug() {
    let (first, second) =
        (Server::replying(redirect_as_asked), Server::replying(redirect_as_asked));
    let client = Audited::new(builder().default_header("x-key", secret("of-client")));
    let lane = client.lane_with("a", |lane| {
        // What replaces a secret is one.
        let lane = lane.default_header("x-key", "hush").default_header("authorization", "hush");
        let lane = lane.default_header("x-token", secret("hush")).default_header("x-plain", "1");
        assert!(!format!("{lane:?}").contains("hush"));
        lane
    });
    let lane = lane.unwrap();
    lane.get(first.url(&format!("/302?{}", second.url("/")))).succeed();

    assert_eq!(last_request(&first).head.matches("hush").count(), 3);
    let redirected = last_request(&second);
    assert!(!redirected.head.contains("hush") && redirected.header("x-plain").is_some());
    let shown = format!("{lane:?} {:?} {:?}", lane.lease(first.url("/")), lane.snapshot());
    assert!(!shown.contains("hush"), "{shown}");
}

#[test]
fn a_lanes_timeouts_are_its_own() {
    let (backend, hole, client) = (Backend::start(), BlackHole::new(), audited());
    let hasty = client.lane_with("hasty", |lane| lane.timeout(SHORT)).unwrap();
    assert_eq!(hasty.get(backend.url("/hold")).fail().kind(), ErrorKind::Timeout);
    let dialing = client.lane_with("dialing", |lane| lane.connect_timeout(SHORT)).unwrap();
    let error = dialing.get(hole.url("/")).fail();
    assert!(
        error.to_string().contains(&format!("no connection was open after {SHORT:?}")),
        "{error}"
    );
    client.get(backend.url(&format!("/after/{}", 2 * SHORT.as_millis()))).succeed();
}

#[test]
fn retries_redirects_and_hedges_stay_in_their_lane() {
    let count = AtomicUsize::new(0);
    let server = Server::start(move |mut peer| {
        loop {
            peer.request()?;
            match count.fetch_add(1, SeqCst) {
                0 => peer.send(response(503, &[], ""))?,
                1 => peer.send(response(302, &[("location", "/next")], ""))?,
                2 => return peer.wait_for_close(),
                _ => peer.ok("")?,
            }
        }
    });
    let client = audited();
    let lane = client.lane_with("a", |lane| {
        lane.retry(Retry::times(1).backoff(ms(1), ms(1)))
            .hedge(Hedge::after(ms(300)))
            .user_agent("a")
    });
    let lane = lane.unwrap();
    lane.get(server.url("/")).read_timeout(ms(2000)).succeed();

    let counters = lane.stats().counters;
    assert!(counters.retries == 1 && counters.hedges >= 1, "{counters:?}");
    assert!(server.requests().iter().all(|request| request.header("user-agent") == Some("a")));
    assert_eq!(client.snapshot().routes.len(), 1);
}

#[test]
fn warm_up_route_limit_and_leases_use_the_lanes_identity() {
    let tls = AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY);
    let (server, client) = (Server::builder().tls(tls).start(echo_target), audited());
    let identity = AUTHORITY.client("tenant");
    let own = trusting(&AUTHORITY).identity_pem(&identity.certificate_pem, &identity.key_pem);
    let lane = client.lane_with("tenant", |lane| {
        lane.route_limit("/", 2).base_url(server.url("/")).tls(own.build().unwrap())
    });
    let lane = lane.unwrap();

    assert_eq!(block_on(lane.warm_up("", 3)).unwrap_err().setting(), Some("route_limit"));
    success(lane.warm_up("", 2));
    success(lane.lease("").acquire()).get("who").succeed();
    assert_eq!(last_request(&server).tls.unwrap().client_certificate, Some(identity.certificate()));
    assert_eq!(server.accepts(), 2);
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::Tls);
}

#[test]
fn a_mistake_names_its_lane_and_leaves_no_lane_behind() {
    let error = builder().lane("a", |lane| lane.max_pending(0)).build().unwrap_err();
    assert_eq!(error.setting(), Some("max_pending"));
    assert!(error.to_string().contains("lane \"a\": "), "{error}");

    let client = audited();
    let error = client.lane_with("b", |lane| lane.min_idle("orders", 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidUrl);
    client.lane_with("b", |lane| lane).unwrap();
}
