//! Cancelling, and its races with grants, timeouts and closes.

use std::collections::HashSet;
use std::time::Duration;

use moorline::{Delivery, ErrorKind, Phase};
use moorline_tests::{
    Audited, Fetch, Gate, ROOMY, Refusing, Server, arrival, audited, block_reactor, builder,
    catch_up, echo_target, eventually, holding, holding_for_ever, in_callback, ok, scenario, text,
    verdict, wait_for_timer,
};

#[test]
fn a_dropped_future_leaves_the_queue_at_once_and_is_never_sent() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) =
            (Server::start(holding(&gate)), Audited::new(builder().max_per_route(1)));
        let holder = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        let [dropped, kept] = ["/dropped", "/kept"].map(|it| client.get(server.url(it)).send());

        drop(dropped);
        assert_eq!(client.stats().pending, 1);
        gate.open();
        assert_eq!([holder, kept].map(text), ["/held", "/kept"]);
        assert_eq!(server.targets(), ["/held", "/kept"]);
    });
}

#[test]
fn a_cancelled_request_says_how_far_it_got() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), Audited::new(builder().max_per_route(1)));
        let written = in_callback(client.post(server.url("/held")), Result::unwrap_err);
        arrival(&server, "/held");
        let queued = in_callback(client.post(server.url("/queued")), Result::unwrap_err);

        queued.0.cancel();
        assert_eq!(
            verdict(&queued.1.get()),
            (ErrorKind::Cancelled, Phase::Queue, Delivery::NotSent)
        );
        written.0.cancel();
        assert_eq!(
            verdict(&written.1.get()),
            (ErrorKind::Cancelled, Phase::FirstByte, Delivery::MaybeSent)
        );
    });
}

#[test]
fn dropping_a_handle_does_not_cancel() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), audited());
        let (handle, report) = in_callback(client.get(server.url("/held")), Result::unwrap);
        drop(handle);
        gate.open();
        assert_eq!(report.get().body(), "/held");
    });
}

#[test]
fn a_request_cancelled_after_its_grant_is_not_written_and_costs_no_connection() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), Audited::new(builder().io_threads(1)));
        client.get(server.url("/before")).fetch();
        let release = block_reactor(&client);
        let (handle, report) =
            in_callback(client.post(server.url("/cancelled")), Result::unwrap_err);
        assert_eq!(client.stats().leased, 1);
        handle.cancel();
        release.open();

        assert_eq!(verdict(&report.get()), (ErrorKind::Cancelled, Phase::Queue, Delivery::NotSent));
        client.get(server.url("/after")).fetch();
        assert_eq!(
            (server.targets(), server.accepts()),
            (vec!["/before".into(), "/after".into()], 1)
        );
    });
}

#[test]
fn a_late_cancel_does_not_touch_the_next_request_on_the_connection() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) =
            (Server::start(holding(&gate)), Audited::new(builder().io_threads(1)));
        let (finished, report) = in_callback(client.get(server.url("/")), Result::unwrap);
        report.get();
        let next = client.get(server.url("/held")).send();
        arrival(&server, "/held");

        finished.cancel();
        catch_up(&client);
        gate.open();
        assert_eq!((text(next), server.accepts()), ("/held".into(), 1));
    });
}

#[test]
fn what_was_queued_for_a_closed_socket_does_not_reach_its_successor() {
    scenario(|| {
        let (close, answer) = (Gate::new(), Gate::new());
        let server = Server::start({
            let (close, successor) = (close.clone(), holding(&answer));
            move |mut peer| {
                if peer.index() > 0 {
                    return successor(peer);
                }
                peer.request()?;
                peer.wait_for(&close)?;
                peer.send(ok("/old").closing())
            }
        });
        let client =
            Audited::new(builder().io_threads(1).max_per_route(1).drain_timeout(Duration::ZERO));
        let (old, old_end) = in_callback(client.get(server.url("/old")).timeout(ROOMY), drop);
        arrival(&server, "/old");

        // An answer, a FIN, two messages and a timer now all wait for the old connection.
        let release = block_reactor(&client);
        close.open();
        eventually(|| server.open() == 0);
        old.cancel();
        old.resume();
        let new = client.get(server.url("/held")).send();
        release.open();
        old_end.get();

        arrival(&server, "/held");
        old.resume();
        old.cancel();
        wait_for_timer(&client, ROOMY);
        answer.open();
        assert_eq!((text(new), server.accepts()), ("/held".into(), 2));
    });
}

