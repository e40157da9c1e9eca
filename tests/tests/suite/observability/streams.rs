//! Long-lived streams are no leak while they are read.

use std::io::BufRead;

use moorline::{Client, ClientBuilder, Finding, FindingKind, Flow, Snapshot};
use moorline_tests::{
    Fetch, Gate, Launch, MIB, Server, builder, consume, eventually, in_pieces, lease, ms, success,
};

/// `/events` has an event every 50 ms, and `/quiet` only the first. Any other target is not answered.
fn events() -> Server {
    Server::start(|mut peer| {
        let target = peer.request()?.target;
        if matches!(&*target, "/events" | "/quiet") {
            peer.send(in_pieces(200, &[], ["data: first\n\n"]).unfinished())?;
        }
        if target != "/events" {
            return peer.stall();
        }
        loop {
            peer.delay(ms(50))?;
            peer.more("data: more\n\n")?;
        }
    })
}

fn follow(client: &Client, url: String) {
    let body = client.get(url).stream();
    std::thread::spawn(move || body.lines().take_while(Result::is_ok).count());
}

/// Fills the pool with `fill`, and has a request wait behind that.
fn diagnose<T>(
    builder: ClientBuilder,
    fill: impl FnOnce(&Client, &Server) -> T,
) -> (Finding, Snapshot) {
    let (server, client) = (events(), builder.launch());
    let _held = fill(&client, &server);
    eventually(|| client.stats().connecting == 0 && client.stats().pending == 0);
    let earlier = client.snapshot();
    let _waiting = client.get(server.url("/order")).send();
    eventually(|| client.stats().oldest_waiter > Some(ms(1700)));
    let later = client.snapshot();
    let [finding] = &later.diagnose(&earlier)[..] else {
        panic!("{:#?} from {later:?}", later.diagnose(&earlier))
    };
    client.shutdown(ms(0)).unwrap();
    (finding.clone(), later)
}

#[test]
fn streams_that_fill_a_limit_are_told_to_get_a_lane_and_not_a_timeout() {
    for (builder, limit) in
        [(builder().max_per_route(3), "max_per_route"), (builder().max_total(3), "max_total")]
    {
        let (finding, snapshot) = diagnose(builder, |client, server| {
            follow(client, server.url("/events"));
            follow(client, server.url("/quiet"));
            consume(client.get(server.url("/events")), || Flow::Continue)
        });
        assert_eq!((finding.kind, finding.setting), (FindingKind::PoolTooSmall, limit));
        let text = finding.to_string();
        assert!(text.contains("streams take 3") && !text.contains("timeout"), "{text}");
        assert_eq!(snapshot.routes[0].streams, 3);
    }
}

#[test]
fn streams_that_are_read_get_no_finding_however_long_they_last() {
    let (server, client) = (events(), builder().max_per_route(2).launch());
    follow(&client, server.url("/events"));
    follow(&client, server.url("/quiet"));
    eventually(|| client.snapshot().routes[0].streams == 2);
    let (earlier, mut later) = (client.snapshot(), client.snapshot());
    later.routes[0].stats.oldest_lease = Some(ms(3_600_000));
    assert_eq!(later.diagnose(&earlier), []);

    client.shutdown(ms(0)).unwrap();
    assert!(client.snapshot().routes.iter().all(|route| route.streams == 0));
}

#[test]
fn leaks_are_found_among_streams() {
    let (finding, snapshot) = diagnose(builder().max_per_route(5), |client, server| {
        follow(client, server.url("/events"));
        let mut abandoned = client.get(server.url("/events")).stream();
        abandoned.read_line(&mut String::new()).unwrap();
        let paused = consume(client.get(server.url("/events")), || Flow::Pause);
        (abandoned, paused, client.get(server.url("/quiet")).stream(), lease(client, server))
    });
    assert_eq!((finding.kind, snapshot.routes[0].streams), (FindingKind::LeasesHeld, 1));
    let text = finding.to_string();
    assert!(text.contains("about 4 of 5") && text.contains("3 are long-lived streams"), "{text}");
    assert!(!text.contains("`timeout`"), "{text}");
}

#[test]
fn an_endless_response_that_is_being_collected_is_still_told_to_get_a_timeout() {
    let (finding, _) = diagnose(builder().max_per_route(2), |client, server| {
        [(); 2].map(|()| client.get(server.url("/events")).send())
    });
    assert_eq!((finding.kind, finding.setting), (FindingKind::LeasesHeld, "timeout"));
}

