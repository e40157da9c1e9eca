//! Every call in any order, including those whose effects the model does not follow.

use moorline_pool::{CloseReason, Demand, Entry, GiveUp};

use crate::seeded::for_each_seed;
use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn whatever_has_happened_limits_hold_and_every_waiter_is_served_once_things_are_calm() {
    for_each_seed(150, |rng| {
        let (max_total, max_per_route) = (rng.usize(1..40), rng.usize(1..8));
        let (mut sim, routes) = (Sim::new(max_total, max_per_route), rng.usize(1..30));
        let (mut waiting, mut leases) = (Vec::new(), Vec::new());
        for step in 0..20_000 {
            let is_calm = step >= 600;
            let route = rng.usize(..routes);
            let lease = (!leases.is_empty()).then(|| rng.usize(..leases.len()));
            let event = if is_calm { rng.u8(..50) } else { rng.u8(..100) };
            match (event, lease) {
                (0..20, Some(at)) => sim.release(leases.swap_remove(at)),
                (20..35, _) if !sim.dials.is_empty() => _ = sim.connect(),
                (35..50, _) => sim.advance(ms([1, 20, 200][rng.usize(..3)])),
                (50..80, _) => {
                    let entry = [Entry::Again, Entry::Replay].get(rng.usize(..12)).copied();
                    let demand = Demand {
                        tag: "xy".chars().nth(rng.usize(..12)),
                        deadline: rng.bool().then(|| sim.now + ms(rng.u64(..900))),
                        ..entering(entry.unwrap_or(Entry::New))
                    };
                    waiting.push(sim.ask_for(route, demand));
                }
                (80..86, _) if !sim.dials.is_empty() => sim.refuse(),
                (86..88, _) if !sim.dials.is_empty() => sim.starve(),
                (88..94, Some(at)) => {
                    let give_up = GiveUp { is_cancel: rng.bool(), was_answered: rng.u8(..4) == 0 };
                    sim.call(|pool, now, out| pool.handle_give_up(leases[at], give_up, now, out));
                }
                (94..99, Some(at)) => sim.remove(leases.swap_remove(at), CloseReason::FoundDead),
                (99, _) => sim.configure(route, None, rng.usize(..4)),
                _ => {}
            }
            waiting.retain(|&ticket| match sim.answer(ticket) {
                Granted(id) => {
                    assert!(!leases.contains(&id), "{id} is leased twice");
                    leases.push(id);
                    false
                }
                answer => answer == Waiting,
            });
            let [leased, available, pending, connecting] = sim.counts();
            assert_eq!(
                [leased, pending, connecting],
                [leases.len(), waiting.len(), sim.dials.len()]
            );
            assert!(leased + available + connecting <= max_total);
            let [leased, available, _, connecting] = counts(&sim.pool.route_stats(&route, sim.now));
            assert!(leased + available + connecting <= max_per_route);
            if is_calm && waiting.is_empty() {
                return;
            }
        }
        panic!("{} are never served: {:?}", waiting.len(), sim.stats());
    });
}
