//! Where callbacks run, and what they may do there.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use moorline::{Client, ErrorKind, Flow, ResponseExt};
use moorline_tests::{
    Audited, Fetch, Gate, Mode, Outcome, Refusing, Report, Server, arrival, audited, beginning,
    builder, consume, dawdle, echo_target, eventually, holding_for_ever, in_callback, ms, process,
    scenario, success, text, thread_name,
};

#[test]
fn a_client_has_the_io_threads_asked_for_and_one_that_dials() {
    scenario(|| {
        let _client = Audited::new(builder().io_threads(3));
        let names =
            || BTreeSet::from_iter(process::threads("moorline-").into_iter().map(|it| it.name));
        // A thread names itself as it starts, and until then has its parent's name.
        eventually(|| names().len() > Mode::reactors(3));
        assert_eq!(
            Vec::from_iter(names()),
            ["moorline-dial", "moorline-io-0", "moorline-io-1", "moorline-io-2"]
                [..=Mode::reactors(3)]
        );
    });
}

#[test]
fn connections_are_dealt_round_robin_and_stay_on_their_reactors() {
    scenario(|| {
        let (server, client) =
            (Server::start(echo_target), Audited::new(builder().io_threads(3).max_per_route(6)));
        success(client.warm_up(server.url("/"), 6));
        let place =
            |outcome: Outcome| (outcome.unwrap().info().connection_id.unwrap(), thread_name());

        let mut places = BTreeSet::new();
        let reports =
            Vec::from_iter((0..300).map(|_| in_callback(client.get(server.url("/")), place).1));
        places.extend(reports.iter().map(Report::get));
        // Whatever the burst left unused is reached by holding all six at once.
        let leases = [(); 6].map(|()| success(client.lease(server.url("/")).acquire()));
        places.extend(
            leases.iter().map(|lease| in_callback(lease.get(server.url("/")), place).1.get()),
        );

        let mut per_reactor = BTreeMap::new();
        places.into_iter().for_each(|(_, reactor)| *per_reactor.entry(reactor).or_insert(0) += 1);
        let reactors = Mode::reactors(3);
        let share = |index| (format!("moorline-io-{index}"), 6 / reactors);
        assert_eq!(per_reactor, (0..reactors).map(share).collect());
    });
}

#[test]
fn failures_that_have_no_connection_are_reported_on_an_io_reactor_too() {
    scenario(|| {
        let (server, refusing) = (holding_for_ever(), Refusing::new());
        let resolver = |_: &str| Err(std::io::Error::other("no such name"));
        let client = Audited::new(builder().max_per_route(1).resolver(resolver));
        let _holder = client.get(server.url("/held")).send();
        arrival(&server, "/held");

        let queued = || client.get(server.url("/"));
        for (request, kind) in [
            (client.get(refusing.url("/")), ErrorKind::Connect),
            (client.get("http://unknown.test/"), ErrorKind::Resolve),
            (queued().lease_timeout(ms(1)), ErrorKind::LeaseTimeout),
            (queued().timeout(ms(1)), ErrorKind::Timeout),
            (queued(), ErrorKind::Cancelled),
        ] {
            let (handle, report) =
                in_callback(request, |it| (it.unwrap_err().kind(), thread_name()));
            if kind == ErrorKind::Cancelled {
                handle.cancel();
            }
            let (reported, thread) = report.get();
            assert_eq!(reported, kind);
            assert!(thread.starts_with("moorline-io-"), "{kind:?} was reported on {thread}");
        }
    });
}

#[test]
fn a_callback_never_runs_inside_send_cancel_or_another_callback() {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

    /// Each link succeeds, has expired already, or is cancelled at once.
    fn link(client: Client, url: String, left: u32, nested: mpsc::Sender<bool>) {
        let request = client.get(&url);
        let request = if left % 3 == 1 { request.deadline(Instant::now()) } else { request };
        let handle = request.send_then(move |_| {
            nested.send(IS_INSIDE.replace(true)).unwrap();
            if left > 1 {
                link(client, url, left - 1, nested);
            }
            IS_INSIDE.set(false);
        });
        if left % 3 == 2 {
            handle.unwrap().cancel();
        }
    }

    scenario(|| {
        let (server, client) = (Server::start(echo_target), Audited::new(builder().io_threads(1)));
        let (sender, receiver) = mpsc::channel();
        link(client.clone(), server.url("/"), 600, sender);
        let nested = Report(receiver);
        assert!((0..600).all(|_| !nested.get()));
    });
}

#[test]
fn a_callback_finds_the_pool_unlocked_and_its_lease_released() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let inner = client.clone();
        let stats = in_callback(client.get(server.url("/")), move |_| inner.stats()).1.get();
        assert_eq!((stats.leased, stats.available), (0, 1));
    });
}

#[test]
fn a_request_from_a_callback_prefers_a_connection_of_that_reactor() {
    scenario(|| {
        let (origin, other, client) =
            (Server::start(echo_target), Server::start(echo_target), audited());
        success(client.warm_up(origin.url("/"), 2));
        success(client.warm_up(other.url("/"), 2));

        // One lease is on each reactor, so one of them is not where the newest connection is.
        let leases = [(); 2].map(|()| success(client.lease(origin.url("/")).acquire()));
        let threads = leases.each_ref().map(|lease| {
            let next = client.get(other.url("/"));
            let hop = |_| (thread_name(), in_callback(next, |_| thread_name()).1);
            let (first, second) = in_callback(lease.get(origin.url("/")), hop).1.get();
            assert_eq!(second.get(), first);
            first
        });
        assert_eq!(BTreeSet::from(threads).len(), Mode::reactors(2));
    });
}

#[test]
fn a_blocking_call_on_a_reactor_is_an_error() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), audited());
        let (inner, url) = (client.clone(), server.url("/held"));
        let block =
            move |_| [inner.get(url).send().wait().map(drop), inner.shutdown(Duration::ZERO)];
        for result in in_callback(client.get(server.url("/")), block).1.get() {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::BlockingOnReactor);
        }
        assert_eq!(text(client.get(server.url("/alive")).send()), "/alive");
    });
}

#[test]
fn an_endless_download_starves_neither_a_neighbour_nor_a_timer() {
    scenario(|| {
        let flooding = Gate::new();
        let flood = Server::start({
            let (flooding, block) = (flooding.clone(), vec![b'x'; 1 << 20]);
            move |mut peer| {
                peer.request()?;
                peer.send(beginning(usize::MAX / 2, ""))?;
                loop {
                    peer.more(&block)?;
                    flooding.open();
                }
            }
        });
        let (quiet, client) = (holding_for_ever(), Audited::new(builder().io_threads(1)));
        // The consumer is slower than the server, so the socket never runs dry.
        let (download, end) = consume(client.get(flood.url("/")), || {
            dawdle(ms(2));
            Flow::Continue
        });
        flooding.wait();

        assert_eq!(text(client.get(quiet.url("/small")).send()), "/small");
        let error = client.get(quiet.url("/held")).read_timeout(ms(20)).fail();
        assert_eq!(error.kind(), ErrorKind::ReadTimeout);
        download.cancel();
        assert_eq!(end.get().unwrap_err().kind(), ErrorKind::Cancelled);
    });
}
