//! Asks a proxy for a tunnel, with `CONNECT` (RFC 9110 9.3.6).

use std::io::{self, IoSlice};

use bytes::{Buf, Bytes};
use http::StatusCode;
use http::header::USER_AGENT;
use moorline_http1::encode::{self, BodyFraming};
use moorline_http1::{Decoder, Event, RequestKind, Scratch};
use moorline_reactor::{Input, ReadBuffer, Transport};

use super::{Progress, unfinished};
use crate::config::Config;
use crate::message::{Error, ErrorKind};
use crate::policy::route::Route;

pub(super) struct Tunnel {
    unsent: Bytes,
    decoder: Decoder,
}

impl Tunnel {
    /// Of the user's headers the proxy gets `User-Agent` only.
    pub(super) fn new(route: &Route, config: &Config) -> Self {
        let (mut out, authority) = (Vec::new(), route.host_and_port());
        encode::request_line(&mut out, "CONNECT", authority.as_bytes());
        encode::field(&mut out, "host", authority.as_bytes());
        if let Some(agent) = config.headers.fields().get(USER_AGENT) {
            encode::field(&mut out, "user-agent", agent.as_bytes());
        }
        if let Some(credentials) = route.tunnelling_proxy().and_then(|it| it.credentials.as_ref()) {
            encode::field(&mut out, "proxy-authorization", credentials.as_bytes());
        }
        encode::end_head(&mut out, BodyFraming::None);
        if config.title_case {
            encode::title_case(&mut out);
        }
        Self { unsent: out.into(), decoder: Decoder::new(RequestKind::Connect) }
    }

    /// `early` takes what follows the proxy's answer, if the origin may speak first.
    pub(super) fn advance(
        &mut self,
        transport: &mut Transport,
        buffer: &mut ReadBuffer,
        early: Option<&mut Vec<u8>>,
    ) -> Result<Progress, Error> {
        let dropped =
            |error| Error::from_io(ErrorKind::Proxy, "the proxy dropped the connection", error);
        while !self.unsent.is_empty() && transport.is_writable() {
            self.unsent.advance(transport.write(&[IoSlice::new(&self.unsent)]).map_err(dropped)?);
        }
        if !transport.is_readable() {
            return Ok(Progress::Wait);
        }
        let Input::Bytes(input) = transport.read(buffer).map_err(dropped)? else {
            return Err(dropped(io::ErrorKind::UnexpectedEof.into()));
        };
        Ok(if self.handle_input(input, early)? { Progress::Done } else { unfinished(transport) })
    }

    /// Returns whether the tunnel is open.
    fn handle_input(
        &mut self,
        mut input: &[u8],
        early: Option<&mut Vec<u8>>,
    ) -> Result<bool, Error> {
        let mut scratch = Scratch::default();
        loop {
            let (used, event) = self.decoder.decode(input, &mut scratch).map_err(|cause| {
                let message = format!("the proxy's answer to CONNECT is invalid: {cause}");
                Error::new(ErrorKind::Protocol, message).with_source(cause)
            })?;
            input = &input[used..];
            match event {
                Event::Interim(_) => {}
                Event::Head(head) if head.status / 100 != 2 => return Err(refused(head.status)),
                // In TLS the client speaks first, so these bytes are not the origin's.
                Event::Head(_)
                    if (!input.is_empty() && early.is_none()) || !self.unsent.is_empty() =>
                {
                    let message = "the proxy sent bytes of its own into the tunnel";
                    return Err(Error::new(ErrorKind::Protocol, message));
                }
                Event::Head(_) => {
                    if let Some(early) = early {
                        early.extend(input);
                    }
                    return Ok(true);
                }
                _ => return Ok(false),
            }
        }
    }
}

fn refused(status: u16) -> Error {
    let (kind, why) = match status {
        // tinyproxy answers a wrong password with 401.
        401 | 407 => (ErrorKind::ProxyAuth, "wants a valid user and password"),
        _ => (ErrorKind::Proxy, "refused the tunnel"),
    };
    let mut error = Error::new(kind, format!("the proxy {why}: status {status}"));
    // With a 5xx the proxy was willing, and as a rule could not reach the origin.
    if status < 500 {
        error = error.with_setting("proxy");
    }
    match StatusCode::from_u16(status) {
        Ok(status) => error.with_status(status),
        Err(_) => error,
    }
}
