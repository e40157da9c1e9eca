//! The chaos soak: no request is lost, repeated or crossed, whatever callers and servers do.
//!
//! Each request has an id, from which `plan` derives its fate. `caller` sends it, `origin` answers
//! it, and both write to the `ledger`, which `audit` reads at the end. `storm` runs them all, and in one
//! weather `hooks` has a say.
//! `races` stages those that are too rare for chance to find.
//!
//! With `MOORLINE_PROTOCOL=http2`, requests share connections, and the servers have HTTP/2's faults.
//!
//! `MOORLINE_SEED` picks other plans, and `MOORLINE_EFFORT` multiplies the number of requests. A seed
//! fixes the plans, and not the threads' schedule. This sends five million requests:
//!
//! ```text
//! MOORLINE_EFFORT=250 cargo test --release -p moorline-tests --test soak -- --nocapture chaos
//! ```

mod audit;
mod caller;
mod heap;
mod hooks;
mod lanes;
mod ledger;
mod origin;
mod plan;
mod races;
mod storm;

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use fastrand::Rng;
use moorline::{Client, CloseReason, Stats};
use moorline_tests::{PATIENCE, Protocol, block_on, child, eventually, ms, process};

use crate::audit::{Tally, audit};
use crate::ledger::Ledger;
use crate::plan::Weather;
use crate::storm::Storm;

static PROTOCOL: LazyLock<Protocol> = LazyLock::new(Protocol::under_test);

/// Short, so that delayed answers fall on both sides of it.
const DRAIN_TIMEOUT: Duration = ms(5);

#[test]
fn no_request_is_lost_repeated_or_crossed_in_chaos() {
    let soak = |ledger: &'static Ledger, storm: &Storm, random: &mut Rng| {
        let (client, fresh) = (storm.client(random), Holdings::now());
        storm.rage(&client, 0..ledger.requests(), || {});

        eventually(|| in_pool(&client) == [0; 5]);
        eventually(|| storm.open_connections() == 0);
        let (counters, idle) = (client.stats().counters, Holdings::now());
        let (restarts, squeezes) = (&storm.restarts, &storm.squeezes);
        println!("{restarts:?} restarts, {squeezes:?} squeezes of the pool, {counters:#?}");
        println!("fresh client: {fresh:?}\nidle client:  {idle:?}");
        // Spare buffers and the TLS session caches stay, and each has a bound.
        assert!(idle.heap_blocks <= fresh.heap_blocks + 3_000, "a living client grows");
        assert!(idle.heap_bytes <= fresh.heap_bytes + (32 << 20), "a living client grows");
        let unopened = counters.failed_dials + counters.aborted_dials;
        assert_eq!(counters.dials, unopened + counters.closes.total());
        let plans = (0..ledger.requests()).map(|id| ledger.plan(id));
        let earners = plans.filter(|plan| plan.retries > 0 || plan.hedge.is_some()).count() as u64;
        assert!(counters.retries + counters.hedges <= earners / 14, "the budget is overdrawn");
        assert_ne!(counters.sick_addresses, 0, "no address was found sick");
        assert_ne!(counters.hedges, 0, "no request had a copy");
        assert_ne!(counters.refused_retries, 0, "the budget never ran out");
        let given_up = Protocol::either(CloseReason::Abandoned, CloseReason::ServerDeclined);
        for reason in [CloseReason::FoundDead, given_up, CloseReason::OverLimit] {
            assert_ne!(counters.closes.get(reason), 0, "no connection ended as: {reason}");
        }
    };
    run(20_000, Weather::Crowd, soak, Tally::assert_variety);
}

#[test]
fn no_hedged_request_is_lost_completed_twice_or_crossed() {
    let soak = |ledger: &'static Ledger, storm: &Storm, random: &mut Rng| {
        let client = storm.client(random);
        storm.rage(&client, 0..ledger.requests(), || {});

        eventually(|| in_pool(&client) == [0; 5]);
        eventually(|| storm.open_connections() == 0);
        let counters = client.stats().counters;
        println!("{counters:#?}");
        assert!(counters.hedges >= ledger.requests() as u64 / 20, "too few races");
        assert!((1..counters.hedges).contains(&counters.hedges_won), "one side always won");
    };
    run(4_000, Weather::Races, soak, Tally::assert_most_succeeded);
}

#[test]
fn no_request_is_lost_or_crossed_whatever_its_hooks_do() {
    let soak = |ledger: &'static Ledger, storm: &Storm, random: &mut Rng| {
        let client = storm.client(random);
        storm.rage(&client, 0..ledger.requests(), || {});
        eventually(|| in_pool(&client) == [0; 5]);
        eventually(|| storm.open_connections() == 0);
    };
    run(6_000, Weather::Hooks, soak, Tally::assert_hooks_had_their_say);
}

