//! The TLS handshake with the origin, up to its verdict on our certificate.

use std::io;
use std::time::Instant;

use moorline_reactor::Input;

use super::{Io, Progress, Verdict, unfinished};
use crate::message::{Error, ErrorKind, handshake_error};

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
        let (config, alpn) = io.route.tls(io.config)?.for_handshake();
        io.transport.start_tls(config, io.route.host(), alpn).map_err(handshake_error)?;
        Ok(Self::Running { since: now })
    }

    pub(super) fn advance(
        &mut self,
        io: &mut Io<'_>,
        deadline: Option<Instant>,
    ) -> Result<Progress, Error> {
        if let Self::Running { .. } = self {
            let Some(left) = io.handshakes_left.checked_sub(1) else { return Ok(Progress::Yield) };
            *io.handshakes_left = left;
        }
        // Reading comes first: an alert says more than the write error that follows it.
        if io.transport.is_readable() {
            match io.transport.read(io.buffer).map_err(handshake_error)? {
                Input::Bytes([]) => {}
                Input::Bytes(_) => {
                    return Err(Error::new(
                        ErrorKind::Protocol,
                        "the server spoke before it was asked",
                    ));
                }
                Input::End => return Err(handshake_error(io::ErrorKind::UnexpectedEof.into())),
            }
        }
        io.transport.flush().map_err(handshake_error)?;
        let is_done = !io.transport.is_handshaking() && self.is_accepted(io, deadline);
        Ok(if is_done { Progress::Done } else { unfinished(io.transport) })
    }

    pub(super) fn consent_at(&self) -> Option<Instant> {
        match *self {
            Self::Running { .. } => None,
            Self::AwaitingVerdict { consent_at } => Some(consent_at),
        }
    }

    /// After the handshake: whether the server has, as far as can be known, accepted us.
    fn is_accepted(&mut self, io: &Io<'_>, deadline: Option<Instant>) -> bool {
        let now = Instant::now();
        let consent_at = match *self {
            Self::AwaitingVerdict { consent_at } => consent_at,
            Self::Running { since } if io.transport.awaits_verdict() => {
                let end = now + io.verdicts.wait(io.route, now - since);
                deadline.map_or(end, |deadline| deadline.min(end))
            }
            Self::Running { .. } => return true,
        };
        if io.transport.awaits_verdict() && now < consent_at {
            *self = Self::AwaitingVerdict { consent_at };
            return false;
        }
        io.verdicts.note(io.route, Verdict::Accepted);
        true
    }
}
