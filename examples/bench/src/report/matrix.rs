//! Each way to wait at each kind of work, against the best peer that is fed the same way.

use serde::Serialize;

use super::Results;
use crate::contestant::Contestant;
use crate::figures::{Metric, Spread};
use crate::workload::{Group, WAYS, Way};

#[derive(Serialize)]
pub(super) struct Cell {
    pub(super) workload: &'static str,
    pub(super) way: &'static str,
    pub(super) contestant: Contestant,
    pub(super) best_peer: Contestant,
    /// Of the CPU for a request.
    pub(super) ratio: Spread,
}

impl Cell {
    pub(super) fn is_ahead(&self) -> bool {
        self.ratio.median < 1.0
    }
}

/// The cells that were measured beside at least one of their peers, the worst first.
pub(super) fn cells(all: &[Results]) -> Vec<Cell> {
    let rows = all.iter().filter(|results| results.workload.group == Some(Group::Matrix));
    let mut cells: Vec<_> =
        rows.flat_map(|results| WAYS.iter().filter_map(|way| cell(results, way))).collect();
    cells.sort_by(|a, b| b.ratio.median.total_cmp(&a.ratio.median));
    cells
}

fn cell(results: &Results, way: &Way) -> Option<Cell> {
    let size = results.only_size()?;
    let ours = results.entry(way.contestant, size)?;
    let against = |&peer| Some((peer, ours.ratio(results.entry(peer, size)?, Metric::Cpu)?));
    let ratios = way.peers.iter().filter_map(against);
    let (best_peer, ratio) = ratios.max_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
    Some(Cell {
        workload: results.name,
        way: way.name,
        contestant: way.contestant,
        best_peer,
        ratio,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contestant::Contestant::*;
    use crate::figures::Figures;
    use crate::report::Entry;
    use crate::server::Server;
    use crate::workload::WORKLOADS;

    #[test]
    fn a_cell_is_held_against_the_cheapest_peer_of_its_own_way() {
        let costs =
            [(Moorline, 2.0), (MoorlineWait, 3.0), (HyperUtil, 8.0), (Reqwest, 4.0), (Ureq, 1.0)];
        let entries = costs.map(|(contestant, cpu)| Entry {
            rounds: vec![Figures::from([(Metric::Cpu, cpu)])],
            ..Entry::new(contestant, 64)
        });
        let tiny = WORKLOADS.iter().find(|workload| workload.name == "tiny").unwrap();
        let cells = cells(&[Results::new(tiny, Server::Nginx, None, entries.into())]);
        let found: Vec<_> =
            cells.iter().map(|it| (it.way, it.best_peer, it.ratio.median)).collect();
        assert_eq!(found, [("wait", Ureq, 3.0), ("callback", Reqwest, 0.5)]);
    }
}
