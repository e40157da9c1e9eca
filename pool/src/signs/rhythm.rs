//! How soon a route is asked for again, and so whether its idle connection is really unneeded.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rhythm {
    last_release: Option<Instant>,
    /// The last demand that came after a release, and that release.
    last_return: Option<(Instant, Instant)>,
}

impl Rhythm {
    #[inline]
    pub(crate) fn handle_release(&mut self, now: Instant) {
        self.last_release = Some(now);
    }

    #[inline]
    pub(crate) fn handle_demand(&mut self, now: Instant) {
        if let Some(released) = self.last_release.take() {
            self.last_return = Some((released, now));
        }
    }

    /// How long the route last went without a demand after a release.
    pub(crate) fn gap(&self) -> Option<Duration> {
        self.last_return.map(|(released, asked)| asked.saturating_duration_since(released))
    }

    /// Whether the route has been used, and not asked for since.
    pub(crate) fn is_one_off(&self) -> bool {
        self.last_release.is_some() && self.last_return.is_none()
    }

    /// Whether the route's callers come straight back.
    pub(crate) fn is_busy(&self) -> bool {
        self.gap().is_some_and(|gap| gap < BUSY_GAP)
    }
}

/// A caller that sends its next request at once may still have to wait this long for a core.
pub(crate) const BUSY_GAP: Duration = Duration::from_millis(50);
