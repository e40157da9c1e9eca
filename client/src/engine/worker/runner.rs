//! An IO reactor with its worker, as a value that its thread turns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use moorline_reactor::{IoReactor, Reactor};

use super::Worker;
use crate::engine::shared::{Engine, LocalMail, Mail, has_local_mail};
use crate::sync::notice_user_code;

pub(in crate::engine) struct Runner {
    engine: Arc<Engine>,
    index: usize,
    reactor: Reactor<Worker>,
    local_mail: LocalMail,
}

impl Runner {
    pub(in crate::engine) fn new(
        engine: Arc<Engine>,
        index: usize,
        reactor: IoReactor<Mail>,
        busy_poll: Duration,
    ) -> Self {
        let reactor = reactor.with_handler(Worker::new(engine.clone(), index), busy_poll);
        Self { engine, index, reactor, local_mail: LocalMail::default() }
    }

    /// Does one turn, which sleeps for at most `timeout`, and not once the caller `has_work`. Returns
    /// false once the engine has stopped.
    pub(in crate::engine) fn turn_unless(
        &mut self,
        timeout: Option<Duration>,
        has_work: impl Fn() -> bool,
    ) -> bool {
        self.act(|reactor| reactor.turn_unless(timeout, || has_local_mail() || has_work()))
    }

    fn act<R>(&mut self, work: impl FnOnce(&mut Reactor<Worker>) -> R) -> R {
        let Self { engine, index, reactor, local_mail } = self;
        engine.mailboxes.act_as(*index, local_mail, || engine.relay.hold(|| work(reactor)))
    }
}

/// What only a driver needs.
impl Runner {
    /// Runs `work` under the rules of a callback.
    pub(in crate::engine) fn within_turn(&mut self, work: impl FnOnce()) {
        self.act(|_| work());
    }

    /// Puts `mail` behind what the reactor has sent to itself.
    pub(in crate::engine) fn take_mail(&mut self, mail: &mut VecDeque<Mail>) {
        self.local_mail.0.append(mail);
    }

    /// Handles the mail with no poll, so that a request is written at once and the next poll can wait
    /// for its answer. If the last poll is old, a server may have closed a connection since, and the
    /// mail is left for the next turn.
    ///
    /// Returns whether the user may have something new to look at, which is so if it has done more
    /// than to start requests.
    pub(in crate::engine) fn handle_mail_early(&mut self) -> bool {
        let has_mail = !self.local_mail.0.is_empty() || self.reactor.has_messages();
        if !has_mail || self.reactor.is_behind() || self.reactor.polled_at().elapsed() > FRESH_POLL
        {
            return false;
        }
        let are_all_grants = self.local_mail.0.iter().all(|mail| matches!(mail, Mail::Grant(..)));
        let mut from_elsewhere = 0;
        let has_run_user_code =
            notice_user_code(|| from_elsewhere = self.act(Reactor::handle_messages));
        !are_all_grants || from_elsewhere > 0 || has_run_user_code
    }

    pub(in crate::engine) fn prepare_to_sleep(&self) -> Option<Duration> {
        let limit = self.reactor.prepare_to_sleep();
        if self.local_mail.0.is_empty() { limit } else { Some(Duration::ZERO) }
    }

    pub(in crate::engine) fn end_sleep(&self) {
        self.reactor.end_sleep();
    }
}

/// A close takes about this long to cross a LAN, so any client misses a younger one. After a longer
/// gap, one more poll adds less than a hundredth to it.
const FRESH_POLL: Duration = Duration::from_micros(100);
