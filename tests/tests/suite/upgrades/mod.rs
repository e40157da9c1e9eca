//! Upgrades and `CONNECT`. The servers speak HTTP/1.1, whatever the client would.

mod consumers;
mod endings;
mod handshakes;
mod routes;
mod streams;

use std::io::{self, Read, Write};

use moorline::{Client, RequestBuilder, Upgraded};
use moorline_tests::{AUTHORITY, KIB, PATIENCE, Peer, Protocol, Server, ServerBuilder, success};

const SWITCH: &str =
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n";

fn plain() -> ServerBuilder {
    Protocol::Http1.server()
}

fn plain_and_secure() -> [ServerBuilder; 2] {
    [plain(), plain().tls(AUTHORITY.server().tls())]
}

/// A server that agrees to each connection's first request, and then runs `talk`.
fn switching(
    server: ServerBuilder,
    talk: impl Fn(Peer) -> io::Result<()> + Send + Sync + 'static,
) -> Server {
    server.start(move |mut peer| {
        peer.request()?;
        peer.send(SWITCH)?;
        talk(peer)
    })
}

/// Sends back what comes, and closes in good order at its end.
fn echo(mut peer: Peer) -> io::Result<()> {
    let mut buffer = vec![0; 64 * KIB];
    while let length @ 1.. = peer.read(&mut buffer)? {
        peer.send(&buffer[..length])?;
    }
    peer.close()
}

fn ask(client: &Client, server: &Server) -> RequestBuilder {
    client.get(server.url("/")).header("upgrade", "echo")
}

/// The stream that `request` yields. A call on it that hangs fails the test.
#[track_caller]
fn open(request: RequestBuilder) -> Upgraded {
    let mut stream = success(request.send_upgrade()).switched().unwrap().into_body();
    stream.set_read_timeout(PATIENCE);
    stream.set_write_timeout(PATIENCE);
    stream
}

#[track_caller]
fn assert_echoes(stream: &mut Upgraded) {
    let mut answer = [0; 4];
    stream.write_all(b"ping").unwrap();
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"ping");
}

#[track_caller]
fn rest_of(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}
