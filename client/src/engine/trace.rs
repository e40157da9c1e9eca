//! Keeps a request's record as it goes.

use std::time::Instant;

use super::dialing::DialMarks;
use crate::message::{Delivery, Info, Phase, Url};

pub(super) struct Trace {
    /// Its `url` is filled in when the record is handed out.
    pub(super) info: Info,
    pub(super) status: Option<u16>,
    phase: Phase,
    phase_began: Instant,
    delivery: Delivery,
}

impl Trace {
    #[inline]
    pub(super) fn new(now: Instant) -> Self {
        let (phase, delivery) = (Phase::Queue, Delivery::NotSent);
        Self { info: Info::default(), status: None, phase, phase_began: now, delivery }
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// Books the time up to `now` on the current phase. An earlier `now` books none.
    #[inline]
    pub(super) fn enter(&mut self, phase: Phase, now: Instant) {
        if let Some(spent) = now.checked_duration_since(self.phase_began) {
            *self.info.timings.of(self.phase) += spent;
            self.phase_began = now;
        }
        self.phase = phase;
    }

    /// The request has been waiting for this dial, from its start or from some time in it.
    pub(super) fn follow_dial(&mut self, marks: &DialMarks) {
        for &(phase, began) in &marks.phases {
            self.enter(phase, began);
        }
        self.info.peer = marks.peer;
    }

    #[inline]
    pub(super) fn reach(&mut self, delivery: Delivery) {
        self.delivery = self.delivery.max(delivery);
    }

    /// The record as it stands at `now`.
    #[inline]
    pub(super) fn report(&mut self, url: &Url, now: Instant) -> Info {
        self.enter(self.phase, now);
        Info { url: Some(url.clone()), ..self.info }
    }
}
