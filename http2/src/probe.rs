//! Finds out whether a silent connection is dead.
//!
//! A timeout resets one stream and keeps the connection, so a dead one would swallow every later
//! request. A reset on a silent connection therefore asks a question, and any byte is the answer.
//!
//! The question is a PING where that is welcome. gRPC servers close a connection at the third PING
//! that comes with no HEADERS or DATA of theirs in between, and some balancers answer none. So the
//! second question is an empty SETTINGS, which every server must acknowledge (RFC 9113 6.5.3).

use std::time::{Duration, Instant};

use crate::{Config, PROBE_TIMEOUT, SILENCE_TIMEOUT};

pub(crate) struct Probe {
    state: State,
    keep_alive: Option<Duration>,
    keep_alive_while_idle: bool,
    last_input: Instant,
    /// The first stream that was opened after the last input.
    first_unheard_stream: u32,
    /// Whether HEADERS or DATA has come since our last PING.
    is_ping_welcome: bool,
}

/// What the connection must do.
pub(crate) enum Step {
    Ping,
    Settings,
    /// Take no new streams, and ask with SETTINGS.
    Retire,
    Close,
}

enum State {
    Trusted,
    Asked { until: Instant },
    AskedAgain { until: Instant },
}

impl Probe {
    pub(crate) fn new(config: &Config, now: Instant) -> Self {
        Self {
            state: State::Trusted,
            keep_alive: config.keep_alive,
            keep_alive_while_idle: config.keep_alive_while_idle,
            last_input: now,
            first_unheard_stream: 1,
            is_ping_welcome: true,
        }
    }

    #[inline]
    pub(crate) fn handle_input(&mut self, next_stream: u32, now: Instant) {
        self.state = State::Trusted;
        self.last_input = now;
        self.first_unheard_stream = next_stream;
    }

    #[inline]
    pub(crate) fn handle_headers_or_data(&mut self) {
        self.is_ping_welcome = true;
    }

    pub(crate) fn keep_alive(&self) -> Option<Duration> {
        self.keep_alive
    }

    #[inline]
    pub(crate) fn is_under_way(&self) -> bool {
        !matches!(self.state, State::Trusted)
    }

    /// The question may not have reached the server yet, so the time for its answer starts anew.
    pub(crate) fn postpone(&mut self, now: Instant) {
        match &mut self.state {
            State::Trusted => {}
            State::Asked { until } => *until = now + PROBE_TIMEOUT,
            State::AskedAgain { until } => *until = now + SILENCE_TIMEOUT,
        }
    }

    pub(crate) fn handle_reset(&mut self, stream: u32, now: Instant) -> Option<Step> {
        if self.is_under_way() {
            return None;
        }
        let is_long_silent = now.duration_since(self.last_input) >= PROBE_TIMEOUT;
        if self.is_ping_welcome && (is_long_silent || stream >= self.first_unheard_stream) {
            Some(self.ask(Step::Ping, now))
        } else if is_long_silent {
            Some(self.ask(Step::Settings, now))
        } else {
            None
        }
    }

    pub(crate) fn handle_timeout(&mut self, is_idle: bool, now: Instant) -> Option<Step> {
        if now < self.next_timeout(is_idle)? {
            return None;
        }
        Some(match self.state {
            State::Trusted => self.ask(Step::Ping, now),
            State::Asked { .. } => {
                self.state = State::AskedAgain { until: now + SILENCE_TIMEOUT };
                Step::Retire
            }
            State::AskedAgain { .. } => Step::Close,
        })
    }

    #[inline]
    pub(crate) fn next_timeout(&self, is_idle: bool) -> Option<Instant> {
        match self.state {
            State::Trusted if is_idle && !self.keep_alive_while_idle => None,
            State::Trusted => self.last_input.checked_add(self.keep_alive?),
            State::Asked { until } | State::AskedAgain { until } => Some(until),
        }
    }

    fn ask(&mut self, question: Step, now: Instant) -> Step {
        self.state = State::Asked { until: now + PROBE_TIMEOUT };
        self.is_ping_welcome = false;
        question
    }
}
