//! Model servers.

use std::time::Duration;

use fastrand::Rng;
use moorline_pool::LaneId;

use crate::replicas::Replica;
use crate::world::{exponential, ms, secs};

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub(crate) dial_time: Duration,
    pub(crate) answer_time: AnswerTime,
    /// How many requests a connection carries at a time.
    pub(crate) capacity: u32,
    /// The width that its connections are opened with.
    pub(crate) width: usize,
    /// The client learns the capacity only from a dial.
    pub(crate) negotiates: bool,
    /// A connection is retired after this many requests.
    pub(crate) requests_per_connection: usize,
    /// The host's addresses, if the pool is to be told of them.
    pub(crate) replicas: Vec<Replica>,
    /// In order.
    pub(crate) outages: Vec<Outage>,
    pub(crate) lane: Option<LaneId>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AnswerTime {
    Fixed(Duration),
    /// Exponential, with this mean.
    Random(Duration),
    /// One answer in ten takes thirty times as long as the others, which take this.
    Mixed(Duration),
    /// One answer in a hundred takes a hundred times as long as the others, which take this.
    Tail(Duration),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    pub(crate) from: Duration,
    pub(crate) until: Duration,
    pub(crate) kind: Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Down {
    /// The process is gone: its connections close, and dials are refused.
    Refusing,
    /// The packets are lost: nothing is answered.
    Silent,
}

impl Server {
    pub(crate) fn answering_in(time: Duration) -> Self {
        Self {
            dial_time: ms(2),
            answer_time: AnswerTime::Fixed(time),
            capacity: 1,
            width: 1,
            negotiates: false,
            requests_per_connection: usize::MAX,
            replicas: Vec::new(),
            outages: Vec::new(),
            lane: None,
        }
    }

    pub(crate) fn negotiating(self, capacity: u32) -> Self {
        Self { capacity, negotiates: true, ..self }
    }

    pub(crate) fn down(mut self, kind: Down, from: Duration, until: Duration) -> Self {
        self.outages.push(Outage { from, until, kind });
        self
    }

    pub(crate) fn dead(rng: &mut Rng) -> Self {
        Self::answering_in(ms(1)).down(Down::any(rng), Duration::ZERO, FOR_EVER)
    }

    /// A server that is dead from the start, dies later, or comes and goes.
    pub(crate) fn failing(rng: &mut Rng) -> Self {
        let server = Self::answering_in(ms(rng.u64(1..20)));
        let kind = Down::any(rng);
        match rng.u8(..3) {
            0 => server.down(kind, ms(rng.u64(..3000)), FOR_EVER),
            1 => {
                let period = ms(rng.u64(300..2000));
                (0..8).fold(server, |it, n| it.down(kind, period * 2 * n, period * (2 * n + 1)))
            }
            _ => server.down(kind, Duration::ZERO, FOR_EVER),
        }
    }

    pub(crate) fn state(&self, now: Duration) -> Option<Down> {
        self.outages.iter().find(|it| (it.from..it.until).contains(&now)).map(|it| it.kind)
    }

    /// When a dial that starts `now` ends, and whether it succeeds.
    pub(crate) fn dial(&self, now: Duration) -> (Duration, bool) {
        // Linux sends a SYN again after 1, 3 and 7 s.
        let mut attempts = [0, 1, 3, 7].into_iter().map(|delay| now + secs(delay));
        match attempts.find(|&sent| self.state(sent) != Some(Down::Silent)) {
            Some(sent) => (sent + self.dial_time, self.state(sent).is_none()),
            None => (now + CONNECT_TIMEOUT, false),
        }
    }
}

impl Down {
    pub(crate) fn any(rng: &mut Rng) -> Self {
        if rng.bool() { Self::Refusing } else { Self::Silent }
    }
}

impl AnswerTime {
    pub(crate) fn draw(self, rng: &mut Rng) -> Duration {
        match self {
            Self::Fixed(time) => time,
            Self::Random(mean) => exponential(rng, mean),
            Self::Mixed(quick) => quick * if rng.u8(..10) == 0 { 30 } else { 1 },
            Self::Tail(quick) => quick * if rng.u8(..100) == 0 { 100 } else { 1 },
        }
    }

    pub(crate) fn mean(self) -> Duration {
        match self {
            Self::Fixed(mean) | Self::Random(mean) => mean,
            Self::Mixed(quick) => quick * 39 / 10,
            Self::Tail(quick) => quick * 199 / 100,
        }
    }
}

pub(crate) const FOR_EVER: Duration = secs(1 << 20);
const CONNECT_TIMEOUT: Duration = secs(10);
