//! The client is held up past its timeouts, while its peers answer in time.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, io, thread};

use moorline::{ErrorKind, Flow};
use moorline_tests::{
    AUTHORITY, Audited, Gate, PATIENCE, Protocol, SHORT, Server, arrival, beginning, block_reactor,
    builder, child, consume, echo_target, eventually, failure, holding, holding_handshakes, https,
    https_url, loopback, ms, outlast, response, scenario, success, text,
};
use rustix::process::{Pid, Signal, kill_process};

/// It runs while a test sets its hundreds of requests up, which a busy machine is slow to do.
const TIMEOUT: Duration = ms(3000);

#[test]
fn answers_that_came_while_the_process_was_stopped_are_not_silence() {
    if child::is_current() {
        return scenario(wait_at_every_stage);
    }
    let gate = Gate::new();
    let (plain, secure) = (Server::start(holding(&gate)), holding_handshakes(&gate));
    let names = Protocol::Http1.server().start(holding(&gate));
    let (address, url) = (plain.address().to_string(), https_url(&secure, "/"));
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| {
                plain.requests().len() == 20 && names.requests().len() == 1 && secure.accepts() == 1
            });
            let requests = plain.requests();
            let id = requests.iter().find_map(|request| request.header("x-process")).unwrap();
            let child = Pid::from_raw(id.parse().unwrap()).unwrap();

            kill_process(child, Signal::STOP).unwrap();
            eventually(|| fs::read_to_string(format!("/proc/{id}/stat")).unwrap().contains(") T"));
            gate.open();
            outlast(2 * TIMEOUT);
            kill_process(child, Signal::CONT).unwrap();
        });
        let names = names.address().to_string();
        child::rerun(&[
            ("PLAIN", &address),
            ("NAMES", &names),
            ("SECURE", &url),
            ("ROOT", &AUTHORITY.pem()),
        ]);
    });
}

fn wait_at_every_stage() {
    let [plain, secure, root] = ["PLAIN", "SECURE", "ROOT"].map(|name| env::var(name).unwrap());
    let name_server = env::var("NAMES").unwrap();
    let resolver = move |_: &str| -> io::Result<_> {
        let mut stream = TcpStream::connect(&name_server)?;
        stream.write_all(b"GET /held HTTP/1.1\r\n\r\n")?;
        stream.read_exact(&mut [0])?;
        Ok(vec![loopback(1, 0).ip()])
    };
    let trust = moorline::tls::TlsConfig::builder().system_roots(false).add_roots_pem(root);
    let builder = builder().tls(trust.build().unwrap()).resolver(resolver);
    let client = Audited::new(builder.read_timeout(TIMEOUT).connect_timeout(TIMEOUT));

    let post = || client.post(format!("http://{plain}/held"));
    let answers = [(); 20].map(|()| post().header("x-process", std::process::id()).send());
    let handshake = client.get(secure).send();
    let lookup = client.get(format!("http://{}/", plain.replace("127.0.0.1", "db.test"))).send();
    assert_eq!(answers.map(text), ["/held"; 20]);
    assert_eq!([handshake, lookup].map(text), ["/"; 2]);
}

/// There are more answers than one poll reports, and the late ones come behind them all.
#[test]
fn answers_that_came_while_a_reactor_was_blocked_are_not_silence() {
    const COUNT: usize = 300;
    scenario(|| {
        let (gate, last) = (Gate::new(), Gate::new());
        let (server, late) = (Server::start(holding(&gate)), Server::start(holding(&last)));
        let secure = https().start(echo_target);
        let objecting = Server::start({
            let last = last.clone();
            move |mut peer| {
                peer.head()?;
                peer.wait_for(&last)?;
                peer.send(response(403, &[], ""))?;
                assert_eq!(peer.read(&mut [0])?, 0, "the body was sent all the same");
                Ok(())
            }
        });
        let builder = builder().io_threads(1).max_per_route(COUNT).max_total(2 * COUNT);
        let builder = builder.read_timeout(TIMEOUT).connect_timeout(TIMEOUT).drain_timeout(TIMEOUT);
        let client = Audited::new(builder);
        success(client.warm_up(server.url("/"), COUNT));
        let answers = [(); COUNT].map(|()| client.post(server.url("/held")).send());
        let drained = client.get(late.url("/held")).send();
        arrival(&late, "/held");
        drained.handle().unwrap().cancel();
        assert_eq!(failure(drained).kind(), ErrorKind::Cancelled);
        let expecting = client.put(objecting.url("/")).expect_continue().body("secret").send();
        arrival(&objecting, "/");

        let release = block_reactor(&client);
        let dialled = client.get(secure.url("/")).send();
        gate.open();
        outlast(TIMEOUT);
        last.open();
        outlast(TIMEOUT);
        release.open();

        assert_eq!(answers.map(text), ["/held"; COUNT]);
        assert_eq!(text(dialled), "/");
        assert_eq!(success(expecting).status(), 403);
        assert_eq!(client.route_stats(late.url("/")).unwrap().available, 1);
    });
}

#[test]
fn a_resume_that_came_while_a_reactor_was_blocked_is_no_stall() {
    static PAUSED: LazyLock<Gate> = LazyLock::new(Gate::new);
    scenario(|| {
        let server = Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(2, "a"))?;
            PAUSED.opens_within(PATIENCE);
            peer.more("b").and_then(|()| peer.wait_for_close())
        });
        let client = Audited::new(builder().io_threads(1).stall_timeout(TIMEOUT));
        let pause_once = || {
            let flow = if PAUSED.is_open() { Flow::Continue } else { Flow::Pause };
            PAUSED.open();
            flow
        };
        let (handle, report) = consume(client.get(server.url("/")), pause_once);
        PAUSED.wait();

        let release = block_reactor(&client);
        handle.resume();
        outlast(TIMEOUT + SHORT);
        release.open();
        report.get().unwrap();
    });
}
