//! What stats, snapshots, the diagnosis and the log say of a lane.

use log::Level;
use moorline::FindingKind;
use moorline_tests::{
    Audited, Backend, Fetch, Refusing, SHORT, audited, builder, eventually, finish, gauges, logs,
    scenario,
};

#[test]
fn a_lane_reports_its_own_and_the_client_all() {
    let (backend, client) = (Backend::start(), Audited::new(builder().max_per_route(1)));
    let lane = client.lane("cancel");
    client.get(backend.url("/")).succeed();
    let held = backend.hold(&lane, 3);
    backend.wait_for_requests(2);

    assert_eq!([gauges(&lane.stats()), gauges(&client.stats())], [[1, 0, 2, 0], [1, 1, 2, 0]]);
    assert_eq!([lane.stats().counters.requests, client.stats().counters.requests], [3, 4]);
    assert_eq!(gauges(&lane.snapshot().total), [1, 0, 2, 0]);
    let routes = |of: &moorline::Client| {
        Vec::from_iter(of.snapshot().routes.into_iter().map(|route| (route.name, route.lane)))
    };
    let in_lane = (format!("{} in lane \"cancel\"", backend.url("")), Some("cancel".to_owned()));
    assert_eq!(routes(&client), [(backend.url(""), None), in_lane.clone()]);
    assert_eq!(routes(&lane), [in_lane]);
    backend.release();
    finish(held);
}

#[test]
fn a_finding_names_its_lane_and_no_other_lane_has_it() {
    let (refusing, client) = (Refusing::new(), audited());
    let all = [client.clone(), client.lane("sick"), client.lane("well")];
    let earlier = all.each_ref().map(|each| each.snapshot());
    for _ in 0..3 {
        all[1].get(refusing.url("/")).fail();
    }
    let found = [0, 1, 2].map(|index| {
        let findings = all[index].snapshot().diagnose(&earlier[index]);
        Vec::from_iter(findings.into_iter().map(|it| (it.kind, it.route)))
    });
    let sick = vec![(FindingKind::DialsFailing, format!("{} in lane \"sick\"", refusing.url("")))];
    assert_eq!(found, [sick.clone(), sick, Vec::new()]);
}

#[test]
fn a_pool_that_is_full_but_for_a_reserve_is_found_to_be_full() {
    let (backend, client) = (Backend::start(), Audited::new(builder().max_total(4)));
    let (reserving, starved) = (client.lane("cancel"), client.lane("other"));
    reserving.set_min_idle(backend.url("/"), 2).unwrap();
    let held = backend.hold(&client, 2);
    backend.wait_for_requests(2);
    let earlier = starved.snapshot();
    starved.get(backend.url("/")).lease_timeout(SHORT).fail();

    let findings = starved.snapshot().diagnose(&earlier);
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.setting)), ["max_total"]);
    backend.release();
    finish(held);
}

#[test]
fn the_log_names_the_lane_and_its_name_cannot_forge_a_line() {
    scenario(|| {
        logs::capture();
        let (backend, client) = (Backend::start(), audited());
        let lane = client.lane("a\"\r\nERROR \u{1b}[2J");
        lane.get(backend.url("/cut")).fail();

        let name = r#" in lane "a\"\r\nERROR \u{1b}[2J" "#;
        for event in ["opened", "closed", "failed"] {
            let words = format!("{name}{event}");
            eventually(|| logs::lines(Level::Debug).iter().any(|line| line.contains(&words)));
        }
        let mut texts = logs::lines(Level::Debug);
        texts.extend([format!("{lane:?}"), client.snapshot().routes[0].name.clone()]);
        assert!(!texts.concat().contains(char::is_control), "{texts:#?}");
    });
}