#[test]
fn a_shutdown_under_load_completes_each_request_once() {
    shut_down_under_load(4_000, Weather::Crowd);
}

#[test]
fn a_shutdown_amid_hooks_and_refreshes_completes_each_request_once() {
    shut_down_under_load(2_000, Weather::Hooks);
}

fn shut_down_under_load(requests: usize, weather: Weather) {
    const PER_CLIENT: usize = 200;
    let soak = |ledger: &'static Ledger, storm: &Storm, random: &mut Rng| {
        for first in (0..ledger.requests()).step_by(PER_CLIENT) {
            let client = storm.client(random);
            ledger.is_shutting_down.store(false, Relaxed);
            storm.rage(&client, first..first + PER_CLIENT, || {
                storm.wait_for_completions(first + random.usize(..PER_CLIENT * 3 / 4));
                ledger.is_shutting_down.store(true, Relaxed);
                if random.bool() {
                    client.stop_sending();
                }
                let grace = ms(random.u64(..3));
                match random.bool() {
                    true => client.shutdown(grace).unwrap(),
                    false => block_on(client.begin_shutdown(grace)).unwrap(),
                }
                assert!(matches!(client.stats(), Stats { leased: 0, pending: 0, .. }));
            });
            assert_eq!(in_pool(&client), [0; 5]);
        }
    };
    run(requests, weather, soak, Tally::assert_shutdown_met_exchanges);
}

fn in_pool(client: &Client) -> [usize; 5] {
    let Stats { leased, available, pending, backing_off, connecting, .. } = client.stats();
    [leased, available, pending, backing_off, connecting]
}

/// Runs `soak` in a process of its own, audits it, and checks that it has left nothing behind.
fn run(
    requests: usize,
    weather: Weather,
    soak: fn(&'static Ledger, &Storm, &mut Rng),
    judge: fn(&Tally),
) {
    let setting = |name| env::var(name).map_or(1, |text| text.parse::<u32>().expect(name));
    let (seed, effort) = (setting("MOORLINE_SEED").into(), setting("MOORLINE_EFFORT"));
    if !child::is_current() {
        return child::rerun_within(15 * PATIENCE * effort, &[]);
    }
    let ledger: &Ledger =
        Box::leak(Box::new(Ledger::new(seed, weather, requests * effort as usize)));
    println!("MOORLINE_SEED={seed}, {} requests", ledger.requests());

    let (before, start) = (Holdings::now(), Instant::now());
    supervise(ledger, move || soak(ledger, &Storm::new(ledger), &mut Rng::with_seed(seed)));
    let (time, processor) = (start.elapsed(), process::cpu_time());
    // The last client was only dropped, so its threads end in their own time.
    eventually(|| Holdings::now().threads == before.threads);
    let after = Holdings::now();

    let tally = audit(ledger);
    println!("{tally}{time:.1?}, with {processor:.1?} of processor time");
    println!("before: {before:?}\nafter:  {after:?}");
    judge(&tally);
    assert_eq!(after.descriptors, before.descriptors);
    // What stays is made once: parking_lot's table of threads, and lazy statics.
    assert!(after.heap_blocks <= before.heap_blocks + 24, "memory has leaked");
    assert!(after.heap_bytes <= before.heap_bytes + (128 << 10), "memory has leaked");
}

/// Runs `work` on another thread, and fails at the first breach or when no request ends any more.
/// No timeout of the client is short enough to hide a lost request from this.
fn supervise(ledger: &Ledger, work: impl FnOnce() + Send + 'static) {
    let (worker, mut progress) = (thread::spawn(work), (0, Instant::now()));
    loop {
        let is_finished = worker.is_finished();
        if let Some(breach) = ledger.first_breach() {
            panic!("{breach}");
        }
        if is_finished {
            return worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        if ledger.completed() > progress.0 {
            progress = (ledger.completed(), Instant::now());
        } else if progress.1.elapsed() > PATIENCE + ms(1_000) {
            let oldest = (0..ledger.requests()).find(|&id| ledger.entry(id).outcome.is_none());
            let oldest = oldest.map(|id| (ledger.plan(id), ledger.entry(id)));
            panic!("stuck after {} requests; the oldest open one: {oldest:?}", progress.0);
        }
        thread::sleep(ms(20));
    }
}

/// What the process holds.
#[derive(Debug)]
struct Holdings {
    descriptors: usize,
    threads: usize,
    heap_blocks: usize,
    heap_bytes: usize,
}

impl Holdings {
    fn now() -> Self {
        let (descriptors, threads) = (process::descriptors(), process::threads("").len());
        let (heap_blocks, heap_bytes) = (heap::live_blocks(), heap::live_bytes());
        Self { descriptors, threads, heap_blocks, heap_bytes }
    }
}
