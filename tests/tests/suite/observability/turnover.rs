//! HTTP/2 replaces connections as a matter of course, and the diagnosis knows that.

use moorline::{Client, CloseReason, FindingKind};
use moorline_tests::{
    Fetch, Launch, Protocol, Server, beginning, block_on, builder, closes, eventually, ok, settled,
};

fn client() -> Client {
    builder().http2_prior_knowledge().launch()
}

/// Sends a GOAWAY with the last of each `count` answers.
fn going_away_every(count: usize) -> Server {
    Protocol::Http2.server().unrecorded().replying(move |request| match request.earlier + 1 {
        served if served == count => ok("").closing(),
        _ => ok(""),
    })
}

#[test]
fn a_goaway_now_and_then_is_no_finding() {
    let (server, client) = (going_away_every(100), client());
    let earlier = client.snapshot();
    (0..1200).for_each(|_| _ = client.get(server.url("/")).succeed());
    eventually(|| closes(&client) == [(CloseReason::ServerDeclined, 12)]);
    assert_eq!(client.snapshot().diagnose(&earlier), []);
}

#[test]
fn a_goaway_for_every_request_is_churn_and_the_cure_names_it() {
    let (server, client) = (going_away_every(1), client());
    let earlier = client.snapshot();
    (0..12).for_each(|_| _ = client.get(server.url("/")).succeed());
    eventually(|| closes(&client) == [(CloseReason::ServerDeclined, 12)]);
    let [finding] = &client.snapshot().diagnose(&earlier)[..] else { panic!("not one finding") };
    assert_eq!(finding.kind, FindingKind::Churn(CloseReason::ServerDeclined));
    assert!(finding.to_string().contains("GOAWAY"), "{finding}");
}

#[test]
fn connections_that_are_replaced_after_many_resets_are_no_finding() {
    let server = Protocol::Http2.server().unrecorded().start(|mut peer| {
        peer.request()?;
        peer.send(beginning(10, ""))?;
        peer.wait_for_close()
    });
    let client = client();
    let earlier = client.snapshot();
    for _ in 0..12 * 150 + 50 {
        drop(block_on(client.get(server.url("/")).send_streaming()).unwrap());
        settled(&client);
    }
    eventually(|| closes(&client) == [(CloseReason::Abandoned, 12)]);
    assert_eq!(client.snapshot().diagnose(&earlier), []);
}
