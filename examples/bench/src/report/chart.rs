//! SVG charts: bars for a workload of one size, lines for one that sweeps over several.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Entry, Results};
use crate::contestant::Contestant;
use crate::figures::{Metric, Spread, rounded};
use crate::server::CAPACITY;
use crate::workload::Load;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type DrawPanel = fn(&Area<'_>, &Results, Metric) -> Result<()>;

pub(super) fn draw(results: &Results, directory: &Path) -> Result<()> {
    if results.entries.len() < 2 {
        return Ok(());
    }
    let workload = results.workload;
    let is_sweep = results.only_size().is_none();
    let (panels, draw_panel): (usize, DrawPanel) = match (is_sweep, workload.load.is_pressure()) {
        // What a shorter tail costs is shown beside it.
        (false, _) if matches!(workload.load, Load::Tail(_)) => (2, bars),
        (false, _) => (1, bars),
        (true, false) => (workload.metrics.len().min(3), lines),
        (true, true) => (2, steps),
    };
    let height = if is_sweep { 410 } else { 115 + 30 * results.entries.len() as u32 };
    let panel_width = if is_sweep { 340 } else { 520 };
    let file = directory.join(workload.name).with_extension("svg");
    let canvas =
        SVGBackend::new(&file, (760.max(panel_width * panels as u32), height)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let area = canvas.margin(8, 0, 0, 0).titled(workload.title, (FONT, 20))?;
    let better = match workload.metrics[0] {
        Metric::Goodput => "more answers are",
        Metric::Bandwidth => "higher is",
        _ => "lower is",
    };
    let area = area.titled(&format!("{}; {better} better", results.conditions()), (FONT, 15))?;
    let area = if is_sweep { above_legend(&area, results)? } else { area };

    for (panel, &metric) in area.split_evenly((1, panels)).iter().zip(workload.metrics) {
        draw_panel(panel, results, metric)?;
    }
    Ok(canvas.present()?)
}

/// Names the lines along the bottom, where none can cross the names, and returns the room above.
fn above_legend<'a>(area: &Area<'a>, results: &Results) -> Result<Area<'a>> {
    let (above, legend) = area.split_vertically(area.dim_in_pixel().1 - 30);
    let mut contestants = results.workload.contestants.to_vec();
    contestants.retain(|&each| results.entries.iter().any(|entry| entry.contestant == each));
    let style = TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Left, VPos::Center));
    for (x, contestant) in (80..).step_by(130).zip(contestants) {
        legend
            .draw(&PathElement::new([(x, 12), (x + 18, 12)], colour(contestant).stroke_width(2)))?;
        legend.draw_text(&contestant.to_string(), &style, (x + 26, 12))?;
    }
    Ok(above)
}

/// A bar to each contestant's median, with a whisker over the range of its rounds.
fn bars(area: &Area<'_>, results: &Results, metric: Metric) -> Result<()> {
    let entries = results.entries.iter();
    let mut bars: Vec<(Contestant, Spread)> =
        entries.filter_map(|entry| Some((entry.contestant, entry.spread(metric)?))).collect();
    bars.sort_by(|a, b| b.1.median.total_cmp(&a.1.median));
    let Some((_, longest)) = bars.first() else { return Ok(()) };
    // One wild round must not squeeze every bar, so whiskers are cut off here.
    let edge = (longest.median * 1.2).max(1.0);

    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .margin_left(180)
        .x_label_area_size(40)
        .build_cartesian_2d(0.0..edge * 1.1, 0.0..bars.len() as f64)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_label_formatter(&|&value| rounded(value))
        .x_desc(format!("{} (median, and range of the rounds)", metric.label()))
        .draw()?;

    let style = |side| TextStyle::from((FONT, 16)).pos(Pos::new(side, VPos::Center));
    let plot = chart.plotting_area();
    for (row, &(contestant, Spread { median, low, high })) in bars.iter().enumerate() {
        let (y, high) = (row as f64 + 0.5, high.min(edge));
        let fill = colour(contestant).filled();
        plot.draw(&Rectangle::new([(0.0, y - 0.35), (median, y + 0.35)], fill))?;
        plot.draw(&PathElement::new([(low, y), (high, y)], BLACK))?;
        for (x, text, gap, side) in
            [(0.0, contestant.to_string(), -8, HPos::Right), (high, rounded(median), 6, HPos::Left)]
        {
            plot.draw(&(EmptyElement::at((x, y)) + Text::new(text, (gap, 0), style(side))))?;
        }
    }
    Ok(())
}

