//! Whether a route's idle connections have died without a word, as they do behind a NAT.
//!
//! Silence alone proves nothing, since the server may be slow. So two silent connections start an
//! experiment: one request goes on a new connection, and if that is answered, the next goes on an
//! old one. Only if that is silent too are the old ones given up. An answer on any of them ends it.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Suspicion {
    /// Connections last heard of up to this time are the suspects.
    heard_until: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    OneSilent,
    WantsControl,
    AwaitsControl,
    /// A connection that is no suspect was answered at this time.
    WantsTrial(Instant),
    AwaitsTrial(Instant),
}

/// The connection that the next request should have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    New,
    Suspect,
}

impl Suspicion {
    /// A connection that was leased at `leased`, after it had been idle, got no answer.
    pub(crate) fn new(leased: Instant, idle_before: Duration) -> Self {
        // What has been idle for far less time may well be alive, and proves nothing about the
        // rest.
        Self { heard_until: leased - idle_before / 2, stage: Stage::OneSilent }
    }

    pub(crate) fn suspects(&self, last_heard: Instant) -> bool {
        last_heard <= self.heard_until
    }

    /// Each test is asked for once, so that a slow server costs few dials.
    pub(crate) fn poll_test(&mut self) -> Option<Test> {
        let (test, next) = match self.stage {
            Stage::WantsControl => (Test::New, Stage::AwaitsControl),
            Stage::WantsTrial(since) => (Test::Suspect, Stage::AwaitsTrial(since)),
            Stage::OneSilent | Stage::AwaitsControl | Stage::AwaitsTrial(_) => return None,
        };
        self.stage = next;
        Some(test)
    }

    /// A connection that is no suspect was answered.
    pub(crate) fn handle_answer_elsewhere(&mut self, now: Instant) {
        if let Stage::WantsControl | Stage::AwaitsControl = self.stage {
            self.stage = Stage::WantsTrial(now);
        }
    }

    /// A suspect that was leased at `leased` got no answer. Returns whether that condemns the rest.
    pub(crate) fn handle_silent_suspect(&mut self, leased: Instant) -> bool {
        match self.stage {
            Stage::WantsTrial(since) | Stage::AwaitsTrial(since) => leased >= since,
            Stage::OneSilent | Stage::WantsControl | Stage::AwaitsControl => {
                self.stage = Stage::WantsControl;
                false
            }
        }
    }
}
