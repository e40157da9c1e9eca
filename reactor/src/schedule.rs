//! When a socket's handler is called next, apart from readiness.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::time::Instant;

use crate::{Timers, Token};

/// An IO reactor's timers and run queue.
#[derive(Debug, Default)]
pub struct Schedule {
    pub(crate) timers: Timers,
    pub(crate) runnable: VecDeque<Token>,
    /// For each key, the serial of the socket that is in `runnable` under it.
    queued: Vec<Option<NonZeroU64>>,
}

impl Schedule {
    /// Has [`Handler::handle_timer`](crate::Handler::handle_timer) called no later than `time`.
    ///
    /// A socket has one timer, and it only moves earlier. So the call may come before anything is
    /// due, and the handler must then ask again.
    #[inline]
    pub fn timer_by(&mut self, token: Token, time: Option<Instant>) {
        if let Some(time) = time {
            self.timers.fire_by(token.key, time);
        }
    }

    /// Has [`Handler::handle_ready`](crate::Handler::handle_ready) called in the next turn.
    ///
    /// Events are edge-triggered, so a handler that stops while there is more to read or write
    /// hears of it again only through this.
    #[inline]
    pub fn requeue(&mut self, token: Token) {
        if token.key >= self.queued.len() {
            self.queued.resize(token.key + 1, None);
        }
        if self.queued[token.key].replace(token.serial) != Some(token.serial) {
            self.runnable.push_back(token);
        }
    }

    pub(crate) fn pop_runnable(&mut self) -> Option<Token> {
        let token = self.runnable.pop_front()?;
        self.queued[token.key].take_if(|serial| *serial == token.serial);
        Some(token)
    }
}
