//! Plays a workload: interleaved rounds of trials, each in a process of its own.

use std::cell::Cell;
use std::ffi::OsString;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Error, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::NamedTempFile;

use crate::contestant::{Contestant, h2load};
use crate::figures::{Figures, Metric, Spread};
use crate::options::Options;
use crate::payload::Resource;
use crate::report::{Build, Entry, Results};
use crate::server::Servers;
use crate::syscalls;
use crate::trial::{Length, Printout, Trial};
use crate::workload::{CLOSED_64, Event, Load, Pressure, Workload};

pub(crate) struct Conductor<'a> {
    options: &'a Options,
    servers: &'a Servers,
    open_files: usize,
    /// The words of `--under`.
    wrapper: Vec<OsString>,
    rate: Cell<Option<u32>>,
    progress: ProgressBar,
}

impl<'a> Conductor<'a> {
    pub(crate) fn new(
        options: &'a Options,
        servers: &'a Servers,
        open_files: usize,
        programme: &[Event],
    ) -> Result<Self> {
        let wrapper = shlex::split(options.under.as_deref().unwrap_or_default());
        let wrapper = wrapper.context("--under has an unclosed quote")?;
        if let Some(baseline) = &options.baseline {
            let is_benchmark = knows(baseline, &CLOSED_64, Contestant::Moorline)?;
            ensure!(
                is_benchmark,
                "--baseline {} is not a build of moorline-bench",
                baseline.display()
            );
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} trials, {elapsed}  {msg}")?;
        let conductor = Self {
            options,
            servers,
            open_files,
            wrapper: wrapper.into_iter().map(OsString::from).collect(),
            rate: Cell::new(options.rate.map(NonZeroU32::get)),
            progress: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
        };
        let trials = programme.iter().map(|event| conductor.trials(event));
        conductor.progress.set_length(trials.sum::<Result<_>>()?);
        Ok(conductor)
    }

    /// Why this machine cannot play the event, if it cannot.
    pub(crate) fn obstacle(&self, event: &Event) -> Option<String> {
        let size = *event.sizes.iter().max()?;
        if let Err(need) = self.servers.origin(event.workload) {
            return Some(need.to_string());
        }
        if event.contestants.contains(&Contestant::H2load) && !h2load::is_installed() {
            return Some("it needs h2load (in Debian, nghttp2-client), or -c without it".into());
        }
        let sockets = match event.workload.load {
            Load::Pressure(Pressure::Overload) => Pressure::PEER_LIMIT + LONGEST_BACKLOG,
            Load::Pressure(Pressure::DeadHosts) => Pressure::PEER_LIMIT + 2 * size,
            Load::Tail(_) => Pressure::PEER_LIMIT,
            _ => size,
        };
        let files = sockets + SPARE_FILES;
        match event.workload.load {
            Load::Pressure(Pressure::DeadHosts) if !cfg!(target_os = "linux") => {
                Some("it needs Linux".into())
            }
            Load::Pool(_) => None,
            Load::Syscalls if !syscalls::strace_is_installed() => Some("it needs strace".into()),
            _ => (files > self.open_files).then(|| format!("it needs `ulimit -n {files}`")),
        }
    }

    pub(crate) fn skip(&self, event: &Event) -> Result<()> {
        self.progress.inc(self.trials(event)?);
        Ok(())
    }

    pub(crate) fn play(&self, event: &Event) -> Result<Results> {
        let workload = event.workload;
        let rate = match workload.load {
            Load::FixedRate { .. } => Some(self.rate()?),
            Load::Tail(_) => Some(self.tail_rate()),
            _ => None,
        };
        let mut entries = self.entries(event)?;
        let rounds = self.rounds(event);
        for round in 0..rounds {
            for index in order(entries.len(), round) {
                let Entry { contestant, size, build, .. } = entries[index];
                let whose = if build == Build::Baseline { "the baseline's " } else { "" };
                let who = format!("{whose}{contestant} with {size} {}", workload.load.size_label());
                let name = workload.name;
                self.progress.set_message(format!("{name}, round {}/{rounds}: {who}", round + 1));
                let trial = Trial { rate, ..self.trial(workload, contestant, size, round)? };
                entries[index].rounds.push(self.launch(&trial, build).context(who)?);
                self.progress.inc(1);
            }
        }
        let server = self.servers.origin(workload)?.server;
        Ok(Results::new(workload, server, rate, entries))
    }

    /// Prints above the progress bar.
    pub(crate) fn print(&self, text: impl Display) {
        self.progress.suspend(|| println!("{text}"));
    }

    fn rounds(&self, event: &Event) -> usize {
        match self.options.rounds.get() {
            _ if event.workload.load.runs_once() => 1,
            // A sweep is long, and its differences are wide.
            rounds if event.sizes.len() > 2 => rounds.div_ceil(2),
            rounds => rounds,
        }
    }

    /// Who takes turns in a round. The baseline sits out what is newer than it is.
    fn entries(&self, event: &Event) -> Result<Vec<Entry>> {
        let mut in_baseline = Vec::new();
        if let Some(baseline) = &self.options.baseline {
            for &contestant in event.contestants.iter().filter(|each| each.is_moorline()) {
                if knows(baseline, event.workload, contestant)? {
                    in_baseline.push(contestant);
                }
            }
        }
        let mut entries = Vec::new();
        for &size in &event.sizes {
            for &contestant in &event.contestants {
                entries.push(Entry::new(contestant, size));
                if in_baseline.contains(&contestant) {
                    entries.push(Entry::of_baseline(contestant, size));
                }
            }
        }
        Ok(entries)
    }

