//! Interleavings that the soak would hardly ever meet.

use std::sync::mpsc;
use std::thread;

use log::{LevelFilter, Log, Metadata, Record};
use moorline::tls::TlsConfig;
use moorline::{ClientBuilder, CloseReason, Proxy};
use moorline_tests::{
    Authority, Gate, Launch, PATIENCE, Protocol, Refusing, Server, child, eventually, ms,
};

/// The lease is in the reactor's hands when the dead connection's close is logged.
#[test]
fn a_lease_completes_when_a_logger_panics_under_its_grant() {
    struct PanicsOnClose;

    impl Log for PanicsOnClose {
        fn enabled(&self, _: &Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &Record<'_>) {
            assert!(!record.args().to_string().contains("found dead"), "as planned");
        }

        fn flush(&self) {}
    }

    child::isolated(|| {
        log::set_logger(&PanicsOnClose).unwrap();
        log::set_max_level(LevelFilter::Debug);
        let (answered, closed) = (Gate::new(), Gate::new());
        let gates = (answered.clone(), closed.clone());
        let server = Server::start(move |mut peer| {
            peer.request()?;
            peer.ok("")?;
            peer.wait_for(&gates.0)?;
            peer.half_close().map(|()| gates.1.open())
        });
        let client = one_reactor().validate_after_inactivity(ms(0)).launch();

        let (lease, (done, ended)) = (client.lease(server.url("/")), mpsc::channel());
        let while_the_reactor_is_held = move |_| {
            answered.open();
            closed.wait();
            lease.acquire_then(move |result| done.send(result.is_ok()).unwrap()).unwrap();
        };
        client.get(server.url("/")).send_then(while_the_reactor_is_held).unwrap();
        ended.recv_timeout(PATIENCE).expect("the lease's callback never ran");
        assert_eq!(client.stats().counters.closes.get(CloseReason::FoundDead), 1);
    });
}

/// A sender carries out the pool's order to dial after it has let go of the lock.
#[test]
fn a_dial_that_races_with_a_shutdown_is_not_counted_for_ever() {
    let nobody = Refusing::new();
    for _ in 0..300 {
        let client = one_reactor().max_per_route(200).launch();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| while client.get(nobody.url("/")).send().handle().is_some() {});
            }
            eventually(|| client.stats().counters.dials > 0);
            client.shutdown(ms(0)).unwrap();
        });
        assert_eq!(client.stats().connecting, 0);
    }
}

/// It has a root of its own, since reading the system's is slow.
fn one_reactor() -> ClientBuilder {
    let tls = TlsConfig::builder().system_roots(false);
    let roots = tls.add_roots_pem(Authority::new().pem());
    Protocol::under_test().client().io_threads(1).proxy(Proxy::none()).tls(roots.build().unwrap())
}
