//! Lanes and a change of TLS settings, where streams share connections.

use moorline_tests::{AUTHORITY, Fetch, eventually, finish, ms};

use crate::mock::Script;
use crate::rig::{Rig, knowing};

#[test]
fn streams_cannot_fill_the_slots_that_a_lane_has_reserved() {
    let rig = Rig::with(knowing().max_total(4), Script::default());
    let cancels = rig.client.lane("cancel");
    cancels.set_min_idle(rig.origin.url("/"), 1).unwrap();
    let orders = [(); 3].map(|()| rig.get());
    let waiting = Vec::from_iter((0..5).map(|_| rig.client.get(rig.origin.url("/auto")).send()));
    // A route that has no connection is the one that may take from an ordinary `min_idle`, after 1 s.
    let starved = rig.client.lane("other").get(rig.origin.url("/auto")).lease_timeout(ms(1500));
    assert_eq!(starved.fail().setting(), Some("max_total"));

    for _ in 0..3 {
        cancels.get(rig.origin.url("/auto")).succeed();
        cancels.close_idle(Default::default());
    }
    assert_eq!(rig.client.route_stats(rig.origin.url("/")).unwrap().pending, 5);
    orders.into_iter().for_each(|call| _ = call.serve());
    finish(waiting);
}

#[test]
fn no_stream_joins_a_busy_connection_after_set_tls() {
    let rig = Rig::scripted(Script::secure());
    let earlier = [(); 2].map(|()| rig.get());
    rig.client.set_tls(AUTHORITY.trust());
    let later = rig.get();
    assert_eq!((rig.origin.accepts(), rig.client.stats().connections), (2, 2));
    earlier.into_iter().for_each(|call| _ = call.serve());
    eventually(|| rig.client.stats().connections == 1);
    later.serve();
}
