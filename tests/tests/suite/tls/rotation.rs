//! `set_tls` on a running client.

use std::io;

use moorline::tls::TlsConfig;
use moorline::{Client, CloseReason, ErrorKind, RequestBuilder};
use moorline_tests::{
    AUTHORITY, Audited, Authority, Fetch, Gate, Identity, Peer, Server, arrival, builder,
    echo_target, eventually, finish, gauges, holding, https, https_url, last_request, lease,
    success, trusting,
};
use rustls::version::{TLS12, TLS13};

struct Caller {
    identity: Identity,
    tls: TlsConfig,
}

fn caller(name: &str) -> Caller {
    let identity = AUTHORITY.client(name);
    let tls = trusting(&AUTHORITY).identity_pem(&identity.certificate_pem, &identity.key_pem);
    Caller { tls: tls.build().unwrap(), identity }
}

impl Caller {
    /// The targets of the requests that came with its certificate.
    fn seen_by(&self, server: &Server) -> Vec<String> {
        let own = Some(self.identity.certificate());
        let requests = server.requests().into_iter();
        let mine = requests.filter(|it| it.tls.as_ref().unwrap().client_certificate == own);
        mine.map(|request| request.target).collect()
    }
}

fn asking(handler: impl Fn(Peer) -> io::Result<()> + Send + Sync + 'static) -> Server {
    Server::builder().tls(AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY)).start(handler)
}

#[test]
fn a_request_in_flight_finishes_and_one_that_waits_gets_the_new_certificate_within_the_limit() {
    let (gate, old, new) = (Gate::new(), caller("old"), caller("new"));
    let server = asking(holding(&gate));
    let client = Audited::new(builder().tls(old.tls.clone()).route_limit(server.url("/"), 1));
    let mut requests = vec![client.get(server.url("/held")).send()];
    arrival(&server, "/held");
    requests.push(client.get(server.url("/queued")).send());

    client.set_tls(new.tls.clone());
    requests.push(client.get(server.url("/later")).send());
    assert_eq!(gauges(&client.stats()), [1, 0, 2, 0]);
    gate.open();
    finish(requests);
    assert_eq!(old.seen_by(&server), ["/held"]);
    assert_eq!(new.seen_by(&server), ["/queued", "/later"]);
}

#[test]
fn idle_connections_are_replaced_by_as_many() {
    let (server, old, new) = (asking(echo_target), caller("old"), caller("new"));
    let client = Audited::new(builder().tls(old.tls));
    success(client.warm_up(server.url("/"), 3));
    client.set_tls(new.tls.clone());
    assert_eq!(client.stats().counters.closes.get(CloseReason::TlsReplaced), 3);
    eventually(|| client.stats().available == 3 && server.open() == 3);
    client.get(server.url("/")).succeed();
    assert_eq!((new.seen_by(&server).len(), server.accepts()), (1, 6));
}

#[test]
fn a_handshake_that_is_under_way_serves_nobody() {
    let (begun, gate, old, new) = (Gate::new(), Gate::new(), caller("old"), caller("new"));
    let tls = AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY);
    let (hello, go) = (begun.clone(), gate.clone());
    let server = Server::start(move |mut peer| {
        peer.socket().peek(&mut [std::mem::MaybeUninit::uninit()])?;
        hello.open();
        peer.wait_for(&go)?;
        peer.start_tls(&tls)?;
        echo_target(peer)
    });
    let client = Audited::new(builder().tls(old.tls).max_per_route(1));
    let request = client.get(https_url(&server, "/")).send();
    begun.wait();
    client.set_tls(new.tls.clone());
    gate.open();
    success(request);
    assert_eq!(new.seen_by(&server), ["/"]);
}

#[test]
fn no_old_session_is_resumed_even_with_the_same_config_and_new_ones_are() {
    for version in [&TLS12, &TLS13] {
        let server = Server::builder().tls(AUTHORITY.server().tls_only(version)).start(echo_target);
        let tls = AUTHORITY.trust();
        let client = Audited::new(builder().tls(tls.clone()));
        let is_resumed = || {
            client.get(server.url("/")).closing().succeed();
            eventually(|| client.stats().connections == 0);
            last_request(&server).tls.unwrap().resumed
        };
        for _ in 0..2 {
            assert_eq!([is_resumed(), is_resumed()], [false, true]);
            client.set_tls(tls.clone());
        }
    }
}

#[test]
fn a_root_that_is_taken_away_is_not_trusted_and_one_that_is_added_is_at_once() {
    let (server, plain) = (https().start(echo_target), Server::start(echo_target));
    let client = Audited::new(builder());
    client.get(server.url("/")).succeed();
    client.get(plain.url("/")).succeed();
    client.set_tls(Authority::new().trust());
    for _ in 0..20 {
        assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::Tls);
    }
    client.set_tls(AUTHORITY.trust());
    client.get(server.url("/")).succeed();
    client.get(plain.url("/")).succeed();
    assert_eq!(plain.accepts(), 1);
}

#[test]
fn a_lease_keeps_its_connection_which_then_serves_nobody_else() {
    let (server, old, new) = (asking(echo_target), caller("old"), caller("new"));
    let client = Audited::new(builder().tls(old.tls.clone()).max_per_route(2));
    let naming = success(client.lease(server.url("/")).tls(old.tls.clone()).acquire());
    let leases = [lease(&client, &server), naming];
    client.set_tls(new.tls.clone());
    for lease in leases {
        lease.get(server.url("/commit")).succeed();
    }
    client.get(server.url("/later")).succeed();
    assert_eq!(old.seen_by(&server), ["/commit"; 2]);
    assert_eq!(new.seen_by(&server), ["/later"]);
}

#[test]
fn a_waiting_request_that_names_the_old_config_goes_with_that() {
    let (gate, old, new) = (Gate::new(), caller("old"), caller("new"));
    let server = asking(holding(&gate));
    let client = Audited::new(builder().tls(old.tls.clone()).max_per_route(1));
    let held = client.get(server.url("/held")).send();
    arrival(&server, "/held");
    let naming = client.get(server.url("/naming")).tls(old.tls.clone()).send();
    client.set_tls(new.tls);
    gate.open();
    finish(vec![held, naming]);
    assert_eq!(old.seen_by(&server), ["/held", "/naming"]);
}

#[test]
fn lanes_follow_the_client_until_they_have_an_identity_of_their_own() {
    let (server, [first, second, third, own]) =
        (asking(echo_target), ["1", "2", "3", "4"].map(caller));
    let settings = builder().tls(first.tls.clone()).lane("own", |lane| lane.tls(own.tls.clone()));
    let client = Audited::new(settings);
    let get = |client: &Client, path| -> RequestBuilder { client.get(server.url(path)) };
    let round = || {
        get(&client, "/client").succeed();
        get(&client.lane("plain"), "/plain").succeed();
        get(&client.lane("own"), "/own").succeed();
    };
    round();
    client.set_tls(second.tls.clone());
    round();
    client.lane("plain").set_tls(third.tls.clone());
    client.set_tls(first.tls.clone());
    round();

    assert_eq!(first.seen_by(&server), ["/client", "/plain", "/client"]);
    assert_eq!(second.seen_by(&server), ["/client", "/plain"]);
    assert_eq!(third.seen_by(&server), ["/plain"]);
    assert_eq!(own.seen_by(&server), ["/own"; 3]);
    assert_eq!(client.lane("own").stats().counters.dials, 1);
}
