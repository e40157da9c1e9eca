//! The servers that many tests need.

use std::io;

use bytes::Bytes;

use crate::{
    AUTHORITY, Gate, KIB, Peer, Progress, Reply, Request, Server, ServerBuilder, beginning,
    eventually, ok, response,
};

/// Settings for a server that [`builder`](crate::builder)'s clients trust.
pub fn https() -> ServerBuilder {
    Server::builder().tls(AUTHORITY.server().tls())
}

/// Settings for a plain server, and for a trusted one.
pub fn http_and_https() -> [ServerBuilder; 2] {
    [Server::builder(), https()]
}

/// Answers each request with its own body.
pub fn echo() -> Server {
    Server::replying(|request| ok(&request.body))
}

/// Like [`echo`], under TLS.
pub fn secure_echo() -> Server {
    https().replying(|request| ok(&request.body))
}

/// Answers each request with its target.
pub fn echo_target(peer: Peer) -> io::Result<()> {
    peer.serve(|request| ok(&request.target))
}

/// Like [`echo_target`], but a target that starts with `/held` is answered only once `gate` is open.
pub fn holding(gate: &Gate) -> impl Fn(Peer) -> io::Result<()> + use<> {
    let gate = gate.clone();
    move |mut peer| loop {
        let request = peer.request()?;
        if request.target.starts_with("/held") {
            peer.wait_for(&gate)?;
        }
        peer.ok(&request.target)?;
    }
}

/// A server that never answers `/held`.
pub fn holding_for_ever() -> Server {
    Server::start(holding(&Gate::new()))
}

/// A server that begins each TLS handshake only once `gate` is open, and then echoes.
pub fn holding_handshakes(gate: &Gate) -> Server {
    let (gate, config) = (gate.clone(), AUTHORITY.server().tls());
    Server::start(move |mut peer| {
        peer.wait_for(&gate)?;
        peer.start_tls(&config)?;
        echo_target(peer)
    })
}

/// Answers `/STATUS?LOCATION` with that redirect, and anything else with `arrived`.
pub fn redirect_as_asked(request: &Request) -> Reply {
    let asked = request.target.split_once('?');
    match asked.and_then(|(path, to)| Some((path.rsplit('/').next()?.parse().ok()?, to))) {
        Some((status, location)) => redirect(status, location),
        None => ok("arrived"),
    }
}

/// A redirect to `location`.
pub fn redirect(status: u16, location: &str) -> Reply {
    response(status, &[("Location", location)], "moved")
}

/// A proxy that plays the origin too, inside tunnels as well, so its record has both views.
pub fn proxy() -> Server {
    let tls = AUTHORITY.server_named(&["origin.test", "other.test", "::1"]).tls();
    Server::start(move |mut peer| {
        loop {
            let request = peer.request()?;
            if request.method == "CONNECT" {
                peer.send("HTTP/1.1 200 Connection established\r\n\r\n")?;
                if peer.is_tls_next()? {
                    peer.start_tls(&tls)?;
                }
            } else {
                peer.send(redirect_as_asked(&request))?;
            }
        }
    })
}

/// A server that sends `body` through a small socket buffer, and the count of what it got rid of.
pub fn metered(server: ServerBuilder, body: Bytes) -> (Server, Progress) {
    let sent = Progress::default();
    let count = sent.clone();
    let server = server.start(move |mut peer| {
        peer.socket().set_send_buffer_size(64 * KIB)?;
        loop {
            peer.request()?;
            peer.send(beginning(body.len(), ""))?;
            for piece in body.chunks(16 * KIB) {
                peer.more(piece)?;
                count.add(piece.len());
            }
        }
    });
    (server, sent)
}

/// The `Proxy-Authorization` of the last request for [`proxy`] itself, and not through a tunnel.
#[track_caller]
pub fn last_login(proxy: &Server) -> String {
    let requests = proxy.requests();
    let to_proxy = requests.iter().rfind(|request| !request.target.starts_with('/'));
    to_proxy.and_then(|request| request.header("proxy-authorization")).expect("a login").to_owned()
}

/// The URL for a server that starts TLS by itself, or pretends to.
pub fn https_url(server: &Server, path: &str) -> String {
    format!("https://{}{path}", server.address())
}

/// Waits until `server` has seen a request for `target`.
#[track_caller]
pub fn arrival(server: &Server, target: &str) {
    eventually(|| server.targets().iter().any(|seen| seen == target));
}

/// The request that `server` read last.
#[track_caller]
pub fn last_request(server: &Server) -> Request {
    server.requests().pop().expect("a request")
}

/// The head of an HTTP/1 response in chunks.
pub const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
