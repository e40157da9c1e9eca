//! Tells the pool how requests have gone, on a route whose host has several addresses.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use moorline_pool::{Outcome, Sample};
use moorline_reactor::Token;

use super::connection::{Connection, State};
use super::{Context, Worker};
use crate::exchange::Ending;
use crate::message::{BodyLength, Delivery, Error, ErrorKind, Message, Phase};
use crate::policy::replay::{Attempt, Disowned};
use crate::request::Request;
use crate::sync::contain;
use crate::wire::Event;

impl Worker {
    /// Reports the requests that end or switch in the events from `first` on. This comes before their leases
    /// end, so that no waiter is handed a connection whose address has just proved sick.
    #[inline(never)]
    pub(super) fn sample(&self, cx: &mut Context, token: Token, first: usize) {
        // It is the lag of a response's end, which for a long body stands in for that of its head.
        let now = Instant::now();
        let lag = cx.lag(now);
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let mut has_lost_one = false;
        for event in self.events.range(first..) {
            if let (Event::Switched(slot), State::Open(open)) = (event, &mut connection.state)
                && let Some(request) = open.wire.exchange(slot.number).map(|it| it.request())
                && let Some(outcome) = answer(request)
            {
                let sample = Sample { endpoint: endpoint(&request.message), outcome, lag };
                self.report_sample(connection, sample, now);
            }
            let Event::Ended(ending) = event else { continue };
            let (request, now) = match ending {
                Ending::Answered { request, at, .. } => (request, *at),
                Ending::Resend(request, _) | Ending::Failed(request, ..) => (request, now),
            };
            let outcome = match ending {
                Ending::Failed(_, error, Some(attempt)) if is_loss(error, *attempt) => {
                    // One connection is one piece of evidence, however many streams it had.
                    if std::mem::replace(&mut has_lost_one, true) {
                        continue;
                    }
                    Some(Outcome::Failed)
                }
                Ending::Failed(_, error, _) => {
                    answer(request).or_else(|| silence(request, error, now))
                }
                Ending::Answered { .. } | Ending::Resend(..) => answer(request),
            };
            let Some(outcome) = outcome else { continue };
            let sample = Sample { endpoint: endpoint(&request.message), outcome, lag };
            self.report_sample(connection, sample, now);
        }
    }

    fn report_sample(&self, connection: &Connection, sample: Sample, now: Instant) {
        let (id, route) = (connection.id, &connection.route);
        let changed =
            self.engine.change_pool(|pool, actions| pool.handle_sample(id, sample, now, actions));
        if let Some(address) = changed {
            contain("reporting an address's state", || {
                log::info!("address {} of {route} is now {}", address.address, address.state);
                self.engine.meters.address_changed(route, address.state);
            });
        }
    }
}

/// Whether the server has broken an attempt off, other than by replacing a connection in good order.
fn is_loss(error: &Error, attempt: Attempt) -> bool {
    let is_orderly = matches!(attempt.disowned, Some(Disowned::Turnover | Disowned::Http1Required));
    let was_closed_while_idle = attempt.reused && attempt.delivery == Delivery::NotSent;
    let is_broken = matches!(
        error.kind(),
        ErrorKind::ConnectionClosed | ErrorKind::Reset | ErrorKind::Protocol | ErrorKind::Tls
    );
    is_broken && !is_orderly && !was_closed_while_idle
}

/// What a final head has shown. Whatever the caller does with the body changes nothing.
fn answer(request: &Request) -> Option<Outcome> {
    let trace = &request.common.trace;
    Some(match trace.status? {
        502..=504 => Outcome::Failed,
        // An address that turns every request away at once must not set the pace for the others.
        400.. => Outcome::Answered(None),
        _ if has_long_upload(&request.message) => Outcome::Answered(None),
        _ => Outcome::Answered(trace.first_byte_time()),
    })
}

/// What it shows that the caller has left before a head came.
fn silence(request: &Request, error: &Error, now: Instant) -> Option<Outcome> {
    let trace = &request.common.trace;
    let is_servers_turn = trace.phase() == Phase::FirstByte && !has_long_upload(&request.message);
    let waited = trace.time_in_phase(now);
    match error.kind() {
        ErrorKind::ReadTimeout => Some(Outcome::TimedOut(waited)),
        ErrorKind::Timeout if is_servers_turn => Some(Outcome::TimedOut(waited)),
        ErrorKind::Cancelled if is_servers_turn => Some(Outcome::Cancelled(waited)),
        _ => None,
    }
}

/// The wait for such a request's answer includes what the kernel had yet to send.
fn has_long_upload(message: &Message) -> bool {
    match message.body_length {
        BodyLength::Absent => false,
        BodyLength::Known(length) => length > LONGEST_SHORT_UPLOAD,
        BodyLength::Unknown => true,
    }
}

/// Hashes the method, the path and the names in the query. A part with a digit is taken for an id,
/// and left out.
fn endpoint(message: &Message) -> u64 {
    let target = message.url.target();
    let parts = target[..target.len().min(HASHED_BYTES)].split(|byte| b"/?&".contains(byte));
    let names = parts.filter_map(|part| part.split(|&byte| byte == b'=').next());
    let mut hasher = DefaultHasher::new();
    message.method.hash(&mut hasher);
    names.filter(|name| !name.iter().any(u8::is_ascii_digit)).for_each(|name| hasher.write(name));
    hasher.finish()
}

const LONGEST_SHORT_UPLOAD: u64 = 64 * 1024;
const HASHED_BYTES: usize = 128;