    fn trials(&self, event: &Event) -> Result<u64> {
        Ok((self.rounds(event) * self.entries(event)?.len()) as u64)
    }

    /// Half of what hyper-util reaches with 64 in flight, measured when first needed.
    fn rate(&self) -> Result<u32> {
        if let Some(rate) = self.rate.get() {
            return Ok(rate);
        }
        self.progress.set_message("finding hyper-util's maximum rate");
        let trial = self.trial(&CLOSED_64, Contestant::HyperUtil, CLOSED_64.sizes[0], 0)?;
        let maxima = (0..self.options.rounds.get().min(3))
            .map(|_| Ok(run(&env::current_exe()?, &trial, &[])?[&Metric::Throughput]))
            .collect::<Result<Vec<_>>>()?;
        let maximum = Spread::of(maxima).expect("there is at least one round").median;
        let rate = (maximum / 2.0).ceil() as u32;
        self.rate.set(Some(rate));
        Ok(rate)
    }

    fn tail_rate(&self) -> u32 {
        let default = if self.options.smoke { TAIL_RATE / 6 } else { TAIL_RATE };
        self.options.rate.map_or(default, NonZeroU32::get)
    }

    fn trial(
        &self,
        workload: &Workload,
        contestant: Contestant,
        size: usize,
        round: usize,
    ) -> Result<Trial> {
        let (sample, seed) = (self.options.sample(workload, round), self.options.seed(round));
        let Options { smoke, requests, .. } = *self.options;
        let round = self.options.round();
        let scaled = |full: u64| if smoke { full / 64 } else { full };
        let length = match (requests, workload.load) {
            (Some(requests), _) => Length::Requests(requests.get()),
            // Enough to dwarf the 64 requests that are in flight at either edge.
            (None, Load::Allocations) => Length::Requests(scaled(64_000)),
            (None, Load::Syscalls) => Length::Requests(scaled(16_000)),
            // Tails take more samples than means do.
            (None, Load::FixedRate { .. }) => Length::Time(round * 3),
            (None, Load::Pressure(_)) => Length::Time(round * 2),
            (None, Load::Tail(_)) => Length::Time(round * 10),
            (None, _) => Length::Time(round),
        };
        let warm_up = match (requests, workload.load) {
            // Hedges and steering have to learn what is usual.
            (_, Load::Tail(_)) => round * 3,
            (Some(_), _) => Duration::ZERO,
            (None, _) => round / 3,
        };
        let resource = match workload.resource {
            Resource::Huge if smoke => Resource::Large,
            resource => resource,
        };
        let target = match (sample, resource) {
            (Some(sample), _) => format!("/{}", sample.name()),
            (None, Resource::Gathered) => format!("{}?{size}", resource.path()),
            (None, _) => resource.path().to_owned(),
        };
        Ok(Trial {
            contestant,
            load: workload.load,
            size,
            resource,
            sample,
            http2: workload.http2.is_some(),
            endpoint: self.servers.endpoint(workload, &target)?,
            warm_up,
            length,
            rate: None,
            transfer_bytes: scaled(2 << 30),
            seed,
        })
    }

    fn launch(&self, trial: &Trial, build: Build) -> Result<Figures> {
        let program = match (build, &self.options.baseline) {
            (Build::Baseline, Some(baseline)) => baseline.clone(),
            _ => env::current_exe()?,
        };
        if trial.load != Load::Syscalls {
            return run(&program, trial, &self.wrapper);
        }
        let log = NamedTempFile::new()?;
        let requests = run(&program, trial, &syscalls::strace(log.path()))?[&Metric::Requests];
        syscalls::per_request(&fs::read_to_string(&log)?, requests)
    }
}

/// Whether another build of the benchmark has the workload and the contestant.
fn knows(program: &Path, workload: &Workload, contestant: Contestant) -> Result<bool> {
    let arguments = ["--list", "-w", workload.name, "-c", &contestant.to_string()];
    let output = Command::new(program).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    Ok(output.status.success())
}

fn run(program: &Path, trial: &Trial, wrapper: &[OsString]) -> Result<Figures> {
    let own = [program.into(), "trial".into(), serde_json::to_string(trial)?.into()];
    let words = [wrapper, &own].concat();
    let mut command = Command::new(&words[0]);
    // A planned timeout passes through `anyhow`, and must not cost a backtrace.
    command.args(&words[1..]).env("RUST_LIB_BACKTRACE", "0").stderr(Stdio::inherit());
    let output = command.output().with_context(|| format!("cannot run {}", words[0].display()))?;
    ensure!(output.status.success(), "the trial ended with {}", output.status);
    // A wrapper may print too.
    let text = String::from_utf8_lossy(&output.stdout);
    let printout = text.lines().find_map(|line| serde_json::from_str::<Printout>(line).ok());
    printout.context("the trial printed no figures")?.map_err(Error::msg)
}

/// Each round starts one place further on, and every other one runs backwards, so that nobody is
/// always first or always follows the same rival.
fn order(count: usize, round: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    if round % 2 == 1 {
        order[1..].reverse();
    }
    order.into_iter().map(|index| (index + round) % count).collect()
}

/// Requests a second. A round then has nine answers beyond its p99.9, on a quarter of the 50
/// connections that moorline allows a route.
const TAIL_RATE: u32 = 3000;
/// Descriptors that a process needs beside its connections.
const SPARE_FILES: usize = 64;
/// Linux's default. A server that falls behind accepts this many before it sees that they closed.
const LONGEST_BACKLOG: usize = 4096;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everybody_runs_once_a_round_and_leads_in_turn() {
        let rounds: Vec<_> = (0..4).map(|round| order(4, round)).collect();
        assert_eq!(rounds, [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]);
    }
}
