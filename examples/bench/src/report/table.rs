//! Tables for the terminal, in Markdown so that they can be pasted.

use std::iter;

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use super::{Report, Results, targets};
use crate::figures::{Spread, rounded};
use crate::workload::{Group, WAYS, WORKLOADS};

pub(crate) fn catalogue() -> Table {
    let mut table = table(["workload", "group", "what", "sizes", "--url", "contestants"]);
    for workload in WORKLOADS.iter() {
        let contestants: Vec<_> = workload.contestants.iter().map(ToString::to_string).collect();
        table.add_row([
            workload.name,
            workload.group.map_or("", Group::name),
            workload.title,
            &format!("{:?} {}", workload.sizes, workload.load.size_label()),
            if workload.suits_any_server() { "yes" } else { "no" },
            &contestants.join(", "),
        ]);
    }
    table
}

pub(crate) fn results(results: &Results) -> String {
    let workload = results.workload;
    let (headline, sweeps) = (workload.metrics[0], results.only_size().is_none());
    let mut header = vec!["contestant".to_owned()];
    header.extend(sweeps.then(|| workload.load.size_label().to_owned()));
    header.extend(workload.metrics.iter().map(|metric| metric.label().to_owned()));
    header.extend(results.reference.map(|reference| format!("{} ÷ {reference}", headline.label())));

    let mut table = table(header);
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    for entry in &results.entries {
        let median = |metric| entry.figures.get(metric).map(|spread| rounded(spread.median));
        let mut row = vec![entry.contestant.to_string()];
        row.extend(sweeps.then(|| entry.size.to_string()));
        row.extend(workload.metrics.iter().map(median).map(or_dash));
        row.extend(results.reference.map(|reference| {
            let compared = entry.ratios.get(&headline).filter(|_| entry.contestant != reference);
            or_dash(compared.map(ratio))
        }));
        table.add_row(row);
    }
    table.column_iter_mut().skip(1).for_each(|each| each.set_cell_alignment(CellAlignment::Right));
    let terms: String = workload.terms.iter().flat_map(|line| [line, "\n"]).collect();
    format!("{}: {} ({})\n{terms}\n{table}\n", workload.name, workload.title, results.conditions())
}

/// The cells as a grid, and then the worst of them. `None` if the run had none.
pub(crate) fn matrix(report: &Report) -> Option<String> {
    let cells = Some(&report.matrix).filter(|cells| !cells.is_empty())?;
    let mut grid = table(iter::once("workload").chain(WAYS.map(|way| way.name)));
    for name in report.workloads.iter().map(|results| results.name) {
        let row = WAYS.map(|way| cells.iter().find(|it| (it.workload, it.way) == (name, way.name)));
        if row.iter().any(Option::is_some) {
            let row =
                row.map(|cell| cell.map_or("-".into(), |it| format!("{:.2}", it.ratio.median)));
            grid.add_row(iter::once(name.to_owned()).chain(row));
        }
    }

    let behind = cells.iter().filter(|cell| !cell.is_ahead()).count();
    let mut worst = table(["workload", "contestant", "best peer", "CPU ÷ the peer's"]);
    for cell in cells.iter().take(behind.max(FEWEST_GAPS)) {
        let (ours, peer) = (cell.contestant.to_string(), cell.best_peer.to_string());
        worst.add_row([cell.workload, &ours, &peer, &ratio(&cell.ratio)]);
    }
    Some(format!(
        "CPU per request ÷ that of the best peer that is fed the same way\n\n{grid}\n\n\
         The worst first; {behind} of {} cells are behind\n\n{worst}\n",
        cells.len()
    ))
}

pub(crate) fn comparisons(report: &Report) -> String {
    if report.comparisons.is_empty() {
        return "The baseline took part in nothing of this selection.\n".to_owned();
    }
    let header = ["workload", "contestant", "size", "figure", "baseline", "this build", "ratio"];
    let mut table = table(header);
    for each in &report.comparisons {
        table.add_row([
            each.workload,
            &each.contestant.to_string(),
            &each.size.to_string(),
            each.metric.label(),
            &rounded(each.baseline.median),
            &rounded(each.this_build.median),
            // Builds differ by little, so the ratio gets a digit more.
            &each.ratio.map_or_else(|| "-".to_owned(), |ratio| with_range(&ratio, 3)),
        ]);
    }
    format!("This build against the baseline\n\n{table}\n")
}

pub(crate) fn targets(report: &Report) -> String {
    if report.targets.is_empty() {
        return "No target can be judged from this selection.\n".to_owned();
    }
    let mut table = table(["work", "must reach", "measured", ""]);
    for verdict in &report.targets {
        let word = if verdict.met { "met" } else { "MISSED" };
        table.add_row([verdict.work, &verdict.goal, &verdict.measured, word]);
    }
    let mut text = format!("Targets\n\n{table}\n");
    if let left_out @ 1.. = targets::COUNT - report.targets.len() {
        text += &format!("\n{left_out} more were not measured in this run.\n");
    }
    if let Some(estimate) = targets::lock_estimate(&report.workloads) {
        text += &format!("\n{estimate}\n");
    }
    text
}

pub(super) fn ratio(spread: &Spread) -> String {
    with_range(spread, 2)
}

fn with_range(Spread { median, low, high }: &Spread, decimals: usize) -> String {
    if low == high {
        return format!("{median:.decimals$}");
    }
    format!("{median:.decimals$} ({low:.decimals$}-{high:.decimals$})")
}

fn table(header: impl Into<comfy_table::Row>) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header);
    table
}

/// How many of the worst cells are listed even if they are ahead.
const FEWEST_GAPS: usize = 5;
