//! Model callers, and the record of each request.

use std::time::Duration;

use fastrand::Rng;

use crate::servers::FOR_EVER;
use crate::world::{exponential, secs};

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// The routes that it sends to, in rotation.
    pub(crate) routes: std::ops::Range<usize>,
    pub(crate) pace: Pace,
    pub(crate) starts: Duration,
    pub(crate) stops: Duration,
    /// It sends each request from the callback of the last, and so from that connection's owner.
    pub(crate) stays_near: bool,
    pub(crate) timeout: Duration,
    /// It keeps its timeout to itself, and cancels when that has passed.
    pub(crate) cancels: bool,
    /// How long its answers take, in place of the server's usual time.
    pub(crate) answer_time: Option<Duration>,
    pub(crate) endpoint: u64,
    /// After how long a request that has had no answer asks for a copy.
    pub(crate) hedge: Option<Duration>,
    /// How many retries each request may have.
    pub(crate) retries: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pace {
    /// Open loop: requests come at random, this many a second, whatever becomes of them.
    Rate(f64),
    /// Closed loop: the next request comes about this long after the last has ended.
    Pause(Duration),
    Once,
}

impl Caller {
    pub(crate) fn new(route: usize, pace: Pace) -> Self {
        Self {
            routes: route..route + 1,
            pace,
            starts: Duration::ZERO,
            stops: FOR_EVER,
            stays_near: false,
            timeout: secs(300),
            cancels: false,
            answer_time: None,
            endpoint: 0,
            hedge: None,
            retries: 0,
        }
    }

    pub(crate) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn starting(self, starts: Duration) -> Self {
        Self { starts, ..self }
    }

    /// The time from one request to the next, in an open loop.
    pub(crate) fn interval(&self, rng: &mut Rng) -> Option<Duration> {
        let Pace::Rate(rate) = self.pace else { return None };
        Some(exponential(rng, Duration::from_secs_f64(1.0 / rate)))
    }

    /// The time from the end of one request to the next, in a closed loop.
    pub(crate) fn pause(&self, rng: &mut Rng) -> Option<Duration> {
        let Pace::Pause(pause) = self.pace else { return None };
        Some(pause.mul_f64(0.5 + rng.f64()))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) caller: usize,
    pub(crate) route: usize,
    pub(crate) began: Duration,
    pub(crate) answer_time: Duration,
    /// When it got a connection.
    pub(crate) sent: Option<Duration>,
    /// That connection's serial number.
    pub(crate) connection: u64,
    /// Which of its server's replicas that is.
    pub(crate) replica: Option<usize>,
    pub(crate) retries: u32,
    /// The index of its copy or, if it is one, of its original.
    pub(crate) copy: Option<usize>,
    pub(crate) copy_of: Option<usize>,
    /// When it ended, and whether it had its answer.
    pub(crate) end: Option<(Duration, bool)>,
}

impl Request {
    pub(crate) fn succeeded_at(&self) -> Option<Duration> {
        self.end.filter(|&(_, is_success)| is_success).map(|(at, _)| at)
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.end, Some((_, false)))
    }
}
