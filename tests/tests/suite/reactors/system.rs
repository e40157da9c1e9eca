//! The client in its process: socket options, descriptor limits, signals and sleep.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use std::{env, thread};

use moorline::{Delivery, ErrorKind};
use moorline_tests::{
    Audited, BlackHole, Fetch, Gate, Mode, PATIENCE, ROOMY, Server, arrival, assert_no_busy_loop,
    audited, block_on, block_reactor, builder, builder_with_system_resolver, child, echo_target,
    eventually, failure, holding, http_and_https, https, large_body, ms, outlast, process,
    scenario, text,
};
use socket2::{SockRef, Socket};

#[test]
fn sockets_have_no_delay_and_no_keepalive_by_default() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        client.get(server.url("/")).fetch();
        let socket = socket_connected_to(server.address());
        assert_eq!((socket.tcp_nodelay().unwrap(), socket.keepalive().unwrap()), (true, false));
    });
}

#[test]
fn socket_options_reach_the_socket() {
    scenario(|| {
        let (server, local) = (Server::start(echo_target), IpAddr::from([127, 0, 0, 7]));
        let builder = builder()
            .tcp_nodelay(false)
            .tcp_keepalive(Duration::from_secs(17))
            .local_address(local);
        let client = Audited::new(builder.send_buffer_size(30_000).recv_buffer_size(40_000));
        client.get(server.url("/")).fetch();

        let socket = socket_connected_to(server.address());
        assert_eq!((socket.tcp_nodelay().unwrap(), socket.keepalive().unwrap()), (false, true));
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(17));
        assert_eq!(socket.tcp_keepalive_interval().unwrap(), Duration::from_secs(17));
        // Linux doubles both, to make room for its bookkeeping.
        assert_eq!(
            (socket.send_buffer_size().unwrap(), socket.recv_buffer_size().unwrap()),
            (60_000, 80_000)
        );
        assert_eq!(server.requests()[0].from.unwrap().ip(), local);
    });
}

#[test]
fn the_terms_for_a_dead_peer_and_the_interface_reach_the_socket() {
    scenario(|| {
        let server = Server::start(echo_target);
        let builder = builder()
            .tcp_keepalive_interval(ms(2500))
            .tcp_keepalive_retries(127)
            .tcp_keepalive(ms(17_000))
            .tcp_user_timeout(Duration::from_micros(4_000_001))
            .interface("lo\n");
        let client = Audited::new(builder);
        client.get(server.url("/")).fetch();

        let socket = socket_connected_to(server.address());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), ms(17_000));
        assert_eq!(socket.tcp_keepalive_interval().unwrap(), ms(3000));
        assert_eq!(socket.tcp_keepalive_retries().unwrap(), 127);
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(ms(4001)));
        assert_eq!(socket.device().unwrap().unwrap(), b"lo");
    });
}

#[test]
fn an_interface_that_is_not_there_is_named_and_no_other_is_used() {
    let (server, client) =
        (Server::start(echo_target), Audited::new(builder().interface("missing-device0")));
    let error = client.get(server.url("/")).fail();
    assert_eq!((error.kind(), server.accepts()), (ErrorKind::Connect, 0));
    assert!(error.to_string().contains("`interface` \"missing-device0\""), "{error}");
}

#[test]
fn a_socket_option_that_cannot_work_is_refused_by_name() {
    let probing = || builder().tcp_keepalive(ms(1000));
    for (builder, setting) in [
        (probing().tcp_keepalive_interval(Duration::ZERO), "tcp_keepalive_interval"),
        (probing().tcp_keepalive_retries(0), "tcp_keepalive_retries"),
        (probing().tcp_keepalive_retries(128), "tcp_keepalive_retries"),
        (builder().tcp_keepalive_interval(ms(1000)), "tcp_keepalive_interval"),
        (builder().tcp_keepalive_retries(3), "tcp_keepalive_retries"),
        (builder().tcp_user_timeout(Duration::ZERO), "tcp_user_timeout"),
        (builder().interface(" "), "interface"),
        (builder().interface("lo\0x"), "interface"),
        (builder().interface("sixteen-letters0"), "interface"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidConfig, Some(setting)));
    }
}

#[test]
fn an_idle_client_sleeps() {
    scenario(|| {
        let (server, client) = (
            https().start(echo_target),
            Audited::new(builder_with_system_resolver().idle_timeout(Duration::from_secs(60))),
        );
        client.get(server.url_at("localhost", "/")).fetch();
        // The first period may still see the threads go to sleep.
        eventually(|| {
            let before = process::threads("moorline-");
            outlast(ms(1100));
            process::threads("moorline-") == before
        });
        assert_no_busy_loop();
        assert_eq!(client.stats().available, 1);
    });
}

