//! SOCKS4 and SOCKS4a proxies.

use std::io;
use std::net::IpAddr;

use moorline::{Delivery, ErrorKind, Phase, Retry, SocksError};
use moorline_tests::{
    AUTHORITY, Fetch, Launch, Peer, Server, builder, client, ip, ms, ok, scenario, verdict,
};

use super::socks::{answering, read, socks};

fn read_text(peer: &mut Peer) -> io::Result<String> {
    let mut text = String::new();
    while let [byte @ 1..=u8::MAX] = read(peer)? {
        text.push(byte.into());
    }
    Ok(text)
}

/// A proxy that plays the origin too, and answers with `user@host:port`, where a name is in quotes. It
/// rejects 127.0.0.2.
fn reporting() -> Server {
    let tls = AUTHORITY.server_named(&["other.test"]).tls();
    Server::start(move |mut peer| {
        assert_eq!(read(&mut peer)?, [4, 1]);
        let (port, address) = (u16::from_be_bytes(read(&mut peer)?), read::<4>(&mut peer)?);
        let user = read_text(&mut peer)?;
        let host = match address {
            [127, 0, 0, 2] => return peer.send([0, 91, 0, 0, 0, 0, 0, 0]),
            [0, 0, 0, 1..=u8::MAX] => format!("'{}'", read_text(&mut peer)?),
            _ => IpAddr::from(address).to_string(),
        };
        peer.drip([0, 90, 1, 2, 3, 4, 5, 6], ms(1))?;
        if port == 443 {
            peer.start_tls(&tls)?;
        }
        peer.serve(|_| ok(format!("{user}@{host}:{port}")))
    })
}

#[test]
fn socks4a_sends_the_name_and_the_user_and_never_the_password() {
    scenario(|| {
        let proxy = reporting();
        let settings = socks("socks4a", proxy.address()).basic_auth("me", "hunter2").unwrap();
        let client = builder().proxy(settings).launch();
        for _ in 0..2 {
            for (url, asked) in [
                ("http://origin.test/", "me@'origin.test':80"),
                ("https://other.test/", "me@'other.test':443"),
                ("http://127.0.0.9:81/", "me@127.0.0.9:81"),
                ("http://[::1]/", "me@'::1':80"),
                ("http://0.0.0.7/", "me@'0.0.0.7':80"),
            ] {
                assert_eq!(client.get(url).fetch().body(), asked);
            }
        }
        assert_eq!(proxy.accepts(), 5);
    });
}

#[test]
fn socks4_asks_for_each_ipv4_address_in_turn() {
    let (proxy, ipv6) = (reporting(), "::1".parse().unwrap());
    let settings =
        builder().resolve("other.test", [ipv6, ip(2), ip(4)]).resolve("six.test", [ipv6]);
    let client = settings.proxy(socks("socks4", proxy.address())).launch();
    assert_eq!(client.get("https://other.test/").fetch().body(), "@127.0.0.4:443");
    for url in ["http://six.test/", "http://[::1]/"] {
        let error = client.get(url).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Proxy, Delivery::NotSent));
        assert!(error.to_string().contains("only IPv6"), "{error}");
    }
    assert_eq!(proxy.accepts(), 2);
}

#[test]
fn each_refusal_has_its_error_and_only_a_rejection_is_retried() {
    for (answer, kind, cause, tries) in [
        (&[0, 91][..], ErrorKind::Proxy, SocksError::Rejected, 2),
        (&[0, 92], ErrorKind::ProxyAuth, SocksError::IdentFailed, 1),
        (&[0, 93], ErrorKind::ProxyAuth, SocksError::IdentFailed, 1),
        (&[0, 94], ErrorKind::Proxy, SocksError::Other(94), 1),
        (&[5, 0xff], ErrorKind::Protocol, SocksError::NotSocks, 1),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", ErrorKind::Protocol, SocksError::NotSocks, 1),
    ] {
        let (proxy, client) = (answering(&[answer]), builder().retry(Retry::times(1)).launch());
        let error =
            client.get("http://other.test/").proxy(socks("socks4a", proxy.address())).fail();
        assert_eq!(verdict(&error), (kind, Phase::Tunnel, Delivery::NotSent), "{error}");
        assert_eq!((error.socks_error(), proxy.accepts()), (Some(cause), tries), "{error}");
    }
}

#[test]
fn a_proxy_that_hangs_up_may_be_of_another_kind() {
    let proxy = answering(&[&[0, 90, 0]]);
    let error = client().get("http://other.test/").proxy(socks("socks4a", proxy.address())).fail();
    assert_eq!(verdict(&error), (ErrorKind::Proxy, Phase::Tunnel, Delivery::NotSent));
    assert!(error.to_string().contains("may not speak SOCKS4"), "{error}");
}