#[test]
fn a_grant_for_a_closed_socket_does_not_send_its_request_to_the_successors_host() {
    scenario(|| {
        let (die, blocked, release) = (Gate::new(), Gate::new(), Gate::new());
        let intended = Server::start({
            let die = die.clone();
            move |mut peer| {
                peer.request().and_then(|request| peer.ok(request.target))?;
                peer.wait_for(&die)
            }
        });
        let (other, client) = (Server::start(echo_target), Audited::new(builder().io_threads(1)));

        // A cancel on the reactor starts a dial to the other host, and is reported at the very end
        // of the turn. Blocking there puts the next poll ahead of the next messages.
        let (dial, gates) = (client.get(other.url("/")), (blocked.clone(), release.clone()));
        let block = move |_| {
            gates.0.open();
            gates.1.wait();
        };
        in_callback(client.get(intended.url("/")), |_| in_callback(dial, block).0.cancel());
        blocked.wait();
        eventually(|| other.accepts() == 1);
        // Once the dialing thread has failed a later dial, it has posted the socket.
        let refusing = Refusing::new();
        let _refused = client.get(refusing.url("/")).send();
        eventually(|| client.stats().counters.failed_dials == 1);

        // The FIN frees the slot, the other host's socket takes it, and then comes the grant.
        let request = client.post(intended.url("/private")).send();
        die.open();
        eventually(|| intended.open() == 0);
        release.open();
        assert_eq!(text(request), "/private");
        assert_eq!(other.targets(), [""; 0]);
    });
}

#[test]
fn races_of_cancel_lease_timeout_and_grant_leave_the_full_capacity() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), Audited::new(builder().max_total(1)));
        let mut random = fastrand::Rng::with_seed(1);
        let (mut unsent, mut endings) = (HashSet::new(), HashSet::new());

        for round in 0..500 {
            let batch = Vec::from_iter((0..20).map(|place| {
                let target = format!("/{round}/{place}");
                let patience = Duration::from_micros(random.u64(1..1500));
                let request = client.post(server.url(&target)).lease_timeout(patience);
                (target, in_callback(request, |outcome| outcome))
            }));
            for (_, (handle, _)) in batch.iter().filter(|_| random.u8(..3) == 0) {
                handle.cancel();
            }
            for (target, (_, report)) in batch {
                let outcome = report.get();
                endings.insert(outcome.as_ref().err().map(|error| error.kind()));
                match outcome {
                    Ok(answer) => assert_eq!(*answer.body(), target),
                    Err(error) if error.delivery() == Delivery::NotSent => {
                        _ = unsent.insert(target)
                    }
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
                }
            }
        }

        assert_eq!(text(client.get(server.url("/after")).send()), "/after");
        assert_eq!(
            endings,
            [None, Some(ErrorKind::Cancelled), Some(ErrorKind::LeaseTimeout)].into()
        );
        assert_eq!(server.targets().into_iter().find(|target| unsent.contains(target)), None);
    });
}

mod http1 {
    use super::*;

    #[test]
    fn a_future_dropped_in_flight_gives_up_its_connection() {
        scenario(|| {
            let server =
                Server::start(|mut peer| peer.request().and_then(|_| peer.wait_for_close()));
            let client = audited();
            let pending = client.get(server.url("/")).send();
            arrival(&server, "/");
            drop(pending);
            eventually(|| server.open() == 0);
        });
    }
}
