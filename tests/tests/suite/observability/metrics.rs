//! What the `metrics` feature publishes. The recorder is process-wide, so each test has a process.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use moorline::{ErrorKind, Hedge, Retry};
use moorline_tests::{
    Backend, Fetch, Launch, PATIENCE, Refusing, Server, beginning, block_on, builder, child,
    client, eventually, lease, ms, response,
};

/// A counter's or gauge's value, or a histogram's samples, by `name label=value ...`.
type Series = BTreeMap<String, Vec<f64>>;

/// Runs `scenario`, and reads what it published while what it returns is still alive.
///
/// Every series must have the labels of the server at the port that it returns. They are left out.
fn published<T>(scenario: impl FnOnce() -> (u16, T)) -> Series {
    let [series] = published_by_server(|| {
        let (port, alive) = scenario();
        ([port], alive)
    });
    series
}

/// As [`published`], for several servers.
fn published_by_server<T, const N: usize>(scenario: impl FnOnce() -> ([u16; N], T)) -> [Series; N] {
    let recorder = DebuggingRecorder::new();
    let reader = recorder.snapshotter();
    recorder.install().unwrap();
    let (ports, _alive) = scenario();
    let servers =
        ports.map(|port| format!(" url.scheme=http server.address=127.0.0.1 server.port={port}"));

    let mut series = ports.map(|_| Series::new());
    for (key, unit, _, value) in reader.snapshot().into_vec() {
        let labels = key.key().labels().map(|it| format!(" {}={}", it.key(), it.value()));
        let labels = Vec::from_iter(labels);
        let (server, others) = (labels[..3].concat(), labels[3..].concat());
        let index = servers.iter().position(|known| *known == server).expect(&server);
        let name = key.key().name().to_owned() + &others;
        let values = match value {
            DebugValue::Counter(count) => vec![count as f64],
            DebugValue::Gauge(level) => vec![level.into_inner()],
            DebugValue::Histogram(samples) => {
                assert_eq!(unit.map(|unit| unit.as_str()), Some("seconds"), "{name}");
                samples.into_iter().map(|sample| sample.into_inner()).collect()
            }
        };
        series[index].insert(name, values);
    }
    series
}

/// `[active requests, pending requests, active connections, idle connections]`.
fn levels(series: &Series) -> [f64; 4] {
    [
        "http.client.active_requests",
        "moorline.requests.pending",
        "http.client.open_connections http.connection.state=active",
        "http.client.open_connections http.connection.state=idle",
    ]
    .map(|name| series[name][0])
}

fn durations<'a>(series: &'a Series, method: &str, outcome: &str) -> &'a [f64] {
    let name = format!("http.client.request.duration http.request.method={method} {outcome}");
    series.get(name.trim_end()).unwrap_or_else(|| panic!("no {name} in {series:#?}"))
}

#[test]
fn an_address_that_sickens_is_counted_on_its_hosts_server() {
    child::isolated(|| {
        let replicas =
            [503, 200].map(|status| Server::replying(move |_| response(status, &[], "")));
        let recorder = DebuggingRecorder::new();
        let reader = recorder.snapshotter();
        recorder.install().unwrap();
        let addresses = replicas.each_ref().map(Server::address);
        let client = builder().resolve_to_addrs("service.test", addresses).launch();
        (0..4).for_each(|_| _ = client.get("http://service.test/").succeed());

        let mut all = reader.snapshot().into_vec().into_iter();
        let (key, .., value) =
            all.find(|it| it.0.key().name() == "moorline.addresses.changed").unwrap();
        let labels = Vec::from_iter(key.key().labels().map(|it| it.value()));
        assert_eq!(
            (labels, value),
            (vec!["http", "service.test", "80", "failing"], DebugValue::Counter(1))
        );
    });
}

#[test]
fn requests_and_connections_are_counted_and_timed_in_seconds() {
    child::isolated(|| {
        let (backend, mut total) = (Backend::start(), Duration::ZERO);
        let series = published(|| {
            let client = client();
            total = client.post(backend.url("/after/50")).succeed().timings.total();
            client.get(backend.url("/stale")).succeed();
            client.get(backend.url("/close")).succeed();
            client.shutdown(Duration::ZERO).unwrap();
            (backend.port(), ())
        });
        let ok = "http.response.status_code=200";
        assert_eq!(durations(&series, "POST", ok), [total.as_secs_f64()]);
        assert_eq!(durations(&series, "GET", ok).len(), 2);
        assert_eq!(series["moorline.request.queue.duration"].len(), 3);
        assert_eq!(series["moorline.requests.replayed"], [1.0]);
        assert_eq!(series["moorline.connections.opened"], [2.0]);
        assert_eq!(series["moorline.connections.closed reason=FoundDead"], [1.0]);
        assert_eq!(series["moorline.connections.closed reason=ServerDeclined"], [1.0]);
        assert!(matches!(series["http.client.connection.duration"][..], [(0.05..), _]));
        assert_eq!(levels(&series), [0.0; 4]);
    });
}

