//! The TLS handshake with the origin, up to its verdict on our certificate.

use std::io;
use std::time::Instant;

use moorline_reactor::Input;
use rustls::AlertDescription;

use super::{Io, Progress, Verdict, has_chosen_http2, unfinished, verdicts};
use crate::config::{Config, Protocol};
use crate::message::{Error, ErrorKind, handshake_error};
use crate::policy::route::Route;

pub(super) enum Handshake {
    Running {
        since: Instant,
    },
    /// The server has yet to judge our certificate. Silence until `consent_at` is a yes.
    AwaitingVerdict {
        consent_at: Instant,
    },
}

impl Handshake {
    pub(super) fn begin(io: &mut Io<'_>, now: Instant) -> Result<Self, Error> {
        let protocol = match io.route.protocol {
            Protocol::Negotiated if io.lessons.of(io.route).requires_http1 => Protocol::Http1,
            protocol => protocol,
        };
        let (config, alpn) = io.route.tls(io.config)?.for_handshake(protocol);
        io.transport.start_tls(config, io.route.host(), alpn).map_err(handshake_error)?;
        Ok(Self::Running { since: now })
    }

    pub(super) fn advance(
        &mut self,
        io: &mut Io<'_>,
        deadline: Option<Instant>,
        early: &mut Vec<u8>,
    ) -> Result<Progress, Error> {
        if let Self::Running { .. } = self {
            let Some(left) = io.handshakes_left.checked_sub(1) else { return Ok(Progress::Yield) };
            *io.handshakes_left = left;
        }
        // Reading comes first: an alert says more than the write error that follows it.
        if io.transport.is_readable() {
            let (route, config) = (io.route, io.config);
            match io.transport.read(io.buffer).map_err(|error| read_error(error, route, config))? {
                Input::Bytes([]) => {}
                Input::Bytes(bytes) if has_chosen_http2(io.transport) => early.extend(bytes),
                Input::Bytes(bytes) => {
                    return Err(Error::if_http2_greeting(bytes).unwrap_or_else(|| {
                        Error::new(ErrorKind::Protocol, "the server spoke before it was asked")
                    }));
                }
                Input::End => return Err(handshake_error(io::ErrorKind::UnexpectedEof.into())),
            }
        }
        io.transport.flush().map_err(handshake_error)?;
        if io.transport.is_handshaking() {
            return Ok(unfinished(io.transport));
        }
        if io.route.protocol == Protocol::Http2 && !has_chosen_http2(io.transport) {
            let message = "only HTTP/2 is allowed, and the server did not choose it (ALPN)";
            return Err(Error::new(ErrorKind::Tls, message)
                .with_setting(io.route.protocol_setting(io.config)));
        }
        let is_done = self.is_accepted(io, deadline, !early.is_empty());
        Ok(if is_done { Progress::Done } else { unfinished(io.transport) })
    }

    pub(super) fn consent_at(&self) -> Option<Instant> {
        match *self {
            Self::Running { .. } => None,
            Self::AwaitingVerdict { consent_at } => Some(consent_at),
        }
    }

    /// After the handshake: whether the server has, as far as can be known, accepted us.
    fn is_accepted(&mut self, io: &Io<'_>, deadline: Option<Instant>, has_spoken: bool) -> bool {
        let now = Instant::now();
        let consent_at = match *self {
            Self::AwaitingVerdict { consent_at } => consent_at,
            Self::Running { since } if io.transport.awaits_verdict() => {
                let end = now + verdicts::wait(io.lessons.of(io.route).verdict, now - since);
                deadline.map_or(end, |deadline| deadline.min(end))
            }
            Self::Running { .. } => return true,
        };
        if io.transport.awaits_verdict() && !has_spoken && now < consent_at {
            *self = Self::AwaitingVerdict { consent_at };
            return false;
        }
        io.lessons.note(io.route, |lesson| lesson.verdict = Some(Verdict::Accepted));
        true
    }
}

fn read_error(error: io::Error, route: &Route, config: &Config) -> Error {
    let refuses_our_versions = matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol))
    );
    // Without a setting, it is the user's own TLS config that has chosen the names.
    let is_by_setting = route.protocol != Protocol::Negotiated
        && route.tls(config).is_ok_and(|tls| tls.offers_http2());
    let error = handshake_error(error);
    if !refuses_our_versions || !(is_by_setting || route.protocol == Protocol::Http2) {
        return error;
    }
    let version = if route.protocol == Protocol::Http2 { "HTTP/2" } else { "HTTP/1.1" };
    let message = format!("only {version} is allowed, and {}", error.message());
    error.with_message(message).with_setting(route.protocol_setting(config))
}
