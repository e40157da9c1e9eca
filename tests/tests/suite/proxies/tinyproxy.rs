//! Requests through a real proxy.

use std::io::Cursor;
use std::net::SocketAddr;

use moorline::{ErrorKind, Proxy, ResponseExt, Upload};
use moorline_tests::{
    Daemon, Fetch, Launch, MIB, Scratch, Server, assert_same, builder, client, last_request, noise,
    secure_echo,
};

/// A tinyproxy that wants `user:pass`, and opens tunnels to the port of `origin` only.
fn tinyproxy(origin: &Server) -> (Daemon, SocketAddr) {
    let mut scratch = Scratch::new();
    let address = scratch.reserve();
    let (port, tunnel_port) = (address.port(), origin.port());
    let settings = format!(
        "Listen 127.0.0.1\nPort {port}\nAllow 127.0.0.1\nTimeout 30\nMaxClients 16\n\
         BasicAuth user pass\nConnectPort {tunnel_port}\n"
    );
    scratch.write("tinyproxy.conf", settings);
    (Daemon::start(scratch, "tinyproxy", &["-d", "-c", "tinyproxy.conf"]), address)
}

fn logged_in(address: SocketAddr) -> Proxy {
    Proxy::all(&format!("http://user:pass@{address}")).unwrap()
}

#[test]
#[ignore = "needs tinyproxy"]
fn one_tunnel_carries_many_requests() {
    let origin = secure_echo();
    let (_daemon, address) = tinyproxy(&origin);
    let client = builder().proxy(logged_in(address)).launch();
    for length in [0, 10, MIB] {
        let upload = Upload::from_reader(Cursor::new(noise(length)), None);
        let response = client.put(origin.url("/")).body(upload).fetch();
        assert_same(response.body(), &noise(length));
        assert_eq!(response.info().peer, Some(address));
        assert_eq!(last_request(&origin).header("proxy-authorization"), None);
    }
    assert_eq!(origin.accepts(), 1);
}

#[test]
#[ignore = "needs tinyproxy"]
fn its_refusals_are_told_apart() {
    let (origin, forbidden) = (secure_echo(), secure_echo());
    let (_daemon, address) = tinyproxy(&origin);
    let (client, anonymous) = (client(), Proxy::all(&address.to_string()).unwrap());

    // To a wrong password tinyproxy answers 401, and to none 407.
    for proxy in [anonymous.clone(), anonymous.basic_auth("user", "wrong").unwrap()] {
        let error = client.get(origin.url("/")).proxy(proxy).fail();
        assert_eq!(error.kind(), ErrorKind::ProxyAuth, "{error}");
    }
    let error = client.get(forbidden.url("/")).proxy(logged_in(address)).fail();
    assert_eq!((error.kind(), error.status().map(u16::from)), (ErrorKind::Proxy, Some(403)));
    assert_eq!(origin.accepts() + forbidden.accepts(), 0);
}

mod http1 {
    use super::*;

    #[test]
    #[ignore = "needs tinyproxy"]
    fn plain_requests_are_forwarded() {
        // tinyproxy asks the origin to close, and until then relays whatever follows unread.
        let origin =
            Server::start(|mut peer| peer.request().and_then(|request| peer.ok(request.body)));
        let (_daemon, address) = tinyproxy(&origin);
        let client = builder().proxy(logged_in(address)).launch();
        for length in [0, 10, MIB] {
            let response = client.put(origin.url("/a b?q=1")).body(noise(length)).fetch();
            assert_same(response.body(), &noise(length));
            let request = last_request(&origin);
            assert_eq!(request.target, "/a%20b?q=1");
            assert!(request.header("via").unwrap().contains("tinyproxy"));
            assert_eq!(request.header("proxy-authorization"), None);
        }
    }
}
