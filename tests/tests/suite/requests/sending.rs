//! Plain requests: the ways to send and to wait, and what comes back.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use http::{Method, Uri};
use moorline::{Client, Error, ResponseExt};
use moorline_tests::{
    Audited, Fetch, Gate, Server, arrival, audited, block_on, builder, echo_target, holding,
    http_and_https, https, in_callback, large_body, ok, scenario, text,
};

#[test]
fn blocking_future_and_callback_share_one_connection() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) = (server.start(echo_target), audited());
            let blocked = client.get(server.url("/wait")).send().wait().unwrap();
            let awaited = client.get(server.url("/await")).fetch();
            let (_, called) = in_callback(client.get(server.url("/call")), Result::unwrap);

            let seen =
                [blocked, awaited, called.get()].map(|it| (it.text().unwrap(), it.info().reused));
            assert_eq!(
                seen,
                [("/wait".into(), false), ("/await".into(), true), ("/call".into(), true)]
            );
            assert_eq!(server.accepts(), 1);
        }
    });
}

#[test]
fn a_request_is_sent_without_being_polled() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let pending = client.get(server.url("/eager")).send();
        arrival(&server, "/eager");
        assert_eq!(text(pending), "/eager");
    });
}

#[test]
fn a_future_wakes_the_task_that_polled_it_last() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), audited());
        let mut pending = client.get(server.url("/held")).send();
        let mut poll = |cx: &mut Context<'_>| Pin::new(&mut pending).poll(cx);
        assert!(poll(&mut Context::from_waker(Waker::noop())).is_pending());

        let answer = block_on(std::future::poll_fn(|cx| {
            let state = poll(cx);
            gate.open();
            state
        }));
        assert_eq!(answer.unwrap().body(), "/held");
    });
}

#[test]
fn every_method_goes_out_under_its_name() {
    scenario(|| {
        let (server, client) = (Server::replying(|_| ok("")), audited());
        let url = &server.url("/");
        let other = |name: &str| client.request(name.parse().unwrap(), url);
        let requests = [
            (client.get(url), "GET"),
            (client.head(url), "HEAD"),
            (client.post(url), "POST"),
            (client.put(url), "PUT"),
            (client.patch(url), "PATCH"),
            (client.delete(url), "DELETE"),
            (other("OPTIONS"), "OPTIONS"),
            (other("TRACE"), "TRACE"),
            (other("PROPFIND"), "PROPFIND"),
        ];
        for (request, name) in requests {
            request.body(name).fetch();
            let seen = server.requests().pop().unwrap();
            assert_eq!((seen.method.as_str(), &seen.body[..]), (name, name.as_bytes()));
        }
        assert_eq!(server.accepts(), 1);
    });
}

#[test]
fn a_url_may_be_a_str_a_string_or_a_uri() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let url = server.url("/a?b=c");
        let uri: Uri = url.parse().unwrap();
        for request in [client.get(url.as_str()), client.get(url.clone()), client.get(uri)] {
            assert_eq!(text(request.send()), "/a?b=c");
        }
    });
}

#[test]
fn a_prepared_request_keeps_its_method_headers_and_body() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let request = http::Request::put(server.url("/doc")).header("tag", "a").header("tag", "b");
        client.prepare(request.body("text").unwrap()).header("tag", "c").fetch();

        let seen = &server.requests()[0];
        assert_eq!(
            (&seen.method, seen.target.as_str(), &seen.body[..]),
            (&Method::PUT, "/doc", &b"text"[..])
        );
        assert_eq!(Vec::from_iter(seen.headers.get_all("tag")), ["a", "b", "c"]);
    });
}

#[test]
fn large_bodies_arrive_whole_in_both_directions() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) = (server.replying(|request| ok(&request.body)), audited());
            let answer = client.post(server.url("/")).body(large_body()).fetch();
            assert!(*answer.body() == large_body(), "the body changed on its way");
        }
    });
}

#[test]
fn threads_that_share_a_small_pool_each_get_their_own_answers() {
    scenario(|| {
        for server in http_and_https() {
            let server = server.start(echo_target);
            let client = Audited::new(builder().io_threads(3).max_per_route(4));
            let work = |thread: usize| {
                for number in 0..100 {
                    let target = format!("/{thread}/{number}");
                    assert_eq!(text(client.get(server.url(&target)).send()), target);
                }
            };
            thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
            assert_eq!(server.requests().len(), 800);
            assert!(server.accepts() <= 4, "{} connections", server.accepts());
        }
    });
}

#[test]
fn the_longest_duration_means_never() {
    scenario(|| {
        let never = Duration::MAX;
        let builder =
            builder().max_per_route(1).timeout(never).lease_timeout(never).connect_timeout(never);
        let client =
            Audited::new(builder.read_timeout(never).idle_timeout(never).connection_ttl(never));
        let server = https().start(echo_target);
        let both = ["/1", "/2"].map(|target| client.get(server.url(target)).send());
        assert_eq!(both.map(text), ["/1", "/2"]);
        client.shutdown(never).unwrap();
    });
}

#[test]
fn clients_share_nothing() {
    scenario(|| {
        let (server, first, second) = (Server::start(echo_target), audited(), audited());
        first.get(server.url("/")).fetch();
        first.shutdown(Duration::ZERO).unwrap();
        assert_eq!(text(second.get(server.url("/second")).send()), "/second");
        assert_eq!((server.accepts(), second.stats().counters.requests), (2, 1));
    });
}

const _: () = {
    const fn is_shareable<T: Clone + Send + Sync + 'static>() {}
    is_shareable::<Client>();
    is_shareable::<Error>();
};
