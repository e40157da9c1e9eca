//! A TLS handshake with the origin or the proxy, up to its verdict on our certificate.

use std::error::Error as _;
use std::io;
use std::time::Instant;

use moorline_reactor::{Input, ReadBuffer, Transport};
use rustls::AlertDescription;

use super::{Io, Progress, Verdict, has_chosen_http2, unfinished, verdicts};
use crate::config::tls::ALPN_HTTP1;
use crate::config::{Config, Protocol, ProxyTls};
use crate::message::{Error, ErrorKind, blame_proxy, handshake_error};
use crate::policy::route::Route;

pub(super) struct Handshake {
    pub(super) party: Party,
    stage: Stage,
}

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Party {
    Proxy,
    Origin,
}

enum Stage {
    Running {
        since: Instant,
    },
    /// The server has yet to judge our certificate. Silence until `consent_at` is a yes.
    AwaitingVerdict {
        consent_at: Instant,
    },
}

impl Handshake {
    pub(super) fn begin(party: Party, io: &mut Io<'_>, now: Instant) -> Result<Self, Error> {
        match party {
            Party::Proxy => greet_proxy(io).map_err(blame_proxy)?,
            Party::Origin => greet_origin(io)?,
        }
        Ok(Self { party, stage: Stage::Running { since: now } })
    }

    pub(super) fn advance(
        &mut self,
        io: &mut Io<'_>,
        deadline: Option<Instant>,
        early: &mut Vec<u8>,
    ) -> Result<Progress, Error> {
        if let Stage::Running { .. } = self.stage {
            let Some(left) = io.handshakes_left.checked_sub(1) else { return Ok(Progress::Yield) };
            *io.handshakes_left = left;
        }
        trade_records(io.transport, io.buffer, early).map_err(|error| match self.party {
            Party::Proxy => blame_proxy(error),
            Party::Origin => blame_version_setting(error, io.route, io.config),
        })?;
        if io.transport.is_handshaking() {
            return Ok(unfinished(io.transport));
        }
        let is_done = match self.party {
            // The answer to CONNECT is the verdict, and no request is at stake before it.
            Party::Proxy if io.route.tunnelling_proxy().is_some() => true,
            Party::Origin
                if io.route.protocol == Protocol::Http2 && !has_chosen_http2(io.transport) =>
            {
                let message = "only HTTP/2 is allowed, and the server did not choose it (ALPN)";
                return Err(Error::new(ErrorKind::Tls, message)
                    .with_setting(io.route.protocol_setting(io.config)));
            }
            Party::Proxy | Party::Origin => self.is_accepted(io, deadline, !early.is_empty()),
        };
        Ok(if is_done { Progress::Done } else { unfinished(io.transport) })
    }

    pub(super) fn consent_at(&self) -> Option<Instant> {
        match self.stage {
            Stage::Running { .. } => None,
            Stage::AwaitingVerdict { consent_at } => Some(consent_at),
        }
    }

    /// After the handshake: whether the server has, as far as can be known, accepted us.
    fn is_accepted(&mut self, io: &Io<'_>, deadline: Option<Instant>, has_spoken: bool) -> bool {
        let now = Instant::now();
        let consent_at = match self.stage {
            Stage::AwaitingVerdict { consent_at } => consent_at,
            Stage::Running { since } if io.transport.awaits_verdict() => {
                let end = now + verdicts::wait(io.lessons.of(io.route).verdict, now - since);
                deadline.map_or(end, |deadline| deadline.min(end))
            }
            Stage::Running { .. } => return true,
        };
        if io.transport.awaits_verdict() && !has_spoken && now < consent_at {
            self.stage = Stage::AwaitingVerdict { consent_at };
            return false;
        }
        io.lessons.note(io.route, |lesson| lesson.verdict = Some(Verdict::Accepted));
        true
    }
}

fn greet_origin(io: &mut Io<'_>) -> Result<(), Error> {
    let protocol = match io.route.protocol {
        Protocol::Negotiated if io.lessons.of(io.route).requires_http1 => Protocol::Http1,
        protocol => protocol,
    };
    let (config, alpn) = io.route.tls(io.config)?.for_handshake(protocol);
    io.transport.start_tls(config, io.route.host(), alpn).map_err(handshake_error)
}

fn greet_proxy(io: &mut Io<'_>) -> Result<(), Error> {
    let proxy = io.route.proxy().expect("only a route with a proxy plans this handshake");
    let settings = match proxy.tls() {
        Some(ProxyTls::Own(own)) => own.clone(),
        Some(ProxyTls::Clients) | None => io.config.tls.current_anonymous()?,
    };
    // Any other names that the settings have for ALPN are meant for origins.
    let (config, _) = settings.for_handshake(Protocol::Http1);
    let alpn = vec![ALPN_HTTP1.to_vec()];
    io.transport.start_tls(config, proxy.url.host(), alpn).map_err(handshake_error)
}

/// Reads once, and sends what that calls for. `early` takes what an HTTP/2 server has said.
fn trade_records(
    transport: &mut Transport,
    buffer: &mut ReadBuffer,
    early: &mut Vec<u8>,
) -> Result<(), Error> {
    // Reading comes first: an alert says more than the write error that follows it.
    if transport.is_readable() {
        match transport.read(buffer).map_err(handshake_error)? {
            Input::Bytes([]) => {}
            Input::Bytes(bytes) if has_chosen_http2(transport) => early.extend(bytes),
            Input::Bytes(bytes) => {
                return Err(Error::if_http2_greeting(bytes).unwrap_or_else(|| {
                    Error::new(ErrorKind::Protocol, "the server spoke before it was asked")
                }));
            }
            Input::End => return Err(handshake_error(io::ErrorKind::UnexpectedEof.into())),
        }
    }
    transport.flush().map(drop).map_err(handshake_error)
}

/// If the origin speaks no version that was offered, names the setting that has narrowed them.
fn blame_version_setting(error: Error, route: &Route, config: &Config) -> Error {
    let refuses_our_versions = matches!(
        error.source().and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol))
    );
    // Without a setting, it is the user's own TLS config that has chosen the names.
    let is_by_setting = route.protocol != Protocol::Negotiated
        && route.tls(config).is_ok_and(|tls| tls.offers_http2());
    if !refuses_our_versions || !(is_by_setting || route.protocol == Protocol::Http2) {
        return error;
    }
    let version = if route.protocol == Protocol::Http2 { "HTTP/2" } else { "HTTP/1.1" };
    let message = format!("only {version} is allowed, and {}", error.message());
    error.with_message(message).with_setting(route.protocol_setting(config))
}
