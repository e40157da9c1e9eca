//! The results of a run, and the forms in which they are shown.

mod baseline;
mod chart;
mod matrix;
pub(crate) mod table;
mod targets;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::Serialize;

use self::baseline::Comparison;
use self::matrix::Cell;
use self::targets::Verdict;
use crate::contestant::Contestant;
use crate::figures::{Figures, Metric, Spread};
use crate::machine::{self, Placement};
use crate::options::Options;
use crate::server::Server;
use crate::workload::{Load, Workload};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) setup: Setup,
    targets: Vec<Verdict>,
    matrix: Vec<Cell>,
    comparisons: Vec<Comparison>,
    pub(crate) workloads: Vec<Results>,
    pub(crate) failures: Vec<String>,
}

impl Report {
    pub(crate) fn new(options: &Options, placement: &Placement) -> Self {
        let setup = Setup {
            arguments: std::env::args().skip(1).collect(),
            machine: format!("{}, {placement}", machine::describe()),
            seed: options.seed,
            rounds: options.rounds.get(),
            round: match options.requests {
                Some(requests) => format!("{requests} requests"),
                None => format!("{:?}", options.round()),
            },
            timings_count: !cfg!(debug_assertions) && !options.smoke && options.under.is_none(),
        };
        Self {
            setup,
            targets: Vec::new(),
            matrix: Vec::new(),
            comparisons: Vec::new(),
            workloads: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Holds the results against the targets, and against the baseline.
    pub(crate) fn judge(&mut self) {
        self.matrix = matrix::cells(&self.workloads);
        self.targets = targets::judge(&self.workloads);
        self.comparisons = self.workloads.iter().flat_map(baseline::compare).collect();
    }

    pub(crate) fn save(&self, directory: &Path) -> Result<()> {
        let save = || {
            fs::create_dir_all(directory)?;
            fs::write(directory.join("results.json"), serde_json::to_string_pretty(self)?)?;
            self.workloads.iter().try_for_each(|results| chart::draw(results, directory))
        };
        save().with_context(|| format!("cannot write to {}", directory.display()))
    }
}

#[derive(Serialize)]
pub(crate) struct Setup {
    arguments: Vec<String>,
    machine: String,
    seed: u32,
    rounds: usize,
    round: String,
    timings_count: bool,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\nA round measures each contestant for {}.", self.machine, self.round)?;
        writeln!(f, "Sizes and headers that vary are drawn from --seed {}.", self.seed)?;
        write!(f, "Figures are medians; ratios are taken round by round, as median (range).")?;
        if !self.timings_count {
            write!(
                f,
                "\nThis is a debug build, a smoke run or a profile: its figures are not to be quoted."
            )?;
        }
        Ok(())
    }
}

/// One workload's results.
#[derive(Serialize)]
pub(crate) struct Results {
    #[serde(skip)]
    workload: &'static Workload,
    name: &'static str,
    server: Option<&'static str>,
    requests_per_second: Option<u32>,
    /// Whom the ratios are against.
    reference: Option<Contestant>,
    entries: Vec<Entry>,
    baseline_entries: Vec<Entry>,
}

impl Results {
    pub(crate) fn new(
        workload: &'static Workload,
        server: Server,
        rate: Option<u32>,
        entries: Vec<Entry>,
    ) -> Self {
        let (entries, baseline_entries): (Vec<_>, _) =
            entries.into_iter().partition(|entry| entry.build == Build::This);
        // These can be zero, which nothing can be divided by.
        let references: &[_] = match workload.metrics[0] {
            Metric::Goodput | Metric::ExtraRequests | Metric::SickShare => &[],
            _ => &[Contestant::HyperUtil, Contestant::Moorline],
        };
        let has_rival = |reference: &Contestant| {
            entries.iter().any(|entry| entry.contestant == *reference)
                && entries.iter().any(|entry| entry.contestant != *reference)
        };
        let mut results = Self {
            workload,
            name: workload.name,
            server: (!matches!(workload.load, Load::Pool(_))).then(|| server.name()),
            requests_per_second: rate,
            reference: references.iter().copied().find(has_rival),
            entries,
            baseline_entries,
        };
        for index in 0..results.entries.len() {
            let entry = &results.entries[index];
            let reference = results.reference.and_then(|who| results.entry(who, entry.size));
            let each = |spread: &dyn Fn(Metric) -> Option<Spread>| {
                let metrics = workload.metrics.iter();
                metrics.filter_map(|&metric| Some((metric, spread(metric)?))).collect()
            };
            let figures = each(&|metric| entry.spread(metric));
            let ratios = each(&|metric| entry.ratio(reference?, metric));
            (results.entries[index].figures, results.entries[index].ratios) = (figures, ratios);
        }
        results
    }

    fn entry(&self, contestant: Contestant, size: usize) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.contestant == contestant && entry.size == size)
    }

    /// The size, unless the workload sweeps over several.
    fn only_size(&self) -> Option<usize> {
        let size = self.entries.first()?.size;
        self.entries.iter().all(|entry| entry.size == size).then_some(size)
    }

    /// Size, rate, server and rounds, in words.
    fn conditions(&self) -> String {
        let conditions = [
            self.only_size().map(|size| format!("{size} {}", self.workload.load.size_label())),
            self.requests_per_second.map(|rate| format!("{rate} requests/s")),
            Some(self.server.unwrap_or("no IO").to_owned()),
            self.entries.first().map(|entry| match entry.rounds.len() {
                1 => "one round".to_owned(),
                rounds => format!("{rounds} rounds"),
            }),
        ];
        conditions.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// Which build of the benchmark runs a contestant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    This,
    Baseline,
}

/// One contestant at one size.
#[derive(Serialize)]
pub(crate) struct Entry {
    pub(crate) contestant: Contestant,
    pub(crate) size: usize,
    #[serde(skip)]
    pub(crate) build: Build,
    figures: BTreeMap<Metric, Spread>,
    ratios: BTreeMap<Metric, Spread>,
    pub(crate) rounds: Vec<Figures>,
}

impl Entry {
    pub(crate) fn new(contestant: Contestant, size: usize) -> Self {
        let (figures, ratios) = Default::default();
        Self { contestant, size, build: Build::This, figures, ratios, rounds: Vec::new() }
    }

    pub(crate) fn of_baseline(contestant: Contestant, size: usize) -> Self {
        Self { build: Build::Baseline, ..Self::new(contestant, size) }
    }

    fn spread(&self, metric: Metric) -> Option<Spread> {
        Spread::of(self.rounds.iter().filter_map(|round| round.get(&metric).copied()))
    }

    fn ratio(&self, other: &Self, metric: Metric) -> Option<Spread> {
        Spread::of_ratios(&self.rounds, &other.rounds, metric)
    }
}