#[test]
fn each_retry_is_a_request_of_its_own_and_its_backoff_is_in_no_histogram() {
    child::isolated(|| {
        let (server, mut total) = (Server::replying(|_| response(503, &[], "")), Duration::ZERO);
        let series = published(|| {
            let retry = Retry::times(1).backoff(ms(100), ms(100));
            let client = builder().retry(retry).retry_budget(0.0, 1).launch();
            total = (0..2).map(|_| client.get(server.url("/")).succeed().timings.total()).sum();
            client.shutdown(Duration::ZERO).unwrap();
            (server.port(), ())
        });
        let attempts = durations(&series, "GET", "http.response.status_code=503 error.type=503");
        assert_eq!(attempts.len(), 3);
        assert!(attempts.iter().sum::<f64>() <= total.as_secs_f64() - 0.04);
        assert_eq!(series["moorline.requests.retried"], [1.0]);
        assert_eq!(series["moorline.retries.refused"], [1.0]);
        assert_eq!(levels(&series), [0.0; 4]);
    });
}

#[test]
fn a_hedged_request_is_one_request_and_its_loser_is_none() {
    child::isolated(|| {
        let server = Server::start(|mut peer| {
            peer.request()?;
            if peer.index() > 0 {
                peer.ok("")?;
            }
            peer.stall()
        });
        let series = published(|| {
            let client = builder().hedge(Hedge::after(ms(5))).launch();
            client.get(server.url("/")).succeed();
            client.shutdown(PATIENCE).unwrap();
            (server.port(), ())
        });
        let timed = series.keys().filter(|name| name.starts_with("http.client.request.duration"));
        assert_eq!(timed.count(), 1, "{series:#?}");
        assert_eq!(durations(&series, "GET", "http.response.status_code=200").len(), 1);
        assert_eq!(series["moorline.requests.hedged"], [1.0]);
        assert_eq!(series["moorline.hedges.won"], [1.0]);
        assert_eq!(levels(&series), [0.0; 4]);
    });
}

#[test]
fn the_gauges_show_what_is_under_way() {
    child::isolated(|| {
        let backend = Backend::start();
        let series = published(|| {
            let client = builder().max_per_route(3).launch();
            let requests = backend.hold(&client, 5);
            backend.wait_for_requests(3);
            (backend.port(), requests)
        });
        assert_eq!(levels(&series), [5.0, 2.0, 3.0, 0.0]);
    });
}

#[test]
fn the_gauges_return_to_zero_after_refusals_timeouts_and_cancels() {
    child::isolated(|| {
        let backend = Backend::start();
        let series = published(|| {
            let client = builder().max_per_route(1).max_pending(1).launch();
            let held = lease(&client, &backend);
            client.get(backend.url("/")).lease_timeout(ms(1)).fail();
            let cancelled = backend.hold(&client, 1);
            client.get(backend.url("/")).fail();
            drop((cancelled, held));
            client.get(backend.url("/")).succeed();
            client.shutdown(Duration::ZERO).unwrap();
            (backend.port(), ())
        });
        assert_eq!(levels(&series), [0.0; 4]);
        for kind in ["LeaseTimeout", "QueueFull"] {
            assert_eq!(durations(&series, "GET", &format!("error.type={kind}")).len(), 1);
        }
        assert_eq!(durations(&series, "GET", "").len(), 1, "a cancel is no error");
    });
}

#[test]
fn an_error_status_is_an_error_type_and_an_unknown_method_is_other() {
    child::isolated(|| {
        let server = Server::replying(|_| response(503, &[], ""));
        let series = published(|| {
            let client = client();
            client.request("PURGE".parse().unwrap(), server.url("/")).succeed();
            (server.port(), client)
        });
        let outcome = "http.response.status_code=503 error.type=503";
        assert_eq!(durations(&series, "_OTHER", outcome).len(), 1);
        assert_eq!(levels(&series), [0.0, 0.0, 0.0, 1.0]);
    });
}

#[test]
fn a_failed_dial_is_counted_by_its_kind() {
    child::isolated(|| {
        let refusing = Refusing::new();
        let series = published(|| {
            let client = client();
            client.get(refusing.url("/")).fail();
            client.shutdown(Duration::ZERO).unwrap();
            (refusing.address().port(), ())
        });
        assert_eq!(series["moorline.dials.failed error.type=Connect"], [1.0]);
        assert_eq!(durations(&series, "GET", "error.type=Connect").len(), 1);
    });
}

fn redirecting_to(location: String) -> Server {
    Server::replying(move |_| response(303, &[("Location", &location)], ""))
}

