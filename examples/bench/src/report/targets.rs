//! What moorline sets out to reach, and whether a run shows that it does.
//!
//! A miss is reported and is never an error: timings depend on the machine.

use serde::Serialize;

use super::{Entry, Results, matrix, table};
use crate::contestant::Contestant::{self, *};
use crate::figures::Metric::{self, *};
use crate::figures::{Spread, rounded};
use crate::server::CAPACITY;
use crate::trial::SHARE_REGAINED;

#[derive(Serialize)]
pub(super) struct Verdict {
    pub(super) work: &'static str,
    pub(super) goal: String,
    pub(super) measured: String,
    pub(super) met: bool,
}

/// A verdict on each target whose workload ran at its own size with the contestants that it names.
pub(super) fn judge(all: &[Results]) -> Vec<Verdict> {
    TARGETS.iter().filter_map(|target| target.judge(all)).chain(every_cell(all)).collect()
}

fn every_cell(all: &[Results]) -> Option<Verdict> {
    let cells = matrix::cells(all);
    let ahead = cells.iter().filter(|cell| cell.is_ahead()).count();
    (!cells.is_empty()).then(|| Verdict {
        work: "CPU in every cell of the matrix that ran",
        goal: "below the best peer".to_owned(),
        measured: format!("{ahead} of {}", cells.len()),
        met: ahead == cells.len(),
    })
}

/// At how many busy reactors the pool's lock would be held all the time.
pub(super) fn lock_estimate(all: &[Results]) -> Option<String> {
    let held = entry(all, "pool-lock", Moorline)?.spread(Lease)?.median;
    let request = entry(all, "closed-64", Moorline)?.spread(Cpu)?.median * 1e3;
    Some(format!(
        "The pool's lock is held for {held:.0} ns of a request's {request:.0} ns. As an estimate, \
         {:.0} busy reactors would hold it all the time;\nmoving its cache lines between cores is \
         not counted, and would make it the limit sooner.",
        request / held
    ))
}

struct Target {
    work: &'static str,
    workload: &'static str,
    contestant: Contestant,
    metric: Metric,
    goal: Goal,
}

enum Goal {
    /// At most this many times a peer's figure.
    Times(f64, Contestant),
    /// At least this many times a peer's figure.
    AtLeastTimes(f64, Contestant),
    BelowEveryPeer,
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
    /// From the smallest size to the largest, the figure grows no faster than the size's logarithm.
    Logarithmic,
    /// At least this percentage of the server's capacity, at every size above that capacity.
    OfCapacity(f64),
    /// Zero in every round at every size.
    Never,
}

impl Target {
    const fn by(mut self, contestant: Contestant) -> Self {
        self.contestant = contestant;
        self
    }

    fn judge(&self, all: &[Results]) -> Option<Verdict> {
        let ours = entry(all, self.workload, self.contestant)?;
        let results = all.iter().find(|results| results.name == self.workload)?;
        let workload = results.workload;
        let against = |peer| ours.ratio(entry(all, self.workload, peer)?, self.metric);
        let at = |size| results.entry(self.contestant, size)?.spread(self.metric);
        let value = ours.spread(self.metric)?.median;

        let (goal, measured, met) = match self.goal {
            Goal::Times(most, peer) => {
                let ratio = against(peer)?;
                (format!("≤ {most:.2} × {peer}"), table::ratio(&ratio), ratio.median <= most)
            }
            Goal::AtLeastTimes(least, peer) => {
                let ratio = against(peer)?;
                (format!("≥ {least:.2} × {peer}"), table::ratio(&ratio), ratio.median >= least)
            }
            Goal::BelowEveryPeer => {
                let peers = workload.contestants.iter().filter(|each| !each.is_moorline());
                let ratios: Option<Vec<(Contestant, Spread)>> =
                    peers.map(|&peer| Some((peer, against(peer)?))).collect();
                let (closest, ratio) =
                    ratios?.into_iter().max_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
                let measured = format!("{} × {closest}", table::ratio(&ratio));
                ("below every peer".to_owned(), measured, ratio.median < 1.0)
            }
            // Requests in flight at the edges of a measurement can add a few thousandths to a count.
            Goal::AtMost(most) => (format!("≤ {most}"), rounded(value), value < most + 0.01),
            Goal::AtLeast(least) => (format!("≥ {least}"), rounded(value), value >= least),
            Goal::Under(limit) => (format!("< {limit}"), rounded(value), value < limit),
            Goal::Logarithmic => {
                let largest = results.entry(self.contestant, *workload.sizes.last()?)?;
                let most = (largest.size as f64).log2() / (ours.size as f64).log2();
                let ratio = largest.ratio(ours, self.metric)?;
                let goal = format!("≤ {most:.0} × (logarithmic)");
                (goal, table::ratio(&ratio), ratio.median <= most)
            }
            Goal::OfCapacity(least) => {
                let overloads = workload.sizes.iter().filter(|&&size| size > CAPACITY);
                let medians: Option<Vec<_>> =
                    overloads.map(|&size| Some(at(size)?.median)).collect();
                let worst = 100.0 * Spread::of(medians?)?.low / CAPACITY as f64;
                (format!("≥ {least}% of capacity"), format!("{worst:.1}% at worst"), worst >= least)
            }
            Goal::Never => {
                let highs: Option<Vec<_>> =
                    workload.sizes.iter().map(|&size| Some(at(size)?.high)).collect();
                let worst = Spread::of(highs?)?.high;
                (
                    "0 in every round".to_owned(),
                    format!("{} at worst", rounded(worst)),
                    worst == 0.0,
                )
            }
        };
        Some(Verdict { work: self.work, goal, measured, met })
    }
}

