//! The record of one connection. Only [`Connections`](super::Connections) changes it.

use std::time::{Duration, Instant};

use crate::list::List;
use crate::{CloseReason, Home, Opened, Types, earliest};

/// Its size is a third of what an idle connection costs, so its counts are no wider than needed.
#[derive(Debug)]
pub(crate) struct Connection<T: Types> {
    pub(super) serial: u64,
    pub(crate) route: usize,
    pub(crate) state: State,
    /// When the connection entered its state.
    pub(crate) since: Instant,
    pub(crate) outlook: Outlook,
    pub(crate) tag: Option<T::Tag>,
    /// Its leases, oldest first.
    pub(crate) leases: List,
    /// How many leases it has had, up to 255.
    pub(crate) uses: u8,
    /// Its peer is being asked whether it is alive.
    pub(crate) is_withheld: bool,

    // What its dial found.
    pub(crate) home: Option<Home<T::Handle>>,
    pub(crate) capacity: u16,
    /// Its key in the route's table of addresses, if there is one.
    pub(crate) address: u16,
    pub(crate) ttl: Option<Ttl>,
    /// Waiters up to this serial number came before the connection opened.
    pub(crate) last_earlier_waiter: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum State {
    Connecting {
        /// Until then no other doubted route may have the dial's slot. A scout is given up then.
        chance_ends: Instant,
        /// It goes to one certain address, and no waiter counts on it.
        is_scout: bool,
    },
    Leased {
        is_exclusive: bool,
    },
    Idle {
        life: Duration,
        /// The search for a slot has found that `min_idle` keeps this connection.
        is_kept: bool,
    },
}

/// How near a connection is to its end. Only a `Sound` one counts towards `min_idle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    Sound,
    /// It is idle, and near the end of its idle life, its TTL or its uses. A lease undoes this.
    Expiring,
    /// It was in use near its TTL. A dial has been called for in its place, and it is leased last.
    Replaced,
    /// It gets no further lease, and is closed when its last one ends.
    Retired(CloseReason),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ttl {
    /// From here on a replacement is due.
    pub(crate) renews: Instant,
    /// The time from then to the end. It takes half the room of a second `Instant`.
    lead_nanos: u64,
}

impl Ttl {
    /// `None` is a life without end.
    fn new(life: Duration, now: Instant) -> Option<Self> {
        let (ends, lead) = (now.checked_add(life)?, lead(life));
        Some(Self { renews: ends - lead, lead_nanos: lead.as_nanos() as u64 })
    }

    pub(crate) fn ends(self) -> Instant {
        self.renews + Duration::from_nanos(self.lead_nanos)
    }
}

/// What a connection can do for a demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vacancy {
    /// It is idle.
    Whole,
    /// It has leases, and room for a further one.
    Stream,
    /// Its capacity is zero for now.
    Paused,
    /// It has room, which nobody gets until its peer has shown life.
    Withheld,
}

impl<T: Types> Connection<T> {
    pub(super) fn new(serial: u64, route: usize, state: State, now: Instant) -> Self {
        Self {
            serial,
            route,
            state,
            since: now,
            outlook: Outlook::Sound,
            tag: None,
            leases: List::default(),
            uses: 0,
            is_withheld: false,
            home: None,
            capacity: 0,
            address: 0,
            ttl: None,
            last_earlier_waiter: 0,
        }
    }

    pub(super) fn open(&mut self, opened: Opened<T::Handle>, last_waiter: u64, now: Instant) {
        self.home = Some(opened.home);
        self.set_capacity(opened.capacity);
        self.ttl = Ttl::new(opened.ttl, now);
        self.last_earlier_waiter = last_waiter;
    }

    pub(super) fn set_capacity(&mut self, capacity: u32) {
        self.capacity = u16::try_from(capacity).unwrap_or(u16::MAX);
    }

    pub(crate) fn vacancy(&self) -> Option<Vacancy> {
        let vacancy = match self.state {
            State::Connecting { .. } => None,
            _ if self.is_retired() => None,
            _ if self.capacity == 0 => Some(Vacancy::Paused),
            State::Idle { .. } => Some(Vacancy::Whole),
            State::Leased { is_exclusive } => {
                let has_room = (1..usize::from(self.capacity)).contains(&self.leases.len());
                (has_room && !is_exclusive).then_some(Vacancy::Stream)
            }
        };
        match vacancy {
            Some(Vacancy::Whole | Vacancy::Stream) if self.is_withheld => Some(Vacancy::Withheld),
            _ => vacancy,
        }
    }

    /// Whether the connection is neither paused nor withheld.
    pub(crate) fn is_serving(&self) -> bool {
        self.capacity > 0 && !self.is_withheld
    }

    pub(crate) fn is_retired(&self) -> bool {
        matches!(self.outlook, Outlook::Retired(_))
    }

    pub(crate) fn is_past_ttl(&self, now: Instant) -> bool {
        // The first comparison spares the warm path the sum.
        self.ttl.is_some_and(|ttl| now >= ttl.renews && now >= ttl.ends())
    }

    /// Why an idle connection may no longer be used, if so.
    pub(crate) fn expiry(&self, idle_for: Duration, now: Instant) -> Option<CloseReason> {
        match self.state {
            _ if self.is_past_ttl(now) => Some(CloseReason::Ttl),
            State::Idle { life, .. } if idle_for >= life => match self.outlook {
                // It is for its age that a replaced connection was left idle.
                Outlook::Replaced => Some(CloseReason::Ttl),
                _ => Some(CloseReason::IdleTimeout),
            },
            _ => None,
        }
    }

    /// When an idle connection starts to expire or, once it has started, when it ends.
    pub(crate) fn next_check(&self) -> Option<Instant> {
        let State::Idle { life, .. } = self.state else { return None };
        let (idle, ttl) = match self.outlook {
            Outlook::Sound => (life - lead(life), self.ttl.map(|ttl| ttl.renews)),
            _ => (life, self.ttl.map(Ttl::ends)),
        };
        earliest(self.since.checked_add(idle), ttl)
    }

    /// Whether the connection has served nobody, and was opened less than `time` ago.
    pub(crate) fn went_unused_within(&self, time: Duration, now: Instant) -> bool {
        self.uses == 0 && now.saturating_duration_since(self.since) < time
    }

    /// What is about to end a connection that is idle and not sound.
    pub(crate) fn why_ending(&self, now: Instant) -> CloseReason {
        let idle_for = now.saturating_duration_since(self.since);
        match self.state {
            _ if self.ttl.is_some_and(|ttl| now >= ttl.renews) => CloseReason::Ttl,
            State::Idle { life, .. } if idle_for >= life - lead(life) => CloseReason::IdleTimeout,
            _ => CloseReason::UseLimit,
        }
    }
}

/// How long before the end of `life` a replacement is dialled.
fn lead(life: Duration) -> Duration {
    (life / 4).min(LONGEST_LEAD)
}

/// Enough for a slow handshake, and little of a long life.
const LONGEST_LEAD: Duration = Duration::from_secs(5);
