//! How addresses have fared lately, and the order in which to try them. It is pure.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::Preference;
use super::bounded::make_room;

#[derive(Debug)]
pub(super) struct AddressBook {
    latest: HashMap<SocketAddr, (Instant, Standing)>,
    local_address: Option<IpAddr>,
}

/// The addresses for one dial.
#[derive(Debug)]
pub(super) struct Candidates {
    /// Those to try, best first.
    pub(super) order: Vec<SocketAddr>,
    /// All of the host's that a socket of ours can reach.
    pub(super) all: BTreeSet<SocketAddr>,
}

#[derive(Clone, Copy, Debug)]
enum Standing {
    Dead,
    Alive { opening: Duration },
}

impl AddressBook {
    pub(super) fn new(local_address: Option<IpAddr>) -> Self {
        Self { latest: HashMap::new(), local_address }
    }

    pub(super) fn mark_dead(&mut self, peer: SocketAddr, now: Instant) {
        self.mark(peer, Standing::Dead, now);
    }

    /// `opening` is how long it took from the connect until the connection was open.
    pub(super) fn mark_alive(&mut self, peer: SocketAddr, opening: Duration, now: Instant) {
        if opening.is_zero() {
            self.latest.remove(&peer);
        } else {
            self.mark(peer, Standing::Alive { opening }, now);
        }
    }

    /// The longest time that the last opening took at any of these.
    pub(super) fn usual_opening(&self, peers: &[SocketAddr]) -> Duration {
        let times = peers.iter().filter_map(|peer| match self.latest.get(peer)? {
            (_, Standing::Alive { opening }) => Some(*opening),
            (_, Standing::Dead) => None,
        });
        times.max().unwrap_or_default()
    }

    /// The addresses for one dial: starting one further with each `turn`, with the families
    /// alternating (RFC 8305 4), and then those that failed lately and those that are to be last.
    pub(super) fn candidates(
        &self,
        mut peers: Vec<SocketAddr>,
        preference: &Preference,
        turn: usize,
        now: Instant,
    ) -> Candidates {
        // A race tells its attempts apart by their address, so repeats must go.
        let mut all = BTreeSet::new();
        peers.retain(|&peer| {
            self.local_address.is_none_or(|local| local.is_ipv4() == peer.is_ipv4())
                && all.insert(peer)
        });
        if peers.len() == 1 {
            return Candidates { order: peers, all };
        }
        let last = match preference {
            &Preference::Only(peer) if all.contains(&peer) => {
                return Candidates { order: vec![peer], all };
            }
            Preference::Only(_) => Vec::new(),
            Preference::Last(last) => last.iter().copied().filter(|it| all.contains(it)).collect(),
        };
        peers.retain(|peer| !last.contains(peer));
        let (dead, alive) = peers.into_iter().partition(|peer| self.is_dead(peer, now));
        Candidates { order: [interleave(alive, turn), interleave(dead, turn), last].concat(), all }
    }

    fn is_dead(&self, peer: &SocketAddr, now: Instant) -> bool {
        matches!(self.latest.get(peer), Some((since, Standing::Dead)) if now - *since < DEAD_FOR)
    }

    fn mark(&mut self, peer: SocketAddr, standing: Standing, now: Instant) {
        make_room(&mut self.latest, |&(time, _)| time);
        self.latest.insert(peer, (now, standing));
    }
}

pub(super) fn interleave(addresses: Vec<SocketAddr>, turn: usize) -> Vec<SocketAddr> {
    let prefers_v4 = addresses.first().is_some_and(SocketAddr::is_ipv4);
    let (first, second): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv4() == prefers_v4);
    let rounds = 0..first.len().max(second.len());
    let nth = |family: &[SocketAddr], round: usize| {
        (round < family.len()).then(|| family[(turn % family.len() + round) % family.len()])
    };
    rounds.flat_map(|round| [nth(&first, round), nth(&second, round)]).flatten().collect()
}

/// Long enough to spare most dials the wait, and short enough to take a restarted peer back soon.
const DEAD_FOR: Duration = Duration::from_secs(10);

#[cfg(test)]
mod tests {
    use super::*;

    fn peers(addresses: &[&str]) -> Vec<SocketAddr> {
        addresses.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 80)).collect()
    }

    fn order(book: &AddressBook, addresses: &[&str], turn: usize, now: Instant) -> Vec<String> {
        let candidates = book.candidates(peers(addresses), &Preference::Last(vec![]), turn, now);
        candidates.order.iter().map(|peer| peer.ip().to_string()).collect()
    }

    #[test]
    fn an_address_that_is_given_twice_is_tried_once() {
        let (book, host) = (AddressBook::new(None), ["127.0.0.2", "127.0.0.1", "127.0.0.2"]);
        assert_eq!(order(&book, &host, 0, Instant::now()), host[..2]);
    }

    #[test]
    fn a_preference_holds_for_the_addresses_that_the_host_has() {
        let (book, now) = (AddressBook::new(None), Instant::now());
        let &[a, b, c, gone] = &peers(&["::1", "::2", "::3", "::4"])[..] else { unreachable!() };
        let order = |preference, turn| book.candidates(vec![a, b, c], &preference, turn, now).order;
        assert_eq!(order(Preference::Last(vec![gone, a]), 0), [b, c, a]);
        assert_eq!(order(Preference::Last(vec![gone, a]), 1), [c, b, a]);
        assert_eq!(order(Preference::Only(c), 0), [c]);
        assert_eq!(order(Preference::Only(gone), 0), [a, b, c]);
    }

    #[test]
    fn families_alternate_and_each_dial_starts_one_further() {
        let (book, now) = (AddressBook::new(None), Instant::now());
        let host = ["::1", "::2", "127.0.0.1", "127.0.0.2"];
        assert_eq!(order(&book, &host, 0, now), ["::1", "127.0.0.1", "::2", "127.0.0.2"]);
        assert_eq!(order(&book, &host, 1, now), ["::2", "127.0.0.2", "::1", "127.0.0.1"]);
    }

    #[test]
    fn a_dead_address_goes_last_for_a_while() {
        let (mut book, now) = (AddressBook::new(None), Instant::now());
        let host = ["127.0.0.1", "127.0.0.2"];
        book.mark_dead("127.0.0.1:80".parse().unwrap(), now);
        for turn in 0..2 {
            assert_eq!(order(&book, &host, turn, now), ["127.0.0.2", "127.0.0.1"]);
        }
        assert_eq!(order(&book, &host, 2, now + DEAD_FOR), host);
    }
}
