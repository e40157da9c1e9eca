//! The command line.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use http::Uri;

use crate::contestant::Contestant;
use crate::work::Sample;
use crate::workload::{Event, Group, WORKLOADS, Workload};

/// Measures moorline against the sync model, other clients and a bare mio loop.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) options: Options,
    #[command(subcommand)]
    pub(crate) role: Option<Role>,
}

/// What the benchmark starts copies of itself to do.
#[derive(Subcommand)]
pub(crate) enum Role {
    #[command(hide = true)]
    Serve { directory: PathBuf, relay_to: Option<SocketAddr> },
    #[command(hide = true)]
    Trial { json: String },
}

#[derive(Args)]
pub(crate) struct Options {
    /// List the workloads and who takes part in each
    #[arg(long)]
    pub(crate) list: bool,
    /// Run only these workloads, or groups of them
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    #[arg(value_parser = PossibleValuesParser::new(selectable_names()))]
    workloads: Vec<String>,
    /// Run only these contestants
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    contestants: Vec<Contestant>,
    /// Replace each workload's numbers of requests in flight, connections, hosts and so on
    #[arg(long, value_delimiter = ',', value_name = "COUNTS")]
    sizes: Vec<NonZeroUsize>,
    /// How often each timing is repeated (half as often in a sweep over sizes)
    #[arg(short, long, default_value = "5", default_value_if("smoke", "true", "1"))]
    pub(crate) rounds: NonZeroUsize,
    /// How long a contestant is measured in a round (2 to 10 times that at a fixed rate; a third to warm up)
    #[arg(long, value_name = "MS", default_value = "300", default_value_if("smoke", "true", "45"))]
    round_ms: NonZeroU64,
    /// Measure this many requests instead of a length of time, with the shortest warm-up
    #[arg(long, value_name = "COUNT", conflicts_with = "round_ms")]
    pub(crate) requests: Option<NonZeroU64>,
    /// Requests a second in the fixed-rate workloads [default: half of hyper-util's maximum; 3000 in the tail group]
    #[arg(long, value_name = "PER_SECOND")]
    pub(crate) rate: Option<NonZeroU32>,
    /// What the first round's sizes and headers are drawn from; each round takes the next number
    #[arg(long, default_value_t = fastrand::u32(..), hide_default_value = true)]
    pub(crate) seed: u32,
    /// Run everything briefly, to check that it works; the timings mean nothing
    #[arg(long)]
    pub(crate) smoke: bool,
    /// Start nginx on loopback for the workloads that it can serve, and for those that need it
    #[arg(long)]
    pub(crate) nginx: bool,
    /// Load a server of yours instead; it must answer a GET of this URL with 200
    #[arg(long, conflicts_with = "nginx", value_parser = http_url)]
    pub(crate) url: Option<Uri>,
    /// Trust the roots in this PEM file for --url, instead of the system's
    #[arg(long, requires = "url", value_name = "FILE")]
    pub(crate) roots: Option<PathBuf>,
    /// Do not pin the server to one core and the client to the others
    #[arg(long)]
    no_pin: bool,
    /// Run each client process, and no server, under this command
    #[arg(long, value_name = "COMMAND")]
    pub(crate) under: Option<String>,
    /// Also run the moorline contestants of this other build of the benchmark, and compare
    #[arg(long, value_name = "PATH")]
    pub(crate) baseline: Option<PathBuf>,
    /// Where the JSON and the charts go
    #[arg(short, long, default_value = "target/bench", value_name = "DIRECTORY")]
    pub(crate) output: PathBuf,
}

impl Options {
    /// What the filters leave to be run.
    pub(crate) fn programme(&self) -> Result<Vec<Event>> {
        let events: Vec<_> = WORKLOADS.iter().filter_map(|workload| self.event(workload)).collect();
        ensure!(
            !events.is_empty(),
            "nothing to run: --list shows who takes part in each workload, and which work with --url"
        );
        Ok(events)
    }

    pub(crate) fn round(&self) -> Duration {
        Duration::from_millis(self.round_ms.get())
    }

    /// What is fetched in a round, if the workload draws it.
    pub(crate) fn sample(&self, workload: &Workload, round: usize) -> Option<Sample> {
        Some(Sample { work: workload.work?, seed: self.seed(round) })
    }

    pub(crate) fn seed(&self, round: usize) -> u64 {
        u64::from(self.seed) + round as u64
    }

    pub(crate) fn pins(&self) -> bool {
        !self.no_pin && !self.smoke && self.url.is_none()
    }

    fn event(&self, workload: &'static Workload) -> Option<Event> {
        let is_its = |name: &String| {
            name == workload.name || Some(name.as_str()) == workload.group.map(Group::name)
        };
        let named = self.workloads.is_empty() || self.workloads.iter().any(is_its);
        if !named || (self.url.is_some() && !workload.suits_any_server()) {
            return None;
        }

        let mut contestants = workload.contestants.to_vec();
        contestants.retain(|each| self.contestants.is_empty() || self.contestants.contains(each));
        // The bare loop speaks too little HTTP for a server that it does not know.
        contestants.retain(|&each| self.url.is_none() || each != Contestant::BareLoop);

        let mut sizes: Vec<_> = self.sizes.iter().map(|size| size.get()).collect();
        if sizes.is_empty() {
            sizes = if self.smoke { smoke_sizes(workload) } else { workload.sizes.to_vec() };
        }
        sizes.sort_unstable();
        sizes.dedup();
        (!contestants.is_empty()).then_some(Event { workload, contestants, sizes })
    }
}

fn selectable_names() -> impl Iterator<Item = &'static str> {
    Group::ALL.map(Group::name).into_iter().chain(WORKLOADS.iter().map(|workload| workload.name))
}

fn smoke_sizes(workload: &Workload) -> Vec<usize> {
    match *workload.sizes {
        // Scaled down, the load would be no pressure.
        [least, .., most] if workload.load.is_pressure() => vec![least, most],
        _ => workload.sizes.iter().map(|&size| size.min(LARGEST_SMOKE_SIZE)).collect(),
    }
}

fn http_url(text: &str) -> Result<Uri> {
    let uri: Uri = text.parse()?;
    let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
    ensure!(is_http, "it must start with http:// or https://");
    Ok(uri)
}

const LARGEST_SMOKE_SIZE: usize = 200;

const EXAMPLES: &str = "\
Examples:
  moorline-bench --nginx
  moorline-bench -w closed-64,https -c moorline,hyper-util --rounds 15
  moorline-bench -w matrix --nginx --rounds 3
  moorline-bench -w service -c moorline-await,hyper-util --nginx --seed 7
  moorline-bench -w tail --rounds 3
  moorline-bench -w h2,h2-tls,h2-nginx --nginx
  moorline-bench -w closed-64,allocations,syscalls,idle -c moorline -r 41 --baseline ./old-bench
  moorline-bench -w closed-64 -c moorline -r 1 --round-ms 5000 --under 'perf record -g'
  moorline-bench -w closed-64 -c moorline -r 1 --requests 20000 --under 'valgrind --tool=callgrind'
  moorline-bench -w closed-64 -c moorline -r 1 --requests 20000 --under 'strace -f -c'";
