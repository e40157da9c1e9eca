//! Draws one scene: live in a terminal, and once at its end anywhere else.

use std::io::{self, Write};

use console::Term;
use moorline::{AddressStats, Finding, Snapshot, Stats};

use crate::scene::{LIMIT, Scene};
use crate::{STEPS, STEPS_PER_FRAME};

pub(crate) struct Screen {
    terminal: Term,
    scene: Scene,
    history: Vec<Stats>,
    /// Those of each host that has several.
    addresses: Vec<AddressStats>,
    findings: Vec<Finding>,
    /// How many lines the next frame has to draw over.
    drawn: usize,
}

impl Screen {
    pub(crate) fn new(scene: Scene) -> Self {
        let terminal = Term::buffered_stdout();
        Self {
            terminal,
            scene,
            history: Vec::new(),
            addresses: Vec::new(),
            findings: Vec::new(),
            drawn: 0,
        }
    }

    pub(crate) fn update(&mut self, snapshot: Snapshot, findings: Vec<Finding>) -> io::Result<()> {
        self.history.push(snapshot.total);
        let of_routes = snapshot.routes.into_iter().map(|route| route.stats.addresses);
        self.addresses = of_routes.filter(|addresses| addresses.len() > 1).flatten().collect();
        self.findings = findings;
        // A frame can be drawn over only if none of it has wrapped or scrolled away.
        let (frame, (rows, columns)) = (self.frame(), self.terminal.size());
        let fits = frame.len() < rows.into() && usize::from(columns) > CURVES_WIDTH;
        if self.terminal.is_term() && fits { self.draw(&frame) } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.draw(&self.frame())
    }

    fn draw(&mut self, frame: &[String]) -> io::Result<()> {
        if self.drawn > 0 {
            self.terminal.clear_last_lines(self.drawn)?;
        }
        self.drawn = frame.len();
        frame.iter().try_for_each(|line| writeln!(self.terminal, "{}", line.trim_end()))?;
        self.terminal.flush()
    }

    /// The diagnosis goes beside the curves, or below them if there is no room.
    fn frame(&self) -> Vec<String> {
        let columns = self.terminal.size_checked().map_or(100, |(_, columns)| usize::from(columns));
        let mut body = [
            self.curve("leased", |stats| stats.leased),
            self.curve("available", |stats| stats.available),
            self.curve("pending", |stats| stats.pending),
        ]
        .concat();
        match columns.saturating_sub(CURVES_WIDTH + 3) {
            room @ 24.. => {
                let diagnosis = self.diagnosis(room.min(72));
                body.resize(body.len().max(diagnosis.len()), String::new());
                for (left, right) in body.iter_mut().zip(diagnosis) {
                    *left = format!("{left:CURVES_WIDTH$}  {right}");
                }
            }
            _ => body.extend(self.diagnosis(columns.saturating_sub(1))),
        }
        body.extend(self.addresses.iter().flat_map(|address| wrap(&row(address), columns)));
        let title = format!("{}: {}", self.scene.name(), self.scene.story());
        [wrap(&title, columns), body, vec![String::new()]].concat()
    }

    /// A label with the latest value, over bars that are scaled to the limit or the peak.
    fn curve(&self, name: &str, value: fn(&Stats) -> usize) -> Vec<String> {
        let values = Vec::from_iter(self.history.iter().map(value));
        let top = values.iter().copied().fold(LIMIT, usize::max);
        let rows = (0..CURVE_ROWS).rev().map(|row| {
            let eighths = |value: usize| (value * 8 * CURVE_ROWS).div_ceil(top);
            let bar = |&value: &usize| BARS[eighths(value).saturating_sub(8 * row).min(8)];
            format!("│{}", String::from_iter(values.iter().map(bar)))
        });
        let label = format!("{name} {} (scale 0 to {top})", values.last().unwrap_or(&0));
        [label].into_iter().chain(rows).collect()
    }

    fn diagnosis(&self, width: usize) -> Vec<String> {
        let texts = Vec::from_iter(self.findings.iter().map(Finding::to_string));
        wrap(&if texts.is_empty() { "No finding.".to_owned() } else { texts.join("\n\n") }, width)
    }
}

fn row(stats: &AddressStats) -> String {
    let AddressStats { address, state, requests, failures, connections, .. } = stats;
    let latency = stats.latency.unwrap_or_default();
    format!(
        "{address} {state:11} {latency:7.1?} {failures:3} of {requests:3} failed, {connections} open"
    )
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(text, width).into_iter().map(String::from).collect()
}

/// The axis, and a column for each frame.
const CURVES_WIDTH: usize = 1 + (STEPS / STEPS_PER_FRAME) as usize;
const CURVE_ROWS: usize = 3;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
