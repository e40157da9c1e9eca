//! Upgraded streams and their half-close, through real proxies.

use std::io::{ErrorKind, Read, Write};

use moorline::Proxy;
use moorline_tests::{
    AUTHORITY, Daemon, MIB, PATIENCE, Protocol, Server, assert_same, client, noise, success,
};

use super::https::apache_proxy;

const LENGTH: usize = 4 * MIB;

/// A server that switches, and sends back `LENGTH` bytes. With TLS it first waits for our end.
fn reflecting(has_tls: bool) -> Server {
    let server = Protocol::Http1.server();
    let server = if has_tls { server.tls(AUTHORITY.server().tls()) } else { server };
    server.start(move |mut peer| {
        peer.request()?;
        peer.send("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")?;
        let mut bytes = vec![0; LENGTH];
        peer.read_exact(&mut bytes)?;
        if has_tls {
            assert_eq!(peer.read(&mut [0])?, 0);
        }
        peer.send(bytes)?;
        peer.close()
    })
}

/// A stream crosses the proxy for either scheme, and under TLS so does its half-close. `start` gives
/// a running proxy for an origin, and the settings for it.
fn assert_carries_streams(
    plain_end: Result<usize, ErrorKind>,
    start: impl Fn(&Server) -> (Daemon, Proxy),
) {
    for has_tls in [false, true] {
        let origin = reflecting(has_tls);
        let (_running, proxy) = start(&origin);
        let request = client().get(origin.url("/")).proxy(proxy).header("upgrade", "echo");
        let mut stream = success(request.send_upgrade()).switched().unwrap().into_body();
        stream.set_read_timeout(PATIENCE);
        stream.set_write_timeout(PATIENCE);
        stream.write_all(&noise(LENGTH)).unwrap();
        if has_tls {
            stream.finish();
        }
        let mut answer = vec![0; LENGTH];
        stream.read_exact(&mut answer).unwrap();
        assert_same(&answer, &noise(LENGTH));
        let end = stream.read(&mut [0]).map_err(|error| error.kind());
        assert_eq!(end, if has_tls { Ok(0) } else { plain_end });
    }
}

#[test]
#[ignore = "needs Apache httpd"]
fn a_stream_crosses_apache() {
    // Apache passes the origin's end on as a bare FIN, which anyone on the way could forge.
    assert_carries_streams(Err(ErrorKind::UnexpectedEof), |origin| {
        let (daemon, address) = apache_proxy(origin);
        (daemon, Proxy::all(&format!("https://{address}")).unwrap())
    });
}

#[cfg(feature = "socks")]
#[test]
#[ignore = "needs microsocks"]
fn a_stream_crosses_microsocks() {
    use super::socks::{microsocks, socks};

    assert_carries_streams(Ok(0), |_| {
        let (daemon, address) = microsocks();
        (daemon, socks("socks5h", address).basic_auth("user", "pass").unwrap())
    });
}
