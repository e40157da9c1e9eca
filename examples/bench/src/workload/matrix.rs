//! The matrix: each kind of work, by each way to wait, beside the peers that wait the same way.

use super::{CLOSED_64, FIXED_RATE, Group, Http2Server, Load, Workload};
use crate::contestant::Contestant::{self, *};
use crate::figures::Metric::*;
use crate::work::{Source, Work};

/// A column of the matrix.
pub(crate) struct Way {
    pub(crate) name: &'static str,
    pub(crate) contestant: Contestant,
    /// Those that are fed the same way. A cell is held against the best of them.
    pub(crate) peers: &'static [Contestant],
}

pub(crate) const WAYS: [Way; 8] = {
    const COLLECTING: &[Contestant] = &[HyperUtil, Reqwest];
    const STREAMING: &[Contestant] = &[HyperUtil, Reqwest, HyperUtilStreaming, ReqwestStreaming];
    const BLOCKING: &[Contestant] = &[Ureq, HyperUtilBlocking];
    [
        Way { name: "callback", contestant: Moorline, peers: COLLECTING },
        Way { name: "consumer", contestant: MoorlineConsumer, peers: STREAMING },
        Way { name: "await", contestant: MoorlineAwait, peers: COLLECTING },
        Way { name: "driven", contestant: MoorlineDriven, peers: COLLECTING },
        Way { name: "block-on", contestant: MoorlineBlockOn, peers: BLOCKING },
        Way { name: "wait", contestant: MoorlineWait, peers: BLOCKING },
        Way { name: "streaming", contestant: MoorlineStreaming, peers: STREAMING },
        Way { name: "tower", contestant: MoorlineTower, peers: STREAMING },
    ]
};

/// The rows over each protocol, and then the workloads that look closer at some of them.
pub(super) fn workloads() -> Vec<Workload> {
    let mut workloads: Vec<_> = ROWS.iter().map(Row::over_http1).collect();
    workloads.extend(ROWS.iter().filter_map(Row::over_http2));
    workloads.push(Workload {
        name: "paced",
        title: "A tiny GET at a fixed rate from an outside thread, timed from the intended send",
        work: Some(Work::Tiny),
        metrics: &[P50, P99, P999, Cpu, Switches],
        ..FIXED_RATE
    });
    workloads.extend([TINY, SERVICE].iter().map(Row::allocations));
    for workload in &mut workloads {
        workload.contestants = contestants(workload);
    }
    workloads
}

struct Row {
    name: &'static str,
    title: &'static str,
    work: Work,
    in_flight: &'static [usize],
    tls: bool,
    /// nginx serves what nghttpd cannot. With `None`, HTTP/2 has no such work.
    http2: Option<Http2Server>,
}

impl Row {
    fn over_http1(&self) -> Workload {
        Workload {
            name: self.name,
            title: self.title,
            group: Some(Group::Matrix),
            sizes: self.in_flight,
            work: Some(self.work),
            tls: self.tls,
            metrics: &[Cpu, Switches, Throughput, P50, P99],
            ..CLOSED_64
        }
    }

    fn over_http2(&self) -> Option<Workload> {
        Some(Workload {
            name: format!("{}-h2", self.name).leak(),
            title: format!("{}, over HTTP/2", self.title).leak(),
            // Requests that were in flight together would share the new connection.
            sizes: if self.work == Work::Connect { &[1] } else { self.in_flight },
            http2: Some(self.http2?),
            ..self.over_http1()
        })
    }

    fn allocations(&self) -> Workload {
        Workload {
            name: format!("{}-allocations", self.name).leak(),
            title: format!("{}: its allocations", self.title).leak(),
            group: None,
            load: Load::Allocations,
            metrics: &[Allocations, AllocatedBytes],
            ..self.over_http1()
        }
    }
}

fn contestants(workload: &Workload) -> &'static [Contestant] {
    let ours = WAYS.iter().map(|way| way.contestant);
    let others = [
        HyperUtil,
        HyperUtilStreaming,
        HyperUtilBlocking,
        Reqwest,
        ReqwestStreaming,
        Ureq,
        BareLoop,
    ];
    Vec::leak(ours.chain(others).filter(|&each| takes_part(each, workload)).collect())
}

