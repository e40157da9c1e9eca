//! What a trial measures, and the statistics over rounds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) type Figures = BTreeMap<Metric, f64>;

/// The names in the JSON carry the units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    Requests,
    #[serde(rename = "cpu_us_per_request")]
    Cpu,
    #[serde(rename = "requests_per_second")]
    Throughput,
    #[serde(rename = "answers_in_time_per_second")]
    Goodput,
    #[serde(rename = "failed_percent")]
    Failed,
    #[serde(rename = "p50_us")]
    P50,
    #[serde(rename = "p99_us")]
    P99,
    #[serde(rename = "p999_us")]
    P999,
    #[serde(rename = "p50_ms")]
    P50Millis,
    #[serde(rename = "p99_ms")]
    P99Millis,
    #[serde(rename = "p999_ms")]
    P999Millis,
    /// What reached the server beyond what was offered.
    #[serde(rename = "extra_requests_percent")]
    ExtraRequests,
    #[serde(rename = "sick_address_percent")]
    SickShare,
    #[serde(rename = "recovered_address_percent")]
    RecoveredShare,
    #[serde(rename = "recovery_seconds")]
    Recovery,
    #[serde(rename = "quiet_p50_us")]
    QuietP50,
    #[serde(rename = "quiet_p99_us")]
    QuietP99,
    #[serde(rename = "page_faults_per_request")]
    PageFaults,
    #[serde(rename = "context_switches_per_request")]
    Switches,
    Threads,
    #[serde(rename = "peak_resident_mib")]
    Memory,
    #[serde(rename = "extra_resident_mib")]
    ExtraMemory,
    #[serde(rename = "transferred_mib")]
    Transferred,
    #[serde(rename = "mib_per_second")]
    Bandwidth,
    Handshakes,
    Closes,
    Timeouts,
    Allocations,
    AllocatedBytes,
    #[serde(rename = "heap_bytes_per_connection")]
    IdleHeap,
    Syscalls,
    Writes,
    Reads,
    Polls,
    Registrations,
    Futexes,
    OtherSyscalls,
    #[serde(rename = "lease_ns")]
    Lease,
}

impl Metric {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Cpu => "CPU µs/request",
            Self::Throughput => "requests/s",
            Self::Goodput => "answers in time/s",
            Self::Failed => "% failed",
            Self::P50 => "p50 µs",
            Self::P99 => "p99 µs",
            Self::P999 => "p99.9 µs",
            Self::P50Millis => "p50 ms",
            Self::P99Millis => "p99 ms",
            Self::P999Millis => "p99.9 ms",
            Self::ExtraRequests => "% more requests",
            Self::SickShare => "% to the sick address",
            Self::RecoveredShare => "% to it afterwards",
            Self::Recovery => "s until it has its share",
            Self::QuietP50 => "p50 µs before",
            Self::QuietP99 => "p99 µs before",
            Self::PageFaults => "page faults",
            Self::Switches => "switches",
            Self::Threads => "threads",
            Self::Memory => "peak MiB",
            Self::ExtraMemory => "extra MiB",
            Self::Transferred => "MiB moved",
            Self::Bandwidth => "MiB/s",
            Self::Handshakes => "handshakes",
            Self::Closes => "closes",
            Self::Timeouts => "timeouts",
            Self::Allocations => "allocations",
            Self::AllocatedBytes => "bytes allocated",
            Self::IdleHeap => "bytes/connection",
            Self::Syscalls => "system calls",
            Self::Writes => "write",
            Self::Reads => "read",
            Self::Polls => "poll",
            Self::Registrations => "epoll_ctl",
            Self::Futexes => "futex",
            Self::OtherSyscalls => "other",
            Self::Lease => "ns/lease",
        }
    }
}

/// A median with the lowest and highest value beside it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) low: f64,
    pub(crate) high: f64,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (&low, &high) = values.first().zip(values.last())?;
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, low, high })
    }

    /// The spread of `ours / theirs`, taken round by round.
    pub(crate) fn of_ratios(ours: &[Figures], theirs: &[Figures], metric: Metric) -> Option<Self> {
        let ratios = ours.iter().zip(theirs).filter_map(|(ours, theirs)| {
            Some(ours.get(&metric)? / theirs.get(&metric)?).filter(|ratio| ratio.is_finite())
        });
        Self::of(ratios)
    }
}

/// Three significant digits, and no fraction on a whole number.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        let spread = Spread::of([9.0, 1.0, 4.0, 2.0]);
        assert_eq!(spread, Some(Spread { median: 3.0, low: 1.0, high: 9.0 }));
        assert_eq!(Spread::of([]), None);
    }

    #[test]
    fn ratios_are_taken_within_a_round() {
        let rounds = |values: [f64; 3]| values.map(|value| Figures::from([(Metric::Cpu, value)]));
        let (ours, theirs) = (rounds([1.0, 10.0, 4.0]), rounds([2.0, 20.0, 1.0]));
        // The ratio of the medians would be 2.
        let expected = Spread { median: 0.5, low: 0.5, high: 4.0 };
        assert_eq!(Spread::of_ratios(&ours, &theirs, Metric::Cpu), Some(expected));
    }
}
