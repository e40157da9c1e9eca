//! An upgrade goes the way of any request, and in HTTP/1.1.

use http::{Method, Version};
use moorline::Proxy;
use moorline_tests::{Launch, MIB, Scratch, assert_same, builder, client, last_request, noise};

use super::*;
use crate::proxies::https::trusted_proxy;

#[test]
fn an_origin_that_prefers_http2_is_asked_in_http1() {
    let mut tls = rustls::ServerConfig::clone(&AUTHORITY.server().tls());
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let server = switching(plain().tls(tls.into()), |mut peer| {
        assert_ne!(peer.tls().alpn_protocol(), Some(&b"h2"[..]));
        echo(peer)
    });
    let client = Client::builder().tls(AUTHORITY.trust()).proxy(Proxy::none()).launch();
    assert_echoes(&mut open(ask(&client, &server)));
}

/// A proxy that opens a tunnel, and then plays a server which agrees to what it is asked.
fn tunnelling_proxy() -> (Server, Client) {
    let tls = AUTHORITY.server_named(&["origin.test"]).tls();
    let proxy = plain().start(move |mut peer| {
        let tunnel = peer.request()?;
        peer.send("HTTP/1.1 200 OK\r\n\r\n")?;
        if tunnel.target.ends_with(":443") {
            peer.start_tls(&tls)?;
        }
        let is_connect = peer.request()?.method == "CONNECT";
        peer.send(if is_connect { "HTTP/1.1 200 OK\r\n\r\n" } else { SWITCH })?;
        echo(peer)
    });
    let settings = Proxy::all(&format!("http://user:pass@{}", proxy.address())).unwrap();
    (proxy, builder().proxy(settings).launch())
}

#[test]
fn an_upgrade_goes_through_a_proxy_in_a_tunnel() {
    for (scheme, tunnel) in [("ws", "origin.test:80"), ("wss", "origin.test:443")] {
        let (proxy, client) = tunnelling_proxy();
        let request = client.get(format!("{scheme}://origin.test/feed")).header("upgrade", "echo");
        assert_echoes(&mut open(request));
        assert_eq!(proxy.targets(), [tunnel, "/feed"]);
        assert_eq!(last_request(&proxy).header("proxy-authorization"), None);
    }
}

#[test]
fn a_connect_reaches_its_server_through_a_proxy_and_each_gets_its_own_login() {
    let (proxy, client) = tunnelling_proxy();
    assert_echoes(&mut open(client.connect("http://a:b@origin.test", "db.test:5432")));
    let requests = proxy.requests();
    let seen = requests.iter().map(|it| (&*it.target, it.header("proxy-authorization").unwrap()));
    assert_eq!(
        Vec::from_iter(seen),
        [("origin.test:80", "Basic dXNlcjpwYXNz"), ("db.test:5432", "Basic YTpi")]
    );
}

#[test]
fn a_connect_by_an_ordinary_call_keeps_its_login_from_the_proxy_too() {
    let (proxy, client) = tunnelling_proxy();
    success(
        client.connect("http://a:b@origin.test", "db.test:5432").version(Version::HTTP_11).send(),
    );
    assert_eq!(proxy.targets(), ["origin.test:80", "db.test:5432"]);
}

#[test]
fn a_relayed_connect_is_for_the_proxy_although_it_has_a_host_header() {
    let (proxy, client) = tunnelling_proxy();
    let request = client.request(Method::CONNECT, "http://db.test:5432");
    let mut stream = open(request.header("host", "db.test:5432"));
    stream.write_all(b"GET /first HTTP/1.1\r\nHost: db.test\r\n\r\n").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    assert_eq!(proxy.targets(), ["db.test:5432", "/first"]);
}

#[test]
fn a_half_close_reaches_the_origin_through_two_layers_of_tls() {
    let server = switching(plain().tls(AUTHORITY.server().tls()), |mut peer| {
        let all = rest_of(&mut peer);
        peer.send(all)?;
        peer.close()
    });
    let proxy = trusted_proxy();
    let mut stream = open(ask(&client(), &server).proxy(Proxy::all(&proxy.url("")).unwrap()));
    stream.write_all(&noise(2 * MIB)).unwrap();
    stream.finish();
    assert_same(&rest_of(&mut stream), &noise(2 * MIB));
}

#[test]
fn an_upgrade_works_over_a_unix_socket() {
    let scratch = Scratch::new();
    let path = scratch.path().join("socket");
    let _server = switching(plain().unix(&path), echo);
    let request = client().post("http://docker/attach").header("upgrade", "echo");
    assert_echoes(&mut open(request.unix_socket(path)));
}

#[cfg(feature = "testing")]
#[test]
fn a_mock_plays_its_reply_as_the_stream_and_records_what_is_written() {
    use moorline::testing::{Mock, Reply};

    let mock = Mock::new();
    mock.expect("GET", "/", Reply::new(101).body("hello"));
    let client = builder().mock(&mock).launch();
    let mut stream = open(client.get("wss://shop.test/").header("upgrade", "echo"));
    assert_eq!(rest_of(&mut stream), b"hello");
    stream.write_all(b"bye").unwrap();
    drop(stream);
    client.shutdown(PATIENCE).unwrap();
    assert_eq!(mock.requests()[0].body, "bye");
}
