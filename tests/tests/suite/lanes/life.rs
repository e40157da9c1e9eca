//! How long a lane lasts.

use std::sync::Arc;
use std::time::Duration;

use moorline::{ErrorKind, Retry, Verdict};
use moorline_tests::{
    Audited, Backend, Fetch, audited, builder, client, connection_of, eventually, failure, finish,
    last_request, process, scenario,
};

#[test]
fn the_same_name_gives_the_same_lane_from_any_handle_and_after_the_last_is_dropped() {
    let (backend, client) = (Backend::start(), audited());
    let first = connection_of(client.lane("a").get(backend.url("/")));
    assert_eq!(connection_of(client.lane("b").lane("a").get(backend.url("/"))), first);
    assert_eq!(client.lane("a").stats().counters.requests, 2);
}

#[test]
fn a_setting_outlasts_the_handle_that_made_it() {
    let (backend, client) = (Backend::start(), audited());
    client.lane("warm").set_min_idle(backend.url("/"), 2).unwrap();
    eventually(|| client.lane("warm").stats().available == 2);
}

#[test]
fn a_lane_made_on_a_running_client_ends_with_its_last_handle_after_its_requests() {
    let (backend, client) = (Backend::start(), audited());
    let url = backend.url("/");
    let lane =
        client.lane_with("t", |it| it.user_agent("tenant").max_per_route(1).min_idle(&url, 1));
    let requests = backend.hold(&client.lane("t"), 2);
    drop(lane.unwrap());
    backend.release();
    finish(requests);
    assert_eq!(last_request(&backend).header("user-agent"), Some("tenant"));
    eventually(|| backend.open() == 0);

    client.lane("t").get(&url).succeed();
    assert_ne!(last_request(&backend).header("user-agent"), Some("tenant"));
    assert_eq!(backend.accepts(), 2);
}

#[test]
fn a_lane_that_exists_is_not_given_other_settings() {
    let client = Audited::new(builder().lane("declared", |lane| lane));
    let _held = client.lane("held");
    for name in ["declared", "held"] {
        let error = client.lane_with(name, |lane| lane).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(&format!("lane {name:?} exists already")), "{error}");
    }
}

#[test]
fn lanes_that_are_done_with_release_their_settings() {
    let (backend, client, witness) = (Backend::start(), audited(), Arc::new(()));
    for number in 0..200 {
        let held = witness.clone();
        let retry = Retry::times(1).classify(move |_| {
            let _ = &held;
            Verdict::Default
        });
        let lane = client.lane_with(number.to_string(), |lane| lane.retry(retry)).unwrap();
        lane.get(backend.url("/")).succeed();
    }
    // The pool keeps the counters of the last 64 routes.
    eventually(|| Arc::strong_count(&witness) == 1 + 64 && backend.open() == 0);
}

#[test]
fn the_threads_run_until_the_client_and_its_lanes_are_all_dropped() {
    scenario(|| {
        let backend = Backend::start();
        let lane = client().lane("last");
        lane.set_max_per_route(1).unwrap();
        lane.set_min_idle(backend.url("/"), 1).unwrap();
        lane.get(backend.url("/")).succeed();
        assert!(!process::threads("moorline-").is_empty());
    });
}

#[test]
fn a_shutdown_of_either_stops_both() {
    for through_lane in [false, true] {
        let (backend, client) = (Backend::start(), client());
        let both = [client.clone(), client.lane("a")];
        let held = both.each_ref().map(|each| each.get(backend.url("/hold")).send());
        backend.wait_for_requests(2);
        both[usize::from(through_lane)].shutdown(Duration::ZERO).unwrap();
        assert_eq!(held.map(|it| failure(it).kind()), [ErrorKind::Shutdown; 2]);
        assert_eq!(client.lane("new").get(backend.url("/")).fail().kind(), ErrorKind::Shutdown);
    }
}
