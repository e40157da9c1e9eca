//! Every call in any order, including those whose effects the model does not follow.

use std::time::Duration;

use moorline_pool::{AddressStats, CloseReason, Demand, Entry, GiveUp, HedgeTerms, Outcome};

use crate::seeded::for_each_seed;
use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn whatever_has_happened_limits_hold_and_every_waiter_is_served_once_things_are_calm() {
    for_each_seed(300, |rng| {
        let (max_total, max_per_route) = (rng.usize(1..40), rng.usize(1..8));
        let (mut sim, routes) = (Sim::new(max_total, max_per_route), rng.usize(1..30));
        let is_sharing = rng.bool();
        let capacities: &[u32] = if is_sharing { &[1, 2, 3, 100, u32::MAX, 0] } else { &[1] };
        if is_sharing {
            sim.ttl = [ms(300), secs(5), Duration::MAX][rng.usize(..3)];
        }
        // Few routes, so that each has enough requests to be probed and spread.
        let is_steered = rng.bool();
        let routes = if is_steered { routes.min(2) } else { routes };
        let lanes = if rng.u8(..3) == 0 { 2 } else { 0 };
        (0..lanes).for_each(|_| _ = sim.pool.add_lane());
        let (mut waiting, mut opened) = (Vec::new(), Vec::new());
        for step in 0..20_000 {
            let is_calm = step >= 600;
            let route = match rng.u8(..4) {
                0 if is_sharing => [UNKNOWN, SHARED][rng.usize(..2)],
                _ => in_lane(rng.usize(..=lanes), rng.usize(..routes)),
            };
            let capacity = capacities[rng.usize(..capacities.len())].max(is_calm.into());
            let grant = rng.choice(&sim.leases).copied();
            if is_steered && (step == 0 || rng.u8(..100) == 0) {
                sim.addresses = (rng.u16(..2)..rng.u16(2..6)).map(address).collect();
            }
            if let Some(grant) = grant.filter(|grant| grant.is_steered) {
                let time = ms([1, 1, 1, 50][rng.usize(..4)]);
                let outcomes =
                    [Outcome::Answered(Some(time)), Outcome::Failed, Outcome::Cancelled(time)];
                // Some connections are luckier than others.
                let worst = 1 + grant.connection.serial() as usize % 3;
                sim.sample(grant.connection, outcomes[rng.usize(..worst)]);
            }
            let events = if is_sharing { 112 } else { 100 };
            match (rng.u8(..if is_calm { 50 } else { events }), grant) {
                _ if step == 600 => {
                    for &id in &opened {
                        sim.set_capacity(id, capacity);
                        sim.answer_probe(id);
                    }
                }
                (_, Some(grant)) if !is_calm && rng.u8(..16) == 0 => {
                    let pending = sim.stats().pending;
                    let terms = HedgeTerms { may_dial: true, spares_retries: rng.bool() };
                    let copy = sim.hedge(grant.connection, terms);
                    assert!(copy != Some(grant.connection) && sim.stats().pending <= pending);
                }
                _ if !is_calm && rng.u8(..200) == 0 => sim.renew(),
                (0..20, Some(grant)) => sim.release(grant.connection),
                (20..35, _) if !sim.dials.is_empty() => {
                    sim.capacity = capacity;
                    opened.push(sim.connect());
                }
                (35..50, _) => sim.advance(ms([1, 20, 200][rng.usize(..3)])),
                (50..80, _) => {
                    let entry = [Entry::Requeue, Entry::Replay].get(rng.usize(..12)).copied();
                    let demand = Demand {
                        tag: "xy".chars().nth(rng.usize(..12)),
                        exclusive: rng.u8(..10) == 0,
                        avoid: rng.choice(&sim.addresses).copied().filter(|_| rng.u8(..4) == 0),
                        deadline: rng.bool().then(|| sim.now + ms(rng.u64(..900))),
                        ..entering(entry.unwrap_or(Entry::New))
                    };
                    waiting.push(sim.ask_for(route, demand));
                }
                (80..86, _) if !sim.dials.is_empty() => sim.refuse(),
                (86..88, _) if !sim.dials.is_empty() => sim.starve(),
                (88..94, Some(grant)) => {
                    let give_up = GiveUp { is_cancel: rng.bool(), was_answered: rng.u8(..4) == 0 };
                    sim.call(|pool, now, out| pool.handle_give_up(grant.lease, give_up, now, out));
                }
                (94..99, Some(grant)) => sim.remove(grant.connection, CloseReason::FoundDead),
                (99, _) => sim.configure(route, None, rng.usize(..4)),
                (100..104, Some(grant)) => sim.set_capacity(grant.connection, capacity),
                (104..106, Some(grant)) => {
                    sim.retire(grant.connection, CloseReason::ServerDeclined)
                }
                (106..109, Some(grant)) => sim.probe(grant.connection),
                (109.., _) => rng.choice(&opened).into_iter().for_each(|&id| sim.answer_probe(id)),
                _ => {}
            }
            waiting.retain(|&ticket| sim.answer(ticket) == Waiting);
            let is_leased_twice = sim.leases.iter().any(|grant| sim.load(grant.connection) > 1);
            assert!(is_sharing || !is_leased_twice);
            let [leased, available, pending, connecting] = sim.counts();
            assert_eq!(
                [leased, pending, connecting],
                [sim.leases.len(), waiting.len(), sim.dials.len()]
            );
            assert!(leased + available + connecting <= max_total);
            let stats = sim.pool.route_stats(&route, sim.now);
            let [leased, available, _, connecting] = counts(&stats);
            assert!(leased + available + connecting <= max_per_route);
            if is_steered {
                let sum = |of: fn(&AddressStats) -> usize| stats.addresses.iter().map(of).sum();
                assert_eq!(
                    [leased, stats.connections],
                    [sum(|it| it.leased), sum(|it| it.connections)]
                );
            }
            if is_calm && waiting.is_empty() {
                return;
            }
        }
        panic!("{} are never served: {:?}", waiting.len(), sim.stats());
    });
}
