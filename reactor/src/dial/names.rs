//! What the resolver has said of each name, and when to ask it again. It is pure.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bounded::make_room;
use super::shortage::is_our_shortage;

#[derive(Debug)]
pub(super) struct NameCache {
    overrides: HashMap<String, Rotation>,
    records: HashMap<String, Record>,
    cache_time: Duration,
}

/// What a new dial is to do about its name.
#[derive(Debug)]
pub(super) enum Advice {
    Connect,
    Fail(Arc<io::Error>),
    LookUp(NameKind),
}

/// Whether a name has ever resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NameKind {
    New,
    Known,
}

#[derive(Debug, Default)]
struct Rotation {
    /// Port 0 stands for the dial's own.
    addresses: Vec<SocketAddr>,
    /// Counts dials, so that each starts at the next address.
    turn: usize,
}

#[derive(Debug)]
struct Record {
    /// The last addresses that the name had. They outlive their cache time, for a lookup that hangs.
    rotation: Rotation,
    resolved: Option<Resolved>,
    /// When the last lookup ended.
    answered_at: Instant,
    trust: Trust,
    backoff: Backoff,
}

#[derive(Clone, Copy, Debug)]
struct Resolved {
    at: Instant,
    took: Duration,
}

/// What has become of the last lookup's answer.
#[derive(Debug)]
enum Trust {
    Full,
    /// None of the addresses worked, or a slow lookup failed to renew them.
    Doubted,
    Failed(Arc<io::Error>),
}

/// How long an answer that is of no use is kept all the same, to spare the resolver.
#[derive(Debug, Default)]
struct Backoff {
    hold: Duration,
    last_failure: Option<Instant>,
}

impl NameCache {
    pub(super) fn new(overrides: HashMap<String, Vec<SocketAddr>>, cache_time: Duration) -> Self {
        let overrides = (overrides.into_iter())
            .map(|(name, addresses)| (name, Rotation { addresses, turn: 0 }))
            .collect();
        Self { overrides, records: HashMap::new(), cache_time }
    }

    pub(super) fn advise(&self, host: &str, now: Instant) -> Advice {
        if self.overrides.contains_key(host) || host.parse::<IpAddr>().is_ok() {
            return Advice::Connect;
        }
        let Some(record) = self.records.get(host) else {
            return Advice::LookUp(NameKind::New);
        };
        let age = now.saturating_duration_since(record.answered_at);
        let is_held = age < record.backoff.hold.min(self.cache_time);
        match &record.trust {
            Trust::Full if age < self.cache_time => Advice::Connect,
            Trust::Doubted if is_held => Advice::Connect,
            Trust::Failed(error) if is_held => Advice::Fail(error.clone()),
            _ if record.resolved.is_some() => Advice::LookUp(NameKind::Known),
            _ => Advice::LookUp(NameKind::New),
        }
    }

    /// How long a lookup of `host` may take before dials go ahead with its last addresses, if they
    /// may at all (as in RFC 8767). A resolver that is always slow is waited for.
    pub(super) fn patience(&self, host: &str, now: Instant) -> Option<Duration> {
        let Resolved { at, took } = self.records.get(host)?.resolved?;
        let is_usable = !self.cache_time.is_zero() && now - at < LONGEST_STALE;
        is_usable.then(|| (LEAST_PATIENCE + 2 * took).min(MOST_PATIENCE))
    }

    /// The addresses of `host`, and a number that is one higher at each call.
    pub(super) fn next_turn(&mut self, host: &str, port: u16) -> (Vec<SocketAddr>, usize) {
        let recorded = self.records.get_mut(host).map(|record| &mut record.rotation);
        let Some(rotation) = self.overrides.get_mut(host).or(recorded) else {
            return (Vec::from_iter(host.parse().map(|ip| SocketAddr::new(ip, port))), 0);
        };
        let turn = rotation.turn;
        rotation.turn = turn.wrapping_add(1);
        let mut peers = rotation.addresses.clone();
        peers.iter_mut().filter(|peer| peer.port() == 0).for_each(|peer| peer.set_port(port));
        (peers, turn)
    }

    pub(super) fn handle_answer(
        &mut self,
        host: &str,
        mut addresses: Vec<IpAddr>,
        took: Duration,
        now: Instant,
    ) {
        // A resolver that shuffles its answer would undo the rotation. Only the family that it
        // puts first says something.
        let prefers_v4 = addresses.first().is_some_and(IpAddr::is_ipv4);
        addresses.sort_by_key(|address| (address.is_ipv4() != prefers_v4, *address));
        addresses.dedup();
        let record = self.record(host, Trust::Full, now);
        record.rotation.addresses = addresses.into_iter().map(|ip| (ip, 0).into()).collect();
        record.resolved = Some(Resolved { at: now, took });
    }

    /// Returns whether the name's last addresses stay in use. They do if the lookup hung before it
    /// failed, since that tells of the resolver and not of the name.
    pub(super) fn handle_failed_lookup(
        &mut self,
        host: &str,
        error: Arc<io::Error>,
        took: Duration,
        now: Instant,
    ) -> bool {
        // A shortage says nothing of the name, and the next dial may come with room made for it.
        if is_our_shortage(&error) {
            return false;
        }
        let has_hung = self.patience(host, now).is_some_and(|patience| took >= patience);
        let trust = if has_hung { Trust::Doubted } else { Trust::Failed(error) };
        self.record(host, trust, now).backoff.handle_failure(now);
        has_hung
    }