fn takes_part(contestant: Contestant, workload: &Workload) -> bool {
    let work = workload.work.expect("every workload of this file has work");
    let (is_http1, is_fed) = (workload.http2.is_none(), work == Work::Upload(Source::Channel));
    match contestant {
        // A callback cannot wait for room in a channel, and JSON is parsed from a collected body.
        Moorline => !is_fed,
        MoorlineConsumer => !is_fed && work != Work::Json,
        MoorlineStreaming => work != Work::Json,
        // Each thread has a client, so over HTTP/2 they could not share a connection as peers do.
        MoorlineBlockOn => is_http1 || workload.sizes == [1],
        // hyper-util has no decoder of its own to put in a stream.
        HyperUtilStreaming => work.has_long_answer() && work != Work::Gzip,
        ReqwestStreaming => work.has_long_answer(),
        // ureq's thread is busy sending, and so cannot feed a channel.
        Ureq => is_http1 && !is_fed,
        BareLoop => is_http1 && work == Work::Tiny && workload.load == Load::Closed,
        _ => true,
    }
}

const TINY: Row = Row {
    name: "tiny",
    title: "A GET with an answer of 64 to 192 bytes",
    work: Work::Tiny,
    in_flight: &[64],
    tls: false,
    http2: Some(Http2Server::Nghttpd),
};

const SERVICE: Row = Row {
    name: "service",
    title: "A POST from text with a query, ten headers and 1 to 2 KB, and fifteen headers back",
    work: Work::Service,
    http2: Some(Http2Server::Nginx),
    ..TINY
};

const MEBIBYTE: Row = Row {
    name: "mebibyte",
    title: "An answer of about 1 MiB",
    work: Work::Mebibyte,
    in_flight: &[4],
    ..TINY
};

const UPLOAD: Row = Row {
    name: "upload-bytes",
    title: "An upload of 3 to 5 MiB from bytes",
    work: Work::Upload(Source::Bytes),
    in_flight: &[4],
    ..TINY
};

const CONNECT: Row = Row {
    name: "connect",
    title: "A new connection for each tiny GET",
    work: Work::Connect,
    in_flight: &[16],
    tls: false,
    http2: Some(Http2Server::Nginx),
};

const ROWS: &[Row] = &[
    TINY,
    Row { name: "single", title: "A tiny GET, one at a time", in_flight: &[1], ..TINY },
    SERVICE,
    Row { name: "json", title: "1 to 2 KB of JSON each way", work: Work::Json, ..TINY },
    Row {
        name: "chunked",
        title: "An answer of 11 to 22 KB in chunks of 2 to 4 KB",
        work: Work::Chunked,
        http2: None,
        ..TINY
    },
    Row {
        name: "gzip",
        title: "A gzip answer that decodes to 11 to 22 KB",
        work: Work::Gzip,
        ..SERVICE
    },
    MEBIBYTE,
    Row { name: "mebibyte-tls", title: "An answer of about 1 MiB, in TLS", tls: true, ..MEBIBYTE },
    UPLOAD,
    Row {
        name: "upload-tls",
        title: "An upload of 3 to 5 MiB from bytes, in TLS",
        tls: true,
        ..UPLOAD
    },
    Row {
        name: "upload-channel",
        title: "An upload of 3 to 5 MiB through a channel, in pieces of about 64 KiB",
        work: Work::Upload(Source::Channel),
        ..UPLOAD
    },
    Row {
        name: "upload-file",
        title: "An upload of 3 to 5 MiB from a file",
        work: Work::Upload(Source::File),
        ..UPLOAD
    },
    CONNECT,
    Row {
        name: "connect-tls",
        title: "A new TLS connection for each tiny GET",
        tls: true,
        ..CONNECT
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cell_has_a_peer() {
        for Workload { name, contestants, .. } in workloads() {
            for way in WAYS.iter().filter(|way| contestants.contains(&way.contestant)) {
                let has_peer = way.peers.iter().any(|peer| contestants.contains(peer));
                assert!(has_peer, "{name} by {}", way.name);
            }
        }
    }
}
