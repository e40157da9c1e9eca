//! The chaos again, spread over lanes of every kind, while their settings and certificates change.

use std::ops::Range;

use fastrand::Rng;
use moorline::{Client, CloseReason};
use moorline_tests::{Fetch, Launch, Server, builder, child, eventually, ms, ok};

use crate::audit::Tally;
use crate::ledger::Ledger;
use crate::plan::{BATCH, Weather};
use crate::storm::Storm;
use crate::{heap, in_pool, run};

#[test]
fn no_request_is_lost_repeated_or_crossed_among_lanes() {
    let soak = |ledger: &'static Ledger, storm: &Storm, random: &mut Rng| {
        let client = storm.client(random);
        let lasting = LASTING.map(|name| client.lane(name));
        storm.rage_among(&client, lane_of_batch, 0..ledger.requests(), || {
            for moment in (0..ledger.requests()).step_by(200) {
                storm.wait_for_completions(moment);
                let (lane, url) =
                    (&lasting[random.usize(..2)], random.choice(storm.urls()).unwrap());
                match random.u8(..5) {
                    0 => client.set_tls(storm.tls()),
                    1 => lane.set_tls(storm.tls()),
                    2 => lane.set_max_per_route(random.usize(2..16)).unwrap(),
                    _ => lane.set_min_idle(url, random.usize(..3)).unwrap(),
                }
            }
            client.set_tls(storm.tls());
        });
        for lane in &lasting {
            assert_ne!(lane.stats().counters.requests, 0);
            storm.urls().iter().for_each(|url| lane.set_min_idle(url, 0).unwrap());
        }

        eventually(|| in_pool(&client) == [0; 5]);
        eventually(|| storm.open_connections() == 0);
        for counters in lasting.iter().chain([&client]).map(|each| each.stats().counters) {
            let unopened = counters.failed_dials + counters.aborted_dials;
            assert_eq!(counters.dials, unopened + counters.closes.total());
        }
        assert_ne!(client.stats().counters.closes.get(CloseReason::TlsReplaced), 0);
    };
    run(6_000, Weather::Crowd, soak, Tally::assert_most_succeeded);
}

#[test]
fn a_lane_for_each_request_leaves_no_memory_behind() {
    child::isolated(|| {
        let server = Server::builder().unrecorded().replying(|_| ok(""));
        let client = builder().max_total(4).launch();
        let heap_after = |names: Range<usize>| {
            for name in names.map(|number| number.to_string()) {
                client.lane(format!("unused {name}")).stats();
                client.lane(&name).get(server.url("/")).closing().succeed();
                let own = client
                    .lane_with(format!("own {name}"), |lane| lane.min_idle(server.url("/"), 1));
                own.unwrap().get(server.url("/")).succeed();
            }
            eventually(|| in_pool(&client) == [0; 5] && server.open() == 0);
            heap::live_blocks()
        };
        let (warm, later) = (heap_after(0..300), heap_after(300..1_300));
        assert!(later <= warm + 200, "{warm} blocks have grown to {later}");
    });
}

#[test]
fn a_request_for_a_path_in_a_lane_is_begun_without_an_allocation() {
    child::isolated(|| {
        let settings = builder().io_threads(1).base_url("http://origin.test/v2?key=k");
        let lane = settings.build().unwrap().lane("a");
        // A thread's first request, to whatever URL, takes the block that its later ones are built in.
        let (server, other) = (Server::builder().replying(|_| ok("")), builder().launch());
        other.get(server.url("/")).succeed();
        other.shutdown(ms(0)).unwrap();
        drop(server);
        // No other thread is left to allocate.
        lane.shutdown(ms(0)).unwrap();
        let before = heap::live_blocks();
        let _request = lane.get("orders/a%20b.json?id=7");
        assert_eq!(heap::live_blocks(), before);
    });
}

fn lane_of_batch(client: &Client, first: usize) -> Client {
    match first / BATCH % 8 {
        index @ 0..4 => client.lane(LASTING[index % 2]),
        4 => client.lane(first.to_string()),
        5 => client.lane_with(first.to_string(), |lane| lane.idle_timeout(ms(20))).unwrap(),
        _ => client.clone(),
    }
}

const LASTING: [&str; 2] = ["one", "other"];
