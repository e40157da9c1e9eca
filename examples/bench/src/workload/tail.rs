//! The workloads in which the downstream decides the tail, or the client decides its load.

use super::{CLOSED_64, Group, Load, Workload};
use crate::contestant::Contestant::*;
use crate::figures::Metric::*;
use crate::server::Trouble;

pub(super) const WORKLOADS: &[Workload] = &[
    SLOW_ANSWERS,
    Workload {
        name: "steady-answers",
        title: "Every answer takes 2 ms, so a hedge gains nothing",
        terms: &[LIMITS, HEDGES],
        load: Load::Tail(Trouble::None),
        contestants: &[MoorlineHedge, HyperUtilHedge],
        metrics: &[ExtraRequests, P999Millis, Handshakes, P99Millis, P50Millis],
        ..SLOW_ANSWERS
    },
    FAILING_ADDRESS,
    Workload {
        name: "slow-address",
        title: "One of three addresses takes 60 ms, and the others 2 ms",
        terms: &[LIMITS, ROTATION],
        load: Load::Tail(Trouble::SlowAddress),
        metrics: &[SickShare, P99Millis, P999Millis, P50Millis, Handshakes],
        ..FAILING_ADDRESS
    },
    Workload {
        name: "outage",
        title: "Every request is answered 503 at once, and may be retried five times",
        terms: &[LIMITS, "Those that retry keep their default budgets."],
        load: Load::Tail(Trouble::Outage),
        contestants: &[MoorlineRetry, ReqwestRetry, HyperUtil],
        metrics: &[ExtraRequests, Handshakes, Failed],
        ..SLOW_ANSWERS
    },
];

const SLOW_ANSWERS: Workload = Workload {
    name: "slow-answers",
    title: "1% of answers take 200 ms, and the rest 2 ms",
    group: Some(Group::Tail),
    terms: &[LIMITS, HEDGES],
    load: Load::Tail(Trouble::SlowAnswers),
    sizes: &[1],
    contestants: &[Moorline, MoorlineHedge, MoorlineHedgeAfter, HyperUtil, HyperUtilHedge, Reqwest],
    metrics: &[P999Millis, ExtraRequests, Handshakes, P99Millis, P50Millis],
    ..CLOSED_64
};

const FAILING_ADDRESS: Workload = Workload {
    name: "failing-address",
    title: "One of three addresses answers 503 at once, and then recovers",
    terms: &[
        LIMITS,
        ROTATION,
        "It has its share back when it gets 25% of half a second's requests. The wait ends at 10 s.",
    ],
    load: Load::Tail(Trouble::FailingAddress),
    sizes: &[3],
    contestants: &[Moorline, HyperUtil, Reqwest],
    metrics: &[SickShare, Failed, Recovery, RecoveredShare, Handshakes],
    ..SLOW_ANSWERS
};

const LIMITS: &str = "moorline has its default limits, and a peer may have 1,000 requests in flight. \
    Handshakes include the warm-up's.";
const HEDGES: &str = "moorline-hedge-after waits 5 ms, and tower's layer for the 95th percentile.";
const ROTATION: &str =
    "Each of a peer's lookups starts with the next address, as round-robin DNS would have it.";