#[test]
fn each_hop_of_a_redirect_is_booked_on_its_own_server() {
    child::isolated(|| {
        let second = Server::replying(|_| response(503, &[], ""));
        let (first, mut total) = (redirecting_to(second.url("/")), Duration::ZERO);
        let [at_first, at_second] = published_by_server(|| {
            let client = client();
            total = client.post(first.url("/")).succeed().timings.total();
            ([first.port(), second.port()], client)
        });
        let failed = "http.response.status_code=503 error.type=503";
        let hops = [
            durations(&at_first, "POST", "http.response.status_code=303"),
            durations(&at_second, "GET", failed),
        ];
        let [[one], [two]] = hops else { panic!("{hops:?}") };
        assert!((one + two - total.as_secs_f64()).abs() < 1e-6, "{hops:?} of {total:?}");
        assert!(!at_first.keys().any(|name| name.contains("error.type")), "{at_first:#?}");
        assert_eq!([levels(&at_first), levels(&at_second)], [[0.0, 0.0, 0.0, 1.0]; 2]);
    });
}

#[test]
fn a_redirected_request_is_active_on_the_second_server_only() {
    child::isolated(|| {
        let second = Backend::start();
        let first = redirecting_to(second.url("/hold"));
        let series = published_by_server(|| {
            let pending = client().get(first.url("/")).send();
            second.wait_for_requests(1);
            ([first.port(), second.port()], pending)
        });
        assert_eq!(series.map(|series| levels(&series)[0]), [0.0, 1.0]);
    });
}

#[test]
fn a_failure_has_the_status_of_its_own_hop_or_none() {
    child::isolated(|| {
        let refusing = Refusing::new();
        let (first, circle) = (redirecting_to(refusing.url("/")), redirecting_to("/".into()));
        let [_, at_refusing, at_circle] = published_by_server(|| {
            let client = client();
            client.get(first.url("/")).fail();
            client.get(circle.url("/")).max_redirects(2).fail();
            ([first.port(), refusing.address().port(), circle.port()], client)
        });
        assert_eq!(durations(&at_refusing, "GET", "error.type=Connect").len(), 1);
        let status = "http.response.status_code=303";
        assert_eq!(durations(&at_circle, "GET", status).len(), 2);
        assert_eq!(durations(&at_circle, "GET", &format!("{status} error.type=Redirect")).len(), 1);
    });
}

#[test]
fn a_body_that_the_caller_drops_is_no_error() {
    child::isolated(|| {
        let server = Server::replying(|_| beginning(9, ""));
        let series = published(|| {
            let client = client();
            drop(block_on(client.get(server.url("/")).send_streaming()).unwrap());
            eventually(|| client.stats().leased == 0);
            client.shutdown(Duration::ZERO).unwrap();
            (server.port(), ())
        });
        assert_eq!(durations(&series, "GET", "http.response.status_code=200").len(), 1);
        assert_eq!(levels(&series), [0.0; 4]);
    });
}

#[test]
fn a_request_that_a_panic_takes_with_it_is_booked_and_leaves_the_gauges() {
    /// Panics where the reactor has the request in hand: as it lets go of a body that was sent.
    struct PanicsWhenDropped;

    impl AsRef<[u8]> for PanicsWhenDropped {
        fn as_ref(&self) -> &[u8] {
            b"body"
        }
    }

    impl Drop for PanicsWhenDropped {
        fn drop(&mut self) {
            panic!("in a body's drop");
        }
    }

    child::isolated(|| {
        let server = redirecting_to("/".into());
        let series = published(|| {
            let client = client();
            let body = bytes::Bytes::from_owner(PanicsWhenDropped);
            assert_eq!(client.post(server.url("/")).body(body).fail().kind(), ErrorKind::Panicked);
            client.shutdown(Duration::ZERO).unwrap();
            (server.port(), ())
        });
        assert_eq!(levels(&series), [0.0; 4]);
        let outcome = "http.response.status_code=303 error.type=Panicked";
        assert_eq!(durations(&series, "POST", outcome).len(), 1);
    });
}

#[test]
fn a_lanes_series_have_its_name() {
    child::isolated(|| {
        let backend = Backend::start();
        let own = published(|| {
            let client = client();
            client.lane("cancel").get(backend.url("/")).succeed();
            client.get(backend.url("/close")).succeed();
            client.shutdown(Duration::ZERO).unwrap();
            (backend.port(), ())
        });
        assert_eq!(own["moorline.connections.opened moorline.lane=cancel"], [1.0]);
        assert_eq!(own["moorline.connections.opened"], [1.0]);
    });
}

#[test]
fn a_crowd_of_lanes_makes_a_bounded_number_of_series_and_leaves_the_client_its_own() {
    child::isolated(|| {
        let recorder = DebuggingRecorder::new();
        let reader = recorder.snapshotter();
        recorder.install().unwrap();
        let (backend, client) = (Backend::start(), client());
        for number in 0..300 {
            client.lane(number.to_string()).get(backend.url("/close")).succeed();
        }
        client.get(backend.url("/")).succeed();

        let keys = Vec::from_iter(reader.snapshot().into_vec().into_iter().map(|(key, ..)| key));
        let gauges = keys.iter().filter(|key| key.key().name() == "http.client.active_requests");
        let (others, named): (Vec<_>, Vec<_>) =
            gauges.partition(|key| key.key().labels().any(|label| label.value() == "_OTHER"));
        assert_eq!([others.len(), named.len()], [1, 256 + 1]);
    });
}