#[test]
fn running_out_of_descriptors_is_a_typed_error_and_passes() {
    if !child::is_current() {
        let server = Server::start(echo_target);
        return child::rerun(&[("URL", &server.url("/served"))]);
    }
    scenario(|| {
        let (url, client) = (&env::var("URL").unwrap(), audited());
        process::limit_descriptors(32);
        let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));

        for error in [(); 20].map(|()| client.get(url).send()).map(failure) {
            assert_eq!(
                (error.kind(), error.delivery()),
                (ErrorKind::OutOfResources, Delivery::NotSent)
            );
        }
        assert_eq!(builder().build().unwrap_err().kind(), ErrorKind::OutOfResources);
        assert_no_busy_loop();

        // With room for two connections, a burst that wants fifty shares those.
        hoard.truncate(hoard.len() - 2);
        assert_eq!(text(client.get(url).send()), "/served");
        assert!([(); 200].map(|()| client.get(url).send()).map(block_on).iter().all(Result::is_ok));
    });
}

#[test]
fn signals_at_a_kilohertz_cause_no_error_and_move_no_timeout() {
    extern "C" fn ignore(_: libc::c_int) {}

    scenario(|| {
        set_action(libc::SIGUSR1, ignore as *const () as libc::sighandler_t);
        let (server, hole) = (https().start(holding(&Gate::new())), BlackHole::new());
        let client = Audited::new(builder().connect_timeout(ROOMY));
        eventually(|| process::threads("moorline-").len() == Mode::reactors(2) + 1);
        let (reactors, done) = (process::threads("moorline-"), Gate::new());

        thread::scope(|scope| {
            scope.spawn(|| {
                let start = Instant::now();
                while !done.opens_within(ms(1)) && start.elapsed() < 2 * PATIENCE {
                    reactors.iter().for_each(|reactor| signal_thread(reactor.id, libc::SIGUSR1));
                }
            });
            for target in (0..200).map(|number| format!("/{number}")) {
                assert_eq!(
                    text(client.post(server.url(&target)).body(vec![0; 50_000]).send()),
                    target
                );
            }
            // A wait that started afresh after each signal would never end.
            let waits = [
                client.get(server.url("/held")).timeout(ROOMY).send(),
                client.get(hole.url("/")).send(),
            ];
            for error in waits.map(failure) {
                let waited = error.info().timings.total();
                assert!(
                    error.is_timeout() && (ROOMY..5 * ROOMY).contains(&waited),
                    "after {waited:?}: {error}"
                );
            }
            done.open();
        });
    });
}

#[test]
fn a_failed_upload_raises_no_sigpipe() {
    scenario(|| {
        set_action(libc::SIGPIPE, libc::SIG_DFL);
        for server in http_and_https() {
            let leave = Gate::new();
            let may_leave = leave.clone();
            // A reset after a FIN makes the very next write fail with EPIPE.
            let server = server.receive_buffer(64 << 10).start(move |mut peer| {
                peer.head()?;
                peer.wait_for(&may_leave)?;
                peer.half_close().and_then(|()| peer.reset())
            });
            let client = Audited::new(builder().io_threads(1));
            let upload = client.post(server.url("/")).body(large_body()).send();
            arrival(&server, "/");

            let release = block_reactor(&client);
            leave.open();
            eventually(|| server.open() == 0);
            release.open();
            assert_eq!(failure(upload).kind(), ErrorKind::ConnectionClosed);
        }
    });
}

/// A duplicate of the client's socket, which its API does not give out.
#[expect(unsafe_code, reason = "a descriptor that is known only by its number")]
fn socket_connected_to(peer: SocketAddr) -> Socket {
    let numbers =
        (0..64).filter(|number| std::fs::read_link(format!("/proc/self/fd/{number}")).is_ok());
    let mut sockets = numbers.filter_map(|number| {
        // SAFETY: the descriptor is open, and with the client and the server at rest nothing closes
        // it.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        let socket = SockRef::from(&descriptor);
        (socket.peer_addr().ok()?.as_socket()? == peer).then(|| socket.try_clone().unwrap())
    });
    sockets.next().expect("a socket connected to the server")
}

#[expect(unsafe_code, reason = "std cannot set the action of a signal")]
fn set_action(signal: libc::c_int, action: libc::sighandler_t) {
    // SAFETY: the action is the default one, or a function that does nothing.
    assert_ne!(unsafe { libc::signal(signal, action) }, libc::SIG_ERR);
}

#[expect(unsafe_code, reason = "std cannot signal one thread")]
fn signal_thread(thread: i32, signal: libc::c_int) {
    // SAFETY: the call takes no pointer, and reaches only a thread of this process.
    assert_eq!(unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signal) }, 0);
}
