//! Model addresses of one host, each with a server behind it that may sicken.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use moorline_pool::Aim;

use crate::servers::FOR_EVER;
use crate::world::{ms, secs};

#[derive(Clone, Debug)]
pub(crate) struct Replica {
    pub(crate) address: SocketAddr,
    /// While the name resolves to it.
    pub(crate) listed: Range<Duration>,
    pub(crate) spells: Vec<(Range<Duration>, Ailment)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ailment {
    /// This part of the requests gets a 503 at once.
    Unavailable(f64),
    /// Answers take this many times as long.
    Slow(u32),
    /// Each request has its connection reset.
    Resetting,
    /// Requests are taken, and never answered.
    Hanging,
    /// The process is gone: requests are reset, and dials refused.
    Refusing,
    /// Open connections work, and dials get no answer.
    Backlogged,
}

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Success,
    Unavailable,
    Reset,
}

/// How a dial goes.
pub(crate) struct Race {
    /// The time lost on addresses that did not answer.
    pub(crate) delay: Duration,
    pub(crate) missed: Vec<SocketAddr>,
    pub(crate) winner: Option<usize>,
}

impl Replica {
    pub(crate) fn several(count: usize) -> Vec<Self> {
        (1..=count).map(|number| Self::at(Ipv4Addr::new(10, 0, 0, number as u8).into())).collect()
    }

    pub(crate) fn ipv6() -> Self {
        Self::at(Ipv6Addr::LOCALHOST.into())
    }

    fn at(ip: IpAddr) -> Self {
        Self { address: (ip, 80).into(), listed: Duration::ZERO..FOR_EVER, spells: Vec::new() }
    }

    /// When and how a request is answered that would take `usual` elsewhere.
    pub(crate) fn reply(
        &self,
        usual: Duration,
        now: Duration,
        rng: &mut Rng,
    ) -> Option<(Duration, Reply)> {
        Some(match self.ailment(now) {
            Some(Ailment::Unavailable(part)) if rng.f64() < part => (AT_ONCE, Reply::Unavailable),
            Some(Ailment::Slow(factor)) => (usual * factor, Reply::Success),
            Some(Ailment::Resetting | Ailment::Refusing) => (AT_ONCE, Reply::Reset),
            Some(Ailment::Hanging) => return None,
            Some(Ailment::Unavailable(_) | Ailment::Backlogged) | None => (usual, Reply::Success),
        })
    }

    fn ailment(&self, now: Duration) -> Option<Ailment> {
        self.spells.iter().find(|(time, _)| time.contains(&now)).map(|&(_, ailment)| ailment)
    }
}

/// Tries the addresses as the connecting reactor does: in turn, IPv6 first, and by the pool's aim.
pub(crate) fn race(replicas: &[Replica], aim: &Aim, turn: usize, now: Duration) -> Race {
    let mut order =
        Vec::from_iter((0..replicas.len()).filter(|&it| replicas[it].listed.contains(&now)));
    let place = |index: usize| match aim {
        Aim::AnyBefore(last) => last.iter().position(|&it| it == replicas[index].address),
        Aim::Only(_) => None,
    };
    order.sort_by_key(|&index| place(index));
    let preferred = order.iter().filter(|&&index| place(index).is_none()).count();
    order[..preferred].rotate_left(turn % preferred.max(1));
    order[..preferred].sort_by_key(|&index| replicas[index].address.is_ipv4());
    if let Some(&only) = order.iter().find(|&&it| *aim == Aim::Only(replicas[it].address)) {
        order = vec![only];
    }

    let mut race = Race { delay: Duration::ZERO, missed: Vec::new(), winner: None };
    for index in order {
        match replicas[index].ailment(now) {
            Some(Ailment::Refusing) => {}
            Some(Ailment::Backlogged) => race.delay += ms(250),
            _ => return Race { winner: Some(index), ..race },
        }
        race.missed.push(replicas[index].address);
    }
    Race { delay: if race.delay.is_zero() { AT_ONCE } else { secs(10) }, ..race }
}

const AT_ONCE: Duration = Duration::from_micros(100);
