//! This build's moorline against that of the build given with `--baseline`.

use serde::Serialize;

use super::Results;
use crate::contestant::Contestant;
use crate::figures::{Metric, Spread};

#[derive(Serialize)]
pub(super) struct Comparison {
    pub(super) workload: &'static str,
    pub(super) contestant: Contestant,
    pub(super) size: usize,
    pub(super) metric: Metric,
    pub(super) baseline: Spread,
    pub(super) this_build: Spread,
    /// `None` if the baseline's figure is zero in every round.
    pub(super) ratio: Option<Spread>,
}

/// Compares by the workload's first metric, and by CPU wherever that is shown.
pub(super) fn compare(results: &Results) -> Vec<Comparison> {
    let metrics = results.workload.metrics;
    let metrics = metrics.iter().filter(|&&each| each == metrics[0] || each == Metric::Cpu);
    let pairs =
        metrics.flat_map(|&metric| results.baseline_entries.iter().map(move |e| (metric, e)));
    let comparisons = pairs.filter_map(|(metric, theirs)| {
        let ours = results.entry(theirs.contestant, theirs.size)?;
        Some(Comparison {
            workload: results.name,
            contestant: ours.contestant,
            size: ours.size,
            metric,
            baseline: theirs.spread(metric)?,
            this_build: ours.spread(metric)?,
            ratio: ours.ratio(theirs, metric),
        })
    });
    comparisons.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::Figures;
    use crate::report::{Build, Entry};
    use crate::server::Server;
    use crate::workload::CLOSED_64;

    #[test]
    fn a_slower_build_has_a_ratio_above_one() {
        let entry = |build, cpu| Entry {
            build,
            rounds: vec![Figures::from([(Metric::Cpu, cpu)])],
            ..Entry::new(Contestant::Moorline, 64)
        };
        let entries = vec![entry(Build::Baseline, 4.0), entry(Build::This, 5.0)];
        let comparisons = compare(&Results::new(&CLOSED_64, Server::Nginx, None, entries));
        let [Comparison { baseline, this_build, ratio: Some(ratio), .. }] = &comparisons[..] else {
            panic!("{} comparisons, or no ratio", comparisons.len());
        };
        assert_eq!([baseline.median, this_build.median, ratio.median], [4.0, 5.0, 1.25]);
    }
}
