//! The part of a dial that runs on the IO reactor: a proxy's tunnel, and the TLS handshake.

use std::io::{self, IoSlice};
use std::time::Instant;

use bytes::{Buf, Bytes};
use http::StatusCode;
use moorline_http1::{Decoder, Event, RequestKind, Scratch};
use moorline_pool::ConnectionId;
use moorline_reactor::{Deadline, Input, Outcome, ReadBuffer, Transport};

use super::Engine;
use super::exchange::Step;
use super::verdicts::Verdict;
use super::worker::Worker;
use crate::message::{Error, ErrorKind, Phase, handshake_error};
use crate::policy::request_head;
use crate::policy::route::{Route, Security};

pub(super) struct Opening {
    id: ConnectionId,
    stage: Stage,
    deadline: Deadline,
}

enum Stage {
    Tunnel {
        unsent: Bytes,
        decoder: Decoder,
    },
    /// The origin is at the other end of the socket.
    Connected,
    Handshake {
        since: Instant,
    },
    /// The server has yet to judge our certificate. Silence until `consent_at` is a yes.
    Verdict {
        consent_at: Instant,
    },
}

impl Opening {
    pub(super) fn new(
        engine: &Engine,
        id: ConnectionId,
        route: &Route,
        deadline: Deadline,
    ) -> Self {
        let stage = route.tunnelling_proxy().map_or(Stage::Connected, |proxy| {
            engine.dials.mark(id, Phase::Tunnel, Instant::now());
            let unsent = request_head::tunnel(route, proxy, &engine.default_headers).into();
            Stage::Tunnel { unsent, decoder: Decoder::new(RequestKind::Connect) }
        });
        Self { id, stage, deadline }
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        match self.stage {
            Stage::Verdict { consent_at } => Some(consent_at),
            _ => self.deadline.end(),
        }
    }

    pub(super) fn has_timed_out(&self, now: Instant) -> bool {
        !matches!(self.stage, Stage::Verdict { .. }) && self.deadline.has_passed(now)
    }

    /// What a failure at this stage says of the address. `None` if no other would do better.
    pub(super) fn judge(&self, route: &Route, error: &Error) -> Option<Outcome> {
        use ErrorKind::{OutOfResources, Panicked, Shutdown};
        if matches!(error.kind(), OutOfResources | Panicked | Shutdown) {
            return None;
        }
        match (&self.stage, error.status().map(|status| status.as_u16())) {
            // Proxies say this both of their own trouble and of the origin's.
            (Stage::Tunnel { .. }, Some(500 | 503)) => Some(Outcome::FailedBeyond),
            // The proxy works, and has given its answer.
            (Stage::Tunnel { .. }, Some(_)) => None,
            (Stage::Tunnel { .. }, None) => Some(Outcome::AddressFailed),
            (Stage::Connected, _) => None,
            _ if route.tunnelling_proxy().is_some() => Some(Outcome::FailedBeyond),
            _ => Some(Outcome::AddressFailed),
        }
    }

    pub(super) fn advance(
        &mut self,
        worker: &mut Worker,
        route: &Route,
        transport: &mut Transport,
        buffer: &mut ReadBuffer,
    ) -> Result<Step, Error> {
        self.deadline.allow_for_delay(Instant::now());
        if let Stage::Tunnel { unsent, decoder } = &mut self.stage {
            if !open_tunnel(unsent, decoder, transport, buffer, &mut worker.tools.scratch)? {
                return Ok(if transport.is_readable() { Step::Yield } else { Step::Wait });
            }
            self.stage = Stage::Connected;
        }
        if route.security == Security::Plain {
            return Ok(Step::Done);
        }
        if !matches!(self.stage, Stage::Verdict { .. }) {
            let Some(left) = worker.handshakes_left.checked_sub(1) else { return Ok(Step::Yield) };
            worker.handshakes_left = left;
        }

        let failed = handshake_error;
        if let (Stage::Connected, Some(tls)) = (&self.stage, route.tls(&worker.engine.config)) {
            let since = Instant::now();
            worker.engine.dials.mark(self.id, Phase::Tls, since);
            let (config, alpn) = tls?.for_handshake();
            transport.start_tls(config, route.host(), alpn).map_err(failed)?;
            self.stage = Stage::Handshake { since };
        }
        // Reading comes first: an alert says more than the write error that follows it.
        if transport.is_readable() {
            match transport.read(buffer).map_err(failed)? {
                Input::Bytes([]) => {}
                Input::Bytes(_) => {
                    return Err(Error::new(
                        ErrorKind::Protocol,
                        "the server spoke before it was asked",
                    ));
                }
                Input::End => return Err(failed(io::ErrorKind::UnexpectedEof.into())),
            }
        }
        transport.flush().map_err(failed)?;
        if !transport.is_handshaking() && self.is_accepted(&worker.engine, route, transport) {
            return Ok(Step::Done);
        }
        Ok(if transport.is_readable() { Step::Yield } else { Step::Wait })
    }

    /// After the handshake: whether the server has, as far as can be known, accepted us.
    fn is_accepted(&mut self, engine: &Engine, route: &Route, transport: &Transport) -> bool {
        let now = Instant::now();
        let consent_at = match self.stage {
            Stage::Verdict { consent_at } => consent_at,
            Stage::Handshake { since } if transport.awaits_verdict() => {
                let end = now + engine.verdicts.wait(route, now - since);
                self.deadline.end().map_or(end, |deadline| deadline.min(end))
            }
            _ => return true,
        };
        if transport.awaits_verdict() && now < consent_at {
            self.stage = Stage::Verdict { consent_at };
            return false;
        }
        engine.verdicts.note(route, Verdict::Accepted);
        true
    }
}

/// Returns whether the tunnel is open.
fn open_tunnel(
    unsent: &mut Bytes,
    decoder: &mut Decoder,
    transport: &mut Transport,
    buffer: &mut ReadBuffer,
    scratch: &mut Scratch,
) -> Result<bool, Error> {
    let failed =
        |error| Error::from_io(ErrorKind::Proxy, "the proxy dropped the connection", error);
    while !unsent.is_empty() && transport.is_writable() {
        unsent.advance(transport.write(&[IoSlice::new(unsent)]).map_err(failed)?);
    }
    if !transport.is_readable() {
        return Ok(false);
    }
    let Input::Bytes(mut input) = transport.read(buffer).map_err(failed)? else {
        return Err(failed(io::ErrorKind::UnexpectedEof.into()));
    };
    loop {
        let (used, event) = decoder.decode(input, scratch).map_err(|cause| {
            let message = format!("the proxy's answer to CONNECT is invalid: {cause}");
            Error::new(ErrorKind::Protocol, message).with_source(cause)
        })?;
        input = &input[used..];
        match event {
            Event::Interim(_) => {}
            Event::Head(head) if head.status / 100 != 2 => return Err(refused(head.status)),
            // In TLS the client speaks first, so these bytes are not the origin's.
            Event::Head(_) if !input.is_empty() || !unsent.is_empty() => {
                let message = "the proxy sent bytes of its own into the tunnel";
                return Err(Error::new(ErrorKind::Protocol, message));
            }
            Event::Head(_) => return Ok(true),
            _ => return Ok(false),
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
    StatusCode::from_u16(status).into_iter().fold(error, Error::with_status)
}
