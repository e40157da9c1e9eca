//! Tables for the terminal, in Markdown so that they can be pasted.

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use super::{Report, Results, targets};
use crate::figures::{Spread, rounded};
use crate::workload::WORKLOADS;

pub(crate) fn catalogue() -> Table {
    let mut table = table(["workload", "what", "sizes", "--url", "contestants"]);
    for workload in WORKLOADS {
        let contestants: Vec<_> = workload.contestants.iter().map(ToString::to_string).collect();
        table.add_row([
            workload.name,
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
