//! The part of a dial that runs on the IO reactor: the steps of [`Route::plan`], which make a
//! connected socket lead to the origin.

mod handshake;
mod lessons;
mod tunnel;
mod verdicts;

use std::mem;
use std::net::SocketAddr;
use std::time::Instant;

use moorline_reactor::{Connected, Deadline, Findings, Outcome, ReadBuffer, Transport};

use self::handshake::{Handshake, Party};
pub(crate) use self::lessons::Lessons;
use self::tunnel::Tunnel;
pub(crate) use self::verdicts::Verdict;
use crate::config::tls::ALPN_HTTP2;
use crate::config::{Config, Protocol};
use crate::message::{Error, ErrorKind, Phase};
use crate::policy::route::{Route, Step};

pub(crate) struct Opening {
    /// The steps that have yet to begin.
    plan: &'static [Step],
    current: Option<Current>,
    deadline: Deadline,
    /// The origin's address, if the proxy is to be given one.
    destination: Option<SocketAddr>,
    pub(crate) findings: Findings,
    /// What has come from an HTTP/2 server, which may speak before it is asked.
    early: Vec<u8>,
}

enum Current {
    Tunnel(Tunnel),
    Handshake(Handshake),
}

/// What an opening works with during one call.
pub(crate) struct Io<'a> {
    pub(crate) transport: &'a mut Transport,
    pub(crate) buffer: &'a mut ReadBuffer,
    pub(crate) route: &'a Route,
    pub(crate) config: &'a Config,
    pub(crate) lessons: &'a Lessons,
    /// How many more steps of a handshake the reactor allows in this turn.
    pub(crate) handshakes_left: &'a mut usize,
    /// Records that a phase has begun.
    pub(crate) mark: &'a dyn Fn(Phase, Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// An event or the timer will bring more.
    Wait,
    /// More can be done, after the other connections have had their turn.
    Yield,
    Done,
}

impl Opening {
    pub(crate) fn new(route: &Route, socket: &Connected, destination: Option<SocketAddr>) -> Self {
        let (deadline, findings) = (socket.deadline(), socket.findings().clone());
        let plan = if socket.is_detached() { &[] } else { route.plan() };
        Self { plan, current: None, deadline, destination, findings, early: Vec::new() }
    }

    pub(crate) fn advance(&mut self, io: &mut Io<'_>) -> Result<Progress, Error> {
        self.deadline.allow_for_delay(Instant::now());
        loop {
            let progress = match (&mut self.current, self.plan) {
                (Some(Current::Tunnel(tunnel)), _) => tunnel.advance(io, &mut self.early)?,
                (Some(Current::Handshake(handshake)), _) => {
                    handshake.advance(io, self.deadline.end(), &mut self.early)?
                }
                (None, []) => return Ok(Progress::Done),
                (None, [Step::ProxyTls | Step::Tls, ..]) if *io.handshakes_left == 0 => {
                    Progress::Yield
                }
                (None, [step, rest @ ..]) => {
                    self.current = Some(begin(*step, self.destination, io)?);
                    self.plan = rest;
                    continue;
                }
            };
            if progress != Progress::Done {
                return Ok(progress);
            }
            self.current = None;
        }
    }

    /// Call this when the opening is done. If the connection speaks HTTP/2, it returns what the
    /// server has sent so far.
    pub(crate) fn take_http2_input(
        &mut self,
        route: &Route,
        transport: &Transport,
    ) -> Option<Vec<u8>> {
        (route.protocol == Protocol::Http2 || has_chosen_http2(transport))
            .then(|| mem::take(&mut self.early))
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        self.consent_at().or(self.deadline.end())
    }

    pub(crate) fn has_timed_out(&self, now: Instant) -> bool {
        self.consent_at().is_none() && self.deadline.has_passed(now)
    }

    /// Adds to the error of a timeout what it may mean at this step.
    pub(crate) fn explain_timeout(&self, error: Error) -> Error {
        match &self.current {
            Some(Current::Tunnel(tunnel)) => tunnel.explain_silence(error),
            _ => error,
        }
    }

    /// What a failure at this step says of the address. `None` if no other would do better.
    pub(crate) fn judge(&self, route: &Route, error: &Error) -> Option<Outcome> {
        use ErrorKind::{OutOfResources, Panicked, Shutdown};
        if matches!(error.kind(), OutOfResources | Panicked | Shutdown) {
            return None;
        }
        match self.current.as_ref()? {
            Current::Tunnel(tunnel) => tunnel.judge(error),
            Current::Handshake(Handshake { party: Party::Origin, .. })
                if route.proxy().is_some() =>
            {
                Some(Outcome::FailedBeyond)
            }
            Current::Handshake(_) => Some(Outcome::AddressFailed),
        }
    }

    fn consent_at(&self) -> Option<Instant> {
        match &self.current {
            Some(Current::Handshake(handshake)) => handshake.consent_at(),
            _ => None,
        }
    }
}

fn begin(step: Step, destination: Option<SocketAddr>, io: &mut Io<'_>) -> Result<Current, Error> {
    let now = Instant::now();
    match step {
        Step::ProxyTls => {
            (io.mark)(Phase::ProxyTls, now);
            Handshake::begin(Party::Proxy, io, now).map(Current::Handshake)
        }
        Step::Tunnel => {
            (io.mark)(Phase::Tunnel, now);
            Ok(Current::Tunnel(Tunnel::new(io.route, destination, io.config)))
        }
        Step::Tls => {
            (io.mark)(Phase::Tls, now);
            Handshake::begin(Party::Origin, io, now).map(Current::Handshake)
        }
    }
}

fn has_chosen_http2(transport: &Transport) -> bool {
    transport.alpn_protocol() == Some(ALPN_HTTP2)
}

/// What is next for a step that is not done.
fn unfinished(transport: &Transport) -> Progress {
    if transport.is_readable() { Progress::Yield } else { Progress::Wait }
}
