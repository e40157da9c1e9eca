//! A server that each request steers by its path.

use std::io;
use std::ops::Deref;

use bytes::Bytes;
use http::Response;
use moorline::{Client, Pending};

use crate::{Gate, Peer, Server, ServerBuilder, eventually, loopback, ms, ok, response};

/// Answers each request with its own target.
///
/// | Path | And also |
/// |---|---|
/// | `/hold` | not before [`release`](Self::release) |
/// | `/after/N` | only after N milliseconds |
/// | `/close` | and asks the client to close |
/// | `/keep/TERMS` | with `Keep-Alive: TERMS` |
/// | `/last` | then closes without notice |
/// | `/stale` | closes instead, if the connection has served before |
/// | `/cut` | closes instead |
#[derive(Debug)]
pub struct Backend {
    server: Server,
    gate: Gate,
}

impl Backend {
    /// A backend on a free port of 127.0.0.1.
    pub fn start() -> Self {
        Self::with(Server::builder())
    }

    /// A backend at `127.0.0.{host}:{port}`.
    pub fn at(host: u8, port: u16) -> Self {
        Self::with(Server::builder().at(loopback(host, port)))
    }

    fn with(builder: ServerBuilder) -> Self {
        let gate = Gate::new();
        let shared = gate.clone();
        Self { server: builder.start(move |peer| serve(peer, &shared)), gate }
    }

    /// Answers every request for `/hold`, now and from now on.
    pub fn release(&self) {
        self.gate.open();
    }

    /// Sends `count` requests that will wait for [`release`](Self::release).
    pub fn hold(&self, client: &Client, count: usize) -> Vec<Pending<Response<Bytes>>> {
        (0..count).map(|_| client.get(self.url("/hold")).send()).collect()
    }

    /// Waits until exactly `count` requests have arrived.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        eventually(|| self.requests().len() == count);
    }
}

impl Deref for Backend {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

fn serve(mut peer: Peer, gate: &Gate) -> io::Result<()> {
    loop {
        let request = peer.request()?;
        let target = request.target.as_str();
        let mut answer = ok(target);
        match target[1..].split_once('/').unwrap_or((&target[1..], "")) {
            ("hold", _) => peer.wait_for(gate)?,
            ("after", time) => peer.delay(ms(time.parse().expect("milliseconds")))?,
            ("close", _) => answer = answer.closing(),
            ("keep", terms) => answer = response(200, &[("Keep-Alive", terms)], target),
            ("last", _) => return peer.send(answer),
            ("stale", _) if request.earlier > 0 => return Ok(()),
            ("cut", _) => return Ok(()),
            _ => {}
        }
        peer.send(answer)?;
    }
}
