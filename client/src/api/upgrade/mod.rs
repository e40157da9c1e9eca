//! Requests that take their connection out of HTTP.
//!
//! - `stream`, `read_half`, `write_half`: what the user holds after a switch;
//! - `recipients`: their other ends, on the reactor;
//! - `receipt`: how a writer learns what has become of its bytes.

#[cfg(feature = "futures-io")]
mod async_io;
mod read_half;
mod receipt;
mod recipients;
mod stream;
mod write_half;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Method, Response};

pub use self::read_half::ReadHalf;
use self::recipients::{DuplexFeeder, Upgrader};
pub use self::stream::Upgraded;
pub use self::write_half::WriteHalf;
use super::client::Client;
use super::pending::Pending;
use super::request::RequestBuilder;
use super::response::status_error;
use super::upload::Upload;
use crate::message::{Error, IntoUrl};
use crate::policy::upgrade;
use crate::recipient::Consumer;
use crate::request::Handle;

/// A server's answer to [`send_upgrade`](RequestBuilder::send_upgrade).
#[derive(Debug)]
pub enum Upgrade {
    /// A 101, or a 2xx to `CONNECT`. In place of a body it has the connection.
    Switched(Response<Upgraded>),
    /// Any other response, with its body. The connection is back in the pool, if it can be kept.
    Refused(Response<Bytes>),
}

impl Upgrade {
    /// The response that has the stream. A refusal becomes an error of kind
    /// [`ErrorKind::Status`](crate::ErrorKind::Status), even if its status is 200.
    pub fn switched(self) -> Result<Response<Upgraded>, Error> {
        match self {
            Self::Switched(response) => Ok(response),
            Self::Refused(response) => Err(status_error(&response, " and did not upgrade")),
        }
    }
}

/// Upgrades.
impl RequestBuilder {
    /// Sends the request now, and yields its connection as a stream if the server switches protocols.
    ///
    /// The request must have an `Upgrade` header, or be a [`CONNECT`](Client::connect). It gets
    /// `Connection: Upgrade`, goes in HTTP/1.1 whatever the client speaks, and is not hedged. Its
    /// timeouts hold until the switch.
    ///
    /// ```no_run
    /// use std::io::{Read, Write};
    ///
    /// # let client = moorline::Client::new()?;
    /// let request = client.get("https://example.com/echo").header("upgrade", "echo");
    /// let mut stream = request.send_upgrade().wait()?.switched()?.into_body();
    /// stream.write_all(b"ping")?;
    /// stream.read_exact(&mut [0; 4])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_upgrade(self) -> Pending<Upgrade> {
        Pending::start(|promise| {
            self.edit_with_options(upgrade::prepare).submit(Upgrader::new(promise))
        })
    }

    /// Sends the request as [`send_upgrade`](Self::send_upgrade) does, and hands what the server says
    /// to `consumer`, on a reactor and with no copy.
    ///
    /// The consumer's `head` tells a switch from a refusal by the status. After a switch, `outgoing`
    /// is sent as it is, and its end half-closes the connection. After a refusal none of it is sent.
    /// The consumer's `end` comes when both directions have ended.
    ///
    /// To write from the consumer, give it the sender of an [`Upload::channel`], and use
    /// [`try_send`](crate::UploadSender::try_send).
    pub fn send_upgrade_to(
        self,
        outgoing: impl Into<Upload>,
        consumer: impl Consumer,
    ) -> Result<Handle, Error> {
        let feeder = DuplexFeeder::new(outgoing.into().0, consumer);
        self.edit_with_options(upgrade::prepare).submit(feeder)
    }
}

impl Client {
    /// Starts a `CONNECT` request, which asks the server at `url` for a tunnel to `target`, a
    /// `host:port`. Send it with [`send_upgrade`](RequestBuilder::send_upgrade).
    ///
    /// A user and password in `url` are sent as `Proxy-Authorization`.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let request = client.connect("https://gateway.example.com", "db.internal:5432");
    /// let stream = request.send_upgrade().wait()?.switched()?.into_body();
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn connect(&self, url: impl IntoUrl, target: &str) -> RequestBuilder {
        self.request(Method::CONNECT, url).edit_with_options(|message, options| {
            // A proxy that read the request would take it, and its login, for its own.
            options.routing_mut().needs_tunnel = true;
            if let Some(credentials) = message.url.take_credentials() {
                message.headers.set(PROXY_AUTHORIZATION, credentials)?;
            }
            message.headers.set(HOST, upgrade::host_for(target)?)
        })
    }
}
