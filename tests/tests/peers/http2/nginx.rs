//! nginx, which sends GOAWAY after a number of requests and at every reload.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use http::Version;
use moorline::{Client, Upload};
use moorline_tests::{
    AUTHORITY, Fetch, Gate, KIB, MIB, Nginx, PATIENCE, assert_same, eventually, noise, scenario,
};

use super::{Way, send_all};
use crate::{header, node};

/// nginx with these directives, and its URL. `/order` answers with the query, and logs it.
fn start(way: Way, directives: &str) -> (Nginx, String) {
    let orders = "access_log access.log; location = /order { return 200 $args; }";
    let nginx = Nginx::start_http2(&AUTHORITY.server(), &format!("{orders} {directives}"));
    let root = match way {
        Way::Alpn => nginx.https_url(""),
        Way::PriorKnowledge => nginx.http_url(""),
    };
    (nginx, root)
}

/// Posts `count` numbered orders, and returns how many each connection served.
fn post_orders(client: &Client, root: &str, count: usize) -> Vec<usize> {
    let orders = (0..count).map(|number| client.post(format!("{root}/order?{number}")).body("buy"));
    let mut served = HashMap::new();
    send_all(orders, |number, answer| {
        assert_eq!(*answer.body(), number.to_string());
        *served.entry(header(&answer, "x-connection").to_owned()).or_default() += 1;
    });
    served.into_values().collect()
}

/// The access log must have each query from 0 up to `count` once, and nothing else.
#[track_caller]
fn assert_each_ran_once(nginx: &Nginx, count: usize) {
    eventually(|| nginx.file("access.log").matches('\n').count() >= count);
    let number = |line: &str| line.split(['?', ' ']).nth(7).unwrap().parse::<usize>().unwrap();
    let mut logged = Vec::from_iter(nginx.file("access.log").lines().map(number));
    logged.sort_unstable();
    assert!(logged.iter().copied().eq(0..count), "{} lines for {count} requests", logged.len());
}

#[test]
#[ignore = "needs nginx"]
fn each_kind_of_response_comes_on_one_connection() {
    scenario(|| {
        for way in Way::BOTH {
            let ((nginx, root), client) = (start(way, "client_max_body_size 1k;"), way.client());
            let (contents, file) = (noise(8 * MIB), &format!("{root}/files/large"));
            nginx.publish("large", &contents);
            let whole = client.get(file).fetch();
            assert_same(whole.body(), &contents);

            for (request, status, body) in [
                (client.head(file), 200, Some(&[][..])),
                (client.get(file).header("if-none-match", header(&whole, "etag")), 304, Some(&[])),
                (client.get(file).header("range", "bytes=2-6"), 206, Some(&contents[2..7])),
                (client.get(format!("{root}/files/missing")), 404, None),
                (client.post(format!("{root}/")).body(contents.clone()), 413, None),
                (client.get(format!("{root}/")), 200, Some(b"hello")),
            ] {
                let answer = request.fetch();
                assert_eq!((answer.version(), answer.status().as_u16()), (Version::HTTP_2, status));
                assert!(body.is_none_or(|body| answer.body() == body), "{answer:?}");
                assert_eq!(header(&answer, "x-connection"), header(&whole, "x-connection"));
            }
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn no_post_fails_or_repeats_when_nginx_turns_connections_over() {
    scenario(|| {
        for way in Way::BOTH {
            for (limit, count) in [(1000, 10_000), (10, 1000)] {
                let (nginx, root) = start(way, &format!("keepalive_requests {limit};"));
                let served = post_orders(&way.client(), &root, count);
                assert_eq!(served.into_iter().max(), Some(limit), "{way:?}");
                assert_each_ran_once(&nginx, count);
            }
        }
    });
}

#[test]
#[ignore = "needs nginx and Node"]
fn uploads_that_are_under_way_at_a_goaway_arrive_whole_and_once() {
    const COUNT: usize = 100;
    scenario(|| {
        let (_node, upstream) = node::start("");
        let directives = format!(
            "keepalive_requests 10; client_body_buffer_size 1m; proxy_max_temp_file_size 0;
            location /echo {{ proxy_pass {upstream}; }}"
        );
        // Each is more than the window that nginx gives a new stream.
        let bytes = noise(100 * KIB + COUNT);
        for way in Way::BOTH {
            let ((nginx, root), client) = (start(way, &directives), way.client());
            let body = |n: usize| match n % 2 {
                0 => bytes.slice(n..).into(),
                _ => Upload::from_reader(Cursor::new(bytes.slice(n..)), None),
            };
            let post = |n| client.post(format!("{root}/echo?{n}")).body(body(n));
            send_all((0..COUNT).map(post), |n, answer| assert_same(answer.body(), &bytes[n..]));
            assert_each_ran_once(&nginx, COUNT);
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn no_post_fails_or_repeats_while_nginx_reloads_under_load() {
    const RELOADS: usize = 4;
    scenario(|| {
        for way in Way::BOTH {
            let ((nginx, root), client) = (start(way, "keepalive_requests 9999999;"), way.client());
            let (done, served, start) = (Gate::new(), AtomicUsize::new(0), Instant::now());
            let mut workers = HashSet::new();
            let orders = (0..)
                .take_while(|_| !done.is_open() && start.elapsed() < 3 * PATIENCE)
                .map(|number| client.post(format!("{root}/order?{number}")).body("buy"));
            let serve_a_while = || {
                let before = served.load(SeqCst);
                eventually(|| served.load(SeqCst) > before + 200);
            };

            thread::scope(|scope| {
                scope.spawn(|| {
                    send_all(orders, |number, answer| {
                        assert_eq!(*answer.body(), number.to_string());
                        workers.insert(header(&answer, "x-worker").to_owned());
                        served.fetch_add(1, SeqCst);
                    });
                });
                serve_a_while();
                for _ in 0..RELOADS {
                    nginx.reload();
                    serve_a_while();
                }
                done.open();
            });
            assert_eq!(workers.len(), RELOADS + 1);
            assert_each_ran_once(&nginx, served.into_inner());
        }
    });
}
