//! What becomes of the attempt that has lost, and of its connection.

use moorline::{Client, CloseReason, Hedge};
use moorline_tests::{
    Fetch, KIB, Launch, MIB, Protocol, ROOMY, SHORT, closes, eventually, gauges, in_pieces, ms,
    noise, ok, outlast, settled, success,
};

use super::{arrivals, gated, hang, hedging, scripted, slow_once};

#[test]
fn a_loser_keeps_its_connection_long_after_the_drain_timeout() {
    for winner in [0, 1] {
        let client = hedging().drain_timeout(ms(1)).max_per_route(2).launch();
        let (server, gates) = gated([Some(ok("a")), Some(ok("b"))]);
        let pending = client.get(server.url("/")).send();
        arrivals(&server, 2);
        gates[winner].open();
        success(pending);
        outlast(SHORT);
        gates[1 - winner].open();
        assert_eq!(gauges(&settled(&client)), [0, 2, 0, 0]);

        for pending in [(); 4].map(|()| client.post(server.url("/")).send()) {
            assert_eq!(success(pending).body(), "later");
        }
        let counters = client.stats().counters;
        assert_eq!((server.accepts(), closes(&client), counters.abandoned_waits), (2, vec![], 0));
    }
}

mod http1 {
    use super::*;

    #[test]
    fn a_loser_is_waited_for_no_longer_than_its_request_would_have() {
        for client in [hedging().read_timeout(ROOMY), hedging().timeout(ROOMY)] {
            let (client, server) = (client.launch(), slow_once(ok("")));
            client.get(server.url("/")).fetch();
            settled(&client);
            assert_eq!(closes(&client), [(CloseReason::Outrun, 1)]);
        }
    }

    #[test]
    fn a_loser_with_a_body_of_megabytes_keeps_its_connection() {
        let body = noise(8 * MIB);
        for reply in [ok(&body), in_pieces(200, &[], body[..4 * MIB].chunks(16 * KIB))] {
            let (client, (server, gates)) =
                (hedging().launch(), gated([Some(reply), Some(ok(""))]));
            gates[1].open();
            client.get(server.url("/")).fetch();
            gates[0].open();
            assert_eq!((settled(&client).connections, closes(&client)), (2, vec![]));
        }
    }

    #[test]
    fn a_loser_far_over_the_drain_limit_is_closed() {
        let client = hedging().drain_limit(KIB as u64).launch();
        let (server, gates) = gated([Some(ok(noise(512 * KIB))), Some(ok(""))]);
        gates[1].open();
        client.get(server.url("/")).fetch();
        gates[0].open();
        settled(&client);
        assert_eq!(closes(&client), [(CloseReason::Outrun, 1)]);
    }

    #[test]
    fn losers_that_are_never_answered_leave_half_the_route_free() {
        let client = hedging().max_per_route(8).retry_budget(1.0, 8).drain_timeout(ms(1));
        let client = client.read_timeout(ms(600_000)).launch();
        let server =
            scripted(|arrival, peer| if arrival % 2 == 0 { hang(peer) } else { peer.ok("") });
        let before = client.snapshot();
        for _ in 0..30 {
            client.get(server.url("/")).fetch();
        }
        eventually(|| client.stats().leased == 3);
        assert_eq!(closes(&client), [(CloseReason::Outrun, 27)]);
        let findings = client.snapshot().diagnose(&before);
        assert!(findings.is_empty(), "{findings:?}");
    }
}

mod http2 {
    use super::*;

    #[test]
    fn the_copy_has_another_connection_and_the_loser_is_reset() {
        let client = Client::builder().http2_prior_knowledge().proxy(moorline::Proxy::none());
        let client = client.io_threads(1).hedge(Hedge::after(ms(5))).launch();
        let server = Protocol::Http2.server().start(|mut peer| {
            peer.request()?;
            if peer.index() == 0 {
                peer.wait_for_close()
            } else {
                peer.ok("").and_then(|()| peer.stall())
            }
        });
        assert!(client.get(server.url("/")).succeed().hedge_won);
        eventually(|| server.resets() == 1);
        assert_eq!((settled(&client).connections, closes(&client)), (2, vec![]));
    }
}
