//! The wire of the `testing` feature: a [`Mock`] answers in the server's place, with no socket.
//!
//! Everything above a wire is the real thing, so this file is all that a mocked client does in another
//! way. It carries one exchange at a time.
//!
//! - `script`: which reply a request gets, and the record of the requests;
//! - `reply`: what a reply is made of;
//! - `call`: one request is taken, and its reply played.

mod call;
mod fields;
mod gate;
mod received;
mod reply;
mod script;
mod target;

use std::time::{Duration, Instant};

use http::{HeaderMap, Version};
use moorline_pool::{CloseReason, IdleTerms};

use self::call::Call;
pub(crate) use self::fields::{OwnedFields, append_header, final_status};
pub use self::gate::Gate;
pub use self::received::Received;
pub use self::reply::Reply;
pub use self::script::Mock;
use super::{Event, Io, Slot, note_duration, note_give_up};
use crate::config::{Config, Protocol};
use crate::exchange::Exchange;
use crate::message::Error;
use crate::policy::route::Route;

pub(crate) struct Mocked {
    mock: Mock,
    call: Option<Call>,
    /// When the last exchange ended, or the connection was opened.
    quiet_since: Instant,
    idle_life: Duration,
}

impl Mocked {
    pub(super) fn new(mock: Mock, config: &Config, now: Instant) -> Self {
        Self { mock, call: None, quiet_since: now, idle_life: config.idle_timeout }
    }

    pub(super) fn start(&mut self, slot: Slot, exchange: Exchange, io: &mut Io<'_>) {
        let call = self.call.insert(Call::new(slot, exchange, self.mock.clone()));
        match call.begin(io) {
            Ok(()) => self.drive(io),
            Err(error) => self.fail(error, CloseReason::Failed, io),
        }
    }

    pub(super) fn drive(&mut self, io: &mut Io<'_>) {
        let Some(call) = &mut self.call else { return };
        match call.advance(io) {
            Err(error) => self.fail(error, CloseReason::Failed, io),
            Ok(()) if call.is_done() => self.finish(io),
            Ok(()) if call.exchange.is_unwanted() => self.give_up(Error::cancelled(), io),
            Ok(()) if call.can_upload() => io.events.push_back(Event::Yield),
            Ok(()) => {}
        }
    }

    pub(super) fn drive_exchange(&mut self, number: u64, io: &mut Io<'_>) {
        if let Some(call) = self.call(number) {
            call.leave_queue();
            self.drive(io);
        }
    }

    pub(super) fn handle_signals(&mut self, number: u64, io: &mut Io<'_>) {
        let Some(call) = self.call(number) else { return };
        match call.exchange.handle_signals(Instant::now()) {
            Ok(()) => io.events.push_back(Event::Yield),
            Err(error) => self.give_up(error, io),
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant, io: &mut Io<'_>) {
        let Some(call) = &mut self.call else { return };
        note_duration(call.slot, &mut call.exchange, now, io.events);
        match call.exchange.handle_timeout(false, now) {
            Ok(()) => self.drive(io),
            Err(error) => self.give_up(error, io),
        }
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        self.call.as_ref()?.exchange.next_timeout()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.call.is_none()
    }

    pub(super) fn idle_terms(&self) -> IdleTerms {
        IdleTerms { life: self.idle_life, nearly_spent: false }
    }

    pub(super) fn quiet_since(&self) -> Instant {
        self.quiet_since
    }

    pub(super) fn exchange(&mut self, number: u64) -> Option<&mut Exchange> {
        Some(&mut self.call(number)?.exchange)
    }

    pub(super) fn into_exchange(self) -> Option<Exchange> {
        Some(self.call?.exchange)
    }

    fn call(&mut self, number: u64) -> Option<&mut Call> {
        self.call.as_mut().filter(|call| call.slot.number == number)
    }

    fn finish(&mut self, io: &mut Io<'_>) {
        let Some(call) = self.call.take() else { return };
        self.quiet_since = Instant::now();
        io.events.push_back(match call.verdict {
            Ok(idle_life) => {
                self.idle_life = idle_life.unwrap_or(io.config.idle_timeout);
                Event::Released(call.slot.lease, self.idle_terms(), self.quiet_since)
            }
            Err(reason) => Event::Closed(reason),
        });
        io.events.push_back(Event::Ended(call.exchange.finish()));
    }

    fn give_up(&mut self, error: Error, io: &mut Io<'_>) {
        let Some(call) = &mut self.call else { return };
        let is_outrun = call.exchange.is_outrun();
        note_give_up(call.slot, &mut call.exchange, &error, io.events);
        self.fail(error, if is_outrun { CloseReason::Outrun } else { CloseReason::Abandoned }, io);
    }

    /// No error leads to a replay, which would make a test depend on whether its connection was new.
    fn fail(&mut self, error: Error, reason: CloseReason, io: &mut Io<'_>) {
        let Some(call) = self.call.take() else { return };
        io.events.push_back(Event::Closed(reason));
        io.events.push_back(Event::Ended(call.exchange.give_up(error)));
    }
}

/// A mock speaks HTTP/2 only where that is demanded, since no handshake could choose it.
pub(super) fn version(route: &Route) -> Version {
    if route.protocol == Protocol::Http2 { Version::HTTP_2 } else { Version::HTTP_11 }
}

/// What takes out the fields that the route's version does not send.
pub(super) fn trim(route: &Route) -> fn(&mut HeaderMap) {
    if version(route) == Version::HTTP_2 { super::http2::remove_http1_fields } else { |_| {} }
}