    /// No address of `host` worked, so a dial soon asks again whether it has moved.
    pub(super) fn doubt(&mut self, host: &str, now: Instant) {
        if let Some(record) = self.records.get_mut(host)
            && matches!(record.trust, Trust::Full)
        {
            record.trust = Trust::Doubted;
            record.backoff.handle_failure(now);
        }
    }

    fn record(&mut self, host: &str, trust: Trust, now: Instant) -> &mut Record {
        let (rotation, resolved, backoff) = match self.records.remove(host) {
            Some(Record { rotation, resolved, backoff, .. }) => (rotation, resolved, backoff),
            None => Default::default(),
        };
        // Names that never resolved go first.
        make_room(&mut self.records, |record| (record.resolved.is_some(), record.answered_at));
        let record = Record { rotation, resolved, answered_at: now, trust, backoff };
        self.records.entry(host.to_owned()).or_insert(record)
    }
}

impl Backoff {
    /// A lone failure is not held at all, so that the very next dial finds a name that has moved.
    fn handle_failure(&mut self, now: Instant) {
        let is_repeated = self.last_failure.is_some_and(|last| now - last < FAILURES_IN_A_ROW);
        self.hold = if is_repeated {
            (2 * self.hold).clamp(FIRST_HOLD, LONGEST_HOLD)
        } else {
            Duration::ZERO
        };
        self.last_failure = Some(now);
    }
}

const FIRST_HOLD: Duration = Duration::from_millis(100);
/// A name that has moved, or come to exist, is found within this.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// Failures further apart than this are no burden on the resolver.
const FAILURES_IN_A_ROW: Duration = Duration::from_secs(3);
/// This is enough for a resolver that has to ask another, where it had the answer at hand before.
const LEAST_PATIENCE: Duration = Duration::from_millis(100);
const MOST_PATIENCE: Duration = Duration::from_secs(1);
/// RFC 8767 5.
const LONGEST_STALE: Duration = Duration::from_secs(24 * 60 * 60);

#[cfg(test)]
mod tests {
    use super::super::bounded::MOST_ENTRIES;
    use super::*;

    const CACHE_TIME: Duration = Duration::from_secs(60);
    const MILLISECOND: Duration = Duration::from_millis(1);

    fn cache() -> NameCache {
        NameCache::new(HashMap::new(), CACHE_TIME)
    }

    fn ips(addresses: &[&str]) -> Vec<IpAddr> {
        addresses.iter().map(|ip| ip.parse().unwrap()).collect()
    }

    fn error() -> Arc<io::Error> {
        Arc::new(io::ErrorKind::NotFound.into())
    }

    #[test]
    fn the_rotation_survives_a_new_and_shuffled_answer() {
        let (mut cache, now) = (cache(), Instant::now());
        let sorted = ips(&["::1", "::2", "127.0.0.1"]);
        cache.handle_answer("host", ips(&["::2", "127.0.0.1", "::1", "::2"]), MILLISECOND, now);
        let peers = Vec::from_iter(sorted.iter().map(|&ip| SocketAddr::new(ip, 80)));
        assert_eq!(cache.next_turn("host", 80), (peers.clone(), 0));
        assert!(matches!(cache.advise("host", now + CACHE_TIME), Advice::LookUp(_)));
        cache.handle_answer("host", sorted, MILLISECOND, now + CACHE_TIME);
        assert_eq!(cache.next_turn("host", 80), (peers, 1));
    }

    #[test]
    fn a_name_that_is_of_no_use_is_asked_for_at_once_and_then_once_a_second() {
        for resolves in [true, false] {
            let (mut cache, start, mut asked) = (cache(), Instant::now(), Vec::new());
            for elapsed in 0..4000 {
                let now = start + elapsed * MILLISECOND;
                if let Advice::LookUp(_) = cache.advise("host", now) {
                    asked.push(elapsed);
                    if resolves {
                        cache.handle_answer("host", ips(&["::1"]), MILLISECOND, now);
                    } else {
                        cache.handle_failed_lookup("host", error(), MILLISECOND, now);
                    }
                }
                cache.doubt("host", now);
            }
            assert_eq!(asked, [0, 1, 101, 301, 701, 1501, 2501, 3501]);
        }
    }

    #[test]
    fn old_addresses_outlive_a_lookup_that_hangs_and_not_a_prompt_refusal_or_a_day() {
        let (mut cache, now) = (cache(), Instant::now());
        cache.handle_answer("host", ips(&["::1"]), MILLISECOND, now);
        assert!(cache.handle_failed_lookup("host", error(), MOST_PATIENCE, now));
        assert!(!cache.handle_failed_lookup("host", error(), MILLISECOND, now));
        assert!(!cache.handle_failed_lookup("host", error(), MOST_PATIENCE, now + LONGEST_STALE));
    }

    #[test]
    fn the_cache_is_bounded_and_keeps_10_000_names_whatever_else_fails() {
        let (mut cache, start) = (cache(), Instant::now());
        let (good, all) = (2 * MOST_ENTRIES as u32, 4 * MOST_ENTRIES as u32);
        for number in 0..all {
            let (host, now) = (format!("h{number}"), start + number * Duration::from_micros(1));
            if number < good {
                cache.handle_answer(&host, ips(&["::1"]), MILLISECOND, now);
            } else {
                cache.handle_failed_lookup(&host, error(), MILLISECOND, now);
            }
            assert!(cache.records.len() <= MOST_ENTRIES);
        }
        for number in good - 10_000..good {
            assert!(matches!(cache.advise(&format!("h{number}"), start), Advice::Connect));
        }
    }
}
