//! Keeps a request's record as it goes.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::message::{Delivery, Info, Phase, Url};

#[derive(Clone)]
pub(crate) struct Trace {
    /// Its `url` is filled in when the record is handed out.
    pub(crate) info: Info,
    pub(crate) status: Option<u16>,
    phase: Phase,
    phase_began: Instant,
    delivery: Delivery,
}

/// How far a dial has come.
#[derive(Clone, Debug)]
pub(crate) struct DialMarks {
    /// When each phase began. There is always one.
    pub(crate) phases: Vec<(Phase, Instant)>,
    pub(crate) peer: Option<SocketAddr>,
}

impl Trace {
    pub(crate) fn new(now: Instant) -> Self {
        let (phase, delivery) = (Phase::Queue, Delivery::NotSent);
        Self { info: Info::default(), status: None, phase, phase_began: now, delivery }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    pub(crate) fn time_in_phase(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.phase_began)
    }

    /// How long the server took to begin its answer, unless earlier attempts are in that sum.
    pub(crate) fn first_byte_time(&self) -> Option<Duration> {
        (self.info.attempts == 1 && self.info.redirects == 0)
            .then_some(self.info.timings.first_byte)
    }

    pub(crate) fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// Books the time up to `now` on the current phase. An earlier `now` books none.
    pub(crate) fn enter(&mut self, phase: Phase, now: Instant) {
        if let Some(spent) = now.checked_duration_since(self.phase_began) {
            *self.info.timings.of(self.phase) += spent;
            self.phase_began = now;
        }
        self.phase = phase;
    }

    /// The request has been waiting for this dial, from its start or from some time in it.
    pub(crate) fn follow_dial(&mut self, marks: &DialMarks) {
        for &(phase, began) in &marks.phases {
            self.enter(phase, began);
        }
        self.info.peer = marks.peer;
    }

    pub(crate) fn reach(&mut self, delivery: Delivery) {
        self.delivery = self.delivery.max(delivery);
    }

    /// The record of a copy, which is sent at `now`. Each of the two counts the other's attempt.
    pub(super) fn fork(&mut self, now: Instant) -> Self {
        self.info.hedged = true;
        let mut copy = self.clone();
        copy.enter(Phase::Queue, now);
        self.info.attempts += 1;
        copy
    }

    /// The request is about to be sent again.
    pub(super) fn forget_attempt(&mut self) {
        self.status = None;
        self.info.server_certificates = None;
        self.info.upload_cut = false;
        self.info.decompressed = false;
    }

    /// A redirect leads away `from` a URL. Each hop has its own connection and attempts.
    pub(super) fn begin_hop(&mut self, from: &Url) {
        self.info.add_earlier_url(from);
        let Info { timings, retries, hedged, hedge_won, redirects, .. } = self.info;
        self.info = Info {
            timings,
            retries,
            hedged,
            hedge_won,
            redirects: redirects + 1,
            earlier_urls: self.info.earlier_urls.take(),
            ..Info::default()
        };
    }

    /// The peer stays until the retry has one of its own, since the retry is to avoid it.
    pub(super) fn begin_retry(&mut self) {
        self.info.retries += 1;
        self.info.connection_id = None;
        self.info.reused = false;
    }

    /// The request ends as an `earlier` attempt did. The times and counts are still those of all.
    pub(super) fn return_to(&mut self, earlier: &Self, now: Instant) {
        self.enter(earlier.phase, now);
        self.status = earlier.status;
        let Info { peer, connection_id, reused, upload_cut, decompressed, .. } = earlier.info;
        let (url, server_certificates) = (None, earlier.info.server_certificates.clone());
        self.info = Info {
            url,
            peer,
            connection_id,
            server_certificates,
            reused,
            upload_cut,
            decompressed,
            earlier_urls: self.info.earlier_urls.take(),
            ..self.info
        };
    }

    /// The record as it stands at `now`.
    #[inline(always)]
    pub(crate) fn report(&mut self, url: Url, now: Instant) -> Info {
        let info = self.last_report(url, now);
        self.info.server_certificates.clone_from(&info.server_certificates);
        self.info.earlier_urls.clone_from(&info.earlier_urls);
        info
    }

    /// Like [`report`](Self::report), but it gives away what is shared, and so touches no count.
    #[inline(always)]
    pub(crate) fn last_report(&mut self, url: Url, now: Instant) -> Info {
        self.enter(self.phase, now);
        let server_certificates = self.info.server_certificates.take();
        let earlier_urls = self.info.earlier_urls.take();
        Info { url: Some(url), server_certificates, earlier_urls, ..self.info }
    }
}