#[test]
fn a_slow_downstream_is_still_found_beside_a_stream() {
    let server = Server::start(|mut peer| {
        loop {
            match &*peer.request()?.target {
                "/quiet" => {
                    peer.send(in_pieces(200, &[], ["data: first\n\n"]).unfinished())?;
                    return peer.stall();
                }
                "/slow" => peer.delay(ms(300))?,
                _ => {}
            }
            peer.ok("")?;
        }
    });
    let client = builder().max_per_route(3).launch();
    follow(&client, server.url("/quiet"));
    (0..100).for_each(|_| _ = client.get(server.url("/")).succeed());
    eventually(|| client.snapshot().routes[0].streams == 1);
    let earlier = client.snapshot();
    let _requests = Vec::from_iter((0..30).map(|_| client.get(server.url("/slow")).send()));
    eventually(|| client.stats().oldest_waiter > Some(ms(1100)));
    let kinds = Vec::from_iter(client.snapshot().diagnose(&earlier).iter().map(|it| it.kind));
    assert_eq!(kinds, [FindingKind::SlowDownstream]);
    client.shutdown(ms(0)).unwrap();
}

#[test]
fn a_poll_that_is_given_longer_than_its_client_allows_is_a_stream_before_its_head() {
    let patience = ms(300_000);
    let (finding, snapshot) = diagnose(builder().max_per_route(2), |client, server| {
        let poll = || client.get(server.url("/poll")).read_timeout(patience);
        (poll().send(), poll().send_streaming())
    });
    assert_eq!((finding.kind, snapshot.routes[0].streams), (FindingKind::PoolTooSmall, 2));
    assert!(!finding.to_string().contains("timeout"), "{finding}");

    let patient = builder().max_per_route(2).read_timeout(patience);
    let (finding, _) = diagnose(patient, |client, server| {
        [(); 2].map(|()| client.get(server.url("/hung")).send_streaming())
    });
    assert_eq!(finding.kind, FindingKind::LeasesHeld);
}

#[test]
fn streams_that_have_ended_do_not_make_the_downstream_look_slow() {
    let server = Server::start(|mut peer| {
        loop {
            if peer.request()?.target == "/quiet" {
                peer.send(in_pieces(200, &[], ["data: first\n\n"]).unfinished())?;
                return peer.stall();
            }
            peer.ok("")?;
        }
    });
    let client = builder().max_per_route(2).launch();
    (0..100).for_each(|_| _ = client.get(server.url("/")).succeed());
    let earlier = client.snapshot();
    let streams = [(); 2].map(|()| client.get(server.url("/quiet")).stream());
    eventually(|| client.stats().oldest_lease > Some(ms(1500)));
    drop(streams);
    eventually(|| client.stats().leased == 0);

    // A peak fills the pool, with leases as short as ever.
    let mut later = client.snapshot();
    let (usual, stats) = (&earlier.routes[0].stats.counters, &mut later.routes[0].stats);
    (stats.leased, stats.oldest_lease) = (2, Some(usual.lease_time / 100));
    (stats.pending, stats.oldest_waiter) = (5, Some(ms(1000)));
    let kinds = Vec::from_iter(later.diagnose(&earlier).iter().map(|it| it.kind));
    assert_eq!(kinds, [FindingKind::PoolTooSmall]);
}

#[test]
fn a_long_poll_whose_answer_is_not_read_no_longer_counts_as_a_stream() {
    let gate = Gate::new();
    let answers = gate.clone();
    let server = Server::start(move |mut peer| {
        let target = peer.request()?.target;
        peer.wait_for(&answers)?;
        match &*target {
            "/events" => peer.send(in_pieces(200, &[], ["data: first\n\n"]).unfinished())?,
            _ => peer.ok(vec![0; 32 * MIB])?,
        }
        peer.stall()
    });
    let client = builder().launch();
    let poll = |target| client.get(server.url(target)).read_timeout(ms(300_000)).send_streaming();
    let polls = ["/events", "/large"].map(poll);
    eventually(|| client.snapshot().routes[0].streams == 2);
    gate.open();
    let _unread = polls.map(success);
    eventually(|| client.snapshot().routes[0].streams == 0);
    assert_eq!(client.stats().leased, 2);
    client.shutdown(ms(0)).unwrap();
}
