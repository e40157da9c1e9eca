//! Apache httpd, which counts `Keep-Alive: max` down.
//!
//! It sends that field only in answer to a request that says `Connection: keep-alive`.

use moorline::{Client, CloseReason};
use moorline_tests::{Audited, Daemon, Scratch, apache, eventually, scenario, success, text};

use crate::header;

/// httpd with `MaxKeepAliveRequests 5`, and the URL of a page that says `hello`.
fn start(idle_seconds: u32) -> (Daemon, String) {
    let scratch = Scratch::new();
    scratch.write("page", "hello");
    let settings = format!("KeepAliveTimeout {idle_seconds}\nMaxKeepAliveRequests 5");
    let (daemon, address) = apache(scratch, &[], &settings);
    (daemon, format!("http://{address}/page"))
}

#[test]
#[ignore = "needs Apache httpd"]
fn a_connection_is_used_until_max_has_been_counted_down() {
    scenario(|| {
        let ((_httpd, url), client) = (start(60), Audited::new(Client::builder()));
        for max in [5, 4, 3, 2, 1].repeat(4) {
            let answer = success(client.post(&url).body("order").send());
            assert_eq!(answer.body(), "hello");
            assert_eq!(header(&answer, "keep-alive"), format!("timeout=60, max={max}"));
        }
        let closes = client.stats().counters.closes;
        assert_eq!(Vec::from_iter(closes.iter()), [(CloseReason::UseLimit, 4)]);
    });
}

#[test]
#[ignore = "needs Apache httpd"]
fn no_post_of_a_burst_is_lost_to_a_spent_connection() {
    scenario(|| {
        let ((_httpd, url), client) = (start(60), Audited::new(Client::builder().max_per_route(8)));
        let burst = Vec::from_iter((0..500).map(|_| client.post(&url).body("order").send()));
        assert!(burst.into_iter().all(|request| text(request) == "hello"));

        let counters = client.stats().counters;
        assert_eq!(counters.closes.get(CloseReason::FoundDead), 0);
        // A connection serves five, and the last ones may be left part used.
        assert!((100..=116).contains(&counters.dials), "{counters:?}");
    });
}

#[test]
#[ignore = "needs Apache httpd"]
fn a_default_client_retires_an_idle_connection_before_the_server_does() {
    scenario(|| {
        let ((_httpd, url), client) = (start(2), Audited::new(Client::builder()));
        for _ in 0..2 {
            success(client.get(&url).send());
        }
        eventually(|| client.stats().available == 0);
        let closes = client.stats().counters.closes;
        assert_eq!(Vec::from_iter(closes.iter()), [(CloseReason::IdleTimeout, 1)]);
    });
}