/// A contestant's entry at the first of the workload's own sizes.
fn entry<'a>(all: &'a [Results], workload: &str, contestant: Contestant) -> Option<&'a Entry> {
    let results = all.iter().find(|results| results.name == workload)?;
    results.entry(contestant, results.workload.sizes[0])
}

const fn target(work: &'static str, workload: &'static str, metric: Metric, goal: Goal) -> Target {
    Target { work, workload, contestant: Moorline, metric, goal }
}

const fn hedged(work: &'static str, workload: &'static str, metric: Metric, goal: Goal) -> Target {
    target(work, workload, metric, goal).by(MoorlineHedge)
}

/// The table, and [`every_cell`].
pub(super) const COUNT: usize = TARGETS.len() + 1;

const TARGETS: &[Target] = {
    use Goal::*;
    &[
        target("CPU per request, 64 in flight", "closed-64", Cpu, Times(0.8, HyperUtil)),
        target("CPU per request, 64 in flight", "closed-64", Cpu, Times(0.4, Ureq)),
        target("CPU per request, 1,000 in flight", "closed-1000", Cpu, Times(0.75, HyperUtil)),
        target("p50, one in flight", "closed-1", P50, Times(0.85, HyperUtil)),
        target("p50, one in flight, by `wait`", "closed-1", P50, Times(1.0, Ureq)).by(MoorlineWait),
        target("CPU per collected 1 MiB body", "large", Cpu, Times(1.0, HyperUtil)),
        target("CPU per HTTPS request, 64 in flight", "https", Cpu, Times(0.85, HyperUtil)),
        target("p99 at a fixed rate", "fixed-rate", P99, BelowEveryPeer),
        target("Goodput, 1.2 to 10 times overload", "overload", Goodput, OfCapacity(90.0)),
        target("% failed of a healthy host, beside dead ones", "dead-hosts", Failed, Never),
        target("Allocations per warm request", "allocations", Allocations, AtMost(8.0)),
        target("Allocations by consumer", "allocations", Allocations, AtMost(2.0))
            .by(MoorlineConsumer),
        target("Writes per warm request", "syscalls", Writes, AtMost(1.0)),
        target("Reads per warm request", "syscalls", Reads, AtMost(1.0)),
        target("`epoll_ctl` per warm request", "syscalls", Registrations, AtMost(0.0)),
        target("Heap bytes per idle connection, at 10,000", "idle", IdleHeap, AtMost(1024.0)),
        target("Cost of a lease, 10 to 100,000 waiters", "pool-waiters", Lease, Logarithmic),
        target("Cost of a lease, 10 to 100,000 routes", "pool-routes", Lease, Logarithmic),
        target("The same, with ten of them busy", "pool-quiet-routes", Lease, Logarithmic),
        target("Extra MiB, download from a slow server", "download", ExtraMemory, Under(16.0)),
        target("Extra MiB, download to a slow reader", "slow-reader", ExtraMemory, Under(16.0)),
        target("Extra MiB, upload to a slow server", "upload", ExtraMemory, Under(16.0)),
        target("HTTP/2: CPU per request", "h2", Cpu, Times(0.4, HyperUtil)),
        target("HTTP/2: allocations per warm request", "h2-allocations", Allocations, AtMost(7.0)),
        target("HTTP/2: CPU per request, by consumer", "h2", Cpu, Times(1.0, H2load))
            .by(MoorlineConsumer),
        target("HTTP/2: CPU per request over TLS", "h2-tls", Cpu, Times(0.5, HyperUtil)),
        target("HTTP/2: CPU per request to nginx", "h2-nginx", Cpu, Times(0.75, HyperUtil)),
        target("HTTP/2: CPU per collected 1 MiB body", "h2-large", Cpu, Times(0.4, HyperUtil)),
        target("HTTP/2: MiB/s over 50 ms", "h2-distant", Bandwidth, AtLeastTimes(1.0, HyperUtil)),
        target("CPU by `.await` under the driver", "tiny", Cpu, Times(0.75, HyperUtil))
            .by(MoorlineDriven),
        target("CPU by `.await` on tokio", "tiny", Cpu, Times(0.95, HyperUtil)).by(MoorlineAwait),
        target("CPU by `send_streaming`", "tiny", Cpu, Times(1.0, HyperUtil)).by(MoorlineStreaming),
        target("Allocations by `send_streaming`", "tiny-allocations", Allocations, AtMost(10.0))
            .by(MoorlineStreaming),
        target("CPU by `send_streaming`, 1 MiB", "mebibyte", Cpu, Times(1.15, MoorlineAwait))
            .by(MoorlineStreaming),
        target("CPU of a service's request", "service", Cpu, Times(0.65, HyperUtil)),
        target(
            "Allocations of a service's request",
            "service-allocations",
            Allocations,
            AtMost(12.0),
        ),
        target("CPU of a tiny GET", "tiny", Cpu, Times(1.1, BareLoop)),
        target("CPU by `block_on`, one in flight", "single", Cpu, Times(0.92, Ureq))
            .by(MoorlineBlockOn),
        target("CPU with a new connection each", "connect", Cpu, Times(1.0, HyperUtil)),
        hedged("p99.9, 1% slow answers", "slow-answers", P999Millis, Times(0.1, HyperUtil)),
        hedged("p99.9, 1% slow answers", "slow-answers", P999Millis, Times(1.0, HyperUtilHedge)),
        hedged("% more requests, 1% slow answers", "slow-answers", ExtraRequests, AtMost(5.0)),
        hedged("Handshakes, 1% slow answers", "slow-answers", Handshakes, Times(1.0, HyperUtil)),
        hedged("% more requests, no slow answers", "steady-answers", ExtraRequests, AtMost(5.0)),
        target("% to a failing address", "failing-address", SickShare, Under(3.0)),
        target(
            "% to it within 10 s of recovering",
            "failing-address",
            RecoveredShare,
            AtLeast(SHARE_REGAINED),
        ),
        target("% to a slow address", "slow-address", SickShare, Under(1.0)),
        target("% more requests in an outage", "outage", ExtraRequests, AtMost(20.0))
            .by(MoorlineRetry),
    ]
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::Figures;
    use crate::server::Server;
    use crate::workload::WORKLOADS;

    #[test]
    fn every_target_is_judged_by_a_full_run_and_can_be_missed() {
        // moorline is slower than everybody, and slower the bigger the size or if it streams.
        let all = WORKLOADS.iter().map(|workload| {
            let mut entries = Vec::new();
            for &size in workload.sizes {
                for &contestant in workload.contestants {
                    let value = match contestant {
                        MoorlineStreaming => 20.0 * size as f64,
                        _ if contestant.is_moorline() => 10.0 * size as f64,
                        _ => 1.0,
                    };
                    let figure = |&metric| match metric {
                        Goodput | Bandwidth | RecoveredShare => (metric, 1.0 / value),
                        ExtraRequests => (metric, 10.0 * value),
                        _ => (metric, value),
                    };
                    let round = Figures::from_iter(workload.metrics.iter().map(figure));
                    entries.push(Entry { rounds: vec![round], ..Entry::new(contestant, size) });
                }
            }
            Results::new(workload, Server::Nginx, None, entries)
        });
        let verdicts = judge(&all.collect::<Vec<_>>());
        assert_eq!(verdicts.iter().filter(|verdict| !verdict.met).count(), COUNT);
    }

    #[test]
    fn the_targets_under_pressure_are_missed_by_one_bad_size_or_one_failure() {
        let is_met = |name, metric, rounds: &dyn Fn(usize) -> [f64; 3]| {
            let workload = WORKLOADS.iter().find(|workload| workload.name == name).unwrap();
            let entries = workload.sizes.iter().map(|&size| Entry {
                rounds: rounds(size).map(|value| Figures::from([(metric, value)])).into(),
                ..Entry::new(Moorline, size)
            });
            judge(&[Results::new(workload, Server::Nginx, None, entries.collect())])[0].met
        };
        assert!(is_met("overload", Goodput, &|size| [size.min(900) as f64; 3]));
        assert!(!is_met("overload", Goodput, &|size| [if size == 3000 { 899.0 } else { 1e3 }; 3]));
        assert!(is_met("dead-hosts", Failed, &|_| [0.0; 3]));
        assert!(!is_met("dead-hosts", Failed, &|size| [0.0, f64::from(size == 16), 0.0]));
    }
}