/// A line through each contestant's medians, on logarithmic axes.
fn lines(area: &Area<'_>, results: &Results, metric: Metric) -> Result<()> {
    let Some(sizes) = Spread::of(results.entries.iter().map(|entry| entry.size as f64)) else {
        return Ok(());
    };
    let Some(values) = logarithmic_range(results, metric) else { return Ok(()) };
    let x = Axis { range: (sizes.low..sizes.high).log_scale(), labels: 6, label: &|&x| rounded(x) };
    plot(area, results, metric, x, values.log_scale(), |entry, value| {
        (value > 0.0).then_some((entry.size as f64, value))
    })
}

/// Lines for a workload under pressure, whose sizes and figures can be zero. The sizes are evenly
/// spaced, and each contestant is shifted a little, since several often have the same figure.
fn steps(area: &Area<'_>, results: &Results, metric: Metric) -> Result<()> {
    let mut sizes: Vec<_> = results.entries.iter().map(|entry| entry.size).collect();
    sizes.dedup();
    let contestants = results.workload.contestants;
    let point = |entry: &Entry, value| {
        let step = sizes.iter().position(|&size| size == entry.size)? as f64;
        let place = contestants.iter().position(|&each| each == entry.contestant)? as f64;
        Some((step + 0.06 * (place - (contestants.len() - 1) as f64 / 2.0), value))
    };
    let label = |x: &f64| match sizes.get(*x as usize) {
        Some(size) if x.fract() == 0.0 => size.to_string(),
        _ => String::new(),
    };
    let x = Axis { range: -0.25..sizes.len() as f64 - 0.75, labels: sizes.len(), label: &label };
    match metric {
        Metric::Goodput => plot(area, results, metric, x, 0.0..1.15 * CAPACITY as f64, point),
        Metric::Failed => plot(area, results, metric, x, 0.0..105.0, point),
        _ => match logarithmic_range(results, metric) {
            Some(values) => plot(area, results, metric, x, values.log_scale(), point),
            None => Ok(()),
        },
    }
}

/// From a power of ten, so that the axis has labels however flat the lines are.
fn logarithmic_range(results: &Results, metric: Metric) -> Option<Range<f64>> {
    let medians = results.entries.iter().filter_map(|entry| Some(entry.spread(metric)?.median));
    let values = Spread::of(medians.filter(|&value| value > 0.0))?;
    Some(10f64.powf(values.low.log10().floor())..values.high * 2.0)
}

struct Axis<'a, R> {
    range: R,
    /// The most labels that it may have.
    labels: usize,
    label: &'a dyn Fn(&f64) -> String,
}

/// Draws the axes, and a line through the `point` of each of a contestant's medians.
fn plot<X, Y>(
    area: &Area<'_>,
    results: &Results,
    metric: Metric,
    x: Axis<'_, X>,
    y: Y,
    point: impl Fn(&Entry, f64) -> Option<(f64, f64)>,
) -> Result<()>
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .margin_right(26)
        .x_label_area_size(40)
        .y_label_area_size(70)
        .build_cartesian_2d(x.range, y)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_label_formatter(x.label)
        .y_label_formatter(&|&value| rounded(value))
        .x_labels(x.labels)
        .y_labels(8)
        .x_desc(results.workload.load.size_label())
        .y_desc(metric.label())
        .draw()?;

    for &contestant in results.workload.contestants {
        let entries = results.entries.iter().filter(|entry| entry.contestant == contestant);
        let line: Vec<_> = entries.filter_map(|e| point(e, e.spread(metric)?.median)).collect();
        let style = colour(contestant).filled().stroke_width(2);
        chart.draw_series(LineSeries::new(line, style).point_size(3))?;
    }
    Ok(())
}

/// From the Okabe-Ito palette, which colour-blind readers can tell apart.
fn colour(contestant: Contestant) -> RGBColor {
    match contestant {
        Contestant::Moorline => RGBColor(0, 114, 178),
        Contestant::SyncModel => RGBColor(0, 158, 115),
        Contestant::Ureq => RGBColor(204, 121, 167),
        Contestant::HyperUtil
        | Contestant::HyperUtilStreaming
        | Contestant::HyperUtilBlocking
        | Contestant::HyperUtilHedge => RGBColor(230, 159, 0),
        Contestant::Reqwest | Contestant::ReqwestStreaming | Contestant::ReqwestRetry => {
            RGBColor(213, 94, 0)
        }
        Contestant::BareLoop => RGBColor(153, 153, 153),
        _ => RGBColor(86, 180, 233),
    }
}

const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(225, 225, 225);
