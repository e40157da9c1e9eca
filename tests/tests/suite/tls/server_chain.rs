//! The origin's certificates, in a request's record.

use std::time::Duration;

use moorline::{ErrorKind, Flow, Info, ResponseExt, Retry};
use moorline_tests::{
    AUTHORITY, Fetch, Identity, Launch, Protocol, Refusing, Server, block_on, builder, client,
    consume, echo, eventually, failure, in_callback, last_request, ok, redirect_as_asked, response,
    success,
};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::version::{TLS12, TLS13};

fn chain(info: &Info) -> Option<Vec<CertificateDer<'static>>> {
    info.server_certificates.as_deref().map(<[_]>::to_vec)
}

fn only(identity: &Identity) -> Option<Vec<CertificateDer<'static>>> {
    Some(vec![identity.certificate()])
}

#[test]
fn every_way_to_wait_has_the_chain_and_it_outlives_the_client() {
    let identity = AUTHORITY.server();
    let server = Server::builder().tls(identity.tls()).replying(|_| ok("body"));
    let (client, url) = (client(), server.url("/"));
    let lease = block_on(client.lease(&url).acquire()).unwrap();
    let mut records = vec![
        client.get(&url).send().wait().unwrap().info().clone(),
        success(client.get(&url).send_streaming()).info().clone(),
        in_callback(client.get(&url), |outcome| outcome.unwrap().info().clone()).1.get(),
        consume(client.get(&url), || Flow::Continue).1.get().unwrap().info,
    ];
    records.extend((0..100).map(|_| lease.get(&url).succeed()));
    drop((lease, client, server));
    for record in records {
        assert_eq!(chain(&record), only(&identity));
    }
}

#[test]
fn a_resumed_session_has_the_whole_chain_in_order() {
    let intermediate = AUTHORITY.intermediate();
    let identity = intermediate.server().followed_by(&intermediate);
    let sent = vec![identity.certificate(), intermediate.identity().certificate()];
    for version in [&TLS12, &TLS13] {
        let server = Server::builder().tls(identity.tls_only(version)).replying(|_| ok(""));
        let client = client();
        for resumed in [false, true, true] {
            let record = client.get(server.url("/")).closing().succeed();
            assert_eq!(last_request(&server).tls.unwrap().resumed, resumed);
            assert_eq!(chain(&record).as_ref(), Some(&sent));
        }
    }
}

#[test]
fn after_a_redirect_the_chain_is_the_last_servers_or_none() {
    let identities = [AUTHORITY.server(), AUTHORITY.server()];
    let [first, second] = identities
        .each_ref()
        .map(|identity| Server::builder().tls(identity.tls()).replying(redirect_as_asked));
    let (plain, down, client) = (echo(), Refusing::new(), client());
    let by_first = |url| client.get(first.url(&format!("/302?{url}")));
    assert_eq!(chain(&by_first(second.url("/")).succeed()), only(&identities[1]));
    assert_eq!(chain(by_first(format!("https://{}/", down.address())).fail().info()), None);
    assert_eq!(chain(&client.get(plain.url("/")).succeed()), None);
}

#[test]
fn an_error_and_a_response_that_was_kept_for_a_retry_have_their_connections_chain() {
    let identity = AUTHORITY.server();
    let server =
        Server::builder().tls(identity.tls()).start(|mut peer| match &*peer.request()?.target {
            "/busy" => peer.send(response(503, &[("Retry-After", "50")], "").closing()),
            _ => peer.cut(),
        });
    let client = builder().retry(Retry::times(1)).launch();
    assert_eq!(chain(failure(client.post(server.url("/")).send()).info()), only(&identity));

    let pending = client.get(server.url("/busy")).send();
    eventually(|| client.stats().backing_off == 1);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(chain(success(pending).info()), only(&identity));
}

#[test]
fn a_replay_whose_handshake_fails_has_no_chain() {
    let (valid, expired) = (AUTHORITY.server().tls(), AUTHORITY.expired().tls());
    let configs = Mutex::new(vec![expired, valid]);
    let server = Protocol::Http1.server().start(move |mut peer| {
        let config = configs.lock().pop().unwrap();
        peer.start_tls(&config)?;
        peer.request().and_then(|_| peer.ok(""))?;
        peer.request().and_then(|_| peer.cut())
    });
    let client = Protocol::Http1.client().tls(AUTHORITY.trust()).launch();
    let url = format!("https://{}/", server.address());
    client.get(&url).fetch();
    let error = client.get(&url).fail();
    assert_eq!((error.kind(), chain(error.info())), (ErrorKind::Tls, None), "{error}");
}
