//! What the end-to-end tests stand on: clients, servers to talk to, and ways to wait for them.
//!
//! The servers use std threads and blocking sockets on loopback, so that they share no code and no
//! fault with the client under test. Set-up that fails panics, and so does a wait that outlasts
//! [`PATIENCE`].
//!
//! | Need | Use |
//! |---|---|
//! | A client | [`client()`], or [`builder`] and [`Launch`] |
//! | What clients and servers speak | [`Protocol`] |
//! | Who turns the reactors | [`Mode`] |
//! | A ready server | [`echo`], [`Backend`], [`holding`], [`proxy`] |
//! | A keep-alive server in one line | [`Server::replying`] with [`ok`] or [`response`] |
//! | A response in parts | [`beginning`], [`in_pieces`], [`Peer::more`] |
//! | A server that misbehaves | [`Server::start`] with a closure over a [`Peer`] |
//! | A server of many HTTP/2 streams at once | [`Multiplexer`], [`Peer::feed`] |
//! | TLS, another address, a Unix socket | [`Server::builder`], [`Authority`] |
//! | An address that never answers, or refuses | [`BlackHole`], [`Refusing`] |
//! | Waiting | [`block_on`], [`Gate`], [`eventually`] |
//! | Real time passing | [`outlast`], [`wait_for_timer`], [`dawdle`], [`Peer::delay`] |
//! | A request's result | [`Fetch`], [`success`], [`text`], [`failure`] |
//! | Work on a reactor | [`in_callback`], [`consume`], [`block_reactor`] |
//! | The state of the pool | [`gauges`], [`closes`], [`settled`] |
//! | A body | [`noise`], [`Frames`], [`ReadWith`] |
//! | A check for leaks | [`scenario`], [`Audited`] |
//! | Process-wide state | [`child`], [`process`], [`logs`] |
//! | A real server | [`Nginx`], [`apache`], [`Daemon`] |
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::TcpStream;
//!
//! use moorline_tests::Server;
//!
//! let server = Server::start(|mut peer| {
//!     peer.request()?;
//!     peer.send("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\ncut")
//! });
//!
//! let mut stream = TcpStream::connect(server.address())?;
//! stream.write_all(b"GET /page HTTP/1.1\r\n\r\n")?;
//! let mut answer = String::new();
//! stream.read_to_string(&mut answer)?;
//!
//! assert!(answer.ends_with("cut"));
//! assert_eq!(server.targets(), ["/page"]);
//! # std::io::Result::Ok(())
//! ```

mod address;
mod bodies;
mod certificates;
pub mod child;
mod client;
mod daemon;
pub mod logs;
#[cfg(doctest)]
mod manual;
mod mode;
pub mod process;
mod protocol;
mod scenario;
mod server;
mod time;
mod wait;

pub use address::{BlackHole, Refusing, ip, loopback};
pub use bodies::{Frames, KIB, MIB, PollWith, ReadWith, assert_same, data, large_body, noise};
pub use certificates::{Authority, Identity};
pub use client::callbacks::{Report, block_reactor, catch_up, consume, in_callback, thread_name};
pub use client::pool::{at_rest, closes, gauges, lease, settled};
pub use client::results::{
    Fetch, Outcome, cause, connection_of, failure, finish, read_all, success, text, verdict,
};
pub use client::settings::{
    AUTHORITY, audited, builder, builder_with_environment, builder_with_system_resolver, client,
    dialing_after, slow_to_dial, trusting,
};
pub use daemon::apache::apache;
pub use daemon::nginx::Nginx;
pub use daemon::{Daemon, Scratch};
pub use mode::{Launch, Mode};
pub use protocol::Protocol;
pub use scenario::{Audited, scenario};
pub use server::backend::Backend;
pub use server::http2::{Inflow, Multiplexer, Part};
pub use server::message::{Request, Session};
pub use server::peer::Peer;
pub use server::reply::{Answer, Reply, beginning, in_pieces, ok, response};
pub use server::stock::{
    CHUNKED, arrival, echo, echo_target, holding, holding_for_ever, holding_handshakes,
    http_and_https, https, https_url, last_login, last_request, metered, proxy, redirect,
    redirect_as_asked, secure_echo,
};
pub use server::{Server, ServerBuilder};
pub use time::{ROOMY, SHORT, assert_no_busy_loop, dawdle, outlast, wait_for_timer};
pub use wait::{Gate, PATIENCE, Progress, background, block_on, block_on_within, eventually, ms};
